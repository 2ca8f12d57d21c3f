//! A model of Git and of the checks, which knows what is true of every commit.

use std::collections::BTreeMap;

use volery_core::*;
use volery_spec::AgentId;

use crate::harness::TEXT;

/// What is in one worktree.
#[derive(Clone, Default, PartialEq)]
pub struct Work {
    pub owner: Option<AgentId>,
    /// Counts the times that its task was given more to do after landing.
    pub round: u32,
    pub base: usize,
    /// It conflicts with any other such work that it has not merged.
    pub touches_changelog: bool,
    /// Two works with different sides pass alone, and fail together.
    pub side: Option<bool>,
    pub has_bug: bool,
    pub has_markers: bool,
}

#[derive(Clone)]
pub struct Repository {
    /// Each commit with its parent. The first is empty.
    commits: Vec<(usize, Work)>,
    /// By name. `None` is the checkout's branch.
    pub branches: BTreeMap<Option<String>, usize>,
    pub worktrees: BTreeMap<AgentId, Work>,
}

impl Default for Repository {
    fn default() -> Self {
        let (commits, branches) = (vec![(0, Work::default())], [(None, 0)].into());
        Self { commits, branches, worktrees: BTreeMap::new() }
    }
}

impl Repository {
    pub fn history(&self, commit: usize) -> impl Iterator<Item = (usize, &Work)> {
        let ids = std::iter::successors(Some(commit), |id| Some(self.commits[*id].0));
        ids.take_while(|id| *id != 0).map(|id| (id, &self.commits[id].1))
    }

    pub fn commit(&mut self, parent: usize, work: Work) -> usize {
        self.commits.push((parent, work));
        self.commits.len() - 1
    }

    pub fn passes(&self, commit: usize) -> bool {
        let has = |side| self.history(commit).any(|(_, it)| it.side == Some(side));
        self.history(commit).all(|(_, it)| !it.has_bug) && !(has(true) && has(false))
    }

    pub fn conflicts(&self, work: &Work, commit: usize) -> bool {
        let mut newer = self.history(commit).take_while(|(id, _)| *id != work.base);
        work.touches_changelog && newer.any(|(_, it)| it.touches_changelog)
    }

    pub fn tip(&self, target: &MergeTarget) -> usize {
        self.branches.get(&target.branch().map(String::from)).copied().unwrap_or(0)
    }

    pub fn try_merge(&mut self, batch: &MergeBatch) -> TrialMerge {
        let tip = self.tip(&batch.target);
        let (mut top, mut outcomes) = (tip, Vec::new());
        for owner in &batch.owners {
            let (work, files) = (self.worktrees[owner].clone(), vec!["CHANGES".into()]);
            let is_same = |it: &Work| (&it.owner, it.round) == (&work.owner, work.round);
            outcomes.push(match () {
                // Git could not tell this of squashed work.
                () if batch.backlog.is_none() && self.history(top).any(|(_, it)| is_same(it)) => {
                    MergeOutcome::Contained
                }
                () if self.conflicts(&work, tip) => {
                    MergeOutcome::Conflict { work: "work".into(), files }
                }
                () if self.conflicts(&work, top) => MergeOutcome::Overlap(files),
                () if work.has_markers => MergeOutcome::Markers(TEXT),
                () => {
                    top = self.commit(top, work);
                    MergeOutcome::Merged(top.to_string())
                }
            });
        }
        let is_due = top != tip || batch.owners.is_empty();
        let checks = is_due.then(|| Checks { passed: self.passes(top), output: TEXT });
        TrialMerge { tip: tip.to_string(), outcomes, checks, is_tip_broken: false }
    }

    pub fn advance(&mut self, target: &MergeTarget, from: usize, to: usize) -> MergeEvent {
        match self.tip(target) {
            tip if tip == from => {
                self.branches.insert(target.branch().map(String::from), to);
                MergeEvent::Advanced
            }
            tip if to == 0 || self.history(tip).any(|(id, _)| id == to) => MergeEvent::Advanced,
            _ => MergeEvent::Overtaken,
        }
    }
}
