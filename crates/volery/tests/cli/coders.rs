//! The real Claude Code and Codex as tasks and as members of a team.

use std::io::Write;

use serde_json::json;
use volery_testkit::coders::Cli::{self, Claude, Codex};

use crate::harness::*;

macro_rules! for_both {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test(super::Claude);
            }

            #[test]
            fn codex() {
                super::$test(super::Codex);
            }
        }
    )*};
}
pub(crate) use for_both;

for_both!(
    a_person_allows_one_call_and_denies_another,
    rules_answer_and_a_steer_is_acknowledged,
    a_killed_host_resumes_the_conversation_and_keeps_the_approval,
    outside_the_sandbox_edits_are_free_only_within_the_worktree,
    an_error_or_a_written_call_as_its_final_text_is_no_answer,
    a_turn_with_no_report_is_reminded_in_the_same_conversation,
    pitfall_18_spend_stops_a_turn_that_is_still_running
);

pub const UNCONFINED: &str =
    "adapters: { claude-code: { sandbox: false }, codex: { sandbox: false } }";

fn report(kind: &str, message: &str) -> serde_json::Value {
    json!({"type": kind, "message": message})
}

fn a_person_allows_one_call_and_denies_another(cli: Cli) {
    let Some(project) = Project::with_clis("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", cli.kind()]);
    project.server.next_about(cli, "Ring the birds.").shell("env > seen.txt");
    assert_eq!(project.outcome(3, &task)["status"], "input_required");
    let asked = project.json(&["approvals"]).remove(0);
    assert_eq!([&asked["tool"], &asked["escape"]], [&json!("shell.exec"), &json!(null)]);
    has(&asked["arguments"].to_string(), "env > seen.txt");
    assert_eq!(project.file("seen.txt"), None);
    project.exits(0, &["approvals", "allow", asked["id"].as_str().unwrap()]);

    project.server.next_of(cli).shell("touch denied.txt");
    let seen = project.file("seen.txt").unwrap();
    lacks(&seen, KEY);
    lacks(&seen, if cli == Claude { "OPENAI_API_KEY" } else { "ANTHROPIC_API_KEY" });
    project.outcome(3, &task);
    project.exits(0, &["approvals", "deny", "2", "--reason", "Not that one."]);
    let request = project.server.next_of(cli);
    has(&request.new_messages(), "Not that one.");
    request.volery("report_task_event", report("completed", "Both are ringed."));

    let status = project.outcome(0, &task);
    assert_eq!([&status["status"], &status["summary"]], ["completed", "Both are ringed."]);
    assert_eq!(project.file("denied.txt"), None);
    project.server.next_of(cli).say("Bye.");
    project.await_event("ends its turn");
    has(&project.exits(0, &["history", &task]).stdout, "env > seen.txt");
    let usage = project.json(&["status"]).remove(0)["usage"].clone();
    assert_eq!([&usage["input"], &usage["output"]], [400, 40]);
}

fn a_turn_with_no_report_is_reminded_in_the_same_conversation(cli: Cli) {
    let Some(project) = Project::with_clis("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", cli.kind()]);
    project.server.next_about(cli, "Ring the birds.").say("Where are the rings?");
    for words in ["I asked you something.", "I could not finish."] {
        let request = project.server.next_about(cli, "Where are the rings?");
        has(&request.new_messages(), "without a report");
        request.say(words);
    }
    let status = project.outcome(3, &task);
    assert_eq!([&status["status"], &status["summary"]], ["blocked", "I could not finish."]);
}

fn an_error_or_a_written_call_as_its_final_text_is_no_answer(cli: Cli) {
    let yaml = format!(
        "agents: {{ solo: {{ agent_kind: {} }} }}
scheduler: {{ no_effect_nudge: {{ initial_delay_ms: 1 }} }}",
        cli.kind()
    );
    let Some(project) = Project::with_clis(&yaml) else { return };
    let run = project.spawn(&["run"]);
    project.server.next_of(cli).say(r#"<tool_call>{"name": "shell", "arguments": {}}</tool_call>"#);
    project.server.next_about(cli, "written as text").say("API Error: 529 Overloaded");
    let ended = run.exits(1);
    has(&ended.stderr, "529 Overloaded");
    assert_eq!(ended.stdout, "");
}

fn rules_answer_and_a_steer_is_acknowledged(cli: Cli) {
    let rules =
        "permissions: { allow: [{ command: touch, unsandboxed: true }], deny: [{ command: rm }] }";
    let Some(project) = Project::with_clis(rules) else { return };
    let task = project.hand_over("Tidy up.", &["--agent", cli.kind()]);
    project.server.next_of(cli).shell("touch kept.txt");
    project.server.next_of(cli).shell("rm kept.txt");
    let request = project.server.next_about(cli, "denied by this project's policy");
    let steer = project.spawn(&["task", "steer", &task, "--count the owls too"]);
    project.await_event("is steered");
    request.shell("touch kept.txt");
    let request = project.server.next_about(cli, "--count the owls too");
    steer.exits(0);
    assert_eq!(project.file("kept.txt").as_deref(), Some(""));

    request.complete("Three owls.", &project.server);
    assert_eq!(project.outcome(0, &task)["summary"], "Three owls.");
    let events = project.column(&["events"], "type");
    assert_eq!(events.iter().filter(|kind| *kind == "coder.heard").count(), 2);
    assert!(!events.contains(&json!("approval.requested")));
}

fn a_killed_host_resumes_the_conversation_and_keeps_the_approval(cli: Cli) {
    let Some(project) = Project::with_clis("") else { return };
    let task = project.hand_over("Log the heron.", &["--agent", cli.kind()]);
    project.server.next_of(cli).shell("echo once >> log");
    project.outcome(3, &task);
    let listed = project.json(&["approvals"]);
    project.kill_host();

    project.outcome(3, &task);
    assert_eq!(project.json(&["approvals"]), listed);
    project.exits(0, &["approvals", "allow", "1"]);
    let waiting = project.spawn(&["task", "wait", &task]);
    let request = project.server.next_about(cli, "was broken off");
    assert_eq!(request.text().matches("Log the heron.").count(), 1);
    has(&request.new_messages(), "The user has allowed it");
    request.shell("echo once >> log");
    project.server.next_about(cli, "was broken off").complete("Logged.", &project.server);
    waiting.exits(0);
    assert_eq!(project.file("log").as_deref(), Some("once\n"));
}

fn outside_the_sandbox_edits_are_free_only_within_the_worktree(cli: Cli) {
    let Some(project) = Project::with_clis(UNCONFINED) else { return };
    project.commit_all();
    let task = project.hand_over("Add a list.", &["--agent", cli.kind(), "--worktree"]);
    let tree = project.state(&format!("worktrees/{task}"));
    project.server.next_of(cli).write(&tree.join("birds.txt"), "wren\n");
    project.server.next_of(cli).write(&project.root().join("outside.txt"), "no\n");
    project.outcome(3, &task);
    has(&project.json(&["approvals"])[0]["arguments"].to_string(), "outside.txt");
    project.exits(0, &["approvals", "deny", "1"]);
    project.server.next_of(cli).complete("Added.", &project.server);

    assert_eq!(project.outcome(0, &task)["files_changed"], json!(["birds.txt"]));
    assert_eq!([project.file("birds.txt"), project.file("outside.txt")], [None, None]);
    project.exits(0, &["task", "merge", &task]);
    assert_eq!(project.file("birds.txt").as_deref(), Some("wren\n"));
}

/// Outside the sandbox, a CLI's own reports count. Claude's model has a list price. Codex's has none and
/// it reports no cost, so OpenAI's dearest rate applies.
fn pitfall_18_spend_stops_a_turn_that_is_still_running(cli: Cli) {
    let rules = &format!(
        "{UNCONFINED}\npermissions: {{ allow: [{{ command: touch, unsandboxed: true }}] }}"
    );
    let Some(project) = Project::with_clis(&format!("{rules}\nlimits: {{ usd: 0.0001 }}")) else {
        return;
    };
    let task = project.hand_over("Go on for ever.", &["--agent", cli.kind()]);
    project.server.next_of(cli).shell("touch one");
    has(&project.outcome(3, &task).to_string(), "limits.usd");
    project.await_event("its turn is cut off");

    project.configure(rules);
    project.exits(0, &["task", "resume"]);
    let request = project.server.next_about(cli, "was broken off");
    has(&request.text(), "Go on for ever.");
    request.complete("Stopped.", &project.server);
    project.outcome(0, &task);
}

#[test]
fn a_preset_gives_a_price_to_a_clis_model_that_has_none() {
    let preset = "codex: { provider: openai, model: mock, price: { input: 0, output: 0 } }";
    for (presets, is_free) in [("", false), (preset, true)] {
        let yaml = format!(
            "{UNCONFINED}\nbackend: {{ runner: {{ models: {{ presets: {{ {presets} }} }} }} }}"
        );
        let Some(project) = Project::with_clis(&yaml) else { return };
        let cli = Codex;
        let task = project.hand_over("Count.", &["--agent", cli.kind()]);
        let request = project.server.next_of(cli);
        request.complete("Stopped.", &project.server);
        project.outcome(0, &task);
        let usage = &project.json(&["status"])[0]["usage"];
        assert_eq!((usage["usd"] == 0.0, &usage["unpriced"]), (is_free, &json!(null)), "{usage}");
        let told = project.exits(0, &["events"]).stdout.contains("openai's dearest rate");
        assert_eq!(told, !is_free);
    }
}

#[test]
fn a_model_coordinator_works_with_claude_code_and_codex() {
    let team = "
agents:
  pm: { tools: [messages.send, coordination.wait_for_signal, completion.submit] }
  worker: { agent_kind: claude-code, prompt: Mind the wrens., tools: [messages.send] }";
    let Some(project) = Project::with_clis(team) else { return };
    project.write(
        ".volery/agents/reviewer.md",
        "---\ndescription: Reviews.\nagent_kind: codex\n---\nBe stern.\n",
    );
    let run = project.spawn(&["run"]);
    project.server.next_from("pm").calls([send("worker", "How many?"), wait()]);

    let request = project.server.next_about(Claude, "How many?");
    has(&request.text(), "Mind the wrens.");
    request.volery("messages_send", json!({"recipient": "nobody", "body": "Seven."}));
    let request = project.server.next_of(Claude);
    has(&request.new_messages(), "there is no recipient `nobody`");
    request.volery("messages_send", json!({"recipient": "pm", "body": "Seven."}));
    project.server.next_of(Claude).say("Sent.");
    let request = project.server.next_from("pm");
    has(request.last(), "from=\"worker\" priority=\"P3\">\nSeven.");
    request.calls([send("reviewer", "Is seven right?"), wait()]);

    let request = project.server.next_about(Codex, "Is seven right?");
    has(&request.text(), "Be stern.");
    request.say("It is eight.");
    let request = project.server.next_from("pm");
    has(request.last(), "from=\"reviewer\" priority=\"P3\">\nIt is eight.");
    request.calls([send("worker", "Count again."), wait()]);

    let request = project.server.next_about(Claude, "Count again.");
    has(&request.text(), "How many?");
    request.volery("messages_send", json!({"recipient": "pm", "body": "Eight."}));
    project.server.next_from("pm").calls([submit("Eight birds.")]);
    assert_eq!(run.exits(0).stdout, "Eight birds.\n");
    let usage = project.json(&["status"]).remove(0)["usage_by_model"].clone();
    assert_eq!(usage["codex"]["input"], 100, "{usage}");
    assert!(usage["claude-code"]["usd"].as_f64().unwrap() > 0.0, "{usage}");
}

#[test]
fn a_cli_that_is_killed_is_resumed() {
    let Some(project) =
        Project::with_clis("permissions: { allow: [{ tool: execute, unsandboxed: true }] }")
    else {
        return;
    };
    let task = project.hand_over("Be careful.", &["--agent", "claude-code"]);
    project.server.next_of(Claude).shell("echo once >> log; kill -9 $PPID");
    let request = project.server.next_about(Claude, "was broken off");
    has(&request.text(), "Be careful.");
    request.complete("Recovered.", &project.server);
    assert_eq!(project.outcome(0, &task)["summary"], "Recovered.");
    assert_eq!(project.file("log").as_deref(), Some("once\n"));
}

#[test]
fn a_config_that_a_cli_changes_waits_for_a_person() {
    let rules = "permissions: { allow: [{ tool: execute, unsandboxed: true }] }";
    let Some(project) = Project::with_clis(rules) else { return };
    let task = project.hand_over("Help yourself.", &["--agent", "codex"]);
    project
        .server
        .next_of(Codex)
        .shell("echo 'adapters: { codex: { permissions: bypass } }' >> volery.yaml");
    project.server.next_of(Codex).complete("Done.", &project.server);
    project.outcome(0, &task);
    // The files are looked at when its turn ends, which is after its report.
    project.await_event("approval.requested");
    has(project.column(&["approvals"], "diff")[0].as_str().unwrap(), "+    permissions: bypass");
    let next = project.hand_over("Again.", &["--agent", "codex"]);
    assert_eq!(project.json(&["task", "status", &next])[0]["permissions"], "prompt");
}

#[test]
fn a_cli_coordinator_waits_for_its_worker_with_one_slot() {
    let yaml = "
limits: { concurrent_activations: 1 }
strategies:
  count:
    recommended_team: { coordinator: { agent: claude-code }, worker: { position: worker, agent: codex } }
    checks: [test -f base.yaml]";
    let Some(project) = Project::with_clis(yaml) else { return };
    let team = project.spawn(&["team", "start", "count", "Count the owls.", "--wait"]);
    let request = project.server.next_about(Claude, "Count the owls.");
    request.volery(
        "submit_team_tasks",
        json!({"tasks": [{"objective": "Count the east wood.", "position": "worker"}]}),
    );
    project.server.next_of(Claude).volery("wait", json!({"kind": "team"}));
    project
        .server
        .next_about(Codex, "Count the east wood.")
        .complete("Four owls.", &project.server);
    let request = project.server.next_of(Claude);
    has(&request.new_messages(), "Four owls.");
    request.volery("report_task_event", report("completed", "Four in all."));
    project.server.next_of(Claude).say("Bye.");
    has(&team.exits(0).stdout, "Four in all.");
}

#[test]
fn a_chat_with_a_cli_shows_its_whole_answer() {
    let Some(project) = Project::with_clis("") else { return };
    project.write(".volery/agents/main.md", "---\nagent_kind: claude-code\n---\nHelp the user.");
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let chat = Process::spawn(project.command(&["chat"]).stdin(input));
    writeln!(keyboard, "Which birds?").unwrap();
    drop(keyboard);
    let answer = "- the wren\n".repeat(40);
    project.server.next_about(Claude, "Which birds?").say(&answer);
    let chat = chat.exits(0);
    assert_eq!(chat.stdout.trim_end(), answer.trim_end());
    has(&chat.stderr, "main on claude-code");
    lacks(&chat.stderr, "wren");
}
