//! Which events are messages for the project.

use serde::Deserialize;
use serde_json::Value;
use volery_spec::text::one_line;
use volery_spec::{ChatType, GroupMessageMode, Inbound};

use super::content::ContentReader;
use super::mention::{Ids, UserMention};
use crate::InboundMessage;

const MAX_ID_CHARS: usize = 200;

#[derive(Deserialize)]
struct MessageEvent {
    sender: Sender,
    message: EventMessage,
}

#[derive(Deserialize)]
struct Sender {
    sender_id: Option<Ids>,
    sender_type: Option<String>,
}

#[derive(Deserialize)]
struct EventMessage {
    message_id: String,
    root_id: Option<String>,
    parent_id: Option<String>,
    thread_id: Option<String>,
    chat_id: String,
    chat_type: String,
    message_type: String,
    content: Option<String>,
    mentions: Option<Vec<UserMention>>,
}

/// Parses an event. Returns `None` unless it is a person's message that passes the inbound filters.
pub(super) fn read(
    payload: &[u8],
    inbound: &Inbound,
    bot: &str,
) -> serde_json::Result<Option<InboundMessage>> {
    let envelope: Value = serde_json::from_slice(payload)?;
    if envelope["header"]["event_type"] != "im.message.receive_v1" {
        return Ok(None);
    }
    let MessageEvent { sender, message } = MessageEvent::deserialize(&envelope["event"])?;
    let ids = sender.sender_id.unwrap_or_default();
    let known = [&ids.open_id, &ids.user_id, &ids.union_id].into_iter().flatten();
    let known: Vec<_> = known.filter(|id| !id.is_empty()).cloned().collect();
    let mentions = message.mentions.as_deref().unwrap_or_default();
    let is_person = sender.sender_type.as_deref() == Some("user") && !known.is_empty();
    let is_for_us = match message.chat_type.as_str() {
        "p2p" => inbound.allowed_chat_types.contains(&ChatType::P2p),
        "group" | "topic_group" => {
            inbound.allowed_chat_types.contains(&ChatType::Group)
                && (inbound.group_message_mode == GroupMessageMode::All
                    || mentions.iter().any(|mention| mention.is_of(bot)))
        }
        _ => false,
    };
    if !is_person || !is_for_us {
        return Ok(None);
    }
    let metadata = [
        ("message_id", Some(&message.message_id)),
        ("chat_id", Some(&message.chat_id)),
        ("chat_type", Some(&message.chat_type)),
        ("sender_open_id", ids.open_id.as_ref()),
        ("sender_user_id", ids.user_id.as_ref()),
        ("sender_union_id", ids.union_id.as_ref()),
        ("thread_id", message.thread_id.as_ref()),
        ("root_id", message.root_id.as_ref()),
        ("parent_id", message.parent_id.as_ref()),
    ];
    let line = |(name, id): (&str, Option<&String>)| {
        id.filter(|id| !id.is_empty()).map(|id| format!("{name}: {}", one_line(id, MAX_ID_CHARS)))
    };
    let content = message.content.as_deref().unwrap_or_default();
    Ok(Some(InboundMessage {
        metadata: metadata.into_iter().filter_map(line).collect(),
        text: ContentReader { mentions, bot }.text(&message.message_type, content),
        id: message.message_id,
        chat: message.chat_id,
        sender: known,
    }))
}
