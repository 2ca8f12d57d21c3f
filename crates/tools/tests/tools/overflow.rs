//! Output over its limit, and the files that keep it.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use volery_spec::Tool::{FileRead, Shell};

use crate::scratch::{SECRET, Scratch};

crate::tests! {
    pitfall_23_one_giant_line_can_be_paged,
    pitfall_23_each_file_and_the_folder_are_capped,
    a_commands_whole_output_is_saved_and_its_symlink_is_not_followed,
}

pub fn saved_path(text: &str) -> &Path {
    let note = text.lines().find(|line| line.starts_with("[saved as")).expect(text);
    Path::new(note.split_once(" lines in ").unwrap().1.trim_end_matches(']'))
}

fn bounded(scratch: &Scratch, text: String) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(volery_tools::bounded(&Arc::new(scratch.context.clone()), text))
}

fn pitfall_23_one_giant_line_can_be_paged() {
    let scratch = Scratch::new();
    assert_eq!(bounded(&scratch, format!("a {SECRET}")), "a [secret]");
    let line = format!("start{}{SECRET}\0{}end", "漢".repeat(9990), "b".repeat(20_000));
    let shown = bounded(&scratch, line.clone());
    assert!(
        shown.len() < 20_300 && shown.starts_with("start") && shown.contains("bend\n[saved as")
    );
    let page = scratch.ok(FileRead, json!({"path": saved_path(&shown), "maxBytes": 100_000}));
    let joined: String = page.lines().map(|line| line.split_once(": ").unwrap().1).collect();
    assert_eq!(joined, line.replace(SECRET, "[secret]").replace('\0', "?"));
}

fn pitfall_23_each_file_and_the_folder_are_capped() {
    let scratch = Scratch::new();
    let shown = bounded(&scratch, "a".repeat(9 << 20));
    let (file, folder) = (saved_path(&shown), saved_path(&shown).parent().unwrap());
    assert!(file.metadata().unwrap().len() < (8 << 20) + 10_000);
    std::fs::File::options().write(true).open(file).unwrap().set_len(64 << 20).unwrap();
    bounded(&scratch, "a".repeat(20_001));
    assert!(!file.exists());
    for _ in 0..110 {
        assert!(saved_path(&bounded(&scratch, "a".repeat(20_001))).exists());
    }
    assert_eq!(folder.read_dir().unwrap().count(), 100);
}

fn a_commands_whole_output_is_saved_and_its_symlink_is_not_followed() {
    let scratch = Scratch::new();
    let command = format!("ln -s \"$PWD\" ~/.outputs; seq 20000; echo {SECRET} >&2");
    let shown = scratch.ok(Shell, json!({"command": command, "maxOutputBytes": 100}));
    let saved = std::fs::read_to_string(saved_path(&shown)).unwrap();
    let numbers: String = (1..=20_000).map(|n| format!("{n}\n")).collect();
    assert_eq!(saved, numbers + "[stderr]\n[secret]\n");
    assert_eq!(scratch.context.workspace.read_dir().unwrap().count(), 0);
}
