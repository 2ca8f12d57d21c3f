//! What the runtime and an adapter say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_sandbox::{Masks, Sandbox, SandboxCommand};
use volery_spec::{Adapter, AdapterOptions, AgentKind, Permissions};

use crate::installation::Installation;

/// All that one start of a CLI needs. It has no `Debug`, as `env` holds secrets.
#[derive(Clone)]
pub struct Launch {
    pub kind: AgentKind,
    /// The adapter's `permissions` and `env` have already been applied to `bypass` and `env` below.
    pub adapter: Adapter,
    /// Nothing in these lifts permissions; only `bypass` does.
    pub options: AdapterOptions,
    pub bypass: bool,
    pub in_pane: bool,
    /// Whether `cwd` is the agent's own worktree, where a CLI in a pane need not ask.
    pub in_worktree: bool,
    /// Without one, it runs with the user's rights.
    pub sandbox: Option<CliSandbox>,
    pub paths: PathRules,
    /// The rules on commands, hosts and tools that must hold whatever the CLI's own settings allow.
    pub rules: Permissions,
    pub model: Option<String>,
    pub cwd: PathBuf,
    /// The whole environment, or what is added to a sandbox's own.
    pub env: BTreeMap<String, String>,
    /// Added to the CLI's own system prompt.
    pub instructions: String,
    pub server: ToolServer,
    /// A private folder that exists, for the files of this agent's launches.
    pub scratch: PathBuf,
    /// The last [`CliEvent::Bookmark`] of the conversation to go on with.
    pub bookmark: Option<String>,
}

/// Where a confined CLI runs.
#[derive(Clone)]
pub struct CliSandbox {
    pub sandbox: Sandbox,
    /// The CLI's rights. It has no script yet.
    pub command: SandboxCommand,
    pub installation: Installation,
    /// The proxy's address for the CLI's own requests, which never ask a person.
    pub quiet_proxy: String,
}

/// What a CLI may not touch, or only after asking. The patterns are those of the project's rules.
#[derive(Clone, Default)]
pub struct PathRules {
    /// Hide the denied paths from the CLI and from all that it starts.
    pub masks: Masks,
    pub unreadable: Vec<String>,
    pub unwritable: Vec<String>,
    /// The CLI must ask Volery before it reads one of these.
    pub asking: Vec<String>,
    /// The names of the secret files that are there now.
    pub secret_names: Vec<String>,
}

/// Volery's MCP server. The CLI knows it as `volery`, and calls its tools unasked.
#[derive(Clone)]
pub struct ToolServer {
    pub command: PathBuf,
    pub args: Vec<String>,
    /// May hold a token, so it never goes on a command line.
    pub env: BTreeMap<String, String>,
    /// The same server over HTTP, which needs no process in the sandbox.
    pub url: Option<String>,
}

/// Text for the CLI's model. [`CliEvent::Acked`] acknowledges it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prompt {
    pub id: u64,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TurnCommand {
    /// Joins the turn without ending a tool that runs. If the CLI has not acknowledged it by the
    /// end of the turn, the caller must send it again.
    Steer(Prompt),
    Answer {
        question: u64,
        answer: PermissionAnswer,
    },
    /// Ends the turn politely, so that its usage is still reported.
    Interrupt,
}

#[derive(Debug, Clone, PartialEq)]
pub enum PermissionAnswer {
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
    /// The CLI no longer knows the bookmark. [`TurnOutcome::Crashed`] follows: start again without it.
    SessionLost,
    /// The CLI has taken this prompt into its conversation.
    Acked(u64),
    /// A whole message, not a fragment.
    Said(String),
    Thought(String),
    Called {
        id: String,
        call: CliCall,
    },
    Returned {
        id: String,
        output: String,
        failed: bool,
    },
    /// The CLI waits for a [`TurnCommand::Answer`]. Questions are numbered by the adapter.
    PermissionRequested {
        question: u64,
        call: CliCall,
        action: CliAction,
    },
    /// Tokens that no earlier event of any launch has counted.
    Used {
        model: Option<String>,
        tokens: Tokens,
    },
    /// The dollars that this launch has cost so far, by the CLI's own count.
    Cost(f64),
    /// A model call has failed, and the CLI waits to make it again.
    Retrying,
    /// Something for the user to know, such as a conversation that could not be resumed.
    Notice(String),
}

/// A tool call in the CLI's own words. It holds all that a person needs in order to allow it.
#[derive(Debug, Clone, PartialEq)]
pub struct CliCall {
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
pub enum TurnOutcome {
    /// With its final text, which may be empty.
    Answered(String),
    /// Starting it again would not help. The text says why, and what to do.
    Failed(String),
    /// It was killed or crashed in mid-turn, so its conversation is worth resuming.
    Crashed(String),
    /// A plan's limit, a rate limit or overload stopped it, so its conversation is worth resuming
    /// later. `resets_at` is in seconds since 1970.
    Limited {
        why: String,
        resets_at: Option<u64>,
    },
    Interrupted,
}
