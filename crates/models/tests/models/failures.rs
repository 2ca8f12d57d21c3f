//! What each error calls for.

use std::time::Duration;

use serde_json::{Value, json};
use volery_models::NextStep;
use volery_testkit::Dialect::{self, *};
use volery_testkit::{finish_event, text_event};

use crate::harness::*;

const RETRY: NextStep = NextStep::Retry { after: Duration::ZERO };

fn after_status(status: u16, headers: &str, error: Value) -> NextStep {
    let body = json!({"error": error}).to_string();
    let failure =
        Harness::new(Chat).ask(&hello(), |it| it.status(status, headers, &body)).1.unwrap_err();
    assert!(!failure.billed);
    failure.next
}

#[test]
fn pitfall_14_retry_after_is_kept_whole_in_each_of_its_forms() {
    let wait = |headers: &str, error| match after_status(429, headers, error) {
        NextStep::Retry { after } => after.as_secs_f64(),
        next => panic!("{next:?}"),
    };
    assert_eq!(wait("retry-after: 10800\r\n", json!({})), 10_800.0);
    assert_eq!(wait("retry-after: 2\r\nretry-after-ms: 1500\r\n", json!({})), 1.5);
    assert_eq!(wait("retry-after: -4\r\n", json!({})), 0.0);
    let date =
        (jiff::Timestamp::now() + Duration::from_secs(10_800)).strftime("%a, %d %b %Y %T GMT");
    assert!((10_700.0..=10_800.0).contains(&wait(&format!("retry-after: {date}\r\n"), json!({}))));
    let google = json!({
        "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}],
    });
    assert_eq!(wait("", google), 34.5);
}

#[test]
fn statuses_are_sorted_by_what_to_do_next() {
    let window = |window| NextStep::Compact { window: Some(window) };
    for (status, code, message, next) in [
        (
            429,
            "rate_limit_exceeded",
            "Rate limit reached. Add a payment method at /account/billing.",
            RETRY,
        ),
        (429, "insufficient_quota", "You exceeded your current quota.", NextStep::Stop),
        (429, "1113", "Insufficient balance or no resource package.", NextStep::Stop),
        (
            429,
            "RESOURCE_EXHAUSTED",
            "Quota exceeded for metric: requests, limit: 0, model: x",
            NextStep::Stop,
        ),
        (402, "", "Pay.", NextStep::Stop),
        (529, "overloaded_error", "Overloaded", RETRY),
        (503, "", "", RETRY),
        (501, "", "", NextStep::Stop),
        (413, "request_too_large", "", NextStep::Compact { window: None }),
        (
            429,
            "rate_limit_exceeded",
            "Request too large on tokens per min: Limit 30000, Requested 40000",
            NextStep::Compact { window: None },
        ),
        (
            400,
            "context_length_exceeded",
            "Your input exceeds the context window of this model.",
            NextStep::Compact { window: None },
        ),
        (
            400,
            "",
            "This model's maximum context length is 128,000 tokens. However, your messages resulted in 130000 tokens.",
            window(128_000),
        ),
        (400, "", "prompt is too long: 210000 tokens > 200000 maximum", window(200_000)),
        (
            400,
            "",
            "input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000",
            window(200_000),
        ),
        (
            400,
            "",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            window(1_048_576),
        ),
    ] {
        assert_eq!(
            after_status(status, "", json!({"code": code, "message": message})),
            next,
            "{status} {message}"
        );
    }
}

#[test]
fn errors_inside_a_stream_are_sorted_alike() {
    let failed = |code| json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "No."}}});
    let typed = |kind| json!({"type": "error", "error": {"type": kind, "message": "No."}});
    for (dialect, event, next) in [
        (Responses, failed("server_error"), RETRY),
        (Responses, failed("rate_limit_exceeded"), RETRY),
        (Responses, failed("insufficient_quota"), NextStep::Stop),
        (Responses, failed("invalid_prompt"), NextStep::Stop),
        (
            Responses,
            json!({"type": "error", "code": "context_length_exceeded", "message": "No."}),
            NextStep::Compact { window: None },
        ),
        (Anthropic, typed("overloaded_error"), RETRY),
        (Anthropic, typed("billing_error"), NextStep::Stop),
        (Anthropic, typed("permission_error"), NextStep::Stop),
        (Gemini, json!({"error": {"code": 503, "status": "UNAVAILABLE", "message": "No."}}), RETRY),
        (Chat, json!({"error": {"code": "invalid_api_key", "message": "No."}}), NextStep::Stop),
        (Chat, json!({"error": {"code": "429", "message": "No."}}), RETRY),
        (Chat, json!({"error": "No."}), RETRY),
    ] {
        let failure = Harness::new(dialect).streamed(&hello(), json!([event])).unwrap_err();
        assert_eq!((failure.next, failure.billed), (next, false), "{event}");
        assert_eq!(failure.message, "provider `mock` reported an error: No.");
    }
    let after_output = json!([text_event("Half"), {"error": {"code": 503}}]);
    assert!(Harness::new(Chat).streamed(&hello(), after_output).unwrap_err().billed);
}

#[test]
fn a_refusal_or_a_filter_stops_with_its_reason() {
    let refusal =
        json!([{"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}]);
    let filtered = json!({"incomplete_details": {"reason": "content_filter"}});
    for (dialect, events, reason) in [
        (Chat, json!([finish_event("content_filter")]), "(content_filter)"),
        (
            Chat,
            json!([{"choices": [{"delta": {"refusal": "I cannot."}}]}, finish_event("stop")]),
            "(refusal): I cannot.",
        ),
        (
            Responses,
            json!([{"type": "response.completed", "response": {"output": refusal}}]),
            "(refusal): I cannot.",
        ),
        (
            Responses,
            json!([{"type": "response.incomplete", "response": filtered}]),
            "(content_filter)",
        ),
        (
            Anthropic,
            json!([{"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": "Policy."}}}]),
            "(refusal): Policy.",
        ),
        (Gemini, json!([{"candidates": [{"finishReason": "SAFETY"}]}]), "(SAFETY)"),
        (Gemini, json!([{"promptFeedback": {"blockReason": "BLOCKLIST"}}]), "(BLOCKLIST)"),
    ] {
        let failure = Harness::new(dialect).streamed(&hello(), events).unwrap_err();
        assert_eq!((failure.next, failure.billed), (NextStep::Stop, true));
        assert_eq!(failure.message, format!("provider `mock` withheld the reply {reason}"));
    }
}

#[test]
fn a_malformed_call_is_tried_three_times_whatever_other_agents_get() {
    let harness = Harness::new(Gemini);
    let tries = [(); 3].map(|()| {
        harness.body(&[user("Another agent.")]);
        let events = json!([{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]);
        harness.streamed(&hello(), events).unwrap_err().next
    });
    assert_eq!(tries, [RETRY, RETRY, NextStep::Stop]);
}

#[test]
fn a_server_that_never_speaks_the_protocol_is_given_up_on_by_its_url() {
    for dialect in Dialect::ALL {
        let harness = Harness::new(dialect);
        assert_eq!(harness.ask(&hello(), drop).1.unwrap_err().next, RETRY);
        assert_eq!(
            harness.streamed(&hello(), json!([{"hello": "there"}])).unwrap_err().next,
            RETRY
        );
        let failure = harness.ask(&hello(), |it| it.events([])).1.unwrap_err();
        assert_eq!(failure.next, NextStep::Stop);
        assert!(failure.message.contains(&harness.server.url()), "{failure}");

        harness.body(&hello());
        assert!((0..4).all(|_| harness.ask(&hello(), drop).1.unwrap_err().next == RETRY));
    }
}

#[test]
fn a_response_that_fills_its_cap_is_cut_off_whatever_its_status() {
    let harness = Harness::new(Responses);
    for (output, truncated) in [(harness.cap - 1, false), (harness.cap, true)] {
        let response =
            json!({"status": "completed", "usage": {"input_tokens": 1, "output_tokens": output}});
        let answer = harness
            .streamed(&hello(), json!([{"type": "response.completed", "response": response}]));
        assert_eq!(answer.unwrap().reply.truncated, truncated);
    }
}
