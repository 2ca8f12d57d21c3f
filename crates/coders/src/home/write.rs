//! Writes into a home that an agent can change at any moment, so it follows no link there.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, Mode, OFlags, mkdirat, openat, readlinkat, renameat, symlinkat, unlinkat,
};
use rustix::io::Errno;
use volery_fs::open_folder_exact;

pub(super) enum HomeEntry<'a> {
    File(&'a str),
    Link(&'a Path),
}

/// Replaces whatever is at `path` below `home`, which is a real path.
pub(super) fn put(home: &Path, path: &Path, entry: &HomeEntry<'_>) -> io::Result<()> {
    let mut steps = path.iter();
    let name = steps.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let folder = steps.try_fold(open_folder_exact(home)?, |above, step| enter(&above, step))?;
    let draft = format!(".volery-{}", uuid::Uuid::new_v4());
    match entry {
        HomeEntry::File(text) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = openat(&folder, &draft, flags, Mode::RUSR | Mode::WUSR)?;
            File::from(file).write_all(text.as_bytes())?;
        }
        HomeEntry::Link(target) => {
            let present = readlinkat(&folder, name, Vec::new());
            if present.is_ok_and(|it| it.as_bytes() == target.as_os_str().as_bytes()) {
                return Ok(());
            }
            symlinkat(*target, &folder, &draft)?;
        }
    }
    let replace = || renameat(&folder, &draft, &folder, name);
    Ok(match replace() {
        Err(Errno::ISDIR) => {
            renameat(&folder, name, &folder, format!("{draft}.old")).and_then(|()| replace())
        }
        done => done,
    }?)
}

/// Opens a folder, which takes the place of anything else by that name.
fn enter(above: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || openat(above, name, flags, Mode::empty());
    Ok(open().or_else(|_| {
        let _ = unlinkat(above, name, AtFlags::empty());
        let _ = mkdirat(above, name, Mode::RWXU);
        open()
    })?)
}
