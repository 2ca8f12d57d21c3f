//! Files below a folder that agents can write to. Each step of a path is opened from the one before
//! and follows no symlink, so a link that appears meanwhile leads nowhere either.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use volery_project::random_hex;
use volery_spec::text::one_line;

use crate::{Code, Problem};

const MOST_STEPS: usize = 64;
const NAME_BYTES: usize = 255;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

pub(crate) struct Folder(OwnedFd);

/// The names in a relative path. An empty path has none.
pub(crate) fn steps(path: &str) -> Result<Vec<&str>, Problem> {
    let steps: Vec<_> = path.split('/').filter(|_| !path.is_empty()).collect();
    let is_bad = |step: &&str| {
        matches!(*step, "" | "." | "..") || step.len() > NAME_BYTES || step.contains('\0')
    };
    if steps.len() > MOST_STEPS || steps.iter().any(is_bad) {
        let problem = Problem::invalid(format!("`{}` is not a plain path", one_line(path, 120)));
        return Err(problem.remedy("Give a relative path, with no `.` or `..` in it."));
    }
    Ok(steps)
}

fn refusal(name: &str, errno: Errno) -> Problem {
    let name = one_line(name, 120);
    match errno {
        Errno::LOOP | Errno::NOTDIR | Errno::NXIO => not_plain(&name),
        Errno::ACCESS | Errno::PERM | Errno::ROFS => {
            Problem::new(Code::PermissionDenied, format!("`{name}`: {errno}"))
                .remedy("Check its owner and mode.")
        }
        Errno::NOSPC | Errno::DQUOT => Problem::new(Code::DiskFull, format!("`{name}`: {errno}")),
        _ => Problem::new(Code::Internal, format!("`{name}`: {errno}")),
    }
}

fn not_plain(name: &str) -> Problem {
    Problem::new(Code::PermissionDenied, format!("`{name}` is a symlink, or not that kind of file"))
        .remedy("Only plain files in plain folders are served. Open it on the server's machine.")
}

fn found<T>(name: &str, opened: Result<T, Errno>) -> Result<Option<T>, Problem> {
    match opened {
        Err(Errno::NOENT) => Ok(None),
        other => other.map(Some).map_err(|errno| refusal(name, errno)),
    }
}

impl Folder {
    /// `top` itself is trusted. `None` if one of the folders is missing.
    pub fn open(top: &Path, steps: &[&str]) -> Result<Option<Self>, Problem> {
        let mut folder = found(".", fs::open(top, FOLDER, Mode::empty()))?.map(Self);
        for step in steps {
            folder = folder.map(|above| above.child(step)).transpose()?.flatten();
        }
        Ok(folder)
    }

    /// Makes the folders below `top` that are missing.
    pub fn create(top: &Path, steps: &[&str]) -> Result<Self, Problem> {
        let gone = || Problem::missing("folder", top.display());
        steps.iter().try_fold(Self::open(top, &[])?.ok_or_else(gone)?, |above, step| {
            match fs::mkdirat(&above.0, *step, Mode::from_raw_mode(0o777)) {
                Ok(()) => fs::fsync(&above.0).map_err(|errno| refusal(step, errno))?,
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(refusal(step, errno)),
            }
            above.child(step)?.ok_or_else(gone)
        })
    }

    fn child(&self, name: &str) -> Result<Option<Self>, Problem> {
        let opened = fs::openat(&self.0, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
        Ok(found(name, opened)?.map(Self))
    }

    /// Sorted. A name that is not UTF-8 could not be asked for, and is left out.
    pub fn names(&self) -> Result<Vec<String>, Problem> {
        let names = volery_fs::sorted_names(&self.0).map_err(|errno| refusal(".", errno))?;
        Ok(names.into_iter().filter_map(|name| name.into_os_string().into_string().ok()).collect())
    }

    pub fn stat(&self, name: &str) -> Option<fs::Stat> {
        fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    pub fn file(&self, name: &str) -> Result<Option<File>, Problem> {
        // Opening a named pipe would block.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match found(name, fs::openat(&self.0, name, flags, Mode::empty()))?.map(File::from) {
            Some(file) if !file.metadata()?.is_file() => Err(not_plain(&one_line(name, 120))),
            file => Ok(file),
        }
    }

    /// Replaces a file in one step, and keeps its mode.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        // Hidden, so that a load meanwhile passes it over.
        let staged = format!(".{}.tmp", random_hex::<8>()?);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let opened = fs::openat(&self.0, &staged, flags, Mode::from_raw_mode(0o666));
        let mut file = File::from(opened.map_err(|errno| refusal(name, errno))?);
        let mut put = || {
            if let Some(old) = self.file(name)? {
                file.set_permissions(old.metadata()?.permissions())?;
            }
            file.write_all(bytes)?;
            file.sync_all()?;
            let moved = fs::renameat(&self.0, &staged, &self.0, name);
            moved.and_then(|()| fs::fsync(&self.0)).map_err(|errno| refusal(name, errno))
        };
        put().inspect_err(|_| drop(self.remove(&staged)))
    }

    pub fn remove(&self, name: &str) -> Result<(), Problem> {
        fs::unlinkat(&self.0, name, AtFlags::empty()).map_err(|errno| refusal(name, errno))
    }

    /// Does nothing to one that holds anything.
    pub fn remove_empty_folder(&self, name: &str) {
        let _ = fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR);
    }
}
