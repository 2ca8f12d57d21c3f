//! Every call that costs money counts: with no known price, with a stated cost, when it is cancelled,
//! and for embeddings.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use rustix::process::Signal;
use serde_json::{Value, json};
use volery_testkit::{Exchange, ModelServer, PATIENCE, call_event, text_event};

use crate::harness::*;

/// A dollar for each million tokens in, and ten for each million out.
const PRICED: &str =
    "backend: { runner: { models: { presets: { main: { price: { input: 1, output: 10 } } } } } }";

fn usage(project: &Project) -> Value {
    project.json(&["status"])[0]["usage"].clone()
}

/// Never stops calling tools, and reports `usage` each time.
fn tireless(usage: Value) -> (ModelServer, Arc<AtomicU64>) {
    let calls = Arc::new(AtomicU64::new(0));
    let count = calls.clone();
    let server = ModelServer::with(move |request| {
        let step = count.fetch_add(1, Ordering::SeqCst);
        let arguments = json!({"path": format!("{step}.txt")}).to_string();
        let function = json!({"name": "file_read", "arguments": arguments});
        request.events([
            call_event(json!({"index": 0, "id": format!("c{step}"), "function": function})),
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}),
        ]);
        None
    });
    (server, calls)
}

#[test]
fn a_vendors_new_model_behind_a_gateway_is_charged_its_dearest_rate_until_it_has_a_price() {
    let (server, calls) = tireless(json!({"prompt_tokens": 2000, "completion_tokens": 1000}));
    let team = |preset: &str| {
        format!(
            "{SOLO}\nlimits: {{ usd: 1 }}
backend: {{ runner: {{ models: {{ presets: {{ main: {{ model: claude-wren-9, {preset} }} }} }} }} }}"
        )
    };
    let project = Project::served_by(server, &team(""));
    let paused = project.exits(3, &["run"]).stderr;
    assert_eq!(
        paused.matches("charged at anthropic's dearest rate, $15.00 in").count(),
        1,
        "{paused}"
    );
    // 2000 × 15 + 1000 × 75 millionths a call.
    assert_eq!((calls.load(Ordering::SeqCst), &usage(&project)["usd"]), (9, &json!(0.945)));

    project.configure(&team("price: { input: 3, output: 15 }"));
    lacks(&project.exits(3, &["run"]).stderr, "dearest");
    assert!((10..=11).contains(&calls.load(Ordering::SeqCst)), "{calls:?}");
}

#[test]
fn a_written_usd_is_an_error_for_an_unknown_remote_server_with_no_price() {
    // Nothing is sent to it: each command is refused first, or only checks.
    let far = |price: &str| {
        format!(
            "backend: {{ runner: {{ models: {{
  providers: {{ far: {{ type: openai-compatible, base_url: 'http://models.invalid/v1' }} }},
  presets: {{ far: {{ provider: far, model: wren, {price} }}, any: {{ model_list: [main, far] }} }} }} }} }}"
        )
    };
    let project = Project::new(SOLO);
    for team in [
        "agents: { solo: { model: far } }\nlimits: { usd: 10 }",
        "agents: { solo: { model: any } }\nlimits: { usd: 2 }",
        "agents: { solo: { model: far, limits: { usd: 2 } } }",
    ] {
        project.configure(&format!("{team}\n{}", far("")));
        for command in ["check", "run"] {
            has(&project.exits(2, &[command]).stderr, "`price: {");
        }
        project.configure(&format!("{team}\n{}", far("price: { input: 0, output: 0 }")));
        project.exits(0, &["check"]);
    }
    for limits in ["{}", "{ usd: 0 }", "{ tokens: 1000 }"] {
        project.configure(&format!(
            "agents: {{ solo: {{ model: far }} }}\nlimits: {limits}\n{}",
            far("")
        ));
        project.exits(0, &["check"]);
    }
    project.configure(&format!("{SOLO}\nlimits: {{ usd: 2 }}\n{}", far("")));
    project.exits(0, &["check"]);
    let submit = ["task", "submit", "Count.", "--agent", "builtin", "--model", "far"];
    has(&project.exits(2, &submit).stderr, "`price: {");

    // The default limit binds it at an assumed price, at which this request does not fit.
    let prompt = "Count the birds. ".repeat(40_000);
    project
        .configure(&format!("agents: {{ solo: {{ model: far, prompt: {prompt} }} }}\n{}", far("")));
    let paused = project.exits(3, &["run", "--new"]).stderr;
    has(&paused, "charged at an assumed $15.00 in");
    has(&paused, "could pass limits.usd ($10.00)");
}

#[test]
fn a_stated_cost_is_booked_and_reserved_for_also_after_a_restart() {
    for preset in ["", PRICED] {
        let (server, calls) =
            tireless(json!({"prompt_tokens": 900, "completion_tokens": 10, "cost": 0.3}));
        let project =
            Project::served_by(server, &format!("{SOLO}\nlimits: {{ usd: 2 }}\n{preset}"));
        for _ in 0..2 {
            project.exits(3, &["run"]);
            assert_eq!((calls.load(Ordering::SeqCst), &usage(&project)["usd"]), (6, &json!(1.8)));
        }
    }
}

/// Sends 1,000 tokens, and returns once Volery has read them all.
fn stream_on(request: &mut Exchange) {
    request.begin([text_event(&"the ".repeat(1000))]);
    // Far more than the sockets can hold, so the client has read past the text when this is written.
    let padding = format!(":{}\n", "x".repeat(1 << 16)).repeat(256);
    assert!(request.write(padding.as_bytes()));
}

#[test]
fn output_that_had_arrived_is_booked_however_its_request_is_ended() {
    for how in ["P0", "stop", "SIGINT", "SIGTERM", "cut"] {
        let project = Project::new(&format!("{SOLO}\n{PRICED}"));
        let mut run = project.spawn(&["run"]);
        let mut request = project.server.next();
        stream_on(&mut request);
        match how {
            "P0" => drop(project.exits(0, &["send", "solo", "Stop.", "--priority", "P0"])),
            "stop" => drop(project.exits(0, &["stop"])),
            "SIGINT" => run.signal(Signal::INT),
            "SIGTERM" => run.signal(Signal::TERM),
            _ => drop(request),
        }
        let more = if matches!(how, "P0" | "cut") { 10 } else { 0 };
        if more > 0 {
            project.server.next().say("Done.");
        }
        run.stderr.whole();
        let booked = usage(&project);
        assert_eq!(booked["output"], 1000 + more, "{how}");
        assert!(booked["usd"].as_f64() > Some(0.01), "{how}: {booked}");
    }
}

#[test]
fn a_cancelled_tasks_output_is_its_own_and_a_killed_request_is_booked_at_its_cap() {
    let project = Project::new(&format!("{SOLO}\n{PRICED}"));
    let task = project.hand_over("Count.", &["--agent", "builtin"]);
    let mut request = project.server.next();
    stream_on(&mut request);
    project.exits(0, &["task", "cancel", &task]);
    assert_eq!(project.json(&["task", "status", &task])[0]["usage"]["output"], 1000);

    let project = Project::new(&format!("{SOLO}\n{PRICED}"));
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    run.kill();
    project.exits(0, &["stop"]);
    assert_eq!(usage(&project)["output"], request.body["max_tokens"]);
}

#[test]
fn a_reply_that_is_withheld_is_booked_as_its_provider_counted_it() {
    let project = Project::new(&format!("{SOLO}\n{PRICED}"));
    let run = project.spawn(&["run"]);
    let counted = json!({"prompt_tokens": 700, "completion_tokens": 9000, "cost": 0.25});
    let choice = json!({"delta": {}, "finish_reason": "content_filter"});
    project.server.next().events([json!({"choices": [choice], "usage": counted})]);
    run.exits(1);
    assert_eq!([&usage(&project)["output"], &usage(&project)["usd"]], [&json!(9000), &json!(0.25)]);
}

#[test]
fn a_conversation_is_summarised_before_its_models_price_steps_up() {
    for (setting, is_summarised) in [("", true), ("summarize_at: 90%", false)] {
        let project = Project::new(&format!(
            "agents: {{ solo: {{ model: mock/claude-haiku-5-5, tools: [file.write], {setting} }} }}"
        ));
        let _run = project.spawn(&["run"]);
        for (step, input) in [1000, 45_000, 90_000].into_iter().enumerate() {
            let arguments =
                json!({"path": format!("{step}.txt"), "content": "wren ".repeat(24_000)});
            let function = json!({"name": "file_write", "arguments": arguments.to_string()});
            let counted = json!({"prompt_tokens": input, "completion_tokens": 10});
            let request = project.server.next();
            assert!(!request.tool_names().is_empty());
            request.events([
                call_event(json!({"index": 0, "id": format!("c{step}"), "function": function})),
                json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": counted}),
            ]);
        }
        assert_eq!(project.server.next().tool_names().is_empty(), is_summarised);
    }
}

/// Each note is one request, which costs a dollar for each thousand tokens.
fn with_embeddings(limits: &str) -> (Project, ModelServer, mpsc::Receiver<Exchange>) {
    let (sender, requests) = mpsc::channel();
    let server = ModelServer::with(move |request| sender.send(request).err().map(|lost| lost.0));
    let project = Project::new("");
    project.configure(&embedding_team(&server, limits));
    project.write(".volery/tools/kb.yaml", "corpus_dir: notes\nmodel: embed\nbatch_size: 1");
    for bird in ["wren", "owl", "heron"] {
        project.write(&format!("notes/{bird}.md"), &format!("The {bird} eats. ").repeat(30));
    }
    (project, server, requests)
}

fn embedding_team(server: &ModelServer, limits: &str) -> String {
    format!(
        "agents: {{ solo: {{ tools: [kb_search, kb_index] }} }}\nlimits: {limits}
backend: {{ runner: {{ models: {{
  providers: {{ embedder: {{ type: openai-compatible, base_url: '{}' }} }},
  presets: {{ embed: {{ provider: embedder, model: small, kind: embedding, price: {{ input: 1000, output: 0 }} }} }} }} }} }}",
        server.url()
    )
}

fn embed(requests: &mpsc::Receiver<Exchange>, tokens: u64) {
    let answer = json!({"data": [{"embedding": [1, 0]}], "usage": {"prompt_tokens": tokens}});
    requests.recv_timeout(PATIENCE).unwrap().status(200, "", &answer.to_string());
}

#[test]
fn indexing_by_command_stops_at_the_limit_and_goes_on_once_it_is_raised() {
    let (project, server, requests) = with_embeddings("{ usd: 1 }");
    let index = project.spawn(&["kb", "index"]);
    embed(&requests, 400);
    embed(&requests, 400);
    has(&index.exits(3).stderr, "could pass limits.usd");
    assert_eq!(project.json(&["status"])[0]["budget"]["spent"]["usd"], 0.8);
    has(&project.exits(0, &["status"]).stdout, "(you)");
    let found = project.exits(0, &["kb", "search", &"owl ".repeat(100)]);
    has(&found.stdout, "notes/owl.md");
    has(&found.stderr, "only the text was searched");

    project.configure(&embedding_team(&server, "{ usd: 2 }"));
    let index = project.spawn(&["kb", "index"]);
    requests.recv_timeout(PATIENCE).unwrap().status(429, "", "{}");
    embed(&requests, 400);
    has(&index.exits(0).stdout, "Passages embedded: 1");
    assert_eq!(usage(&project)["usd"], 1.2);
}

#[test]
fn an_agents_embeddings_are_booked_to_it_also_when_its_call_is_cancelled() {
    let (project, _server, requests) = with_embeddings("{ usd: 1 }");
    let run = project.spawn(&["run"]);
    project.server.next().call("kb_index", json!({}));
    embed(&requests, 400);
    embed(&requests, 400);
    let request = project.server.next();
    has(request.last(), "could pass limits.usd");
    request.call("kb_search", json!({"query": "wren"}));
    let _unanswered = requests.recv_timeout(PATIENCE).unwrap();
    project.exits(0, &["send", "solo", "Stop.", "--priority", "P0"]);
    let request = project.server.next();
    let own = &project.json(&["status"])[0]["agents"][0]["usage_by_model"]["embed"];
    assert_eq!(own["usd"], 0.804);
    request.say("Done.");
    run.exits(0);
}
