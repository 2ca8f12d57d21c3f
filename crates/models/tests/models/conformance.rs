//! Every adapter over recorded traffic, whose expected values come from the vendors' SDKs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use volery_models::{Completion, ModelError, NextStep};
use volery_testkit::{Dialect, shared};

use crate::harness::*;

struct Recording {
    dialect: Dialect,
    folder: PathBuf,
    number: u32,
}

impl Recording {
    fn file(&self, number: u32, name: &str) -> Option<Vec<u8>> {
        fs::read(self.folder.join(format!("{number}.{name}"))).ok()
    }

    fn json(&self, number: u32, name: &str) -> Option<Value> {
        self.file(number, name).map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }

    fn stream(&self) -> Option<Vec<u8>> {
        self.file(self.number, "response.sse")
    }

    fn name(&self) -> String {
        format!("{} {}", self.folder.display(), self.number)
    }
}

/// `None` without the corpus.
fn recordings() -> Option<Vec<Recording>> {
    let corpus = shared("corpus/providers")?;
    let mut all = Vec::new();
    for (dialect, name) in
        Dialect::ALL.into_iter().zip(["chat", "responses", "anthropic", "gemini"])
    {
        let mut folders: Vec<_> =
            fs::read_dir(corpus.join(name)).unwrap().map(|it| it.unwrap().path()).collect();
        folders.sort();
        for folder in folders {
            let exists =
                |number: &u32| Path::exists(&folder.join(format!("{number}.expected.json")));
            all.extend((1..).take_while(exists).map(|number| Recording {
                dialect,
                folder: folder.clone(),
                number,
            }));
        }
    }
    Some(all)
}

fn play(harness: &Harness, stream: &[u8], seed: u64) -> Result<Completion, ModelError> {
    let mut random = fastrand::Rng::with_seed(seed);
    let longest = [3, 40, 700, 100_000][seed as usize % 4];
    let mut rest = stream;
    let pieces =
        std::iter::from_fn(|| rest.split_off(..random.usize(1..=longest).min(rest.len().max(1))));
    harness.ask(&hello(), |it| it.pieces(pieces)).1
}

fn outcome(Completion { reply, usage }: &Completion) -> Value {
    let calls = reply.calls.iter().map(|call| {
        let blank = (call.arguments.is_empty() && !reply.truncated).then(|| json!({}));
        let arguments =
            blank.or(serde_json::from_str(&call.arguments).ok()).unwrap_or(json!(call.arguments));
        json!({"name": call.name, "arguments": arguments})
    });
    let is_signed = reply.native.as_ref().is_some_and(|native| !reasoning(&native.data).is_empty());
    json!({
        "status": 200,
        "text": reply.text,
        "tool_calls": calls.collect::<Value>(),
        "has_reasoning": is_signed || !reply.reasoning.is_empty(),
        "truncated": reply.truncated,
        "usage": {"input": usage.input, "cached_input": usage.cached_input, "output": usage.output},
    })
}

/// Each piece of reasoning and each signature in `value`, in order, with the name of its field.
fn reasoning(value: &Value) -> Vec<(String, String)> {
    const FIELDS: [&str; 6] = [
        "signature",
        "thoughtSignature",
        "encrypted_content",
        "thinking",
        "reasoning_content",
        "data",
    ];
    let Value::Object(fields) = value else {
        return value.as_array().into_iter().flatten().flat_map(reasoning).collect();
    };
    let kind = value["type"].as_str().unwrap_or_default();
    let is_thought =
        value["thought"] == true || kind.starts_with("reasoning") || kind == "summary_text";
    let mut fields: Vec<_> = fields.iter().filter(|(key, _)| *key != "inlineData").collect();
    fields.sort_by_key(|(key, _)| *key);
    let found = fields.into_iter().flat_map(|(key, field)| match field.as_str() {
        Some(text)
            if FIELDS.contains(&key.as_str())
                || (is_thought && ["text", "id"].contains(&key.as_str())) =>
        {
            vec![(key.clone(), text.to_owned())]
        }
        _ => reasoning(field),
    });
    found.collect()
}

#[test]
fn every_recording_gives_what_the_vendors_sdk_gives_however_it_is_split() {
    let Some(recordings) = recordings() else { return };
    assert!(recordings.len() > 80, "only {} recordings", recordings.len());
    for (place, recording) in (0..).zip(&recordings) {
        let (harness, name) = (Harness::new(recording.dialect), recording.name());
        let expected = recording.json(recording.number, "expected.json").unwrap();
        if let Some(stream) = recording.stream() {
            for seed in place * 4..place * 4 + 4 {
                let answer =
                    play(&harness, &stream, seed).unwrap_or_else(|error| panic!("{name}: {error}"));
                assert_eq!(outcome(&answer), expected, "{name}, seed {seed}");
                assert!(!answer.usage.estimated, "{name}");
            }
            continue;
        }
        let body = recording.json(recording.number, "response.json").unwrap();
        let status = expected["status"].as_u64().unwrap() as u16;
        let failure =
            harness.ask(&hello(), |it| it.status(status, "", &body.to_string())).1.unwrap_err();
        let said = [&body["error"]["message"], &body["error"], &body["message"]]
            .into_iter()
            .find_map(Value::as_str);
        assert!(failure.message.contains(said.unwrap()) && !failure.billed, "{name}: {failure:?}");
        let next = if name.contains("overflow") {
            NextStep::Compact { window: Some(512) }
        } else {
            NextStep::Stop
        };
        assert_eq!(failure.next, next, "{name}");
    }
}

#[test]
fn the_next_request_carries_back_the_same_reasoning_and_signatures() {
    let Some(recordings) = recordings() else { return };
    let mut with_reasoning = 0;
    for recording in &recordings {
        let Some(next) = recording.json(recording.number + 1, "request.json") else { continue };
        let (name, history) = (recording.name(), recording.dialect.history());
        let before = reasoning(&recording.json(recording.number, "request.json").unwrap()[history]);
        let mut theirs = reasoning(&next[history]);
        theirs.retain(|piece| !before.contains(piece));

        // This client renamed the field that the reasoning came in.
        let field = name.contains("doubleword").then_some("reasoning_content");
        let preset =
            json!({"model": next["model"].as_str().unwrap_or("wren"), "reasoning_field": field});
        let harness = Harness::with(recording.dialect, json!({}), preset);
        let reply = play(&harness, &recording.stream().unwrap(), 1).unwrap().reply;
        let body = harness.body(&[user("Hello."), round(reply)]);
        let mut ours = reasoning(&body[history]);
        if recording.dialect == Dialect::Chat {
            // Some of these clients dropped reasoning, or one of its two copies.
            ours.retain(|(key, _)| theirs.iter().any(|(their_key, _)| key == their_key));
        }
        ours.retain(|(_, text)| text != "skip_thought_signature_validator");
        assert_eq!(ours, theirs, "{name}");
        with_reasoning += usize::from(!theirs.is_empty());
    }
    assert!(with_reasoning >= 10, "only {with_reasoning} cases had reasoning");
}

#[test]
fn a_stream_that_is_cut_short_is_never_an_answer() {
    let Some(recordings) = recordings() else { return };
    for (seed, recording) in (0..).zip(&recordings) {
        let Some(stream) = recording.stream() else { continue };
        let harness = Harness::new(recording.dialect);
        let whole = play(&harness, &stream, 3).unwrap();
        let text = str::from_utf8(&stream).unwrap();
        let ending = match recording.dialect {
            Dialect::Chat => text.find("\"finish_reason\":\""),
            Dialect::Responses => text.rfind("\"type\":\"response."),
            Dialect::Anthropic => text.find("\"stop_reason\":\""),
            Dialect::Gemini => text.rfind("\"finishReason\""),
        };
        let ending = ending.unwrap_or_else(|| text.find("[DONE]").unwrap());

        let mut random = fastrand::Rng::with_seed(seed);
        let between_events = text.match_indices("\n\n").chain(text.match_indices("\n\r\n"));
        let mut cuts: Vec<_> = between_events.map(|(at, gap)| at + gap.len()).collect();
        cuts.drain(..cuts.len().saturating_sub(12));
        cuts.extend((0..12).map(|_| random.usize(..stream.len())).chain([0, ending]));
        for cut in cuts {
            let name = format!("{} cut at {cut}", recording.name());
            match play(&harness, &stream[..cut], 3) {
                Err(failure) => {
                    assert!(
                        matches!(failure.next, NextStep::Retry { .. }) && failure.billed,
                        "{name}"
                    )
                }
                // Only what follows the reply, such as its usage, was lost.
                Ok(answer) => assert!(cut > ending && answer.reply == whole.reply, "{name}"),
            }
        }
    }
}
