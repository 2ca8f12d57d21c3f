//! Messages and signals. Every path that sends goes through `address` or `answer_route`.

use std::sync::Arc;

use volery_spec::{AgentId, Priority, USER, text};

use super::{Project, Refusal};
use crate::{
    Address, Agent, Body, Cancellation, Cause, EventKind, Limit, Message, MessageId, MessageKind,
    Party, Phase, Role, Route, Signal, UnroutedMessage,
};

/// What a message or a signal inherits from the work that made it.
#[derive(Debug, Clone, Default)]
pub(super) struct Provenance {
    pub hops: u32,
    pub route: Route,
}

impl From<Route> for Provenance {
    fn from(route: Route) -> Self {
        Self { hops: 0, route }
    }
}

impl Agent {
    pub(super) fn provenance(&self) -> Provenance {
        Provenance { hops: self.hops, route: self.route.clone() }
    }
}

impl Project {
    pub(super) fn provenance_of(&self, id: &AgentId) -> Provenance {
        self.agents.get(id).map(Agent::provenance).unwrap_or_default()
    }

    /// Checks a message's recipient and priority against the roster and the communication policy.
    pub(super) fn address(
        &self,
        from: &Party,
        message: &UnroutedMessage,
    ) -> Result<Address, Refusal> {
        let to = self.recipient(from, message.to.as_deref())?;
        let most_urgent = self.most_urgent(from);
        if message.priority < most_urgent {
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
        let is_kept_apart = || self.agents.get(name).and_then(Agent::platform_chat).is_some();
        let user = (*from != Party::User).then_some(USER);
        if user.is_some() && (name == USER || self.spec.is_alias_of_user(name)) {
            Ok(Address::User)
        } else if self.is_addressable(name) && (*from == Party::User || !is_kept_apart()) {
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

    /// Whether messages can be sent to this name. A sub-agent cannot get any, because it could be
    /// gone before it read them.
    pub(super) fn is_addressable(&self, name: &str) -> bool {
        let is_chat =
            || self.agents.get(name).is_some_and(|agent| matches!(agent.role, Role::Chat { .. }));
        let is_member = |id: &AgentId| id.as_str() == name && self.spec.is_on_team(name);
        self.spec.member(name).is_some_and(|member| is_member(&member.id) || is_chat())
    }

    pub(super) fn most_urgent(&self, from: &Party) -> Priority {
        if self.is_restricted(from) {
            self.spec.communication.non_coordinator_max_priority
        } else {
            Priority::P0
        }
    }

    /// Where an agent's automatic answer to `requester` may go.
    pub(super) fn answer_route(&self, from: &Party, requester: &Address) -> Address {
        let is_coordinator = matches!(requester, Address::Agent(id) if id.base() == self.spec.communication.coordinator_agent);
        if self.is_restricted(from) && !is_coordinator {
            Address::Agent(self.spec.communication.coordinator_agent.clone())
        } else {
            requester.clone()
        }
    }

    fn is_restricted(&self, from: &Party) -> bool {
        matches!(from, Party::Agent(id) if self.spec.communication.restricts(id))
    }

    pub(super) fn post_from_user(&mut self, to: Address, message: &UnroutedMessage) {
        self.post_from_person(Party::User, to, message, Route::Local);
    }

    pub(super) fn post_from_person(
        &mut self,
        from: Party,
        to: Address,
        message: &UnroutedMessage,
        route: Route,
    ) {
        if !matches!(&to, Address::Agent(id) if id.is_instance()) {
            self.unblock_report();
        }
        // A message from the user counts as progress. It lifts a loop guard, but not a budget
        // limit.
        let readers = match &to {
            Address::Agent(id) => vec![id.clone()],
            Address::User | Address::Channel(_) => self.active_agents(),
        };
        for id in readers {
            let phase = self.agents.get(&id).and_then(Agent::activation).map(|open| &open.phase);
            let is_held = matches!(phase, Some(Phase::Held(limit)) if limit.is_guard());
            if !is_held || self.provenance_of(&id).route.fits(&route) {
                self.release(&id, Limit::is_guard);
            } else if let Some(running) = self.check_out(&id) {
                // The message is from another conversation, so it cannot join the held activation.
                // That may never end, so it is cancelled.
                let displaced = running.agent.route.clone();
                running.cancel(Cancellation::Displaced);
                self.tell_of_displacement(&id, &displaced);
            }
        }
        let body = Body::Stored(message.body);
        self.post(from, to, message.priority, MessageKind::Message, body, route.into());
    }

    /// Records a message, and signals each agent that it is for.
    pub(super) fn post(
        &mut self,
        from: Party,
        to: Address,
        priority: Priority,
        kind: MessageKind,
        body: Body,
        provenance: Provenance,
    ) -> MessageId {
        let id = self.head.last_ids.message.issue();
        let (sender, requester) = match &from {
            Party::User | Party::Guest(_) => (None, Some(Address::User)),
            Party::Agent(agent) => (Some(agent.clone()), Some(Address::Agent(agent.clone()))),
            Party::Monitor(_) | Party::Schedule(_) => (None, None),
        };
        let cause = match &from {
            Party::Schedule(sender) => sender.cause(id, &to),
            _ if let Some(news) = self.task_news(id, &from, &to) => news,
            _ => {
                Cause::Message { id, requester: requester.filter(|_| kind == MessageKind::Message) }
            }
        };
        let route = provenance.route.clone();
        let message = Message { id, from, to: to.clone(), priority, kind, body, route };
        self.emit(sender.as_ref(), EventKind::MessageCreated(message));
        match to {
            Address::User => {}
            Address::Agent(agent) => self.signal(&agent, priority, cause, provenance),
            Address::Channel(_) => {
                for member in Arc::clone(&self.spec)
                    .members()
                    .filter(|member| Some(&member.id) != sender.as_ref())
                {
                    self.signal(&member.id, priority, cause.clone(), provenance.clone());
                }
            }
        }
        id
    }

    pub(super) fn signal(
        &mut self,
        agent: &AgentId,
        priority: Priority,
        cause: Cause,
        provenance: Provenance,
    ) {
        let is_private = match self.agents.get(agent).map(|it| &it.role) {
            Some(Role::Chat { opened_by, .. }) => {
                opened_by.is_none() || provenance.route.post().is_none()
            }
            _ => false,
        };
        let (hops, route) =
            (provenance.hops, if is_private { Route::Private } else { provenance.route });
        let id = self.head.last_ids.signal.issue();
        let signal = Signal { id, priority, cause, hops, route };
        self.emit(Some(agent), EventKind::SignalCreated(signal.clone()));
        self.inboxes.push(agent, signal);
        self.touched.insert(agent.clone());
    }
}
