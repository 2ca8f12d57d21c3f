//! What is reserved for a call, and what is booked.

use std::fs;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use volery_core::{Usage, Usd};

use crate::scene::*;

const PATHS: [(&str, &str); 4] = [
    ("anthropic", "/v1/messages?beta=true"),
    ("chat", "/v1/chat/completions"),
    ("gemini", "/v1beta/models/m:streamGenerateContent?alt=sse"),
    ("responses", "/v1/responses"),
];

#[test]
fn recorded_replies_pass_unchanged_and_are_booked_as_their_providers_counted() {
    let Some(corpus) = volery_testkit::shared("corpus/providers") else { return };
    let (scene, mut count) = (Scene::with_key(), 0);
    for (folder, path) in PATHS {
        for case in fs::read_dir(corpus.join(folder)).unwrap().map(|it| it.unwrap().path()) {
            let Ok(stream) = fs::read_to_string(case.join("1.response.sse")) else { continue };
            let expected = fs::read(case.join("1.expected.json")).unwrap();
            let expected: Value = serde_json::from_slice(&expected).unwrap();
            let answer = scene.post(path, &message("Hello."));
            scene.next().pieces(stream.as_bytes().chunks(97));
            assert_eq!(answer.join().unwrap().text, stream);
            let (usage, met_cap) = scene.booked();
            if expected["usage"].is_object() {
                let booked = json!({"input": usage.input, "cached_input": usage.cached_input, "output": usage.output});
                assert_eq!(
                    (&booked, &json!(met_cap)),
                    (&expected["usage"], &expected["truncated"]),
                    "{case:?}"
                );
                count += 1;
            }
        }
    }
    assert!(count > 30, "{count}");
}

#[test]
fn a_reply_that_is_not_streamed_is_booked_too() {
    let scene = Scene::with_key();
    let counts = json!({"input_tokens": 1000, "output_tokens": 100});
    let replies = [
        json!({"type": "message", "stop_reason": "end_turn", "usage": counts}),
        json!({"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}),
        json!([{"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100}}]),
        json!({"status": "completed", "usage": counts}),
    ];
    for ((_, path), reply) in PATHS.into_iter().zip(replies) {
        let answer = scene.post(path, &message("Hello."));
        answer_json(scene.next(), &reply);
        assert_eq!(answer.join().unwrap().text, reply.to_string());
        let usage = Usage { input: 1000, output: 100, usd: 0.002.into(), ..Usage::default() };
        assert_eq!(scene.booked(), (usage, false), "{path}");
    }
}

#[test]
fn a_refusal_books_nothing_and_reaches_the_cli_without_the_key() {
    let scene = Scene::with_key();
    let answer = scene.post("/v1/messages", &message("Hello."));
    let headers =
        format!("retry-after: 7\r\nanthropic-ratelimit-unified-reset: 99\r\nx-key: {KEY}\r\n");
    scene.next().status(429, &headers, &format!("{{\"error\":\"{KEY} is over its limit\"}}"));
    let Answer { status, headers, text, .. } = answer.join().unwrap();
    assert_eq!((status, &*text), (429, "{\"error\":\"[secret] is over its limit\"}"));
    let kept = ["retry-after", "anthropic-ratelimit-unified-reset", "x-key"];
    assert_eq!(kept.map(|name| &headers[name]), ["7", "99", "[secret]"]);
    assert_eq!(scene.booked().0, Usage::default());

    let answer = scene.post("/v1/messages", &message("Hello."));
    let event = format!("data: {}\n\n", json!({"type": "error", "error": {"message": KEY}}));
    scene.next().pieces(event.as_bytes().chunks(5));
    assert_eq!(answer.join().unwrap().text, event.replace(KEY, "[secret]"));
    assert_eq!(scene.booked().0, Usage::default());
}

#[test]
fn a_call_that_the_budget_refuses_is_never_sent() {
    let scene = Scene::with_key();
    scene.cap.store(0, Ordering::SeqCst);
    assert_eq!(scene.post("/v1/messages", &message("Hello.")).join().unwrap().status, 400);
    assert_eq!((scene.booked().0, scene.was_reached()), (Usage::default(), false));
}

#[test]
fn a_reply_that_breaks_off_books_what_arrived() {
    let scene = Scene::with_key();
    let answer = scene.post("/v1/messages", &message("Hello."));
    scene.next().begin([
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "x".repeat(400)}}),
    ]);
    answer.join().unwrap();
    let usage = scene.booked().0;
    assert_eq!((usage.input, usage.output, usage.estimated), (50, 100, true));
}

#[test]
fn a_lower_cap_leaves_a_valid_request_in_each_protocol() {
    let scene = Scene::with_key();
    scene.cap.store(4_000, Ordering::SeqCst);
    let thinking = |budget| json!({"type": "enabled", "budget_tokens": budget});
    let config =
        |cap, budget| json!({"maxOutputTokens": cap, "thinkingConfig": {"thinkingBudget": budget}});
    let cases = [
        (
            json!({"max_tokens": 32_000, "thinking": thinking(31_999)}),
            json!({"max_tokens": 4_000, "thinking": thinking(3_000)}),
        ),
        (json!({"max_completion_tokens": 9_000}), json!({"max_completion_tokens": 4_000})),
        (
            json!({"generationConfig": config(65_000, 8_192)}),
            json!({"generationConfig": config(4_000, 3_000)}),
        ),
        (json!({}), json!({"max_output_tokens": 4_000})),
    ];
    for ((_, path), (mut asked, mut sent)) in PATHS.into_iter().zip(cases) {
        (asked["model"], sent["model"]) = (json!("m"), json!("m"));
        assert_eq!(scene.forwarded(path, &asked), sent);
    }
}

#[test]
fn a_server_that_takes_no_cap_has_its_stream_cut_there() {
    let scene = Scene::with_key();
    scene.cap.store(2_048, Ordering::SeqCst);
    let delta = json!({"type": "response.output_text.delta", "delta": "x".repeat(10_000)});
    for is_first in [true, false] {
        let answer = scene.post("/v1/responses", &json!({"model": "m"}));
        if is_first {
            scene.next().status(400, "", "Unsupported parameter: max_output_tokens");
        }
        let mut exchange = scene.next();
        assert_eq!(exchange.body, json!({"model": "m"}));
        exchange.begin([delta.clone()]);
        assert!(answer.join().unwrap().is_cut);
        exchange.wait_for_hangup();
        let (usage, met_cap) = scene.booked();
        assert_eq!((usage.output, met_cap), (2_048, true));
    }
}

#[test]
fn only_what_is_new_in_a_conversation_is_reserved_for_by_its_bytes() {
    let scene = Scene::with_key();
    let mut request = message(&"a wren ".repeat(10_000));
    let image = format!("iVBORw0KGgo{}", "A".repeat(900_000));
    let source = json!({"type": "base64", "media_type": "image/png", "data": image});
    for next in [json!("Go on."), json!([{"type": "image", "source": source}]), Value::Null] {
        let answer = scene.post("/v1/messages", &request);
        let usage = json!({"input_tokens": 20_000, "output_tokens": 500});
        answer_json(scene.next(), &json!({"stop_reason": "end_turn", "usage": usage}));
        answer.join().unwrap();
        request["messages"].as_array_mut().unwrap().push(json!({"role": "user", "content": next}));
    }
    let reserved = scene.reserved.lock().unwrap();
    assert_eq!(Vec::from_iter(reserved.iter().map(|it| it.max_input / 1000)), [70, 20, 28]);
}

#[test]
fn a_providers_web_searches_are_reserved_for_and_booked() {
    let scene = Scene::with_key();
    let mut request = message("Search.");
    request["tools"] =
        json!([{"type": "web_search_20250305", "name": "web_search", "max_uses": 8}]);
    let answer = scene.post("/v1/messages", &request);
    let usage = json!({"input_tokens": 1000, "output_tokens": 0, "server_tool_use": {"web_search_requests": 2}});
    answer_json(scene.next(), &json!({"stop_reason": "end_turn", "usage": usage}));
    answer.join().unwrap();
    assert_eq!(scene.reserved.lock().unwrap()[0].rates.unwrap().fee, Usd::from(0.08));
    assert_eq!(scene.booked().0.usd, Usd::from(0.021));
}
