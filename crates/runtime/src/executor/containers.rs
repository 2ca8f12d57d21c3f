//! A host's duties to the Docker engine, as it comes and as it goes.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use volery_spec::BackendKind;

use super::{ExecutorEvent, Finished};
use crate::agent::Resources;
use crate::sink::Sink;

/// Containers also end by themselves once the host has gone.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct ContainerCleanup {
    events: Sink<ExecutorEvent>,
    /// The project's label and the removal of its orphans, once a configuration has used Docker.
    duty: Option<(String, JoinHandle<()>)>,
}

impl ContainerCleanup {
    pub fn new(events: Sink<ExecutorEvent>) -> Self {
        Self { events, duty: None }
    }

    pub fn serve(&mut self, resources: &mut Resources) {
        if resources.spec.backend.kind != BackendKind::DockerChat {
            return;
        }
        let (Ok(tenant), events) = (&mut resources.tenant, self.events.clone()) else { return };
        tenant.listener = Some(Arc::new(move |news| {
            events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(news))));
        }));
        let project = &tenant.project;
        self.duty.get_or_insert_with(|| {
            (project.clone(), tokio::spawn(volery_sandbox::remove_orphans(project.clone())))
        });
    }

    pub async fn close(&mut self) {
        if let Some((project, orphans)) = self.duty.take() {
            orphans.abort();
            let _ =
                tokio::time::timeout(PATIENCE, volery_sandbox::remove_containers(project)).await;
        }
    }
}
