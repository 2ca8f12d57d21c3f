//! Coordinates a backlog: which task may start, when its work is reviewed, and when all has come
//! to rest.

use std::collections::BTreeSet;
use std::path::Path;

use volery_spec::{AgentId, Priority, TaskId, TeamId};

use super::{Project, Refusal};
use crate::{
    Advance, BacklogEntry, BacklogPhase, BacklogRun, BacklogState, Body, Cause, CleanedItem,
    Effect, EventKind, ItemRun, Landing, LandingStage, MergeBatch, MergeTarget, OnFailure,
    ReviewVerdict, Route, Task, TaskStatus, Team, Usage,
};

impl Task {
    pub fn has_landed_in_backlog(&self) -> bool {
        self.progress.landing().is_some_and(|it| {
            let is_on_branch = it.target != MergeTarget::Checkout;
            self.definition.item.is_some()
                && is_on_branch
                && matches!(it.stage, LandingStage::Landed(_))
        })
    }

    /// Its commit on its backlog's branch. An item that changed nothing lands without one.
    pub fn backlog_commit(&self) -> Option<String> {
        match &self.progress.landing()?.stage {
            LandingStage::Landed(commit) if self.has_landed_in_backlog() => commit.clone(),
            _ => None,
        }
    }
}

impl Project {
    /// The backlog that runs this file into this branch.
    pub fn backlog_at(&self, file: &Path, branch: &str) -> Option<&Team> {
        self.teams().find(|team| {
            team.backlog.as_ref().is_some_and(|it| it.file == file)
                && team.settings.branch.as_deref() == Some(branch)
        })
    }

    pub fn backlog_of(&self, task: &Task) -> Option<&BacklogState> {
        self.team(task.definition.team.as_ref()?.as_str())?.backlog.as_deref()
    }

    fn update_backlog(&mut self, team: &TeamId, change: impl FnOnce(&mut BacklogState)) {
        self.update_team(team, |team| team.backlog.as_deref_mut().map_or((), change));
    }

    pub(super) fn run_backlog(&mut self, run: &BacklogRun) -> Result<(), Refusal> {
        let BacklogRun { team, settings, file, review, renamed, rewritten, items, retries } = run;
        let mut kept = BTreeSet::new();
        for item in items {
            match item {
                ItemRun::Same { task, .. } => drop(kept.insert(self.known_task(task)?.id.clone())),
                ItemRun::New { id, .. } if self.task(id.as_str()).is_some() => {
                    return Err(Refusal::Invalid(format!("{id} exists already")));
                }
                ItemRun::New { .. } => {}
            }
        }
        if self.team(team.as_str()).is_none() {
            self.create_team(None, team, settings)?;
        }
        let has_new_checks =
            self.team(team.as_str()).is_some_and(|it| it.settings.checks != settings.checks);
        self.update_team(team, |row| {
            row.settings.clone_from(settings);
            let backlog = row.backlog.get_or_insert_default();
            (backlog.file, backlog.review) = (file.clone(), *review);
            backlog.rewritten.extend(rewritten.iter().cloned());
            backlog.cleaned.retain(|_, item| item.has_landed);
        });
        renamed.iter().for_each(|(from, to)| self.rename_item(team, from, to));
        let is_dropped = |task: &&Task| {
            task.definition.item.is_some()
                && !kept.contains(&task.id)
                && !task.has_landed_in_backlog()
        };
        let dropped: Vec<Task> =
            self.members_of(team).into_iter().filter(is_dropped).cloned().collect();
        dropped.iter().for_each(|task| self.drop_item(task));
        for item in items {
            match item {
                ItemRun::New { id, definition } => {
                    let name = definition.item.as_ref().map_or("", |it| &it.name);
                    if let Some(earlier) = self.tasks.item(team, name).cloned() {
                        self.drop_item(&earlier);
                    }
                    self.update_backlog(team, |backlog| drop(backlog.cleaned.remove(name)));
                    self.add_task(None, id, definition);
                }
                ItemRun::Same { task, after, unattended } => {
                    self.redefine(task, |it| {
                        it.item.iter_mut().for_each(|entry| entry.after.clone_from(after));
                        it.unattended = *unattended;
                    });
                    self.resume_item(task, *retries);
                }
            }
        }
        self.open_backlog(team, has_new_checks);
        self.remove_spent_worktrees(team);
        if self.lift_limits(self.active_on(super::AgentGroup::Tasks)) {
            self.emit(None, EventKind::Resumed);
        }
        Ok(())
    }

    fn rename_item(&mut self, team: &TeamId, from: &str, to: &str) {
        if let Some(id) = self.tasks.item(team, from).map(|task| task.id.clone()) {
            self.redefine(&id, |it| it.item.iter_mut().for_each(|entry| entry.name = to.into()));
        }
        self.update_backlog(team, |backlog| {
            let item = backlog.cleaned.remove(from);
            backlog.cleaned.extend(item.map(|item| (to.into(), item)));
        });
    }

    /// A kill may have come before their removal.
    fn remove_spent_worktrees(&mut self, team: &TeamId) {
        let is_spent = |task: &&Task| {
            task.has_landed_in_backlog()
                || task.definition.reviews.is_some() && task.progress.status.is_final()
        };
        let spent = self.members_of(team).into_iter().filter(is_spent);
        let effects = spent.map(|task| Effect::RemoveWorktree { agent: task.agent.clone() });
        self.decision.effects.extend(effects.collect::<Vec<_>>());
    }

    /// Checks the branch anew, unless it has passed these checks and the backlog is under way or has
    /// nothing left to do.
    fn open_backlog(&mut self, id: &TeamId, has_new_checks: bool) {
        let Some(team) = self.team(id.as_str()) else { return };
        let is_open = team.backlog.as_ref().is_some_and(|it| it.phase == BacklogPhase::Open);
        let has_work = self.members_of(id).iter().any(|task| {
            task.progress.is_landing() || task.progress.is_open() && self.has_what_it_needs(task)
        });
        if is_open && !has_new_checks && (team.completed_at.is_none() || !has_work) {
            return;
        }
        self.update_backlog(id, |backlog| backlog.phase = BacklogPhase::Opening);
        self.touch_members(id);
    }

    /// Its task stays, with its branch, but is no longer a part of the backlog.
    fn drop_item(&mut self, task: &Task) {
        let why = "It was edited or removed in its backlog's file.";
        self.withdraw_landing(&task.agent, why);
        if !task.progress.status.is_final() {
            self.end_task(task, TaskStatus::Cancelled, why.into());
        }
        self.redefine(&task.id, |definition| definition.item = None);
    }

    /// What was stopped, or never began, goes on. What has tried and failed would most likely fail
    /// again at the same cost, so that takes `retries`.
    fn resume_item(&mut self, id: &TaskId, retries: bool) {
        let Some(task) = self.task(id.as_str()).cloned() else { return };
        let progress = &task.progress;
        if progress.is_open() || progress.is_landing() || task.has_landed_in_backlog() {
            return;
        }
        if progress.status == TaskStatus::Completed {
            return self.land_item(&task, progress.landing().cloned());
        }
        let has_tried = progress.usage != Usage::default() || !progress.attempts.is_empty();
        if retries || !has_tried || progress.status == TaskStatus::Cancelled {
            self.reopen(&task);
            self.update_task(&task.agent, |progress| progress.send_backs = 0);
            match progress.summary.clone().filter(|_| progress.status == TaskStatus::Blocked) {
                Some(why) => self.send_to_task(&task, crate::MessageKind::SentBack, why),
                None if self.inbox(&task.agent).next().is_some() => {}
                None => {
                    self.signal(&task.agent, Priority::P2, Cause::Resume, Route::default().into())
                }
            }
        }
    }

    /// Whether all that it comes after has landed.
    fn has_what_it_needs(&self, task: &Task) -> bool {
        task.progress.started_at.is_some() || self.awaited_items(task).next().is_none()
    }

    fn awaited_items<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a String> {
        let after = task.definition.item.iter().flat_map(|entry| &entry.after);
        after.filter(|name| {
            let item = task.definition.team.as_ref().and_then(|team| self.tasks.item(team, name));
            item.is_some_and(|it| !it.has_landed_in_backlog())
                || item.is_none()
                    && self.backlog_of(task).is_some_and(|it| it.landed_and_cleaned(name).is_none())
        })
    }

    /// Whether its backlog keeps it from starting.
    pub(super) fn is_held_by_backlog(&self, task: &Task) -> bool {
        task.definition.item.is_some()
            && task.progress.started_at.is_none()
            && (self.is_backlog_shut(&task.agent) || !self.has_what_it_needs(task))
    }

    pub(super) fn is_backlog_shut(&self, owner: &AgentId) -> bool {
        let task = self.task_of(owner).filter(|task| task.definition.item.is_some());
        let is_for_checkout =
            self.landing_of(owner).is_some_and(|it| it.target == MergeTarget::Checkout);
        let backlog = task.and_then(|task| self.backlog_of(task));
        !is_for_checkout && backlog.is_some_and(|it| it.phase != BacklogPhase::Open)
    }

    pub(super) fn opening_batch(&self) -> Option<MergeBatch> {
        let is_opening =
            |it: &&Team| it.backlog.as_ref().is_some_and(|it| it.phase == BacklogPhase::Opening);
        let team = self.tasks.backlogs().find(is_opening)?;
        Some(MergeBatch {
            target: MergeTarget::Branch(team.settings.branch.clone()?),
            owners: Vec::new(),
            backlog: Some(team.id.clone()),
            checks: team.settings.checks.clone(),
            advance: None,
        })
    }

    pub(super) fn backlog_advanced(&mut self, team: &TeamId, advance: &Advance) {
        self.update_backlog(team, |backlog| {
            if backlog.tip.as_ref() != Some(&advance.from) {
                backlog.users_tip = Some(advance.from.clone());
            }
            backlog.tip = Some(advance.to.clone());
            if advance.landed.is_empty() {
                backlog.phase = BacklogPhase::Open;
            }
        });
        if advance.landed.is_empty() {
            return self.touch_members(team);
        }
        for (owner, _) in &advance.landed {
            let entry = self.task_of(owner).and_then(|task| task.definition.item.as_ref());
            let followers = entry.into_iter().flat_map(|it| self.tasks.followers(team, &it.name));
            let followers: Vec<AgentId> = followers.map(|task| task.agent.clone()).collect();
            self.touched.extend(followers);
        }
    }

    pub(super) fn halt_backlog(&mut self, team: &TeamId, why: Body) {
        self.update_backlog(team, |backlog| backlog.phase = BacklogPhase::Halted(why.clone()));
        self.touch_members(team);
        self.emit(None, EventKind::BacklogHalted { team: team.clone(), why });
    }

    /// Halts every backlog that is under way, and empties the merge queue. Returns whether there
    /// was anything to stop.
    pub(super) fn stop_landing(&mut self, why: &str) -> bool {
        let pending = self.landings().filter(|(_, it)| it.is_pending());
        let pending: Vec<AgentId> = pending.map(|(owner, _)| owner.clone()).collect();
        let under_way = self.tasks.backlogs().filter(|team| team.completed_at.is_none());
        let under_way: Vec<TeamId> = under_way.map(|team| team.id.clone()).collect();
        if self.head.queue.batch.as_ref().is_some_and(|batch| batch.owners.is_empty()) {
            self.abort_batch();
        }
        pending.iter().for_each(|owner| _ = self.withdraw_landing(owner, why));
        under_way.iter().for_each(|team| self.halt_backlog(team, Body::Text(why.into())));
        !pending.is_empty() || !under_way.is_empty()
    }

    fn touch_members(&mut self, team: &TeamId) {
        let members: Vec<_> = self.members_of(team).iter().map(|it| it.agent.clone()).collect();
        self.touched.extend(members);
    }

    /// Sends a completed item to review, or else to the merge queue.
    pub(super) fn land_item(&mut self, task: &Task, earlier: Option<Landing>) {
        let team = task.definition.team.as_ref().and_then(|id| self.team(id.as_str()));
        let Some(branch) = team.and_then(|team| team.settings.branch.clone()) else { return };
        let (target, checks) = (MergeTarget::Branch(branch), self.checks_of(task));
        let mut landing = match earlier.filter(|it| it.target == target) {
            Some(earlier) => Landing { checks, ..earlier },
            None => Landing::new(target, checks, OnFailure::Return),
        };
        let has_commits = self.worktree_of(&task.agent).is_some_and(|tree| tree.has_commits());
        let is_reviewed = self.backlog_of(task).is_some_and(|it| it.review.is_some());
        landing.report = landing.report.or(task.progress.summary.clone());
        landing.stage = match is_reviewed && has_commits && !landing.is_approved {
            true => LandingStage::InReview(None),
            false => LandingStage::Queued,
        };
        self.enqueue(&task.agent, landing);
    }

    /// The tasks for which the host must submit a review, with `TaskDefinition::reviews` set, or
    /// else say why it cannot.
    pub fn needs_review(&self) -> impl Iterator<Item = &Task> {
        let is_due = |it: &Landing| it.stage == LandingStage::InReview(None);
        self.tasks.landing().filter(move |task| task.progress.landing().is_some_and(is_due))
    }

    pub(super) fn review_not_started(&mut self, id: &TaskId, why: &str) -> Result<(), Refusal> {
        let task = self.needs_review().find(|task| task.id == *id).ok_or(Refusal::Stale)?;
        let why = Body::Text(format!("its review could not be started: {why}"));
        self.refuse_landing(&task.agent.clone(), why);
        Ok(())
    }

    pub(super) fn review_ended(&mut self, review: &Task, status: TaskStatus) {
        self.decision.effects.push(Effect::RemoveWorktree { agent: review.agent.clone() });
        let author = review.definition.reviews.as_ref().and_then(|id| self.task(id.as_str()));
        let awaited = LandingStage::InReview(Some(review.id.clone()));
        let Some((owner, landing)) = author
            .and_then(|it| Some((it.agent.clone(), it.progress.landing()?.clone())))
            .filter(|(_, landing)| landing.stage == awaited)
        else {
            return;
        };
        let verdict = self.task(review.id.as_str()).and_then(|it| it.progress.verdict);
        match (verdict, review.progress.summary.clone()) {
            (Some(ReviewVerdict::Approve), _) => {
                let stage = LandingStage::Queued;
                self.enqueue(&owner, Landing { stage, is_approved: true, ..landing })
            }
            (Some(ReviewVerdict::RequestChanges), Some(findings)) => {
                self.turn_down(&owner, findings, None)
            }
            _ => {
                let why = format!("its review, {}, is {status} and gave no verdict", review.id);
                self.refuse_landing(&owner, Body::Text(why));
            }
        }
    }

    /// Keeps what the account, and a later run of the file, must know of a task that is being removed.
    pub(super) fn remember_item(&mut self, task: &Task) {
        let Task { definition, progress, .. } = task;
        let Some(team) = definition.team.as_ref().filter(|_| self.backlog_of(task).is_some())
        else {
            return;
        };
        let item = |entry: &BacklogEntry| CleanedItem {
            work: entry.work.clone(),
            options: entry.options.clone(),
            objective: definition.objective,
            has_landed: task.has_landed_in_backlog(),
            commit: task.backlog_commit(),
            usage: progress.usage,
        };
        self.update_backlog(team, |backlog| {
            backlog.cleaned_usage = [backlog.cleaned_usage, progress.usage].into_iter().sum();
            backlog.cleaned.extend(definition.item.iter().map(|it| (it.name.clone(), item(it))));
        });
    }

    /// A backlog counts as complete whenever nothing in it can move, however much has landed.
    pub(super) fn watch_backlogs(&mut self) {
        let has_changed = |team: &&Team| self.is_in_motion(team) == team.completed_at.is_some();
        for team in
            self.tasks.backlogs().filter(has_changed).map(|it| it.id.clone()).collect::<Vec<_>>()
        {
            let (now, mut is_at_rest) = (self.now, false);
            self.update_team(&team, |row| {
                is_at_rest = row.completed_at.is_none();
                row.completed_at = is_at_rest.then_some(now);
            });
            if is_at_rest {
                self.emit(None, EventKind::TeamCompleted { team });
            }
        }
    }

    fn is_in_motion(&self, team: &Team) -> bool {
        let is_member = |task: &&Task| task.definition.team.as_ref() == Some(&team.id);
        let is_landing = |task: &Task| match task.progress.landing().map(|it| &it.stage) {
            Some(LandingStage::Queued) => !self.is_backlog_shut(&task.agent),
            stage => matches!(stage, Some(LandingStage::InReview(_))),
        };
        team.backlog.as_ref().is_some_and(|it| it.phase == BacklogPhase::Opening)
            || self
                .head
                .queue
                .batch
                .as_ref()
                .is_some_and(|it| it.backlog.as_ref() == Some(&team.id))
            || self.tasks.open_in(&team.id).any(|task| !self.is_held_by_backlog(task))
            || self.tasks.landing().filter(is_member).any(is_landing)
    }
}
