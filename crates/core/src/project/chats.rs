//! Chats: instances of an agent, each with its own conversation, that talk to the user.

use volery_spec::{AgentId, Priority};

use super::{Project, Refusal};
use crate::*;

impl Project {
    pub(super) fn open_chat(&mut self, agent: Option<&str>) -> Result<(), Refusal> {
        if self.spec.agents.is_empty() {
            return Err(Refusal::NoAgents);
        }
        let base = match self.recipient(&Party::User, agent) {
            Ok(Address::Agent(id)) => id.base(),
            other => {
                let nearest = if let Err(Refusal::UnknownRecipient { nearest, .. }) = other {
                    nearest
                } else {
                    None
                };
                return Err(Refusal::UnknownRecipient {
                    name: agent.unwrap_or_default().into(),
                    nearest,
                    valid: self.spec.roster(),
                });
            }
        };
        let id = self.new_instance(&base, Role::Chat { grants: Vec::new() });
        self.emit(Some(&id), EventKind::ChatOpened);
        Ok(())
    }

    pub(super) fn new_instance(&mut self, base: &AgentId, role: Role) -> AgentId {
        self.head.last_ids.instance += 1;
        let id = base.instance(self.head.last_ids.instance);
        self.put_agent(id.clone(), Agent { role, since: self.now, ..Agent::default() });
        id
    }

    pub(super) fn converse(&mut self, draft: &Draft) -> Result<(), Refusal> {
        let to = self.address(&Party::User, draft)?;
        self.set_running();
        self.post_from_user(to, draft);
        Ok(())
    }

    pub(super) fn interrupt(&mut self, id: &AgentId) -> Result<(), Refusal> {
        let mut work = self.check_out(id).ok_or(Refusal::Stale)?;
        work.agent.wakers.clear();
        work.cancel(Cancellation::Interrupted);
        Ok(())
    }

    pub(super) fn compact(&mut self, id: &AgentId) -> Result<(), Refusal> {
        self.recipient(&Party::User, Some(id.as_str()))?;
        if self.agents.get(id).and_then(Agent::activation).is_some() {
            return Err(Refusal::Busy(id.clone()));
        }
        self.set_running();
        self.signal(id, Priority::P1, Cause::Compact, 0);
        Ok(())
    }
}
