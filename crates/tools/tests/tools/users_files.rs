//! What a read changes is not written back, and nothing unseen is replaced.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use serde_json::json;
use volery_spec::Tool::*;
use volery_tools::Secrets;

use crate::scratch::{SECRET, Scratch, action};

crate::tests! {
    a_file_keeps_its_line_ends_mark_and_encoding,
    a_mask_and_a_cut_line_become_what_they_stood_for,
    a_mask_in_doubt_is_refused,
    the_checkout_takes_only_writes_of_what_was_seen,
    a_read_counts_once_the_model_has_it,
    paths_modes_and_links_work_as_in_a_shell,
    secret_files_are_masked_and_left_out_of_searches,
    a_preview_shows_what_the_model_wrote,
}

fn shown(scratch: &Scratch, path: &str) -> String {
    let page = scratch.ok(FileRead, json!({"path": path}));
    page.lines().filter_map(|line| Some(format!("{}\n", line.split_once(": ")?.1))).collect()
}

fn write(scratch: &Scratch, path: &str, content: &str) -> String {
    scratch.ok(FileWrite, json!({"path": path, "content": content}))
}

fn a_file_keeps_its_line_ends_mark_and_encoding() {
    let scratch = Scratch::new();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (old, new) in [
        ("\u{feff}3 eggs\r\nMöwe\r\n".into(), "\u{feff}4 eggs\r\nMöwe\r\nnew\r\n".into()),
        ("3\r\nlf\nb\r\nc".into(), "4\r\nlf\nb\r\nc\r\nnew\r\n".into()),
        (utf16("\u{feff}3 鷺\r\n"), utf16("\u{feff}4 鷺\r\nnew\r\n")),
    ] {
        let file = scratch.give("a", &old);
        write(&scratch, "a", &(shown(&scratch, "a").replace('3', "4") + "new\n"));
        assert_eq!(fs::read(&file).unwrap(), new);
        scratch.ok(FilePatch, json!({"path": "a", "search": "4", "replace": "3"}));
        assert!(fs::read(&file).unwrap().starts_with(&old));
    }
    scratch.give("a", "one\r\n");
    let again = json!({"op": "add", "path": "a", "content": "one\n"});
    scratch.ok(FilePatch, json!({"operations": [{"op": "delete", "path": "a"}, again]}));
    assert_eq!(scratch.content("a"), "one\n");
}

fn a_mask_and_a_cut_line_become_what_they_stood_for() {
    let scratch = Scratch::new();
    let key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\nAASCBKcwggSjAgEAAoIBAQC7VJTU\n-----END PRIVATE KEY-----";
    let old = format!("KEY={SECRET}\n{}\n{key}\nnest=oak\n", "é".repeat(3000));
    scratch.give("a", &old);
    let seen = shown(&scratch, "a");
    assert!(seen.matches("[secret]").count() == 3 && seen.contains("[line cut]"), "{seen}");
    write(&scratch, "a", &format!("top\n{}", seen.replace("oak", "elm")));
    assert_eq!(scratch.content("a"), format!("top\n{}", old.replace("oak", "elm")));
    let edit =
        json!({"path": "a", "search": "top\nKEY=[secret]\n", "replace": "KEY=[secret]\nB=2\n"});
    scratch.ok(FilePatch, edit);
    assert!(scratch.content("a").starts_with(&format!("KEY={SECRET}\nB=2\néé")));
}

fn a_mask_in_doubt_is_refused() {
    let mut scratch = Scratch::new();
    write(&scratch, "code.py", "vault[secret]\n");
    let old = "live:\n  password: Zk8q2LmP0v7Xw\ntest:\n  password: Q4rT6yU1iOp9a\n";
    scratch.give("secrets.yaml", old);
    let seen = shown(&scratch, "secrets.yaml");
    for (path, content) in [
        ("secrets.yaml", seen.replace("password", "pass")),
        ("secrets.yaml", "test:\n  password: [secret]\nlive:\n  password: [secret]\n".into()),
        ("copy.yaml", seen.clone()),
    ] {
        // As after a restart.
        scratch.context.secrets = Arc::new(Secrets::default());
        scratch.fails(
            FileWrite,
            json!({"path": path, "content": content}),
            "only stands for a secret",
        );
    }
    assert_eq!(scratch.content("secrets.yaml"), old);
    assert!(scratch.context.objection_to_mask("echo [secret] > a").is_some());
    scratch.ok(
        FilePatch,
        json!({"path": "code.py", "search": "vault[secret]", "replace": "safe[secret]"}),
    );

    scratch.give(".env", "MODE=dev\nAPI_TOKEN=tok_dev_Zk8q2LmP0v7Xw\n");
    scratch.ok(
        FilePatch,
        json!({"path": ".env", "search": "dev", "replace": "prod", "replaceAll": true}),
    );
    assert_eq!(scratch.content(".env"), "MODE=prod\nAPI_TOKEN=tok_dev_Zk8q2LmP0v7Xw\n");
}

fn the_checkout_takes_only_writes_of_what_was_seen() {
    let scratch = Scratch::new().in_checkout();
    let replace = json!({"path": "a", "content": "mine\n"});
    scratch.give("a", "1\n2\n3\n");
    scratch.fails(FileWrite, replace.clone(), "you have not read it");
    scratch.ok(FilePatch, json!({"path": "a", "search": "3", "replace": "4"}));
    scratch.fails(FileWrite, replace.clone(), "you have not read it");
    scratch.ok(FileRead, json!({"path": "a", "limit": 2}));
    scratch.fails(FileWrite, replace.clone(), "from offset 3");
    scratch.ok(FileRead, json!({"path": "a", "offset": 3}));
    scratch.give("a", "the user's\n");
    scratch.fails(FileWrite, replace.clone(), "has changed since");
    scratch.fails(
        FilePatch,
        json!({"operations": [{"op": "delete", "path": "a"}]}),
        "has changed since",
    );
    scratch.ok(FilePatch, json!({"path": "a", "search": "the", "replace": "a"}));
    scratch.fails(FileWrite, replace.clone(), "has changed since");
    assert_eq!(shown(&scratch, "./a"), "a user's\n");
    scratch.ok(FilePatch, json!({"path": "a", "search": "a ", "replace": ""}));
    scratch.ok(FileWrite, replace.clone());
    scratch.ok(FileWrite, replace);
    for content in ["new", "newer"] {
        write(&scratch, "b", content);
    }
}

fn a_read_counts_once_the_model_has_it() {
    let scratch = Scratch::new().in_checkout();
    scratch.give("a", "one\n");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime
        .block_on(action(FileRead, &json!({"path": "a"})).run(Arc::new(scratch.context.clone())));
    scratch.fails(FileWrite, json!({"path": "a", "content": "two"}), "you have not read it");
    write(&scratch, "a", "two");
}

fn paths_modes_and_links_work_as_in_a_shell() {
    let scratch = Scratch::new();
    for path in ["~/notes/a", "$HOME/notes/a"] {
        scratch.ok(FileWrite, json!({"path": path, "content": path, "createDirs": true}));
        assert_eq!(fs::read_to_string(scratch.context.home.join("notes/a")).unwrap(), path);
    }
    assert!(scratch.ok(Glob, json!({"pattern": "~/notes/*"})).contains("home/notes/a"));

    let locked = scratch.give("locked", "old");
    fs::set_permissions(&locked, PermissionsExt::from_mode(0o444)).unwrap();
    scratch.fails(FileWrite, json!({"path": "locked", "content": "new"}), "is read-only");

    let file = scratch.give("one", "oak and more");
    fs::hard_link(&file, scratch.context.workspace.join("two")).unwrap();
    write(&scratch, "one", "elm");
    assert_eq!((scratch.content("two"), file.metadata().unwrap().nlink()), ("elm".into(), 2));

    fs::hard_link(scratch.root.join("outside"), scratch.context.workspace.join("three")).unwrap();
    assert!(write(&scratch, "three", "mine").contains("keep the old content"));
    assert_eq!(fs::read_to_string(scratch.root.join("outside")).unwrap(), "private");
    assert_eq!(scratch.ok(Ls, json!({})), "locked\none\nthree\ntwo\n");
}

fn secret_files_are_masked_and_left_out_of_searches() {
    let scratch = Scratch::new().in_checkout();
    let line = "MIIEvQIBADANBgkqhkiG9w0BAQEF";
    scratch.give("api/.env", "MODE=development\nDB_PASSWORD=Zk8q2LmP0v7Xw\n");
    scratch.give("api/.env.example", "MODE=development\n");
    scratch.give(
        "deploy",
        format!("-----BEGIN PRIVATE KEY-----\n{line}\n-----END PRIVATE KEY-----\n"),
    );
    assert_eq!(
        scratch.ok(Grep, json!({"pattern": "."})),
        "api/.env.example\n[secret files, such as .env, left out: 1]\n"
    );
    assert_eq!(
        scratch.ok(FileRead, json!({"path": "deploy", "offset": 2, "limit": 1})).lines().next(),
        Some("2: [secret]")
    );
    scratch.give(".env", "API_TOKEN=Late8q2LmP0v7Xw\n");
    scratch.give("log", "Late8q2LmP0v7Xw\n");
    assert_eq!(shown(&scratch, "log"), "[secret]\n");
    let run = |command: &str| scratch.ok(Shell, json!({"command": command}));
    assert_eq!(
        run("mv api/.env a; cat a"),
        "MODE=development\nDB_PASSWORD=[secret]\n[exit code 0]"
    );
    assert_eq!(
        run("echo X_TOKEN=Q4rT6y$((6 * 7))U1i | tee api/.env.local"),
        "X_TOKEN=[secret]\n[exit code 0]"
    );
}

fn a_preview_shows_what_the_model_wrote() {
    let scratch = Scratch::new().in_checkout();
    scratch.give(".env", "A_TOKEN=Zk8q2LmP0v7Xw\nB_TOKEN='rm -rf .git'\n");
    let edit = json!({"path": ".env", "search": "A_TOKEN", "replace": "rm -rf .git\nC_TOKEN"});
    let diff = action(FilePatch, &edit).preview(&scratch.context).unwrap();
    assert!(diff.contains("+rm -rf .git\n+C_TOKEN=[secret]\n") && !diff.contains("Zk8q"), "{diff}");
}
