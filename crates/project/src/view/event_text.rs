//! Describes each event in one line, for people.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    Approval, Author, CallId, Cancellation, Cause, ChatChange, ChatMode, Content, Digest,
    EventKind, Finish, MessageKind, ModelJob, Nudge, NudgeKind, PackSignal, Recovery, Reply,
    Signal, Subject, Timer, TimerPurpose, Timestamp, ToolOutcome, Verdict, Warning,
};
use volery_spec::SiteAccess;
use volery_spec::text::one_line;
use volery_spec::{AgentId, ToolName};
use volery_store::{EventRecord, Window};
use volery_tools::{Invocation, STDERR_LABEL};

use super::phrases::{LINE_CHARS, Tone, call_words, is_shell};
use super::{Time, View};
use crate::Error;
use crate::wording::{self, arguments};

#[derive(Debug, Serialize, JsonSchema)]
pub struct EventView {
    pub seq: u64,
    pub at: Time,
    pub agent: Option<AgentId>,
    /// `type`, and the fields of that type.
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub kind: EventKind,
    pub summary: String,
    #[serde(skip)]
    pub tone: Tone,
}

impl View {
    pub fn events(&self, window: Window) -> Result<Vec<EventView>, Error> {
        self.records(window)?.into_iter().map(|record| self.describe_event(record)).collect()
    }

    pub fn describe_event(
        &self,
        EventRecord { seq, at, agent, kind }: EventRecord,
    ) -> Result<EventView, Error> {
        let (tone, summary) = self.words(at, &kind)?;
        Ok(EventView { seq, at: Time(at), agent, kind, summary, tone })
    }

    fn words(&self, at: Timestamp, event: &EventKind) -> Result<(Tone, String), Error> {
        use EventKind::*;
        Ok(match event {
            Configured => (Tone::Detail, "configuration pinned".into()),
            ConfigRejected { errors } => (Tone::Bad, format!("the edited configuration does not load, so the previous one still applies:\n{}", self.text(*errors)?)),
            Notice { text } => (Tone::Warning, text.clone()),
            Inbound { post, refusal: None, .. } => (Tone::Detail, format!("{}: received {} from {}", post.platform, post.message_id, post.chat)),
            Inbound { post, refusal: Some(why), .. } => (Tone::Warning, format!("{}: rejected {} from {}: {why}", post.platform, post.message_id, post.chat)),
            SenderForgotten { sender } => (Tone::Aside, format!("forgot {sender}, whose next message needs approval")),
            Reacted(post) => (Tone::Detail, format!("{}: reacted to {}", post.platform, post.message_id)),
            ReactionFailed { post, error } => (Tone::Aside, format!("{}: could not react to {}: {error}", post.platform, post.message_id)),
            Queued(queued) => (Tone::Detail, format!("{}: queued for sending", queued.platform)),
            Outbound { platform, entry_seq, part, parts } => (Tone::Detail, format!("{platform}: sent part {part} of {parts} of event {entry_seq}")),
            OutboundSkipped { platform, why, .. } => (Tone::Detail, format!("{platform}: not sent: {why}")),
            OutboundFailed { platform, entry_seq, error } => (Tone::Warning, format!("{platform}: gave up on sending event {entry_seq}: {error}")),
            PlatformFault { platform, fault: Some(fault) } => (Tone::Warning, format!("{platform}: {fault}")),
            PlatformFault { platform, fault: None } => (Tone::Aside, format!("{platform} is working again")),
            ProcessStarted { process, command } => (Tone::Aside, format!("process {process} runs in the background: {command}")),
            ProcessEnded { process, command, end } => (Tone::Aside, format!("process {process} {end}: {command}")),
            Briefed { notes } => {
                let files: Vec<_> = notes.iter().filter_map(|note| note.topic.file()).collect();
                let files = if files.is_empty() { "where it is".into() } else { format!("to follow {}", files.join(", ")) };
                (Tone::Detail, format!("is told {files}"))
            }
            Checkpoint(taken) => {
                let folder = taken.workspace.display();
                match taken.by {
                    Author::Outside => (Tone::Detail, format!("checkpoint of {folder}")),
                    Author::Agent(_) => (Tone::Detail, format!("checkpoint of its changes in {folder}")),
                    Author::Undo(_) => (Tone::Aside, format!("changes in {folder} were undone")),
                }
            }
            ChatOpened => (Tone::Detail, "chat opened".into()),
            ChatChanged { change } => match change {
                ChatChange::Mode(ChatMode::Plan) => (Tone::Aside, "plan mode: it only reads until you accept its plan".into()),
                ChatChange::Mode(ChatMode::Default) => (Tone::Aside, "plan mode is over".into()),
                ChatChange::Model(model) => (Tone::Aside, format!("its next turn is on {}", model.as_deref().unwrap_or("its own model"))),
                ChatChange::Note(text) => (Tone::Detail, format!("will be told: {}", one_line(&self.text(*text)?, LINE_CHARS))),
            },
            SubagentStarted { call, child } => {
                let arguments = arguments(&self.journal.call(*call)?).unwrap_or_default();
                let brief = arguments["description"].as_str().or(arguments["skill"].as_str()).unwrap_or_default();
                (Tone::Action, format!("starts {child}: {}", one_line(brief, LINE_CHARS)))
            }
            Warned { warning: Warning::LastStep } => (Tone::Aside, "is told that its next step is its last".into()),
            StatusChanged { status } => (Tone::Detail, format!("project {status}")),
            Paused => (Tone::Detail, "paused".into()),
            Resumed => (Tone::Detail, "resumed".into()),
            Submitted { .. } => (Tone::Good, "submits the report".into()),
            ReportClaimed { .. } => (Tone::Action, "submits the report, which Volery checks first".into()),
            ReportChecked { checks } if checks.passed => (Tone::Good, "the checks pass".into()),
            ReportChecked { checks } => (Tone::Bad, format!("a check fails: {}", one_line(&self.text(checks.output)?, LINE_CHARS))),
            HostStarted => (Tone::Detail, "project process started".into()),
            Forked { parent, event } => (Tone::Aside, format!("forked from {parent} at its event {event}")),
            HostStopped => (Tone::Detail, "project process stopped".into()),
            HostLost => {
                (Tone::Warning, "the last run was cut short, as by a kill or a full disk; continuing from the journal".into())
            }
            MessageCreated(message) => {
                let (tone, verb) = match message.kind {
                    MessageKind::Failure | MessageKind::TaskEnded(_) | MessageKind::Reviewed(_) | MessageKind::HelpRequest | MessageKind::SentBack => (Tone::Detail, "tells"),
                    MessageKind::Waiting => (Tone::Speech, "waits, and tells"),
                    MessageKind::Message | MessageKind::Answer | MessageKind::Monitor | MessageKind::Scheduled => {
                        (Tone::Speech, "to")
                    }
                };
                (
                    tone,
                    format!(
                        "{verb} {}: {}",
                        message.to,
                        one_line(&self.journal.body(&message.body)?, LINE_CHARS)
                    ),
                )
            }
            SignalCreated(signal) => {
                (Tone::Detail, format!("{} signal: {}", signal.priority, self.cause(signal)?))
            }
            PackSignalled { signal: PackSignal { pack, kind, .. }, to } => match to {
                Some(to) => (Tone::Aside, format!("{pack} signals {to}: {kind}")),
                None => (Tone::Detail, format!("{pack} records {kind}")),
            },
            PlanChanged { plan, change } => self.plan_words(plan, change)?,
            ScheduleChanged { schedule, change } => self.schedule_words(at, schedule, *change)?,
            SignalWithdrawn { signal } => (Tone::Detail, format!("signal {signal} withdrawn")),
            TimerSet(Timer { due, purpose, .. }) => match (purpose, span(due.since(at))) {
                (TimerPurpose::Retry, wait) => (Tone::Detail, format!("retry in {wait}")),
                (TimerPurpose::Budget, wait) => (Tone::Aside, format!("goes on in {wait}, when its budget has room")),
                (TimerPurpose::Monitor { rule, .. }, wait) => {
                    (Tone::Detail, format!("monitor {rule} in {wait}"))
                }
                (TimerPurpose::Signal { signal, .. }, wait) => (Tone::Aside, format!("{} in {wait}", signal.kind)),
                (TimerPurpose::Processes, wait) => (Tone::Aside, format!("waits for its background processes, for up to {wait}")),
                (TimerPurpose::Nudge(nudge), wait) => {
                    (Tone::Aside, format!("{} in {wait}", nudge_name(*nudge)))
                }
            },
            ActivationStarted { signals, .. } => {
                (Tone::Aside, format!("wakes for {}", self.causes(signals)?))
            }
            SignalsJoined { signals, .. } => {
                (Tone::Aside, format!("receives {}", self.causes(signals)?))
            }
            ActivationCompleted { finish, useful, .. } => {
                let tone = match finish {
                    Finish::Replied | Finish::Submitted | Finish::Compacted | Finish::Reported if *useful => Tone::Detail,
                    Finish::Waiting => Tone::Aside,
                    _ => Tone::Warning,
                };
                (tone, finished(*finish, *useful))
            }
            ActivationFailed { error, .. } => (Tone::Bad, format!("failed: {error}")),
            ActivationCancelled { reason: Cancellation::Submitted, .. } => {
                (Tone::Aside, cancelled(Cancellation::Submitted).into())
            }
            ActivationCancelled { reason, .. } => (Tone::Warning, cancelled(*reason).into()),
            Warned { warning: Warning::CutOff } => {
                (Tone::Aside, "is asked for the whole reply".into())
            }
            Warned { warning: Warning::NoAnswer } => {
                (Tone::Warning, "gave no answer, and is asked again".into())
            }
            Warned { warning: Warning::RepeatedCalls(times) } => {
                (Tone::Warning, format!("is warned: the same call and result {times} times"))
            }
            Warned { warning: Warning::Hops(hops) } => {
                (Tone::Warning, format!("is warned: {hops} hops without progress"))
            }
            LimitReached { limit } => {
                (Tone::Bad, format!("paused by {}", super::limits::key(*limit)))
            }
            ModelRequested { model, job, cap, .. } => match job {
                ModelJob::Reply => (Tone::Detail, format!("asks {model} for up to {cap} tokens")),
                ModelJob::ReplyToTrimmed => (
                    Tone::Warning,
                    format!(
                        "its new input is too long for {model}, which is shown the start and the end"
                    ),
                ),
                ModelJob::Summary => (Tone::Detail, format!("asks {model} for a summary")),
            },
            Compacted { digest, .. } => match self.journal.content(*digest)? {
                Content::Digest(Digest { is_excerpt: true, .. }) => {
                    (Tone::Warning, "its model wrote no summary, so it keeps only an excerpt of the older conversation".into())
                }
                _ => (Tone::Aside, "the older part of its conversation is summarised".into()),
            },
            ModelReplied { reply, usage } => match self.journal.content(*reply)? {
                Content::Reply(Reply { truncated: true, .. }) => {
                    (Tone::Warning, "the model's output limit cut its reply short".into())
                }
                said if said.text().trim().is_empty() => (
                    Tone::Detail,
                    format!("reply, {} tokens in and {} out", usage.input, usage.output),
                ),
                said => (Tone::Aside, format!("says: {}", one_line(said.text(), LINE_CHARS))),
            },
            ModelFailed { error, next, .. } => match next {
                Recovery::RetryAt(due) => {
                    (Tone::Warning, format!("retries in {}: {error}", span(due.since(at))))
                }
                Recovery::FallBack(model) => {
                    (Tone::Warning, format!("falls back to {model}: {error}"))
                }
                Recovery::Compact => (Tone::Warning, format!("shrinks its request: {error}")),
                Recovery::Resend => (Tone::Aside, format!("asks again: {error}")),
                Recovery::GiveUp => (Tone::Detail, error.clone()),
            },
            ModelAbandoned { usage } => (
                Tone::Detail,
                format!("request abandoned; about {} tokens count as spent", usage.total()),
            ),
            Charged { model, usage } => (Tone::Detail, format!("{} tokens of {model} count as spent", usage.total())),
            ToolCalled { call, tool } => (Tone::Action, self.call_line(*call, tool)?),
            ToolCompleted { call, outcome, exit_code } => self.outcome_line(*call, outcome, *exit_code)?,
            SiteReached { host, access: SiteAccess::Download } => (Tone::Aside, format!("downloads from {host}")),
            SiteReached { host, access: SiteAccess::Allow } => (Tone::Aside, format!("reaches {host}")),
            SiteRefused { host, reason } => (Tone::Aside, format!("is refused {host}: {reason}")),
            SiteRemembered { host, access: Some(SiteAccess::Download) } => (Tone::Aside, format!("agents may now download from {host}")),
            SiteRemembered { host, access: Some(SiteAccess::Allow) } => (Tone::Aside, format!("agents may now reach {host}")),
            SiteRemembered { host, access: None } => (Tone::Aside, format!("forgot the host {host}")),
            ApprovalRequested(Approval { id, subject, .. }) => match subject {
                Subject::Call { call, kind, .. } => (Tone::Warning, format!("needs approval {id}: {}", self.call_line(*call, &kind.tool)?)),
                Subject::Site { site, .. } => (Tone::Warning, format!("needs approval {id}: reach {site}")),
                Subject::Sender(unknown_sender) => (Tone::Aside, format!("{} asks to be admitted, as approval {id}", super::SenderView::waiting(unknown_sender).name())),
                Subject::Config(_) => (Tone::Warning, format!("the configuration changed during a tool call, and needs approval {id}")),
            },
            ApprovalAnswered { approval, verdict } => match verdict {
                Verdict::Allow => (Tone::Aside, format!("approval {approval} allowed")),
                Verdict::AllowForChat => (Tone::Aside, format!("approval {approval} allowed for this chat")),
                Verdict::AllowForTask => (Tone::Aside, format!("approval {approval} allowed for this task or run")),
                Verdict::AllowForProject => (Tone::Aside, format!("approval {approval} allowed for this project")),
                Verdict::AllowUnseen => {
                    (Tone::Detail, format!("approval {approval} allowed by --yes"))
                }
                Verdict::Deny { reason: Some(reason) } => {
                    let first = reason.split_once(". ").map_or(reason.as_str(), |(first, _)| first);
                    (Tone::Aside, format!("approval {approval} denied: {}", one_line(first, LINE_CHARS)))
                }
                Verdict::Deny { reason: None } => (Tone::Aside, format!("approval {approval} denied")),
            },
            ApprovalWithdrawn { approval } => {
                (Tone::Aside, format!("approval {approval} withdrawn"))
            }
            delegated => self.task_words(delegated)?,
        })
    }

    pub(super) fn call_line(&self, call: CallId, tool: &ToolName) -> Result<String, Error> {
        let call = self.journal.call(call)?;
        let arguments = arguments(&call).unwrap_or_default();
        let summary = match tool.builtin().and_then(|tool| Invocation::parse(tool, &arguments).ok())
        {
            Some(Invocation::Action(action)) => action.summary(),
            Some(
                Invocation::Skill { skill: subject, .. }
                | Invocation::KbSearch { query: subject, .. }
                | Invocation::McpSearch { query: subject },
            ) => subject,
            // Only a coding CLI's call gets this far with arguments that are not the tool's.
            None if tool.builtin().is_some() => {
                return Ok(call_words(&call));
            }
            _ => arguments.to_string(),
        };
        Ok(format!("{tool} {}", one_line(&summary, LINE_CHARS)))
    }

    fn outcome_line(
        &self,
        call: CallId,
        outcome: &ToolOutcome,
        exit_code: Option<i32>,
    ) -> Result<(Tone, String), Error> {
        let text = wording::outcome(outcome, &self.journal)?.text;
        // A command's exit status is the last line of its output, and the line before is often the
        // reason.
        let mut lines = text
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty() && *line != STDERR_LABEL.trim_end());
        let (last, before) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let ending =
            || one_line(&format!("{} {last}", one_line(before, LINE_CHARS)), 2 * LINE_CHARS);
        Ok(match outcome {
            ToolOutcome::Done(_) => match exit_code {
                Some(0) => (Tone::Good, ending()),
                Some(_) => (Tone::Bad, ending()),
                // A journal of 0.2.0 has no exit codes.
                None if is_shell(&self.journal.call(call)?) => (Tone::Aside, ending()),
                None => (Tone::Detail, format!("{} bytes of output", text.len())),
            },
            ToolOutcome::Failed(_) => (Tone::Bad, ending()),
            ToolOutcome::Sent(_)
            | ToolOutcome::Agenda(_)
            | ToolOutcome::Waiting
            | ToolOutcome::Submitted
            | ToolOutcome::Claimed
            | ToolOutcome::Denied(_)
            | ToolOutcome::NotStarted => (Tone::Detail, one_line(&text, LINE_CHARS)),
            ToolOutcome::Refused(_) | ToolOutcome::Unanswered(_) => {
                (Tone::Warning, one_line(&text, LINE_CHARS))
            }
            ToolOutcome::Interrupted => (Tone::Warning, "its call was stopped part-way".into()),
            ToolOutcome::Unknown => {
                (Tone::Warning, "the outcome of its call is unknown; it is not run again".into())
            }
        })
    }

    pub(super) fn causes(&self, signals: &[Signal]) -> Result<String, Error> {
        let first = signals
            .iter()
            .take(3)
            .map(|signal| self.cause(signal))
            .collect::<Result<Vec<_>, _>>()?
            .join(", ");
        Ok(match signals.len() {
            ..=3 => first,
            count => format!("{first} and {} more", count - 3),
        })
    }

    fn cause(&self, signal: &Signal) -> Result<String, Error> {
        Ok(match &signal.cause {
            Cause::Takeover(_) => "the task of another engine".into(),
            Cause::Objective { .. } => "its objective".into(),
            Cause::Pack(signal) => signal.kind.clone(),
            Cause::Process(news) => format!("process {}", news.number),
            Cause::Notes(_) => "what the user did meanwhile".into(),
            Cause::Compact => "a summary".into(),
            Cause::Task => "the task".into(),
            Cause::Resume => "its unfinished work".into(),
            Cause::Nudge { nudge, .. } | Cause::Plan { nudge, .. } => nudge_name(*nudge),
            Cause::Scheduled { schedule, .. } => format!("schedule {schedule}"),
            Cause::Message { id, .. } | Cause::TaskNews { message: id, .. } => {
                format!("message {id} from {}", self.journal.message(*id)?.from)
            }
        })
    }
}

fn nudge_name(Nudge { kind, attempt }: Nudge) -> String {
    match kind {
        NudgeKind::NoEffect => format!("no-effect nudge {attempt}"),
        NudgeKind::Failed => format!("failed nudge {attempt}"),
        NudgeKind::Plan => "a plan nudge".into(),
        NudgeKind::AllQuiet => "the all-quiet nudge".into(),
    }
}

pub(super) fn finished(finish: Finish, useful: bool) -> String {
    let how = match finish {
        Finish::Replied => "ends its turn",
        Finish::Waiting => "waits for a signal",
        Finish::Submitted => "submitted the report",
        Finish::Reported => "has reported",
        Finish::MaxIterations => "stops at max_iterations",
        Finish::Compacted => "has nothing more to summarise",
        Finish::MaxToolCalls => "stops at max_tool_calls",
    };
    format!("{how}{}", if useful { "" } else { " with no effect" })
}

pub(super) fn cancelled(reason: Cancellation) -> &'static str {
    match reason {
        Cancellation::Preempted => "interrupted by a P0 signal",
        Cancellation::Displaced => {
            "interrupted: a loop guard had paused it, and another conversation was waiting"
        }
        Cancellation::Stopped => "interrupted: the project was stopped",
        Cancellation::Submitted => "interrupted: the report was submitted",
        Cancellation::Interrupted => "interrupted by the user",
        Cancellation::Dismissed => "interrupted along with its parent",
        Cancellation::TaskEnded => "interrupted: its task has ended",
        Cancellation::Removed => "interrupted: removed from the configuration",
    }
}

/// A length of time, to two units at most.
pub fn span(millis: u64) -> String {
    match millis.saturating_add(500) / 1000 {
        _ if millis < 1000 => format!("{millis}ms"),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..172_800 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
