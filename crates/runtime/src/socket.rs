//! The host's Unix socket: JSON lines, after a handshake that checks a token and the version.
//!
//! The socket lives in a runtime folder under a short hashed name, because socket paths are limited
//! to about 100 bytes. Its path and token are in the project's state folder, which tools cannot read.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::codec::{Framed, LinesCodec};
use volery_fs::make_private;
use volery_panes::runtime_folder;
use volery_project::home::ADDRESS;
use volery_project::protocol::HostReply;
use volery_project::{
    AgentIdentity, AgentToken, Command, Error, HostStatus, LiveDelta, ProjectDir, at,
};
use volery_spec::text::hex;

use crate::handle::{Deltas, Handle, HostRequest};
use crate::sink::Sink;

const PROTOCOL: u32 = 2;
const FRAME_BYTES: usize = 128 << 20;
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const GOODBYE_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct SocketAddress {
    socket: PathBuf,
    token: String,
}

/// The first line from a client. Its form is the same in every version.
#[derive(Serialize, Deserialize)]
struct Hello {
    protocol: u32,
    token: String,
    #[serde(flatten)]
    interest: Interest,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Interest {
    /// Whether to send status updates and deltas.
    pub follow: bool,
    /// A background host stays for as long as this client does.
    pub holds: bool,
}

/// Keeps a background host from leaving.
struct HostHold(Handle);

impl HostHold {
    fn on(host: &Handle) -> Self {
        host.requests.send(HostRequest::Held(true));
        Self(host.clone())
    }
}

impl Drop for HostHold {
    fn drop(&mut self) {
        self.0.requests.send(HostRequest::Held(false));
    }
}

#[derive(Serialize, Deserialize)]
enum FromHost {
    Rejected(String),
    #[serde(rename = "Pulse")]
    HostStatus(HostStatus),
    Delta(LiveDelta),
    Response(HostReply),
    /// The host is ending in good order. A command that it has not answered was not applied.
    Goodbye,
    /// It is ending, since it could not write to this folder.
    DiskFull(PathBuf),
}

#[derive(Clone)]
enum Shutdown {
    InGoodOrder,
    DiskFull(PathBuf),
    Failed,
}

struct HostSocket(Framed<UnixStream, LinesCodec>);

impl HostSocket {
    fn new(stream: UnixStream) -> Self {
        Self(Framed::new(stream, LinesCodec::new_with_max_length(FRAME_BYTES)))
    }

    async fn send(&mut self, frame: &impl Serialize) -> io::Result<()> {
        self.0.send(serde_json::to_string(frame)?).await.map_err(io::Error::other)
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let line =
            self.0.next().await.ok_or_else(|| io::Error::other("it closed the connection"))?;
        Ok(serde_json::from_str(&line.map_err(io::Error::other)?)?)
    }
}

fn bind(dir: &ProjectDir) -> Result<(UnixListener, PathBuf), Error> {
    let folder = runtime_folder();
    make_private(&folder).map_err(at(&folder))?;
    let created = fs::symlink_metadata(&folder).map_err(at(&folder))?;
    if !created.is_dir()
        || created.uid() != rustix::process::geteuid().as_raw()
        || created.mode() & 0o077 != 0
    {
        return Err(at(&folder)(io::Error::other(
            "the folder for sockets must be yours alone, with mode 0700",
        )));
    }
    let path = folder.join(hex(&Sha256::digest(dir.path().as_os_str().as_encoded_bytes())[..10]));
    // The caller holds the project's lock, so a socket of this name is a dead host's.
    let _ = fs::remove_file(&path);
    Ok((UnixListener::bind(&path).map_err(at(&path))?, path))
}

pub(crate) struct Listener {
    files: [PathBuf; 2],
    /// Set when the host has ended.
    shutdown: watch::Sender<Option<Shutdown>>,
    accepting: JoinHandle<()>,
}

impl Listener {
    pub fn open(dir: &ProjectDir, host: Handle) -> Result<Self, Error> {
        let (listener, socket) = bind(dir)?;
        let token = volery_project::random_hex::<32>().map_err(at(&socket))?;
        let (address, project) = (SocketAddress { socket: socket.clone(), token }, dir.clone());
        dir.write(
            ADDRESS,
            &serde_json::to_vec(&address).map_err(|error| at(&socket)(error.into()))?,
        )?;

        let (shutdown, mut ended) = watch::channel(None);
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Ok((stream, _)) = listener.accept() => {
                        connections.spawn(serve_connection(HostSocket::new(stream), address.token.clone(), project.clone(), host.clone(), ended.clone()));
                    }
                    Some(_) = connections.join_next() => {}
                    _ = ended.changed() => break,
                }
            }
            drop(listener);
            let _ = tokio::time::timeout(GOODBYE_TIME, connections.join_all()).await;
        });
        Ok(Self { files: [dir.path().join(ADDRESS), socket], shutdown, accepting })
    }

    pub async fn close(self, outcome: &Result<(), Error>) {
        for file in &self.files {
            let _ = fs::remove_file(file);
        }
        self.shutdown.send_replace(Some(match outcome {
            Ok(()) => Shutdown::InGoodOrder,
            Err(Error::DiskFull(folder)) => Shutdown::DiskFull(folder.clone()),
            Err(_) => Shutdown::Failed,
        }));
        let _ = self.accepting.await;
    }
}

/// The host's side of one connection.
async fn serve_connection(
    mut wire: HostSocket,
    token: String,
    dir: ProjectDir,
    mut host: Handle,
    mut ended: watch::Receiver<Option<Shutdown>>,
) -> io::Result<()> {
    let hello: Hello = tokio::time::timeout(HANDSHAKE_TIME, wire.receive()).await??;
    if !volery_project::is_same_token(&hello.token, &token) {
        host.identity = AgentIdentity::of(&hello.token, &dir);
        if host.identity.is_none() {
            return wire.send(&FromHost::Rejected("it refused the token".into())).await;
        }
    }
    if hello.protocol != PROTOCOL {
        let reason = format!(
            "it is Volery {}, which speaks another protocol; restart it",
            env!("CARGO_PKG_VERSION")
        );
        return wire.send(&FromHost::Rejected(reason)).await;
    }
    let Interest { follow, holds } = hello.interest;
    let _hold = holds.then(|| HostHold::on(&host));
    let mut deltas = Deltas(follow.then(|| host.deltas.subscribe()));
    let mut frame = FromHost::HostStatus(*host.host_status.borrow_and_update());
    loop {
        wire.send(&frame).await?;
        frame = tokio::select! {
            command = wire.receive::<Command>() => match host.ask(command?).await {
                Some(response) => FromHost::Response(response),
                None => break,
            },
            Ok(()) = host.host_status.changed(), if follow => FromHost::HostStatus(*host.host_status.borrow_and_update()),
            Some(delta) = deltas.next() => FromHost::Delta(delta),
            _ = ended.changed() => break,
        };
    }
    let shutdown = ended.wait_for(Option::is_some).await.ok().and_then(|shutdown| shutdown.clone());
    match shutdown {
        Some(Shutdown::InGoodOrder) => {
            let last = *host.host_status.borrow();
            wire.send(&FromHost::HostStatus(last)).await?;
            wire.send(&FromHost::Goodbye).await
        }
        Some(Shutdown::DiskFull(folder)) => wire.send(&FromHost::DiskFull(folder)).await,
        Some(Shutdown::Failed) | None => Ok(()),
    }
}

/// Reaches the project's host, if one is listening. The task ends with the connection.
pub(crate) async fn connect(
    dir: &ProjectDir,
    interest: Interest,
    agents_token: Option<String>,
) -> Result<Option<(Handle, JoinHandle<Result<(), Error>>)>, Error> {
    let Ok(SocketAddress { socket, token }) = dir.read_json(ADDRESS) else { return Ok(None) };
    let Ok(stream) = UnixStream::connect(&socket).await else { return Ok(None) };
    let mut wire = HostSocket::new(stream);
    let own = agents_token.or(AgentToken::for_project(dir)?.map(|own| own.token));
    let own = own.unwrap_or_else(|| token.clone());
    let handshake = async {
        wire.send(&Hello { protocol: PROTOCOL, token: own, interest }).await?;
        wire.receive::<FromHost>().await
    };
    match tokio::time::timeout(HANDSHAKE_TIME, handshake).await {
        Ok(Ok(FromHost::HostStatus(host_status))) => {
            let (queue, requests) = mpsc::unbounded_channel();
            let (handle, status) = Handle::new(host_status, Sink::new(queue));
            Ok(Some((handle.clone(), tokio::spawn(relay(wire, requests, status, handle)))))
        }
        // A new host may have bound the socket and not yet published its token.
        Ok(Ok(FromHost::Rejected(_)))
            if dir.read_json(ADDRESS).is_ok_and(|now: SocketAddress| now.token != token) =>
        {
            Ok(None)
        }
        Ok(Ok(FromHost::Rejected(reason))) => Err(Error::HostLost(reason)),
        Err(_) => Err(Error::HostLost("it does not answer; is it suspended?".into())),
        Ok(_) => Ok(None),
    }
}

/// The client's side of the connection, standing in for the host behind a `Handle`.
async fn relay(
    mut wire: HostSocket,
    mut requests: mpsc::UnboundedReceiver<HostRequest>,
    status: watch::Sender<HostStatus>,
    handle: Handle,
) -> Result<(), Error> {
    let mut waiting: Option<oneshot::Sender<HostReply>> = None;
    loop {
        tokio::select! {
            frame = wire.receive() => match frame.map_err(|error| Error::HostLost(error.to_string()))? {
                FromHost::HostStatus(host_status) => drop(status.send_replace(host_status)),
                FromHost::Delta(delta) => drop(handle.deltas.send(delta)),
                FromHost::Response(response) => {
                    if let Ok(receipt) = &response {
                        status.send_replace(receipt.host_status);
                    }
                    waiting.take().map(|reply| reply.send(response));
                }
                FromHost::Goodbye => return Ok(()),
                FromHost::DiskFull(folder) => return Err(Error::DiskFull(folder)),
                FromHost::Rejected(reason) => return Err(Error::HostLost(reason)),
            },
            request = requests.recv(), if waiting.is_none() => match request {
                Some(HostRequest::Command(command, _, reply)) => {
                    waiting = Some(reply);
                    // If this fails, the next read says why.
                    let _ = wire.send(&command).await;
                }
                Some(HostRequest::GoLive(_, reply)) => drop(reply.send(Ok(()))),
                _ => return Ok(()),
            },
        }
    }
}
