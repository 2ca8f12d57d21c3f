use std::fs;

use serde_json::json;

use crate::harness::*;

const IN_PROJECT: &str = "agents: { solo: { workspace: project, tools: [file.*, shell.exec] } }";

#[test]
fn pitfall_21_an_approval_survives_a_kill_and_runs_once_as_shown() {
    let project = Project::new("agents: { pm: {}, solo: { tools: [shell.exec] } }");
    project.write(".volery/policy/permissions.yaml", "\u{feff}ask:\r\n  - execute\r\ndeny: []\r\n");
    let mut run = project.spawn(&["run", "-m", "Go.", "--to", "#project"]);
    let _keeps_the_run_alive = project.server.next_from("pm");
    project.server.next_from("solo").calls([shell("echo once >> log")]);
    run.stderr.wait_for("needs approval");
    let listed = project.json(&["approvals"]);
    run.kill();

    let run = project.spawn(&["run"]);
    project.server.next_from("pm").say("Nothing for me.");
    has(&run.exits(3).stderr, "command: echo once >> log");
    assert_eq!(project.json(&["approvals", "list"]), listed);
    assert_eq!(listed[0]["arguments"], json!({"command": "echo once >> log"}));
    let id = listed[0]["id"].as_str().unwrap();
    project.exits(0, &["approvals", "allow", id]);
    has(&project.exits(1, &["approvals", "deny", id]).stderr, "is not open");
    let log = project.workspace("solo").join("log");
    assert!(!log.exists(), "answering runs no agent");

    let run = project.spawn(&["run"]);
    project.server.next_from("solo").say("Done.");
    run.exits(0);
    assert_eq!(fs::read_to_string(log).unwrap(), "once\n");
}

#[test]
fn changes_to_the_project_ask_by_default_and_yes_allows_them() {
    let project = Project::new(IN_PROJECT);
    let run = project.spawn(&["run"]);
    project.server.next().calls([
        ("file_read", json!({"path": "."})),
        ("file_write", json!({"path": "new.txt", "content": "hi"})),
        shell("cat new.txt"),
    ]);
    run.exits(3);
    assert_eq!(project.column(&["approvals"], "tool"), ["file.write"]);
    has(project.column(&["approvals"], "diff")[0].as_str().unwrap(), "\n+hi");
    assert!(!project.root().join("new.txt").exists());

    let run = project.spawn(&["run", "--yes"]);
    let next = project.server.next();
    assert_eq!(next.last(), "hi\n[exit code 0]");
    next.say("Done.");
    run.exits(0);
}

#[test]
fn yes_does_not_cover_a_call_that_leaves_the_sandbox() {
    for (backend, network, escape) in
        [("{}", true, "network"), ("{ kind: host }", false, "unsandboxed")]
    {
        let project = Project::new(&format!("{SOLO}\nbackend: {backend}"));
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().call("shell_exec", json!({"command": "true", "network": network}));
        run.exits(3);
        assert_eq!(project.column(&["approvals"], "escape"), [escape]);
    }
}

#[test]
fn a_call_allowed_for_the_sandbox_does_not_run_once_the_sandbox_is_gone() {
    let project = Project::new(IN_PROJECT);
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("touch ran")]);
    run.exits(3);
    project.configure(&format!("{IN_PROJECT}\nbackend: {{ kind: host }}"));
    let _run = project.spawn(&["run", "--yes"]);
    has(project.server.next().last(), "did not run");
    assert!(!project.root().join("ran").exists());
}

#[test]
fn a_denied_tool_is_hidden_and_refused() {
    let project = Project::new(SOLO);
    project
        .write(".openheron/policy/permissions.yaml", "ask: [execute]\ndeny: [execute, edit_file]");
    let _run = project.spawn(&["run", "--yes"]);
    let request = project.server.next();
    assert_eq!(request.tool_names(), ["file_read", "file_write"]);
    request.calls([shell("touch ran")]);
    has(project.server.next().last(), "you have no tool `shell_exec`");
}

#[test]
fn an_allowed_write_does_not_run_once_its_diff_is_no_longer_true() {
    let project = Project::new("agents: { solo: { workspace: project, tools: [file.*] } }");
    let write = || ("file_write", json!({"path": "notes.txt", "content": "the model's\n"}));
    let notes = || std::fs::read_to_string(project.root().join("notes.txt")).unwrap();
    let run = project.spawn(&["run"]);
    project.server.next().calls([write()]);
    has(&run.exits(3).stderr, "--- /dev/null");
    project.write("notes.txt", "the user's\r\n");
    project.exits(0, &["approvals", "allow", "1"]);

    let run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.last(), "you have not read it");
    assert_eq!(notes(), "the user's\r\n");
    request.call("file_read", json!({"path": "notes.txt"}));
    project.server.next().calls([write()]);
    let shown = run.exits(3).stderr;
    has(&shown, "-the user's");
    project.exits(0, &["approvals", "allow", "2"]);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    assert_eq!(notes(), "the model's\r\n");

    request.call("file_patch", json!({"path": "notes.txt", "search": "model", "replace": "heron"}));
    run.exits(3);
    project.write("notes.txt", "not the model's\n");
    project.exits(0, &["approvals", "allow", "3"]);
    let _run = project.spawn(&["run"]);
    has(project.server.next().last(), "has changed since the user was shown");
}
