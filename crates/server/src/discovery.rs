//! Fills the registry with the projects of one home as they come and go, and starts a supervisor for
//! each. File events say when to look, so nothing polls.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};
use volery_project::Home;

use crate::controller::Controllers;
use crate::{Bridging, ProjectHandle, ProjectRegistry, SchedulerMode, supervisor};

/// The longest that start-up waits for projects whose hosts are slow to answer.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);

impl ProjectRegistry {
    /// Returns once each project has a host or a reason to have none. The returned task ends after
    /// [`Self::close`], when every supervisor has finished.
    pub async fn open(
        home: Home,
        scheduling: SchedulerMode,
        bridging: Bridging,
        listens_on: Option<SocketAddr>,
        announce: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<(Arc<Self>, JoinHandle<()>)> {
        let (changed, mut names) = mpsc::unbounded_channel();
        let folder = home.projects_folder();
        let watcher = watch_folders(&folder, changed).map_err(|error| {
            io::Error::other(format!("cannot watch {}: {error}", folder.display()))
        })?;
        let registry = Arc::new(Self::new(home, scheduling, bridging, Box::new(announce)));
        let controllers = Arc::new(Controllers::beside(listens_on));
        let mut scanner = ProjectScanner {
            registry: registry.clone(),
            controllers,
            watcher,
            supervisors: JoinSet::new(),
        };
        scanner.scan_all();
        let deadline = tokio::time::Instant::now() + STARTUP_TIMEOUT;
        for project in registry.projects() {
            let _ = tokio::time::timeout_at(deadline, project.settled()).await;
        }
        let closed = registry.closed();
        let task = tokio::spawn(async move {
            tokio::pin!(closed);
            loop {
                tokio::select! {
                    Some(name) = names.recv() => match name {
                        Some(name) => scanner.scan(&name),
                        None => scanner.scan_all(),
                    },
                    Some(_) = scanner.supervisors.join_next() => {}
                    () = &mut closed => break,
                }
            }
            while scanner.supervisors.join_next().await.is_some() {}
        });
        Ok((registry, task))
    }
}

/// Sends a project's name when its folder appears or disappears, it gets a host, or its lock is
/// released. `None` means that events were lost.
fn watch_folders(
    folder: &Path,
    changed: mpsc::UnboundedSender<Option<String>>,
) -> notify::Result<RecommendedWatcher> {
    let top = folder.to_owned();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return drop(changed.send(None));
        };
        let is_release = event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
        for path in event.paths.iter().filter_map(|path| path.strip_prefix(&top).ok()) {
            let mut parts = path.iter().filter_map(|part| part.to_str());
            match (parts.next(), parts.next()) {
                (Some(name), Some("lock")) if is_release => drop(changed.send(Some(name.into()))),
                (Some(name), None | Some("host.json")) if !event.kind.is_access() => {
                    drop(changed.send(Some(name.into())))
                }
                // Only Linux reports that a file was closed, so elsewhere the journal is watched.
                (Some(name), Some("journal.sqlite")) if cfg!(not(target_os = "linux")) => {
                    drop(changed.send(Some(name.into())))
                }
                _ => {}
            }
        }
    })?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

struct ProjectScanner {
    registry: Arc<ProjectRegistry>,
    controllers: Arc<Controllers>,
    watcher: RecommendedWatcher,
    supervisors: JoinSet<()>,
}

impl ProjectScanner {
    fn scan_all(&mut self) {
        let folders =
            std::fs::read_dir(self.registry.home().projects_folder()).into_iter().flatten();
        let mut names: BTreeSet<String> =
            self.registry.projects().iter().map(|project| project.name().into()).collect();
        names.extend(folders.flatten().filter_map(|entry| entry.file_name().into_string().ok()));
        names.iter().for_each(|name| self.scan(name));
    }

    fn scan(&mut self, name: &str) {
        let registry = &self.registry;
        if let Ok(known) = registry.project(name) {
            if known.is_current() {
                return known.request_recheck();
            }
            known.retire();
            registry.remove(name);
        }
        // Watch the folder before looking for the journal, so that its creation cannot be missed.
        let folder = registry.home().projects_folder().join(name);
        if folder.is_dir()
            && let Err(error) = self.watcher.watch(&folder, RecursiveMode::NonRecursive)
        {
            registry.announce(format!(
                "{name}: cannot watch its folder, so the server may miss changes: {error}"
            ));
        }
        if let Ok(Some(dir)) = registry.home().find(name) {
            let project = Arc::new(ProjectHandle::new(dir));
            registry.insert(project.clone());
            let controllers = self.controllers.clone();
            self.supervisors.spawn(supervisor::supervise(project, registry.clone(), controllers));
        }
    }
}
