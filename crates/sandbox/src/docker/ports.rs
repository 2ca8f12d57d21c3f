//! Opens a [`ProxyLink`]'s ports on the loopback of a container that has no network.
//!
//! Before the container's first command, a helper runs in it once. It listens on the ports, sends
//! the listening sockets to this process and exits. So nothing stays in the container that a command
//! could kill, and a later command starts no slower for having a proxy.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::task::JoinSet;

use super::engine::Engine;
use super::executable::ExecutableCopy;
use super::job::quoted;
use super::supervisor::Supervisor;
use crate::helper::HelperName;
use crate::proxy_link::{ProxyLink, ProxyPorts, receive_socket};

pub(crate) const PORT_OPENER: HelperName = HelperName("port-opener");

/// Where a container has the folder with the socket that the helper sends to.
const MOUNT: &str = "/dev/.volery-ports";

/// What a new container needs so that its ports can be opened.
pub(super) struct PortsSetup {
    link: ProxyLink,
    executable: ExecutableCopy,
    folder: TempDir,
    socket: UnixListener,
}

/// Hands each connection to the proxy, until it is dropped.
pub(super) struct OpenPorts {
    _tasks: JoinSet<()>,
}

impl PortsSetup {
    /// An error says what the user must do.
    pub async fn new(engine: &Engine, link: ProxyLink) -> Result<Self, String> {
        check_engine(engine)?;
        let prepare = move || {
            let executable = ExecutableCopy::ensure(&link.project_folder().join("executable"))?;
            let folder = tempfile::tempdir_in(link.project_folder())?;
            let socket = ProxyLink::listen(folder.path())?;
            socket.set_nonblocking(true)?;
            io::Result::Ok(Self { link, executable, folder, socket })
        };
        let prepared = tokio::task::spawn_blocking(prepare).await.map_err(io::Error::other);
        prepared.flatten().map_err(|why| format!("a container's way to the proxy failed: {why}"))
    }

    /// Each source with its target. They are read-only.
    pub fn mounts(&self) -> [(&Path, &'static str); 2] {
        [(&self.executable.folder, ExecutableCopy::MOUNT), (self.folder.path(), MOUNT)]
    }

    /// An error says what the user must do.
    pub async fn open(self, supervisor: &mut Supervisor) -> Result<OpenPorts, String> {
        let role = PORT_OPENER.args().map_err(|error| error.to_string())?.map(String::from);
        let ports = self.link.forwarded_ports.iter().map(u16::to_string);
        let words = self.executable.words().into_iter().chain(role).chain(ports);
        let line = words.map(|word| quoted(&word)).collect::<Vec<_>>().join(" ");
        // The image's own would not fit this machine's C library.
        let job = format!("unset LD_PRELOAD LD_AUDIT; exec {line}");
        let failed = |why: String| unreachable_proxy(&format!("Volery did not run in it ({why})"));
        supervisor.run_quietly(&job).await.map_err(failed)?;
        self.receive().map_err(|error| failed(error.to_string()))
    }

    /// The helper has exited, so all that it sent is waiting.
    fn receive(self) -> io::Result<OpenPorts> {
        let (link, mut tasks) = (Arc::new(self.link), JoinSet::new());
        while let Ok((sender, _)) = self.socket.accept() {
            let listener = TcpListener::from(receive_socket(&sender)?.0);
            let port = listener.local_addr()?.port();
            tasks.spawn(pass_on(tokio::net::TcpListener::from_std(listener)?, port, link.clone()));
        }
        match tasks.is_empty() {
            true => Err(io::Error::other("no socket came out of it")),
            false => Ok(OpenPorts { _tasks: tasks }),
        }
    }
}

async fn pass_on(listener: tokio::net::TcpListener, port: u16, link: Arc<ProxyLink>) {
    loop {
        let Ok(stream) = listener.accept().await.and_then(|(stream, _)| stream.into_std()) else {
            // The process has run out of descriptors, and only time helps.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // It blocks while this sandbox's proxy is full, which must not hold up other containers.
        let link = link.clone();
        let _ = tokio::task::spawn_blocking(move || link.hand_over(&stream, port)).await;
    }
}

/// A socket can be passed on only within one kernel. An error says what the user must do.
pub(super) fn check_engine(engine: &Engine) -> Result<(), String> {
    let own = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok();
    match own
        .is_some_and(|own| engine.info.kernel_version.as_ref().is_none_or(|it| it == own.trim()))
    {
        true => Ok(()),
        false => Err(unreachable_proxy("its engine runs in a virtual machine, or on another one")),
    }
}

fn unreachable_proxy(why: &str) -> String {
    format!(
        "a container cannot reach Volery's proxy, because {why}. Use an engine that runs on this \
         machine's own Linux, or `backend.kind: local`. Otherwise `backend.network` must be `on`, or \
         `off` with no `backend.setup`, and a coding CLI needs `adapters.<kind>.sandbox: false`"
    )
}

pub(crate) fn run_port_opener(ports: &[OsString]) -> i32 {
    let forwarded_ports = ports.iter().filter_map(|port| port.to_str()?.parse().ok()).collect();
    let caller = ProxyLink { folder: MOUNT.into(), certificates: PathBuf::new(), forwarded_ports };
    let sent = ProxyPorts::open(&caller)
        .and_then(|ports| ports.fds().try_for_each(|listener| caller.hand_over(listener, 0)));
    let Err(error) = sent else { return 0 };
    let _ = writeln!(io::stderr(), "its ports did not open: {error}");
    1
}
