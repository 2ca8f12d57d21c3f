//! The replies of a scripted model.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Replies by agent id. The key of a counted entry serves each of its agents.
pub type ScriptedReplies = IndexMap<String, Vec<ScriptedReply>>;

/// One reply of a scripted model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedReply {
    /// Text that must be in the messages and results since the agent's last reply, or the activation
    /// fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
    /// What the model says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The tools that the model calls. With none, the activation ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ScriptedCall>,
    /// How long the reply takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    /// The tokens that the reply counts as, at the preset's `price`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<ScriptedUsage>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedUsage {
    /// The number of input tokens.
    pub input: u64,
    /// The number of output tokens. It is lowered to the output cap if it is larger.
    pub output: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    /// The tool's name, such as `shell.exec`.
    pub tool: String,
    /// The tool's arguments.
    #[serde(default)]
    pub args: Map<String, Value>,
}
