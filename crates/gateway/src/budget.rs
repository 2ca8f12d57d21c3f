//! A call's place in the project's budget, from its reservation to its booking.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::oneshot;
use volery_core::{InFlightRequest, RequestEstimate, Usage, Usd};
use volery_models::{Meter, Pricing, ReplyReader};
use volery_spec::Protocol;

/// Where a gateway sends its messages. They must arrive in order.
pub type BudgetSink = Arc<dyn Fn(BudgetMessage) + Send + Sync>;

/// Every `Reserve` is followed by one `Finish`, unless the process ends first.
pub enum BudgetMessage {
    Reserve(Box<CallQuote>),
    Finish { id: u64, usage: Usage, met_cap: bool },
}

/// A model call that waits for its reservation.
pub struct CallQuote {
    /// No other call of this process has it.
    pub id: u64,
    pub model: String,
    pub pricing: Arc<Pricing>,
    pub estimate: RequestEstimate,
    pub min_cap: u32,
    pub progress: ReplyProgress,
    /// Takes the output cap once the reservation is committed. Dropping it refuses the call.
    pub admit: oneshot::Sender<u32>,
}

/// How far a call has got, for a host that ends before the call does.
#[derive(Clone, Default)]
pub struct ReplyProgress(Arc<OnceLock<(InFlightRequest, Meter)>>);

impl ReplyProgress {
    pub fn usage(&self) -> Usage {
        let Some((flight, meter)) = self.0.get() else { return Usage::default() };
        meter.reported().unwrap_or_else(|| flight.estimate(meter.output()))
    }
}

/// Dollars for each web search that a provider makes for its model.
pub(crate) fn search_fee(protocol: Protocol) -> f64 {
    if protocol == Protocol::Google { 0.014 } else { 0.01 }
}

/// A call that the budget knows of. Dropping it books what has arrived.
pub(crate) struct OpenCall {
    id: u64,
    /// `None` once it is booked.
    sink: Option<BudgetSink>,
    protocol: Protocol,
    pricing: Arc<Pricing>,
    progress: ReplyProgress,
    pub flight: InFlightRequest,
    /// Set while the provider may be at work on it.
    pub reader: Option<ReplyReader>,
}

impl OpenCall {
    /// Waits for room. `None` if a limit refuses the call, or its turn is over.
    pub async fn reserve(
        sink: &BudgetSink,
        (protocol, model): (Protocol, String),
        pricing: Arc<Pricing>,
        estimate: RequestEstimate,
        min_cap: u32,
    ) -> Option<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        let (progress, (admit, admitted)) = (ReplyProgress::default(), oneshot::channel());
        let mut call = Self {
            id,
            sink: Some(sink.clone()),
            protocol,
            pricing: pricing.clone(),
            progress: progress.clone(),
            flight: InFlightRequest { estimate, cap: 0 },
            reader: None,
        };
        let quote = CallQuote { id, model, pricing, estimate, min_cap, progress, admit };
        sink(BudgetMessage::Reserve(quote.into()));
        call.flight.cap = admitted.await.ok()?;
        Some(call)
    }

    /// Call it just before the request is sent.
    pub fn start(&mut self) {
        let reader = ReplyReader::new(self.protocol, self.pricing.clone(), self.flight.cap);
        let _ = self.progress.0.set((self.flight, reader.meter().clone()));
        self.reader = Some(reader);
    }

    pub fn is_lowered(&self) -> bool {
        self.flight.cap < self.flight.estimate.cap
    }

    /// Books it, if that is not done yet, and returns what was booked.
    pub fn finish(&mut self) -> Option<Usage> {
        let (sink, flight) = (self.sink.take()?, self.flight);
        let (mut usage, mut met_cap) = (Usage::default(), false);
        if let Some(reader) = self.reader.take() {
            usage = reader.usage(|output| flight.estimate(output));
            met_cap = reader.is_truncated() || usage.output >= flight.cap.into();
            if usage.usd.0 > 0 {
                let fees = Usd::from(reader.searches() as f64 * search_fee(self.protocol));
                usage.usd.0 = usage.usd.0.saturating_add(fees.0);
            }
        }
        sink(BudgetMessage::Finish { id: self.id, usage, met_cap });
        Some(usage)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.finish();
    }
}
