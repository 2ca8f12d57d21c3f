//! One file of the starter, and what becomes of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use volery_sandbox::DraftFile;

#[derive(Serialize)]
pub struct Planned {
    /// From the root.
    pub path: PathBuf,
    pub action: Action,
    #[serde(skip)]
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Replace,
    Extend,
    Keep,
    /// Kept even with `--force`, since it holds more than the starter would put back.
    #[serde(rename = "keep")]
    Spare,
}

impl Action {
    pub fn over_existing(force: bool) -> Self {
        if force { Self::Replace } else { Self::Keep }
    }
}

impl Planned {
    pub fn is_change(&self) -> bool {
        !matches!(self.action, Action::Keep | Action::Spare)
    }

    pub fn describe(&self, is_dry_run: bool) -> String {
        let verb = match (self.action, is_dry_run) {
            (Action::Create, false) => "created",
            (Action::Create, true) => "would create",
            (Action::Replace, false) => "replaced",
            (Action::Replace, true) => "would replace",
            (Action::Extend, false) => "added to",
            (Action::Extend, true) => "would add to",
            (Action::Keep | Action::Spare, _) => "kept",
        };
        format!("{verb} {}", self.path.display())
    }

    pub fn write(&self, root: &Path) -> io::Result<()> {
        let path = root.join(&self.path);
        let write = || {
            let folder = path.parent().unwrap_or(root);
            fs::create_dir_all(folder)?;
            if self.action == Action::Extend {
                return File::options().append(true).open(&path)?.write_all(self.text.as_bytes());
            }
            let draft = DraftFile::new_in(folder, 0o666)?;
            draft.file().write_all(self.text.as_bytes())?;
            // A link is replaced, not written through.
            if self.action == Action::Replace { draft.replace(&path) } else { draft.keep_as(&path) }
        };
        write().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
        })
    }
}
