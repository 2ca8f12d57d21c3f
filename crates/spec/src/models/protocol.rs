//! The wire protocols that a provider can speak.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The wire protocol. `script` answers from a file instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    OpenaiCompatible,
    Openai,
    Anthropic,
    Google,
    Script,
}

impl Protocol {
    /// As written in `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenaiCompatible => "openai-compatible",
            Self::Openai => "openai",
            Self::Anthropic => "anthropic",
            Self::Google => "google",
            Self::Script => "script",
        }
    }

    /// The fields of a request body that options cannot set.
    pub fn fixed_fields(self) -> &'static [&'static str] {
        match self {
            Self::OpenaiCompatible => &["model", "stream", "tools", "messages", "n"],
            Self::Openai => &["model", "stream", "tools", "instructions", "input"],
            Self::Anthropic => &["model", "stream", "tools", "system", "messages"],
            Self::Google => &["model", "stream", "tools", "systemInstruction", "contents"],
            Self::Script => &[],
        }
    }
}
