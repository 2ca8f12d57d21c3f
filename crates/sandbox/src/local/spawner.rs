//! Runs a command on this machine: in bubblewrap, under Landlock, or unconfined.
//!
//! Each command gets a supervisor of its own, except that [`SeparateLocal`] first offers it to an idle
//! bubblewrap sandbox with the same setup. That saves making the mounts and starting this executable, which
//! are most of a call's cost.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use volery_spec::text::one_line;
use volery_spec::{Network, NotReady};

use super::shared_loopback::{LoopbackSlot, SharedLoopback};
use crate::blocking::blocking_io;
use crate::bounds::Bounds;
use crate::bubblewrap_setup::BubblewrapSetup;
use crate::command::SandboxCommand;
use crate::denied::Denied;
use crate::exit::{ProcessOutput, RunError};
use crate::isolation::Isolation;
use crate::job::{Confinement, Exec, Job, ShellExec};
use crate::layout::{Access, FileView, Layout, Visible};
use crate::machine::{MACHINE, system_program};
use crate::mounts::temp_in;
use crate::proxy_link::ProxyLink;
use crate::sandbox::{Request, Sandbox, Spawner};
use crate::streams::SpawnOptions;
use crate::supervisor::{self, HeldNetwork, IdleSupervisor};
use crate::{confinement, os};

/// How long past a command's timeout the supervisor may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Enough for an agent that alternates between two setups, as with the network on and off.
const MOST_IDLE: usize = 2;

#[derive(Debug, Clone)]
pub(crate) enum Local {
    Bubblewrap { program: PathBuf },
    Landlock { abi: i32 },
    Unconfined,
}

impl Spawner for Local {
    fn isolation(&self) -> Isolation {
        match self {
            Self::Bubblewrap { .. } => Isolation::Bubblewrap,
            Self::Landlock { .. } => Isolation::Landlock,
            Self::Unconfined => Isolation::None,
        }
    }

    fn run(&self, request: Request) -> BoxFuture<'static, Result<ProcessOutput, RunError>> {
        Box::pin(self.clone().serve(request, None, LoopbackSlot::default()))
    }

    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        let (idle, loopback) = Default::default();
        Some(Arc::new(SeparateLocal { local: self.clone(), idle, loopback }))
    }
}

/// A local back end with what one agent's commands have in common.
#[derive(Debug)]
struct SeparateLocal {
    local: Local,
    idle: IdleSandboxes,
    loopback: LoopbackSlot,
}

impl Spawner for SeparateLocal {
    fn isolation(&self) -> Isolation {
        self.local.isolation()
    }

    fn run(&self, request: Request) -> BoxFuture<'static, Result<ProcessOutput, RunError>> {
        Box::pin(self.local.clone().serve(request, Some(self.idle.clone()), self.loopback.clone()))
    }

    fn separate(&self) -> Option<Arc<dyn Spawner>> {
        self.local.separate()
    }

    fn release(&self) {
        self.idle.0.lock().clear();
    }
}

/// Sandboxes that run no command, the oldest first. One that is in use belongs to its call.
#[derive(Clone, Default)]
struct IdleSandboxes(Arc<Mutex<Vec<(BubblewrapSetup, IdleSupervisor)>>>);

impl IdleSandboxes {
    fn take(&self, setup: &BubblewrapSetup) -> Option<IdleSupervisor> {
        let mut idle = self.0.lock();
        let place = idle.iter().rposition(|(its, _)| its == setup)?;
        Some(idle.remove(place).1)
    }

    fn put(&self, setup: BubblewrapSetup, connection: IdleSupervisor) {
        let mut idle = self.0.lock();
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push((setup, connection));
    }
}

impl fmt::Debug for IdleSandboxes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} idle", self.0.lock().len())
    }
}

/// A command, worked out against the file system as it is now.
struct Prepared {
    job: Vec<u8>,
    layout: Layout,
    /// The `bwrap` program, and what it must make.
    bubblewrap: Option<(PathBuf, BubblewrapSetup)>,
    loopback: Option<Arc<SharedLoopback>>,
    bounds: Option<Bounds>,
}

impl Prepared {
    fn start(&self) -> io::Result<IdleSupervisor> {
        let Some((program, setup)) = &self.bubblewrap else {
            return IdleSupervisor::start(supervisor::command()?, self.bounds);
        };
        let executable = os::running_executable()?;
        let network = match self.loopback.as_deref() {
            Some(SharedLoopback::Namespace(network)) => Some(&network.namespaces),
            _ => None,
        };
        let mut command =
            confinement::bubblewrap(program, &executable, &self.layout, setup, network)?;
        command.args(supervisor::ROLE.args()?);
        IdleSupervisor::start(command, self.bounds)
    }
}

impl Local {
    pub(crate) fn bubblewrap() -> Result<Self, NotReady> {
        let program = system_program("bwrap").ok_or("there is no `bwrap` in a system folder")?;
        Self::Bubblewrap { program }.probed()
    }

    pub(crate) fn landlock(abi: i32) -> Result<Self, NotReady> {
        if abi < 1 {
            return Err("the kernel does not offer it".into());
        }
        Self::Landlock { abi }.probed()
    }

    fn probed(self) -> Result<Self, NotReady> {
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
        let command = SandboxCommand {
            script: ": > written".into(),
            cwd: path.clone(),
            home: path.clone(),
            env: Vec::new(),
            view: FileView {
                visible: vec![Visible { path, alias: None, writable: true }],
                protected: vec![protected],
                ..FileView::default()
            },
            denied: Denied::default(),
            guarded: None,
            network: Network::Off,
            proxy: None,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let sandbox = Sandbox::new(self.clone(), None);
        match runtime.block_on(sandbox.run(command, Duration::from_secs(20), 500)) {
            Ok(output) if output.status.is_success() => Ok(()),
            Ok(ProcessOutput { status, stderr, .. }) => {
                Err(io::Error::other(format!("{status:?} {}", one_line(&stderr.head, 300))))
            }
            Err(error) => Err(io::Error::other(error.reason())),
        }
    }

    async fn serve(
        self,
        Request { command, layout, mut control, bounds, guarded }: Request,
        idle: Option<IdleSandboxes>,
        slot: LoopbackSlot,
    ) -> Result<ProcessOutput, RunError> {
        let (options, may_stay) = (control.options, idle.is_some());
        let prepare = move || {
            let loopback = self.shared_loopback(&command, options, &slot)?;
            self.prepare(
                &command,
                layout,
                bounds,
                options,
                may_stay && loopback.is_none(),
                loopback,
            )
        };
        let prepared = Arc::new(blocking_io(prepare).await?);
        if let Some(SharedLoopback::Servers(table)) = prepared.loopback.as_deref() {
            control.ends.servers = Some(table.try_clone().map_err(RunError::not_started)?.into());
        }
        let idle = idle.filter(|_| prepared.loopback.is_none());
        let reuse = idle.zip(prepared.bubblewrap.as_ref().map(|(_, setup)| setup));
        let running = async {
            let offered = match reuse.as_ref().and_then(|(idle, setup)| idle.take(setup)) {
                Some(kept) => {
                    Some(kept.offer(&prepared.job, &control.ends, guarded.clone()).await?)
                }
                None => None,
            };
            let sent = match offered.filter(|sent| sent.is_accepted) {
                Some(sent) => sent,
                None => {
                    let anew = prepared.clone();
                    let connection = blocking_io(move || anew.start()).await?;
                    connection.offer(&prepared.job, &control.ends, guarded).await?
                }
            };
            sent.finish(control).await
        };
        let patience = options.timeout.unwrap_or(Duration::MAX).saturating_add(PATIENCE);
        let silent = |_| Err(RunError::Lost("its supervisor does not answer".into()));
        let (output, connection) =
            tokio::time::timeout(patience, running).await.unwrap_or_else(silent)?;
        if let Some(((idle, setup), connection)) = reuse.zip(connection) {
            idle.put(setup.clone(), connection);
        }
        Ok(output)
    }

    /// `None` if the command needs no more than a loopback of its own, which is much quicker.
    fn shared_loopback(
        &self,
        SandboxCommand { network, proxy, .. }: &SandboxCommand,
        options: SpawnOptions,
        slot: &LoopbackSlot,
    ) -> io::Result<Option<Arc<SharedLoopback>>> {
        // A supervisor has no capability with which to listen there.
        let has_low_port = proxy.as_ref().is_some_and(ProxyLink::has_privileged_port);
        let shared = match self {
            _ if *network == Network::On => return Ok(None),
            Self::Bubblewrap { program } if options.is_background || has_low_port => slot
                .current_or(proxy, || {
                    HeldNetwork::start(program, proxy).map(SharedLoopback::Namespace)
                }),
            Self::Landlock { .. } if options.is_background => {
                slot.current_or(proxy, || tempfile::tempfile().map(SharedLoopback::Servers))
            }
            _ => return Ok(slot.current(proxy)),
        };
        shared.map(Some)
    }

    fn prepare(
        &self,
        command: &SandboxCommand,
        mut layout: Layout,
        bounds: Option<Bounds>,
        options: SpawnOptions,
        may_stay: bool,
        loopback: Option<Arc<SharedLoopback>>,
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
        MACHINE.extend(&mut layout, command.view.checkout.as_deref(), network, self.isolation());
        let env = MACHINE.environment(command, &home, &layout, self.isolation());

        let mut temp = layout.temp.clone();
        let beside = temp.as_ref().and_then(|temp| temp.parent()).map(PathBuf::from);
        let beside = beside.unwrap_or_else(std::env::temp_dir);
        let (bubblewrap, confinement, scratch_parent) = match self {
            Self::Bubblewrap { program } => {
                let setup = BubblewrapSetup::of(&layout, network)?;
                temp = Some(temp_in(&setup.mounts, &layout));
                let stay_with = (may_stay && setup.has_own_scratch()).then(|| setup.points.clone());
                let confinement = Confinement::Namespaces { network, stay_with };
                (Some((program.clone(), setup)), confinement, "/dev/shm".into())
            }
            Self::Landlock { abi } => {
                (None, Confinement::Landlock { network, abi: *abi, layout: layout.clone() }, beside)
            }
            Self::Unconfined => (None, Confinement::None, beside),
        };
        let is_served = matches!(loopback.as_deref(), Some(SharedLoopback::Namespace(_)));
        let job = Job {
            exec: Exec::Shell(ShellExec {
                shell: MACHINE.shell.clone(),
                script: command.script.clone(),
                temp,
                scratch_parent,
                wrappers: MACHINE.toolchains.wrappers(),
                bounds,
                tmpfs: bubblewrap.iter().flat_map(|(_, setup)| setup.own_tmpfs()).collect(),
            }),
            cwd,
            env,
            confinement,
            proxy: command.proxy.clone().filter(|_| !is_served),
            timeout: options.timeout,
            keep_stdout: options.stdout.keep_bytes(),
            keep_stderr: options.stderr.keep_bytes(),
        };
        Ok(Prepared { job: job.to_line()?, layout, bubblewrap, loopback, bounds })
    }
}
