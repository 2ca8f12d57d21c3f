//! A core that is fed a record, and the state that its changes add up to.

use volery_core::{Event, Input, Project, Refusal, Timestamp};
use volery_store::JournalEntry;

use super::Difference;
use super::rows::{NamedRows, save};

/// Changes are saved once in this many inputs, so that a busy row is not serialised each time.
const INPUTS_TO_A_SAVE: u64 = 1024;

#[derive(Default)]
pub(crate) struct Replayer {
    project: Project,
    rows: NamedRows,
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

    /// Applies the entry's input, and checks that it gives the recorded events.
    pub fn confirm(&mut self, entry: &JournalEntry) -> Result<(), Difference> {
        let (before, decided) = (self.events, self.decide(entry.at, &entry.input));
        Difference::of_decisions(before, entry, &decided).map_or(Ok(()), Err)
    }

    pub(super) fn state(&mut self) -> &NamedRows {
        self.project.changes().for_each(|change| save(&mut self.rows, &change));
        self.project.mark_saved();
        &self.rows
    }
}
