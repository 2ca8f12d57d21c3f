//! A journal that an earlier release wrote still opens, whole, and its work goes on.

use std::fs;

use serde_json::json;
use volery_store::{Reader, Window};

use crate::harness::*;

#[test]
fn a_journal_of_format_1_is_read_whole_and_resumed() {
    let project = Project::new("");
    project.write("volery.yaml", include_str!("format-1/volery.yaml"));
    project.exits(0, &["init", "volery.yaml"]);
    let path = project.state("journal.sqlite");
    fs::remove_file(&path).unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    db.execute_batch(include_str!("format-1/journal.sql")).unwrap();
    let count = |table: &str| -> u32 {
        db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    };
    let (inputs, events) = (count("inputs") as usize, count("events") as usize);
    drop(db);

    assert_eq!(project.json(&["events"]).len(), events);
    assert_eq!(Reader::open(&path).unwrap().inputs(Window::ALL).unwrap().len(), inputs);
    assert_eq!(project.json(&["status"])[0]["usage"]["usd"], json!(0.0011));
    has(&project.exits(0, &["messages"]).stdout, "Count the 鷺.");
    has(&project.exits(0, &["history", "guide~1"]).stdout, "Herons wade.");
    has(&project.exits(0, &["approvals"]).stdout, "echo 7 herons");

    project.exits(0, &["approvals", "allow", "1"]);
    let run = project.exits(0, &["run"]);
    lacks(&run.stderr, "configuration has changed");
    assert_eq!(run.stdout.trim(), "Seven herons.");
}
