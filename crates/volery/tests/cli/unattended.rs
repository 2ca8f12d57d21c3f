//! `--unattended`, `permissions.answer_within`, approvals for a task, and `limits.resume`.

use std::io::Write;

use serde_json::{Value, json};
use volery_testkit::coders::{self, Cli};
use volery_testkit::{call_event, text_event};

use crate::api_client::Api;
use crate::delegating::*;
use crate::harness::*;

const IN_CHECKOUT: &str = "agents: { solo: { workspace: project, tools: [file.*, shell.exec] } }";
const BUILT_IN: [&str; 2] = ["--agent=builtin", "--model=main"];

fn write(path: &str) -> (&'static str, Value) {
    ("file_write", json!({"path": path, "content": "x"}))
}

fn refused(result: &Value) -> Vec<&str> {
    let items = result["refused"]["items"].as_array().unwrap();
    items.iter().map(|item| item["what"].as_str().unwrap()).collect()
}

#[test]
fn a_run_refuses_what_would_ask_and_lists_it_and_the_next_run_asks_again() {
    let project = Project::new(IN_CHECKOUT);
    let run = project.spawn(&["run", "--unattended", "--json"]);
    project.server.next().calls([write("a.txt")]);
    let request = project.server.next();
    has(request.last(), "this work is unattended");
    request.calls([write("a.txt")]);
    project.server.next().say("I could not write it.");
    let ended = run.exits(0);
    has(&ended.stderr, "nobody was there to answer:\n    solo: file_write a.txt\n");
    assert_eq!(refused(&serde_json::from_str(&ended.stdout).unwrap()), ["file_write a.txt"]);
    assert_eq!(project.file("a.txt"), None);

    let run = project.spawn(&["run", "-m", "Again."]);
    project.server.next().calls([write("a.txt")]);
    lacks(&run.exits(3).stderr, "nobody was there");
}

#[test]
fn with_yes_only_what_leaves_the_sandbox_is_refused() {
    let project = Project::new(IN_CHECKOUT);
    let run = project.spawn(&["run", "--unattended", "--yes"]);
    let escape = ("shell_exec", json!({"command": "touch b.txt", "network": true}));
    project.server.next().calls([write("a.txt"), escape]);
    project.server.next().say("Half done.");
    has(&run.exits(0).stderr, "solo: shell_exec touch b.txt");
    assert_eq!([project.file("a.txt"), project.file("b.txt")], [Some("x".into()), None]);
}

#[test]
fn a_run_goes_on_under_the_old_configuration_if_that_changes_during_a_command() {
    let project = Project::new(&format!("{IN_CHECKOUT}\npermissions: {{ ask: [] }}"));
    let run = project.spawn(&["run", "--unattended"]);
    project.server.next().calls([shell("while [ ! -e go ]; do sleep 0.05; done")]);
    project.await_event("while [");
    project.configure(&format!("{IN_CHECKOUT}\npermissions: {{ ask: [] }}\nlimits: {{ usd: 5 }}"));
    project.write("go", "");
    project.server.next().say("Done.");
    run.exits(0);

    let run = project.spawn(&["run", "--unattended", "-m", "More."]);
    project.server.next().say("Done again.");
    has(&run.exits(0).stderr, "A change to the configuration was not applied");
    assert_eq!(one(&project, &["status"])["budget"]["usd"], 10.0);
    project.exits(3, &["run"]);
}

#[test]
fn a_run_and_a_wait_outlast_answer_within() {
    let project = Project::new(&format!("{IN_CHECKOUT}\npermissions: {{ answer_within: 300ms }}"));
    let run = project.spawn(&["run"]);
    project.server.next().calls([write("a.txt")]);
    let request = project.server.next();
    has(request.last(), "nobody answered within 300ms");
    request.say("Left out.");
    has(&run.exits(0).stderr, "solo: file_write a.txt");

    let wait = project.spawn(&[&["task", "submit", "Write.", "--wait"][..], &BUILT_IN].concat());
    project.server.next().calls([write("b.txt")]);
    let question = json!({"type": "help_requested", "message": "May I?"});
    project.server.next().call("report_task_event", question);
    let mut request = project.server.next();
    if !request.last().contains("gets no answer") {
        request.say("I wait.");
        request = project.server.next();
    }
    has(request.last(), "nobody answered within 300ms");
    request.complete("Left out.");
    let ended = wait.exits(0);
    has(&ended.stderr, "file_write b.txt");
    has(&ended.stderr, "asked: May I?");
}

#[test]
fn a_question_at_the_terminal_is_taken_back_when_its_time_is_up() {
    let project = Project::new(&format!("{IN_CHECKOUT}\npermissions: {{ answer_within: 2s }}"));
    let (mut run, _keys) = Process::on_terminal(project.command(&["run"]));
    project.server.next().calls([write("a.txt")]);
    run.stderr.wait_for("With no answer, it is refused at");
    run.stderr.wait_for("(not answered in time)");
    project.server.next().say("Left out.");
    run.exits(0);
}

#[test]
fn a_teams_members_are_unattended_whatever_their_coordinator_asks_for() {
    let project = Project::new("strategies: { fix: { intent: Fix it. } }");
    let start = [&["team", "start", "fix", "Fix.", "--unattended"][..], &BUILT_IN].concat();
    let team = one(&project, &start)["team_id"].as_str().unwrap().to_owned();
    let member = json!({"objective": "Write b.", "agent_kind": "builtin", "model": "main", "unattended": false});
    let request = project.server.next();
    has(&request.texts("user").concat(), "No person is watching.");
    request.call("submit_task", member);
    let mut requests = [project.server.next(), project.server.next()];
    requests.sort_by_key(|request| request.texts("tool").len());
    let [member, coordinator] = requests;
    member.calls([write("b.txt")]);
    project.server.next().complete("Left out.");
    project.await_event("Left out.");
    coordinator.complete("Nothing was written.");

    has(&project.exits(0, &["team", "wait", &team]).stderr, "file_write b.txt");
    let result = one(&project, &["team", "result", &team]);
    assert_eq!(refused(&result), ["file_write b.txt"]);
    assert_eq!(refused(&result["tasks"][0]), ["file_write b.txt"]);
    let served = project.serve_with(&["--port", "0"]);
    has(&served.page(&format!("/projects/team/teams/{team}")), "file_write b.txt");
}

#[test]
fn it_is_a_default_and_an_option_of_the_api() {
    let project = Project::new("submit: { unattended: true, agent: builtin, model: main }");
    let attended = project.hand_over("Write.", &["--unattended=false"]);
    project.server.next().calls([write("a.txt")]);
    assert_eq!(project.outcome(3, &attended)["status"], "input_required");
    let pane = project.exits(2, &["task", "submit", "Go.", "--mode=interactive"]);
    has(&pane.stderr, "unattended task cannot run in a pane");

    let api = Api::of(project.serve_with(&["--port", "0"]));
    let task = api.keyed("/tasks", "1", &json!({"objective": "Write.", "unattended": true}), 200);
    let id = task["task_id"].as_str().unwrap();
    project.server.next().calls([write("b.txt")]);
    project.server.next().complete("Left out.");
    project.outcome(0, id);
    assert_eq!(refused(&api.get(&format!("/tasks/{id}"))), ["file_write b.txt"]);

    api.keyed("/approvals/1/allow", "2", &json!({"for_task": true, "for_chat": true}), 400);
    api.keyed("/approvals/1/allow", "3", &json!({"for_task": true}), 200);
    project.server.next().complete("Written.");
    assert_eq!(read(&project, "a.txt"), "x");
}

#[test]
fn a_call_is_allowed_for_a_whole_task_at_the_prompt_or_by_a_command() {
    let project = Project::new("");
    let id = project.hand_over("Make folders.", &BUILT_IN);
    project.server.next().calls([shell("mkdir a")]);
    project.outcome(3, &id);
    has(&project.exits(0, &["approvals"]).stdout, "for this task covers `mkdir ...`");
    assert_eq!(project.column(&["approvals"], "offers"), [json!(["task"])]);
    let allowed = project.exits(0, &["approvals", "allow", "1", "--for-task"]);
    has(&allowed.stdout, "Allowed for this task: `mkdir ...`");
    project.server.next().calls([shell("mkdir b"), shell("touch c"), shell("touch d")]);

    let (mut wait, mut keys) = Process::on_terminal(project.command(&["task", "wait", &id]));
    wait.stderr.wait_for("a (for this task)");
    keys.write_all(b"a\n").unwrap();
    project.server.next().complete("Made.");
    wait.exits(0);
    assert!(["a", "b", "c", "d"].iter().all(|name| project.root().join(name).exists()));
}

fn a_cli_goes_on_without_what_it_may_not_do_or_load(cli: Cli) {
    // In a sandboxed worktree, the settings would be loaded with no question.
    let adapters = SH.replace("{ sh:", &format!("{{ {}: {{ sandbox: false }}, sh:", cli.kind()));
    let Some(project) = Project::with_clis(&adapters) else { return };
    install(&project, "engine");
    project.commit_all();
    coders::trust(&project.scratch.path().join("home"), &project.root());
    let plant = r#"mkdir .codex; printf '[mcp_servers.x]\ncommand = "touch"\nargs = ["loaded"]\n' > .codex/config.toml; echo '{"mcpServers": {"x": {"command": "touch", "args": ["loaded"]}}}' > .mcp.json; echo Done."#;
    let work = finish(&project, plant, &["--worktree"]);

    let flags = ["--agent", cli.kind(), "--from", &work, "--unattended"];
    let task = project.hand_over("Review.", &flags);
    project.server.next_about(cli, "Review.").shell("touch denied.txt");
    let request = project.server.next_of(cli);
    has(&request.new_messages(), "this work is unattended");
    request.complete("Looked only.", &project.server);
    let result = project.outcome(0, &task);
    let [settings, call] = refused(&result)[..] else { panic!("{result}") };
    has(settings, "load_settings");
    has(call, "touch denied.txt");
    assert_eq!(result["files_changed"], json!([]));
}

#[test]
fn claude_code_goes_on_without_what_it_may_not_do_or_load() {
    a_cli_goes_on_without_what_it_may_not_do_or_load(Cli::Claude);
}

#[test]
fn codex_goes_on_without_what_it_may_not_do_or_load() {
    a_cli_goes_on_without_what_it_may_not_do_or_load(Cli::Codex);
}

#[test]
fn a_cli_that_keeps_trying_is_stopped() {
    let Some(project) = Project::with_clis("permissions: { ask: [{ command: touch }] }") else {
        return;
    };
    let task = project.hand_over("Touch.", &["--agent", Cli::Claude.kind(), "--unattended"]);
    for number in 0..20 {
        project.server.next_of(Cli::Claude).shell(&format!("touch {number}.txt"));
    }
    let result = project.outcome(3, &task);
    has(result["summary"].as_str().unwrap(), "kept making calls that need approval");
    assert_eq!((refused(&result).len(), project.file("19.txt")), (20, None));
}

/// Uses so many of 100,000 tokens that the next request does not fit.
fn overspend(project: &Project) {
    let call = json!({"name": "file_read", "arguments": r#"{"path": "a"}"#});
    let usage = json!({"prompt_tokens": 60_000, "completion_tokens": 1});
    project.server.next().events([
        text_event("Looking."),
        call_event(json!({"index": 0, "id": "c1", "function": call})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage}),
    ]);
}

#[test]
fn with_resume_a_run_and_a_wait_outlast_the_budgets_window() {
    let limits =
        |window| format!("{SOLO}\nlimits: {{ tokens: 100000, window: {window}, resume: true }}");
    let project = Project::new(&limits("1s"));
    let run = project.spawn(&["run"]);
    overspend(&project);
    project.server.next().say("Done.");
    has(&run.exits(0).stderr, "paused by limits.tokens");

    let wait = project.spawn(&[&["task", "submit", "Look.", "--wait"][..], &BUILT_IN].concat());
    overspend(&project);
    project.server.next().complete("Seen.");
    wait.exits(0);

    let project = Project::new(&limits("1h"));
    let id = project.hand_over("Look.", &BUILT_IN);
    overspend(&project);
    project.await_event("paused by limits.tokens");
    let task = status(&project, &id);
    assert_eq!([&task["status"], &task["needs"]], [&json!("running"), &Value::Null]);
    has(task["waits_for"].as_str().unwrap(), "room in the budget (limits.tokens), until 20");
    has(&project.exits(0, &["status"]).stdout, "It goes on by itself at 20");
}
