//! A request's JSON, cut into parts: its fields, and the items of those that are lists.
//!
//! A request mostly repeats an earlier one. A part that the earlier one had is not parsed again, and its
//! tokens are in the provider's count of that one. A part that needs no change keeps its bytes.

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use volery_core::Usage;
use volery_secrets::Secrets;
use volery_spec::Protocol;

use crate::inspect::{Inspector, PartCost, WebAccess};
use crate::rejection::Rejection;

/// Each of these has the provider use stored input, work on unseen, or call other servers or models.
/// The budget could not bound that.
const UNBOUNDED_FIELDS: [&str; 11] = [
    "background",
    "cachedContent",
    "cached_content",
    "container",
    "conversation",
    "generation_config",
    "mcp_servers",
    "models",
    "plugins",
    "previous_response_id",
    "prompt",
];

/// New text up to this size is reserved for at a token a byte, which no text passes. The rest counts
/// half, or a long conversation that is resumed would never fit.
const SURE_BYTES: u64 = 128 << 10;

#[derive(Clone)]
pub(crate) struct RequestBody {
    pub protocol: Protocol,
    fields: IndexMap<String, Field>,
}

#[derive(Clone)]
struct Field {
    is_list: bool,
    parts: Vec<Part>,
}

#[derive(Clone, Default)]
struct Part {
    original: Bytes,
    /// What is sent in its place. It is empty if the part is left out.
    changed: Option<Bytes>,
    cost: PartCost,
    /// The earlier request had it too.
    is_repeated: bool,
}

impl Part {
    fn sent(&self) -> &Bytes {
        self.changed.as_ref().unwrap_or(&self.original)
    }

    fn text_bytes(&self) -> u64 {
        (self.sent().len() as u64).saturating_sub(self.cost.image_bytes)
    }
}

/// A request that was answered, with the provider's count of it and of its reply.
pub(crate) struct CountedBody {
    pub model: String,
    pub body: RequestBody,
    pub usage: Usage,
}

fn malformed(error: serde_json::Error) -> Rejection {
    Rejection::for_good(format!("the request is no plain JSON object: {error}"))
}

impl RequestBody {
    pub fn split(protocol: Protocol, bytes: &Bytes) -> Result<Self, Rejection> {
        let part = |raw: &RawValue| Part {
            original: bytes.slice_ref(raw.get().as_bytes()),
            ..Part::default()
        };
        let written: IndexMap<String, &RawValue> =
            serde_json::from_slice(bytes).map_err(malformed)?;
        let mut fields = IndexMap::new();
        for (key, raw) in written {
            let is_set = !matches!(raw.get(), "null" | "false" | "[]");
            if is_set && UNBOUNDED_FIELDS.contains(&key.as_str()) {
                return Err(Rejection::for_good(format!(
                    "a request with `{key}` cannot be metered"
                )));
            }
            // Google takes one item in place of a list of one, which would get past the look at tools.
            let is_list = raw.get().starts_with('[') || key == "tools" && is_set;
            let items: Vec<&RawValue> = match is_list {
                true => serde_json::from_str(raw.get()).map_err(malformed)?,
                false => vec![raw],
            };
            fields.insert(key, Field { is_list, parts: items.into_iter().map(part).collect() });
        }
        Ok(Self { protocol, fields })
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.fields.values().flat_map(|field| &field.parts)
    }

    fn same_part(&self, key: &str, index: usize, part: &Part) -> Option<&Part> {
        self.fields.get(key)?.parts.get(index).filter(|own| own.original == part.original)
    }

    /// The bytes of the parts that `earlier` has in the same places.
    pub fn shared_bytes(&self, earlier: &Self) -> usize {
        let of_field = |(key, field): (&String, &Field)| -> usize {
            let parts = field.parts.iter().enumerate();
            let shared = parts.filter_map(|(index, part)| earlier.same_part(key, index, part));
            shared.map(|part| part.original.len()).sum()
        };
        self.fields.iter().map(of_field).sum()
    }

    pub fn original_bytes(&self) -> usize {
        self.parts().map(|part| part.original.len()).sum()
    }

    /// Makes every part fit to leave.
    pub fn inspect(
        &mut self,
        earlier: Option<&Self>,
        secrets: &Secrets,
        web: WebAccess,
    ) -> Result<(), Rejection> {
        let protocol = self.protocol;
        for (key, field) in self.fields.iter_mut().filter(|(key, _)| *key != "model") {
            for (index, part) in field.parts.iter_mut().enumerate() {
                if let Some(same) = earlier.and_then(|it| it.same_part(key, index, part)) {
                    (part.changed, part.cost) = (same.changed.clone(), same.cost);
                    part.is_repeated = true;
                    continue;
                }
                let mut value: Value = serde_json::from_slice(&part.original).map_err(malformed)?;
                let cost = PartCost::default();
                let mut inspector = Inspector { protocol, secrets, web, cost, has_changed: false };
                let stays = match key.as_str() {
                    "tools" => inspector.tool(&mut value),
                    _ => inspector.message(&mut value).map(|()| true)?,
                };
                part.cost = inspector.cost;
                part.changed = match stays {
                    true => inspector.has_changed.then(|| value.to_string().into()),
                    false => Some(Bytes::new()),
                };
            }
        }
        Ok(())
    }

    /// Its input in tokens: a guess, and the most that is reserved for. `earlier` is the usage of the
    /// request that it was inspected against.
    pub fn input_tokens(&self, earlier: Option<Usage>) -> (u64, u64) {
        let bound = |bytes: u64| bytes.min(SURE_BYTES) + bytes.saturating_sub(SURE_BYTES) / 2;
        let all: u64 = self.parts().map(Part::text_bytes).sum();
        let new = self.parts().filter(|part| !part.is_repeated).map(Part::text_bytes).sum();
        let alone = (Usage::tokens_in(all), bound(all));
        // The last output counts too: hidden reasoning comes back as input.
        let repeated = earlier.map(|last| {
            (
                last.input.saturating_add(Usage::tokens_in(new)),
                last.total().saturating_add(bound(new)),
            )
        });
        repeated.filter(|(_, most)| *most < alone.1).unwrap_or(alone)
    }

    pub fn searches(&self) -> u64 {
        self.parts().fold(0, |sum, part| sum.saturating_add(part.cost.searches))
    }

    pub fn has_long_cache(&self) -> bool {
        self.parts().any(|part| part.cost.has_long_cache)
    }

    /// A field that is no list, or null.
    pub fn get(&self, key: &str) -> Value {
        let part = self.fields.get(key).filter(|it| !it.is_list).and_then(|it| it.parts.first());
        part.and_then(|part| serde_json::from_slice(part.sent()).ok()).unwrap_or_default()
    }

    /// Its JSON, with these fields changed or added.
    pub fn to_bytes(&self, changes: &[(&str, Value)]) -> Bytes {
        let mut json = Vec::with_capacity(self.parts().map(|it| it.sent().len() + 32).sum());
        let name = |json: &mut Vec<u8>, key: &str| {
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend(Value::from(key).to_string().bytes().chain([b':']));
        };
        for (key, field) in &self.fields {
            name(&mut json, key);
            if let Some((_, value)) = changes.iter().find(|(changed, _)| changed == key) {
                json.extend(value.to_string().bytes());
                continue;
            }
            json.extend(field.is_list.then_some(b'['));
            let kept = field.parts.iter().map(Part::sent).filter(|sent| !sent.is_empty());
            for (index, sent) in kept.enumerate() {
                json.extend((index > 0).then_some(b','));
                json.extend_from_slice(sent);
            }
            json.extend(field.is_list.then_some(b']'));
        }
        for (key, value) in changes.iter().filter(|(key, _)| !self.fields.contains_key(*key)) {
            name(&mut json, key);
            json.extend(value.to_string().bytes());
        }
        json.extend_from_slice(if json.is_empty() { b"{}" } else { b"}" });
        json.into()
    }
}
