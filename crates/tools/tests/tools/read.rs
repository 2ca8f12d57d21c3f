//! `file.read`, and the roots that all file tools keep to.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use volery_spec::Tool::{FilePatch, FileRead, FileWrite, Grep};

use crate::account::succeed;
use crate::scratch::{SECRET, Scratch};

crate::tests! {
    lines_are_numbered_and_paged,
    a_folder_lists_its_names,
    a_path_that_is_nearly_right_names_the_real_one,
    a_suggestion_names_nothing_that_a_listing_hides,
    other_encodings_and_line_ends_read_like_plain_text,
    what_is_not_text_is_refused_at_once,
    an_image_is_known_by_its_content_and_kept_within_limits,
    pitfall_24_a_huge_line_is_cut_between_characters,
    no_cut_shows_part_of_a_secret,
    aliases_real_paths_and_inner_links_all_work,
    a_real_path_wins_over_an_alias,
    no_path_leads_out_of_the_roots,
    swapping_a_link_in_mid_call_leads_nowhere,
}

fn lines_are_numbered_and_paged() {
    let scratch = Scratch::new();
    scratch.give("file", "one\ntwo\n\nfour");
    scratch.give("empty", "");
    for (arguments, expected) in [
        (json!({"path": "file"}), "1: one\n2: two\n3: \n4: four\n"),
        (json!({"path": "file", "offset": 3, "limit": 2}), "3: \n4: four\n"),
        (json!({"path": "file", "limit": 1}), "1: one\n[more follows: continue with offset 2]"),
        (json!({"path": "file", "maxBytes": 9}), "1: one\n[more follows: continue with offset 2]"),
        (json!({"path": "empty"}), "[empty file]"),
    ] {
        assert_eq!(scratch.ok(FileRead, arguments), expected);
    }
    scratch.fails(FileRead, json!({"path": "file", "offset": 5}), "past the last line, 4");
    scratch.fails(FileRead, json!({"path": "none"}), "none: no such file");
}

fn a_folder_lists_its_names() {
    let scratch = Scratch::new();
    assert_eq!(scratch.ok(FileRead, json!({"path": "."})), "[empty folder]");
    for name in ["c", "a", "b/inner"] {
        scratch.give(name, "");
    }
    assert_eq!(scratch.ok(FileRead, json!({"path": "/workspace"})), "a\nb/\nc\n");
    let page = scratch.ok(FileRead, json!({"path": ".", "offset": 2, "limit": 1}));
    assert_eq!(page, "b/\n[more follows: continue with offset 3]");
}

fn a_path_that_is_nearly_right_names_the_real_one() {
    let scratch = Scratch::new();
    scratch.give(".gitignore", "target\n");
    for name in [
        "src/birds/wren.rs",
        "src/birds/mod.rs",
        "src/trees/mod.rs",
        "README.md",
        "target/build.log",
    ] {
        scratch.give(name, "text");
    }
    for (wrong, real) in [
        ("src/birds/wrne.rs", "src/birds/wren.rs"),
        ("src/bird/mod.rs", "src/birds/mod.rs"),
        ("wren.rs", "src/birds/wren.rs"),
        ("src/birds/wren.py", "src/birds/wren.rs"),
        ("readme", "README.md"),
        ("/home/user/app/src/birds/wren.rs", "src/birds/wren.rs"),
        ("src\\birds\\wren.rs", "src/birds/wren.rs"),
        ("@src/birds/wren.rs:12", "src/birds/wren.rs"),
        ("target/biuld.log", "target/build.log"),
        ("src/tree", "src/trees"),
    ] {
        let expected = format!(". Did you mean `{real}`");
        scratch.fails(FileRead, json!({"path": wrong}), &expected);
        scratch.fails(Grep, json!({"pattern": "a", "path": wrong}), &expected);
        scratch.fails(
            FilePatch,
            json!({"path": wrong, "search": "text", "replace": ""}),
            &expected,
        );
    }
    assert_eq!(
        scratch.call(FileRead, json!({"path": "owl.rs"})).text,
        "owl.rs: no such file or folder"
    );
}

fn a_suggestion_names_nothing_that_a_listing_hides() {
    let rules = json!({"permissions": {"deny": [{"path": "private/**"}]}});
    let scratch = Scratch::new().configured(rules);
    scratch.give("private/salaries.csv", "");
    scratch.put("reference/provider.key", "private");
    for path in
        ["salaries.csv", "private/salarie.csv", "/mnt/reference/provider.kye", "../../../../outsid"]
    {
        let said = scratch.call(FileRead, json!({"path": path}));
        assert!(said.failed && !said.text.contains("Did you mean"), "{}", said.text);
    }
}

fn other_encodings_and_line_ends_read_like_plain_text() {
    let scratch = Scratch::new();
    let utf16: Vec<_> = "\u{FEFF}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in ["\u{FEFF}é\r\nb\r\n".as_bytes(), &utf16] {
        scratch.give("file", content);
        assert_eq!(scratch.ok(FileRead, json!({"path": "file"})), "1: é\n2: b\n");
    }
    scratch.give("file", "a\rb");
    assert!(scratch.ok(FileRead, json!({"path": "file"})).starts_with("1: a\rb\n[a CR with no LF"));
}

fn an_image_is_known_by_its_content_and_kept_within_limits() {
    let png = |width: u32| {
        [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &width.to_be_bytes()[..], b"\0\0\0\x02"].concat()
    };
    let jpeg = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0".to_vec();
    let gif = b"GIF89a\x03\0\x02\0\0\0\0".to_vec();
    let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0".to_vec();
    let scratch = Scratch::new();
    for (kind, bytes, start) in [
        ("png", png(3), "iVBORw0K"),
        ("jpeg", jpeg, "/9j/"),
        ("gif", gif, "R0lGODlh"),
        ("webp", webp, "UklGR"),
    ] {
        scratch.give("picture.txt", &bytes);
        let output = scratch.call(FileRead, json!({"path": "picture.txt"}));
        assert_eq!(output.text, format!("[image/{kind}, {} bytes, 3x2 pixels]", bytes.len()));
        let image = output.image.unwrap();
        assert_eq!(image.media_type, format!("image/{kind}"));
        assert!(
            image.base64.starts_with(start) && image.base64.len() == bytes.len().div_ceil(3) * 4
        );
    }
    for (bytes, error) in [
        (png(8001), "8001x2 pixels, and models take at most 8000"),
        ([png(3), vec![0; 4 << 20]].concat(), "of 4194328 bytes, and models take at most"),
        (png(3)[..12].to_vec(), "damaged"),
    ] {
        scratch.give("picture.png", bytes);
        scratch.fails(FileRead, json!({"path": "picture.png"}), error);
    }
    scratch.give("words.gif", "GIF89a is a format.");
    assert_eq!(scratch.ok(FileRead, json!({"path": "words.gif"})), "1: GIF89a is a format.\n");
}

fn what_is_not_text_is_refused_at_once() {
    let scratch = Scratch::new();
    fs::File::create(scratch.give("sparse", "")).unwrap().set_len(1 << 40).unwrap();
    scratch.fails(FileRead, json!({"path": "sparse"}), "a binary file of 1099511627776 bytes");
    succeed(std::process::Command::new("mkfifo").arg(scratch.context.workspace.join("fifo")));
    scratch.fails(FileRead, json!({"path": "fifo"}), "not a regular file");
    scratch.fails(FileWrite, json!({"path": "fifo", "content": ""}), "not a regular file");
    let update = json!({"op": "update", "path": "fifo", "search": "a", "replace": ""});
    scratch.fails(FilePatch, json!({"operations": [update]}), "not a regular file");
}

fn pitfall_24_a_huge_line_is_cut_between_characters() {
    let scratch = Scratch::new();
    scratch.give("file", format!("{}\nnext", "漢🦀".repeat(1_000_000)));
    let note = "[line 1 is cut; continue it with offset 1 and column 7001]\n";
    let expected = format!("1: {} [line cut]\n2: next\n{note}", "漢🦀".repeat(1000));
    assert_eq!(scratch.ok(FileRead, json!({"path": "file"})), expected);
    for max_bytes in 3..7 {
        let text = scratch.ok(FileRead, json!({"path": "file", "maxBytes": max_bytes}));
        assert!(text.starts_with("1: 漢 [line cut]\n[line 1 is cut"), "{text}");
    }
}

fn no_cut_shows_part_of_a_secret() {
    let mut scratch = Scratch::new();
    let secrets = [SECRET, "first line of a key\nsecond line of a key", "short"].map(String::from);
    scratch.context.secrets = volery_tools::Secrets::new(secrets.clone()).into();
    scratch.give("file", format!("{}\n{}{SECRET}", secrets.join("\n"), "x".repeat(1980)));
    let text = scratch.ok(FileRead, json!({"path": "file"})).replace('x', "");
    let expected = "1: [secret]\n2: [secret]\n3: [secret]\n4: short\n5: [secret] [line cut]\n[";
    assert!(text.starts_with(expected), "{text}");
}

fn aliases_real_paths_and_inner_links_all_work() {
    let scratch = Scratch::new();
    let real = scratch.give("folder/file", "text");
    scratch.link("relative", "folder");
    scratch.link("absolute", &real);
    scratch.link("aliased", "/workspace/folder/file");
    scratch.link("manual", scratch.root.join("reference/manual"));
    for (path, content) in [
        (real.to_str().unwrap(), "text"),
        ("/workspace/folder/../folder/./file", "text"),
        ("relative/file", "text"),
        ("absolute", "text"),
        ("aliased", "text"),
        ("manual", "manual"),
        ("/mnt/reference/manual", "manual"),
        ("/artifacts/bob/result", "shared"),
    ] {
        assert_eq!(
            scratch.ok(FileRead, json!({"path": path})),
            format!("1: {content}\n"),
            "{path}"
        );
    }
    scratch.ok(FileWrite, json!({"path": "/artifacts/ada/out", "content": "mine"}));
    assert_eq!(fs::read(scratch.root.join("state/artifacts/ada/out")).unwrap(), b"mine");
}

/// As for a project that lies in `/workspace/app`.
fn a_real_path_wins_over_an_alias() {
    let mut scratch = Scratch::new();
    scratch.context.mounts[0].target = scratch.root.join("state/agents");
    scratch.give("file", "text");
    assert_eq!(scratch.ok(FileRead, json!({"path": "file"})), "1: text\n");
}

fn no_path_leads_out_of_the_roots() {
    let scratch = Scratch::new();
    let key = scratch.put("reference/provider.key", "private");
    scratch.link("out", &scratch.root);
    scratch.link("key", &key);
    scratch.link("dangling", scratch.root.join("new"));
    scratch.link("loop", "loop");
    let unreadable = [
        "../../../../outside",
        "../../bob/workspace/notes",
        "/workspace/../../../journal",
        "/artifacts/../journal",
        "missing/../out/outside",
        "out/outside",
        "out/state/journal",
        "out/no-such-file",
        "dangling",
        "key",
        "/mnt/reference/provider.key",
        key.to_str().unwrap(),
    ];
    for path in unreadable {
        scratch.fails(FileRead, json!({"path": path}), "outside what you may read");
    }
    for path in unreadable.into_iter().chain(["/mnt/reference/manual", "/artifacts/bob/result"]) {
        let write = json!({"path": path, "content": "", "createDirs": true});
        scratch.fails(FileWrite, write, "(/workspace), ");
    }
    let delete = json!({"operations": [{"op": "delete", "path": "out/outside"}]});
    scratch.fails(FilePatch, delete, "outside what you may write");
    scratch.fails(FileRead, json!({"path": "loop"}), "symbolic links");
    assert_eq!(scratch.content("out/outside"), "private");
    assert!(!scratch.root.join("new").exists());
}

fn swapping_a_link_in_mid_call_leads_nowhere() {
    let scratch = Scratch::new();
    let target = scratch.put("unseen/file", "private end");
    scratch.give("folder/file", "public end");
    let [door, folder, link] =
        ["door", "folder", "link"].map(|it| scratch.context.workspace.join(it));
    symlink(scratch.root.join("unseen"), &link).unwrap();
    let done = AtomicBool::new(false);
    let mut texts = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for entry in
                [&folder, &link].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed))
            {
                fs::rename(entry, &door).unwrap();
                fs::rename(&door, entry).unwrap();
            }
        });
        for _ in 0..1500 {
            texts.push(scratch.call(FileRead, json!({"path": "door/file"})).text);
            // A write would make the folder while it is away.
            scratch
                .call(FilePatch, json!({"path": "door/file", "search": "end", "replace": "+end"}));
        }
        done.store(true, Ordering::Relaxed);
    });
    assert!(texts.iter().any(|text| text.contains("public")), "the swap never let a call through");
    assert!(!texts.iter().any(|text| text.contains("private")));
    assert_eq!(fs::read(target).unwrap(), b"private end");
}
