//! Budgets and loop guards.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use volery_testkit::{Exchange, ModelServer, call_event, text_event};

use crate::harness::*;

/// A dollar for each million tokens in, and ten for each million out.
const PRICED: &str = "backend: { runner: { models: { presets: { main: { price: { input: 1, cachedInput: 0.1, output: 10 } } } } } }";

fn finish(usage: Value) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
}

/// Takes three steps, and bills each as heavily as an honest provider could.
fn spendthrift(request: Exchange, micro_dollars: &AtomicU64) {
    let text: usize = request
        .messages()
        .iter()
        .filter_map(|message| message["content"].as_str())
        .map(str::len)
        .sum();
    let (input, output) = (text as u64, request.body["max_tokens"].as_u64().unwrap());
    micro_dollars.fetch_add(input + 10 * output, Ordering::SeqCst);
    let step = request.texts("tool").len();
    let arguments = json!({"path": format!("{step}.txt")}).to_string();
    let said = match step {
        3 => text_event("finished"),
        _ => call_event(
            json!({"index": 0, "id": format!("c{step}"), "function": {"name": "file_read", "arguments": arguments}}),
        ),
    };
    request.events([said, finish(json!({"prompt_tokens": input, "completion_tokens": output}))]);
}

#[test]
fn pitfall_18_twenty_agents_stop_within_a_small_budget_and_finish_once_it_is_raised() {
    let billed = Arc::new(AtomicU64::new(0));
    let meter = billed.clone();
    let server = ModelServer::with(move |request| {
        spendthrift(request, &meter);
        None
    });
    let team = |usd: f64| {
        format!(
            "agents: {{ w: {{ count: 20, tools: [file.read] }} }}\nlimits: {{ usd: {usd} }}\n{PRICED}"
        )
    };
    let project = Project::served_by(server, &team(2.0));
    let paused = project.exits(3, &["run", "-m", "Go.", "--to", "#project"]);
    has(&paused.stderr, "could pass limits.usd ($2.00)");
    let spent = billed.load(Ordering::SeqCst);
    assert!((1_950_000..=2_000_000).contains(&spent), "{spent} millionths of a dollar");
    assert_eq!(project.json(&["status"])[0]["usage"]["usd"], spent as f64 / 1e6);
    project.exits(3, &["run"]);
    assert_eq!(billed.load(Ordering::SeqCst), spent, "running again does not lift the limit");

    project.configure(&team(20.0));
    assert_eq!(project.exits(0, &["run"]).stdout.matches("finished").count(), 20);
    assert_eq!(
        project.column(&["activations"], "replies"),
        [4; 20],
        "no step was lost or repeated"
    );
}

#[test]
fn run_and_status_show_spend_by_agent_and_model_with_cached_tokens_apart() {
    let project = Project::new(&format!("{SOLO}\n{PRICED}"));
    let run = project.spawn(&["run"]);
    let usage = json!({"prompt_tokens": 30_000, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 20_000}});
    project.server.next().events([text_event("Done."), finish(usage)]);
    let table =
        "AGENT  MODEL  INPUT  CACHED  OUTPUT  COST\nsolo   main   30.0k  20.0k   500     $0.0170";
    has(&run.exits(0).stderr, table);
    let status = project.exits(0, &["status"]).stdout;
    has(&status, table);
    has(&status, "$0.0170 of $10.00 and 0 of 20.00M unpriced tokens in the last 24h");
}

#[test]
fn an_agents_own_limit_names_its_key() {
    let project = Project::new("agents: { solo: { limits: { tokens: 100 } } }");
    has(&project.exits(3, &["run"]).stderr, "could pass agents.solo.limits.tokens (100)");
    assert_eq!(
        project.json(&["status"])[0]["limits_reached"][0]["key"],
        "agents.solo.limits.tokens"
    );
    assert_eq!(project.server.unanswered(), 0);
}

#[test]
fn pitfall_16_a_ring_that_only_thanks_itself_is_told_and_then_pauses() {
    let warned = Arc::new(AtomicU64::new(0));
    let count = warned.clone();
    let server = ModelServer::with(move |request| {
        count.fetch_add(
            request.last().contains("nobody in it has made progress").into(),
            Ordering::SeqCst,
        );
        let next = format!(
            "w-{}",
            request.agent().trim_start_matches("w-").parse::<u32>().unwrap() % 3 + 1
        );
        let thanks = format!("Thanks, for time number {}!", request.messages().len());
        request.calls([send(&next, &thanks), wait()]);
        None
    });
    let project = Project::served_by(
        server,
        "agents: { w: { count: 3, tools: [messages.send, coordination.*] } }",
    );
    has(&project.exits(3, &["run"]).stderr, "makes no progress: limits.hops_without_progress (40)");
    assert_eq!((project.json(&["messages"]).len(), warned.load(Ordering::SeqCst)), (41, 10));
}

#[test]
fn an_agent_that_repeats_a_call_is_told_and_then_pauses() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    for times in 0..5 {
        let request = project.server.next();
        assert_eq!(request.last().contains("the same call with the same result"), times == 4);
        request.calls([shell("false")]);
    }
    has(&run.exits(3).stderr, "limits.repeated_calls (5)");

    let run = project.spawn(&["run"]);
    project.server.next().say("I am stuck.");
    assert_eq!(run.exits(0).stdout, "I am stuck.\n");
}

#[test]
fn usage_that_is_reported_as_zero_is_estimated() {
    let project = Project::new(&format!("{SOLO}\n{PRICED}"));
    let run = project.spawn(&["run"]);
    project
        .server
        .next()
        .events([text_event("Done."), finish(json!({"prompt_tokens": 0, "completion_tokens": 0}))]);
    run.exits(0);
    assert!(project.json(&["status"])[0]["usage"]["usd"].as_f64() > Some(0.0));
}
