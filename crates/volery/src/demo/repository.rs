//! The demo's Git repository, which owes nothing to the user's Git settings.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use volery_project::{Error, at};

/// It is written first, and every release's demo has it. So it marks the folder as the demo's.
const MARK: &str = "leap.sh";
const FILES: [(&str, &str); 6] = [
    (MARK, include_str!("leap.sh")),
    ("test.sh", include_str!("test.sh")),
    ("CHANGELOG.md", include_str!("CHANGELOG.md")),
    ("backlog.yaml", include_str!("backlog.yaml")),
    ("volery.yaml", include_str!("volery.yaml")),
    ("script.yaml", include_str!("script.yaml")),
];
const SETTINGS: [[&str; 2]; 3] =
    [["user.name", "Volery"], ["user.email", "volery@localhost"], ["core.autocrlf", "false"]];

/// Refuses if Git is missing, or if the folder holds something other than a demo.
pub fn check(folder: &Path) -> Result<(), Error> {
    git(Path::new("/"), &["version"])?;
    let has_files = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    if has_files && !folder.join(MARK).exists() {
        let folder = folder.display();
        return Err(Error::NotReady(format!("{folder} is not the demo's; move it away")));
    }
    Ok(())
}

/// Replaces all that is in the folder. The folder itself stays, since the user's shell may be in it.
pub fn create(folder: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(folder).map_err(at(folder))? {
        let path = entry.map_err(at(folder))?.path();
        match path.is_dir() {
            true => fs::remove_dir_all(&path).map_err(at(&path))?,
            false if path.ends_with(MARK) => {}
            false => fs::remove_file(&path).map_err(at(&path))?,
        }
    }
    for (name, text) in FILES {
        fs::write(folder.join(name), text).map_err(at(folder))?;
    }
    git(folder, &["init", "--initial-branch=main"])?;
    for [key, value] in SETTINGS {
        git(folder, &["config", key, value])?;
    }
    git(folder, &["add", "--force", "."])?;
    git(folder, &["commit", "--message", "Add leap.sh"]).map(drop)
}

pub fn git(folder: &Path, args: &[&str]) -> Result<String, Error> {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let ended = git.env("GIT_CONFIG_NOSYSTEM", "1").arg("-C").arg(folder).args(args).output();
    let why = match ended {
        Ok(it) if it.status.success() => return Ok(String::from_utf8_lossy(&it.stdout).into()),
        Ok(it) => format!(
            "`git {}` failed: {}",
            args.join(" "),
            String::from_utf8_lossy(&it.stderr).trim()
        ),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            "there is no `git` on `PATH`; install it".into()
        }
        Err(error) => format!("it does not start: {error}"),
    };
    Err(Error::NotReady(format!("the demo needs Git 2.38 or later, and {why}")))
}
