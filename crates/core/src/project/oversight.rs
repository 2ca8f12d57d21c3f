//! The hierarchy of tasks: who may submit and control a task, and who is told when it ends.

use std::collections::BTreeSet;

use volery_spec::{Position, Priority, TaskId};

use super::mail::Provenance;
use super::{Project, Refusal};
use crate::{Address, Body, MessageKind, Party, Task};

/// How many levels of tasks agents may submit below one of the user's.
const MAX_LEVELS: usize = 3;

impl Project {
    /// The task that submitted it, and so on upwards.
    pub(super) fn lineage<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let parent = |task: &&'a Task| self.task(task.parent.as_ref()?.as_str());
        std::iter::successors(Some(task), parent).skip(1)
    }

    /// The user's task that it stems from, which may be itself.
    pub(super) fn top_task<'a>(&'a self, task: &'a Task) -> &'a Task {
        self.lineage(task).last().unwrap_or(task)
    }

    /// The tasks below this one, at any depth, that have not ended for good. A parent comes before
    /// its children.
    pub(super) fn unfinished_below(&self, task: &Task) -> Vec<&Task> {
        let mut below = Vec::new();
        for child in self.tasks.children_of(&task.id) {
            below.extend((!child.progress.status.is_final()).then_some(child));
            below.extend(self.unfinished_below(child));
        }
        below
    }

    /// Whether `asker` may control `task`. A task controls those below it, and a coordinator
    /// controls the rest of its team.
    pub fn is_over(&self, asker: &Task, task: &Task) -> bool {
        let leads = asker.holds(Position::Coordinator)
            && asker.definition.team == task.definition.team
            && !task.holds(Position::Coordinator);
        leads || self.lineage(task).any(|above| above.id == asker.id)
    }

    pub(super) fn controlled(&self, by: Option<&Task>, id: &TaskId) -> Result<Task, Refusal> {
        match (by, self.known_task(id)?) {
            (Some(asker), task) if !self.is_over(asker, task) => Err(Refusal::Forbidden(format!(
                "{id} is neither a task that you submitted nor one that you coordinate"
            ))),
            (_, task) => Ok(task.clone()),
        }
    }

    pub(super) fn may_delegate(&self, asker: &Task) -> Result<(), Refusal> {
        let max = self.spec.limits.max_subagents;
        Err(Refusal::Forbidden(if !asker.definition.may_delegate {
            "only a coordinator may start tasks; do the work yourself, or ask for help".into()
        } else if asker.progress.claim.is_some() {
            "you have reported already; end your turn".into()
        } else if self.lineage(asker).count() >= MAX_LEVELS {
            format!("tasks may be only {MAX_LEVELS} deep; do the work yourself")
        } else if max != 0 && self.top_task(asker).progress.delegated >= max {
            format!("{max} tasks have been started for this work (limits.max_subagents)")
        } else {
            return Ok(());
        }))
    }

    /// Whether `source` cannot end before a task that is yet to be submitted, however indirectly.
    pub(super) fn would_wait_for(&self, source: &Task, new: &Task) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![source]);
        while let Some(task) = next.pop() {
            if task.progress.status.is_final() || !seen.insert(&task.id) {
                continue;
            }
            if self.is_over(task, new) {
                return true;
            }
            next.extend(self.awaited_by(task));
            next.extend(self.tasks.open().filter(|other| self.is_over(task, other)));
        }
        false
    }

    /// The live tasks whose end this task will be told of.
    pub(super) fn at_work_under<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let open = self.tasks.open().take_while(|_| task.definition.may_delegate);
        open.filter(|other| other.progress.status.is_live() && self.is_over(task, other))
            .filter(|other| self.overseer(other).is_some_and(|overseer| overseer.id == task.id))
    }

    /// The task that submitted it, or else its team's coordinator, while that can still act.
    pub(super) fn overseer(&self, task: &Task) -> Option<&Task> {
        let can_act = |other: &&Task| other.id != task.id && !other.progress.status.is_final();
        let parent = task.parent.as_ref().and_then(|id| self.task(id.as_str())).filter(can_act);
        parent.or_else(|| self.coordinator_of(task.definition.team.as_ref()?).filter(can_act))
    }

    pub(super) fn tell_overseer(&mut self, task: &Task, kind: MessageKind, body: Body) {
        let Some(to) = self.overseer(task).map(|overseer| overseer.agent.clone()) else { return };
        let task_has_ended = match kind {
            MessageKind::TaskEnded(status) => status.is_final(),
            other => matches!(other, MessageKind::Reviewed(_)),
        };
        // A task's end counts as progress. Questions and answers do not, since they can go on for
        // ever.
        let hops = if task_has_ended { 0 } else { self.agent_hops(&task.agent) };
        let from = Party::Agent(task.agent.clone());
        self.post(
            from,
            Address::Agent(to),
            Priority::P2,
            kind,
            body,
            Provenance { hops, ..self.provenance_of(&task.agent) },
        );
    }
}
