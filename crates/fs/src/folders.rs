//! Makes, unlocks and removes folders.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use crate::below::entries_below;

/// Makes the folder and any that are missing above it, for the owner alone.
pub fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Gives the user these rights to a folder of theirs. A command could take them away to keep
/// Volery from seeing what it has put there.
pub fn unlock(folder: &Path, found: &Metadata, rights: u32) {
    if found.mode() & rights != rights && found.uid() == rustix::process::geteuid().as_raw() {
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | rights));
    }
}

/// Removes it with all that is in it, including the read-only folders that tools such as Go leave.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        unlock_all(folder);
        fs::remove_dir_all(folder)
    })
}

fn unlock_all(top: &Path) {
    let opens = |path: &Path| {
        let found = path.symlink_metadata().ok().filter(Metadata::is_dir);
        found.inspect(|found| unlock(path, found, 0o700)).is_some()
    };
    if opens(top) {
        entries_below(top, |folder| opens(&folder.path())).for_each(drop);
    }
}
