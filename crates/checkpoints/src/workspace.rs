//! Takes the checkpoints of one workspace, and says whose changes each holds.
//!
//! The journal must have a workspace's checkpoints in the order in which they were taken, whichever
//! process takes them. So each is handed to the host before the workspace's lock is released.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use volery_core::{Author, Checkpoint};
use volery_fs::{ChangeStamp, make_private};

use crate::marker::sightings;
use crate::scan::{Index, Scanned};
use crate::{Change, Error, Marker, ObjectId, Omission, Store, restore};

/// Once the saved index would leave this much to read again, it is saved anew.
const EFFORT_WORTH_SAVING: u64 = 2 << 20;
const MARKERS: &str = "at-work";
const LOCKS: &str = "locks";

pub struct Checkpointer {
    store: Arc<Store>,
    /// As the journal has it.
    name: PathBuf,
    root: PathBuf,
    hidden: Vec<PathBuf>,
    /// Names its lock and its markers.
    digest: String,
    index: Option<Index>,
    unsaved_effort: u64,
    /// A moment before the index's last scan began, by the file system's clock.
    scanned_after: Option<SystemTime>,
}

/// A workspace of which nobody else takes a checkpoint meanwhile.
pub struct Locked<'a> {
    workspace: &'a mut Checkpointer,
    /// It holds the last tree that was handed to the host, and which process did that.
    lock: File,
}

pub struct Taken {
    pub tree: ObjectId,
    /// For the journal. `None` if that is known to have these files already.
    pub checkpoint: Option<Checkpoint>,
    /// What has newly been found past the limits.
    pub omitted: Vec<(PathBuf, Omission)>,
    abandoned: Vec<PathBuf>,
}

impl Taken {
    /// For when the journal has the checkpoint.
    pub fn recorded(self) {
        self.abandoned.iter().for_each(|marker| drop(fs::remove_file(marker)));
    }
}

impl Checkpointer {
    /// The `hidden` folders are left out. It does no I/O.
    pub fn new(store: Arc<Store>, name: PathBuf, root: PathBuf, hidden: Vec<PathBuf>) -> Self {
        let digest = blake3::hash(name.as_os_str().as_bytes()).to_hex().chars().take(24).collect();
        Self {
            store,
            name,
            root,
            hidden,
            digest,
            index: None,
            unsaved_effort: 0,
            scanned_after: None,
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether somebody is at work there, or was cut short and has had no checkpoint since.
    pub fn has_unrecorded_work(&self) -> bool {
        sightings(&self.store.folder().join(MARKERS), &self.digest).is_ok_and(|it| !it.is_empty())
    }

    pub fn lock(&mut self) -> Result<Locked<'_>, Error> {
        let [locks, markers] = [LOCKS, MARKERS].map(|name| self.store.folder().join(name));
        if !markers.exists() {
            // The store has been deleted, or is new. Either way it lacks what an index names.
            self.store.close();
            self.index = None;
            [&locks, &markers].into_iter().try_for_each(|folder| make_private(folder))?;
        }
        let mut options = File::options();
        let lock = options.read(true).write(true).create(true).open(locks.join(&self.digest))?;
        lock.lock()?;
        Ok(Locked { workspace: self, lock })
    }

    /// With `finds_moved`, it also looks for files that were moved in from a place that no checkpoint
    /// has. Such a file was created before the last scan, which did not see it. They come back as `older`.
    fn scan(&mut self, finds_moved: bool) -> Result<Scanned, Error> {
        let root = match self.root.canonicalize() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.root.clone(),
            real => real?,
        };
        let hidden: Vec<_> = self.hidden.iter().filter_map(|it| it.canonicalize().ok()).collect();
        let last_scan = self.scanned_after.replace(SystemTime::now() - ChangeStamp::CLOCK_STEP);
        let born_before = last_scan.filter(|_| finds_moved && self.index.is_some());
        let mut index = self.index.take().or_else(|| self.store.index(&root)).unwrap_or_default();
        let mut saved = Vec::new();
        if born_before.is_some() {
            index.inodes(&mut saved);
        }
        let mut scanned = index.refresh(&root, &hidden, born_before, &self.store)?;
        if !scanned.older.is_empty() {
            saved.sort_unstable();
            scanned.older.retain(|(_, inode)| saved.binary_search(inode).is_err());
        }
        self.unsaved_effort += scanned.effort;
        // The index is also what keeps an omission from being told twice.
        if self.unsaved_effort > EFFORT_WORTH_SAVING || !scanned.omitted.is_empty() {
            self.store.save_index(&root, &index)?;
            self.unsaved_effort = 0;
        }
        self.index = Some(index);
        Ok(scanned)
    }
}

impl Locked<'_> {
    fn markers(&self) -> PathBuf {
        self.workspace.store.folder().join(MARKERS)
    }

    /// The files as they are, with no checkpoint for the journal.
    pub fn look(&mut self) -> Result<ObjectId, Error> {
        Ok(self.workspace.scan(false)?.tree)
    }

    /// Whether somebody is changing the workspace just now.
    pub fn is_busy(&self) -> Result<bool, Error> {
        Ok(sightings(&self.markers(), &self.workspace.digest)?.iter().any(|it| it.ended.is_none()))
    }

    /// The changes that it finds are those of `own`. Without that, they are those of whoever is at work
    /// there, or was cut short there, or else nobody's.
    pub fn take(&mut self, own: Option<&Author>) -> Result<Taken, Error> {
        let mut others = sightings(&self.markers(), &self.workspace.digest)?;
        others.sort_by_key(|it| (it.ended.is_none(), it.ended));
        let latest = others.last().filter(|_| own.is_none());
        let by = own.or(latest.map(|it| &it.author)).cloned().unwrap_or(Author::Outside);
        let Scanned { tree, omitted, older, .. } = self.workspace.scan(by.turn().is_some())?;
        let Checkpointer { store, name, index, .. } = &*self.workspace;
        let mut excepted: Vec<_> = older.into_iter().map(|(path, _)| path).collect();
        if let Some((ended, index)) = latest.and_then(|it| it.ended).zip(index.as_ref()) {
            index.changed_since(ended, Path::new(""), &mut excepted);
        }
        let excepted: Vec<_> = excepted.iter().map(|path| path.as_os_str().as_bytes()).collect();
        let except = (!excepted.is_empty()).then(|| store.put(&excepted.join(&0))).transpose()?;
        let except = except.map(|list| list.to_string());

        let note = format!("{:016x} {tree}", store.token);
        let mut noted = vec![0; note.len()];
        let is_known = self.lock.read_exact_at(&mut noted, 0).is_ok() && noted == note.as_bytes();
        if !is_known {
            self.lock.write_all_at(note.as_bytes(), 0)?;
        }
        // An undo counts even if it had nothing to change.
        let is_news = !is_known || matches!(own, Some(Author::Undo(_)));
        let began_at = latest.filter(|it| it.ended.is_some()).map(|it| it.began_at);
        let checkpoint =
            Checkpoint { workspace: name.clone(), tree: tree.to_string(), by, except, began_at };
        Ok(Taken {
            tree,
            checkpoint: is_news.then_some(checkpoint),
            omitted,
            abandoned: others
                .into_iter()
                .filter(|it| it.ended.is_some())
                .map(|it| it.path)
                .collect(),
        })
    }

    /// Says that `author` is about to change the workspace. `began_at` is the journal's last event.
    pub fn mark(&self, author: &Author, began_at: u64) -> Result<Marker, Error> {
        Marker::create(&self.markers(), &self.workspace.digest, author, began_at)
    }

    /// Makes changes to the tree that was just taken. Returns the paths where that failed.
    pub fn restore(
        &self,
        changes: &[Change],
        marker: Option<&Marker>,
    ) -> Result<Vec<(PathBuf, Error)>, Error> {
        let root = self.workspace.root.canonicalize()?;
        let progress = || marker.iter().for_each(|it| it.touch());
        Ok(restore::apply(&self.workspace.store, &root, changes, progress))
    }
}

impl Drop for Locked<'_> {
    /// A process that is being started may hold a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
