//! The names that mark a project's root, and how the paths in its files are resolved.

use std::path::{Path, PathBuf};

use crate::Env;

pub const PROJECT_FILES: [&str; 2] = ["volery.yaml", ".cuekit.yaml"];
pub const CONFIG_FOLDERS: [&str; 3] = [".volery", ".openheron", ".cuekit"];

/// In a worktree or submodule, `.git` is a file.
pub(crate) fn git_root(start: &Path) -> Option<&Path> {
    start.ancestors().find(|folder| folder.join(".git").exists())
}

/// The canonical path, or a tidied one for what does not exist.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}

/// Like `real`, but does not follow a symlink in the last component, so that relative paths start
/// beside the link.
pub(crate) fn in_real_folder(path: &Path) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => real(folder).join(name),
        None => real(path),
    }
}

/// A path as written in a file that lies in `folder`. `~` is the home folder.
pub(crate) fn resolve(folder: &Path, written: &Path, env: Env) -> PathBuf {
    let in_home = written.strip_prefix("~").ok().and_then(|rest| Some((env("HOME")?, rest)));
    in_real_folder(&match in_home {
        Some((home, rest)) => folder.join(home).join(rest),
        None => folder.join(written),
    })
}
