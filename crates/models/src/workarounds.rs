//! Workarounds for one model, learnt from its provider's errors and kept in memory.
//!
//! A workaround is learnt only from a request that contained what the error names, and the next
//! request leaves that out. So each retry makes progress, and requests that were in flight together
//! all recover.

use std::collections::{HashMap, HashSet};

use volery_spec::{Preset, Protocol};

use crate::NextStep;
use crate::provider_error::ProviderError;

const MIN_CEILING: u32 = 256;
const UNUSABLE_REPLY_TRIES: u8 = 3;

const CAP_NAMES: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
    "output tokens",
];
const TOO_LARGE: &[&str] =
    &["too large", "too high", "at most", "less than", "maximum", "range", "exceed", "<=", "above"];
const NOT_KNOWN: &[&str] = &[
    "unsupported",
    "not supported",
    "not permitted",
    "unknown",
    "unrecognized",
    "extra_forbidden",
];
const IMAGES: &[&str] =
    &["image", "multimodal", "multi-modal", " vision", "must be a string", "'input text'"];
/// These words blame one image. They do not mean that the model takes no images at all.
const BAD_IMAGE: &[&str] = &[
    "process",
    "corrupt",
    "decode",
    "parse",
    "exceed",
    "large",
    "small",
    "many",
    "valid image",
    "invalid_image",
    "unsupported image",
    "match",
    "policy",
];
const SIGNATURES: &[&str] = &[
    "signature",
    "encrypted content",
    "encrypted_content",
    "redacted_thinking",
    "thinking block",
    "reasoning_details",
    "type 'reasoning'",
    "'reasoning' item",
    "'rs_",
];

#[derive(Debug, Default)]
pub(crate) struct Workarounds {
    pub ceiling: Option<u32>,
    pub quirks: Quirks,
    /// The checksums of the images and the reasoning that the provider rejected.
    pub rejected: HashSet<u32>,
    /// How often each request has had an unusable reply, by its checksum.
    unusable_replies: HashMap<u32, u8>,
}

/// The ways in which a server departs from its protocol's usual form.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) struct Quirks {
    pub takes_no_images: bool,
    /// Responses: it cannot return encrypted reasoning.
    pub lacks_encryption: bool,
    /// Chat: the cap is called `max_completion_tokens`.
    pub has_new_cap_name: bool,
    /// Chat: it does not take back the reasoning that it sends.
    pub takes_no_reasoning: bool,
    /// Chat: each turn with calls must have reasoning, as on DeepSeek.
    pub needs_reasoning: bool,
    /// Chat: each turn with calls must be signed, as on Gemini.
    pub needs_signatures: bool,
    /// Chat: ids have nine characters, and no user message follows a result, as on Mistral.
    pub is_strict: bool,
}

/// What a request contained, kept so that an error can be traced to it.
#[derive(Debug)]
pub(crate) struct SentRequest {
    pub cap: u32,
    pub quirks: Quirks,
    pub rejectable: RejectableParts,
}

impl Workarounds {
    /// Starts with the quirks that are known for the vendors' own hosts.
    pub fn new(host: &str, preset: &Preset, has_new_cap_name: bool) -> Self {
        let quirks = Quirks {
            takes_no_images: preset.images == Some(false),
            has_new_cap_name: has_new_cap_name
                || host.ends_with("api.openai.com")
                || host.ends_with(".openai.azure.com"),
            needs_reasoning: host == "api.deepseek.com",
            needs_signatures: host == "generativelanguage.googleapis.com",
            is_strict: host == "api.mistral.ai",
            ..Quirks::default()
        };
        Self { quirks, ..Self::default() }
    }

    /// Learns a workaround for the error if there is one, and returns how the next request will
    /// differ.
    pub fn learn(
        &mut self,
        error: &ProviderError,
        sent: &SentRequest,
        protocol: Protocol,
        preset: &Preset,
    ) -> Option<String> {
        if !error.may_blame_request() {
            return None;
        }
        if self.learn_quirk(error, sent.quirks, protocol) {
            return Some("The next request takes that into account".into());
        }
        if let Some(ceiling) = ceiling(error, sent.cap) {
            self.ceiling = Some(self.ceiling.map_or(ceiling, |known| known.min(ceiling)));
            return Some(format!("The output cap is lowered to {ceiling}"));
        }
        if matches!(error.next(), NextStep::Compact { .. }) {
            return None;
        }
        let RejectableParts { images, reasoning, .. } = &sent.rejectable;
        if !images.is_empty() && error.mentions(IMAGES) {
            match preset.images {
                _ if error.mentions(BAD_IMAGE) => self.rejected.extend(images),
                None => self.quirks.takes_no_images = true,
                Some(_) => return None,
            }
            return Some("The images are left out".into());
        }
        if !reasoning.is_empty() && error.mentions(SIGNATURES) {
            self.rejected.extend(reasoning);
            return Some("The earlier reasoning is left out".into());
        }
        None
    }

    fn learn_quirk(&mut self, error: &ProviderError, had: Quirks, protocol: Protocol) -> bool {
        let mentions = |phrase| error.mentions(&[phrase]);
        let is_unknown = error.mentions(NOT_KNOWN);
        let is_missing = error.mentions(&["missing", "must be passed", "required"]);
        let now = &mut self.quirks;
        let quirk = match protocol {
            Protocol::Openai if !had.lacks_encryption && is_unknown && mentions("encrypted") => {
                &mut now.lacks_encryption
            }
            _ if protocol != Protocol::OpenaiCompatible => return false,
            _ if !had.has_new_cap_name && is_unknown && mentions("max_completion_tokens") => {
                &mut now.has_new_cap_name
            }
            _ if !had.needs_reasoning && is_missing && mentions("reasoning_content") => {
                &mut now.needs_reasoning
            }
            _ if !had.needs_signatures && is_missing && mentions("thought_signature") => {
                &mut now.needs_signatures
            }
            _ if !had.takes_no_reasoning
                && is_unknown
                && mentions("reasoning")
                && mentions("messages") =>
            {
                &mut now.takes_no_reasoning
            }
            _ if !had.is_strict && error.mentions(&["a length of 9", "after role 'tool'"]) => {
                &mut now.is_strict
            }
            _ => return false,
        };
        *quirk = true;
        true
    }

    /// Counts an unusable reply to the request with this body.
    pub fn after_unusable_reply(&mut self, body: &[u8]) -> NextStep {
        let request = crc32fast::hash(body);
        let tries = self.unusable_replies.remove(&request).unwrap_or(0) + 1;
        if tries == UNUSABLE_REPLY_TRIES {
            return NextStep::Stop;
        }
        self.unusable_replies.insert(request, tries);
        NextStep::RETRY
    }
}

/// Returns the output cap to try next, if the error says that `cap` is too large.
fn ceiling(error: &ProviderError, cap: u32) -> Option<u32> {
    let lower = match error.next() {
        // The cap counts against the window, and no summary could make room for one this large.
        NextStep::Compact { window: Some(window) } => {
            let is_blamed = error.numbers().any(|number| number == u64::from(cap));
            (is_blamed && u64::from(cap) > window / 2).then_some(window / 4)?
        }
        NextStep::Compact { window: None } => return None,
        _ if error.mentions(CAP_NAMES) && error.mentions(TOO_LARGE) => {
            let plausible = u64::from(MIN_CEILING)..u64::from(cap);
            let stated = error.numbers().filter(|number| plausible.contains(number)).max();
            let past = u64::from(error.mentions(&["(exclusive)"]));
            stated.map_or(u64::from(cap / 2), |stated| stated - past)
        }
        _ => return None,
    };
    u32::try_from(lower).ok().filter(|lower| *lower >= MIN_CEILING)
}

/// The parts of a request that a provider may reject, each identified by its checksum.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct RejectableParts {
    pub images: Vec<u32>,
    pub image_bytes: usize,
    pub reasoning: Vec<u32>,
    /// The checksum of the whole conversation, if the model's reasoning is bound to it.
    pub prefix: Option<u32>,
}
