//! A provider's error, whether it came as an HTTP status or inside a stream, and what to do about
//! it. Providers agree on few error codes, so much of this matches the text of their messages.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use volery_spec::text::one_line;

use crate::NextStep;
use crate::json::{items, text};

/// The status that an error's code or type stands for, where a stream gives none.
const STATUSES: &[(u16, &[&str])] = &[
    (429, &["rate_limit", "resource_exhausted", "too_many_requests"]),
    (503, &["overloaded", "server_error", "api_error", "timeout", "unavailable", "internal"]),
    (401, &["authentication", "invalid_api_key", "unauthenticated"]),
    (403, &["permission", "policy", "content_filter", "residency"]),
    (404, &["not_found"]),
    (413, &["request_too_large"]),
    (400, &["invalid", "bad_request", "image", "unsupported", "failed_precondition"]),
];

const OUT_OF_MONEY: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "exceeded_current_quota",
    "insufficient balance",
    "insufficient credits",
    "credit balance",
    "credits are depleted",
    "spending limit",
    "spending cap",
    "spend limit",
    // Google's way to say that a plan does not include the model.
    "limit: 0,",
];

const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "maximum number of tokens allowed",
    "exceeded model token limit",
    "input tokens exceed",
    "reduce the length of the messages",
];

/// The words that come just before the window's size, in the errors that state it.
const BEFORE_WINDOW: &[&str] = &[
    "context length is",
    "context length of",
    "context size (",
    "context window of",
    "prompt length is",
    "tokens allowed",
    "token limit:",
    "configured limit of",
    "too large for model with",
    " > ",
];

#[derive(Debug)]
pub(crate) struct ProviderError {
    pub message: String,
    pub status: Option<u16>,
    /// The error's codes and text, in lower case.
    searchable: String,
    after: Option<Duration>,
}

impl ProviderError {
    pub fn from_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = innermost(&json);
        let hint = match status {
            StatusCode::UNAUTHORIZED => " Check the provider's key.",
            StatusCode::NOT_FOUND => " Check the provider's base URL and the model's name.",
            _ => "",
        };
        let message_text = message_text(error).unwrap_or_else(|| body.into());
        let shown = one_line(&message_text, 500);
        let reason = status.canonical_reason().map(|reason| format!(" {reason}"));
        let (status, reason) = (status.as_u16(), reason.unwrap_or_default());
        Self {
            message: format!("answered {status}{reason}: {}.{hint}", shown.trim_end_matches('.')),
            // Some gateways answer 200, and put the real status in the body.
            status: stated_status(error).filter(|_| status < 300).or(Some(status)),
            searchable: format!("{} {message_text}", codes(error)).to_lowercase(),
            after: retry_after(headers).or_else(|| retry_info(error)),
        }
    }

    pub fn from_event(event: &Value) -> Self {
        let error = innermost(event);
        let message_text = message_text(error).unwrap_or_else(|| error.to_string());
        Self {
            message: format!("reported an error: {}", one_line(&message_text, 500)),
            status: stated_status(error),
            searchable: format!("{} {message_text}", codes(error)).to_lowercase(),
            after: retry_info(error),
        }
    }

    pub fn next(&self) -> NextStep {
        // Google's message for a rate limit is the same as OpenAI's for an empty account, but
        // Google also gives a delay.
        let is_spent = self.after.is_none()
            && self.mentions(&["exceeded your current quota"])
            && !self.mentions(&["resource_exhausted"]);
        match self.status {
            _ if is_spent || self.mentions(OUT_OF_MONEY) => NextStep::Stop,
            Some(413) => NextStep::Compact { window: self.window() },
            // One request is more than a whole minute's allowance, so waiting cannot help.
            Some(429) if self.mentions(&["request too large"]) => {
                NextStep::Compact { window: None }
            }
            _ if self.may_blame_request() && self.mentions(TOO_LONG) => {
                NextStep::Compact { window: self.window() }
            }
            None | Some(408 | 409 | 429 | 498 | 500 | 502..) => {
                NextStep::Retry { after: self.after.unwrap_or_default() }
            }
            Some(_) => NextStep::Stop,
        }
    }

    /// Whether the request itself may be at fault. Local servers answer 500, and routers 404, to a
    /// request that they cannot serve.
    pub fn may_blame_request(&self) -> bool {
        matches!(self.status, None | Some(400 | 404 | 415 | 422 | 500))
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.searchable.contains(phrase))
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        numbers(&self.searchable)
    }

    fn window(&self) -> Option<u64> {
        let after = |phrase: &&str| numbers(self.searchable.split_once(phrase)?.1).next();
        BEFORE_WINDOW
            .iter()
            .find_map(after)
            .filter(|_| self.mentions(TOO_LONG))
            .filter(|size| *size >= 256)
    }
}

/// Finds the whole numbers that stand alone, which leaves out those in a model's name.
fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_,".contains(c))
        .filter_map(|word| word.replace(',', "").parse().ok())
}

/// Unwraps the object that describes the error.
fn innermost(body: &Value) -> &Value {
    let mut wrapped =
        ["/error", "/0/error"].into_iter().filter_map(|pointer| body.pointer(pointer));
    wrapped.find(|error| error.is_object()).unwrap_or(body)
}

/// Returns the provider's message. For a router, this includes the message of the provider behind
/// it.
fn message_text(error: &Value) -> Option<String> {
    let pointers = ["/message", "/error", "/detail", ""];
    let own = pointers.into_iter().find_map(|pointer| error.pointer(pointer)?.as_str())?;
    Some(
        error["metadata"]["raw"].as_str().map_or_else(|| own.into(), |raw| format!("{own}: {raw}")),
    )
}

fn codes(error: &Value) -> String {
    ["code", "type", "status", "param"].map(|key| text(&error[key])).join(" ")
}

fn stated_status(error: &Value) -> Option<u16> {
    let number = |key| {
        let field: &Value = &error[key];
        let number = field.as_u64().or_else(|| text(field).parse().ok())?;
        u16::try_from(number).ok().filter(|number| (400..600).contains(number))
    };
    let named = |key| {
        let name = text(&error[key]).to_lowercase();
        let row = STATUSES.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        row.map(|(status, _)| *status)
    };
    let keys = ["code", "status", "type"];
    keys.into_iter().find_map(number).or_else(|| keys.into_iter().find_map(named))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let until = |date| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    let precise = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    precise
        .or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
}

/// Google's `RetryInfo`.
fn retry_info(error: &Value) -> Option<Duration> {
    let delay = |detail: &Value| seconds(text(&detail["retryDelay"]).strip_suffix('s')?);
    items(&error["details"]).iter().find_map(delay)
}
