//! Lists the regular files below a folder that Git does not ignore and the agent may read.
//!
//! The walk is that of `volery_fs`, not the `ignore` crate's, because that one opens folders and
//! ignore files by following symlinks. Here each is opened as the file tools open theirs.

use std::fmt::Write;
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::FileType;
use volery_fs::{FolderVisit, OpenTree, descend};
use volery_spec::Tool;
use volery_spec::secret_files::secrecy;

use crate::paths::{PathFilter, PathResolver, open};

/// Nothing can stop a search once it runs, so it must end by itself.
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_ENTRIES: usize = 2_000_000;
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;
/// Pairs of a folder entry and the ignore file that may exist if that entry does. Later files overrule
/// earlier ones.
const IGNORE_FILES: [(&str, &str); 3] =
    [(".git", ".git/info/exclude"), (".gitignore", ".gitignore"), (".ignore", ".ignore")];

/// The patterns of one folder, and those of the folders above it.
struct IgnoreRules {
    own: Gitignore,
    above: Option<Arc<IgnoreRules>>,
}

impl IgnoreRules {
    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let levels = std::iter::successors(Some(self), |level| level.above.as_deref());
        let mut verdicts = levels.map(|level| level.own.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

struct PendingFolder {
    path: PathBuf,
    /// How many more levels are searched below it.
    levels_left: usize,
    above: Option<Arc<IgnoreRules>>,
}

pub(crate) struct FileWalk<'a> {
    resolver: &'a PathResolver<'a>,
    root: &'a Path,
    workspace: PathBuf,
    filter: PathFilter<'a>,
    deadline: Instant,
    entries: AtomicUsize,
    is_cut: AtomicBool,
    left_out: AtomicUsize,
    secret_files: AtomicUsize,
    unreadable: AtomicUsize,
    unsearched: AtomicUsize,
}

impl<'a> FileWalk<'a> {
    /// `root` is a real path, already judged readable.
    pub(crate) fn new(resolver: &'a PathResolver<'a>, tool: Tool, root: &'a Path) -> Self {
        Self {
            resolver,
            root,
            workspace: resolver.workspace(),
            filter: resolver.filter(tool, root),
            deadline: Instant::now() + MAX_TIME,
            entries: AtomicUsize::new(0),
            is_cut: AtomicBool::new(false),
            left_out: AtomicUsize::new(0),
            secret_files: AtomicUsize::new(0),
            unreadable: AtomicUsize::new(0),
            unsearched: AtomicUsize::new(0),
        }
    }

    /// Gives it less time than a search has.
    pub(super) fn within(self, time: Duration) -> Self {
        Self { deadline: Instant::now() + time, ..self }
    }

    /// The files for which `wants` is true, sorted. It gets each path, and whether that is a folder.
    pub(crate) fn files(
        &self,
        max_depth: usize,
        wants: impl Fn(&Path, bool) -> bool + Sync,
    ) -> Vec<PathBuf> {
        let Some(levels_left) = max_depth.checked_sub(1) else { return Vec::new() };
        let Ok(tree) = OpenTree::open_exact(self.root) else {
            self.count_unreadable();
            return Vec::new();
        };
        let top =
            PendingFolder { path: self.root.into(), levels_left, above: self.ignores_above() };
        let mut files = descend(vec![top], <[_]>::len, |folder| self.read(&tree, &folder, &wants));
        // As bytes, which is far faster than by components.
        files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        files
    }

    pub(super) fn is_over(&self) -> bool {
        let is_over = self.entries.load(Relaxed) > MAX_ENTRIES || Instant::now() > self.deadline;
        if is_over {
            self.is_cut.store(true, Relaxed);
        }
        is_over
    }

    fn count_unreadable(&self) {
        self.unreadable.fetch_add(1, Relaxed);
    }

    /// How many of its files could not be searched. A second search of them replaces the count.
    pub(super) fn note_unsearched(&self, count: usize) {
        self.unsearched.store(count, Relaxed);
    }

    /// A name for the file that the model can pass to another tool.
    pub(crate) fn name(&self, real: &Path) -> String {
        let name = real
            .strip_prefix(&self.workspace)
            .map_or_else(|_| self.resolver.shown(real), Into::into);
        name.to_string_lossy().replace(char::is_control, "\u{FFFD}")
    }

    /// Adds a line for each kind of file that the search left out.
    pub(crate) fn add_notes(&self, page: &mut String) {
        if let left_out @ 1.. = self.left_out.load(Relaxed) {
            let _ = writeln!(page, "{}", PathFilter::note(left_out));
        }
        if let secret_files @ 1.. = self.secret_files.load(Relaxed) {
            let _ = writeln!(page, "[secret files, such as .env, left out: {secret_files}]");
        }
        if let unreadable @ 1.. = self.unreadable.load(Relaxed) + self.unsearched.load(Relaxed) {
            let _ = writeln!(page, "[could not be read: {unreadable}]");
        }
        if self.is_cut.load(Relaxed) {
            *page += "[stopped early, as there is too much to search: give a narrower `path`]\n";
        }
    }

    fn read(
        &self,
        tree: &OpenTree,
        folder: &PendingFolder,
        wants: &impl Fn(&Path, bool) -> bool,
    ) -> FolderVisit<PendingFolder, PathBuf> {
        let mut visit = FolderVisit::default();
        if self.is_over() {
            return visit;
        }
        let Ok(entries) = entries(tree, &folder.path) else {
            self.count_unreadable();
            return visit;
        };
        self.entries.fetch_add(entries.len(), Relaxed);
        let is_named = |path: &Path, name: &str| {
            let start = path.as_os_str().as_bytes().strip_suffix(name.as_bytes());
            start.is_some_and(|start| start.ends_with(b"/"))
        };
        let holds = |name: &str| entries.iter().any(|(path, _)| is_named(path, name));
        let ignores = self.ignores_in(&folder.path, holds, folder.above.clone());
        for (path, is_folder) in entries {
            if is_named(&path, ".git")
                || !wants(&path, is_folder)
                || ignores.as_ref().is_some_and(|it| it.ignore(&path, is_folder))
                || !self.resolver.may_read(&path)
            {
                continue;
            }
            if self.filter.hides(&path) {
                self.left_out.fetch_add(1, Relaxed);
            } else if is_folder {
                if let Some(levels_left) = folder.levels_left.checked_sub(1) {
                    visit.below.push(PendingFolder { path, levels_left, above: ignores.clone() });
                }
            } else if secrecy(&path).is_some() && self.resolver.context.is_users_secret(&path) {
                self.secret_files.fetch_add(1, Relaxed);
            } else {
                visit.found.push(path);
            }
        }
        visit
    }

    fn ignores_above(&self) -> Option<Arc<IgnoreRules>> {
        let above =
            self.root.ancestors().skip(1).take_while(|folder| self.resolver.may_read(folder));
        above.collect::<Vec<_>>().into_iter().rev().fold(None, |above, folder| {
            self.ignores_in(folder, |name| folder.join(name).symlink_metadata().is_ok(), above)
        })
    }

    fn ignores_in(
        &self,
        folder: &Path,
        holds: impl Fn(&str) -> bool,
        above: Option<Arc<IgnoreRules>>,
    ) -> Option<Arc<IgnoreRules>> {
        // A repository within another has its own rules.
        let above = above.filter(|_| !holds(".git"));
        let present = IGNORE_FILES.iter().filter(|(entry, _)| holds(entry));
        let mut bytes = Vec::new();
        for path in
            present.map(|(_, file)| folder.join(file)).filter(|it| self.resolver.may_read(it))
        {
            if let Ok((file, _)) = open(&path) {
                let _ = file.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut bytes);
                bytes.push(b'\n');
            }
        }
        if bytes.is_empty() {
            return above;
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(&bytes).lines() {
            // Git passes over a bad pattern too.
            let _ = builder.add_line(None, line.trim_start_matches('\u{feff}'));
        }
        match builder.build() {
            Ok(own) if !own.is_empty() => Some(Arc::new(IgnoreRules { own, above })),
            _ => above,
        }
    }
}

/// The files and folders in a folder, each with whether it is a folder.
fn entries(tree: &OpenTree, path: &Path) -> std::io::Result<Vec<(PathBuf, bool)>> {
    let mut entries = Vec::new();
    for entry in tree.list(path)? {
        let entry = entry?;
        if matches!(entry.kind, FileType::RegularFile | FileType::Directory) {
            entries.push((path.join(entry.name()), entry.kind.is_dir()));
        }
        if entries.len() > MAX_ENTRIES {
            break;
        }
    }
    Ok(entries)
}

/// The file's hard links among all that a search of the workspace would look at.
pub(crate) fn hard_links(resolver: &PathResolver, file: &Metadata) -> Vec<PathBuf> {
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    FileWalk::new(resolver, Tool::Glob, &resolver.workspace())
        .files(usize::MAX, |path, is_folder| {
            is_folder || path.symlink_metadata().is_ok_and(is_same)
        })
}
