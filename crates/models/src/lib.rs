//! Asks a model for its next reply.
//!
//! A wire protocol is an I/O-free `Adapter`: an encoder from a conversation to bytes, and a decoder
//! of stream events. One driver, in `stream`, decides what timeouts and cuts mean, `complaint`
//! sorts a provider's errors, and `lessons` keeps those that a changed request avoids.

mod adapter;
mod anthropic;
mod chat;
mod complaint;
mod conversation;
mod draft;
mod endpoint;
mod failure;
mod gemini;
mod lessons;
mod memo;
mod meter;
mod names;
mod native;
mod prices;
mod remote;
mod request;
mod responses;
mod script;
mod settings;
mod stream;

use std::sync::Arc;

use volery_core::{Rates, Reply, Usage};
use volery_spec::{Preset, Script, Tuning};

pub use endpoint::{Connection, Endpoint};
pub use failure::{Failure, Next};
pub use memo::Memo;
pub use meter::Meter;
pub use names::wire_names;
pub use prices::{NoPrice, Seller, Tariff};
pub use request::{Request, Round, ToolResult, ToolSchema, Turn};

use crate::remote::{Outgoing, Remote};
use crate::script::Scripted;

/// A model with its settings. Clones share what is learnt of it.
#[derive(Debug, Clone)]
pub struct Model(Source);

#[derive(Debug, Clone)]
enum Source {
    Remote(Arc<Remote>),
    Scripted(Arc<Scripted>),
}

/// A request that is ready to go, and borrows nothing.
#[derive(Debug)]
pub struct Call {
    prepared: Prepared,
    meter: Meter,
}

#[derive(Debug)]
enum Prepared {
    Remote { model: Arc<Remote>, request: Outgoing },
    Scripted { answer: Result<Answer, Failure>, delay_ms: u64 },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub reply: Reply,
    /// With its price.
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
        tuning: &Tuning,
        headers: &[(String, String)],
    ) -> Result<Self, Failure> {
        Ok(Self(Source::Remote(Arc::new(Remote::new(endpoint, preset, tuning, headers)?))))
    }

    pub fn scripted(script: Script, preset: &Preset) -> Self {
        Self(Source::Scripted(Arc::new(Scripted::new(script, preset))))
    }

    fn preset(&self) -> &Preset {
        match &self.0 {
            Source::Remote(model) => &model.preset,
            Source::Scripted(model) => &model.preset,
        }
    }

    /// The context window in tokens, or a guess at it.
    pub fn window(&self) -> u64 {
        let listed = || self.tariff().window();
        let written = self.preset().context_limit.filter(|tokens| *tokens > 0);
        written.or_else(listed).unwrap_or(Preset::DEFAULT_CONTEXT_LIMIT)
    }

    /// The output cap in the preset or in its options.
    pub fn written_cap(&self) -> Option<u32> {
        match &self.0 {
            Source::Remote(model) => model.settings.cap,
            Source::Scripted(model) => model.preset.max_output_tokens,
        }
    }

    /// The largest output cap that the model takes, once its provider has rejected a larger one.
    pub fn ceiling(&self) -> Option<u32> {
        match &self.0 {
            Source::Remote(model) => model.lessons().ceiling,
            Source::Scripted(_) => None,
        }
    }

    /// The first call may decode the price catalogue.
    pub fn tariff(&self) -> &Tariff {
        match &self.0 {
            Source::Remote(model) => model.tariff(),
            Source::Scripted(model) => &model.tariff,
        }
    }

    /// The dearest rates that a call of at most this input can meet now. `None` if it has no price.
    pub fn rates(&self, input_tokens: u64) -> Option<Rates> {
        self.tariff().rates(input_tokens)
    }

    pub fn prepare(&self, request: &Request<'_>) -> Call {
        self.prepare_next(request, &mut Memo::default())
    }

    /// The same, for a request whose turns start with those that `memo` was last used for.
    pub fn prepare_next(&self, request: &Request<'_>, memo: &mut Memo) -> Call {
        let prepared = match &self.0 {
            Source::Remote(model) => {
                Prepared::Remote { request: model.encode(request, memo), model: model.clone() }
            }
            Source::Scripted(model) => {
                let (answer, delay_ms) = model.answer(request);
                Prepared::Scripted { answer, delay_ms }
            }
        };
        Call { prepared, meter: Meter::new(self.clone(), request.output_cap) }
    }
}

impl Call {
    /// The JSON that it would send. A scripted model is sent none.
    pub fn body(&self) -> &[u8] {
        match &self.prepared {
            Prepared::Remote { request, .. } => &request.body,
            Prepared::Scripted { .. } => &[],
        }
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Dropping the future ends the request.
    pub async fn send(self, mut on_delta: impl FnMut(Delta<'_>) + Send) -> Result<Answer, Failure> {
        match self.prepared {
            Prepared::Remote { model, request } => {
                model.send(request, &self.meter, &mut on_delta).await
            }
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
