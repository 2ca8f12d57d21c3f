use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use rustix::net::{AddressFamily, SocketType};
use serde_json::json;
use volery_testkit::{finish_event, text_event};

use crate::harness::*;

fn with_provider(settings: &str) -> Project {
    Project::new(&format!(
        "{SOLO}\nbackend: {{ runner: {{ models: {{ providers: {{ mock: {{ {settings} }} }} }} }} }}"
    ))
}

#[test]
fn every_setting_reaches_the_wire() {
    let mut project = Project::new(&format!(
        "{SOLO}
backend:
  runner:
    models:
      providers:
        mock:
          headers: {{ X-Team: '${{TEAM_HEADER}}', X-Layer: provider }}
          options: {{ seed: 7, user: provider, stream_options: null }}
      presets:
        main:
          {{ apiModel: wren-2, reasoningEffort: off, temperature: 0.2, topP: 0.9, topK: 40, maxOutputTokens: 800,
            toolChoice: required, providerOptions: {{ user: preset }}, headers: {{ x-layer: preset }} }}"
    ));
    project.env.push(("TEAM_HEADER", "header-secret-42".into()));
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let mut body = request.body.as_object().unwrap().clone();
    body.retain(|key, _| key != "messages" && key != "tools");
    let expected = json!({
        "model": "wren-2", "stream": true, "reasoning_effort": "off", "temperature": 0.2, "top_p": 0.9, "top_k": 40,
        "max_tokens": 800, "tool_choice": "required", "seed": 7, "user": "preset",
    });
    assert_eq!(serde_json::Value::Object(body), expected);
    assert_eq!(
        [&request.headers["x-team"], &request.headers["x-layer"]],
        ["header-secret-42", "preset"]
    );
    request.say("Done.");
    run.exits(0);
    lacks(&project.stored(), "header-secret-42");
}

#[test]
fn a_missing_key_is_one_message_and_running_again_picks_up_the_work() {
    let mut project = Project::new("agents: { w: { count: 3 } }");
    let key = project.env.pop().unwrap();
    let ended = project.exits(1, &["run", "-m", "Hello?"]);
    assert_eq!(
        ended.stderr.split_once("to w-1: Hello?\n").unwrap().1,
        "error: provider `mock` has no key: the environment variable MODEL_KEY is not set\n"
    );

    project.env.push(key);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.last(), "Hello?");
    request.say("Hello.");
    assert_eq!(run.exits(0).stdout, "Hello.\n");
}

#[test]
fn an_unreachable_server_is_one_message_and_running_again_picks_up_the_work() {
    // Bound and not listening: the port is this test's, and refuses connections.
    let closed = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&closed, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = SocketAddr::try_from(rustix::net::getsockname(&closed).unwrap()).unwrap();

    let mut project = Project::new("agents: { w: { count: 2 } }");
    project.env.push(("MODEL_URL", format!("http://{address}/v1")));
    let ended = project.exits(1, &["run", "-m", "Hello?", "--to", "#project"]);
    assert_eq!(
        ended
            .stderr
            .matches(&format!("provider `mock` cannot be reached at http://{address}"))
            .count(),
        1,
        "{}",
        ended.stderr
    );
    assert_eq!(ended.stdout, "");

    project.env.pop();
    let run = project.spawn(&["run"]);
    for agent in ["w-1", "w-2"] {
        let request = project.server.next_from(agent);
        assert_eq!(request.new_messages().concat().matches("Hello?").count(), 1);
        request.say("Hello.");
    }
    has(&run.exits(0).stdout, "w-2: Hello.");
}

#[test]
fn a_server_that_has_answered_and_then_goes_away_is_waited_for() {
    let mut project = Project::new(SOLO);
    let mut run = project.spawn(&["run"]);
    let request = project.server.next();
    project.server = volery_testkit::ModelServer::start();
    request.call("file_read", json!({"path": "."}));
    run.stderr.wait_for("retries in");
    run.stderr.wait_for("cannot be reached");
    assert_eq!(project.column(&["status"], "outlook"), ["waiting"]);
}

#[test]
fn a_rejected_key_stops_at_once_and_is_never_shown_or_stored() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().status(
        401,
        "",
        &json!({"error": {"message": format!("Incorrect API key: {KEY}")}}).to_string(),
    );
    let ended = run.exits(1);
    has(&ended.stderr, "401 Unauthorized: Incorrect API key");
    lacks(&(ended.stderr + &project.stored()), KEY);
}

#[test]
fn a_stalled_stream_is_dropped_and_the_same_request_is_sent_again() {
    let project = with_provider("chunkTimeoutMs: 200");
    let mut run = project.spawn(&["run"]);
    let mut stalled = project.server.next();
    let first = stalled.body.clone();
    stalled.begin([text_event("Half an ans")]);
    stalled.wait_for_hangup();
    run.stderr.wait_for("sent nothing within chunk_timeout_ms (200 ms)");
    assert_eq!(project.server.next().body, first);
}

#[test]
fn timeout_ms_ends_a_stream_that_is_still_alive() {
    let project = with_provider("timeoutMs: 300, chunkTimeoutMs: false");
    let mut run = project.spawn(&["run"]);
    let mut endless = project.server.next();
    endless.begin([]);
    while endless.write(b": still here\n\n") {
        std::thread::yield_now();
    }
    run.stderr.wait_for("did not finish within timeout_ms (300 ms)");
}

#[test]
fn a_cut_stream_is_never_an_answer() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().begin([text_event("The answer is 4")]);
    project.server.next().say("The answer is 42.");
    assert_eq!(run.exits(0).stdout, "The answer is 42.\n");
    let usage = &project.json(&["status"])[0]["usage"];
    assert_eq!(
        [&usage["estimated"], &usage["output"]],
        [&json!(true), &json!(14)],
        "what had arrived is booked"
    );
}

#[test]
fn the_same_command_after_a_missing_key_does_not_send_its_message_twice() {
    let mut project = Project::new(SOLO);
    let key = project.env.pop().unwrap();
    project.exits(1, &["run", "-m", "Pay the invoice."]);
    project.env.push(key);
    for times in [1, 2] {
        let run = project.spawn(&["run", "-m", "Pay the invoice."]);
        let request = project.server.next();
        assert_eq!(request.texts("user").concat().matches("Pay the invoice.").count(), times);
        request.say("Paid.");
        run.exits(0);
    }
}

#[test]
fn a_reply_that_the_default_cap_cut_off_is_asked_for_again_with_twice_the_cap() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    assert_eq!(request.body["max_tokens"], 16_384);
    request.events([text_event("Do NOT"), finish_event("length")]);
    let request = project.server.next();
    assert_eq!(request.body["max_tokens"], 32_768);
    has(request.last(), "cut off");
    request.say("Do NOT feed the herons.");
    assert_eq!(run.exits(0).stdout, "Do NOT feed the herons.\n");
}

#[test]
fn an_answer_that_a_written_cap_keeps_cutting_off_is_shown_as_such_and_fails() {
    let project = Project::new(&format!(
        "{SOLO}\nbackend: {{ runner: {{ models: {{ presets: {{ main: {{ maxOutputTokens: 2 }} }} }} }} }}"
    ));
    let run = project.spawn(&["run"]);
    for _ in 0..4 {
        project.server.next().events([text_event("Do NOT"), finish_event("length")]);
    }
    assert_eq!(run.exits(1).stdout, "Do NOT\n[cut off by the model's output limit]\n");
}
