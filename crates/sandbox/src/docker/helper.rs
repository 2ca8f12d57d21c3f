//! Lets a helper role run in a container, and pass descriptors to and from this process.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use volery_spec::NotReady;

use super::engine::Engine;
use super::executable::ExecutableCopy;
use super::job::quoted;
use crate::helper::HelperName;
use crate::proxy_link::{ProxyLink, SOCKET};

/// Where a container has the socket.
pub(super) const SOCKET_FOLDER: &str = "/dev/.volery-helper";

pub(super) struct HelperChannel {
    executable: ExecutableCopy,
    /// It does not block.
    pub socket: UnixListener,
}

/// The socket's name on this machine. Once the socket is mounted, it needs none.
pub(super) struct SocketFile(TempDir);

impl SocketFile {
    pub fn path(&self) -> PathBuf {
        self.0.path().join(SOCKET)
    }
}

impl HelperChannel {
    /// An error says what the user must do.
    pub async fn open(engine: &Engine, link: &ProxyLink) -> Result<(Self, SocketFile), NotReady> {
        check_engine(engine)?;
        let parent = link.project_folder().to_owned();
        let open = move || {
            let executable = ExecutableCopy::ensure(&parent.join("executable"))?;
            let folder = tempfile::tempdir_in(parent)?;
            let socket = ProxyLink::listen(folder.path())?;
            socket.set_nonblocking(true)?;
            io::Result::Ok((Self { executable, socket }, SocketFile(folder)))
        };
        let opened = tokio::task::spawn_blocking(open).await.map_err(io::Error::other);
        Ok(opened
            .flatten()
            .map_err(|why| format!("a container's way to the proxy failed: {why}"))?)
    }

    /// Each source with its target.
    pub fn mounts(&self, file: &SocketFile) -> [(PathBuf, PathBuf); 2] {
        [
            (self.executable.folder.clone(), ExecutableCopy::MOUNT.into()),
            (file.path(), Path::new(SOCKET_FOLDER).join(SOCKET)),
        ]
    }

    /// The shell words that start the role in the container.
    pub fn line(&self, role: HelperName) -> io::Result<String> {
        let words = self.executable.words().into_iter().chain(role.args()?.map(String::from));
        Ok(words.map(|word| quoted(&word)).collect::<Vec<_>>().join(" "))
    }
}

/// A socket can be passed on only within one kernel. An error says what the user must do.
pub(super) fn check_engine(engine: &Engine) -> Result<(), NotReady> {
    let own = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok();
    match own
        .is_some_and(|own| engine.info.kernel_version.as_ref().is_none_or(|it| it == own.trim()))
    {
        true => Ok(()),
        false => {
            Err(unreachable_proxy("its engine runs in a virtual machine, or on another one").into())
        }
    }
}

pub(super) fn unreachable_proxy(why: &str) -> String {
    format!(
        "a container cannot reach Volery's proxy, because {why}. Use an engine that runs on this \
         machine's own Linux, or `backend.kind: local`. Otherwise `backend.network` must be `on`, or \
         `off` with no `backend.setup`, and a coding CLI needs `adapters.<kind>.sandbox: false`"
    )
}
