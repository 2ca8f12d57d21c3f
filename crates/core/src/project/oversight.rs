//! The hierarchy of tasks: who may submit and control a task, and who is told when it ends.

use std::collections::BTreeSet;

use volery_spec::{AgentId, Position, Priority, TaskId};

use super::mail::Provenance;
use super::{Project, Refusal};
use crate::{Address, Body, MessageKind, Party, Route, Starter, Task};

impl Project {
    /// The task that submitted it, and so on upwards.
    pub(super) fn lineage<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let parent = |task: &&'a Task| self.task(task.parent.as_ref()?.as_str());
        std::iter::successors(Some(task), parent).skip(1)
    }

    /// The task at the top of its tree, which may be itself.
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

    pub(super) fn may_delegate(&self, asker: &AgentId) -> Result<(), Refusal> {
        let allowed = match self.task_of(asker) {
            Some(task) if !task.definition.may_delegate => {
                Err("only a coordinator may start tasks; do the work yourself, or ask for help"
                    .into())
            }
            Some(task) if task.progress.claim.is_some() => {
                Err("you have reported already; end your turn".into())
            }
            _ => self.may_branch(asker, self.agents.get(asker).ok_or(Refusal::Stale)?),
        };
        allowed.map_err(|why| Refusal::Forbidden(why.into()))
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
        let (to, priority, route) = match (self.overseer(task), &task.starter) {
            (Some(overseer), _) => {
                let route = self.provenance_of(&task.agent).route;
                (Address::Agent(overseer.agent.clone()), Priority::P2, route)
            }
            // It joins the turn of an agent that has waited for the task, which then answers once.
            (None, Some(Starter::Agent { id, route, .. })) if self.agents.contains_key(id) => {
                (Address::Agent(id.clone()), Priority::P1, route.clone())
            }
            (None, Some(Starter::Schedule(_))) => (Address::User, Priority::P3, Route::Local),
            (None, _) => return,
        };
        let task_has_ended = match kind {
            MessageKind::TaskEnded(status) => status.is_final(),
            other => matches!(other, MessageKind::Reviewed(_)),
        };
        // A task's end counts as progress. Questions and answers do not, since they can go on for
        // ever.
        let hops = if task_has_ended { 0 } else { self.agent_hops(&task.agent) };
        let from = Party::Agent(task.agent.clone());
        self.post(from, to, priority, kind, body, Provenance { hops, route });
    }
}
