//! Lets a command work under Landlock in a writable folder with a hidden or read-only path inside.
//!
//! Landlock only grants, and a grant covers all below it. So the folders above such a hole get no
//! grant, and each of their other entries gets its own. That leaves the command unable to list
//! those folders, or to make and remove anything there. The broker does that for it.
//!
//! Every call that the broker does not make itself goes on to Landlock, which refuses the holes. So
//! a command gains nothing by changing a path while it is judged.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use libc::{c_long, seccomp_notif};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::caller::{CallingThread, handle, place_of};
use crate::layout::Layout;

/// How many spare folders are made, and how many spare files.
const SPARES: usize = 16;

pub(super) const CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    libc::SYS_openat,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
];
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

pub(super) struct Holes {
    pub paths: Vec<PathBuf>,
    /// The writable folders that have a hole.
    folders: Vec<PathBuf>,
    layout: Layout,
    /// Empty folders and files that have a Landlock grant, which stays with them when they are
    /// moved. The broker cannot execute a file for a command, so it creates new entries by moving
    /// these into place.
    pub spares: Vec<(PathBuf, FileType)>,
}

/// `None` leaves the call to Landlock. An `open` gives a descriptor, and whether to close it at `exec`.
pub(super) type BrokerReply = Option<Result<Option<(OwnedFd, bool)>>>;

/// A name in a folder that has been opened.
struct OpenEntry {
    folder: OwnedFd,
    name: OsString,
    real: PathBuf,
}

/// Some file systems take a name in any case.
fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|own| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(own)))
}

impl Holes {
    /// `None` if there are none. The spares are made in `scratch`.
    pub fn of(layout: &Layout, scratch: &Path) -> io::Result<Option<Self>> {
        let is_hole = |path: &&PathBuf| {
            !layout.is_writable(path)
                && path.parent().is_some_and(|above| layout.is_writable(above))
                && path.exists()
        };
        let all = layout.rules.iter().map(|rule| &rule.path);
        let paths: Vec<_> = all.clone().filter(is_hole).cloned().collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let has_hole = |it: &&PathBuf| paths.iter().any(|hole| hole.starts_with(it));
        let folders = all.filter(|it| layout.is_writable(it)).filter(has_hole).cloned().collect();
        let mut spares = Vec::new();
        for number in 0..SPARES {
            let [folder, file] =
                ["folder", "file"].map(|it| scratch.join(format!("{it}-{number}")));
            fs::create_dir(&folder)?;
            fs::File::create_new(&file)?;
            spares.extend([(folder, FileType::Directory), (file, FileType::RegularFile)]);
        }
        Ok(Some(Self { paths, folders, layout: layout.clone(), spares }))
    }

    pub fn answer(&mut self, call: &seccomp_notif) -> BrokerReply {
        let caller = CallingThread::of(call);
        let [a, b, c, d, e, _] = call.data.args;
        #[cfg(target_arch = "x86_64")]
        let cwd = libc::AT_FDCWD as u64;
        let done = match c_long::from(call.data.nr) {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => return self.open(&caller, (cwd, a), b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat => {
                let flags = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
                return self.open(&caller, (cwd, a), flags as u64, b);
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => self.make_folder(&caller, (cwd, a), b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rmdir => self.remove(&caller, (cwd, a), libc::AT_REMOVEDIR as u64),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => self.remove(&caller, (cwd, a), 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => self.rename(&caller, (cwd, a), (cwd, b), 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => self.link(&caller, (cwd, a), (cwd, b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => self.symlink(&caller, a, (cwd, b)),
            libc::SYS_openat => return self.open(&caller, (a, b), c, d),
            libc::SYS_mkdirat => self.make_folder(&caller, (a, b), c),
            libc::SYS_unlinkat => self.remove(&caller, (a, b), c),
            RENAMEAT => self.rename(&caller, (a, b), (c, d), 0),
            libc::SYS_renameat2 => self.rename(&caller, (a, b), (c, d), e),
            libc::SYS_linkat => self.link(&caller, (a, b), (c, d)),
            libc::SYS_symlinkat => self.symlink(&caller, a, (b, c)),
            _ => None,
        };
        Some(done?.map(|()| None))
    }

    /// Whether the command may write this path, and Landlock may not know that.
    fn is_ours(&self, real: &Path) -> bool {
        self.folders.iter().any(|it| real.starts_with(it))
            && self.layout.is_writable(real)
            && !self.paths.iter().any(|hole| is_within(real, hole) && !real.starts_with(hole))
    }

    fn is_above_a_hole(&self, real: &Path) -> bool {
        self.paths.iter().any(|hole| is_within(hole, real))
    }

    fn locate(caller: &CallingThread, (folder, address): (u64, u64)) -> Option<OpenEntry> {
        let path = caller.path(address).ok()?;
        let bytes = path.as_os_str().as_encoded_bytes();
        // `Path` drops a last `.`, which would make this the folder's own entry.
        let name =
            path.file_name().filter(|_| !bytes.ends_with(b"/.") && !bytes.ends_with(b"/./"))?;
        let parent = Path::new(".").join(path.parent()?);
        let folder = caller.open_path(folder, &parent, OFlags::DIRECTORY).ok()?;
        Some(OpenEntry { real: place_of(&folder).ok()?.join(name), name: name.into(), folder })
    }

    /// An entry that the command may make, move and remove. Moving a folder above a hole would
    /// carry the hole away from its rule.
    fn entry(&self, caller: &CallingThread, at: (u64, u64)) -> Option<OpenEntry> {
        Self::locate(caller, at).filter(|it| self.is_movable(&it.real))
    }

    fn is_movable(&self, real: &Path) -> bool {
        self.is_ours(real) && !self.is_above_a_hole(real)
    }

    fn open(
        &mut self,
        caller: &CallingThread,
        at: (u64, u64),
        flags: u64,
        mode: u64,
    ) -> BrokerReply {
        let flags = OFlags::from_bits_retain(flags as u32);
        let given = |fd| Some((fd, flags.contains(OFlags::CLOEXEC)));
        let own = flags.difference(OFlags::CREATE | OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        let path = caller.path(at.1).ok()?;
        match caller.open_path(at.0, &path, flags & OFlags::NOFOLLOW) {
            Ok(found) => {
                let stat = rustix::fs::fstat(&found).ok()?;
                // A file that has been removed no longer has the name of its hole.
                if stat.st_nlink == 0 || !self.is_ours(&place_of(&found).ok()?) {
                    return None;
                }
                if flags.contains(OFlags::CREATE | OFlags::EXCL) {
                    return Some(Err(Errno::EXIST));
                }
                // Opening a FIFO waits for its other end, which the broker would have to open too.
                let kind = FileType::from_raw_mode(stat.st_mode);
                match kind {
                    _ if flags.contains(OFlags::TMPFILE) => Some(Err(Errno::OPNOTSUPP)),
                    FileType::RegularFile | FileType::Directory => {
                        Some(rustix::fs::open(handle(&found), own, Mode::empty()).map(given))
                    }
                    _ => None,
                }
            }
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {
                let (entry, mode) = (self.entry(caller, at)?, caller.mode(mode)?);
                let own = own.difference(OFlags::EXCL) | OFlags::NOFOLLOW;
                let spare = self.take_spare(&entry, FileType::RegularFile, |spare| {
                    let file = rustix::fs::open(spare, own, Mode::empty())?;
                    rustix::fs::fchmod(&file, mode).map(|()| file)
                });
                let anew = own | OFlags::CREATE | OFlags::EXCL;
                match spare
                    .map_or_else(|| rustix::fs::openat(entry.folder, entry.name, anew, mode), Ok)
                {
                    // It is a link that leads nowhere yet.
                    Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => None,
                    made => Some(made.map(given)),
                }
            }
            Err(_) => None,
        }
    }

    fn make_folder(
        &mut self,
        caller: &CallingThread,
        at: (u64, u64),
        mode: u64,
    ) -> Option<Result<()>> {
        let (entry, mode) = (self.entry(caller, at)?, caller.mode(mode)?);
        let spare = self.take_spare(&entry, FileType::Directory, |it| rustix::fs::chmod(it, mode));
        Some(spare.map_or_else(|| rustix::fs::mkdirat(entry.folder, entry.name, mode), Ok))
    }

    /// `None` if none is needed or left, or if it lies on another file system.
    fn take_spare<T>(
        &mut self,
        entry: &OpenEntry,
        kind: FileType,
        prepare: impl FnOnce(&Path) -> Result<T>,
    ) -> Option<T> {
        let is_needed = self.is_above_a_hole(entry.real.parent()?) && !entry.real.exists();
        let place = self.spares.iter().position(|it| is_needed && it.1 == kind)?;
        let (spare, _) = self.spares.swap_remove(place);
        let prepared = prepare(&spare).ok()?;
        // Build tools compare modification times, so it must look new.
        let _ = fs::File::open(&spare).and_then(|it| it.set_modified(SystemTime::now()));
        let OpenEntry { folder, name, .. } = entry;
        rustix::fs::renameat_with(CWD, &spare, folder, name, RenameFlags::NOREPLACE).ok()?;
        Some(prepared)
    }

    fn remove(&self, caller: &CallingThread, at: (u64, u64), flags: u64) -> Option<Result<()>> {
        let OpenEntry { folder, name, .. } = self.entry(caller, at)?;
        Some(rustix::fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32)))
    }

    fn symlink(&self, caller: &CallingThread, target: u64, at: (u64, u64)) -> Option<Result<()>> {
        let OpenEntry { folder, name, .. } = self.entry(caller, at)?;
        Some(rustix::fs::symlinkat(caller.path(target).ok()?, folder, name))
    }

    /// Between such a folder and another, programs are told to copy, as between two mounts.
    fn pair(
        &self,
        caller: &CallingThread,
        from: (u64, u64),
        to: (u64, u64),
    ) -> Option<Result<[OpenEntry; 2]>> {
        let ends = [Self::locate(caller, from)?, Self::locate(caller, to)?];
        match ends.each_ref().map(|end| self.is_movable(&end.real)) {
            [true, true] => Some(Ok(ends)),
            [false, false] => None,
            _ if ends.iter().any(|end| self.is_above_a_hole(&end.real)) => Some(Err(Errno::BUSY)),
            _ => Some(Err(Errno::XDEV)),
        }
    }

    fn rename(
        &self,
        caller: &CallingThread,
        from: (u64, u64),
        to: (u64, u64),
        flags: u64,
    ) -> Option<Result<()>> {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        Some(self.pair(caller, from, to)?.and_then(|[from, to]| {
            rustix::fs::renameat_with(from.folder, from.name, to.folder, to.name, flags)
        }))
    }

    /// Never through a symlink, which could lead to a hole.
    fn link(&self, caller: &CallingThread, from: (u64, u64), to: (u64, u64)) -> Option<Result<()>> {
        Some(self.pair(caller, from, to)?.and_then(|[from, to]| {
            rustix::fs::linkat(from.folder, from.name, to.folder, to.name, AtFlags::empty())
        }))
    }
}
