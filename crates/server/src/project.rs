//! The server's handle on one project, which may be hosted here, in another process, or nowhere.

use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::{Notify, Semaphore, broadcast, watch};
use volery_project::{LiveDelta, ProjectDir, View};

use crate::{Code, Problem};

const DELTA_BACKLOG: usize = 1024;

/// Bounds the concurrent reads, since each takes a thread from the pool that hosts need too.
static READERS: Semaphore = Semaphore::const_new(16);

/// A project that the server knows. It reads the journal, sends commands and announces changes.
pub struct ProjectHandle {
    dir: ProjectDir,
    /// Distinguishes this journal from that of a later run under the same name.
    identity: Option<JournalIdentity>,
    hosting_state: watch::Sender<HostingState>,
    deltas: broadcast::Sender<LiveDelta>,
    recheck: Notify,
    retired: watch::Sender<bool>,
}

/// Who runs a project, and how far its journal has got.
#[derive(Debug, Clone, PartialEq)]
pub struct HostingState {
    /// The last event's sequence number.
    pub seq: u64,
    pub hosting: Hosting,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Hosting {
    /// The server has not checked yet.
    Unknown,
    Server,
    AnotherProcess,
    /// No process runs the project. `reason` is why the server could not, if it tried.
    Nobody {
        reason: Option<String>,
    },
}

impl HostingState {
    /// Whether some process runs the agents.
    pub fn is_hosted(&self) -> bool {
        matches!(self.hosting, Hosting::Server | Hosting::AnotherProcess)
    }
}

/// The journal's inode and creation time. The inode alone is not enough, since its number may be
/// reused.
type JournalIdentity = (u64, Option<SystemTime>);

fn identity(dir: &ProjectDir) -> Option<JournalIdentity> {
    dir.journal().metadata().ok().map(|file| (file.ino(), file.created().ok()))
}

impl ProjectHandle {
    pub(crate) fn new(dir: ProjectDir) -> Self {
        Self {
            identity: identity(&dir),
            dir,
            hosting_state: watch::Sender::new(HostingState { seq: 0, hosting: Hosting::Unknown }),
            deltas: broadcast::Sender::new(DELTA_BACKLOG),
            recheck: Notify::new(),
            retired: watch::Sender::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.dir.name()
    }

    pub fn dir(&self) -> &ProjectDir {
        &self.dir
    }

    pub fn hosting_state(&self) -> HostingState {
        self.hosting_state.borrow().clone()
    }

    /// Changes with each commit, and when the host changes.
    pub fn changes(&self) -> watch::Receiver<HostingState> {
        self.hosting_state.subscribe()
    }

    /// Replies as they stream in. A slow listener misses some.
    pub fn deltas(&self) -> broadcast::Receiver<LiveDelta> {
        self.deltas.subscribe()
    }

    /// Reads one state of the journal, off the server's thread.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (dir, permit) = (self.dir.clone(), READERS.acquire().await);
        let reading = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let view = View::open(&dir)?;
            view.at_once(|| Ok(read(&view)))?
        });
        reading.await.map_err(|panic| Problem::new(Code::Internal, panic.to_string()))?
    }

    /// Ends when the project's state has been archived or removed.
    pub fn retired(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut retired = self.retired.subscribe();
        async move { drop(retired.wait_for(|is_retired| *is_retired).await) }
    }

    pub(crate) async fn settled(&self) {
        let _ = self.changes().wait_for(|now| now.hosting != Hosting::Unknown).await;
    }

    pub(crate) fn is_current(&self) -> bool {
        identity(&self.dir) == self.identity
    }

    pub(crate) fn request_recheck(&self) {
        self.recheck.notify_one();
    }

    pub(crate) fn retire(&self) {
        self.retired.send_replace(true);
    }

    /// Resolves after a call of [`Self::request_recheck`], including one made earlier.
    pub(crate) async fn recheck_requested(&self) {
        self.recheck.notified().await;
    }

    pub(crate) fn broadcast(&self, delta: LiveDelta) {
        let _ = self.deltas.send(delta);
    }

    /// Returns whether the state has changed.
    pub(crate) fn publish(&self, now: HostingState) -> bool {
        self.hosting_state.send_if_modified(|last| std::mem::replace(last, now.clone()) != now)
    }
}
