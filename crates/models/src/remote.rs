//! A model on a server. This encodes its requests, prices its replies and classifies its errors.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use volery_core::Usage;
use volery_spec::{Preset, Protocol, Timeout, Tuning};

use crate::adapter::EncodeParams;
use crate::conversation::{Conversation, ConversationRules, opening};
use crate::encoding_cache::{CacheKey, EncodingCache};
use crate::exchange_error::ExchangeError;
use crate::names::IdForm;
use crate::prices::{Pricing, ReportedUsage};
use crate::protocols::{adapter_for, binds_reasoning};
use crate::provider_error::ProviderError;
use crate::reading::SharedReading;
use crate::reply_builder::{OnDelta, ReplyBuilder};
use crate::settings::RequestSettings;
use crate::stream::{self, RequestTarget};
use crate::workarounds::{SentRequest, Workarounds};
use crate::{Completion, Delta, Endpoint, ModelError, ModelRequest, NextStep, native};

/// A guess at an image's tokens, which have little to do with its bytes.
const IMAGE_TOKENS: u64 = 1600;

#[derive(Debug)]
pub(crate) struct RemoteModel {
    /// Tells this model from every other in the process, for the encoding cache.
    id: u64,
    destination: RequestTarget,
    pub preset: Preset,
    pub settings: RequestSettings,
    origin: String,
    pricing: OnceLock<Pricing>,
    workarounds: Mutex<Workarounds>,
}

/// An encoded request.
#[derive(Debug)]
pub(crate) struct EncodedRequest {
    pub body: Bytes,
    sent: SentRequest,
}

impl RemoteModel {
    pub fn new(
        endpoint: Arc<Endpoint>,
        preset: Preset,
        tuning: &Tuning,
        headers: &[(String, String)],
    ) -> Result<Self, ModelError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut url = endpoint.base.clone();
        adapter_for(endpoint.protocol).locate(&mut url, preset.api_id());
        let settings = RequestSettings::new(&endpoint, &preset, tuning);
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            origin: format!("{}/{}", endpoint.protocol.name(), preset.api_id()),
            pricing: OnceLock::new(),
            workarounds: Workarounds::new(endpoint.host(), &preset, settings.has_new_cap_name)
                .into(),
            destination: RequestTarget {
                url,
                headers: volery_http::with_headers(endpoint.headers.clone(), headers)?,
                timeout: preset.timeout_ms.map_or(endpoint.timeout, Timeout::limit),
                endpoint,
            },
            preset,
            settings,
        })
    }

    pub fn pricing(&self) -> &Pricing {
        self.pricing.get_or_init(|| {
            Pricing::find(&self.destination.endpoint.seller, &self.preset, &self.settings.fields)
        })
    }

    pub fn workarounds(&self) -> MutexGuard<'_, Workarounds> {
        self.workarounds.lock()
    }

    pub fn encode(&self, request: &ModelRequest<'_>, cache: &mut EncodingCache) -> EncodedRequest {
        let (protocol, workarounds) = (self.destination.endpoint.protocol, self.workarounds());
        let rules = ConversationRules {
            ids: match protocol {
                Protocol::OpenaiCompatible if workarounds.quirks.is_strict => IdForm::Nine,
                Protocol::OpenaiCompatible => IdForm::UpTo(40),
                _ => IdForm::UpTo(64),
            },
            alternates: matches!(protocol, Protocol::Anthropic | Protocol::Google),
            binds_reasoning: binds_reasoning(self.preset.api_id()),
            takes_gif: protocol != Protocol::Google,
        };
        let cap = request.output_cap.min(workarounds.ceiling.unwrap_or(u32::MAX));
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
        let encode = |EncodingCache { cursor, list, .. }: &mut EncodingCache| {
            let (preset, workarounds, fields) = (&self.preset, &*workarounds, fields.clone());
            let conversation = Conversation::new(request, &self.origin, rules, workarounds, cursor);
            let params =
                EncodeParams { conversation: &conversation, preset, workarounds, fields, cap };
            (adapter_for(protocol).encode(params, list), conversation.state.rejectable)
        };
        cache.reset_unless(CacheKey {
            model_id: self.id,
            quirks: workarounds.quirks,
            rejected: workarounds.rejected.len(),
            opening: opening(request, rules),
        });
        let encoded = encode(cache);
        debug_assert!(
            encoded == encode(&mut EncodingCache::default()),
            "the cache changed a request"
        );
        let (body, rejectable) = encoded;
        EncodedRequest {
            body: body.into(),
            sent: SentRequest { cap, quirks: workarounds.quirks, rejectable },
        }
    }

    pub async fn send(
        &self,
        request: EncodedRequest,
        reading: &SharedReading,
        on_delta: &mut OnDelta<'_>,
    ) -> Result<Completion, ModelError> {
        let mut on_delta = |delta: Delta<'_>| on_delta(delta);
        let mut builder = ReplyBuilder::new(reading, &mut on_delta);
        if let Err(fault) =
            stream::exchange(&self.destination, request.body.clone(), &mut builder).await
        {
            let failure = self.classify(fault, &request);
            let message =
                format!("provider `{}` {}", self.destination.endpoint.name, failure.message);
            let is_charged = reading.lock().counted.as_ref().is_some_and(ReportedUsage::shows_work);
            let billed = failure.billed || builder.has_output || is_charged;
            return Err(ModelError { message, billed, ..failure });
        }
        let ReplyBuilder { mut reply, slots, .. } = builder;
        let metered = reading.lock().counted.clone();
        let EncodedRequest { body, sent: SentRequest { cap, rejectable, .. } } = request;
        // llama.cpp calls a response complete even when the cap ended it.
        reply.truncated |= self.destination.endpoint.protocol == Protocol::Openai
            && metered.as_ref().is_some_and(|metered| metered.usage.output >= cap.into());
        reply.native = native::pack(&self.origin, rejectable.prefix, slots);
        let stated = metered.as_ref().and_then(|metered| metered.stated);
        // Some servers report zero in place of nothing, which would switch every budget off.
        let metered = metered.filter(|metered| metered.usage.input > 0).unwrap_or_else(|| {
            let text_bytes = body.len().saturating_sub(rejectable.image_bytes) as u64;
            let usage = Usage {
                input: Usage::tokens_in(text_bytes) + IMAGE_TOKENS * rejectable.images.len() as u64,
                output: Usage::tokens_in(reply.bytes() + reply.reasoning.len() as u64)
                    .min(cap.into()),
                estimated: true,
                ..Usage::default()
            };
            ReportedUsage { stated, ..usage.into() }
        });
        Ok(Completion { reply, usage: self.pricing().bill(metered) })
    }

    fn explain(&self, error: &ProviderError) -> String {
        let keys = &self.destination.endpoint.hint_keys;
        if keys.is_empty() || error.status != Some(400) || error.next() != NextStep::Stop {
            return error.message.clone();
        }
        let (message, keys) = (error.message.trim_end_matches('.'), keys.join("`, `"));
        format!("{message}. Check these fields in its `extra` and reasoning tiers: `{keys}`")
    }

    fn classify(&self, fault: ExchangeError, request: &EncodedRequest) -> ModelError {
        match fault {
            ExchangeError::Classified(failure) => failure,
            ExchangeError::UnusableReply(message) => ModelError {
                message,
                next: self.workarounds().after_unusable_reply(&request.body),
                billed: true,
            },
            ExchangeError::Provider(error) => {
                let protocol = self.destination.endpoint.protocol;
                let (message, next) =
                    match self.workarounds().learn(&error, &request.sent, protocol, &self.preset) {
                        Some(change) => (
                            format!("{}. {change}.", error.message.trim_end_matches('.')),
                            NextStep::Amend,
                        ),
                        None => (self.explain(&error), error.next()),
                    };
                ModelError { message, next, billed: false }
            }
        }
    }
}
