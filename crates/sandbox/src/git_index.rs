//! Reads which files Git tracks. Running Git for that would run what a repository names.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::git_files;
use crate::layout::Layout;

const LARGEST_INDEX: u64 = 256 << 20;
/// The sizes of SHA-1 and SHA-256 ids. The index does not say which it uses.
const ID_SIZES: [usize; 2] = [20, 32];
const STAT_SIZE: usize = 40;
const HAS_MORE_FLAGS: usize = 0x4000;
const NAME_LENGTH: usize = 0xfff;

/// By the file's real path.
pub(crate) type Entries = BTreeMap<PathBuf, IndexEntry>;

pub(crate) struct IndexEntry {
    pub id: Vec<u8>,
    stat: Vec<u8>,
}

impl IndexEntry {
    /// Whether Git took this entry from the file that is at `path` now, or wrote that file.
    pub fn describes(&self, path: &Path) -> bool {
        let has = |at: usize, value: u64| self.stat[at..at + 4] == value.to_be_bytes()[4..];
        path.symlink_metadata().is_ok_and(|it| {
            has(0, it.ctime().cast_unsigned())
                && has(4, it.ctime_nsec().cast_unsigned())
                && has(20, it.ino())
        })
    }
}

/// The top of the work tree that `path` lies in.
pub(crate) fn top_of(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|top| top.join(".git").exists())
}

/// The tracked files at or below these real paths, in the index that commands use.
pub(crate) fn entries<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
    layout: &Layout,
) -> Entries {
    let mut by_top = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        let Some(top) = top_of(path) else { continue };
        let name = path.strip_prefix(top).unwrap_or(path);
        if !name.starts_with(".git") {
            by_top.entry(top).or_default().push(name.as_os_str().as_bytes());
        }
    }
    let of_top = |(top, wanted): (&Path, Vec<_>)| {
        let index = read(top, layout)?;
        ID_SIZES.into_iter().find_map(|size| parse(&index, size, top, &wanted))
    };
    by_top.into_iter().filter_map(of_top).flatten().collect()
}

fn read(top: &Path, layout: &Layout) -> Option<Vec<u8>> {
    let own = top.join(".git");
    let named = git_files::read(layout.shown_at(&own))
        .and_then(|text| git_files::named_by(&text, "gitdir: ", top));
    let file = git_files::open(&named.unwrap_or(own).join("index").canonicalize().ok()?)?;
    let mut bytes = Vec::new();
    file.take(LARGEST_INDEX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Versions 2 to 4 of `gitformat-index`.
fn parse(index: &[u8], id_size: usize, top: &Path, wanted: &[&[u8]]) -> Option<Entries> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
    let (header, mut rest) = index.strip_prefix(b"DIRC")?.split_at_checked(8)?;
    let is_compressed = number(&header[..4]) == 4;
    let (mut entries, mut name) = (Entries::new(), Vec::new());
    for _ in 0..number(&header[4..]) {
        let (stat, id) = rest.get(..STAT_SIZE + id_size)?.split_at(STAT_SIZE);
        let flags = number(rest.get(STAT_SIZE + id_size..)?.get(..2)?);
        let mut at = STAT_SIZE + id_size + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let dropped = if is_compressed { varint(rest, &mut at)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let end = at + rest.get(at..)?.iter().position(|byte| *byte == 0)?;
        name.extend_from_slice(&rest[at..end]);
        if name.len().min(NAME_LENGTH) != flags & NAME_LENGTH {
            return None;
        }
        rest = rest.get(if is_compressed { end + 1 } else { (end + 8) & !7 }..)?;
        if wanted.iter().any(|it| matches!(name.strip_prefix(*it), Some([] | [b'/', ..]))) {
            let entry = IndexEntry { id: id.into(), stat: stat.into() };
            entries.insert(top.join(OsStr::from_bytes(&name)), entry);
        }
    }
    Some(entries)
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
