//! The notes on disk. Their names are relative to the corpus, and no symlink in it is followed.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::error::at;
use crate::{Error, NoteFilter, NoteIndex, SkippedNote};

const MAX_NOTE: u64 = 8 << 20;

/// A file's inode, size and change time. It differs whenever the content may have changed.
pub(crate) type NoteStamp = [u8; 24];

fn stamp(metadata: &Metadata) -> NoteStamp {
    // Unlike the modification time, the change time cannot be set back by a copy.
    let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
    let fields = [metadata.ino(), metadata.size(), changed.cast_unsigned()].map(u64::to_le_bytes);
    std::array::from_fn(|index| fields.as_flattened()[index])
}

pub(crate) struct Corpus {
    /// The corpus's absolute path, with symlinks resolved.
    real: PathBuf,
    /// The same path, relative to the root.
    shown: PathBuf,
    root: PathBuf,
    admits: NoteFilter,
}

#[derive(Default)]
pub(crate) struct NoteListing {
    pub notes: BTreeMap<String, NoteStamp>,
    pub folders: Vec<String>,
    pub skipped: Vec<SkippedNote>,
}

/// The notes and folders to index, each as the caller wrote it and by its name in the corpus. An
/// empty selection means everything.
#[derive(Default)]
pub(crate) struct Selection(pub Vec<(PathBuf, PathBuf)>);

impl Selection {
    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, note: &str) -> bool {
        self.is_all() || self.0.iter().any(|(_, name)| Path::new(note).starts_with(name))
    }
}

impl Corpus {
    pub fn open(note_index: &NoteIndex) -> Result<Self, Error> {
        let root = note_index.root.canonicalize().map_err(at(&note_index.root))?;
        let written = note_index.settings.corpus_dir.clone().unwrap_or_default();
        let real = root.join(&written).canonicalize().ok().filter(|real| real.is_dir());
        let inside = real.and_then(|real| Some((real.strip_prefix(&root).ok()?.to_owned(), real)));
        let (shown, real) = inside.ok_or(Error::NoCorpus(written))?;
        Ok(Self { real, shown, root, admits: note_index.admits.clone() })
    }

    /// A note's path from the root.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.shown.join(name)
    }

    pub fn not_a_note(&self, path: &Path) -> Error {
        Error::NotANote { path: path.into(), corpus: self.path_of("") }
    }

    /// Each path is absolute, or relative to the root or to the corpus. It need not exist, so that
    /// a deleted note can be named.
    pub fn select(&self, paths: &[PathBuf]) -> Result<Selection, Error> {
        let name = |path: &PathBuf| {
            let inside = [&self.root, &self.real].into_iter().find_map(|start| {
                let whole = start.join(path);
                let whole = whole.canonicalize().unwrap_or(whole);
                Some(whole.strip_prefix(&self.real).ok()?.to_owned())
            });
            let inside =
                inside.filter(|name| name.components().all(|it| it != Component::ParentDir));
            inside.map(|name| (path.clone(), name)).ok_or_else(|| self.not_a_note(path))
        };
        paths.iter().map(name).collect::<Result<_, _>>().map(Selection)
    }

    pub fn list(&self) -> NoteListing {
        let (mut listing, mut folders) = (NoteListing::default(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            if let Err(error) = self.list_folder(&folder, &mut listing, &mut folders) {
                listing.skipped.push(self.skipped(&folder, &error));
            }
        }
        listing
    }

    fn list_folder(
        &self,
        folder: &str,
        listing: &mut NoteListing,
        folders: &mut Vec<String>,
    ) -> io::Result<()> {
        let path = self.real.join(folder);
        listing.folders.push(folder.into());
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let (leaf, kind) = (entry.file_name(), entry.file_type()?);
            let name = format!("{folder}{}", leaf.to_string_lossy());
            let is_markdown =
                Path::new(&leaf).extension().is_some_and(|it| it.eq_ignore_ascii_case("md"));
            if leaf.as_encoded_bytes().starts_with(b".") {
                continue;
            } else if kind.is_dir() {
                folders.push(name + "/");
            } else if is_markdown && (self.admits)(&self.path_of(&name)) {
                match entry.metadata().and_then(|metadata| note_stamp(&metadata)) {
                    Ok(stamp) => drop(listing.notes.insert(name, stamp)),
                    Err(error) => listing.skipped.push(self.skipped(&name, &error)),
                }
            }
        }
        Ok(())
    }

    pub fn skipped(&self, name: &str, why: &io::Error) -> SkippedNote {
        SkippedNote { file: self.path_of(name), reason: why.to_string() }
    }

    /// Whether the note is unchanged and may still be indexed.
    pub fn still_has(&self, name: &str, known: &NoteStamp) -> bool {
        self.real
            .join(name)
            .symlink_metadata()
            .is_ok_and(|metadata| stamp(&metadata) == *known && (self.admits)(&self.path_of(name)))
    }

    /// The stamp is taken before the file is read, so a write during the read shows as a change
    /// next time.
    pub fn read(&self, name: &str) -> io::Result<(NoteStamp, String)> {
        // An agent may have put a symlink or a pipe here since the listing.
        let file = volery_fs::open_to_read(&self.real.join(name))?;
        let (stamp, mut bytes) = (note_stamp(&file.metadata()?)?, Vec::new());
        file.take(MAX_NOTE).read_to_end(&mut bytes)?;
        Ok((stamp, String::from_utf8_lossy(&bytes).into_owned()))
    }
}

fn note_stamp(metadata: &Metadata) -> io::Result<NoteStamp> {
    match metadata {
        _ if !metadata.is_file() => Err(io::Error::other("it is a symlink or a special file")),
        _ if metadata.len() > MAX_NOTE => {
            Err(io::Error::other(format!("it is over {} MiB", MAX_NOTE >> 20)))
        }
        _ => Ok(stamp(metadata)),
    }
}
