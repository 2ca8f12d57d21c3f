//! Tasks that configured agents, chats and schedules start.

use serde_json::{Value, json};
use volery_testkit::Exchange;
use volery_testkit::coders::Cli::{self, Claude, Codex};

use crate::coders::for_both;
use crate::delegating::{SH, fed, install, status};
use crate::harness::*;
use crate::workers::{BUILT_IN, events};

for_both!(a_coding_cli_starts_a_task_and_is_woken_by_its_end);

const PM: &str = "agents: { pm: { tools: [volery.*] } }";
const IN_CHECKOUT: &str = "agents: { pm: { workspace: project, tools: [volery.*, file.*] } }";

fn project(yaml: &str) -> Project {
    let project = Project::new(&format!("{BUILT_IN}\n{yaml}"));
    install(&project, "engine");
    project.commit_all();
    project
}

/// The next requests of `pm` and of a task, which come in either order.
fn both(project: &Project) -> (Exchange, Exchange) {
    let (first, second) = (project.server.next(), project.server.next());
    if first.agent() == "pm" { (first, second) } else { (second, first) }
}

/// Starts a task. Returns its id, and the next requests of `pm` and of the task.
fn start(
    project: &Project,
    request: Exchange,
    mut arguments: Value,
) -> (String, Exchange, Exchange) {
    arguments["objective"] = "Ring the birds.".into();
    request.call("submit_task", arguments);
    let (pm, task) = both(project);
    let result: Value = serde_json::from_str(pm.last()).unwrap();
    (result["task_id"].as_str().unwrap().into(), pm, task)
}

#[track_caller]
fn refused(
    project: &Project,
    request: Exchange,
    tool: &str,
    arguments: Value,
    why: &str,
) -> Exchange {
    request.call(tool, arguments);
    let request = project.server.next_from("pm");
    has(request.last(), why);
    request
}

#[test]
fn a_run_stays_for_its_task_whose_end_wakes_the_agent_also_after_a_kill() {
    let project = project(PM);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let tools =
        ["submit_task", "get_status", "get_task_result", "wait", "steer_task", "cancel_tasks"];
    assert_eq!(request.tool_names(), tools);
    let (id, pm, _unanswered) = start(&project, request, json!({}));
    pm.say("It is under way.");
    project.await_event("It is under way.");
    run.kill();

    let run = project.spawn(&["run"]);
    project.server.next().complete("Nine ringed.");
    let request = project.server.next_from("pm");
    has(request.last(), "its task is completed");
    has(request.last(), "Nine ringed.");
    let mut again = json!({"task_id": id, "message": "And the wren."});
    let request = refused(&project, request, "steer_task", again.clone(), "`event_type: continue`");
    again["event_type"] = "continue".into();
    request.call("steer_task", again);
    let (pm, task) = both(&project);
    has(task.last(), "And the wren.");
    has(task.texts("user")[0], "Ring the birds.");
    pm.call("wait", json!({"kind": "tasks", "task_ids": [id]}));
    task.complete("Ten ringed.");
    let request = project.server.next_from("pm");
    has(&request.new_messages().join("\n"), "Ten ringed.");
    request.say("Ten birds have rings.");
    has(&run.exits(0).stdout, "Ten birds have rings.");
    let task = status(&project, &id);
    assert!(task["started_by"] == "pm" && task["worktree"].is_object(), "{task}");
}

#[test]
fn a_wildcard_grants_no_task_tool() {
    let project = project("agents: { pm: { tools: ['*'] } }");
    let run = project.spawn(&["run"]);
    let arguments = json!({"objective": "Go."});
    refused(&project, project.server.next(), "submit_task", arguments, "you have no tool")
        .calls([submit("None.")]);
    run.exits(0);
    project.configure("agents: { pm: { tools: [submit_task, volery.cleanup] } }");
    let ended = project.exits(2, &["check"]);
    has(&ended.stderr, "write `volery.submit_task`");
    has(&ended.stderr, "unknown tool `volery.cleanup`");
}

#[test]
fn a_task_gets_no_right_that_its_starter_lacks_at_any_level() {
    let project = project(&format!(
        "{SH}
agents:
  pm: {{ tools: [volery.*] }}
  banker: {{ env: {{ PIN: '1234' }} }}"
    ));
    let users = project.hand_over("The user's own.", &["--worktree"]);
    project.server.next().complete("Done.");
    project.outcome(0, &users);
    let run = project.spawn(&["run"]);
    let mut request = project.server.next();
    for (mut arguments, why) in [
        (json!({"worktree": false}), "work in a worktree"),
        (json!({"adapter_options": {"dangerously_skip_permissions": true}}), "only the user"),
        (json!({"adapter_options": {"mode": "interactive"}}), "only the user"),
        (json!({"checks": ["cat ~/secret"]}), "only the user may leave out a check"),
        (json!({"role": "banker"}), "not one of the `subagents`"),
        (json!({"agent_kind": "sh"}), "runs outside the sandbox"),
        (json!({"fallbacks": [{"agent_kind": "sh"}]}), "runs outside the sandbox"),
        (json!({"from": [users]}), "not a task that you started"),
    ] {
        arguments["objective"] = "Go.".into();
        request = refused(&project, request, "submit_task", arguments, why);
    }
    for (tool, arguments) in [
        ("get_task_result", json!({"task_id": users})),
        ("steer_task", json!({"task_id": users, "message": "More.", "event_type": "continue"})),
        ("cancel_tasks", json!({"task_ids": [users]})),
    ] {
        request = refused(&project, request, tool, arguments, "not a task that you started");
    }

    let leader = json!({"role": "coordinator", "agent_kind": "builtin", "model": "main"});
    let (id, pm, task) = start(&project, request, leader);
    task.call("submit_task", json!({"objective": "Go.", "worktree": false}));
    let task = project.server.next();
    has(task.last(), "`pm` may not change the user's checkout");
    pm.call("cancel_tasks", json!({"task_ids": [id]}));
    project.server.next_from("pm").say("I give up.");
    run.exits(0);
    assert_eq!(status(&project, &id)["status"], "cancelled");
}

#[test]
fn subagent_tools_and_the_count_bind_tasks_too() {
    let project = project(
        "limits: { max_subagents: 2 }
agents: { pm: { tools: [volery.submit_task], subagent_tools: [file.read] } }",
    );
    let run = project.spawn(&["run"]);
    let mut request = project.server.next();
    for _ in 0..2 {
        let (_, pm, task) = start(&project, request, json!({}));
        assert_eq!(task.tool_names(), ["file_read", "report_task_event"]);
        pm.say("Trying.");
        task.call("report_task_event", json!({"type": "failed", "message": "No rings."}));
        request = project.server.next_from("pm");
        has(request.last(), "its task is failed");
    }
    let arguments = json!({"objective": "Once more."});
    refused(&project, request, "submit_task", arguments, "limits.max_subagents").say("No luck.");
    has(&run.exits(0).stdout, "No luck.");
}

#[test]
fn a_tasks_approval_is_the_runs_and_is_refused_if_that_is_unattended() {
    let project = project(IN_CHECKOUT);
    let run = project.spawn(&["run"]);
    let (id, pm, task) = start(&project, project.server.next(), json!({"unattended": false}));
    pm.say("It is under way.");
    task.calls([shell("touch ring")]);
    has(&run.exits(3).stderr, "waits for approval");

    let run = project.spawn(&["run", "--unattended"]);
    let task = project.server.next();
    has(task.last(), "this work is unattended");
    task.call("report_task_event", json!({"type": "blocked", "message": "I may not."}));
    let request = project.server.next_from("pm");
    has(request.last(), "its task is blocked");
    let (second, pm, task) = start(&project, request, json!({"unattended": false}));
    pm.say("Again.");
    task.complete("Ringed by hand.");
    project.server.next_from("pm").say("Done.");
    has(&run.exits(0).stderr, "touch ring");
    assert_eq!(status(&project, &id)["status"], "blocked");
    assert_eq!(status(&project, &second)["unattended"], true);
}

#[test]
fn a_scripted_chat_ends_only_after_it_has_answered_with_its_tasks_result() {
    let project = project(IN_CHECKOUT);
    let mut chat = fed(&project, &["chat"], b"Ring them.\n".into());
    let (id, pm, task) = start(&project, project.server.next(), json!({}));
    pm.say("It is under way.");
    chat.stdout.wait_for("It is under way.");
    task.call("report_task_event", json!({"type": "help_requested", "message": "Which leg?"}));
    let (pm, task) = both(&project);
    has(pm.last(), "Which leg?");
    task.say("I wait.");
    pm.call("steer_task", json!({"task_id": id, "message": "The left."}));
    let (pm, task) = both(&project);
    pm.say("I told it.");
    chat.stdout.wait_for("I told it.");
    task.complete("Nine ringed.");
    project.server.next_from("pm").say("Nine birds have rings.");
    has(&chat.exits(0).stdout, "Nine birds have rings.");
}

#[test]
fn a_schedule_starts_tasks_with_no_agent_and_one_at_a_time() {
    let project = project("task: null");
    project.exits(0, &["init", "volery.yaml"]);
    let add = |code, flags: &[&str]| {
        project.exits(code, &[&["schedule", "add", "Ring the birds."], flags].concat())
    };
    has(&add(2, &["--every", "1s", "--task", "--role", "ringer"]).stderr, "ringer");
    has(&add(2, &["--every", "1s", "--worktree"]).stderr, "--task");
    has(&add(0, &["--every", "1s", "--task", "--worktree"]).stdout, "a new task");

    let mut run = project.spawn(&["run"]);
    let task = project.server.next();
    has(task.last(), "Ring the birds.");
    run.stderr.wait_for("starts no task this time");
    assert_eq!(events(&project, "task.submitted").len(), 1);
    task.complete("Nine ringed.");
    let task = project.server.next();
    project.exits(0, &["schedule", "cancel", "1"]);
    task.complete("Ten ringed.");
    has(&run.exits(0).stdout, "Ten ringed.");
    assert_eq!(project.column(&["task", "list"], "started_by"), ["schedule 1", "schedule 1"]);
}

fn a_coding_cli_starts_a_task_and_is_woken_by_its_end(cli: Cli) {
    let kind = cli.kind();
    let agent = format!("{{ agent_kind: {kind}, tools: [volery.submit_task, completion.submit] }}");
    let Some(project) = Project::with_clis(&format!("{BUILT_IN}\nagents: {{ pm: {agent} }}"))
    else {
        return;
    };
    project.commit_all();
    let run = project.spawn(&["run"]);
    project.server.next_with_tools(cli).volery("submit_task", json!({"objective": "Ring them."}));
    let mut pair = [project.server.next(), project.server.next()];
    pair.sort_by_key(|request| request.cli().is_none());
    let [pm, task] = pair;
    volery_testkit::coders::Request(pm).say("I wait.");
    task.complete("Nine ringed.");
    let request = project.server.next_about(cli, "Nine ringed.");
    request.volery("completion_submit", json!({"report": "All ringed."}));
    assert_eq!(run.exits(0).stdout.trim(), "All ringed.");
}
