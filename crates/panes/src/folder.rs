//! A pane's files. The keeper writes them, and they tell any process how the pane stands.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, geteuid};
use serde::{Deserialize, Serialize};
use volery_fs::make_private;

use crate::State;
use crate::screen::{DEFAULT_SIZE, Screen};

/// Locked for as long as the keeper lives.
pub const KEEPER: &str = "keeper.pid";
/// Empty if there is no code.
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
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub fn transcript(&self) -> PathBuf {
        self.0.join("transcript.log")
    }

    pub fn state(&self) -> State {
        // In this order, since the keeper writes the code and then ends.
        let is_kept = self.keeper().is_some();
        match fs::read_to_string(self.0.join(EXIT)) {
            Ok(code) => State::Exited(code.parse().ok()),
            Err(_) if is_kept => State::Running,
            // A keeper may have come since the first look.
            Err(_) if !self.0.join(KEEPER).exists() => State::NotStarted,
            Err(_) if self.keeper().is_some() => State::Running,
            Err(_) => State::Exited(None),
        }
    }

    /// The keeper's process, while it lives.
    pub fn keeper(&self) -> Option<Pid> {
        let file = File::open(self.0.join(KEEPER)).ok()?;
        file.try_lock_shared().err()?;
        Pid::from_raw(io::read_to_string(file).ok()?.parse().ok()?)
    }

    /// Makes this process the keeper, until the file is dropped. Works once for a folder.
    pub fn claim(&self) -> io::Result<File> {
        make_private(&self.0)?;
        let id = std::process::id().to_string();
        let draft = self.0.join(&id);
        let mut file = create(&draft)?;
        file.write_all(id.as_bytes())?;
        file.lock()?;
        let linked = fs::hard_link(&draft, self.0.join(KEEPER));
        fs::remove_file(draft)?;
        linked.map(|()| file)
    }

    pub fn record_end(&self, code: Option<i32>, screen: &str) -> io::Result<()> {
        // The code matters more, should the disk be full.
        let _ = self.put(LAST_SCREEN, screen);
        self.put(EXIT, &code.map(|code| code.to_string()).unwrap_or_default())
    }

    fn put(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.0.join("draft");
        create(&draft)?.write_all(text.as_bytes())?;
        fs::rename(draft, self.0.join(name))
    }

    /// What the keeper saw last or, if it was killed, what the transcript's end draws.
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

/// All that the program printed. A full one is set aside, in place of the one before.
pub(crate) struct Transcript {
    path: PathBuf,
    file: File,
    bytes: u64,
}

impl Transcript {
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
