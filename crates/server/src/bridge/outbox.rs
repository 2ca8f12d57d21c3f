//! Sends the outbox. Messages to one chat go in order, and a chat that fails does not delay the
//! others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use volery_config::variable;
use volery_core::{BridgeEvent, DeliveryResult, OutboxTarget};
use volery_platforms::{Platform, PlatformError, SendTarget};
use volery_project::OutboxFront;
use volery_spec::text::hex;

use super::health::Component;
use super::{Bridge, wording};

/// The wait between retries doubles at most this many times.
const DOUBLINGS: u32 = 5;
/// After this many retries of one part, the failure is reported as a fault.
const LASTING_RETRIES: u32 = 3;

/// Sends the first entry of each lane, and looks again after each commit. It never returns.
pub(super) async fn drain(bridge: &Arc<Bridge>, platform: &Arc<dyn Platform>) {
    let mut commits = bridge.project.changes();
    let (mut senders, mut busy_lanes) = (JoinSet::new(), HashMap::new());
    let mut backoff = Backoff::of(bridge);
    loop {
        commits.mark_unchanged();
        let id = bridge.settings.id.clone();
        let fronts = match bridge.project.read(move |view| Ok(view.outbox_fronts(&id)?)).await {
            Ok(fronts) => fronts,
            Err(problem) => {
                backoff.wait(&problem.message, None).await;
                continue;
            }
        };
        if fronts.is_empty() && !bridge.settings.inbound.enabled {
            bridge.health.set(Component::Link, None);
        }
        for waiting in fronts {
            let lane = waiting.entry.lane.clone();
            if !busy_lanes.values().any(|busy| *busy == lane) {
                let sender =
                    OutboxSender { bridge: bridge.clone(), platform: platform.clone(), waiting };
                busy_lanes.insert(senders.spawn(sender.deliver()).id(), lane);
            }
        }
        // A lane is freed only here, so that the next read is sure to see what its sender
        // committed.
        tokio::select! {
            _ = commits.changed() => {}
            Some(ended) = senders.join_next_with_id() => {
                let more = std::iter::from_fn(|| senders.try_join_next_with_id());
                for ended in [ended].into_iter().chain(more) {
                    busy_lanes.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
            }
        }
    }
}

impl Bridge {
    /// The name of the variable for the fallback recipient, if one is configured but not set.
    fn unset_fallback(&self) -> Option<&str> {
        let outbound = &self.settings.outbound;
        let name = outbound.default_receive_id_env.as_deref()?;
        let id = outbound.default_receive_id.clone().or_else(|| variable(name));
        id.is_none_or(|id| id.trim().is_empty()).then_some(name)
    }
}

struct Backoff<'a> {
    bridge: &'a Bridge,
    tries: u32,
}

impl<'a> Backoff<'a> {
    fn of(bridge: &'a Bridge) -> Self {
        Self { bridge, tries: 0 }
    }

    async fn wait(&mut self, why: &str, at_least: Option<Duration>) {
        if self.tries == 0 {
            self.bridge.announce(&format!("cannot send a message yet, and will try again: {why}"));
        }
        self.wait_quietly(at_least).await;
    }

    async fn wait_quietly(&mut self, at_least: Option<Duration>) {
        let first = Duration::from_millis(self.bridge.settings.outbound.poll_interval_ms);
        let own = first.saturating_mul(1 << self.tries.min(DOUBLINGS));
        self.tries = self.tries.saturating_add(1);
        tokio::time::sleep(own.max(at_least.unwrap_or_default())).await;
    }
}

struct OutboxSender {
    bridge: Arc<Bridge>,
    platform: Arc<dyn Platform>,
    waiting: OutboxFront,
}

impl OutboxSender {
    /// Sends the outbox entry's next part, and returns once the journal knows what became of it.
    async fn deliver(self) {
        let Self { bridge, waiting: OutboxFront { seq, entry, .. }, .. } = &self;
        let (mut backoff, lane) = (Backoff::of(bridge), Component::Lane(entry.lane.clone()));
        let result = loop {
            match self.attempt().await {
                Ok(result) => break result,
                Err(PlatformError::Gone(why) | PlatformError::Rejected(why)) => {
                    bridge.announce(&format!("gave up on sending event {seq}: {why}"));
                    break DeliveryResult::Failed(why);
                }
                Err(PlatformError::Retry { why, after }) => {
                    log!(WARN, bridge, "send failed", parcel = seq, retries = backoff.tries);
                    if backoff.tries == LASTING_RETRIES && after.is_none() {
                        bridge.health.set(lane.clone(), Some(format!("cannot send: {why}")));
                    }
                    backoff.wait(&why, after).await;
                }
                Err(PlatformError::NeedsPerson(fix)) => {
                    log!(
                        WARN,
                        bridge,
                        "send waits for a fix",
                        parcel = seq,
                        retries = backoff.tries
                    );
                    bridge.health.set(lane.clone(), Some(fix));
                    backoff.wait_quietly(None).await;
                }
            }
        };
        match result {
            DeliveryResult::Sent { part, parts } => {
                log!(DEBUG, bridge, "sent", parcel = seq, part, parts)
            }
            DeliveryResult::Skipped(_) => log!(INFO, bridge, "send skipped", parcel = seq),
            DeliveryResult::Failed(_) => log!(ERROR, bridge, "send given up", parcel = seq),
        }
        bridge.health.set(lane, None);
        let event = BridgeEvent::SendAttempted {
            platform: entry.platform.clone(),
            entry_seq: *seq,
            result,
        };
        while let Err(error) = bridge.commit(event.clone(), None).await {
            backoff.wait(&error.to_string(), None).await;
        }
    }

    async fn attempt(&self) -> Result<DeliveryResult, PlatformError> {
        let (OutboxFront { entry, parts_sent, .. }, bridge) = (&self.waiting, &self.bridge);
        let later = |why| PlatformError::Retry { why, after: None };
        let payload = entry.payload.clone();
        let payload = bridge.project.read(|view| Ok(view.resolve_payload(payload)?)).await;
        if !bridge.project.is_current() {
            return Err(later("the project has been replaced".into()));
        }
        let payload = payload.map_err(|problem| later(problem.message))?;
        let Some(texts) = wording::texts(payload, bridge.project.name(), &bridge.settings) else {
            return Ok(DeliveryResult::Skipped("the approval is no longer open".into()));
        };
        let parts: Vec<&str> = texts.iter().flat_map(|text| self.platform.split(text)).collect();
        let Some(part) = parts.get(*parts_sent as usize) else {
            return Ok(DeliveryResult::Skipped("nothing is left of it to send".into()));
        };
        let targets = self.allowed_targets();
        if targets.is_empty() {
            return Ok(DeliveryResult::Skipped(
                "its chat is no longer on `inbound.allowed_chats`".into(),
            ));
        }
        let mut outcome = Err(PlatformError::Gone("it has nowhere to go".into()));
        for target in targets {
            let target = match target {
                OutboxTarget::ReplyTo(message) => SendTarget::ReplyTo(message),
                OutboxTarget::Chat(chat) => SendTarget::Chat(chat),
                OutboxTarget::Fallback => match bridge.unset_fallback() {
                    Some(name) => {
                        return Err(PlatformError::NeedsPerson(format!(
                            "set the variable {name}, and start `volery serve` again"
                        )));
                    }
                    None => SendTarget::Fallback,
                },
            };
            outcome = self.platform.send(&target, part, &self.key()).await;
            if !matches!(outcome, Err(PlatformError::Gone(_))) {
                break;
            }
        }
        outcome.map(|_| DeliveryResult::Sent { part: parts_sent + 1, parts: parts.len() as u32 })
    }

    /// Checks `allowed_chats` again, since it may have changed after the entry was queued.
    fn allowed_targets(&self) -> Vec<OutboxTarget> {
        let allowed = self.bridge.settings.inbound.allowed_chats.as_ref();
        let is_barred = |target: &OutboxTarget| matches!(target, OutboxTarget::Chat(chat) if allowed.is_some_and(|it| !it.contains(chat)));
        let mut targets = self.waiting.entry.targets.clone();
        if targets.iter().any(is_barred) {
            targets.retain(|target| *target == OutboxTarget::Fallback);
        }
        targets
    }

    /// The idempotency key, which is the same for every try and destination. The time in it
    /// separates this event from one with the same number in an earlier run.
    fn key(&self) -> String {
        let OutboxFront { seq, at, entry, parts_sent } = &self.waiting;
        let whole = (self.bridge.project.name(), seq, at, entry, parts_sent);
        hex(&Sha256::digest(serde_json::to_vec(&whole).unwrap_or_default())[..16])
    }
}
