//! Lists all that is below a folder, on the caller's thread and only as far as the caller reads.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

/// Follows no symlink below `top`. `enters` is asked about each folder before that is read, and the
/// folder's own entry comes either way. A folder that cannot be read gives an error, and the walk
/// goes on.
///
/// Folders are opened by path, so one that is swapped for a link in mid-walk is followed. To read
/// or copy what an agent is changing, use [`crate::OpenTree`] or [`crate::walk`].
pub fn entries_below(
    top: &Path,
    mut enters: impl FnMut(&DirEntry) -> bool,
) -> impl Iterator<Item = io::Result<DirEntry>> {
    let (mut folders, mut open) = (vec![top.to_owned()], None::<fs::ReadDir>);
    std::iter::from_fn(move || {
        loop {
            if let Some(entry) = open.as_mut().and_then(Iterator::next) {
                let folder = entry.iter().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
                folders.extend(folder.filter(|it| enters(it)).map(DirEntry::path));
                return Some(entry);
            }
            match fs::read_dir(folders.pop()?) {
                Ok(entries) => open = Some(entries),
                Err(error) => return Some(Err(error)),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_refused_folders_are_listed_but_not_entered() {
        let top = tempfile::tempdir().unwrap();
        for folder in ["a/b", "closed/c"] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
        }
        std::os::unix::fs::symlink("a", top.path().join("link")).unwrap();
        let found = entries_below(top.path(), |folder| folder.file_name() != "closed");
        let mut found: Vec<_> = found.map(|entry| entry.unwrap().path()).collect();
        found.sort();
        assert_eq!(found, ["a", "a/b", "closed", "link"].map(|name| top.path().join(name)));
    }

    #[test]
    fn a_missing_folder_is_one_error() {
        let scratch = tempfile::tempdir().unwrap();
        let missing = scratch.path().join("missing");
        assert!(matches!(entries_below(&missing, |_| true).collect::<Vec<_>>()[..], [Err(_)]));
    }
}
