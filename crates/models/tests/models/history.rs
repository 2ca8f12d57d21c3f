//! What a model is sent of a conversation: its own reasoning, other models' turns, and images.

use serde_json::{Value, json};
use volery_core::Reply;
use volery_models::HistoryTurn;
use volery_testkit::Dialect::{self, *};
use volery_testkit::{call_event, finish_event};

use crate::harness::*;

/// Turns from every protocol, and everything awkward that a history may hold.
pub fn mixed_history() -> Vec<HistoryTurn> {
    let mut turns = hello();
    for dialect in Dialect::ALL {
        Harness::of(dialect, "other").step(&mut turns, "foreign-signature");
    }
    let calls =
        vec![call("", "a.b", ""), call("x:0", "", "{\"cut"), call(&"y".repeat(90), "look", "[]")];
    let said = |text: &str| round(Reply { text: text.into(), ..Reply::default() });
    turns.extend([
        user("One."),
        user(""),
        user("Two."),
        said(" \n"),
        said("First."),
        said("Second."),
    ]);
    turns.extend([
        round(Reply { calls, ..Reply::default() }),
        pictured("image/png", PIXELS),
        user("Well?"),
    ]);
    turns
}

fn without_markers(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_markers).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| *key != "cache_control");
            kept.map(|(key, value)| (key.clone(), without_markers(value))).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn each_request_starts_with_the_one_before_whoever_made_the_history() {
    let mixed = mixed_history();
    for dialect in Dialect::ALL {
        let harness = Harness::of(dialect, "claude-sonnet-5");
        let (mut turns, mut bodies) = (Vec::new(), Vec::new());
        for (place, turn) in mixed.iter().enumerate() {
            turns.push(turn.clone());
            bodies.push(without_markers(&harness.step(&mut turns, &format!("own-{place}"))));
        }
        let last = bodies.last().unwrap();
        assert_eq!(last.to_string().matches("own-").count(), mixed.len() - 1, "{dialect:?}");
        assert!(!holds(last, "foreign-signature"), "{dialect:?}");
        for pair in bodies.windows(2) {
            let [earlier, mut later] = [pair[0].clone(), pair[1].clone()];
            let length = earlier[dialect.history()].as_array().unwrap().len();
            later[dialect.history()].as_array_mut().unwrap().truncate(length);
            assert_eq!(later.to_string(), earlier.to_string(), "{dialect:?}");
        }
    }
}

#[test]
fn anthropic_gets_breakpoints_at_the_prompt_the_last_request_and_the_end() {
    let harness = Harness::new(Anthropic);
    let mut turns = hello();
    harness.step(&mut turns, "s");
    harness.step(&mut turns, "t");
    let body = harness.body(&turns);
    for place in ["/system/0", "/messages/2/content/1", "/messages/4/content/1"] {
        assert_eq!(body.pointer(place).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3);

    let with = |marker| {
        Harness::with(Anthropic, json!({"options": {"cache_control": marker}}), json!({}))
            .body(&turns)
    };
    assert_eq!(
        with(json!({"ttl": "1h"}))["system"][0]["cache_control"],
        json!({"type": "ephemeral", "ttl": "1h"})
    );
    assert!(!holds(&with(Value::Null), "cache_control"));
}

#[test]
fn pitfall_9_reasoning_goes_back_unaltered_in_order_and_only_to_its_model() {
    let blocks = json!([
        {"type": "thinking", "thinking": "Früh.", "signature": "one"},
        {"type": "text", "text": "Erst "},
        {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "sky"}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "thinking", "thinking": "", "signature": "three"},
        {"type": "text", "text": "dann."},
    ]);
    let starts = blocks.as_array().unwrap().iter().enumerate();
    let starts = starts.map(|(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block}));
    let harness = Harness::of(Anthropic, "claude-opus-5");
    let reply = harness
        .streamed(&hello(), starts.chain([json!({"type": "message_stop"})]).collect())
        .unwrap()
        .reply;
    assert_eq!((reply.text.as_str(), reply.reasoning.as_str()), ("Erst dann.", "Früh."));
    assert!(
        !["Früh", "Erst", "sky"]
            .iter()
            .any(|text| holds(&reply.native.as_ref().unwrap().data, text))
    );

    let turns = [user("Hello."), round(reply)];
    assert_eq!(harness.body(&turns)["messages"][1]["content"], blocks);
    assert!(!holds(&Harness::of(Anthropic, "claude-sonnet-5").body(&turns), "thinking"));
    assert!(!holds(&Harness::of(Chat, "claude-opus-5").body(&turns), "three"));
}

#[test]
fn claude_is_not_sent_reasoning_from_before_a_summary_or_a_new_prompt() {
    let mut harness = Harness::of(Anthropic, "claude-opus-5");
    let mut turns = hello();
    harness.step(&mut turns, "stale");
    turns[0] = user("A summary.");
    harness.step(&mut turns, "fresh");
    let body = harness.body(&turns);
    assert!(holds(&body, "fresh") && !holds(&body, "stale"));
    harness.system = "Count birds.";
    assert!(!holds(&harness.body(&turns), "fresh"));
}

#[test]
fn pitfall_10_gemini_gets_each_signature_back_on_its_call() {
    let (harness, mut turns) = (Harness::new(Gemini), hello());
    harness.step(&mut turns, "signed");
    let parts = &harness.body(&turns)["contents"][1]["parts"];
    assert_eq!(
        [&parts[2]["thoughtSignature"], &parts[3]["thoughtSignature"]],
        [&json!("signed"), &Value::Null]
    );
    let parts = &Harness::of(Gemini, "other").body(&turns)["contents"][1]["parts"];
    assert_eq!(parts[1]["thoughtSignature"], "skip_thought_signature_validator");

    let (harness, extra) = (Harness::new(Chat), json!({"google": {"thought_signature": "signed"}}));
    let piece =
        json!({"id": "a", "function": {"name": "look", "arguments": "{}"}, "extra_content": extra});
    let reply =
        harness.streamed(&hello(), json!([call_event(piece), finish_event("stop")])).unwrap().reply;
    assert_eq!(
        harness.body(&[user("Hello."), round(reply)])["messages"][2]["tool_calls"][0]["extra_content"],
        extra
    );
}

#[test]
fn pitfall_11_gemini_gets_a_whole_json_schema_in_the_field_that_takes_one() {
    let schema = json!({"type": "object", "properties": {"at": {"type": "string"}}, "additionalProperties": false});
    assert_eq!(
        Harness::new(Gemini).body(&hello())["tools"][0]["functionDeclarations"],
        json!([{"name": "look", "description": "Look.", "parametersJsonSchema": schema}])
    );
}

#[test]
fn pitfall_12_reasoning_returns_in_the_field_that_it_came_in_unless_the_preset_says_otherwise() {
    for (came_in, written, returns_in) in [
        ("reasoning_content", Value::Null, Some("reasoning_content")),
        ("reasoning", Value::Null, Some("reasoning")),
        ("reasoning_content", json!("thoughts"), Some("thoughts")),
        ("reasoning_content", json!(false), None),
    ] {
        let harness = Harness::with(Chat, json!({}), json!({"reasoning_field": written}));
        let piece = json!({"id": "a", "function": {"name": "look", "arguments": "{}"}});
        let events = json!([{"choices": [{"delta": {came_in: "Hm."}}]}, call_event(piece), finish_event("stop")]);
        let reply = harness.streamed(&hello(), events).unwrap().reply;
        let body = harness.body(&[user("Hello."), round(reply)]);
        let fields =
            body["messages"][2].as_object().unwrap().iter().filter(|(_, value)| *value == "Hm.");
        assert_eq!(
            fields.map(|(name, _)| name.as_str()).collect::<Vec<_>>(),
            Vec::from_iter(returns_in)
        );
    }
}

#[test]
fn reasoning_that_the_output_limit_cut_off_is_not_sent_back() {
    let message =
        json!({"type": "message", "content": [{"type": "output_text", "text": "So far."}]});
    let output = json!([message, {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "dangling"}]);
    let details = json!([{"type": "reasoning.text", "text": "dangling"}]);
    for (dialect, events) in [
        (
            Responses,
            json!([{"type": "response.incomplete", "response": {"status": "incomplete", "output": output}}]),
        ),
        (
            Chat,
            json!([{"choices": [{"delta": {"content": "So far.", "reasoning_details": details}}]}, finish_event("length")]),
        ),
        (
            Anthropic,
            json!([
                {"type": "content_block_start", "index": 0, "content_block": {"type": "redacted_thinking", "data": "whole"}},
                {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "So far."}},
                {"type": "content_block_start", "index": 2, "content_block": {"type": "thinking", "thinking": "dangling"}},
                {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}},
            ]),
        ),
    ] {
        let harness = Harness::new(dialect);
        let reply = harness.streamed(&hello(), events).unwrap().reply;
        assert!(reply.truncated);
        let body = harness.body(&[user("Hello."), round(reply), user("Go on.")]);
        assert!(holds(&body, "So far.") && !holds(&body, "dangling"), "{body}");
    }
}

#[test]
fn an_image_goes_where_each_protocol_takes_it() {
    let (turns, url) = (
        [user("Hello."), pictured("image/png", PIXELS)],
        format!("data:image/png;base64,{PIXELS}"),
    );
    for (dialect, id, place, expected) in [
        (Chat, "wren", "/messages/5/content/1/image_url/url", url.as_str()),
        (Responses, "wren", "/input/3/output/1/image_url", &url),
        (Anthropic, "wren", "/messages/2/content/0/content/1/source/data", PIXELS),
        (
            Gemini,
            "gemini-3-pro",
            "/contents/2/parts/0/functionResponse/parts/0/inlineData/data",
            PIXELS,
        ),
        (Gemini, "gemini-2.5-pro", "/contents/3/parts/1/inlineData/data", PIXELS),
    ] {
        assert_eq!(
            Harness::of(dialect, id).body(&turns).pointer(place),
            Some(&json!(expected)),
            "{dialect:?}"
        );
        let blind = Harness::with(dialect, json!({}), json!({"images": false})).body(&turns);
        assert!(!holds(&blind, PIXELS) && holds(&blind, "The image is not shown"));
    }
    assert!(!holds(
        &Harness::new(Gemini).body(&[user("Hello."), pictured("image/gif", PIXELS)]),
        PIXELS
    ));
}

#[test]
fn a_users_image_goes_in_their_own_message() {
    let image = volery_core::Image { media_type: "image/png".into(), base64: PIXELS.into() };
    let turns = [volery_models::HistoryTurn::UserWithImages("Look.".into(), vec![image])];
    for (dialect, place) in [
        (Chat, "/messages/1/content/1/image_url/url"),
        (Responses, "/input/0/content/1/image_url"),
        (Anthropic, "/messages/0/content/0/source/data"),
        (Gemini, "/contents/0/parts/1/inlineData/data"),
    ] {
        let body = Harness::new(dialect).body(&turns);
        let sent = body.pointer(place).and_then(|it| it.as_str());
        assert!(sent.is_some_and(|it| it.ends_with(PIXELS)) && holds(&body, "Look."), "{body}");
        let blind = Harness::with(dialect, json!({}), json!({"images": false})).body(&turns);
        assert!(!holds(&blind, PIXELS) && holds(&blind, "The image is not shown"));
    }
}
