//! A request's output cap, in each protocol's words.

use serde_json::{Value, json};
use volery_spec::Protocol;

use crate::body::RequestBody;
use crate::rejection::Rejection;

/// The longest reply that a model is taken to give, if its request has no cap.
const LONGEST_REPLY: u32 = 128_000;
/// Anthropic takes no smaller thinking budget.
const LEAST_THINKING: u32 = 1_024;

const CONFIG: &str = "generationConfig";

/// What a request says of the length of its reply.
pub(crate) struct OutputCap {
    written: Option<u32>,
    thinking: Option<u32>,
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64().filter(|it| *it > 0).map(|it| it.try_into().unwrap_or(u32::MAX))
}

/// The fields that may hold the cap. The first is added if there is none.
fn cap_fields(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        Protocol::Anthropic => &["max_tokens"],
        Protocol::Openai => &["max_output_tokens"],
        Protocol::OpenaiCompatible | Protocol::Script => &["max_tokens", "max_completion_tokens"],
        Protocol::Google => &[],
    }
}

impl OutputCap {
    pub fn of(body: &RequestBody) -> Result<Self, Rejection> {
        let config = body.get(CONFIG);
        let replies = [&body.get("n"), &config["candidateCount"], &config["candidate_count"]];
        if replies.iter().any(|count| !count.is_null() && **count != 1) {
            return Err(Rejection::for_good("a request for several replies cannot be metered"));
        }
        let caps = cap_fields(body.protocol).iter().filter_map(|key| count(&body.get(key)));
        Ok(match body.protocol {
            Protocol::Google => Self {
                written: count(&config["maxOutputTokens"]),
                thinking: count(&config["thinkingConfig"]["thinkingBudget"]),
            },
            _ => Self {
                written: caps.max(),
                thinking: count(&body.get("thinking")["budget_tokens"]),
            },
        })
    }

    pub fn is_written(&self) -> bool {
        self.written.is_some()
    }

    pub fn asked(&self) -> u32 {
        self.written.unwrap_or(LONGEST_REPLY)
    }

    /// The lowest cap that leaves the thinking budget as it is. A change of that costs the cache.
    pub fn min(&self) -> u32 {
        self.thinking.map_or(0, |budget| budget.saturating_add(LEAST_THINKING))
    }

    /// The fields to change for a lower cap. A thinking budget must stay below it.
    pub fn lowered(&self, body: &RequestBody, cap: u32) -> Vec<(&'static str, Value)> {
        let budget = self.thinking.filter(|budget| *budget >= cap);
        let budget = budget.map(|_| (cap / 4 * 3).max(LEAST_THINKING));
        if body.protocol == Protocol::Google {
            let mut config = Some(body.get(CONFIG)).filter(Value::is_object).unwrap_or(json!({}));
            config["maxOutputTokens"] = cap.into();
            if let Some(budget) = budget {
                config["thinkingConfig"]["thinkingBudget"] = budget.into();
            }
            return vec![(CONFIG, config)];
        }
        let all = cap_fields(body.protocol);
        let mut keys: Vec<_> = all.iter().filter(|key| !body.get(key).is_null()).collect();
        if keys.is_empty() {
            keys.extend(all.first());
        }
        let thinking = budget.map(|budget| {
            let mut thinking = body.get("thinking");
            thinking["budget_tokens"] = budget.into();
            ("thinking", thinking)
        });
        keys.into_iter().map(|key| (*key, cap.into())).chain(thinking).collect()
    }
}
