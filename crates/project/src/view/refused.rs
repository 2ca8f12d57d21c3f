//! What was refused because nobody answered, for the result of a task, a task team or a run.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Asked, RefusedRequest, RefusedRequests};
use volery_spec::AgentId;
use volery_spec::text::one_line;

use super::View;
use super::phrases::{LINE_CHARS, call_words};
use crate::Error;

/// What needed a person and was refused, because nobody was there.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct RefusedView {
    /// The earliest 20, without repeats.
    pub items: Vec<RefusedItem>,
    /// How many more there were. The events have them all.
    pub more: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct RefusedItem {
    pub agent: AgentId,
    pub kind: RefusedKind,
    /// The call, the host or the question, in one line.
    pub what: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusedKind {
    Call,
    #[serde(rename = "host")]
    Site,
    Question,
}

impl RefusedView {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |RefusedItem { agent, kind, what }: &RefusedItem| match kind {
            RefusedKind::Call => format!("{agent}: {what}"),
            RefusedKind::Site => format!("{agent}: the host {what}"),
            RefusedKind::Question => format!("{agent} asked: {what}"),
        };
        let more = (self.more > 0).then(|| format!("and {} more", self.more));
        self.items.iter().map(line).chain(more).collect()
    }

    /// The user knows a backlog's task by its name, and not by the ids of its agents.
    pub(super) fn as_of(&self, name: &str) -> Self {
        let named = |item: &RefusedItem| RefusedItem { agent: name.into(), ..item.clone() };
        Self { items: self.items.iter().map(named).collect(), more: self.more }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.items.iter().cloned().for_each(|item| self.add(item));
        self.more = self.more.saturating_add(other.more);
    }

    fn add(&mut self, item: RefusedItem) {
        match self.items.len() < RefusedRequests::LISTED {
            _ if self.items.contains(&item) => {}
            true => self.items.push(item),
            false => self.more = self.more.saturating_add(1),
        }
    }
}

impl View {
    pub(super) fn refused(&self, requests: &RefusedRequests) -> Result<RefusedView, Error> {
        let mut view = RefusedView { items: Vec::new(), more: requests.more };
        for RefusedRequest { agent, what } in &requests.first {
            let (kind, what) = match what {
                Asked::Call(call) => (RefusedKind::Call, call_words(&self.journal.call(*call)?)),
                Asked::Site(site) => (RefusedKind::Site, site.clone()),
                Asked::Question(text) => {
                    (RefusedKind::Question, one_line(&self.text(*text)?, LINE_CHARS))
                }
            };
            view.add(RefusedItem { agent: agent.clone(), kind, what });
        }
        Ok(view)
    }
}
