//! The host's side of the three back ends that run on this machine.
//!
//! The host starts a supervisor, sends it one [`Job`] over a socket and reads one answer. The
//! socket is also the lifeline: when the host's end closes, for whatever reason, the supervisor
//! kills the command. Unlike a parent-death signal, that does not depend on any thread.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use volery_spec::Network;
use volery_spec::text::one_line;

use crate::machine::{MACHINE, system_program};
use crate::supervisor::{Confinement, Job};
use crate::{
    Access, Backend, Command, Ending, Finished, Isolation, Layout, Pipes, RunError, Running, View,
    Visible, helper, os,
};

/// How long past a command's timeout the supervisor may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub(crate) enum Local {
    Bubblewrap { program: PathBuf },
    Landlock { abi: i32 },
    Unconfined,
}

impl Backend for Local {
    fn isolation(&self) -> Isolation {
        match self {
            Self::Bubblewrap { .. } => Isolation::Bubblewrap,
            Self::Landlock { .. } => Isolation::Landlock,
            Self::Unconfined => Isolation::None,
        }
    }

    fn run(&self, command: Command, pipes: Option<Pipes>) -> Running {
        let local = self.clone();
        Box::pin(async move {
            let patience = command.timeout.saturating_add(PATIENCE);
            let starting = tokio::task::spawn_blocking(move || local.start(&command, pipes));
            let started = starting.await.map_err(RunError::not_started)?;
            let started = started.map_err(RunError::not_started)?;
            let silent = |_| Err(RunError::Lost("its supervisor does not answer".into()));
            tokio::time::timeout(patience, started.finish()).await.unwrap_or_else(silent)
        })
    }
}

impl Local {
    pub(crate) fn bubblewrap() -> Result<Self, String> {
        let program = system_program("bwrap").ok_or("there is no `bwrap` in a system folder")?;
        Self::Bubblewrap { program }.probed()
    }

    pub(crate) fn landlock(abi: i32) -> Result<Self, String> {
        if abi < 1 {
            return Err("the kernel does not offer it".into());
        }
        Self::Landlock { abi }.probed()
    }

    fn probed(self) -> Result<Self, String> {
        // A thread of its own, because the caller may or may not be inside a runtime.
        let outcome = std::thread::scope(|scope| scope.spawn(|| self.probe()).join());
        outcome.map_err(|_| "the probe panicked")?.map_err(|error| error.to_string())?;
        Ok(self)
    }

    /// Runs a command that needs all that a real one does, a protected file included.
    fn probe(&self) -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().to_owned();
        let protected = path.join("protected");
        std::fs::write(&protected, "")?;
        let command = Command {
            script: ": > written".into(),
            cwd: path.clone(),
            home: path.clone(),
            env: Vec::new(),
            view: View {
                visible: vec![Visible { path, alias: None, writable: true }],
                hidden: Vec::new(),
                protected: vec![protected],
            },
            network: Network::Off,
            timeout: Duration::from_secs(20),
            keep_bytes: 500,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match runtime.block_on(self.run(command, None)) {
            Ok(Finished { ending: Ending::Exited(0), .. }) => Ok(()),
            Ok(Finished { ending, stderr, .. }) => {
                Err(io::Error::other(format!("{ending:?} {}", one_line(&stderr.head, 300))))
            }
            Err(
                RunError::NotStarted(reason)
                | RunError::Unavailable(reason)
                | RunError::Lost(reason),
            ) => Err(io::Error::other(reason)),
        }
    }

    fn start(&self, command: &Command, pipes: Option<Pipes>) -> io::Result<Started> {
        let mut layout = Layout::of(&command.view)?;
        if let Some(missing) = command.view.visible.iter().find(|visible| !visible.path.exists()) {
            let path = missing.path.display();
            return Err(io::Error::other(format!("{path} should be mounted but does not exist")));
        }
        let cwd = layout.locate(&command.cwd)?;
        if matches!(layout.access(&cwd), None | Some(Access::Hidden)) || !cwd.is_dir() {
            let cwd = command.cwd.display();
            return Err(io::Error::other(format!("`cwd` {cwd} is not a folder that you can see")));
        }
        let home = layout.locate(&command.home)?;
        let network = command.network;
        MACHINE.extend(&mut layout, network, self.isolation());
        let env = MACHINE.environment(command, &home, &layout, self.isolation());

        let executable = helper::own_executable()?;
        let directly = || {
            let mut process = std::process::Command::new(&executable);
            process.stdin(Stdio::null());
            process
        };
        let (process, confinement, temp_parent) = match self {
            Self::Bubblewrap { program } => (
                os::bubblewrap(program, &executable, &layout, network)?,
                Confinement::Namespaces { network },
                "/tmp".into(),
            ),
            Self::Landlock { abi } => (
                directly(),
                Confinement::Landlock { network, abi: *abi, layout },
                std::env::temp_dir(),
            ),
            Self::Unconfined => (directly(), Confinement::None, std::env::temp_dir()),
        };
        let mut job = serde_json::to_vec(&Job {
            shell: MACHINE.shell.clone(),
            script: command.script.clone(),
            cwd,
            env,
            temp_parent,
            wrappers: MACHINE.toolchains.wrappers(),
            timeout: command.timeout,
            keep_bytes: command.keep_bytes,
            confinement,
        })?;
        job.push(b'\n');

        let (lifeline, far_end) = UnixStream::pair()?;
        Pipes::send(pipes.as_ref(), &lifeline)?;
        lifeline.set_nonblocking(true)?;
        let supervisor = tokio::process::Command::from(process)
            .args(helper::SUPERVISOR)
            .env_clear()
            .current_dir("/")
            .stdout(OwnedFd::from(far_end))
            .stderr(Stdio::piped())
            // A signal to the host's group must leave the supervisor alive to clean up.
            .process_group(0)
            .spawn()?;
        Ok(Started { supervisor, lifeline: tokio::net::UnixStream::from_std(lifeline)?, job })
    }
}

struct Started {
    /// Never killed, since it has a tree to kill first. Tokio reaps it once it is dropped.
    supervisor: Child,
    lifeline: tokio::net::UnixStream,
    job: Vec<u8>,
}

impl Started {
    async fn finish(mut self) -> Result<Finished, RunError> {
        let mut answer = Vec::new();
        if self.lifeline.write_all(&self.job).await.is_ok() {
            // A failed read leaves no whole answer, which is handled below.
            let _ = BufReader::new(&mut self.lifeline).read_until(b'\n', &mut answer).await;
        }
        if let Ok(outcome) = serde_json::from_slice(&answer) {
            return outcome;
        }
        drop(self.lifeline);
        let mut complaint = Vec::new();
        if let Some(stderr) = self.supervisor.stderr.take() {
            let _ = stderr.take(4096).read_to_end(&mut complaint).await;
        }
        let complaint = one_line(&String::from_utf8_lossy(&complaint), 500);
        Err(if complaint.starts_with("bwrap:") {
            RunError::NotStarted(complaint)
        } else {
            RunError::Lost(format!("its supervisor ended early. {complaint}").trim_end().into())
        })
    }
}
