//! Queries. Each uses an index, so its cost does not grow with the journal.

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, Params, Row, params};
use serde::de::DeserializeOwned;
use volery_core::{
    Address, Agent, Approval, Body, CallId, Content, ContentId, EventKind, Head, Input, Message,
    MessageId, Phase, Snapshot, Spend, Task, Team, Timestamp, ToolCall,
};
use volery_spec::{AgentId, Spec, TaskId, TeamId};

use crate::{Json, Result, format};

/// A connection that reads a journal. Any number of processes may hold one.
#[derive(Debug)]
pub struct Reader {
    pub(crate) db: Connection,
}

/// An event with its sequence number and time.
#[derive(Debug, Clone, PartialEq)]
pub struct EventRecord {
    pub seq: u64,
    pub at: Timestamp,
    pub agent: Option<AgentId>,
    pub kind: EventKind,
}

/// The events that started and ended an activation.
#[derive(Debug, Clone, PartialEq)]
pub struct ActivationRecord {
    pub started: EventRecord,
    pub ended: Option<EventRecord>,
}

/// Which rows of a list to read. They always come oldest first.
#[derive(Debug, Clone, Copy)]
pub enum Window {
    Last(u64),
    /// At most `limit` rows whose sequence number or id is above `cursor`.
    After {
        cursor: u64,
        limit: u64,
    },
    /// The last `limit` rows below `cursor`.
    Before {
        cursor: u64,
        limit: u64,
    },
}

impl Window {
    pub const ALL: Self = Self::After { cursor: 0, limit: u64::MAX };
}

const ALL_TIME: Timestamp = Timestamp(i64::MIN);
const RECORD: &str = "e.seq, e.at, e.agent, e.event";

fn record(row: &Row<'_>, first: usize) -> rusqlite::Result<EventRecord> {
    Ok(EventRecord {
        seq: row.get(first)?,
        at: Timestamp(row.get(first + 1)?),
        agent: row.get_ref(first + 2)?.as_str_or_null()?.map(AgentId::from),
        kind: json(row, first + 3)?,
    })
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    row.get::<_, Json<T>>(column).map(|json| json.0)
}

fn owned<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<(AgentId, T)> {
    Ok((row.get_ref(0)?.as_str()?.into(), json(row, 1)?))
}

fn slice(row: &Row<'_>) -> rusqlite::Result<Spend> {
    let (agent, amount) = owned(row)?;
    Ok(Spend { until: Timestamp(row.get(2)?), agent, amount })
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { db: format::open_for_reading(path)? })
    }

    /// Runs several queries on one state of the journal.
    pub fn at_once<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction =
            self.db.is_autocommit().then(|| self.db.unchecked_transaction()).transpose()?;
        read()
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.at_once(|| {
            Ok(Snapshot {
                spend: self.spend(ALL_TIME, u32::MAX)?,
                ..self.snapshot_without_spend()?
            })
        })
    }

    /// Reads the state for display at `now`. It must not be used for decisions.
    ///
    /// A day's spend has up to 200 rows for each agent, so most rows are replaced by their sum. All
    /// rows are read if a limit holds an agent, since the display must then say what that agent
    /// spent.
    pub fn snapshot_to_show(&self, now: Timestamp) -> Result<Snapshot> {
        const FEW: u32 = 16;
        self.at_once(|| {
            let state = self.snapshot_without_spend()?;
            let expired = match state.spec.limits.window.0 {
                0 => ALL_TIME,
                window => Timestamp(now.0.saturating_sub_unsigned(window)),
            };
            let mut spend = self.spend(expired, FEW)?;
            let Some(last) = spend.get(FEW as usize - 1).map(|row| row.until) else {
                return Ok(Snapshot { spend, ..state });
            };
            let mut open = state.agents.iter().filter_map(|(_, agent)| agent.activation());
            // The running totals have a resolution of one second.
            if last.0 % 1000 != 0 || open.any(|it| matches!(it.phase, Phase::Held(_))) {
                return Ok(Snapshot { spend: self.spend(expired, u32::MAX)?, ..state });
            }
            spend.retain(|row| row.until < last);
            let sql = "SELECT agent, state, until FROM spend WHERE until = ?";
            spend.extend(self.rows(sql, [last.0], slice)?);
            let later =
                self.spent_by(Timestamp(i64::MAX))?.minus(self.spent_by(Timestamp(last.0 - 1))?);
            spend.push(Spend { until: last.max(now), agent: "".into(), amount: later });
            Ok(Snapshot { spend, ..state })
        })
    }

    /// The oldest slices that end after this time.
    fn spend(&self, after: Timestamp, most: u32) -> Result<Vec<Spend>> {
        let sql = "SELECT agent, state, until FROM spend WHERE until > ? ORDER BY until LIMIT ?";
        self.rows(sql, params![after.0, most], slice)
    }

    fn snapshot_without_spend(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            spec: self.spec()?,
            head: self.head()?,
            agents: self.rows("SELECT id, state FROM agents", [], owned)?,
            signals: self.rows("SELECT agent, state FROM signals", [], owned)?,
            timers: self.rows("SELECT state FROM timers", [], |row| json(row, 0))?,
            approvals: self.approvals()?,
            tasks: self.tasks()?,
            teams: self.teams()?,
            plans: self.rows("SELECT state FROM plans", [], |row| json(row, 0))?,
            schedules: self.rows("SELECT state FROM schedules", [], |row| json(row, 0))?,
            spend: Vec::new(),
        })
    }

    /// The configuration that is pinned.
    pub fn spec(&self) -> Result<Arc<Spec>> {
        let sql = "SELECT input FROM inputs WHERE seq = (SELECT max(input) FROM configs)";
        Ok(match self.rows(sql, [], |row| json(row, 0))?.pop() {
            Some(Input::Configure(spec)) => spec,
            _ => Default::default(),
        })
    }

    pub fn agent(&self, id: &AgentId) -> Result<Option<Agent>> {
        let sql = "SELECT state FROM agents WHERE id = ?";
        Ok(self.rows(sql, [id.as_str()], |row| json(row, 0))?.pop())
    }

    /// The agents that a limit holds.
    pub fn held_agents(&self) -> Result<Vec<(AgentId, Agent)>> {
        let sql =
            "SELECT id, state FROM agents WHERE state ->> '$.state.running.phase.held' NOTNULL";
        self.rows(sql, [], owned)
    }

    pub fn head(&self) -> Result<Head> {
        Ok(self.rows("SELECT state FROM head", [], |row| json(row, 0))?.pop().unwrap_or_default())
    }

    /// The open approvals, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        self.rows("SELECT state FROM approvals ORDER BY id", [], |row| json(row, 0))
    }

    pub fn task(&self, id: &str) -> Result<Option<Task>> {
        Ok(self.rows("SELECT state FROM tasks WHERE id = ?", [id], |row| json(row, 0))?.pop())
    }

    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.rows("SELECT state FROM tasks ORDER BY id", [], |row| json(row, 0))
    }

    /// Oldest first.
    pub fn members_of(&self, team: &TeamId) -> Result<Vec<Task>> {
        let sql = "SELECT state FROM tasks WHERE state ->> '$.order.team' = ? ORDER BY state ->> '$.number'";
        self.rows(sql, [team.as_str()], |row| json(row, 0))
    }

    /// The tasks that this task's agent submitted.
    pub fn children_of(&self, task: &TaskId) -> Result<Vec<Task>> {
        let sql = "SELECT state FROM tasks WHERE state ->> '$.parent' = ?";
        self.rows(sql, [task.as_str()], |row| json(row, 0))
    }

    /// Finds tasks whose ids start with `start`. It returns at most two, which is enough to tell
    /// whether the prefix is ambiguous.
    pub fn tasks_starting(&self, start: &str) -> Result<Vec<Task>> {
        let sql = "SELECT state FROM tasks WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2";
        self.rows(sql, [start], |row| json(row, 0))
    }

    pub fn teams(&self) -> Result<Vec<Team>> {
        self.rows("SELECT state FROM teams ORDER BY id", [], |row| json(row, 0))
    }

    /// Like `tasks_starting`, for teams.
    pub fn teams_starting(&self, start: &str) -> Result<Vec<Team>> {
        let sql = "SELECT state FROM teams WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2";
        self.rows(sql, [start], |row| json(row, 0))
    }

    /// An instance's events that are about its task, and not about its steps.
    pub fn task_events(&self, agent: &AgentId, window: Window) -> Result<Vec<EventRecord>> {
        let select = format!(
            "SELECT {RECORD} FROM events e WHERE e.agent = ?3 \
             AND (e.event ->> '$.type' GLOB 'task.*' OR e.event ->> '$.type' GLOB 'merge.*')"
        );
        self.list(&select, "e.seq", window, Some(agent.as_str()), |row| record(row, 0))
    }

    /// A team's timeline.
    pub fn team_events(&self, team: &TeamId, window: Window) -> Result<Vec<EventRecord>> {
        let select = format!(
            "SELECT {RECORD} FROM team_events t JOIN events e ON e.seq = t.event WHERE t.team = ?3"
        );
        self.list(&select, "t.event", window, Some(team.as_str()), |row| record(row, 0))
    }

    /// The first fault in the file's pages or indexes.
    pub fn damage(&self) -> Result<Option<String>> {
        let verdict: String = self.one("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        Ok(Some(volery_spec::text::one_line(&verdict, 200)).filter(|verdict| verdict != "ok"))
    }

    pub fn last_seq(&self) -> Result<u64> {
        self.one("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))
    }

    pub fn last_content_id(&self) -> Result<ContentId> {
        self.one("SELECT coalesce(max(id), 0) FROM contents", [], |row| row.get(0).map(ContentId))
    }

    pub fn content(&self, id: ContentId) -> Result<Content> {
        self.one("SELECT content FROM contents WHERE id = ?", [id.0], |row| json(row, 0))
    }

    /// Unwrapped, so it has the name and the arguments of the tool that it is for.
    pub fn call(&self, id: CallId) -> Result<ToolCall> {
        Ok(match self.content(id.reply)? {
            Content::Reply(reply) => {
                reply.calls.into_iter().nth(id.index).unwrap_or_default().unwrapped()
            }
            _ => ToolCall::default(),
        })
    }

    pub fn body(&self, body: &Body) -> Result<String> {
        match body {
            Body::Text(text) => Ok(text.clone()),
            Body::Stored(id) => Ok(self.content(*id)?.into_body()),
        }
    }

    pub fn message(&self, id: MessageId) -> Result<Message> {
        let sql = "SELECT e.event FROM messages m JOIN events e ON e.seq = m.event WHERE m.id = ?";
        self.one(sql, [id.0], |row| json(row, 0))
    }

    /// Every input with its time, which is all that replaying a run needs.
    pub fn inputs(&self, window: Window) -> Result<Vec<(Timestamp, Input)>> {
        self.list("SELECT at, input FROM inputs WHERE ?3 IS NULL", "seq", window, None, |row| {
            Ok((Timestamp(row.get(0)?), json(row, 1)?))
        })
    }

    /// The project's events, or one agent's.
    pub fn events(&self, agent: Option<&AgentId>, window: Window) -> Result<Vec<EventRecord>> {
        let filter = if agent.is_some() { "e.agent = ?3" } else { "?3 IS NULL" };
        self.list(
            &format!("SELECT {RECORD} FROM events e WHERE {filter}"),
            "e.seq",
            window,
            agent.map(AgentId::as_str),
            |row| record(row, 0),
        )
    }

    /// Like `events`, for one type. It has to scan past the events of other types.
    pub fn events_of_type(
        &self,
        kind: &'static str,
        agent: Option<&AgentId>,
        window: Window,
    ) -> Result<Vec<EventRecord>> {
        let filter = if agent.is_some() { "e.agent = ?3" } else { "?3 IS NULL" };
        let select = format!(
            "SELECT {RECORD} FROM events e WHERE {filter} AND e.event ->> '$.type' = '{kind}'"
        );
        self.list(&select, "e.seq", window, agent.map(AgentId::as_str), |row| record(row, 0))
    }

    /// The events that created messages. A cursor is a message id.
    pub fn messages(&self, window: Window) -> Result<Vec<EventRecord>> {
        let select = format!(
            "SELECT {RECORD} FROM messages m JOIN events e ON e.seq = m.event WHERE ?3 IS NULL"
        );
        self.list(&select, "m.id", window, None, |row| record(row, 0))
    }

    /// Like `messages`, for one recipient or channel.
    pub fn messages_to(&self, to: &Address, window: Window) -> Result<Vec<EventRecord>> {
        let select = format!(
            "SELECT {RECORD} FROM messages m JOIN events e ON e.seq = m.event WHERE m.recipient = ?3"
        );
        let to = serde_json::to_string(to).unwrap_or_default();
        self.list(&select, "m.id", window, Some(&to), |row| record(row, 0))
    }

    /// The oldest outbox entry of each lane, and how many of its parts have been sent.
    pub fn outbox_fronts(&self, platform: &str) -> Result<Vec<(EventRecord, u32)>> {
        let sql = format!(
            "SELECT {RECORD}, o.sent FROM outbox o JOIN events e ON e.seq = o.event \
             WHERE o.event IN (SELECT min(event) FROM outbox WHERE platform = ? GROUP BY lane)"
        );
        self.rows(&sql, [platform], |row| Ok((record(row, 0)?, row.get(4)?)))
    }

    /// How many outbox entries wait to go out.
    pub fn outbox_size(&self) -> Result<u32> {
        Ok(self.rows("SELECT count(*) FROM outbox", [], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// The latest events of posts that were taken in, newest first.
    pub fn latest_posts(&self, most: u32) -> Result<Vec<EventRecord>> {
        let sql = format!(
            "SELECT {RECORD} FROM events e WHERE e.event ->> 'type' = 'platform.inbound' \
             ORDER BY e.seq DESC LIMIT ?"
        );
        self.rows(&sql, [most], |row| record(row, 0))
    }

    /// The result that was stored under this idempotency key.
    pub fn receipt<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let sql = "SELECT receipt FROM receipts WHERE key = ?";
        Ok(self.rows(sql, [key], |row| json(row, 0))?.pop())
    }

    /// Lists activations. A cursor is an activation id.
    pub fn activations(&self, window: Window) -> Result<Vec<ActivationRecord>> {
        let select = format!(
            "SELECT {RECORD}, z.seq, z.at, z.agent, z.event FROM activations a \
             JOIN events e ON e.seq = a.started LEFT JOIN events z ON z.seq = a.ended WHERE ?3 IS NULL"
        );
        self.list(&select, "a.id", window, None, |row| {
            let ended = row.get::<_, Option<u64>>(4)?.map(|_| record(row, 4)).transpose()?;
            Ok(ActivationRecord { started: record(row, 0)?, ended })
        })
    }

    /// `select` ends in a `WHERE` clause, in which `?3` is the owner.
    fn list<T>(
        &self,
        select: &str,
        key: &str,
        window: Window,
        owner: Option<&str>,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let (comparison, cursor, limit, order) = match window {
            Window::Last(limit) => ('>', 0, limit, "DESC"),
            Window::After { cursor, limit } => ('>', cursor, limit, "ASC"),
            Window::Before { cursor, limit } => ('<', cursor, limit, "DESC"),
        };
        let sql = format!("{select} AND {key} {comparison} ?1 ORDER BY {key} {order} LIMIT ?2");
        let [cursor, limit] = [cursor, limit].map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        let mut rows = self.rows(&sql, params![cursor, limit, owner], read)?;
        if !matches!(window, Window::After { .. }) {
            rows.reverse();
        }
        Ok(rows)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, read)?)
    }
}
