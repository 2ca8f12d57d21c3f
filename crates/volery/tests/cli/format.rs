//! A journal that an earlier release wrote still opens, whole, and its work goes on. One from a
//! later release is left alone.

use std::fs;
use std::path::Path;

use rusqlite::config::DbConfig;
use serde_json::{Value, json};
use volery_core::{Address, Amount, EventKind};
use volery_store::{EventRecord, FORMAT_VERSION, Reader, Window};

use crate::api_client::Api;
use crate::harness::*;

/// Opens the journal, and checks that the migrations kept it whole and indexed it as its events say.
fn migrated(format: u32) -> Project {
    opened(&format!("format-{format}"), format)
}

fn opened(fixture: &str, format: u32) -> Project {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli").join(fixture);
    let [yaml, sql] = ["volery.yaml", "journal.sql"].map(|name| {
        fs::read_to_string(folder.join(name))
            .unwrap_or_else(|_| panic!("format {format} has no fixture"))
    });
    has(&sql, &format!("PRAGMA user_version = {format};"));
    let project = Project::new("");
    project.write("volery.yaml", &yaml);
    project.exits(0, &["init", "volery.yaml"]);
    let path = project.state("journal.sqlite");
    fs::remove_file(&path).unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    db.execute_batch(&sql).unwrap();
    let count = |table: &str| -> u32 {
        db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    };
    let (inputs, events) = (count("inputs") as usize, count("events") as usize);
    drop(db);

    assert_eq!(project.json(&["events"]).len(), events);
    let journal = Reader::open(&path).unwrap();
    assert_eq!(journal.inputs(Window::ALL).unwrap().len(), inputs);
    let records = journal.events(None, Window::ALL).unwrap();
    for record in &records {
        let by_then = records.iter().filter(|it| it.at.0 / 1000 <= record.at.0 / 1000);
        let spent = by_then.fold(Amount::default(), |sum, it| sum.plus(it.kind.usage().into()));
        assert_eq!(journal.spent_by(record.at).unwrap(), spent);
        if let Some(to) = recipient(record) {
            let theirs: Vec<_> =
                records.iter().filter(|it| recipient(it) == Some(to)).cloned().collect();
            assert_eq!(journal.messages_to(to, Window::ALL).unwrap(), theirs);
        }
    }
    project
}

fn recipient(record: &EventRecord) -> Option<&Address> {
    if let EventKind::MessageCreated(message) = &record.kind { Some(&message.to) } else { None }
}

#[test]
fn every_format_has_a_fixture_that_opens() {
    for format in 1..=FORMAT_VERSION {
        assert_eq!(migrated(format).column(&["approvals"], "id"), ["1"]);
    }
}

#[test]
fn an_exit_code_shows_the_same_from_a_journal_that_has_it_only_as_text() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("echo no; exit 3")]);
    project.server.next().say("Done.");
    run.exits(0);
    let completed = || {
        let mut events = project.json(&["events"]).into_iter();
        let event = events.find(|event| event["type"] == "tool.completed").unwrap();
        (event["exit_code"].clone(), event["summary"].clone())
    };
    assert_eq!(completed(), (json!(3), json!("no [exit code 3]")));

    let db = rusqlite::Connection::open(project.state("journal.sqlite")).unwrap();
    db.execute_batch(
        "UPDATE events SET event = json_remove(event, '$.exit_code');
         UPDATE inputs SET input = json_remove(input, '$.tool_finished.exit_code');",
    )
    .unwrap();
    drop(db);
    assert_eq!(completed(), (json!(null), json!("no [exit code 3]")));
}

fn remove_keys(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
            fields.values_mut().for_each(|it| remove_keys(it, keys));
        }
        Value::Array(items) => items.iter_mut().for_each(|it| remove_keys(it, keys)),
        _ => {}
    }
}

/// That release recorded what a call touches only if a rule was about it.
#[test]
fn a_tasks_approval_in_the_form_of_the_last_release_runs_its_call() {
    let project = Project::new("agents: { solo: { workspace: project, tools: [shell.exec] } }");
    let task = project.hand_over("Count.", &["--role", "solo"]);
    project.server.next().calls([shell("echo 7 herons")]);
    project.outcome(3, &task);
    project.kill_host();

    let db = rusqlite::Connection::open(project.state("journal.sqlite")).unwrap();
    for (table, key, column) in [
        ("inputs", "rowid", "input"),
        ("events", "rowid", "event"),
        ("agents", "id", "state"),
        ("approvals", "id", "state"),
    ] {
        let mut query = db.prepare(&format!("SELECT {key}, {column} FROM {table}")).unwrap();
        let rows =
            query.query_map([], |row| <(rusqlite::types::Value, String)>::try_from(row)).unwrap();
        for (id, text) in rows.map(Result::unwrap).collect::<Vec<_>>() {
            let mut value = serde_json::from_str(&text).unwrap();
            remove_keys(&mut value, &["touches", "scopes"]);
            let update = format!("UPDATE {table} SET {column} = ? WHERE {key} = ?");
            db.execute(&update, (value.to_string(), id)).unwrap();
        }
    }
    drop(db);

    project.exits(0, &["approvals", "allow", "1"]);
    let wait = project.spawn(&["task", "wait", &task]);
    let request = project.server.next();
    assert_eq!(request.last(), "7 herons\n[exit code 0]");
    request.complete("Seven.");
    wait.exits(0);
}

#[test]
fn an_old_journal_is_forked_as_far_as_it_is_decided_the_same() {
    for format in 1..=FORMAT_VERSION {
        let project = migrated(format);
        // Each has a signal with no route, or a task that completed without a report.
        has(&project.exits(1, &["fork", "copy"]).stderr, "can be forked only before this");
        project.exits(0, &["fork", "copy", "--at", "2"]);
        assert_eq!(project.json(&["replay", "-p", "copy"])[0]["same"], true);
    }
}

#[test]
fn a_journal_of_format_3_is_read_whole_and_resumed() {
    let project = migrated(3);
    assert_eq!(Reader::open(&project.state("journal.sqlite")).unwrap().outbox_size().unwrap(), 2);
    assert_eq!(project.column(&["team", "list"], "title"), ["Waders"]);
    let api = Api::of(project.serve_with(&["--port", "0", "--no-scheduler", "--no-platforms"]));
    let again =
        api.keyed("/messages", "7f3a", &json!({"recipient": "counter", "body": "Take care."}), 200);
    assert_eq!([&again["repeated"], &again["message_id"]], [&json!(true), &json!(3)]);
    drop(api);

    has(&project.exits(0, &["schedule", "cancel", "1"]).stdout, "cancelled");
    has(&project.exits(0, &["plan", "close", "--abandon"]).stdout, "Census");
    project.exits(0, &["approvals", "allow", "1"]);
    assert_eq!(project.exits(0, &["run"]).stdout.trim(), "Seven herons.");
}

#[test]
fn a_journal_of_the_last_release_is_read_whole_and_resumed() {
    let project = opened("format-3-released", 3);
    assert_eq!(project.column(&["task", "list"], "status"), ["completed"; 2]);
    assert_eq!(project.column(&["task", "list"], "summary"), ["Herons wade.", "It holds up."]);
    let team = &project.json(&["team", "list"])[0];
    assert_eq!([&team["title"], &team["status"]], ["Waders", "completed"]);
    let history = project.exits(0, &["history", "pm"]).stdout;
    has(&history, "Count the herons.");
    has(&history, "Any owls?");

    project.exits(0, &["approvals", "allow", "2"]);
    assert_eq!(project.exits(0, &["run"]).stdout.lines().last(), Some("Seven herons."));
    let queued = project.json(&["events"]).into_iter().filter(|it| it["type"] == "platform.queued");
    let chats: Vec<_> = queued.skip(2).map(|parcel| parcel["lane"].clone()).collect();
    assert_eq!(chats, ["oc_b", "oc_a"], "each answer goes to the chat that asked");

    // The chat's grant still holds.
    project.exits(0, &["send", "guide~1", "Look again."]);
    has(&project.exits(0, &["chat", "--continue"]).stdout, "I have looked.");
}

#[test]
fn a_journal_is_copied_before_it_is_migrated() {
    for format in 1..=FORMAT_VERSION {
        let project = migrated(format);
        let path = project.state(&format!("journal.sqlite.format-{format}"));
        assert_eq!(path.exists(), format < FORMAT_VERSION);
        if format < FORMAT_VERSION {
            let copy = rusqlite::Connection::open(path).unwrap();
            let number = |sql| copy.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap();
            assert_eq!(number("PRAGMA user_version"), format);
            assert_eq!(
                number("SELECT count(*) FROM events") as usize,
                project.json(&["events"]).len()
            );
        }
    }
}

#[test]
fn a_journal_that_cannot_be_copied_is_not_migrated() {
    let project = migrated(1);
    let [journal, copy] = ["journal.sqlite", "journal.sqlite.format-1"].map(|it| project.state(it));
    fs::rename(&copy, &journal).unwrap();
    fs::create_dir_all(copy.join("in-the-way")).unwrap();
    has(&project.exits(1, &["status"]).stderr, "journal.sqlite.format-1");
    assert!(matches!(Reader::open(&journal), Err(volery_store::Error::TooOld)));
    fs::remove_dir_all(&copy).unwrap();
    project.exits(0, &["status"]);
    assert!(copy.is_file());
}

#[test]
fn a_journal_from_a_newer_version_is_refused_untouched_and_so_is_its_log() {
    for has_log in [true, false] {
        let project = Project::new(SOLO);
        project.exits(0, &["init", "volery.yaml"]);
        let db = rusqlite::Connection::open(project.state("journal.sqlite")).unwrap();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log).unwrap();
        db.execute_batch(
            "PRAGMA user_version = 99; CREATE TABLE later (a); PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = sql || ' OF A LATER SQLITE' WHERE name = 'later'",
        )
        .unwrap();
        drop(db);
        let bytes =
            || ["journal.sqlite", "journal.sqlite-wal"].map(|it| fs::read(project.state(it)).ok());
        let before = bytes();
        assert_eq!(before[1].is_some(), has_log);
        for command in [
            "run",
            "run --new",
            "chat",
            "init volery.yaml",
            "status",
            "events",
            "send solo Hello",
            "stop",
            "approvals",
            "task list",
            "task submit Count --agent builtin",
            "plan",
            "backup",
        ] {
            let refusal = project.exits(1, &command.split(' ').collect::<Vec<_>>());
            has(&refusal.stderr, "format version 99");
            assert!(bytes() == before, "`{command}` touched it");
        }
        has(&project.exits(1, &["doctor"]).stdout, "format version 99");
        let mut served = project.serve_with(&["--port", "0"]);
        served.process.stderr.wait_for("format version 99");
        has(&served.page("/api/projects"), "format version 99");
        served.process.signal(rustix::process::Signal::TERM);
        served.process.exits(0);
        assert!(bytes() == before);
    }
}

#[test]
fn a_journal_of_format_2_is_read_whole_and_resumed() {
    let project = migrated(2);
    assert_eq!(
        project.column(&["messages"], "recipient"),
        [json!("user"), json!(null), json!("counter")]
    );
    assert_eq!(project.column(&["task", "list"], "summary"), ["Herons wade."]);
    project.exits(0, &["approvals", "allow", "1"]);
    assert_eq!(project.exits(0, &["run"]).stdout.trim(), "Seven herons.");
}

#[test]
fn a_journal_of_format_1_is_read_whole_and_resumed() {
    let project = migrated(1);
    assert_eq!(project.json(&["status"])[0]["usage"]["usd"], json!(0.0011));
    has(&project.exits(0, &["messages"]).stdout, "Count the 鷺.");
    has(&project.exits(0, &["history", "guide~1"]).stdout, "Herons wade.");
    has(&project.exits(0, &["approvals"]).stdout, "echo 7 herons");

    project.exits(0, &["approvals", "allow", "1"]);
    assert_eq!(project.exits(0, &["run"]).stdout.trim(), "Seven herons.");
}
