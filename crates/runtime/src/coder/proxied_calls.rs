//! The model calls that confined CLIs have under way: takes each to the core, and its answer back.

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use volery_core::{ChargeOp, CoderRequest, Input};
use volery_gateway::{BudgetMessage, CallQuote, ReplyProgress};
use volery_spec::AgentId;

use crate::committer::Committer;

#[derive(Default)]
pub(crate) struct ProxiedCalls(BTreeMap<u64, ProxiedCall>);

struct ProxiedCall {
    /// Dropping it refuses the call.
    admit: Option<oneshot::Sender<u32>>,
    progress: ReplyProgress,
}

impl ProxiedCalls {
    /// A call may end after its turn, so this asks nothing of the turn.
    pub(super) fn hear(
        &mut self,
        committer: &mut Committer,
        agent: AgentId,
        message: BudgetMessage,
    ) {
        match message {
            BudgetMessage::Reserve(quote) => {
                let CallQuote { id, model, pricing, estimate, min_cap, progress, admit } = *quote;
                // A pane may still use a connection from an earlier turn.
                let Some(row) = committer.project().agent(agent.as_str()) else { return };
                let (turn, model) = (row.last_request, committer.masked(model));
                committer.note_price(&model, &pricing);
                let request = CoderRequest { id, agent, turn, model, estimate, min_cap };
                if committer.decide(Input::Charge(ChargeOp::QueueCall(request).into())).is_ok() {
                    self.0.insert(id, ProxiedCall { admit: Some(admit), progress });
                }
            }
            BudgetMessage::Finish { id, usage, met_cap } => {
                self.0.remove(&id);
                // Refused if the core has refused the call.
                let _ = committer
                    .decide(Input::Charge(ChargeOp::FinishCall { id, usage, met_cap }.into()));
            }
        }
    }

    pub fn answer(&mut self, id: u64, cap: Option<u32>) {
        let admit = self.0.get_mut(&id).and_then(|call| call.admit.take());
        if let Some((admit, cap)) = admit.zip(cap) {
            let _ = admit.send(cap);
        }
    }

    /// Books what has arrived of each, for a host that is about to end them.
    pub fn book_all(&mut self, committer: &mut Committer) {
        for (id, call) in std::mem::take(&mut self.0) {
            let op = ChargeOp::FinishCall { id, usage: call.progress.usage(), met_cap: false };
            let _ = committer.decide(Input::Charge(op.into()));
        }
    }
}
