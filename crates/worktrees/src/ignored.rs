//! Work that no commit holds: files that Git ignores, and later files in the setup's folders.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use volery_fs::{ENVIRONMENT_MARK, is_cache};

use crate::disk::{SetupRecord, off_thread};
use crate::git::{fields, path};
use crate::{Error, Repo, Tree};

/// The most files that are listed. That is enough to show what would be lost.
const MOST_NAMED: usize = 20;

/// What installers put in an environment. An environment can be made in any folder, so anything
/// else in it may be work.
const ENVIRONMENT_PARTS: [&str; 11] = [
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
    ENVIRONMENT_MARK,
];

impl Repo {
    /// The first few files that [`Self::remove`] would lose even after a merge. Caches, and the
    /// setup's files as it left them, are not among them.
    pub async fn ignored_work(&self, tree: &Tree) -> Result<Vec<PathBuf>, Error> {
        match self.inspect(tree).await {
            Ok((work, Some(_))) => self.ignored_beside(tree, &work.content).await,
            Ok((_, None)) | Err(Error::Missing(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// `content` is the tree of the worktree's other files.
    pub(crate) async fn ignored_beside(
        &self,
        tree: &Tree,
        content: &str,
    ) -> Result<Vec<PathBuf>, Error> {
        let Some(setup_record) = SetupRecord::read(&tree.path).await? else {
            return Ok(Vec::new());
        };
        let committed = self.git(["ls-tree", "-r", "-z", "--name-only", content]).bytes().await?;
        off_thread(&tree.path, move |top| {
            let committed: BTreeSet<_> =
                fields(&committed).map(path).chain([Path::new(".git")]).collect();
            let made_at =
                SetupRecord::file(top).metadata().map(|it| (it.mtime(), it.mtime_nsec()))?;
            // A move, a copy or an archive can keep a file's old mtime, but not its ctime.
            let is_from_setup = |file: &Path, found: &fs::Metadata| {
                setup_record.from_setup.iter().any(|made| file.starts_with(path(made)))
                    && (found.ctime(), found.ctime_nsec()) <= made_at
            };
            let (mut folders, mut work) = (vec![PathBuf::new()], Vec::new());
            while let Some(folder) = folders.pop() {
                let is_in_environment =
                    folder != Path::new("") && is_environment(&top.join(&folder));
                for entry in entries(&top.join(&folder))? {
                    let (file, found) = (folder.join(entry.file_name()), entry.metadata()?);
                    let is_installed = is_in_environment
                        && ENVIRONMENT_PARTS.iter().any(|part| entry.file_name() == *part);
                    let is_made_again = is_installed
                        || is_cache(&entry.path(), found.is_dir())
                            && !(found.is_dir() && is_environment(&entry.path()));
                    // A submodule is listed as one path, and `has_unmerged_work` looks into it.
                    if committed.contains(&*file) || is_made_again {
                        continue;
                    }
                    if found.is_dir() {
                        folders.push(file);
                    } else if (found.is_file() || found.is_symlink())
                        && !is_from_setup(&file, &found)
                    {
                        work.push(file);
                    }
                    if work.len() == MOST_NAMED {
                        return Ok(work);
                    }
                }
            }
            Ok(work)
        })
        .await
    }
}

fn is_environment(folder: &Path) -> bool {
    folder.join(ENVIRONMENT_MARK).is_file()
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}
