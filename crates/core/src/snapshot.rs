//! The whole state as rows, and the changes to them that a commit writes. Opening a project reads
//! the rows and decides nothing.

use std::sync::Arc;

use volery_spec::{AgentId, Spec, TaskId, TeamId};

use crate::{
    Agent, Amount, Approval, ApprovalId, Head, Plan, PlanId, Schedule, ScheduleId, Signal,
    SignalId, Spend, Task, Team, Timer, TimerId, Timestamp,
};

/// The whole state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub spec: Arc<Spec>,
    pub head: Head,
    pub agents: Vec<(AgentId, Agent)>,
    pub signals: Vec<(AgentId, Signal)>,
    pub timers: Vec<Timer>,
    pub approvals: Vec<Approval>,
    pub spend: Vec<Spend>,
    pub tasks: Vec<Task>,
    pub teams: Vec<Team>,
    pub plans: Vec<Plan>,
    pub schedules: Vec<Schedule>,
}

impl Snapshot {
    /// Lists the changes that would write this state into an empty journal.
    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        let Self {
            spec: _,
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
        } = self;
        [RowChange::Head(head)]
            .into_iter()
            .chain(agents.iter().map(|(id, row)| RowChange::Agent(id, Some(row))))
            .chain(signals.iter().map(|(to, row)| RowChange::Signal(row.id, Some((to, row)))))
            .chain(timers.iter().map(|row| RowChange::Timer(row.id, Some(row))))
            .chain(approvals.iter().map(|row| RowChange::Approval(row.id, Some(row))))
            .chain(
                spend.iter().map(|row| RowChange::Spend(row.until, &row.agent, Some(row.amount))),
            )
            .chain(tasks.iter().map(|row| RowChange::Task(&row.id, Some(row))))
            .chain(teams.iter().map(|row| RowChange::Team(&row.id, Some(row))))
            .chain(plans.iter().map(|row| RowChange::Plan(row.id, Some(row))))
            .chain(schedules.iter().map(|row| RowChange::Schedule(row.id, Some(row))))
    }
}

/// A row to write, or with `None`, to delete.
#[derive(Debug, Clone, PartialEq)]
pub enum RowChange<'a> {
    Head(&'a Head),
    Agent(&'a AgentId, Option<&'a Agent>),
    Signal(SignalId, Option<(&'a AgentId, &'a Signal)>),
    Timer(TimerId, Option<&'a Timer>),
    Approval(ApprovalId, Option<&'a Approval>),
    Spend(Timestamp, &'a AgentId, Option<Amount>),
    Task(&'a TaskId, Option<&'a Task>),
    Team(&'a TeamId, Option<&'a Team>),
    Plan(PlanId, Option<&'a Plan>),
    Schedule(ScheduleId, Option<&'a Schedule>),
}
