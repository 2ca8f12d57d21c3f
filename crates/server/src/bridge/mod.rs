//! Carries messages between a project and its chat platforms. It knows nothing of any one of them.

/// Logs with the project and the platform. Pass only names, ids and numbers, since a message or an
/// error can quote anything.
macro_rules! log {
    ($level:ident, $bridge:expr, $message:literal $(, $($fields:tt)*)?) => {
        tracing::event!(
            target: "volery::platform",
            tracing::Level::$level,
            {
                project = $bridge.project.name(),
                platform = $bridge.settings.id.as_str()
                $(, $($fields)*)?
            },
            $message
        )
    };
}

mod commands;
mod health;
mod inbox;
mod outbox;
mod wording;

use std::fs::{File, TryLockError};
use std::io;
use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use volery_config::variable;
use volery_core::BridgeEvent;
use volery_platforms::{Credentials, Platform};
use volery_project::{Command, Created, Error, trust};
use volery_spec as spec;

use self::health::{BridgeHealth, Component};
use crate::{ProjectHandle, ProjectRegistry};

/// The connection between one project and one entry of its `platforms`.
struct Bridge {
    project: Arc<ProjectHandle>,
    registry: Arc<ProjectRegistry>,
    settings: spec::PlatformSpec,
    health: BridgeHealth,
}

/// Keeps a bridge up for each enabled platform of the pinned configuration. It never returns.
pub(crate) async fn keep(
    project: &Arc<ProjectHandle>,
    registry: &Arc<ProjectRegistry>,
    reconfigured: &Notify,
) {
    let announce = |line: &str| registry.announce(format!("{}: {line}", project.name()));
    let (mut bridge_lock, mut running, mut bridges) = (None, Vec::new(), JoinSet::new());
    let mut announced = None;
    loop {
        reconfigured.notified().await;
        let read = project.read(|view| {
            let (spec, head) = (view.spec()?, view.head()?);
            let is_bridged = !head.is_dormant && !head.is_off_platforms;
            let wanted: Vec<_> = spec.enabled_platforms().filter(|_| is_bridged).cloned().collect();
            Ok((wanted, spec))
        });
        let Some((wanted, spec)) = read.await.ok().filter(|(wanted, _)| *wanted != running) else {
            continue;
        };
        bridges.shutdown().await;
        running.clear();
        if wanted.is_empty() {
            bridge_lock = None;
        } else if let Err(error) = trust::check_pinned(project.dir(), &spec, "platforms.") {
            bridge_lock = None;
            let line = format!("not connected to its chat platforms: {error}");
            if announced.as_ref() != Some(&line) {
                announce(announced.insert(line));
            }
        } else if bridge_lock.is_some() {
            for settings in &wanted {
                let (project, registry, settings) =
                    (project.clone(), registry.clone(), settings.clone());
                bridges.spawn(
                    Bridge { project, registry, settings, health: BridgeHealth::default() }.run(),
                );
            }
            running = wanted;
        } else {
            match lock_bridge(project, || {
                announce("another `volery serve` is connected to its chat platforms")
            })
            .await
            {
                Ok(lock) => {
                    bridge_lock = Some(lock);
                    // The configuration may have changed during the wait.
                    reconfigured.notify_one();
                }
                Err(error) => announce(&format!("not connected to its chat platforms: {error}")),
            }
        }
    }
}

/// Takes the lock that lets only one process bridge a project. That process need not be the host.
async fn lock_bridge(project: &ProjectHandle, on_wait: impl FnOnce()) -> io::Result<File> {
    let path = project.dir().path().join("bridge.lock");
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => return Ok(file),
        Err(TryLockError::WouldBlock) => on_wait(),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // Wait on a plain thread, because the server's exit would wait for a task in the runtime's
    // blocking pool.
    let (sender, bridge_lock) = oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(file.lock().map(|()| file)).is_ok())?;
    bridge_lock.await.map_err(io::Error::other)?
}

impl Bridge {
    async fn run(self) {
        let bridge = Arc::new(self);
        log!(INFO, bridge, "bridge started");
        tokio::join!(bridge.report_health(), bridge.connect_and_relay());
    }

    async fn connect_and_relay(self: &Arc<Self>) {
        let spec::PlatformSpec { inbound, outbound, .. } = &self.settings;
        let reveal = |secret: &_| {
            volery_config::secrets::reveal(secret, &variable).map_err(volery_spec::NotReady::new)
        };
        let platform: Arc<dyn Platform> = match Credentials::read(&self.settings, variable, reveal)
        {
            Ok(credentials) => volery_platforms::connect(&self.settings, credentials),
            Err(fault) => {
                let fault = format!("{fault}, and start `volery serve` again");
                return self.health.set(Component::Link, Some(fault));
            }
        };
        let listening = async {
            if inbound.enabled {
                inbox::listen(self, &*platform).await;
            }
        };
        let sending = async {
            if outbound.enabled {
                outbox::drain(self, &platform).await;
            }
        };
        tokio::join!(listening, sending);
    }

    /// Returns once the event is committed.
    async fn commit(
        &self,
        event: BridgeEvent<String>,
        key: Option<String>,
    ) -> Result<Created, Error> {
        // After `run --new`, the folder holds another journal, whose numbers mean other things.
        if !self.project.is_current() {
            return Err(Error::HostLeft);
        }
        let service = volery_runtime::for_user(self.project.dir()).with_key(key);
        Ok(service.commit(Command::Bridge(event)).await?.receipt.created)
    }

    fn announce(&self, line: &str) {
        let line = spec::text::printable(line);
        self.registry.announce(format!("{}: {}: {line}", self.project.name(), self.settings.id));
    }
}
