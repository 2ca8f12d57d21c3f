//! A request that is encoded with a cache is the same as one that is encoded afresh.

use serde_json::json;
use volery_core::Reply;
use volery_models::{EncodingCache, HistoryTurn, ModelRequest};
use volery_testkit::{Dialect, SignedReply};

use crate::harness::*;

fn grow(harness: &mut Harness, turns: &mut Vec<HistoryTurn>, random: &mut fastrand::Rng) {
    let said = |text: &str| round(Reply { text: text.into(), ..Reply::default() });
    match random.u8(..12) {
        0 => turns.push(user(" ")),
        1 => turns.push(said("")),
        2 | 3 => turns.push(user("And now?")),
        4 => turns.push(said("A heron.")),
        5 => turns.push(pictured("image/png", PIXELS)),
        6 => {
            let calls = vec![call(["", "a", "call00002"][random.usize(..3)], "look", "{}")];
            turns.push(round(Reply { calls, ..Reply::default() }));
        }
        7 => harness.system = ["Watch birds.", "Count birds."][random.usize(..2)],
        8 => {
            let lessons = [
                "Invalid signature",
                "Cannot decode the image",
                "Unexpected role 'user' after role 'tool'",
            ];
            harness.rejected(turns, 400, lessons[random.usize(..3)]);
        }
        9 => {
            let reply = SignedReply { signature: "s", text: "Seen.", ..SignedReply::default() };
            let (_, answer) = harness.ask(turns, |it| it.reply(&reply));
            turns.push(round(answer.unwrap().reply));
        }
        _ => drop(harness.step(turns, &format!("s{}", turns.len()))),
    }
}

#[test]
fn whatever_is_added_or_learnt_between_requests() {
    let thinking = json!({"model": "claude-3-7-sonnet", "reasoning_effort": "low"});
    let presets = Dialect::ALL.map(|dialect| (dialect, json!({"model": "claude-opus-9"})));
    for (dialect, preset) in presets.into_iter().chain([(Dialect::Anthropic, thinking)]) {
        for seed in 0..4 {
            let mut harness = Harness::with(dialect, json!({}), preset.clone());
            let other = Harness::new(dialect).model;
            let (mut turns, mut cache) = (hello(), EncodingCache::default());
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..25 {
                (0..random.u8(..3)).for_each(|_| grow(&mut harness, &mut turns, &mut random));
                let model = if random.u8(..10) == 0 { &other } else { &harness.model };
                let request = ModelRequest {
                    system: harness.system,
                    tools: &harness.tools,
                    turns: &turns,
                    speaker: ["ada", "ada"],
                    replies: 0,
                    output_cap: harness.cap,
                };
                let [next, afresh] =
                    [model.prepare_next(&request, &mut cache), model.prepare(&request)]
                        .map(|call| String::from_utf8(call.body().into()).unwrap());
                assert_eq!(next, afresh, "seed {seed}");
            }
        }
    }
}
