//! The listeners through which scripts in containers reach the API. Each listens only on the
//! address that a project's `backend.controller_url` names.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};

use tokio::net::{TcpListener, lookup_host};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use url::{Host, Url};
use volery_spec::NotReady;

use crate::{ProjectRegistry, connections, scripts};

pub(crate) struct Controllers {
    /// The main listener, which takes agents' tokens too.
    main: Option<SocketAddr>,
    /// The open listeners. Projects with the same address share one.
    open: Mutex<HashMap<SocketAddr, Weak<Controller>>>,
}

/// A listener, which closes when the last project drops it.
pub(crate) struct Controller {
    pub address: SocketAddr,
    task: Option<JoinHandle<()>>,
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

impl Controllers {
    pub fn beside(main: Option<SocketAddr>) -> Self {
        Self { main, open: Mutex::default() }
    }

    pub async fn open(
        &self,
        url: &Url,
        registry: &Arc<ProjectRegistry>,
    ) -> Result<Arc<Controller>, NotReady> {
        let address = SocketAddr::new(locate(url).await?, url.port().unwrap_or(80));
        let mut open = self.open.lock().await;
        if let Some(shared) = open.get(&address).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let is_covered = self.main.is_some_and(|main| {
            let is_wide = main.ip().is_unspecified() && (main.is_ipv6() || address.is_ipv4());
            main == address || is_wide && main.port() == address.port()
        });
        let mut controller = Controller { address, task: None };
        if !is_covered {
            let listener = TcpListener::bind(address).await;
            let listener =
                listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
            let accepting =
                connections::accept(listener, scripts::routes(registry.clone()), registry.clone());
            controller.task = Some(tokio::spawn(accepting));
        }
        let controller = Arc::new(controller);
        open.retain(|_, other| other.strong_count() > 0);
        open.insert(address, Arc::downgrade(&controller));
        Ok(controller)
    }
}

/// The address of this machine at which a container's request for `url` arrives.
async fn locate(url: &Url) -> Result<IpAddr, NotReady> {
    let address = match url.host() {
        Some(Host::Domain("localhost")) | None => Ipv4Addr::LOCALHOST.into(),
        Some(Host::Domain(name)) => match volery_sandbox::machine_address(name).await {
            Some(address) => address?,
            None => {
                let found = lookup_host((name, 0)).await.into_iter().flatten();
                let first = found.min_by_key(SocketAddr::is_ipv6);
                first.ok_or(format!("`{name}` has no address on this machine"))?.ip()
            }
        },
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
    };
    match IpAddr::is_unspecified(&address) {
        true => Err(format!("{address} is not an address that a container can call").into()),
        false => Ok(address),
    }
}
