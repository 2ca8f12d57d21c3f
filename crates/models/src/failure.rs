//! A request that gave no reply, typed by what to do next.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use volery_spec::text;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub next: Next,
    /// The provider may have worked on the request.
    pub billed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    /// No sooner than `after`.
    Retry {
        after: Duration,
    },
    Stop,
}

impl Next {
    pub(crate) const RETRY: Self = Self::Retry { after: Duration::ZERO };
}

impl Failure {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), next: Next::Stop, billed: false }
    }

    /// The stream was cut, stalled or garbled.
    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self { message: message.into(), next: Next::RETRY, billed: true }
    }

    pub(crate) fn from_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let next = if is_passing(status) {
            Next::Retry { after: retry_after(headers) }
        } else {
            Next::Stop
        };
        let json = serde_json::from_str(body).unwrap_or_default();
        let hint = match status {
            StatusCode::UNAUTHORIZED => " Check the provider's key.",
            StatusCode::NOT_FOUND => " Check the provider's base URL and the model's name.",
            _ => "",
        };
        let said = text::one_line(said(&json).unwrap_or(body), 500);
        Self {
            message: format!("answered {status}: {}.{hint}", said.trim_end_matches('.')),
            next,
            billed: false,
        }
    }

    /// An error that arrived inside a stream which had begun well.
    pub(crate) fn from_event(error: &Value) -> Self {
        let status = error["code"]
            .as_u64()
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let is_final = status.is_some_and(|status| !is_passing(status))
            || error["type"] == "invalid_request_error";
        let said = said(error).map_or_else(|| error.to_string(), String::from);
        let message = format!("reported an error: {}", text::one_line(&said, 500));
        Self { message, next: if is_final { Next::Stop } else { Next::RETRY }, billed: true }
    }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..)
}

/// The provider's own words, wherever its error format keeps them.
fn said(error: &Value) -> Option<&str> {
    ["/error/message", "/error", "/message", "/detail", "/0/error/message", ""]
        .into_iter()
        .find_map(|place| error.pointer(place)?.as_str())
}

fn retry_after(headers: &HeaderMap) -> Duration {
    let value =
        headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).unwrap_or_default().trim();
    let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let until = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    seconds.or_else(until).unwrap_or_default()
}
