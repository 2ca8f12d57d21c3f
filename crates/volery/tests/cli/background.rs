//! Commands that go on after their call.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use volery_testkit::{Exchange, have, program};

use crate::guarded_paths::have_sandbox;
use crate::harness::*;
use crate::task_branches::git;

/// Holds the beacon until it is ended.
const HOLD: &str = "exec 3> beacon; echo up >&3; echo up; sleep 600";
const SERVER: &str = r#"/usr/bin/python3 -uc '
import http.server as h, sys, threading
server = h.HTTPServer(("", 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever).start()
print(server.server_port)
for line in sys.stdin: print("heard", line.upper(), end="")'"#;

fn background(command: &str) -> (&'static str, Value) {
    ("shell_exec", json!({"command": command, "background": true}))
}

fn process(arguments: Value) -> (&'static str, Value) {
    ("shell_process", arguments)
}

fn in_each_sandbox(yaml: &str, test: impl Fn(&Project)) {
    for name in ["bubblewrap", "landlock"].into_iter().filter(|name| have_sandbox(name)) {
        test(&Project::new(&format!("{yaml}\nbackend: {{ sandbox: {name} }}")));
    }
}

impl Project {
    fn after(&self, request: Exchange, call: (&str, Value)) -> Exchange {
        request.calls([call]);
        self.server.next()
    }

    /// Makes the call, and reads process 1 until it has printed a line.
    fn first_output(&self, request: Exchange, call: (&str, Value)) -> Exchange {
        let mut request = self.after(request, call);
        while request.last() == "[process 1 is running]" {
            request = self.after(request, process(json!({"process": 1, "waitMs": 60_000})));
        }
        request
    }

    fn process_events(&self) -> Vec<String> {
        let events = self.json(&["events", "-n", "500"]);
        let own = events.iter().filter(|it| it["type"].as_str().unwrap().starts_with("process."));
        own.map(|it| it["summary"].as_str().unwrap().split(':').next().unwrap().into()).collect()
    }
}

/// Lets a command that reads from the pipe `gate` go on.
fn open_gate(folder: &Path) {
    fs::write(folder.join("gate"), "open\n").unwrap();
}

#[test]
fn a_server_is_reached_fed_and_stopped_by_its_own_agent_in_a_later_activation() {
    if program("curl").is_none()
        || !have("/usr/bin/python3", Path::new("/usr/bin/python3").exists())
    {
        return;
    }
    let tools =
        "{ tools: [messages.send, coordination.wait_for_signal, completion.submit, shell.exec] }";
    in_each_sandbox(&format!("agents: {{ pm: {tools}, worker: {tools} }}"), |project| {
        let run = project.spawn(&["run", "-m", "Serve.", "--to", "worker"]);
        let request = project.after(project.server.next(), shell("echo wren > bird"));
        let request = project.first_output(request, background(SERVER));
        let port = request.last().lines().next().unwrap().to_owned();
        let curl = || shell(&format!("curl -s localhost:{port}/bird"));
        request.calls([send("pm", "It is up."), wait()]);

        let other = project.after(project.server.next_from("pm"), curl());
        assert_eq!(other.last(), "[exit code 7]");
        let other = project.after(other, process(json!({"process": 1, "stop": true})));
        assert_eq!(other.last(), "You have no process 1. None is running.");
        other.calls([send("worker", "Check it."), wait()]);

        let request = project.after(project.server.next_from("worker"), curl());
        assert_eq!(request.last(), "wren\n[exit code 0]");
        let request = project.after(request, shell("curl -s localhost:61080"));
        has(request.last(), "This is Volery's proxy");
        let request = project.after(request, process(json!({"process": 1})));
        has(request.last(), "GET /bird");
        let typed = process(json!({"process": 1, "input": "hello", "waitMs": 60_000}));
        let request = project.after(request, typed);
        assert_eq!(request.last(), "heard HELLO\n[process 1 is running]");
        let request = project.after(request, process(json!({"process": 1, "stop": true})));
        assert_eq!(request.last(), "[process 1 was stopped]");
        let request = project.after(request, curl());
        assert_eq!(request.last(), "[exit code 7]");
        request.calls([submit("Served.")]);
        run.exits(0);
        let events = ["process 1 runs in the background", "process 1 was stopped"];
        assert_eq!(project.process_events(), events);
    });
}

#[test]
fn an_exit_wakes_the_agent_and_a_run_ends_with_a_server_left() {
    in_each_sandbox(PAIR, |project| {
        let mut run = project.spawn(&["run", "-m", "Build.", "--to", "worker"]);
        let request = project.after(project.server.next(), shell("mkfifo gate"));
        let build =
            format!("echo begun; read < gate; echo built with {}; exit 3", KEY.replace('-', "'-'"));
        project.first_output(request, background(&build)).say("I wait.");
        run.stderr.wait_for("waits for its background processes");
        open_gate(&project.workspace("worker"));

        let woken = project.server.next_from("worker");
        has(woken.last(), "exited with code 3.\n<output>\nbuilt with [secret]\n</output>");
        let mut beacon = project.beacon("worker");
        let request = project.after(woken, background(HOLD));
        beacon.wait_for("up");
        request.calls([send("pm", "Built."), wait()]);
        project.server.next_from("pm").calls([submit("Built.")]);
        lacks(&run.exits(0).stderr, "nudge");
        beacon.whole();
    });
}

#[test]
fn a_call_gives_an_early_exit_and_bounds_what_is_kept() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let flood = background("seq 400000; exit 2");
    let mut request = project.after(project.server.next(), flood);
    if request.last().ends_with("is running]") {
        request = project.after(request, process(json!({"process": 1, "untilExit": true})));
    }
    let results = request.texts("tool").concat();
    assert!(results.len() < 45_000);
    has(&results, "earlier bytes omitted]");
    has(&results, "400000\n");
    has(&results, "[process 1 exited with code 2]");

    let request = project.after(request, process(json!({"process": 1, "input": "late"})));
    has(request.last(), "[process 1 takes no more input]");
    request.calls([(); 9].map(|()| background("echo; sleep 600")));
    let request = project.server.next();
    has(request.last(), "You may have 8 background processes. Stop one. Running: 2 `echo; sleep");
    request.say("Done.");
    run.exits(0);
}

#[test]
fn a_task_may_wait_for_a_build_and_its_processes_end_before_its_commit() {
    in_each_sandbox(SOLO, |project| {
        project.commit_all();
        let id = project.hand_over("Build.", &["--agent=builtin", "--model=main", "--worktree"]);
        let request = project.after(project.server.next(), shell("mkfifo ~/gate; echo ~"));
        let home = request.last().lines().next().unwrap().to_owned();
        let server = "trap 'sleep 0.5; echo bye > last.txt; exit' TERM; echo up; sleep 600 & wait";
        let request = project.first_output(request, background(server));
        let mut events = project.spawn(&["events", "--follow"]);
        project.after(request, background("echo; read < ~/gate")).say("I wait.");
        events.stdout.wait_for("waits for its background processes");
        open_gate(home.as_ref());

        let woken = project.server.next();
        has(woken.last(), "process 2, `echo; read < ~/gate`, exited with code 0.");
        woken.complete("Built.");
        project.exits(0, &["task", "wait", &id]);
        let log = git(project, &["log", "--all", "--format=", "--name-only"]);
        has(&log, "last.txt");
        assert_eq!(project.process_events().last().unwrap(), "process 1 was stopped");
    });
}

#[test]
fn after_a_kill_the_agent_is_told_and_nothing_starts_again() {
    in_each_sandbox(PAIR, |project| {
        let mut run = project.spawn(&["run", "-m", "Go.", "--to", "worker"]);
        let request = project.server.next();
        let mut beacon = project.beacon("worker");
        let command = format!("echo started >> log; {HOLD}");
        project.first_output(request, background(&command)).calls([wait()]);
        run.stderr.wait_for("waits for its background processes");
        run.kill();
        beacon.whole();

        let run = project.spawn(&["run"]);
        let told = project.server.next_from("worker");
        has(told.last(), "was lost when Volery was killed. It is gone, and was not started again.");
        let request = project.after(told, process(json!({"process": 1})));
        has(request.last(), "Process 1 has ended");
        let request = project.after(request, background("cat log"));
        has(request.last(), "[process 2 ");
        run.kill();
        assert_eq!(
            fs::read_to_string(project.workspace("worker").join("log")).unwrap(),
            "started\n"
        );
    });
}

#[test]
fn a_sub_agents_process_ends_with_its_answer() {
    let project = Project::new(
        "agents: { solo: { tools: [task], subagents: [helper] }, helper: { tools: [shell.exec] } }",
    );
    let run = project.spawn(&["run", "-m", "Go.", "--to", "solo"]);
    let brief = ("task", json!({"subagent_type": "helper", "description": "Serve."}));
    let request = project.after(project.server.next(), brief);
    let mut beacon = project.beacon("helper");
    project.first_output(request, background(HOLD)).say("It is up.");
    let parent = project.server.next();
    beacon.whole();
    parent.say("Done.");
    run.exits(0);
}

#[test]
fn a_process_ends_when_its_chat_is_left_though_the_host_stays() {
    let project = Project::new(SOLO);
    let _run = project.spawn(&["run"]);
    let _held = project.server.next();
    let chat = crate::delegating::fed(&project, &["chat"], "Serve.\n".into());
    let request = project.server.next();
    let mut beacon = project.beacon("solo");
    project.first_output(request, background(HOLD)).say("It is up.");
    chat.exits(0);
    beacon.whole();
    assert_eq!(project.server.unanswered(), 0);
}

#[test]
fn input_passes_the_gate_as_a_command_would() {
    let project = Project::new(
        "agents: { solo: { workspace: project, tools: [shell.exec] } }
permissions: { allow: [{command: cat}, {command: echo}], deny: [{command: git push}] }",
    );
    let mut events = None;
    let mut answer = |verdict: &str, number: &str, reason: &str| {
        let events = events.get_or_insert_with(|| project.spawn(&["events", "--follow", "--json"]));
        events.stdout.wait_for("approval.requested");
        has(&project.json(&["approvals", "list"])[0].to_string(), reason);
        project.exits(0, &["approvals", verdict, number]);
        project.server.next()
    };
    let (_run, _keyboard) = Process::on_terminal(project.command(&["run"]));
    let request = project.first_output(project.server.next(), background("echo up; cat"));
    let request = project.after(request, process(json!({"process": 1, "waitMs": 0})));
    assert_eq!(request.last(), "[process 1 is running]");
    request.calls([process(json!({"process": 1, "input": "echo wren", "waitMs": 60_000}))]);
    let request = answer("allow", "1", "echo wren");
    assert_eq!(request.last(), "echo wren\n[process 1 is running]");

    request.calls([background("bash")]);
    let request = answer("allow", "2", "perhaps");
    let request = project.after(request, process(json!({"process": 2, "input": "cd .; git push"})));
    has(request.last(), "is denied by this project's policy");
    request.calls([process(json!({"process": 2, "input": "push"}))]);
    let request = answer("deny", "3", "perhaps");
    let request = project.after(request, process(json!({"process": 2, "stop": true})));
    assert_eq!(request.last(), "[process 2 was stopped]");
}

#[test]
fn what_a_process_plants_is_undone_after_a_later_call_and_at_its_exit() {
    in_each_sandbox("agents: { solo: { workspace: project, tools: [shell.exec] } }", |project| {
        project.commit_all();
        let run = project.spawn(&["run", "--yes"]);
        let plant = "git init -q inner; echo true > inner/.git/hooks/pre-commit";
        let hook = project.root().join("inner/.git/hooks/pre-commit");
        let command = format!("{plant}; echo planted; read; {plant}");
        let request = project.first_output(project.server.next(), background(&command));
        assert!(hook.exists());
        git(project, &["config", "user.name", "Wren"]);
        let request = project.after(request, shell("true"));
        has(request.last(), "Volery undid a change to");
        assert!(!hook.exists());

        let last = process(json!({"process": 1, "input": "\n", "untilExit": true}));
        let request = project.after(request, last);
        has(request.last(), "Volery undid a change to");
        assert!(!hook.exists());
        has(&git(project, &["config", "--local", "user.name"]), "Wren");
        request.say("Done.");
        run.exits(0);
    });
}
