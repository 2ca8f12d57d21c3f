//! What was spent within the rolling window, in slices that expire whole.

use std::collections::{BTreeMap, BTreeSet};

use volery_spec::{AgentId, Span};

use crate::{Amount, RowChange, Spend, Timestamp};

/// The window is divided into this many slices. Spend expires at most one slice late, and never
/// early.
const SLICES: u64 = 200;
const DAY_MS: u64 = 86_400_000;

type SliceKey = (Timestamp, AgentId);

#[derive(Debug, Default)]
pub(super) struct Spending {
    slices: BTreeMap<SliceKey, Amount>,
    total: Amount,
    by_agent: BTreeMap<AgentId, Amount>,
    unsaved: BTreeSet<SliceKey>,
}

impl Spending {
    pub fn restore(rows: Vec<Spend>) -> Self {
        let mut spending = Self::default();
        rows.into_iter().for_each(|row| spending.add((row.until, row.agent), row.amount));
        spending.mark_saved();
        spending
    }

    pub fn book(&mut self, agent: &AgentId, amount: Amount, now: Timestamp, window: Span) {
        let slice = if window.0 == 0 { DAY_MS } else { (window.0 / SLICES).clamp(1, DAY_MS) };
        let until = Timestamp(0).plus(now.since(Timestamp(0)).next_multiple_of(slice));
        self.add((until, agent.clone()), amount);
    }

    fn add(&mut self, key: SliceKey, amount: Amount) {
        for sum in [
            &mut self.total,
            self.by_agent.entry(key.1.clone()).or_default(),
            self.slices.entry(key.clone()).or_default(),
        ] {
            *sum = sum.plus(amount);
        }
        self.unsaved.insert(key);
    }

    pub fn expire(&mut self, now: Timestamp, window: Span) {
        while let Some(oldest) =
            self.slices.first_entry().filter(|oldest| has_expired(oldest.key().0, now, window))
        {
            let (key, amount) = oldest.remove_entry();
            for sum in [&mut self.total, self.by_agent.entry(key.1.clone()).or_default()] {
                *sum = sum.minus(amount);
            }
            self.unsaved.insert(key);
        }
    }

    /// What one agent, or everyone, has spent within the window that ends now.
    pub fn within(&self, agent: Option<&AgentId>, now: Timestamp, window: Span) -> Amount {
        let booked =
            agent.map_or(self.total, |agent| self.by_agent.get(agent).copied().unwrap_or_default());
        let expired =
            self.slices.iter().take_while(|((until, _), _)| has_expired(*until, now, window));
        expired
            .filter(|((_, by), _)| agent.is_none_or(|agent| agent == by))
            .fold(booked, |sum, (_, old)| sum.minus(*old))
    }

    /// The first time after `now` at which so much has expired that the rest `is_low_enough`.
    pub fn first_time(
        &self,
        agent: Option<&AgentId>,
        (now, window): (Timestamp, Span),
        is_low_enough: impl Fn(Amount) -> bool,
    ) -> Option<Timestamp> {
        let mut rest = self.within(agent, now, window);
        let mut slices = self.slices.iter().filter(|((until, by), _)| {
            window.0 != 0 && !has_expired(*until, now, window) && agent.is_none_or(|it| it == by)
        });
        slices.find_map(|((until, _), amount)| {
            rest = rest.minus(*amount);
            is_low_enough(rest).then(|| until.plus(window.0))
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        self.unsaved
            .iter()
            .map(|key| RowChange::Spend(key.0, &key.1, self.slices.get(key).copied()))
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
    }
}

fn has_expired(until: Timestamp, now: Timestamp, window: Span) -> bool {
    window.0 != 0 && until.plus(window.0) <= now
}
