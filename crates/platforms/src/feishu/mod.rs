//! Feishu and Lark: events come over a persistent connection, and messages leave by REST.

mod api;
mod connection;
mod content;
mod errors;
mod event;
mod frame;
mod mention;
mod outgoing;

use std::convert::Infallible;

use serde_json::json;
use volery_spec::{self as spec, ReceiveIdType};

use crate::{BoxFuture, Credentials, Inbox, Platform, PlatformError, SendTarget};
use api::Api;

const MESSAGES: &str = "open-apis/im/v1/messages";

pub(crate) struct Feishu {
    api: Api,
    inbound: spec::Inbound,
    fallback_type: ReceiveIdType,
}

impl Feishu {
    pub(crate) fn new(platform: &spec::PlatformSpec, credentials: Credentials) -> Self {
        Self {
            api: Api::new(credentials),
            inbound: platform.inbound.clone(),
            fallback_type: platform.outbound.default_receive_id_type,
        }
    }

    async fn post(
        &self,
        target: &SendTarget,
        part: &str,
        key: &str,
    ) -> Result<String, PlatformError> {
        let to = |id_type| {
            let mut url = self.api.url(MESSAGES, &[]);
            url.query_pairs_mut().append_pair("receive_id_type", name_of(id_type));
            url
        };
        let (url, receiver) = match (target, &self.api.credentials.fallback) {
            (SendTarget::ReplyTo(message), _) => {
                (self.api.url(MESSAGES, &[message, "reply"]), None)
            }
            (SendTarget::Chat(chat), _) => (to(ReceiveIdType::ChatId), Some(chat.as_str())),
            (SendTarget::Fallback, Some(id)) => (to(self.fallback_type), Some(id.as_str())),
            (SendTarget::Fallback, None) => {
                return Err(PlatformError::Gone("`outbound.default_receive_id` is not set".into()));
            }
        };
        match self.api.call(url, Some(outgoing::body(receiver, part, key)?)).await {
            Ok(answer) => Ok(answer["data"]["message_id"].as_str().unwrap_or_default().into()),
            // The fallback is the last destination, and the user configured it, so the user must
            // fix it.
            Err(PlatformError::Gone(why)) if *target == SendTarget::Fallback => {
                Err(PlatformError::NeedsPerson(format!("`outbound.default_receive_id`: {why}")))
            }
            Err(error) => Err(error),
        }
    }
}

impl Platform for Feishu {
    fn listen<'a>(&'a self, inbox: &'a dyn Inbox) -> BoxFuture<'a, Infallible> {
        Box::pin(connection::keep_connected(self, inbox))
    }

    fn react<'a>(&'a self, message: &'a str) -> BoxFuture<'a, Result<(), PlatformError>> {
        let url = self.api.url(MESSAGES, &[message, "reactions"]);
        let body = json!({"reaction_type": {"emoji_type": self.inbound.reaction_ack.emoji_type}});
        Box::pin(async move { self.api.call(url, Some(body.to_string())).await.map(drop) })
    }

    fn split<'a>(&self, text: &'a str) -> Vec<&'a str> {
        outgoing::split(text)
    }

    fn send<'a>(
        &'a self,
        target: &'a SendTarget,
        part: &'a str,
        key: &'a str,
    ) -> BoxFuture<'a, Result<String, PlatformError>> {
        Box::pin(self.post(target, part, key))
    }
}

fn name_of(id_type: ReceiveIdType) -> &'static str {
    match id_type {
        ReceiveIdType::ChatId => "chat_id",
        ReceiveIdType::OpenId => "open_id",
        ReceiveIdType::UserId => "user_id",
        ReceiveIdType::UnionId => "union_id",
        ReceiveIdType::Email => "email",
    }
}

fn retry(why: impl Into<String>) -> PlatformError {
    PlatformError::Retry { why: why.into(), after: None }
}
