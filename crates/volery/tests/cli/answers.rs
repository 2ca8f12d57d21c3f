//! A reply that is no real answer, and a task that does not report.

use serde_json::{Value, json};
use volery_testkit::{Exchange, finish_event, text_event};

use crate::delegating::*;
use crate::harness::*;

const WRITTEN_CALL: &str = r#"<tool_call>{"name": "file_read", "arguments": {}}</tool_call>"#;

/// One of the ways in which a reply can hold no answer.
fn say_nothing(request: Exchange, way: usize) {
    let thought = json!({"choices": [{"index": 0, "delta": {"reasoning_content": "Hm."}}]});
    match way % 4 {
        0 => request.say(WRITTEN_CALL),
        1 => request.say(" \n"),
        2 => request.events([thought, finish_event("stop")]),
        _ => request.say("<think>It is three.</think>"),
    }
}

fn report(kind: &str, message: &str) -> (&'static str, Value) {
    ("report_task_event", json!({"type": kind, "message": message}))
}

#[test]
fn a_task_is_reminded_twice_and_then_blocked_with_its_last_words() {
    let project = Project::new(SOLO);
    let id = project.hand_over("Migrate.", &["--agent=builtin", "--model=main"]);
    project.server.next().say("Which host should I use?");
    for way in 1..3 {
        let request = project.server.next();
        has(request.last(), "call the `report_task_event` tool");
        say_nothing(request, way);
    }
    has(&project.exits(3, &["task", "wait", &id]).stderr, "Which host should I use?");
    let task = status(&project, &id);
    assert_eq!([&task["status"], &task["reported"]], [&json!("blocked"), &json!(false)]);

    let steer = project.spawn(&["task", "steer", &id, "The replica."]);
    project.server.next().events([text_event("Migrated"), finish_event("length")]);
    steer.exits(0);
    project.server.next().say("Migrated.");
    project.server.next().calls([report("completed", " ")]);
    let request = project.server.next();
    has(request.last(), "the message is empty");
    request.calls([report("completed", "It is on the replica.")]);
    assert_eq!(project.outcome(0, &id)["summary"], "It is on the replica.");
}

#[test]
fn a_run_whose_agent_never_answers_does_not_succeed() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    for way in 0..4 {
        let request = project.server.next();
        assert_eq!(request.last().contains("written as text does not run"), way > 0);
        say_nothing(request, way);
    }
    let ended = run.exits(1);
    has(&ended.stderr, "no answer in 4 tries");
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_run_whose_cli_says_nothing_fails_once_no_nudge_is_left() {
    let project = Project::new(
        "adapters: { mute: { protocol: command, command: cat, args: [/dev/null] } }
agents: { solo: { agent_kind: mute } }
scheduler: { no_effect_nudge: { initial_delay_ms: 1, max_consecutive: 1 } }",
    );
    has(&project.exits(1, &["run"]).stderr, "it wrote no answer");
}

#[test]
fn a_run_that_its_step_limit_ends_does_not_succeed() {
    let project = Project::new("agents: { solo: { max_iterations: 1, tools: [messages.send] } }");
    let run = project.spawn(&["run"]);
    project.server.next().calls([send("user", "I am starting.")]);
    has(&run.exits(3).stderr, "without finishing");
}

#[test]
fn a_piped_chat_asks_again_and_exits_1_if_any_turn_had_no_answer() {
    let project = Project::new(SOLO);
    let chat = fed(&project, &["chat"], "How many?\nAnd now?\n".into());
    for way in 0..4 {
        let request = project.server.next();
        assert_eq!(request.last().contains("held no answer"), way > 0);
        say_nothing(request, way);
    }
    say_nothing(project.server.next(), 1);
    project.server.next().say("Three.");
    let ended = chat.exits(1);
    has(&ended.stderr, "no answer in 4 tries");
    has(&ended.stdout, "Three.");

    let chat = fed(&project, &["chat"], "How many?\n".into());
    project.server.next().events([text_event("Thr"), finish_event("content_filter")]);
    has(&chat.exits(1).stderr, "content_filter");
}

#[test]
fn a_sub_agents_non_answer_reaches_its_parent_as_a_failure() {
    let project = Project::new(
        "agents:
  solo: { tools: [task], subagents: [scout] }
  scout: { description: Finds things., tools: [file.read] }",
    );
    let run = project.spawn(&["run"]);
    let task = || ("task", json!({"subagent_type": "scout", "description": "Count."}));
    project.server.next().calls([task()]);
    (0..4).for_each(|_| project.server.next().say(WRITTEN_CALL));
    let request = project.server.next();
    has(request.last(), "ended with no answer");
    request.calls([task()]);
    (0..4).for_each(|_| project.server.next().events([text_event("Th"), finish_event("length")]));
    let request = project.server.next();
    has(request.last(), "ended with no answer");
    request.say("I could not count them.");
    run.exits(0);
}
