//! A task's checks, and the schema of its result.

use serde_json::json;

use crate::harness::*;
use crate::workers::*;

#[test]
fn a_failure_goes_back_with_its_output_a_bounded_number_of_times() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let bug = order("DO", "echo BUG > a.txt");
    for flags in [&["--worktree"][..], &["--worktree=false"]] {
        let config = "checks: sh check.sh\npermissions: { allow: [shell.exec] }";
        project.configure(&format!("{BUILT_IN}\n{config}"));
        let mended = project.hand_over(&(bug.clone() + &order("MEND", "echo ok > a.txt")), flags);
        assert_eq!(project.outcome(0, &mended)["checks"]["passed"], true);
    }
    assert_eq!(heard.count(&["Failed: sh check.sh", "a.txt:1:BUG"]), 2);

    let stubborn = project.hand_over(&bug, &["--worktree", "--tries", "3"]);
    assert_eq!(project.outcome(3, &stubborn)["status"], "blocked");
    assert_eq!(heard.count(&["Failed: sh check.sh"]), 4);
    let unchecked = project.hand_over(&bug, &["--worktree", "--no-check"]);
    assert_eq!(project.outcome(0, &unchecked)["checks"], json!(null));
}

#[test]
fn a_broken_set_up_is_named_before_any_model_is_called() {
    let Some((project, heard)) = workshop("checks: test -e wanted") else { return };
    for (flags, words) in [
        (&["--worktree"][..], "fail before any work has begun"),
        (&[], "fail before any work has begun"),
        (&["--worktree", "--check", "no-such-runner"], "cannot run"),
    ] {
        let task = project.hand_over("Go.", flags);
        has(project.outcome(1, &task)["summary"].as_str().unwrap(), words);
    }
    assert_eq!(heard.count(&[]), 0);

    let task = project
        .hand_over(&order("DO", "touch wanted"), &["--worktree", "--check", "test -e wanted"]);
    assert_eq!(project.outcome(0, &task)["checks"]["passed"], true);
    has(&project.exits(0, &["events"]).stdout, "fail before it starts");
}

#[test]
fn the_setup_runs_again_for_work_that_changes_the_dependencies() {
    let setup = "backend: { setup: 'cat requirements.txt > installed.log' }";
    let Some((project, _)) = workshop(setup) else { return };
    project.write("requirements.txt", "feathers\n");
    project.commit_all();
    let flags = ["--worktree", "--tries", "1", "--check", "grep twigs installed.log"];
    project.outcome(0, &project.hand_over(&order("DO", "echo twigs >> requirements.txt"), &flags));
}

#[test]
fn a_result_is_held_to_its_schema() {
    let project = Project::new(BUILT_IN);
    let schema = r#"{"type": "object", "required": ["birds"], "properties": {"birds": {"type": "integer"}}}"#;
    let task = project.hand_over("Count.", &["--output-schema", schema]);
    let request = project.server.next();
    has(request.last(), r#""required":["birds"]"#);
    request.complete("Three birds.");
    let request = project.server.next();
    has(request.last(), "it is not JSON");
    request.complete(r#"{"birds": "three"}"#);
    let request = project.server.next();
    has(request.last(), "`birds`: want integer");
    request.complete("```json\n{\"birds\": 3}\n```");
    assert_eq!(project.outcome(0, &task)["output"], json!({"birds": 3}));

    let broken = ["task", "submit", "Count.", "--output-schema", r#"{"type": 3}"#];
    has(&project.exits(2, &broken).stderr, "cannot be used");
}
