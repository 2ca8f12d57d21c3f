//! Copies agents' files while those agents may be at work.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use volery_fs::walk::{self, Entry, MOST_LEVELS};
use volery_project::home::BASELINE;
use volery_project::{Error, at};

use super::record::PathRewriter;

const LONGEST_POINTER: u64 = 1 << 20;

pub(super) struct Copier<'a> {
    moved: &'a PathRewriter,
    pub copied: u64,
    pub skipped: Vec<PathBuf>,
}

impl<'a> Copier<'a> {
    pub fn new(moved: &'a PathRewriter) -> Self {
        Self { moved, copied: 0, skipped: Vec::new() }
    }

    /// Copies artifacts, toolpack state and agents' own folders. The rest is caches, or belongs to
    /// the original's host, panes and CLIs.
    pub fn copy_state(&mut self, from: &Path, to: &Path) -> Result<(), Error> {
        let mut parts = vec![(PathBuf::new(), &["artifacts", "toolpack-state"][..])];
        for group in ["agents", "tasks"] {
            let owners = fs::read_dir(from.join(group)).into_iter().flatten().flatten();
            let owners = owners.filter(|owner| owner.file_type().is_ok_and(|it| it.is_dir()));
            parts.extend(owners.map(|it| {
                (Path::new(group).join(it.file_name()), &["workspace", "home", "tmp", BASELINE][..])
            }));
        }
        for (part, names) in parts {
            let (from, to) = (from.join(&part), to.join(&part));
            fs::create_dir_all(&to).map_err(at(&to))?;
            let folder = File::open(&from).map_err(at(&from))?;
            for name in names {
                self.entry(&folder, &from.join(name), &to.join(name), 0)?;
            }
        }
        Ok(())
    }

    /// Copies one entry. It is opened relative to `folder`, so `from` is used only for its name and
    /// in errors.
    fn entry(&mut self, folder: &File, from: &Path, to: &Path, depth: usize) -> Result<(), Error> {
        if depth > MOST_LEVELS {
            return Err(at(from)(io::Error::other(format!(
                "it is over {MOST_LEVELS} folders deep"
            ))));
        }
        let source = match walk::open(folder, from.file_name().unwrap_or_default().as_ref()) {
            Ok(source) => source,
            Err(Errno::NOENT) => return Ok(()),
            Err(Errno::ACCESS | Errno::LOOP | Errno::INVAL | Errno::NXIO) => Entry::Other,
            Err(error) => return Err(at(from)(error.into())),
        };
        match source {
            Entry::Other => self.skipped.push(from.into()),
            Entry::Link(target) => {
                let moved = target.to_str().and_then(|target| self.moved.text(target));
                symlink(moved.map_or(target, PathBuf::from), to).map_err(at(to))?;
                self.copied += 1;
            }
            Entry::File(file) => {
                self.copy_file(&file, from, to).map_err(at(to))?;
                self.copied += 1;
            }
            Entry::Folder(folder) => {
                fs::create_dir(to).map_err(at(to))?;
                for name in
                    volery_fs::sorted_names(&folder).map_err(io::Error::from).map_err(at(from))?
                {
                    self.entry(&folder, &from.join(&name), &to.join(&name), depth + 1)?;
                }
                File::open(to).and_then(|copy| copy_metadata(&folder, &copy)).map_err(at(to))?;
            }
        }
        Ok(())
    }

    fn copy_file(&self, file: &File, from: &Path, to: &Path) -> io::Result<()> {
        // The length is fixed first, since a file that is being written could grow for ever.
        let (copy, length) = (File::create_new(to)?, file.metadata()?.len());
        copy_data(file, &copy, length)?;
        if length <= LONGEST_POINTER && is_git_pointer(from) {
            let text = String::from_utf8(fs::read(to)?).ok();
            if let Some(moved) = text.and_then(|text| self.moved.text(&text)) {
                fs::write(to, moved)?;
            }
        }
        copy_metadata(file, &copy)
    }
}

/// Whether Git uses this file to find another repository or worktree. Copied unchanged, it would
/// make the fork commit or push to the original's.
fn is_git_pointer(file: &Path) -> bool {
    match file.file_name().and_then(|name| name.to_str()) {
        Some(".git") => true,
        Some("alternates") => file.ends_with("objects/info/alternates"),
        Some("gitdir" | "commondir" | "config" | "config.worktree") => {
            file.with_file_name("HEAD").exists()
        }
        _ => false,
    }
}

/// Copies the first `length` bytes, and keeps a sparse file sparse.
fn copy_data(mut file: &File, mut copy: &File, length: u64) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        let stretch = seek(file, SeekFrom::Data(done))
            .and_then(|start| Ok((start, seek(file, SeekFrom::Hole(start))?)));
        let (start, end) = match stretch {
            Ok(stretch) => stretch,
            Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        file.seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut file.take(end.min(length).saturating_sub(start)), &mut copy)?;
        done = end;
    }
    copy.set_len(length)
}

/// Copies the mode, and the modification time on which build tools rely.
fn copy_metadata(original: &File, copy: &File) -> io::Result<()> {
    let metadata = original.metadata()?;
    copy.set_modified(metadata.modified()?)?;
    copy.set_permissions(Permissions::from_mode(metadata.permissions().mode() & 0o777))
}
