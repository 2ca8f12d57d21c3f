//! What the runtime and an adapter say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_sandbox::Masks;
use volery_spec::{Adapter, AdapterOptions, AgentKind};

/// All that one start of a CLI needs. It has no `Debug`, as `env` holds secrets.
#[derive(Clone)]
pub struct Launch {
    pub kind: AgentKind,
    /// Its `permissions` and `env` are already in `bypass` and `env`.
    pub adapter: Adapter,
    /// Nothing in these lifts permissions; only `bypass` does.
    pub options: AdapterOptions,
    pub bypass: bool,
    /// `cwd` is its own worktree, where a pane need not ask before an edit.
    pub edits_freely: bool,
    pub paths: PathRules,
    pub model: Option<String>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    /// Added to the CLI's own system prompt.
    pub instructions: String,
    pub server: Server,
    /// A private folder that exists, for the files of this agent's launches.
    pub scratch: PathBuf,
    /// The last [`CliEvent::Bookmark`] of the conversation to go on with.
    pub bookmark: Option<String>,
}

/// What a CLI may not touch, or only after asking. The patterns are those of the project's rules.
#[derive(Clone, Default)]
pub struct PathRules {
    /// These hold for every engine, and for all that it starts, whatever it asks about.
    pub masks: Masks,
    pub unreadable: Vec<String>,
    pub unwritable: Vec<String>,
    /// A read of one of these must be put to Volery.
    pub asking: Vec<String>,
    /// The names of the secret files that are there now.
    pub secret_names: Vec<String>,
}

/// Volery's MCP server, on stdio. The CLI knows it as `volery`, and calls its tools unasked.
#[derive(Clone)]
pub struct Server {
    pub command: PathBuf,
    pub args: Vec<String>,
    /// Holds a token, so it never goes on a command line.
    pub env: BTreeMap<String, String>,
}

/// Text for the CLI's model. [`CliEvent::Heard`] acknowledges it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prompt {
    pub id: u64,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TurnCommand {
    /// Joins the turn without ending a tool that runs. What is not heard by the end of the turn is
    /// the caller's to say again.
    Steer(Prompt),
    Answer {
        question: u64,
        answer: Answer,
    },
    /// Ends the turn politely, so that its usage is still reported.
    Interrupt,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Allow,
    /// With the reason, for the model. The turn goes on.
    Deny(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum CliEvent {
    /// The process exists.
    Spawned,
    /// All that resuming needs, such as the conversation's id and its totals so far. Opaque, and small.
    Bookmark(String),
    /// The CLI no longer knows the bookmark. [`Ending::Crashed`] follows: start again without it.
    Forgot,
    /// The CLI has taken this prompt into its conversation.
    Heard(u64),
    /// A whole message, not a fragment.
    Said(String),
    Thought(String),
    Called {
        id: String,
        call: Call,
    },
    Returned {
        id: String,
        output: String,
        failed: bool,
    },
    /// It waits for an [`TurnCommand::Answer`]. Questions are numbered by the adapter.
    Asks {
        question: u64,
        call: Call,
        action: CliAction,
    },
    /// Tokens that no earlier news of any launch has counted.
    Used {
        model: Option<String>,
        tokens: Tokens,
    },
    /// The dollars that this launch has cost so far, by the CLI's own count.
    Cost(f64),
    /// Something for the user to know, such as a conversation that could not be resumed.
    Notice(String),
}

/// A tool call in the CLI's own words. It holds all that a person needs in order to allow it.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

/// What a call would do, as far as the CLI says for certain. Rules are matched against this.
#[derive(Debug, Clone, PartialEq)]
pub enum CliAction {
    /// The script, without the shell that the CLI wraps around it. `None` if it is not given exactly.
    Run {
        command: Option<String>,
        cwd: Option<PathBuf>,
    },
    /// Every path that it writes, moves or deletes. Empty if they are not given.
    Edit {
        paths: Vec<PathBuf>,
    },
    Read {
        paths: Vec<PathBuf>,
    },
    Fetch {
        url: Option<String>,
    },
    /// A tool of one of the user's own MCP servers.
    Remote {
        server: String,
        tool: String,
    },
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// Includes `cached_input` and `cache_write`.
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
}

/// How a turn ended, by what the caller does next. No process of it is left.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// With its final text, which may be empty.
    Answered(String),
    /// Starting it again would not help. The text says why, and what to do.
    Failed(String),
    /// It was killed or crashed in mid-turn, so its conversation is worth resuming.
    Crashed(String),
    Interrupted,
}
