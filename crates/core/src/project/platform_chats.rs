//! One chat on a platform talks to the agent team. Every other has a chat instance of its own.
//!
//! The team's agents have one history each, and share the plan and the schedules. So nothing passes
//! between them and such an instance. Otherwise what was said in one chat could be repeated in
//! another.

use volery_spec::{AgentId, PlatformSpec, Spec, ToolError, USER};

use super::{Project, Refusal};
use crate::{Agent, EventKind, Party, Post, Status};

impl Project {
    /// Whether this is the chat that talks to the agent team. If none is configured, that is the
    /// first chat to be answered. It stays so even if it leaves `allowed_chats`, since the team
    /// still remembers it.
    pub(super) fn is_team_chat(&self, chat: &str) -> bool {
        match &self.spec.team_chats()[..] {
            [] => self.is_team_chat_open() || self.answered_chats().any(|it| it == chat),
            written => written.contains(&chat),
        }
    }

    /// Whether the next chat to be answered becomes the team's.
    pub fn is_team_chat_open(&self) -> bool {
        self.spec.team_chats().is_empty() && self.answered_chats().next().is_none()
    }

    fn answered_chats(&self) -> impl Iterator<Item = &str> {
        self.head.platforms.values().filter_map(|it| Some(it.last_inbound.as_ref()?.chat.as_str()))
    }

    pub(super) fn warn_of_moved_team_chat(&mut self, old: &Spec) {
        let is_moved = old.team_chats() != self.spec.team_chats();
        let Some(chat) = self.answered_chats().find(|it| is_moved && !self.is_team_chat(it)) else {
            return;
        };
        let text = format!(
            "The team's chat has changed, but the team remembers what was said in {chat} and may \
             repeat it in the new one. `volery run --new` starts it with no history."
        );
        self.emit(None, EventKind::Notice { text });
    }

    /// Returns the instance that answers a post outside the team's chat, and creates it for the
    /// chat's first post.
    pub(super) fn instance_for(
        &mut self,
        platform: &PlatformSpec,
        post: &Post,
    ) -> Result<AgentId, Refusal> {
        self.may_send()?;
        let base = &platform.inbound.recipient;
        self.recipient(&Party::User, Some(base.as_str()))?;
        let serves_it = |(id, agent): &(&AgentId, &Agent)| {
            agent
                .platform_chat()
                .is_some_and(|it| it.platform == post.platform && it.chat == post.chat)
                && id.base() == *base
        };
        let id = match self.agents.iter().find(serves_it) {
            Some((id, _)) => id.clone(),
            None => self.new_chat(base, Some(post.clone())),
        };
        if self.agents.get(&id).and_then(Agent::activation).is_none() || self.is_started() {
            self.set_parked(&id, !self.is_started());
        }
        Ok(id)
    }

    fn is_started(&self) -> bool {
        !matches!(self.head.status, Status::Initialized | Status::Stopped)
    }

    /// Resumes the parked platform chats. Unlike a user at a terminal, the people in them have no
    /// way to ask for that.
    pub(super) fn resume_platform_chats(&mut self) {
        if self.is_started() && !self.head.is_dormant && !self.head.is_off_platforms {
            let chats = self.agents.iter().filter(|(_, agent)| agent.platform_chat().is_some());
            for id in chats.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.set_parked(&id, false);
            }
        }
    }

    /// Whether the agent serves a platform chat, or is a sub-agent of one that does.
    pub fn serves_platform_chat(&self, agent: &Agent) -> bool {
        self.top_of(agent).and_then(Agent::platform_chat).is_some()
    }

    /// Refuses a message that would leave a platform chat. `to` is as in an `UnroutedMessage`.
    pub(super) fn keep_within_chat(&self, from: &Agent, to: Option<&str>) -> Result<(), ToolError> {
        let is_for_user = to.is_some_and(|name| name == USER || self.spec.is_alias_of_user(name));
        match self.serves_platform_chat(from) && !is_for_user {
            true => {
                Err("this chat is kept apart from the team, so you can write only to `user`".into())
            }
            false => Ok(()),
        }
    }
}
