//! Edits whose search is not quite the file's text.

use serde_json::{Value, json};
use volery_spec::Tool::*;
use volery_tools::Invocation;

use crate::scratch::{SECRET, Scratch, action};

crate::tests! {
    what_the_model_only_repeats_keeps_the_files_characters,
    new_lines_get_the_files_indentation,
    pasted_line_numbers_are_dropped,
    an_edit_in_doubt_is_refused,
    a_failed_edit_shows_the_nearest_lines,
    an_error_quotes_only_what_may_be_read,
    a_loose_edit_is_the_one_that_was_previewed,
    a_failing_edit_is_refused_before_anyone_is_asked,
    a_patch_as_text_is_applied_by_whole_lines,
}

/// For an agent that can read files, and so may be shown their lines.
fn for_a_reader() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.context.reads_project = true;
    scratch
}

fn edit(search: &str, replace: &str) -> Value {
    json!({"path": "file", "search": search, "replace": replace})
}

#[track_caller]
fn assert_edits(cases: &[(&str, &str, &str, &str)]) {
    let scratch = for_a_reader();
    for (before, search, replace, after) in cases {
        scratch.give("file", before);
        let said = scratch.ok(FilePatch, edit(search, replace));
        assert_eq!(scratch.content("file"), *after, "{search:?}");
        assert!(said.contains("where `search` fits but for"), "{said}");
    }
}

fn what_the_model_only_repeats_keeps_the_files_characters() {
    assert_edits(&[
        ("It’s a “small” bird.\n", "It's a \"small\" bird.", "It is a wren.", "It is a wren.\n"),
        ("It’s a “small” bird.\n", "It's a \"small\"", "It's a \"tiny\"", "It’s a “tiny” bird.\n"),
        ("say(\"hi\")\n", "say(“hi”)", "say(“ho”)", "say(\"ho\")\n"),
        ("say(\"it’s\")\n", "say(\"it's\")", "say('x')", "say('x')\n"),
        ("5–9\u{a0}km… or so\n", "5-9 km... or", "5-8 km... and", "5–8\u{a0}km… and so\n"),
        (
            "a = 1  \r\nb   = 2\r\n",
            "a = 1\nb = 2",
            "a = 1\nb = 3\nc",
            "a = 1  \r\nb   = 3\r\nc\r\n",
        ),
        ("a\n  \nb\n", "a\n\nb", "a\n\nc", "a\n  \nc\n"),
        ("cafe\u{301} wr\u{200b}en 1", "café wren 1", "café wren 2", "cafe\u{301} wr\u{200b}en 2"),
        ("他说，“你好”。\n", "说,\"你好\"", "说,\"再见\"", "他说，“再见”。\n"),
        ("a\r\nla‑st", "la-st\n", "end\nmore\n", "a\r\nend\r\nmore"),
    ]);
    let scratch = for_a_reader();
    scratch.give("file", "it’s 1, it‘s 1");
    let all = json!({"path": "file", "search": "it's 1", "replace": "it's 2", "replaceAll": true});
    scratch.ok(FilePatch, all);
    assert_eq!(scratch.content("file"), "it’s 2, it‘s 2");
}

fn new_lines_get_the_files_indentation() {
    let python = "def f():\n    if a:\n        b\n    c\n";
    assert_edits(&[
        // Spaces for tabs.
        (
            "\tif a {\n\t\tb\n",
            "    if a {\n        b",
            "    if a {\n        b {\n            c",
            "\tif a {\n\t\tb {\n\t\t\tc\n",
        ),
        ("\tb\n", "    b", "    if a:\n        b", "\tif a:\n\t\tb\n"),
        // The block without its indentation.
        (
            python,
            "if a:\n    b",
            "if a:\n    b\nelse:\n    d",
            "def f():\n    if a:\n        b\n    else:\n        d\n    c\n",
        ),
        (python, "if a:\n    b\n", "", "def f():\n    c\n"),
        // Two spaces for four.
        (
            python,
            "  if a:\n    b",
            "  if a:\n    if z:\n      b",
            "def f():\n    if a:\n        if z:\n            b\n    c\n",
        ),
        // Only the first line lacks it.
        (
            "    if ‘a’:\n        b\n",
            "if 'a':\n        b",
            "if 'a':\n        b\n    d",
            "    if ‘a’:\n        b\n    d\n",
        ),
    ]);
}

fn pasted_line_numbers_are_dropped() {
    let file = "a\n  b\n\nc\n";
    assert_edits(&[
        (file, "2:   b\n3: \n4: c", "2:   x\n3:\n4: c", "a\n  x\n\nc\n"),
        (file, "     1\ta\n     2\t  b", "a\n  y", "a\n  y\n\nc\n"),
        (file, "2→  b", "", "a\n\nc\n"),
        ("it’s\nb", "1: it's\n2: b", "1: it's\n2: c", "it’s\nc"),
    ]);
    let scratch = for_a_reader();
    scratch.give("file", "1: a\n2: b\n");
    scratch.ok(FilePatch, edit("1: a", "1: z"));
    assert_eq!(scratch.content("file"), "1: z\n2: b\n");
    scratch.give("file", "a\nb\n");
    let numbered = json!({"path": "file", "content": "1: a\n2: b\n3: c\n"});
    scratch.fails(FileWrite, numbered, "has the line numbers of a read");
    scratch.ok(FileWrite, json!({"path": "file", "content": "1: one\n2: two\n"}));
}

fn an_edit_in_doubt_is_refused() {
    let scratch = for_a_reader();
    for (before, search, replace, expected) in [
        ("it’s\n\nit‘s\n", "it's", "it is", "occurs 2 times, at line 1, 3"),
        ("\ta\nb\n\t\ta\n", "    a", "    c", "occurs 2 times, at line 1, 3"),
        ("max = 10\n# x = 1\n", "    x = 1", "    x = 2", "not found"),
        // The model takes `b` to be inside the `if`.
        ("if a:\n    z\nb\n", "if a:\n    z\n    b", "if a:\n    z\n    c", "not found"),
        // Whether `c` leaves the block depends on the file's step.
        ("if a:\n    b\n", "\n  b", "\n  b\nc", "not found"),
        // Made already: a second time would shift the line again.
        ("if a:\n    b\n", "      b", "    b", "may have been made already"),
        ("403: \"x\"\n", "404: \"x\"", "404: \"y\"", "not found"),
        ("a\nb\n", "1: a\n2: b", "1: a\nc\n2: b", "Leave line numbers out"),
        ("say('a')\n", "say(\"a\")", "say(\"b\")", "1: say('a')"),
    ] {
        scratch.give("file", before);
        scratch.fails(FilePatch, edit(search, replace), expected);
        assert_eq!(scratch.content("file"), before);
    }
}

fn a_failed_edit_shows_the_nearest_lines() {
    let scratch = for_a_reader();
    let function =
        |n| format!("def count_{n}(birds):\n    total = sum(birds)\n    return total * {n}\n\n");
    scratch.give("file", (0..50).map(function).collect::<String>());
    let search = "def count_31(birds):\n    total = len(birds)\n    return total * 31";
    assert_eq!(
        scratch.call(FilePatch, edit(search, "")).text,
        "file: `search` was not found. The nearest text is at line 125:\n124: \n\
         125: def count_31(birds):\n126:     total = sum(birds)\n127:     return total * 31\n128: \n\
         The file has no `total = len(birds)`."
    );
    scratch.fails(FilePatch, edit("import os", ""), "Nothing in the file is close");
}

fn an_error_quotes_only_what_may_be_read() {
    let wrong = |path| json!({"path": path, "search": "nest = oak tree", "replace": ""});
    let text = format!("nest = elm tree\n{}{SECRET}\n", "x".repeat(290));
    for (rules, reads_project, path, quotes) in [
        (json!({}), true, "file", true),
        (json!({}), false, "file", false),
        (json!({}), true, ".env", false),
        (json!({"deny": [{"tool": "file.read", "path": "file"}]}), true, "file", false),
        (json!({"ask": [{"tool": "file.read", "path": "file"}]}), true, "file", false),
    ] {
        let mut scratch = Scratch::new().in_checkout().configured(json!({"permissions": rules}));
        scratch.context.reads_project = reads_project;
        scratch.give(path, &text);
        let said = scratch.call(FilePatch, wrong(path)).text;
        assert!(said.contains("at line 1") && !said.contains("sk-d"), "{said}");
        assert_eq!(said.contains("elm"), quotes, "{rules}: {said}");
        assert_eq!(action(FilePatch, &wrong(path)).objection(&scratch.context).is_some(), quotes);
    }
    let scratch = for_a_reader();
    scratch.give("file", format!("key {SECRET} ‘a’\n"));
    scratch.fails(FilePatch, edit("dummy–0123456789", "b"), "not found");
    scratch.ok(FilePatch, edit("'a'", "'b'"));
    assert_eq!(scratch.content("file"), format!("key {SECRET} ‘b’\n"));
}

fn a_loose_edit_is_the_one_that_was_previewed() {
    let scratch = Scratch::new().in_checkout();
    let before = "x\n\tsay(“a”)\n";
    scratch.give("file", before);
    let call = edit("    say(\"a\")", "    say(\"b\")\n    end");
    let preview = action(FilePatch, &call).preview(&scratch.context).unwrap();
    scratch.ok(FilePatch, call);
    assert_eq!(preview, volery_tools::diff("file", before, &scratch.content("file")));
}

fn a_failing_edit_is_refused_before_anyone_is_asked() {
    let mut scratch = Scratch::new().in_checkout();
    scratch.context.reads_project = true;
    scratch.give("file", "a\na\nb\n");
    let objection = |call| action(FilePatch, &call).objection(&scratch.context);
    assert!(objection(edit("a", "c")).unwrap().contains("occurs 2 times, at line 1, 2"));
    let misnamed = json!({"path": "flie", "search": "b", "replace": "c"});
    assert!(objection(misnamed).unwrap().ends_with("Did you mean `file`?"));
    assert_eq!(objection(edit("b", "c")), None);
}

fn a_patch_as_text_is_applied_by_whole_lines() {
    let patch = |body: &str| json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")});
    let scratch = for_a_reader();
    scratch.give("old", "x");
    scratch.give("file", "def a():\n  max = 1\n  x = 1\ndef b():\n  x = 1\n\nend");
    scratch.fails(FilePatch, patch("*** Update File: file\n-  x = 1\n+  x = 2"), "occurs 2 times");
    scratch.fails(FilePatch, patch("*** Update File: file\n-ax = 1\n+ax = 2"), "not found");
    scratch.ok(
        FilePatch,
        patch(
            "*** Add File: new/a\n+one\n+\n*** Update File: file\n@@ def b():\n-  x = 1\n+  x = 2\n\
             @@\n\n end\n+more\n*** End of File\n*** Delete File: old",
        ),
    );
    assert_eq!(
        scratch.content("file"),
        "def a():\n  max = 1\n  x = 1\ndef b():\n  x = 2\n\nend\nmore"
    );
    assert_eq!(scratch.content("new/a"), "one\n\n");
    assert!(!scratch.context.workspace.join("old").exists());
    for (arguments, expected) in [
        (json!({"patch": "--- a/file\n+++ b/file\n"}), "Or give `operations`"),
        (json!({"patch": "*** Begin Patch\n*** Delete File: file"}), "to `*** End Patch`"),
        (patch("*** Update File: file\n*** Move to: other"), "cannot move"),
        (patch("*** Update File: file\n@@\n+where"), "needs a line that is in the file"),
        (patch("*** Update File: file\nend"), "the line `end`"),
    ] {
        let error = Invocation::parse(FilePatch, &arguments).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
