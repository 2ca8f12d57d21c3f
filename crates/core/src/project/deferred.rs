//! Changes to other agents, which wait until no agent is checked out.

use volery_spec::AgentId;

use super::Project;
use crate::{CallId, CallState, Fingerprint, ToolOutcome, Usage};

/// A change to another agent, made once no agent is checked out.
#[derive(Debug)]
pub(super) enum DeferredOp {
    /// Gives a sub-agent's result to its parent. Only the first result for a call counts.
    Report {
        parent: AgentId,
        call: CallId,
        outcome: ToolOutcome,
    },
    Dismiss(AgentId),
    AwaitProcesses(AgentId),
    /// The agent's calls were aborted, so what they reserved is booked in full.
    Forfeit(AgentId),
    /// An activation of a task has ended. This is queued at most once for each activation.
    TaskActivationEnded {
        agent: AgentId,
        outcome: ToolOutcome,
    },
    /// The task of this instance cannot go on, for this reason.
    BlockTask {
        agent: AgentId,
        why: String,
    },
    Book {
        agent: AgentId,
        model: String,
        usage: Usage,
    },
}

impl Project {
    pub(super) fn run_deferred(&mut self) {
        while let Some(op) = self.deferred.pop_front() {
            match op {
                DeferredOp::Dismiss(child) => self.dismiss(&child),
                DeferredOp::AwaitProcesses(id) => _ = self.await_processes(&id),
                DeferredOp::Forfeit(id) => {
                    self.forfeit_reservations(|it| it.agent.as_ref() == Some(&id))
                }
                DeferredOp::TaskActivationEnded { agent, outcome } => {
                    self.task_activation_ended(&agent, outcome)
                }
                DeferredOp::BlockTask { agent, why } => self.block_task(&agent, why),
                DeferredOp::Report { parent, call, outcome } => {
                    let is_delegated = self
                        .call(&parent, call)
                        .is_some_and(|call| matches!(call.state, CallState::Delegated(_)));
                    if is_delegated && let Some(running) = self.check_out(&parent) {
                        // The core cannot compare answers, so each counts as new.
                        let fingerprint = Fingerprint(if let ToolOutcome::Done(answer) = outcome {
                            answer.0 as u32
                        } else {
                            0
                        });
                        running.tool_finished(call, outcome, fingerprint, None);
                    }
                }
                DeferredOp::Book { agent, model, usage } => {
                    self.update_task(&agent, |progress| progress.usage += usage);
                    if let Some(row) = self.agents.get_mut(&agent) {
                        *row.usage.entry(model).or_default() += usage;
                        self.unsaved_agents.insert(agent);
                    } else if !agent.is_instance() {
                        *self.head.task_usage.entry(model).or_default() += usage;
                    }
                }
            }
        }
    }
}
