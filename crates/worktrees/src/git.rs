//! The one way in which git is run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::pin::pin;
use std::process::{Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::Error;

/// A named pipe in place of `.gitignore` would hold git for ever.
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Who commits, for a user who has told Git no name.
pub(crate) const FALLBACK_IDENTITY: [(&str, &str); 2] =
    [("user.name", "Volery"), ("user.email", "volery@localhost")];
const ALWAYS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "commit.gpgSign=false",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "gc.auto=0",
];

/// These only say where the user's own configuration is.
const CONFIG_VARIABLES: [&str; 3] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// What is laid over the user's Git configuration, as environment variables.
#[derive(Debug)]
pub(crate) struct GitOverrides(Vec<(String, OsString)>);

impl GitOverrides {
    pub async fn read(top: &Path) -> Result<Self, Error> {
        let listing = Git::discovering(top).args(["config", "-z", "--list"]).bytes().await?;
        let listing = String::from_utf8_lossy(&listing);
        let theirs: Vec<_> = listing.split('\0').filter_map(|it| it.split_once('\n')).collect();
        let mut ours = Vec::new();
        for (key, fallback) in FALLBACK_IDENTITY {
            if !theirs.iter().any(|(name, value)| *name == key && !value.is_empty()) {
                ours.push((key, fallback.to_owned()));
            }
        }
        // A filter such as `python clean.py` must find the user's script, not an agent's.
        // Git LFS runs nothing from its folder, and looks at the file there.
        for (key, command) in theirs {
            let runs = [".clean", ".smudge", ".process"].iter().any(|end| key.ends_with(end));
            if runs && key.starts_with("filter.") && !key.starts_with("filter.lfs.") {
                let moved = format!("cd \"$VOLERY_CHECKOUT\" || exit; {command}");
                ours.push((key, if command.is_empty() { String::new() } else { moved }));
            }
        }
        let mut env = vec![
            ("VOLERY_CHECKOUT".into(), top.into()),
            ("GIT_CONFIG_COUNT".into(), ours.len().to_string().into()),
        ];
        for (number, (key, value)) in ours.into_iter().enumerate() {
            env.push((format!("GIT_CONFIG_KEY_{number}"), key.into()));
            env.push((format!("GIT_CONFIG_VALUE_{number}"), value.into()));
        }
        Ok(Self(env))
    }
}

pub(crate) struct Git {
    command: Command,
    verb: Option<String>,
    input: Vec<u8>,
    /// Takes the place of `input`.
    input_file: Option<File>,
    output_file: Option<File>,
    must_finish: bool,
}

impl Git {
    /// Finds the repository from `folder`, which must be the user's own.
    pub fn discovering(folder: &Path) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_")
                && !CONFIG_VARIABLES.iter().any(|it| name == *it)
            {
                command.env_remove(name);
            }
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_EDITOR", ":");
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_REPLACE_OBJECTS", "1");
        command.arg("--no-pager").arg("-C").arg(folder);
        command.args(ALWAYS.iter().flat_map(|setting| ["-c", setting]));
        // Out of reach of the terminal's Ctrl-C, which this process handles itself.
        command.process_group(0);
        Self {
            command,
            verb: None,
            input: Vec::new(),
            input_file: None,
            output_file: None,
            must_finish: false,
        }
    }

    pub fn at(git_dir: &Path, folder: &Path, settings: &GitOverrides) -> Self {
        let mut git = Self::discovering(folder);
        git.command.arg("--git-dir").arg(git_dir).arg("--work-tree").arg(folder);
        git.command.envs(settings.0.iter().map(|(name, value)| (name, value)));
        git
    }

    /// An agent gets every file, even if the user's checkout is sparse. Comes before [`Self::args`].
    pub fn dense(mut self) -> Self {
        self.command.args(["-c", "core.sparseCheckout=false"]);
        self
    }

    /// Allows no transport.
    pub fn offline(mut self) -> Self {
        self.command.env("GIT_ALLOW_PROTOCOL", "");
        self
    }

    /// Gives each of these settings an empty value, which as a switch means off.
    pub fn emptying<'a>(mut self, keys: impl Iterator<Item = &'a [u8]>) -> Self {
        for (number, key) in keys.enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{number}"), OsStr::from_bytes(key));
            self.command.env(format!("GIT_CONFIG_VALUE_{number}"), "");
            self.command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
        self
    }

    pub fn index(mut self, file: &Path) -> Self {
        self.command.env("GIT_INDEX_FILE", file);
        self
    }

    /// Looks for objects in this folder, instead of the repository's.
    pub fn objects(mut self, folder: &Path) -> Self {
        self.command.env("GIT_OBJECT_DIRECTORY", folder);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for arg in args {
            self.verb.get_or_insert_with(|| arg.as_ref().to_string_lossy().into_owned());
            self.command.arg(arg);
        }
        self
    }

    pub fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub fn reading(self, file: File) -> Self {
        Self { input_file: Some(file), ..self }
    }

    pub fn writing(self, file: File) -> Self {
        Self { output_file: Some(file), ..self }
    }

    /// Git gets the locked file as its standard input. Whoever takes the lock next then waits for
    /// this git, even if this process has died.
    pub fn holding(self, lock: &File) -> Result<Self, Error> {
        let lock = lock.try_clone().map_err(|error| Error::NoGit(error.to_string()))?;
        Ok(self.reading(lock))
    }

    /// Lets git finish even if this process dies or the call is dropped. It is for commands that
    /// change the user's repository, which must not stop half-way.
    pub fn uninterrupted(self) -> Self {
        Self { must_finish: true, ..self }
    }

    /// Whether it exited with 0 rather than 1, and what it printed.
    pub async fn answer(mut self) -> Result<(bool, Vec<u8>), Error> {
        let input = self.input_file.take().map_or_else(Stdio::piped, Stdio::from);
        let output = self.output_file.take().map_or_else(Stdio::piped, Stdio::from);
        self.command.stdin(input).stdout(output).stderr(Stdio::piped());
        if !self.must_finish {
            volery_sandbox::end_with_host(self.command.as_std_mut());
        }
        let no_git = |error: std::io::Error| Error::NoGit(error.to_string());
        let mut child = self.command.spawn().map_err(no_git)?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its own error says why.
                let _ = stdin.write_all(&self.input).await;
            }
        };
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let mut running = pin!(async { tokio::join!(feed, child.wait_with_output()).1 });
        let mut terminate = TerminateOnDrop(group.filter(|_| !self.must_finish));
        let Ok(output) = tokio::time::timeout(TIME_LIMIT, &mut running).await else {
            terminate.0 = group;
            let message = "it was stopped after 10 minutes".into();
            return Err(Error::Git { verb: self.verb.unwrap_or_default(), message });
        };
        terminate.0 = None;
        let Output { status, stdout, stderr } = output.map_err(no_git)?;
        match status.code() {
            Some(0) => Ok((true, stdout)),
            None => Err(Error::Signalled(format!("git {}", self.verb.unwrap_or_default()))),
            Some(1) if stderr.is_empty() || !stdout.is_empty() => Ok((false, stdout)),
            _ => Err(Error::Git {
                verb: self.verb.unwrap_or_default(),
                message: volery_spec::text::tail(&text(&stderr), 2000).to_owned(),
            }),
        }
    }

    pub async fn bytes(self) -> Result<Vec<u8>, Error> {
        let verb = self.verb.clone().unwrap_or_default();
        match self.answer().await? {
            (true, output) => Ok(output),
            (false, output) => Err(Error::Git { verb, message: text(&output) }),
        }
    }

    pub async fn line(self) -> Result<String, Error> {
        Ok(text(&self.bytes().await?))
    }

    /// `None` if it exited with 1.
    pub async fn line_if_any(self) -> Result<Option<String>, Error> {
        let (found, output) = self.answer().await?;
        Ok(found.then(|| text(&output)))
    }

    pub async fn run(self) -> Result<(), Error> {
        self.bytes().await.map(drop)
    }
}

/// Sends TERM to a group when dropped. Git then removes its lock files.
struct TerminateOnDrop(Option<Pid>);

impl Drop for TerminateOnDrop {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::TERM));
    }
}

/// `merge-tree --write-tree` came with 2.38.
pub(crate) async fn check_version() -> Result<(), Error> {
    static IS_NEW_ENOUGH: OnceCell<()> = OnceCell::const_new();
    let check = async || {
        let version = Git::discovering(Path::new("/")).args(["version"]).line().await?;
        let numbers: Vec<u32> =
            version.split([' ', '.']).filter_map(|it| it.parse().ok()).collect();
        if numbers < vec![2, 38] { Err(Error::NoGit(format!("this is {version}"))) } else { Ok(()) }
    };
    IS_NEW_ENOUGH.get_or_try_init(check).await.copied()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// The input of `-z --stdin`.
pub(crate) fn joined<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| field.iter().copied().chain([0])).collect()
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
