//! What has happened to a task or a team, without its agents' steps.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{Checks, ContentId, EventKind, ReviewVerdict, Task};
use volery_spec::text::one_line;
use volery_spec::{Position, TaskId, TeamId};
use volery_store::{EventRecord, Window};

use super::phrases::LINE_CHARS;
use super::{Time, View};
use crate::Error;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Happening")]
pub struct TimelineEntry {
    /// The sequence number of its event.
    pub event_id: u64,
    pub at: Time,
    pub source: TimelineSource,
    /// A report's or an entry's own type. For an end, the task's status.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
    /// The verdict, if the entry is a reviewer's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Source")]
pub enum TimelineSource {
    Report,
    Blackboard,
    Steering,
    /// The task has ended, or is blocked.
    End,
    /// Any other change of state.
    Volery,
}

impl TimelineEntry {
    /// Its type, with a review's verdict.
    pub fn label(&self) -> String {
        self.verdict.map_or(self.kind.clone(), |verdict| format!("{}, {verdict}", self.kind))
    }

    pub fn is_handoff(&self) -> bool {
        self.kind == "handoff"
    }
}

impl View {
    pub fn task_timeline(&self, task: &Task, window: Window) -> Result<Vec<TimelineEntry>, Error> {
        let records = self.journal.task_events(&task.agent, window)?;
        records
            .into_iter()
            .map(|record| self.timeline_entry(record, std::slice::from_ref(task)))
            .collect()
    }

    pub fn team_timeline(
        &self,
        team: &TeamId,
        window: Window,
    ) -> Result<Vec<TimelineEntry>, Error> {
        let (records, members) =
            (self.journal.team_events(team, window)?, self.journal.members_of(team)?);
        records.into_iter().map(|record| self.timeline_entry(record, &members)).collect()
    }

    /// Texts that the task's own view has in full, such as its objective, are cut to one line.
    fn timeline_entry(&self, record: EventRecord, tasks: &[Task]) -> Result<TimelineEntry, Error> {
        use EventKind::*;
        let task_id = record.agent.as_ref().and_then(|agent| agent.task()).map(TaskId::from);
        let task = tasks.iter().find(|task| Some(&task.id) == task_id.as_ref());
        let (mut position, mut payload) = (task.and_then(|task| task.definition.position), None);
        let mut verdict = None;
        let line = |id: ContentId| self.text(id).map(|text| one_line(&text, LINE_CHARS));
        let own = |kind: &str, message: String| (TimelineSource::Volery, kind.to_owned(), message);
        let (source, kind, message) = match record.kind {
            TaskReported { report, .. } => {
                (payload, verdict) = (report.payload, report.verdict);
                (TimelineSource::Report, report.kind.as_str().into(), self.text(report.message)?)
            }
            TeamNoted { report, position: signed, .. } => {
                (position, payload) = (signed, report.payload);
                (
                    TimelineSource::Blackboard,
                    report.kind.as_str().into(),
                    self.text(report.message)?,
                )
            }
            TaskSteered { message, is_handoff, .. } => {
                let text = self.journal.body(&self.journal.message(message)?.body)?;
                (
                    TimelineSource::Steering,
                    if is_handoff { "handoff" } else { "steered" }.into(),
                    text,
                )
            }
            TaskEnded { status, result, .. } => {
                let result = result.map(|body| self.journal.body(&body)).transpose()?;
                (
                    TimelineSource::End,
                    status.to_string(),
                    one_line(&result.unwrap_or_default(), LINE_CHARS),
                )
            }
            TaskSubmitted { objective, .. } => own("submitted", line(objective)?),
            TaskStarted { .. } => own("started", String::new()),
            TaskNotAcked { why, .. } => own("not_heard", why),
            TaskDialog { screen: Some(screen), .. } => own("dialog", line(screen)?),
            TaskDialog { screen: None, .. } => own("dialog_closed", String::new()),
            TaskChecked { checks: Checks { passed, output }, .. } => {
                own(if passed { "checks_passed" } else { "checks_failed" }, line(output)?)
            }
            TeamCreated { .. } => own("team_created", String::new()),
            TeamStarted { .. } => own("team_started", String::new()),
            TeamCompleted { .. } => own("team_completed", String::new()),
            ref landing @ (TaskReopened { .. }
            | TaskTakenOver { .. }
            | MergeQueued { .. }
            | MergeChecked { .. }
            | MergeReturned { .. }
            | MergeRefused { .. }
            | MergeLanded { .. }
            | BacklogHalted { .. }) => {
                let tag = serde_json::json!(landing)["type"]
                    .as_str()
                    .unwrap_or_default()
                    .replace("task.", "")
                    .replace('.', "_");
                own(&tag, self.task_words(landing)?.1)
            }
            other => own("other", self.task_words(&other)?.1),
        };
        let (event_id, at, payload) = (record.seq, Time(record.at), self.json(payload)?);
        Ok(TimelineEntry {
            event_id,
            at,
            source,
            kind,
            task_id,
            position,
            message,
            payload,
            verdict,
        })
    }
}

/// The last `most`, in their order.
pub fn latest<'a>(
    entries: impl DoubleEndedIterator<Item = &'a TimelineEntry>,
    most: usize,
) -> Vec<TimelineEntry> {
    let mut latest: Vec<TimelineEntry> = entries.rev().take(most).cloned().collect();
    latest.reverse();
    latest
}
