//! Runs an agent on the built-in loop: builds what its model is shown, and carries out its tool calls.

pub(crate) mod answer;
mod briefing;
mod compaction;
mod deferred_tools;
mod dispatch;
mod folders;
mod intents;
mod mcp_briefing;
mod mcp_servers;
pub(crate) mod prompt;
mod resources;
mod session;
mod sessions;
mod toolbox;
mod transcript;
mod transcript_cache;

pub(crate) use briefing::Briefing;
pub(crate) use dispatch::{OnOutput, ToolJob};
pub(crate) use folders::AgentFolders;
pub(crate) use intents::coordination;
pub(crate) use resources::{Abilities, Resources};
pub(crate) use session::{AgentSession, RequestPurpose};
pub(crate) use sessions::AgentSessions;
pub(crate) use toolbox::Toolbox;
pub(crate) use transcript::trim;
