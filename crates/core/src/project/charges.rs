//! Reserves and books spend that is not an agent's own model request, or that arrives after one.

use volery_spec::{AgentId, USER};

use super::{Project, Refusal};
use crate::{Amount, Charge, ChargeOp, EventKind, Usage};

impl Project {
    pub(super) fn charge_op(&mut self, op: &ChargeOp) -> Result<(), Refusal> {
        match op.clone() {
            ChargeOp::Reserve { id, agent, model, max } => {
                let row = agent.as_ref().map(|id| self.agents.get(id).ok_or(Refusal::Stale));
                let top = row.transpose()?.and_then(|row| row.ancestors().first().cloned());
                if let Some(key) = self.limit_exceeded_by(agent.as_ref(), max.into()) {
                    return Err(Refusal::NotNow(format!("the next call could pass {key}")));
                }
                self.head.reservations.insert(id, Charge { agent, top, model, usage: max });
            }
            ChargeOp::Settle { id, usage } => {
                let reserved = self.head.reservations.remove(&id).ok_or(Refusal::Stale)?;
                self.charge(Charge { usage, ..reserved });
            }
            ChargeOp::Book(charges) => charges.into_iter().for_each(|charge| self.charge(charge)),
            ChargeOp::QueueCall(request) => self.queue_call(request)?,
            ChargeOp::FinishCall { id, usage, met_cap } => self.finish_call(id, usage, met_cap)?,
        }
        Ok(())
    }

    /// Books in full the reservations that nobody is left to settle.
    pub(super) fn forfeit_reservations(&mut self, is_lost: impl Fn(&Charge) -> bool) {
        let lost = self.head.reservations.extract_if(.., |_, charge| is_lost(charge));
        for (_, mut charge) in lost.collect::<Vec<_>>() {
            charge.usage.estimated = true;
            self.charge(charge);
        }
    }

    /// What is reserved for one configured agent and its instances, or with `None`, for everyone.
    pub(super) fn reserved_for_charges(&self, agent: Option<&AgentId>) -> Amount {
        let is_counted = |charge: &&Charge| {
            agent.is_none_or(|id| charge.agent.as_ref().is_some_and(|it| it.base() == id.base()))
        };
        self.head.reservations.values().filter(is_counted).map(|it| it.usage).sum::<Usage>().into()
    }

    fn charge(&mut self, Charge { agent, top, model, usage }: Charge) {
        if usage == Usage::default() {
            return;
        }
        match &agent {
            Some(id) => {
                self.count_usage(id, &model, usage);
                self.book(id, top, &model, usage);
            }
            None => {
                *self.head.user_usage.entry(model.clone()).or_default() += usage;
                self.spending.book(&USER.into(), usage.into(), self.now, self.spec.limits.window);
            }
        }
        self.emit(agent.as_ref(), EventKind::Charged { model, usage });
    }

    /// Counts usage in the agent's own row, if it still has one.
    fn count_usage(&mut self, id: &AgentId, model: &str, usage: Usage) {
        if let Some(agent) = self.agents.get_mut(id) {
            *agent.usage.entry(model.into()).or_default() += usage;
            self.unsaved_agents.insert(id.clone());
        }
    }
}
