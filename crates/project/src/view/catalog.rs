//! What a configuration offers to tasks: roles, engines and strategies.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::Refusal;
use volery_spec::{
    AdapterOptions, AgentId, AgentKind, AgentSpec, PermissionMode, Position, Slot, Spec, Strategy,
};

use crate::wording::{strategy_prompt, unknown};
use crate::{Error, locate};

#[derive(Debug, Serialize, JsonSchema)]
pub struct RoleView {
    pub id: AgentId,
    pub description: String,
    pub agent_kind: Option<AgentKind>,
    pub model: Option<String>,
    pub tags: Vec<String>,
    /// Whether the role is built in, and not overridden by any file.
    pub built_in: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct EngineView {
    pub agent_kind: AgentKind,
    pub installed: bool,
    pub program: Option<PathBuf>,
    /// What to install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub permissions: PermissionMode,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StrategyView {
    pub name: String,
    #[serde(flatten)]
    pub strategy: Strategy,
    /// What its coordinator is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_skeleton: Option<Vec<SkeletonTask>>,
}

/// A task that a strategy suggests to its coordinator.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SkeletonTask {
    pub slot: String,
    pub objective: String,
    pub position: Option<Position>,
    pub role: Option<AgentId>,
    pub agent_kind: Option<AgentKind>,
    pub model: Option<String>,
    #[serde(skip_serializing_if = "AdapterOptions::is_empty")]
    pub adapter_options: AdapterOptions,
    /// Whether it should be started only if the objective calls for it.
    pub conditional: bool,
}

pub fn roles(spec: &Spec, with_instructions: bool) -> Vec<RoleView> {
    let view = |(id, entry): (&AgentId, &AgentSpec)| RoleView {
        id: id.clone(),
        description: entry.description.clone(),
        agent_kind: (entry.agent_kind.clone())
            .or(spec.agents.contains_key(id).then(|| AgentKind::BUILT_IN.into())),
        model: Some(entry.model.clone()).filter(|model| !model.is_empty()),
        tags: entry.tags.clone(),
        built_in: !spec.agents.contains_key(id) && !spec.profiles.contains_key(id),
        instructions: with_instructions.then(|| entry.prompt.clone()),
    };
    spec.roles().into_iter().map(view).collect()
}

pub fn engines(spec: &Spec, root: &Path) -> Vec<EngineView> {
    let view = |kind: AgentKind| {
        let found = (!kind.is_built_in()).then(|| locate(spec, &kind, root)).transpose();
        EngineView {
            installed: found.is_ok(),
            problem: found.clone().err().map(Into::into),
            program: found.unwrap_or_default(),
            permissions: spec.adapter(&kind).permissions,
            agent_kind: kind,
        }
    };
    spec.agent_kinds().map(AgentKind::from).map(view).collect()
}

impl StrategyView {
    pub fn all(spec: &Spec) -> Vec<Self> {
        spec.strategies.keys().filter_map(|name| Self::named(spec, name).ok()).collect()
    }

    pub fn named(spec: &Spec, name: &str) -> Result<Self, Error> {
        let strategy = spec.strategies.get(name).cloned().ok_or_else(|| {
            let names = spec.strategies.keys().map(String::as_str);
            Refusal::UnknownStrategy(unknown("strategy", name, names))
        })?;
        Ok(Self { name: name.into(), strategy, prompt: None, task_skeleton: None })
    }

    /// With its prompt and its skeleton, for this objective.
    #[must_use]
    pub fn rendered(self, objective: Option<&str>) -> Self {
        let objective = objective.unwrap_or("<objective>");
        let task = |(name, slot): (&String, &Slot)| {
            let named = Position::ALL.into_iter().find(|position| position.to_string() == *name);
            let position = slot.position.or(named);
            SkeletonTask {
                slot: name.clone(),
                objective: slot.objective.clone().unwrap_or_else(|| objective.into()),
                position,
                role: slot.role.clone(),
                agent_kind: slot.agent.clone(),
                model: slot.model.clone(),
                adapter_options: slot.adapter_options.clone(),
                conditional: position == Some(Position::Finisher),
            }
        };
        let slots =
            self.strategy.recommended_team.iter().filter(|(name, _)| *name != "coordinator");
        let task_skeleton = Some(slots.map(task).collect());
        let prompt = Some(strategy_prompt(&self.name, &self.strategy, objective));
        Self { prompt, task_skeleton, ..self }
    }
}
