//! The table of back ends. A new one is a folder that implements `SandboxBackend` and `Spawner`,
//! and is named here.

use std::net::IpAddr;

use url::Url;
use volery_spec::{Backend, BackendKind, NotReady};

use crate::backend::{HealthCheck, Owner, SandboxBackend, Unavailable};
use crate::sandbox::Sandbox;
use crate::{docker, local};

/// In the order of `volery doctor`.
static BACKENDS: &[&dyn SandboxBackend] =
    &[&local::LocalBackend, &local::UnconfinedBackend, &docker::DockerBackend];

/// The back end that `backend.kind` names.
pub fn backend(kind: BackendKind) -> &'static dyn SandboxBackend {
    match kind {
        BackendKind::Local => &local::LocalBackend,
        BackendKind::Unconfined => &local::UnconfinedBackend,
        BackendKind::DockerChat => &docker::DockerBackend,
    }
}

/// Opens the configured back end for commands that belong to no project.
pub fn choose(settings: &Backend) -> Result<Sandbox, Unavailable> {
    backend(settings.kind).open(settings, Owner::default())
}

/// Where the configured back end's commands call Volery's API, if they do.
pub fn controller_url(settings: &Backend) -> Option<Url> {
    backend(settings.kind).controller_url(settings)
}

/// Looks at every back end, also at those that `settings` does not choose.
pub async fn check_health(settings: &Backend) -> Vec<HealthCheck> {
    let mut checks = Vec::new();
    for backend in BACKENDS {
        checks.extend(backend.health(settings).await);
    }
    checks
}

/// The address of this machine that `name` stands for inside a sandbox. `None` for an ordinary name.
pub async fn machine_address(name: &str) -> Option<Result<IpAddr, NotReady>> {
    Some(BACKENDS.iter().find_map(|backend| backend.machine_address(name))?.await)
}
