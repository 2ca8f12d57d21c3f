//! A pane's files. The proxy writes them, and they tell any process the pane's state.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, geteuid};
use serde::{Deserialize, Serialize};
use volery_fs::make_private;

use crate::PaneState;
use crate::screen::{DEFAULT_SIZE, Screen};

/// The file with the proxy's process id. It is locked for as long as the proxy lives.
pub const PROXY_PID_FILE: &str = "keeper.pid";
/// Holds the exit code. It is empty if the pane was closed.
const EXIT: &str = "exit-code";
const LAST_SCREEN: &str = "screen.txt";
const TRANSCRIPT_BYTES: u64 = 64 << 20;
const REPLAYED_BYTES: u64 = 1 << 20;

/// The folder of this user's sockets, whose paths are limited to about 100 bytes.
pub fn runtime_folder() -> PathBuf {
    let usable =
        |folder: &PathBuf| folder.is_absolute() && folder.is_dir() && folder.as_os_str().len() < 64;
    match std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(usable) {
        Some(folder) => folder.join("volery"),
        None => format!("/tmp/volery-{}", geteuid().as_raw()).into(),
    }
}

/// Another user could have made a folder in `/tmp` first.
pub(crate) fn check_private(folder: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::other("the folder for sockets must be yours alone, with mode 0700"))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PaneFolder(pub PathBuf);

impl PaneFolder {
    pub fn transcript(&self) -> PathBuf {
        self.0.join("transcript.log")
    }

    pub fn state(&self) -> PaneState {
        // Look for the proxy first, since it writes the exit code and then ends.
        let has_proxy = self.proxy().is_some();
        match fs::read_to_string(self.0.join(EXIT)) {
            Ok(code) => PaneState::Exited(code.parse().ok()),
            Err(_) if has_proxy => PaneState::Running,
            // A proxy may have come since the first look.
            Err(_) if !self.0.join(PROXY_PID_FILE).exists() => PaneState::NotStarted,
            Err(_) if self.proxy().is_some() => PaneState::Running,
            Err(_) => PaneState::Exited(None),
        }
    }

    /// The proxy's process, while it lives.
    pub fn proxy(&self) -> Option<Pid> {
        let file = File::open(self.0.join(PROXY_PID_FILE)).ok()?;
        file.try_lock_shared().err()?;
        Pid::from_raw(io::read_to_string(file).ok()?.parse().ok()?)
    }

    /// Makes this process the proxy, until the file is dropped. Works once for a folder.
    pub fn claim(&self) -> io::Result<File> {
        make_private(&self.0)?;
        let id = std::process::id().to_string();
        let draft = self.0.join(&id);
        let mut file = create(&draft)?;
        file.write_all(id.as_bytes())?;
        file.lock()?;
        let linked = fs::hard_link(&draft, self.0.join(PROXY_PID_FILE));
        fs::remove_file(draft)?;
        linked.map(|()| file)
    }

    pub fn record_end(&self, code: Option<i32>, screen: &str) -> io::Result<()> {
        // A failure here is ignored, since the exit code matters more if the disk is full.
        let _ = self.put(LAST_SCREEN, screen);
        self.put(EXIT, &code.map(|code| code.to_string()).unwrap_or_default())
    }

    fn put(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.0.join("draft");
        create(&draft)?.write_all(text.as_bytes())?;
        fs::rename(draft, self.0.join(name))
    }

    /// What the proxy saw last or, if it was killed, what the transcript's end draws.
    pub fn last_screen(&self, lines: usize) -> io::Result<String> {
        if let Ok(text) = fs::read_to_string(self.0.join(LAST_SCREEN)) {
            let all: Vec<_> = text.lines().collect();
            return Ok(all[all.len().saturating_sub(lines)..].join("\n"));
        }
        let (mut file, mut bytes) = (File::open(self.transcript())?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(REPLAYED_BYTES)))?;
        file.read_to_end(&mut bytes)?;
        let mut screen = Screen::new(DEFAULT_SIZE);
        screen.draw(&bytes);
        Ok(screen.last_lines(lines))
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// All that the program printed. A full file is rotated, and one older file is kept.
pub(crate) struct OutputLog {
    path: PathBuf,
    file: File,
    bytes: u64,
}

impl OutputLog {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: create(&path)?, path, bytes: 0 })
    }

    pub fn append(&mut self, output: &[u8]) -> io::Result<()> {
        if self.bytes >= TRANSCRIPT_BYTES {
            fs::rename(&self.path, self.path.with_extension("old.log"))?;
            *self = Self::create(self.path.clone())?;
        }
        self.bytes += output.len() as u64;
        self.file.write_all(output)
    }
}
