//! Which tools exist for an agent, and which of those it may use.

use crate::{AgentSpec, Offered, Spec, TaskTool, Tool, ToolName, ToolPattern, Toolpack, Workspace};

impl AgentSpec {
    fn can_hold(&self, tool: &ToolName) -> bool {
        self.coder().is_none()
            || tool.is_for_tasks()
            || tool.builtin().is_some_and(Tool::is_for_coders)
    }
}

impl Spec {
    /// Whether the tool exists for this agent, whatever its lists say.
    pub fn offers(&self, agent: &AgentSpec, tool: &ToolName) -> bool {
        agent.can_hold(tool) && self.offers_to_own_loop(agent, tool)
    }

    fn offers_to_own_loop(&self, agent: &AgentSpec, tool: &ToolName) -> bool {
        match tool {
            ToolName::Builtin(tool) => self.meets(agent, tool.traits().offered),
            ToolName::Mcp(_) => {
                tool.on_server().is_some_and(|(server, _)| self.mcp_servers.contains_key(server))
            }
            ToolName::Pack(_) => self.pack_of(tool).is_some(),
            ToolName::Task(tool) => {
                let names = |it: &ToolPattern| it.names_task_tool() && it.matches(&(*tool).into());
                TaskTool::FOR_AGENTS.contains(tool) && agent.tools.iter().any(names)
            }
            // A CLI has these whatever the configuration says.
            ToolName::Cli(_) => false,
        }
    }

    fn meets(&self, agent: &AgentSpec, condition: Offered) -> bool {
        let tools = &self.tools;
        match condition {
            Offered::Everywhere => true,
            Offered::Pack(pack) => {
                agent.toolpacks.contains(&pack)
                    || tools.toolpacks.contains(&Toolpack::Builtin(pack))
            }
            Offered::WithSubagents => self.subagents_of(agent).next().is_some(),
            Offered::WithSkills => self.skills_of(agent).next().is_some(),
            Offered::WithKnowledgeBase => {
                tools.kb.as_ref().is_some_and(|kb| kb.corpus_dir.is_some())
            }
            Offered::WithHttp(method) => {
                tools.http.as_ref().is_some_and(|http| http.methods.contains(&method))
            }
            Offered::WithWebSearch => tools.web_search.is_some(),
            Offered::WithWikipedia => tools.wikipedia.is_some(),
            Offered::WithManyMcpTools => false,
        }
    }

    /// Whether the agent's MCP tools may be offered through a search.
    pub fn lets_search(&self, agent: &AgentSpec) -> bool {
        let tool = Tool::McpSearch.into();
        !agent.disabled_tools.iter().any(|pattern| pattern.matches(&tool))
            && !self.permissions.withholds(&tool)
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

    /// Whether a command has the same sandbox, network and denied paths under both.
    pub fn confines_like(&self, other: &Self) -> bool {
        let (own, its) = (&self.backend, &other.backend);
        (own.kind, own.sandbox, &own.image) == (its.kind, its.sandbox, &its.image)
            && (&own.docker, &own.network) == (&its.docker, &its.network)
            && self.permissions.deny == other.permissions.deny
    }

    /// Whether the agent works in the user's checkout, and has a way to change it.
    pub fn may_change_checkout(&self, agent: &AgentSpec) -> bool {
        let writers = [Tool::FileWrite, Tool::FilePatch, Tool::Shell];
        agent.workspace == Workspace::Project
            && (agent.coder().is_some() || writers.into_iter().any(|it| self.grants(agent, it)))
    }

    /// Whether the agent team's report has to pass `checks`. In private workspaces, nothing that
    /// those look at can change.
    pub fn checks_report(&self) -> bool {
        !self.checks.is_empty()
            && self.anyone_holds(Tool::Submit)
            && self.agents.values().any(|agent| agent.workspace != Workspace::Private)
    }

    pub fn anyone_holds(&self, tool: Tool) -> bool {
        self.agents.values().any(|agent| self.grants(agent, tool))
    }

    /// Whether the agent has no tool to speak with, so that its final text is its answer.
    pub fn answers_with_text(&self, agent: &AgentSpec) -> bool {
        !self.grants(agent, Tool::Send) && !self.grants(agent, Tool::Submit)
    }
}
