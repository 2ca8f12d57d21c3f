//! Prices and rates. The figures are the catalogue's for models whose prices are settled.

use serde_json::{Value, json};
use volery_core::{Rates, Usage, Usd};
use volery_models::{Model, Request};
use volery_spec::Vendor;
use volery_testkit::Dialect::*;

use crate::bench::*;

fn rates(input: f64, output: f64) -> Option<Rates> {
    Some(Rates { input: input.into(), output: output.into() })
}

/// Only looked at, and never called.
fn listed(name: &str, url: &str, preset: Value) -> Model {
    model(name, url, Chat, json!({}), preset)
}

#[test]
fn a_model_is_found_by_url_vendor_or_name() {
    let gateway = "http://gateway.invalid/v1";
    for (name, url, id, expected) in [
        ("any", Vendor::named("openai").unwrap().url, "gpt-5.5", rates(5.0, 30.0)),
        ("openrouter", gateway, "openai/gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "team/openai/gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "wren", None),
        ("ollama", gateway, "gpt-5.5", None),
    ] {
        assert_eq!(listed(name, url, json!({"model": id})).rates(1000), expected, "{name} {id}");
    }
    let window = |preset| listed("any", gateway, preset).window();
    assert_eq!(window(json!({"model": "claude-sonnet-4-5"})), 200_000);
    assert_eq!(window(json!({"model": "claude-sonnet-4-5", "context_limit": 9000})), 9000);
    assert_eq!(window(json!({"model": "wren"})), 260_000);
}

#[test]
fn rates_are_the_dearest_that_a_call_can_meet() {
    for (id, options, input, expected) in [
        ("claude-sonnet-4-5", json!({}), 1000, rates(3.75, 15.0)),
        ("claude-sonnet-4-5", json!({}), 300_000, rates(7.5, 22.5)),
        ("claude-sonnet-4-5", json!({"cache_control": {"ttl": "1h"}}), 0, rates(6.0, 15.0)),
        ("gpt-5.5", json!({"service_tier": "priority"}), 1000, rates(12.5, 75.0)),
        ("gpt-5.5", json!({"service_tier": "flex"}), 1000, rates(5.0, 30.0)),
    ] {
        let model = listed(
            "any",
            "http://gateway.invalid",
            json!({"model": id, "provider_options": options}),
        );
        assert_eq!(model.rates(input), expected, "{id} {options}");
    }
}

#[test]
fn a_call_is_priced_by_its_kinds_of_token() {
    let usage = json!({
        "input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000}, "output_tokens": 100,
    });
    let events =
        json!([{"type": "message_start", "message": {"usage": usage}}, {"type": "message_stop"}]);
    let used = |preset| {
        Bench::with(Anthropic, json!({}), preset).streamed(&hello(), events.clone()).unwrap().usage
    };
    let tokens = Usage {
        input: 14_000,
        cached_input: 10_000,
        cache_write: 3000,
        output: 100,
        ..Usage::default()
    };
    // 1000 × 3 + 10000 × 0.30 + 2000 × 3.75 + 1000 × 6 + 100 × 15 millionths.
    assert_eq!(used(json!({"model": "claude-sonnet-4-5"})), Usage { usd: 0.021.into(), ..tokens });
    let price = json!({"input": 1, "output": 10, "cached_input": 0.5});
    assert_eq!(
        used(json!({"model": "claude-sonnet-4-5", "price": price})),
        Usage { usd: 0.01.into(), ..tokens }
    );
    assert_eq!(used(json!({})), Usage { unpriced: 14_100, ..tokens });
}

#[test]
fn a_call_is_priced_at_the_tier_that_served_it() {
    let bench = Bench::with(
        Responses,
        json!({"options": {"service_tier": "priority"}}),
        json!({"model": "gpt-5.5"}),
    );
    for (tier, dollars) in
        [(json!("priority"), 0.02), (json!("default"), 0.008), (Value::Null, 0.02)]
    {
        let response =
            json!({"service_tier": tier, "usage": {"input_tokens": 1000, "output_tokens": 100}});
        let answer =
            bench.streamed(&hello(), json!([{"type": "response.completed", "response": response}]));
        assert_eq!(answer.unwrap().usage.usd, Usd::from(dollars));
    }
}

#[test]
fn a_script_is_free_unless_it_says_otherwise_and_summarises_without_using_a_reply() {
    let script = json!({"ada": [{"text": "Free."}, {"usage": {"input": 1000, "output": 100}}]});
    let preset =
        serde_json::from_value(json!({"price": {"input": 1, "output": 10, "cache_write": 2}}))
            .unwrap();
    let model = Model::scripted(serde_json::from_value(script).unwrap(), &preset);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let answer = |replies| {
        let request = Request {
            system: "",
            tools: &[],
            turns: &[],
            speaker: ["ada"; 2],
            replies,
            output_cap: 1000,
        };
        runtime.block_on(model.prepare(&request).send(|_| {})).unwrap()
    };
    assert_eq!([answer(0).usage, answer(u64::MAX).usage], [Usage::default(); 2]);
    assert_ne!(answer(u64::MAX).reply.text, "");
    assert_eq!(
        answer(1).usage,
        Usage { input: 1000, output: 100, usd: 0.002.into(), ..Usage::default() }
    );
    assert_eq!(model.rates(1), rates(2.0, 10.0));
    assert_eq!(Model::scripted(Default::default(), &Default::default()).rates(1), rates(0.0, 0.0));
}
