//! The file tools, and the rule for which paths they take.
//!
//! They run in the host while sandboxed commands change the same folders. So a path is first
//! resolved and judged, and then opened in a way that follows no symlink: if one has appeared
//! in between, the call fails instead of going somewhere else.

mod commit;
mod edit;
mod image;
mod patch;
mod read;

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use volery_sandbox::{Access, Layout, View, open_exact};

pub use image::Image;
pub use patch::{Operation, Patch};
pub use read::Read;

use crate::Desk;

struct Roots<'a> {
    desk: &'a Desk,
    layout: Layout,
}

impl<'a> Roots<'a> {
    fn new(desk: &'a Desk, view: &View) -> Result<Self, String> {
        Ok(Self { desk, layout: Layout::of(view).map_err(|error| error.to_string())? })
    }

    fn locate(&self, path: &Path) -> Result<PathBuf, String> {
        self.layout.locate(&self.desk.workspace.join(path)).map_err(reason)
    }

    fn readable(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.locate(Path::new(path))?;
        match self.layout.access(&real) {
            Some(Access::Read | Access::Write | Access::Protected) => Ok(real),
            Some(Access::Hidden) | None => {
                Err(format!("outside what you may read, which is {}", self.desk.places(false)))
            }
        }
    }

    /// Where a write to `path` lands, after any symlinks.
    fn writable(&self, path: &str) -> Result<PathBuf, String> {
        self.check_writable(self.locate(Path::new(path))?)
    }

    /// The folder entry that `path` names, which may itself be a symlink.
    fn removable(&self, path: &str) -> Result<PathBuf, String> {
        let path = Path::new(path);
        let (folder, name) = path.parent().zip(path.file_name()).ok_or("is a folder")?;
        self.check_writable(self.locate(folder)?.join(name))
    }

    fn check_writable(&self, real: PathBuf) -> Result<PathBuf, String> {
        // All of `.git`, at any depth: many files there can make Git run a program.
        let in_git = real.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        match self.layout.access(&real) {
            Some(Access::Write) if !in_git => Ok(real),
            Some(Access::Write | Access::Protected) => {
                Err("is protected: tools cannot change the project's configuration or `.git`"
                    .into())
            }
            Some(Access::Read | Access::Hidden) | None => {
                Err(format!("outside what you may write, which is {}", self.desk.places(true)))
            }
        }
    }
}

/// Opens a file or folder. A FIFO or device is refused without waiting for it.
fn open(real: &Path) -> io::Result<(File, Metadata)> {
    let file = File::from(open_exact(real, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let metadata = file.metadata()?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(io::Error::other("is not a regular file"));
    }
    Ok((file, metadata))
}

fn reason(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".into(),
        _ => error.to_string(),
    }
}
