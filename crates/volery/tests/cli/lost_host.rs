//! A host that dies between committing a command and answering it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;
use serde_json::Value;
use volery_testkit::ModelServer;

use crate::delegating::*;
use crate::harness::*;

/// Starts a command through a relay, which kills the host in place of passing on its answer.
fn unanswered(project: &Project, args: &[&str]) -> Process {
    let mut gate = Gate::new(project, "gate");
    give(project, &gate.wait, &[]);
    gate.reached();
    let (_, host) = project.background_hosts().pop().unwrap();
    let file = project.state("host.json");
    let mut address: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let own = project.scratch.path().join("relay");
    let real = std::mem::replace(&mut address["socket"], own.to_str().unwrap().into());
    let listener = UnixListener::bind(own).unwrap();
    std::fs::write(file, address.to_string()).unwrap();
    let process = project.spawn(args);
    loop {
        let mut client = listener.accept().unwrap().0;
        let mut upstream = UnixStream::connect(real.as_str().unwrap()).unwrap();
        let mut answers = BufReader::new(upstream.try_clone().unwrap()).lines().map(Result::unwrap);
        for line in BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok) {
            writeln!(upstream, "{line}").unwrap();
            let wanted = if line.contains("\"protocol\"") && line.contains("\"token\"") {
                r#"{"Pulse""#
            } else {
                r#"{"Response""#
            };
            let answer = answers.find(|answer| answer.starts_with(wanted)).unwrap();
            if line.contains("Ring the wren") {
                host.end(Signal::KILL);
                client.shutdown(std::net::Shutdown::Both).unwrap();
                return process;
            }
            writeln!(client, "{answer}").unwrap();
        }
    }
}

fn count(project: &Project, list: &[&str]) -> usize {
    project.json(list).iter().filter(|row| row.to_string().contains("Ring the wren")).count()
}

#[test]
fn what_a_lost_host_has_made_is_made_once_and_the_command_succeeds() {
    let tasks = ["task", "list"];
    let commands: [(&[&str], &[&str]); 4] = [
        (&["task", "submit", "Ring the wren", "--agent", "sh"], &tasks),
        (&["team", "create", "Ring the wren"], &["team", "list"]),
        (&["send", "solo", "Ring the wren"], &["messages"]),
        (&["schedule", "add", "Ring the wren", "--after", "8h"], &["schedule", "list"]),
    ];
    for (command, list) in commands {
        let project = with_engine(&format!("{SH}\n{SOLO}"));
        let printed = unanswered(&project, command).exits(0).stdout;
        assert_eq!(count(&project, list), 1, "{command:?}");
        if list == tasks {
            assert_eq!(status(&project, printed.trim())["objective"], "Ring the wren");
        }
    }
}

#[test]
fn a_run_whose_host_is_lost_over_its_message_becomes_the_host() {
    let server = ModelServer::with(|request| {
        request.say("Ringed.");
        None
    });
    let project = Project::served_by(server, &format!("{SH}\n{SOLO}"));
    install(&project, "engine");
    let run = unanswered(&project, &["run", "-m", "Ring the wren"]);
    run.exits(0);
    assert_eq!(count(&project, &["messages"]), 1);
}
