//! The state tables, kept from `RowChange`s alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use volery_core::*;
use volery_spec::{AgentId, Spec, TaskId, TeamId};

#[derive(Clone, Default)]
pub struct Disk {
    pub spec: Arc<Spec>,
    pub head: Head,
    pub agents: BTreeMap<AgentId, Agent>,
    pub signals: BTreeMap<SignalId, (AgentId, Signal)>,
    pub timers: BTreeMap<TimerId, Timer>,
    pub approvals: BTreeMap<ApprovalId, Approval>,
    pub spend: BTreeMap<(Timestamp, AgentId), Amount>,
    pub tasks: BTreeMap<TaskId, Task>,
    pub teams: BTreeMap<TeamId, Team>,
    pub plans: BTreeMap<PlanId, Plan>,
    pub schedules: BTreeMap<ScheduleId, Schedule>,
}

impl Disk {
    pub fn save(&mut self, project: &mut Project) {
        fn put<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, row: Option<V>) {
            match row {
                Some(row) => table.insert(key, row),
                None => table.remove(&key),
            };
        }
        self.spec = project.spec().clone();
        for change in project.changes() {
            match change {
                RowChange::Head(head) => self.head = head.clone(),
                RowChange::Agent(id, agent) => put(&mut self.agents, id.clone(), agent.cloned()),
                RowChange::Signal(id, row) => put(
                    &mut self.signals,
                    id,
                    row.map(|(agent, signal)| (agent.clone(), signal.clone())),
                ),
                RowChange::Timer(id, row) => put(&mut self.timers, id, row.cloned()),
                RowChange::Spend(until, agent, row) => {
                    put(&mut self.spend, (until, agent.clone()), row)
                }
                RowChange::Approval(id, row) => put(&mut self.approvals, id, row.cloned()),
                RowChange::Task(id, row) => put(&mut self.tasks, id.clone(), row.cloned()),
                RowChange::Team(id, row) => put(&mut self.teams, id.clone(), row.cloned()),
                RowChange::Plan(id, row) => put(&mut self.plans, id, row.cloned()),
                RowChange::Schedule(id, row) => put(&mut self.schedules, id, row.cloned()),
            }
        }
        project.mark_saved();
    }

    pub fn open(&self) -> Project {
        let Self {
            spec,
            head,
            agents,
            signals,
            timers,
            approvals,
            spend,
            tasks,
            teams,
            plans,
            schedules,
        } = self.clone();
        Project::restore(Snapshot {
            spec,
            head,
            agents: agents.into_iter().collect(),
            signals: signals.into_values().collect(),
            timers: timers.into_values().collect(),
            approvals: approvals.into_values().collect(),
            spend: spend
                .into_iter()
                .map(|((until, agent), amount)| Spend { until, agent, amount })
                .collect(),
            tasks: tasks.into_values().collect(),
            teams: teams.into_values().collect(),
            plans: plans.into_values().collect(),
            schedules: schedules.into_values().collect(),
        })
    }
}
