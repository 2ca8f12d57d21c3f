//! Coding CLIs: how each is started, with what rights, and where it shows itself.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentKind, Deferred, Spec};

impl AgentKind {
    /// Volery's own model loop.
    pub const BUILT_IN: &str = "builtin";

    /// The coding CLIs that need no entry in `adapters`.
    pub const KNOWN: [&str; 6] =
        ["claude-code", "codex", "gemini", "opencode", "antigravity", "pi"];

    pub fn is_built_in(&self) -> bool {
        self.as_str() == Self::BUILT_IN
    }
}

/// The settings of one coding CLI.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Adapter {
    /// With `prompt` it asks before it acts, and with `bypass` never. See
    /// docs/guides/coding-clis.md#permissions.
    pub permissions: PermissionMode,
    /// With `false` it runs outside the sandbox, with your rights, and asks before every command.
    /// Unwritten: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
    /// How Volery talks to it: `acp` is the Agent Client Protocol, and `command` sends the prompt
    /// on stdin and reads the result from stdout. Required for a CLI of your own, and an error for
    /// a known one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<AdapterProtocol>,
    /// The program: a name on `PATH`, or a path from the project's root. Required for a CLI of your
    /// own. Unwritten: the known CLI's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Arguments that go before Volery's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Extra environment variables for the CLI.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, Deferred>,
}

impl Adapter {
    pub fn wants_sandbox(&self) -> bool {
        self.sandbox != Some(false)
    }
}

/// `prompt` asks before it acts. `bypass` never does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PermissionMode {
    #[default]
    Prompt,
    Bypass,
}

/// The Agent Client Protocol, or a command that reads its prompt on stdin and prints its result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdapterProtocol {
    Acp,
    Command,
}

/// Options for one launch of a coding CLI.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdapterOptions {
    /// How a task runs. `batch` means `headless`, and `interactive` is a terminal pane. Unwritten:
    /// `interactive` with `multiplexer`, else `headless`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<LaunchMode>,
    /// Lets it act without asking. No other option does. Unwritten: as `adapters` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dangerously_skip_permissions: Option<bool>,
    /// For gemini. `auto_edit` and `yolo` need bypass as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_mode: Option<ApprovalMode>,
    /// For antigravity: turns its own sandbox on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
    /// Closes a task's pane once it has reported its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup_on_terminal_report: Option<bool>,
}

impl AdapterOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns these options, with the unset ones taken from `others`.
    #[must_use]
    pub fn or(&self, others: &Self) -> Self {
        Self {
            mode: self.mode.or(others.mode),
            dangerously_skip_permissions: (self.dangerously_skip_permissions)
                .or(others.dangerously_skip_permissions),
            approval_mode: self.approval_mode.or(others.approval_mode),
            sandbox: self.sandbox.or(others.sandbox),
            cleanup_on_terminal_report: (self.cleanup_on_terminal_report)
                .or(others.cleanup_on_terminal_report),
        }
    }
}

/// Through the CLI's protocol (`headless`, also called `batch`), or in a terminal pane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaunchMode {
    Headless,
    Batch,
    Interactive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    Default,
    AutoEdit,
    Yolo,
    Plan,
}

impl ApprovalMode {
    pub fn skips_questions(self) -> bool {
        matches!(self, Self::AutoEdit | Self::Yolo)
    }
}

/// Where interactive tasks run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Multiplexer {
    /// The program that holds the panes.
    pub backend: PaneBackend,
    /// Fails a task if the back end is missing, instead of falling back to tmux. Also written
    /// `multiplexer_strict`, at the top level.
    pub strict: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaneBackend {
    #[default]
    Tmux,
    Zellij,
    Herdr,
}

impl PaneBackend {
    /// The back end's name, which is also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tmux => "tmux",
            Self::Zellij => "zellij",
            Self::Herdr => "herdr",
        }
    }
}

impl Spec {
    /// Every valid `agent_kind`.
    pub fn agent_kinds(&self) -> impl Iterator<Item = &str> {
        let own = self.adapters.keys().map(AgentKind::as_str);
        let own = own.filter(|kind| !AgentKind::KNOWN.contains(kind));
        AgentKind::KNOWN.into_iter().chain(own).chain([AgentKind::BUILT_IN])
    }

    pub fn adapter(&self, kind: &AgentKind) -> Adapter {
        self.adapters.get(kind).cloned().unwrap_or_default()
    }
}
