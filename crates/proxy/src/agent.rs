//! The proxy of one sandbox.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use volery_sandbox::ProxyLink;
use volery_spec::NotReady;

use crate::destination::Destination;
use crate::project::ProjectProxy;
use crate::routing::Router;
use crate::rules::{NetworkRules, SiteGate};
use crate::serve::serve;

/// Making it does no I/O. Dropping it ends its connections.
pub struct AgentProxy {
    router: Arc<Router>,
    fixed_folder: Option<PathBuf>,
    listening: Mutex<Option<Listening>>,
}

struct Listening {
    link: ProxyLink,
    _task: JoinSet<()>,
    _folder: Option<TempDir>,
}

impl AgentProxy {
    pub fn new(project: Arc<ProjectProxy>, rules: NetworkRules, gate: Arc<dyn SiteGate>) -> Self {
        let router = Arc::new(Router::new(project, rules, gate));
        Self { router, fixed_folder: None, listening: Mutex::default() }
    }

    /// Listens in this folder, where a sandbox that outlives this process finds the next proxy.
    #[must_use]
    pub fn in_folder(self, folder: PathBuf) -> Self {
        Self { fixed_folder: Some(folder), ..self }
    }

    /// Starts to listen, if it has not yet. It blocks on the file system.
    pub fn link(&self) -> io::Result<ProxyLink> {
        let mut listening = self.listening.lock().unwrap_or_else(PoisonError::into_inner);
        match &*listening {
            Some(listening) => Ok(listening.link.clone()),
            None => Ok(listening.insert(self.listen()?).link.clone()),
        }
    }

    /// What the agent should hear about the requests since the last call: those that failed here, and
    /// why. If a command has given up on a host that a person was asked about, it waits for the answer.
    pub async fn take_notes(&self) -> Vec<String> {
        self.router.take_notes().await
    }

    /// Lets a coding CLI fetch from a public server, once its call has passed the gate.
    pub fn allow_download(&self, server: Destination) {
        self.router.allow_download(server);
    }

    fn listen(&self) -> io::Result<Listening> {
        let Router { project, rules, .. } = &*self.router;
        let (folder, own_folder) = match &self.fixed_folder {
            Some(folder) => volery_fs::make_private(folder).map(|()| (folder.clone(), None))?,
            None => project.socket_folder().map(|it| (it.path().to_owned(), Some(it)))?,
        };
        let listener = ProxyLink::listen(&folder)?;
        listener.set_nonblocking(true)?;
        let runtime = RUNTIME.as_ref().map_err(|why| io::Error::other(why.clone()))?;
        let _inside = runtime.enter();
        let mut task = JoinSet::new();
        task.spawn(serve(UnixListener::from_std(listener)?, self.router.clone()));

        let mut forwarded_ports: Vec<_> = rules.forwarded().map(|server| server.port()).collect();
        forwarded_ports.retain(|port| *port != ProxyLink::PORT);
        forwarded_ports.sort_unstable();
        forwarded_ports.dedup();
        let certificates = project.authority()?.certificates.clone();
        let link = ProxyLink { folder, certificates, forwarded_ports };
        Ok(Listening { link, _task: task, _folder: own_folder })
    }
}

static RUNTIME: LazyLock<Result<Handle, NotReady>> = LazyLock::new(|| {
    let start = || {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("proxy".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        io::Result::Ok(handle)
    };
    start().map_err(|error| format!("the proxy's thread did not start: {error}").into())
});
