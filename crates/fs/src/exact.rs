//! Opens a real path, and fails if any part of it is a symlink.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

#[cfg(target_os = "linux")]
pub fn open_exact(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    use rustix::fs::{CWD, ResolveFlags, openat2};
    Ok(openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

#[cfg(not(target_os = "linux"))]
pub fn open_exact(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let no_symlinks = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY.cast_unsigned());
    Ok(rustix::fs::open(path, flags | no_symlinks | OFlags::CLOEXEC, Mode::empty())?)
}

/// As [`open_exact`], from an open folder.
#[cfg(target_os = "linux")]
pub(crate) fn open_below(folder: &OwnedFd, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    use rustix::fs::{ResolveFlags, openat, openat2};
    let flags = flags | OFlags::CLOEXEC;
    match openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        // Before Linux 5.6 only the last part can be checked. The file tools do not work there, but
        // commands do, and what guards those must still see the tree.
        Err(rustix::io::Errno::NOSYS) => {
            Ok(openat(folder, path, flags | OFlags::NOFOLLOW, Mode::empty())?)
        }
        opened => Ok(opened?),
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn open_below(folder: &OwnedFd, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    let no_symlinks = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY.cast_unsigned());
    Ok(rustix::fs::openat(folder, path, flags | no_symlinks | OFlags::CLOEXEC, Mode::empty())?)
}

/// Opens a folder only to reach what is in it. On Linux it need not be readable.
#[cfg(target_os = "linux")]
pub(crate) const FOLDER_HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
pub(crate) const FOLDER_HANDLE: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// For a folder in which to make, rename and remove entries.
pub fn open_folder_exact(path: &Path) -> io::Result<OwnedFd> {
    open_exact(path, FOLDER_HANDLE)
}

/// It does not wait for a named pipe or a device. The caller checks what kind of file it got.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    open_exact(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).map(File::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_the_path_may_be_a_link() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::write(top.join("file"), "").unwrap();
        std::os::unix::fs::symlink(".", top.join("link")).unwrap();
        assert!(open_to_read(&top.join("file")).is_ok());
        assert!(open_to_read(&top.join("link/file")).is_err());
        assert!(open_folder_exact(&top.join("link")).is_err());
    }
}
