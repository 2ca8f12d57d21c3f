//! Opens a [`ProxyLink`]'s ports on the loopback of a container that has no network.
//!
//! Before the container's first command, a helper runs in it once. It listens on the ports, sends
//! the listening sockets to this process and exits. So nothing stays in the container that a command
//! could kill, and a later command starts no slower for having a proxy.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use volery_spec::NotReady;

use super::helper::{HelperChannel, SOCKET_FOLDER, unreachable_proxy};
use super::supervisor::Supervisor;
use crate::helper::HelperName;
use crate::proxy_link::{ProxyLink, ProxyPorts, receive_socket};

pub(crate) const PORT_OPENER: HelperName = HelperName("port-opener");

/// Hands each connection to the proxy, until it is dropped.
pub(super) struct OpenPorts {
    _tasks: JoinSet<()>,
}

impl OpenPorts {
    /// An error says what the user must do.
    pub async fn open(
        link: &ProxyLink,
        channel: &HelperChannel,
        supervisor: &mut Supervisor,
    ) -> Result<Self, NotReady> {
        let line = channel.line(PORT_OPENER).map_err(|error| error.to_string())?;
        let ports: Vec<_> = link.forwarded_ports.iter().map(u16::to_string).collect();
        // The image's own would not fit this machine's C library.
        let job = format!("unset LD_PRELOAD LD_AUDIT; exec {line} {}", ports.join(" "));
        let failed =
            |why: NotReady| unreachable_proxy(&format!("Volery did not run in it ({why})"));
        supervisor.run_quietly(&job).await.map_err(failed)?;
        Ok(Self::receive(link, channel).map_err(|error| failed(error.to_string().into()))?)
    }

    /// The helper has exited, so all that it sent is waiting.
    fn receive(link: &ProxyLink, channel: &HelperChannel) -> io::Result<Self> {
        let (link, mut tasks) = (Arc::new(link.clone()), JoinSet::new());
        while let Ok((sender, _)) = channel.socket.accept() {
            let listener = TcpListener::from(receive_socket(&sender)?.0);
            let port = listener.local_addr()?.port();
            tasks.spawn(pass_on(tokio::net::TcpListener::from_std(listener)?, port, link.clone()));
        }
        match tasks.is_empty() {
            true => Err(io::Error::other("no socket came out of it")),
            false => Ok(Self { _tasks: tasks }),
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
        // With no proxy there, the connection is closed.
        let _ = link.hand_over(&stream, port);
    }
}

pub(crate) fn run_port_opener(ports: &[OsString]) -> i32 {
    let forwarded_ports = ports.iter().filter_map(|port| port.to_str()?.parse().ok()).collect();
    let caller =
        ProxyLink { folder: SOCKET_FOLDER.into(), certificates: PathBuf::new(), forwarded_ports };
    let sent = ProxyPorts::open(&caller)
        .and_then(|ports| ports.fds().try_for_each(|listener| caller.hand_over(listener, 0)));
    let Err(error) = sent else { return 0 };
    let _ = writeln!(io::stderr(), "its ports did not open: {error}");
    1
}
