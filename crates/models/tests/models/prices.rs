//! Prices and rates. The figures are the catalogue's for models whose prices are settled.

use serde_json::{Value, json};
use volery_core::{Rates, Usage, Usd};
use volery_models::{Delta, Meter, Model, ModelError, ModelRequest, NoPrice};
use volery_spec::Vendor;
use volery_testkit::Dialect::{self, *};

use crate::harness::*;

fn rates(input: f64, output: f64) -> Option<Rates> {
    Some(Rates { input: input.into(), output: output.into(), fee: Usd(0) })
}

/// Only looked at, and never called.
fn listed(name: &str, url: &str, preset: Value) -> Model {
    model(name, url, Chat, json!({}), preset)
}

/// Sends a request with a cap of 20 tokens, and answers it with events that make it fail.
fn meter_of_failure(
    dialect: Dialect,
    events: &Value,
    on_delta: fn(Delta<'_>),
) -> (Meter, ModelError) {
    let harness = Harness::with(dialect, json!({}), json!({"price": {"input": 1, "output": 10}}));
    let (turns, speaker) = (&hello(), ["ada"; 2]);
    let request =
        ModelRequest { system: "", tools: &[], turns, speaker, replies: 0, output_cap: 20 };
    let call = harness.model.prepare(&request);
    let meter = call.meter();
    std::thread::scope(|scope| {
        let client = scope.spawn(|| harness.runtime.block_on(call.send(on_delta)));
        harness.server.next().begin(events.as_array().unwrap().clone());
        (meter, client.join().unwrap().unwrap_err())
    })
}

#[test]
fn a_model_is_found_by_url_vendor_or_name() {
    let gateway = "http://gateway.invalid/v1";
    for (name, url, id, expected) in [
        ("any", Vendor::named("openai").unwrap().url, "gpt-5.5", rates(5.0, 30.0)),
        ("openrouter", gateway, "openai/gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "team/openai/gpt-5.5", rates(5.0, 30.0)),
        ("any", gateway, "anthropic.claude-sonnet-4-5-20250929-v1:0", rates(4.125, 16.5)),
        ("any", gateway, "claude-opus-5-6", rates(5.0, 20.0)),
        ("openrouter", gateway, "anthropic/claude-opus-5.6", rates(5.0, 20.0)),
        ("openai", gateway, "gpt-6.2-sol", rates(2.5, 10.0)),
        ("openai", gateway, "text-embedding-3-small", rates(0.02, 0.0)),
        ("openrouter", gateway, "acme/wren:free", rates(0.0, 0.0)),
        ("ollama", gateway, "gpt-5.5", None),
        ("ollama", gateway, "word-cloud:7b", None),
        ("ollama", "http://127.0.0.1:9", "gpt-oss:120b-cloud", rates(18.75, 75.0)),
        ("any", "http://127.0.0.1:9", "wren:cloud", rates(18.75, 75.0)),
        ("ollama", "https://ollama.com/v1", "wren", rates(18.75, 75.0)),
    ] {
        assert_eq!(listed(name, url, json!({"model": id})).rates(1000), expected, "{name} {id}");
    }
    let window = |preset| listed("any", gateway, preset).window();
    assert_eq!(window(json!({"model": "claude-sonnet-4-5"})), 200_000);
    assert_eq!(window(json!({"model": "claude-sonnet-4-5", "context_limit": 9000})), 9000);
    assert_eq!(window(json!({"model": "wren"})), 260_000);
    assert_eq!(window(json!({"model": "claude-opus-5-6"})), 1_000_000);
}

#[test]
fn rates_are_the_dearest_that_a_call_can_meet() {
    for (id, options, input, expected) in [
        ("claude-sonnet-4-5", json!({}), 1000, rates(3.75, 15.0)),
        ("claude-sonnet-4-5", json!({}), 300_000, rates(7.5, 22.5)),
        ("claude-sonnet-4-5", json!({"cache_control": {"ttl": "1h"}}), 0, rates(6.0, 15.0)),
        ("gpt-5.5", json!({"service_tier": "priority"}), 1000, rates(12.5, 75.0)),
        ("gpt-5.5", json!({"service_tier": "flex"}), 1000, rates(5.0, 30.0)),
        ("claude-opus-5-6", json!({"speed": "fast"}), 1000, rates(10.0, 40.0)),
        // The catalogue has no price for these modes.
        ("claude-sonnet-4-5", json!({"speed": "fast"}), 1000, rates(22.5, 90.0)),
        ("gpt-5.5", json!({"service_tier": "warp"}), 1000, rates(30.0, 180.0)),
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
        Harness::with(Anthropic, json!({}), preset)
            .streamed(&hello(), events.clone())
            .unwrap()
            .usage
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
    let harness = Harness::with(
        Responses,
        json!({"options": {"service_tier": "priority"}}),
        json!({"model": "gpt-5.5"}),
    );
    for (tier, dollars) in
        [(json!("priority"), 0.02), (json!("default"), 0.008), (Value::Null, 0.02)]
    {
        let response =
            json!({"service_tier": tier, "usage": {"input_tokens": 1000, "output_tokens": 100}});
        let answer = harness
            .streamed(&hello(), json!([{"type": "response.completed", "response": response}]));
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
        let request = ModelRequest {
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

#[test]
fn a_model_with_no_price_is_charged_as_its_vendors_dearest_unless_it_runs_on_this_machine() {
    let (here, far) = ("http://127.0.0.1:9/v1", "https://gateway.invalid/v1");
    for (name, url, dialect, id, expected) in [
        ("anthropic", here, Anthropic, "wren", "anthropic 75"),
        ("openrouter", here, Chat, "acme/wren", "openrouter 600"),
        ("openrouter", here, Chat, "anthropic/claude-wren-9", "anthropic 75"),
        ("any", far, Gemini, "wren", "google 75"),
        ("any", here, Chat, "gemini-9-wren", "google 75"),
        ("any", far, Chat, "eu.anthropic.claude-wren-9-v1:0", "anthropic 75"),
        ("any", far, Chat, "deepseek-v9", "deepseek 3.96"),
        ("any", "https://birds.openai.azure.com/openai/v1", Chat, "prod-eu", "azure 600"),
        ("any", "https://api.mistral.ai/v1", Chat, "wren", "mistral 8.1"),
        ("any", far, Chat, "wren", "unknown 75"),
        ("any", here, Chat, "wren", "local"),
        ("any", here, Anthropic, "wren", "local"),
        ("any", here, Chat, "deepseek-wren-7b.gguf", "local"),
        ("ollama", far, Chat, "claude-wren-9", "local"),
    ] {
        let model = model(name, url, dialect, json!({}), json!({"model": id}));
        let found = match model.pricing().no_price() {
            Some(NoPrice::Vendor(vendor, price)) => {
                format!("{vendor} {}", Usd::from(price.output).0 as f64 / 1e9)
            }
            Some(NoPrice::UnknownServer(price)) => format!("unknown {}", price.output),
            Some(NoPrice::Local) => "local".into(),
            None => "priced".into(),
        };
        assert_eq!(found, expected, "{name} {url} {id}");
        assert_eq!(model.rates(1000).is_none(), expected == "local");
    }
}

#[test]
fn a_cost_that_the_provider_states_wins() {
    let chat = |mut usage: Value| {
        (usage["prompt_tokens"], usage["completion_tokens"]) = (1000.into(), 100.into());
        json!([{"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}])
    };
    let counts = json!({"input_tokens": 1000, "output_tokens": 100, "cost": 0.5});
    let byok =
        json!({"cost": 0.1, "is_byok": true, "cost_details": {"upstream_inference_cost": 2}});
    for (dialect, events, dollars) in [
        (Chat, chat(json!({"cost": 5})), 5.0),
        (Chat, chat(json!({"cost": 0.0001})), 0.0001),
        (Chat, chat(byok), 2.1),
        (Chat, chat(json!({"estimated_cost": 0.5})), 0.5),
        (Chat, chat(json!({"cost": "0.5"})), 0.5),
        (Chat, chat(json!({"cost": {"total_cost": 0.25}})), 0.25),
        (Chat, chat(json!({"cost_in_usd_ticks": 3e9})), 0.3),
        (Chat, json!([{"choices": [{"finish_reason": "stop"}], "usage": {"cost": 3}}]), 3.0),
        (Responses, json!([{"type": "response.completed", "response": {"usage": counts}}]), 0.5),
        (
            Anthropic,
            json!([{"type": "message_start", "message": {"usage": counts}}, {"type": "message_stop"}]),
            0.5,
        ),
        // These are no costs, so the written price holds.
        (Chat, chat(json!({"cost": 0})), 0.002),
        (Chat, chat(json!({"cost": -1})), 0.002),
        (Chat, chat(json!({"cost": "free"})), 0.002),
    ] {
        let harness =
            Harness::with(dialect, json!({}), json!({"price": {"input": 1, "output": 10}}));
        let usage = harness.streamed(&hello(), events.clone()).unwrap().usage;
        assert_eq!(usage.usd, Usd::from(dollars), "{events}");
    }
}

#[test]
fn usage_that_follows_a_bad_end_is_counted_and_text_is_not_shown() {
    let chat = |reason, usage| {
        json!([
            {"choices": [{"delta": {}, "finish_reason": reason}]},
            {"choices": [{"delta": {"content": "Withheld"}}], "usage": usage},
        ])
    };
    let counts = json!({"prompt_tokens": 9, "input_tokens": 9, "cost": 0.5});
    let error = json!({"type": "error", "error": {"message": "Broken"}});
    let failed = json!({"status": "failed", "usage": counts});
    let blocked = json!({"candidates": [{"finishReason": "SAFETY"}]});
    for (dialect, events) in [
        (Chat, chat("error", counts.clone())),
        (Chat, chat("content_filter", counts.clone())),
        (Chat, chat("error", json!({"cost": 0.5}))),
        (Chat, json!([error, {"usage": counts}])),
        (Responses, json!([error, {"type": "response.failed", "response": failed}])),
        (Anthropic, json!([error, {"type": "message_delta", "usage": {"cost": 0.5}}])),
        (Gemini, json!([blocked, {"usageMetadata": {"promptTokenCount": 500_000}}])),
    ] {
        let (meter, failure) = meter_of_failure(dialect, &events, |_| panic!("shown"));
        assert!(failure.billed);
        assert_eq!(meter.reported().unwrap().usd, Usd::from(0.5), "{events}");
    }
}

#[test]
fn a_model_that_searches_the_web_has_a_fee_for_each_request() {
    let preset = json!({"model": "gpt-5.5", "provider_options": {"web_search_options": {}}});
    let harness = Harness::with(Chat, json!({}), preset);
    assert_eq!(harness.model.rates(1000).unwrap().fee, Usd::from(0.025));
    // 100 × 5 + 10 × 30 millionths for the tokens.
    assert_eq!(
        harness.ask(&hello(), |it| it.say("Found.")).1.unwrap().usage.usd,
        Usd::from(0.0258)
    );
}

#[test]
fn a_step_in_the_price_is_found() {
    let step = |id| listed("any", "http://gateway.invalid", json!({"model": id})).pricing().step();
    let steps = ["claude-haiku-5-5", "gpt-6.2-sol", "claude-opus-5-6", "wren"].map(step);
    assert_eq!(steps, [Some(100_000), Some(272_000), None, None]);
}

#[test]
fn claude_caches_behind_an_alias_and_never_for_a_summary() {
    for (name, dialect, id) in [
        ("anthropic", Anthropic, "claude-sonnet-4-5"),
        ("openrouter", Chat, "~anthropic/claude-sonnet-latest"),
    ] {
        let model = model(name, "http://127.0.0.1:9", dialect, json!({}), json!({"model": id}));
        let is_marked = |replies| {
            let (turns, speaker) = (&hello(), ["ada"; 2]);
            let request = ModelRequest {
                system: "Watch.",
                tools: &[],
                turns,
                speaker,
                replies,
                output_cap: 99,
            };
            String::from_utf8_lossy(model.prepare(&request).body()).contains("cache_control")
        };
        assert_eq!([is_marked(0), is_marked(u64::MAX)], [true, false], "{id}");
    }
}

#[test]
fn the_meter_of_a_broken_reply_has_the_providers_count_and_reckons_with_hidden_reasoning() {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 700, "output_tokens": 1}}});
    let block = |block| json!({"type": "content_block_start", "index": 0, "content_block": block});
    let metered = |events: Value| meter_of_failure(Anthropic, &events, |_| {}).0;
    let text = block(json!({"type": "text", "text": "wren".repeat(10)}));
    let usage = metered(json!([start, text])).reported().unwrap();
    assert_eq!((usage.input, usage.output, usage.usd), (700, 10, Usd::from(0.0008)));

    // With nothing to show for it, the count rises with the time, up to the cap.
    let meter = metered(json!([start, block(json!({"type": "thinking", "thinking": ""}))]));
    let began = std::time::Instant::now();
    while meter.reported().unwrap().output < 20 {
        assert!(began.elapsed() < volery_testkit::PATIENCE);
        std::thread::yield_now();
    }
    assert_eq!(meter.output(), 20);
}
