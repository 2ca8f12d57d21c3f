//! Several processes on one project.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn with_no_host_commands_commit_and_run_no_agent() {
    let project = Project::new(PAIR);
    project.exits(0, &["init", "volery.yaml"]);
    has(&project.exits(1, &["stop"]).stderr, "there is nothing to stop");
    project.exits(0, &["start"]);
    let senders: Vec<_> = (0..12)
        .map(|number| project.spawn(&["send", "worker", &format!("note {number}")]))
        .collect();
    senders.into_iter().for_each(|sender| drop(sender.exits(0)));
    project.exits(0, &["send", "worker", "urgent", "--priority", "P1"]);
    assert_eq!((project.json(&["activations"]).len(), project.server.unanswered()), (0, 0));

    let _run = project.spawn(&["run"]);
    let worker = project.server.next_from("worker");
    assert!(worker.last().starts_with("<message from=\"user\" priority=\"P1\">\nurgent"));
    assert_eq!(worker.last().matches("note ").count(), 12);
}

#[test]
fn p0_drops_the_request_in_flight_and_p1_joins_after_the_next_call() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let overtaken = project.server.next();
    project.exits(0, &["send", "solo", "Stop that.", "--priority", "P0"]);
    overtaken.wait_for_hangup();
    let request = project.server.next();
    assert_eq!(request.new_messages().len(), 2);
    project.exits(0, &["send", "solo", "Later.", "--priority", "P3"]);
    project.exits(0, &["send", "solo", "Soon.", "--priority", "P1"]);
    request.calls([shell("true")]);
    let request = project.server.next();
    assert_eq!(
        request.new_messages(),
        ["[exit code 0]", "<message from=\"user\" priority=\"P1\">\nSoon.\n</message>"]
    );
    request.say("First.");
    let request = project.server.next();
    has(request.last(), "Later.");
    request.say("Second.");
    assert_eq!(run.exits(0).stdout, "First.\nSecond.\n");
    assert_eq!(project.column(&["activations"], "status"), ["cancelled", "completed", "completed"]);
}

#[test]
fn stop_ends_the_run_and_its_followers_and_running_again_resumes() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let mut followers =
        [("events", "host.started"), ("activations", "running"), ("status", "thinking")].map(
            |(list, sign)| {
                let mut follower = project.spawn(&[list, "--follow"]);
                follower.stdout.wait_for(sign);
                follower
            },
        );
    project.exits(0, &["stop"]);
    request.wait_for_hangup();
    has(&run.exits(3).stderr, "The project was stopped");
    for (follower, sign) in followers.iter_mut().zip(["host.stopped", "cancelled", "team: stopped"])
    {
        follower.stdout.wait_for(sign);
    }
    followers.into_iter().for_each(|follower| drop(follower.exits(0)));

    let run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.last(), "Carry on");
    request.say("Done.");
    assert_eq!(run.exits(0).stdout, "Done.\n");
}

#[test]
fn a_second_run_watches_the_first_and_a_client_that_loses_its_host_exits_1() {
    let project = Project::new(SOLO);
    for kills_the_host in [false, true] {
        let first = project.spawn(&["run", "-m", "Go."]);
        let request = project.server.next();
        has(&project.exits(2, &["run", "--new"]).stderr, "is running");
        let mut second = project.spawn(&["run"]);
        second.stderr.wait_for("Another process is running this project");
        if kills_the_host {
            first.kill();
            has(&second.exits(1).stderr, "lost the project process");
        } else {
            request.say("Done.");
            assert_eq!([first.exits(0).stdout, second.exits(0).stdout], ["Done.\n"; 2]);
        }
    }
}

#[test]
fn an_edit_applies_from_the_next_activation() {
    let project = Project::new("agents: { solo: { prompt: Old rules., tools: [file.read] } }");
    let _run = project.spawn(&["run"]);
    let request = project.server.next();
    project.configure("agents: { solo: { prompt: New rules., tools: [file.read] } }");
    has(&project.exits(0, &["init", "volery.yaml"]).stdout, "Updated team");
    project.exits(0, &["send", "solo", "Again."]);
    request.call("file_read", json!({"path": "."}));
    let request = project.server.next();
    has(request.system(), "Old rules.");
    request.say("Done.");
    let request = project.server.next();
    has(request.system(), "New rules.");
    assert_eq!(request.texts("assistant").len(), 2);
    has(&fs::read_to_string(project.state("resolved.yaml")).unwrap(), "New rules.");
}

#[test]
fn the_socket_is_private_and_checks_the_token_and_the_version() {
    let project = Project::new(SOLO);
    let _run = project.spawn(&["run"]);
    let _request = project.server.next();
    let address: Value =
        serde_json::from_slice(&fs::read(project.state("host.json")).unwrap()).unwrap();
    let socket = Path::new(address["socket"].as_str().unwrap());
    for folder in [socket.parent().unwrap(), &project.state("")] {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    for (protocol, token, reason) in
        [(1, &json!("guess"), "token"), (99, &address["token"], "protocol")]
    {
        let mut stream = UnixStream::connect(socket).unwrap();
        stream
            .write_all(
                format!(
                    "{}\n\"Stop\"\n",
                    json!({"protocol": protocol, "token": token, "follow": false})
                )
                .as_bytes(),
            )
            .unwrap();
        let answer = BufReader::new(stream).lines().next().unwrap().unwrap();
        has(&answer, "Rejected");
        has(&answer, reason);
    }
    assert_eq!(project.column(&["status"], "status"), ["running"]);
}

#[test]
fn ctrl_c_in_a_watching_run_leaves_the_host_at_work() {
    let project = Project::new(SOLO);
    let first = project.spawn(&["run"]);
    let request = project.server.next();
    let mut second = project.spawn(&["run"]);
    second.stderr.wait_for("watching it");
    second.signal(rustix::process::Signal::INT);
    has(&second.exits(130).stderr, "The project is still running");
    request.say("Done.");
    first.exits(0);
}

#[test]
fn progress_that_nobody_reads_holds_up_no_agent() {
    let project = Project::new(PAIR);
    let (_unread, pipe) = std::io::pipe().unwrap();
    let _run = Process::spawn(project.command(&["run"]).stderr(pipe));
    for number in 0..60 {
        project.server.next().calls([send("user", &format!("{number} {}", "chirp ".repeat(5000)))]);
    }
    project.exits(0, &["stop"]);
}
