//! Files and folders that are being put together, and that an interruption must not leave behind.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::fs::CWD;
use volery_fs::{name_file, remove_folder, unnamed_file};

use crate::helper::HelperName;
use crate::os::survive_termination_signals;

const PREFIX: &str = "volery-partial-";

/// Removes a draft folder when the process that made it has ended.
pub(crate) const SWEEPER: HelperName = HelperName("sweeper");

/// A file that has no name until it is whole.
pub struct DraftFile {
    file: File,
    /// Holds the file, on a file system that has no unnamed files.
    folder: Option<DraftFolder>,
}

impl DraftFile {
    const NAME: &str = "file";

    /// The umask applies to `mode`.
    pub fn new_in(folder: &Path, mode: u32) -> io::Result<Self> {
        if let Ok(file) = unnamed_file(CWD, folder, mode) {
            return Ok(Self { file, folder: None });
        }
        let folder = DraftFolder::new_in(folder)?;
        let path = folder.path().join(Self::NAME);
        let file = File::options().read(true).write(true).create_new(true).mode(mode).open(path)?;
        Ok(Self { file, folder: Some(folder) })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Fails with `AlreadyExists` rather than replace a file.
    pub fn keep_as(self, path: &Path) -> io::Result<()> {
        let Some(folder) = &self.folder else { return name_file(&self.file, CWD, path) };
        let draft = tempfile::TempPath::try_from_path(folder.path().join(Self::NAME))?;
        draft.persist_noclobber(path).map_err(|failure| failure.error)
    }

    /// Takes the place of any file at `path`, in one step.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            return fs::rename(folder.path().join(Self::NAME), path);
        }
        match name_file(&self.file, CWD, path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            named => return named,
        }
        // Only a rename replaces, so it needs another name for a moment.
        let folder = DraftFolder::unwatched(path.parent().unwrap_or(path))?;
        let draft = folder.path().join(Self::NAME);
        name_file(&self.file, CWD, &draft)?;
        fs::rename(draft, path)
    }
}

/// A private folder that is removed when it is dropped or its process ends, by whatever signal.
///
/// After a power cut, the next one that is made beside it removes it.
pub struct DraftFolder {
    path: PathBuf,
    /// The lock tells a sweep that the folder is in use.
    _lock: File,
    sweeper: Option<Child>,
}

impl DraftFolder {
    /// How the name of each starts.
    pub const PREFIX: &str = PREFIX;

    pub fn new_in(parent: &Path) -> io::Result<Self> {
        // The sweeper starts before the folder exists, so that a kill at any moment leaves nothing.
        let path = Self::fresh_path(parent)?;
        let sweeper = start_sweeper(&path).ok();
        Self::make(path, sweeper)
    }

    /// Starts no sweeper process, which is cheaper. After a kill, the folder stays until the next
    /// draft beside it is made.
    pub fn unwatched(parent: &Path) -> io::Result<Self> {
        Self::make(Self::fresh_path(parent)?, None)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the drafts in `parent` that no process is using.
    pub fn sweep(parent: &Path) {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        for entry in entries.filter(|it| it.file_name().as_bytes().starts_with(PREFIX.as_bytes())) {
            let owner = rustix::process::geteuid().as_raw();
            if entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == owner)
                && let Ok(folder) = File::open(entry.path())
                && folder.try_lock().is_ok()
            {
                let _ = remove_folder(&entry.path());
            }
        }
    }

    fn fresh_path(parent: &Path) -> io::Result<PathBuf> {
        std::path::absolute(parent.join(format!("{PREFIX}{:016x}", fastrand::u64(..))))
    }

    fn make(path: PathBuf, sweeper: Option<Child>) -> io::Result<Self> {
        path.parent().into_iter().for_each(Self::sweep);
        loop {
            fs::DirBuilder::new().mode(0o700).create(&path)?;
            match File::open(&path) {
                Ok(lock) => {
                    // A file system without locks lets nobody sweep, either.
                    let _ = lock.lock();
                    if path.exists() {
                        return Ok(Self { path, _lock: lock, sweeper });
                    }
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                // Another process swept it before it was locked.
                Err(_) => {}
            }
        }
    }
}

impl Drop for DraftFolder {
    fn drop(&mut self) {
        let _ = remove_folder(&self.path);
        if let Some(sweeper) = &mut self.sweeper {
            let _ = sweeper.kill().and_then(|()| sweeper.wait());
        }
    }
}

/// It keeps this process's standard error, so whoever reads that to its end finds the folder gone.
fn start_sweeper(folder: &Path) -> io::Result<Child> {
    let mut command = SWEEPER.command()?;
    command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.process_group(0).spawn()?;
    let message = [folder.as_os_str().as_bytes(), b"\0"].concat();
    child.stdin.as_mut().ok_or(ErrorKind::BrokenPipe)?.write_all(&message)?;
    Ok(child)
}

/// Reads a draft's path, and removes the draft when its input ends.
pub(crate) fn run_sweeper() -> i32 {
    survive_termination_signals();
    let mut message = Vec::new();
    let _ = io::stdin().read_to_end(&mut message);
    if let Some(path) = message.strip_suffix(b"\0").map(|it| Path::new(OsStr::from_bytes(it)))
        && path.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
    {
        let _ = remove_folder(path);
    }
    0
}
