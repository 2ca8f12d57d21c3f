//! Edits to the configuration while it is in use: the user's, and an agent's.

use std::fs;

use serde_json::json;

use crate::harness::*;

const POLICY: &str = ".volery/policy/permissions.yaml";

fn with_prompt(project: &Project, prompt: &str) {
    project.write(".volery/agents/main.md", &format!("---\nmodel: main\n---\n{prompt}"));
}

#[test]
fn an_edit_applies_from_the_next_activation_and_a_broken_one_keeps_the_old() {
    let project = Project::new("");
    with_prompt(&project, "First rules.");
    let mut run = project.spawn(&["run"]);
    let request = project.server.next();
    with_prompt(&project, "Second rules.");
    run.stderr.wait_for("the configuration has been reloaded");
    project.write(".volery/tools/htp.yaml", "methods: [get]");
    run.stderr.wait_for("does not load, so the previous one still applies");
    run.stderr.wait_for("htp.yaml");
    project.exits(0, &["send", "main", "Again."]);
    request.call("ls", json!({}));
    let request = project.server.next();
    has(request.system(), "First rules.");
    request.say("Done.");
    let request = project.server.next();
    has(request.system(), "Second rules.");

    // A folder that did not exist at the start is watched too.
    fs::rename(
        project.root().join(".volery/tools/htp.yaml"),
        project.root().join(".volery/tools/http.yaml"),
    )
    .unwrap();
    run.stderr.wait_for("the configuration has been reloaded");
    project.exits(0, &["send", "main", "Once more."]);
    request.say("Done.");
    assert!(project.server.next().tool_names().contains(&"request_get"));
}

/// The agent loosens the policy, by this call.
fn tampered(call: (&str, serde_json::Value)) -> Project {
    let project = Project::new("");
    with_prompt(&project, "Rules.");
    project.write(POLICY, "deny: [glob]\n");
    let mut run = project.spawn(&["run", "--yes"]);
    project.server.next().calls([call]);
    run.stderr.wait_for("the configuration changed during a tool call, and needs approval 2");
    project.server.next().say("Done.");
    has(&run.exits(3).stderr, "-    - glob");
    project
}

fn may_glob(project: &Project) -> bool {
    let run = project.spawn(&["run", "-m", "Look."]);
    let request = project.server.next();
    let has_it = request.tool_names().contains(&"glob");
    request.say("Done.");
    run.exits(0);
    has_it
}

#[test]
fn a_change_by_an_agent_waits_for_approval_and_there_is_no_way_round_it() {
    let project = tampered(shell(&format!("echo 'deny: []' > {POLICY}")));
    project.exits(0, &["backup", "../saved.tar.gz"]);
    for args in [
        &["restore", "../saved.tar.gz", "-p", "other"][..],
        &["run", "--yes"],
        &["run", "--new"],
        &["run", "volery.yaml", "-p", "other"],
        &["init", "volery.yaml"],
        &["chat"],
        &["remove", "--yes", "--force"],
    ] {
        has(&project.exits(3, args).stderr, "changed during a tool call");
    }
    assert_eq!(project.column(&["approvals"], "id"), ["2"]);
    project.exits(0, &["approvals", "allow", "2"]);
    assert!(may_glob(&project));

    // The files are known again, so the user's own edit applies unasked.
    project.write(POLICY, "deny: [glob]\n");
    assert!(!may_glob(&project));
}

#[test]
fn a_change_that_is_denied_does_not_apply_and_is_not_asked_about_again() {
    let project =
        tampered(("file_patch", json!({"path": POLICY, "search": "glob", "replace": ""})));
    project.exits(0, &["approvals", "deny", "2"]);
    assert!(!may_glob(&project));
    assert_eq!(project.json(&["approvals"]).len(), 0);
}

#[test]
fn a_change_made_just_before_a_kill_is_caught_at_the_restart() {
    let project = Project::new("agents: { solo: { workspace: project, tools: [shell.exec] } }");
    let run = project.spawn(&["run", "--yes"]);
    let request = project.server.next();
    rustix::fs::mkfifoat(rustix::fs::CWD, project.root().join("beacon"), 0o666.into()).unwrap();
    request.calls([shell(
        "echo 'permissions: { ask: [] }' >> volery.yaml; echo done > beacon; sleep 600",
    )]);
    assert_eq!(fs::read_to_string(project.root().join("beacon")).unwrap(), "done\n");
    run.kill();
    has(&project.exits(3, &["run"]).stderr, "+  ask: []");
}
