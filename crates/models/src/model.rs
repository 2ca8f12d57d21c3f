//! A model, and a request that is prepared for it.

use std::sync::Arc;

use volery_core::Rates;
use volery_spec::{Preset, ScriptedReplies, Tuning};

use crate::meter::MeterPrices;
use crate::remote::{EncodedRequest, RemoteModel};
use crate::script::ScriptedModel;
use crate::source::ModelSource;
use crate::{Completion, Delta, EncodingCache, Endpoint, Meter, ModelError, ModelRequest, Pricing};

/// A model with its settings. Clones share the workarounds that are learnt for it.
#[derive(Debug, Clone)]
pub struct Model(ModelSource);

/// A request that is ready to go, and borrows nothing.
#[derive(Debug)]
pub struct PreparedRequest {
    prepared: PreparedKind,
    meter: Meter,
}

#[derive(Debug)]
enum PreparedKind {
    Remote { model: Arc<RemoteModel>, request: EncodedRequest },
    Scripted { answer: Result<Completion, ModelError>, delay_ms: u64 },
}

impl Model {
    /// `headers` are the preset's, with their placeholders filled in.
    pub fn remote(
        endpoint: Arc<Endpoint>,
        preset: Preset,
        tuning: &Tuning,
        headers: &[(String, String)],
    ) -> Result<Self, ModelError> {
        Ok(Self(ModelSource::Remote(Arc::new(RemoteModel::new(
            endpoint, preset, tuning, headers,
        )?))))
    }

    pub fn scripted(script: ScriptedReplies, preset: &Preset) -> Self {
        Self(ModelSource::Scripted(Arc::new(ScriptedModel::new(script, preset))))
    }

    fn preset(&self) -> &Preset {
        match &self.0 {
            ModelSource::Remote(model) => &model.preset,
            ModelSource::Scripted(model) => &model.preset,
        }
    }

    /// The context window in tokens, or a guess at it.
    pub fn window(&self) -> u64 {
        let listed = || self.pricing().window();
        let written = self.preset().context_limit.filter(|tokens| *tokens > 0);
        written.or_else(listed).unwrap_or(Preset::DEFAULT_CONTEXT_LIMIT)
    }

    /// The output cap in the preset or in its options.
    pub fn written_cap(&self) -> Option<u32> {
        match &self.0 {
            ModelSource::Remote(model) => model.settings.cap,
            ModelSource::Scripted(model) => model.preset.max_output_tokens,
        }
    }

    /// The largest output cap that the model takes, once its provider has rejected a larger one.
    pub fn ceiling(&self) -> Option<u32> {
        match &self.0 {
            ModelSource::Remote(model) => model.workarounds().ceiling,
            ModelSource::Scripted(_) => None,
        }
    }

    /// The first call may decode the price catalogue.
    pub fn pricing(&self) -> &Pricing {
        self.0.pricing()
    }

    /// Returns the highest rates that a call with at most this input could be charged, or `None` if
    /// the model has no price.
    pub fn rates(&self, input_tokens: u64) -> Option<Rates> {
        self.pricing().rates(input_tokens)
    }

    pub fn prepare(&self, request: &ModelRequest<'_>) -> PreparedRequest {
        self.prepare_next(request, &mut EncodingCache::default())
    }

    /// Like `prepare`, but encodes only the turns that are new. The request's turns must start with
    /// those that `cache` was last used for.
    pub fn prepare_next(
        &self,
        request: &ModelRequest<'_>,
        cache: &mut EncodingCache,
    ) -> PreparedRequest {
        let prepared = match &self.0 {
            ModelSource::Remote(model) => {
                PreparedKind::Remote { request: model.encode(request, cache), model: model.clone() }
            }
            ModelSource::Scripted(model) => {
                let (answer, delay_ms) = model.answer(request);
                PreparedKind::Scripted { answer, delay_ms }
            }
        };
        let meter = Meter::new(MeterPrices::Of(self.0.clone()), request.output_cap);
        PreparedRequest { prepared, meter }
    }
}

impl PreparedRequest {
    /// The JSON that it would send. A scripted model is sent none.
    pub fn body(&self) -> &[u8] {
        match &self.prepared {
            PreparedKind::Remote { request, .. } => &request.body,
            PreparedKind::Scripted { .. } => &[],
        }
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Dropping the future ends the request.
    pub async fn send(
        self,
        mut on_delta: impl FnMut(Delta<'_>) + Send,
    ) -> Result<Completion, ModelError> {
        match self.prepared {
            PreparedKind::Remote { model, request } => {
                model.send(request, self.meter.reading(), &mut on_delta).await
            }
            PreparedKind::Scripted { answer, delay_ms } => {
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
