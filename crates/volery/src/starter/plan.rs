//! One file of the starter, and whether it is created, replaced, extended or kept.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use volery_sandbox::DraftFile;

#[derive(Serialize)]
pub struct PlannedFile {
    /// Relative to the project's root.
    pub path: PathBuf,
    pub action: FileAction,
    #[serde(skip)]
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAction {
    Create,
    Replace,
    Extend,
    Keep,
    /// Kept even with `--force`, since replacing it would lose the user's other settings.
    #[serde(rename = "keep")]
    KeepAlways,
}

impl FileAction {
    pub fn over_existing(force: bool) -> Self {
        if force { Self::Replace } else { Self::Keep }
    }
}

impl PlannedFile {
    pub fn is_change(&self) -> bool {
        !matches!(self.action, FileAction::Keep | FileAction::KeepAlways)
    }

    pub fn describe(&self, is_dry_run: bool) -> String {
        let verb = match (self.action, is_dry_run) {
            (FileAction::Create, false) => "created",
            (FileAction::Create, true) => "would create",
            (FileAction::Replace, false) => "replaced",
            (FileAction::Replace, true) => "would replace",
            (FileAction::Extend, false) => "added to",
            (FileAction::Extend, true) => "would add to",
            (FileAction::Keep | FileAction::KeepAlways, _) => "kept",
        };
        format!("{verb} {}", self.path.display())
    }

    pub fn write(&self, root: &Path) -> io::Result<()> {
        let path = root.join(&self.path);
        let write = || {
            let folder = path.parent().unwrap_or(root);
            fs::create_dir_all(folder)?;
            if self.action == FileAction::Extend {
                return File::options().append(true).open(&path)?.write_all(self.text.as_bytes());
            }
            let draft = DraftFile::new_in(folder, 0o666)?;
            draft.file().write_all(self.text.as_bytes())?;
            // A link is replaced, not written through.
            if self.action == FileAction::Replace {
                draft.replace(&path)
            } else {
                draft.keep_as(&path)
            }
        };
        write().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
        })
    }
}
