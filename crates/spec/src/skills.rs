//! Skills: instructions that an agent loads by name when it needs them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSpec, Spec, Tool, is_default};

/// Usually read from `skills/<name>/SKILL.md`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skill {
    /// When to use the skill. It is shown to every agent that may use it.
    pub description: String,
    /// What the agent is given when it loads the skill.
    pub instructions: String,
    /// The folder of the skill's own files, which those agents can read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// `inline` gives the caller the instructions. `fork` gives them to a sub-agent, and
    /// `fork_with_context` adds the caller's conversation.
    pub context: SkillContext,
    /// The agent that runs a fork. It must be one of the caller's sub-agents, at any depth.
    /// Unwritten: a copy of the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentId>,
    /// The model of a fork. Unwritten: that agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Who can start it. In `SKILL.md`, `disable-model-invocation: true` means `user`, and
    /// `user-invocable: false` means `model`. Unwritten: `anyone`.
    #[serde(skip_serializing_if = "is_default")]
    pub invoked_by: InvokedBy,
    /// What to write after its name, such as `[issue]`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub argument_hint: String,
    /// Names for its arguments, in order. See docs/guides/agents.md#arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InvokedBy {
    #[default]
    Anyone,
    User,
    Model,
}

/// `inline` gives the caller the instructions. A fork gives them to a sub-agent, with or without the
/// caller's conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkillContext {
    #[default]
    Inline,
    Fork,
    ForkWithContext,
}

impl Spec {
    /// The skills that the agent's model may load.
    pub fn skills_of<'a>(
        &'a self,
        agent: &'a AgentSpec,
    ) -> impl Iterator<Item = (&'a String, &'a Skill)> {
        self.skills_open_to(agent).filter(|(_, skill)| skill.invoked_by != InvokedBy::User)
    }

    /// The skills that the user can start in a chat with the agent.
    pub fn skills_for_user<'a>(
        &'a self,
        agent: &'a AgentSpec,
    ) -> impl Iterator<Item = (&'a String, &'a Skill)> {
        let names = |it: &crate::ToolPattern| it.matches(&Tool::Skill.into());
        let takes_skills = agent.coder().is_none()
            && agent.tools.iter().any(names)
            && !agent.disabled_tools.iter().any(names)
            && !self.permissions.withholds(&Tool::Skill.into());
        let open = self.skills_open_to(agent);
        open.filter(move |(_, skill)| takes_skills && skill.invoked_by != InvokedBy::Model)
    }

    fn skills_open_to<'a>(
        &'a self,
        agent: &'a AgentSpec,
    ) -> impl Iterator<Item = (&'a String, &'a Skill)> {
        self.skills
            .iter()
            .filter(|(name, _)| agent.skills.as_ref().is_none_or(|allowed| allowed.contains(name)))
    }

    /// Whether `child` is among the agent's sub-agents, or theirs.
    pub fn descends_from(&self, child: &AgentId, agent: &AgentSpec) -> bool {
        let (mut seen, mut unseen) = (Vec::new(), Vec::from_iter(self.subagents_of(agent)));
        while let Some(id) = unseen.pop() {
            if !seen.contains(&id) {
                seen.push(id);
                unseen.extend(
                    self.member(id.as_str()).into_iter().flat_map(|member| &member.entry.subagents),
                );
            }
        }
        seen.contains(&child)
    }
}
