//! A copy of this executable that runs in any image, with its own loader and libraries.
//!
//! The original would not do: an upgrade may have replaced it, and the engine may not see it, as
//! when Volery itself runs in a container.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use volery_fs::make_private;

use super::libraries::Libraries;
use crate::os;

const PROGRAM: &str = "volery";
const LAUNCHER: &str = "bin/volery";
const LOADER: &str = "loader";

pub(super) struct ExecutableCopy {
    pub folder: PathBuf,
}

impl ExecutableCopy {
    /// Where a container has the folder.
    pub const MOUNT: &str = "/dev/.volery-program";

    /// Makes the copy in `parent` unless it is there, in place of any other version's. Blocks.
    pub fn ensure(parent: &Path) -> io::Result<Self> {
        let original = os::running_executable()?;
        let about = original.metadata()?;
        let folder =
            parent.join(format!("{:x}-{:x}-{:x}", about.ino(), about.len(), about.mtime()));
        make_private(parent)?;
        let lock = File::open(parent)?;
        lock.lock()?;
        if folder.is_dir() {
            return Ok(Self { folder });
        }
        for other in fs::read_dir(parent)? {
            fs::remove_dir_all(other?.path())?;
        }
        let draft = parent.join("draft");
        fs::create_dir(&draft)?;
        let copy = |from: &Path, name: &Path| {
            fs::copy(from, draft.join(name))?;
            File::open(draft.join(name))?.sync_all()
        };
        copy(&original, PROGRAM.as_ref())?;
        let Libraries { loader, shared } = Libraries::of(&draft.join(PROGRAM))?;
        loader.iter().try_for_each(|loader| copy(loader, LOADER.as_ref()))?;
        for library in &shared {
            copy(library, library.file_name().unwrap_or_default().as_ref())?;
        }
        // Its folder goes on a `PATH`, so nothing else is in it.
        let launcher = draft.join(LAUNCHER);
        fs::create_dir(launcher.parent().unwrap_or(&draft))?;
        let line = Self { folder: draft.clone() }.words().join(" ");
        let mut file = File::options().write(true).create_new(true).mode(0o755).open(launcher)?;
        writeln!(file, "#!/bin/sh\nexec {line} \"$@\"")?;
        file.sync_all()?;
        fs::rename(draft, &folder)?;
        Ok(Self { folder })
    }

    /// The file that starts it in a container.
    pub fn launcher() -> PathBuf {
        Path::new(Self::MOUNT).join(LAUNCHER)
    }

    /// The words that start it in a container.
    pub fn words(&self) -> Vec<String> {
        let inside = |name| format!("{}/{name}", Self::MOUNT);
        match self.folder.join(LOADER).exists() {
            true => {
                vec![inside(LOADER), "--library-path".into(), Self::MOUNT.into(), inside(PROGRAM)]
            }
            false => vec![inside(PROGRAM)],
        }
    }
}
