//! The crash contract, with `kill -9` on the real process.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use volery_store::{Reader, Window};
use volery_testkit::{Exchange, ModelServer};

use crate::harness::*;

#[test]
fn a_request_in_flight_is_sent_again_and_its_input_counts_as_an_estimate() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let lost = project.server.next();
    run.kill();
    has(&project.exits(0, &["status"]).stdout, "no process running it");

    let run = project.spawn(&["run"]);
    let again = project.server.next();
    assert_eq!(again.body, lost.body);
    again.say("Done.");
    has(&run.exits(0).stderr, "the last run was cut short");
    let usage = &project.json(&["status"])[0]["usage"];
    assert!(usage["estimated"] == true && usage["input"].as_u64() > Some(400), "{usage}");
    assert_eq!(project.column(&["activations"], "status"), ["completed"]);
}

#[test]
fn pitfall_20_neither_a_finished_nor_a_doubtful_command_runs_again() {
    let project = Project::new(PAIR);
    let run = project.spawn(&["run", "-m", "Go.", "--to", "worker"]);
    let request = project.server.next();
    let mut beacon = project.beacon("worker");
    request.calls([
        shell("echo finished >> log"),
        send("user", "Halfway."),
        shell("echo doubtful >> log; exec > beacon; setsid sleep 600 & echo begun; sleep 600"),
        shell("echo queued >> log"),
    ]);
    beacon.wait_for("begun");
    run.kill();
    beacon.whole();

    let _run = project.spawn(&["run"]);
    let next = project.server.next();
    assert_eq!(next.new_messages()[..2], ["[exit code 0]", "Sent as message 2."]);
    has(next.new_messages()[2], "Outcome unknown");
    assert_eq!(
        fs::read_to_string(project.workspace("worker").join("log")).unwrap(),
        "finished\ndoubtful\nqueued\n"
    );
    assert_eq!(project.column(&["messages"], "body"), ["Go.", "Halfway."]);
}

#[test]
fn a_read_only_call_runs_again() {
    let site = ModelServer::start();
    let project = Project::new(&format!(
        "agents: {{ solo: {{ tools: [web.fetch] }} }}\ntools: {{ allow_hosts: ['{}'] }}",
        site.address()
    ));
    let run = project.spawn(&["run"]);
    project.server.next().call("web_fetch", json!({"url": site.url()}));
    let _unanswered = site.next();
    run.kill();

    let _run = project.spawn(&["run"]);
    site.next().status(
        200,
        "content-type: text/html\r\n",
        "<h1>Herons</h1><script>noise()</script><p>They wade.</p>",
    );
    let next = project.server.next();
    has(next.last(), "They wade.");
    lacks(next.last(), "noise");
}

#[test]
fn a_timer_stays_open_under_the_same_id() {
    let project = Project::new(SOLO);
    let mut run = project.spawn(&["run"]);
    project.server.next().status(429, "retry-after: 10800\r\n", "slow down");
    run.stderr.wait_for("retries in 3h00m");
    run.kill();

    let mut run = project.spawn(&["run"]);
    run.stderr.wait_for("the last run was cut short");
    let status = project.json(&["status"]).remove(0);
    assert_eq!((&status["outlook"], &status["hosted"]), (&json!("waiting"), &json!(true)));
    has(status["agents"][0]["detail"].as_str().unwrap(), "retries main in ");
    assert_eq!(
        project.column(&["events"], "type").iter().filter(|kind| *kind == "timer.set").count(),
        1
    );
    assert_eq!(project.server.unanswered(), 0);
}

#[test]
fn ctrl_c_pauses_and_ends_running_commands_and_running_again_resumes() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let mut beacon = project.beacon("solo");
    request.calls([shell("exec > beacon; echo begun; sleep 600")]);
    beacon.wait_for("begun");
    run.signal(Signal::INT);
    has(&run.exits(130).stderr, "Paused.");
    beacon.whole();
    assert_eq!(project.column(&["status"], "outlook"), ["paused"]);

    let run = project.spawn(&["run"]);
    let next = project.server.next();
    has(next.last(), "Interrupted");
    next.say("Done.");
    assert_eq!(run.exits(0).stdout, "Done.\n");
}

const WORKERS: usize = 4;
const LINES: usize = 25;

/// Each worker appends its lines and reports each one. A reply depends only on its request.
fn appender(request: Exchange) {
    request.check();
    let (agent, step) = (request.agent().to_owned(), request.texts("assistant").len());
    if agent == "pm" {
        let reports = request.texts("user").concat().matches("wrote ").count();
        return match step {
            0 => request.calls([
                ("messages_send", json!({"channel": "#project", "body": "Append."})),
                wait(),
            ]),
            _ if reports >= WORKERS * LINES => {
                request.calls([submit(&format!("{reports} reports"))])
            }
            _ => request.calls([wait()]),
        };
    }
    match step {
        ..LINES => request.calls([
            shell(&format!("echo {agent}:{step} >> log.txt")),
            send("pm", &format!("wrote {agent}:{step}")),
        ]),
        _ => request.calls([wait()]),
    }
}

#[test]
fn killed_at_random_moments_no_line_appears_twice_and_no_message_is_lost() {
    let server = ModelServer::with(|request| {
        appender(request);
        None
    });
    let project = Project::served_by(
        server,
        &PAIR.replace("worker: {", &format!("worker: {{ count: {WORKERS}, workspace: project,")),
    );
    let mut rng = fastrand::Rng::with_seed(7);
    let mut kills = 0;
    let last = loop {
        let mut run = project.spawn(&["run", "--yes"]);
        // With no line to wait for, the kill lands in start-up or recovery.
        if !(0..rng.u8(..6)).all(|_| run.stderr.reaches("shell.exec")) {
            break run.exits(0);
        }
        // This picks the moment; it waits for nothing.
        std::thread::sleep(Duration::from_micros(rng.u64(..40_000)));
        run.kill();
        kills += 1;
    };
    assert!(kills >= 5, "only {kills} kills");
    assert_eq!(last.stdout, format!("{} reports\n", WORKERS * LINES));

    let log = fs::read_to_string(project.root().join("log.txt")).unwrap();
    let written: HashSet<&str> = log.lines().collect();
    assert_eq!(written.len(), log.lines().count(), "a line appears twice:\n{log}");
    let mut unknown = 0;
    for worker in (1..=WORKERS).map(|number| format!("worker-{number}")) {
        let history = project.json(&["history", &worker]);
        let results =
            history.iter().filter(|entry| entry["role"] == "tool_result").step_by(2).take(LINES);
        for (step, result) in results.map(|entry| entry["text"].as_str().unwrap()).enumerate() {
            let is_unknown = result.starts_with("Outcome unknown");
            assert!(
                is_unknown || written.contains(format!("{worker}:{step}").as_str()),
                "{worker}:{step} is lost: {result}"
            );
            unknown += usize::from(is_unknown);
        }
    }
    assert!(unknown > 0, "no kill landed in a command");
    let bodies = project.column(&["messages"], "body");
    assert_eq!(
        (bodies.len(), HashSet::<_>::from_iter(&bodies).len()),
        (WORKERS * LINES + 1, WORKERS * LINES + 1)
    );
    assert_replays(&project);
}

/// The journalled inputs alone give the journalled events and the stored state.
pub fn assert_replays(project: &Project) {
    let journal = Reader::open(&project.state("journal.sqlite")).unwrap();
    let mut core = volery_core::Project::default();
    let inputs = journal.inputs(Window::ALL).unwrap();
    let replayed = inputs.iter().flat_map(|(at, input)| core.apply(*at, input).unwrap().events);
    let recorded = journal.events(None, Window::ALL).unwrap().into_iter();
    assert!(
        replayed
            .map(|event| (event.agent, event.kind))
            .eq(recorded.map(|record| (record.agent, record.kind)))
    );
    let stored = journal.snapshot().unwrap();
    assert_eq!(*core.head(), stored.head);
    assert!(core.agents().eq(stored.agents.iter().map(|(id, agent)| (id, agent))));
}
