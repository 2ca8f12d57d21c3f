//! Chat platforms behind one interface. This crate knows nothing of journals, and its callers know
//! nothing of any one platform.

mod credentials;
mod feishu;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use volery_spec::{self as spec, PlatformKind};

pub use credentials::Credentials;

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Creates the client for a platform. It makes no request until it is used.
pub fn connect(platform: &spec::PlatformSpec, credentials: Credentials) -> Arc<dyn Platform> {
    match platform.kind {
        PlatformKind::Feishu => Arc::new(feishu::Feishu::new(platform, credentials)),
    }
}

/// A chat service that the bot can receive messages from and send messages to.
pub trait Platform: Send + Sync {
    /// Stays connected until it is dropped, and reconnects by itself after any fault. Messages that
    /// pass the chat-type and mention filters go to `inbox` one at a time, in order of arrival.
    fn listen<'a>(&'a self, inbox: &'a dyn Inbox) -> BoxFuture<'a, Infallible>;

    /// Marks a message as seen with the configured reaction, whether or not that is `enabled`.
    fn react<'a>(&'a self, message: &'a str) -> BoxFuture<'a, Result<(), PlatformError>>;

    /// Splits `text` into parts that each fit in one message. The same text always gives the same
    /// parts.
    fn split<'a>(&self, text: &'a str) -> Vec<&'a str>;

    /// Sends one part as text that mentions nobody, and returns the id of the new message. A part
    /// that is sent again under the same `key`, of any length, arrives once.
    fn send<'a>(
        &'a self,
        target: &'a SendTarget,
        part: &'a str,
        key: &'a str,
    ) -> BoxFuture<'a, Result<String, PlatformError>>;
}

/// Where a platform delivers its messages, and reports on its connection.
pub trait Inbox: Send + Sync {
    /// The message is acknowledged to the platform only after this returns.
    fn receive(&self, message: InboundMessage) -> BoxFuture<'_, Ack>;

    /// Called at each connection, each loss of one and each attempt that fails.
    fn report(&self, link: ConnectionState);
}

/// What the platform is told about a message that it delivered.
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
    /// The platform's id for the message, which stays the same if it is delivered again.
    pub id: String,
    pub chat: String,
    /// Every id that the platform has for the sender, the most usual first. Never empty.
    pub sender: Vec<String>,
    /// Plain text, without the mention of the bot. It is empty if the message had nothing else.
    pub text: String,
    /// The platform's ids as `name: value` lines.
    pub metadata: Vec<String>,
}

/// Where a message is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SendTarget {
    /// A reply to the message with this `InboundMessage::id`.
    ReplyTo(String),
    /// The chat with this `InboundMessage::chat`.
    Chat(String),
    /// The configured default recipient. Sending fails with `PlatformError::Gone` if there is none.
    Fallback,
}

/// A failure, classified by what the caller does next. Its text never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlatformError {
    /// Try again, but not before `after`. The message may have arrived, so use the same destination
    /// and key.
    #[error("{why}")]
    Retry { why: String, after: Option<Duration> },
    /// Nothing can be sent to this destination. Try the next one.
    #[error("{0}")]
    Gone(String),
    /// This message can never be sent. Give up on it.
    #[error("{0}")]
    Rejected(String),
    /// A person must fix something, which the text describes. Keep the message.
    #[error("{0}")]
    NeedsPerson(String),
}
