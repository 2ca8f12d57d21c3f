//! Reserves for each embedding request and books it, so that the project's limits bind it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use volery_core::{ChargeOp, Refusal, Usage};
use volery_kb::{Budget, EmbedError, EmbeddingUsage};
use volery_models::Pricing;
use volery_project::{Command, Error};
use volery_service::Connector;
use volery_spec::AgentId;

/// Whose spend a request is, and the host that books it.
#[derive(Clone)]
pub(crate) struct Payer {
    /// `None` for the user.
    pub agent: Option<AgentId>,
    pub host: Arc<dyn Connector>,
}

impl Payer {
    async fn commit(&self, op: ChargeOp) -> Result<(), Error> {
        self.host.commit(Command::Charge(op)).await.map(drop)
    }
}

#[derive(Clone)]
pub(crate) struct EmbeddingBudget {
    pub payer: Payer,
    pub model: String,
    pub pricing: Arc<Pricing>,
    /// Added to a refusal if the price is a guess.
    pub notice: Option<String>,
}

impl EmbeddingBudget {
    fn estimate(&self, input: u64) -> Usage {
        self.pricing.price(Usage { input, estimated: true, ..Usage::default() }, &Value::Null)
    }
}

impl Budget for EmbeddingBudget {
    fn reserve(&self, bytes: u64) -> BoxFuture<'_, Result<String, EmbedError>> {
        Box::pin(async move {
            let id = format!("{:016x}", fastrand::u64(..));
            // No token is shorter than a byte.
            let (agent, model, max) =
                (self.payer.agent.clone(), self.model.clone(), self.estimate(bytes));
            match self.payer.commit(ChargeOp::Reserve { id: id.clone(), agent, model, max }).await {
                Ok(()) => Ok(id),
                Err(Error::Refused(Refusal::NotNow(why))) => {
                    let notice = self.notice.iter().map(|notice| format!(" ({notice})"));
                    Err(EmbedError::OverBudget(why + &notice.collect::<String>()))
                }
                Err(error) => Err(EmbedError::Setup(format!("its cost cannot be booked: {error}"))),
            }
        })
    }

    fn settle(&self, id: String, bytes: u64, used: EmbeddingUsage) -> BoxFuture<'_, ()> {
        let usage = match used {
            EmbeddingUsage::Nothing => Usage::default(),
            EmbeddingUsage::Unknown => self.estimate(Usage::tokens_in(bytes)),
            EmbeddingUsage::Reported(report) => {
                let counts = ["prompt_tokens", "total_tokens"].map(|key| report[key].as_u64());
                let counted = counts.into_iter().flatten().find(|count| *count > 0);
                let input = counted.unwrap_or(Usage::tokens_in(bytes));
                let usage = Usage { input, estimated: counted.is_none(), ..Usage::default() };
                self.pricing.price(usage, &report)
            }
        };
        // If this fails, the reservation stays and is booked whole.
        Box::pin(async move { drop(self.payer.commit(ChargeOp::Settle { id, usage }).await) })
    }
}
