#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use serde_json::json;
use volery_core::*;
use volery_spec::Priority;
use volery_store::{Error, FORMAT_VERSION, JournalEntry, Reader, Window, Writer};

fn decide(
    project: &mut Project,
    input: Input,
    contents: Vec<(ContentId, Content)>,
) -> JournalEntry {
    let events = project.apply(Timestamp(7), &input).unwrap().events;
    JournalEntry { at: Timestamp(7), input, contents, events }
}

fn configured() -> (Project, JournalEntry) {
    let spec = serde_json::from_value(json!({"name": "t", "agents": {"pm": {}}})).unwrap();
    let mut project = Project::default();
    let entry = decide(&mut project, Input::Configure(Arc::new(spec)), Vec::new());
    (project, entry)
}

fn message(project: &mut Project, id: u64) -> JournalEntry {
    let body = ContentId(id);
    let input = Input::Send(UnroutedMessage { to: None, priority: Priority::P2, body });
    decide(project, input, vec![(body, Content::Text(format!("漢\0'{id}")))])
}

#[test]
fn a_commit_is_read_back_whole_and_lists_are_windowed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let (mut project, first) = configured();
    let entries: Vec<_> =
        [first].into_iter().chain((1..=5).map(|id| message(&mut project, id))).collect();
    let mut writer = Writer::open(&path).unwrap();
    entries.iter().for_each(|entry| writer.append(entry).unwrap());
    assert_eq!(Reader::open(&path).unwrap().last_seq().unwrap(), 0);
    writer.commit(project.changes()).unwrap();

    let reader = Reader::open(&path).unwrap();
    let snapshot = reader.snapshot().unwrap();
    assert_eq!(
        (&snapshot.spec, &snapshot.head, snapshot.signals.len()),
        (project.spec(), project.head(), 5)
    );
    assert_eq!(reader.body(&reader.message(MessageId(3)).unwrap().body).unwrap(), "漢\0'3");
    let seqs = |window| {
        reader.messages(window).unwrap().iter().map(|record| record.seq).collect::<Vec<_>>()
    };
    assert_eq!(
        [seqs(Window::Last(2)), seqs(Window::After { cursor: 1, limit: 2 })],
        [[8, 10], [4, 6]]
    );
    assert_eq!(reader.events(Some(&"pm".into()), Window::ALL).unwrap().len(), 5);
}

#[test]
fn a_commit_that_fails_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(&folder.path().join("journal")).unwrap();
    let (mut project, first) = configured();
    let same_content_twice = [first, message(&mut project, 1), message(&mut project, 1)];
    assert!(same_content_twice.iter().try_for_each(|entry| writer.append(entry)).is_err());
    assert_eq!((writer.last_seq().unwrap(), writer.snapshot().unwrap()), (0, Snapshot::default()));
}

#[test]
fn only_a_writer_migrates_and_another_programs_database_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    std::fs::write(&path, "").unwrap();
    assert!(matches!(Reader::open(&path), Err(Error::TooOld)));
    drop(Writer::open(&path).unwrap());

    let db = rusqlite::Connection::open(&path).unwrap();
    let format =
        db.query_row("SELECT * FROM pragma_user_version, pragma_journal_mode", [], |row| {
            row.try_into()
        });
    assert_eq!(format, Ok((FORMAT_VERSION, "wal".to_owned())));
    db.pragma_update(None, "application_id", 1).unwrap();
    assert!(matches!(Writer::open(&path), Err(Error::Foreign)));
}

#[test]
fn a_state_to_show_has_the_same_spend_in_few_rows() {
    use volery_core::*;
    const SLICE: i64 = 432_000;
    let folder = tempfile::tempdir().unwrap();
    let mut journal = volery_store::Writer::open(&folder.path().join("journal")).unwrap();
    let agents = ["a", "b", "c"].map(volery_spec::AgentId::from);
    let mut changes = Vec::new();
    for (number, agent) in (1..220).flat_map(|it| agents.iter().map(move |agent| (it, agent))) {
        let usage = Usage { input: number as u64, ..Usage::default() };
        let events = vec![Event { agent: None, kind: EventKind::ModelAbandoned { usage } }];
        let at = Timestamp(number * SLICE - if number % 2 == 0 { 1 } else { SLICE - 1 });
        let entry =
            volery_store::JournalEntry { at, input: Input::Tick, contents: Vec::new(), events };
        journal.append(&entry).unwrap();
        changes.push(RowChange::Spend(Timestamp(number * SLICE), agent, Some(usage.into())));
    }
    journal.commit(changes.into_iter()).unwrap();
    let whole = Project::restore(journal.snapshot().unwrap());
    for now in [220, 221, 300, 417, 500].map(|slices| Timestamp(slices * SLICE)) {
        let shown = journal.snapshot_to_show(now).unwrap();
        assert!(shown.spend.len() < 20);
        assert_eq!(Project::restore(shown).spent(None, now), whole.spent(None, now));
    }
}
