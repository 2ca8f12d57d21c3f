//! A model request as the core sees it: its size and price, and what may follow a failure.

use serde::{Deserialize, Serialize};

use crate::{Rates, Timestamp};

/// The size and price of a request that has not been sent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RequestEstimate {
    pub job: ModelJob,
    pub bytes: u64,
    pub likely_input: u64,
    /// The provider cannot count more than this.
    #[serde(rename = "most_input")]
    pub max_input: u64,
    /// The context window that the request was fitted to.
    pub window: u64,
    /// The output cap that is wanted.
    pub cap: u32,
    /// The cap could be doubled if the reply is cut off.
    pub can_grow: bool,
    /// `None` if the model has no price.
    pub rates: Option<Rates>,
}

/// What a model request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelJob {
    Reply,
    /// A reply to new messages or results that had to be trimmed to fit the window.
    ReplyToTrimmed,
    Summary,
}

/// What could make a failed request succeed. Falling back to another model is always possible too.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Retry {
        /// The least wait that the provider asked for.
        after_ms: u64,
        /// A random number, which spreads out the retries of many agents.
        jitter: u8,
    },
    /// The request has been changed to suit the model, and can go again at once.
    Amended,
    /// It was too large for the window, which the provider may have stated.
    Compact {
        window: Option<u64>,
    },
    None,
}

/// A request in flight. The budget has reserved its largest possible input and its output cap.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct InFlightRequest {
    #[serde(rename = "quote")]
    pub estimate: RequestEstimate,
    /// The output cap. It is the estimate's, unless the budget lowered it.
    pub cap: u32,
}

/// What follows a failed request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    RetryAt(Timestamp),
    Compact,
    Resend,
    FallBack(String),
    GiveUp,
}
