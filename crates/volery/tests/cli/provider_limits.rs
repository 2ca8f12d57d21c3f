//! The real Claude Code and Codex at their plan's limit, or turned away by their provider.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use volery_testkit::coders::Cli::{self, Claude, Codex};
use volery_testkit::coders::Request;

use crate::delegating::*;
use crate::harness::*;

const HOUR: u64 = 3600;

/// Claude Code reads a plan's limit only when it is signed in with a plan.
fn subscribed(yaml: &str) -> Option<Project> {
    let mut project = Project::with_clis(yaml)?;
    project.env.retain(|(name, _)| *name != "ANTHROPIC_API_KEY");
    project.env.push(("CLAUDE_CODE_OAUTH_TOKEN", "dummy".into()));
    Some(project)
}

fn turn_away(Request(exchange): Request, headers: &str, error: serde_json::Value) {
    let body = json!({"type": "error", "error": error}).to_string();
    exchange.status(429, &format!("content-type: application/json\r\n{headers}"), &body);
}

/// Returns the time of the reset.
fn reach_plan_limit(request: Request, resets_in: u64) -> u64 {
    let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + resets_in;
    let (headers, error) = match request.0.cli().unwrap() {
        Claude => (
            format!(
                "anthropic-ratelimit-unified-status: rejected\r\n\
                 anthropic-ratelimit-unified-representative-claim: five_hour\r\n\
                 anthropic-ratelimit-unified-reset: {reset}\r\n"
            ),
            json!({"type": "rate_limit_error", "message": "Over the limit."}),
        ),
        Codex => (
            format!(
                "x-codex-primary-used-percent: 100\r\nx-codex-primary-window-minutes: 300\r\n\
                 x-codex-primary-reset-at: {reset}\r\n"
            ),
            json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset}),
        ),
    };
    turn_away(request, &headers, error);
    reset
}

fn progress(request: Request, message: &str) {
    request.volery("report_task_event", json!({"type": "progress", "message": message}));
}

fn a_task_waits_for_the_reset_across_a_kill_and_goes_on(cli: Cli) {
    let Some(project) = subscribed("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", cli.kind()]);
    progress(project.server.next_about(cli, "Ring the birds."), "One wren is ringed.");
    let reset = reach_plan_limit(project.server.next_of(cli), 2 * HOUR);
    project.await_event("waits until");
    project.kill_host();
    let waiting = status(&project, &task);
    let until = jiff::Timestamp::from_second((reset + 2).try_into().unwrap()).unwrap();
    assert_eq!(waiting["waits_until"], format!("{until:.3}"));
    assert_eq!(waiting["status"], "running");
    has(&project.exits(0, &["task", "status", &task]).stdout, "the provider of");

    project.exits(0, &["task", "resume"]);
    reach_plan_limit(project.server.next_about(cli, "One wren is ringed."), 1);
    let wait = project.spawn(&["task", "wait", &task]);
    let request = project.server.next_about(cli, "One wren is ringed.");
    assert_eq!(request.text().matches("Ring the birds.").count(), 1);
    request.complete("All are ringed.", &project.server);
    assert_eq!(wait.exits(0).stdout, "All are ringed.\n");
}

fn a_reset_beyond_max_wait_blocks_the_task_and_keeps_its_conversation(cli: Cli) {
    let Some(project) = subscribed("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", cli.kind()]);
    progress(project.server.next_about(cli, "Ring the birds."), "One wren is ringed.");
    reach_plan_limit(project.server.next_of(cli), 72 * HOUR);
    let blocked = project.outcome(3, &task);
    assert_eq!(blocked["status"], "blocked");
    has(blocked["summary"].as_str().unwrap(), "would pass limits.max_wait (6h)");

    let _steer = project.spawn(&["task", "steer", &task, "Go on."]);
    project.server.next_about(cli, "One wren is ringed.").complete("Done.", &project.server);
    project.outcome(0, &task);
}

fn a_member_that_is_rate_limited_tries_again_and_its_run_waits(cli: Cli) {
    let yaml = format!("agents: {{ solo: {{ agent_kind: {} }} }}", cli.kind());
    let Some(project) = Project::with_clis(&yaml) else { return };
    let run = project.spawn(&["run"]);
    // Each CLI gives up at once only on this form of the answer.
    let headers = if cli == Claude { "retry-after: 900\r\n" } else { "" };
    let error = json!({"type": "rate_limit_error", "message": "Too many tokens."});
    turn_away(project.server.next_of(cli), headers, error);
    project.server.next_about(cli, "Count the birds.").say("Seven.");
    let ended = run.exits(0);
    has(&ended.stderr, "waits until");
    assert_eq!(ended.stdout, "Seven.\n");
}

#[test]
fn claude_code_waits_for_the_reset_across_a_kill_and_goes_on() {
    a_task_waits_for_the_reset_across_a_kill_and_goes_on(Claude);
}

#[test]
fn codex_waits_for_the_reset_across_a_kill_and_goes_on() {
    a_task_waits_for_the_reset_across_a_kill_and_goes_on(Codex);
}

#[test]
fn claude_code_is_blocked_by_a_reset_beyond_max_wait() {
    a_reset_beyond_max_wait_blocks_the_task_and_keeps_its_conversation(Claude);
}

#[test]
fn codex_is_blocked_by_a_reset_beyond_max_wait() {
    a_reset_beyond_max_wait_blocks_the_task_and_keeps_its_conversation(Codex);
}

#[test]
fn claude_code_as_a_member_outlasts_a_rate_limit() {
    a_member_that_is_rate_limited_tries_again_and_its_run_waits(Claude);
}

#[test]
fn codex_as_a_member_outlasts_a_rate_limit() {
    a_member_that_is_rate_limited_tries_again_and_its_run_waits(Codex);
}

#[test]
fn claude_code_outlasts_an_overload_once_its_own_retries_are_used_up() {
    let yaml = "adapters: { claude-code: { env: { CLAUDE_CODE_MAX_RETRIES: '0' } } }";
    let Some(project) = Project::with_clis(yaml) else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", Claude.kind()]);
    let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}});
    project.server.next_of(Claude).0.status(529, "", &error.to_string());
    project.await_event("waits until");
    project.server.next_about(Claude, "Ring the birds.").complete("Done.", &project.server);
    project.outcome(0, &task);
}

#[test]
fn an_account_with_no_credit_is_not_waited_for() {
    let Some(project) = Project::with_clis("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", Codex.kind()]);
    let error = json!({"type": "insufficient_quota", "code": "insufficient_quota"});
    turn_away(project.server.next_of(Codex), "", error);
    has(project.outcome(1, &task)["summary"].as_str().unwrap(), "Quota exceeded");
}

#[test]
fn the_next_engine_takes_over_at_a_plans_limit() {
    let Some(project) = subscribed("") else { return };
    let task = project.hand_over("Ring the birds.", &["--agent", "claude-code,codex"]);
    reach_plan_limit(project.server.next_about(Claude, "Ring the birds."), 2 * HOUR);
    let request = project.server.next_about(Codex, "Ring the birds.");
    has(&request.text(), "its provider's limit is reached");
    request.complete("All are ringed.", &project.server);
    assert_eq!(project.outcome(0, &task)["agent_kind"], "codex");
}

#[test]
fn codex_outlasts_a_server_error_once_its_own_retries_are_used_up() {
    for status in [500, 502] {
        let Some(project) = Project::with_clis("") else { return };
        let file = project.scratch.path().join("home/.codex/config.toml");
        let settings = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, settings + "request_max_retries = 0\nstream_max_retries = 0\n")
            .unwrap();
        let task = project.hand_over("Ring the birds.", &["--agent", Codex.kind()]);
        project.server.next_of(Codex).0.status(status, "", "Something broke.");
        project.await_event("waits until");
        project.server.next_about(Codex, "Ring the birds.").complete("Done.", &project.server);
        project.outcome(0, &task);
    }
}
