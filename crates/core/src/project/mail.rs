//! Messages and signals. Every path that sends goes through `address` or `answer_route`.

use std::sync::Arc;

use volery_spec::{AgentId, Priority, USER, text};

use super::{Project, Refusal};
use crate::*;

impl Project {
    /// Checks a draft's recipient and priority against the roster and the communication policy.
    pub(super) fn address(&self, from: &Party, draft: &Draft) -> Result<Address, Refusal> {
        let to = self.recipient(from, draft.to.as_deref())?;
        let most_urgent = self.most_urgent(from);
        if draft.priority < most_urgent {
            return Err(Refusal::TooUrgent(most_urgent));
        }
        Ok(to)
    }

    pub(super) fn recipient(&self, from: &Party, name: Option<&str>) -> Result<Address, Refusal> {
        let coordinator = &self.spec.communication.coordinator_agent;
        let name = name.unwrap_or(coordinator.as_str());
        if self.is_restricted(from) && AgentId::from(name).base() != *coordinator {
            return Err(Refusal::OnlyCoordinator(coordinator.clone()));
        }
        let user = (*from != Party::User).then_some(USER);
        if user == Some(name) {
            Ok(Address::User)
        } else if self.is_addressable(name) {
            Ok(Address::Agent(name.into()))
        } else if let Some(channel) =
            self.spec.channels.iter().find(|channel| channel.as_str() == name)
        {
            Ok(Address::Channel(channel.clone()))
        } else {
            let mut valid = self.spec.roster();
            valid.extend(user.map(String::from));
            valid.extend(self.spec.channels.iter().map(ToString::to_string));
            // Models often address a colleague by display name.
            let named = self.spec.members().find(|member| member.display_name() == name);
            let nearest = named.as_ref().map(|member| member.id.as_str());
            let nearest = nearest
                .or_else(|| text::nearest(name, valid.iter().map(String::as_str)))
                .map(String::from);
            Err(Refusal::UnknownRecipient { name: text::one_line(name, 80), nearest, valid })
        }
    }

    /// A sub-agent is not: it could be gone before it read the message.
    pub(super) fn is_addressable(&self, name: &str) -> bool {
        let is_chat =
            || self.agents.get(name).is_some_and(|agent| matches!(agent.role, Role::Chat { .. }));
        self.spec.member(name).is_some_and(|member| member.id.as_str() == name || is_chat())
    }

    pub(super) fn most_urgent(&self, from: &Party) -> Priority {
        if self.is_restricted(from) {
            self.spec.communication.non_coordinator_max_priority
        } else {
            Priority::P0
        }
    }

    /// Where an agent's automatic answer to `waker` may go.
    pub(super) fn answer_route(&self, from: &Party, waker: &Address) -> Address {
        let is_coordinator = matches!(waker, Address::Agent(id) if id.base() == self.spec.communication.coordinator_agent);
        if self.is_restricted(from) && !is_coordinator {
            Address::Agent(self.spec.communication.coordinator_agent.clone())
        } else {
            waker.clone()
        }
    }

    fn is_restricted(&self, from: &Party) -> bool {
        matches!(from, Party::Agent(id) if self.spec.communication.restricts(id))
    }

    pub(super) fn post_from_user(&mut self, to: Address, draft: &Draft) {
        // A word from the user is progress, which lifts a loop guard but not a budget.
        let readers = match &to {
            Address::Agent(id) => vec![id.clone()],
            Address::User | Address::Channel(_) => self.active_agents(),
        };
        for id in readers {
            self.release(&id, Limit::is_guard);
        }
        self.post(
            Party::User,
            to,
            draft.priority,
            MessageKind::Message,
            Body::Stored(draft.body),
            0,
        );
    }

    /// Records a message, and signals each agent that it is for.
    pub(super) fn post(
        &mut self,
        from: Party,
        to: Address,
        priority: Priority,
        kind: MessageKind,
        body: Body,
        hops: u32,
    ) -> MessageId {
        let id = self.head.last_ids.message.issue();
        let (sender, waker) = match &from {
            Party::User => (None, Some(Address::User)),
            Party::Agent(agent) => (Some(agent.clone()), Some(Address::Agent(agent.clone()))),
            Party::Monitor(_) | Party::Schedule(_) => (None, None),
        };
        let cause = match &from {
            Party::Schedule(sender) => sender.cause(id, &to),
            _ => Cause::Message { id, waker: waker.filter(|_| kind == MessageKind::Message) },
        };
        let message = Message { id, from, to: to.clone(), priority, kind, body };
        self.emit(sender.as_ref(), EventKind::MessageCreated(message));
        match to {
            Address::User => {}
            Address::Agent(agent) => self.signal(&agent, priority, cause, hops),
            Address::Channel(_) => {
                for member in Arc::clone(&self.spec)
                    .members()
                    .filter(|member| Some(&member.id) != sender.as_ref())
                {
                    self.signal(&member.id, priority, cause.clone(), hops);
                }
            }
        }
        id
    }

    pub(super) fn signal(&mut self, agent: &AgentId, priority: Priority, cause: Cause, hops: u32) {
        let signal = Signal { id: self.head.last_ids.signal.issue(), priority, cause, hops };
        self.emit(Some(agent), EventKind::SignalCreated(signal.clone()));
        self.inboxes.push(agent, signal);
        self.touched.insert(agent.clone());
    }
}
