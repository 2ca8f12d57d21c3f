//! What a provider's rejections have taught about one model, kept in memory.
//!
//! A lesson is drawn only from a request that had the thing complained of, and the next request
//! lacks it. So each retry makes progress, and requests that were in flight together all heal.

use std::collections::{HashMap, HashSet};

use volery_spec::{Preset, Protocol};

use crate::Next;
use crate::complaint::Complaint;
use crate::conversation::Cargo;

const LOWEST_CEILING: u32 = 256;
const BOTCHED_TRIES: u8 = 3;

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
/// These blame one picture, and not the model.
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
pub(crate) struct Lessons {
    pub ceiling: Option<u32>,
    pub quirks: Quirks,
    /// The marks of images and of reasoning that the provider would not take.
    pub rejected: HashSet<u32>,
    /// How often each request has had an unusable reply, by its checksum.
    botched: HashMap<u32, u8>,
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

/// What a request was made of.
#[derive(Debug)]
pub(crate) struct Sent {
    pub cap: u32,
    pub quirks: Quirks,
    pub cargo: Cargo,
}

impl Lessons {
    /// Starts with what is known of the vendors' own hosts.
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

    /// Returns how the next request will differ, if it can avoid the complaint.
    pub fn learn(
        &mut self,
        complaint: &Complaint,
        sent: &Sent,
        protocol: Protocol,
        preset: &Preset,
    ) -> Option<String> {
        if !complaint.may_blame_request() {
            return None;
        }
        if self.learn_quirk(complaint, sent.quirks, protocol) {
            return Some("The next request takes that into account".into());
        }
        if let Some(ceiling) = ceiling(complaint, sent.cap) {
            self.ceiling = Some(self.ceiling.map_or(ceiling, |known| known.min(ceiling)));
            return Some(format!("The output cap is lowered to {ceiling}"));
        }
        if matches!(complaint.next(), Next::Compact { .. }) {
            return None;
        }
        let Cargo { images, reasoning, .. } = &sent.cargo;
        if !images.is_empty() && complaint.says(IMAGES) {
            match preset.images {
                _ if complaint.says(BAD_IMAGE) => self.rejected.extend(images),
                None => self.quirks.takes_no_images = true,
                Some(_) => return None,
            }
            return Some("The images are left out".into());
        }
        if !reasoning.is_empty() && complaint.says(SIGNATURES) {
            self.rejected.extend(reasoning);
            return Some("The earlier reasoning is left out".into());
        }
        None
    }

    fn learn_quirk(&mut self, complaint: &Complaint, had: Quirks, protocol: Protocol) -> bool {
        let says = |phrase| complaint.says(&[phrase]);
        let is_unknown = complaint.says(NOT_KNOWN);
        let is_missing = complaint.says(&["missing", "must be passed", "required"]);
        let now = &mut self.quirks;
        let quirk = match protocol {
            Protocol::Openai if !had.lacks_encryption && is_unknown && says("encrypted") => {
                &mut now.lacks_encryption
            }
            _ if protocol != Protocol::OpenaiCompatible => return false,
            _ if !had.has_new_cap_name && is_unknown && says("max_completion_tokens") => {
                &mut now.has_new_cap_name
            }
            _ if !had.needs_reasoning && is_missing && says("reasoning_content") => {
                &mut now.needs_reasoning
            }
            _ if !had.needs_signatures && is_missing && says("thought_signature") => {
                &mut now.needs_signatures
            }
            _ if !had.takes_no_reasoning && is_unknown && says("reasoning") && says("messages") => {
                &mut now.takes_no_reasoning
            }
            _ if !had.is_strict && complaint.says(&["a length of 9", "after role 'tool'"]) => {
                &mut now.is_strict
            }
            _ => return false,
        };
        *quirk = true;
        true
    }

    /// Counts an unusable reply to the request with this body.
    pub fn after_botched(&mut self, body: &[u8]) -> Next {
        let request = crc32fast::hash(body);
        let tries = self.botched.remove(&request).unwrap_or(0) + 1;
        if tries == BOTCHED_TRIES {
            return Next::Stop;
        }
        self.botched.insert(request, tries);
        Next::RETRY
    }
}

/// The cap to try next, if the complaint is that `cap` is too large.
fn ceiling(complaint: &Complaint, cap: u32) -> Option<u32> {
    let lower = match complaint.next() {
        // The cap counts against the window, and no summary could make room for one this large.
        Next::Compact { window: Some(window) } => {
            let is_blamed = complaint.numbers().any(|number| number == u64::from(cap));
            (is_blamed && u64::from(cap) > window / 2).then_some(window / 4)?
        }
        Next::Compact { window: None } => return None,
        _ if complaint.says(CAP_NAMES) && complaint.says(TOO_LARGE) => {
            let plausible = u64::from(LOWEST_CEILING)..u64::from(cap);
            let stated = complaint.numbers().filter(|number| plausible.contains(number)).max();
            let past = u64::from(complaint.says(&["(exclusive)"]));
            stated.map_or(u64::from(cap / 2), |stated| stated - past)
        }
        _ => return None,
    };
    u32::try_from(lower).ok().filter(|lower| *lower >= LOWEST_CEILING)
}
