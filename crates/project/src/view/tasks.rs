//! A task as front ends show it. Only the rows concerned are read.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use volery_core::{
    Agent, Checks, ContentId, Landing, LandingStage, MessageId, Phase, Refusal, Starter, Task,
    TaskStatus, TestChanges, Usage,
};
use volery_panes::Pane;
use volery_spec::{
    AgentId, AgentKind, LaunchMode, PaneBackend, PermissionMode, Position, TaskId, TaskPriority,
    TeamId, text,
};
use volery_store::Window;

use super::phrases::local_time;
use super::{Blockers, NeedView, RefusedView, Time, View};
use crate::{EngineChoice, Error};
pub use volery_core::ReviewVerdict;

/// In a list, the objective and the summary are cut to this length.
const LISTED_CHARS: usize = 200;
const IDLE_MS: u64 = 60_000;

/// A task's status. `input_required` means that an unfinished task needs an answer.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Queued,
    Running,
    InputRequired,
    Blocked,
    Completed,
    Failed,
    Cancelled,
    TimedOut,
}

impl TaskState {
    pub(super) fn of(task: &Task, need: Option<&NeedView>) -> Self {
        match task.progress.status {
            status if status.is_live() && need.is_some() => Self::InputRequired,
            status => status.into(),
        }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::InputRequired)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::TimedOut)
    }
}

impl From<TaskStatus> for TaskState {
    fn from(status: TaskStatus) -> Self {
        match status {
            TaskStatus::Queued => Self::Queued,
            TaskStatus::Running => Self::Running,
            TaskStatus::Blocked => Self::Blocked,
            TaskStatus::Completed => Self::Completed,
            TaskStatus::Failed => Self::Failed,
            TaskStatus::Cancelled => Self::Cancelled,
            TaskStatus::TimedOut => Self::TimedOut,
        }
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TaskView {
    pub task_id: TaskId,
    pub status: TaskState,
    /// Its name in its backlog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub objective: String,
    pub summary: Option<String>,
    /// Its result, if it has completed and has a schema for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Whether `summary` is the agent's report, and not its last output or an error.
    pub reported: bool,
    /// The verdict, if the task is a review that has completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<NeedView>,
    /// What an unfinished task is waiting for, if that needs no action from anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    /// When that wait ends, if a timer ends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_until: Option<Time>,
    pub session_id: String,
    pub team_id: Option<TeamId>,
    pub position: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_task_id: Option<TaskId>,
    /// The agent, chat or schedule that it stems from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    /// The tasks whose work it starts from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<TaskId>,
    pub agent_kind: AgentKind,
    pub model: Option<String>,
    pub role: Option<AgentId>,
    pub role_selection_reason: Option<String>,
    pub mode: LaunchMode,
    pub permissions: PermissionMode,
    pub priority: TaskPriority,
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    pub cwd: PathBuf,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// The time since the last step, for a headless task that is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention_hint: Option<&'static str>,
    pub usage: Usage,
    pub denied_calls: u32,
    /// This includes what the tasks that it started were refused.
    #[serde(skip_serializing_if = "RefusedView::is_empty")]
    pub refused: RefusedView,
    /// `null` without a worktree, since the task's changes cannot then be told from others'.
    pub files_changed: Option<Vec<String>>,
    /// `null` until the task has ended, or if its changes to tests cannot be told.
    pub tests: Option<TestsView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<ChecksView>,
    /// How far its work has come on its latest way to a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<LandingView>,
    /// The engines that take over in turn, if this one fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<EngineChoice>,
    pub supports_steering: bool,
    /// Steering messages that the task ended without reading.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undelivered: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<PaneBackend>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attach_command: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct WorktreeView {
    pub path: PathBuf,
    pub branch: String,
    pub base: String,
    pub commit: Option<String>,
    pub merged_into: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct LandingView {
    pub status: LandingStatus,
    /// `null` stands for the branch of the user's checkout.
    pub branch: Option<String>,
    /// The commit that has its work. There is none if the branch had all of it already.
    pub commit: Option<String>,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LandingStatus {
    InReview,
    Queued,
    /// Its agent has the work back.
    Returned,
    Landed,
    Refused,
}

impl fmt::Display for LandingView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.branch.as_deref().unwrap_or("your checkout");
        match (self.status, &self.commit) {
            (LandingStatus::InReview, _) => write!(f, "in review, on its way to {target}"),
            (LandingStatus::Queued, _) => write!(f, "in the merge queue for {target}"),
            (LandingStatus::Returned, _) => {
                write!(f, "back with its agent, on its way to {target}")
            }
            (LandingStatus::Landed, Some(commit)) => write!(f, "on {target}, as {commit:.12}"),
            (LandingStatus::Landed, None) => write!(f, "{target} had all of it already"),
            (LandingStatus::Refused, _) => {
                write!(f, "not on {target}: {}", self.why.as_deref().unwrap_or_default())
            }
        }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ChecksView {
    pub passed: bool,
    pub output: String,
}

/// The existing tests that were deleted or changed.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct TestsView {
    pub deleted: BTreeSet<String>,
    /// This includes the scripts that its checks run.
    pub changed: BTreeSet<String>,
}

impl TestsView {
    /// A line for each path, such as `deleted tests/a.py`.
    pub fn lines(&self) -> Vec<String> {
        let deleted = self.deleted.iter().map(|path| format!("deleted {path}"));
        deleted.chain(self.changed.iter().map(|path| format!("changed {path}"))).collect()
    }
}

impl TaskView {
    /// Shortens the long texts, for a list.
    #[must_use]
    pub fn listed(mut self) -> Self {
        let checks = self.checks.as_mut().map(|checks| &mut checks.output);
        for long in [Some(&mut self.objective), self.summary.as_mut(), checks].into_iter().flatten()
        {
            *long = text::one_line(long, LISTED_CHARS);
        }
        self
    }
}

pub fn pane_of(task: &Task) -> Option<Pane> {
    Pane::deserialize(task.definition.pane.as_ref()?).ok()
}

/// Finds the one row whose id starts with `written`, in which `prefix` is optional.
pub(super) fn only<T>(
    written: &str,
    prefix: &str,
    starting: impl Fn(&str) -> volery_store::Result<Vec<T>>,
) -> Result<Option<T>, Error> {
    let digits = written.strip_prefix(prefix).unwrap_or(written);
    let mut found =
        if digits.is_empty() { Vec::new() } else { starting(&[prefix, digits].concat())? };
    match found.len() {
        0 | 1 => Ok(found.pop()),
        _ => Err(Error::Usage(format!("several ids start with `{written}`; give more of it"))),
    }
}

impl View {
    /// The task with this id, or this start of one.
    pub fn task_named(&self, written: &str) -> Result<Task, Error> {
        let found = only(written, "t_", |start| self.journal.tasks_starting(start))?;
        Ok(found.ok_or_else(|| Refusal::UnknownTask(text::head(written, 80).into()))?)
    }

    pub fn task(&self, written: &str) -> Result<TaskView, Error> {
        self.at_once(|| self.task_of_row(&self.task_named(written)?))
    }

    /// For a caller that has read the row already.
    pub fn task_of_row(&self, row: &Task) -> Result<TaskView, Error> {
        self.task_view(row, &self.blockers()?)
    }

    /// Oldest first, each with its number.
    pub fn tasks(&self) -> Result<Vec<(u64, TaskView)>, Error> {
        self.at_once(|| {
            let (mut tasks, blockers) = (self.journal.tasks()?, self.blockers()?);
            tasks.sort_by_key(|task| task.number);
            let row = |task: &Task| Ok((task.number, self.task_view(task, &blockers)?.listed()));
            tasks.iter().map(row).collect()
        })
    }

    pub(super) fn summary(&self, task: &Task) -> Result<Option<String>, Error> {
        let progress = &task.progress;
        let said = progress.summary.as_ref().map(|body| self.journal.body(body)).transpose()?;
        let lack =
            progress.missing_review.as_ref().filter(|_| progress.status == TaskStatus::Blocked);
        Ok(said.map(|said| match lack {
            Some(lack) if !said.contains(lack) => {
                format!("It cannot complete, because {lack}.\n\n{said}")
            }
            _ => said,
        }))
    }

    pub(super) fn json(&self, id: Option<ContentId>) -> Result<Option<Value>, Error> {
        // Masking a secret may have made the JSON invalid.
        let parse = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
        Ok(id.map(|id| self.text(id)).transpose()?.map(parse))
    }

    fn paths<T: FromIterator<String>>(&self, id: ContentId) -> Result<T, Error> {
        Ok(self.text(id)?.split_terminator('\0').map(String::from).collect())
    }

    pub(super) fn tests(&self, task: &Task) -> Result<Option<TestsView>, Error> {
        let view = |TestChanges { deleted, changed }| {
            Ok(TestsView { deleted: self.paths(deleted)?, changed: self.paths(changed)? })
        };
        task.progress.tests.map(view).transpose()
    }

    pub fn landing(&self, landing: &Landing) -> Result<LandingView, Error> {
        let (status, commit, why) = match &landing.stage {
            LandingStage::InReview(_) => (LandingStatus::InReview, None, None),
            LandingStage::Queued => (LandingStatus::Queued, None, None),
            LandingStage::Returned => (LandingStatus::Returned, None, None),
            LandingStage::Landed(commit) => (LandingStatus::Landed, commit.clone(), None),
            LandingStage::Refused(why) => {
                (LandingStatus::Refused, None, Some(self.journal.body(why)?))
            }
        };
        Ok(LandingView { status, branch: landing.target.branch().map(Into::into), commit, why })
    }

    pub fn task_view(&self, task: &Task, blockers: &Blockers) -> Result<TaskView, Error> {
        let Task { definition, progress, .. } = task;
        let (needs, pane) = (self.need(task, blockers)?, pane_of(task));
        let status = TaskState::of(task, needs.as_ref());
        let timed_wait = if needs.is_none() { self.timed_wait(task, blockers)? } else { None };
        let idle_ms = match status {
            TaskState::Running if pane.is_none() && timed_wait.is_none() => {
                let last = self.journal.events(Some(&task.agent), Window::Last(1))?.pop();
                last.map(|record| crate::now().since(record.at))
            }
            _ => None,
        };
        let changes = progress.tree.as_ref().and_then(|tree| tree.changes.as_ref());
        let files = changes.map(|changes| self.paths(changes.files)).transpose()?;
        let checks = progress.checks.map(|Checks { passed, output }| {
            self.text(output).map(|output| ChecksView { passed, output })
        });
        let steering = |id: &MessageId| self.journal.body(&self.journal.message(*id)?.body);
        Ok(TaskView {
            task_id: task.id.clone(),
            status,
            name: definition.item.as_ref().map(|it| it.name.clone()),
            output: self
                .json(progress.output.filter(|_| progress.status == TaskStatus::Completed))?,
            objective: self.text(definition.objective)?,
            summary: self.summary(task)?,
            reported: progress.is_reported,
            verdict: progress.verdict.filter(|_| !progress.status.is_live()),
            waits_for: match &timed_wait {
                Some((what, until)) => Some(format!("{what}, until {}", local_time(until.0))),
                None if needs.is_none() => self.waits_for(task)?,
                None => None,
            },
            waits_until: timed_wait.map(|(_, until)| until),
            needs,
            session_id: self.dir.name().into(),
            team_id: definition.team.clone(),
            position: definition.position,
            parent_task_id: task.parent.clone(),
            started_by: task.starter.as_ref().map(|starter| match starter {
                Starter::Agent { id, .. } => id.to_string(),
                Starter::Schedule(id) => format!("schedule {id}"),
            }),
            from: definition.from.clone(),
            agent_kind: definition.kind.clone(),
            model: definition.model.clone(),
            role: definition.role.clone(),
            role_selection_reason: definition.role_reason.clone(),
            mode: if pane.is_some() { LaunchMode::Interactive } else { LaunchMode::Headless },
            permissions: if definition.bypass {
                PermissionMode::Bypass
            } else {
                PermissionMode::Prompt
            },
            priority: definition.priority,
            timeout_ms: definition.timeout_ms,
            unattended: definition.unattended,
            cwd: definition.cwd.clone(),
            created_at: Time(task.created_at),
            started_at: progress.started_at.map(Time),
            ended_at: progress.ended_at.map(Time),
            idle_ms,
            attention_hint: (idle_ms > Some(IDLE_MS)).then_some("no_recent_activity"),
            usage: progress.usage,
            denied_calls: progress.denied_calls,
            refused: self.refused(&progress.refused)?,
            files_changed: definition.worktree.then(|| files.unwrap_or_default()),
            tests: self.tests(task)?,
            worktree: progress.tree.clone().map(|tree| WorktreeView {
                path: tree.path,
                branch: tree.branch,
                base: tree.base,
                commit: tree.changes.map(|changes| changes.commit),
                merged_into: tree.merged_into,
            }),
            checks: checks.transpose()?,
            landing: progress.landing().map(|it| self.landing(it)).transpose()?,
            fallbacks: definition
                .fallbacks
                .iter()
                .map(|it| EngineChoice {
                    agent_kind: Some(it.kind.clone()),
                    model: it.model.clone(),
                })
                .collect(),
            supports_steering: !progress.status.is_final() && progress.claim.is_none(),
            undelivered: progress.undelivered.iter().map(steering).collect::<Result<_, _>>()?,
            backend: pane.as_ref().map(Pane::backend),
            attach_command: pane.as_ref().map(Pane::attach_command),
            transcript: pane.as_ref().map(Pane::transcript),
            metadata: self.json(definition.metadata)?,
        })
    }

    /// The tasks whose commits a queued task still waits for.
    pub fn awaited_by(&self, task: &Task) -> Result<Vec<Task>, Error> {
        let mut sources = Vec::new();
        let is_to_start = task.progress.status.is_live() && task.progress.tree.is_none();
        for id in task.definition.from.iter().filter(|_| is_to_start) {
            sources.extend(self.journal.task(id.as_str())?);
        }
        sources.retain(|source| source.progress.holds_up_followers());
        Ok(sources)
    }

    /// What the task waits for, and until when, if a timer ends the wait.
    fn timed_wait(
        &self,
        task: &Task,
        blockers: &Blockers,
    ) -> Result<Option<(String, Time)>, Error> {
        if !task.progress.status.is_live() || task.progress.claim.is_some() {
            return Ok(None);
        }
        let mut limits = self.limits_on(task, blockers)?;
        if let Some((key, due)) = limits.find_map(|it| Some((&it.key, it.resumes_at?))) {
            return Ok(Some((format!("room in the budget ({key})"), due)));
        }
        let agent = self.journal.agent(&task.agent)?;
        let open = agent.as_ref().and_then(Agent::activation);
        let model = open.filter(|it| it.phase == Phase::Backoff).and_then(|it| it.models.first());
        let Some(model) = model else { return Ok(None) };
        let shared = self.journal.head()?.rate_limited_until.get(&model.name).copied();
        let due = model.not_before.max(shared.unwrap_or_default());
        Ok(Some((format!("the provider of {}", model.name), Time(due))))
    }

    fn waits_for(&self, task: &Task) -> Result<Option<String>, Error> {
        let (progress, sources) = (&task.progress, self.awaited_by(task)?);
        let ids: Vec<&str> = sources.iter().map(|source| source.id.as_str()).collect();
        Ok(Some(match progress.status {
            status if status.is_live() && self.journal.head()?.is_dormant => {
                "`volery task resume`, since this is a fork that has not been run".into()
            }
            _ if progress.is_settling => "its work to be committed and checked".into(),
            _ if !ids.is_empty() => format!("the work of {}", ids.join(", ")),
            TaskStatus::Queued
                if let Some(entry) = task
                    .definition
                    .item
                    .as_ref()
                    .filter(|it| !it.after.is_empty() && progress.started_at.is_none()) =>
            {
                format!("{} to land, and then a free slot", entry.after.join(", "))
            }
            TaskStatus::Queued => "a free slot (limits.concurrent_activations)".into(),
            TaskStatus::Running if progress.claim.is_some() => "the end of its turn".into(),
            _ => return Ok(None),
        }))
    }
}
