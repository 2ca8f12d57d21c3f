//! Reads a workspace into the store. A file that has not changed costs one `stat`, and a folder that
//! has not changed is not listed.
//!
//! All stamps are compared before any file is read, so a workspace that is too large is refused
//! quickly. No symlink is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, FileType, OFlags, Stat, fstat, readlinkat, statat};
use serde::{Deserialize, Serialize};
use volery_fs::walk::MOST_LEVELS;
use volery_fs::{
    ChangeStamp, FolderVisit, descend, entries_below, in_parallel, is_cache, open_exact,
    open_to_read, sorted_names,
};

use crate::limits::{
    LARGEST_FILE, MOST_BYTES, MOST_ENTRIES, MOST_IGNORED_BYTES, MOST_IGNORED_ENTRIES,
};
use crate::store::Batch;
use crate::tree::ListingEntry;
use crate::{Error, ObjectId, Omission, Store, TreeNode};

const ENTRIES_WORTH_A_THREAD: usize = 500;
const FILES_WORTH_A_THREAD: usize = 50;
/// Each reader holds a whole file.
const MOST_READERS: usize = 4;
const LONGEST_PATH: usize = 3000;

/// What the last scan found in a folder.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Set if it proves that the names are up to date.
    stamp: Option<ChangeStamp>,
    /// Sorted by name.
    entries: Vec<Entry>,
    /// `None` once an entry has changed.
    listing: Option<ObjectId>,
    #[serde(skip)]
    rules: Option<(ChangeStamp, Arc<Gitignore>)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: Box<[u8]>,
    stamp: Option<ChangeStamp>,
    /// Whether the same stamp proves that `node` is up to date.
    is_settled: bool,
    /// `None` for what no checkpoint has, such as a socket.
    node: Option<TreeNode>,
    below: Option<Box<Index>>,
}

pub(crate) struct Scanned {
    pub tree: ObjectId,
    /// What the index did not have as omitted before.
    pub omitted: Vec<(PathBuf, Omission)>,
    /// The bytes that were read, with a page more for each file.
    pub effort: u64,
    /// The files that were read, and were born before the time that the scan was given, each
    /// with its inode.
    pub older: Vec<(PathBuf, u64)>,
}

struct Scan<'a> {
    root: &'a Path,
    hidden: &'a [PathBuf],
    entries: AtomicUsize,
    bytes: AtomicU64,
}

struct Visit<'a> {
    index: &'a mut Index,
    path: PathBuf,
    /// The nearest comes last. `None` within an ignored folder, which has been measured whole.
    rules: Option<Vec<Arc<Gitignore>>>,
    depth: usize,
}

enum Found<'a> {
    Unread(&'a mut Entry, PathBuf),
    Omitted(PathBuf, Omission),
    Failure(io::Error),
}

impl Index {
    /// `root` is a real path. After an error the index must not be used again.
    pub fn refresh(
        &mut self,
        root: &Path,
        hidden: &[PathBuf],
        born_before: Option<SystemTime>,
        store: &Store,
    ) -> Result<Scanned, Error> {
        let scan = Scan { root, hidden, entries: 0.into(), bytes: 0.into() };
        let top = Visit { index: self, path: root.into(), rules: Some(Vec::new()), depth: 0 };
        let threads = |level: &[Visit<'_>]| {
            level.iter().map(|it| it.index.entries.len().max(8)).sum::<usize>()
                / ENTRIES_WORTH_A_THREAD
        };
        let (mut unread, mut omitted) = (Vec::new(), Vec::new());
        for found in descend(vec![top], threads, |visit| scan.visit(visit)) {
            match found {
                Found::Unread(entry, path) => unread.push((entry, path)),
                Found::Omitted(path, why) => omitted.push((scan.relative(&path).into(), why)),
                Found::Failure(error) => return Err(error.into()),
            }
        }
        if scan.is_too_large() {
            return Err(Error::TooLarge);
        }
        let (batch, readers) =
            (store.batch(), (unread.len() / FILES_WORTH_A_THREAD).min(MOST_READERS));
        let reader = || {
            let (batch, mut bytes) = (&batch, Vec::new());
            move |(entry, path): (&mut Entry, PathBuf)| {
                let read = entry.read(&path, &mut bytes, batch);
                let found = born_before.and_then(|_| path.symlink_metadata().ok());
                let older = found.filter(|it| it.created().is_ok_and(|it| Some(it) < born_before));
                let older =
                    older.map(|it| (path.strip_prefix(root).unwrap_or(&path).into(), it.ino()));
                Some(read.map(|effort| (effort, older)))
            }
        };
        let (mut effort, mut older) = (0, Vec::new());
        for read in in_parallel(unread.into_iter(), readers, reader) {
            let (own_effort, if_older) = read?;
            effort += own_effort;
            older.extend(if_older);
        }
        let (tree, _) = self.store_listing(&batch)?;
        batch.flush()?;
        Ok(Scanned { tree, omitted, effort, older })
    }

    /// Also returns whether it had to be made anew.
    fn store_listing(&mut self, batch: &Batch<'_>) -> Result<(ObjectId, bool), Error> {
        for below in self.entries.iter_mut().filter_map(|entry| entry.below.as_mut()) {
            let (_, is_new) = below.store_listing(batch)?;
            self.listing.take_if(|_| is_new);
        }
        if let Some(listing) = self.listing {
            return Ok((listing, false));
        }
        let listed = self.entries.iter().filter_map(|entry| {
            let below = entry.below.as_ref().and_then(|it| it.listing);
            Some((&*entry.name, entry.node.as_ref()?, below.unwrap_or(ObjectId::EMPTY)))
        });
        let listed: Vec<ListingEntry<&[u8], &TreeNode>> = listed.collect();
        let bytes = if listed.is_empty() { Vec::new() } else { postcard::to_stdvec(&listed)? };
        Ok((*self.listing.insert(batch.put(&bytes)?), true))
    }

    /// The files, links and empty folders that changed after this time, as paths that start with `folder`.
    pub fn changed_since(&self, time: Duration, folder: &Path, found: &mut Vec<PathBuf>) {
        for entry in &self.entries {
            let path = || folder.join(entry.name());
            match &entry.below {
                Some(below) if !below.entries.is_empty() => {
                    below.changed_since(time, &path(), found)
                }
                _ => found.extend(entry.stamp.filter(|it| it.changed() > time).map(|_| path())),
            }
        }
    }

    /// Those of the files that the store has.
    pub fn inodes(&self, found: &mut Vec<u64>) {
        for entry in &self.entries {
            match (&entry.below, &entry.node) {
                (Some(below), _) => below.inodes(found),
                (_, Some(TreeNode::File { .. })) => {
                    found.extend(entry.stamp.map(ChangeStamp::inode))
                }
                _ => {}
            }
        }
    }

    fn relist(&mut self, folder: &File) -> io::Result<()> {
        let stamp = ChangeStamp::of_stat(&fstat(folder)?);
        if self.stamp == Some(stamp) {
            return Ok(());
        }
        self.stamp = settled(stamp);
        let mut names = sorted_names(folder)?;
        names.retain(|name| name.as_os_str() != ".git");
        if names.iter().map(|name| name.as_os_str()).eq(self.entries.iter().map(Entry::name)) {
            return Ok(());
        }
        let mut known = std::mem::take(&mut self.entries).into_iter().peekable();
        self.listing = None;
        self.entries.reserve_exact(names.len());
        for name in names {
            let name = name.into_os_string().into_encoded_bytes().into_boxed_slice();
            while known.next_if(|entry| entry.name < name).is_some() {}
            let same = known.next_if(|entry| entry.name == name);
            let new = Entry { name, stamp: None, is_settled: false, node: None, below: None };
            self.entries.push(same.unwrap_or(new));
        }
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name.as_bytes())).is_ok()
    }

    fn own_rules(&mut self, folder: &File, path: &Path) -> Option<Arc<Gitignore>> {
        const NAME: &str = ".gitignore";
        let found =
            self.has(NAME).then(|| statat(folder, NAME, AtFlags::SYMLINK_NOFOLLOW))?.ok()?;
        let stamp = ChangeStamp::of_stat(&found);
        if let Some((_, rules)) = self.rules.as_ref().filter(|(known, _)| *known == stamp) {
            return Some(rules.clone());
        }
        let (mut bytes, mut rules) = (Vec::new(), GitignoreBuilder::new(path));
        open_to_read(&path.join(NAME)).ok()?.take(1 << 20).read_to_end(&mut bytes).ok()?;
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            let _ = rules.add_line(None, line);
        }
        let rules = Arc::new(rules.build().ok()?);
        self.rules = settled(stamp).map(|stamp| (stamp, rules.clone()));
        Some(rules)
    }
}

impl Scan<'_> {
    fn is_too_large(&self) -> bool {
        self.entries.load(Relaxed) > MOST_ENTRIES || self.bytes.load(Relaxed) > MOST_BYTES
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(self.root).unwrap_or(path)
    }

    fn visit<'a>(&self, visit: Visit<'a>) -> FolderVisit<Visit<'a>, Found<'a>> {
        let Visit { index, path, mut rules, depth } = visit;
        let mut visited = FolderVisit::default();
        if self.is_too_large() {
            return visited;
        }
        let opened = open_exact(&path, OFlags::RDONLY | OFlags::DIRECTORY).map(File::from);
        let folder = match opened.and_then(|folder| index.relist(&folder).map(|()| folder)) {
            Ok(folder) => folder,
            Err(error) => {
                *index = Index::default();
                visited.found.extend((!has_moved(&error)).then_some(Found::Failure(error)));
                return visited;
            }
        };
        if let Some(rules) = &mut rules {
            rules.extend(index.own_rules(&folder, &path));
        }
        self.entries.fetch_add(index.entries.len(), Relaxed);
        let mut bytes = 0;
        for entry in &mut index.entries {
            let found = statat(&folder, &*entry.name, AtFlags::SYMLINK_NOFOLLOW).ok();
            let stamp = found.as_ref().map(ChangeStamp::of_stat);
            let is_same = entry.is_settled && entry.stamp == stamp;
            if !is_same {
                (entry.stamp, entry.is_settled) = (stamp, stamp.and_then(settled).is_some());
            }
            let own_path = |entry: &Entry| path.join(entry.name());
            let (kind, mode, size) = found.as_ref().map_or((FileType::Unknown, 0, 0), facts);
            bytes += if size <= LARGEST_FILE && kind == FileType::RegularFile { size } else { 0 };
            let mut is_ignored = false;
            let node = match kind {
                FileType::Directory => {
                    let path = own_path(entry);
                    is_ignored = rules.as_ref().is_some_and(|rules| ignores(rules, &path));
                    self.folder(&path, (mode, depth), is_ignored, (entry, is_same))
                }
                _ if is_same => continue,
                FileType::RegularFile if size > LARGEST_FILE => {
                    let modified = stamp.map_or(0, |it| it.changed().as_millis() as i64);
                    Some(TreeNode::Omitted(Omission::LargeFile { bytes: size, modified }))
                }
                FileType::RegularFile => {
                    (entry.node, entry.below) =
                        (Some(TreeNode::File { mode, content: ObjectId::EMPTY }), None);
                    index.listing = None;
                    let path = own_path(entry);
                    visited.found.push(Found::Unread(entry, path));
                    continue;
                }
                FileType::Symlink => readlinkat(&folder, &*entry.name, Vec::new())
                    .ok()
                    .map(|target| TreeNode::Link(target.into_bytes().into())),
                _ => None,
            };
            if node != entry.node {
                if let (Some(TreeNode::Omitted(why)), false) =
                    (&node, matches!(entry.node, Some(TreeNode::Omitted(_))))
                    && *why != Omission::Cache
                {
                    visited.found.push(Found::Omitted(own_path(entry), *why));
                }
                (entry.node, index.listing) = (node, None);
            }
            if matches!(entry.node, Some(TreeNode::Folder { .. })) {
                let (path, rules) = (own_path(entry), rules.clone().filter(|_| !is_ignored));
                let index = entry.below.get_or_insert_default();
                visited.below.push(Visit { index, path, rules, depth: depth + 1 });
            } else {
                entry.below = None;
            }
        }
        self.bytes.fetch_add(bytes, Relaxed);
        visited
    }

    /// `is_same` says that the folder's mode and names are as they were at the last scan.
    fn folder(
        &self,
        path: &Path,
        (mode, depth): (u32, usize),
        is_ignored: bool,
        (entry, is_same): (&Entry, bool),
    ) -> Option<TreeNode> {
        let was_entered = is_same && matches!(entry.node, Some(TreeNode::Folder { .. }));
        if self.hidden.iter().any(|it| it == path) {
            return None;
        }
        let may_read = || {
            rustix::fs::access(path, rustix::fs::Access::READ_OK | rustix::fs::Access::EXEC_OK)
                .is_ok()
        };
        Some(match () {
            () if !was_entered && is_cache(path, true) => TreeNode::Omitted(Omission::Cache),
            () if depth >= MOST_LEVELS || path.as_os_str().len() > LONGEST_PATH => {
                TreeNode::Omitted(Omission::Unreadable)
            }
            () if !was_entered && !may_read() => TreeNode::Omitted(Omission::Unreadable),
            () if is_ignored && !is_small(path) => TreeNode::Omitted(Omission::LargeIgnoredFolder),
            () => TreeNode::Folder { mode },
        })
    }
}

impl Entry {
    fn name(&self) -> &OsStr {
        OsStr::from_bytes(&self.name)
    }

    /// Returns the effort. If the file changes meanwhile, so does its stamp, and the next scan reads it
    /// again.
    fn read(&mut self, path: &Path, bytes: &mut Vec<u8>, batch: &Batch<'_>) -> Result<u64, Error> {
        bytes.clear();
        let read =
            open_to_read(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(bytes));
        match (read, &mut self.node) {
            (Ok(length), Some(TreeNode::File { content, .. })) if length as u64 <= LARGEST_FILE => {
                *content = batch.put(bytes)?
            }
            (Err(error), node) if has_moved(&error) => *node = None,
            (_, node) => {
                (*node, self.is_settled) = (Some(TreeNode::Omitted(Omission::Unreadable)), false)
            }
        }
        Ok(bytes.len() as u64 + 4096)
    }
}

/// The kind, the permissions and the size.
#[allow(clippy::useless_conversion, reason = "the types differ between systems")]
fn facts(found: &Stat) -> (FileType, u32, u64) {
    let mode = u32::from(found.st_mode) & 0o7777;
    (FileType::from_raw_mode(found.st_mode), mode, found.st_size.unsigned_abs())
}

/// A file system whose stamps have no fractions may count in steps of two seconds.
fn settled(stamp: ChangeStamp) -> Option<ChangeStamp> {
    let is_coarse = stamp.changed().subsec_nanos() == 0;
    stamp.settled(if is_coarse { Duration::from_secs(3) } else { ChangeStamp::CLOCK_STEP })
}

/// Whether the path has been deleted or replaced since it was listed.
fn has_moved(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR)
    )
}

/// The nearest folder's rule wins.
fn ignores(rules: &[Arc<Gitignore>], folder: &Path) -> bool {
    let mut matches = rules.iter().rev().map(|rules| rules.matched(folder, true));
    matches.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
}

fn is_small(folder: &Path) -> bool {
    let entries = entries_below(folder, |_| true).flatten().take(MOST_IGNORED_ENTRIES + 1);
    let entries: Vec<_> = entries.map(|entry| entry.path()).collect();
    let bytes = || {
        entries
            .iter()
            .filter_map(|path| path.symlink_metadata().ok())
            .map(|it| it.len())
            .sum::<u64>()
    };
    entries.len() <= MOST_IGNORED_ENTRIES && bytes() <= MOST_IGNORED_BYTES
}
