//! The calls with which a coding CLI sends, waits, submits, plans and schedules.
//! They never ask for approval.

use volery_spec::{AgentId, Tool};

use super::activation::RunningAgent;
use super::{Project, Refusal};
use crate::{CoderState, Finish, Intent};

impl Project {
    pub(super) fn coder_acts(&mut self, id: &AgentId, intent: &Intent) -> Result<(), Refusal> {
        let (request, _) = self.turn_of(id).ok_or(Refusal::NotNow("your turn is over".into()))?;
        let mut running = self.in_turn(id, request)?;
        let done = running.permitted(intent).map_err(|why| Refusal::Forbidden(why.into())).and_then(|(tool, asks)| match intent {
            Intent::Agenda(_) if asks.is_some() => Err(Refusal::Forbidden(format!(
                "`{tool}` needs approval in this project, and a coding CLI's call of it cannot wait for that"
            ))),
            Intent::Agenda(op) => running.agenda_op(op).map(|it| running.project.decision.answer = Some(it)),
            Intent::Send(message) => running.send(message).map(drop),
            Intent::Wait { notify } => running.wait(notify.clone()).map(drop),
            Intent::Submit { .. } => running.may_submit(),
            _ => Err(Refusal::Invalid("a coding CLI has no such tool".into())),
        });
        if done.is_err() {
            running.put_back_unchanged();
            return done;
        }
        running.activation.useful |= !matches!(intent, Intent::Agenda(_));
        match (intent, &mut running.activation.coding) {
            (Intent::Submit { report }, _) => {
                running.project.claim_report(id, *report);
                running.abort();
                running.complete(Finish::Submitted);
            }
            (Intent::Wait { .. }, Some(coding)) => {
                coding.has_waited = true;
                running.check_in();
            }
            _ => running.check_in(),
        }
        Ok(())
    }

    /// A script cannot end the activation that runs it, or wait for an approval.
    pub(super) fn script_acts(&mut self, id: &AgentId, intent: &Intent) -> Result<(), Refusal> {
        let mut running = self.check_out(id).ok_or(Refusal::Stale)?;
        let permitted = running.permitted(intent).map_err(|why| Refusal::Forbidden(why.into()));
        let done = permitted.and_then(|(tool, asks)| match intent {
            _ if asks.is_some() => Err(Refusal::Forbidden(format!(
                "`{tool}` needs approval in this project, and a script cannot wait for that"
            ))),
            Intent::Send(message) => running.send(message).map(drop),
            Intent::Agenda(op) => {
                running.agenda_op(op).map(|it| running.project.decision.answer = Some(it))
            }
            _ => Err(Refusal::Forbidden(format!("a script cannot call `{tool}`"))),
        });
        if done.is_ok() {
            running.activation.useful |= matches!(intent, Intent::Send(_));
            running.check_in();
        } else {
            running.put_back_unchanged();
        }
        done
    }
}

impl RunningAgent<'_> {
    fn may_submit(&self) -> Result<(), Refusal> {
        let mut unacked = self.activation.coding.iter().flat_map(CoderState::unacked);
        if unacked.any(|signal| signal.cause.users_message().is_some()) {
            return Err(Refusal::NotNow("not submitted, because the user has just sent you a message. If it does not arrive with this, end your turn. Read it, then submit again".into()));
        }
        self.may_end(&Tool::Submit.into()).map_err(|why| Refusal::NotNow(why.into()))
    }
}
