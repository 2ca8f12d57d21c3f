//! All that a coding CLI is started with.

use std::collections::BTreeMap;
use std::sync::Arc;

use volery_coders::{Launch, ToolServer};
use volery_core::{
    Activation, Agent, Cause, CoderState, PermissionState, Project, Signal, SiteStanding, Task,
    ToolCall, Warning,
};
use volery_fs::make_private;
use volery_project::identity::TOKEN_VARIABLE;
use volery_project::{AgentIdentity, AgentToken, Error, wording};
use volery_sandbox::Isolation;
use volery_spec::{Adapter, AdapterOptions, AgentId, NotReady, PermissionMode};
use volery_store::Reader;
use volery_tools::ToolContext;

use crate::agent::{Abilities, AgentFolders, Resources, Toolbox, prompt};
use crate::environment;

const RESUMED: &str = "Your last turn was broken off. A command that was running then may have done all, part \
                       or none of its work, so check before you repeat it. Carry on from where you were.";

/// An agent whose CLI is to start.
pub(crate) struct Launcher<'a> {
    pub resources: &'a Arc<Resources>,
    pub project: &'a Project,
    pub id: &'a AgentId,
    pub agent: &'a Agent,
    pub activation: &'a Activation,
    pub coding: &'a CoderState,
}

/// The options and instructions that the configuration gives a CLI.
#[derive(serde::Serialize)]
pub(crate) struct Briefing {
    options: AdapterOptions,
    bypass: bool,
    instructions: String,
    /// The tools of a configured agent. A task's tools follow from its definition.
    tools: Vec<String>,
}

/// A CLI as it would start outside the sandbox, and what is needed to confine it and to judge its
/// requests.
pub(super) struct LaunchPlan {
    pub launch: Launch,
    pub folders: AgentFolders,
    /// It has a sandbox only if the CLI is to be confined.
    pub context: Arc<ToolContext>,
    /// The variables that the configuration gives it.
    pub written_env: BTreeMap<String, String>,
    /// It works for a chat in plan mode.
    pub is_read_only: bool,
}

pub(super) fn is_confined(context: &ToolContext) -> bool {
    context.sandbox.isolation() != Isolation::None
}

impl Launcher<'_> {
    pub(super) fn plan(&self) -> Result<LaunchPlan, NotReady> {
        let Self { resources, project, id, coding, .. } = *self;
        let folders = resources.folders(project, id)?;
        let adapter = resources.spec.adapter(&coding.kind);
        let abilities = Abilities { runs_commands: adapter.wants_sandbox(), reads_project: true };
        let context = Arc::new(resources.context(id, &folders, abilities)?);
        // A CLI does not ask about every call, so only a sandbox can keep it from writing.
        let is_read_only = project.is_planning(self.agent);
        if is_read_only && !is_confined(&context) {
            let kind = &coding.kind;
            return Err(format!(
                "`{kind}` runs outside the sandbox, so it cannot work in plan mode"
            )
            .into());
        }
        let scratch = folders.folder.join("cli").join(id.as_str());
        let private =
            (folders.kind == volery_spec::Workspace::Private).then_some(&folders.workspace);
        for folder in private.into_iter().chain([&scratch]) {
            let created = make_private(folder);
            created.map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        let Briefing { options, bypass, instructions, .. } = self.briefing()?;
        let server = self.server().map_err(NotReady::new)?;
        let mut env = environment::without_keys(
            &resources.spec,
            volery_coders::own_vendor(&coding.kind, coding.model.as_deref()),
        );
        let written = resources
            .resolver()
            .expand(&adapter.env)
            .map_err(|error| format!("the env of `{}`: {error}", coding.kind))?;
        let written_env: BTreeMap<_, _> = written.into_iter().chain(context.env.clone()).collect();
        env.extend(written_env.clone().into_iter().chain(server.env.clone()));
        let program = volery_project::program_for(&resources.spec, &coding.kind, &resources.root)?;
        let launch = Launch {
            kind: coding.kind.clone(),
            adapter: Adapter { command: Some(program.to_string_lossy().into()), ..adapter },
            options,
            bypass: bypass && !is_read_only,
            in_pane: coding.in_pane,
            in_worktree: folders.tree.is_some(),
            sandbox: None,
            paths: Default::default(),
            rules: Default::default(),
            model: coding.model.clone(),
            cwd: folders.workspace.clone(),
            env,
            instructions,
            server,
            scratch,
            bookmark: self.agent.cli_session.as_ref().map(|bookmark| bookmark.data.clone()),
        };
        Ok(LaunchPlan { launch, folders, context, written_env, is_read_only })
    }

    pub fn briefing(&self) -> Result<Briefing, NotReady> {
        let Self { resources, project, id, coding, .. } = *self;
        let member = resources.member(id)?;
        if let Some(Task { definition, .. }) = project.task_of(id) {
            let (options, instructions) = (definition.options.clone(), member.entry.prompt.clone());
            return Ok(Briefing {
                options,
                bypass: definition.bypass,
                instructions,
                tools: Vec::new(),
            });
        }
        let options = member.entry.adapter_options.clone();
        let bypass = options
            .dangerously_skip_permissions
            .unwrap_or(resources.spec.adapter(&coding.kind).permissions == PermissionMode::Bypass)
            && !project.is_config_disputed();
        let toolbox = Toolbox::new(resources.clone(), id, self.agent, project)?;
        let mut instructions = prompt::system(&member, &self.agent.role, &toolbox);
        if !toolbox.schemas.is_empty() {
            instructions.push_str("\n\nThe tools named here are those of the MCP server `volery`.");
        }
        let tools = toolbox.schemas.into_iter().map(|schema| schema.name).collect();
        Ok(Briefing { options, bypass, instructions, tools })
    }

    fn server(&self) -> Result<ToolServer, Error> {
        let dir = &self.resources.dir;
        let mut env = BTreeMap::from([
            (TOKEN_VARIABLE.into(), AgentIdentity::new(self.id, self.activation.id).token(dir)?),
            (AgentToken::FOLDER_VARIABLE.into(), dir.path().to_string_lossy().into()),
        ]);
        for name in ["VOLERY_TASK_ID", "CUEKIT_TASK_ID"] {
            env.extend(self.id.task().map(|task| (name.into(), task.into())));
        }
        let command =
            volery_sandbox::installed_executable().map_err(volery_project::at(dir.path()))?;
        Ok(ToolServer { command, args: vec!["mcp".into()], env, url: None })
    }

    /// The signals that the CLI has not acknowledged, and what it must know of an earlier turn.
    pub fn first_prompt(&self, journal: &Reader) -> Result<String, Error> {
        let signals: Vec<Signal> = self.coding.unacked().cloned().collect();
        let mut parts = wording::signals(&signals, journal)?;
        let has_lost_conversation =
            self.coding.is_cut_off && self.agent.cli_session.is_none() && !self.coding.in_pane;
        if self.agent.needs_recap || has_lost_conversation {
            let recap = super::recap::of(self.id, journal)?;
            parts.splice(..0, (self.agent.needs_recap || recap.has_begun).then_some(recap.text));
        }
        if self.coding.in_pane {
            return Ok(parts.join("\n\n"));
        }
        let is_briefed = self.agent.cli_session.is_some() || has_objective(&signals);
        if let Some(task) = self.project.task_of(self.id).filter(|_| !is_briefed) {
            parts.insert(0, journal.content(task.definition.brief)?.into_text());
        }
        if self.coding.is_cut_off {
            parts.push(RESUMED.into());
        }
        for site in &self.coding.awaited_sites {
            let answer = match self.project.site_standing(self.id, site) {
                SiteStanding::Open(access) => Ok(access),
                SiteStanding::Refused(why) => Err(why.into()),
                SiteStanding::Asked | SiteStanding::Undecided => continue,
            };
            parts.push(volery_proxy::describe_answer(site, &answer));
        }
        for question in &self.coding.permission_requests {
            let ToolCall { name, arguments, .. } = journal.call(question.call)?;
            if name == super::settings::CALL {
                continue;
            }
            let answer = match &question.state {
                PermissionState::Denied(denial) => denial,
                _ => "It has not run. The user has allowed it, so make exactly that call again.",
            };
            parts.push(format!("You had asked to call {name} with {arguments}. {answer}"));
        }
        if self.activation.guards.warned_of_repeats {
            parts.push(wording::warning(Warning::RepeatedCalls(self.activation.guards.repeats())));
        }
        if self.activation.guards.warned_of_hops {
            parts.push(wording::warning(Warning::Hops(self.agent.hops)));
        }
        Ok(parts.join("\n\n"))
    }
}

pub(super) fn has_objective(signals: &[Signal]) -> bool {
    signals
        .iter()
        .any(|signal| matches!(signal.cause, Cause::Objective { .. } | Cause::Takeover(_)))
}
