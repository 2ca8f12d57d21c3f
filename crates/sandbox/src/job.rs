//! What a local supervisor is asked to do, and the times that every supervisor keeps to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use volery_spec::Network;

use crate::bounds::Bounds;
use crate::bubblewrap_setup::MountPoint;
use crate::layout::Layout;
use crate::proxy_link::ProxyLink;

/// The time from TERM to KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// The time from TERM to KILL for a cancelled command. It is enough for Git to remove its locks.
pub(crate) const CANCEL_GRACE: Duration = Duration::from_millis(100);
/// How long a supervisor keeps sending KILL. A process that is stuck in the kernel, or that `sudo`
/// started, may never end.
pub(crate) const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// The subfolder of a call's scratch folder that the command can use.
pub(crate) const SHARED_SCRATCH: &str = "tmp";

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub exec: Exec,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub confinement: Confinement,
    pub proxy: Option<ProxyLink>,
    pub timeout: Option<Duration>,
    /// How many bytes to keep at each end of the stream, unless it is piped.
    pub keep_stdout: usize,
    pub keep_stderr: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Exec {
    Shell(ShellExec),
    Program(ProgramExec),
}

/// An agent's command.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShellExec {
    pub shell: PathBuf,
    pub script: String,
    /// The command's `TMPDIR`. Without one, it gets a folder in the call's scratch folder.
    pub temp: Option<PathBuf>,
    /// Where the call gets its scratch folder, which is removed when the call ends.
    pub scratch_parent: PathBuf,
    /// Scripts to put first on `PATH`, by name.
    pub wrappers: Vec<(String, String)>,
    pub bounds: Option<Bounds>,
    /// The file systems in memory that only this sandbox fills.
    pub tmpfs: Vec<String>,
}

/// A program of the user's.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProgramExec {
    pub name: String,
    pub args: Vec<String>,
    /// Whether background processes go on running when the program exits.
    pub leaves_background: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Confinement {
    None,
    /// The supervisor is already inside bubblewrap, as its first process.
    Namespaces {
        network: Network,
        /// The mounts that this job needs, if the supervisor is to stay for more jobs.
        stay_with: Option<Vec<MountPoint>>,
    },
    Landlock {
        network: Network,
        abi: i32,
        layout: Layout,
    },
}

impl Job {
    /// The job as a supervisor reads it.
    pub fn to_line(&self) -> std::io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}
