//! The source files of a folder that agents work in, which need not be a Git repository.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use ignore::gitignore::Gitignore;
use volery_fs::is_cache;

use super::file_kinds::steers_tests;

/// Past this, the folder is too large to go through for each task.
const MOST_FILES: usize = 200_000;

/// Those that are neither ignored, caches nor in `hidden`, as paths from `root`. No link is
/// followed. `None` if there are too many.
pub(super) fn list(root: &Path, hidden: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![(root.to_owned(), Vec::new())]);
    while let Some((folder, mut rules)) = folders.pop() {
        rules.extend(rules_in(&folder).map(Arc::new));
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
            // A runner reads its settings whether or not Git ignores them.
            let is_read = || !is_folder && steers_tests(&entry.file_name().to_string_lossy());
            if path.ends_with(".git")
                || hidden.contains(&path)
                || is_ignored(&rules, &path, is_folder) && !is_read()
                || is_cache(&path, is_folder)
            {
                continue;
            }
            match is_folder {
                true => folders.push((path, rules.clone())),
                false => files.extend(path.strip_prefix(root).map(Path::to_owned)),
            }
        }
        if files.len() > MOST_FILES {
            return None;
        }
    }
    Some(files)
}

/// Whether the file lies in an ignored folder or a cache, where builds and installs put theirs.
pub(super) fn is_generated(root: &Path, file: &Path) -> bool {
    let (mut folder, mut rules) = (root.to_owned(), Vec::new());
    file.parent().into_iter().flatten().any(|name| {
        rules.extend(rules_in(&folder).map(Arc::new));
        folder.push(name);
        is_ignored(&rules, &folder, true) || is_cache(&folder, true)
    })
}

/// A named pipe in its place would hold the reader for ever.
fn rules_in(folder: &Path) -> Option<Gitignore> {
    let file = folder.join(".gitignore");
    file.symlink_metadata().is_ok_and(|it| it.is_file()).then(|| Gitignore::new(file).0)
}

/// The nearest folder's rule wins.
fn is_ignored(rules: &[Arc<Gitignore>], path: &Path, is_folder: bool) -> bool {
    let mut matches = rules.iter().rev().map(|rules| rules.matched(path, is_folder));
    matches.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
}

/// Ignored files are copied too, since checks need their dependencies. Cargo's `target` is left
/// out: it is huge, and is built again in another place anyway.
pub(super) fn copy(from: &Path, to: &Path, hidden: &[PathBuf]) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, kind, copied) = (entry.path(), entry.file_type()?, to.join(entry.file_name()));
        let is_left_out = path.ends_with("target") && is_cache(&path, kind.is_dir());
        if is_left_out || path.ends_with(".git") || hidden.contains(&path) {
            continue;
        }
        if kind.is_dir() {
            copy(&path, &copied, hidden)?;
        } else if kind.is_symlink() {
            symlink(path.read_link()?, copied)?;
        } else if kind.is_file() {
            fs::copy(&path, &copied)?;
            // Keep the modification time, or `make` would take stale output for fresh.
            fs::File::open(copied)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}
