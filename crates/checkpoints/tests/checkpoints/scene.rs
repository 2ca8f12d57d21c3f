//! A workspace, and the checkpoints that a journal would have of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use volery_checkpoints::{Checkpointer, History, Marker, Reversal, Store, Taken};
use volery_core::{ActivationId, Author, Checkpoint, Turn, Undone};

pub struct Scene {
    pub scratch: TempDir,
    pub store: Arc<Store>,
    pub workspace: Checkpointer,
    journal: Vec<Checkpoint>,
}

pub fn agent(turn: u64) -> Author {
    Author::Agent(Turn { agent: "solo".into(), activation: ActivationId(turn) })
}

impl Scene {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("root")).unwrap();
        let (store, workspace) = open(scratch.path());
        Self { scratch, store, workspace, journal: Vec::new() }
    }

    /// As another process would find it.
    pub fn reopen(&mut self) {
        (self.store, self.workspace) = open(self.scratch.path());
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.scratch.path().join("root").join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    pub fn take(&mut self, by: Option<&Author>) -> Taken {
        let mut taken = self.workspace.lock().unwrap().take(by).unwrap();
        self.journal.extend(taken.checkpoint.take());
        taken
    }

    pub fn begin(&mut self, turn: u64) -> Marker {
        self.take(None).recorded();
        let event = self.last_event();
        self.workspace.lock().unwrap().mark(&agent(turn), event).unwrap()
    }

    pub fn turn(&mut self, turn: u64, work: impl FnOnce(&Self)) {
        let marker = self.begin(turn);
        work(self);
        self.take(Some(&agent(turn))).recorded();
        marker.remove();
    }

    pub fn last_event(&self) -> u64 {
        self.journal.len() as u64
    }

    pub fn history(&self) -> History {
        History::of((1..).zip(self.journal.clone())).unwrap().into_values().next().unwrap()
    }

    pub fn undo_to(&mut self, event: u64) -> Reversal {
        let taken = self.take(None);
        let (now, history) = (taken.tree, self.history());
        taken.recorded();
        let reversal =
            Reversal::of(&Vec::from_iter(history.after(event)), now, &self.store).unwrap();
        let failures = self.workspace.lock().unwrap().restore(&reversal.changes, None).unwrap();
        assert!(failures.is_empty(), "{failures:?}");
        self.take(Some(&Author::Undo(Undone::After(event))));
        reversal
    }
}

fn open(scratch: &Path) -> (Arc<Store>, Checkpointer) {
    let store = Arc::new(Store::new(scratch.join("store"), scratch.join("key")));
    let (root, hidden) = (scratch.join("root"), vec![scratch.join("root/state")]);
    (store.clone(), Checkpointer::new(store, "checkout".into(), root, hidden))
}
