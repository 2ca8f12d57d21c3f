//! The tools that one agent is shown, and what its calls of them ask for.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use volery_core::{
    ActivationId, Agent, CallFacts, ContentId, Delegation, Escape, Intent, Notify, Project, Reply,
    ToolCall, UnroutedMessage,
};
use volery_models::{ToolSchema, wire_names};
use volery_project::wording::{self, CUT_OFF, arguments};
use volery_project::{AgentIdentity, Error};
use volery_spec::{
    AgentId, AgentSpec, Network, Priority, Skill, SkillContext, Targets, Tool, ToolName, text,
};
use volery_tools::{Action, Invocation, Reads, ToolContext};

use super::job::ToolJob;
use super::{AgentFolders, Resources};
use crate::toolpacks;

static BUILT_IN: LazyLock<HashMap<Tool, (&str, Box<RawValue>)>> = LazyLock::new(|| {
    let schema = |definition: volery_tools::Definition| {
        (definition.description, to_raw_value(&definition.parameters).unwrap_or_default())
    };
    Tool::ALL.into_iter().map(|tool| (tool, schema(volery_tools::definition(tool)))).collect()
});

pub(crate) struct Toolbox {
    pub resources: Arc<Resources>,
    pub context: Arc<ToolContext>,
    /// The instance.
    id: AgentId,
    is_in_chat: bool,
    pub workspace: volery_spec::Workspace,
    tools: Vec<ToolName>,
    /// One for each of `tools`.
    pub schemas: Vec<ToolSchema>,
}

/// Keeps a piece of text for the journal.
type Keep<'a> = dyn FnMut(String) -> ContentId + 'a;

impl Toolbox {
    pub fn new(
        resources: Arc<Resources>,
        id: &AgentId,
        agent: &Agent,
        project: &Project,
    ) -> Result<Self, String> {
        let (member, folders) = (resources.member(id)?, AgentFolders::of(&resources, project, id)?);
        let may_use = |tool: &ToolName| agent.may_use(id, tool, &resources.spec);
        let built_in =
            Tool::ALL.into_iter().filter(|tool| may_use(&(*tool).into())).filter_map(|tool| {
                BUILT_IN.get(&tool).map(|(description, parameters)| {
                    (tool.into(), (*description).into(), parameters.clone())
                })
            });
        let remote = resources.mcp.tools().into_iter().filter(|tool| may_use(&tool.name));
        let remote = remote.map(|tool| {
            (tool.name, tool.description, to_raw_value(&tool.parameters).unwrap_or_default())
        });
        let custom =
            resources.spec.pack_tools().filter(|tool| may_use(&tool.tool_name())).map(|tool| {
                let schema = volery_mcp::portable(
                    tool.input_schema.as_object().cloned().unwrap_or_default(),
                );
                (
                    tool.tool_name(),
                    tool.description.clone(),
                    to_raw_value(&schema).unwrap_or_default(),
                )
            });
        let custom: Vec<_> = custom.collect();
        let runs_commands = may_use(&Tool::Shell.into()) || !custom.is_empty();
        let for_tasks =
            project.task_of(id).into_iter().flat_map(volery_service::tools_for).map(|tool| {
                (
                    ToolName::for_tasks(tool.name),
                    tool.description.into(),
                    to_raw_value(&tool.parameters).unwrap_or_default(),
                )
            });
        let all: Vec<(ToolName, String, Box<RawValue>)> =
            built_in.chain(custom).chain(remote).chain(for_tasks).collect();
        let names =
            wire_names(all.iter().map(|(tool, ..)| tool.task_tool().unwrap_or(tool.as_str())));
        let schema = |((tool, description, parameters), name)| {
            (tool, ToolSchema { name, description, parameters })
        };
        let (tools, schemas) = all.into_iter().zip(names).map(schema).unzip();
        let mut context = resources.context(&member, &folders, runs_commands)?;
        if let Some(open) = agent.activation().filter(|_| runs_commands) {
            let variables = script_variables(&resources, id, open.id);
            context.env.extend(variables.map_err(|error| error.to_string())?);
        }
        context.reads = Arc::new(Reads::at(folders.folder.join("reads").join(id.as_str())));
        context.reads_project =
            agent.ancestors().iter().chain([id]).any(|id| reads_project(&resources, project, id));
        let context = Arc::new(context);
        let is_in_chat = project.chat_above(id).is_some();
        Ok(Self {
            context,
            id: id.clone(),
            is_in_chat,
            workspace: folders.kind,
            resources,
            tools,
            schemas,
        })
    }

    /// What the tools add to a request.
    pub fn bytes(&self) -> u64 {
        self.schemas
            .iter()
            .map(|tool| {
                (tool.name.len() + tool.description.len() + tool.parameters.get().len()) as u64
            })
            .sum()
    }

    /// The name under which the model knows the tool, if it has it.
    pub fn name_of(&self, tool: Tool) -> Option<&str> {
        self.named().find(|(own, _)| own.builtin() == Some(tool)).map(|(_, name)| name)
    }

    fn named(&self) -> impl Iterator<Item = (&ToolName, &str)> {
        self.tools.iter().zip(self.schemas.iter().map(|schema| schema.name.as_str()))
    }

    fn entry(&self) -> Result<&AgentSpec, String> {
        Ok(self.resources.member(&self.id)?.entry)
    }

    /// One intent for each call of the reply.
    pub fn intents(&self, reply: &Reply, keep: &mut Keep<'_>) -> Vec<Intent> {
        let mut has_acted = false;
        let intent = |(index, call): (usize, &ToolCall)| {
            // Elsewhere, blank arguments mean none; here they mean that the limit came first.
            let is_cut = reply.truncated
                && index + 1 == reply.calls.len()
                && call.arguments.trim().is_empty();
            let intent = if is_cut { Err(CUT_OFF.into()) } else { self.intent(call, keep) };
            let objection = match &intent {
                Ok(Intent::Execute(facts))
                    if !facts.tool.is_read_only() && !facts.tool.is_for_tasks() =>
                {
                    self.objection(&facts.tool, call, std::mem::replace(&mut has_acted, true))
                }
                _ => None,
            };
            objection.map_or(intent, Err).unwrap_or_else(|reason| Intent::Invalid { reason })
        };
        reply.calls.iter().enumerate().map(intent).collect()
    }

    /// Why a call that changes something is refused before anyone is asked about it. An earlier call
    /// of the same reply may change the files.
    fn objection(&self, tool: &ToolName, call: &ToolCall, follows_change: bool) -> Option<String> {
        if !matches!(tool.builtin(), Some(Tool::FileWrite | Tool::FilePatch)) {
            return self.context.objection_to_mask(&call.arguments);
        }
        match self.job(tool, call) {
            Ok(ToolJob::Action(Action::Patch(patch))) if !follows_change => {
                patch.objection(&self.context)
            }
            _ => None,
        }
    }

    fn intent(&self, call: &ToolCall, keep: &mut Keep<'_>) -> Result<Intent, String> {
        let tool = self.resolve(&call.name)?;
        let Some(built_in) = tool.builtin() else {
            return self.facts_of(tool, call).map(Intent::Execute);
        };
        let invocation = match coordination(invocation(built_in, call)?, keep) {
            Ok(intent) => return Ok(intent),
            Err(other) => *other,
        };
        Ok(match invocation {
            Invocation::Task { subagent_type, description } => {
                let agent = choose(
                    "sub-agent",
                    &subagent_type,
                    self.entry()?.subagents.iter().map(|id| (id.as_str(), id)),
                )?
                .clone();
                Intent::Delegate(Delegation {
                    tool: built_in,
                    agent,
                    objective: keep(description),
                    model: None,
                    with_context: false,
                })
            }
            Invocation::Skill { skill, args }
                if self.skill(&skill)?.context != SkillContext::Inline =>
            {
                let found = self.skill(&skill)?;
                Intent::Delegate(Delegation {
                    tool: built_in,
                    agent: found.agent.clone().unwrap_or(self.id.base()),
                    objective: keep(wording::skill(&skill, found, args.as_deref())),
                    model: found.model.clone(),
                    with_context: found.context == SkillContext::ForkWithContext,
                })
            }
            other => Intent::Execute(self.facts(tool, &self.job_of(other)?)?),
        })
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.resolve(name).is_ok()
    }

    /// Prompts name tools with dots or by their other names, so a model may too.
    fn resolve(&self, name: &str) -> Result<&ToolName, String> {
        let by_other_name = || {
            self.tools.iter().find(|tool| {
                tool.as_str() == name || tool.builtin().and_then(Tool::alias) == Some(name)
            })
        };
        self.named()
            .find(|(_, wire)| *wire == name)
            .map(|(tool, _)| tool)
            .or_else(by_other_name)
            .ok_or_else(|| {
                let names: Vec<&str> = self.named().map(|(_, name)| name).collect();
                let valid = if names.is_empty() {
                    "You have no tools".into()
                } else {
                    format!("Your tools: {}", names.join(", "))
                };
                format!("you have no tool `{}`. {valid}", text::one_line(name, 80))
            })
    }

    fn skill(&self, name: &str) -> Result<&Skill, String> {
        choose(
            "skill",
            name,
            self.resources
                .spec
                .skills_of(self.entry()?)
                .map(|(name, skill)| (name.as_str(), skill)),
        )
    }

    pub fn job(&self, tool: &ToolName, call: &ToolCall) -> Result<ToolJob, String> {
        match (tool.builtin(), arguments(call)?) {
            (Some(built_in), _) => self.job_of(invocation(built_in, call)?),
            (None, Value::Object(arguments)) => {
                if let Some((_, tool)) = self.resources.pack_tool(tool) {
                    toolpacks::check_arguments(tool, &arguments.clone().into())?;
                }
                Ok(ToolJob::Remote { tool: tool.clone(), arguments })
            }
            (None, _) => Err("the arguments must be a JSON object".into()),
        }
    }

    fn job_of(&self, invocation: Invocation) -> Result<ToolJob, String> {
        Ok(match invocation {
            Invocation::Action(action) => ToolJob::Action(action),
            Invocation::Skill { skill, args } => {
                ToolJob::Text(wording::skill(&skill, self.skill(&skill)?, args.as_deref()))
            }
            Invocation::KbSearch { query, top_k } => ToolJob::Search { query, top_k },
            Invocation::KbIndex { paths } => ToolJob::Index { paths },
            Invocation::Send { .. }
            | Invocation::Wait { .. }
            | Invocation::Submit { .. }
            | Invocation::Agenda(_)
            | Invocation::Task { .. } => {
                return Err("the core carries out this call".into());
            }
        })
    }

    /// The facts on which the rules judge the call.
    pub fn facts_of(&self, tool: &ToolName, call: &ToolCall) -> Result<CallFacts, String> {
        self.facts(tool, &self.job(tool, call)?)
    }

    fn facts(&self, tool: &ToolName, job: &ToolJob) -> Result<CallFacts, String> {
        let action = if let ToolJob::Action(action) = job { Some(action) } else { None };
        let escape = match action {
            _ if tool.builtin() == Some(Tool::Shell) && !self.resources.is_confined() => {
                Some(Escape::Unsandboxed)
            }
            _ if self.resources.spec.pack_of(tool).is_some() => {
                let is_loose =
                    self.resources.pack_tool(tool).is_some_and(|(pack, _)| !pack.is_confined());
                (!self.resources.is_confined() || is_loose).then_some(Escape::Unsandboxed)
            }
            Some(action) if action.wants_network() && self.context.network == Network::Off => {
                Some(Escape::Network)
            }
            _ => None,
        };
        let (exposure, facts) = action.and_then(|action| action.exposure(&self.context)).unzip();
        let touches = facts.unwrap_or_else(|| match action {
            Some(action) if self.is_in_chat => action.touches_in_chat(&self.context),
            Some(action) => action.touches(&self.context),
            None => Targets::Unknown,
        });
        Ok(CallFacts { tool: tool.clone(), workspace: self.workspace, escape, touches, exposure })
    }

    /// The work of a call that passed the gate as `cleared`, if it is still the same act.
    pub fn cleared_job(&self, call: &ToolCall, cleared: &CallFacts) -> Result<ToolJob, String> {
        let job = self.job(&cleared.tool, call)?;
        match self.facts(&cleared.tool, &job)? == *cleared {
            true => Ok(job),
            false => Err("What this call would touch has changed since it was made, so it did not run. Make it again.".into()),
        }
    }
}

/// Whether the agent has a tool that can show it the user's files.
fn reads_project(resources: &Resources, project: &Project, id: &AgentId) -> bool {
    let (Some(agent), Ok(member)) = (project.agent(id.as_str()), resources.member(id)) else {
        return false;
    };
    let may_use = |tool: ToolName| agent.may_use(id, &tool, &resources.spec);
    let has_files = id.task().is_some()
        || member.entry.workspace != volery_spec::Workspace::Private
        || !(member.entry.mounts.is_empty() && resources.spec.backend.docker.mounts.is_empty());
    let readers = [Tool::FileRead, Tool::Grep, Tool::Shell].map(ToolName::from).into_iter();
    may_use(Tool::KbSearch.into())
        || has_files
            && readers.chain(resources.spec.pack_tools().map(|it| it.tool_name())).any(may_use)
}

/// The intent of a call that only changes the project's state. Any other is given back.
pub(crate) fn coordination(
    invocation: Invocation,
    keep: &mut Keep<'_>,
) -> Result<Intent, Box<Invocation>> {
    Ok(match invocation {
        Invocation::Send { body, recipient, channel, priority } => {
            let channel = channel.map(|name| format!("#{}", name.trim_start_matches('#')));
            Intent::Send(UnroutedMessage {
                to: recipient.or(channel).map(short),
                priority: priority.unwrap_or(Priority::P3),
                body: keep(body),
            })
        }
        Invocation::Wait { reason, pm, notify_pm } => Intent::Wait {
            notify: notify_pm
                .unwrap_or(true)
                .then(|| Notify { to: pm.map(short), reason: reason.map(&mut *keep) }),
        },
        Invocation::Submit { report } => Intent::Submit { report: keep(report) },
        Invocation::Agenda(op) => Intent::Agenda(op.map_text(keep).into()),
        other => return Err(Box::new(other)),
    })
}

fn choose<'a, T>(
    what: &str,
    name: &str,
    choices: impl Iterator<Item = (&'a str, T)>,
) -> Result<T, String> {
    let mut valid = Vec::new();
    for (own, choice) in choices {
        if own == name {
            return Ok(choice);
        }
        valid.push(own);
    }
    Err(format!("you have no {what} `{}`. Yours: {}", text::one_line(name, 80), valid.join(", ")))
}

/// No valid address is this long, and the core keeps addresses in its state.
fn short(address: String) -> String {
    text::head(address.trim(), 300).into()
}

fn invocation(tool: Tool, call: &ToolCall) -> Result<Invocation, String> {
    Invocation::parse(tool, &arguments(call)?).map_err(|bad| bad.to_string())
}

/// Tells an activation's commands how to call its tools. Nothing, unless there is a `controller_url`.
fn script_variables(
    resources: &Resources,
    agent: &AgentId,
    activation: ActivationId,
) -> Result<Vec<(String, String)>, Error> {
    let Some(url) = resources.spec.backend.controller() else { return Ok(Vec::new()) };
    Ok(vec![
        ("VOLERY_API_URL".into(), format!("{url}api/projects/{}", resources.dir.name())),
        (
            "VOLERY_API_TOKEN".into(),
            AgentIdentity::for_scripts(agent, activation).token(&resources.dir)?,
        ),
    ])
}
