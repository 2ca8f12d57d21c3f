//! Inbound messages. Each is acknowledged to the platform only after it is committed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use volery_core::{BridgeEvent, Post, PostIntent, Refusal};
use volery_platforms::{
    Ack, BoxFuture, ConnectionState, InboundMessage, Inbox, Platform, PlatformError,
};
use volery_project::Error;

use super::health::Component;
use super::{Bridge, commands};

const WAITING_REACTIONS: usize = 1024;
const REACTIONS_AT_ONCE: usize = 4;
/// How many ignored chats are announced. The user needs their ids for `allowed_chats`, but
/// strangers must not fill the log.
const NAMED_CHATS: usize = 32;
/// After this many failures in a row, the connection is reported as a fault.
const LASTING_FAILURES: u32 = 6;

struct InboundHandler<'a> {
    bridge: &'a Bridge,
    reactions: mpsc::Sender<Post>,
    ignored_chats: Mutex<BTreeSet<String>>,
    /// The failures since the last successful connection.
    failures: AtomicU32,
    earlier_posts: Vec<Post>,
}

/// Receives messages and adds reactions to them. It never returns.
pub(super) async fn listen(bridge: &Bridge, platform: &dyn Platform) {
    let (reactions, mut waiting) = mpsc::channel(WAITING_REACTIONS);
    let handler = InboundHandler {
        bridge,
        reactions,
        ignored_chats: Mutex::default(),
        failures: 0.into(),
        earlier_posts: bridge.project.dir().earlier_posts(),
    };
    let react = |post: Post| async move {
        let fault = platform.react(&post.message_id).await.err();
        match &fault {
            None => bridge.health.set(Component::Reactions, None),
            Some(PlatformError::NeedsPerson(fix)) => {
                let fix =
                    format!("reactions cannot be added, though messages still get through: {fix}");
                bridge.health.set(Component::Reactions, Some(fix));
            }
            Some(_) => {}
        }
        if fault.is_some() {
            log!(WARN, bridge, "reaction failed", post = post.message_id);
        }
        let error = fault.map(|fault| fault.to_string());
        let _ = bridge.commit(BridgeEvent::Reacted { post, error }, None).await;
    };
    let reacting =
        stream::poll_fn(|cx| waiting.poll_recv(cx)).for_each_concurrent(REACTIONS_AT_ONCE, react);
    tokio::select! {
        never = platform.listen(&handler) => match never {},
        () = reacting => {}
    }
}

impl InboundHandler<'_> {
    async fn accept(
        &self,
        InboundMessage { id, chat, sender, text, metadata }: InboundMessage,
    ) -> Ack {
        let (platform, inbound) = (&self.bridge.settings.id, &self.bridge.settings.inbound);
        if !inbound.listens_to(&chat) {
            log!(DEBUG, self.bridge, "post in another chat ignored", post = id, chat);
            self.announce_ignored(&chat);
            return Ack::Handled;
        }
        if text.trim().is_empty() {
            return Ack::Handled;
        }
        let (intent, text) = commands::parse(&text);
        let text = match inbound.include_metadata {
            true => format!("{text}\n\n{}", metadata.join("\n")),
            false => text.to_owned(),
        };
        let wants_reaction = inbound.reaction_ack.enabled && intent == PostIntent::Message;
        let key = format!("platform:{platform}:{id}");
        let post = Post { platform: platform.clone(), chat, message_id: id };
        if self.earlier_posts.contains(&post) {
            log!(DEBUG, self.bridge, "an earlier run's post dropped", post = post.message_id);
            return Ack::Handled;
        }
        let heard = BridgeEvent::Received { post: post.clone(), sender, intent, text };
        match self.bridge.commit(heard, Some(key)).await {
            Ok(created) => {
                let (chat, repeat) = (&post.chat, created.is_repeat);
                log!(DEBUG, self.bridge, "post accepted", post = post.message_id, chat, repeat);
                if wants_reaction && created.message.is_some() && !created.is_repeat {
                    let _ = self.reactions.try_send(post);
                }
                Ack::Handled
            }
            Err(Error::Refused(Refusal::Stale)) => {
                log!(DEBUG, self.bridge, "a stranger's post ignored", post = post.message_id);
                Ack::Handled
            }
            // This is a redelivery whose text differs, because the settings have changed since the
            // first one.
            Err(Error::Refused(Refusal::KeyReused)) => Ack::Handled,
            Err(error) => {
                log!(ERROR, self.bridge, "post not accepted", post = post.message_id);
                self.bridge.announce(&format!(
                    "cannot record the message {}, so the platform will send it again: {error}",
                    post.message_id
                ));
                Ack::Failed
            }
        }
    }

    fn announce_ignored(&self, chat: &str) {
        let mut named = self.ignored_chats.lock();
        if named.len() < NAMED_CHATS && named.insert(chat.into()) {
            self.bridge.announce(&format!("ignored {chat}, which is not on `allowed_chats`"));
        }
    }
}

impl Inbox for InboundHandler<'_> {
    fn receive(&self, message: InboundMessage) -> BoxFuture<'_, Ack> {
        Box::pin(self.accept(message))
    }

    fn report(&self, link: ConnectionState) {
        let bridge = self.bridge;
        let ConnectionState::Down(why) = link else {
            self.failures.store(0, Ordering::Relaxed);
            log!(INFO, bridge, "connected");
            bridge.health.set(Component::Link, None);
            return bridge.announce("connected");
        };
        let failures = self.failures.fetch_add(1, Ordering::Relaxed).saturating_add(1);
        log!(WARN, bridge, "not connected", failures);
        match (why, failures) {
            (PlatformError::NeedsPerson(fix), _) => bridge.health.set(Component::Link, Some(fix)),
            (why, 1) => bridge.announce(&format!("not connected, and trying again: {why}")),
            (why, LASTING_FAILURES) => {
                bridge.health.set(Component::Link, Some(format!("cannot connect: {why}")));
            }
            _ => {}
        }
    }
}
