//! One workspace's checkpoints, as the changes that they stand for.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use volery_core::{Author, Checkpoint, Undone};

use crate::{Change, Error, ObjectId, Omission, Store};

/// Oldest first.
#[derive(Default)]
pub struct History(Vec<Step>);

/// From one checkpoint to the next.
pub struct Step {
    /// The first event at which the files were like this.
    pub seq: u64,
    pub by: Author,
    before: ObjectId,
    after: ObjectId,
    except: Option<ObjectId>,
}

impl History {
    /// Sorts the journal's checkpoints, which come in order, by their workspaces' names.
    pub fn of(
        recorded: impl IntoIterator<Item = (u64, Checkpoint)>,
    ) -> Result<BTreeMap<PathBuf, Self>, Error> {
        let mut all = BTreeMap::<_, Self>::new();
        for (seq, Checkpoint { workspace, tree, by, except, began_at }) in recorded {
            let (Self(steps), after) = (all.entry(workspace).or_default(), tree.parse()?);
            let before = steps.last().map_or(after, |last| last.after);
            let except = except.map(|list| list.parse()).transpose()?;
            let earliest = steps.last().map_or(0, |last| last.seq).max(began_at.unwrap_or(seq));
            let seq = seq.min(earliest.saturating_add(1));
            steps.push(Step { seq, by, before, after, except });
        }
        Ok(all)
    }

    /// The files at this event. No agent had changed them before the first checkpoint.
    pub fn tree_at(&self, event: u64) -> Option<ObjectId> {
        self.0.iter().rfind(|step| step.seq <= event).or(self.0.first()).map(|step| step.after)
    }

    /// What agents and undos have done after this event, newest first.
    pub fn after(&self, event: u64) -> impl Iterator<Item = &Step> {
        let later = self.0.iter().rev().take_while(move |step| step.seq > event);
        later.filter(|step| step.by != Author::Outside)
    }

    /// What agents have done that has not been undone, newest first.
    pub fn standing(&self) -> impl Iterator<Item = &Step> {
        let (mut up_to, mut undone) = (u64::MAX, HashSet::new());
        self.0.iter().rev().filter(move |step| match &step.by {
            _ if step.seq > up_to => false,
            Author::Agent(turn) => !undone.contains(&turn.activation),
            Author::Undo(Undone::Turn(activation)) => {
                undone.insert(*activation);
                false
            }
            Author::Undo(Undone::After(event)) => {
                up_to = *event;
                false
            }
            Author::Undo(Undone::Part) | Author::Outside => false,
        })
    }
}

impl Step {
    /// Its own changes, and those that it cannot be sure of. A new cache is neither.
    pub(crate) fn changes(&self, store: &Store) -> Result<(Vec<Change>, Vec<Change>), Error> {
        let list = self.except.map(|list| store.get(list)).transpose()?.unwrap_or_default();
        let paths = list.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
        let paths: HashSet<_> = paths.collect();
        let changes = store.changes(self.before, self.after)?.into_iter();
        let changes =
            changes.filter(|it| it.old.is_some() || it.omission() != Some(Omission::Cache));
        Ok(changes.partition(|change| !paths.contains(change.path.as_path())))
    }

    /// Whether steps that come newest first changed anything, all in all.
    pub fn amount_to_change(steps: &[&Self], store: &Store) -> Result<bool, Error> {
        let mut net = BTreeMap::new();
        for step in steps {
            let (own, unsure) = step.changes(store)?;
            for Change { path, old, new } in own.into_iter().chain(unsure) {
                net.entry(path).or_insert((None, new)).0 = old;
            }
        }
        Ok(net.values().any(|(first, last)| first != last))
    }
}
