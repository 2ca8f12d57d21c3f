//! Runs a record through the core again. `docs/guides/replay.md` is the manual.
//!
//! No effect is carried out, because every result from outside is among the recorded inputs.

mod change;
mod difference;
mod export;
mod file;
mod records;
mod replayer;
mod rewrite;
mod rows;
mod scrub;
mod trial;

use std::collections::BTreeSet;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use volery_config::Loaded;
use volery_project::{Error, ProjectDir, View};

pub use self::change::load_config;
use self::change::{ConfigChange, LastUsedConfig};
pub use self::difference::{Difference, DifferenceKind};
pub(crate) use self::export::are_alike;
pub use self::export::{Exported, export, file_name};
pub use self::file::is_export;
use self::records::{JournalRecords, RecordSource};
pub(crate) use self::replayer::Replayer;
pub(crate) use self::rewrite::{StringEdit, rewritten};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Serialize, JsonSchema)]
pub struct Replayed {
    pub project: String,
    /// Whether the replay found no difference.
    pub same: bool,
    /// The versions of Volery that made the record.
    pub recorded_by: BTreeSet<String>,
    pub replayed_by: String,
    /// Whether this version made the whole record. Only then is the same result promised, and the
    /// final state compared.
    pub is_recording_version: bool,
    pub inputs: u64,
    pub events: u64,
    pub difference: Option<Difference>,
    /// Damage to the file that was found after the first difference.
    pub damage: Option<String>,
    /// The result of trying another configuration. It is set only if the record replays under its
    /// own.
    pub config: Option<Tried>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Tried {
    /// The keys that differ from the last configuration under which a request was made.
    pub changed: Vec<String>,
    /// The keys that could not be fully compared, because a secret is hidden or a URL is not set.
    pub hidden: Vec<String>,
    /// How many requests were built under both configurations. It is 0 if no key changed.
    pub requests_compared: u64,
}

/// Replays a project as of its last commit, also while it runs.
pub fn project(dir: &ProjectDir, config: Option<&Loaded>) -> Result<Replayed, Error> {
    let view = View::open(dir)?;
    view.at_once(|| replay(&mut JournalRecords::new(dir, &view.journal)?, config))
}

/// Replays an export. `name` stands for it in errors.
pub fn file(
    name: &Path,
    bytes: impl Read + Seek,
    config: Option<&Loaded>,
) -> Result<Replayed, Error> {
    replay(&mut file::FileRecords::open(name, BufReader::new(bytes))?, config)
}

fn replay(records: &mut impl RecordSource, config: Option<&Loaded>) -> Result<Replayed, Error> {
    let (mut replayer, mut recorded_by) = (Replayer::default(), BTreeSet::new());
    let (mut inputs, mut events, mut difference) = (0, 0, None);
    let mut baseline = LastUsedConfig::default();
    let mut read_all = || {
        while let Some(recorded) = records.next()? {
            (inputs, events) = (inputs + 1, events + recorded.entry.events.len() as u64);
            recorded_by.insert(recorded.version);
            baseline.follow(&recorded.entry);
            if difference.is_none() {
                difference = replayer.confirm(&recorded.entry).err();
            }
        }
        records.state()
    };
    let (state, damage) = match read_all() {
        Ok(state) => (state, None),
        Err(error) if difference.is_some() => (Default::default(), Some(error.to_string())),
        Err(error) => return Err(error),
    };
    // The final state is compared only within one version, since rows gain fields between versions.
    let is_recording_version = recorded_by.iter().all(|version| version == VERSION);
    if difference.is_none() && is_recording_version {
        difference = Difference::of_states(events, &state, replayer.state());
    }

    let mut tried = None;
    if let Some(config) = config.filter(|_| difference.is_none()) {
        let change = ConfigChange::between(baseline.spec(), records.source(), config)?;
        let mut requests_compared = 0;
        if !change.keys.is_empty() {
            records.rewind()?;
            (requests_compared, difference) = trial::run(records, &change)?;
        }
        tried = Some(Tried { changed: change.keys, hidden: change.hidden, requests_compared });
    }
    Ok(Replayed {
        project: records.source().project.clone(),
        same: difference.is_none(),
        recorded_by,
        replayed_by: VERSION.into(),
        is_recording_version,
        inputs,
        events,
        difference,
        damage,
        config: tried,
    })
}
