//! Posts that come in from chat platforms, and the choice of what goes out and where to.

use std::sync::Arc;

use volery_spec::{AgentId, Invalid, PlatformSpec, Spec, USER};

use super::{Project, Refusal};
use crate::{
    Address, AnswerCode, ApprovalId, BridgeEvent, ContentId, DeliveryResult, Event, EventKind,
    Head, OutboxEntry, OutboxTarget, Party, Payload, Post, PostIntent, Route, Status,
    UnknownSender, UnroutedMessage, Verdict,
};

impl Project {
    pub(super) fn handle_bridge_event(
        &mut self,
        event: &BridgeEvent<ContentId>,
    ) -> Result<(), Refusal> {
        let event = match event.clone() {
            BridgeEvent::Received { post, sender, intent, text } => {
                return self.receive_post(post, sender, intent, text);
            }
            BridgeEvent::Reacted { post, error: None } => EventKind::Reacted(post),
            BridgeEvent::Reacted { post, error: Some(error) } => {
                EventKind::ReactionFailed { post, error }
            }
            BridgeEvent::SendAttempted { platform, entry_seq, result } => match result {
                DeliveryResult::Sent { part, parts } => {
                    EventKind::Outbound { platform, entry_seq, part, parts }
                }
                DeliveryResult::Skipped(why) => {
                    EventKind::OutboundSkipped { platform, entry_seq: Some(entry_seq), why }
                }
                DeliveryResult::Failed(error) => {
                    EventKind::OutboundFailed { platform, entry_seq, error }
                }
            },
            BridgeEvent::Fault { platform, fault } => {
                if self.head.platforms.get(&platform).and_then(|it| it.fault.clone()) == fault {
                    return Err(Refusal::Stale);
                }
                self.head.platforms.entry(platform.clone()).or_default().fault = fault.clone();
                EventKind::PlatformFault { platform, fault }
            }
        };
        self.emit(None, event);
        Ok(())
    }

    fn receive_post(
        &mut self,
        post: Post,
        sender: Vec<String>,
        intent: PostIntent,
        text: ContentId,
    ) -> Result<(), Refusal> {
        let spec = Arc::clone(&self.spec);
        let platform = post.listener(&spec).ok_or(Refusal::Stale)?;
        if !self.is_admitted(platform, &sender) {
            return self.ask_about(UnknownSender {
                post,
                sender,
                text,
                is_message: intent == PostIntent::Message,
            });
        }
        self.accept_post(platform, post, sender, intent, text);
        Ok(())
    }

    /// Handles a post from an admitted sender. Even if the post cannot be carried out, the input is
    /// accepted, so that the post is recorded and answered exactly once.
    pub(super) fn accept_post(
        &mut self,
        platform: &PlatformSpec,
        post: Post,
        sender: Vec<String>,
        intent: PostIntent,
        text: ContentId,
    ) {
        let index = self.decision.events.len();
        let outcome = match intent == PostIntent::Message || platform.inbound.lists(&sender) {
            true => self.handle_post(platform, &post, &intent, text),
            false => Err("only people on `inbound.allowed_senders` can answer that".into()),
        };
        let is_talk = matches!(intent, PostIntent::Message | PostIntent::RequestChanges(_));
        if outcome.is_ok() && is_talk && self.is_team_chat(&post.chat) {
            let state = self.head.platforms.entry(platform.id.clone()).or_default();
            state.last_inbound = Some(post.clone());
        }
        let refusal = outcome.clone().err();
        let kind = EventKind::Inbound {
            post: post.clone(),
            sender,
            intent,
            refusal: refusal.map(Into::into),
        };
        self.decision.events.insert(index, Event { agent: None, kind });
        if let Some(notice) = outcome.unwrap_or_else(|why| Some(format!("Not done: {why}"))) {
            self.queue(platform, Payload::Notice(notice), Some(&Route::Platform(post.into())));
        }
    }

    /// Returns what the person should be told.
    fn handle_post(
        &mut self,
        platform: &PlatformSpec,
        post: &Post,
        intent: &PostIntent,
        body: ContentId,
    ) -> Result<Option<String>, Invalid> {
        let inbound = &platform.inbound;
        let message = |to: &AgentId| UnroutedMessage {
            to: Some(to.to_string()),
            priority: inbound.priority,
            body,
        };
        let from = match inbound.sender.as_str() {
            USER => Party::User,
            name if self.spec.member(name).is_some() => Party::Agent(name.into()),
            name => Party::Guest(name.into()),
        };
        let route = Route::Platform(post.clone().into());
        let done = match intent {
            PostIntent::Message => {
                let to = match self.is_team_chat(&post.chat) {
                    true => inbound.recipient.clone(),
                    false => self.instance_for(platform, post).map_err(|why| why.to_string())?,
                };
                self.send_as(from, &message(&to), route).map(|()| self.why_mail_waits(&to))
            }
            PostIntent::Allow(answer_code) => {
                let id = self.approval_for(answer_code)?;
                self.answer(id, &Verdict::Allow)
                    .map(|()| Some(format!("Approval {id} is allowed.")))
            }
            PostIntent::AllowFor(answer_code, extent) => {
                let id = self.approval_for(answer_code)?;
                self.answer(id, &extent.verdict())
                    .map(|()| Some(format!("Approval {id} is allowed for this {extent}.")))
            }
            PostIntent::Deny(answer_code, reason) => {
                let id = self.approval_for(answer_code)?;
                self.answer(id, &Verdict::Deny { reason: reason.clone() })
                    .map(|()| Some(format!("Approval {id} is denied.")))
            }
            PostIntent::Approve(answer_code) => {
                self.check_report(answer_code)?;
                self.approve().map(|()| Some("The report is approved.".into()))
            }
            PostIntent::RequestChanges(answer_code) => {
                self.check_report(answer_code)?;
                let is_teams = self.is_team_chat(&post.chat);
                let route = if is_teams { route } else { self.head.report_route.clone() };
                self.request_changes(from, &message(&inbound.recipient), route)
                    .map(|()| Some("The report goes back to the team.".into()))
            }
        };
        done.map_err(|refusal| refusal.to_string().into())
    }

    fn approval_for(&self, answer_code: &AnswerCode) -> Result<ApprovalId, Invalid> {
        let open =
            self.approvals.values().find(|open| AnswerCode::of_approval(open) == *answer_code);
        open.map(|open| open.id).ok_or_else(|| "no open approval has that code".into())
    }

    fn check_report(&self, answer_code: &AnswerCode) -> Result<(), Invalid> {
        match self.head.report_code().as_ref() == Some(answer_code) {
            true => Ok(()),
            false => Err("no report with that code waits for review".into()),
        }
    }

    /// Queues the events of this input that a platform should show.
    pub(super) fn fill_outboxes(&mut self) {
        let spec = Arc::clone(&self.spec);
        let made = self.decision.events.len();
        for platform in spec.enabled_platforms() {
            for index in 0..made {
                if let Some((payload, route)) = self.payload(platform, index) {
                    self.queue(platform, payload, route.as_ref());
                }
            }
        }
        for index in 0..made {
            let Event { agent, kind } = &self.decision.events[index];
            match *kind {
                EventKind::LimitReached { limit } => {
                    self.tell_of_limit(agent.clone().as_ref(), limit)
                }
                EventKind::Submitted { .. } => {
                    let route = agent.as_ref().map(|id| self.provenance_of(id).route);
                    self.head.report_route =
                        route.filter(|it| it.post().is_some()).unwrap_or_default();
                }
                _ => {}
            }
        }
    }

    fn payload(&self, platform: &PlatformSpec, index: usize) -> Option<(Payload, Option<Route>)> {
        let events = &self.decision.events;
        let route = || events[index].agent.as_ref().map(|id| self.provenance_of(id).route);
        match &events[index].kind {
            EventKind::MessageCreated(message) => {
                let wanted = platform.outbound.recipient.as_str();
                let is_wanted = match &message.to {
                    // A chat's own instance can write to nobody else.
                    Address::User
                        if message.route.post().is_some_and(|it| !self.is_team_chat(&it.chat)) =>
                    {
                        true
                    }
                    Address::User => wanted == USER || self.spec.is_alias_of_user(wanted),
                    Address::Agent(id) => id.as_str() == wanted,
                    Address::Channel(_) => false,
                };
                // The first message after a post is that post, and must not be echoed.
                let mut earlier = events[..index].iter().rev().map(|event| &event.kind);
                let is_post = earlier.find_map(|kind| match kind {
                    EventKind::Inbound {
                        intent: PostIntent::Message | PostIntent::RequestChanges(_),
                        ..
                    } => Some(true),
                    EventKind::MessageCreated(_) => Some(false),
                    _ => None,
                });
                (is_wanted && is_post != Some(true))
                    .then(|| (Payload::Message(message.id), Some(message.route.clone())))
            }
            EventKind::ApprovalRequested(approval) => {
                let own =
                    approval.unknown_sender().map(|it| Route::Platform(it.post.clone().into()));
                Some((
                    Payload::Approval(approval.id, AnswerCode::of_approval(approval)),
                    own.or_else(route),
                ))
            }
            EventKind::Submitted { report } => {
                Some((Payload::Report(*report, AnswerCode::of_report(*report, self.now)), route()))
            }
            _ => None,
        }
    }

    /// Queues a payload for one platform. A payload with no route belongs to no conversation, and
    /// goes only to the fallback.
    pub(super) fn queue(
        &mut self,
        platform: &PlatformSpec,
        payload: Payload,
        route: Option<&Route>,
    ) {
        let (id, outbound) = (platform.id.clone(), &platform.outbound);
        let is_listed =
            |post: &&Post| platform.inbound.listens_to(&post.chat) && self.is_team_chat(&post.chat);
        let latest = self.head.platforms.get(&id).and_then(|state| state.last_inbound.as_ref());
        let (post, may_fall_back) = match route {
            _ if !outbound.enabled || self.head.is_off_platforms => return,
            Some(Route::Private) => return,
            Some(Route::Platform(post)) if post.platform == id => (Some(&**post), false),
            // A platform that only sends mirrors the team's chat. Two platforms that both listen do
            // not see each other's conversations.
            Some(Route::Platform(post)) if platform.inbound.enabled => {
                if self.spec.platforms.iter().all(|entry| entry.id != post.platform) {
                    let why = format!("`{}` is no longer an entry of `platforms`", post.platform);
                    self.emit(
                        None,
                        EventKind::OutboundSkipped { platform: id, entry_seq: None, why },
                    );
                }
                return;
            }
            Some(Route::Platform(post)) if !self.is_team_chat(&post.chat) => return,
            Some(Route::Platform(_)) | None => (None, true),
            Some(Route::Unprompted | Route::Local) => (latest.filter(is_listed), true),
        };
        let reply = post.filter(|_| outbound.reply_to_last_inbound);
        let targets: Vec<OutboxTarget> = (reply
            .map(|post| OutboxTarget::ReplyTo(post.message_id.clone())))
        .into_iter()
        .chain(post.map(|post| OutboxTarget::Chat(post.chat.clone())))
        .chain((may_fall_back && outbound.has_fallback()).then_some(OutboxTarget::Fallback))
        .collect();
        let lane = post.map(|post| post.chat.clone()).or(outbound.default_receive_id.clone());
        let event = match targets.is_empty() {
            true => {
                let why = "no chat is known for it, and there is no `outbound.default_receive_id`";
                EventKind::OutboundSkipped { platform: id, entry_seq: None, why: why.into() }
            }
            false => EventKind::Queued(OutboxEntry {
                platform: id,
                payload,
                targets,
                lane: lane.unwrap_or_default(),
            }),
        };
        self.emit(None, event);
    }
}

impl Post {
    /// The post's entry in `platforms`, if that entry listens to the post's chat.
    pub(super) fn listener<'a>(&self, spec: &'a Spec) -> Option<&'a PlatformSpec> {
        let platform = spec.enabled_platforms().find(|it| it.id == self.platform);
        platform.filter(|it| it.inbound.enabled && it.inbound.listens_to(&self.chat))
    }
}

impl Head {
    /// The code of the report that waits for review.
    pub fn report_code(&self) -> Option<AnswerCode> {
        let report = self.report.filter(|_| self.status == Status::Submitted)?;
        Some(AnswerCode::of_report(report, self.submitted_at))
    }
}
