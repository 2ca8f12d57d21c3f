//! Runs a command with limited rights. `docs/sandbox.md` says what a command sees.
//!
//! Every local back end starts this same executable as the command's supervisor, so `main` must
//! begin with [`run_helper_if_asked`]. The supervisor ends the whole process tree when the command
//! exits, when it times out, and when the host drops the call or dies.

mod capture;
mod command;
mod docker;
mod helper;
mod layout;
mod lifeline;
mod local;
mod machine;
mod memory;
mod mounts;
mod pipes;
mod programs;
mod shape;
mod supervisor;
mod tether;
mod toolchains;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod os;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use volery_spec::{BackendKind, LocalSandbox};

pub use capture::Captured;
pub use command::{Command, Ending, Finished, RunError};
pub use docker::{
    DockerStatus, Tenant, docker_status, host_gateway, remove_containers, remove_orphans,
};
pub use helper::{Worker, WorkerError, run_helper_if_asked};
pub use layout::{Access, Layout, View, Visible};
pub use memory::{release_free_heap, release_idle_memory};
pub use os::{open_exact, open_folder_exact};
pub use pipes::Pipes;
pub use programs::{find_program, is_program};
pub use tether::{Program, Tethered};

use docker::Containers;
use local::Local;

/// What stands between a command and the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    Bubblewrap,
    Landlock,
    Docker,
    None,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock",
            Self::Docker => "Docker",
            Self::None => "no sandbox",
        })
    }
}

/// The configured back end cannot run here. The text says what to do.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "bubblewrap does not work here: {0}. Install the `bubblewrap` package and allow user \
         namespaces, or set `backend.sandbox` to `auto`"
    )]
    Bubblewrap(String),
    #[error(
        "Landlock does not work here: {0}. It needs Linux 5.13 or later with Landlock enabled; \
         install `bubblewrap` and set `backend.sandbox` to `auto`"
    )]
    Landlock(String),
}

/// Picks the back end, proving that it works by running a command in it.
///
/// Blocks for that long, about ten milliseconds. Docker is not tried until a command needs it.
pub fn choose(backend: &volery_spec::Backend) -> Result<Sandbox, Unavailable> {
    choose_for(backend, Tenant::default())
}

/// Like [`choose`], for a project's host.
pub fn choose_for(backend: &volery_spec::Backend, tenant: Tenant) -> Result<Sandbox, Unavailable> {
    let bubblewrap = || Local::bubblewrap().map_err(Unavailable::Bubblewrap);
    let landlock = || Local::landlock(os::landlock_abi()).map_err(Unavailable::Landlock);
    let local = match (backend.kind, backend.sandbox) {
        (BackendKind::DockerChat, _) => {
            return Ok(Sandbox(Arc::new(Containers::new(backend, tenant))));
        }
        (BackendKind::Host, _) => Local::Unconfined,
        (BackendKind::Local, LocalSandbox::Bubblewrap) => bubblewrap()?,
        (BackendKind::Local, LocalSandbox::Landlock) => landlock()?,
        (BackendKind::Local, LocalSandbox::Auto) => {
            bubblewrap().or_else(|_| landlock()).unwrap_or(Local::Unconfined)
        }
    };
    Ok(Sandbox(Arc::new(local)))
}

/// A way to run commands. Clones share it.
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<dyn Backend>);

impl Sandbox {
    /// No isolation and no probing. Commands still get a clean environment and a supervisor.
    pub fn unconfined() -> Self {
        Self(Arc::new(Local::Unconfined))
    }

    /// Landlock as a kernel with an older ABI has it, so that tests reach those paths.
    #[doc(hidden)]
    pub fn landlock_up_to(abi: i32) -> Result<Self, Unavailable> {
        let local = Local::landlock(abi.min(os::landlock_abi())).map_err(Unavailable::Landlock)?;
        Ok(Self(Arc::new(local)))
    }

    pub fn isolation(&self) -> Isolation {
        self.0.isolation()
    }

    /// The same back end with a container or bubblewrap sandbox of its own, which is kept between
    /// commands until its last clone is dropped.
    pub fn separate(&self) -> Self {
        Self(self.0.separate().unwrap_or_else(|| self.0.clone()))
    }

    /// Removes a container or sandbox that is between commands. The next command starts another.
    pub fn release(&self) {
        self.0.release();
    }

    /// The text of the last [`RunError::Unavailable`], however its caller has worded that.
    pub fn take_fault(&self) -> Option<String> {
        self.0.take_fault()
    }

    /// Runs the command to its end. Dropping the future kills every process that it started.
    pub async fn run(&self, command: Command) -> Result<Finished, RunError> {
        self.0.run(command, None).await
    }

    /// Like [`Self::run`], with `pipes` as the command's standard input and output.
    pub async fn run_piped(&self, command: Command, pipes: Pipes) -> Result<Finished, RunError> {
        self.0.run(command, Some(pipes)).await
    }
}

type Running = Pin<Box<dyn Future<Output = Result<Finished, RunError>> + Send>>;

trait Backend: fmt::Debug + Send + Sync {
    fn isolation(&self) -> Isolation;

    /// Must not block the calling thread, and must leave no process behind when dropped.
    fn run(&self, command: Command, pipes: Option<Pipes>) -> Running;

    /// `None` if it keeps nothing between commands.
    fn separate(&self) -> Option<Arc<dyn Backend>> {
        None
    }

    fn release(&self) {}

    fn take_fault(&self) -> Option<String> {
        None
    }
}
