//! A substitute for a work tree's `.git` file, where no mount can give one.
//!
//! The file holds the substitute's text for as long as commands run in the work tree. A command could
//! write that text itself, so this opens nothing. The repository that it names is guarded meanwhile.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use volery_fs::open_exact;

use crate::git_files::{named_by, read};
use crate::layout::Substitute;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PointerSwap {
    pub path: PathBuf,
    original: Vec<u8>,
    substitute: Vec<u8>,
}

impl PointerSwap {
    /// `None` for any file but a `.git`: the others are the user's, and in use.
    pub fn of(Substitute { path, with }: &Substitute) -> Option<Self> {
        path.ends_with(".git").then_some(())?;
        Some(Self { path: path.clone(), original: read(path)?, substitute: read(with)? })
    }

    pub fn git_dir(&self) -> Option<PathBuf> {
        named_by(&self.substitute, "gitdir: ", self.path.parent()?)
    }

    pub fn is_applied_at(&self, path: &Path) -> bool {
        path == self.path && read(path).is_some_and(|text| text == self.substitute)
    }

    pub fn apply(&self) {
        self.change(&self.original, &self.substitute);
    }

    /// Any other text, or a failure here, is left for the guard to undo.
    pub fn revert(&self) {
        self.change(&self.substitute, &self.original);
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
