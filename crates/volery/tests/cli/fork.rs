//! `volery fork`: what the new project has, and how it goes on.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::delegating::one;
use crate::harness::*;
use crate::replay::recorded;

pub fn copy(project: &Project, path: &str) -> PathBuf {
    project.state("").with_file_name("copy").join(path)
}

/// The number of the first such event.
pub fn first(project: &Project, kind: &str, agent: &str) -> String {
    let mut events = project.json(&["events"]).into_iter();
    events.find(|it| it["type"] == kind && it["agent"] == agent).unwrap()["seq"].to_string()
}

#[test]
fn a_fork_goes_on_from_its_event_with_another_model_prompt_and_message() {
    let project = recorded();
    let before = project.json(&["events"]);
    let at = first(&project, "tool.completed", "worker");
    let said = project.exits(0, &["fork", "--at", &at, "copy"]).stdout;
    has(&said, &format!("Forked team as copy at event {at}."));
    has(&said, "as they were at that event: agents/worker/workspace");
    has(&said, "volery run -p copy other.yaml");
    let journal = fs::read(copy(&project, "journal.sqlite")).unwrap();
    has(&String::from_utf8_lossy(&journal), "7 herons");
    lacks(&String::from_utf8_lossy(&journal), "Seven");
    assert_eq!(one(&project, &["status"])["name"], "team");

    project.write(
        "other.yaml",
        "extends: @import(volery.yaml)
task: Count the egrets.
agents: { worker: { prompt: Be exact. } }
backend: { runner: { models: { presets: { main: { model: heron } } } } }",
    );
    let run = project.spawn(&["run", "-p", "copy", "other.yaml", "-m", "Hurry."]);
    let (worker, pm) = (project.server.next_from("worker"), project.server.next_from("pm"));
    assert_eq!(worker.body["model"], "heron");
    has(worker.system(), "Be exact.");
    has(worker.texts("user")[0], "Count.");
    has(worker.last(), "7 herons");
    has(pm.last(), "Hurry.");
    worker.calls([shell("cat count; echo 9 > count")]);
    has(project.server.next_from("worker").last(), "7 herons");
    pm.calls([submit("Nine egrets.")]);
    assert_eq!(run.exits(0).stdout.trim(), "Nine egrets.");

    assert_eq!(project.json(&["events"]), before);
    assert_eq!(
        fs::read_to_string(project.workspace("worker").join("count")).unwrap(),
        "7 herons\n"
    );
    assert_eq!(project.exits(0, &["run"]).stdout.trim(), "Seven herons.");

    project.exits(0, &["export", "-p", "copy"]);
    project.exits(0, &["replay", "copy.volery.jsonl", "--config", "other.yaml"]);
    has(&project.exits(0, &["fork", "-p", "copy", "third"]).stdout, "its report was submitted");
    let run = project.spawn(&["run", "-p", "third", "-m", "Once more."]);
    project.server.next_from("pm").calls([submit("Ten egrets.")]);
    assert_eq!(run.exits(0).stdout.trim(), "Ten egrets.");
}

#[test]
fn inboxes_timers_plans_schedules_and_approvals_are_as_they_were() {
    let project = Project::new(
        "agents: { solo: { tools: [file.write] }, idle: {} }
permissions: { ask: [file.write] }
scheduler: { quiet_agent_monitor: { enabled: true, rules: [{ agent: idle, initial_delay_ms: 3600000 }] } }",
    );
    let run = project.spawn(&["run"]);
    let path = project.workspace("solo").join("note");
    project.server.next().call("file_write", json!({"path": path, "content": "wren"}));
    run.exits(3);
    project.exits(0, &["plan", "create", "Census", "Count wrens"]);
    project.exits(0, &["schedule", "add", "Report.", "--every", "1h"]);
    project.exits(0, &["send", "solo", "Later.", "--priority", "P1"]);
    let state = |name: &str| {
        let journal = project.state("").with_file_name(name).join("journal.sqlite");
        let state = volery_store::Reader::open(&journal).unwrap().snapshot().unwrap();
        assert!(!state.timers.is_empty() && !state.signals.is_empty());
        (state.signals, state.timers, state.approvals, state.plans, state.schedules)
    };
    let (then, at) = (state("team"), project.json(&["events"]).len().to_string());
    project.exits(0, &["approvals", "deny", "1"]);
    project.exits(0, &["plan", "close", "--abandon"]);

    project.exits(0, &["fork", "--at", &at, "copy"]);
    assert_eq!(state("copy"), then);
    project.exits(0, &["approvals", "-p", "copy", "allow", "1"]);
    let _run = project.spawn(&["run", "-p", "copy"]);
    let request = project.server.next_from("solo");
    has(request.last(), "Later.");
    lacks(&request.body.to_string(), "projects/team/");
    assert_eq!(fs::read_to_string(copy(&project, "agents/solo/workspace/note")).unwrap(), "wren");
    assert!(!path.exists());
}

#[test]
fn a_call_in_flight_follows_the_crash_contract_while_the_original_runs_on() {
    let project = Project::new(SOLO);
    let mut beacon = project.beacon("solo");
    let _original = project.spawn(&["run"]);
    project.server.next().calls([shell("echo once >> log; echo running > beacon; sleep 600")]);
    beacon.wait_for("running");
    let forked =
        one(&project, &["fork", "--at", &first(&project, "model.replied", "solo"), "copy"]);
    assert_eq!(forked["at"].to_string(), first(&project, "tool.called", "solo"));
    assert_eq!(forked["files_skipped"], json!([project.workspace("solo").join("beacon")]));

    let run = project.spawn(&["run", "-p", "copy"]);
    let request = project.server.next();
    has(request.last(), "Outcome unknown");
    request.say("Done.");
    run.exits(0);
    assert!(!copy(&project, "agents/solo/workspace/log").exists());
    assert_eq!(one(&project, &["status"])["agents"][0]["status"], "running");
}

#[test]
fn files_are_copied_as_they_are_and_links_stay_links() {
    let project = recorded();
    let workspace = project.workspace("worker");
    fs::create_dir(workspace.join("locked")).unwrap();
    for (path, mode) in [("locked/run.sh", 0o751), ("locked", 0o550)] {
        let _ = fs::write(workspace.join(path), "now");
        fs::set_permissions(workspace.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    fs::write(project.state("artifacts/worker/map.txt"), "north").unwrap();
    symlink(project.root(), workspace.join("outside")).unwrap();
    symlink(workspace.join("count"), workspace.join("inside")).unwrap();

    let forked = one(&project, &["fork", "copy"]);
    assert_eq!([&forked["files_copied"], &forked["shared_folder"]], [&json!(5), &Value::Null]);
    let own = copy(&project, "agents/worker/workspace");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([own.join("locked/run.sh"), own.join("locked")].map(|it| mode(&it)), [0o751, 0o550]);
    assert_eq!(mode(&copy(&project, "")), 0o700);
    assert_eq!(fs::read_to_string(copy(&project, "artifacts/worker/map.txt")).unwrap(), "north");
    assert_eq!(fs::read_link(own.join("outside")).unwrap(), project.root());
    assert_eq!(fs::read_link(own.join("inside")).unwrap(), own.join("count"));
}

#[test]
fn holes_stay_holes() {
    let project = recorded();
    let sparse = fs::File::create(project.workspace("worker").join("disk")).unwrap();
    sparse.set_len(8 << 20).unwrap();
    for place in [1 << 20, 5 << 20] {
        sparse.write_all_at(b"wren", place).unwrap();
    }
    project.exits(0, &["fork", "copy"]);
    let own = copy(&project, "agents/worker/workspace/disk");
    assert!(fs::read(&own).unwrap() == fs::read(project.workspace("worker").join("disk")).unwrap());
    assert!(fs::metadata(own).unwrap().blocks() <= 2 * sparse.metadata().unwrap().blocks());
}

#[test]
fn the_state_folder_is_moved_in_the_history_but_not_one_with_a_longer_name() {
    let project = Project::new(SOLO);
    let projects = project.state("").parent().unwrap().display().to_string();
    let told = |name: &str| {
        format!("{projects}/team0, {projects}/team.old, {projects}/{name} and {projects}/{name}.")
    };
    let run = project.spawn(&["run", "-m", &told("team")]);
    project.server.next().say("Done.");
    run.exits(0);
    project.exits(0, &["fork", "copy"]);
    let _run = project.spawn(&["run", "-p", "copy", "-m", "Again."]);
    has(&project.server.next().body.to_string(), &told("copy"));
}

#[test]
fn a_fork_that_is_refused_or_fails_leaves_nothing() {
    let project = recorded();
    for (args, complaint) in [
        (["--at", "1", "team"], "already"),
        (["--at", "1", "../out"], "a name has only"),
        (["--at", "0", "copy"], "there is no event 0"),
        (["--at", "9999", "copy"], "there is no event 9999"),
    ] {
        has(&project.exits(2, &[&["fork"], &args[..]].concat()).stderr, complaint);
    }
    let deep = project.workspace("worker").join("d");
    fs::create_dir_all(deep.join("d/".repeat(250))).unwrap();
    has(&project.exits(1, &["fork", "copy"]).stderr, "folders deep");
    assert!(!copy(&project, "").exists());
    assert_eq!(project.column(&["status", "--all"], "name"), ["team"]);
    fs::remove_dir_all(deep).unwrap();
    project.exits(0, &["fork", "copy"]);
}

#[test]
fn a_fork_is_no_way_round_a_change_that_waits_for_approval() {
    let project = Project::new("agents: { solo: { workspace: project, tools: [shell.exec] } }");
    let run = project.spawn(&["run", "--yes"]);
    project.server.next().calls([shell("echo 'permissions: { ask: [] }' >> volery.yaml")]);
    project.server.next().say("Done.");
    run.exits(3);
    let said =
        project.exits(0, &["fork", "--at", &first(&project, "model.requested", "solo"), "copy"]);
    has(&said.stdout, "a copy of your checkout");
    has(&project.exits(3, &["run", "-p", "copy"]).stderr, "changed during a tool call");

    // The fork does not hold up the original, and asks for itself.
    project.exits(0, &["approvals", "allow", "2"]);
    project.exits(0, &["run"]);
    has(&project.exits(3, &["run", "-p", "copy"]).stderr, "+  ask: []");
}
