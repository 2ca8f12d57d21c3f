//! Rejections that a changed request avoids.

use serde_json::json;
use volery_models::{ModelError, NextStep};
use volery_testkit::Dialect::{self, *};

use crate::harness::*;

#[track_caller]
fn is_amended(failure: ModelError) {
    assert_eq!((failure.next, failure.billed), (NextStep::Amend, false), "{failure}");
}

#[test]
fn a_cap_that_is_too_large_is_lowered_to_the_stated_maximum_or_halved() {
    for (message, ceiling) in [
        (
            "max_tokens is too large: 16384. This model supports at most 4096 completion tokens",
            4096,
        ),
        (
            "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022",
            8192,
        ),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8000]", 8000),
        (
            "it has a maxOutputTokens value of 16384 but the supported range is from 1 (inclusive) to 8193 (exclusive)",
            8192,
        ),
        (
            "This model's maximum context length is 8192 tokens. However, you requested 16484 tokens (100 in the messages, 16384 in the completion).",
            2048,
        ),
        (
            "`max_tokens` must be less than or equal to `6000`, the maximum value for `max_tokens` is less than the `context_window`",
            6000,
        ),
        ("max_tokens is too large for wren-2024-08-06", 8192),
    ] {
        let harness = Harness::new(Chat);
        is_amended(harness.rejected(&hello(), 400, message));
        assert_eq!(harness.model.ceiling(), Some(ceiling), "{message}");
        assert_eq!(harness.body(&hello())["max_tokens"], ceiling);
    }
    let harness = Harness::new(Chat);
    let tries = (0..20).take_while(|_| {
        harness.rejected(&hello(), 400, "max_tokens is too large").next != NextStep::Stop
    });
    assert_eq!(tries.count(), 6);
}

#[test]
fn a_rejected_signature_is_left_out_and_later_ones_are_not() {
    for (dialect, message) in Dialect::ALL.into_iter().zip([
        "Invalid `signature` in `thinking` block",
        "The encrypted content for item rs_1 could not be verified.",
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "Corrupted thought signature.",
    ]) {
        let (harness, mut turns) = (Harness::new(dialect), hello());
        harness.step(&mut turns, "refused");
        is_amended(harness.rejected(&turns, 400, message));
        assert_eq!(
            harness.rejected(&turns, 400, message).next,
            NextStep::Stop,
            "nothing is left to leave out"
        );
        harness.step(&mut turns, "accepted");
        let body = harness.body(&turns);
        assert!(holds(&body, "accepted") && !holds(&body, "refused"), "{body}");
    }
}

#[test]
fn a_model_that_takes_no_images_is_sent_none_again() {
    for (status, message) in [
        (400, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
    ] {
        let (harness, mut turns) =
            (Harness::new(Chat), vec![user("Hello."), pictured("image/png", PIXELS)]);
        is_amended(harness.rejected(&turns, status, message));
        turns.push(pictured("image/png", "b3RoZXI="));
        assert!(!holds(&harness.body(&turns), "base64"));
    }
    let insistent = Harness::with(Chat, json!({}), json!({"images": true}));
    let turns = [user("Hello."), pictured("image/png", PIXELS)];
    assert_eq!(
        insistent.rejected(&turns, 400, "This model does not support images").next,
        NextStep::Stop
    );
}

#[test]
fn one_bad_image_does_not_blind_the_model() {
    let (harness, mut turns) =
        (Harness::new(Anthropic), vec![user("Hello."), pictured("image/png", PIXELS)]);
    is_amended(harness.rejected(&turns, 400, "Could not process image"));
    turns.push(pictured("image/png", "b3RoZXI="));
    let body = harness.body(&turns);
    assert!(holds(&body, "b3RoZXI=") && !holds(&body, PIXELS));
}

#[test]
fn a_servers_own_form_of_its_protocol_is_learnt_once() {
    for (dialect, message, place, expected) in [
        (
            Chat,
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            "/max_completion_tokens",
            Some(json!(16_384)),
        ),
        (
            Chat,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            "/messages/2/reasoning_content",
            Some(json!(" ")),
        ),
        (
            Chat,
            "Function call is missing a thought_signature in functionCall parts.",
            "/messages/2/tool_calls/0/extra_content/google/thought_signature",
            Some(json!("skip_thought_signature_validator")),
        ),
        (
            Chat,
            "'messages.2' : property 'reasoning_details' is unsupported",
            "/messages/2/reasoning_details",
            None,
        ),
        (
            Chat,
            "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.",
            "/messages/3/tool_call_id",
            Some(json!("call00001")),
        ),
        (
            Chat,
            "Unexpected role 'user' after role 'tool'",
            "/messages/5/role",
            Some(json!("assistant")),
        ),
        (Responses, "Encrypted content is not supported with this model.", "/include/0", None),
    ] {
        let (harness, mut turns) = (Harness::new(dialect), hello());
        harness.step(&mut turns, "s");
        turns.push(user("And?"));
        assert_ne!(harness.body(&turns).pointer(place), expected.as_ref(), "{message}");
        is_amended(harness.rejected(&turns, 400, message));
        assert_eq!(harness.body(&turns).pointer(place), expected.as_ref(), "{message}");
        assert!(
            (0..2).any(|_| harness.rejected(&turns, 400, message).next == NextStep::Stop),
            "{message}"
        );
    }
}
