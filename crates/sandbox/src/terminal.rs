//! A confined command on a terminal, under a helper that does not need the process that prepared it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use volery_spec::Backend;

use crate::backend::Owner;
use crate::backends::backend;
use crate::command::SandboxCommand;
use crate::guard::Guarded;
use crate::helper::{HelperName, installed_executable};
use crate::isolation::Isolation;
use crate::os;
use crate::program::Program;

/// Takes the file that holds its job.
pub(crate) const ROLE: HelperName = HelperName("confined-terminal");

/// Linux moves a terminal's time of change at most every eight seconds.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const STAMP_PRECISION: Duration = Duration::from_secs(10);

/// A command, and how to open the sandbox for it. It has no `Debug`, as it holds secrets.
#[derive(Serialize, Deserialize)]
pub struct TerminalJob {
    pub settings: Backend,
    /// As in [`Owner`].
    pub project: String,
    pub proxy: Vec<(String, String)>,
    /// The helper runs nothing if it gets another.
    pub isolation: Isolation,
    pub command: SandboxCommand,
}

impl TerminalJob {
    /// The program that runs the job on its own terminal, and exits with the command's code. It takes
    /// the job from `file`, which no sandbox may see. `env` tells it where the user's toolchains are.
    pub fn program(&self, file: &Path, env: BTreeMap<String, String>) -> io::Result<Program> {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        options.open(file)?.write_all(&serde_json::to_vec(self)?)?;
        let args = ROLE.args()?.map(String::from).into_iter();
        Ok(Program {
            name: installed_executable()?.to_string_lossy().into(),
            args: args.chain([file.to_string_lossy().into()]).collect(),
            cwd: "/".into(),
            env,
        })
    }

    async fn run(self) -> io::Result<i32> {
        let Self { settings, project, proxy, isolation, mut command } = self;
        // The project process removes what has its own label, and this is to outlive it.
        let project = format!("{project} (pane)");
        let owner = Owner { project, proxy, on_progress: Some(Arc::new(|text| tell(&text))) };
        let sandbox = backend(settings.kind).open(&settings, owner).map_err(io::Error::other)?;
        if sandbox.isolation() != isolation {
            return Err(io::Error::other(format!("{isolation} does not work in this pane")));
        }
        for name in ["TERM", "COLORTERM"] {
            command.env.extend(std::env::var(name).map(|value| (name.into(), value)));
        }
        let terminal = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let guarded = command.guarded.clone();
        // The command becomes the terminal's owner, so that it gets Ctrl-C and changes of size.
        os::give_up_terminal();
        let mut terminated = signal(SignalKind::terminate())?;
        let mut child = sandbox.spawn_on(terminal.try_clone()?.into(), command)?;
        let ended = async {
            tokio::select! {
                _ = child.wait() => {}
                // A container's processes are not this one's children, so they miss the pane's TERM.
                _ = terminated.recv(), if isolation == Isolation::Docker => child.stop(),
            }
            child.wait_with_output().await
        };
        let output = tokio::select! {
            output = ended => output.map_err(io::Error::other)?,
            never = check_while_drawing(guarded, terminal) => match never {},
        };
        output.undone.iter().for_each(|report| tell(report));
        output.exceeded.iter().for_each(|bound| tell(&bound.to_string()));
        Ok(output.status.shell_code().unwrap_or(1))
    }
}

pub(crate) fn main(args: &[OsString]) -> i32 {
    // The command gets TERM as well, and this process must check its changes afterwards.
    os::survive_termination_signals();
    let run = || {
        let [file] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
        let job: TerminalJob = serde_json::from_slice(&fs::read(file)?)?;
        fs::remove_file(file)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(job.run())
    };
    run().unwrap_or_else(|error| {
        tell(&error.to_string());
        127
    })
}

/// Nothing says when a program on a terminal has finished a step, but one that works keeps drawing.
async fn check_while_drawing(guarded: Option<Guarded>, terminal: File) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let drawn = terminal.metadata().and_then(|it| it.modified());
        let is_busy = drawn.is_ok_and(|time| time + STAMP_PRECISION > SystemTime::now());
        if let Some(guarded) = guarded.clone().filter(|_| is_busy)
            && let Ok(Some(report)) = tokio::task::spawn_blocking(move || guarded.check()).await
        {
            tell(&report);
        }
    }
}

fn tell(text: &str) {
    let _ = write!(io::stderr(), "\r\nvolery: {text}\r\n");
}
