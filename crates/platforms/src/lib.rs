//! Chat platforms behind one interface. It knows nothing of journals, and its callers nothing of
//! any one platform.

mod credentials;
mod feishu;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use volery_spec::{self as spec, PlatformKind};

pub use credentials::Credentials;

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Sends nothing until it is used.
pub fn connect(platform: &spec::Platform, credentials: Credentials) -> Arc<dyn Platform> {
    match platform.kind {
        PlatformKind::Feishu => Arc::new(feishu::Feishu::new(platform, credentials)),
    }
}

pub trait Platform: Send + Sync {
    /// Stays connected until it is dropped, and reconnects by itself after any fault. Messages that
    /// pass the chat-type and mention filters go to `inbox` one at a time, in order of arrival.
    fn listen<'a>(&'a self, inbox: &'a dyn Inbox) -> BoxFuture<'a, Infallible>;

    /// Marks a message as seen with the configured reaction, whether or not that is `enabled`.
    fn react<'a>(&'a self, message: &'a str) -> BoxFuture<'a, Result<(), PlatformError>>;

    /// Parts that each fit in one message, and join to `text`. The same text gives the same parts.
    fn split<'a>(&self, text: &'a str) -> Vec<&'a str>;

    /// Sends one part as text that mentions nobody, and returns the id of the new message. A part
    /// that is sent again under the same `key`, of any length, arrives once.
    fn send<'a>(
        &'a self,
        target: &'a Destination,
        part: &'a str,
        key: &'a str,
    ) -> BoxFuture<'a, Result<String, PlatformError>>;
}

pub trait Inbox: Send + Sync {
    /// The platform hears of the receipt only once this has returned.
    fn receive(&self, message: InboundMessage) -> BoxFuture<'_, Ack>;

    /// Called at each connection, each loss of one and each attempt that fails.
    fn report(&self, link: ConnectionState);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ack {
    /// Committed, or dropped on purpose.
    Handled,
    /// The platform should deliver it again.
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConnectionState {
    Connected,
    Down(PlatformError),
}

/// A person's message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InboundMessage {
    /// The same in a redelivery.
    pub id: String,
    pub chat: String,
    /// Every id that the platform has for the sender, the most usual first. Never empty.
    pub sender: Vec<String>,
    /// Plain text without the bot's own mention. Empty if that was all.
    pub text: String,
    /// The platform's ids as `name: value` lines.
    pub metadata: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// An `InboundMessage::id`.
    ReplyTo(String),
    /// An `InboundMessage::chat`.
    Chat(String),
    /// The configured default. `PlatformError::Gone` if there is none.
    Fallback,
}

/// Sorted by what the caller does next. No text holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlatformError {
    /// Try again, and not before `after`. A message may have arrived, so keep its target and key.
    #[error("{why}")]
    Retry { why: String, after: Option<Duration> },
    /// Nothing can be sent to this target. Try the next route.
    #[error("{0}")]
    Gone(String),
    /// This message can never go. Give it up.
    #[error("{0}")]
    Rejected(String),
    /// The text names the fix. Keep the message.
    #[error("{0}")]
    NeedsPerson(String),
}
