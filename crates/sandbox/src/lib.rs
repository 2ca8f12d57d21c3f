//! Runs a command with limited rights. `docs/reference/sandbox.md` says what a command sees.
//!
//! Every local back end starts this same executable as the command's supervisor, so `main` must
//! begin with [`run_helper_if_asked`]. The supervisor ends the whole process tree when the command
//! exits, when it times out, and when the host drops the call or dies.

mod capture;
mod command;
mod denied;
mod docker;
mod drafts;
mod git_advice;
mod guard;
mod helper;
mod index;
mod layout;
mod lifeline;
mod local;
mod machine;
mod masks;
mod memory;
mod mounts;
mod pipes;
mod programs;
mod shape;
mod supervisor;
mod survey;
mod tether;
mod toolchains;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod os;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use volery_spec::{BackendKind, LocalSandbox};

pub use capture::Captured;
pub use command::{Command, Ending, Finished, RunError};
pub use denied::Denied;
pub use docker::{
    DockerStatus, Tenant, docker_status, host_gateway, remove_containers, remove_orphans,
};
pub use drafts::{DraftFile, DraftFolder};
pub use guard::{Guard, Guarded};
pub use helper::{Worker, WorkerError, run_helper_if_asked};
pub use layout::{Access, Layout, Temp, View, Visible};
pub use masks::Masks;
pub use memory::{release_free_heap, release_idle_memory};
pub use os::{end_with_host, open_exact, open_folder_exact};
pub use pipes::Pipes;
pub use programs::{find_program, is_program};
pub use tether::{Program, Tethered};

use docker::Containers;
use git_advice::GitAdvice;
use guard::OpenCall;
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
        "bubblewrap does not work here: {0}. {remedy} Or set `backend.sandbox` to `auto`",
        remedy = bubblewrap_remedy()
    )]
    Bubblewrap(String),
    #[error(
        "Landlock does not work here: {0}. It needs Linux 5.13 or later with Landlock enabled; \
         install `bubblewrap` and set `backend.sandbox` to `auto`"
    )]
    Landlock(String),
}

/// How to make bubblewrap work, in whole sentences.
pub fn bubblewrap_remedy() -> &'static str {
    "Install the `bubblewrap` package, and allow user namespaces. On Ubuntu 24.04 and later, that \
     takes an AppArmor profile: write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap \
     flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, and run `sudo apparmor_parser -r \
     /etc/apparmor.d/bwrap`."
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
    let mut notice = None;
    let local = match (backend.kind, backend.sandbox) {
        (BackendKind::DockerChat, _) => {
            return Ok(Sandbox::of(Containers::new(backend, tenant)));
        }
        (BackendKind::Host, _) => Local::Unconfined,
        (BackendKind::Local, LocalSandbox::Bubblewrap) => bubblewrap()?,
        (BackendKind::Local, LocalSandbox::Landlock) => landlock()?,
        (BackendKind::Local, LocalSandbox::Auto) => Local::bubblewrap().unwrap_or_else(|why| {
            let Ok(local) = landlock() else { return Local::Unconfined };
            notice = Some(format!(
                "Commands run under Landlock, because bubblewrap does not work here: {why}. \
                 Landlock cannot stop a change to Git's hooks and settings, so Volery undoes one \
                 after the call. {} To keep Landlock without this notice, set `backend.sandbox` \
                 to `landlock`.",
                bubblewrap_remedy()
            ));
            local
        }),
    };
    Ok(Sandbox { notice: notice.map(Into::into), ..Sandbox::of(local) })
}

/// A way to run commands. Clones share it.
#[derive(Debug, Clone)]
pub struct Sandbox {
    backend: Arc<dyn Backend>,
    notice: Option<Arc<str>>,
}

impl Sandbox {
    fn of(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), notice: None }
    }

    /// For the user, if this is a weaker sandbox than the one that was tried first.
    pub fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    /// No isolation and no probing. Commands still get a clean environment and a supervisor.
    pub fn unconfined() -> Self {
        Self::of(Local::Unconfined)
    }

    /// Landlock as a kernel with an older ABI has it, so that tests reach those paths.
    #[doc(hidden)]
    pub fn landlock_up_to(abi: i32) -> Result<Self, Unavailable> {
        let local = Local::landlock(abi.min(os::landlock_abi())).map_err(Unavailable::Landlock)?;
        Ok(Self::of(local))
    }

    pub fn isolation(&self) -> Isolation {
        self.backend.isolation()
    }

    /// The same back end with a container or bubblewrap sandbox of its own, which is kept between
    /// commands until its last clone is dropped.
    pub fn separate(&self) -> Self {
        let backend = self.backend.separate().unwrap_or_else(|| self.backend.clone());
        Self { backend, ..self.clone() }
    }

    /// Removes a container or sandbox that is between commands. The next command starts another.
    pub fn release(&self) {
        self.backend.release();
    }

    /// The text of the last [`RunError::Unavailable`], however its caller has worded that.
    pub fn take_fault(&self) -> Option<String> {
        self.backend.take_fault()
    }

    /// Runs the command to its end. Dropping the future kills every process that it started.
    pub async fn run(&self, command: Command) -> Result<Finished, RunError> {
        self.run_guarded(command, None).await
    }

    /// Like [`Self::run`], with `pipes` as the command's standard input and output.
    pub async fn run_piped(&self, command: Command, pipes: Pipes) -> Result<Finished, RunError> {
        self.run_guarded(command, Some(pipes)).await
    }

    async fn run_guarded(
        &self,
        command: Command,
        pipes: Option<Pipes>,
    ) -> Result<Finished, RunError> {
        let isolation = self.isolation();
        let prepare = move || {
            let (layout, open) = guard::prepare(&command, isolation)?;
            let advice = open.as_ref().and_then(|_| GitAdvice::before(&command, &layout));
            std::io::Result::Ok((command, layout, open, advice))
        };
        let (command, layout, open, advice) =
            blocking(prepare).await?.map_err(RunError::not_started)?;
        let request = Request { command, layout, pipes, open: open.clone() };
        let mut finished = self.backend.run(request).await?;
        let Some(open) = open else { return Ok(finished) };
        let closed = tokio::task::spawn_blocking(move || {
            let undone = open.close();
            let advice = advice.iter().flat_map(|it| it.after(&finished));
            finished.undone = undone.into_iter().chain(advice).reduce(|all, it| all + "\n" + &it);
            finished
        });
        closed.await.map_err(|panic| RunError::Lost(panic.to_string()))
    }
}

/// A command, with all that is denied or protected in its layout.
struct Request {
    command: Command,
    layout: Layout,
    pipes: Option<Pipes>,
    /// If the call is cancelled, the back end holds this until its last process is gone.
    open: Option<Arc<OpenCall>>,
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RunError> {
    tokio::task::spawn_blocking(work).await.map_err(RunError::not_started)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Running = Pin<Box<dyn Future<Output = Result<Finished, RunError>> + Send>>;

trait Backend: fmt::Debug + Send + Sync {
    fn isolation(&self) -> Isolation;

    /// Must not block the calling thread, and must leave no process behind when dropped.
    fn run(&self, request: Request) -> Running;

    /// `None` if it keeps nothing between commands.
    fn separate(&self) -> Option<Arc<dyn Backend>> {
        None
    }

    fn release(&self) {}

    fn take_fault(&self) -> Option<String> {
        None
    }
}
