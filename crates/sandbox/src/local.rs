//! The host's side of the three back ends that run on this machine.
//!
//! Each command gets a supervisor of its own, except that [`Keeper`] offers it to a bubblewrap
//! sandbox that is idle and has the right shape. That saves making the mounts and starting this
//! executable, which are most of a call's cost.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use volery_spec::Network;
use volery_spec::text::one_line;

use crate::lifeline::Lifeline;
use crate::machine::{MACHINE, system_program};
use crate::mounts::temp_in;
use crate::shape::Shape;
use crate::supervisor::{Confinement, Job};
use crate::{
    Access, Backend, Command, Denied, Ending, Finished, Isolation, Layout, Request, RunError,
    Running, Sandbox, View, Visible, helper, os,
};

/// How long past a command's timeout the supervisor may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Enough for an agent that alternates between two shapes, as with the network on and off.
const MOST_IDLE: usize = 2;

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

    fn run(&self, request: Request) -> Running {
        Box::pin(self.clone().serve(request, None))
    }

    fn separate(&self) -> Option<Arc<dyn Backend>> {
        let Self::Bubblewrap { .. } = self else { return None };
        Some(Arc::new(Keeper { local: self.clone(), idle: Idle::default() }))
    }
}

/// Bubblewrap, with its sandboxes kept between commands.
#[derive(Debug)]
struct Keeper {
    local: Local,
    idle: Idle,
}

impl Backend for Keeper {
    fn isolation(&self) -> Isolation {
        self.local.isolation()
    }

    fn run(&self, request: Request) -> Running {
        Box::pin(self.local.clone().serve(request, Some(self.idle.clone())))
    }

    fn separate(&self) -> Option<Arc<dyn Backend>> {
        self.local.separate()
    }

    fn release(&self) {
        self.idle.locked().clear();
    }
}

/// Sandboxes that run no command, the oldest first. One that is in use belongs to its call.
#[derive(Clone, Default)]
struct Idle(Arc<Mutex<Vec<(Shape, Lifeline)>>>);

impl Idle {
    fn take(&self, shape: &Shape) -> Option<Lifeline> {
        let mut idle = self.locked();
        let place = idle.iter().rposition(|(its, _)| its == shape)?;
        Some(idle.remove(place).1)
    }

    fn put(&self, shape: Shape, lifeline: Lifeline) {
        let mut idle = self.locked();
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push((shape, lifeline));
    }

    fn locked(&self) -> MutexGuard<'_, Vec<(Shape, Lifeline)>> {
        crate::locked(&self.0)
    }
}

impl fmt::Debug for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} idle", self.locked().len())
    }
}

/// A command, worked out against the file system as it is now.
struct Prepared {
    job: Vec<u8>,
    layout: Layout,
    /// The `bwrap` program, and what it must make.
    bubblewrap: Option<(PathBuf, Shape)>,
}

impl Prepared {
    fn start(&self) -> io::Result<Lifeline> {
        let executable = helper::own_executable()?;
        Lifeline::spawn(match &self.bubblewrap {
            Some((program, shape)) => os::bubblewrap(program, &executable, &self.layout, shape)?,
            None => {
                let mut process = std::process::Command::new(executable);
                process.stdin(Stdio::null());
                process
            }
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
        outcome
            .map_err(|_| "the probe panicked")?
            .map_err(|error| error.to_string().trim_end_matches('.').to_owned())?;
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
                protected: vec![protected],
                ..View::default()
            },
            denied: Denied::default(),
            guarded: None,
            network: Network::Off,
            timeout: Duration::from_secs(20),
            keep_bytes: 500,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match runtime.block_on(Sandbox::of(self.clone()).run(command)) {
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

    async fn serve(
        self,
        Request { command, layout, pipes, open }: Request,
        idle: Option<Idle>,
    ) -> Result<Finished, RunError> {
        let (patience, may_stay) = (command.timeout.saturating_add(PATIENCE), idle.is_some());
        let prepared = Arc::new(blocking(move || self.prepare(&command, layout, may_stay)).await?);
        let place = idle.zip(prepared.bubblewrap.as_ref().map(|(_, shape)| shape));
        let calling = async {
            let offered = match place.as_ref().and_then(|(idle, shape)| idle.take(shape)) {
                Some(kept) => Some(kept.offer(&prepared.job, pipes.as_ref(), open.clone()).await?),
                None => None,
            };
            let call = match offered.filter(|call| call.is_accepted) {
                Some(call) => call,
                None => {
                    let anew = prepared.clone();
                    let lifeline = blocking(move || anew.start()).await?;
                    lifeline.offer(&prepared.job, pipes.as_ref(), open).await?
                }
            };
            drop(pipes);
            call.finish().await
        };
        let silent = |_| Err(RunError::Lost("its supervisor does not answer".into()));
        let (finished, lifeline) =
            tokio::time::timeout(patience, calling).await.unwrap_or_else(silent)?;
        if let Some(((idle, shape), lifeline)) = place.zip(lifeline) {
            idle.put(shape.clone(), lifeline);
        }
        Ok(finished)
    }

    fn prepare(
        &self,
        command: &Command,
        mut layout: Layout,
        may_stay: bool,
    ) -> io::Result<Prepared> {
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

        let mut temp = layout.temp.clone();
        let beside = temp.as_ref().and_then(|temp| temp.parent()).map(PathBuf::from);
        let beside = beside.unwrap_or_else(std::env::temp_dir);
        let (bubblewrap, confinement, scratch_parent) = match self {
            Self::Bubblewrap { program } => {
                let shape = Shape::of(&layout, network)?;
                temp = Some(temp_in(&shape.mounts, &layout));
                let stay_with = (may_stay && shape.has_own_scratch()).then(|| shape.points.clone());
                let confinement = Confinement::Namespaces { network, stay_with };
                (Some((program.clone(), shape)), confinement, "/dev/shm".into())
            }
            Self::Landlock { abi } => {
                (None, Confinement::Landlock { network, abi: *abi, layout: layout.clone() }, beside)
            }
            Self::Unconfined => (None, Confinement::None, beside),
        };
        let mut job = serde_json::to_vec(&Job {
            shell: MACHINE.shell.clone(),
            script: command.script.clone(),
            cwd,
            env,
            temp,
            scratch_parent,
            wrappers: MACHINE.toolchains.wrappers(),
            timeout: command.timeout,
            keep_bytes: command.keep_bytes,
            confinement,
        })?;
        job.push(b'\n');
        Ok(Prepared { job, layout, bubblewrap })
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, RunError> {
    crate::blocking(work).await?.map_err(RunError::not_started)
}
