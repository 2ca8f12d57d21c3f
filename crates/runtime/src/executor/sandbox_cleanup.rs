//! Has each back end that the project uses clean up, when the project process starts and ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use volery_spec::BackendKind;

use super::{ExecutorEvent, Finished};
use crate::agent::Resources;
use crate::sink::Sink;

/// A sandbox also ends by itself once this process is gone.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct SandboxCleanup {
    events: Sink<ExecutorEvent>,
    used: Vec<UsedBackend>,
}

struct UsedBackend {
    kind: BackendKind,
    /// The project's label.
    project: String,
    removing_orphans: JoinHandle<()>,
}

impl SandboxCleanup {
    pub fn new(events: Sink<ExecutorEvent>) -> Self {
        Self { events, used: Vec::new() }
    }

    /// Takes note of a configuration's back end, and passes its progress on to the user.
    pub fn track(&mut self, resources: &mut Resources) {
        let (Ok(owner), events) = (&mut resources.owner, self.events.clone()) else { return };
        owner.on_progress = Some(Arc::new(move |progress| {
            events.send(ExecutorEvent::Finished(Box::new(Finished::Progress(progress))));
        }));
        let (kind, project) = (resources.spec.backend.kind, owner.project.clone());
        if self.used.iter().all(|used| used.kind != kind) {
            let removing = volery_sandbox::backend(kind).remove_orphans(project.clone());
            self.used.push(UsedBackend { kind, project, removing_orphans: tokio::spawn(removing) });
        }
    }

    pub async fn close(&mut self) {
        for UsedBackend { kind, project, removing_orphans } in self.used.drain(..) {
            removing_orphans.abort();
            let removing = volery_sandbox::backend(kind).remove_all(project);
            let _ = tokio::time::timeout(PATIENCE, removing).await;
        }
    }
}
