//! What the events say of each task, held against its row.

use std::collections::{BTreeMap, BTreeSet};

use volery_core::*;
use volery_spec::{AgentId, Position, TaskId, TeamId};

use super::disk::Disk;

#[derive(Clone, Default)]
pub struct TaskAudit {
    /// By the task's instance.
    tasks: BTreeMap<AgentId, Story>,
    /// The top of each sub-agent's tree.
    tops: BTreeMap<AgentId, AgentId>,
    messages: BTreeMap<SignalId, MessageId>,
    completed_teams: BTreeSet<TeamId>,
    forgotten: BTreeSet<TaskId>,
}

#[derive(Clone, Default)]
struct Story {
    has_started: bool,
    end: Option<TaskStatus>,
    steers: Vec<MessageId>,
    /// Given to its activations, and acknowledged by its CLI.
    delivered: BTreeSet<MessageId>,
    heard: BTreeSet<MessageId>,
    has_passed: bool,
    usage: Usage,
}

impl TaskAudit {
    /// Returns the name of what happened, if the simulation is meant to reach it.
    pub fn event(&mut self, agent: Option<&AgentId>, kind: &EventKind) -> Option<String> {
        if let EventKind::TeamCompleted { team } = kind {
            assert!(self.completed_teams.insert(team.clone()), "a team completed twice");
            return Some("TeamCompleted".into());
        }
        let agent = agent?;
        let top = self.tops.get(agent).unwrap_or(agent).clone();
        if let EventKind::SubagentStarted { child, .. } = kind {
            self.tops.insert(child.clone(), top.clone());
        }
        top.task()?;
        let story = self.tasks.entry(top).or_default();
        story.usage += kind.usage();
        agent.task()?;
        match kind {
            EventKind::SignalCreated(signal) => {
                assert_eq!(story.end, None, "a signal for a task that has ended");
                self.messages.extend(signal.cause.message().map(|id| (signal.id, id)));
            }
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => {
                assert_eq!(story.end, None, "work for a task that has ended");
                story.delivered.extend(signals.iter().filter_map(|signal| signal.cause.message()));
            }
            EventKind::CoderStarted { .. } => assert_eq!(story.end, None, "a turn after the end"),
            EventKind::CoderAcked { signals } => {
                story.heard.extend(signals.iter().filter_map(|id| self.messages.get(id)))
            }
            EventKind::TaskStarted { .. } => {
                assert!(!story.has_started && story.end.is_none(), "a task started twice, or late");
                story.has_started = true;
            }
            EventKind::TaskSteered { message, .. } => story.steers.push(*message),
            EventKind::TaskChecked { checks, .. } => {
                story.has_passed = checks.passed;
                return Some(format!("Checked({})", checks.passed));
            }
            EventKind::TaskEnded { status, .. } => {
                assert_eq!(story.end, None, "a task ended twice");
                story.end = Some(*status).filter(|status| status.is_final());
                return Some(format!("Task{status:?}"));
            }
            EventKind::TaskForgotten { task } => {
                assert!(self.forgotten.insert(task.clone()) && story.end.is_some());
                return Some("Forgotten".into());
            }
            EventKind::TaskNotAcked { .. } => return Some("NotHeard".into()),
            EventKind::CoderCrashed { .. } => return Some("Crashed".into()),
            EventKind::CoderLimited { .. } => return Some("Limited".into()),
            EventKind::CoderRuled { .. } => return Some("Ruled".into()),
            _ => {}
        }
        None
    }

    pub fn matches(&self, disk: &Disk) {
        assert_eq!(self.tasks.len(), disk.tasks.len() + self.forgotten.len(), "a task was lost");
        for Task { agent, definition, progress, .. } in disk.tasks.values() {
            let (story, row) = (&self.tasks[agent], disk.agents.get(agent));
            assert_eq!(story.end, Some(progress.status).filter(|status| status.is_final()));
            assert_eq!(story.usage, progress.usage, "a task's spend is wrong");
            let is_active = row.and_then(Agent::activation).is_some();
            assert_eq!(row.is_some(), story.end.is_none() || is_active, "{agent} was not retired");
            if is_active && (progress.claim.is_some() || !progress.status.is_live()) {
                assert!(progress.deadline.is_some(), "{agent} may go on for ever after its report");
            }
            if progress.time_left_ms.is_some() {
                assert!(progress.deadline.is_none() && progress.status.is_live(), "two clocks");
            }
            let heard = if definition.kind.is_built_in() { &story.delivered } else { &story.heard };
            for steer in &story.steers {
                let is_on_its_way = progress.unacked.contains(steer);
                let is_settled = heard.contains(steer) || progress.undelivered.contains(steer);
                assert_ne!(is_on_its_way, is_settled, "a steer was lost or doubled");
                assert!(is_settled || story.end.is_none());
            }
            assert!(progress.undelivered.iter().all(|id| story.steers.contains(id)));
            if let Some(Team { settings, .. }) = definition.team.as_ref().map(|id| &disk.teams[id])
                && definition.position == Some(Position::Coordinator)
                && progress.status == TaskStatus::Completed
            {
                assert!(story.has_passed || settings.checks.is_empty(), "checks were skipped");
            }
        }
    }
}
