//! Commits. One transaction holds a batch of inputs, their text and events, and the changed state.

use std::ops::Deref;
use std::path::Path;

use rusqlite::{Connection, Params, params};
use serde::Serialize;
use volery_core::{Content, ContentId, Event, EventKind, Input, RowChange, Timestamp, Usage};

use crate::{Json, Reader, Result, format, totals};

/// An input that the core accepted, with the text that it refers to and the events that it gave.
#[derive(Debug, Clone)]
pub struct JournalEntry {
    pub at: Timestamp,
    pub input: Input,
    pub contents: Vec<(ContentId, Content)>,
    pub events: Vec<Event>,
}

/// The connection that writes a journal. The caller must ensure that there is only one.
#[derive(Debug)]
pub struct Writer(Reader);

impl Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}

impl Writer {
    /// Creates the journal, or brings it to the current format.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(Reader { db: format::open_for_writing(path)? }))
    }

    /// Adds an entry to the open transaction. Only this connection can read it before the commit.
    pub fn append(&mut self, entry: &JournalEntry) -> Result<()> {
        self.in_transaction(|db| append(db, entry))
    }

    /// Stores a command's result under its idempotency key, in the open transaction.
    pub fn remember(&mut self, key: &str, receipt: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO receipts VALUES (?, ?)";
        self.in_transaction(|db| run(db, sql, params![key, Json(receipt)]).map(drop))
    }

    /// Returns once all that was appended is on disk, with the state that it led to.
    pub fn commit<'a>(&mut self, mut changes: impl Iterator<Item = RowChange<'a>>) -> Result<()> {
        self.in_transaction(|db| {
            changes.try_for_each(|change| save(db, &change).map(drop))?;
            run(db, "COMMIT", []).map(drop)
        })
    }

    /// On an error, nothing since the last commit is kept.
    fn in_transaction(&mut self, write: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let db = &self.0.db;
        if db.is_autocommit() {
            run(db, "BEGIN IMMEDIATE", [])?;
        }
        write(db)
            .map_err(|error| error.or_disk_full(Path::new(db.path().unwrap_or_default())))
            .inspect_err(|_| drop(db.execute_batch("ROLLBACK")))
    }
}

fn run(db: &Connection, sql: &str, params: impl Params) -> Result<i64> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(db.last_insert_rowid())
}

fn append(db: &Connection, entry: &JournalEntry) -> Result<()> {
    let (at, version) = (entry.at.0, env!("CARGO_PKG_VERSION"));
    let input = run(
        db,
        "INSERT INTO inputs VALUES (NULL, ?, ?, ?)",
        params![at, version, Json(&entry.input)],
    )?;
    for (id, content) in &entry.contents {
        run(db, "INSERT INTO contents VALUES (?, ?)", params![id.0, Json(content)])?;
    }
    for Event { agent, kind } in &entry.events {
        let agent = agent.as_ref().map(|agent| agent.as_str());
        let seq = run(
            db,
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?)",
            params![input, at, agent, Json(kind)],
        )?;
        if kind.usage() != Usage::default() {
            totals::book(db, entry.at, kind.usage().into())?;
        }
        if let Some(team) = kind.team() {
            run(db, "INSERT INTO team_events VALUES (?, ?)", params![team.as_str(), seq])?;
        }
        match (kind, kind.ends()) {
            (EventKind::Configured, _) => run(db, "INSERT INTO configs VALUES (?)", [input]),
            (EventKind::MessageCreated(message), _) => {
                let row = params![message.id.0, seq, Json(&message.to)];
                run(db, "INSERT INTO messages VALUES (?, ?, ?)", row)
            }
            (EventKind::ActivationStarted { activation, .. }, _) => {
                run(db, "INSERT INTO activations VALUES (?, ?, NULL)", params![activation.0, seq])
            }
            (EventKind::Queued(queued), _) => {
                let row = params![seq, queued.platform, queued.lane];
                run(db, "INSERT INTO outbox VALUES (?, ?, ?, 0)", row)
            }
            (EventKind::Outbound { entry_seq, part, parts, .. }, _) if part < parts => {
                run(db, "UPDATE outbox SET sent = ? WHERE event = ?", params![part, entry_seq])
            }
            (
                EventKind::Outbound { entry_seq, .. }
                | EventKind::OutboundSkipped { entry_seq: Some(entry_seq), .. }
                | EventKind::OutboundFailed { entry_seq, .. },
                _,
            ) => run(db, "DELETE FROM outbox WHERE event = ?", [entry_seq]),
            (_, Some(activation)) => {
                run(db, "UPDATE activations SET ended = ? WHERE id = ?", params![seq, activation.0])
            }
            (_, None) => continue,
        }?;
    }
    Ok(())
}

fn save(db: &Connection, change: &RowChange<'_>) -> Result<i64> {
    match change {
        RowChange::Head(head) => run(db, "REPLACE INTO head VALUES (1, ?)", [Json(head)]),
        RowChange::Agent(id, None) => run(db, "DELETE FROM agents WHERE id = ?", [id.as_str()]),
        RowChange::Agent(id, Some(agent)) => {
            run(db, "REPLACE INTO agents VALUES (?, ?)", params![id.as_str(), Json(agent)])
        }
        RowChange::Signal(id, Some((agent, signal))) => run(
            db,
            "REPLACE INTO signals VALUES (?, ?, ?)",
            params![id.0, agent.as_str(), Json(signal)],
        ),
        RowChange::Signal(id, None) => run(db, "DELETE FROM signals WHERE id = ?", [id.0]),
        RowChange::Timer(id, Some(timer)) => {
            run(db, "REPLACE INTO timers VALUES (?, ?)", params![id.0, Json(timer)])
        }
        RowChange::Timer(id, None) => run(db, "DELETE FROM timers WHERE id = ?", [id.0]),
        RowChange::Approval(id, Some(approval)) => {
            run(db, "REPLACE INTO approvals VALUES (?, ?)", params![id.0, Json(approval)])
        }
        RowChange::Spend(until, agent, Some(amount)) => run(
            db,
            "REPLACE INTO spend VALUES (?, ?, ?)",
            params![until.0, agent.as_str(), Json(amount)],
        ),
        RowChange::Spend(until, agent, None) => run(
            db,
            "DELETE FROM spend WHERE until = ? AND agent = ?",
            params![until.0, agent.as_str()],
        ),
        RowChange::Task(id, Some(task)) => {
            run(db, "REPLACE INTO tasks VALUES (?, ?)", params![id.as_str(), Json(task)])
        }
        RowChange::Task(id, None) => run(db, "DELETE FROM tasks WHERE id = ?", [id.as_str()]),
        RowChange::Team(id, Some(team)) => {
            run(db, "REPLACE INTO teams VALUES (?, ?)", params![id.as_str(), Json(team)])
        }
        RowChange::Team(id, None) => run(db, "DELETE FROM teams WHERE id = ?", [id.as_str()]),
        RowChange::Plan(id, Some(plan)) => {
            run(db, "REPLACE INTO plans VALUES (?, ?)", params![id.0, Json(plan)])
        }
        RowChange::Plan(id, None) => run(db, "DELETE FROM plans WHERE id = ?", [id.0]),
        RowChange::Schedule(id, Some(schedule)) => {
            run(db, "REPLACE INTO schedules VALUES (?, ?)", params![id.0, Json(schedule)])
        }
        RowChange::Schedule(id, None) => run(db, "DELETE FROM schedules WHERE id = ?", [id.0]),
        RowChange::Approval(id, None) => run(db, "DELETE FROM approvals WHERE id = ?", [id.0]),
    }
}
