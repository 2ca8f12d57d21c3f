//! The merge queue. It takes one batch at a time through two steps, each carried out by the host:
//! merge aside and run the checks, and then move the target. The second follows only from a pass.
//!
//! A batch that fails is halved until one member is to blame. Of the work that conflicts in a file,
//! one goes back at a time, because a resolution is lost as soon as another lands.

use std::collections::BTreeSet;

use volery_spec::{AgentId, NO_ROLE};

use super::{Project, Refusal};
use crate::{
    Advance, Body, Checks, Effect, EventKind, Landing, LandingStage, MergeBatch, MergeEvent,
    MergeOutcome, OnFailure, ReturnedConflict, TrialMerge,
};

const BATCH_SIZE: usize = 64;

/// The name under which the host runs the queue's work, so that it can be aborted.
pub fn merge_queue_id() -> AgentId {
    format!("{NO_ROLE}{}merge-queue", AgentId::INSTANCE).as_str().into()
}

impl Project {
    /// The work that is in review, in the queue or back with its agent, oldest first.
    pub(super) fn landings(&self) -> impl Iterator<Item = (&AgentId, &Landing)> {
        let of_agents = self.head.worktrees.iter().map(|(owner, tree)| (owner, Some(tree)));
        let of_tasks = self.tasks.landing().map(|task| (&task.agent, task.progress.tree.as_ref()));
        of_agents
            .chain(of_tasks)
            .filter_map(|(owner, tree)| Some((owner, tree?.landing.as_deref()?)))
    }

    pub fn is_merge_step(&self, step: u64) -> bool {
        self.head.queue.step == step && self.head.queue.batch.is_some()
    }

    /// Asks the host for the batch's next step, or for the one that the last host left undone.
    pub(super) fn ask_for_merge_step(&mut self) {
        if self.head.hosted && self.head.queue.batch.is_some() {
            self.head.queue.step += 1;
            self.decision.effects.push(Effect::Merge { step: self.head.queue.step });
        }
    }

    pub(super) fn start_batch(&mut self) {
        if self.head.hosted && self.head.queue.batch.is_none() {
            self.head.queue.batch = self.opening_batch().or_else(|| self.next_batch());
            self.ask_for_merge_step();
        }
    }

    fn next_batch(&self) -> Option<MergeBatch> {
        let mut taken = self.files_being_resolved();
        let mut ready: Vec<_> = self
            .landings()
            .filter(|(owner, it)| it.stage == LandingStage::Queued && !self.is_backlog_shut(owner))
            .collect();
        let suspects = &self.head.queue.suspects;
        if ready.iter().any(|(owner, _)| suspects.contains(owner)) {
            ready.retain(|(owner, _)| suspects.contains(owner));
            ready.truncate(ready.len().div_ceil(2));
        } else {
            // Work that has been resolved goes first, before anything can conflict with it again.
            ready.sort_by_key(|(_, it)| it.conflict.is_none());
            ready.retain(|(_, it)| {
                let is_free = it.contested.iter().all(|file| !taken.contains(file));
                taken.extend(it.contested.iter().filter(|_| is_free));
                is_free
            });
        }
        let &(first, lead) = ready.first()?;
        let group = |owner: &AgentId, it: &Landing| {
            let is_whole = it.on_failure == OnFailure::RefuseAll;
            let team = self.task_of(owner).and_then(|task| task.definition.team.clone());
            let team = team.filter(|_| is_whole || it.target.branch().is_some());
            let checkout = self.worktree_of(owner).map(|tree| &tree.checkout);
            (it.target.clone(), (checkout, it.checked_out.clone()), team, is_whole)
        };
        let (target, _, team, is_whole) = group(first, lead);
        ready.retain(|(owner, it)| group(owner, it) == group(first, lead));
        match is_whole {
            true => ready.reverse(),
            false => ready.truncate(BATCH_SIZE),
        }
        let mut seen = BTreeSet::new();
        let checks = ready.iter().flat_map(|(_, it)| &it.checks).filter(|it| seen.insert(*it));
        Some(MergeBatch {
            target,
            checks: checks.cloned().collect(),
            owners: ready.iter().map(|(owner, _)| (*owner).clone()).collect(),
            backlog: team
                .filter(|id| self.team(id.as_str()).is_some_and(|it| it.backlog.is_some())),
            advance: None,
        })
    }

    /// Work that waits for a person keeps nobody else waiting.
    fn files_being_resolved(&self) -> BTreeSet<&String> {
        let waits_for_person = |owner: &AgentId| {
            self.task_of(owner).is_some_and(|task| task.progress.need.is_some())
                || self.approvals().any(|it| it.agent().is_some_and(|id| self.top_id(id) == owner))
        };
        let away = self.landings().filter(|(owner, it)| {
            let is_away = matches!(it.stage, LandingStage::Returned | LandingStage::InReview(_));
            is_away && it.conflict.is_some() && !waits_for_person(owner)
        });
        away.flat_map(|(_, it)| &it.contested).collect()
    }

    /// Ends the batch if it holds this work. Returns false if its target is already being moved.
    pub(super) fn release_from_batch(&mut self, owner: &AgentId) -> bool {
        let Some(batch) = self.head.queue.batch.as_ref().filter(|it| it.owners.contains(owner))
        else {
            return true;
        };
        let can_end = batch.advance.is_none();
        if can_end {
            self.abort_batch();
        }
        can_end
    }

    pub(super) fn abort_batch(&mut self) {
        self.head.queue.batch = None;
        self.decision.effects.push(Effect::Abort { agent: merge_queue_id() });
    }

    pub(super) fn merge_event(&mut self, step: u64, event: &MergeEvent) -> Result<(), Refusal> {
        let batch = self.head.queue.batch.clone().filter(|_| self.is_merge_step(step));
        let batch = batch.ok_or(Refusal::Stale)?;
        match (event, &batch.advance) {
            (MergeEvent::Tried(trial), None) if trial.outcomes.len() == batch.owners.len() => {
                self.head.queue.batch = None;
                self.merge_tried(batch, trial);
            }
            (MergeEvent::Advanced, Some(advance)) => {
                self.head.queue.batch = None;
                self.advanced(&batch, advance);
            }
            (MergeEvent::Overtaken, Some(_)) => self.head.queue.batch = None,
            (MergeEvent::Failed(why), _) => {
                self.head.queue.batch = None;
                self.give_up(&batch, &batch.owners, Body::Text(why.clone()));
            }
            _ => return Err(Refusal::Stale),
        }
        Ok(())
    }

    /// For what no agent can mend. A backlog's work stays in the queue until the file is run again.
    fn give_up(&mut self, batch: &MergeBatch, owners: &[AgentId], why: Body) {
        match &batch.backlog {
            Some(team) => self.halt_backlog(team, why),
            None => owners.iter().for_each(|owner| self.refuse_landing(owner, why.clone())),
        }
    }

    fn merge_tried(&mut self, batch: MergeBatch, trial: &TrialMerge) {
        let is_whole = batch.owners.first().and_then(|owner| self.landing_of(owner));
        let is_whole = is_whole.is_some_and(|it| it.on_failure == OnFailure::RefuseAll);
        let mut landed = Vec::new();
        for (owner, outcome) in batch.owners.iter().zip(&trial.outcomes) {
            match outcome {
                MergeOutcome::Merged(commit) => landed.push((owner.clone(), Some(commit.clone()))),
                MergeOutcome::Contained => landed.push((owner.clone(), None)),
                _ if is_whole => return self.give_up(&batch, &batch.owners, fault(owner, outcome)),
                _ => self.left_out(owner, outcome, &trial.tip),
            }
        }
        let owners: Vec<AgentId> = landed.iter().map(|(owner, _)| owner.clone()).collect();
        let top = landed.iter().rev().find_map(|(_, commit)| commit.clone());
        let to = top.clone().unwrap_or(trial.tip.clone());
        if let Some(checks) = trial.checks {
            let (team, target) = (batch.backlog.clone(), batch.target.clone());
            let (commit, owners) = (to.clone(), owners.clone());
            self.emit(None, EventKind::MergeChecked { team, target, commit, owners, checks });
        }
        // The tip itself needs checking only when a backlog opens.
        let needs_checks = !batch.checks.is_empty() && (top.is_some() || batch.owners.is_empty());
        match trial.checks {
            _ if owners.is_empty() && !batch.owners.is_empty() => {}
            Some(Checks { passed: false, output }) => match &owners[..] {
                _ if is_whole || trial.is_tip_broken || owners.is_empty() => {
                    self.give_up(&batch, &owners, Body::Stored(output))
                }
                [only] => {
                    self.head.queue.suspects.clear();
                    self.turn_down(only, Body::Stored(output), Some(&trial.tip));
                }
                _ => self.head.queue.suspects = owners,
            },
            None if needs_checks => {
                self.give_up(&batch, &owners, Body::Text("the checks were not run".into()))
            }
            _ => {
                let advance = Some(Advance { from: trial.tip.clone(), to, landed });
                self.head.queue.batch = Some(MergeBatch { owners, advance, ..batch });
                self.ask_for_merge_step();
            }
        }
    }

    /// Work that the batch goes on without.
    fn left_out(&mut self, owner: &AgentId, outcome: &MergeOutcome, tip: &str) {
        self.head.queue.suspects.retain(|it| it != owner);
        match outcome {
            MergeOutcome::Conflict { work, files } => {
                let is_taken = files.iter().any(|it| self.files_being_resolved().contains(it));
                self.update_landing(owner, |it| it.contested.clone_from(files));
                if !is_taken {
                    let conflict = ReturnedConflict { work: work.clone(), tip: tip.into() };
                    self.return_conflict(owner, conflict);
                }
            }
            MergeOutcome::Overlap(files) => {
                self.update_landing(owner, |it| it.contested.clone_from(files))
            }
            MergeOutcome::Markers(text) => self.turn_down(owner, Body::Stored(*text), None),
            MergeOutcome::Failed(why) => self.refuse_landing(owner, Body::Text(why.clone())),
            MergeOutcome::Merged(_) | MergeOutcome::Contained => {}
        }
    }

    fn advanced(&mut self, batch: &MergeBatch, advance: &Advance) {
        self.head.queue.suspects.retain(|it| !batch.owners.contains(it));
        for (owner, commit) in &advance.landed {
            self.landed(owner, commit.clone());
        }
        batch.backlog.iter().for_each(|team| self.backlog_advanced(team, advance));
    }
}

/// Why a team's work cannot land.
fn fault(owner: &AgentId, outcome: &MergeOutcome) -> Body {
    let name = owner.task().unwrap_or(owner.as_str());
    match outcome {
        MergeOutcome::Markers(text) => Body::Stored(*text),
        MergeOutcome::Failed(why) => Body::Text(format!("{name}: {why}")),
        MergeOutcome::Conflict { files, .. } | MergeOutcome::Overlap(files) => Body::Text(format!(
            "the work of {name} conflicts in {}. `volery task merge` has each task resolve its own",
            files.join(", ")
        )),
        MergeOutcome::Merged(_) | MergeOutcome::Contained => Body::Text(String::new()),
    }
}
