//! A project's state as named rows, which can be compared and exported.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use volery_core::{Change, Snapshot};

/// The state, by names such as `agent pm`.
pub(super) type Rows = BTreeMap<String, Value>;

pub(super) fn rows_of(state: &Snapshot) -> Rows {
    let mut rows = Rows::new();
    state.changes().for_each(|change| save(&mut rows, &change));
    rows
}

pub(super) fn save(rows: &mut Rows, change: &Change<'_>) {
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
