//! Takes files out of a folder, and puts others in, while commands may be changing it. So no
//! symlink is followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use volery_fs::{make_private, open_folder_exact, unlock};

use crate::git_files;

/// A folder that receives the files that are taken out after one call. It is made when it is first
/// needed.
pub(super) struct Quarantine {
    pub folder: PathBuf,
    pub count: usize,
}

impl Quarantine {
    pub fn new(parent: &Path) -> Self {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { folder: parent.join(format!("{seconds}-{:04x}", fastrand::u16(..))), count: 0 }
    }

    /// Moves whatever is at `path` into the folder. Its name gets a number in front, so that Git
    /// does not use it.
    pub fn take(&mut self, path: &Path) -> io::Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        make_private(&self.folder)?;
        self.count += 1;
        let (folder, name) = entry(path)?;
        let shown = name.to_string_lossy();
        let kept = format!("{}-{}", self.count, volery_spec::text::head(&shown, 200));
        let kept = self.folder.join(kept);
        if rustix::fs::renameat(&folder, name, CWD, &kept).is_err() {
            copy_and_remove(path, &kept)?;
        }
        if !kept.is_symlink() {
            // Without this file, a folder is no repository.
            let _ = fs::rename(kept.join("HEAD"), kept.join("HEAD.undone"));
        }
        Ok(())
    }
}

/// Moves a path to another file system. What cannot be copied is removed all the same.
fn copy_and_remove(path: &Path, to: &Path) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    if found.is_dir() {
        unlock(path, &found, 0o700);
        fs::create_dir(to)?;
        for child in fs::read_dir(path)? {
            let name = child?.file_name();
            copy_and_remove(&path.join(&name), &to.join(&name))?;
        }
    } else if let Ok(target) = path.read_link() {
        let _ = std::os::unix::fs::symlink(target, to);
    } else if let Some(mut file) = git_files::open(path) {
        let _ = File::create_new(to).and_then(|mut copy| io::copy(&mut file, &mut copy));
    }
    let (folder, name) = entry(path)?;
    let flags = if found.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(rustix::fs::unlinkat(folder, name, flags)?)
}

pub(super) fn put_file(path: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
    let (folder, name) = entry(path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
    io::copy(&mut content, &mut file)?;
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode & 0o777))
}

pub(super) fn put_link(path: &Path, target: &Path) -> io::Result<()> {
    let (folder, name) = entry(path)?;
    Ok(rustix::fs::symlinkat(target, folder, name)?)
}

/// The folder that holds `path`, made if it is missing, and the name in it.
fn entry(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    match parent.symlink_metadata() {
        Ok(found) if found.is_dir() => unlock(parent, &found, 0o700),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let (above, own) = entry(parent)?;
            rustix::fs::mkdirat(above, own, Mode::RWXU | Mode::RWXG | Mode::RWXO)?;
        }
        _ => {}
    }
    Ok((open_folder_exact(parent)?, name))
}
