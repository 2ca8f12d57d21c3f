//! The whole record, in the order and the form in which it was appended.

use rusqlite::OptionalExtension;
use volery_core::{ContentId, Event, EventKind, Input, Timestamp};
use volery_spec::AgentId;

use crate::{JournalEntry, Json, Reader, Result};

/// An entry, and the version of Volery that wrote it.
#[derive(Debug)]
pub struct VersionedEntry {
    pub version: String,
    pub entry: JournalEntry,
}

/// Iterates over the journal, with one entry in memory at a time. Inside `Reader::at_once` it sees
/// one consistent state of a live journal.
#[derive(Debug)]
pub struct JournalEntries<'a> {
    journal: &'a Reader,
    last_input: u64,
    last_event: u64,
    last_content: ContentId,
}

impl Reader {
    pub fn entries(&self) -> JournalEntries<'_> {
        JournalEntries {
            journal: self,
            last_input: 0,
            last_event: 0,
            last_content: ContentId::default(),
        }
    }
}

impl Iterator for JournalEntries<'_> {
    type Item = Result<VersionedEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl JournalEntries<'_> {
    fn read(&mut self) -> Result<Option<VersionedEntry>> {
        let sql = "SELECT seq, at, version, input FROM inputs WHERE seq > ? ORDER BY seq LIMIT 1";
        let row: Option<(u64, i64, String, Json<Input>)> = (self.journal.db.prepare_cached(sql)?)
            .query_row([self.last_input], |row| row.try_into())
            .optional()?;
        let Some((seq, at, version, Json(input))) = row else { return Ok(None) };
        self.last_input = seq;

        let mut contents = Vec::new();
        if let Some(last) = input.last_content().filter(|last| *last > self.last_content) {
            let sql = "SELECT id FROM contents WHERE id > ? AND id <= ? ORDER BY id";
            let mut statement = self.journal.db.prepare_cached(sql)?;
            for id in statement.query_map([self.last_content.0, last.0], |row| row.get(0))? {
                let id = ContentId(id?);
                contents.push((id, self.journal.content(id)?));
            }
            self.last_content = last;
        }
        let entry = JournalEntry { at: Timestamp(at), input, contents, events: self.events()? };
        Ok(Some(VersionedEntry { version, entry }))
    }

    /// Reads the events of the input that was last read.
    fn events(&mut self) -> Result<Vec<Event>> {
        let sql = "SELECT seq, input, agent, event FROM events WHERE seq > ? ORDER BY seq";
        let mut statement = self.journal.db.prepare_cached(sql)?;
        let (mut rows, mut events) = (statement.query([self.last_event])?, Vec::new());
        while let Some(row) = rows.next()?
            && row.get::<_, u64>(1)? <= self.last_input
        {
            let (agent, Json(kind)): (Option<String>, Json<EventKind>) = (row.get(2)?, row.get(3)?);
            events.push(Event { agent: agent.as_deref().map(AgentId::from), kind });
            self.last_event = row.get(0)?;
        }
        Ok(events)
    }
}
