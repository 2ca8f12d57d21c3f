//! The proxy's socket: one request a connection, in JSON lines.
//!
//! A proxy may be an older version than the process that speaks to it, so requests are only ever
//! added.

use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

#[derive(Serialize, Deserialize)]
pub(crate) enum PaneRequest<P = volery_sandbox::Program> {
    /// The first request, sent once. It is answered by a `Result<(), NotReady>`.
    Start { program: P, folder: PathBuf },
    /// Answered by a `PaneEvent` now and at every change.
    Watch,
    /// Answered by a `Result<(), SendError>`.
    Say(String),
    /// Answered by a `String` of that many lines.
    Screen(usize),
}

pub(crate) struct JsonLines(Lines<BufReader<UnixStream>>);

impl JsonLines {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream).lines())
    }

    pub async fn connect(socket: &Path) -> io::Result<Self> {
        Ok(Self::new(UnixStream::connect(socket).await?))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.get_mut().write_all(line.as_bytes()).await
    }

    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let line = self.0.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(serde_json::from_str(&line)?)
    }
}
