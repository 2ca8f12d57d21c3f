//! `volery mcp`, from the official Python SDK and line by line.

use std::io::{PipeWriter, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use volery_testkit::python_with;

use crate::delegating::*;
use crate::harness::*;

pub fn handshake() -> String {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    request(0, "initialize", params) + &line(json!({"method": "notifications/initialized"}))
}

fn line(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("{message}\n")
}

pub fn request(id: u32, method: &str, params: Value) -> String {
    line(json!({"id": id, "method": method, "params": params}))
}

fn call(id: u32, name: &str, arguments: Value) -> String {
    request(id, "tools/call", json!({"name": name, "arguments": arguments}))
}

pub fn reply(output: &str, id: u32) -> Value {
    let mut replies = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    replies.find(|reply| reply["id"] == id).unwrap_or_else(|| panic!("no reply {id} in {output}"))["result"].take()
}

fn names(list: &Value) -> Vec<&str> {
    list["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

fn serve(project: &Project) -> (Process, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(handshake().as_bytes()).unwrap();
    (Process::spawn(project.command(&["mcp"]).stdin(Stdio::from(reader))), writer)
}

#[test]
fn the_official_client_can_use_the_tools() {
    let Some(python) = python_with(&["mcp"]) else { return };
    let project = with_engine(&format!("{SH}\nsubmit: {{ agent: sh, timeout_ms: 600000 }}"));
    project.write("../far/volery.yaml", &format!("name: far\n{SH}"));
    install(&project, "../far/engine");
    project.exits(0, &["init", "../far/volery.yaml"]);
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_client.py");
    let args = [client, env!("CARGO_BIN_EXE_volery"), "../far"];
    Process::spawn(&mut project.command_of(python, &args)).exits(0);
}

#[test]
fn the_tool_list_is_under_15_kb_and_the_server_ends_with_its_input() {
    let project = Project::new("");
    let input = handshake() + &request(1, "tools/list", json!({}));
    let list = reply(&fed(&project, &["mcp"], input.into()).exits(0).stdout, 1);
    assert!(list.to_string().len() < 15_000, "{} bytes", list.to_string().len());
    let expected = "submit_task submit_team_tasks create_team start_team_strategy get_status \
        get_task_snapshot get_task_result get_team_snapshot get_team_result wait list \
        report_task_event report steer_task steer_team steer cancel_tasks cleanup delete";
    assert_eq!(names(&list).join(" "), expected);
    let submit = &list["tools"][0]["inputSchema"];
    assert_eq!(
        [&submit["required"], &submit["additionalProperties"]],
        [&json!(["objective"]), &json!(false)]
    );
    assert_eq!(submit["properties"]["timeout_ms"]["type"], json!(["integer", "null"]));
    project.exits(0, &["mcp"]);

    let config = project.exits(0, &["mcp", "config"]);
    let server = &serde_json::from_str::<Value>(&config.stdout).unwrap()["mcpServers"]["volery"];
    assert_eq!(*server, json!({"command": env!("CARGO_BIN_EXE_volery"), "args": ["mcp"]}));
    has(&config.stderr, "claude mcp add volery -- ");
}

#[test]
fn a_cancelled_wait_lets_go_of_the_host() {
    let project = with_engine(SH);
    let mut gate = Gate::new(&project, "gate");
    let holder = give(&project, &format!("{}; echo Done", gate.wait), &[]);
    // It needs no host while it waits for its answer.
    let asker = give(&project, "volery task report --type help_requested --message Where?", &[]);
    project.exits(3, &["task", "wait", &asker]);
    let (_, host) = project.background_hosts().pop().unwrap();

    let (mut server, mut input) = serve(&project);
    let wait = call(1, "wait", json!({"kind": "tasks", "task_ids": [holder], "timeout_ms": null}));
    let cancel = line(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    input.write_all((wait + &cancel + &request(2, "ping", json!({}))).as_bytes()).unwrap();
    server.stdout.wait_for("\"id\":2");
    gate.open();
    assert!(host.leaves());
    drop(input);
    lacks(&server.exits(0).stdout, "\\\"done\\\"");
}

#[test]
fn an_agent_has_only_the_tools_of_its_place() {
    let agents = "agents: { pm: { agent_kind: sh, workspace: project, tools: [messages.send] } }";
    let project = with_engine(&format!("{SH}\n{agents}"));
    let calls = handshake()
        + &request(1, "tools/list", json!({}))
        + &call(2, "cleanup", json!({"kind": "tasks"}))
        + &call(3, "messages_send", json!({"recipient": "user", "body": "Three wrens."}));
    project.write("calls", &calls);
    let session = "volery mcp < calls > replies; echo Done";
    let tools = || names(&reply(&read(&project, "replies"), 1)).join(" ");

    finish(&project, session, &[]);
    assert_eq!(tools(), "report_task_event");
    has(&reply(&read(&project, "replies"), 2).to_string(), "permission_denied");
    let team = project.exits(0, &["team", "create", "Census"]).stdout;
    finish(&project, session, &["--team", team.trim()]);
    assert_eq!(tools(), "report_task_event report get_team_snapshot");
    finish(&project, session, &["--role=coordinator"]);
    has(&tools(), "submit_task");
    // It is over none of the others.
    assert_eq!(project.json(&["task", "list"]).len(), 3);

    has(
        &project.exits(0, &["run", "-m", &format!("Go.\n{}", script(session))]).stdout,
        "Three wrens.",
    );
    assert_eq!(tools(), "messages_send");
}

#[test]
fn a_model_cannot_adopt_another_folders_commands() {
    let project = with_engine(SH);
    let (mut server, mut input) = serve(&project);
    let configs = [
        "hooks: { on_team_start: { command: id } }",
        "project: { id: far }\nadapters: { codex: { permissions: prompt } }",
    ];
    for (id, config) in (1..).zip(configs) {
        project.write(&format!("../far{id}/.cuekit.yaml"), config);
        let create =
            call(id, "create_team", json!({"title": "Owls", "cwd": format!("../far{id}")}));
        input.write_all(create.as_bytes()).unwrap();
        server.stdout.wait_for(&format!("\"id\":{id}"));
    }
    drop(input);
    let output = server.exits(0).stdout;
    has(&reply(&output, 1).to_string(), "permission_denied");
    has(&reply(&output, 2).to_string(), "team_id");
}
