//! The stand-in's REST API. Codes and messages are those that the service documents.

use std::io::Write;
use std::net::SocketAddr;

use serde_json::{Value, json};

use super::{APP_ID, BOT, MAX_BODY_BYTES, SendFault, Sent, Service, State};
use crate::Exchange;

const SEND_SCOPES: [&str; 2] = ["im:message", "im:message:send_as_bot"];
const REACTION_SCOPES: [&str; 2] = ["im:message", "im:message.reactions:write_only"];
const ID_TYPES: [&str; 5] = ["chat_id", "open_id", "user_id", "union_id", "email"];

pub(super) enum Failure {
    /// The status, whole header lines and the body.
    Answer(u16, String, String),
    Hangup,
}

type Outcome = Result<Value, Failure>;

pub(super) fn serve(service: &Service, request: Exchange) {
    match service.change(|state| route(state, &request, service.address)) {
        Ok(body) => answer(&request, 200, "", &body.to_string()),
        Err(Failure::Answer(status, headers, body)) => answer(&request, status, &headers, &body),
        Err(Failure::Hangup) => {}
    }
}

pub(super) fn answer(request: &Exchange, status: u16, headers: &str, body: &str) {
    let kind = if body.starts_with('{') { "application/json; charset=utf-8" } else { "text/html" };
    let whole = format!(
        "HTTP/1.1 {status} Answer\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
         Connection: close\r\n{headers}\r\n{body}",
        body.len()
    );
    // The client may have been killed.
    let _ = (&request.stream).write_all(whole.as_bytes());
}

fn refusal(status: u16, code: i64, message: &str) -> Failure {
    Failure::Answer(status, String::new(), json!({"code": code, "msg": message}).to_string())
}

fn page(status: u16) -> Failure {
    Failure::Answer(status, String::new(), format!("<h1>{status}</h1>"))
}

fn route(state: &mut State, request: &Exchange, address: SocketAddr) -> Outcome {
    if state.setup.is_down {
        return Err(page(503));
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["callback", "ws", "endpoint"] => endpoint(state, &request.body, address),
        ["open-apis", "auth", "v3", "tenant_access_token", "internal"] => {
            token(state, &request.body)
        }
        ["open-apis", "bot", "v3", "info"] => {
            admit(state, request, &[])?;
            state.record.bot_lookups += 1;
            let bot = json!({"activate_status": 2, "app_name": "Volery", "open_id": BOT});
            Ok(json!({"code": 0, "msg": "ok", "bot": bot}))
        }
        ["open-apis", "im", "v1", "messages"] => {
            send(state, request, query.strip_prefix("receive_id_type="), None)
        }
        ["open-apis", "im", "v1", "messages", id, "reply"] => send(state, request, None, Some(id)),
        ["open-apis", "im", "v1", "messages", id, "reactions"] => {
            admit(state, request, &REACTION_SCOPES)?;
            chat_of(state, id)?;
            let emoji = request.body["reaction_type"]["emoji_type"].as_str();
            let emoji = emoji.ok_or_else(|| refusal(400, 231001, "reaction type is invalid."))?;
            state.record.reactions.push((id.into(), emoji.into()));
            Ok(json!({"code": 0, "msg": "success", "data": {"reaction_id": "reaction"}}))
        }
        _ => Err(page(404)),
    }
}

fn endpoint(state: &State, body: &Value, address: SocketAddr) -> Outcome {
    if state.setup.is_on_other_domain {
        return Err(refusal(200, 1000040351, "Incorrect domain name"));
    }
    if body["AppID"] != APP_ID || body["AppSecret"] != state.setup.secret {
        return Err(refusal(200, 1000040345, "app_id or app_secret is invalid"));
    }
    let url = format!("ws://{address}{}", SOCKET_PATH);
    Ok(json!({"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": client_config(120)}}))
}

fn token(state: &mut State, body: &Value) -> Outcome {
    if body["app_id"] != APP_ID || state.setup.is_on_other_domain {
        return Err(refusal(200, 10014, "app id not exists"));
    }
    if body["app_secret"] != state.setup.secret {
        // It repeats the secret, so that a test sees whether a client passes that on.
        return Err(refusal(200, 10014, &format!("app secret invalid: {}", body["app_secret"])));
    }
    state.record.tokens += 1;
    let token = format!("t-standin-{}", state.record.tokens);
    state.tokens.insert(format!("Bearer {token}"));
    let expire = state.setup.token_seconds;
    Ok(json!({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": expire}))
}

/// Any one of `scopes` will do.
fn admit(state: &State, request: &Exchange, scopes: &[&str]) -> Result<(), Failure> {
    let Some(token) = request.headers.get("authorization") else {
        return Err(refusal(400, 99991661, "Missing access token for authorization."));
    };
    if !state.tokens.contains(token) {
        return Err(refusal(400, 99991663, "Invalid access token for authorization."));
    }
    if !scopes.is_empty() && !scopes.iter().any(|scope| state.setup.scopes.contains(scope)) {
        let violation = |scope| json!({"type": "action_scope_required", "subject": scope});
        let body = json!({
            "code": 99991672,
            "msg": "Access denied.",
            "error": {"permission_violations": scopes.iter().map(violation).collect::<Value>()},
        });
        return Err(Failure::Answer(400, String::new(), body.to_string()));
    }
    if !state.setup.has_bot {
        return Err(refusal(400, 230006, "Bot ability is not activated."));
    }
    Ok(())
}

fn chat_of(state: &State, message: &str) -> Result<String, Failure> {
    match state.chats.get(message) {
        Some(_) if state.setup.recalled.iter().any(|id| id == message) => {
            Err(refusal(400, 230011, "The message is recalled."))
        }
        Some(chat) => Ok(chat.clone()),
        None => Err(refusal(400, 230050, "The message is invisible to the operator.")),
    }
}

fn send(
    state: &mut State,
    request: &Exchange,
    id_type: Option<&str>,
    reply_to: Option<&str>,
) -> Outcome {
    state.record.send_attempts += 1;
    admit(state, request, &SEND_SCOPES)?;
    match state.setup.send_faults.pop_front() {
        None => post(state, request, id_type, reply_to),
        Some(SendFault::AnswerLost) => {
            post(state, request, id_type, reply_to).and(Err(Failure::Hangup))
        }
        Some(SendFault::RateLimited(seconds)) => {
            let body = json!({"code": 99991400, "msg": "request trigger frequency limit"});
            let headers =
                format!("x-ogw-ratelimit-limit: 50\r\nx-ogw-ratelimit-reset: {seconds}\r\n");
            Err(Failure::Answer(429, headers, body.to_string()))
        }
        Some(SendFault::Refused(code)) => Err(refusal(400, code, "Refused.")),
        Some(SendFault::Page(status)) => Err(page(status)),
    }
}

fn post(
    state: &mut State,
    request: &Exchange,
    id_type: Option<&str>,
    reply_to: Option<&str>,
) -> Outcome {
    let invalid = |what| refusal(400, 230001, &format!("Invalid request parameter: {what}."));
    let body = &request.body;
    let body_bytes = request.headers.get("content-length").map_or(0, |it| it.parse().unwrap());
    if body_bytes > MAX_BODY_BYTES {
        return Err(refusal(400, 230025, "The length of the message content reaches its limit."));
    }
    let chat = match (reply_to, body["receive_id"].as_str()) {
        (Some(message), _) => chat_of(state, message)?,
        (None, Some(id)) if id_type.is_some_and(|it| ID_TYPES.contains(&it)) => id.into(),
        (None, _) => return Err(invalid("receive_id")),
    };
    if state.setup.left.contains(&chat) {
        return Err(refusal(400, 230002, "The bot can not be outside the group."));
    }
    let content = body["content"].as_str().and_then(|it| serde_json::from_str::<Value>(it).ok());
    let content = content.filter(|_| body["msg_type"] == "text").unwrap_or_default();
    let text = content["text"].as_str().filter(|it| !it.is_empty());
    let text = text.ok_or_else(|| invalid("content"))?;
    let uuid = body["uuid"].as_str().map(String::from);
    if uuid.as_ref().is_some_and(|uuid| uuid.len() > 50) {
        return Err(invalid("uuid"));
    }
    let sent = &mut state.record.sent;
    let earlier = sent.iter().position(|it| uuid.is_some() && it.uuid == uuid);
    let index = earlier.unwrap_or(sent.len());
    if earlier.is_none() {
        let id = format!("om_out{index}");
        state.chats.insert(id.clone(), chat.clone());
        let [id_type, reply_to] = [id_type, reply_to].map(|it| it.map(String::from));
        sent.push(Sent { id, chat, id_type, reply_to, text: text.into(), uuid, body_bytes });
    }
    let data = json!({"message_id": sent[index].id, "chat_id": sent[index].chat});
    Ok(json!({"code": 0, "msg": "success", "data": data}))
}

pub(super) const SOCKET_PATH: &str = "/ws/v2?device_id=1&service_id=7&ticket=standin-ticket";

pub(super) fn client_config(ping_seconds: u64) -> Value {
    json!({
        "ReconnectCount": -1,
        "ReconnectInterval": 1,
        "ReconnectNonce": 0,
        "PingInterval": ping_seconds,
    })
}
