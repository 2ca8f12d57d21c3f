//! Follows the projects in scope without hosting them, and reads again only what has changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinHandle;
use volery_fs::make_private;
use volery_project::{LiveDelta, View};
use volery_server::{Bridging, HostingState, ProjectHandle, ProjectRegistry, SchedulerMode};
use volery_service::{Accounts, answered_elsewhere};

use super::detail::{self, DetailContent};
use super::model::{ProjectSummary, RowKey, Tab};
use super::rows::WakeCauses;
use super::scope::ProjectFilter;
use super::summary;
use super::text::{BAD, TextBlock};
use crate::exit::Failure;
use crate::project::Context;

const DELTA_BACKLOG: usize = 1024;

pub struct ProjectFeed {
    context: Context,
    scope: ProjectFilter,
    registry: Arc<ProjectRegistry>,
    supervisors: JoinHandle<()>,
    changes: watch::Receiver<()>,
    /// The registry's projects when the filter was last applied.
    known: Vec<Arc<ProjectHandle>>,
    followed: BTreeMap<String, Followed>,
    deltas: (mpsc::Sender<FeedEvent>, mpsc::Receiver<FeedEvent>),
    /// Watches the folder of the pane that is on the screen.
    pane: Option<(PathBuf, RecommendedWatcher)>,
    pane_changed: Arc<Notify>,
}

struct Followed {
    project: Arc<ProjectHandle>,
    read: Option<(HostingState, ProjectSummary)>,
    wake_causes: WakeCauses,
    accounts: Accounts,
    relay: JoinHandle<()>,
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.relay.abort();
    }
}

pub enum FeedEvent {
    /// Something on the screen may be out of date.
    Change,
    Delta(String, LiveDelta),
}

impl ProjectFeed {
    pub async fn open(context: &Context, scope: ProjectFilter) -> Result<Self, Failure> {
        let home = context.home()?;
        // The folder must exist to be watched, or the first project would not be noticed.
        make_private(&home.projects_folder())?;
        let (registry, supervisors) =
            ProjectRegistry::open(home, SchedulerMode::Off, Bridging::Off, None, drop).await?;
        Ok(Self {
            context: context.clone(),
            scope,
            changes: registry.changes(),
            registry,
            supervisors,
            known: Vec::new(),
            followed: BTreeMap::new(),
            deltas: mpsc::channel(DELTA_BACKLOG),
            pane: None,
            pane_changed: Arc::default(),
        })
    }

    pub async fn close(self) {
        self.registry.close();
        let _ = self.supervisors.await;
    }

    pub async fn next_event(&mut self) -> FeedEvent {
        tokio::select! {
            Ok(()) = self.changes.changed() => FeedEvent::Change,
            () = self.pane_changed.notified() => FeedEvent::Change,
            Some(delta) = self.deltas.1.recv() => delta,
        }
    }

    /// Drops the cached summaries, so that every project is read again.
    pub fn forget(&mut self) {
        for followed in self.followed.values_mut() {
            (followed.read, followed.accounts) = Default::default();
        }
    }

    pub fn summaries(&mut self) -> Vec<ProjectSummary> {
        self.apply_scope();
        self.followed.values_mut().map(Followed::summary).collect()
    }

    fn apply_scope(&mut self) {
        let projects = self.registry.projects();
        if projects.iter().map(Arc::as_ptr).eq(self.known.iter().map(Arc::as_ptr)) {
            return;
        }
        let dirs = projects.iter().map(|project| project.dir().clone()).collect();
        let names = self.scope.narrow(&self.context, dirs);
        let mut old = std::mem::take(&mut self.followed);
        for project in projects.iter().filter(|it| names.iter().any(|name| name == it.name())) {
            let same = old.remove(project.name()).filter(|it| Arc::ptr_eq(&it.project, project));
            let followed = same.unwrap_or_else(|| Followed::new(project, self.deltas.0.clone()));
            self.followed.insert(project.name().into(), followed);
        }
        self.known = projects;
    }

    pub async fn detail(&mut self, of: Option<&(RowKey, Tab)>) -> Vec<TextBlock> {
        let read = async {
            let Some((key, tab)) = of else { return Ok(DetailContent::default()) };
            let project = &self.followed.get(&key.project).ok_or_else(answered_elsewhere)?.project;
            let is_hosted = project.hosting_state().is_hosted();
            detail::read(&View::open(project.dir())?, is_hosted, &key.id, *tab).await
        };
        let DetailContent { blocks, transcript } = read.await.unwrap_or_else(|error| {
            DetailContent { blocks: vec![TextBlock::new(error.to_string(), BAD)], transcript: None }
        });
        if transcript.as_ref() != self.pane.as_ref().map(|(watched, _)| watched) {
            self.pane = transcript.and_then(|transcript| self.watch_pane(transcript));
        }
        blocks
    }

    /// Returns `None` if the pane has no folder yet. The commit that creates one causes another
    /// try.
    fn watch_pane(&self, transcript: PathBuf) -> Option<(PathBuf, RecommendedWatcher)> {
        let next_event = self.pane_changed.clone();
        let describe_event = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| !event.kind.is_access()) {
                next_event.notify_one();
            }
        };
        let mut watcher = notify::recommended_watcher(describe_event).ok()?;
        watcher.watch(transcript.parent()?, RecursiveMode::NonRecursive).ok()?;
        // The pane may have printed more between the read and the start of the watch.
        self.pane_changed.notify_one();
        Some((transcript, watcher))
    }
}

impl Followed {
    fn new(project: &Arc<ProjectHandle>, to: mpsc::Sender<FeedEvent>) -> Self {
        let (name, mut deltas) = (project.name().to_owned(), project.deltas());
        let relay = tokio::spawn(async move {
            loop {
                match deltas.recv().await {
                    Ok(delta) => drop(to.send(FeedEvent::Delta(name.clone(), delta)).await),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        });
        Self {
            project: project.clone(),
            read: None,
            wake_causes: WakeCauses::new(),
            accounts: Accounts::default(),
            relay,
        }
    }

    fn summary(&mut self) -> ProjectSummary {
        let now = self.project.hosting_state();
        self.read.take_if(|(then, _)| *then != now);
        let read = || {
            let summary = View::open(self.project.dir()).and_then(|view| {
                view.at_once(|| {
                    summary::read(&view, now.is_hosted(), &mut self.wake_causes, &mut self.accounts)
                })
            });
            (now, summary.unwrap_or_else(|error| summary::unreadable(self.project.name(), &error)))
        };
        self.read.get_or_insert_with(read).1.clone()
    }
}
