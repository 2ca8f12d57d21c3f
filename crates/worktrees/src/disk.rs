//! What is kept on disk about a worktree, and the file work that git does not do for us.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use volery_sandbox::DraftFile;

use crate::error::at;
use crate::git::{fields, joined, name, path};
use crate::{Error, Repo};

/// How a worktree was made. The file exists once the worktree is complete. It lies beside the
/// folder, where the agent does not write.
pub(crate) struct SetupRecord {
    pub base: String,
    /// The files and folders that the setup commands made.
    pub from_setup: Vec<Vec<u8>>,
}

impl SetupRecord {
    pub fn file(folder: &Path) -> PathBuf {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        folder.with_file_name(format!(".{name}.made"))
    }

    pub async fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let bytes = off_thread(&Self::file(folder), |file| unless_missing(fs::read(file))).await?;
        Ok(bytes.and_then(|bytes| {
            let mut fields = fields(&bytes);
            Some(Self { base: name(fields.next()?), from_setup: fields.map(Vec::from).collect() })
        }))
    }

    /// Held while the worktree is committed.
    pub async fn lock(folder: &Path) -> Result<Option<File>, Error> {
        let locked = |file: File| file.lock().map(|()| file);
        off_thread(&Self::file(folder), move |path| {
            unless_missing(File::open(path).and_then(locked))
        })
        .await
    }

    /// Records another base. The file's time stays, since it tells the setup's files from later ones.
    pub async fn rebase(folder: &Path, base: &str) -> Result<(), Error> {
        let Some(record) = Self::read(folder).await?.filter(|it| it.base != base) else {
            return Ok(());
        };
        let made = off_thread(&Self::file(folder), |file| file.metadata()?.modified()).await?;
        Self { base: base.into(), ..record }.write(folder).await?;
        off_thread(&Self::file(folder), move |file| File::open(file)?.set_modified(made)).await
    }

    pub async fn write(&self, folder: &Path) -> Result<(), Error> {
        let rest = self.from_setup.iter().map(Vec::as_slice);
        let bytes = joined([self.base.as_bytes()].into_iter().chain(rest));
        off_thread(&Self::file(folder), move |file| {
            let draft = DraftFile::new_in(file.parent().unwrap_or(file), 0o666)?;
            draft.file().write_all(&bytes)?;
            draft.file().sync_all()?;
            draft.replace(file)
        })
        .await
    }
}

/// Locked by each process that fills the worktree at `folder`. Such a process may outlive a killed
/// Volery by a moment, and the folder must not be cleared meanwhile.
pub(crate) fn building_lock(folder: &Path) -> PathBuf {
    SetupRecord::file(folder).with_extension("lock")
}

pub(crate) async fn lock_building(folder: &Path) -> Result<File, Error> {
    off_thread(&building_lock(folder), |path| {
        let file = File::options().create(true).append(true).read(true).open(path)?;
        file.lock().map(|()| file)
    })
    .await
}

impl Repo {
    /// Held while worktrees are listed or branches move: git fails on a half-registered worktree.
    pub(crate) async fn lock(&self) -> Result<File, Error> {
        off_thread(&self.common_dir.join("volery.flock"), |path| {
            // In a shared repository it may be another user's.
            let file = File::open(path).or_else(|_| File::create(path))?;
            file.lock()?;
            Ok(file)
        })
        .await
    }

    /// The folder in the repository that holds the `HEAD` and index of the worktree at `folder`.
    pub(crate) async fn registration(&self, folder: &Path) -> Result<Option<PathBuf>, Error> {
        let folder = folder.to_owned();
        off_thread(&self.common_dir.join("worktrees"), move |all| {
            let Some(wanted) = resolved(&folder) else { return Ok(None) };
            let entries = unless_missing(fs::read_dir(all))?.into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            Ok(folders.map(|entry| entry.path()).find(|entry| {
                let link = entry.join("gitdir");
                let target = link.is_file().then(|| fs::read(link).ok()).flatten();
                let target = entry.join(path(target.unwrap_or_default().trim_ascii_end()));
                target.parent().and_then(resolved).is_some_and(|it| it == wanted)
            }))
        })
        .await
    }
}

/// The name of a worktree's `HEAD` from outside it.
pub(crate) fn head_of(registration: &Path) -> String {
    format!("worktrees/{}/HEAD", registration.file_name().unwrap_or_default().to_string_lossy())
}

/// The path with the symlinks in its parents resolved. It and its parents need not exist.
pub(crate) fn resolved(folder: &Path) -> Option<PathBuf> {
    let parent = folder.parent()?;
    Some(parent.canonicalize().ok().or_else(|| resolved(parent))?.join(folder.file_name()?))
}

pub(crate) async fn off_thread<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let owned = path.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.unwrap_or_else(|error| Err(error.into())).map_err(at(path))
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Replaces a file of Volery's own in one step, unless it has this text. A sandbox that has it
/// mounted then stays in use.
pub(crate) fn write_if_changed(file: &Path, text: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let draft = DraftFile::new_in(file.parent().unwrap_or(file), 0o644)?;
    draft.file().write_all(text)?;
    draft.replace(file)
}

/// Reads a plain file that a command may have prepared. It follows no symlink.
pub(crate) fn read_plain(real: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 64 << 20;
    let file = volery_fs::open_to_read(real).ok()?;
    file.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST)?;
    let mut text = Vec::new();
    file.take(LARGEST).read_to_end(&mut text).ok()?;
    Some(text)
}

/// A real folder, not a link to one.
pub(crate) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// Removes a file, link or folder, if it is there.
pub async fn delete(path: &Path) -> Result<(), Error> {
    off_thread(path, |path| {
        if !is_folder(path) {
            return unless_missing(fs::remove_file(path)).map(drop);
        }
        volery_fs::remove_folder(path)
    })
    .await
}

/// Whether anything in `path` was written after `time`.
pub(crate) fn is_touched_since(path: &Path, time: SystemTime) -> bool {
    let is_newer = |found: io::Result<fs::Metadata>| {
        found.and_then(|it| it.modified()).is_ok_and(|written| written > time)
    };
    is_newer(path.symlink_metadata())
        || is_folder(path)
            && volery_fs::entries_below(path, |_| true)
                .any(|entry| is_newer(entry.and_then(|it| it.metadata())))
}
