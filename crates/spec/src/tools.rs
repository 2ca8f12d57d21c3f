//! Which tools exist, and who may use them.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AgentSpec, HttpMethod, HttpTool, KnowledgeBase, LocalPack, Spec, ToolPattern, WebSearch,
    Wikipedia,
};

macro_rules! tools {
    ($($tool:ident = $name:literal,)*) => {
        /// A built-in tool.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Tool {
            $(#[serde(rename = $name)] $tool,)*
        }

        impl Tool {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$tool => $name,)*
                }
            }
        }
    };
}

tools! {
    Send = "messages.send",
    Wait = "coordination.wait_for_signal",
    Submit = "completion.submit",
    FileRead = "file.read",
    FileWrite = "file.write",
    FilePatch = "file.patch",
    Shell = "shell.exec",
    WebFetch = "web.fetch",
    Ls = "ls",
    Glob = "glob",
    Grep = "grep",
    Todos = "write_todos",
    Task = "task",
    Skill = "skill",
    KbSearch = "kb_search",
    KbIndex = "kb_index",
    Get = "request_get",
    Post = "request_post",
    Put = "request_put",
    Delete = "request_delete",
    WebSearch = "duckduckgo_search",
    Wikipedia = "wikipedia_search",
    PlanCreate = "plan.create",
    PlanStatus = "plan.status",
    PlanUpdate = "plan.update",
    PlanItem = "plan.set_item_status",
    PlanClose = "plan.close",
    ScheduleOnce = "schedule.once",
    ScheduleRecurring = "schedule.recurring",
    ScheduleList = "schedule.list",
    ScheduleCancel = "schedule.cancel",
}

impl Tool {
    /// All that a coding CLI can hold. It brings its own for everything else.
    pub const FOR_CODERS: [Self; 12] = [
        Self::Send,
        Self::Wait,
        Self::Submit,
        Self::PlanCreate,
        Self::PlanStatus,
        Self::PlanUpdate,
        Self::PlanItem,
        Self::PlanClose,
        Self::ScheduleOnce,
        Self::ScheduleRecurring,
        Self::ScheduleList,
        Self::ScheduleCancel,
    ];

    /// Whether it is about plans or schedules.
    pub fn is_for_agenda(self) -> bool {
        matches!(self.pack(), Some(BuiltinPack::Plan | BuiltinPack::Scheduler))
    }

    /// The tool's other name. A rule on either name binds both.
    pub fn alias(self) -> Option<&'static str> {
        match self {
            Self::FileRead => Some("read_file"),
            Self::FileWrite => Some("write_file"),
            Self::FilePatch => Some("edit_file"),
            Self::Shell => Some("execute"),
            Self::WebSearch => Some("web_search"),
            _ => None,
        }
    }

    /// The tool that has this name or alias.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name || tool.alias() == Some(name))
    }

    /// The pack that must be registered for it.
    pub fn pack(self) -> Option<BuiltinPack> {
        match self {
            Self::Send
            | Self::Wait
            | Self::Submit
            | Self::FileRead
            | Self::FileWrite
            | Self::FilePatch => Some(BuiltinPack::Core),
            Self::Shell => Some(BuiltinPack::Shell),
            Self::WebFetch => Some(BuiltinPack::Web),
            Self::PlanCreate
            | Self::PlanStatus
            | Self::PlanUpdate
            | Self::PlanItem
            | Self::PlanClose => Some(BuiltinPack::Plan),
            Self::ScheduleOnce
            | Self::ScheduleRecurring
            | Self::ScheduleList
            | Self::ScheduleCancel => Some(BuiltinPack::Scheduler),
            _ => None,
        }
    }

    /// Whether a call changes nothing, and so may run again after a crash.
    pub fn is_read_only(self) -> bool {
        use Tool::*;
        matches!(
            self,
            FileRead
                | WebFetch
                | Ls
                | Glob
                | Grep
                | Todos
                | Skill
                | KbSearch
                | Get
                | WebSearch
                | Wikipedia
        )
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Any tool.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(with = "String")]
pub enum ToolName {
    Builtin(Tool),
    /// `mcp.<server>.<tool>`, a custom toolpack's own name for its tool, or one of the two other kinds below.
    Mcp(Arc<str>),
}

impl ToolName {
    pub fn mcp(server: &str, tool: &str) -> Self {
        Self::Mcp(format!("mcp.{server}.{tool}").into())
    }

    /// One of the tools of Volery's own MCP server, as a task on the built-in loop holds it.
    pub fn for_tasks(name: &str) -> Self {
        Self::Mcp(format!("volery.{name}").into())
    }

    pub fn is_for_tasks(&self) -> bool {
        self.task_tool().is_some()
    }

    /// Its name on that server.
    pub fn task_tool(&self) -> Option<&str> {
        self.as_str().strip_prefix("volery.")
    }

    /// A coding CLI's tool that is like none of ours.
    pub fn of_coder(name: &str) -> Self {
        Self::Mcp(format!("cli.{name}").into())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Builtin(tool) => tool.name(),
            Self::Mcp(name) => name,
        }
    }

    pub fn builtin(&self) -> Option<Tool> {
        match self {
            Self::Builtin(tool) => Some(*tool),
            Self::Mcp(_) => None,
        }
    }

    /// The server, and its own name for the tool. A server's name has no dot.
    pub fn on_server(&self) -> Option<(&str, &str)> {
        self.as_str().strip_prefix("mcp.")?.split_once('.')
    }

    /// What a server says of its own tool is not trusted.
    pub fn is_read_only(&self) -> bool {
        self.builtin().is_some_and(Tool::is_read_only)
    }
}

impl From<Tool> for ToolName {
    fn from(tool: Tool) -> Self {
        Self::Builtin(tool)
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl ToolPattern {
    pub fn matches_name(&self, name: &str) -> bool {
        match self.as_str().strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => self.as_str() == name,
        }
    }

    pub fn matches(&self, tool: &ToolName) -> bool {
        self.matches_name(tool.as_str())
            || tool.builtin().and_then(Tool::alias) == Some(self.as_str())
            || tool
                .on_server()
                .is_some_and(|(server, name)| self.matches_name(&format!("mcp__{server}__{name}")))
    }
}

/// Which tools exist in the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// The registered toolpacks: built-in ones by name, and your own by folder. Allowing a tool that is
    /// not registered gives a notice.
    pub toolpacks: Vec<Toolpack>,
    /// Loopback or private hosts that web tools may reach, as `host` or `host:port`.
    pub allow_hosts: Vec<String>,
    /// Enables the `request_*` tools, even as `{}`. Also read from `tools/http.yaml`. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpTool>,
    /// Enables `duckduckgo_search`, even as `{}`. Also read from `tools/web_search.yaml`. Unwritten:
    /// off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_search: Option<WebSearch>,
    /// Enables `wikipedia_search`, even as `{}`. Also read from `tools/wikipedia.yaml`. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wikipedia: Option<Wikipedia>,
    /// With a `corpus_dir`, enables `kb_search` and `kb_index`. Also read from `tools/kb.yaml`. See
    /// docs/guides/knowledge-base.md. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kb: Option<KnowledgeBase>,
}

impl Default for ToolSettings {
    fn default() -> Self {
        let toolpacks = [BuiltinPack::Core, BuiltinPack::Web].map(Toolpack::Builtin).into();
        Self {
            toolpacks,
            allow_hosts: Vec::new(),
            http: None,
            web_search: None,
            wikipedia: None,
            kb: None,
        }
    }
}

/// A built-in toolpack's name, or a folder that holds one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Toolpack {
    Builtin(BuiltinPack),
    Local(LocalPack),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinPack {
    Core,
    Shell,
    Web,
    Plan,
    Scheduler,
}

impl AgentSpec {
    fn can_hold(&self, tool: &ToolName) -> bool {
        self.coder().is_none() || tool.builtin().is_some_and(|it| Tool::FOR_CODERS.contains(&it))
    }
}

impl Spec {
    /// Whether the tool exists for this agent, whatever its lists say.
    pub fn offers(&self, agent: &AgentSpec, tool: &ToolName) -> bool {
        agent.can_hold(tool) && self.offers_to_own_loop(agent, tool)
    }

    fn offers_to_own_loop(&self, agent: &AgentSpec, tool: &ToolName) -> bool {
        let Some(tool) = tool.builtin() else {
            return match tool.on_server() {
                Some((server, _)) => self.mcp_servers.contains_key(server),
                None => self.pack_of(tool).is_some(),
            };
        };
        let has_method =
            |method| self.tools.http.as_ref().is_some_and(|http| http.methods.contains(&method));
        match tool {
            Tool::Task => !agent.subagents.is_empty(),
            Tool::Skill => self.skills_of(agent).next().is_some(),
            Tool::KbSearch | Tool::KbIndex => {
                self.tools.kb.as_ref().is_some_and(|kb| kb.corpus_dir.is_some())
            }
            Tool::Get => has_method(HttpMethod::Get),
            Tool::Post => has_method(HttpMethod::Post),
            Tool::Put => has_method(HttpMethod::Put),
            Tool::Delete => has_method(HttpMethod::Delete),
            Tool::WebSearch => self.tools.web_search.is_some(),
            Tool::Wikipedia => self.tools.wikipedia.is_some(),
            _ => tool.pack().is_none_or(|pack| {
                agent.toolpacks.contains(&pack)
                    || self.tools.toolpacks.contains(&Toolpack::Builtin(pack))
            }),
        }
    }

    /// Whether the tool exists, is on the agent's allow-list, and is neither disabled nor denied.
    pub fn grants(&self, agent: &AgentSpec, tool: impl Into<ToolName>) -> bool {
        let tool = tool.into();
        agent.can_hold(&tool) && self.grants_to_own_loop(agent, tool)
    }

    /// `grants`, for a task that runs on Volery's own loop although its role may name a coding CLI.
    pub fn grants_to_own_loop(&self, agent: &AgentSpec, tool: impl Into<ToolName>) -> bool {
        let tool = tool.into();
        let names =
            |patterns: &[ToolPattern]| patterns.iter().any(|pattern| pattern.matches(&tool));
        names(&agent.tools)
            && !names(&agent.disabled_tools)
            && self.offers_to_own_loop(agent, &tool)
            && !self.permissions.withholds(&tool)
    }

    pub fn anyone_holds(&self, tool: Tool) -> bool {
        self.agents.values().any(|agent| self.grants(agent, tool))
    }

    /// Whether the agent has no tool to speak with, so that its final text is its answer.
    pub fn answers_with_text(&self, agent: &AgentSpec) -> bool {
        !self.grants(agent, Tool::Send) && !self.grants(agent, Tool::Submit)
    }
}
