//! Starts a server that has `sandbox: true`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use volery_proxy::AgentProxy;
use volery_sandbox::{Child, Sandbox, SandboxCommand, SpawnOptions};
use volery_spec::NotReady;

/// For a command that does nothing. Fetching an image does not count.
const PATIENCE: Duration = Duration::from_secs(60);

/// One server's sandbox and its rights there.
#[derive(Clone)]
pub struct ServerSandbox {
    pub sandbox: Sandbox,
    /// Starts the server. Its home and its temporary folder need not exist, and it has no link yet.
    pub command: SandboxCommand,
    pub proxy: Option<Arc<AgentProxy>>,
}

impl ServerSandbox {
    /// Does what may take longer than the server's `timeout`, such as fetching a container's image.
    pub(crate) async fn prepared(&self) -> Result<Self, NotReady> {
        let mut ready = self.clone();
        let prepare = move || {
            let SandboxCommand { home, view, .. } = &ready.command;
            let temp = view.temp.iter().map(|temp| &temp.path);
            temp.chain([home]).try_for_each(std::fs::create_dir_all)?;
            ready.command.proxy = ready.proxy.as_deref().map(AgentProxy::link).transpose()?;
            io::Result::Ok(ready)
        };
        let failed = |why: &str| format!("its sandbox did not start: {why}");
        let ready = tokio::task::spawn_blocking(prepare).await.map_err(io::Error::other);
        let ready = ready.flatten().map_err(|error| failed(&error.to_string()))?;
        let nothing = SandboxCommand { script: String::new(), ..ready.command.clone() };
        ready.sandbox.run(nothing, PATIENCE, 0).await.map_err(|error| failed(error.reason()))?;
        Ok(ready)
    }

    pub(crate) fn spawn(&self) -> io::Result<Child> {
        // So it is stopped, and then restarted, if a hidden file is replaced and loses its cover.
        let options = SpawnOptions::PIPED.in_background();
        let spawned = self.sandbox.spawn(self.command.clone(), options);
        spawned.map_err(|error| io::Error::other(error.reason()))
    }

    /// Adds the requests that the proxy has refused to the reason for a failure.
    pub(crate) async fn explain(&self, why: String) -> String {
        let Some(proxy) = &self.proxy else { return why };
        proxy.take_notes().await.iter().fold(why, |text, note| text + "\n  " + note)
    }
}
