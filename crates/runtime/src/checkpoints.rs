//! Takes a checkpoint before an agent can change a workspace, and another after. What differs between
//! the two is the agent's work, and what differs from the checkpoint before them is the user's.
//!
//! Work goes on without a checkpoint that cannot be taken, and the user is told.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use volery_checkpoints::{Checkpointer, Error, Locked, Marker, ObjectId, Store, Taken};
use volery_core::{Agent, Author, Checkpoint, Project, Turn};
use volery_project::protocol::HostReply;
use volery_project::{Command, ProjectDir};
use volery_spec::AgentId;
use volery_tools::ToolContext;

use crate::handle::Handle;
use crate::sink::Sink;

const NAMED_OMISSIONS: usize = 5;

/// A host's checkpoints.
pub(crate) struct Checkpoints {
    dir: ProjectDir,
    store: Arc<Store>,
    host: Handle,
    notices: Sink<String>,
    /// By name. Each holds its index.
    workspaces: Mutex<HashMap<PathBuf, Arc<Tracked>>>,
    told: Mutex<HashSet<String>>,
}

struct Tracked {
    name: PathBuf,
    /// `None` once it has been found too large.
    workspace: Mutex<Option<Checkpointer>>,
}

/// An agent's work on its workspace and its artifacts. If it is dropped in mid-work, the next
/// checkpoint finds its marker, as after a kill.
pub(crate) struct Changing {
    checkpoints: Arc<Checkpoints>,
    author: Author,
    context: Arc<ToolContext>,
    marked: Vec<(Arc<Tracked>, Arc<Marker>)>,
    /// Most agents never share a file, so an empty folder of artifacts gets no checkpoint.
    awaits_artifacts: bool,
}

/// A checkpoint that has been handed to the host.
struct Handed {
    taken: Taken,
    commit: Option<oneshot::Receiver<HostReply>>,
}

impl Checkpoints {
    pub fn new(dir: &ProjectDir, host: Handle, notices: Sink<String>) -> Arc<Self> {
        let (store, dir) = (dir.checkpoints(), dir.clone());
        Arc::new(Self {
            dir,
            store,
            host,
            notices,
            workspaces: Mutex::default(),
            told: Mutex::default(),
        })
    }

    /// For work that `agent` is about to do. Nothing is taken until [`Changing::begin`].
    pub fn before(
        self: &Arc<Self>,
        project: &Project,
        agent: &AgentId,
        context: Arc<ToolContext>,
    ) -> Changing {
        let top =
            project.agent(agent.as_str()).and_then(|it| it.ancestors().first()).unwrap_or(agent);
        let activation = project.agent(top.as_str()).and_then(Agent::activation);
        let activation = activation.map(|it| it.id).unwrap_or_default();
        Changing {
            checkpoints: self.clone(),
            author: Author::Agent(Turn { agent: top.clone(), activation }),
            context,
            marked: Vec::new(),
            awaits_artifacts: false,
        }
    }

    /// Frees the indexes of the workspaces that nobody is changing.
    pub fn forget_idle(&self) {
        let mut workspaces = self.workspaces.lock();
        workspaces.retain(|_, it| Arc::strong_count(it) > 1 || it.workspace.lock().is_none());
        self.store.close();
    }

    fn tracked(&self, folder: &Path, checkout: &Path) -> Arc<Tracked> {
        let name = self.dir.workspace_name(folder, checkout);
        let workspace = self.dir.workspace(&self.store, &name, checkout);
        let mut workspaces = self.workspaces.lock();
        let new = || Arc::new(Tracked { name: name.clone(), workspace: Some(workspace).into() });
        workspaces.entry(name.clone()).or_insert_with(new).clone()
    }

    /// Runs `work` on a blocking thread, with the workspace locked.
    async fn locked<T: Send + 'static>(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        work: impl FnOnce(&Self, &mut Locked<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Option<T> {
        let (checkpoints, tracked) = (self.clone(), tracked.clone());
        let work = move || {
            let mut slot = tracked.workspace.lock();
            let workspace = slot.as_mut()?;
            let outcome = workspace.lock().and_then(|mut locked| work(&checkpoints, &mut locked));
            if let Err(error) = &outcome {
                let root = workspace.root().display();
                checkpoints.tell(format!(
                    "{root} has no checkpoint, so changes there cannot be undone: {error}"
                ));
                slot.take_if(|_| matches!(error, Error::TooLarge));
            }
            outcome.ok()
        };
        tokio::task::spawn_blocking(work).await.ok().flatten()
    }

    /// The host's queue keeps the order, so the workspace's lock need not wait for the commit.
    fn hand_over(&self, mut taken: Taken) -> Handed {
        let named = taken.omitted.iter().take(NAMED_OMISSIONS);
        let mut named: Vec<_> =
            named.map(|(path, why)| format!("{} ({why})", path.display())).collect();
        let more = taken.omitted.len() - named.len();
        named.extend((more > 0).then(|| format!("{more} more")));
        if !named.is_empty() {
            self.tell(format!(
                "Checkpoints leave out, so `undo` cannot bring back: {}",
                named.join(", ")
            ));
        }
        let commit = taken.checkpoint.take().map(|it| self.host.submit(Command::Checkpoint(it)));
        Handed { taken, commit }
    }

    fn tell(&self, notice: String) {
        if self.told.lock().insert(notice.clone()) {
            self.notices.send(notice);
        }
    }
}

impl Handed {
    async fn committed(self) -> bool {
        let is_committed = match self.commit {
            Some(commit) => matches!(commit.await, Ok(Ok(_))),
            None => true,
        };
        if is_committed {
            self.taken.recorded();
        }
        is_committed
    }
}

impl Changing {
    /// Returns once the journal has the files as they are.
    pub async fn begin(&mut self) {
        let ToolContext { workspace, own_artifacts, project, git, .. } = &*self.context;
        self.awaits_artifacts = is_empty(own_artifacts);
        let top = git.top_above(workspace).unwrap_or(workspace);
        for folder in [top].into_iter().chain((!self.awaits_artifacts).then_some(own_artifacts)) {
            let (tracked, author) =
                (self.checkpoints.tracked(folder, project), self.author.clone());
            let begun = self.checkpoints.locked(&tracked, move |checkpoints, locked| {
                let handed = checkpoints.hand_over(locked.take(None)?);
                let last_event = checkpoints.host.host_status.borrow().seq;
                Ok((handed, Arc::new(locked.mark(&author, last_event)?)))
            });
            if let Some((handed, marker)) = begun.await {
                let weak = Arc::downgrade(&marker);
                tokio::spawn(async move {
                    loop {
                        tokio::time::sleep(Marker::TOUCH_EVERY).await;
                        let Some(marker) = weak.upgrade() else { return };
                        marker.touch();
                    }
                });
                self.marked.push((tracked, marker));
                handed.committed().await;
            }
        }
    }

    /// Takes a checkpoint of the work so far. It shares the commit of whatever the host is sent next.
    pub async fn record(&mut self) {
        for (handed, _) in self.take().await {
            tokio::spawn(handed.committed());
        }
    }

    /// As `record`, for work that has ended.
    pub async fn finish(mut self) {
        for (handed, marker) in self.take().await {
            let is_due = handed.commit.is_some();
            let removal = async move {
                if handed.committed().await {
                    marker.iter().for_each(|it| it.remove());
                }
            };
            if is_due { drop(tokio::spawn(removal)) } else { removal.await }
        }
    }

    async fn take(&mut self) -> Vec<(Handed, Option<Arc<Marker>>)> {
        let ToolContext { own_artifacts, project, .. } = &*self.context;
        let has_new_artifacts = self.awaits_artifacts && !is_empty(own_artifacts);
        let artifacts = has_new_artifacts.then(|| self.checkpoints.tracked(own_artifacts, project));
        let marked =
            self.marked.iter().map(|(tracked, marker)| (tracked.clone(), Some(marker.clone())));
        let mut handed = Vec::new();
        for (tracked, marker) in
            artifacts.map(|it| (it, None)).into_iter().chain(marked).collect::<Vec<_>>()
        {
            let (author, was_empty) =
                (self.author.clone(), marker.is_none().then(|| tracked.name.clone()));
            let taken = self.checkpoints.locked(&tracked, move |checkpoints, locked| {
                let taken = locked.take(Some(&author))?;
                if let Some(workspace) = was_empty.filter(|_| taken.checkpoint.is_some()) {
                    let tree = ObjectId::EMPTY.to_string();
                    let empty = Checkpoint {
                        workspace,
                        tree,
                        by: Author::Outside,
                        except: None,
                        began_at: None,
                    };
                    drop(checkpoints.host.submit(Command::Checkpoint(empty)));
                }
                Ok(checkpoints.hand_over(taken))
            });
            handed.extend(taken.await.map(|it| (it, marker)));
        }
        handed
    }
}

fn is_empty(folder: &Path) -> bool {
    !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}
