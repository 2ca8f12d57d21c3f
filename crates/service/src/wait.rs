//! Waiting for tasks. Each commit wakes the waiter, which reads only the rows concerned.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;
use volery_core::{LandingStage, ReviewVerdict, Task, TaskStatus};
use volery_project::{
    Error, NeedView, TaskState, TaskTimeout, TaskView, TeamState, TimelineEntry, View, Window,
};
use volery_spec::{Position, Priority, TaskId, TeamId};

use crate::host_watch::HostWatch;
use crate::{GroupKind, Service, WaitArgs, WaitMode, invalid};

/// For a model, whose client gives up on a call after about a minute.
const DEFAULT_MS: u64 = 45_000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Waited {
    /// All the tasks have ended or are blocked; or with `any`, one of them.
    pub done: bool,
    pub timed_out: bool,
    /// What someone has to answer.
    pub attention: Vec<NeedView>,
    pub tasks: Vec<TaskView>,
    #[serde(flatten)]
    pub team: Option<WaitedTeam>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<TimelineEntry>>,
    pub next_action_hint: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WaitedTeam {
    pub team_id: TeamId,
    pub status: TeamState,
    pub run_summary: String,
}

impl Waited {
    /// Whether the work goes on without the caller, because what it waits for is refused in time.
    pub fn will_go_on(&self) -> bool {
        let needs = &self.attention;
        !self.done && !needs.is_empty() && needs.iter().all(|need| need.refused_at.is_some())
    }
}

/// A wait that is under way, for a front end that has more to do than wait.
pub struct Waiter<'a> {
    service: &'a Service,
    view: View,
    args: WaitArgs,
    team: Option<TeamId>,
    tasks: Vec<TaskId>,
    /// `tasks`, and the tasks that those wait for.
    concerned: BTreeSet<TaskId>,
    deadline: Option<Instant>,
    host: HostWatch<'a>,
}

impl Service {
    pub async fn wait(&self, args: WaitArgs) -> Result<Waited, Error> {
        let mut waiter = self.waiter(args)?;
        loop {
            match waiter.look()? {
                // A model is told at once, since it can pass the question on to its user.
                Some(waited)
                    if !(self.is_person() && waited.will_go_on()) || waiter.is_overdue() =>
                {
                    return Ok(waited);
                }
                _ => waiter.news().await?,
            }
        }
    }

    pub fn waiter(&self, args: WaitArgs) -> Result<Waiter<'_>, Error> {
        let view = self.view()?;
        let team = (args.kind == GroupKind::Team)
            .then(|| self.team_id(args.team_id.as_deref()))
            .transpose()?;
        let tasks: Vec<Task> = match &team {
            Some(team) => view.journal.members_of(team)?,
            None if args.task_ids.is_empty() => return Err(invalid("name the tasks (`task_ids`)")),
            None => args.task_ids.iter().map(|id| view.task_named(id)).collect::<Result<_, _>>()?,
        };
        let tasks: Vec<TaskId> = tasks.into_iter().map(|task| task.id).collect();
        if team.is_none() && self.own_task().is_some_and(|own| tasks.contains(&own)) {
            return Err(invalid("a task cannot wait for itself"));
        }
        let patience = match args.timeout_ms {
            TaskTimeout::Millis(millis) => Some(millis),
            TaskTimeout::Never => None,
            TaskTimeout::Configured => {
                let configured =
                    if team.is_some() { view.spec()?.teams.wait.timeout_ms } else { None };
                configured.or((!self.is_person()).then_some(DEFAULT_MS))
            }
        };
        let deadline =
            patience.and_then(|millis| Instant::now().checked_add(Duration::from_millis(millis)));
        let concerned = BTreeSet::new();
        Ok(Waiter {
            service: self,
            view,
            args,
            team,
            tasks,
            concerned,
            deadline,
            host: HostWatch::new(self),
        })
    }
}

impl Waiter<'_> {
    /// The tasks waited for, and those that they wait for, as of the last look.
    pub fn concerned(&self) -> &BTreeSet<TaskId> {
        &self.concerned
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|due| due <= Instant::now())
    }

    /// The outcome, if there is a reason to return.
    pub fn look(&mut self) -> Result<Option<Waited>, Error> {
        let mut concerned = std::mem::take(&mut self.concerned);
        let waited = self.view.at_once(|| self.judge(&mut concerned));
        self.concerned = concerned;
        waited
    }

    /// Waits until another look is due. It starts a host if none is running.
    pub async fn news(&mut self) -> Result<(), Error> {
        self.host.changed(self.deadline).await
    }

    fn rows(&self) -> Result<Vec<Task>, Error> {
        let Some(team) = &self.team else {
            return self.tasks.iter().map(|id| self.view.task_named(id.as_str())).collect();
        };
        let (mut members, own) = (self.view.journal.members_of(team)?, self.service.own_task());
        members.retain(|task| {
            Some(&task.id) != own.as_ref()
                && (self.args.follow_new_tasks || self.tasks.contains(&task.id))
        });
        Ok(members)
    }

    fn judge(&self, concerned: &mut BTreeSet<TaskId>) -> Result<Option<Waited>, Error> {
        let (view, args, rows) = (&self.view, &self.args, self.rows()?);
        let blockers = view.blockers()?;
        let mut attention = Vec::new();
        for (place, task) in self.with_those_behind(&rows)?.iter().enumerate() {
            concerned.insert(task.id.clone());
            let Some(need) = view.need(task, &blockers)? else { continue };
            let is_ours = match need.kind.is_for_steering() {
                true => place < rows.len() && self.team.is_none() || !self.is_looked_after(task)?,
                // An agent cannot answer these.
                false => !self.service.is_agent(),
            };
            attention.extend(is_ours.then_some(need));
        }
        let is_over = |task: &Task| !task.progress.is_open() && !task.progress.is_landing();
        let done =
            rows.iter().all(is_over) || args.mode == WaitMode::Any && rows.iter().any(is_over);
        let has_failed = rows.iter().any(|task| TaskState::from(task.progress.status).is_failure());
        let has_mail = self.has_mail()?;
        let has_news =
            done || has_mail || !attention.is_empty() || args.stop_on_failed && has_failed;
        if !has_news && !self.is_overdue() {
            return Ok(None);
        }
        let shown = |task: &Task| {
            let whole = view.task_view(task, &blockers)?;
            let summary = whole.summary.clone().filter(|_| args.include_results != Some(false));
            Ok(TaskView { summary, ..whole.listed() })
        };
        let team = self.team.as_ref().map(|id| view.team(id.as_str())).transpose()?;
        Ok(Some(Waited {
            done,
            timed_out: !has_news,
            next_action_hint: match attention.first() {
                _ if has_mail => {
                    "A message for you is on its way. If it does not come with this, end your turn."
                        .into()
                }
                Some(need) => need.advice(),
                None if has_news && has_failed => {
                    "A task did not complete. Its summary says why.".into()
                }
                None if rows.iter().any(asks_for_changes) => {
                    "A reviewer has requested changes. Its summary says which.".into()
                }
                None if done => "Read the results.".into(),
                None => "The tasks run on. Wait again.".into(),
            },
            attention,
            tasks: rows.iter().map(shown).collect::<Result<_, Error>>()?,
            team: team.map(|it| WaitedTeam {
                team_id: it.team_id,
                status: it.status,
                run_summary: it.run_summary,
            }),
            events: args.include_events.then(|| self.events(&rows)).transpose()?,
        }))
    }

    /// An agent is given its messages only between calls, so its wait must end for one.
    fn has_mail(&self) -> Result<bool, Error> {
        let Some(agent) = self.service.own_agent() else { return Ok(false) };
        if let Some(task) = agent.task() {
            return Ok(!self.view.task_named(task)?.progress.unacked.is_empty());
        }
        let project = self.view.project()?;
        let Some(row) = project.agent(agent.as_str()) else { return Ok(false) };
        let coding = row.activation().and_then(|open| open.coding.as_ref());
        let mut unread = project.inbox(agent).chain(coding.into_iter().flat_map(|it| it.unacked()));
        Ok(unread.any(|signal| {
            signal.priority <= Priority::P1
                && signal.cause.users_message().is_some()
                && signal.route.fits(&row.route)
        }))
    }

    /// The rows first, then the unfinished tasks that they submitted, are to start from or are reviewed by.
    fn with_those_behind(&self, rows: &[Task]) -> Result<Vec<Task>, Error> {
        let (mut all, mut next) = (rows.to_vec(), 0);
        while let Some(task) = all.get(next) {
            let mut behind = self.view.awaited_by(task)?;
            if task.definition.may_delegate && task.progress.status.is_live() {
                behind.extend(self.view.journal.children_of(&task.id)?);
            }
            if let Some(LandingStage::InReview(Some(review))) =
                task.progress.landing().map(|it| &it.stage)
            {
                behind.extend(self.view.journal.task(review.as_str())?);
            }
            behind.retain(|it| {
                !it.progress.status.is_final() && all.iter().all(|known| known.id != it.id)
            });
            all.append(&mut behind);
            next += 1;
        }
        Ok(all)
    }

    /// Whether another agent at work is told of its questions, and is to answer them.
    fn is_looked_after(&self, task: &Task) -> Result<bool, Error> {
        let journal = &self.view.journal;
        let parent =
            task.parent.as_ref().map(|id| journal.task(id.as_str())).transpose()?.flatten();
        let members = task.definition.team.as_ref().map(|id| journal.members_of(id)).transpose()?;
        let leaders = members
            .into_iter()
            .flatten()
            .filter(|it| it.definition.position == Some(Position::Coordinator));
        let overseer = (parent.into_iter().chain(leaders))
            .find(|it| it.id != task.id && it.progress.status == TaskStatus::Running);
        Ok(overseer.is_some_and(|it| Some(it.id) != self.service.own_task()))
    }

    fn events(&self, rows: &[Task]) -> Result<Vec<TimelineEntry>, Error> {
        let after =
            |cursor: Option<u64>| Window::After { cursor: cursor.unwrap_or(0), limit: u64::MAX };
        if let Some(team) = &self.team {
            return self.view.team_timeline(team, after(self.args.since_team_sequence));
        }
        let mut events = Vec::new();
        for task in rows {
            let since = self.args.since_event_sequences.get(task.id.as_str()).copied();
            events.extend(self.view.task_timeline(task, after(since))?);
        }
        events.sort_by_key(|event| event.event_id);
        Ok(events)
    }
}

fn asks_for_changes(task: &Task) -> bool {
    task.progress.verdict == Some(ReviewVerdict::RequestChanges)
}
