//! `ls`, `glob`, `grep` and `write_todos`.

use serde_json::json;
use volery_spec::Tool::*;
use volery_tools::Invocation;

use crate::office::{Office, SECRET};

crate::tests! {
    grep_has_three_modes_and_filters,
    what_git_ignores_is_skipped_unless_named,
    glob_takes_relative_and_absolute_patterns,
    pages_join_up_in_one_order,
    a_search_stays_within_what_may_be_read,
    readable_folders_are_readable_and_change_nothing_in_the_workspace,
    todos_are_checked_and_echoed,
}

fn grep_has_three_modes_and_filters() {
    let office = Office::new();
    office.give("src/a.rs", "one\nfn Two() {\nthree\nfour\nfive\ntwo\n");
    office.give("b.py", "two\r\n");
    office.give("binary", "two\0");
    office.give("long", format!("{}{SECRET} tail", "a".repeat(490)));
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
        assert_eq!(office.ok(Grep, arguments.clone()), expected, "{arguments}");
    }
    let cut = office.ok(Grep, json!({"pattern": "tail", "output_mode": "content"}));
    assert!(cut.ends_with("a[secret] [line cut]\n"), "{cut}");
    office.fails(Grep, json!({"pattern": "("}), "unclosed group");
    office.fails(Grep, json!({"pattern": r"a\nb"}), "multiline");
    office.fails(Grep, json!({"pattern": "a", "type": "nonesuch"}), "`type`");
    office.fails(Ls, json!({"path": "b.py"}), "not a folder");
}

fn what_git_ignores_is_skipped_unless_named() {
    let office = Office::new();
    office.give(".gitignore", "/target\n*.log\n");
    office.give("src/.gitignore", "!kept.log\n");
    office.give(".git/info/exclude", "local\n# word");
    for name in ["target/a", "src/target/a", "src/a.log", "src/kept.log", "local", ".github/ci"] {
        office.give(name, "word");
    }
    let grep = |path| office.ok(Grep, json!({"pattern": "word", "path": path}));
    assert_eq!(grep("."), ".github/ci\nsrc/kept.log\nsrc/target/a\n");
    assert_eq!(grep("src"), "src/kept.log\nsrc/target/a\n");
    assert_eq!(grep("target"), "target/a\n");
    assert_eq!(office.ok(Ls, json!({"path": "src"})), ".gitignore\na.log\nkept.log\ntarget/\n");
}

fn glob_takes_relative_and_absolute_patterns() {
    let office = Office::new();
    for name in ["a.rs", "src/b.rs", "src/deep/c.rs", "src/d.md"] {
        office.give(name, "");
    }
    let absolute = format!("{}/src/*.rs", office.context.workspace.display());
    for (pattern, path, expected) in [
        ("*.rs", "", "a.rs\n"),
        ("**/*.rs", "", "a.rs\nsrc/b.rs\nsrc/deep/c.rs\n"),
        ("*/*.{md,rs}", "", "src/b.rs\nsrc/d.md\n"),
        ("deep/*", "src", "src/deep/c.rs\n"),
        ("/workspace/*.rs", "src", "a.rs\n"),
        (&absolute, "", "src/b.rs\n"),
    ] {
        assert_eq!(office.ok(Glob, json!({"pattern": pattern, "path": path})), expected);
    }
    office.fails(Glob, json!({"pattern": "[a"}), "`pattern`");
}

fn pages_join_up_in_one_order() {
    let office = Office::new();
    let mut names: Vec<_> = (0..450).map(|n| format!("{}/{n}", n % 7)).collect();
    names.iter().for_each(|name| drop(office.give(name, "word")));
    names.sort();
    for (tool, pattern) in [(Grep, "word"), (Glob, "**")] {
        let mut seen = Vec::new();
        for offset in [0, 200, 400] {
            let page = office.ok(tool, json!({"pattern": pattern, "offset": offset}));
            let more = format!("[more follows: continue with offset {}]\n", offset + 200);
            assert_eq!(page.ends_with(&more), offset < 400);
            seen.extend(page.trim_end_matches(&more).lines().map(String::from));
        }
        assert_eq!(seen, names);
    }
}

fn a_search_stays_within_what_may_be_read() {
    let office = Office::new();
    office.put("reference/provider.key", "private");
    office.link("file", office.root.join("outside"));
    office.link("folder", office.root.join("state"));
    office.link(".ignore", office.put("patterns", "*"));
    office.give("own", "private");
    office.ok(Shell, json!({"command": "mkfifo pipe .gitignore"}));
    assert_eq!(office.ok(Grep, json!({"pattern": "private"})), "own\n");
    assert_eq!(office.ok(Glob, json!({"pattern": "**"})), "own\n");
    assert_eq!(
        office.ok(Grep, json!({"pattern": "private", "path": "/mnt/reference"})),
        "[no matches]\n"
    );
    for path in ["folder", "..", "/mnt/reference/provider.key"] {
        office.fails(
            Grep,
            json!({"pattern": "private", "path": path}),
            "outside what you may read",
        );
        office.fails(Ls, json!({"path": path}), "outside what you may read");
    }
    office.fails(Glob, json!({"pattern": "../../*/**"}), "outside what you may read");
}

fn readable_folders_are_readable_and_change_nothing_in_the_workspace() {
    let mut office = Office::new();
    let (far, near) = (office.put("skills/far/a", "far"), office.give("skills/near/a", "near"));
    office.link("swapped", office.put("private/a", "private").parent().unwrap());
    office.context.readable = vec![
        far.parent().unwrap().into(),
        near.parent().unwrap().into(),
        office.context.workspace.join("swapped"),
        office.root.join("gone"),
    ];
    assert_eq!(office.ok(FileRead, json!({"path": far})), "1: far\n");
    office.fails(FileWrite, json!({"path": far, "content": ""}), "outside what you may write");
    office.ok(FileWrite, json!({"path": near, "content": "new"}));
    office.fails(FileRead, json!({"path": "swapped/a"}), "outside what you may read");
    let landlock = volery_sandbox::Sandbox::landlock_up_to(i32::MAX);
    office.context.sandbox = landlock.unwrap_or(office.context.sandbox);
    let command = format!("cat {} skills/near/a", far.display());
    assert_eq!(office.ok(Shell, json!({"command": command})), "farnew\n[exit code 0]");
}

fn todos_are_checked_and_echoed() {
    let office = Office::new();
    let todos = [("Read", "completed"), ("Fix\nit", "in_progress"), ("Test", "pending")]
        .map(|(content, status)| json!({"content": content, "status": status}));
    assert_eq!(office.ok(Todos, json!({"todos": todos})), "- [x] Read\n- [~] Fix it\n- [ ] Test\n");
    assert_eq!(office.ok(Todos, json!({"todos": []})), "[the list is empty]");
    let wrong = Invocation::parse(Todos, &json!({"todos": [{"content": "a", "status": "done"}]}));
    assert!(wrong.unwrap_err().to_string().contains("todos[0]: `status` must be one of pending"));
}
