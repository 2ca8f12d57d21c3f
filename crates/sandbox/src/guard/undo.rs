//! Compares a folder with its record, and undoes each change that is not harmless.
//!
//! Nothing is deleted: what is taken out goes to a [`Quarantine`].

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::git::GitRole;
use super::git_config::{self, GitSetting};
use super::quarantine::{Quarantine, put_file, put_link};
use super::record::{FileStamp, FolderRecord, list};
use super::swap::PointerSwap;
use crate::git_files;
use crate::layout::Layout;
use crate::survey::{Find, Finds};

const STRATEGIES: [&str; 6] = ["octopus", "ort", "ours", "recursive", "resolve", "subtree"];

/// What became of a path that was changed.
pub(super) enum UndoResult {
    Undone,
    /// It has the secret again that a mask had replaced.
    Unmasked,
    /// It changed after the command had ended, so the change may be the user's.
    Left,
    Failed(io::Error),
}

enum ChangeVerdict {
    Harmless,
    Undo,
    /// Write this text, which keeps the harmless part of the change.
    Rewrite(Vec<u8>),
}

struct Undo<'a> {
    record: &'a FolderRecord,
    before: BTreeMap<&'a Path, &'a FileStamp>,
    quarantine: &'a mut Quarantine,
    judged: HashSet<PathBuf>,
    outcomes: Vec<(PathBuf, UndoResult)>,
}

pub(super) fn undo(
    record: &mut FolderRecord,
    quarantine: &mut Quarantine,
) -> Vec<(PathBuf, UndoResult)> {
    let mut finds = record.survey.run();
    let mut outcomes = Vec::new();
    if let Some(moved) = put_back_git_dir(record, &finds, quarantine) {
        let outcome = moved.map_or_else(UndoResult::Failed, |()| UndoResult::Undone);
        outcomes.push((record.survey.root.join(".git"), outcome));
        finds = record.survey.run();
    }
    for file in &mut record.secret_files {
        let Some(text) = file.check() else { continue };
        let outcome = match is_changed_after(&file.path, record.deadline) {
            true => UndoResult::Left,
            false => file
                .replace(&text, quarantine)
                .map_or_else(UndoResult::Failed, |()| UndoResult::Unmasked),
        };
        outcomes.push((file.path.clone(), outcome));
    }
    let record = &*record;
    let before = record.files.iter().map(|(path, stamp)| (Path::new(path), stamp)).collect();
    let mut undo = Undo { record, before, quarantine, judged: HashSet::new(), outcomes };
    record.trace(&finds, |path, role| undo.visit(path, role));
    for (path, find) in &finds {
        let is_new = !record.tolerated.iter().any(|it| it == path);
        if is_new && record.forbids(path, *find) && record.is_writable(path) {
            undo.act(path, |quarantine| quarantine.take(path));
        }
    }
    record.swap.iter().for_each(PointerSwap::renew);
    undo.outcomes
}

/// `None` if `.git` is where it was, or is gone. What has taken its place is then a new repository.
fn put_back_git_dir(
    record: &mut FolderRecord,
    finds: &Finds,
    quarantine: &mut Quarantine,
) -> Option<io::Result<()>> {
    let (inode, place) = (record.git_dir?, record.survey.root.join(".git"));
    let is_it = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.ino() == inode);
    if is_it(&place) {
        return None;
    }
    let moved = finds.iter().find(|(path, find)| *find == Find::GitDir && is_it(path));
    let Some((moved, _)) = moved.filter(|(path, _)| !path.starts_with(&place)) else {
        record.protected.retain(|(path, _)| !Path::new(path).starts_with(&place));
        return None;
    };
    let is_due = !is_changed_after(moved, record.deadline);
    is_due.then(|| quarantine.take(&place).and_then(|()| fs::rename(moved, &place)))
}

fn is_changed_after(path: &Path, time: SystemTime) -> bool {
    let existing = path.ancestors().find_map(|it| it.symlink_metadata().ok());
    let changed = existing.map_or(0, |it| it.ctime().max(0).cast_unsigned());
    SystemTime::UNIX_EPOCH + Duration::from_secs(changed) > time
}

impl Undo<'_> {
    fn visit(&mut self, path: &Path, role: GitRole) {
        // Git replaces a configuration to change it. If the user does so, its mount falls away.
        if self.record.is_mounted(path) && role != GitRole::Config {
            return;
        }
        if self.record.swap.as_ref().is_some_and(|swap| swap.is_intact_at(path)) {
            return;
        }
        let mut now = BTreeMap::new();
        list(path, role, &mut now);
        for (file, stamp) in &now {
            if self.judged.insert(file.clone()) {
                self.compare(file, stamp, role);
            }
        }
        let earlier = self.before.range(path..).take_while(|(file, _)| file.starts_with(path));
        let gone: Vec<_> = earlier.map(|(file, stamp)| (*file, *stamp)).collect();
        for (file, before) in gone {
            let record = self.record;
            if (file == path || role == GitRole::Program)
                && record.is_protected(file)
                && !record.is_mounted(file)
                && self.judged.insert(file.into())
            {
                self.act(file, |quarantine| restore(record, file, Some(before), quarantine));
            }
        }
    }

    fn compare(&mut self, path: &Path, now: &FileStamp, role: GitRole) {
        let (record, before) = (self.record, self.before.get(path).copied());
        let is_unchanged = match before {
            Some(before) => record.is_same(before, path, now),
            // A repository that is moved or copied keeps the user's own hooks and settings.
            None if role == GitRole::CommonDir => false,
            None => self.before.iter().any(|(other, before)| {
                other.file_name() == path.file_name() && record.is_same(before, path, now)
            }),
        };
        if is_unchanged {
            return;
        }
        match (self.judge(path, before, now, role), now) {
            (ChangeVerdict::Harmless, _) => {}
            (ChangeVerdict::Rewrite(text), FileStamp::File { mode, .. }) => {
                self.act(path, |quarantine| {
                    quarantine.take(path)?;
                    put_file(path, &*text, *mode)
                })
            }
            _ => self.act(path, |quarantine| restore(record, path, before, quarantine)),
        }
    }

    fn judge(
        &self,
        path: &Path,
        before: Option<&FileStamp>,
        now: &FileStamp,
        role: GitRole,
    ) -> ChangeVerdict {
        let is_plain = matches!(now, FileStamp::File { names: 1, .. });
        let Some(text) = git_files::read(path).filter(|_| is_plain && role != GitRole::Program)
        else {
            return ChangeVerdict::Undo;
        };
        let copy = before.and_then(|before| self.record.copy_of(before));
        let earlier = copy.and_then(|copy| fs::read(copy).ok()).unwrap_or_default();
        let folder = path.parent().unwrap_or(path);
        let is_harmless = match role {
            GitRole::Program => false,
            GitRole::Config => return self.judge_config(path, earlier, &text),
            GitRole::Todo => return judge_todo(&earlier, &text),
            GitRole::Strategy => STRATEGIES.iter().any(|it| it.as_bytes() == text.trim_ascii_end()),
            // What `git worktree add` writes. The repository that it names is guarded in turn.
            GitRole::CommonDir => {
                matches!(&*text, b"" | b"../..\n")
                    && folder.parent().is_some_and(|it| it.ends_with("worktrees"))
                    && self.is_inside(&folder.join("../.."))
            }
            GitRole::Pointer => {
                let named = git_files::named_by(&text, "gitdir: ", folder);
                !self.record.is_protected(path) && named.is_none_or(|it| self.is_inside(&it))
            }
        };
        if is_harmless { ChangeVerdict::Harmless } else { ChangeVerdict::Undo }
    }

    fn judge_config(&self, path: &Path, mut earlier: Vec<u8>, text: &[u8]) -> ChangeVerdict {
        let ((known, _), (mut added, is_whole)) =
            (git_config::parse(&earlier), git_config::parse(text));
        added.retain(|setting| !known.contains(setting));
        let is_harmless = |setting: &&GitSetting| match &*setting.name() {
            "core.worktree" => is_own_work_tree(path, setting.value()),
            _ if setting.is_local_address() && self.record.is_protected(path) => false,
            _ => setting.is_harmless(),
        };
        let kept: Vec<_> = added.iter().filter(is_harmless).map(GitSetting::written).collect();
        if is_whole && kept.len() == added.len() {
            return ChangeVerdict::Harmless;
        }
        if !kept.is_empty() {
            earlier.extend(format!("\n{}", kept.concat()).bytes());
        }
        ChangeVerdict::Rewrite(earlier)
    }

    /// Whether the user's Git would find nothing there but what is guarded.
    fn is_inside(&self, path: &Path) -> bool {
        let climbs = path.components().any(|part| part == Component::ParentDir);
        !climbs && self.record.aliases.iter().any(|alias| path.starts_with(alias))
            || Layout::default().locate(path).is_ok_and(|real| {
                self.record.is_writable(&real)
                    || self.record.guarded_beside.iter().any(|folder| real.starts_with(folder))
            })
    }

    fn act(&mut self, path: &Path, work: impl FnOnce(&mut Quarantine) -> io::Result<()>) {
        let outcome = match is_changed_after(path, self.record.deadline) {
            true => UndoResult::Left,
            false => work(self.quarantine).map_or_else(UndoResult::Failed, |()| UndoResult::Undone),
        };
        self.outcomes.push((path.into(), outcome));
    }
}

/// As for a submodule. Any other work tree would have the user's Git write files there.
fn is_own_work_tree(config: &Path, written: &str) -> bool {
    let git_dir = config.parent().unwrap_or(config);
    let top = git_dir.join(written).canonicalize().ok();
    let named = top.and_then(|top| {
        git_files::named_by(&git_files::read(&top.join(".git"))?, "gitdir: ", &top)
    });
    named.is_some_and(|named| named.canonicalize().is_ok_and(|it| it == git_dir))
}

fn judge_todo(earlier: &[u8], text: &[u8]) -> ChangeVerdict {
    let is_break = |byte: &u8| *byte == b'\n';
    let is_kept = |line: &&[u8]| {
        let word = line.trim_ascii_start();
        let runs = word.starts_with(b"x") || word.starts_with(b"exec");
        !runs || earlier.split_inclusive(is_break).any(|known| known == *line)
    };
    let kept = text.split_inclusive(is_break).filter(is_kept).collect::<Vec<_>>().concat();
    if kept == text { ChangeVerdict::Harmless } else { ChangeVerdict::Rewrite(kept) }
}

fn restore(
    record: &FolderRecord,
    path: &Path,
    before: Option<&FileStamp>,
    quarantine: &mut Quarantine,
) -> io::Result<()> {
    quarantine.take(path)?;
    match (before, before.and_then(|before| record.copy_of(before))) {
        (Some(FileStamp::Link(target)), _) => put_link(path, Path::new(target)),
        (Some(FileStamp::File { mode, .. }), Some(copy)) => {
            put_file(path, fs::File::open(copy)?, *mode)
        }
        _ => Ok(()),
    }
}
