//! Turns a model's tool calls into intents, which are what the core decides on.
//!
//! A call that needs a job is parsed twice: for the facts on which the rules judge it, and again just
//! before it runs, when those facts must still hold.

use volery_core::{ContentId, Delegation, Intent, Notify, Reply, ToolCall, UnroutedMessage};
use volery_project::wording::{self, CUT_OFF, arguments};
use volery_spec::{
    CallFacts, Escape, Network, Ruling, SkillContext, Tool, ToolError, ToolName, text,
};
use volery_tools::{Action, Invocation};

use super::dispatch::ToolJob;
use super::toolbox::Toolbox;

/// Stores a piece of text in the journal.
type StoreText<'a> = dyn FnMut(String) -> ContentId + 'a;

impl Toolbox {
    /// One intent for each call of the reply.
    pub fn intents(&self, reply: &Reply, store: &mut StoreText<'_>) -> Vec<Intent> {
        let mut follows_write = false;
        let intent = |(index, call): (usize, &ToolCall)| {
            // Blank arguments usually mean none, but here they mean that the output limit came first.
            let is_cut = reply.truncated
                && index + 1 == reply.calls.len()
                && call.arguments.trim().is_empty();
            let intent = match is_cut {
                true => Err(ToolError::new(CUT_OFF)),
                false => self.intent(&call.clone().unwrapped(), &mut follows_write, store),
            };
            intent.unwrap_or_else(|why| Intent::Invalid { reason: why.into() })
        };
        reply.calls.iter().enumerate().map(intent).collect()
    }

    /// `follows_write` says whether an earlier call of the same reply may change files.
    fn intent(
        &self,
        call: &ToolCall,
        follows_write: &mut bool,
        store: &mut StoreText<'_>,
    ) -> Result<Intent, ToolError> {
        if call.name == ToolCall::WRAPPER {
            // It could not be unwrapped, perhaps for its JSON.
            arguments(call)?;
        }
        let tool = self.resolve(&call.name)?;
        let job = match tool.builtin() {
            None => self.job(tool, call)?,
            Some(built_in) => {
                let invocation =
                    Invocation::parse(built_in, &arguments(call).map_err(ToolError::new)?);
                match coordination(invocation?, store) {
                    Ok(intent) => return Ok(intent),
                    Err(other) => match self.delegation(&other, store)? {
                        Some(delegation) => return Ok(Intent::Delegate(delegation)),
                        None => ToolJob::of_invocation(self, other)?,
                    },
                }
            }
        };
        if tool.writes() {
            self.check_write(&job, call, std::mem::replace(follows_write, true))?;
        }
        Ok(Intent::Execute(self.facts(tool, &job)))
    }

    /// The sub-agent that the call starts, if it starts one.
    fn delegation(
        &self,
        invocation: &Invocation,
        store: &mut StoreText<'_>,
    ) -> Result<Option<Delegation>, ToolError> {
        Ok(match invocation {
            Invocation::Subagent { agent, brief } => Some(Delegation {
                tool: Tool::Task,
                agent: self.subagent(agent)?.clone(),
                objective: store(brief.clone()),
                model: None,
                with_context: false,
            }),
            Invocation::Skill { skill: name, args } => {
                let skill = self.skill(name)?;
                (skill.context != SkillContext::Inline).then(|| Delegation {
                    tool: Tool::Skill,
                    agent: skill.agent.clone().unwrap_or(self.id.base()),
                    objective: store(wording::skill(name, skill, args.as_deref())),
                    model: skill.model.clone(),
                    with_context: skill.context == SkillContext::ForkWithContext,
                })
            }
            _ => None,
        })
    }

    /// Refuses a call that writes, if it is bound to be refused, before anyone is asked to approve it.
    fn check_write(
        &self,
        job: &ToolJob,
        call: &ToolCall,
        follows_write: bool,
    ) -> Result<(), ToolError> {
        if !job.action().is_some_and(Action::restores_secrets) {
            self.context
                .objection_to_mask(&call.arguments)
                .map(ToolError::new)
                .map_or(Ok(()), Err)?;
        }
        let action = job.action().filter(|_| !follows_write);
        action
            .and_then(|action| action.objection(&self.context))
            .map(ToolError::new)
            .map_or(Ok(()), Err)
    }

    pub fn job(&self, tool: &ToolName, call: &ToolCall) -> Result<ToolJob, ToolError> {
        ToolJob::new(self, tool, arguments(call).map_err(ToolError::new)?)
    }

    /// The job of a call that passed the gate as `cleared`, if it would still touch the same things.
    pub fn cleared_job(&self, call: &ToolCall, cleared: &CallFacts) -> Result<ToolJob, ToolError> {
        let job = self.job(&cleared.tool, call)?;
        // Release 0.2.0 recorded only what the rules needed.
        if self.facts_for_rules(&cleared.tool, &job) != *cleared
            && self.facts(&cleared.tool, &job) != *cleared
        {
            let why = "What this call would touch has changed since it was made, so it did not \
                       run. Make it again.";
            return Err(ToolError::new(why));
        }
        Ok(job)
    }

    /// The facts on which the rules judge the call.
    pub fn facts_of(&self, tool: &ToolName, call: &ToolCall) -> Result<CallFacts, ToolError> {
        Ok(self.facts(tool, &self.job(tool, call)?))
    }

    fn facts_for_rules(&self, tool: &ToolName, job: &ToolJob) -> CallFacts {
        let (action, context) = (job.action(), &*self.context);
        let (exposure, targets) = action.and_then(|action| action.exposure(context)).unzip();
        let touches = targets.or_else(|| Some(action?.targets(context))).unwrap_or_default();
        let (workspace, escape) = (self.workspace, self.escape(job));
        CallFacts { tool: tool.clone(), workspace, escape, touches, exposure }
    }

    fn facts(&self, tool: &ToolName, job: &ToolJob) -> CallFacts {
        let mut facts = self.facts_for_rules(tool, job);
        // Reading a command line takes a process, so it is done only where a grant may come of it.
        if let Some(action) = job.action().filter(|_| self.keeps_grants && facts.exposure.is_none())
            && matches!(self.resources.spec.judge(&facts), Ruling::Ask { .. })
        {
            facts.touches = action.targets_for_grants(&self.context);
        }
        facts
    }

    /// How the job would leave the sandbox.
    fn escape(&self, job: &ToolJob) -> Option<Escape> {
        let Self { resources, context, .. } = self;
        match job {
            ToolJob::Action(action) if action.runs_command(context) => {
                let opens_network =
                    action.wants_network(context) && context.network == Network::Off;
                match resources.is_confined() {
                    true => opens_network.then_some(Escape::Network),
                    false => Some(Escape::Unsandboxed),
                }
            }
            ToolJob::Pack { tool, .. } if resources.spec.pack_of(tool).is_some() => {
                let opts_out =
                    resources.pack_tool(tool).is_some_and(|(pack, _)| !pack.is_confined());
                (opts_out || !resources.is_confined()).then_some(Escape::Unsandboxed)
            }
            _ => None,
        }
    }
}

/// The intent of a call that only changes the project's state. Any other call is given back.
pub(crate) fn coordination(
    invocation: Invocation,
    store: &mut StoreText<'_>,
) -> Result<Intent, Invocation> {
    Ok(match invocation {
        Invocation::Send { body, to, priority } => {
            Intent::Send(UnroutedMessage { to: Some(short(to)), priority, body: store(body) })
        }
        Invocation::Wait { reason, pm, notify_pm } => Intent::Wait {
            notify: notify_pm
                .then(|| Notify { to: pm.map(short), reason: reason.map(&mut *store) }),
        },
        Invocation::Submit { report } => Intent::Submit { report: store(report) },
        Invocation::Agenda(op) => Intent::Agenda(op.map_text(store).into()),
        other => return Err(other),
    })
}

/// No valid address is this long, and the core keeps addresses in its state.
fn short(address: String) -> String {
    text::head(address.trim(), 300).into()
}
