//! Profiles, the defaults of tasks and teams, and strategies.

use volery_spec::{AUTO_ROLE, AgentId, AgentKind, AgentSpec, ApprovalMode, Slot, is_reserved_role};

use super::Checker;
use crate::folder::roles::IN_PROJECT;
use crate::names::valid_name;
use crate::report::quote;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn tasks(&mut self) {
        let (spec, top) = (self.spec, self.top);
        self.project_id();
        for (id, profile) in &spec.profiles {
            self.profile(id.as_str(), profile, top.get("profiles").get(id.as_str()));
        }
        let submit = &spec.submit;
        self.role_reference(submit.role.as_ref(), top.path("submit.role"));
        if let Some(kind) = &submit.agent {
            self.kind_reference(kind, top.path("submit.agent"));
        }
        self.task_model(submit.agent.as_ref(), submit.model.as_deref(), top.path("submit.model"));
        for position in volery_spec::Position::ALL {
            let at = top.path("teams.roles").get(&position.to_string());
            self.role_reference(spec.teams.roles.of(position), at);
        }
        if spec.teams.wait.poll_interval_ms.is_some() {
            self.report.notice(
                top.path("teams.wait.poll_interval_ms").key(),
                "`poll_interval_ms` has no effect: a wait returns as soon as something happens",
            );
        }
        for (name, strategy) in &spec.strategies {
            let at = top.get("strategies").get(name);
            for (name, slot) in &strategy.recommended_team {
                self.slot(slot, at.get("recommended_team").get(name));
            }
        }
    }

    fn project_id(&mut self) {
        let Some(id) = &self.spec.project.id else { return };
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            let at = self.top.path("project.id");
            self.report
                .error(at, format!("invalid project id {}", at.show(id)))
                .help("an id has only ASCII letters, digits, `.`, `_` and `-`");
        }
    }

    fn profile(&mut self, id: &str, profile: &AgentSpec, at: Cursor) {
        if let Err(reason) = valid_name(id) {
            self.report.error(at.key(), format!("invalid profile id {}", quote(id))).help(reason);
        } else if is_reserved_role(id) {
            self.report
                .error(at.key(), format!("a profile cannot be called `{id}`"))
                .help("`auto` lets the objective choose a role, and `task` stands for none");
        } else if profile.description.trim().is_empty() && !at.get("description").is_doubtful() {
            self.report
                .error(at.key(), format!("the profile {} has no `description`", quote(id)))
                .help("add one line that says what it is good for");
        }
        if self.spec.agents.contains_key(id) && at.get(IN_PROJECT).is_written() {
            self.report
                .notice(at.key(), format!("the agent {} hides this profile", quote(id)))
                .help("a task with this role gets the agent; rename one of the two");
        }
        if profile.size() > 1 {
            let message = "`count` has no effect on a profile: each task gets an agent of its own";
            self.report.notice(at.get("count").key(), message);
        }
        // With no kind, it is not known whose model this is.
        if profile.agent_kind.as_ref().is_some_and(AgentKind::is_built_in)
            && !profile.model.is_empty()
        {
            self.chat_model(&profile.model, at.get("model"));
            self.agent_settings(id, profile, at);
        }
    }

    pub(super) fn role_reference(&mut self, role: Option<&AgentId>, at: Cursor) {
        let Some(id) = role.map(AgentId::as_str) else { return };
        let is_hidden = |section: &&str| self.top.get(section).get(id).is_doubtful();
        if id != AUTO_ROLE
            && self.spec.role(id).is_none()
            && !["agents", "profiles"].iter().any(is_hidden)
        {
            let roles = self.spec.roles().into_keys().map(AgentId::as_str);
            self.report
                .error(at, format!("unknown role {}", at.show(id)))
                .suggest(id, roles.chain([AUTO_ROLE]));
        }
    }

    /// A coding CLI knows models that we do not.
    fn task_model(&mut self, kind: Option<&AgentKind>, model: Option<&str>, at: Cursor) {
        if let Some(model) = model.filter(|_| kind.is_some_and(AgentKind::is_built_in)) {
            self.chat_model(model, at);
        }
    }

    fn slot(&mut self, slot: &Slot, at: Cursor) {
        self.role_reference(slot.role.as_ref(), at.get("role"));
        let (options, options_at) = (&slot.adapter_options, at.get("adapter_options"));
        if let Some(kind) = &slot.agent {
            self.kind_reference(kind, at.get("agent"));
            self.foreign_options(kind, options, options_at);
        }
        let of_role = || self.spec.role(slot.role.as_ref()?.as_str())?.1.agent_kind.as_ref();
        self.task_model(
            slot.agent.as_ref().or_else(of_role),
            slot.model.as_deref(),
            at.get("model"),
        );
        let bypass = if options.dangerously_skip_permissions == Some(true) {
            "dangerously_skip_permissions"
        } else if options.approval_mode.is_some_and(ApprovalMode::skips_questions) {
            "approval_mode"
        } else {
            return;
        };
        let message = format!("`{bypass}` has no effect: a strategy's slot always asks");
        self.report.notice(options_at.get(bypass).key(), message);
    }
}
