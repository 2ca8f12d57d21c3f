//! The meters of the requests in flight, for booking what had arrived of one that is cancelled.

use std::collections::HashMap;

use parking_lot::Mutex;
use volery_core::{AbandonedRequest, ChargeOp, Input, RequestId};
use volery_models::Meter;
use volery_spec::AgentId;

type ByRequest = HashMap<(AgentId, RequestId), Meter>;

#[derive(Default)]
pub(crate) struct Meters(Mutex<ByRequest>);

impl Meters {
    pub fn watch(&self, agent: &AgentId, request: RequestId, meter: Meter) {
        self.0.lock().insert((agent.clone(), request), meter);
    }

    pub fn take(&self, agent: &AgentId, request: RequestId) -> Option<Meter> {
        self.0.lock().remove(&(agent.clone(), request))
    }

    /// A request that was never sent has no meter.
    pub fn book(&self, abandoned: Vec<AbandonedRequest>) -> Input {
        let rest = abandoned.into_iter().filter_map(|it| {
            let meter = self.take(it.booked.agent.as_ref()?, it.request)?;
            it.rest(meter.reported(), meter.output())
        });
        Input::Charge(ChargeOp::Book(rest.collect()).into())
    }
}
