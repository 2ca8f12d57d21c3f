//! What the service's error codes mean for the caller, and the fix for each.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde_json::Value;
use volery_spec::text::{one_line, printable};

use crate::PlatformError;

pub(super) const NO_BOT: &str =
    "the app has no bot: add the Bot feature in the developer console and publish a version";
const BAD_CREDENTIALS: &str = "the app id or secret is wrong: copy both from Credentials & Basic \
    Info in the developer console, and check that `domain` is the one where the app was made";
const WRONG_DOMAIN: &str = "the app belongs to the other service: set `domain` to `lark` for an \
    app made at larksuite.com, or to `feishu` for one made at feishu.cn";
const CHECK_APP: &str = "check in the developer console that the app is published and enabled";
const MAX_DELAY: Duration = Duration::from_secs(60 * 60);
const MAX_QUOTE_CHARS: usize = 400;

pub(super) struct ApiResponse {
    status: StatusCode,
    /// When a rate limit ends.
    reset: Option<Duration>,
    /// Null unless it was JSON.
    body: Value,
}

impl ApiResponse {
    pub fn new(response: &Response, body: Value) -> Self {
        let delay = |name| {
            let seconds = header(response, name)?.trim().parse().ok()?;
            Some(Duration::try_from_secs_f64(seconds).ok()?.min(MAX_DELAY))
        };
        let reset = ["x-ogw-ratelimit-reset", "retry-after"].into_iter().find_map(delay);
        Self { status: response.status(), reset, body }
    }

    pub fn refuses_token(&self) -> bool {
        matches!(self.body["code"].as_i64(), Some(99991661 | 99991663..=99991666 | 99991668))
    }

    /// Returns the body of a success, or else an error that holds none of `secrets`.
    pub fn accepted(self, secrets: &[&str]) -> Result<Value, PlatformError> {
        let status = self.status;
        let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        let code = match self.body["code"].as_i64() {
            Some(0) if status.is_success() => return Ok(self.body),
            Some(code) => code,
            None if is_passing => {
                let why = format!("the service answered HTTP {status}");
                return Err(PlatformError::Retry { why, after: self.reset });
            }
            None => return Err(not_feishu(&format!("HTTP {status}"))),
        };
        let message = self.body["msg"].as_str().unwrap_or_default();
        let said = format!("code {code}: {}", quote(message, secrets));
        let with = |fix: &str| format!("{fix} ({said})");
        let retry = |what: &str| PlatformError::Retry { why: with(what), after: self.reset };
        Err(match code {
            11020 | 11021 | 230020 | 99991400 | 99991402 => retry("over the rate limit"),
            10003 | 10014 | 10015 | 1000040344 | 1000040345 => {
                PlatformError::NeedsPerson(with(BAD_CREDENTIALS))
            }
            1000040351 => PlatformError::NeedsPerson(with(WRONG_DOMAIN)),
            230006 | 232025 => PlatformError::NeedsPerson(with(NO_BOT)),
            99991672 => PlatformError::NeedsPerson(with(&self.scope_fix(secrets))),
            99991401 => PlatformError::NeedsPerson(with(
                "add this machine's address to the app's IP allow-list in the developer console",
            )),
            99991403 => PlatformError::NeedsPerson(with(
                "this month's API quota is used up: ask the tenant's administrator for more",
            )),
            _ if is_passing || self.refuses_token() => retry("the service failed"),
            1 | 230049 | 1000040343 => retry("the service is busy"),
            230002 => PlatformError::Gone(with(
                "the bot is not in the chat: add it in the chat's settings",
            )),
            230013 => PlatformError::Gone(with(
                "the app is not available to this person: widen its availability and publish a \
                 version",
            )),
            230018 | 230035 => PlatformError::Gone(with(
                "the bot may not post in the chat: ask its owner to allow that",
            )),
            230027 => PlatformError::NeedsPerson(with(
                "the app lacks a permission for this chat: check its scopes, and external sharing \
                 if the chat is external",
            )),
            230011 | 230019 | 230050 | 230054 | 230110 | 230111 | 99992354 => {
                PlatformError::Gone(with("the message can no longer be replied to"))
            }
            230034 | 230038 | 232006 | 232009 => {
                PlatformError::Gone(with("the chat does not exist, or the bot cannot reach it"))
            }
            99992351 | 99992360 | 99992361 | 99992364 | 99992381 => PlatformError::Gone(with(
                "this app knows no such person: check the id's type, and that an open id is this \
                 app's own",
            )),
            230001 if message.contains("receive_id") => {
                PlatformError::Gone(with("the chat does not exist, or the bot cannot reach it"))
            }
            // The messaging API's other codes are about the content.
            230000..=239999 => PlatformError::Rejected(with("the service refused the message")),
            _ => PlatformError::NeedsPerson(with(CHECK_APP)),
        })
    }

    /// Any one of the scopes that are listed will do.
    fn scope_fix(&self, secrets: &[&str]) -> String {
        let listed = self.body["error"]["permission_violations"].as_array().into_iter().flatten();
        let scopes: Vec<_> =
            listed.filter_map(|it| it["subject"].as_str().or(it["scope"].as_str())).collect();
        let scope = match quote(&scopes.join(" or "), secrets) {
            names if names.is_empty() => "a scope".into(),
            names => format!("the scope {names}"),
        };
        format!(
            "the app lacks {scope}: add it under Permissions & Scopes in the developer console \
             and publish a version"
        )
    }
}

/// Why the persistent connection was not opened.
pub(super) fn of_handshake(response: &Response, secrets: &[&str]) -> PlatformError {
    let status = response.status();
    let code = header(response, "handshake-status").unwrap_or(status.as_str());
    let message = header(response, "handshake-msg").unwrap_or_default();
    let said = quote(&format!("status {code} {message}"), secrets);
    match (code, header(response, "handshake-autherrcode")) {
        (_, Some("1000040350")) => PlatformError::NeedsPerson(format!(
            "the app has too many connections: stop other programs that use it ({said})"
        )),
        ("403", _) => PlatformError::NeedsPerson(format!(
            "the connection is forbidden: {CHECK_APP}, and receives its events through a \
             persistent connection ({said})"
        )),
        _ => PlatformError::Retry {
            why: format!("the connection was refused ({said})"),
            after: ApiResponse::new(response, Value::Null).reset,
        },
    }
}

/// The error for a server that does not answer as Feishu's API does.
pub(super) fn not_feishu(how: &str) -> PlatformError {
    PlatformError::NeedsPerson(format!(
        "the server answered {how}, and not as Feishu does: set `domain` to `feishu`, `lark` or \
         the base URL of the open platform"
    ))
}

pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Hides secrets, since the service may repeat a bad parameter in its message. They are hidden
/// before the text is cut, so that no part of one is left.
fn quote(text: &str, secrets: &[&str]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    printable(&one_line(&text, MAX_QUOTE_CHARS))
}
