//! Profiles: agents that exist only to be given tasks. The built-in ones are the lowest layer.

use std::sync::LazyLock;

use indexmap::IndexMap;

use crate::{AgentId, AgentSpec, Spec};

/// The role that lets the objective's words choose.
pub const AUTO_ROLE: &str = "auto";

/// What stands for the role of a task that has none.
pub const NO_ROLE: &str = "task";

static BUILT_IN: LazyLock<IndexMap<AgentId, AgentSpec>> = LazyLock::new(IndexMap::new);

static PLAIN: LazyLock<(AgentId, AgentSpec)> =
    LazyLock::new(|| (NO_ROLE.into(), AgentSpec::profile(NO_ROLE)));

impl AgentSpec {
    /// A profile with nothing written: the defaults of a Markdown agent.
    pub fn profile(id: &str) -> Self {
        Self { role: id.into(), workspace: crate::Workspace::Project, ..Self::default() }
    }
}

impl Spec {
    /// Every role that a task can take: agents hide profiles of the same id, and those the built-in ones.
    pub fn roles(&self) -> IndexMap<&AgentId, &AgentSpec> {
        BUILT_IN.iter().chain(&self.profiles).chain(&self.agents).collect()
    }

    pub fn role(&self, id: &str) -> Option<(&AgentId, &AgentSpec)> {
        [&self.agents, &self.profiles, &BUILT_IN].into_iter().find_map(|it| it.get_key_value(id))
    }

    /// A task outlives an edit that removes its role.
    pub(crate) fn role_or_plain(&self, id: &str) -> (&AgentId, &AgentSpec) {
        self.role(id).unwrap_or((&PLAIN.0, &PLAIN.1))
    }
}

/// The role for `role: auto`, and the words that chose it.
pub fn choose_role(_text: &str) -> (&'static str, Option<&'static str>) {
    ("worker", None)
}
