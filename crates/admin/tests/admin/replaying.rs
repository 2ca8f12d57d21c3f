use std::io::Cursor;
use std::path::Path;

use volery_admin::replay;
use volery_project::Command;

use crate::scratch::Scratch;

const NAME: &str = "garden.volery.jsonl";

async fn exported() -> (Scratch, Vec<u8>) {
    let (scratch, mut bytes) = (Scratch::new().await, Vec::new());
    scratch.run_to_report(Command::Run(None)).await;
    replay::export(&scratch.dir, Path::new(NAME), &mut bytes).unwrap();
    (scratch, bytes)
}

#[tokio::test]
async fn a_journal_and_its_export_replay_to_the_same_events() {
    let (scratch, bytes) = exported().await;

    let of_journal = replay::project(&scratch.dir, None).unwrap();
    let of_export = replay::file(Path::new(NAME), Cursor::new(bytes), None).unwrap();

    assert!(of_journal.same && of_export.same);
    assert_eq!(of_journal.events, scratch.view().last_seq().unwrap());
    assert_eq!(of_export.events, of_journal.events);
}

#[tokio::test]
async fn an_export_that_is_cut_short_does_not_pass() {
    let (_scratch, bytes) = exported().await;
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();

    for kept in 0..lines.len() {
        let replayed = replay::file(Path::new(NAME), Cursor::new(lines[..kept].concat()), None);
        assert!(replayed.is_err(), "{kept} of {} lines", lines.len());
    }
}
