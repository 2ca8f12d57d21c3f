//! The projects that the server knows, by name, and the signals that all its parts share.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use volery_project::Home;

use crate::{Code, Problem, ProjectHandle};

/// Whether the server runs agents.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SchedulerMode {
    /// Runs the agents of every project that has no host.
    On,
    /// Commits commands and shows state, and runs no agent.
    Off,
}

/// Whether the server connects to the projects' chat platforms.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bridging {
    On,
    Off,
}

/// The projects of one state folder. [`Self::open`] creates it and keeps it current.
pub struct ProjectRegistry {
    home: Home,
    scheduling: SchedulerMode,
    pub(crate) bridging: Bridging,
    projects: watch::Sender<BTreeMap<String, Arc<ProjectHandle>>>,
    /// Marked whenever anything about any project changes.
    changes: watch::Sender<()>,
    closing: watch::Sender<bool>,
    /// Shows a line to the person who runs the server.
    announce: Box<dyn Fn(String) + Send + Sync>,
}

impl ProjectRegistry {
    pub(crate) fn new(
        home: Home,
        scheduling: SchedulerMode,
        bridging: Bridging,
        announce: Box<dyn Fn(String) + Send + Sync>,
    ) -> Self {
        let (projects, changes, closing) = Default::default();
        Self { home, scheduling, bridging, projects, changes, closing, announce }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn scheduling(&self) -> SchedulerMode {
        self.scheduling
    }

    /// The projects, sorted by name.
    pub fn projects(&self) -> Vec<Arc<ProjectHandle>> {
        self.projects.borrow().values().cloned().collect()
    }

    pub fn project(&self, name: &str) -> Result<Arc<ProjectHandle>, Problem> {
        self.projects.borrow().get(name).cloned().ok_or_else(|| {
            let name = volery_spec::text::one_line(name, 80);
            Problem::new(Code::NotFound, format!("there is no project `{name}`"))
                .remedy("/api/projects lists them. `volery init FILE` registers one.")
        })
    }

    /// Changes when any project commits, gains or loses its host, appears or disappears.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn close(&self) {
        self.closing.send_replace(true);
    }

    pub fn closed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut closing = self.closing.subscribe();
        async move { drop(closing.wait_for(|is_closing| *is_closing).await) }
    }

    pub(crate) fn insert(&self, project: Arc<ProjectHandle>) {
        self.projects.send_modify(|projects| drop(projects.insert(project.name().into(), project)));
        self.mark_changed();
    }

    pub(crate) fn remove(&self, name: &str) {
        self.projects.send_modify(|projects| drop(projects.remove(name)));
        self.mark_changed();
    }

    pub(crate) fn mark_changed(&self) {
        self.changes.send_replace(());
    }

    pub(crate) fn announce(&self, line: String) {
        (self.announce)(line);
    }
}
