//! The projects of one home, as they come and go. File events say when to look, so nothing polls.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use volery_project::Home;

use crate::controller::Controllers;
use crate::{Code, Problem, Project, keeper};

/// A project that another process is slow with does not hold up the start for longer.
const SETTLING_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scheduling {
    /// Runs the agents of every project that has no host.
    On,
    /// Commits commands and shows state, and runs no agent.
    Off,
}

/// Whether the projects' chat platforms are connected to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bridging {
    On,
    Off,
}

pub struct ProjectRegistry {
    home: Home,
    scheduling: Scheduling,
    pub(crate) bridging: Bridging,
    projects: watch::Sender<BTreeMap<String, Arc<Project>>>,
    /// Marked whenever anything about any project changes.
    changes: watch::Sender<()>,
    closing: watch::Sender<bool>,
    pub(crate) controllers: Controllers,
    /// Takes a line for the person who runs the server.
    tell: Box<dyn Fn(String) + Send + Sync>,
}

impl ProjectRegistry {
    /// Returns once each project has a host or a reason to have none. The task ends after
    /// [`Self::close`], when every project has been let go.
    pub async fn open(
        home: Home,
        scheduling: Scheduling,
        bridging: Bridging,
        listens_on: Option<SocketAddr>,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<(Arc<Self>, JoinHandle<()>)> {
        let (news, mut names) = mpsc::unbounded_channel();
        let folder = home.projects_folder();
        let watcher = watch_folders(&folder, news).map_err(|error| {
            io::Error::other(format!("cannot watch {}: {error}", folder.display()))
        })?;
        let registry = Arc::new(Self {
            home,
            scheduling,
            bridging,
            projects: watch::Sender::default(),
            changes: watch::Sender::default(),
            closing: watch::Sender::default(),
            controllers: Controllers::beside(listens_on),
            tell: Box::new(tell),
        });
        let mut lookout = Lookout { registry: registry.clone(), watcher, keepers: JoinSet::new() };
        lookout.look_at_all();
        let deadline = tokio::time::Instant::now() + SETTLING_TIME;
        for project in registry.projects() {
            let _ = tokio::time::timeout_at(deadline, project.settled()).await;
        }
        let closed = registry.closed();
        let task = tokio::spawn(async move {
            tokio::pin!(closed);
            loop {
                tokio::select! {
                    Some(name) = names.recv() => match name {
                        Some(name) => lookout.look_at(&name),
                        None => lookout.look_at_all(),
                    },
                    Some(_) = lookout.keepers.join_next() => {}
                    () = &mut closed => break,
                }
            }
            while lookout.keepers.join_next().await.is_some() {}
        });
        Ok((registry, task))
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn scheduling(&self) -> Scheduling {
        self.scheduling
    }

    /// By name.
    pub fn projects(&self) -> Vec<Arc<Project>> {
        self.projects.borrow().values().cloned().collect()
    }

    pub fn project(&self, name: &str) -> Result<Arc<Project>, Problem> {
        self.projects.borrow().get(name).cloned().ok_or_else(|| {
            let name = volery_spec::text::one_line(name, 80);
            Problem::new(Code::NotFound, format!("there is no project `{name}`"))
                .remedy("/api/projects lists them. `volery init FILE` registers one.")
        })
    }

    /// Wakes when any project commits, gets or loses its host, comes or goes.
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

    pub(crate) fn mark_changed(&self) {
        self.changes.send_replace(());
    }

    pub(crate) fn tell(&self, line: String) {
        (self.tell)(line);
    }
}

/// Sends the name of a project whose folder came or went, that got a host, or whose lock was let go.
/// `None` means that events were lost.
fn watch_folders(
    folder: &Path,
    news: mpsc::UnboundedSender<Option<String>>,
) -> notify::Result<RecommendedWatcher> {
    let top = folder.to_owned();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return drop(news.send(None));
        };
        let is_release = event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
        for path in event.paths.iter().filter_map(|path| path.strip_prefix(&top).ok()) {
            let mut parts = path.iter().filter_map(|part| part.to_str());
            match (parts.next(), parts.next()) {
                (Some(name), Some("lock")) if is_release => drop(news.send(Some(name.into()))),
                (Some(name), None | Some("host.json")) if !event.kind.is_access() => {
                    drop(news.send(Some(name.into())))
                }
                // Only Linux tells of a file that was closed.
                (Some(name), Some("journal.sqlite")) if cfg!(not(target_os = "linux")) => {
                    drop(news.send(Some(name.into())))
                }
                _ => {}
            }
        }
    })?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

struct Lookout {
    registry: Arc<ProjectRegistry>,
    watcher: RecommendedWatcher,
    keepers: JoinSet<()>,
}

impl Lookout {
    fn look_at_all(&mut self) {
        let folders = std::fs::read_dir(self.registry.home.projects_folder()).into_iter().flatten();
        let mut names: BTreeSet<String> = self.registry.projects.borrow().keys().cloned().collect();
        names.extend(folders.flatten().filter_map(|entry| entry.file_name().into_string().ok()));
        names.iter().for_each(|name| self.look_at(name));
    }

    fn look_at(&mut self, name: &str) {
        let registry = &self.registry;
        if let Ok(known) = registry.project(name) {
            if known.is_still_there() {
                return known.look_again();
            }
            known.retire();
            registry.projects.send_modify(|projects| drop(projects.remove(name)));
            registry.mark_changed();
        }
        // Before the journal is looked for, so that its making cannot be missed.
        let folder = registry.home.projects_folder().join(name);
        if folder.is_dir()
            && let Err(error) = self.watcher.watch(&folder, RecursiveMode::NonRecursive)
        {
            registry.tell(format!(
                "{name}: cannot watch its folder, so changes may go unseen: {error}"
            ));
        }
        if let Ok(Some(dir)) = registry.home.find(name) {
            let project = Arc::new(Project::new(dir));
            registry
                .projects
                .send_modify(|projects| drop(projects.insert(name.into(), project.clone())));
            self.keepers.spawn(keeper::keep(project, registry.clone()));
            registry.mark_changed();
        }
    }
}
