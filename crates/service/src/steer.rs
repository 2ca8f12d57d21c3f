//! Words to and from tasks that run: steering, reports and cancelling.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{EventKind, MessageId, Task, TaskStatus};
use volery_project::view::{blackboard, latest};
use volery_project::{Error, ReportRequest, TaskCommand, TaskState, TaskView, View, Window, at};
use volery_spec::text::one_line;
use volery_spec::{TaskId, TeamId};

use crate::{
    ErrorReport, HostLink, NoteArgs, ReportArgs, Service, SteerEvent, SteerTaskArgs, SteerTeamArgs,
    forbidden, invalid, not_now, submit,
};

const PROOF_TIME: Duration = Duration::from_secs(5);
/// How long to wait for an agent to take a message, or for a cancelled task's commit.
const PATIENCE: Duration = Duration::from_secs(10);
const FILE_BYTES: u64 = 1 << 20;
const BLACKBOARD_ENTRIES: usize = 5;
const MOST_BLACKBOARD_ENTRIES: usize = 20;
const ENTRY_CHARS: usize = 1000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Steered {
    pub ok: bool,
    pub task_id: TaskId,
    pub delivery: Delivery,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Heard,
    /// It arrives when the task starts, or after the tool that is running.
    Queued,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct TeamSteered {
    pub steered: Vec<Steered>,
    pub skipped: Vec<Skipped>,
    pub failed: Vec<Handled>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Skipped {
    pub task_id: TaskId,
    pub status: TaskState,
}

/// What became of one task among several.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Handled {
    pub task_id: TaskId,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorReport>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Reported {
    pub ok: bool,
    pub event_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<TaskState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'static str>,
}

impl Handled {
    pub(super) fn new(task_id: TaskId, outcome: Result<(), Error>) -> Self {
        Self { task_id, ok: outcome.is_ok(), error: outcome.err().map(Into::into) }
    }
}

impl Service {
    pub async fn steer_task(&self, args: SteerTaskArgs) -> Result<Steered, Error> {
        let task = self.task_id(Some(&args.task_id))?;
        let text = with_reason(self.message(args.message, args.message_file)?, args.reason)?;
        let mut link = self.link().await?;
        let sent = [link.steer(task, text, args.event_type).await?];
        let view = link.until_taken(&sent).await?;
        delivery(&view, &sent[0])
    }

    /// As steering, but a task that has ended goes on too, with its conversation and its branch.
    pub async fn continue_task(&self, written: &str, text: String) -> Result<TaskView, Error> {
        let task = self.task_id(Some(written))?;
        self.send(TaskCommand::Continue { task: task.clone(), text }).await?;
        Ok(self.view()?.task(task.as_str())?.listed())
    }

    /// A blocked member is taken up again only if it is named.
    pub async fn steer_team(&self, args: SteerTeamArgs) -> Result<TeamSteered, Error> {
        let team = self.team_id(args.team_id.as_deref())?;
        let named = args.task_ids.iter().map(|id| self.task_id(Some(id)));
        let named = named.collect::<Result<Vec<_>, _>>()?;
        let mut members = self.view()?.journal.members_of(&team)?;
        if let Some(stranger) = named.iter().find(|id| members.iter().all(|task| task.id != **id)) {
            return Err(invalid(format!("{stranger} is not in {team}")));
        }
        members.retain(|task| {
            Some(&task.id) != self.own_task().as_ref()
                && args.position.is_none_or(|position| task.definition.position == Some(position))
                && (named.is_empty() || named.contains(&task.id))
        });
        let entries = self.recent_entries(&team, &args)?;
        let text = with_reason(args.message, args.reason)? + &entries;
        let (mut link, mut sent, mut result) =
            (self.link().await?, Vec::new(), TeamSteered::default());
        for Task { id, progress, .. } in members {
            let status = progress.status;
            if status.is_final() || status == TaskStatus::Blocked && named.is_empty() {
                result.skipped.push(Skipped { task_id: id, status: status.into() });
                continue;
            }
            match link.steer(id.clone(), text.clone(), None).await {
                Ok(message) => sent.push(message),
                Err(error) => result.failed.push(Handled::new(id, Err(error))),
            }
        }
        let view = link.until_taken(&sent).await?;
        for message in &sent {
            match delivery(&view, message) {
                Ok(steered) => result.steered.push(steered),
                Err(error) => result.failed.push(Handled::new(message.0.clone(), Err(error))),
            }
        }
        Ok(result)
    }

    fn recent_entries(&self, team: &TeamId, args: &SteerTeamArgs) -> Result<String, Error> {
        let most = args.blackboard_limit.unwrap_or(BLACKBOARD_ENTRIES).min(MOST_BLACKBOARD_ENTRIES);
        let (timeline, kinds) =
            (self.view()?.team_timeline(team, Window::ALL)?, &args.blackboard_event_types);
        let wanted =
            blackboard(&timeline).filter(|it| kinds.is_empty() || kinds.contains(&it.kind));
        let entries = latest(wanted, most);
        if entries.is_empty() || args.include_blackboard == Some(false) {
            return Ok(String::new());
        }
        let lines = entries
            .iter()
            .map(|it| format!("\n- {}: {}", it.kind, one_line(&it.message, ENTRY_CHARS)));
        Ok(format!("\n\nLately on the team's blackboard:{}", lines.collect::<String>()))
    }

    pub(super) fn message(
        &self,
        text: Option<String>,
        file: Option<PathBuf>,
    ) -> Result<String, Error> {
        match (text, file, &self.here) {
            (Some(text), None, _) => Ok(text),
            (None, Some(file), Some(here)) if !self.is_agent() => {
                read_within(&here.join(file), &self.top()?)
            }
            // Reading the file here would bypass the agent's own sandbox and rules.
            (None, Some(_), _) => {
                Err(forbidden("read the file yourself, and pass it as `message`"))
            }
            _ => Err(invalid("give either `message` or `message_file`")),
        }
    }

    pub async fn report(&self, args: ReportArgs) -> Result<Reported, Error> {
        let task = self.task_id(args.task_id.as_deref())?;
        let message = match args.message {
            Some(message) => message,
            None if args.r#type == "completed" => {
                return Err(invalid("give your result as the message"));
            }
            None => format!("({})", args.r#type),
        };
        let is_last = !matches!(args.r#type.as_str().into(), volery_core::ReportKind::Other(_));
        let (payload, verdict) = (args.payload.map(Value::Object), args.verdict);
        let report = ReportRequest { kind: args.r#type, message, payload, verdict };
        let mut link = self.link().await?;
        // A pane can act on a message before its acknowledgement has been recorded.
        let is_clear = |view: &View| {
            let row = view.task_named(task.as_str())?;
            Ok(!is_last || row.definition.pane.is_none() || row.progress.unacked.is_empty())
        };
        let view = link.until(PROOF_TIME, is_clear).await?;
        link.send(TaskCommand::Report { task: task.clone(), report }).await?;
        let events =
            view.journal.task_events(&view.task_named(task.as_str())?.agent, Window::Last(8))?;
        let own =
            events.iter().rfind(|record| matches!(record.kind, EventKind::TaskReported { .. }));
        Ok(Reported {
            ok: true,
            event_id: own.map(|record| record.seq),
            status: Some(view.task(task.as_str())?.status),
            next: (is_last && self.is_agent()).then_some("End your turn now."),
        })
    }

    /// Writes on a team's blackboard.
    pub async fn note(&self, args: NoteArgs) -> Result<Reported, Error> {
        let team = self.team_id(args.team_id.as_deref())?;
        let task = args.task_id.map(|id| self.task_id(Some(&id))).transpose()?;
        let payload = args.payload.map(Value::Object);
        let report =
            ReportRequest { kind: args.event_type, message: args.message, payload, verdict: None };
        let command =
            TaskCommand::Note { team: team.clone(), task, position: args.position, report };
        let seq = self.send(command).await?.host_status.seq;
        let events = self.view()?.journal.team_events(&team, Window::Last(64))?;
        let own = events
            .iter()
            .rfind(|it| it.seq <= seq && matches!(it.kind, EventKind::TeamNoted { .. }));
        Ok(Reported { ok: true, event_id: own.map(|record| record.seq), status: None, next: None })
    }

    /// Returns once their worktrees are committed, so that they can be merged or cleaned up.
    pub async fn cancel(&self, written: &[String]) -> Result<Vec<Handled>, Error> {
        let view = self.view()?;
        let tasks: Vec<_> = written.iter().map(|id| view.task_named(id)).collect();
        let (mut link, mut results) = (self.link().await?, Vec::new());
        for (written, task) in written.iter().zip(tasks) {
            results.push(match task {
                Ok(task) => {
                    let sent = link.send(TaskCommand::Cancel(task.id.clone())).await;
                    // It may have gone with its parent, earlier in the list.
                    let is_gone = !task.progress.status.is_final()
                        && view.task_named(written)?.progress.status == TaskStatus::Cancelled;
                    Handled::new(task.id, if is_gone { Ok(()) } else { sent.map(drop) })
                }
                Err(error) => Handled::new(written.as_str().into(), Err(error)),
            });
        }
        let is_settling = |view: &View, it: &Handled| {
            it.ok
                && view.task_named(it.task_id.as_str()).is_ok_and(|task| task.progress.is_settling)
        };
        link.until(PATIENCE, |view| Ok(!results.iter().any(|it| is_settling(view, it)))).await?;
        Ok(results)
    }

    /// Cancels every task of the team that has not ended, and takes its work out of the merge queue.
    pub async fn cancel_team(&self, team: &TeamId) -> Result<Vec<Handled>, Error> {
        let members = self.view()?.journal.members_of(team)?.into_iter();
        let open = members.filter(|task| {
            let is_open = !task.progress.status.is_final() || task.progress.is_landing();
            is_open && Some(&task.id) != self.own_task().as_ref()
        });
        self.cancel(&open.map(|task| task.id.to_string()).collect::<Vec<_>>()).await
    }
}

type Sent = (TaskId, MessageId);

impl HostLink<'_> {
    async fn steer(
        &mut self,
        task: TaskId,
        text: String,
        event: Option<SteerEvent>,
    ) -> Result<Sent, Error> {
        let command = match event {
            Some(SteerEvent::Continue) => TaskCommand::Continue { task: task.clone(), text },
            _ => TaskCommand::Steer { task: task.clone(), text, is_handoff: event.is_some() },
        };
        Ok((task, submit::created(self.send(command).await?.created.message)?))
    }

    async fn until_taken(&mut self, sent: &[Sent]) -> Result<View, Error> {
        self.until(PATIENCE, |view| {
            Ok(!sent.iter().any(|sent| is_due(view, sent).unwrap_or(false)))
        })
        .await
    }
}

/// Whether the agent may read the message at any moment. A task that waits for a slot will take
/// longer, unless it runs in a pane.
fn is_due(view: &View, (id, message): &Sent) -> Result<bool, Error> {
    let task = view.task_named(id.as_str())?;
    let agent = view.journal.agent(&task.agent)?;
    let activation = agent.as_ref().and_then(|agent| agent.activation());
    Ok(task.progress.unacked.contains(message)
        && activation.is_some_and(|open| open.has_slot || task.definition.pane.is_some()))
}

fn delivery(view: &View, (id, message): &Sent) -> Result<Steered, Error> {
    let Task { progress, agent, .. } = view.task_named(id.as_str())?;
    if progress.undelivered.contains(message) {
        let why = match view.journal.task_events(&agent, Window::Last(1))?.pop().map(|it| it.kind) {
            Some(EventKind::TaskNotAcked { why, .. }) => why,
            _ => format!("it is {}", progress.status),
        };
        return Err(not_now(format!("{id} did not take the message: {why}")));
    }
    let delivery =
        if progress.unacked.contains(message) { Delivery::Queued } else { Delivery::Heard };
    Ok(Steered { ok: true, task_id: id.clone(), delivery })
}

fn with_reason(message: String, reason: Option<String>) -> Result<String, Error> {
    match reason {
        _ if message.trim().is_empty() => Err(invalid("the message is empty")),
        Some(reason) => Ok(format!("{message}\n\nReason: {reason}")),
        None => Ok(message),
    }
}

fn read_within(path: &Path, top: &Path) -> Result<String, Error> {
    let real = path.canonicalize().ok().filter(|real| real.starts_with(top) && real.is_file());
    let real = real.ok_or_else(|| {
        invalid(format!("{} is not a file within {}", path.display(), top.display()))
    })?;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&real)
        .and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(at(path))? as u64 > FILE_BYTES {
        return Err(invalid("a message holds at most 1 MiB; name the file in a shorter one"));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| invalid(format!("{} is not UTF-8 text", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
