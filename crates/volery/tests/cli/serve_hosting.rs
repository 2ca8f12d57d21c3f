//! Which projects `volery serve` hosts, and the other commands beside it.

use std::fs;

use reqwest::Method;
use rustix::process::Signal;

use crate::delegating::*;
use crate::harness::*;
use crate::serve_stream::Stream;
use crate::served::{Served, body};

const ANY_PORT: &[&str] = &["--port", "0"];

fn stop(served: Served) {
    served.process.signal(Signal::TERM);
    served.process.exits(0);
}

#[test]
fn it_forwards_to_a_run_that_appears_and_takes_over_when_that_is_killed() {
    let project = Project::new(SOLO);
    let served = project.serve_with(ANY_PORT);
    let run = project.spawn(&["run"]);
    let _cut_off = project.server.next();
    served.await_project("team");
    let mut stream = Stream::of(&served);
    let urgent = r#"{"recipient": "solo", "priority": "P0", "body": "Only wrens."}"#;
    let request = served.request(Method::POST, "/api/projects/team/messages");
    request
        .header("content-type", "application/json")
        .body(urgent)
        .send()
        .unwrap()
        .error_for_status()
        .unwrap();
    let overtaken = project.server.next();
    has(overtaken.last(), "Only wrens.");
    run.kill();
    project.server.next().say("Three.");
    stream.until("host.lost");
    stream.until("activation.completed");
}

#[test]
fn ctrl_c_pauses_whoever_hosts_and_a_server_leaves_that_alone() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let served = project.serve_with(ANY_PORT);
    let mut stream = Stream::of(&served);
    run.signal(Signal::INT);
    run.exits(130);
    request.wait_for_hangup();
    stream.until("host.stopped");
    stream.until("host.started");
    let status = one(&project, &["status"]);
    assert_eq!((&status["outlook"], &status["hosted"]), (&"paused".into(), &true.into()));

    let mut run = project.spawn(&["run"]);
    let request = project.server.next();
    run.stderr.wait_for("`volery serve` is running this project");
    run.signal(Signal::INT);
    has(&run.exits(130).stderr, "Paused.");
    request.wait_for_hangup();
    assert_eq!(one(&project, &["status"])["outlook"], "paused");

    let run = project.spawn(&["run"]);
    project.server.next().say("Three.");
    assert_eq!(run.exits(0).stdout, "Three.\n");
}

#[test]
fn chats_and_tasks_run_in_the_server_and_a_run_that_loses_it_exits_1() {
    let project = with_engine(&format!("{SH}\n{SOLO}"));
    let served = project.serve();
    let chat = fed(&project, &["chat"], "Hello\n".into());
    project.server.next().say("Good morning.");
    has(&chat.exits(0).stdout, "Good morning.");
    finish(&project, "echo Done", &[]);
    assert!(project.background_hosts().is_empty());

    let mut run = project.spawn(&["run", "-m", "Go."]);
    let _cut_off = project.server.next();
    run.stderr.wait_for("watching it");
    stop(served);
    has(&run.exits(1).stderr, "has ended");
}

#[test]
fn a_restart_carries_on_both_the_tasks_and_the_agents() {
    let project = Project::new(SOLO);
    let served = project.serve();
    let submit = ["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"];
    let wait = project.spawn(&submit);
    let _cut_off = project.server.next();
    project.exits(0, &["start"]);
    project.exits(0, &["send", "solo", "Go."]);
    let _also_cut_off = project.server.next_from("solo");
    stop(served);
    let task = project.server.next();
    assert_eq!(project.background_hosts().len(), 1);

    let _served = project.serve_with(ANY_PORT);
    project.server.next_from("solo").say("Gone.");
    task.complete("Three.");
    assert_eq!(wait.exits(0).stdout, "Three.\n");
}

#[test]
fn a_project_without_its_key_or_with_a_bad_journal_says_why_and_the_rest_carry_on() {
    let mut project = Project::new(SOLO);
    for name in ["damaged", "future", "keyless"] {
        project.exits(0, &["init", "volery.yaml", "-p", name]);
    }
    let folders = project.scratch.path().join("state/projects");
    let journal = |name| folders.join(name).join("journal.sqlite");
    fs::write(journal("damaged"), "not a database ".repeat(500)).unwrap();
    let mut bytes = fs::read(journal("future")).unwrap();
    // SQLite's `user_version`.
    bytes[63] = 99;
    fs::write(journal("future"), &bytes).unwrap();
    let base = read(&project, "base.yaml").replace("MODEL_KEY", "OTHER_KEY");
    project.write("other/volery.yaml", &format!("{base}{SOLO}"));
    project.exits(0, &["init", "other/volery.yaml"]);
    project.env[1].0 = "OTHER_KEY";

    let mut served = project.serve_with(ANY_PORT);
    let reasons = ["damaged: not running", "future: not running", "keyless: not running"];
    served.process.stderr.wait_for_all(&reasons.map(String::from));
    has(&served.page("/"), "MODEL_KEY");
    project.exits(0, &["start", "-p", "team"]);
    project.exits(0, &["send", "solo", "Go.", "-p", "team"]);
    project.server.next().say("Gone.");
    assert_idle(&served);
    assert_eq!(fs::read(journal("future")).unwrap(), bytes);

    for name in ["damaged", "future"] {
        fs::remove_dir_all(folders.join(name)).unwrap();
    }
    project.env[1].0 = "MODEL_KEY";
    let run = project.spawn(&["run", "-p", "keyless"]);
    project.server.next().say("Three.");
    assert_eq!(run.exits(0).stdout, "Three.\n");
}

/// Waits for a stretch in which none of its threads runs. One that polls or spins never has that.
pub fn assert_idle(served: &Served) {
    let ran = || {
        let threads = fs::read_dir(format!("/proc/{}/task", served.process.pid())).unwrap();
        let times = threads.flatten().map(|it| fs::read_to_string(it.path().join("schedstat")));
        times.flatten().collect::<Vec<_>>()
    };
    let is_still = |_| {
        let before = ran();
        std::thread::sleep(std::time::Duration::from_millis(600));
        !before.is_empty() && ran() == before
    };
    assert!((0..30).any(is_still), "the server keeps running");
}

#[test]
fn a_run_with_a_key_that_the_server_lacks_hosts_the_project_itself() {
    let mut project = Project::new(SOLO);
    let _served = project.serve();
    project.write("base.yaml", &read(&project, "base.yaml").replace("MODEL_KEY", "NEW_KEY"));
    project.env[1].0 = "NEW_KEY";
    let run = project.spawn(&["run"]);
    project.server.next().say("Three.");
    assert_eq!(run.exits(0).stdout, "Three.\n");
}

#[test]
fn servers_step_aside_for_a_fresh_start_unless_the_project_is_at_work() {
    let project = Project::new(SOLO);
    let servers = [project.serve(), project.serve_with(ANY_PORT)];
    assert_eq!(servers[0].token, servers[1].token);
    project.exits(0, &["start"]);
    project.exits(0, &["send", "solo", "Go."]);
    let mut stream = Stream::of(&servers[1]);
    let request = project.server.next();
    has(&project.exits(2, &["run", "--new"]).stderr, "it is at work");
    request.say("Gone.");
    stream.until("activation.completed");

    for _ in 0..3 {
        let run = project.spawn(&["run", "--new"]);
        let request = project.server.next();
        assert_eq!(request.texts("assistant"), [""; 0]);
        request.say("Three.");
        has(&run.exits(0).stderr, "The earlier run is kept");
    }
    stream.drain();
    assert_eq!(fs::read_dir(project.state("../../archive")).unwrap().count(), 3);

    let [first, second] = servers;
    project.exits(0, &["send", "solo", "Again."]);
    project.server.next().say("Four.");
    stop(first);
    project.exits(0, &["send", "solo", "Once more."]);
    while !project.server.next().last().contains("Once more.") {}
    stop(second);
}

#[test]
fn with_no_scheduler_it_shows_commits_and_runs_no_agent() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    let served = project.serve_with(&["--port", "0", "--no-scheduler", "--no-platforms"]);
    let mut stream = Stream::of(&served);
    body(served.request(Method::POST, "/api/projects/team/start"), 200);
    project.exits(0, &["send", "solo", "Go."]);
    stream.until("message.created");
    assert_eq!(project.column(&["status"], "hosted"), [false]);
    assert_idle(&served);
    stop(served);
    assert_eq!(project.json(&["activations"]).len(), 0);
}
