//! Chats: instances of an agent, each with its own conversation, that talk to the user.

use volery_spec::{AgentId, Priority};

use super::{AgentGroup, Project, Refusal};
use crate::{
    Address, Agent, Cancellation, Cause, EventKind, Party, Post, Role, Status, Timer, TimerPurpose,
    UnroutedMessage,
};

impl Project {
    pub(super) fn open_chat(&mut self, agent: Option<&str>) -> Result<(), Refusal> {
        if self.spec.agents.is_empty() {
            return Err(Refusal::NoAgents);
        }
        let base = match self.recipient(&Party::User, agent) {
            Ok(Address::Agent(id)) => id.base(),
            _ if let Some((id, _)) = agent.and_then(|id| self.spec.standby.get_key_value(id)) => {
                id.clone()
            }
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
        self.new_chat(&base, None);
        Ok(())
    }

    pub(super) fn new_chat(&mut self, base: &AgentId, post: Option<Post>) -> AgentId {
        let role =
            Role::Chat { grants: Vec::new(), is_parked: false, opened_by: post.map(Box::new) };
        let id = self.new_instance(base, role);
        self.emit(Some(&id), EventKind::ChatOpened);
        id
    }

    pub(super) fn new_instance(&mut self, base: &AgentId, role: Role) -> AgentId {
        self.head.last_ids.instance += 1;
        let id = base.instance(self.head.last_ids.instance);
        self.put_agent(id.clone(), Agent { role, since: self.now, ..Agent::default() });
        id
    }

    pub(super) fn converse(&mut self, message: &UnroutedMessage) -> Result<(), Refusal> {
        let to = self.address(&Party::User, message)?;
        if let Address::Agent(id) = &to {
            self.unblock_chat(id);
            self.tell_notes(id, message.priority.max(Priority::P1));
        }
        self.post_from_user(to, message);
        Ok(())
    }

    pub(super) fn resume_chat(&mut self, id: &AgentId) -> Result<(), Refusal> {
        self.recipient(&Party::User, Some(id.as_str()))?;
        self.unblock_chat(id);
        Ok(())
    }

    /// Lets one chat go on. An agent team that has reported, or was stopped or paused, stays that
    /// way.
    fn unblock_chat(&mut self, id: &AgentId) {
        self.set_parked(id, false);
        if self.head.status == Status::Initialized {
            return self.set_running();
        }
        self.head.only_tasks = false;
        // The budget is shared. If it is still used up, the next request finds that out again.
        if self.head.limit.take().is_some() {
            self.head.resumes_at = None;
            self.touched.extend(self.active_agents());
            if self.is_live(AgentGroup::Configured) {
                self.emit(None, EventKind::Resumed);
            }
        }
        for own in self.subagents_of(id).chain([id]).cloned().collect::<Vec<_>>() {
            self.release(&own, |_| true);
        }
    }

    /// Ends every chat's turn, and keeps its inbox from starting another. Returns whether any had one.
    pub(super) fn stop_chats(&mut self) -> bool {
        if self.active_on(AgentGroup::Chats).is_empty() && !self.run_states.a_chat_has_work() {
            return false;
        }
        self.cancel_all(AgentGroup::Chats, Cancellation::Stopped);
        self.park_chats();
        true
    }

    pub(super) fn has_chats_under_way(&self) -> bool {
        let is_retry = |it: &Timer| {
            it.purpose == TimerPurpose::Retry && self.group_of(&it.agent) == AgentGroup::Chats
        };
        self.may_start(AgentGroup::Chats)
            && (self.run_states.a_chat_has_work() || self.timers.all().any(is_retry))
    }

    /// Parks every chat that is in mid-turn. Nobody is watching them, so the next host must not run
    /// them unasked.
    pub(super) fn park_chats(&mut self) {
        let is_busy = |id: &&AgentId| self.is_in_mid_turn(id);
        for id in self.agents.keys().filter(is_busy).cloned().collect::<Vec<_>>() {
            self.set_parked(&id, true);
        }
    }

    pub fn is_in_mid_turn(&self, id: &AgentId) -> bool {
        self.agents.get(id).and_then(Agent::activation).is_some() || self.inbox(id).next().is_some()
    }

    /// Whether the agent is a parked chat, or a sub-agent of one.
    pub fn is_parked(&self, agent: &Agent) -> bool {
        let top = self.top_of(agent);
        top.is_some_and(|top| matches!(top.role, Role::Chat { is_parked: true, .. }))
    }

    /// Does nothing if the agent is not a chat.
    pub(super) fn set_parked(&mut self, id: &AgentId, to: bool) {
        match self.agents.get_mut(id) {
            Some(Agent { role: Role::Chat { is_parked, .. }, .. }) if *is_parked != to => {
                *is_parked = to
            }
            _ => return,
        }
        self.unsaved_agents.insert(id.clone());
        let below: Vec<AgentId> = self.subagents_of(id).cloned().collect();
        below.iter().chain([id]).for_each(|id| self.update_run_state(id));
    }

    pub(super) fn interrupt(&mut self, id: &AgentId) -> Result<(), Refusal> {
        let mut running = self.check_out(id).ok_or(Refusal::Stale)?;
        running.agent.requesters.clear();
        running.cancel(Cancellation::Interrupted);
        Ok(())
    }

    pub(super) fn compact(&mut self, id: &AgentId) -> Result<(), Refusal> {
        self.recipient(&Party::User, Some(id.as_str()))?;
        if self.agents.get(id).and_then(Agent::activation).is_some() {
            return Err(Refusal::Busy(id.clone()));
        }
        if self.coding_for(id, None).is_some() {
            return Err(Refusal::Invalid("a coding CLI summarises its own conversation".into()));
        }
        self.unblock_chat(id);
        self.signal(id, Priority::P1, Cause::Compact, self.provenance_of(id).route.into());
        Ok(())
    }
}
