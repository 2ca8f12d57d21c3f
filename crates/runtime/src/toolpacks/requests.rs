//! The arguments of `sendMessage` and `recordSignal`, checked and turned into what the core takes.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use volery_core::{PackAction, PackRequest, PackTrigger, Timestamp};
use volery_spec::{Priority, USER};

use crate::bad_call::BadCall;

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

pub(super) fn parse<T: DeserializeOwned>(args: Value) -> Result<T, BadCall> {
    serde_path_to_error::deserialize(args).map_err(|error| BadCall(error.to_string()))
}

pub(super) fn message(
    pack: String,
    trigger: PackTrigger,
    args: Value,
) -> Result<PackRequest<String>, BadCall> {
    let MessageArgs { sender, recipient, channel, priority, body } = parse(args)?;
    if body.trim().is_empty() {
        return Err(BadCall("`body` is empty".into()));
    }
    let (to, text) = (address(recipient, channel)?, within_limit(body)?);
    Ok(PackRequest { pack, trigger, to, priority, text, action: PackAction::Message { sender } })
}

pub(super) fn signal(
    pack: String,
    trigger: PackTrigger,
    args: Value,
) -> Result<PackRequest<String>, BadCall> {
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
        return Err(BadCall(format!("`kind` must have from 1 to {MAX_KIND_BYTES} bytes")));
    }
    let to = address(target_agent, target_channel)?.filter(|to| to != USER);
    if to.is_some() && status == Some(SignalStatus::Closed) {
        return Err(BadCall("a signal with a target cannot be closed".into()));
    }
    let is_useful = useful_effect.unwrap_or(to.is_some());
    let action =
        PackAction::Signal { kind, not_before: not_before.map(time).transpose()?, is_useful };
    let text = within_limit(payload.unwrap_or(json!({})).to_string())?;
    Ok(PackRequest { pack, trigger, to, priority, text, action })
}

/// A form sends an empty field as empty text.
fn address(agent: Option<String>, channel: Option<String>) -> Result<Option<String>, BadCall> {
    match [agent, channel].map(|name| name.filter(|name| !name.is_empty())) {
        [Some(_), Some(_)] => Err(BadCall("name an agent or a channel, not both".into())),
        [agent, channel] => {
            Ok(agent.or(channel.map(|it| format!("#{}", it.trim_start_matches('#')))))
        }
    }
}

fn within_limit(text: String) -> Result<String, BadCall> {
    let refusal = "a body or payload holds at most 64 KiB; put more in a file, and name that";
    if text.len() > MAX_TEXT_BYTES { Err(BadCall(refusal.into())) } else { Ok(text) }
}

fn time(value: Value) -> Result<Timestamp, BadCall> {
    let parsed = match &value {
        Value::String(text) => text.parse().ok(),
        other => other.as_f64().and_then(|ms| jiff::Timestamp::from_millisecond(ms as i64).ok()),
    };
    let refusal = "`notBefore` is a Date, an ISO time with its zone, or milliseconds since 1970";
    Ok(Timestamp(parsed.ok_or_else(|| BadCall(refusal.into()))?.as_millisecond()))
}
