//! A conversation in no provider's form.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use volery_core::{Image, Reply, ToolCall};

#[derive(Debug, Clone, Copy)]
pub struct ModelRequest<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSchema],
    pub turns: &'a [HistoryTurn],
    /// The names under which a script may list this agent, most specific first.
    pub speaker: [&'a str; 2],
    /// How many replies the agent has had in all, which is its position in a script. `u64::MAX`
    /// marks a request for a summary, which a script does not list.
    pub replies: u64,
    /// The most tokens in the reply, reasoning included. No option can raise it.
    pub output_cap: u32,
}

impl ModelRequest<'_> {
    pub(crate) fn is_for_summary(&self) -> bool {
        self.replies == u64::MAX
    }
}

#[derive(Debug, Clone)]
pub struct ToolSchema {
    /// The name that `wire_names` gave the tool.
    pub name: String,
    pub description: String,
    pub parameters: Box<RawValue>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum HistoryTurn {
    User(String),
    UserWithImages(String, Vec<Image>),
    Assistant(AssistantTurn),
}

/// A reply with one result for each of its calls. Providers reject a call that has none, so this
/// is the only form in which a reply can enter a request.
#[derive(Debug, Clone, PartialEq)]
pub struct AssistantTurn {
    reply: Reply,
    results: Vec<ToolResult>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ToolResult {
    pub text: String,
    pub failed: bool,
    pub image: Option<Image>,
}

impl AssistantTurn {
    /// Returns `None` unless each call has its result.
    pub fn new(mut reply: Reply, results: Vec<ToolResult>) -> Option<Self> {
        // Servers parse the arguments that they are sent back, and would reject every later request.
        for call in &mut reply.calls {
            let is_object = call.arguments.trim_start().starts_with('{');
            if !is_object || serde_json::from_str::<IgnoredAny>(&call.arguments).is_err() {
                call.arguments = "{}".into();
            }
        }
        (results.len() == reply.calls.len()).then_some(Self { reply, results })
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    pub fn calls(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        self.reply.calls.iter().zip(&self.results)
    }
}
