//! Reads a folder into a scratch index.
//!
//! `git add` will not do: it runs git inside nested repositories, with their configuration, and
//! records only a pointer to them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use volery_sandbox::DraftFolder;

use crate::Error;
use crate::disk::{delete, off_thread};
use crate::git::{Git, fields, joined, path};

/// The mode of a pointer to another repository's commit.
pub(crate) const GITLINK: &[u8] = b"160000";

pub(crate) struct ScratchIndex<G> {
    git: G,
    scratch: DraftFolder,
}

impl<G: Fn() -> Git> ScratchIndex<G> {
    /// Starts from a copy of the index in `git_dir`, which knows the files that are unchanged.
    pub async fn new(git: G, git_dir: &Path) -> Result<Self, Error> {
        let scratch = off_thread(git_dir, |git_dir| {
            let scratch = DraftFolder::new_in(git_dir)?;
            let (original, copy) = (git_dir.join("index"), scratch.path().join("index"));
            if let Some(found) = original.symlink_metadata().ok().filter(|it| it.is_file()) {
                fs::copy(original, &copy)?;
                // Keep the index's time, since Git rereads every file that is not older than the
                // index.
                File::open(copy)?.set_modified(found.modified()?)?;
            }
            Ok(scratch)
        });
        Ok(Self { git, scratch: scratch.await? })
    }

    pub fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    pub fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        (self.git)().index(&self.index()).args(args)
    }

    pub async fn reset(&self, commit: &str) -> Result<(), Error> {
        if self.git(["read-tree", "--reset", commit]).run().await.is_ok() {
            return Ok(());
        }
        delete(&self.index()).await?;
        self.git(["read-tree", commit]).run().await
    }

    pub async fn forget(&self, paths: Vec<&[u8]>) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git(["update-index", "--force-remove", "-z", "--stdin"])
            .input(joined(paths))
            .run()
            .await
    }

    /// Adds every file that is neither ignored nor in `left_out`, and returns the tree's id.
    pub async fn take_all(&self, left_out: &BTreeSet<&Path>) -> Result<String, Error> {
        let differing = ["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"];
        let differing = self.git(differing).bytes().await?;
        let differing: Vec<_> = fields(&differing).collect();
        let (mut gone, mut present) = (Vec::new(), Vec::new());
        for [status, file] in differing.as_chunks().0 {
            // What has changed its type comes back as a new file.
            if matches!(*status, b"D" | b"T") { gone.push(*file) } else { present.push(*file) }
        }
        self.forget(gone).await?;
        let new = self.new_files(left_out).await?;
        present.extend(new.iter().map(Vec::as_slice));
        let adding = self.git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        adding.input(joined(present)).run().await?;
        self.git(["write-tree"]).line().await
    }

    /// Git lists a nested repository as `name/`, and looks inside only if the index has a file
    /// there. So each gets a made-up one, which is returned too and thus dropped as missing.
    async fn new_files(&self, left_out: &BTreeSet<&Path>) -> Result<BTreeSet<Vec<u8>>, Error> {
        let mut found = BTreeSet::new();
        loop {
            let listing = self.git(["ls-files", "-z", "--others", "--exclude-standard"]);
            let listing = listing.bytes().await?;
            let mut made_up = Vec::new();
            for entry in fields(&listing).filter(|entry| !is_within(entry, left_out)) {
                if !entry.ends_with(b"/") {
                    found.insert(entry.to_vec());
                    continue;
                }
                let file = [entry, b".volery-placeholder"].concat();
                if found.insert(file.clone()) {
                    made_up.push(file);
                }
            }
            if made_up.is_empty() {
                return Ok(found);
            }
            let empty = self.git(["hash-object", "--stdin"]).line().await?;
            let prefix = format!("100644 {empty}\t");
            let entries = made_up.iter().flat_map(|file| [prefix.as_bytes(), file, b"\0"].concat());
            self.git(["update-index", "-z", "--index-info"]).input(entries.collect()).run().await?;
        }
    }
}

pub(crate) fn is_within(file: &[u8], places: &BTreeSet<&Path>) -> bool {
    path(file).ancestors().any(|place| places.contains(place))
}
