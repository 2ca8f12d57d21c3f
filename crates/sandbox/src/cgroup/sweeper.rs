//! A helper process that removes this process's cgroups, also after this process was killed.
//!
//! A cgroup can be removed only once it is empty, so the supervisor in it cannot do that.

use std::collections::BTreeSet;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::helper::HelperName;
use crate::job::KILL_PATIENCE;
use crate::os::survive_termination_signals;

pub(crate) const CGROUP_SWEEPER: HelperName = HelperName("cgroup-sweeper");

pub(super) struct CgroupSweeper {
    process: Child,
    socket: Mutex<UnixStream>,
}

impl CgroupSweeper {
    /// `command` must run this executable in the sweeper's role.
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(far_end.try_clone()?)).stdout(OwnedFd::from(far_end));
        let process = command.stderr(Stdio::null()).current_dir("/").process_group(0).spawn()?;
        Ok(Self { process, socket: Mutex::new(socket) })
    }

    /// Its process id, once it runs.
    pub fn started(&self) -> io::Result<u32> {
        let mut socket = self.socket.lock();
        socket.set_read_timeout(Some(Duration::from_secs(3)))?;
        socket.read_exact(&mut [0]).map(|()| self.process.id())
    }

    /// Must come before the cgroup is made, so that a kill at any moment leaves nothing.
    pub fn expect(&self, folder: &Path) -> io::Result<()> {
        self.send('+', folder)
    }

    pub fn remove(&self, folder: &Path) {
        // Without a sweeper, a later process removes it.
        let _ = self.send('-', folder);
    }

    fn send(&self, sign: char, folder: &Path) -> io::Result<()> {
        self.socket.lock().write_all(format!("{sign}{}\n", folder.display()).as_bytes())
    }
}

impl Drop for CgroupSweeper {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Reads a line for each cgroup that is made or done with, and removes the rest when its input ends.
pub(crate) fn run_cgroup_sweeper() -> i32 {
    survive_termination_signals();
    let _ = io::stdout().write_all(b"\n");
    std::thread::scope(|scope| {
        let remove = |folder: String| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || remove_when_empty(folder));
        };
        let mut in_use = BTreeSet::new();
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            match line.split_at_checked(1) {
                Some(("+", folder)) => drop(in_use.insert(folder.to_owned())),
                Some(("-", folder)) => in_use.take(folder).into_iter().for_each(remove),
                _ => {}
            }
        }
        in_use.into_iter().for_each(remove);
    });
    0
}

fn remove_when_empty(folder: String) {
    let (give_up, mut pause) = (Instant::now() + KILL_PATIENCE * 3, Duration::from_millis(2));
    while std::fs::remove_dir(&folder).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
        && Instant::now() < give_up
    {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}
