//! The text of a conversation. It is stored once, beside the input that brought it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ContentId, ContextNote, MessageId};

/// A piece of conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// A message, a report or a tool's output.
    Text(String),
    /// A message of the user's, whose `text` ends with files.
    WithAttached {
        text: String,
        attached: Attached,
    },
    Reply(Reply),
    /// A tool's output that is a picture.
    Image {
        text: String,
        image: Image,
    },
    /// A tool's output in a chat, and what the call changed. Only a person is shown the diff.
    Edit {
        text: String,
        diff: String,
    },
    Digest(Digest),
    /// A configuration that waits for approval, and how it differs from the one in force.
    Proposal {
        spec: std::sync::Arc<volery_spec::Spec>,
        diff: String,
    },
}

impl Content {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text)
            | Self::WithAttached { text, .. }
            | Self::Image { text, .. }
            | Self::Edit { text, .. }
            | Self::Proposal { diff: text, .. } => text,
            Self::Reply(reply) => &reply.text,
            Self::Digest(digest) => &digest.summary,
        }
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Text(text)
            | Self::WithAttached { text, .. }
            | Self::Image { text, .. }
            | Self::Edit { text, .. }
            | Self::Proposal { diff: text, .. } => text,
            Self::Reply(reply) => reply.text,
            Self::Digest(digest) => digest.summary,
        }
    }

    /// Its text, as the body of a message.
    pub fn into_body(self) -> String {
        match self {
            Self::Reply(Reply { text, truncated: true, .. }) => {
                text + "\n[cut off by the model's output limit]"
            }
            other => other.into_text(),
        }
    }
}

/// How a message with files is made up, so that a page can show its parts apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attached {
    /// What the user typed. The message's text starts with it.
    pub words: String,
    /// The files that the rest of the text names, by their paths among the artifacts. If there are
    /// none, the rest quotes the files instead.
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// A summary that replaces the older part of a conversation in requests. The journal keeps that
/// part in full.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub summary: String,
    #[serde(rename = "words")]
    pub instructions: Vec<Instruction>,
    /// The model wrote no summary, so `summary` holds the start and the end of the conversation
    /// instead.
    pub is_excerpt: bool,
    /// The first event that it does not cover.
    pub next_seq: u64,
    /// The notes of that part, which it repeats word for word.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<ContextNote>,
    /// The skills whose notes did not fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_skills: Vec<String>,
}

/// What an agent was asked, which a digest repeats word for word.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// A message from the user.
    Message(MessageId),
    Objective(ContentId),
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// What only the model that made a reply can read: its reasoning blocks and signatures, unaltered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// The protocol and the model that wrote `data`. No other model is sent it.
    pub origin: String,
    pub data: Value,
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

impl ToolCall {
    /// The tool through which a model calls one that its request does not list.
    pub const WRAPPER: &str = "mcp_call";

    /// The call that is meant: the one inside, if this is a call of [`Self::WRAPPER`] that names
    /// one. The gate, the tools and the views see only that. A model is sent back what it said.
    pub fn unwrapped(self) -> Self {
        let wrapper = (self.name == Self::WRAPPER).then(|| serde_json::from_str(&self.arguments));
        let Some(Ok(Value::Object(mut fields))) = wrapper else { return self };
        let Some(Value::String(name)) = fields.shift_remove("name") else { return self };
        // Models also write the arguments as a string of JSON, or beside the name.
        let arguments = match fields.get("arguments").filter(|_| fields.len() == 1) {
            Some(Value::String(json)) => json.clone(),
            Some(arguments) => arguments.to_string(),
            None => Value::Object(fields).to_string(),
        };
        Self { id: self.id, name, arguments }
    }
}

/// A message's text: stored, or composed by the core itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Stored(ContentId),
    Text(String),
}
