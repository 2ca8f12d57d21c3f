//! The project file with the defaults for tasks, on an engine that this machine can run.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use volery_config::{Env, PROJECT_FILES, plain_text, written_values};
use volery_spec::{Adapter, AgentKind, Spec, built_in_profiles};

use super::plan::{FileAction, PlannedFile};
use super::scalar;

/// The CLI that the built-in profiles name.
const DEFAULT_CLI: &str = "claude-code";
const KEYS: [&str; 6] = ["project", "submit", "teams", "adapters", "backend", "profiles"];
const POSITIONS: [(&str, &str); 3] =
    [("coordinator", "planner"), ("worker", "worker"), ("reviewer", "reviewer")];

/// Finds the coding CLIs on `PATH`, without running any.
pub fn installed(root: &Path, env: Env) -> Vec<&'static str> {
    let path = env("PATH").unwrap_or_default();
    let is_there = |kind: &&str| {
        volery_coders::locate(&(*kind).into(), &Adapter::default(), path.as_ref(), root).is_ok()
    };
    AgentKind::KNOWN.into_iter().filter(is_there).collect()
}

pub struct TaskDefaults<'a> {
    pub root: &'a Path,
    /// The project as it is, if it loads.
    pub existing: Option<&'a Spec>,
    pub installed: &'a [&'static str],
    /// The model for the built-in engine, which runs the tasks if no CLI is installed.
    pub model: Option<String>,
    /// The agents that the project will have. An agent hides the profile that has the same id.
    pub agents: Vec<&'a str>,
    pub bypass: bool,
    /// The commands that install the project's dependencies.
    pub setup: Vec<String>,
    /// A guess at the commands that test it.
    pub checks: Vec<&'static str>,
}

impl TaskDefaults<'_> {
    pub fn plan(&self, force: bool) -> PlannedFile {
        let [ours, cuekits] = PROJECT_FILES;
        let exists = |name| self.root.join(name).symlink_metadata().is_ok();
        let file = self.root.join(if exists(cuekits) { cuekits } else { ours });
        let text = fs::read_to_string(file).map(|text| plain_text(&text));
        let written = text.as_deref().map(written_values).unwrap_or_default();
        let has_own_backend =
            written.get("backend").is_some_and(|it| *it != json!({"setup": self.setup}));
        let (path, action) = if exists(cuekits) && has_own_backend {
            (cuekits, FileAction::KeepAlways)
        } else if exists(cuekits) {
            (cuekits, FileAction::over_existing(force))
        } else if !exists(ours) {
            (ours, FileAction::Create)
        } else if !has_own_backend && text.is_ok_and(|it| holds_only_defaults(&it, &written)) {
            (ours, FileAction::over_existing(force))
        } else if self.existing.is_none_or(has_defaults) {
            (ours, FileAction::KeepAlways)
        } else {
            // A file that declares an agent team is never edited. The defaults go in the other
            // project file, which is merged with it.
            (cuekits, FileAction::Create)
        };
        PlannedFile { path: path.into(), action, text: self.text(action) }
    }

    fn engine(&self) -> &str {
        self.installed.first().unwrap_or(&AgentKind::BUILT_IN)
    }

    /// An agent with the role's name would get the task in place of the coding CLI.
    fn can_use_role(&self, role: &str) -> bool {
        self.installed.is_empty() || !self.agents.contains(&role)
    }

    fn text(&self, action: FileAction) -> String {
        let roles = POSITIONS.into_iter().filter(|(_, role)| self.can_use_role(role));
        let roles = roles.map(|(position, role)| format!("    {position}: {role}"));
        let permissions = if self.bypass { "bypass" } else { "prompt" };
        let kinds = if self.installed.is_empty() { &[DEFAULT_CLI] } else { self.installed };
        let adapters =
            kinds.iter().map(|kind| format!("  {kind}:\n    permissions: {permissions}"));
        let id = match self.project_id() {
            Some(id) => format!("id: {}", scalar(&id)),
            None => "# id: my-project".into(),
        };
        let text = include_str!("files/tasks.yaml")
            .replace("{id}", &id)
            .replace("{roles}", &roles.collect::<Vec<_>>().join("\n"))
            .replace("{adapters}", &adapters.collect::<Vec<_>>().join("\n"))
            .replace("{submit}", &self.submit());
        text + &self.checks(action) + &self.backend(action) + &self.profiles(action)
    }

    /// Commented out, since a wrong check would stop every task.
    fn checks(&self, action: FileAction) -> String {
        if action == FileAction::Create && self.existing.is_some_and(|it| !it.checks.is_empty()) {
            return String::new();
        }
        let guesses = if self.checks.is_empty() { &["make test"] } else { &self.checks[..] };
        format!(
            "\n# Work is done, and lands, only if these pass. This is a guess: make sure that it passes now, and\n\
             # then remove the `#`.\n# checks: [{}]\n",
            guesses.join(", ")
        )
    }

    /// Nothing if the project has a setup of its own, which stays.
    fn backend(&self, action: FileAction) -> String {
        let has_own = self.existing.is_some_and(|spec| {
            action == FileAction::Create
                && !(spec.backend.setup.is_empty() && spec.worktree.setup.is_empty())
        });
        if self.setup.is_empty() || has_own {
            return String::new();
        }
        let commands = self.setup.iter().map(|command| format!("    - {command}\n"));
        format!(
            "\n# Runs in the sandbox, in each new worktree. Agents may then download from the hosts that it used.\n\
             backend:\n  setup:\n{}",
            commands.collect::<String>()
        )
    }

    /// Chooses an id that does not change the project's name, since the name decides its state
    /// folder.
    fn project_id(&self) -> Option<String> {
        if let Some(id) = self.existing.and_then(|spec| spec.project.id.clone()) {
            return Some(id);
        }
        let folder = self.root.file_name()?.to_str().filter(|name| name.is_ascii())?;
        let id = folder.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
        Some(id.trim_matches(['.', '-']).to_owned()).filter(|id| !id.is_empty())
    }

    fn submit(&self) -> String {
        let mut lines = Vec::new();
        // A default role would make every task ask for approval, even if `adapters` says bypass.
        if self.can_use_role("worker") && !self.bypass {
            lines.push("  role: worker".into());
        }
        lines.push(format!("  agent: {}", self.engine()));
        let model = match self.installed {
            [] => self.model.as_deref(),
            [DEFAULT_CLI, ..] => Some("sonnet"),
            _ => None,
        };
        lines.extend(model.map(|model| format!("  model: {}", scalar(model))));
        lines.join("\n")
    }

    /// A role's own CLI overrides `submit.agent`, so each built-in role is pointed at the installed
    /// CLI.
    fn profiles(&self, action: FileAction) -> String {
        if self.engine() == DEFAULT_CLI {
            return String::new();
        }
        let is_moved = |id: &str| {
            let profile = self.existing.and_then(|spec| spec.profiles.get(id));
            let kind = profile.and_then(|profile| profile.agent_kind.as_ref());
            action == FileAction::Create && kind.is_some_and(|kind| kind.as_str() != DEFAULT_CLI)
        };
        let mut text =
            format!("\n# Without these, the built-in roles run on {DEFAULT_CLI}.\nprofiles:\n");
        for id in built_in_profiles().keys().map(|id| id.as_str()) {
            if !self.agents.contains(&id) && !is_moved(id) {
                text += &format!("  {id}: {{agent_kind: {}}}\n", self.engine());
            }
        }
        text
    }
}

/// Whether it has no key that the starter would not write. A file that cannot be parsed may have any.
fn holds_only_defaults(text: &str, written: &Value) -> bool {
    let is_blank = || text.lines().map(str::trim).all(|it| it.is_empty() || it.starts_with('#'));
    written.as_object().map_or_else(is_blank, |keys| keys.keys().all(|key| KEYS.contains(&&**key)))
}

fn has_defaults(spec: &Spec) -> bool {
    let none = Spec::default();
    spec.submit != none.submit || spec.teams != none.teams || !spec.adapters.is_empty()
}
