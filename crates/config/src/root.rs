//! Finds a project's root, and resolves the paths that its files name.

use std::path::{Path, PathBuf};

use crate::Env;
use crate::folder::is_config_folder;

pub const PROJECT_FILES: [&str; 2] = ["volery.yaml", ".cuekit.yaml"];
pub const CONFIG_FOLDERS: [&str; 3] = [".volery", ".openheron", ".cuekit"];

/// The working directory if it has a config folder; else the nearest folder upwards with a project
/// file or `.volery/`; else the Git root; else the working directory.
pub fn find_root(cwd: &Path) -> PathBuf {
    let cwd = real(cwd);
    if CONFIG_FOLDERS.iter().any(|folder| is_config_folder(&cwd.join(folder))) {
        return cwd;
    }
    let is_project = |folder: &&Path| {
        PROJECT_FILES.iter().any(|file| folder.join(file).is_file())
            || folder.join(".volery").is_dir()
    };
    cwd.ancestors().find(is_project).or_else(|| git_root(&cwd)).unwrap_or(&cwd).into()
}

/// In a worktree or submodule, `.git` is a file.
pub(crate) fn git_root(start: &Path) -> Option<&Path> {
    start.ancestors().find(|folder| folder.join(".git").exists())
}

/// The canonical path, or a tidied one for what does not exist.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}

/// Like `real`, but a symlinked file keeps its own place, so that its neighbours are the link's.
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
