//! `volery replay`. Besides, the harness replays the run of every other test.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::delegating::{ending, read};
use crate::harness::*;
use crate::served::body;

/// A whole run of `PAIR`, exported to `run.jsonl`.
pub fn recorded() -> Project {
    let project = Project::new(PAIR);
    let run = project.spawn(&["run"]);
    project.server.next_from("pm").calls([send("worker", "Count."), wait()]);
    project.server.next_from("worker").calls([shell("echo 7 herons | tee count")]);
    project.server.next_from("worker").calls([send("pm", "Seven."), wait()]);
    project.server.next_from("pm").calls([submit("Seven herons.")]);
    run.exits(0);
    project.exits(0, &["export", "run.jsonl"]);
    project
}

/// Runs in a copy of the root at another path, with an empty environment, and must write nothing.
#[track_caller]
pub fn elsewhere(project: &Project, code: i32, args: &[&str]) -> Ended {
    let place = tempfile::tempdir().unwrap();
    let checkout = place.path().join("another/checkout");
    fs::create_dir(place.path().join("another")).unwrap();
    Process::spawn(project.command_of("cp".into(), &["-R", "."]).arg(&checkout)).exits(0);
    let listing =
        || Process::spawn(project.command_of("find".into(), &[]).arg(place.path())).exits(0);
    let before = listing().stdout;
    let mut command = project.command(args);
    command.env_clear().env("HOME", place.path()).current_dir(&checkout);
    let ended = Process::spawn(&mut command).exits(code);
    assert_eq!(listing().stdout, before);
    ended
}

#[test]
fn a_run_replays_anywhere_with_no_request_and_no_effect() {
    let project = recorded();
    let events = project.json(&["events"]);
    fs::remove_file(project.workspace("worker").join("count")).unwrap();
    has(&project.exits(0, &["replay"]).stdout, "each decision is the same");

    let checked_out = read(&project, "run.jsonl").replace('\n', "\r\n\r\n");
    project.write("run.jsonl", &format!("\u{feff}{checked_out}"));
    let ended = elsewhere(&project, 0, &["replay", "run.jsonl", "--json"]);
    let result: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!([&result["same"], &result["is_recording_version"]], [true, true]);
    assert_eq!(result["events"], events.len());

    assert!(!project.workspace("worker").join("count").exists());
    assert_eq!((project.server.unanswered(), project.json(&["events"])), (0, events));
}

#[test]
fn a_file_that_is_damaged_cut_short_or_newer_never_passes() {
    let project = recorded();
    let whole = read(&project, "run.jsonl");
    let lines: Vec<&str> = whole.lines().collect();
    let first = |count: usize| lines[..count].join("\n");
    for (text, complaint) in [
        (String::new(), "not a file that `volery export` wrote"),
        ("name: team".into(), "not a file that `volery export` wrote"),
        (first(1), "cut short"),
        (first(6), "cut short"),
        (first(lines.len() - 1), "cut short"),
        (first(6) + "\n{\"step\":{\"vers", "cut short, in line 7"),
        (whole.replacen("{\"step\"", "<<<<<<< HEAD", 1), "line 2 is damaged"),
        (whole.replacen("\"contents\"", "\"lost\"", 1), "a text that it refers to is missing"),
        (whole.replace("Seven herons.", "Eight herons."), "checksum"),
        (whole.repeat(2), "changed after its export"),
        (whole.replace("\"volery_export\":1", "\"volery_export\":2"), "upgrade Volery"),
    ] {
        project.write("bad.jsonl", &text);
        let ended = project.exits(1, &["replay", "bad.jsonl"]);
        has(&ended.stderr, complaint);
        lacks(&ended.stderr, "at line 1");
        assert_eq!(ended.stdout, "");
    }
    has(&project.exits(2, &["replay", "absent.jsonl"]).stderr, "absent.jsonl");
}

#[test]
fn an_export_is_read_from_a_pipe_and_is_not_taken_for_a_configuration() {
    let project = recorded();
    project.write("other.yaml", "extends: @import(volery.yaml)\ntask: Ring the birds.");
    let piped = |code, script: &str| {
        let args = ["-c", script, env!("CARGO_BIN_EXE_volery")];
        Process::spawn(&mut project.command_of("bash".into(), &args)).exits(code).stdout
    };
    has(&piped(0, "$0 export - | $0 replay -"), "each decision is the same");
    has(&piped(1, "$0 replay <($0 export -) --config other.yaml"), "Ring the birds.");
    let mistaken = project.exits(2, &["replay", "--config", "run.jsonl"]);
    has(&mistaken.stderr, "`volery replay run.jsonl --config`");
}

#[test]
fn a_tampered_record_gives_the_first_difference() {
    let project = recorded();
    let sent = project.json(&["events"]).into_iter().find(|it| it["type"] == "message.created");
    let seq = sent.unwrap()["seq"].as_u64().unwrap();
    let urgent = read(&project, "run.jsonl").replacen(
        r#"{"send":{"to":"worker","priority":"P3""#,
        r#"{"send":{"to":"worker","priority":"P0""#,
        1,
    );
    project.write("run.jsonl", &urgent.replace(env!("CARGO_PKG_VERSION"), "0.0.9"));
    let shown = project.exits(1, &["replay", "run.jsonl"]).stdout;
    has(&shown, &format!("The decision at event {seq} for `pm` differs"));
    has(&shown, "on `model_replied`, the replay gives a different `message.created`.");
    has(&shown, "-priority: \"P3\"\n+priority: \"P0\"");
    has(&shown, "recorded by Volery 0.0.9");
    has(&shown, "checksum");

    let db = rusqlite::Connection::open(project.state("journal.sqlite")).unwrap();
    let swap = |table: &str, column: &str, from: &str, to: &str| {
        let sql = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
        db.execute(&sql, [from, to]).unwrap();
    };
    swap("head", "state", "submitted\"", "completed\"");
    let found = &ending(&project, 1, &["replay"])["difference"];
    assert_eq!(found["kind"], "state");
    has(found["diff"].as_str().unwrap(), "-status: \"completed\"\n+status: \"submitted\"");
    swap("head", "state", "completed\"", "submitted\"");

    swap("events", "event", "\"P3\"", "\"P1\"");
    assert_eq!(ending(&project, 1, &["replay"])["difference"]["event"], seq);
    has(&project.exits(0, &["export", "--force"]).stderr, &format!("differs at event {seq}"));
    assert_eq!(ending(&project, 1, &["replay", "team.volery.jsonl"])["difference"]["event"], seq);
    has(&project.exits(1, &["fork", "late"]).stderr, &format!("at event {seq} for `pm`"));
    project.exits(0, &["fork", "early", "--at", "2"]);
    swap("events", "event", "\"P1\"", "\"P3\"");
}

#[test]
fn an_export_of_format_1_still_replays() {
    let project = Project::new("");
    project.write("run.jsonl", include_str!("export-1.jsonl"));
    project.write("volery.yaml", include_str!("format-2/volery.yaml"));
    let result = &project.json(&["replay", "run.jsonl", "--config", "volery.yaml"])[0];
    assert_eq!(result["recorded_by"], json!(["0.2.0"]));
    // These are the defaults that differ from that release's.
    assert_eq!(result["config"]["changed"], json!(["limits.max_depth", "backend.network"]));
}

#[test]
fn the_api_exports_replays_and_forks() {
    let project = recorded();
    let api = project.api();
    let file = body(api.request(Method::GET, "/export"), 200);
    assert_eq!(api.post("/replay", json!({}))["same"], true);
    let upload = |query: &str, text: &str, status| {
        let request = api.request(Method::POST, &format!("/api/replay{query}"));
        api.answer(request.body(text.to_owned()), status)
    };
    assert_eq!(upload("", &file, 200)["same"], true);
    upload("", "{}", 400);

    project.write("other.yaml", "extends: @import(volery.yaml)\ntask: Ring the birds.");
    let other = project.root().join("other.yaml");
    let tried = api.post("/replay", json!({"config": other}));
    has(tried["difference"]["diff"].as_str().unwrap(), "Ring the birds.");
    assert_eq!(upload(&format!("?config={}", other.display()), &file, 200)["same"], false);

    let at = tried["difference"]["event"].clone();
    assert_eq!(api.post("/fork", json!({"name": "copy", "at": at}))["at"], at);
    has(&api.refused(Method::POST, "/fork", json!({"name": "copy"}), 400), "already");
    let status = api.get("/api/projects/copy");
    assert_eq!([&status["outlook"], &status["hosting"]["by"]], ["paused", "nobody"]);
    api.post("/api/projects/copy/run", json!({}));
    has(project.server.next_from("pm").system(), "the project copy");
}
