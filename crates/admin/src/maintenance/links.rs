//! Symlinks in a state folder.
//!
//! A link that an agent made lies inside its own folders, and is copied but never followed. A link
//! at the top was made by the user, to move a part to another disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Whether Volery itself opens this path of a state folder, and so would follow a link there.
pub(super) fn is_structural(path: &Path) -> bool {
    let has_parts = path.starts_with("agents") || path.starts_with("tasks");
    let is_for_git = path.strip_prefix("worktrees").is_ok_and(volery_worktrees::holds_private_dir);
    is_for_git || path.iter().count() <= if has_parts { 3 } else { 2 }
}

/// Finds a symlink at such a path.
pub(super) fn find_structural(folder: &Path) -> io::Result<Option<PathBuf>> {
    let name = |entry: &fs::DirEntry| entry.path().strip_prefix(folder).map(Path::to_owned).ok();
    let enters =
        |entry: &fs::DirEntry| name(entry).is_some_and(|it| is_structural(&it.join("any")));
    for entry in volery_fs::entries_below(folder, enters) {
        let entry = entry?;
        if entry.file_type()?.is_symlink() {
            return Ok(name(&entry));
        }
    }
    Ok(None)
}

/// Each link at the top, and where it leads.
pub(super) fn moved_parts(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), folder.join(entry.path().read_link().ok()?))))
}

/// Whether `path` is inside `folder` once symlinks are resolved. `path` itself need not exist.
pub(super) fn lies_in(path: &Path, folder: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|above| above.symlink_metadata().is_ok());
    let real = nearest.and_then(|above| above.canonicalize().ok()).zip(folder.canonicalize().ok());
    path.file_name().is_some() && real.is_some_and(|(above, folder)| above.starts_with(folder))
}
