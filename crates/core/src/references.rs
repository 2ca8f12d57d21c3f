//! Which stored text came with an input.

use crate::{
    BridgeEvent, ChatChange, CoderEvent, ContentId, Input, Intent, ItemRun, MergeEvent,
    MergeOutcome, ProcessOp, ReplyMeta, TaskDefinition, TaskOp, TurnEnd,
};

impl Input {
    /// The texts that it refers to and that a model may be shown.
    pub fn contents(&self) -> Vec<ContentId> {
        let earlier = match self {
            Self::ModelReplied { reply, .. } => {
                reply.calls.iter().filter_map(|(intent, _)| of_intent(intent)).collect()
            }
            Self::Task { op, .. } | Self::AgentTask { op, .. } => {
                definitions(op).into_iter().flat_map(prompts).collect()
            }
            Self::Briefed { notes, .. } => return notes.iter().map(|note| note.text).collect(),
            _ => Vec::new(),
        };
        earlier.into_iter().chain(self.last_content()).collect()
    }

    /// The newest text that the input refers to. Ids count up, so a journal that is cut after this
    /// input needs no later text.
    pub fn last_content(&self) -> Option<ContentId> {
        match self {
            Self::ProposeConfig(id)
            | Self::ConfigRejected(id)
            | Self::ChangeChat(_, ChatChange::Note(id))
            | Self::Previewed { diff: id, .. }
            | Self::ModelReplied { reply: ReplyMeta { id, .. }, .. }
            | Self::Summarized { digest: id, .. }
            | Self::ToolFinished { output: id, .. } => Some(*id),
            Self::Run { message } | Self::RunUnattended { message, .. } => {
                message.as_ref().map(|message| message.body)
            }
            Self::RequestChanges(message) | Self::Send(message) | Self::Converse(message) => {
                Some(message.body)
            }
            Self::Task { op, .. } | Self::AgentTask { op, .. } => of_task_op(op),
            Self::Briefed { notes, .. } => notes.iter().map(|note| note.text).max(),
            Self::ReportChecked { checks, .. } => Some(checks.output),
            Self::Agenda(op) => of_agenda_op(op),
            Self::CoderActs { intent, .. } | Self::ScriptActs { intent, .. } => of_intent(intent),
            Self::Process(op) => match **op {
                ProcessOp::Ended { output, .. } => output,
                ProcessOp::Started { .. } | ProcessOp::ChatLeft(_) => None,
            },
            Self::PackActs(request) => Some(request.text),
            Self::Bridge(event) => match **event {
                BridgeEvent::Received { text, .. } => Some(text),
                BridgeEvent::Reacted { .. } | BridgeEvent::SendAttempted { .. } => None,
                BridgeEvent::Fault { .. } => None,
            },
            Self::Coder { event, .. } => of_news(event),
            Self::Settled { changes, checks, findings, .. } => {
                let files = changes.iter().flatten().map(|changes| changes.files);
                let tests = findings.tests.into_iter().flat_map(|it| [it.deleted, it.changed]);
                let texts = checks.map(|checks| checks.output).max(findings.objection);
                files.chain(tests).chain(texts).chain(findings.output).max()
            }
            Self::Merge { event: MergeEvent::Tried(trial), .. } => {
                let markers = trial.outcomes.iter().filter_map(|outcome| match outcome {
                    MergeOutcome::Markers(text) => Some(*text),
                    _ => None,
                });
                markers.chain(trial.checks.map(|checks| checks.output)).max()
            }
            Self::Configure(_)
            | Self::ConfigVerified
            | Self::Notice(_)
            | Self::Start
            | Self::Stop
            | Self::Pause
            | Self::Approve
            | Self::OpenChat(_)
            | Self::ResumeChat(_)
            | Self::ChangeChat(_, ChatChange::Mode(_) | ChatChange::Model(_))
            | Self::Interrupt(_)
            | Self::Compact(_)
            | Self::Answer { .. }
            | Self::Forked(_)
            | Self::Relocated(_)
            | Self::HostStarted
            | Self::HostStartedForTasks
            | Self::HostStopped
            | Self::HostLost
            | Self::HostLostSince(_)
            | Self::Tick
            | Self::Estimated { .. }
            | Self::ModelFailed { .. }
            | Self::ToolUnavailable { .. }
            | Self::Prepared { .. }
            | Self::Merge { .. }
            | Self::CoderSpent { .. }
            | Self::Charge(_)
            | Self::ForgetSender(_)
            | Self::Site(_)
            | Self::Checkpoint(_)
            | Self::CliSessionSaved { .. } => None,
        }
    }
}

fn definitions(op: &TaskOp) -> Vec<&TaskDefinition> {
    match op {
        TaskOp::Submit { definition, .. } | TaskOp::Scheduled { task: Ok((_, definition)), .. } => {
            vec![definition]
        }
        TaskOp::RunBacklog(run) => run.items.iter().filter_map(ItemRun::definition).collect(),
        _ => Vec::new(),
    }
}

fn prompts(definition: &TaskDefinition) -> impl Iterator<Item = ContentId> {
    let later = definition.fallbacks.iter().map(|it| it.brief);
    [definition.objective, definition.brief].into_iter().chain(later)
}

fn of_task_op(op: &TaskOp) -> Option<ContentId> {
    let texts = |it| prompts(it).chain(it.metadata).chain(it.output_schema);
    let of_definitions = definitions(op).into_iter().flat_map(texts).max();
    match op {
        TaskOp::Submit { .. } | TaskOp::Scheduled { .. } => of_definitions,
        TaskOp::RunBacklog(run) => of_definitions.max(run.review),
        TaskOp::Steer { body, .. } | TaskOp::Continue { body, .. } => Some(*body),
        TaskOp::Report { report, .. } | TaskOp::Note { report, .. } => {
            Some(report.message).max(report.payload)
        }
        TaskOp::CreateTeam { settings, .. } => settings.objective.max(settings.metadata),
        TaskOp::Cancel(_)
        | TaskOp::Forget(_)
        | TaskOp::ForgetTeam(_)
        | TaskOp::Merge { .. }
        | TaskOp::Merged { .. }
        | TaskOp::ReviewNotStarted { .. }
        | TaskOp::ReportedEarly
        | TaskOp::Waiting(_)
        | TaskOp::Resume => None,
    }
}

fn of_agenda_op(op: &volery_spec::AgendaOp<ContentId>) -> Option<ContentId> {
    let mut last = None;
    op.clone().map_text(&mut |id| last = last.max(Some(id)));
    last
}

fn of_intent(intent: &Intent) -> Option<ContentId> {
    match intent {
        Intent::Send(message) => Some(message.body),
        Intent::Wait { notify } => notify.as_ref()?.reason,
        Intent::Submit { report } => Some(*report),
        Intent::Delegate(delegation) => Some(delegation.objective),
        Intent::Agenda(op) => of_agenda_op(op),
        Intent::Invalid { .. } | Intent::Execute(_) => None,
    }
}

fn of_news(event: &CoderEvent) -> Option<ContentId> {
    match event {
        CoderEvent::Output(reply) => Some(*reply),
        CoderEvent::Returned { call, output, .. } => Some(call.reply.max(*output)),
        CoderEvent::PermissionRequested { call, .. } => Some(call.reply),
        CoderEvent::Dialog(screen) | CoderEvent::Idle(screen) => *screen,
        CoderEvent::Ended { how: TurnEnd::Answered(words), .. } => *words,
        CoderEvent::Ended { .. }
        | CoderEvent::Spawned
        | CoderEvent::Retrying
        | CoderEvent::Acked(_)
        | CoderEvent::NotAcked { .. }
        | CoderEvent::SessionLost => None,
    }
}
