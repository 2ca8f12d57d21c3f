//! The supervisor's process: it reads each job, and starts the job's child.
//!
//! Inside bubblewrap it stays for further jobs, for as long as the sandbox is as good as new.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::watch::{wait_for, watch};
use crate::drafts::DraftFolder;
use crate::exit::{ProcessOutput, RunError};
use crate::job::{Confinement, Exec, Job, SHARED_SCRATCH, ShellExec};
use crate::proxy_link::ProxyPorts;
use crate::streams::ChildEnds;
use crate::{confinement, os};

/// An activation may wait for days, and should hold no sandbox meanwhile.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub(crate) fn main() -> i32 {
    i32::from(serve().is_err())
}

fn serve() -> io::Result<()> {
    confinement::become_supervisor()?;
    os::survive_termination_signals();
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let served = serve_jobs(&socket);
    // The caller need not wait while Linux takes the sandbox down.
    let _ = socket.shutdown(Shutdown::Both);
    served
}

fn serve_jobs(mut socket: &UnixStream) -> io::Result<()> {
    let (mut job, mut ends) = receive(socket)?;
    let baseline = match &job.confinement {
        Confinement::Namespaces { network, stay_with: Some(points) } => {
            confinement::Baseline::take(*network, points).ok()
        }
        _ => None,
    };
    loop {
        socket.write_all(&[0])?;
        let result = supervise(&job, ends, socket);
        let mut answer = serde_json::to_vec(&result)?;
        answer.push(b'\n');
        socket.write_all(&answer)?;

        let Some(baseline) = baseline.as_ref().filter(|it| result.is_ok() && it.is_clean()) else {
            return Ok(());
        };
        if wait_for([Some(socket.as_fd())], None, Some(Instant::now() + LONGEST_IDLE))? == [false] {
            return Ok(());
        }
        (job, ends) = receive(socket)?;
        match &job.confinement {
            Confinement::Namespaces { stay_with: Some(points), .. }
                if baseline.has_mounts(points) => {}
            _ => return Ok(()),
        }
    }
}

/// Fails once the caller has closed the socket.
fn receive(socket: &UnixStream) -> io::Result<(Job, ChildEnds)> {
    let ends = ChildEnds::receive(socket)?;
    let mut line = Vec::new();
    BufReader::new(socket).read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, ends))
}

fn supervise(
    job: &Job,
    mut ends: ChildEnds,
    socket: &UnixStream,
) -> Result<ProcessOutput, RunError> {
    let stderr_drain = ends.stderr_drain.take();
    // Under Landlock the loopback is this machine's, and the broker leads to the proxy instead.
    let link =
        job.proxy.as_ref().filter(|_| !matches!(job.confinement, Confinement::Landlock { .. }));
    let ports = link.map(ProxyPorts::open).transpose();
    let ports = ports.map_err(RunError::not_started)?;
    // The scratch folder and the lock must last until the process tree is gone.
    let _lock = ends.lock.take();
    let scratch;
    let child = match &job.exec {
        Exec::Shell(exec) => {
            scratch = scratch_folder(job, exec).map_err(RunError::not_started)?;
            let scratch = scratch.as_ref().map(DraftFolder::path);
            let mut command = shell_command(job, exec, scratch).map_err(RunError::not_started)?;
            confinement::cap_processes(&mut command, exec.bounds);
            confinement::killed_first(|| spawn(job, command, ends, scratch))
                .map_err(RunError::not_started)?
        }
        Exec::Program(exec) => {
            let mut command = Command::new(&exec.name);
            command.args(&exec.args).env_clear().envs(&job.env);
            let failed =
                |error| RunError::NotStarted(format!("cannot run `{}`: {error}", exec.name));
            spawn(job, command, ends, None).map_err(failed)?
        }
    };
    let leader = Pid::from_child(&child);
    watch(job, child, socket, stderr_drain, ports.as_ref()).map_err(|error| {
        confinement::signal_tree(leader, Signal::KILL);
        RunError::Lost(error.to_string())
    })
}

/// `None` if the command needs none, which saves it some system calls.
fn scratch_folder(job: &Job, exec: &ShellExec) -> io::Result<Option<DraftFolder>> {
    let is_needed = exec.temp.is_none()
        || !exec.wrappers.is_empty()
        || matches!(job.confinement, Confinement::Landlock { .. });
    is_needed.then(|| DraftFolder::unwatched(&exec.scratch_parent.canonicalize()?)).transpose()
}

fn shell_command(job: &Job, exec: &ShellExec, scratch: Option<&Path>) -> io::Result<Command> {
    let shared = scratch.map(|folder| folder.join(SHARED_SCRATCH));
    shared.iter().try_for_each(|folder| fs::DirBuilder::new().mode(0o700).create(folder))?;
    let temp = exec.temp.as_ref().or(shared.as_ref()).map(|temp| ("TMPDIR", temp));
    let mut command = Command::new(&exec.shell);
    command.arg0(exec.shell.file_name().unwrap_or_default()).arg("-c").arg("--").arg(&exec.script);
    command.env_clear().envs(temp).envs(&job.env);
    if let (Some(path), Some(shared), [_, ..]) = (job.env.get("PATH"), &shared, &*exec.wrappers) {
        let folder = shared.join(".bin");
        fs::create_dir(&folder)?;
        for (name, script) in &exec.wrappers {
            let mut options = File::options();
            let mut file =
                options.write(true).create_new(true).mode(0o700).open(folder.join(name))?;
            file.write_all(script.as_bytes())?;
        }
        command.env("PATH", format!("{}:{path}", folder.display()));
    }
    Ok(command)
}

fn spawn(
    job: &Job,
    mut command: Command,
    ends: ChildEnds,
    scratch: Option<&Path>,
) -> io::Result<Child> {
    let terminal = ends.stdin.as_ref().filter(|stdin| stdin.is_terminal());
    let terminal = terminal.map(|stdin| stdin.try_clone()).transpose()?;
    command
        .current_dir(&job.cwd)
        .stdin(ends.stdin.map_or_else(Stdio::null, Stdio::from))
        .stdout(ends.stdout.map_or_else(Stdio::piped, Stdio::from))
        .stderr(ends.stderr.map_or_else(Stdio::piped, Stdio::from));
    #[expect(unsafe_code)]
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            terminal.iter().try_for_each(rustix::process::ioctl_tiocsctty)?;
            os::die_with_parent()
        });
    }
    confinement::spawn_confined(command, job, scratch, ends.servers)
}
