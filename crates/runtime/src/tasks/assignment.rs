//! Who does a task, and with what rights: its role, engine and model, and whether it may bypass.

use volery_core::Refusal;
use volery_project::wording::unknown;
use volery_project::{TaskRequest, check_model};
use volery_spec::{
    AUTO_ROLE, AdapterOptions, AgentId, AgentKind, AgentSpec, PermissionMode, Slot, choose_role,
};

use super::definition::Submitter;

pub(super) struct Assignment<'a> {
    pub role: Option<(&'a AgentId, &'a AgentSpec)>,
    pub reason: Option<String>,
    pub kind: AgentKind,
    pub model: Option<String>,
    /// The configuration chose the role or the engine, and not the request.
    is_derived: bool,
}

impl<'a> Submitter<'a> {
    pub(super) fn cast(
        &self,
        request: &TaskRequest,
        slot: &Slot,
    ) -> Result<Assignment<'a>, Refusal> {
        let (spec, defaults) = (self.spec, &self.spec.submit);
        let by_position = request.position.and_then(|position| spec.teams.roles.of(position));
        let configured = [
            (slot.role.as_ref(), "the strategy"),
            (by_position, "teams.roles"),
            (defaults.role.as_ref(), "submit.role"),
        ];
        let configured = configured.into_iter().find_map(|(role, source)| Some((role?, source)));
        let (name, reason) = match (&request.role, configured) {
            (Some(role), _) => (Some(role.as_str()), None),
            (None, found) => {
                found.map(|(role, source)| (role.as_str(), format!("from {source}"))).unzip()
            }
        };
        let is_role_derived = reason.is_some();
        let (name, reason) = match name {
            Some(AUTO_ROLE) => {
                let (role, words) = choose_role(&format!(
                    "{}\n{}",
                    request.objective,
                    request.context.as_deref().unwrap_or_default()
                ));
                (
                    Some(role),
                    Some(words.map_or("no word suggests another".into(), |words| {
                        format!("the words `{words}`")
                    })),
                )
            }
            _ => (name, reason),
        };
        let known = |name| {
            let roles = || spec.roles().into_keys().map(AgentId::as_str);
            spec.role(name).ok_or_else(|| Refusal::Invalid(unknown("role", name, roles())))
        };
        let role = name.map(known).transpose()?;
        // A configured agent with no `agent_kind` runs on the built-in loop.
        let roles_kind = role.and_then(|(id, entry)| {
            entry
                .agent_kind
                .clone()
                .or(spec.agents.contains_key(id).then(|| AgentKind::BUILT_IN.into()))
        });
        let chosen = [&request.agent_kind, &slot.agent, &roles_kind, &defaults.agent];
        let (place, kind) = match chosen
            .into_iter()
            .enumerate()
            .find_map(|(place, kind)| Some((place, kind.clone()?)))
        {
            Some(found) => found,
            None => (0, self.first_installed()?),
        };
        if !spec.agent_kinds().any(|known| known == kind.as_str()) {
            return Err(Refusal::UnknownAdapter(unknown(
                "agent kind",
                kind.as_str(),
                spec.agent_kinds(),
            )));
        }
        // A model's name means something only to the engine that it was written for.
        let suits = |theirs: &Option<AgentKind>| {
            theirs.as_ref().map_or(request.agent_kind.is_none(), |theirs| *theirs == kind)
        };
        let models = [
            request.model.as_ref(),
            slot.model.as_ref().filter(|_| suits(&slot.agent)),
            role.map(|(_, entry)| &entry.model).filter(|_| suits(&roles_kind)),
            defaults.model.as_ref().filter(|_| suits(&defaults.agent)),
            spec.backend.runner.model.as_ref().filter(|_| kind.is_built_in()),
        ];
        let model = models.into_iter().flatten().find(|model| !model.is_empty()).cloned();
        self.check_engine(&kind, model.as_deref(), role.map(|(_, entry)| entry))?;
        Ok(Assignment {
            role,
            reason,
            kind,
            model,
            is_derived: is_role_derived || place == 1 || place == 3,
        })
    }

    fn first_installed(&self) -> Result<AgentKind, Refusal> {
        let mut kinds = AgentKind::KNOWN.into_iter().map(AgentKind::from);
        kinds.find(|kind| volery_project::locate(self.spec, kind, &self.root).is_ok()).ok_or_else(|| {
            Refusal::NotReady(format!(
                "no coding CLI is installed ({}). Install one, or use `--agent builtin --model <vendor>/<model>`",
                AgentKind::KNOWN.join(", ")
            ))
        })
    }

    fn check_engine(
        &self,
        kind: &AgentKind,
        model: Option<&str>,
        role: Option<&AgentSpec>,
    ) -> Result<(), Refusal> {
        let mut resolver = volery_project::resolver::Resolver::default();
        resolver.check_headers(self.spec)?;
        let env = resolver.expand(role.iter().flat_map(|role| &role.env));
        env.map_err(|why| why.about("the env of its role"))?;
        model.map_or(Ok(()), |it| check_model(self.spec, it, role, kind.is_built_in()))?;
        match (kind.is_built_in(), model) {
            (false, _) => volery_project::program_for(self.spec, kind, &self.root)
                .map(drop)
                .map_err(|why| Refusal::NotReady(why.into())),
            (true, None) => Err(Refusal::Invalid(
                "the built-in loop needs a model: a preset, or <vendor>/<model>".into(),
            )),
            (true, Some(_)) => Ok(()),
        }
    }

    /// Only an explicit setting lifts the prompts, and a model cannot be the one to give it.
    pub(super) fn bypass(
        &self,
        request: &TaskRequest,
        assignment: &Assignment<'_>,
        own: &AdapterOptions,
    ) -> Result<bool, Refusal> {
        if self.starter.is_some() {
            return Ok(false);
        }
        let kind = &assignment.kind;
        let roles_own = own
            .dangerously_skip_permissions
            .filter(|_| assignment.role.is_some_and(|(_, entry)| entry.coder() == Some(kind)));
        let is_configured = roles_own
            .unwrap_or(self.spec.adapter(kind).permissions == PermissionMode::Bypass)
            && !self.project.is_config_disputed();
        match request.adapter_options.dangerously_skip_permissions {
            Some(true) if kind.is_built_in() => Err(Refusal::Invalid(
                "the built-in loop has no bypass; allow its calls in `permissions`".into(),
            )),
            Some(true) if !(is_configured || request.by_person && self.parent.is_none()) => {
                Err(Refusal::Forbidden(format!(
                    "only a person can bypass permissions, or `adapters.{kind}.permissions: bypass`; submit it without"
                )))
            }
            Some(explicit) => Ok(explicit),
            None => Ok(is_configured && !assignment.is_derived && !kind.is_built_in()),
        }
    }
}
