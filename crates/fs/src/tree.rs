//! The walk over a large tree: level by level, on several threads, and through no symlink.
//!
//! [`descend`] schedules the folders and [`OpenTree`] reads them. What to enter and what to
//! remember is up to the caller.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, statat};

use crate::exact::{FOLDER_HANDLE, open_below, open_folder_exact};
use crate::listing::{Listed, list};
use crate::parallel::in_parallel;
use crate::stamp::ChangeStamp;

/// What a visit to one folder gives.
pub struct FolderVisit<F, R> {
    pub found: Vec<R>,
    /// The folders to visit at the next level.
    pub below: Vec<F>,
}

impl<F, R> Default for FolderVisit<F, R> {
    fn default() -> Self {
        Self { found: Vec::new(), below: Vec::new() }
    }
}

/// Visits the folders of `level`, then all that those lead to, and so on. `threads` says how many
/// threads a level is worth. The results come in the order of the visits, whichever thread is faster.
pub fn descend<F: Send, R: Send>(
    mut level: Vec<F>,
    threads: impl Fn(&[F]) -> usize,
    visit: impl Fn(F) -> FolderVisit<F, R> + Sync,
) -> Vec<R> {
    let mut found = Vec::new();
    while !level.is_empty() {
        let threads = threads(&level).min(level.len());
        let folders = std::mem::take(&mut level).into_iter();
        for visited in in_parallel(folders, threads, || |folder| Some(visit(folder))) {
            found.extend(visited.found);
            level.extend(visited.below);
        }
    }
    found
}

/// An open folder, from which the paths that start with its own are reached.
pub struct OpenTree {
    top: OwnedFd,
    path: PathBuf,
}

impl OpenTree {
    /// For a path that may go through a symlink, since no agent could have made that.
    pub fn open(path: &Path) -> io::Result<Self> {
        let top = rustix::fs::open(path, FOLDER_HANDLE | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { top, path: path.into() })
    }

    /// Fails if any part of the path is a symlink.
    pub fn open_exact(path: &Path) -> io::Result<Self> {
        Ok(Self { top: open_folder_exact(path)?, path: path.into() })
    }

    /// A folder within it. What is in that folder then takes fewer steps to reach.
    pub fn subtree(&self, folder: &Path) -> io::Result<Self> {
        let top = open_below(&self.top, self.relative(folder)?, FOLDER_HANDLE)?;
        Ok(Self { top, path: folder.into() })
    }

    /// Fails if the way from the top to the folder has a symlink.
    pub fn list(
        &self,
        folder: &Path,
    ) -> io::Result<impl Iterator<Item = io::Result<Listed>> + use<>> {
        let opened =
            open_below(&self.top, self.relative(folder)?, OFlags::RDONLY | OFlags::DIRECTORY)?;
        Ok(list(opened)?.map(|entry| Ok(entry?)))
    }

    /// A symlink's own stamp, and not that of its target.
    pub fn stamp(&self, path: &Path) -> Option<ChangeStamp> {
        let found = statat(&self.top, self.relative(path).ok()?, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(ChangeStamp::of_stat(&found))
    }

    /// It compares bytes, which is far faster than comparing components.
    fn relative<'a>(&self, path: &'a Path) -> io::Result<&'a [u8]> {
        let top = self.path.as_os_str().as_encoded_bytes();
        match path.as_os_str().as_encoded_bytes().strip_prefix(top) {
            Some([]) => Ok(b"."),
            Some(rest) if top.ends_with(b"/") => Ok(rest),
            Some([b'/', rest @ ..]) => Ok(rest),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_give_each_level_in_order() {
        let visit = |number: u32| FolderVisit {
            found: vec![number],
            below: if number < 512 { vec![2 * number, 2 * number + 1] } else { Vec::new() },
        };
        assert_eq!(descend(vec![1], |_| 4, visit), Vec::from_iter(1..1024));
    }

    #[test]
    fn only_the_way_to_the_top_may_have_a_link() {
        let scratch = tempfile::tempdir().unwrap();
        let real = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(real.join("a/b")).unwrap();
        std::os::unix::fs::symlink(".", real.join("link")).unwrap();
        let top = real.join("link");
        assert!(OpenTree::open_exact(&top).is_err());

        let tree = OpenTree::open(&top).unwrap();
        let names: Vec<_> =
            tree.list(&top.join("a")).unwrap().map(|it| it.unwrap().name().to_owned()).collect();
        assert_eq!(names, ["b"]);
        assert!(tree.list(&top.join("link")).is_err());
        assert!(tree.list(&top.join("link/a")).is_err());
        assert!(tree.list(&real.join("linka")).is_err());
    }
}
