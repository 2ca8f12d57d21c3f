use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use volery_kb::{Error, Progress};

use crate::notes::*;

/// Added, changed, removed and unchanged.
async fn index(notes: &ScratchNotes, paths: &[&str]) -> [usize; 4] {
    let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
    let indexed = notes.note_index.index(&paths, None).await.unwrap();
    [indexed.added, indexed.changed, indexed.removed, indexed.unchanged]
}

#[tokio::test]
async fn only_what_changed_or_is_named_is_indexed() {
    let notes = ScratchNotes::with(&[
        ("a.md", "wren"),
        ("b.md", "owl"),
        ("deep/c.MD", "jay"),
        ("d.md", ""),
    ]);
    assert_eq!(index(&notes, &[]).await, [4, 0, 0, 0]);
    notes.write("a.md", "robin");
    notes.write("deep/e.md", "crow");
    fs::remove_file(notes.path("b.md")).unwrap();
    assert_eq!(notes.note_index.status(None).await.unwrap().outdated, 3);
    assert_eq!(index(&notes, &["notes/deep", "b.md"]).await, [1, 0, 1, 1]);
    assert_eq!(index(&notes, &[]).await, [0, 1, 0, 3]);
    assert_eq!(notes.find("wren owl").await, "");
    for path in ["notes/absent.md", "notes/../../kb", "/"] {
        let refused = notes.note_index.index(&[path.into()], None).await;
        assert!(matches!(refused, Err(Error::NotANote { .. })), "{path}");
    }
}

#[tokio::test]
async fn no_hit_is_out_of_date() {
    let mut notes = ScratchNotes::with(&[("a.md", "wren"), ("b.md", "owl")]);
    assert_eq!(notes.find("wren").await, "a.md:1");
    notes.write("a.md", "\n\nwren");
    assert_eq!(notes.find("wren").await, "a.md:3");
    notes.write("new/c.md", "a wren again");
    assert_eq!(notes.find("wren").await, "a.md:3 new/c.md:1");
    notes.write("b.md", "robin");
    assert_eq!(notes.find("robin").await, "b.md:1");
    notes.write("b.md", "wren");
    let found = notes.note_index.search("wren", None, None).await.unwrap();
    assert_eq!(found.hits.len(), 3);
    notes.note_index.admits = Arc::new(|path| path.starts_with("notes/new"));
    assert_eq!(notes.find("wren").await, "new/c.md:1");
}

#[tokio::test]
async fn nothing_hidden_or_outside_the_corpus_is_indexed() {
    let mut notes = ScratchNotes::with(&[
        (".trash/a.md", "wren"),
        ("b.txt", "wren"),
        ("../../out/c.md", "wren"),
    ]);
    let outside = notes.scratch.path().join("out");
    symlink(&outside, notes.path("folder")).unwrap();
    symlink(outside.join("c.md"), notes.path("link.md")).unwrap();
    fs::write(notes.path("latin1.md"), b"caf\xe9 wren").unwrap();
    let indexed = notes.note_index.index(&[], None).await.unwrap();
    assert!(indexed.to_string().contains("Skipped notes/link.md: it is a symlink"), "{indexed}");
    assert_eq!(notes.find("wren").await, "latin1.md:1");

    notes.note_index.settings.corpus_dir = Some("notes/folder".into());
    assert!(matches!(notes.note_index.index(&[], None).await, Err(Error::NoCorpus(_))));
}

#[tokio::test]
async fn an_index_of_another_format_or_none_is_rebuilt() {
    let notes = ScratchNotes::with(&[("a.md", "wren")]);
    index(&notes, &[]).await;
    let file = &notes.note_index.file;
    rusqlite::Connection::open(file).unwrap().pragma_update(None, "user_version", 999).unwrap();
    assert_eq!(index(&notes, &[]).await, [1, 0, 0, 0]);
    fs::write(file, "not a database ".repeat(100)).unwrap();
    assert_eq!(notes.find("wren").await, "a.md:1");
}

#[tokio::test]
async fn indexing_that_stops_halfway_or_runs_twice_at_once_loses_and_doubles_nothing() {
    let notes = ScratchNotes::with(&[]);
    (0..1200).for_each(|number| notes.write(&format!("{number}.md"), &format!("bird{number}")));
    let mut doomed = notes.note_index.clone();
    doomed.observer = Arc::new(|progress| {
        assert_eq!(progress, Progress::Notes { done: 500, total: 1200 });
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(doomed.index(&[], None).await.is_err());
    assert_eq!(notes.note_index.status(None).await.unwrap().notes, 500);
    for _ in 0..2 {
        tokio::join!(index(&notes, &[]), index(&notes, &[]), notes.find("bird7"));
        let status = notes.note_index.status(None).await.unwrap();
        assert_eq!((status.notes, status.passages, status.outdated), (1200, 1200, 0));
        assert_eq!(notes.find("bird999").await, "999.md:1");
        fs::remove_file(&notes.note_index.file).unwrap();
    }
}
