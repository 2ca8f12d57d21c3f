//! Reads the refs of a private Git directory, and gives it the user's.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::{fs, io};

use rustix::fs::FileType;
use volery_fs::{list, open_to_read};

use crate::disk::write_if_changed;
use crate::private_dir::{Handover, PrivateDir};

const MOST_SYMBOLIC_STEPS: usize = 5;
const MOST_MERGED: usize = 100;
/// The most branches and folders of them that are looked at.
const MOST_BRANCHES: usize = 10_000;
/// The file that shows each operation that has stopped at a conflict.
const STOPPED: [(&str, &str); 3] =
    [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];

/// Ids by the full name of their ref.
pub(crate) type Refs = BTreeMap<String, String>;

/// Where a private Git directory stands. Its ids are well formed, and may name anything or nothing.
pub(crate) struct PrivateState {
    pub last: Handover,
    /// During a rebase, the commit from before it.
    pub head: Option<String>,
    pub tip: Option<String>,
    pub is_on_branch: bool,
    pub is_rebasing: bool,
    /// The name of an operation that waits for a commit.
    pub stopped: Option<&'static str>,
    /// The other sides of a merge that has stopped.
    pub merging: Vec<String>,
}

impl PrivateState {
    /// Whether the agent has done nothing to the history since the last handover.
    pub fn is_untouched(&self) -> bool {
        let is_last = |id: &Option<String>| id.as_ref() == Some(&self.last.commit);
        is_last(&self.head) && is_last(&self.tip) && !self.is_rebasing && self.stopped.is_none()
    }
}

impl PrivateDir {
    /// `None` until the directory has been made.
    pub fn state(&self) -> Option<PrivateState> {
        let last = self.last_handover()?;
        let rebase = ["rebase-merge", "rebase-apply"].into_iter().find(|it| self.has(it));
        let before_rebase = rebase.and_then(|it| self.resolve(&format!("{it}/orig-head")));
        let merging = self.read("MERGE_HEAD").unwrap_or_default();
        Some(PrivateState {
            head: before_rebase.or_else(|| self.resolve("HEAD")),
            tip: self.resolve(&last.reference),
            is_on_branch: self.checked_out().is_some_and(|it| it == last.reference),
            is_rebasing: rebase.is_some(),
            stopped: STOPPED.into_iter().find(|(file, _)| self.has(file)).map(|(_, name)| name),
            merging: merging.lines().filter_map(id_in).take(MOST_MERGED).collect(),
            last,
        })
    }

    /// The stashes, and the branches that the agent has made or moved other than the worktree's own.
    /// Each comes with words for it.
    pub fn other_commits(&self) -> Vec<(String, String)> {
        let Some(last) = self.last_handover() else { return Vec::new() };
        let (given, mut branches) = (self.given(), self.packed());
        branches.extend(self.loose_branches());
        let branches = branches.into_iter().filter_map(|(name, id)| {
            let short = name.strip_prefix("refs/heads/").filter(|_| name != last.reference)?;
            (given.get(&name) != Some(&id)).then(|| (format!("the branch {short:?}"), id))
        });
        let log = self.read("logs/refs/stash").unwrap_or_default();
        let mut stashes: Vec<_> =
            log.lines().filter_map(|it| id_in(it.split(' ').nth(1)?)).collect();
        stashes.extend(
            ["refs/stash", "MERGE_AUTOSTASH"].into_iter().filter_map(|it| self.resolve(it)),
        );
        stashes.dedup();
        stashes.into_iter().map(|id| ("a stash".into(), id)).chain(branches).collect()
    }

    /// Brings the copy of the user's refs up to date. A ref that the agent has moved stays, and so
    /// does the one that it has checked out, whose files would otherwise seem changed.
    pub fn give_refs(&self, mut theirs: Refs) -> io::Result<()> {
        let before = self.given();
        let in_use = self.checked_out().and_then(|name| before.get_key_value(&name));
        theirs.extend(in_use.map(|(name, id)| (name.clone(), id.clone())));
        if before == theirs && self.has("packed-refs") {
            return Ok(());
        }
        let own = self.packed().into_iter().filter(|(name, id)| before.get(name) != Some(id));
        self.put("packed-refs", &packed_text(&theirs.clone().into_iter().chain(own).collect()))?;
        write_if_changed(&self.folder().join("given-refs"), &packed_text(&theirs))
    }

    fn given(&self) -> Refs {
        parse_packed(&fs::read_to_string(self.folder().join("given-refs")).unwrap_or_default())
    }

    fn packed(&self) -> Refs {
        parse_packed(&self.read("packed-refs").unwrap_or_default())
    }

    fn checked_out(&self) -> Option<String> {
        Some(self.read("HEAD")?.strip_prefix("ref:")?.trim().into())
    }

    fn resolve(&self, name: &str) -> Option<String> {
        let mut name = name.to_owned();
        for _ in 0..MOST_SYMBOLIC_STEPS {
            if !Path::new(&name).components().all(|step| matches!(step, Component::Normal(_))) {
                return None;
            }
            let Some(text) = self.read(&name) else { return self.packed().remove(&name) };
            match text.strip_prefix("ref:") {
                Some(target) => name = target.trim().into(),
                None => return id_in(&text),
            }
        }
        None
    }

    fn loose_branches(&self) -> Refs {
        let (mut found, mut folders) = (Refs::new(), vec!["refs/heads".to_owned()]);
        let mut room = MOST_BRANCHES;
        while let Some(folder) = folders.pop() {
            let Ok(opened) = open_to_read(&self.git_dir().join(&folder)) else { continue };
            for entry in list(opened).into_iter().flatten().map_while(Result::ok).take(room) {
                room -= 1;
                let name = format!("{folder}/{}", entry.name().to_string_lossy());
                match entry.kind {
                    FileType::Directory => folders.push(name),
                    _ => found.extend(self.read(&name).and_then(|it| Some((name, id_in(&it)?)))),
                }
            }
        }
        found
    }
}

/// A SHA-1 or SHA-256 id.
fn id_in(text: &str) -> Option<String> {
    let id = text.trim();
    ([40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit()))
        .then(|| id.to_ascii_lowercase())
}

fn parse_packed(text: &str) -> Refs {
    let entry = |line: &str| {
        let (id, name) = line.split_once(' ')?;
        Some((name.to_owned(), id_in(id)?))
    };
    text.lines().filter_map(entry).collect()
}

fn packed_text(refs: &Refs) -> Vec<u8> {
    let lines: String = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
    format!("# pack-refs with: sorted \n{lines}").into()
}
