//! The text of a conversation. It is stored once, beside the input that brought it.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::ContentId;

/// A piece of conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// A message, a report or a tool's output.
    Text(String),
    Reply(Reply),
}

impl Content {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Reply(reply) => &reply.text,
        }
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Reply(reply) => reply.text,
        }
    }

    /// How much this adds to a request.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::Reply(reply) => reply.bytes(),
        }
    }
}

/// What a model said, as it said it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The output limit ended the reply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Reply {
    /// The size of its text and calls.
    pub fn bytes(&self) -> u64 {
        let calls: usize =
            self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
        (self.text.len() + calls) as u64
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The provider's id, which may be empty or repeated.
    pub id: String,
    pub name: String,
    /// Meant to be JSON, but may be blank, malformed or cut off.
    pub arguments: String,
}

/// All that the core knows of a [`Content`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub id: ContentId,
    pub bytes: u64,
}

/// A message's text: stored, or composed by the core itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Stored(Stored),
    Text(String),
}

impl Body {
    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Stored(stored) => stored.bytes,
            Self::Text(text) => text.len() as u64,
        }
    }
}

/// Tokens spent. `input` includes `cached_input`, and `output` includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub cached_input: u64,
    pub output: u64,
    /// Some of these tokens were not reported by a provider.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Usage {
    /// A guess at the tokens in this much text.
    pub fn tokens_in(bytes: u64) -> u64 {
        bytes.div_ceil(4)
    }

    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.output = self.output.saturating_add(other.output);
        self.estimated = self.estimated || other.estimated;
    }
}
