//! `volery replay --config`: what a changed prompt or setting would have altered.

use serde_json::{Value, json};
use volery_testkit::coders::Cli;

use crate::delegating::*;
use crate::harness::*;
use crate::replay::{elsewhere, recorded};

/// The result for `volery.yaml` with `yaml` laid over it, in another checkout.
#[track_caller]
fn tried(project: &Project, code: i32, yaml: &str) -> Value {
    project.write("other.yaml", &format!("extends: @import(volery.yaml)\n{yaml}"));
    let args = ["replay", "run.jsonl", "--config", "other.yaml", "--json"];
    serde_json::from_str(&elsewhere(project, code, &args).stdout).unwrap()
}

/// The difference, whose diff must add a line that holds `added`.
#[track_caller]
fn adds(project: &Project, yaml: &str, added: &str) -> Value {
    let found = tried(project, 1, yaml)["difference"].take();
    let diff = found["diff"].as_str().unwrap();
    assert!(diff.lines().any(|line| line.starts_with('+') && line.contains(added)), "{diff}");
    found
}

fn requests(project: &Project, agent: &str) -> Vec<Value> {
    let events = project.json(&["events"]).into_iter();
    let own = events.filter(|it| it["type"] == "model.requested" && it["agent"] == agent);
    own.map(|event| event["seq"].clone()).collect()
}

fn preset(keys: &str) -> String {
    format!("backend: {{ runner: {{ models: {{ presets: {{ main: {{ {keys} }} }} }} }} }}")
}

#[test]
fn a_changed_prompt_or_setting_shows_the_first_request_that_it_alters() {
    let project = recorded();
    assert_eq!(tried(&project, 0, "")["config"]["changed"], json!([]));
    project.exits(0, &["replay", "--config"]);
    let worker = |keys: &str| format!("agents: {{ worker: {{ {keys} }} }}");
    for (yaml, agent, added) in [
        (worker("prompt: Count twice."), "worker", "Count twice."),
        (worker("temperature: 0.25"), "worker", "temperature: 0.25"),
        (worker("reasoning: high"), "worker", "reasoning_effort: \"high\""),
        (worker("max_tokens: 2000"), "worker", "tokens: 2000"),
        (worker("tools: [web.fetch]"), "worker", "web_fetch"),
        (worker("model: google/gemini-x"), "worker", "gemini-x"),
        ("task: Ring the birds.".into(), "pm", "Ring the birds."),
        (preset("model: heron"), "pm", "model: \"heron\""),
        (preset("provider_options: { seed: 7 }"), "pm", "seed: 7"),
    ] {
        let found = adds(&project, &yaml, added);
        assert_eq!([&found["kind"], &found["agent"]], ["request", agent]);
        assert_eq!(found["event"], requests(&project, agent)[0]);
    }
    let shown = project.exits(1, &["replay", "--config", "other.yaml"]).stdout;
    has(&shown, "The request of `pm` at event");
    has(&shown, "Changed: backend.runner.models.presets.main.provider_options");
    has(&project.exits(2, &["replay", "--config", "absent.yaml"]).stderr, "absent.yaml");
}

#[test]
fn a_change_that_alters_a_decision_first_or_nothing_is_reported_so() {
    let project = recorded();
    let asks = adds(&project, "permissions: { ask: [shell.exec] }", "approval.requested");
    assert_eq!([&asks["kind"], &asks["agent"]], ["decision", "worker"]);
    adds(&project, "limits: { tokens: 10 }", "limit.reached");

    let server = "mcp_servers: { birds: { command: touch, args: [started] } }";
    let result = tried(&project, 0, &format!("limits: {{ usd: 11 }}\n{server}"));
    assert_eq!(
        result["config"]["changed"],
        json!(["mcp_servers", "limits.usd", "limits.require_prices"])
    );
    assert_eq!(result["config"]["requests_compared"], 4);
    has(
        &project.exits(0, &["replay", "--config", "other.yaml"]).stdout,
        "no effect on the 4 requests",
    );
    assert_eq!(project.file("started"), None);
}

#[test]
fn the_change_is_tried_on_each_configuration_that_the_run_pinned() {
    let team = |prompt: &str| {
        format!(
            "agents: {{ solo: {{ prompt: {prompt}, tools: [file.read], mounts: [{{ source: data, target: /data }}] }} }}"
        )
    };
    let project = Project::new("");
    project.write("data/birds.txt", "wren");
    for prompt in ["First rules.", "Second rules."] {
        project.configure(&team(prompt));
        let run = project.spawn(&["run", "-m", prompt]);
        project.server.next().say("Done.");
        run.exits(0);
    }
    project.exits(0, &["export", "run.jsonl"]);
    assert_eq!(tried(&project, 0, "")["config"]["changed"], json!([]));
    assert_eq!(tried(&project, 0, "limits: { usd: 11 }")["config"]["requests_compared"], 2);
    let requests = requests(&project, "solo");
    assert_eq!(adds(&project, &team("First rules."), "First rules.")["event"], requests[1]);
    assert_eq!(adds(&project, &preset("top_p: 0.5"), "top_p")["event"], requests[0]);
}

#[test]
fn a_checkout_needs_neither_the_key_nor_the_url_of_the_run() {
    let provider = "{ base_url: '${MODEL_URL}', api_key: '@file:../key' }";
    let project = Project::new(&format!(
        "{SOLO}\nbackend: {{ runner: {{ models: {{ providers: {{ mock: {provider} }} }} }} }}"
    ));
    project.write("../key", "file-key-0123456789");
    let run = project.spawn(&["run"]);
    project.server.next().say("Done.");
    run.exits(0);
    project.exits(0, &["export", "run.jsonl"]);
    let config = tried(&project, 0, "")["config"].take();
    assert_eq!(config["changed"], json!([]));
    assert_eq!(config["hidden"], json!(["backend.runner.models.providers.mock.base_url"]));
    adds(&project, "task: Ring the birds.", "Ring the birds.");
}

#[test]
fn a_skill_and_a_summary_alter_the_request_that_follows_them() {
    let project = Project::new(
        "agents: { solo: { tools: [skill] } }
skills:
  ring: { description: Ringing., instructions: Hold it gently. }
  audit: { description: Auditing., instructions: Count again., context: fork }",
    );
    let run = project.spawn(&["run", "-m", &"Ring every wren. ".repeat(2000)]);
    project.server.next().call("skill", json!({"skill": "ring"}));
    project.server.next().call("skill", json!({"skill": "audit"}));
    project.server.next().say("Audited.");
    project.server.next().say("Done.");
    run.exits(0);
    project.exits(0, &["export", "run.jsonl"]);

    tried(&project, 0, "limits: { usd: 11 }");
    let loaded = adds(&project, "skills: { ring: { instructions: Be quick. } }", "Be quick.");
    assert_eq!(loaded["event"], requests(&project, "solo")[1]);
    let forked = adds(&project, "skills: { audit: { instructions: Guess. } }", "Guess.");
    assert_eq!(forked["agent"], "solo~1");
    adds(&project, "agents: { solo: { summarize_at: 1000 } }", "You write the summary");
}

#[test]
fn coding_clis_profiles_and_strategies_are_covered() {
    let project = with_engine(&format!(
        "{SH}
agents: {{ lead: {{ agent_kind: sh, prompt: Lead. }} }}
profiles: {{ counter: {{ agent_kind: sh, description: Counts., prompt: Count., model: small }} }}
submit: {{ agent: sh }}
strategies: {{ census: {{ intent: Miss no bird. }} }}"
    ));
    project.exits(0, &["run"]);
    let task = project.hand_over("Count the wrens.", &["--role", "counter"]);
    project.outcome(0, &task);
    let team = one(&project, &["team", "start", "census", "Count all."]);
    project.exits(0, &["team", "wait", team["team_id"].as_str().unwrap()]);
    project.exits(0, &["export", "run.jsonl"]);

    assert_eq!(tried(&project, 0, "limits: { usd: 11 }")["config"]["requests_compared"], 3);
    assert_eq!(adds(&project, "agents: { lead: { prompt: Follow. } }", "Follow.")["agent"], "lead");
    let profile = adds(&project, "profiles: { counter: { prompt: Guess. } }", "Guess.");
    assert_eq!(profile["agent"], format!("counter~{task}"));
    adds(&project, "profiles: { counter: { model: large } }", "sh/large");
    adds(&project, "strategies: { census: { intent: Be quick. } }", "Be quick.");
}

#[test]
fn a_first_rule_about_paths_or_commands_is_judged_on_the_recorded_arguments() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let path = project.workspace("solo").join("nest.txt");
    project.server.next().call("file_write", json!({"path": path, "content": "wren"}));
    project.server.next().calls([shell("cat nest.txt | wc -c > size")]);
    project.server.next().say("Done.");
    run.exits(0);
    project.exits(0, &["export", "run.jsonl"]);

    let deny = |rule: &str| format!("permissions: {{ deny: [{{ {rule} }}] }}");
    for rule in ["path: .env", "command: git push"] {
        assert_eq!(tried(&project, 0, &deny(rule))["config"]["requests_compared"], 3);
    }
    for rule in ["path: nest.txt", "path: size", "command: wc"] {
        let found = adds(&project, &deny(rule), "is denied by this project's policy");
        has(found["summary"].as_str().unwrap(), "the replay refuses a call");
    }
}

#[test]
fn a_first_rule_is_judged_on_a_coding_clis_requests_too() {
    let rules = "permissions: { allow: [{ tool: shell.exec, unsandboxed: true }] }";
    let Some(project) = Project::with_clis(rules) else { return };
    let task = project.hand_over("Tidy up.", &["--agent", Cli::Claude.kind()]);
    project.server.next_of(Cli::Claude).shell("touch kept.txt");
    project.server.next_of(Cli::Claude).complete("Done.", &project.server);
    project.outcome(0, &task);
    project.exits(0, &["export", "run.jsonl"]);
    tried(&project, 0, "permissions: { deny: [{ command: git push }] }");
    adds(&project, "permissions: { deny: [{ command: touch }] }", "Denied");
}

#[test]
fn leaving_the_sandbox_or_closing_the_network_is_a_difference() {
    let project = Project::new(&format!("{SOLO}\nbackend: {{ network: on }}"));
    let run = project.spawn(&["run"]);
    project.server.next().call("shell_exec", json!({"command": "true", "network": true}));
    project.server.next().say("Done.");
    run.exits(0);
    project.exits(0, &["export", "run.jsonl"]);
    adds(&project, "backend: { kind: host }", "escape: \"unsandboxed\"");
    adds(&project, "backend: { network: off }", "Commands have no network.");
}

#[test]
fn an_edit_that_is_pinned_but_that_no_request_used_is_still_a_change() {
    let project = recorded();
    project.configure(&PAIR.replace("worker: {", "worker: { prompt: Count twice.,"));
    project.exits(0, &["run"]);
    let pinned = project.column(&["events"], "type");
    assert_eq!(pinned.iter().filter(|kind| *kind == "project.configured").count(), 2);
    has(&project.exits(1, &["replay", "--config"]).stdout, "Count twice.");
    project.configure(PAIR);
    has(&project.exits(0, &["replay", "--config"]).stdout, "as it was recorded");
}
