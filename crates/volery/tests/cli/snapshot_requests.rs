//! Snapshots of all that a model or a coding CLI is told. Each request is a later one, which repeats
//! the first and adds tool calls and their results.

use serde_json::{Value, json};

use crate::delegating::{fed, install_script};
use crate::harness::*;
use crate::snapshot::{assert_snapshot, whole_request, with_every_tool};

/// Stands in for Claude Code. It writes its instructions and its first prompt to `$BRIEFING`.
const RECORDER: &str = r#"#!/bin/sh
while [ "$1" != --append-system-prompt-file ]; do shift; done
{ cat "$2"; echo; grep -m 1 '"type":"user"'; echo END; } > "$BRIEFING"
cat > /dev/null
"#;

#[test]
fn a_member_of_an_agent_team() {
    let project = with_every_tool();
    let _run = project.spawn(&["run", "-m", "Start with the wrens."]);
    let edit = json!({"op": "update", "path": "count.txt", "search": "2", "replace": "3"});
    project.server.next_from("main").calls([
        ("file_read", json!({"path": "notes/birds.md"})),
        ("file_write", json!({"path": "count.txt", "content": "2 wrens\n"})),
        ("file_patch", json!({"operations": [edit]})),
        shell("cat count.txt; exit 3"),
        ("ls", json!({"path": "notes"})),
        ("glob", json!({"pattern": "notes/*.md"})),
        ("grep", json!({"pattern": "her.n", "path": "notes", "output_mode": "content"})),
        ("write_todos", json!({"todos": [{"content": "Count", "status": "in_progress"}]})),
        ("skill", json!({"skill": "tidy", "args": "the birds"})),
        ("kb_index", json!({})),
        ("kb_search", json!({"query": "heron"})),
        ("plan_create", json!({"title": "Census", "itemsText": "Wrens\nOwls"})),
        ("schedule_once", json!({"body": "Count again.", "afterDays": 1})),
        send("user", "Three wrens."),
    ]);
    assert_snapshot("request_member", &project, &whole_request(&project.server.next_from("main")));
}

#[test]
fn a_chat_and_its_sub_agent() {
    let project = Project::new(
        "task: null
agents:
  main: { prompt: Help the user., tools: [file.read, task], subagents: [scout], workspace: project }
  scout: { prompt: Look around., description: Finds things., tools: [grep], workspace: project }",
    );
    project.write("birds.txt", "wren\nheron\n");
    let chat = fed(&project, &["chat"], "Hello.\nWhere is the heron?\n".into());
    project.server.next_from("main").say("Hello to you.");
    let brief = json!({"subagent_type": "scout", "description": "Find the heron."});
    project.server.next_from("main").call("task", brief);
    project.server.next_from("scout").call("grep", json!({"pattern": "heron"}));
    let scout = project.server.next_from("scout");
    assert_snapshot("request_sub_agent", &project, &whole_request(&scout));
    scout.say("In birds.txt.");
    let main = project.server.next_from("main");
    assert_snapshot("request_chat", &project, &whole_request(&main));
    main.say("It is in birds.txt.");
    chat.exits(0);
}

#[test]
fn a_task_that_may_delegate() {
    let project = Project::new("backend: { kind: host }");
    project.write("birds.txt", "wren\nheron\n");
    let task = project.hand_over("Count the owls.", &["--agent=builtin", "--role=coordinator"]);
    project
        .server
        .next()
        .calls([("file_read", json!({"path": "birds.txt"})), ("list", json!({"kind": "teams"}))]);
    let request = project.server.next();
    assert_snapshot("request_task", &project, &whole_request(&request).replace(&task, "[task]"));
    request.complete("No owls.");
    project.outcome(0, &task);
}

fn with_recorder(yaml: &str) -> (Project, Text) {
    let mut project = Project::new(&format!(
        "adapters: {{ claude-code: {{ command: ./recorder, sandbox: false }} }}\n{yaml}"
    ));
    install_script(&project, "recorder", RECORDER);
    let recording = project.listen("BRIEFING");
    (project, recording)
}

fn briefing(mut recording: Text) -> String {
    recording.wait_for("\nEND\n");
    let recorded = recording.so_far();
    let (instructions, line) = recorded.trim_end_matches("\nEND\n").rsplit_once('\n').unwrap();
    let line: Value = serde_json::from_str(line).unwrap();
    let prompt = line["message"]["content"].as_str().unwrap();
    format!("=== instructions\n{instructions}\n=== first prompt\n{prompt}")
}

#[test]
fn a_coding_cli_as_a_task() {
    let (project, recording) = with_recorder("");
    let task = project.hand_over("Ring the birds.", &["--agent=claude-code", "--role=worker"]);
    assert_snapshot("briefing_task", &project, &briefing(recording).replace(&task, "[task]"));
}

#[test]
fn a_coding_cli_as_a_member_of_an_agent_team() {
    let (project, recording) = with_recorder(
        "agents:
  pm: { agent_kind: claude-code, prompt: Lead the count., tools: ['*'] }
  worker: { tools: [messages.send] }",
    );
    let _run = project.spawn(&["run", "-m", "Start with the wrens."]);
    assert_snapshot("briefing_member", &project, &briefing(recording));
}
