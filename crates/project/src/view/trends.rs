//! What an overview draws: spend over time, and who talks to whom. Neither reads the whole record.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Amount, EventKind, Timestamp};
use volery_store::Window;

use super::{Time, View};
use crate::Error;

#[derive(Debug, Serialize, JsonSchema)]
pub struct SpendPoint {
    pub at: Time,
    /// Since the project began.
    pub total: Amount,
    /// Within the budget's window that ends here.
    pub counted: Amount,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MessageFlow {
    pub sender: String,
    /// An agent, `user` or a channel.
    pub recipient: String,
    pub messages: u64,
    pub last_at: Time,
}

impl View {
    /// Returns `steps + 1` evenly spaced points, from just before the first spend to the last. It
    /// is empty if nothing was spent.
    pub fn spend_over_time(&self, steps: u16) -> Result<Vec<SpendPoint>, Error> {
        self.at_once(|| {
            let Some((first, last)) = self.journal.spending_period()? else {
                return Ok(Vec::new());
            };
            let (start, steps) = (Timestamp(first.0 - 1000), u64::from(steps.max(1)));
            let window = self.spec()?.limits.window.0;
            let point = |step| {
                let at = start.plus(last.since(start) * step / steps);
                let total = self.journal.spent_by(at)?;
                let expired = match window {
                    0 => Amount::default(),
                    _ => self.journal.spent_by(Timestamp(at.0.saturating_sub_unsigned(window)))?,
                };
                Ok(SpendPoint { at: Time(at), total, counted: total.minus(expired) })
            };
            (0..=steps).map(point).collect()
        })
    }

    /// Each pair of sender and recipient among the last `messages`.
    pub fn exchanges(&self, messages: u64) -> Result<Vec<MessageFlow>, Error> {
        let mut pairs = BTreeMap::new();
        for record in self.journal.messages(Window::Last(messages))? {
            if let EventKind::MessageCreated(message) = record.kind {
                let pair = (message.from.to_string(), message.to.to_string());
                let (count, last) = pairs.entry(pair).or_insert((0, record.at));
                (*count, *last) = (*count + 1, record.at);
            }
        }
        let exchange = |((sender, recipient), (messages, last))| MessageFlow {
            sender,
            recipient,
            messages,
            last_at: Time(last),
        };
        Ok(pairs.into_iter().map(exchange).collect())
    }
}
