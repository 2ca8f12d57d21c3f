//! The messages and signals of custom toolpacks.

use volery_spec::{AgentId, Priority, USER};

use super::mail::Provenance;
use super::{AgentGroup, Project, Refusal};
use crate::{
    Address, Body, Cause, EventKind, MessageKind, PackAction, PackRequest, PackSignal, PackTrigger,
    Party, Route, Timer, TimerPurpose,
};

/// With this many signals waiting for it, an agent takes no more from a pack.
const MAX_WAITING: usize = 1_000;

impl Project {
    /// Scheduler hooks run only while the configured agents may.
    pub fn runs_pack_hooks(&self) -> bool {
        self.may_start(AgentGroup::Configured)
    }

    /// The agent's signals that are not due yet.
    pub fn delayed_signals(&self, id: &AgentId) -> impl Iterator<Item = &Timer> {
        self.timers.of(id).filter(|timer| matches!(timer.purpose, TimerPurpose::Signal { .. }))
    }

    pub(super) fn pack_acts(&mut self, request: &PackRequest) -> Result<(), Refusal> {
        let caller = match &request.trigger {
            PackTrigger::Call { agent, call } if self.is_running(agent, *call) => Some(agent),
            PackTrigger::Call { .. } => return Err(Refusal::NotNow("the call is over".into())),
            PackTrigger::Entry | PackTrigger::Hook => None,
        };
        let bound =
            caller.map_or(Party::Monitor(request.pack.clone()), |id| Party::Agent(id.clone()));
        let most_urgent = self.most_urgent(&bound);
        let priority = request.priority.unwrap_or(Priority::P2.max(most_urgent));
        let to = match (request.to.as_deref(), caller) {
            (None, _) => None,
            (Some(name), Some(own)) if name == own.as_str() && self.is_addressable(name) => {
                Some(Address::Agent(own.clone()))
            }
            (name, _) => {
                let row = caller.and_then(|id| self.agents.get(id));
                row.map_or(Ok(()), |it| self.keep_within_chat(it, name))
                    .map_err(|why| Refusal::Forbidden(why.into()))?;
                Some(self.recipient(&bound, name)?)
            }
        };
        let readers = match &to {
            Some(Address::Agent(id)) => vec![id.clone()],
            Some(Address::Channel(_)) => {
                self.spec.members().map(|it| it.id).filter(|id| Some(id) != caller).collect()
            }
            Some(Address::User) | None => Vec::new(),
        };
        if to.is_some() && priority < most_urgent {
            return Err(Refusal::TooUrgent(most_urgent));
        }
        self.has_room(&readers)?;

        let hops = self.pack_hops(&request.trigger, &readers);
        let route = match &request.trigger {
            PackTrigger::Call { agent, .. } => self.provenance_of(agent).route,
            PackTrigger::Hook => Route::Unprompted,
            PackTrigger::Entry => Route::Local,
        };
        let is_useful = match (&request.action, to) {
            (PackAction::Message { .. }, None) => {
                return Err(Refusal::Invalid("a message needs a recipient or a channel".into()));
            }
            (PackAction::Message { sender }, Some(to)) => {
                let from = self.pack_sender(&request.pack, sender.as_deref(), caller);
                let (body, provenance) = (Body::Stored(request.text), Provenance { hops, route });
                self.post(from, to, priority, MessageKind::Message, body, provenance);
                true
            }
            (PackAction::Signal { kind, not_before, is_useful }, to) => {
                let (pack, kind, source) = (request.pack.clone(), kind.clone(), caller.cloned());
                let signal = Box::new(PackSignal { pack, kind, source, payload: request.text });
                self.emit(caller, EventKind::PackSignalled { signal: *signal.clone(), to });
                for (reader, signal) in readers.iter().zip(std::iter::repeat(signal)) {
                    let route = route.clone();
                    match not_before.filter(|due| *due > self.now) {
                        Some(due) => self.set_timer(
                            reader,
                            due,
                            TimerPurpose::Signal { signal, priority, hops, route },
                        ),
                        None => self.signal(
                            reader,
                            priority,
                            Cause::Pack(signal),
                            Provenance { hops, route },
                        ),
                    }
                }
                *is_useful
            }
        };
        if let Some(mut running) = caller.and_then(|id| self.check_out(id)) {
            running.activation.useful |= is_useful;
            running.check_in();
        }
        Ok(())
    }

    fn has_room(&self, readers: &[AgentId]) -> Result<(), Refusal> {
        let waiting = |id| self.inbox(id).count() + self.delayed_signals(id).count();
        match readers.iter().find(|id| waiting(id) >= MAX_WAITING) {
            Some(id) => {
                Err(Refusal::NotNow(format!("{MAX_WAITING} signals wait for `{id}` already")))
            }
            None => Ok(()),
        }
    }

    /// A hook's signal does not count as progress. Otherwise a hook that keeps waking a stuck agent
    /// would never be stopped.
    fn pack_hops(&self, trigger: &PackTrigger, readers: &[AgentId]) -> u32 {
        let hops = |id| self.agent_hops(id);
        match trigger {
            PackTrigger::Call { agent, .. } => hops(agent),
            PackTrigger::Hook => readers.iter().map(hops).min().unwrap_or(0),
            PackTrigger::Entry => 0,
        }
    }

    /// A pack sends as the agent that called it, or under its own name. That name has a colon,
    /// which no agent's id has.
    fn pack_sender(&self, pack: &str, wanted: Option<&str>, caller: Option<&AgentId>) -> Party {
        let is_wanted = |id: &&AgentId| wanted.is_none_or(|name| name == id.as_str());
        if let Some(id) = caller.filter(is_wanted).filter(|id| self.is_addressable(id.as_str())) {
            return Party::Agent(id.clone());
        }
        let is_plain = |name: &&str| {
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let is_free = |name: &&str| {
            *name != pack && !name.eq_ignore_ascii_case(USER) && self.spec.member(name).is_none()
        };
        Party::Monitor(match wanted.filter(is_plain).filter(is_free) {
            Some(label) => format!("toolpack:{pack}/{label}"),
            None => format!("toolpack:{pack}"),
        })
    }
}
