//! A project's state as named rows, which can be compared and exported.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use volery_core::{RowChange, Snapshot};

/// The state, by names such as `agent pm`.
pub(super) type NamedRows = BTreeMap<String, Value>;

pub(super) fn rows_of(state: &Snapshot) -> NamedRows {
    let mut rows = NamedRows::new();
    state.changes().for_each(|change| save(&mut rows, &change));
    rows
}

pub(super) fn save(rows: &mut NamedRows, change: &RowChange<'_>) {
    let (name, row) = match change {
        RowChange::Head(row) => ("project".into(), json!(row)),
        RowChange::Agent(id, row) => (format!("agent {id}"), json!(row)),
        RowChange::Signal(id, row) => (format!("signal {id}"), json!(row)),
        RowChange::Timer(id, row) => (format!("timer {id}"), json!(row)),
        RowChange::Approval(id, row) => (format!("approval {id}"), json!(row)),
        RowChange::Spend(until, agent, row) => (format!("spend of {agent} to {until}"), json!(row)),
        RowChange::Task(id, row) => (format!("task {id}"), json!(row)),
        RowChange::Team(id, row) => (format!("team {id}"), json!(row)),
        RowChange::Plan(id, row) => (format!("plan {id}"), json!(row)),
        RowChange::Schedule(id, row) => (format!("schedule {id}"), json!(row)),
    };
    match row {
        Value::Null => rows.remove(&name),
        row => rows.insert(name, row),
    };
}
