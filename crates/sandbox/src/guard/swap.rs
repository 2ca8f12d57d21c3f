//! A substitute for a work tree's `.git` file, where no mount can give one.
//!
//! The file holds the substitute's text for as long as commands run in the work tree. A command could
//! write that text itself, so this opens nothing. A pane runs its command from another process, so
//! each process holds a shared lock on the substitute, and the last one puts the file's own text back.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use volery_fs::open_exact;

use crate::git_files::read;
use crate::layout::Substitute;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PointerSwap {
    pub path: PathBuf,
    with: PathBuf,
    original: Vec<u8>,
    substitute: Vec<u8>,
    #[serde(skip)]
    lock: Option<Arc<File>>,
}

impl PointerSwap {
    /// `None` for any file but a `.git`: the others are the user's, and in use.
    pub fn of(Substitute { path, with }: &Substitute) -> Option<Self> {
        path.ends_with(".git").then_some(())?;
        let substitute = read(with)?;
        let original = read(path).filter(|text| *text != substitute);
        let original = original.or_else(|| read(&saved_beside(with)))?;
        Some(Self { path: path.clone(), with: with.clone(), original, substitute, lock: None })
    }

    /// What the file at `path`, which holds `text`, holds between commands.
    pub fn unswapped(&self, path: &Path, text: Vec<u8>) -> Vec<u8> {
        if path == self.path && text == self.substitute { self.original.clone() } else { text }
    }

    /// Whether this is the file, and no command has tampered with it.
    pub fn is_intact_at(&self, path: &Path) -> bool {
        path == self.path
            && path.symlink_metadata().is_ok_and(|it| it.nlink() == 1 && it.mode() & 0o200 != 0)
            && read(path).is_some_and(|text| text == self.substitute || text == self.original)
    }

    pub fn begin(&mut self) -> io::Result<()> {
        let (lock, saved) = (File::open(&self.with)?, saved_beside(&self.with));
        lock.lock_shared()?;
        self.lock = Some(Arc::new(lock));
        if read(&saved).as_ref() != Some(&self.original) {
            fs::write(saved, &self.original)?;
        }
        self.renew();
        Ok(())
    }

    /// The guard may have put the file back.
    pub fn renew(&self) {
        if self.lock.is_some() {
            self.change(&self.original, &self.substitute);
        }
    }

    pub fn end(&mut self) {
        // Closing is not enough, since a child that is being started shares the descriptor.
        let _ = self.lock.take().map(|lock| lock.unlock());
        let alone = File::open(&self.with).ok();
        if alone.as_ref().is_none_or(|file| file.try_lock().is_ok()) {
            self.change(&self.substitute, &self.original);
        }
        let _ = alone.map(|file| file.unlock());
    }

    fn change(&self, from: &[u8], to: &[u8]) {
        if read(&self.path).is_some_and(|text| text == from)
            && let Ok(file) = open_exact(&self.path, OFlags::WRONLY | OFlags::NONBLOCK)
        {
            let file = File::from(file);
            let _ = file.write_all_at(to, 0).and_then(|()| file.set_len(to.len() as u64));
        }
    }
}

fn saved_beside(substitute: &Path) -> PathBuf {
    substitute.with_added_extension("original")
}
