//! What a custom toolpack may do to its project.

use serde::{Deserialize, Serialize};
use volery_spec::{AgentId, Priority};

use crate::{CallId, ContentId, Timestamp};

/// A message or a signal from a toolpack. `Text` is the text itself on its way to the host, and the
/// text's id in an input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackRequest<Text = ContentId> {
    pub pack: String,
    #[serde(rename = "occasion")]
    pub trigger: PackTrigger,
    /// An agent or a `#channel`. A message may also go to `user`, and a signal to nobody.
    pub to: Option<String>,
    pub priority: Option<Priority>,
    /// A message's body, or a signal's payload as JSON.
    pub text: Text,
    #[serde(rename = "deed")]
    pub action: PackAction,
}

/// Why the pack is running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackTrigger {
    /// An agent called one of its tools. The pack then has only that agent's rights.
    Call {
        agent: AgentId,
        call: CallId,
    },
    Entry,
    Hook,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackAction {
    Message { sender: Option<String> },
    Signal { kind: String, not_before: Option<Timestamp>, is_useful: bool },
}

/// A signal of a pack's own kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackSignal {
    pub pack: String,
    pub kind: String,
    /// The agent whose call made it.
    pub source: Option<AgentId>,
    pub payload: ContentId,
}
