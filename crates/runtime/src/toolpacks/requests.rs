//! The arguments of `sendMessage` and `recordSignal`, checked and turned into what the core takes.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use volery_core::{PackAction, PackRequest, PackTrigger, Timestamp};
use volery_spec::{Priority, ToolError, USER};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_KIND_BYTES: usize = 100;

#[derive(Deserialize)]
struct MessageArgs {
    sender: Option<String>,
    recipient: Option<String>,
    channel: Option<String>,
    priority: Option<Priority>,
    body: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignalArgs {
    kind: String,
    #[serde(alias = "target_agent")]
    target_agent: Option<String>,
    #[serde(alias = "target_channel")]
    target_channel: Option<String>,
    priority: Option<Priority>,
    payload: Option<Value>,
    #[serde(alias = "useful_effect")]
    useful_effect: Option<bool>,
    #[serde(alias = "not_before")]
    not_before: Option<Value>,
    status: Option<SignalStatus>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum SignalStatus {
    Pending,
    Closed,
}

pub(super) fn parse<T: DeserializeOwned>(args: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(args).map_err(ToolError::new)
}

pub(super) fn message(
    pack: String,
    trigger: PackTrigger,
    args: Value,
) -> Result<PackRequest<String>, ToolError> {
    let MessageArgs { sender, recipient, channel, priority, body } = parse(args)?;
    if body.trim().is_empty() {
        return Err(ToolError::new("`body` is empty"));
    }
    let (to, text) = (address(recipient, channel)?, within_limit(body)?);
    Ok(PackRequest { pack, trigger, to, priority, text, action: PackAction::Message { sender } })
}

pub(super) fn signal(
    pack: String,
    trigger: PackTrigger,
    args: Value,
) -> Result<PackRequest<String>, ToolError> {
    let SignalArgs {
        kind,
        target_agent,
        target_channel,
        priority,
        payload,
        useful_effect,
        not_before,
        status,
    } = parse(args)?;
    if kind.trim().is_empty() || kind.len() > MAX_KIND_BYTES {
        return Err(ToolError::new(format!("`kind` must have from 1 to {MAX_KIND_BYTES} bytes")));
    }
    let to = address(target_agent, target_channel)?.filter(|to| to != USER);
    if to.is_some() && status == Some(SignalStatus::Closed) {
        return Err(ToolError::new("a signal with a target cannot be closed"));
    }
    let is_useful = useful_effect.unwrap_or(to.is_some());
    let action =
        PackAction::Signal { kind, not_before: not_before.map(time).transpose()?, is_useful };
    let text = within_limit(payload.unwrap_or(json!({})).to_string())?;
    Ok(PackRequest { pack, trigger, to, priority, text, action })
}

/// A form sends an empty field as empty text.
fn address(agent: Option<String>, channel: Option<String>) -> Result<Option<String>, ToolError> {
    match [agent, channel].map(|name| name.filter(|name| !name.is_empty())) {
        [Some(_), Some(_)] => Err(ToolError::new("name an agent or a channel, not both")),
        [agent, channel] => {
            Ok(agent.or(channel.map(|it| format!("#{}", it.trim_start_matches('#')))))
        }
    }
}

fn within_limit(text: String) -> Result<String, ToolError> {
    let refusal = "a body or payload holds at most 64 KiB; put more in a file, and name that";
    if text.len() > MAX_TEXT_BYTES { Err(ToolError::new(refusal)) } else { Ok(text) }
}

fn time(value: Value) -> Result<Timestamp, ToolError> {
    let parsed = match &value {
        Value::String(text) => text.parse().ok(),
        other => other.as_f64().and_then(|ms| jiff::Timestamp::from_millisecond(ms as i64).ok()),
    };
    let refusal = "`notBefore` is a Date, an ISO time with its zone, or milliseconds since 1970";
    Ok(Timestamp(parsed.ok_or_else(|| ToolError::new(refusal))?.as_millisecond()))
}
