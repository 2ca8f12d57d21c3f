//! Where a model's replies come from.

use std::sync::Arc;

use crate::Tariff;
use crate::remote::RemoteModel;
use crate::script::ScriptedModel;

#[derive(Debug, Clone)]
pub(crate) enum ModelSource {
    Remote(Arc<RemoteModel>),
    Scripted(Arc<ScriptedModel>),
}

impl ModelSource {
    pub fn tariff(&self) -> &Tariff {
        match self {
            Self::Remote(model) => model.tariff(),
            Self::Scripted(model) => &model.tariff,
        }
    }
}
