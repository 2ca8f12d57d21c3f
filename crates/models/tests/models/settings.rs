//! Each setting reaches the wire in its protocol's own form.

use serde_json::{Value, json};
use volery_testkit::Dialect::{self, *};

use crate::harness::*;

pub fn full_preset(model: &str) -> Value {
    json!({
        "model": "local-name", "api_model": model, "reasoning_effort": "high", "temperature": 0.2,
        "top_p": 0.9, "top_k": 40, "tool_choice": "required",
    })
}

/// The body without the prompt, the tools and the conversation.
fn settings(harness: &Harness) -> Value {
    let mut body = harness.body(&hello());
    let content =
        ["system", "instructions", "systemInstruction", "tools", "messages", "input", "contents"];
    body.as_object_mut().unwrap().retain(|key, _| !content.contains(&key.as_str()));
    body
}

#[test]
fn every_field_of_a_preset_takes_the_protocols_form() {
    let expected = [
        json!({
            "model": "wren", "stream": true, "stream_options": {"include_usage": true}, "max_tokens": 16_384,
            "reasoning_effort": "high", "temperature": 0.2, "top_p": 0.9, "top_k": 40, "tool_choice": "required",
        }),
        json!({
            "model": "wren", "stream": true, "store": false, "include": ["reasoning.encrypted_content"], "max_output_tokens": 16_384,
            "reasoning": {"effort": "high"}, "temperature": 0.2, "top_p": 0.9, "tool_choice": "required",
        }),
        json!({
            "model": "wren", "stream": true, "max_tokens": 16_384, "thinking": {"type": "adaptive"},
            "output_config": {"effort": "high"}, "temperature": 0.2, "top_p": 0.9, "top_k": 40, "tool_choice": {"type": "any"},
        }),
        json!({
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
            "generationConfig": {
                "maxOutputTokens": 16_384, "temperature": 0.2, "topP": 0.9, "topK": 40,
                "thinkingConfig": {"thinkingLevel": "HIGH", "includeThoughts": true},
            },
        }),
    ];
    for (dialect, expected) in Dialect::ALL.into_iter().zip(expected) {
        let mut harness = Harness::with(dialect, json!({}), full_preset("wren"));
        assert_eq!(settings(&harness), expected);
        harness.tools.clear();
        assert!(!holds(&harness.body(&hello()), "tool"), "{dialect:?}");
    }
}

#[test]
fn older_models_get_a_thinking_budget_that_fits() {
    let harness = Harness::with(Gemini, json!({}), full_preset("gemini-2.5-pro"));
    assert_eq!(settings(&harness)["generationConfig"]["thinkingConfig"]["thinkingBudget"], 16_384);

    let mut harness = Harness::with(Anthropic, json!({}), full_preset("claude-haiku-4-5"));
    assert_eq!(settings(&harness)["thinking"], json!({"type": "enabled", "budget_tokens": 12_288}));
    let (mut own, mut foreign) = (hello(), hello());
    harness.step(&mut own, "s");
    Harness::new(Chat).step(&mut foreign, "s");
    assert!(
        harness.body(&own)["thinking"].is_object() && harness.body(&foreign)["thinking"].is_null()
    );
    harness.cap = 1024;
    assert_eq!(settings(&harness)["thinking"], Value::Null);
}

#[test]
fn options_merge_deeply_in_order_and_null_removes() {
    let provider = json!({"options": {"reasoning": {"summary": "auto", "effort": "low"}, "user": "provider", "stream": false}});
    let preset = json!({
        "reasoning_effort": "high", "temperature": 1,
        "provider_options": {"reasoning": {"summary": "detailed"}, "user": "preset", "temperature": null, "include": null},
    });
    let expected = json!({
        "model": "wren", "stream": true, "store": false, "max_output_tokens": 16_384,
        "reasoning": {"effort": "low", "summary": "detailed"}, "user": "preset",
    });
    assert_eq!(settings(&Harness::with(Responses, provider, preset)), expected);
}

#[test]
fn options_may_be_nested_and_spelt_as_the_ai_sdk_has_them() {
    for (dialect, options, place, expected) in [
        (Chat, json!({"mock": {"reasoningEffort": "low"}}), "/reasoning_effort", json!("low")),
        (
            Chat,
            json!({"openaiCompatible": {"logitBias": {"tokenId": 1}}}),
            "/logit_bias",
            json!({"tokenId": 1}),
        ),
        (
            Responses,
            json!({"openai": {"reasoningSummary": "auto"}}),
            "/reasoning",
            json!({"summary": "auto"}),
        ),
        (
            Responses,
            json!({"openai": {"serviceTier": "flex"}, "anthropic": {"effort": "low"}}),
            "/service_tier",
            json!("flex"),
        ),
        (
            Anthropic,
            json!({"anthropic": {"thinking": {"budgetTokens": 2000}}}),
            "/thinking",
            json!({"budget_tokens": 2000}),
        ),
        (
            Gemini,
            json!({"google": {"thinkingConfig": {"thinkingBudget": 9}}}),
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(9),
        ),
        (Gemini, json!({"google": {"safetySettings": []}}), "/safetySettings", json!([])),
    ] {
        let body =
            settings(&Harness::with(dialect, json!({}), json!({"provider_options": options})));
        assert_eq!(body.pointer(place), Some(&expected), "{body}");
        assert!(
            options.as_object().unwrap().keys().all(|group| body.get(group).is_none()),
            "{body}"
        );
    }
}

#[test]
fn a_cap_in_the_options_is_the_written_cap_and_never_raises_the_requests() {
    for (dialect, options, place) in [
        (Chat, json!({"max_tokens": 99_000, "n": 99_000}), "/max_tokens"),
        (
            Chat,
            json!({"max_tokens": null, "max_completion_tokens": 99_000}),
            "/max_completion_tokens",
        ),
        (Responses, json!({"openai": {"maxOutputTokens": 99_000}}), "/max_output_tokens"),
        (Anthropic, json!({"max_tokens": 99_000}), "/max_tokens"),
        (
            Gemini,
            json!({"generation_config": {"max_output_tokens": 99_000}}),
            "/generationConfig/maxOutputTokens",
        ),
    ] {
        let harness =
            Harness::with(dialect, json!({"options": options}), json!({"max_output_tokens": 5}));
        assert_eq!(harness.model.written_cap(), Some(99_000));
        let body = settings(&harness);
        assert!(body.pointer(place) == Some(&json!(16_384)) && !holds(&body, "99000"), "{body}");
    }
}

#[test]
fn each_protocol_has_its_path_and_its_key_header() {
    for (dialect, base, path, header, value) in [
        (Chat, "/v1/", "/v1/chat/completions", "authorization", "Bearer dummy"),
        (Responses, "/v1", "/v1/responses", "authorization", "Bearer dummy"),
        (Anthropic, "", "/v1/messages", "x-api-key", "dummy"),
        (Anthropic, "/v1", "/v1/messages", "anthropic-version", "2023-06-01"),
        (Anthropic, "/v1/team/vendor/", "/v1/team/vendor/v1/messages", "x-api-key", "dummy"),
        (
            Gemini,
            "",
            "/v1beta/models/wren:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "dummy",
        ),
        (
            Gemini,
            "/v1?a=b",
            "/v1/models/wren:streamGenerateContent?a=b&alt=sse",
            "x-goog-api-key",
            "dummy",
        ),
    ] {
        let mut harness = Harness::new(dialect);
        let provider =
            json!({"headers": {"X-Kept": "provider", "X-Layer": "provider", "X-Gone": "provider"}});
        let preset = json!({"headers": {"x-layer": "preset", "x-gone": ""}});
        harness.model = model(
            "mock",
            &format!("http://{}{base}", harness.server.address()),
            dialect,
            provider,
            preset,
        );
        let _ = harness.ask(&hello(), |it| {
            assert_eq!([&it.path, &it.headers[header]], [path, value]);
            assert_eq!([&it.headers["x-kept"], &it.headers["x-layer"]], ["provider", "preset"]);
            assert!(!it.headers.contains_key("x-gone"));
        });
    }
}
