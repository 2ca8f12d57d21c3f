//! The file tools, and the rule for which paths they take.
//!
//! They run in the host while sandboxed commands change the same folders. So a path is first
//! resolved and judged, and then opened in a way that follows no symlink: if one has appeared
//! in between, the call fails instead of going somewhere else.

mod commit;
mod diff;
mod edit;
mod form;
mod image;
mod patch;
mod places;
mod read;
mod reads;

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{AtFlags, DirEntry, FileType, OFlags};
use volery_sandbox::{Access, Layout, View, open_exact};
use volery_spec::Tool;

pub use diff::diff;
pub use image::Image;
pub use patch::{Operation, Patch};
pub(crate) use places::{LastLink, Screen};
pub(crate) use read::MAX_LINE_CHARS;
pub use read::Read;
pub use reads::Reads;

use crate::ToolContext;

pub(crate) struct Roots<'a> {
    pub(crate) context: &'a ToolContext,
    layout: Layout,
    names: OnceLock<places::Names>,
}

impl<'a> Roots<'a> {
    pub(crate) fn new(context: &'a ToolContext, view: &View) -> Result<Self, String> {
        let layout = Layout::of(view).map_err(|error| error.to_string())?;
        Ok(Self { context, layout, names: OnceLock::new() })
    }

    /// Opens a file or folder for a tool that reads. Also gives its real path.
    pub(crate) fn open(
        context: &'a ToolContext,
        tool: Tool,
        path: &str,
    ) -> Result<(Self, PathBuf, File, Metadata), String> {
        let mut roots = Self::new(context, &context.basic_view())?;
        let real = match roots.readable(path) {
            Err(_) if !context.readable.is_empty() => {
                roots = Self::new(context, &context.view())?;
                roots.readable(path)?
            }
            real => real?,
        };
        roots.check_not_denied(tool, &real)?;
        // A path that opens needs no folders made, which spares most calls the look.
        let opened = match open(&real) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                context.create_folders()?;
                open(&real)
            }
            opened => opened,
        };
        let (file, metadata) = opened.map_err(reason)?;
        Ok((roots, real, file, metadata))
    }

    fn locate(&self, path: &Path) -> Result<PathBuf, String> {
        self.layout
            .locate(&self.context.workspace.join(self.context.expanded(path)))
            .map_err(reason)
    }

    /// The workspace's real path.
    pub(crate) fn workspace(&self) -> PathBuf {
        self.layout
            .locate(&self.context.workspace)
            .unwrap_or_else(|_| self.context.workspace.clone())
    }

    /// Whether the path leads to one of the user's secret files, or is a symlink with such a name.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        let entry = || Some(self.locate(path.parent()?).ok()?.join(path.file_name()?));
        self.locate(path).is_ok_and(|real| {
            self.may_read(&real)
                && (self.context.is_users_secret(&real)
                    || entry().is_some_and(|it| it != real && self.context.is_users_secret(&it)))
        })
    }

    pub(crate) fn may_read(&self, real: &Path) -> bool {
        self.layout.access(real).is_some_and(|access| access != Access::Hidden)
    }

    pub(crate) fn readable(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.locate(Path::new(path))?;
        match self.may_read(&real) {
            true => Ok(real),
            false => {
                Err(format!("outside what you may read, which is {}", self.context.places(false)))
            }
        }
    }

    /// Where a write to `path` lands, after any symlinks.
    pub(crate) fn writable(&self, path: &str) -> Result<PathBuf, String> {
        self.check_writable(self.locate(Path::new(path))?)
    }

    /// The folder entry that `path` names, which may itself be a symlink.
    fn removable(&self, path: &str) -> Result<PathBuf, String> {
        let path = Path::new(path);
        let (folder, name) = path.parent().zip(path.file_name()).ok_or("is a folder")?;
        self.check_writable(self.locate(folder)?.join(name))
    }

    fn check_writable(&self, real: PathBuf) -> Result<PathBuf, String> {
        match self.layout.access(&real) {
            Some(Access::Write) if !self.layout.steers_git(&real) => {
                self.check_not_denied(Tool::FileWrite, &real).map(|()| real)
            }
            Some(Access::Write | Access::Protected) => Err(
                "is protected: tools cannot change it, nor anything in a `.git`, nor Git's hooks"
                    .into(),
            ),
            Some(Access::Read | Access::Hidden) | None => {
                Err(format!("outside what you may write, which is {}", self.context.places(true)))
            }
        }
    }
}

/// Opens a file or folder. A FIFO or device is refused without waiting for it.
pub(crate) fn open(real: &Path) -> io::Result<(File, Metadata)> {
    let file = File::from(open_exact(real, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let metadata = file.metadata()?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(io::Error::other("is not a regular file"));
    }
    Ok((file, metadata))
}

/// Some file systems leave the kind out of their listings.
pub(crate) fn kind_of(folder: impl AsFd, entry: &DirEntry) -> FileType {
    match entry.file_type() {
        FileType::Unknown => {
            rustix::fs::statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
        }
        kind => kind,
    }
}

fn reason(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".into(),
        _ => error.to_string(),
    }
}
