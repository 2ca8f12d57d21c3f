//! Secret files, literal secrets, web requests and the user's files, under default settings.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::*;

const PASSWORD: &str = "Zk8q2LmP0v7Xw";
const IN_CHECKOUT: &str =
    "agents: { solo: { workspace: project, tools: [file.*, shell.exec, web.fetch] } }";

fn with_env_file(yaml: &str) -> Project {
    let project = Project::new(yaml);
    project.write("api/.env", &format!("MODE=development\r\nDB_PASSWORD={PASSWORD}\r\n"));
    project
}

fn read(path: &str) -> (&'static str, Value) {
    ("file_read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("file_write", json!({"path": path, "content": content}))
}

fn fetch(host: &str, path: &str) -> (&'static str, Value) {
    ("web_fetch", json!({"url": format!("http://{host}{path}")}))
}

/// Answers `/to/HOST` with a redirect, and anything else with a page.
fn site() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let status = match head[0].split(' ').nth(1).unwrap().strip_prefix("/to/") {
                Some(other) => format!("302 Found\r\nLocation: http://{other}/"),
                None => "200 OK".into(),
            };
            let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\nHerons wade.");
        }
    });
    host
}

#[test]
fn a_secret_file_asks_is_masked_and_survives_being_written_back() {
    let project = with_env_file(IN_CHECKOUT);
    project.write(".env.example", "MODE=\n");
    std::os::unix::fs::symlink("api/.env", project.root().join("notes")).unwrap();
    let run = project.spawn(&["run"]);
    project.server.next().calls([read(".env.example")]);
    project.server.next().calls([read("notes")]);
    run.exits(3);
    has(&project.exits(0, &["approvals"]).stdout, "a secret file");

    project.exits(0, &["approvals", "allow", "1"]);
    let run = project.spawn(&["run"]);
    let next = project.server.next();
    assert_eq!(next.last(), "1: MODE=development\n2: DB_PASSWORD=[secret]\n");
    next.calls([write("api/.env", "MODE=test\nDB_PASSWORD=[secret]\n")]);
    run.exits(3);

    project.exits(0, &["approvals", "allow", "2"]);
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("echo DB_PASSWORD=[secret] > api/.env")]);
    let next = project.server.next();
    has(next.last(), "only stands for a secret");
    next.say("Done.");
    run.exits(0);
    let kept = fs::read_to_string(project.root().join("api/.env")).unwrap();
    assert_eq!(kept, format!("MODE=test\r\nDB_PASSWORD={PASSWORD}\r\n"));
    lacks(&project.stored(), PASSWORD);
}

#[test]
fn what_a_command_prints_of_a_secret_file_reaches_no_model_journal_or_export() {
    for sandbox in ["bubblewrap", "landlock"] {
        let mut project =
            with_env_file(&format!("{IN_CHECKOUT}\nbackend: {{ sandbox: {sandbox} }}"));
        if !crate::toolpacks::sandbox_works(&mut project, sandbox) {
            continue;
        }
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([shell("cut -d= -f2 api/.env | tr -d '\\r'")]);
        let next = project.server.next();
        assert_eq!(next.last(), "development\n[secret]\n[exit code 0]");
        next.say("Done.");
        run.exits(0);
        lacks(&project.stored(), PASSWORD);
        project.exits(0, &["send", "solo", &format!("Try {PASSWORD}.")]);
        has(&project.exits(0, &["export", "-"]).stdout, "Try [secret].");
    }
}

#[test]
fn a_literal_secret_works_and_is_never_shown_or_stored() {
    let mut project = Project::new(&format!(
        "agents: {{ solo: {{ tools: [shell.exec], env: {{ DB_PASSWORD: {PASSWORD}, MODE: '${{MODE}}' }} }} }}
adapters: {{ sh: {{ protocol: command, command: sh, args: [-c, 'echo \"$1\" > given; echo Done.', --token, {PASSWORD}-2] }} }}
hooks: {{ on_task_complete: {{ command: 'API_TOKEN={PASSWORD}-3 printenv API_TOKEN > \"$HEARD\"' }} }}"
    ));
    project.env.push(("MODE", "development".into()));
    let mut heard = project.listen("HEARD");
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("echo $MODE $DB_PASSWORD ${#DB_PASSWORD}")]);
    let next = project.server.next();
    assert_eq!(next.last(), "development [secret] 13\n[exit code 0]");
    next.say("Done.");
    run.exits(0);

    project.exits(0, &["task", "submit", "Go.", "--agent", "sh", "--wait"]);
    heard.wait_for(&format!("{PASSWORD}-3"));
    has(&fs::read_to_string(project.root().join("given")).unwrap(), &format!("{PASSWORD}-2"));
    for command in [&["config", "render"][..], &["events", "--json"], &["check"], &["export", "-"]]
    {
        let shown = project.exits(0, command);
        lacks(&(shown.stdout + &shown.stderr), PASSWORD);
    }
    lacks(&project.stored(), PASSWORD);
}

#[test]
fn a_secret_in_a_prompt_reaches_no_model_also_when_the_agent_reads_the_configuration() {
    let project = Project::new(&format!(
        "task: Log in with the password={PASSWORD} and count.
agents: {{ solo: {{ workspace: project, tools: [file.read], prompt: 'Push with ghp_{PASSWORD}.' }} }}"
    ));
    let run = project.spawn(&["run"]);
    project.server.next().calls([read("volery.yaml")]);
    let next = project.server.next();
    has(&next.texts("system").join(""), "Push with redacted-");
    has(next.last(), "password=[secret] and count");
    lacks(&["system", "user", "tool"].map(|role| next.texts(role).join("")).join(""), PASSWORD);
    next.say("Done.");
    run.exits(0);

    has(&project.exits(0, &["check"]).stderr, "`agents.solo.prompt` holds a secret");
    for command in [&["config", "render"][..], &["check"], &["export", "-"]] {
        let shown = project.exits(0, command);
        lacks(&(shown.stdout + &shown.stderr), PASSWORD);
    }
    lacks(&project.stored(), PASSWORD);
}

#[test]
fn an_agent_that_can_read_the_project_asks_once_for_each_host() {
    let (first, second) = (site(), site());
    let listed = format!("tools: {{ allow_hosts: ['{first}', '{second}'] }}");
    let project = Project::new(&format!("{IN_CHECKOUT}\n{listed}"));
    let run = project.spawn(&["run"]);
    project.server.next().calls([fetch(&first, "/a"), fetch(&first, "/b")]);
    run.exits(3);
    project.exits(0, &["approvals", "allow", "1"]);

    let run = project.spawn(&["run"]);
    let next = project.server.next();
    assert_eq!(next.texts("tool").join("").matches("Herons wade.").count(), 2);
    next.calls([fetch(&first, &format!("/to/{second}"))]);
    let next = project.server.next();
    has(next.last(), "needs approval, so call it yourself");
    next.calls([fetch(&second, "/")]);
    run.exits(3);
    assert_eq!(project.column(&["approvals"], "id"), ["2"]);

    for free in [
        format!("{IN_CHECKOUT}\npermissions: {{ allow: [{{ host: '{first}' }}] }}"),
        "agents: { solo: { tools: [file.*, web.fetch] } }".into(),
    ] {
        let project = Project::new(&format!("{free}\n{listed}"));
        let _run = project.spawn(&["run"]);
        project.server.next().calls([fetch(&first, "/")]);
        has(project.server.next().last(), "Herons wade.");
    }
}

#[test]
fn a_write_of_an_unseen_file_is_refused_without_asking() {
    let project = Project::new(IN_CHECKOUT);
    project.write("notes", "one\n");
    let run = project.spawn(&["run"]);
    project.server.next().calls([read("notes"), write("notes", "two\n")]);
    let next = project.server.next();
    has(next.last(), "you have not read it");
    next.calls([write("notes", "one\ntwo\n")]);
    run.exits(3);

    project.write("notes", "one\nthe user's\n");
    project.exits(0, &["approvals", "allow", "1"]);
    let _run = project.spawn(&["run"]);
    has(project.server.next().last(), "has changed since");
    assert_eq!(fs::read_to_string(project.root().join("notes")).unwrap(), "one\nthe user's\n");
}
