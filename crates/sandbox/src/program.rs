//! A program that runs outside any sandbox, under the same supervisor as a command.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::blocking::blocking_io;
use crate::child::{Child, Control};
use crate::exit::{ExitStatus, ProcessOutput, RunError};
use crate::job::{Confinement, Exec, Job, ProgramExec};
use crate::streams::SpawnOptions;
use crate::supervisor::{self, IdleSupervisor};
use crate::watched::OutputWatcher;

/// A program with all of the user's rights. It has no `Debug`, as `env` may hold secrets.
///
/// When it is stopped or dropped, it has a moment to see the end of its input and exit by itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    /// A path, or a name on the `PATH` of `env`.
    pub name: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
}

impl Program {
    /// Starts the program. Must be called inside a Tokio runtime.
    pub fn spawn(&self, options: SpawnOptions) -> io::Result<Child> {
        let job = self.job(self.exec(), options)?;
        Child::spawn(options, |control| supervise(job, control))
    }

    /// Like [`Self::spawn`], and shows `watcher` the output that is captured.
    pub fn spawn_watched(
        &self,
        options: SpawnOptions,
        watcher: OutputWatcher,
    ) -> io::Result<Child> {
        let job = self.job(self.exec(), options)?;
        Child::spawn(options, |control| async move {
            watcher.run(control, |control| supervise(job, control)).await
        })
    }

    /// Like [`Self::spawn`], but the program starts only when every process of the last program with
    /// this lock file is gone. That takes a moment after its caller was killed.
    pub fn spawn_exclusive(&self, lock: &Path, options: SpawnOptions) -> io::Result<Child> {
        let (job, lock) = (self.job(self.exec(), options)?, lock.to_owned());
        Child::spawn(options, |control| async {
            supervise(job, control.with_lock(lock).await?).await
        })
    }

    /// Runs the program as a terminal's shell would: it writes to this process's output streams, and
    /// what it starts in the background goes on after it has exited. A timeout still ends them all.
    pub async fn run_in_foreground(&self, timeout: Duration) -> Result<ExitStatus, RunError> {
        let spawn = || {
            let options = SpawnOptions::captured(0).with_timeout(timeout);
            let job = self.job(ProgramExec { leaves_background: true, ..self.exec() }, options)?;
            let stdout = io::stdout().as_fd().try_clone_to_owned()?;
            let stderr = io::stderr().as_fd().try_clone_to_owned()?;
            Child::spawn(options, |mut control| {
                (control.ends.stdout, control.ends.stderr) = (Some(stdout), Some(stderr));
                supervise(job, control)
            })
        };
        spawn().map_err(RunError::not_started)?.wait().await
    }

    fn exec(&self) -> ProgramExec {
        let (name, args) = (self.name.clone(), self.args.clone());
        ProgramExec { name, args, leaves_background: false }
    }

    fn job(&self, exec: ProgramExec, options: SpawnOptions) -> io::Result<Vec<u8>> {
        let job = Job {
            exec: Exec::Program(exec),
            // The supervisor's own working folder is the root.
            cwd: absolute(&self.cwd)?,
            env: self.env.clone(),
            confinement: Confinement::None,
            proxy: None,
            timeout: options.timeout,
            keep_stdout: options.stdout.keep_bytes(),
            keep_stderr: options.stderr.keep_bytes(),
        };
        job.to_line()
    }
}

async fn supervise(job: Vec<u8>, control: Control) -> Result<ProcessOutput, RunError> {
    let connection = blocking_io(|| IdleSupervisor::start(supervisor::command()?, None)).await?;
    let call = connection.offer(&job, &control.ends, None).await?;
    Ok(call.finish(control).await?.0)
}
