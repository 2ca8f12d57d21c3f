//! A model behind an endpoint: encodes a request for it, and prices or judges what comes back.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderMap;
use url::Url;
use volery_core::Usage;
use volery_spec::{Preset, Protocol, Timeout, Tuning};

use crate::adapter::{self, Order};
use crate::complaint::Complaint;
use crate::conversation::{Conversation, Rules, opening};
use crate::draft::{Draft, OnDelta};
use crate::failure::Fault;
use crate::lessons::{Lessons, Sent};
use crate::memo::{Basis, Memo};
use crate::names::IdForm;
use crate::prices::{Metered, Tariff};
use crate::settings::Settings;
use crate::{
    Answer, Delta, Endpoint, Failure, Meter, Next, Request, anthropic, endpoint, native, stream,
};

/// A guess at an image's tokens, which have little to do with its bytes.
const IMAGE_TOKENS: u64 = 1600;

#[derive(Debug)]
pub(crate) struct Remote {
    pub endpoint: Arc<Endpoint>,
    pub url: Url,
    pub headers: HeaderMap,
    pub preset: Preset,
    pub settings: Settings,
    origin: String,
    tariff: OnceLock<Tariff>,
    lessons: Mutex<Lessons>,
}

#[derive(Debug)]
pub(crate) struct Outgoing {
    pub body: Bytes,
    sent: Sent,
}

impl Remote {
    pub fn new(
        endpoint: Arc<Endpoint>,
        preset: Preset,
        tuning: &Tuning,
        headers: &[(String, String)],
    ) -> Result<Self, Failure> {
        let mut url = endpoint.base.clone();
        adapter::of(endpoint.protocol).locate(&mut url, preset.api_id());
        let settings = Settings::new(&endpoint, &preset, tuning);
        Ok(Self {
            url,
            headers: endpoint::with_headers(endpoint.headers.clone(), headers)?,
            origin: format!("{}/{}", endpoint.protocol.name(), preset.api_id()),
            tariff: OnceLock::new(),
            lessons: Lessons::new(endpoint.host(), &preset, settings.has_new_cap_name).into(),
            endpoint,
            preset,
            settings,
        })
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.preset.timeout_ms.map_or(self.endpoint.timeout, Timeout::limit)
    }

    pub fn tariff(&self) -> &Tariff {
        self.tariff.get_or_init(|| {
            Tariff::find(&self.endpoint.seller, &self.preset, &self.settings.fields)
        })
    }

    pub fn lessons(&self) -> MutexGuard<'_, Lessons> {
        self.lessons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address for messages: without the query, which may hold a key.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub fn encode(self: &Arc<Self>, request: &Request<'_>, memo: &mut Memo) -> Outgoing {
        let (protocol, lessons) = (self.endpoint.protocol, self.lessons());
        let rules = Rules {
            ids: match protocol {
                Protocol::OpenaiCompatible if lessons.quirks.is_strict => IdForm::Nine,
                Protocol::OpenaiCompatible => IdForm::UpTo(40),
                _ => IdForm::UpTo(64),
            },
            alternates: matches!(protocol, Protocol::Anthropic | Protocol::Google),
            binds_reasoning: anthropic::binds_reasoning(self.preset.api_id()),
            takes_gif: protocol != Protocol::Google,
        };
        let cap = request.output_cap.min(lessons.ceiling.unwrap_or(u32::MAX));
        let mut fields = self.settings.fields.clone();
        if request.tools.is_empty() {
            fields.retain(|key, _| {
                !matches!(key.as_str(), "tool_choice" | "parallel_tool_calls" | "toolConfig")
            });
        }
        if request.is_for_summary() {
            // A cache write costs extra, and this prompt is never sent again.
            fields.shift_remove("cache_control");
        }
        let encode = |Memo { walk, list, .. }: &mut Memo| {
            let (preset, lessons, fields) = (&self.preset, &*lessons, fields.clone());
            let conversation = Conversation::new(request, &self.origin, rules, lessons, walk);
            let order = Order { conversation: &conversation, preset, lessons, fields, cap };
            (adapter::of(protocol).encode(order, list), conversation.so_far.cargo)
        };
        memo.rest_on(Basis {
            model: Arc::downgrade(self),
            quirks: lessons.quirks,
            rejected: lessons.rejected.len(),
            opening: opening(request, rules),
        });
        let encoded = encode(memo);
        debug_assert!(encoded == encode(&mut Memo::default()), "the memo changed a request");
        let (body, cargo) = encoded;
        Outgoing { body: body.into(), sent: Sent { cap, quirks: lessons.quirks, cargo } }
    }

    pub async fn send(
        &self,
        request: Outgoing,
        meter: &Meter,
        on_delta: &mut OnDelta<'_>,
    ) -> Result<Answer, Failure> {
        let mut on_delta = |delta: Delta<'_>| on_delta(delta);
        let mut draft = Draft::new(meter, &mut on_delta);
        if let Err(fault) = stream::exchange(self, request.body.clone(), &mut draft).await {
            let failure = self.judge(fault, &request);
            let message = format!("provider `{}` {}", self.endpoint.name, failure.message);
            let is_charged = meter.reading().counted.as_ref().is_some_and(Metered::shows_work);
            let billed = failure.billed || draft.has_output || is_charged;
            return Err(Failure { message, billed, ..failure });
        }
        let Draft { mut reply, slots, .. } = draft;
        let metered = meter.reading().counted.clone();
        let Outgoing { body, sent: Sent { cap, cargo, .. } } = request;
        // llama.cpp calls a response complete even when the cap ended it.
        reply.truncated |= self.endpoint.protocol == Protocol::Openai
            && metered.as_ref().is_some_and(|metered| metered.usage.output >= cap.into());
        reply.native = native::pack(&self.origin, cargo.prefix, slots);
        let stated = metered.as_ref().and_then(|metered| metered.stated);
        // Some servers report zero in place of nothing, which would switch every budget off.
        let metered = metered.filter(|metered| metered.usage.input > 0).unwrap_or_else(|| {
            let text_bytes = body.len().saturating_sub(cargo.image_bytes) as u64;
            let usage = Usage {
                input: Usage::tokens_in(text_bytes) + IMAGE_TOKENS * cargo.images.len() as u64,
                output: Usage::tokens_in(reply.bytes() + reply.reasoning.len() as u64)
                    .min(cap.into()),
                estimated: true,
                ..Usage::default()
            };
            Metered { stated, ..usage.into() }
        });
        Ok(Answer { reply, usage: self.tariff().bill(metered) })
    }

    fn explain(&self, complaint: &Complaint) -> String {
        let keys = &self.endpoint.hint_keys;
        if keys.is_empty() || complaint.status != Some(400) || complaint.next() != Next::Stop {
            return complaint.message.clone();
        }
        let (message, keys) = (complaint.message.trim_end_matches('.'), keys.join("`, `"));
        format!("{message}. Check these fields in its `extra` and reasoning tiers: `{keys}`")
    }

    fn judge(&self, fault: Fault, request: &Outgoing) -> Failure {
        match fault {
            Fault::Judged(failure) => failure,
            Fault::Botched(message) => {
                Failure { message, next: self.lessons().after_botched(&request.body), billed: true }
            }
            Fault::Complaint(complaint) => {
                let protocol = self.endpoint.protocol;
                let (message, next) =
                    match self.lessons().learn(&complaint, &request.sent, protocol, &self.preset) {
                        Some(change) => (
                            format!("{}. {change}.", complaint.message.trim_end_matches('.')),
                            Next::Amend,
                        ),
                        None => (self.explain(&complaint), complaint.next()),
                    };
                Failure { message, next, billed: false }
            }
        }
    }
}
