//! Where a model's replies come from.

use std::sync::Arc;

use crate::Pricing;
use crate::remote::RemoteModel;
use crate::script::ScriptedModel;

#[derive(Debug, Clone)]
pub(crate) enum ModelSource {
    Remote(Arc<RemoteModel>),
    Scripted(Arc<ScriptedModel>),
}

impl ModelSource {
    pub fn pricing(&self) -> &Pricing {
        match self {
            Self::Remote(model) => model.pricing(),
            Self::Scripted(model) => &model.pricing,
        }
    }
}
