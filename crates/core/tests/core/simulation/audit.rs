//! What the committed events and the started effects add up to. It knows nothing of the core's state.

use std::collections::{BTreeMap, BTreeSet};

use volery_core::*;
use volery_spec::AgentId;

use super::disk::Disk;
use super::task_audit::TaskAudit;

#[derive(Clone, Default)]
pub struct Audit {
    pub pending: BTreeMap<SignalId, AgentId>,
    signals_seen: BTreeSet<SignalId>,
    pub active: BTreeMap<AgentId, ActivationId>,
    open_calls: BTreeMap<CallId, AgentId>,
    asking: BTreeMap<ApprovalId, CallId>,
    side_effects: BTreeSet<CallId>,
    children: BTreeMap<CallId, AgentId>,
    spent: Usage,
    messages_sent: u64,
    sends_confirmed: u64,
    tasks: TaskAudit,
    /// A coding CLI has reported spend, for which nothing was reserved.
    is_metered: bool,
    /// Which kinds of thing happened, to show that the simulation reaches them.
    pub seen: BTreeSet<String>,
}

impl Audit {
    pub fn commit(&mut self, input: &Input, events: &[Event]) {
        if let Input::ModelReplied { agent, reply, .. } = input {
            self.open_calls.extend(
                (0..reply.calls.len())
                    .map(|index| (CallId { reply: reply.id, index }, agent.clone())),
            );
        }
        match input {
            Input::Coder { agent, event: CoderEvent::Returned { call, .. }, .. } => {
                self.open_calls.insert(*call, agent.clone());
            }
            Input::CoderActs { intent: Intent::Send(_), .. } => self.sends_confirmed += 1,
            Input::Task { by: Some(_), op: TaskOp::Steer { .. } } => self.sends_confirmed += 1,
            Input::CoderSpent { .. } => self.is_metered = true,
            _ if events.iter().any(|it| matches!(it.kind, EventKind::CoderSpent { .. })) => {
                let is_lost = events[0].kind == EventKind::HostLost;
                self.seen.insert(if is_lost { "CallsLost" } else { "CallFinished" }.into());
            }
            _ => {}
        }
        for Event { agent, kind } in events {
            self.seen.extend(self.tasks.event(agent.as_ref(), kind));
            self.spent += kind.usage();
            if let EventKind::LimitReached { limit } = kind {
                self.seen.insert(format!("{limit:?}"));
            }
            let Some(agent) = agent else { continue };
            self.event(agent, kind);
        }
        assert_eq!(
            self.messages_sent, self.sends_confirmed,
            "a send and its result are one commit"
        );
    }

    fn event(&mut self, agent: &AgentId, kind: &EventKind) {
        let has_open_call = self.open_calls.values().any(|owner| owner == agent);
        if let Some(ended) = kind.ends() {
            assert_eq!(self.active.remove(agent), Some(ended));
            assert!(!has_open_call, "an activation ended with a call open");
        }
        match kind {
            EventKind::SignalCreated(signal) => {
                assert!(self.signals_seen.insert(signal.id));
                self.pending.insert(signal.id, agent.clone());
            }
            EventKind::SignalWithdrawn { signal } => assert!(self.pending.remove(signal).is_some()),
            EventKind::ActivationStarted { activation, signals } => {
                assert_eq!(
                    self.active.insert(agent.clone(), *activation),
                    None,
                    "two activations at once"
                );
                self.deliver(agent, signals);
            }
            EventKind::SignalsJoined { signals, .. } => {
                self.seen.insert("Joined".into());
                self.deliver(agent, signals);
            }
            EventKind::ModelRequested { .. } => {
                assert!(!has_open_call, "a request with a call open")
            }
            EventKind::MessageCreated(message) => {
                self.messages_sent += u64::from(message.kind == MessageKind::Message)
            }
            EventKind::ApprovalRequested(Approval {
                id,
                subject: Subject::Call { call, .. },
                ..
            }) => {
                assert!(self.asking.insert(*id, *call).is_none())
            }
            EventKind::SubagentStarted { call, child } => {
                assert!(
                    self.children.insert(*call, child.clone()).is_none(),
                    "a call started two sub-agents"
                );
            }
            EventKind::ApprovalAnswered { approval, .. }
            | EventKind::ApprovalWithdrawn { approval } => {
                assert!(self.asking.remove(approval).is_some(), "an approval closed twice");
            }
            EventKind::ToolCompleted { call, outcome, .. } => {
                assert!(self.open_calls.remove(call).is_some(), "two results for one call");
                if matches!(
                    outcome,
                    ToolOutcome::NotStarted | ToolOutcome::Denied(_) | ToolOutcome::Refused(_)
                ) {
                    assert!(
                        !self.side_effects.contains(call),
                        "a call that ran is said not to have"
                    );
                }
                self.sends_confirmed += u64::from(matches!(outcome, ToolOutcome::Sent(_)));
                self.seen.insert(format!("{outcome:?}").split('(').next().unwrap().into());
            }
            _ => {}
        }
    }

    fn deliver(&mut self, agent: &AgentId, signals: &[Signal]) {
        assert!(!signals.is_empty());
        for signal in signals {
            assert_eq!(
                self.pending.remove(&signal.id).as_ref(),
                Some(agent),
                "a signal delivered twice, or astray"
            );
        }
    }

    pub fn start(&mut self, effect: &Effect) {
        if let Effect::RunTool { call, facts, .. } = effect {
            assert!(self.open_calls.contains_key(call), "a call ran after its result");
            assert!(
                self.asking.values().all(|asked| asked != call),
                "a call ran before its approval"
            );
            assert!(
                facts.tool.is_read_only() || self.side_effects.insert(*call),
                "an effect was repeated"
            );
        }
    }

    pub fn matches(&self, disk: &Disk) {
        for (call, child) in &self.children {
            assert_eq!(
                disk.agents.contains_key(child),
                self.open_calls.contains_key(call),
                "an orphan, or a parent left waiting"
            );
        }
        let booked = disk
            .agents
            .iter()
            .filter(|(id, _)| !id.is_instance())
            .map(|(_, agent)| agent.total_usage());
        assert_eq!(
            booked.chain(disk.head.task_usage.values().copied()).sum::<Usage>(),
            self.spent,
            "the usage of an instance was lost"
        );
        assert_eq!(
            disk.spend.values().map(|amount| amount.usd.0).sum::<u64>(),
            self.spent.usd.0,
            "spend was lost"
        );
        assert!(
            self.is_metered
                || disk.spec.limits.usd == 0.0
                || self.spent.usd <= disk.spec.limits.usd.into(),
            "the budget was passed"
        );
        assert!(self.pending.keys().eq(disk.signals.keys()), "a signal was lost");
        for agent in self.pending.values() {
            assert!(disk.agents.contains_key(agent), "a signal outlived its agent");
        }
        for agent in disk.approvals.values().filter_map(Approval::agent) {
            assert!(self.active.contains_key(agent), "an approval outlived its activation");
        }
        self.tasks.matches(disk);
        assert!(self.asking.keys().eq(disk.approvals.keys()), "an approval was lost");
    }
}
