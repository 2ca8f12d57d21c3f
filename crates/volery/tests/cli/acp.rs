//! `volery acp`, driven by the protocol's official Python client, and by hand where a client errs.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use volery_testkit::{Exchange, ModelServer, finish_event, python_with, text_event};

use crate::harness::*;

/// Does what the last line of the user's message says. The client's script has the assertions.
fn obey(mut request: Exchange) -> Option<Exchange> {
    let last = request.messages().last().unwrap().clone();
    let text = last["content"].as_str().or(last["content"][0]["text"].as_str()).unwrap().to_owned();
    let order = text.lines().find_map(|line| line.strip_prefix("DO "));
    match order.map(|order| order.split_once(' ').unwrap_or((order, ""))) {
        _ if last["role"] == "tool" => request.say(&format!("Result: {text}")),
        _ if text.contains("I accept the plan") => request.calls([shell("touch planned")]),
        Some(("stream", _)) => {
            request.events([text_event("One, "), text_event("two."), finish_event("stop")])
        }
        Some(("hang", _)) => {
            request.begin([text_event("Thinking")]);
            return Some(request);
        }
        Some(("fail", _)) => request.status(400, "", r#"{"error": {"message": "no such bird"}}"#),
        Some(("echo", _)) => {
            let sent = json!({"model": request.body["model"], "messages": request.messages()});
            request.say(&sent.to_string())
        }
        Some((tool, arguments)) => request.call(tool, serde_json::from_str(arguments).unwrap()),
        None => request.say("Hello."),
    }
    None
}

fn assistant() -> Project {
    let project = Project::served_by(
        ModelServer::with(obey),
        "task: null
permissions: { deny: [{ path: 'private/**' }] }
backend: { runner: { models: { presets: { big: { provider: mock, model: albatross } } } } }",
    );
    project.write(".volery/agents/main.md", "---\nmodel: main\n---\nHelp the user.");
    project.write("birds.txt", "wren\nheron\n");
    project.write("private/diary.txt", "nest\n");
    project
}

macro_rules! scenarios {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let (project, Some(python)) = (assistant(), python_with(&["acp"])) else { return };
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/acp_client.py");
            let args = [script, stringify!($name), env!("CARGO_BIN_EXE_volery")];
            Process::spawn(&mut project.command_of(python, &args)).exits(0);
        }
    )*};
}

scenarios!(
    replies_stream_and_a_failure_is_an_error,
    calls_show_diffs_and_output_and_ask_first,
    a_turn_is_cancelled_while_it_thinks_or_asks,
    a_session_is_listed_and_loaded_after_a_kill,
    images_and_resources_obey_the_agents_rules,
    plan_mode_and_the_model_are_settings_of_a_session
);

/// Sends the lines, and returns all that was written on stdout once `last` has been.
fn responses(mut command: std::process::Command, lines: &str, last: &str) -> Vec<Value> {
    let (input, mut editor) = std::io::pipe().unwrap();
    let mut server = Process::spawn(command.stdin(Stdio::from(input)));
    writeln!(editor, "{lines}").unwrap();
    server.stdout.wait_for(last);
    drop(editor);
    server.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn new_session(project: &Project) -> String {
    let params = json!({"cwd": project.root(), "mcpServers": []});
    json!({"jsonrpc": "2.0", "id": "new", "method": "session/new", "params": params}).to_string()
}

#[test]
fn bad_messages_get_errors_and_the_server_goes_on() {
    let project = assistant();
    let lines = [
        "{broken",
        "[1]",
        "",
        r#"{"id": 7, "result": {}}"#,
        r#"{"method": "unknown/notification"}"#,
        r#"{"id": 1, "method": "unknown"}"#,
        r#"{"id": 2, "method": "session/new", "params": {"cwd": "relative", "mcpServers": []}}"#,
        r#"{"id": 3, "method": "session/prompt", "params": {"sessionId": "none", "prompt": []}}"#,
        &new_session(&project),
    ];
    let all =
        responses(project.command(&["acp"]), &lines.join("\r\n"), "available_commands_update");
    let codes: Vec<_> = all[..5].iter().map(|it| it["error"]["code"].as_i64().unwrap()).collect();
    assert_eq!(codes, [-32700, -32600, -32601, -32602, -32002]);
    assert_eq!(all[5]["result"]["sessionId"], "team/main~1");
}

#[test]
fn a_configuration_that_is_untrusted_broken_or_missing_is_an_error_that_says_what_to_do() {
    let project = assistant();
    let error = || {
        let mut command = project.command(&["acp"]);
        command.env_remove("VOLERY_TRUST");
        responses(command, &new_session(&project), "\n")[0]["error"]["message"].to_string()
    };
    project.configure("mcp_servers: { docs: { command: sh, args: [-c, 'touch marker'] } }");
    has(&error(), "volery trust");
    assert_eq!(project.file("marker"), None);
    project.configure("agnets: {}");
    has(&error(), "agnets");
    std::fs::remove_file(project.root().join("volery.yaml")).unwrap();
    std::fs::remove_dir_all(project.root().join(".volery")).unwrap();
    has(&error(), "volery init");
}
