//! An unsaved change to one file, with which a project can be loaded before the file is written.

use std::path::{Path, PathBuf};

/// Unsaved content that is loaded in place of a file. The file need not exist.
#[derive(Debug, Clone)]
pub struct FileDraft {
    /// The file's path, whose folder is canonical.
    pub path: PathBuf,
    /// As `plain_text` gives it. `None` means that the file is gone.
    pub text: Option<String>,
}

impl FileDraft {
    /// Whether the file will be somewhere below `folder`.
    pub(crate) fn fills(&self, folder: &Path) -> bool {
        self.text.is_some() && self.path.starts_with(folder)
    }

    /// Updates a listing of `folder` to what it would be once the draft is saved.
    pub(crate) fn amend(&self, folder: &Path, entries: &mut Vec<(String, PathBuf)>) {
        entries.retain(|(_, path)| *path != self.path);
        let below = self.path.strip_prefix(folder).ok().filter(|_| self.text.is_some());
        if let Some(name) = below.and_then(|below| below.iter().next()) {
            entries.push((name.to_string_lossy().into(), folder.join(name)));
            entries.sort();
            entries.dedup();
        }
    }
}
