//! `run` and `chat` beside tasks, whichever hosts the project.

use rustix::process::Signal;
use serde_json::json;

use crate::delegating::*;
use crate::harness::*;

#[test]
fn ctrl_c_pauses_a_run_that_a_background_host_serves_and_leaves_its_tasks() {
    let project = with_engine(&format!("{SH}\n{SOLO}"));
    let mut gate = Gate::new(&project, "gate");
    let id = give(&project, &format!("{}; echo Done", gate.wait), &[]);
    gate.reached();
    let mut run = project.spawn(&["run"]);
    let request = project.server.next();
    run.stderr.wait_for("background process");
    run.signal(Signal::INT);
    has(&run.exits(130).stderr, "tasks continue in the background");
    request.wait_for_hangup();
    assert_eq!(one(&project, &["status"])["outlook"], "paused");
    gate.open();
    project.exits(0, &["task", "wait", &id]);
}

#[test]
fn a_chat_that_a_background_host_serves_ends_and_leaves_its_tasks() {
    let project = with_engine(&format!("{SH}\n{SOLO}"));
    let mut gate = Gate::new(&project, "gate");
    let id = give(&project, &format!("{}; echo Done", gate.wait), &[]);
    gate.reached();
    let (_, host) = project.background_hosts().pop().unwrap();
    let chat = fed(&project, &["chat"], "Hello\n".into());
    project.server.next().say("Good morning.");
    has(&chat.exits(0).stdout, "Good morning.");
    gate.open();
    assert!(host.leaves());
    project.exits(0, &["task", "result", &id]);
}

#[test]
fn a_task_outlives_the_run_that_hosted_it() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let _paused = project.server.next();
    let wait =
        project.spawn(&["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"]);
    let cut_off = project.server.next();
    run.signal(Signal::INT);
    run.exits(130);
    cut_off.wait_for_hangup();
    project.server.next().complete("Three.");
    assert_eq!(wait.exits(0).stdout, "Three.\n");
}

#[test]
fn a_task_goes_on_when_its_approval_is_answered_though_nothing_runs_it() {
    let project = with_engine(SH);
    let task = one(&project, &["task", "submit", "Write.", "--agent=builtin", "--model=main"]);
    project.server.next().call("file_write", json!({"path": "a.txt", "content": "a"}));
    ending(&project, 3, &["task", "wait", task["task_id"].as_str().unwrap()]);
    project.background_hosts().into_iter().for_each(|(_, host)| host.end(Signal::KILL));

    lacks(&project.exits(0, &["approvals", "allow", "1"]).stdout, "task resume");

    project.server.next().complete("Written.");
    assert_eq!(read(&project, "a.txt"), "a");
}
