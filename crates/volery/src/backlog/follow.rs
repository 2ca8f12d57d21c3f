//! Follows a backlog: a line on stderr for each turn in a task's fortunes, and at a terminal, a
//! question for each approval.

use std::collections::HashMap;

use tokio::signal::unix::{SignalKind, signal};
use volery_core::{EventKind, ReviewVerdict, TaskReport, TaskStatus};
use volery_project::{BacklogStatus, BacklogView, Command, EventView, View, Window};
use volery_service::Service;
use volery_spec::text::one_line;
use volery_spec::{TaskId, TeamId};

use crate::exit::Failure;
use crate::output::note;
use crate::prompt::{ApprovalPrompt, unless_answered};
use crate::show;

const LINE_CHARS: usize = 140;
const WIDEST_NAME: usize = 24;

/// Returns `None` if Ctrl-C interrupted the wait.
pub async fn to_rest(
    service: &Service,
    started: &BacklogView,
    cursor: u64,
) -> Result<Option<BacklogView>, Failure> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        backlog = follow(service, started, cursor) => backlog.map(Some),
        _ = interrupt.recv() => Ok(None),
    }
}

async fn follow(
    service: &Service,
    started: &BacklogView,
    cursor: u64,
) -> Result<BacklogView, Failure> {
    let (view, mut waiter) = (service.view()?, service.backlog_waiter(&started.team_id)?);
    let (mut log, mut prompt) = (EventLog::new(started, cursor), ApprovalPrompt::default());
    let mut approvals = Vec::new();
    loop {
        let backlog = waiter.look()?;
        if let Some(backlog) = &backlog {
            approvals = view.approvals()?;
            approvals.retain(|open| backlog.needs().any(|need| need.approval_id == Some(open.id)));
            prompt.keep_only(&approvals.iter().collect::<Vec<_>>());
        }
        let question = approvals.first().filter(|_| prompt.can_ask());
        // Nothing is printed over an open question.
        if !prompt.is_open() {
            log.catch_up(&view)?;
            question.iter().for_each(|approval| prompt.ask(approval));
        }
        if let Some(backlog) =
            backlog.filter(|it| it.status != BacklogStatus::Running && question.is_none())
        {
            return Ok(backlog);
        }
        tokio::select! {
            news = waiter.news() => news?,
            answer = prompt.answer() => {
                if let Some((id, verdict)) = answer {
                    approvals.retain(|open| open.id != id);
                    unless_answered(service.commit(Command::Answer(id, verdict)).await)?;
                }
            }
        }
    }
}

struct EventLog {
    team: TeamId,
    cursor: u64,
    names: HashMap<TaskId, String>,
    width: usize,
}

impl EventLog {
    fn new(backlog: &BacklogView, cursor: u64) -> Self {
        let named =
            backlog.tasks.iter().filter_map(|it| Some((it.task_id.clone()?, it.name.clone())));
        let widest = backlog.tasks.iter().map(|it| console::measure_text_width(&it.name)).max();
        let width = widest.unwrap_or(0).min(WIDEST_NAME);
        Self { team: backlog.team_id.clone(), cursor, names: named.collect(), width }
    }

    fn catch_up(&mut self, view: &View) -> Result<(), Failure> {
        let later = Window::After { cursor: self.cursor, limit: u64::MAX };
        for record in
            view.journal.team_events(&self.team, later).map_err(volery_project::Error::from)?
        {
            self.cursor = record.seq;
            if is_news(&record.kind) {
                let event = view.describe_event(record)?;
                let name = self.name(view, &event)?;
                let name = console::pad_str(&name, self.width, console::Alignment::Left, None);
                note(format_args!(
                    "{}  {name}  {}",
                    show::clock(event.at),
                    one_line(&event.summary, LINE_CHARS)
                ));
            }
        }
        Ok(())
    }

    /// A review goes by the name of what it reviews.
    fn name(&self, view: &View, event: &EventView) -> Result<String, Failure> {
        let Some(id) = event.agent.as_ref().and_then(|agent| agent.task()) else {
            return Ok(String::new());
        };
        if let Some(name) = self.names.get(id) {
            return Ok(name.clone());
        }
        let reviewed = view.task_named(id).ok().and_then(|task| task.definition.reviews);
        Ok(reviewed
            .and_then(|id| self.names.get(&id))
            .map_or(id.into(), |name| format!("review of {name}")))
    }
}

fn is_news(event: &EventKind) -> bool {
    match event {
        EventKind::TaskChecked { checks, .. } => !checks.passed,
        EventKind::TaskEnded { status, .. } => *status != TaskStatus::Completed,
        EventKind::TaskReported { report: TaskReport { verdict, .. }, .. } => {
            *verdict == Some(ReviewVerdict::Approve)
        }
        EventKind::TaskStarted { .. }
        | EventKind::TaskTakenOver { .. }
        | EventKind::MergeChecked { .. }
        | EventKind::MergeReturned { .. }
        | EventKind::MergeRefused { .. }
        | EventKind::MergeLanded { .. } => true,
        _ => false,
    }
}
