//! `file.write` and `file.patch`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use volery_spec::Tool::{FilePatch, FileWrite};

use crate::account::succeed;
use crate::scratch::Scratch;

crate::tests! {
    a_write_keeps_the_mode_and_goes_through_a_link,
    folders_are_made_when_a_file_needs_them,
    operations_apply_in_order,
    a_bad_operation_leaves_everything_as_it_was,
    a_failure_on_disk_is_rolled_back,
    text_outside_the_match_keeps_its_bytes,
    listed_paths_and_git_are_protected,
    edits_from_two_agents_do_not_lose_each_other,
}

fn update(path: &str, search: &str, replace: &str) -> Value {
    json!({"op": "update", "path": path, "search": search, "replace": replace})
}

fn add(path: &str) -> Value {
    json!({"op": "add", "path": path, "content": "new"})
}

fn delete(path: &str) -> Value {
    json!({"op": "delete", "path": path})
}

fn patch<const N: usize>(operations: [Value; N]) -> Value {
    json!({"operations": operations.to_vec()})
}

/// Every name in the workspace, and every line of its files.
fn snapshot(scratch: &Scratch) -> String {
    let script = "find . | sort; grep -r '' . | sort";
    succeed(Command::new("sh").args(["-c", script]).current_dir(&scratch.context.workspace))
}

fn a_write_keeps_the_mode_and_goes_through_a_link() {
    let scratch = Scratch::new();
    let script = scratch.give("script", "old");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    scratch.link("link", "script");
    let text = scratch.ok(FileWrite, json!({"path": "link", "content": "é\n"}));
    assert_eq!(text, "Wrote link (3 bytes)");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o7777, 0o751);
    scratch.ok(FilePatch, patch([delete("link")]));
    assert_eq!(snapshot(&scratch), ".\n./script\n./script:é\n");
}

fn folders_are_made_when_a_file_needs_them() {
    let scratch = Scratch::new();
    let said = scratch.ok(FileWrite, json!({"path": "a/b/c", "content": ""}));
    assert_eq!(said, "Wrote a/b/c (0 bytes, in a new folder)");
    scratch.fails(FileWrite, json!({"path": "a/b", "content": ""}), "is a folder");
    assert_eq!(snapshot(&scratch), ".\n./a\n./a/b\n./a/b/c\n");
}

fn operations_apply_in_order() {
    let scratch = Scratch::new();
    scratch.give("old", "x");
    scratch.give("many", "a a a");
    let mut all = update("many", "a", "aa");
    all["replaceAll"] = true.into();
    let text = scratch.ok(
        FilePatch,
        patch([
            add("dir/file"),
            update("/workspace/dir/file", "ew", "$0 $& $$"),
            all,
            delete("old"),
            add("brief"),
            delete("brief"),
        ]),
    );
    assert!(text.contains("Updated many (3 replaced)\nDeleted old"), "{text}");
    let expected = ".\n./dir\n./dir/file\n./many\n./dir/file:n$0 $& $$\n./many:aa aa aa\n";
    assert_eq!(snapshot(&scratch), expected);
}

fn a_bad_operation_leaves_everything_as_it_was() {
    let scratch = Scratch::new();
    scratch.give("file", "one\n  two\naaa\n");
    scratch.give("other", "x");
    let before = snapshot(&scratch);
    for (last, expected) in [
        (update("file", "two\nthree", ""), "nearest text is at line 2"),
        (update("file", "a", ""), "occurs 3 times"),
        (update("file", "aa", ""), "occurs 2 times"),
        (update("other", "x", ""), "an earlier operation deletes it"),
        (delete("none"), "Nothing was changed. operations[3], none: no such file"),
        (add("/mnt/reference/new"), "outside what you may write"),
    ] {
        let operations = patch([update("file", "one", "1"), add("a/b"), delete("other"), last]);
        scratch.fails(FilePatch, operations, expected);
        assert_eq!(snapshot(&scratch), before);
    }
}

fn a_failure_on_disk_is_rolled_back() {
    let scratch = Scratch::new();
    scratch.give("a", "old");
    scratch.give("b", "old");
    let before = snapshot(&scratch);
    // `z` cannot be both a file and a folder, which shows only after the others have changed.
    let operations = [update("a", "old", "new"), delete("b"), add("c/d"), add("z"), add("z/inner")];
    scratch.fails(FilePatch, patch(operations), "Nothing was changed");
    assert_eq!(snapshot(&scratch), before);
}

fn text_outside_the_match_keeps_its_bytes() {
    let scratch = Scratch::new();
    for (before, search, replace, after) in [
        ("\u{FEFF}a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\u{FEFF}x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb\r\nc", "\nb\n", "\n", "a\r\nc"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "a\r\nb", "c\r\nd", "c\r\nd\r\n"),
        ("a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"),
        ("漢\r\n字\r\r\n🦀", "🦀", "é", "漢\r\n字\r\r\né"),
        ("a", "a", "a\nb", "a\nb"),
    ] {
        scratch.give("file", before);
        scratch.ok(FilePatch, patch([update("file", search, replace)]));
        assert_eq!(scratch.content("file"), after);
    }
}

fn listed_paths_and_git_are_protected() {
    let mut scratch = Scratch::new();
    scratch.give("volery.yaml", "config");
    scratch.give(".git/config", "config");
    scratch.give("target.yaml", "config");
    scratch.link("linked.yaml", "target.yaml");
    scratch.link("door", ".git");
    scratch.link("later", ".volery");
    let protected = ["volery.yaml", "linked.yaml", ".volery"];
    scratch.context.protected = protected.map(|name| scratch.context.workspace.join(name)).into();
    let before = snapshot(&scratch);
    for operation in [
        add("volery.yaml"),
        update("target.yaml", "config", ""),
        delete("linked.yaml"),
        add(".volery/agents/new.md"),
        add("later/agents/new.md"),
        add("door/config"),
        add(".git/hooks/pre-commit"),
        add("inner/.git/config"),
    ] {
        scratch.fails(FilePatch, patch([operation]), "is protected");
    }
    assert_eq!(snapshot(&scratch), before);
    scratch.ok(FilePatch, patch([add(".gitignore"), add("volery.yaml.md")]));
}

fn edits_from_two_agents_do_not_lose_each_other() {
    let scratch = Scratch::new();
    scratch.give("file", "end");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..50 {
                    scratch.ok(FilePatch, patch([update("file", "end", "+end")]));
                }
            });
        }
    });
    assert_eq!(scratch.content("file"), "+".repeat(200) + "end");
}
