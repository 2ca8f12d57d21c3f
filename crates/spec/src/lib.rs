//! A project's resolved configuration, as plain data.
//!
//! These types are three things at once: the source of the JSON Schema that files are checked
//! against, the shape that `config render` prints, and the snapshot that a journal pins. So a field's
//! doc comment is user-facing, and a new field needs a default for stored snapshots to keep opening.
//!
//! `docs/reference/keys.md` is generated from them too. A comment that ends in `Unwritten: …` states the
//! default there, and a word such as `docs/guides/agent-teams.md` becomes a link.

mod address;
mod agenda;
mod agents;
mod backend;
mod backlog;
mod coders;
mod errors;
mod grants;
mod hooks;
mod limits;
mod models;
mod names;
mod network;
mod permissions;
mod platforms;
mod profiles;
mod scheduler;
pub mod secret_files;
mod services;
mod skills;
mod tasks;
pub mod text;
mod tool_settings;
mod toolpacks;
mod tools;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use address::{http_url, is_loopback, is_this_machine};
pub use agenda::{AgendaOp, Cadence, ItemStatus, PlanEdit, ScheduleRequest, Start};
pub use agents::{AgentSpec, Member, Tuning, Workspace};
pub use backend::{Backend, BackendKind, CommandLimits, Docker, LocalSandbox, Mount, Proxy};
pub use backlog::{Backlog, BacklogItem, TaskOptions};
pub use coders::{
    Adapter, AdapterOptions, AdapterProtocol, ApprovalMode, LaunchMode, Multiplexer, PaneBackend,
    PermissionMode,
};
pub use errors::{Invalid, NotReady, StepFailure, ToolError};
pub use hooks::{Hook, HookEvent, Hooks};
pub use limits::{AgentLimits, Limits, Span, SummarizeAt};
pub use models::{
    ModelKind, Models, OptionKind, Preset, Price, Protocol, Provider, ReasoningField, Runner,
    RunnerMode, ScriptedCall, ScriptedReplies, ScriptedReply, ScriptedUsage, Timeout, ToolChoice,
    Vendor,
};
pub use names::{
    AgentId, AgentKind, Channel, Deferred, Priority, Secret, TaskId, TeamId, ToolPattern, USER,
};
pub use network::{
    CERTIFICATE_VARIABLES, Network, NetworkSetting, SiteAccess, SiteEntry, SiteHeaders, SiteLists,
    SitePattern, split_port,
};
pub use permissions::{
    CallFacts, CommandLine, CommandPrefix, CommandWords, Conditions, Escape, Exposure, GrantScope,
    PathGlob, PathNames, Permissions, Redirect, Rule, Ruling, Targets, UNKNOWN_VALUE, is_stream,
};
pub use platforms::{
    ChatType, Domain, GroupMessageMode, Http, Inbound, Observability, OutboundSpec, PlatformKind,
    PlatformSpec, ReactionAck, ReceiveIdType, WebUi,
};
pub use profiles::{
    AUTO_ROLE, MARKDOWN_ITERATIONS, MARKDOWN_TOOLS, NO_ROLE, built_in_profiles, choose_role,
    is_reserved_role,
};
pub use scheduler::{
    AllQuietNudge, BackoffNudge, Communication, Monitor, MonitorRule, Scheduler, SchedulerKind,
};
pub use services::{
    HttpMethod, HttpTool, KnowledgeBase, McpOAuth, McpServer, McpTransport, SearchProvider,
    WebSearch, Wikipedia,
};
pub use skills::{InvokedBy, Skill, SkillContext};
pub(crate) use tasks::is_default;
pub use tasks::{
    Autonomy, Position, ProjectLabels, Roles, Slot, Strategy, SubmitDefaults, TaskPriority,
    TeamCleanup, TeamDefaults, Tui, TuiScope, WaitDefaults, WorktreeSettings,
};
pub use tool_settings::{ToolSettings, Toolpack};
pub use toolpacks::{LocalPack, Manifest, PackTool, ToolHandler, UiEntry, UiKind};
pub use tools::{
    Asks, BuiltinPack, Offered, TaskTool, Tool, ToolEffect, ToolName, ToolTraits, Topic,
};

/// A Volery project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// The project's id, and the name of its state folder. Letters of any script, digits, `.`, `_` and
    /// `-`; at most 128 bytes; no leading `.` or `-`. Unwritten: `project.id` or the root's name, plus
    /// a hash of the root.
    pub name: String,
    /// What the agent team is to do. It is part of every agent's system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The agents, by id. An id follows the rule for `name`, and is not `user`. Also read from
    /// `agents/<id>.md`.
    pub agents: IndexMap<AgentId, AgentSpec>,
    /// Agents that are not on the team, and work only as sub-agents or in chats. See
    /// docs/guides/agents.md#agents-on-standby.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub standby: IndexMap<AgentId, AgentSpec>,
    /// Which of the files for other programs are read. See docs/guides/existing-files.md.
    #[serde(skip_serializing_if = "is_default")]
    pub discovery: Discovery,
    /// The folder that `workspace: project` means. Unwritten: `$PROJECT_ROOT` with a config folder,
    /// else the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_root: Option<std::path::PathBuf>,
    /// Skills, by name. Also read from `skills/`. See docs/guides/agents.md#skills.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub skills: IndexMap<String, Skill>,
    /// MCP servers, by name. Also read from `mcps/<name>.yaml`. See docs/guides/mcp-tools.md.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub mcp_servers: IndexMap<String, McpServer>,
    /// Whether and when to reload after the config folder changes.
    pub watch: Watch,
    /// Which tools exist in this project. Each agent still lists the ones it may use.
    pub tools: ToolSettings,
    /// Which calls run, ask or are refused. Also read from `policy/permissions.yaml`; if both are
    /// present, they must be the same. See docs/reference/permissions.md.
    pub permissions: Permissions,
    /// The channels that messages may be sent to. Quote them, or YAML reads a comment.
    pub channels: Vec<Channel>,
    /// Signal delivery, nudges and monitors. See docs/guides/agent-teams.md#nudges.
    pub scheduler: Scheduler,
    /// Who may message whom. See docs/guides/agent-teams.md#messages.
    pub communication: Communication,
    /// Budgets and loop guards. See docs/guides/budgets.md.
    pub limits: Limits,
    /// The sandbox and the models.
    pub backend: Backend,
    /// The bridges to chat platforms that `volery serve` runs. See docs/guides/feishu.md.
    pub platforms: Vec<PlatformSpec>,
    /// Defaults for `volery serve`. See docs/guides/serve.md#settings.
    pub observability: Observability,
    /// Labels for the project.
    #[serde(skip_serializing_if = "is_default")]
    pub project: ProjectLabels,
    /// Roles for tasks by id, merged field by field over the built-in ones and the profile files. See
    /// docs/guides/profiles.md.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub profiles: IndexMap<AgentId, AgentSpec>,
    /// Defaults for tasks. See docs/guides/tasks.md#defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub submit: SubmitDefaults,
    /// The commands that must pass before a task or an agent team's report counts as done. See
    /// docs/guides/tasks.md#checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// Defaults for task teams. See docs/guides/task-teams.md.
    #[serde(skip_serializing_if = "is_default")]
    pub teams: TeamDefaults,
    /// Recipes for task teams, by name. See docs/guides/task-teams.md#strategies.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub strategies: IndexMap<String, Strategy>,
    /// Coding CLIs, by `agent_kind`. The name `builtin` is reserved. See docs/guides/coding-clis.md#adapters.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub adapters: IndexMap<AgentKind, Adapter>,
    /// Setting this makes tasks run in terminal panes. `multiplexer: NAME` is short for its `backend`.
    /// See docs/guides/panes.md. Unwritten: tasks run headless.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multiplexer: Option<Multiplexer>,
    /// Git worktrees. See docs/guides/worktrees.md.
    #[serde(skip_serializing_if = "is_default")]
    pub worktree: WorktreeSettings,
    /// Commands to run on events. See docs/guides/hooks.md.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// The terminal dashboard. See docs/guides/tui.md.
    #[serde(skip_serializing_if = "is_default")]
    pub tui: Tui,
    /// Volery fills this in when it loads the configuration. It lists the files that hold the
    /// secrets which other settings show as `redacted-…`. See
    /// docs/reference/secrets.md#in-the-configuration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_sources: Vec<std::path::PathBuf>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            name: String::new(),
            task: None,
            agents: IndexMap::new(),
            standby: IndexMap::new(),
            discovery: Discovery::default(),
            project_root: None,
            skills: IndexMap::new(),
            mcp_servers: IndexMap::new(),
            watch: Watch::default(),
            tools: ToolSettings::default(),
            permissions: Permissions::default(),
            channels: vec!["#project".into(), "#blocked".into()],
            scheduler: Scheduler::default(),
            communication: Communication::default(),
            limits: Limits::default(),
            backend: Backend::default(),
            platforms: Vec::new(),
            observability: Observability::default(),
            project: ProjectLabels::default(),
            profiles: IndexMap::new(),
            submit: SubmitDefaults::default(),
            checks: Vec::new(),
            teams: TeamDefaults::default(),
            strategies: IndexMap::new(),
            adapters: IndexMap::new(),
            multiplexer: None,
            worktree: WorktreeSettings::default(),
            hooks: Hooks::default(),
            tui: Tui::default(),
            secret_sources: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    /// Whether edits are reloaded while the project runs.
    pub enabled: bool,
    /// How long the files must stay unchanged before they are reloaded.
    pub debounce: Span,
}

impl Default for Watch {
    fn default() -> Self {
        Self { enabled: true, debounce: Span(200) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Discovery {
    /// Whether sub-agents are read from `.claude/agents`. Unwritten: `true`.
    pub agents: bool,
    /// Whether skills are read from `.claude/skills` and `.agents/skills`. Unwritten: `true`.
    pub skills: bool,
    /// Whether MCP servers are read from `.mcp.json`. Unwritten: `true`.
    pub mcp_servers: bool,
}

impl Default for Discovery {
    fn default() -> Self {
        Self { agents: true, skills: true, mcp_servers: true }
    }
}
