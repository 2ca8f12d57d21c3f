//! The engines that a task tries in turn, and the record of their tries.

use serde::{Deserialize, Serialize};
use volery_spec::{AdapterOptions, AgentKind};

use crate::{Body, ContentId, MessageId};

/// An engine that takes a task over. Its fields replace those of the task's definition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub kind: AgentKind,
    pub model: Option<String>,
    pub options: AdapterOptions,
    pub bypass: bool,
    pub brief: ContentId,
}

/// A try that did not end the task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The engine, with its model.
    pub engine: String,
    /// What it said of its work, if it claimed to be done.
    pub report: Option<Body>,
    /// Why that was turned down, or why it stopped.
    pub outcome: Body,
}

/// All that an engine is told when it takes a task over. Its conversation starts here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Takeover {
    pub brief: ContentId,
    /// The messages with which the task was steered or continued.
    pub steering: Vec<MessageId>,
    pub attempts: Vec<Attempt>,
}
