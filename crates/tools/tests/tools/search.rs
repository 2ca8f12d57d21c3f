//! `ls`, `glob`, `grep` and `write_todos`.

use serde_json::json;
use volery_spec::Tool::*;
use volery_tools::Invocation;

use crate::scratch::{SECRET, Scratch};

crate::tests! {
    grep_has_three_modes_and_filters,
    a_pattern_that_finds_nothing_is_read_another_way,
    what_git_ignores_is_skipped_unless_named,
    glob_takes_relative_and_absolute_patterns,
    pages_join_up_in_one_order,
    a_search_stays_within_what_may_be_read,
    readable_folders_are_readable_and_change_nothing_in_the_workspace,
    todos_are_checked_and_echoed,
}

fn grep_has_three_modes_and_filters() {
    let scratch = Scratch::new();
    scratch.give("src/a.rs", "one\nfn Two() {\nthree\nfour\nfive\ntwo\n");
    scratch.give("b.py", "two\r\n");
    scratch.give("binary", "two\0");
    scratch.give("long", format!("{}{SECRET} tail", "a".repeat(490)));
    for (arguments, expected) in [
        (json!({"pattern": "two"}), "b.py\nsrc/a.rs\n"),
        (json!({"pattern": "two", "-i": true, "output_mode": "count"}), "b.py:1\nsrc/a.rs:2\n"),
        (
            json!({"pattern": "two", "type": "py", "output_mode": "content", "-n": false}),
            "b.py:two\n",
        ),
        (json!({"pattern": "two", "glob": "*.{rs,c}"}), "src/a.rs\n"),
        (json!({"pattern": "two", "glob": "!src"}), "b.py\n"),
        (
            json!({"pattern": "^t?wo$|Two", "path": "src/a.rs", "output_mode": "content", "-B": 1}),
            "src/a.rs-1-one\nsrc/a.rs:2:fn Two() {\n--\nsrc/a.rs-5-five\nsrc/a.rs:6:two\n",
        ),
        (
            json!({"pattern": "three.four", "multiline": true, "output_mode": "content"}),
            "src/a.rs:3:three\nsrc/a.rs:4:four\n",
        ),
        (json!({"pattern": "six"}), "[no matches]\n"),
    ] {
        assert_eq!(scratch.ok(Grep, arguments.clone()), expected, "{arguments}");
    }
    let cut = scratch.ok(Grep, json!({"pattern": "^aaa", "output_mode": "content"}));
    assert!(cut.ends_with("a[secret] [line cut]\n"), "{cut}");
    scratch.fails(Grep, json!({"pattern": "six("}), "unclosed group");
    scratch.fails(Grep, json!({"pattern": r"a\nb"}), "multiline");
    scratch.fails(Grep, json!({"pattern": "a", "type": "no such"}), "`type`");
    scratch.fails(Ls, json!({"path": "b.py"}), "not a folder");
}

fn a_pattern_that_finds_nothing_is_read_another_way() {
    let scratch = Scratch::new();
    scratch.give("src/a.tsx", "count(birds[0], $n)\n");
    let as_text = "src/a.tsx\n[`pattern` was taken as plain text";
    for (tool, arguments, expected) in [
        (Grep, json!({"pattern": "count("}), as_text),
        (Grep, json!({"pattern": "birds[0]"}), as_text),
        (Grep, json!({"pattern": "$n"}), as_text),
        (Grep, json!({"pattern": r"owl\|count"}), "[no matches]\n[`\\|` is a plain bar"),
        (Grep, json!({"pattern": "c.unt", "literal": true}), "[no matches]"),
        (Grep, json!({"query": "count", "type": ".tsx", "context": 1}), "src/a.tsx:1:count("),
        (Grep, json!({"pattern": "count", "include": "*.ts, *.tsx"}), "src/a.tsx"),
        (Grep, json!({"pattern": "count", "glob": "*.py"}), "[no matches]\n[no file below"),
        (Glob, json!({"pattern": "*.tsx"}), "src/a.tsx\n[the folder itself has no match"),
    ] {
        let said = scratch.ok(tool, arguments.clone());
        assert!(said.starts_with(expected), "{arguments}: {said}");
    }
}

fn what_git_ignores_is_skipped_unless_named() {
    let scratch = Scratch::new();
    scratch.give(".gitignore", "/target\n*.log\n");
    scratch.give("src/.gitignore", "!kept.log\n");
    scratch.give(".git/info/exclude", "local\n# word");
    for name in ["target/a", "src/target/a", "src/a.log", "src/kept.log", "local", ".github/ci"] {
        scratch.give(name, "word");
    }
    let grep = |path| scratch.ok(Grep, json!({"pattern": "word", "path": path}));
    assert_eq!(grep("."), ".github/ci\nsrc/kept.log\nsrc/target/a\n");
    assert_eq!(grep("src"), "src/kept.log\nsrc/target/a\n");
    assert_eq!(grep("target"), "target/a\n");
    assert_eq!(scratch.ok(Ls, json!({"path": "src"})), ".gitignore\na.log\nkept.log\ntarget/\n");
}

fn glob_takes_relative_and_absolute_patterns() {
    let scratch = Scratch::new();
    for name in ["a.rs", "src/b.rs", "src/deep/c.rs", "src/d.md"] {
        scratch.give(name, "");
    }
    let absolute = format!("{}/src/*.rs", scratch.context.workspace.display());
    for (pattern, path, expected) in [
        ("*.rs", "", "a.rs\n"),
        ("**/*.rs", "", "a.rs\nsrc/b.rs\nsrc/deep/c.rs\n"),
        ("*/*.{md,rs}", "", "src/b.rs\nsrc/d.md\n"),
        ("deep/*", "src", "src/deep/c.rs\n"),
        ("/workspace/*.rs", "src", "a.rs\n"),
        (&absolute, "", "src/b.rs\n"),
    ] {
        assert_eq!(scratch.ok(Glob, json!({"pattern": pattern, "path": path})), expected);
    }
    scratch.fails(Glob, json!({"pattern": "[a"}), "`pattern`");
}

fn pages_join_up_in_one_order() {
    let scratch = Scratch::new();
    let mut names: Vec<_> = (0..450).map(|n| format!("{}/{n}", n % 7)).collect();
    names.iter().for_each(|name| drop(scratch.give(name, "word")));
    names.sort();
    for (tool, pattern) in [(Grep, "word"), (Glob, "**")] {
        let mut seen = Vec::new();
        for offset in [0, 200, 400] {
            let page = scratch.ok(tool, json!({"pattern": pattern, "offset": offset}));
            let more = format!("[more follows: continue with offset {}]\n", offset + 200);
            assert_eq!(page.ends_with(&more), offset < 400);
            seen.extend(page.trim_end_matches(&more).lines().map(String::from));
        }
        assert_eq!(seen, names);
    }
}

fn a_search_stays_within_what_may_be_read() {
    let scratch = Scratch::new();
    scratch.put("reference/provider.key", "private");
    scratch.link("file", scratch.root.join("outside"));
    scratch.link("folder", scratch.root.join("state"));
    scratch.link(".ignore", scratch.put("patterns", "*"));
    scratch.give("own", "private");
    scratch.ok(Shell, json!({"command": "mkfifo pipe .gitignore"}));
    assert_eq!(scratch.ok(Grep, json!({"pattern": "private"})), "own\n");
    assert_eq!(scratch.ok(Glob, json!({"pattern": "**"})), "own\n");
    assert_eq!(
        scratch.ok(Grep, json!({"pattern": "private", "path": "/mnt/reference"})),
        "[no matches]\n"
    );
    for path in ["folder", "..", "/mnt/reference/provider.key"] {
        scratch.fails(
            Grep,
            json!({"pattern": "private", "path": path}),
            "outside what you may read",
        );
        scratch.fails(Ls, json!({"path": path}), "outside what you may read");
    }
    scratch.fails(Glob, json!({"pattern": "../../*/**"}), "outside what you may read");
}

fn readable_folders_are_readable_and_change_nothing_in_the_workspace() {
    let mut scratch = Scratch::new();
    let (far, near) = (scratch.put("skills/far/a", "far"), scratch.give("skills/near/a", "near"));
    scratch.link("swapped", scratch.put("private/a", "private").parent().unwrap());
    scratch.context.readable = vec![
        far.parent().unwrap().into(),
        near.parent().unwrap().into(),
        scratch.context.workspace.join("swapped"),
        scratch.root.join("gone"),
    ];
    assert_eq!(scratch.ok(FileRead, json!({"path": far})), "1: far\n");
    scratch.fails(FileWrite, json!({"path": far, "content": ""}), "outside what you may write");
    scratch.ok(FileWrite, json!({"path": near, "content": "new"}));
    scratch.fails(FileRead, json!({"path": "swapped/a"}), "outside what you may read");
    let landlock = volery_sandbox::Sandbox::landlock_up_to(i32::MAX);
    scratch.context.sandbox = landlock.unwrap_or(scratch.context.sandbox);
    let command = format!("cat {} skills/near/a", far.display());
    assert_eq!(scratch.ok(Shell, json!({"command": command})), "farnew\n[exit code 0]");
}

fn todos_are_checked_and_echoed() {
    let scratch = Scratch::new();
    let todos = [("Read", "completed"), ("Fix\nit", "in_progress"), ("Test", "pending")]
        .map(|(content, status)| json!({"content": content, "status": status}));
    assert_eq!(
        scratch.ok(Todos, json!({"todos": todos})),
        "- [x] Read\n- [~] Fix it\n- [ ] Test\n"
    );
    assert_eq!(scratch.ok(Todos, json!({"todos": []})), "[the list is empty]");
    let wrong = Invocation::parse(Todos, &json!({"todos": [{"content": "a", "status": "stuck"}]}));
    assert!(wrong.unwrap_err().to_string().contains("todos[0]: `status` must be one of pending"));
}
