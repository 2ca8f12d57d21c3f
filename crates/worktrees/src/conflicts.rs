//! Giving an agent a conflict to resolve, and finding the markers that it has left.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::disk::{SetupRecord, delete, off_thread, unless_missing, write_if_changed};
use crate::git::{fields, name};
use crate::scratch_index::ScratchIndex;
use crate::{Error, Repo, Tree};

/// Lines that open or close a conflict. A repository can make them longer.
const OUTER_MARKERS: &str = r"^(<{7,}|>{7,})( |$)";
const OPEN: &[u8] = b"<<<<<<<";
const CLOSE: &[u8] = b">>>>>>>";

impl Repo {
    /// Merges `tip` into the worktree, which then counts as started from there.
    ///
    /// The merge is committed with the tip's version of each file that conflicts, and the markers are
    /// an uncommitted change on top. So they are in no commit, and an agent that throws its changes
    /// away loses none of the tip's. `theirs` is `tip`, or what [`Self::in_place_of`] made of it.
    pub async fn merge_in(
        &self,
        tree: &Tree,
        [tip, theirs]: [&str; 2],
        message: &str,
    ) -> Result<Tree, Error> {
        // After a kill the files may be half written, so they must not be committed again.
        let note = merge_note(tree);
        let work = match off_thread(&note, |file| unless_missing(fs::read(file))).await? {
            Some(noted) => name(&noted),
            None => self.commit_finished(tree, message).await?.0.commit,
        };
        let registration = self.registration(&tree.path).await?;
        let registration = registration.ok_or_else(|| Error::Missing(tree.branch.clone()))?;
        let merged = Tree { base: tip.into(), ..tree.clone() };
        let _only_committer = SetupRecord::lock(&tree.path).await?;
        if !self.contains(&work, theirs).await? {
            let noted = work.clone();
            off_thread(&note, move |file| write_if_changed(file, noted.as_bytes())).await?;
            let (with_markers, files) = self.merged_content(&work, theirs).await?;
            let scratch = ScratchIndex::new(|| self.git_in(&tree.path), &registration).await?;
            scratch.git(["read-tree", "--reset", "-u", &with_markers]).run().await?;
            if let Some(files) = files.filter(|files| !files.is_empty()) {
                let paths = files.iter().map(|file| format!(":(top,literal){file}"));
                scratch.git(["reset", "-q", tip, "--"]).args(paths).run().await?;
                let marked = self.changed_files(&work, &with_markers).await?;
                let unmarked = files.iter().filter(|file| !marked.contains(file));
                self.put_beside(tree, &registration, tip, unmarked).await?;
            }
            let content = scratch.git(["write-tree"]).line().await?;
            let commit = self
                .record(&content, &[&work, tip], &format!("Merge newer work into {}", tree.branch))
                .await?;
            let lock = self.lock().await?;
            self.move_branch(tree, Some(&registration), &commit).await?;
            drop(lock);
            self.hand_over(&merged, &commit, None, &scratch.index()).await?;
            let staged = scratch.index();
            off_thread(&registration.join("index"), |index| fs::rename(staged, index)).await?;
        }
        SetupRecord::rebase(&tree.path, tip).await?;
        delete(&note).await?;
        Ok(merged)
    }

    /// Writes `tip`'s version of each file as `FILE~TIP`. A binary file has no markers, so its agent
    /// could otherwise replace that version by doing nothing.
    async fn put_beside(
        &self,
        tree: &Tree,
        registration: &Path,
        tip: &str,
        files: impl Iterator<Item = &String>,
    ) -> Result<(), Error> {
        let paths: Vec<_> = files.map(|file| format!(":(top,literal){file}")).collect();
        if paths.is_empty() {
            return Ok(());
        }
        let listing = self.git(["ls-tree", "-z", tip, "--"]).args(paths).bytes().await?;
        let is_file = |entry: &&[u8]| entry.starts_with(b"100");
        let renamed = |entry: &[u8]| [entry, b"~", tip.as_bytes(), b"\0"].concat();
        let entries = fields(&listing).filter(is_file).flat_map(renamed).collect();
        let scratch = ScratchIndex::new(|| self.git_in(&tree.path), registration).await?;
        scratch.git(["read-tree", "--empty"]).run().await?;
        scratch.git(["update-index", "-z", "--index-info"]).input(entries).run().await?;
        scratch.git(["checkout-index", "--all", "--force"]).run().await
    }

    /// The files in which `commit` has conflict markers that `tip` lacks.
    pub async fn marked_files(&self, tip: &str, commit: &str) -> Result<Vec<String>, Error> {
        let is_outer = |line: &[u8]| {
            [OPEN, CLOSE].iter().any(|marker| {
                let rest = line.iter().position(|byte| *byte != marker[0]).map(|at| line[at]);
                line.starts_with(marker) && rest.is_none_or(|byte| byte.is_ascii_whitespace())
            })
        };
        let mut marked = Vec::new();
        for file in self.files_with(OUTER_MARKERS, tip, commit).await? {
            if self.adds(&[tip], commit, &file, is_outer).await? {
                marked.push(file);
            }
        }
        Ok(marked)
    }

    /// Those of `files` in which `commit` has a marker between two sides that neither `work` nor
    /// `tip` has. By itself such a line may be a heading's.
    pub async fn half_resolved(
        &self,
        [work, tip]: [&str; 2],
        commit: &str,
        files: &[String],
    ) -> Result<Vec<String>, Error> {
        let is_inner =
            |line: &[u8]| line.trim_ascii_end() == b"=======" || line.starts_with(b"||||||| ");
        let found: BTreeSet<_> =
            self.files_with(r"^(={7}|\|{7})", tip, commit).await?.into_iter().collect();
        let mut marked = Vec::new();
        for file in files.iter().filter(|file| found.contains(*file)) {
            if self.adds(&[work, tip], commit, file, is_inner).await? {
                marked.push(file.clone());
            }
        }
        Ok(marked)
    }

    /// A new file that is named after a commit, and so holds one side of a conflict. Git makes one
    /// when a folder takes a file's place, and [`Self::merge_in`] does for a binary file.
    pub async fn set_aside(&self, tip: &str, commit: &str) -> Result<Option<String>, Error> {
        let is_id = |it: &str| it.len() >= 40 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut files = self.changed_files(tip, commit).await?.into_iter();
        Ok(files.find(|file| file.rsplit_once('~').is_some_and(|(_, end)| is_id(end))))
    }

    /// Whether `commit` differs from the merge of `work` and `tip` only where that conflicts.
    pub async fn only_resolves(&self, [work, tip]: [&str; 2], commit: &str) -> Result<bool, Error> {
        let (content, files) = self.merged_content(work, tip).await?;
        let files = files.unwrap_or_default();
        Ok(self.changed_files(&content, commit).await?.iter().all(|file| files.contains(file)))
    }

    /// The files in which a line that fits `pattern` was added or removed.
    async fn files_with(&self, pattern: &str, from: &str, to: &str) -> Result<Vec<String>, Error> {
        let listing = self.git(["diff-tree", "-r", "-z", "--name-only", "-M", "--no-textconv"]);
        let listing = listing.args([&format!("-G{pattern}"), from, to]).bytes().await?;
        Ok(fields(&listing).map(name).collect())
    }

    /// Whether `commit` has a line in `file` that fits, and that none of `sides` has there.
    async fn adds(
        &self,
        sides: &[&str],
        commit: &str,
        file: &str,
        fits: impl Fn(&[u8]) -> bool,
    ) -> Result<bool, Error> {
        let patch = self.git(["diff", "--no-color", "--no-ext-diff", "--no-textconv", "-U0"]);
        // With one side the result comes last, and with more it comes first.
        let patch = match sides {
            [only] => patch.args([*only, commit]),
            _ => patch.args(["-c", commit]).args(sides),
        };
        let patch = patch.args(["--", &format!(":(top,literal){file}")]).bytes().await?;
        let added = "+".repeat(sides.len());
        let mut lines = patch.split(|byte| *byte == b'\n');
        Ok(lines.any(|line| line.strip_prefix(added.as_bytes()).is_some_and(&fits)))
    }
}

/// Holds the work's commit while a merge is being written to the worktree.
pub(crate) fn merge_note(tree: &Tree) -> PathBuf {
    SetupRecord::file(&tree.path).with_extension("merging")
}
