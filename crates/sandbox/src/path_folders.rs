//! Shares the folders of the user's `PATH`, so that a command runs the programs that the user would.
//!
//! Only programs are shared, with the libraries that lie beside a `bin` folder. What else such a
//! folder holds is hidden, and so is a script that has a secret in it.

use std::fs::{self, DirEntry};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use volery_secrets::Literal;

/// What programs look for beside their `bin` folder. The last two are Homebrew's.
const BESIDE: [&str; 8] =
    ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt"];
/// Each needs a mount, and a folder with more of them is not one of programs.
const MOST_HIDDEN: usize = 32;
/// A larger file is taken for a built program, and is not searched for secrets.
const LONGEST_SCRIPT: u64 = 64 << 10;

pub(crate) struct PathFolder {
    pub folder: PathBuf,
    pub beside: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
}

impl PathFolder {
    /// `written` is an entry of `PATH`. `None` if it is not to be shared.
    pub fn of(written: &Path, home: Option<&Path>) -> Option<Self> {
        let folder = real_folder(written, home)?;
        let holds_home = |folder: &Path| home.unwrap_or(Path::new("/")).starts_with(folder);
        // A shim fails without its manager's settings, where the system's program would have worked.
        if holds_home(&folder) || folder.ends_with("shims") || is_windows_drive(&folder) {
            return None;
        }
        let (mut hidden, mut has_programs) = (Vec::new(), false);
        for entry in fs::read_dir(&folder).ok()? {
            let entry = entry.ok()?;
            match is_shared(&entry) {
                true => has_programs = true,
                false if hidden.len() == MOST_HIDDEN => return None,
                false => hidden.push(entry.path()),
            }
        }
        // In the home folder and in `~/.local`, those names hold the data of all kinds of programs.
        let prefix = folder.parent().filter(|prefix| {
            folder.ends_with("bin") && !holds_home(prefix) && !prefix.ends_with(".local")
        });
        let beside = prefix.into_iter().flat_map(|prefix| BESIDE.map(|name| prefix.join(name)));
        let beside = beside.filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_symlink()));
        let beside = beside.collect();
        has_programs.then_some(Self { folder, beside, hidden })
    }
}

/// An agent may once have written where `PATH` points, so a symlink is followed only where none
/// could have made it: on the way to the home folder, or directly in it.
fn real_folder(written: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let real = written.canonicalize().ok()?;
    let is_in_home = |step: &&Path| {
        step.parent().and_then(|it| it.canonicalize().ok()).is_some_and(|it| Some(&*it) == home)
    };
    let expected = match written.ancestors().filter(is_in_home).last() {
        Some(top) => top.canonicalize().ok()?.join(written.strip_prefix(top).ok()?),
        None => written.into(),
    };
    (expected == real).then_some(real)
}

/// WSL puts Windows' `PATH` on the user's. Every file there seems a program, and none can run.
pub(crate) fn is_windows_drive(folder: &Path) -> bool {
    folder.strip_prefix("/mnt").is_ok_and(|it| it.iter().next().is_some_and(|it| it.len() == 1))
}

/// A symlink shows nothing by itself, since what it leads to must be visible too.
fn is_shared(entry: &DirEntry) -> bool {
    let Ok(found) = entry.metadata() else { return false };
    let holds_secret = || {
        let text = (found.len() <= LONGEST_SCRIPT).then(|| fs::read_to_string(entry.path()));
        text.and_then(Result::ok).is_some_and(|text| !Literal::in_prose(&text).is_empty())
    };
    let is_program = found.is_file()
        && found.permissions().mode() & 0o111 != 0
        && !entry.file_name().as_encoded_bytes().starts_with(b".");
    found.is_symlink() || is_program && !holds_secret()
}
