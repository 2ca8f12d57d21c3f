//! The live table below the progress lines: what each agent is doing, for how long, and its tokens.

use std::collections::BTreeMap;

use console::{Alignment, Style, pad_str};
use volery_core::{EventKind, ModelJob, Timestamp};
use volery_project::{AgentStatus, AgentView, DeltaKind, EventView, LiveDelta, now, span};
use volery_spec::AgentId;
use volery_spec::text::{self, printable};

use crate::show;

const STREAM_BYTES: usize = 60;

#[derive(Default)]
pub struct StatusBoard(BTreeMap<AgentId, AgentRow>);

/// An agent with an open activation.
struct AgentRow {
    since: Timestamp,
    tokens: u64,
    activity: String,
    /// The end of the reply that is arriving.
    streamed: String,
}

impl AgentRow {
    fn new(since: Timestamp, activity: String) -> Self {
        Self { since, tokens: 0, activity, streamed: String::new() }
    }
}

impl StatusBoard {
    pub fn is_busy(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn seed(&mut self, agents: Vec<AgentView>) {
        let running = agents.into_iter().filter(|agent| agent.status == AgentStatus::Running);
        self.0.extend(running.map(|agent| (agent.id, AgentRow::new(agent.since.0, agent.detail))));
    }

    pub fn follow(&mut self, event: &EventView) {
        let Some(agent) = &event.agent else { return };
        if matches!(event.kind, EventKind::ActivationStarted { .. }) {
            self.0.insert(agent.clone(), AgentRow::new(event.at.0, String::new()));
        } else if event.kind.ends().is_some() {
            self.0.remove(agent);
        }
        let Some(row) = self.0.get_mut(agent) else { return };
        row.tokens += event.kind.usage().total();
        row.activity = match event.kind {
            EventKind::ModelRequested { job: ModelJob::Summary, .. } => "summarising".into(),
            EventKind::ModelRequested { .. } => "thinking".into(),
            EventKind::ToolCalled { .. }
            | EventKind::SubagentStarted { .. }
            | EventKind::ApprovalRequested(_)
            | EventKind::LimitReached { .. } => event.summary.clone(),
            EventKind::CoderStarted { ref engine, .. } => format!("works in {engine}"),
            EventKind::CoderSaid { .. } => event.summary.clone(),
            EventKind::ModelFailed { .. } => "waits to retry".into(),
            _ => return,
        };
        row.streamed.clear();
    }

    pub fn stream(&mut self, delta: &LiveDelta) {
        let Some(row) = self.0.get_mut(&delta.agent).filter(|_| delta.kind != DeltaKind::Arguments)
        else {
            return;
        };
        row.streamed = text::tail(&(row.streamed.clone() + &delta.text), STREAM_BYTES).into();
    }

    /// Renders at most `height` lines, ending in `footer`. There are none while no agent is
    /// working.
    pub fn lines(&self, height: usize, name_width: usize, footer: &str) -> Vec<String> {
        if !self.is_busy() {
            return Vec::new();
        }
        let now = now();
        let spinner = crate::live::spinner();
        let dim = Style::new().dim().for_stderr();
        let line = |(agent, row): (&AgentId, &AgentRow)| {
            let name = Style::new().bold().for_stderr().apply_to(pad_str(
                agent.as_str(),
                name_width,
                Alignment::Left,
                None,
            ));
            let took = span(now.since(row.since).max(1000));
            let streamed = dim.apply_to(printable(&text::one_line(&row.streamed, STREAM_BYTES)));
            format!(
                "{spinner} {took:>6}  {name}  {:>6} tokens  {} {streamed}",
                show::count(row.tokens),
                printable(&row.activity)
            )
        };
        let mut lines = vec![String::new()];
        lines.extend(self.0.iter().take(height.saturating_sub(2).max(1)).map(line));
        lines.push(dim.apply_to(format!("{} at work · {footer}", self.0.len())).to_string());
        lines
    }
}
