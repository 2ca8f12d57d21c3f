//! `require_reviewer`: whether an approving verdict covers a team's latest work.
//!
//! Work on a branch is covered if the reviewer started from it. The core cannot see the checkout, so
//! where someone may have written there since the review, the host compares the files.

use std::collections::BTreeSet;

use volery_spec::{Position, TaskId, ToolError};

use super::Project;
use super::activation::RunningAgent;
use crate::{ReviewVerdict, Task, TaskProgress, TaskStatus, Timestamp};

impl Project {
    /// Returns the latest review that lets the task complete, if its team requires one. The error
    /// says what is missing.
    pub(super) fn approving_review(&self, leader: &Task) -> Result<Option<&Task>, ToolError> {
        let is_required = self.settings_led_by(leader).is_some_and(|it| it.requires_reviewer);
        let Some(team) = leader.definition.team.as_ref().filter(|_| is_required) else {
            return Ok(None);
        };
        let mut reviews = self.members_of(team);
        reviews.retain(|task| !task.progress.status.is_live());
        let with = |verdict| reviews.iter().filter(move |it| it.progress.verdict == Some(verdict));
        let objection = with(ReviewVerdict::RequestChanges).max_by_key(|it| it.progress.ended_at);
        // An approval overrides an objection only if its review started after the objection.
        let is_later = |review: &&&Task| {
            objection.is_none_or(|it| {
                review.number > it.number && review.progress.started_at >= it.progress.ended_at
            })
        };
        let approvals = || with(ReviewVerdict::Approve).filter(is_later).rev();
        if let Some(review) = approvals().find(|it| self.missed_by(it, leader).is_none()) {
            return Ok(Some(review));
        }
        let missed = approvals().find_map(|review| self.missed_by(review, leader));
        let objected =
            objection.map(|it| format!("{} requested changes, which must be made", it.id));
        Err(format!(
            "this strategy requires a review that approves the latest work (require_reviewer), and {}",
            missed.or(objected).unwrap_or("no reviewer has given a verdict".into())
        ).into())
    }

    /// Says which work the reviewer cannot have seen, if any.
    fn missed_by(&self, review: &Task, leader: &Task) -> Option<String> {
        let (id, seen) = (&review.id, self.ancestry(review));
        let mut has_checkout_work = self.may_have_written(leader, leader.created_at);
        for task in
            self.tasks().filter(|it| self.is_over(leader, it) && !it.definition.changes_nothing())
        {
            let TaskProgress { status, tree, ended_at, .. } = &task.progress;
            let is_earlier = *ended_at <= review.progress.started_at;
            let is_missed = match tree {
                _ if *status != TaskStatus::Completed => false,
                Some(tree) => {
                    let is_taken_in = tree.merged_into.is_some() && is_earlier;
                    tree.has_commits() && !is_taken_in && !seen.contains(&task.id)
                }
                None => {
                    has_checkout_work = true;
                    !is_earlier && !task.holds(Position::Finisher)
                }
            };
            if is_missed {
                return Some(format!("{id} did not start from the work of {}", task.id));
            }
        }
        (has_checkout_work && review.definition.worktree && seen.is_empty()).then(|| {
            format!("{id} had a worktree, which lacks the work in the checkout (`worktree: false`)")
        })
    }

    /// The tasks whose commits it started from, however indirectly.
    pub(super) fn ancestry<'a>(&'a self, task: &'a Task) -> BTreeSet<&'a TaskId> {
        let (mut seen, mut next) = (BTreeSet::new(), vec![task]);
        while let Some(task) = next.pop() {
            let sources = task.definition.from.iter().filter_map(|id| self.task(id.as_str()));
            next.extend(sources.filter(|source| seen.insert(&source.id)));
        }
        seen
    }

    /// Returns the review whose baseline the files must still match before the task can complete.
    /// It is `None` if no member of the team, including the reviewer, can have written to the
    /// checkout. So the user's own edits hold nothing up.
    pub fn review_to_confirm(&self, leader: &Task) -> Option<&Task> {
        if leader.progress.claim != Some(TaskStatus::Completed) {
            return None;
        }
        let review = self.approving_review(leader).ok()??;
        let worked_later = |task: &Task| {
            self.is_over(leader, task)
                && !task.definition.worktree
                && (task.id == review.id || task.progress.ended_at > review.progress.started_at)
        };
        (self.may_have_written(leader, review.created_at) || self.tasks().any(worked_later))
            .then_some(review)
    }

    /// Whether the coordinator may have changed a file since then. The calls of a pane or a
    /// `command` adapter cannot be seen, so they always may have.
    pub fn may_have_written(&self, leader: &Task, since: Timestamp) -> bool {
        leader.definition.pane.is_some()
            || self.runs_a_command(leader)
            || leader.progress.acted_at >= Some(since)
    }
}

impl RunningAgent<'_> {
    /// Records that the agent makes a call that could change a file.
    pub fn note_action(&mut self) {
        let (top, now) = (self.agent.ancestors().first().unwrap_or(&self.id), self.project.now);
        if self.project.task_of(top).is_some_and(|task| task.holds(Position::Coordinator)) {
            self.project.update_task(top, |progress| progress.acted_at = Some(now));
        }
    }
}
