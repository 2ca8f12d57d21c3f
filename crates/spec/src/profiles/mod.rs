//! Profiles: agents that exist only to be given tasks. The built-in ones are the lowest layer.

mod auto;

use std::sync::LazyLock;

use indexmap::IndexMap;

pub use self::auto::choose_role;
use crate::{AgentId, AgentSpec, BuiltinPack, Spec, Workspace};

/// The role that lets the objective's words choose.
pub const AUTO_ROLE: &str = "auto";

/// The placeholder role of a task that has none.
pub const NO_ROLE: &str = "task";

/// The tools of a Markdown agent that lists none. It has those that the project enables.
pub const MARKDOWN_TOOLS: [&str; 13] = [
    "file.*",
    "ls",
    "glob",
    "grep",
    "shell.exec",
    "task",
    "skill",
    "write_todos",
    "kb_*",
    "request_*",
    "duckduckgo_search",
    "wikipedia_search",
    "mcp.*",
];

pub const MARKDOWN_ITERATIONS: u32 = 20;

macro_rules! built_in {
    ($($id:literal, $model:literal, $description:literal;)*) => {
        IndexMap::from([$((
            $id.into(),
            AgentSpec {
                agent_kind: Some("claude-code".into()),
                model: $model.into(),
                description: $description.into(),
                prompt: include_str!(concat!($id, ".md")).trim_end().into(),
                ..AgentSpec::profile($id)
            },
        )),*])
    };
}

static BUILT_IN: LazyLock<IndexMap<AgentId, AgentSpec>> = LazyLock::new(|| {
    built_in! {
        "coordinator", "sonnet", "Divides an objective among a team, and checks the results";
        "worker", "sonnet", "Implements and tests one change";
        "reviewer", "sonnet", "Reviews a change without editing it";
        "planner", "sonnet", "Turns an objective into ordered steps";
        "debugger", "sonnet", "Reproduces a failure and fixes its cause";
        "parent", "sonnet", "Works with a person over a long session, and delegates";
        "pr-finisher", "sonnet", "Takes finished work to a pull request";
        "scout", "haiku", "Answers a question about the code, and changes nothing";
        "docs-writer", "haiku", "Writes and corrects documentation";
    }
});

static PLAIN: LazyLock<(AgentId, AgentSpec)> =
    LazyLock::new(|| (NO_ROLE.into(), AgentSpec::profile(NO_ROLE)));

/// The built-in profiles. They are not part of a `Spec`, so rewording one in a new version changes
/// no pinned configuration.
pub fn built_in_profiles() -> &'static IndexMap<AgentId, AgentSpec> {
    &BUILT_IN
}

/// Whether the id is reserved. An agent may have such an id, but then cannot be used as a role.
pub fn is_reserved_role(id: &str) -> bool {
    id == AUTO_ROLE || id == NO_ROLE
}

impl AgentSpec {
    /// A profile with nothing written: the defaults of a Markdown agent.
    pub fn profile(id: &str) -> Self {
        Self {
            role: id.into(),
            workspace: Workspace::Project,
            toolpacks: vec![BuiltinPack::Core, BuiltinPack::Shell, BuiltinPack::Web],
            tools: MARKDOWN_TOOLS.map(Into::into).into(),
            ..Self::default()
        }
    }
}

impl Spec {
    /// Every role that a task can take. An agent hides a profile with the same id, and a profile
    /// hides a built-in one.
    pub fn roles(&self) -> IndexMap<&AgentId, &AgentSpec> {
        let all = BUILT_IN.iter().chain(&self.profiles).chain(&self.agents);
        all.filter(|(id, _)| !is_reserved_role(id.as_str())).collect()
    }

    pub fn role(&self, id: &str) -> Option<(&AgentId, &AgentSpec)> {
        let mut layers = [&self.agents, &self.profiles, &BUILT_IN].into_iter();
        layers.find_map(|layer| layer.get_key_value(id)).filter(|_| !is_reserved_role(id))
    }

    /// Falls back on a plain profile, because a task goes on even if an edit removes its role.
    pub(crate) fn role_or_plain(&self, id: &str) -> (&AgentId, &AgentSpec) {
        self.role(id).unwrap_or((&PLAIN.0, &PLAIN.1))
    }
}
