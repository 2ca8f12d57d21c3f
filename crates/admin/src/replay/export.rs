//! Writes a run to a file, without its secrets.
//!
//! The core quotes and cuts text, so an event may hold only part of a secret, which scrubbing would
//! miss. As long as the record replays, the events are therefore decided again from the scrubbed
//! inputs. After a difference, the recorded events are scrubbed directly.

use std::io::{BufWriter, Write};
use std::mem::discriminant;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::Event;
use volery_project::{Error, ProjectDir, View, at};
use volery_store::{JournalEntry, Reader, VersionedEntry};

use super::file::FileWriter;
use super::records::{JournalRecords, RecordSource, RunOrigin};
use super::scrub::Scrubber;
use super::{Difference, Replayer};

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Exported {
    pub inputs: u64,
    pub events: u64,
    /// The event at which a replay of the file by this version will report a difference.
    pub differs_at: Option<u64>,
}

/// The default name of a project's export.
pub fn file_name(dir: &ProjectDir) -> String {
    format!("{}.volery.jsonl", dir.name())
}

/// Reads one state of the journal, also while the project runs. `name` stands for `out` in errors.
pub fn export(dir: &ProjectDir, name: &Path, out: impl Write) -> Result<Exported, Error> {
    let view = View::open(dir)?;
    view.at_once(|| write(dir, &view.journal, name, BufWriter::new(out)))
}

fn write(
    dir: &ProjectDir,
    journal: &Reader,
    name: &Path,
    out: impl Write,
) -> Result<Exported, Error> {
    let mut records = JournalRecords::new(dir, journal)?;
    let scrubber = Scrubber::of_run(journal, &records.source().root)?;
    let source = scrubber.data(RunOrigin { is_scrubbed: true, ..records.source().clone() })?;
    let mut file = FileWriter::new(out, source).map_err(at(name))?;
    let (mut original, mut scrubbed) = (Replayer::default(), Replayer::default());
    let (mut exported, mut pinned) = (Exported::default(), Default::default());
    while let Some(VersionedEntry { version, entry }) = records.next()? {
        let is_confirmed = exported.differs_at.is_none() && original.confirm(&entry).is_ok();
        let mut entry: JournalEntry = scrubber.entry(entry, &mut pinned)?;
        let decided =
            exported.differs_at.is_none().then(|| scrubbed.decide(entry.at, &entry.input));
        match decided {
            Some(Ok(events)) if is_confirmed && are_alike(&events, &entry.events) => {
                entry.events = events;
            }
            decided => {
                entry.events = scrubber.data(entry.events)?;
                let difference =
                    decided.and_then(|it| Difference::of_decisions(exported.events, &entry, &it));
                exported.differs_at = exported.differs_at.or(difference.map(|it| it.event));
            }
        }
        exported.inputs += 1;
        exported.events += entry.events.len() as u64;
        file.add(VersionedEntry { version, entry }).map_err(at(name))?;
    }
    let state = match records.state()? {
        state if exported.differs_at.is_none() && state == *original.state() => {
            scrubbed.state().clone()
        }
        state => scrubber.data(state)?,
    };
    file.finish(state).map_err(at(name))?;
    Ok(exported)
}

/// Whether the same things happen to the same agents, whatever their text.
pub(crate) fn are_alike(one: &[Event], other: &[Event]) -> bool {
    let shape = |event: &Event| (event.agent.clone(), discriminant(&event.kind));
    one.iter().map(shape).eq(other.iter().map(shape))
}
