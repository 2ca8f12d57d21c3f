//! A core that is fed a record, and the state that its changes add up to.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use volery_core::{Change, Event, Input, Project, Refusal, Snapshot, Timestamp};
use volery_store::Entry;

use super::Difference;

/// A row that changes often is serialised only once for this many inputs.
const INPUTS_TO_A_SAVE: u64 = 1024;

/// The state, by names such as `agent pm`.
pub(super) type Rows = BTreeMap<String, Value>;

#[derive(Default)]
pub(crate) struct Replayer {
    project: Project,
    rows: Rows,
    inputs: u64,
    events: u64,
}

impl Replayer {
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The number of the last event.
    pub fn last_seq(&self) -> u64 {
        self.events
    }

    pub fn decide(&mut self, at: Timestamp, input: &Input) -> Result<Vec<Event>, Refusal> {
        let events = self.project.apply(at, input)?.events;
        (self.inputs, self.events) = (self.inputs + 1, self.events + events.len() as u64);
        if self.inputs.is_multiple_of(INPUTS_TO_A_SAVE) {
            self.state();
        }
        Ok(events)
    }

    /// Decides on the entry's input, which must give the entry's events.
    pub fn confirm(&mut self, entry: &Entry) -> Result<(), Difference> {
        let (before, decided) = (self.events, self.decide(entry.at, &entry.input));
        Difference::of_decisions(before, entry, &decided).map_or(Ok(()), Err)
    }

    pub(super) fn state(&mut self) -> &Rows {
        self.project.changes().for_each(|change| save(&mut self.rows, &change));
        self.project.mark_saved();
        &self.rows
    }
}

pub(super) fn rows_of(state: &Snapshot) -> Rows {
    let mut rows = Rows::new();
    state.changes().for_each(|change| save(&mut rows, &change));
    rows
}

fn save(rows: &mut Rows, change: &Change<'_>) {
    let (name, row) = match change {
        Change::Head(row) => ("project".into(), json!(row)),
        Change::Agent(id, row) => (format!("agent {id}"), json!(row)),
        Change::Signal(id, row) => (format!("signal {id}"), json!(row)),
        Change::Timer(id, row) => (format!("timer {id}"), json!(row)),
        Change::Approval(id, row) => (format!("approval {id}"), json!(row)),
        Change::Spend(until, agent, row) => (format!("spend of {agent} to {until}"), json!(row)),
        Change::Task(id, row) => (format!("task {id}"), json!(row)),
        Change::Team(id, row) => (format!("team {id}"), json!(row)),
        Change::Plan(id, row) => (format!("plan {id}"), json!(row)),
        Change::Schedule(id, row) => (format!("schedule {id}"), json!(row)),
    };
    match row {
        Value::Null => rows.remove(&name),
        row => rows.insert(name, row),
    };
}
