//! Asks a model for its next reply.
//!
//! A wire protocol is an I/O-free pair: an encoder from a [`Request`] to bytes, and a decoder of
//! stream events. One driver, in `stream`, decides what timeouts, cuts and error statuses mean.

mod chat;
mod endpoint;
mod failure;
mod names;
mod request;
mod script;
mod stream;

use std::sync::Arc;

use volery_core::{Reply, Usage};
use volery_spec::{Preset, Script};

pub use endpoint::{Connection, Endpoint};
pub use failure::{Failure, Next};
pub use names::wire_names;
pub use request::{Request, Round, ToolResult, ToolSchema, Turn};

/// A model with its settings.
#[derive(Debug, Clone)]
pub struct Model(Source);

#[derive(Debug, Clone)]
enum Source {
    Remote(Arc<Remote>),
    Scripted(Arc<Script>),
}

#[derive(Debug)]
struct Remote {
    endpoint: Arc<Endpoint>,
    preset: Preset,
    headers: reqwest::header::HeaderMap,
}

/// A request that is ready to go, and borrows nothing.
#[derive(Debug)]
pub struct Call(Prepared);

#[derive(Debug)]
enum Prepared {
    Remote { model: Arc<Remote>, body: Vec<u8> },
    Scripted { answer: Result<Answer, Failure>, delay_ms: u64 },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub reply: Reply,
    pub usage: Usage,
}

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Arguments(&'a str),
}

impl Model {
    /// `headers` are the preset's, with their placeholders filled in.
    pub fn remote(
        endpoint: Arc<Endpoint>,
        preset: Preset,
        headers: &[(String, String)],
    ) -> Result<Self, Failure> {
        let headers = endpoint::header_map(headers.iter())?;
        Ok(Self(Source::Remote(Arc::new(Remote { endpoint, preset, headers }))))
    }

    pub fn scripted(script: Script) -> Self {
        Self(Source::Scripted(Arc::new(script)))
    }

    pub fn prepare(&self, request: &Request<'_>) -> Call {
        Call(match &self.0 {
            Source::Remote(model) => Prepared::Remote {
                body: chat::encode(request, &model.preset, &model.endpoint.options),
                model: model.clone(),
            },
            Source::Scripted(script) => {
                let (answer, delay_ms) = script::answer(script, request);
                Prepared::Scripted { answer, delay_ms }
            }
        })
    }
}

impl Call {
    /// Dropping the future ends the request.
    pub async fn send(self, mut on_delta: impl FnMut(Delta<'_>) + Send) -> Result<Answer, Failure> {
        match self.0 {
            Prepared::Remote { model, body } => stream::exchange(&model, body, &mut on_delta).await,
            Prepared::Scripted { answer, delay_ms } => {
                if let Ok(answer) = &answer {
                    on_delta(Delta::Text(&answer.reply.text));
                }
                if delay_ms > 0 {
                    tokio::time::sleep(std::time::Duration::from_millis(delay_ms)).await;
                }
                answer
            }
        }
    }
}
