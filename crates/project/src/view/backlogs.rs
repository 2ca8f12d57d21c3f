//! A backlog as front ends show it: where each item stands, and what to do next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{
    BacklogPhase, BacklogState, Body, CleanedItem, LandingStage, Refusal, Task, TaskStatus, Team,
    Usage,
};
use volery_spec::text::{one_line, shell_word};
use volery_spec::{TaskId, TeamId};

use super::{Blockers, NeedKind, NeedView, RefusedView, TestsView, Time, View};
use crate::Error;

const OBJECTIVE_CHARS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BacklogStatus {
    Running,
    /// Nothing more can happen until a person answers, or raises a limit.
    InputRequired,
    /// Nothing starts or lands until the file is run again. `halted` says why.
    Halted,
    /// Every task has landed.
    Landed,
    /// All that could land has, and some could not.
    Incomplete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemState {
    Landed,
    /// It is in the merge queue.
    Merging,
    InReview,
    /// Its work is being committed and checked.
    Checking,
    Working,
    InputRequired,
    /// It waits for a free slot, or for the starting commit's checks.
    Queued,
    /// It waits for tasks that it comes after.
    Waiting,
    Failed,
    /// It comes after a task that has failed.
    HeldUp,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct BacklogView {
    /// A backlog is a task team.
    pub team_id: TeamId,
    pub status: BacklogStatus,
    pub file: PathBuf,
    pub branch: String,
    /// Where Volery last left the branch. `null` until the starting commit has passed the checks.
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halted: Option<String>,
    pub checks: Vec<String>,
    pub reviewed: bool,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    pub counts: BTreeMap<ItemState, usize>,
    /// This includes reviews, and tasks that were since edited or removed.
    pub usage: Usage,
    /// What the work that has landed did to existing tests.
    pub tests: TestsView,
    pub refused: RefusedView,
    /// The commands to run next, the most useful first.
    pub next: Vec<NextCommand>,
    pub tasks: Vec<ItemView>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NextCommand {
    pub command: String,
    /// What the command does, such as "shows what has landed".
    pub effect: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ItemView {
    pub name: String,
    /// `null` once the task has been cleaned up.
    pub task_id: Option<TaskId>,
    pub status: ItemState,
    pub objective: String,
    pub after: Vec<String>,
    /// Its commit on the branch. A task that changed nothing lands without one.
    pub commit: Option<String>,
    /// Why it has not landed, why it is back with its agent, or why it changed nothing.
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<NeedView>,
    /// The engine that has it, or had it last.
    pub engine: Option<String>,
    /// How often its work was turned down or given up, as far as the latest eight times.
    pub setbacks: usize,
    /// This includes its reviews.
    pub usage: Usage,
    pub tests: TestsView,
    #[serde(skip_serializing_if = "RefusedView::is_empty")]
    pub refused: RefusedView,
}

impl fmt::Display for BacklogStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ItemState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl ItemView {
    /// An objective as it stands here.
    pub fn shortened(objective: &str) -> String {
        one_line(objective, OBJECTIVE_CHARS)
    }

    /// Checks that passed before it pass after it, so only its report shows whether it is done.
    pub fn changed_nothing(&self) -> bool {
        self.status == ItemState::Landed && self.commit.is_none()
    }
}

impl BacklogView {
    pub fn count(&self, status: ItemState) -> usize {
        self.counts.get(&status).copied().unwrap_or(0)
    }

    /// Such as "3 of 4 tasks have landed on night."
    pub fn headline(&self) -> String {
        let (landed, all) = (self.count(ItemState::Landed), self.tasks.len());
        let have = if all == 1 { "task has" } else { "tasks have" };
        let idle = match self.tasks.iter().filter(|it| it.changed_nothing()).count() {
            0 => String::new(),
            count => format!(", {count} with no change"),
        };
        format!("{landed} of {all} {have} landed on {}{idle}.", self.branch)
    }

    pub fn needs(&self) -> impl Iterator<Item = &NeedView> {
        self.tasks.iter().filter_map(|item| item.needs.as_ref())
    }
}

/// What all of a backlog's items are judged against.
struct Surroundings<'a> {
    state: &'a BacklogState,
    blockers: Blockers,
    /// Each task's reviews, oldest first.
    reviews: HashMap<&'a TaskId, Vec<&'a Task>>,
}

impl View {
    /// The teams that are backlogs, oldest first.
    pub fn backlog_rows(&self) -> Result<Vec<Team>, Error> {
        let mut teams = self.journal.teams()?;
        teams.retain(|team| team.backlog.is_some());
        teams.sort_by_key(|team| team.number);
        Ok(teams)
    }

    /// The backlog with this team's id, or this start of one.
    pub fn backlog(&self, written: &str) -> Result<BacklogView, Error> {
        self.backlog_without(written, &BTreeSet::new())
    }

    /// As `backlog`, but the items of these names no longer count as landed.
    pub fn backlog_without(
        &self,
        written: &str,
        lost: &BTreeSet<String>,
    ) -> Result<BacklogView, Error> {
        self.at_once(|| self.backlog_view(&self.team_named(written)?, lost))
    }

    fn backlog_view(&self, team: &Team, lost: &BTreeSet<String>) -> Result<BacklogView, Error> {
        let not_one = || Refusal::Invalid(format!("{} is a task team, and no backlog", team.id));
        let state = team.backlog.as_deref().ok_or_else(not_one)?;
        let members = self.journal.members_of(&team.id)?;
        let mut around =
            Surroundings { state, blockers: self.blockers()?, reviews: HashMap::new() };
        for review in &members {
            if let Some(author) = &review.definition.reviews {
                around.reviews.entry(author).or_default().push(review);
            }
        }
        let mut tasks = Vec::new();
        for (name, item) in &state.cleaned {
            tasks.push(self.cleaned_item(name, item)?);
        }
        for task in members.iter().filter(|task| task.definition.item.is_some()) {
            tasks.push(self.item_view(task, &around)?);
        }
        for item in tasks.iter_mut().filter(|it| lost.contains(&it.name)) {
            let commit = item.commit.take().unwrap_or_default();
            item.status = ItemState::Failed;
            item.why =
                Some(format!("It had landed as {commit:.12}, which the branch no longer has."));
        }
        mark_waiting(&mut tasks);

        let (mut counts, mut tests, mut refused) =
            (BTreeMap::new(), TestsView::default(), RefusedView::default());
        for item in &tasks {
            *counts.entry(item.status).or_default() += 1;
            refused.merge(&item.refused.as_of(&item.name));
            if item.status == ItemState::Landed {
                tests.deleted.extend(item.tests.deleted.iter().cloned());
                tests.changed.extend(item.tests.changed.iter().cloned());
            }
        }
        let halted = match &state.phase {
            BacklogPhase::Halted(why) => Some(self.journal.body(why)?),
            BacklogPhase::Opening | BacklogPhase::Open => None,
        };
        let is_queue_at_work = self.journal.head()?.queue.batch.is_some();
        let moves = |item: &ItemView| match item.status {
            ItemState::InReview | ItemState::Checking | ItemState::Working => true,
            ItemState::Queued => halted.is_none(),
            _ => item.needs.as_ref().is_some_and(|need| need.refused_at.is_some()),
        };
        let status = match team.completed_at {
            None if is_queue_at_work || tasks.iter().any(moves) => BacklogStatus::Running,
            None if counts.contains_key(&ItemState::InputRequired) => BacklogStatus::InputRequired,
            None => BacklogStatus::Running,
            Some(_) if halted.is_some() => BacklogStatus::Halted,
            Some(_) if tasks.iter().all(|it| it.status == ItemState::Landed) => {
                BacklogStatus::Landed
            }
            Some(_) => BacklogStatus::Incomplete,
        };
        let mut view = BacklogView {
            team_id: team.id.clone(),
            status,
            file: state.file.clone(),
            branch: team.settings.branch.clone().unwrap_or_default(),
            commit: state.tip.clone(),
            halted,
            checks: team.settings.checks.clone(),
            reviewed: state.review.is_some(),
            created_at: Time(team.created_at),
            ended_at: team.completed_at.map(Time),
            counts,
            usage: members
                .iter()
                .map(|task| task.progress.usage)
                .chain([state.cleaned_usage])
                .sum(),
            tests,
            refused,
            next: Vec::new(),
            tasks,
        };
        view.next = next_steps(&view, team.settings.unattended);
        Ok(view)
    }

    fn cleaned_item(&self, name: &str, item: &CleanedItem) -> Result<ItemView, Error> {
        let why =
            "Its task was removed before it had landed. Running the file again starts it anew.";
        Ok(ItemView {
            name: name.into(),
            task_id: None,
            status: if item.has_landed { ItemState::Landed } else { ItemState::Failed },
            objective: ItemView::shortened(&self.text(item.objective)?),
            after: Vec::new(),
            commit: item.commit.clone(),
            why: (!item.has_landed).then(|| why.into()),
            needs: None,
            engine: None,
            setbacks: 0,
            usage: item.usage,
            tests: TestsView::default(),
            refused: RefusedView::default(),
        })
    }

    fn item_view(&self, task: &Task, around: &Surroundings<'_>) -> Result<ItemView, Error> {
        let Task { definition, progress, .. } = task;
        let reviews = around.reviews.get(&task.id).map_or(&[][..], Vec::as_slice);
        let stage = progress.landing().map(|it| &it.stage);
        let at_work = match stage {
            Some(LandingStage::InReview(_)) => reviews.last().copied().unwrap_or(task),
            _ => task,
        };
        let is_shut = progress.started_at.is_none() && around.state.phase != BacklogPhase::Open;
        let needs = self.own_need(at_work, &around.blockers)?;
        let needs = needs.filter(|need| need.kind != NeedKind::Blocked && !is_shut);
        let last_setback = progress.attempts.last().map(|it| &it.outcome);
        let (status, why): (_, Option<&Body>) = match (progress.status, stage) {
            (_, Some(LandingStage::Landed(None))) if task.has_landed_in_backlog() => {
                (ItemState::Landed, progress.summary.as_ref())
            }
            _ if task.has_landed_in_backlog() => (ItemState::Landed, None),
            _ if needs.is_some() => (ItemState::InputRequired, None),
            (_, Some(LandingStage::InReview(_))) => (ItemState::InReview, None),
            (_, Some(LandingStage::Queued)) => (ItemState::Merging, None),
            (TaskStatus::Queued, None) if progress.started_at.is_none() => {
                (ItemState::Queued, None)
            }
            (status, _) if status.is_live() && progress.claim.is_some() => {
                (ItemState::Checking, None)
            }
            (status, _) if status.is_live() => (ItemState::Working, last_setback),
            (TaskStatus::Completed, Some(LandingStage::Refused(why))) => {
                (ItemState::Failed, Some(why))
            }
            _ => (ItemState::Failed, progress.summary.as_ref()),
        };
        let mut refused = self.refused(&progress.refused)?;
        for review in reviews {
            refused.merge(&self.refused(&review.progress.refused)?);
        }
        let entry = definition.item.as_ref();
        Ok(ItemView {
            name: entry.map(|it| it.name.clone()).unwrap_or_default(),
            task_id: Some(task.id.clone()),
            status,
            objective: ItemView::shortened(&self.text(definition.objective)?),
            after: entry.map(|it| it.after.clone()).unwrap_or_default(),
            commit: task.backlog_commit(),
            why: why.map(|body| self.journal.body(body)).transpose()?,
            needs,
            engine: progress.started_at.map(|_| definition.engine()),
            setbacks: progress.attempts.len(),
            usage: reviews.iter().copied().chain([task]).map(|it| it.progress.usage).sum(),
            tests: self.tests(task)?.unwrap_or_default(),
            refused,
        })
    }
}

/// Sets the status of the items that have not started, and that wait for others.
fn mark_waiting(items: &mut [ItemView]) {
    let places: HashMap<String, usize> =
        items.iter().enumerate().map(|(place, it)| (it.name.clone(), place)).collect();
    let is_unstarted = |it: &ItemView| {
        it.engine.is_none() && matches!(it.status, ItemState::Queued | ItemState::InputRequired)
    };
    let (mut followers, mut stuck) = (vec![Vec::new(); items.len()], Vec::new());
    for place in 0..items.len() {
        stuck.extend((items[place].status == ItemState::Failed).then_some((place, place)));
        let earlier = items[place].after.iter().filter_map(|name| places.get(name).copied());
        let awaited: Vec<usize> =
            earlier.filter(|it| items[*it].status != ItemState::Landed).collect();
        if is_unstarted(&items[place]) && !awaited.is_empty() {
            awaited.iter().for_each(|it| followers[*it].push(place));
            (items[place].status, items[place].needs) = (ItemState::Waiting, None);
        }
    }
    while let Some((place, cause)) = stuck.pop() {
        for follower in std::mem::take(&mut followers[place]) {
            items[follower].status = ItemState::HeldUp;
            items[follower].why =
                Some(format!("It waits for {}, which did not land.", items[cause].name));
            stuck.push((follower, cause));
        }
    }
}

fn next_steps(backlog: &BacklogView, is_unattended: bool) -> Vec<NextCommand> {
    let step = |command: String, effect: &str| NextCommand { command, effect: effect.into() };
    let (file, branch) = (backlog.file.to_string_lossy(), shell_word(&backlog.branch));
    let flag = if is_unattended { " --unattended" } else { "" };
    let run = format!("volery backlog run {} --into {branch}{flag}", shell_word(&file));
    let mut steps = Vec::new();
    if let Some(need) = backlog.needs().next() {
        let effect = match need.kind {
            NeedKind::Limit => "goes on once you have raised the limit",
            _ => "answers the first task that waits for you",
        };
        steps.push(step(
            if need.kind == NeedKind::Limit { run.clone() } else { need.command.clone() },
            effect,
        ));
    }
    if backlog.tasks.iter().any(|it| it.commit.is_some()) {
        steps.push(step(format!("git log --stat HEAD..{branch}"), "shows what has landed"));
    }
    let failed = backlog.tasks.iter().find(|it| it.status == ItemState::Failed);
    match (backlog.status, failed.and_then(|it| Some((&it.name, it.task_id.as_ref()?)))) {
        (BacklogStatus::Running, _) => steps.push(step(run, "follows it to its end")),
        (BacklogStatus::Halted, _) => steps.insert(0, step(run, "goes on once that is mended")),
        (BacklogStatus::Landed, _) if !steps.is_empty() => {
            steps.push(step(format!("git merge {branch}"), "takes it into your branch"))
        }
        (_, Some((name, id))) => {
            let effect = format!("gives {name} a hint and new tries");
            steps.push(step(format!("volery task continue {id} MESSAGE"), &effect));
            steps.push(step(
                format!("{run} --retry"),
                "tries all that failed again, with your edits to the file",
            ));
        }
        (BacklogStatus::Incomplete, None) => steps.push(step(run, "starts the rest anew")),
        (_, None) => {}
    }
    steps
}
