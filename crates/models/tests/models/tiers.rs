//! What an agent's own settings and a profile's do to a request.

use serde_json::json;
use volery_testkit::Dialect;

use crate::harness::*;

#[test]
fn an_agents_settings_beat_every_option() {
    let agent = json!({"reasoning": "off", "temperature": 0.5, "max_tokens": 900});
    let options = json!({
        "temperature": 1, "max_tokens": 100, "cache_control": null,
        "thinking": {"type": "enabled", "budget_tokens": 2000},
    });
    let harness =
        Harness::with(Dialect::Anthropic, json!({"options": options}), json!({"agent": agent}));
    let body = harness.body(&hello());
    assert_eq!(
        [&body["thinking"], &body["temperature"]],
        [&json!({"type": "disabled"}), &json!(0.5)]
    );
    assert!(!holds(&body, "cache_control"));
    assert_eq!(harness.model.written_cap(), Some(900));

    let preset =
        json!({"extra": {"generationConfig": {"temperature": 1, "seed": 7}}, "agent": agent});
    let config =
        &Harness::with(Dialect::Gemini, json!({}), preset).body(&hello())["generationConfig"];
    assert_eq!([&config["temperature"], &config["seed"]], [&json!(0.5), &json!(7)]);
    assert_eq!(config["thinkingConfig"], json!({"thinkingBudget": 0}));
}

#[test]
fn only_reasoning_from_the_named_field_is_renamed() {
    for (from, is_renamed) in [("reasoning_content", true), ("other", false)] {
        let preset = json!({"reasoning_field": "thought", "reasoning_field_from": from});
        let harness = Harness::with(Dialect::Chat, json!({}), preset);
        let delta = json!({"reasoning_content": "Hm.", "content": "A wren."});
        let events = json!([{"choices": [{"delta": delta, "finish_reason": "stop"}]}]);
        let reply = harness.streamed(&hello(), events).unwrap().reply;
        let body = harness.body(&[user("Hello."), round(reply), user("More.")]);
        assert_eq!(body["messages"][2]["thought"] == "Hm.", is_renamed, "{body}");
    }
}

#[test]
fn a_models_timeout_replaces_its_providers() {
    let harness =
        Harness::with(Dialect::Chat, json!({"timeout_ms": false}), json!({"timeout_ms": 300}));
    let mut unanswered = None;
    let failure = harness.ask(&hello(), |exchange| unanswered = Some(exchange)).1.unwrap_err();
    assert!(failure.message.contains("timeout_ms"), "{failure}");
}
