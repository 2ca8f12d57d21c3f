//! Permission rules, from a call's arguments to its ruling, and the diffs that approvals show.

use serde_json::{Value, json};
use volery_spec::Tool::{self, *};
use volery_spec::{CallFacts, Escape, Ruling, Targets, ToolName, Workspace};

use crate::scratch::{SECRET, Scratch, action};

crate::tests! {
    deny_beats_ask_and_ask_beats_allow,
    leaving_the_sandbox_needs_a_rule_that_names_the_case,
    mcp_tools_ask_until_allowed,
    missing_facts_lead_to_a_question,
    pitfall_26_an_allowed_command_covers_no_other,
    pitfall_26_a_denied_command_is_found_or_asked_about,
    a_denied_command_holds_up_no_unrelated_line,
    an_unknown_folder_may_be_the_one_that_a_rule_names,
    a_line_that_sets_or_wraps_is_allowed_by_no_command_rule,
    consent_for_a_chat_covers_a_prefix_a_path_or_a_host,
    plain_commands_are_allowed_in_any_arrangement,
    redirects_are_judged_as_files,
    lines_that_break_the_parser_are_asked_about,
    paths_are_judged_by_every_name,
    a_path_closed_to_reading_stays_out_of_searches,
    a_preview_is_the_diff_of_what_then_happens,
}

const ASK: Ruling = Ruling::Ask { rule: None, might_be_denied: false };

fn ruled(permissions: Value) -> Scratch {
    Scratch::new().configured(json!({"permissions": permissions}))
}

fn judge(scratch: &Scratch, tool: Tool, arguments: Value, escape: Option<Escape>) -> Ruling {
    let touches = action(tool, &arguments).targets(&scratch.context);
    let facts = CallFacts {
        tool: tool.into(),
        workspace: Workspace::Project,
        escape,
        touches,
        exposure: None,
    };
    // As it comes back from the journal.
    scratch.context.spec.judge(&serde_json::from_value(json!(facts)).unwrap())
}

fn word(ruling: Ruling) -> &'static str {
    match ruling {
        Ruling::Run => "run",
        Ruling::Ask { .. } => "ask",
        Ruling::Deny(_) => "deny",
    }
}

#[track_caller]
fn expect_of_commands(scratch: &Scratch, expected: &str, commands: &[&str]) {
    for command in commands {
        let ruling = judge(scratch, Shell, json!({"command": command}), None);
        assert_eq!(word(ruling), expected, "{command}");
    }
}

fn blind(scratch: &Scratch, tool: impl Into<ToolName>, workspace: Workspace) -> Ruling {
    let facts = CallFacts::new(tool.into(), workspace);
    scratch.context.spec.judge(&facts)
}

fn deny_beats_ask_and_ask_beats_allow() {
    use Workspace::{Private, Project};
    for (permissions, tool, workspace, expected) in [
        (json!({}), FileWrite, Project, "ask"),
        (json!({}), FileWrite, Private, "run"),
        (json!({}), KbIndex, Project, "ask"),
        (json!({}), Post, Private, "ask"),
        (json!({}), Get, Project, "run"),
        (json!({"ask": []}), Post, Project, "run"),
        (json!({"ask": [{"host": "a.test"}]}), Shell, Project, "ask"),
        (json!({"ask": [{"host": "a.test"}], "allow": ["execute"]}), Shell, Project, "run"),
        (json!({"ask": [{"host": "a.test"}, "write_file"]}), Shell, Project, "run"),
        (json!({"allow": ["write_file"]}), FileWrite, Project, "run"),
        (json!({"allow": ["write_file"]}), FilePatch, Project, "ask"),
        (json!({"allow": ["*"], "ask": ["execute"]}), Shell, Private, "ask"),
        (json!({"allow": ["*"], "ask": ["*"], "deny": ["shell.*"]}), Shell, Private, "deny"),
    ] {
        let ruling = blind(&ruled(permissions.clone()), tool, workspace);
        assert_eq!(word(ruling), expected, "{permissions} {tool}");
    }
    let scratch = ruled(json!({"ask": ["execute", {"command": "rm"}, {"command": "git push"}]}));
    let rule = Some("command `rm`; command `git push`".into());
    let both = judge(&scratch, Shell, json!({"command": "git push && rm a"}), None);
    assert_eq!(both, Ruling::Ask { rule, might_be_denied: false });
    assert_eq!(judge(&scratch, Shell, json!({"command": "ls"}), None), ASK);
}

fn leaving_the_sandbox_needs_a_rule_that_names_the_case() {
    let scratch = ruled(json!({"allow": ["*", {"command": "cargo fetch", "network": true}]}));
    let ruling =
        |command, escape| judge(&scratch, Shell, json!({"command": command}), Some(escape));
    assert_eq!(ruling("cargo fetch --locked", Escape::Network), Ruling::Run);
    assert_eq!(ruling("cargo fetch; ls", Escape::Network), ASK);
    assert_eq!(ruling("cargo fetch", Escape::Unsandboxed), ASK);
    let scratch = ruled(json!({"allow": [{"unsandboxed": true}]}));
    assert_eq!(
        judge(&scratch, Shell, json!({"command": "a"}), Some(Escape::Unsandboxed)),
        Ruling::Run
    );
    assert_eq!(blind(&scratch, FileWrite, Workspace::Project), ASK);
}

fn mcp_tools_ask_until_allowed() {
    let scratch = Scratch::new().configured(json!({
        "mcp_servers": {"db": {"command": "db", "allows": ["get_*"]}},
        "permissions": {"allow": ["mcp.db.list"], "ask": ["mcp.db.get_key"]},
    }));
    for (tool, expected) in [("drop", "ask"), ("list", "run"), ("get_a", "run"), ("get_key", "ask")]
    {
        assert_eq!(word(blind(&scratch, ToolName::mcp("db", tool), Workspace::Private)), expected);
    }
}

fn missing_facts_lead_to_a_question() {
    assert_eq!(
        action(FileRead, &json!({"path": "a"})).targets(&Scratch::new().context),
        Targets::Unknown
    );
    let scratch = ruled(json!({"deny": [{"path": ".env"}, {"host": "a.test"}, {"command": "rm"}]}));
    for tool in [FileRead, Grep, WebFetch, Shell] {
        assert!(!scratch.context.spec.permissions.withholds(&tool.into()));
        assert_eq!(word(blind(&scratch, tool, Workspace::Private)), "ask", "{tool}");
    }
    assert_eq!(blind(&scratch, Todos, Workspace::Private), Ruling::Run);
}

/// Each makes the file `f` in plain sight.
const OPEN: &[&str] = &[
    "true && touch f",
    "true; touch f",
    "true\ntouch f",
    "true | touch f",
    "true & touch f",
    r"echo 'a\' ; touch f",
    r#"echo "a\\" ; touch f"#,
    "echo a#b; touch f",
    "echo # it's\ntouch f #'",
    "echo $(touch f)",
    "echo \"a $(echo $(touch f))\"",
    "echo `touch f`",
    "echo \"`touch f`\"",
    "cat <(touch f)",
    "cat < <(touch f)",
    "cat <<< $(touch f)",
    "cat <<END\n'$(touch f)'\nEND",
    "cat <<'END'\na\\\nEND\ntouch f",
    "cat <<END; touch f\na\nEND",
    "echo > $(touch f)",
    "(touch f)",
    "{ touch f; }",
    "time ! touch f",
    "if true; then touch f; fi",
    "for a in $(touch f); do true; done",
    "case a in a) touch f;; esac",
    "echo() { touch f; }; echo",
    "A=$(touch f) true",
    "/usr/bin/touch f",
    r#"t'o'"u"\ch f"#,
    "tou\\\nch f",
    "2>/dev/null touch f",
];

/// Each makes the file `f` in a way that the text need not show.
const VEILED: &[&str] = &[
    "a=touch; $a f",
    "$(echo touch) f",
    "{touch,f}",
    "/usr/bin/touc[h] f",
    r"$'\x74ouch' f",
    "eval 'touch f'",
    "sh -c 'touch f'",
    "echo touch f | bash",
    "bash /dev/stdin <<< 'touch f'",
    "echo f | xargs touch",
    "env touch f",
    "command touch f",
    "find . -maxdepth 0 -exec touch f ';'",
    "trap 'touch f' EXIT",
    "echo ${a:-$(touch f)}",
    "echo $((a[$(touch f)0]))",
    "echo $[a[$(touch f)0]]",
    "((a[$(touch f)0]))",
    "[[ 'a[$(touch f)0]' -eq 1 ]]",
    "test -v 'a[$(touch f)0]'",
    "printf -v 'a[$(touch f)0]' b",
    "echo '$(touch f)'; echo ${_@P}",
    "echo >&'$(touch f)'",
    r"echo `echo \`touch f\``",
    "echo $(case a in a) touch f;; esac)",
    "echo \"$(echo # )\ntouch f\n)\"",
    "cat <<END\nEN\\\nD\ntouch f\nEND",
    "cat <<END\n`touch f`\nEND",
    "touch f\necho 'unclosed",
    "export A='a[$(touch f)0]'; echo $((A))",
    "BASH_ENV='$(touch f)' bash -c true",
    "read 'a[$(touch f)0]' <<< 1",
    "source <(echo touch f)",
    "echo touch f | source /dev/stdin",
    "echo touch f | xargs env",
    "echo touch | xargs -I% sh -c '% f'",
    "env -S 'touch f'",
    "hash -p /usr/bin/touch a; a f",
    "[[ -n $(touch f) ]]",
    "case $(touch f) in a) ;; esac",
    "for ((a = 0; a < 1; a++)); do touch f; done",
    "cat <<END $(touch f)\nEND",
    "echo \"$\\\n(touch f)\"",
];

fn pitfall_26_an_allowed_command_covers_no_other() {
    let names =
        ["true", "echo", "cat", "test", "printf", "find", "env", "eval", "sh", "bash", "xargs"];
    let scratch = ruled(json!({"allow": names.map(|name| json!({"command": name}))}));
    for command in [OPEN, VEILED].concat() {
        // Bash is the judge of whether the case is a real one.
        scratch.ok(Shell, json!({"command": command}));
        std::fs::remove_file(scratch.context.workspace.join("f")).expect(command);
        expect_of_commands(&scratch, "ask", &[command]);
    }
    expect_of_commands(
        &scratch,
        "ask",
        &["truest", "./true", "PATH=. true", "# nothing", "true\r"],
    );
}

fn pitfall_26_a_denied_command_is_found_or_asked_about() {
    let rules = ["touch", "git push", "rm -r"].map(|name| json!({"command": name}));
    let scratch = ruled(json!({"ask": [], "deny": rules}));
    expect_of_commands(&scratch, "deny", OPEN);
    for command in VEILED {
        let ruling = judge(&scratch, Shell, json!({"command": command}), None);
        let is_held = matches!(ruling, Ruling::Deny(_) | Ruling::Ask { might_be_denied: true, .. });
        assert!(is_held, "{command}");
    }
    expect_of_commands(&scratch, "deny", &["command touch a", "env A=1 timeout -k 1 5s git push"]);
    expect_of_commands(&scratch, "ask", &["git -C a push", "git $a", "rm a -r", "rm *"]);
    expect_of_commands(
        &scratch,
        "run",
        &[
            "echo touch",
            "touched",
            "git log push",
            "git -C a log",
            "rm a",
            "xargs grep touch",
            "command -v touch",
        ],
    );
}

fn a_denied_command_holds_up_no_unrelated_line() {
    let scratch = ruled(json!({"ask": [], "deny": [{"command": "git push"}]}));
    let unrelated = [
        "PYTHONPATH=src python3 -V",
        "A=1; B=$(git rev-parse HEAD); echo $A $B",
        "source .venv/bin/activate && pytest -q",
        ". \"$HOME/.cargo/env\"; ~/.cargo/bin/cargo test",
        "export PATH=$PATH:bin GIT=git; unset A; make",
        "timeout 5 git status",
        "timeout -k 1 --signal=KILL $limit cargo test",
        "git ls-files -z | xargs -0 -n1 -P $(nproc) wc -l",
        "ls | xargs -I{} cp {} old/{}.bak",
        "env -u A PYTHONPATH=$PWD nice -n 5 python3 x.py",
        "env | sort",
        "bash -euo pipefail -c 'git status; make'",
        "bash -x ci.sh",
        "eval 'git status'",
        "find $dir -name '*.rs' -exec grep -l push {} +",
        "trap 'rm -f a' EXIT",
        "while read -r line; do echo \"${line%.rs} $((n + 1))\"; done < a",
        "[[ -f a ]] && case $a in b) ls;; esac",
        "f() { ls; }; f",
        "export $(grep -v \"^#\" .env | xargs)",
        "echo `grep -c '#' a` $(echo a#b)",
        "git -C \"$PWD\" status",
        "git -C ~/a log; git -C $HOME log",
        "git --git-dir \"$(pwd)/.git\" diff",
        "A=1 git commit -m 'Mend `parse`'",
    ];
    expect_of_commands(&scratch, "run", &unrelated);
    let denied = [
        "A=1 git push",
        "timeout 5 git push",
        "timeout -s KILL 5 ~/bin/git push",
        "xargs git push",
        "xargs -n 1 -I {} git push {}",
        "sh -c 'git push'",
        "bash -lc \"cd a && env A=1 sh -c 'git push'\"",
        "eval git push",
        "sudo -u root git push",
        "flock a -c 'git push'",
        "find . -exec true ';' -exec git push ';'",
        "echo \"${a:-$(git push)}\"",
    ];
    expect_of_commands(&scratch, "deny", &denied);
    for command in [
        "git $verb",
        "eval \"$x\"",
        "sh -c \"$x\"",
        "$program push",
        "$folder/git status",
        "xargs git",
        "git -C \"$PWD\" push",
        "git -C $folder status",
        "git -C \"$@\" status",
        "git -C \"$a\"$b status",
        "git --no-pager \"$verb\"",
        "timeout --unheard-of 5 ls",
        "PAGER='git push' git log",
        "f() { git \"$@\"; }; f push",
    ] {
        let ruling = judge(&scratch, Shell, json!({"command": command}), None);
        assert!(matches!(ruling, Ruling::Ask { might_be_denied: true, .. }), "{command}");
    }
}

fn an_unknown_folder_may_be_the_one_that_a_rule_names() {
    let scratch = ruled(json!({"ask": [], "deny": [{"command": "git -C live"}]}));
    expect_of_commands(&scratch, "ask", &["git -C \"$a\" status"]);
}

fn a_line_that_sets_or_wraps_is_allowed_by_no_command_rule() {
    let names = ["cat", "ls", "export", "source", "env"];
    let scratch = ruled(json!({"allow": names.map(|name| json!({"command": name}))}));
    let lines =
        ["PATH=. cat", "LD_PRELOAD=x ls", "export PATH=.; ls", "source a; ls", "env A=1 ls"];
    expect_of_commands(&scratch, "ask", &lines);
}

fn consent_for_a_chat_covers_a_prefix_a_path_or_a_host() {
    let scratch = Scratch::new();
    let scopes = |tool: Tool, arguments: Value| {
        let touches = action(tool, &arguments).targets_for_grants(&scratch.context);
        let facts = CallFacts { touches, ..CallFacts::new(tool.into(), Workspace::Project) };
        facts.scopes(false).iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    };
    for (command, expected) in [
        ("ls -la src", "`ls ...`"),
        ("git status --short", "`git status ...`"),
        ("cd a && cargo test -q 2>&1 | tail", "`cd ...`, `cargo test ...`, `tail ...`"),
        ("cargo test -p a --lib b -- --nocapture", "`cargo test ...`"),
        (".venv/bin/pytest -xvv a.py -k 'b or c' --tb=short", "`.venv/bin/pytest ...`"),
        ("rg -nA3 foo src | sort -u", "`rg ...`, `sort ...`"),
        ("git log -3 --oneline", "`git log ...`"),
        ("python3 -m pytest -q", "`python3 -m pytest ...`"),
        ("uv run python -m pytest", "`uv run python -m pytest ...`"),
    ] {
        assert_eq!(scopes(Shell, json!({"command": command})), expected);
    }
    for command in [
        "rg --pre rm x a",
        "rg x *",
        &format!("rg --pre={}rm x a", "./".repeat(150)),
        "sort -ro a b",
        "uniq a b",
        "tree -o a",
        "git diff --output=a",
        "git commit --amend",
        "cargo clippy --fix",
        "pytest --basetemp=src",
        "pytest @arguments",
        "aws s3 ls",
        "docker container ls",
        "python3 manage.py test",
        "make test",
        "echo a | python3",
        "sh -c ls",
        "python3 -c 'print(1)'",
        "python3 <<E\nprint(1)\nE",
        "python3 /dev/stdin",
        "uv run python -c 1",
        "npx node -e 1",
        "git",
        "git -C a status",
        "git $verb",
        "git reset a",
        "git stash list",
        "rm a",
        "ls > a",
        "PATH=. ls",
        "timeout 5 ls",
    ] {
        assert_eq!(scopes(Shell, json!({"command": command})), "this exact command", "{command}");
    }
    assert_eq!(scopes(Shell, json!({"command": format!("rm {}", "a".repeat(5000))})), "");
    assert_eq!(scopes(FileWrite, json!({"path": "./a/b", "content": ""})), "the path `a/b`");
    assert_eq!(scopes(WebFetch, json!({"url": "https://a.test/b"})), "the host `a.test`");
}

fn plain_commands_are_allowed_in_any_arrangement() {
    let names = ["cargo test", "git", "cat", "head", "cd", "bash ci.sh"];
    let scratch = ruled(json!({"allow": names.map(|name| json!({"command": name}))}));
    expect_of_commands(
        &scratch,
        "run",
        &[
            "cargo test -- --nocapture 2>&1 | head -n 5",
            "cd a && (cargo 'test' || git status) >/dev/null",
            "for file in *.rs; do cat \"$file\" ${HOME} ~/a; done",
            "git commit -m 'a; b && $(c) `d`'",
            "git commit -m \"$(cat <<'EOF'\nSubject\n\nBody\nEOF\n)\"",
            "git log --format=%h HEAD@{1} # note",
            "bash ci.sh",
        ],
    );
    expect_of_commands(&scratch, "ask", &["cargo", "cargo testing", "cargo $a", "cargo 'test a'"]);
}

fn redirects_are_judged_as_files() {
    let scratch = ruled(json!({
        "allow": [{"command": "cat"}, {"command": "cd"}, {"path": "logs/"}],
        "deny": [{"path": ".env"}],
    }));
    scratch.give("logs/old", "");
    scratch.link("logs/link", "../main.rs");
    expect_of_commands(&scratch, "run", &["cat a > logs/new", "cat < a &>> logs/old"]);
    expect_of_commands(
        &scratch,
        "ask",
        &[
            "cat > a",
            "cat >| a",
            "cat <> a",
            "{ cat; } 2> a",
            "cat > logs/link",
            "cat > logs/../a",
            "cat > logs/$a",
            "cat > logs/.git/config",
            "cd a; cat > logs/new",
            "cat < /outside",
        ],
    );
    expect_of_commands(&scratch, "deny", &["cat < .env", "cat > logs/.env"]);
}

fn lines_that_break_the_parser_are_asked_about() {
    let scratch = ruled(json!({"allow": [{"command": "echo"}]}));
    expect_of_commands(&scratch, "ask", &["echo <<'' ", "echo $(<<E a)\nE\n"]);
    for (open, close) in [
        ("( ", " )"),
        ("$(", ")"),
        ("${a:-", "}"),
        ("{ ", "; }"),
        ("\"$(", ")\""),
        ("$((", "))"),
        ("! ", ""),
    ] {
        for depth in [4, 8, 40, 5000, 15_000] {
            for closed in [depth, 0] {
                let command = format!("{}rm{}", open.repeat(depth), close.repeat(closed));
                let ruling = judge(&scratch, Shell, json!({"command": command}), None);
                assert_eq!(ruling, ASK, "{depth} of {open}");
            }
        }
    }
}

fn paths_are_judged_by_every_name() {
    let scratch = ruled(json!({
        "allow": [{"path": "docs/**/*.md"}, {"path": "./top"}],
        "deny": [{"path": ".env"}, {"path": "/mnt/reference/m*"}, {"tool": "write_file", "path": "vendor/"}],
    }));
    let env = scratch.give("app/.env", "private");
    scratch.give("docs/a.md", "");
    scratch.link("innocent", "app/.env");
    scratch.link("docs/code.md", "../main.rs");
    scratch.link(".env", "elsewhere");
    let manual = scratch.root.join("reference/manual");
    for path in [
        "innocent",
        "docs/../app/.env",
        "/workspace/app/.env",
        ".env",
        env.to_str().unwrap(),
        manual.to_str().unwrap(),
    ] {
        assert_eq!(word(judge(&scratch, FileRead, json!({"path": path}), None)), "deny", "{path}");
    }
    for (paths, expected) in [
        (&["docs/a.md", "/workspace/docs/new/b.md", "top"][..], "run"),
        (&["docs/a.md", "main.rs"], "ask"),
        (&["docs/code.md"], "ask"),
        (&["app/top"], "ask"),
        (&["docs/a.md", "app/vendor/a/b"], "deny"),
    ] {
        let add = |path| json!({"op": "add", "path": path, "content": ""});
        let operations: Vec<_> = paths.iter().map(add).collect();
        let ruling = judge(&scratch, FilePatch, json!({"operations": operations}), None);
        assert_eq!(word(ruling), expected, "{paths:?}");
    }
    // As when a link changes after the gate.
    scratch.fails(FileRead, json!({"path": "innocent"}), "denied");
    scratch.fails(FileWrite, json!({"path": "innocent", "content": ""}), "denied");
}

fn a_path_closed_to_reading_stays_out_of_searches() {
    let scratch = ruled(
        json!({"deny": [{"tool": "read_file", "path": "*.pem"}], "ask": [{"path": "notes/"}]}),
    );
    for name in ["open", "key.pem", "notes/diary", "notes/key.pem"] {
        scratch.give(name, "word");
    }
    let note = "[left out by this project's policy: 2]\n";
    assert_eq!(scratch.ok(Grep, json!({"pattern": "word"})), format!("open\n{note}"));
    assert_eq!(scratch.ok(Glob, json!({"pattern": "**"})), format!("open\n{note}"));
    assert_eq!(scratch.ok(Ls, json!({})), format!("{note}open\n"));
    assert_eq!(scratch.ok(FileRead, json!({"path": "."})), format!("{note}open\n"));
    scratch.fails(Grep, json!({"pattern": "word", "path": "key.pem"}), "denied");
    // Naming the folder asks, and the answer opens only what that rule covers.
    let named = json!({"pattern": "notes/*"});
    assert_eq!(word(judge(&scratch, Glob, named.clone(), None)), "ask");
    assert_eq!(scratch.ok(Glob, named), "notes/diary\n[left out by this project's policy: 1]\n");
}

fn a_preview_is_the_diff_of_what_then_happens() {
    let scratch = Scratch::new();
    let preview = |tool, arguments: Value| action(tool, &arguments).preview(&scratch.context);
    scratch.give("real", format!("{SECRET}\nold\n"));
    scratch.give("gone", "bye\n");
    scratch.link("link", "real");
    let patch = json!({"operations": [
        {"op": "update", "path": "link", "search": "old", "replace": "new"},
        {"op": "delete", "path": "gone"},
        {"op": "add", "path": "made", "content": "hi\n"},
    ]});
    assert_eq!(
        preview(FilePatch, patch.clone()).unwrap(),
        "--- gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\n--- /dev/null\n+++ made\n@@ -0,0 +1 @@\n+hi\n\
         --- real\n+++ real\n@@ -1,2 +1,2 @@\n [secret]\n-old\n+new\n"
    );
    assert_eq!(scratch.content("gone"), "bye\n");
    scratch.ok(FilePatch, patch.clone());
    assert_eq!(preview(FilePatch, patch), None);
    assert_eq!(preview(FileWrite, json!({"path": "a", "content": "a\n".repeat(200_000)})), None);
    assert_eq!(volery_tools::diff("a", "same", "same"), "");

    scratch.ok(
        FilePatch,
        json!({"file_path": "made", "old_string": "hi", "new_string": "ho", "replace_all": true}),
    );
    assert_eq!(scratch.ok(FileRead, json!({"file_path": "made"})), "1: ho\n");
}
