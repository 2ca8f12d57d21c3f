//! A backlog as read from its file: a list of tasks that land on one branch.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AdapterOptions, AgentId, AgentKind, TaskPriority, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    /// The branch that the work lands on.
    pub into: Option<String>,
    /// `None` stands for the project's checks.
    pub checks: Option<Vec<String>>,
    /// The options of each task's reviewer, if tasks are reviewed.
    pub review: Option<TaskOptions>,
    /// Each item comes after all that it waits for, and otherwise in the file's order.
    pub items: Vec<BacklogItem>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BacklogItem {
    pub name: String,
    /// The line of the file on which it starts, counted from 1.
    pub line: usize,
    pub objective: String,
    /// The names of the items that it waits for.
    pub after: Vec<String>,
    /// Its own options, merged key by key over the file's `defaults`.
    pub options: TaskOptions,
}

/// The options of `volery task submit`, as a backlog gives them.
///
/// What is unset is not serialised, so a new option does not make a stored task look edited.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOptions {
    /// The engines to try, in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Vec<AgentKind>,
    /// The models to try, in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<AgentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub context: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// Each as `--input` takes it: a path, a URL or `KIND=REF`.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub expected_output: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub output_schema: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<String>,
    /// From 1 to 20.
    #[serde(skip_serializing_if = "is_default")]
    pub tries: Option<u32>,
    /// `Some(0)` stands for no time limit.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<TaskPriority>,
    /// With the file's `mode` and `unsafe_bypass` folded in.
    #[serde(skip_serializing_if = "is_default")]
    pub adapter_options: AdapterOptions,
    #[serde(skip_serializing_if = "is_default")]
    pub unattended: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Option<Map<String, Value>>,
    /// An absolute path.
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
}
