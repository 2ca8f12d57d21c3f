//! A team as front ends show it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{EventKind, Refusal, ReviewVerdict, Team, Usage};
use volery_spec::{Position, TaskId, TeamId, text};
use volery_store::Window;

use super::{
    Blockers, NeedKind, NeedView, RefusedView, TaskState, TaskView, TestsView, Time, TimelineEntry,
    TimelineSource, View, latest, tasks,
};
use crate::Error;

const ATTENTION_ITEMS: usize = 10;
const HANDOFFS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TeamState {
    Empty,
    /// Its tasks have ended in different ways.
    Mixed,
    /// `running` if any task is live, or else how they all ended.
    #[serde(untagged)]
    Like(TaskState),
}

impl fmt::Display for TeamState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TeamView {
    pub team_id: TeamId,
    pub status: TeamState,
    pub title: String,
    pub objective: Option<String>,
    pub strategy: Option<String>,
    pub session_id: String,
    pub cwd: PathBuf,
    /// Whether members get worktrees by default.
    pub worktree: bool,
    /// The branch that has its members' work, once some has landed there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// It is a backlog, which `GET /backlogs/{team}` and `volery backlog status` show.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_backlog: bool,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub completed_at: Option<Time>,
    pub task_counts: BTreeMap<TaskState, usize>,
    pub positions: BTreeMap<Position, Vec<TaskId>>,
    pub usage: Usage,
    pub run_summary: String,
    /// The verdict of the review that completed last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ReviewVerdict>,
    /// The changes to existing tests, in the checkout and on the branches of completed tasks.
    pub tests: TestsView,
    #[serde(skip_serializing_if = "RefusedView::is_empty")]
    pub refused: RefusedView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TeamSnapshot {
    #[serde(flatten)]
    pub team: TeamView,
    pub members: Vec<TaskView>,
    pub recent_events: Vec<TimelineEntry>,
    pub blackboard_events: Vec<TimelineEntry>,
    pub attention_items: Vec<TimelineEntry>,
    /// The members that wait for a steering message.
    pub manual_steer_hints: Vec<NeedView>,
    pub latest_handoffs: Vec<TimelineEntry>,
    pub blockers: Vec<TimelineEntry>,
    pub observability: Observed,
    pub guidance: String,
}

/// What the payloads of reports say about files.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Observed {
    pub files_read: BTreeSet<String>,
    pub files_written: BTreeSet<String>,
    pub warnings: Vec<Caution>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Caution {
    pub code: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TeamResult {
    #[serde(flatten)]
    pub team: TeamView,
    /// The coordinator's summary, or else that of the task that ended last.
    pub final_summary: Option<String>,
    pub timeline: Vec<TimelineEntry>,
    pub blackboard_events: Vec<TimelineEntry>,
    pub attention_items: Vec<TimelineEntry>,
}

impl View {
    /// The team with this id, or this start of one.
    pub fn team_named(&self, written: &str) -> Result<Team, Error> {
        let found = tasks::only(written, "tm_", |start| self.journal.teams_starting(start))?;
        Ok(found.ok_or_else(|| Refusal::UnknownTeam(text::head(written, 80).into()))?)
    }

    pub fn team(&self, written: &str) -> Result<TeamView, Error> {
        self.at_once(|| self.team_view(self.team_named(written)?, &self.blockers()?))
    }

    /// Oldest first, each with its number and without its tasks.
    pub fn teams(&self) -> Result<Vec<(u64, TeamView)>, Error> {
        self.at_once(|| {
            let (mut teams, blockers) = (self.journal.teams()?, self.blockers()?);
            teams.sort_by_key(|team| team.number);
            let row = |team: Team| {
                Ok((
                    team.number,
                    TeamView { tasks: Vec::new(), ..self.team_view(team, &blockers)? },
                ))
            };
            teams.into_iter().map(row).collect()
        })
    }

    fn team_view(&self, team: Team, blockers: &Blockers) -> Result<TeamView, Error> {
        let (mut task_counts, mut positions) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let mut tasks = Vec::new();
        for task in self.journal.members_of(&team.id)? {
            let view = tasks.push_mut(self.task_view(&task, blockers)?.listed());
            *task_counts.entry(view.status).or_default() += 1;
            if let Some(position) = view.position {
                positions.entry(position).or_default().push(task.id);
            }
        }
        let leader = tasks
            .iter()
            .rfind(|task| task.position == Some(Position::Coordinator))
            .map(|task| task.status);
        let counts = task_counts.iter().map(|(status, count)| format!("{count} {status}"));
        let reviews = tasks.iter().filter(|task| task.verdict.is_some());
        let verdict = reviews.max_by_key(|it| it.ended_at.map(|at| at.0)).and_then(|it| it.verdict);
        let counts_as_work =
            |it: &&TaskView| it.worktree.is_none() || it.status == TaskState::Completed;
        let mut tests = TestsView::default();
        for own in tasks.iter().filter(counts_as_work).filter_map(|task| task.tests.clone()) {
            tests.deleted.extend(own.deleted);
            tests.changed.extend(own.changed);
        }
        // A member's list holds those of the tasks that it started.
        let is_member = |id: &TaskId| tasks.iter().any(|task| task.task_id == *id);
        let mut refused = RefusedView::default();
        for task in tasks.iter().filter(|task| !task.refused.is_empty()) {
            if !task.parent_task_id.as_ref().is_some_and(is_member) {
                refused.merge(&task.refused);
            }
        }
        let has_landed = tasks
            .iter()
            .filter_map(|task| task.landing.as_ref())
            .any(|it| it.commit.is_some() && it.branch.is_some());
        Ok(TeamView {
            branch: team.settings.branch.clone().filter(|_| has_landed),
            is_backlog: team.backlog.is_some(),
            refused,
            verdict,
            tests,
            status: state(&team, &task_counts.keys().copied().collect::<Vec<_>>(), leader),
            run_summary: counts.collect::<Vec<_>>().join(", "),
            team_id: team.id,
            title: team.settings.title,
            objective: team.settings.objective.map(|id| self.text(id)).transpose()?,
            strategy: team.settings.strategy,
            session_id: self.dir.name().into(),
            cwd: team.settings.cwd,
            worktree: team.settings.worktrees,
            created_at: Time(team.created_at),
            started_at: team.started_at.map(Time),
            completed_at: team.completed_at.map(Time),
            task_counts,
            positions,
            usage: tasks.iter().map(|task| task.usage).sum(),
            metadata: self.json(team.settings.metadata)?,
            tasks,
        })
    }

    fn team_with_timeline(&self, written: &str) -> Result<(TeamView, Vec<TimelineEntry>), Error> {
        self.at_once(|| {
            let team = self.team(written)?;
            self.team_timeline(&team.team_id, Window::ALL).map(|timeline| (team, timeline))
        })
    }

    pub fn team_snapshot(&self, written: &str, events: usize) -> Result<TeamSnapshot, Error> {
        let (mut team, timeline) = self.team_with_timeline(written)?;
        let members = std::mem::take(&mut team.tasks);
        let needs = || members.iter().filter_map(|task| task.needs.as_ref());
        let is_blocker = |it: &&TimelineEntry| match it.source {
            TimelineSource::Blackboard => it.kind == "blocker",
            TimelineSource::End => {
                it.kind == "blocked"
                    && needs().any(|need| {
                        need.kind == NeedKind::Blocked && Some(&need.task_id) == it.task_id.as_ref()
                    })
            }
            _ => false,
        };
        let guidance = match (needs().next(), team.status) {
            (Some(need), _) => need.advice(),
            (None, TeamState::Empty) => "Submit its first tasks.".into(),
            (None, TeamState::Like(TaskState::Running)) => "Wait for the team.".into(),
            (None, _) => "Every task has ended. Read the team's result.".into(),
        };
        Ok(TeamSnapshot {
            recent_events: latest(
                timeline.iter().filter(|it| it.source != TimelineSource::Blackboard),
                events,
            ),
            blackboard_events: latest(blackboard(&timeline), events),
            attention_items: attention(&timeline),
            manual_steer_hints: needs()
                .filter(|need| need.kind.is_for_steering())
                .cloned()
                .collect(),
            latest_handoffs: handoffs(&timeline),
            blockers: latest(timeline.iter().filter(is_blocker), events),
            observability: observe(&timeline),
            guidance,
            members,
            team,
        })
    }

    pub fn team_result(&self, written: &str) -> Result<TeamResult, Error> {
        self.at_once(|| {
            let (team, timeline) = self.team_with_timeline(written)?;
            let (blackboard_events, attention_items) =
                (blackboard(&timeline).cloned().collect(), attention(&timeline));
            let final_summary = self.final_summary(&team.team_id)?;
            Ok(TeamResult { team, final_summary, timeline, blackboard_events, attention_items })
        })
    }

    /// Reads the summary from the events, which remain after the tasks are cleaned up.
    fn final_summary(&self, team: &TeamId) -> Result<Option<String>, Error> {
        let members = self.journal.members_of(team)?;
        let leads = |id: &TaskId| {
            members
                .iter()
                .any(|it| it.id == *id && it.definition.position == Some(Position::Coordinator))
        };
        let records = self.journal.team_events(team, Window::ALL)?.into_iter();
        let ends = records.filter_map(|record| match record.kind {
            EventKind::TaskEnded { task, result, .. } => Some((leads(&task), result?)),
            _ => None,
        });
        let last = ends.max_by_key(|(leads, _)| *leads);
        Ok(last.map(|(_, result)| self.journal.body(&result)).transpose()?)
    }
}

/// `states` are those that its tasks are in, without repeats.
fn state(team: &Team, states: &[TaskState], leader: Option<TaskState>) -> TeamState {
    let has_strategy = team.settings.strategy.is_some();
    match states {
        _ if states.iter().any(|state| state.is_live()) => TeamState::Like(TaskState::Running),
        _ if has_strategy && team.completed_at.is_some() => TeamState::Like(TaskState::Completed),
        _ if let Some(leader) = leader.filter(|_| has_strategy) => TeamState::Like(leader),
        [] => TeamState::Empty,
        [TaskState::Completed] if has_strategy => TeamState::Mixed,
        [common] => TeamState::Like(*common),
        _ => TeamState::Mixed,
    }
}

pub fn blackboard(timeline: &[TimelineEntry]) -> impl DoubleEndedIterator<Item = &TimelineEntry> {
    timeline.iter().filter(|it| it.source == TimelineSource::Blackboard)
}

pub fn handoffs(timeline: &[TimelineEntry]) -> Vec<TimelineEntry> {
    latest(timeline.iter().filter(|it| it.is_handoff()), HANDOFFS)
}

fn attention(timeline: &[TimelineEntry]) -> Vec<TimelineEntry> {
    let matters = |it: &&TimelineEntry| match (it.source, it.kind.as_str()) {
        (TimelineSource::End, "completed") => it.position != Some(Position::Coordinator),
        (TimelineSource::End, kind) => kind != "cancelled",
        (source, kind) => source == TimelineSource::Report && kind == "help_requested",
    };
    latest(timeline.iter().filter(matters), ATTENTION_ITEMS)
}

fn observe(timeline: &[TimelineEntry]) -> Observed {
    let [files_read, files_written] = ["read", "written"].map(|how| {
        let lists = timeline.iter().filter_map(|it| it.payload.as_ref()?["files"][how].as_array());
        lists.flatten().filter_map(Value::as_str).map(String::from).collect::<BTreeSet<_>>()
    });
    let stale = |path: &String| Caution {
        code: "stale_read",
        message: format!("{path} was both read and written, so a reader may have an old version"),
    };
    let warnings = files_read.intersection(&files_written).map(stale).collect();
    Observed { files_read, files_written, warnings }
}
