//! The network that a spawner's containers share while a command runs in the background.
//!
//! A container of its own holds it, and runs nothing. The engine takes a network down with the
//! container that it was made for, and any command may end before the others.

use std::sync::{Arc, Weak};

use tokio::sync::Mutex;
use volery_spec::Network;

use super::container::{Container, ContainerSetup};
use super::plan::MountPlan;
use super::settings::DockerSettings;
use super::starter::ContainerStarter;
use crate::command::SandboxCommand;
use crate::exit::RunError;
use crate::proxy_link::ProxyLink;

/// It lasts as long as a container that has joined it.
pub(super) struct SharedNetwork {
    /// The name of the container that holds it.
    pub name: String,
    kind: (Network, Option<ProxyLink>),
    holder: Mutex<Container>,
}

/// Finds the shared networks that are in use. Clones share it.
#[derive(Clone, Default)]
pub(super) struct SharedNetworks(Arc<Mutex<Vec<Weak<SharedNetwork>>>>);

impl SharedNetworks {
    /// The one that the command must join. It is made only for a background command. Others wait for
    /// that, so that none misses a background command that came before it.
    pub async fn for_command(
        &self,
        settings: &Arc<DockerSettings>,
        command: &SandboxCommand,
        is_background: bool,
    ) -> Result<Option<Arc<SharedNetwork>>, RunError> {
        let kind = (command.network, command.proxy.clone());
        let mut networks = self.0.lock().await;
        networks.retain(|network| network.strong_count() > 0);
        if let Some(shared) = networks.iter().filter_map(Weak::upgrade).find(|it| it.kind == kind) {
            if shared.holder.lock().await.supervisor.ping().await.is_ok() {
                return Ok(Some(shared));
            }
            networks.retain(|network| network.as_ptr() != Arc::as_ptr(&shared));
        }
        if !is_background {
            return Ok(None);
        }
        let (network, link) = kind.clone();
        let plan = MountPlan::default();
        let setup = ContainerSetup { plan, network, link, joins: None, lock: None };
        let holder = ContainerStarter::prepare(settings).await?.start(setup).await?;
        let name = holder.handle.name.clone();
        let shared = Arc::new(SharedNetwork { name, kind, holder: holder.into() });
        networks.push(Arc::downgrade(&shared));
        Ok(Some(shared))
    }
}
