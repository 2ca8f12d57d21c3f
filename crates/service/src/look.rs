//! A closer look at one task.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::Task;
use volery_project::view::{handoffs, latest, pane_of};
use volery_project::{Error, HistoryItem, TaskView, TeamSnapshot, TimelineEntry, View, Window};
use volery_spec::text;

use crate::{Service, TaskSnapshotArgs, TeamSnapshotArgs, not_now};

const TASK_EVENTS: usize = 10;
const TEAM_EVENTS: usize = 20;
const TRANSCRIPT_LINES: usize = 80;
const MOST_TRANSCRIPT_LINES: usize = 2000;
const LINE_BYTES: usize = 400;

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskSnapshot {
    #[serde(flatten)]
    pub task: TaskView,
    pub latest_events: Vec<TimelineEntry>,
    pub latest_handoffs: Vec<TimelineEntry>,
    /// What its pane shows, or the end of its history.
    pub transcript_tail: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskResult {
    #[serde(flatten)]
    pub task: TaskView,
    /// Its worktree and its transcript, where it has them.
    pub artifacts: Vec<PathBuf>,
    pub cleanup_hint: String,
}

impl Service {
    pub async fn task_snapshot(&self, args: TaskSnapshotArgs) -> Result<TaskSnapshot, Error> {
        let (view, id) = (self.view()?, self.task_id(args.task_id.as_deref())?);
        let row = view.task_named(id.as_str())?;
        let lines = args.transcript_lines.unwrap_or(TRANSCRIPT_LINES).min(MOST_TRANSCRIPT_LINES);
        let transcript_tail = match pane_of(&row) {
            Some(pane) => pane.screen(lines).await.unwrap_or_else(|error| format!("[{error}]")),
            None => history_tail(&view, &row, lines)?,
        };
        let timeline = view.task_timeline(&row, Window::ALL)?;
        Ok(TaskSnapshot {
            task: view.task(id.as_str())?,
            latest_events: latest(timeline.iter(), args.event_limit.unwrap_or(TASK_EVENTS)),
            latest_handoffs: handoffs(&timeline),
            transcript_tail,
        })
    }

    pub fn team_snapshot(&self, args: TeamSnapshotArgs) -> Result<TeamSnapshot, Error> {
        let id = self.team_id(args.team_id.as_deref())?;
        self.view()?.team_snapshot(id.as_str(), args.event_limit.unwrap_or(TEAM_EVENTS))
    }

    /// Refused for a task that is live.
    pub fn task_result(&self, written: Option<&str>) -> Result<TaskResult, Error> {
        let id = self.task_id(written)?;
        let task = self.view()?.task(id.as_str())?;
        if task.status.is_live() {
            return Err(not_now(format!(
                "{id} is {}, and has no result yet; wait for it",
                task.status
            )));
        }
        let has_work = task.files_changed.as_ref().is_some_and(|files| !files.is_empty());
        let cleanup_hint = match &task.worktree {
            _ if task.needs.is_some() => format!("Steer {id} to take it up again, or cancel it."),
            Some(tree) if has_work && tree.merged_into.is_none() => format!(
                "`volery task diff {id}` shows its work, and `volery task merge {id}` takes it in."
            ),
            _ => format!("`volery task delete {id}` removes it."),
        };
        let tree = task.worktree.iter().map(|tree| tree.path.clone());
        Ok(TaskResult {
            artifacts: tree.chain(task.transcript.clone()).collect(),
            cleanup_hint,
            task,
        })
    }
}

fn history_tail(view: &View, task: &Task, most: usize) -> Result<String, Error> {
    // Some events give no line, so read several for each line that is wanted.
    let recent = view.journal.events(Some(&task.agent), Window::Last(most as u64 * 8))?;
    let Some(first) = recent.first() else { return Ok(String::new()) };
    let mut whole = String::new();
    for entry in view.history(&task.agent, first.seq - 1)? {
        whole += &match entry.item {
            HistoryItem::User { text } => format!("receives: {text}\n"),
            HistoryItem::Assistant { text } => format!("says: {text}\n"),
            HistoryItem::ToolCall { name, arguments, .. } => format!("calls {name}: {arguments}\n"),
            HistoryItem::ToolResult { text, .. } => format!("result: {text}\n"),
            HistoryItem::Note { text } => format!("{text}\n"),
            HistoryItem::Reasoning { .. } | HistoryItem::Summary { .. } => continue,
        };
    }
    let lines: Vec<&str> = whole.lines().map(|line| text::head(line, LINE_BYTES)).collect();
    Ok(lines[lines.len().saturating_sub(most)..].join("\n"))
}
