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

/// For a folder in which to make, rename and remove entries. On Linux it need not be readable.
pub fn open_folder_exact(path: &Path) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlags::RDONLY;
    open_exact(path, access | OFlags::DIRECTORY)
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
