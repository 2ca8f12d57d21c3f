//! How work enters the merge queue, and how it leaves: landed, refused, or back with its agent.

use std::collections::BTreeMap;

use volery_spec::{AgentId, TeamId};

use super::{Project, Refusal};
use crate::{
    Agent, Body, Effect, EventKind, Landing, LandingStage, MergeTarget, MessageKind, OnFailure,
    ReturnedConflict, Task, TaskStatus, Worktree,
};

impl Project {
    pub fn landing_of(&self, owner: &AgentId) -> Option<&Landing> {
        self.worktree_of(owner)?.landing.as_deref()
    }

    pub(super) fn update_tree(&mut self, owner: &AgentId, change: impl FnOnce(&mut Worktree)) {
        if let Some(mut tree) = self.worktree_of(owner).cloned() {
            change(&mut tree);
            self.put_worktree(owner, tree);
        }
    }

    pub(super) fn update_landing(&mut self, owner: &AgentId, change: impl FnOnce(&mut Landing)) {
        self.update_tree(owner, |tree| tree.landing.as_deref_mut().map_or((), change));
    }

    fn team_of(&self, owner: &AgentId) -> Option<TeamId> {
        self.task_of(owner)?.definition.team.clone()
    }

    /// The user asks for work to be merged into the checkout. `team` stands for all of its work.
    pub(super) fn merge_into_checkout(
        &mut self,
        owners: &[AgentId],
        team: Option<&TeamId>,
        runs_checks: bool,
        checked_out: &BTreeMap<AgentId, String>,
    ) -> Result<(), Refusal> {
        let mut landings = Vec::new();
        for owner in owners {
            let task = self.task_of(owner);
            let name = owner.task().unwrap_or(owner.as_str());
            let refused = |why: &str| Err(Refusal::NotNow(format!("{name} {why}")));
            let Some(tree) = self.worktree_of(owner) else { return refused("has no worktree") };
            let is_under_way = tree
                .landing
                .as_ref()
                .filter(|it| it.is_pending() || it.stage == LandingStage::Returned);
            match is_under_way.map(|it| &it.target) {
                Some(MergeTarget::Checkout) => continue,
                Some(branch) => {
                    return refused(&format!("is on its way to {branch}; wait for that"));
                }
                None if self.is_worktree_in_use(owner) => {
                    return refused("is still at work; wait for it, or cancel it");
                }
                None if task.is_some_and(Task::has_landed_in_backlog) => {
                    return refused("has landed on its backlog's branch; merge that with Git");
                }
                None => {}
            }
            let (checks, on_failure) = match (team, task) {
                (Some(team), _) => (self.checks_for_team(team), OnFailure::RefuseAll),
                (None, Some(task)) if task.progress.status == TaskStatus::Completed => {
                    (self.checks_of(task), OnFailure::Return)
                }
                (None, Some(task)) => (self.checks_of(task), OnFailure::Refuse),
                (None, None) => (self.spec.checks.clone(), OnFailure::Refuse),
            };
            let checks = if runs_checks { checks } else { Vec::new() };
            let landing = Landing::new(MergeTarget::Checkout, checks, on_failure);
            landings
                .push((owner, Landing { checked_out: checked_out.get(owner).cloned(), ..landing }));
        }
        for (owner, landing) in landings {
            self.update_task(owner, |progress| progress.send_backs = 0);
            self.enqueue(owner, landing);
        }
        Ok(())
    }

    /// Whether its owner may still write to it.
    pub fn is_worktree_in_use(&self, owner: &AgentId) -> bool {
        let shares_it = |(id, agent): (&AgentId, &Agent)| {
            id.task().is_none() && id.base() == *owner && agent.activation().is_some()
        };
        match self.task_of(owner) {
            Some(task) => task.progress.is_open(),
            None => self.agents().any(shares_it),
        }
    }

    fn checks_for_team(&self, id: &TeamId) -> Vec<String> {
        match self.team(id.as_str()).map(|team| &team.settings) {
            Some(settings) if settings.may_skip_checks => Vec::new(),
            Some(settings) if !settings.checks.is_empty() => settings.checks.clone(),
            _ => self.spec.checks.clone(),
        }
    }

    /// The members whose branches make up the team's work, newest first. A later one may have
    /// resolved a conflict between earlier ones, which it then contains.
    pub fn work_of_team(&self, team: &TeamId) -> Vec<AgentId> {
        let members = self.members_of(team).into_iter().rev();
        members.filter(|task| task.has_work_to_land()).map(|task| task.agent.clone()).collect()
    }

    pub(super) fn enqueue(&mut self, owner: &AgentId, landing: Landing) {
        let (team, target) = (self.team_of(owner), landing.target.clone());
        if landing.stage == LandingStage::Queued {
            self.emit(Some(owner), EventKind::MergeQueued { team, target });
        }
        self.update_tree(owner, |tree| tree.landing = Some(Box::new(landing)));
    }

    /// Sends the work of a task that has just ended on its way, if it has one.
    pub(super) fn land_after_end(&mut self, task: &Task, status: TaskStatus) {
        let returned = self.landing_of(&task.agent).filter(|it| it.stage == LandingStage::Returned);
        let team = task.definition.team.as_ref().and_then(|id| self.team(id.as_str()));
        let branch = team.and_then(|team| team.settings.branch.clone()).map(MergeTarget::Branch);
        let is_backlog = team.is_some_and(|team| team.backlog.is_some());
        let (returned, team) = (returned.cloned(), team.map(|team| team.id.clone()));
        match (status, returned) {
            _ if task.definition.reviews.is_some() => self.review_ended(task, status),
            (TaskStatus::Completed, earlier) if task.definition.item.is_some() => {
                self.land_item(task, earlier)
            }
            (TaskStatus::Completed, Some(landing)) => {
                self.enqueue(&task.agent, Landing { stage: LandingStage::Queued, ..landing })
            }
            (TaskStatus::Completed, None) if !is_backlog => {
                team.zip(branch).iter().for_each(|(team, to)| self.land_for_team(task, team, to))
            }
            (TaskStatus::Completed, None) | (_, None) => {}
            (_, Some(_)) => {
                let why = task.progress.summary.clone().unwrap_or(Body::Text(status.to_string()));
                self.refuse_landing(&task.agent, why);
            }
        }
    }

    /// Work that checks or a review have judged as a whole lands as a whole. Otherwise each member's
    /// lands by itself: when its coordinator completes, or with no coordinator, when it does.
    fn land_for_team(&mut self, task: &Task, team: &TeamId, target: &MergeTarget) {
        let Some(task) = self.task(task.id.as_str()).cloned() else { return };
        if let Some(settings) = self.settings_led_by(&task) {
            let (checks, mut owners) = (self.checks_for_team(team), self.work_of_team(team));
            let is_whole = settings.requires_reviewer || !checks.is_empty();
            if !is_whole {
                let tasks = owners.iter().filter_map(|owner| self.task_of(owner));
                let inherited: Vec<_> =
                    tasks.flat_map(|it| self.ancestry(it)).map(|id| id.as_str()).collect();
                owners.retain(|owner| owner.task().is_none_or(|id| !inherited.contains(&id)));
            }
            owners.retain(|owner| self.landing_of(owner).is_none_or(|it| !it.is_pending()));
            let on_failure = if is_whole { OnFailure::RefuseAll } else { OnFailure::Return };
            for owner in owners {
                self.enqueue(&owner, Landing::new(target.clone(), checks.clone(), on_failure));
            }
        } else if self.coordinator_of(team).is_none() && task.has_work_to_land() {
            let landing = Landing::new(target.clone(), self.checks_of(&task), OnFailure::Return);
            self.enqueue(&task.agent, landing);
        }
    }

    pub(super) fn landed(&mut self, owner: &AgentId, commit: Option<String>) {
        let Some(target) = self.landing_of(owner).map(|it| it.target.clone()) else { return };
        self.update_landing(owner, |it| it.stage = LandingStage::Landed(commit.clone()));
        if let Some(into) = commit.as_ref().filter(|_| target == MergeTarget::Checkout) {
            self.update_tree(owner, |tree| tree.merged_into = Some(into.clone()));
        }
        self.emit(
            Some(owner),
            EventKind::MergeLanded { team: self.team_of(owner), target, commit },
        );
        if self.task_of(owner).is_some_and(Task::has_landed_in_backlog) {
            self.decision.effects.push(Effect::RemoveWorktree { agent: owner.clone() });
        }
    }

    pub(super) fn refuse_landing(&mut self, owner: &AgentId, why: Body) {
        self.update_landing(owner, |it| it.stage = LandingStage::Refused(why.clone()));
        self.emit(Some(owner), EventKind::MergeRefused { team: self.team_of(owner), why });
    }

    /// Takes work out of the queue or out of review. Returns whether it was in either. Once the
    /// target is being moved, it is too late.
    pub(super) fn withdraw_landing(&mut self, owner: &AgentId, why: &str) -> bool {
        let landing = self.landing_of(owner).filter(|it| it.is_pending());
        let Some(stage) = landing.map(|it| it.stage.clone()) else { return false };
        if !self.release_from_batch(owner) {
            return false;
        }
        self.refuse_landing(owner, Body::Text(why.into()));
        if let LandingStage::InReview(Some(review)) = stage
            && let Some(review) = self.task(review.as_str()).cloned()
            && !review.progress.status.is_final()
        {
            self.cancel_task(&review);
        }
        true
    }

    /// The task of `owner`, if its work is to go back to it.
    fn returnable(&self, owner: &AgentId) -> Option<Task> {
        let goes_back = self.landing_of(owner)?.on_failure == OnFailure::Return;
        self.task_of(owner).filter(|_| goes_back).cloned()
    }

    /// Work that is at fault goes back at the cost of a try. It gets `tip` merged in, if the fault
    /// shows only with that.
    pub(super) fn turn_down(&mut self, owner: &AgentId, why: Body, tip: Option<&str>) {
        let Some(task) = self.returnable(owner) else { return self.refuse_landing(owner, why) };
        self.update_tree(owner, |tree| tree.pending_merge = tip.map(Into::into));
        self.update_landing(owner, |it| {
            (it.stage, it.is_approved) = (LandingStage::Returned, false);
            it.contested.retain(|_| it.conflict.is_some());
        });
        self.emit(
            Some(owner),
            EventKind::MergeReturned { team: self.team_of(owner), why: why.clone() },
        );
        self.reopen(&task);
        self.send_back(&task, why);
    }

    /// A conflict is another task's doing, so it costs no try, unless the agent has undone a merge
    /// of this very tip.
    pub(super) fn return_conflict(&mut self, owner: &AgentId, conflict: ReturnedConflict) {
        let Some((tree, landing)) = self.worktree_of(owner).zip(self.landing_of(owner)) else {
            return;
        };
        let files: Vec<_> = landing.contested.iter().map(|file| format!("{file:?}")).collect();
        let (files, target) =
            (files.join(", "), landing.target.branch().unwrap_or("the user's branch"));
        let Some(task) = self.returnable(owner) else {
            let branch = &tree.branch;
            let why = format!(
                "the changes conflict in {files}; nothing was changed. Resolve it with \
                 `git merge {branch}`"
            );
            return self.refuse_landing(owner, Body::Text(why));
        };
        let why = Body::Text(format!(
            "Your work conflicts in {files} with newer commits on {target}. Those commits are now \
             merged into your worktree, with Git's conflict markers in these files. Edit each so \
             that both your change and theirs are kept, leave no marker, and report again. Volery \
             completes the merge. A binary file has their version beside it, as FILE~COMMIT: choose \
             what stays, and remove that. If a side deleted or moved a file, decide whether it stays."
        ));
        let is_repeat = landing.conflict.as_ref().is_some_and(|last| last.tip == conflict.tip);
        self.update_tree(owner, |tree| tree.pending_merge = Some(conflict.tip.clone()));
        self.update_landing(owner, |it| {
            (it.stage, it.conflict) = (LandingStage::Returned, Some(conflict))
        });
        self.emit(
            Some(owner),
            EventKind::MergeReturned { team: self.team_of(owner), why: why.clone() },
        );
        self.reopen(&task);
        match is_repeat {
            true => self.send_back(&task, why),
            false => self.send_to_task(&task, MessageKind::SentBack, why),
        }
    }
}

impl Task {
    /// Whether its branch holds a part of its team's work.
    fn has_work_to_land(&self) -> bool {
        self.progress.status == TaskStatus::Completed
            && !self.definition.changes_nothing()
            && self.progress.tree.as_ref().is_some_and(Worktree::has_commits)
    }
}
