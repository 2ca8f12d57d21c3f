//! Agents, and the roster that counted entries expand to.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::task_of;
use crate::{
    AdapterOptions, AgentId, AgentKind, AgentLimits, BuiltinPack, Deferred, Mount, Spec,
    SummarizeAt, ToolPattern,
};

/// One agent, or `count` identical agents. In Markdown, some defaults differ: see
/// docs/guides/agents.md#markdown-agents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    /// The agent's role, in a few words. Unwritten: its key.
    pub role: String,
    /// A name for people to read. Unwritten: its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// How many agents to make from this entry. From 2 up, they are named `<key>-1` to
    /// `<key>-<count>`. Unwritten: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub count: Option<u32>,
    /// The display names of the agents that `count` makes, in order. There may be no more than
    /// `count`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// The agent's instructions.
    pub prompt: String,
    /// The coding CLI that does its work. See docs/guides/coding-clis.md. Unwritten: `builtin`, Volery's own
    /// loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_kind: Option<AgentKind>,
    /// Options for that CLI.
    #[serde(skip_serializing_if = "AdapterOptions::is_empty")]
    pub adapter_options: AdapterOptions,
    /// A preset, or `<vendor>/<model>`. For a coding CLI, this is optional, is passed on unchecked,
    /// and is never inherited. Unwritten: `backend.runner.model`, which must then be set.
    pub model: String,
    /// As a sub-agent, it uses its parent's model instead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inherit_model: bool,
    /// Volery sets this on an agent from `.claude/agents`. The agent `main` can delegate to it without
    /// listing it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discovered: bool,
    /// Keywords for finding it in a list of roles. Give a list, or one text with commas.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The tools that the agent may use. See docs/reference/tools.md.
    pub tools: Vec<ToolPattern>,
    /// Tools that it may not use, although `tools` lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<ToolPattern>,
    /// Built-in toolpacks to register for this agent alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toolpacks: Vec<BuiltinPack>,
    /// What it is good for. Shown to agents that may delegate to it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The agents that it may hand work to, with the `task` tool. See docs/guides/agents.md#sub-agents.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<AgentId>,
    /// Limits the tools of its sub-agents, at every level, to these. Unwritten: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent_tools: Option<Vec<ToolPattern>>,
    /// The skills that it may use. An unknown name gives a notice. Unwritten: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<Vec<String>>,
    /// The most model replies in one activation. Unwritten: `backend.runner.max_iterations`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_iterations: Option<u32>,
    /// A reasoning tier of its model. See docs/reference/models.md#reasoning-tiers. Unwritten: its model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// The sampling temperature. Overrides every setting and option of its model. Unwritten: its
    /// model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub temperature: Option<f64>,
    /// The most tokens in one reply. Overrides every setting and option of its model. Unwritten:
    /// its model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u32>,
    /// Where the agent works: in a folder of its own, in `project_root`, or on a Git branch of its
    /// own.
    pub workspace: Workspace,
    /// Files or folders on your machine that only this agent sees.
    pub mounts: Vec<Mount>,
    /// Environment variables for the agent's commands.
    pub env: IndexMap<String, Deferred>,
    /// When its conversation is summarised. See docs/reference/models.md#long-conversations.
    pub summarize_at: SummarizeAt,
    /// What the agent may spend. With `count`, each agent gets this much.
    pub limits: AgentLimits,
}

/// Where an agent's files are: a folder of its own, the project's root, or a Git worktree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Workspace {
    #[default]
    Private,
    Project,
    Worktree,
}

/// One agent of the agent team. The agents that `count` makes share one entry.
#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub id: AgentId,
    /// The key of the agent's entry in `agents`.
    pub key: &'a AgentId,
    pub entry: &'a AgentSpec,
    index: usize,
}

impl Member<'_> {
    pub fn display_name(&self) -> &str {
        let written = self.entry.names.get(self.index).or(self.entry.display_name.as_ref());
        written.map_or(self.id.as_str(), String::as_str)
    }
}

impl AgentSpec {
    /// The coding CLI that does its work, if any.
    pub fn coder(&self) -> Option<&AgentKind> {
        self.agent_kind.as_ref().filter(|kind| !kind.is_built_in())
    }

    /// How many agents this entry makes.
    pub fn size(&self) -> usize {
        self.count.unwrap_or(1) as usize
    }

    /// The agents that this entry makes under `key`.
    pub fn members<'a>(&'a self, key: &'a AgentId) -> impl Iterator<Item = Member<'a>> {
        (0..self.size()).map(move |index| {
            let id = match self.size() {
                1 => key.clone(),
                _ => format!("{key}-{}", index + 1).as_str().into(),
            };
            Member { id, key, entry: self, index }
        })
    }
}

impl Spec {
    /// Every agent of the team, in the order written.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.agents.iter().flat_map(|(key, entry)| entry.members(key))
    }

    /// The agent with this id, or that this id is an instance of. The roster is not expanded.
    pub fn member(&self, id: &str) -> Option<Member<'_>> {
        let (is_task, id) = (task_of(id).is_some(), id.split(AgentId::INSTANCE).next()?);
        if is_task {
            let (key, entry) = self.role_or_plain(id);
            return Some(Member { id: id.into(), key, entry, index: 0 });
        }
        if let Some((key, entry)) = self.agents.get_key_value(id).filter(|(_, e)| e.size() == 1) {
            return Some(Member { id: key.clone(), key, entry, index: 0 });
        }
        self.counted_member(id).or_else(|| {
            let (key, entry) = self.standby.get_key_value(id)?;
            Some(Member { id: key.clone(), key, entry, index: 0 })
        })
    }

    fn counted_member(&self, id: &str) -> Option<Member<'_>> {
        let (key, digits) = id.rsplit_once('-')?;
        let (key, entry) = self.agents.get_key_value(key).filter(|(_, e)| e.size() > 1)?;
        let number = digits.parse::<usize>().ok().filter(|_| !digits.starts_with(['0', '+']))?;
        (number <= entry.size()).then(|| Member { id: id.into(), key, entry, index: number - 1 })
    }

    /// Whether the id is that of an agent of the team, or of one of its instances.
    pub fn is_on_team(&self, id: &str) -> bool {
        self.member(id).is_some_and(|member| self.agents.contains_key(member.key))
    }

    /// The agents that this one may delegate to. Discovered ones work in the checkout, so `main` has
    /// them only if it works there too.
    pub fn subagents_of<'a>(&'a self, agent: &'a AgentSpec) -> impl Iterator<Item = &'a AgentId> {
        let is_main = agent.workspace == Workspace::Project
            && !agent.discovered
            && self.member("main").is_some_and(|main| std::ptr::eq(main.entry, agent));
        let others = self.standby.iter().take_while(move |_| is_main);
        let unlisted = others.filter(|(id, it)| it.discovered && !agent.subagents.contains(id));
        agent.subagents.iter().chain(unlisted.map(|(id, _)| id))
    }

    /// Every agent's id for a message to a person or model, with long counted runs as ranges.
    pub fn roster(&self) -> Vec<String> {
        let ids = |(key, entry): (&AgentId, &AgentSpec)| match entry.size() {
            ..=8 => entry.members(key).map(|member| member.id.to_string()).collect(),
            size => vec![format!("{key}-1 to {key}-{size}")],
        };
        self.agents.iter().flat_map(ids).collect()
    }
}

/// An agent's own settings for its model, which override all of the preset's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tuning {
    pub reasoning: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
}

impl From<&AgentSpec> for Tuning {
    fn from(agent: &AgentSpec) -> Self {
        let AgentSpec { temperature, max_tokens, .. } = *agent;
        Self { reasoning: agent.reasoning.clone(), temperature, max_tokens }
    }
}
