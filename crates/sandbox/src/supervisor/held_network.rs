//! A network namespace that several bubblewrap sandboxes join, each with its own mounts and processes.
//!
//! A helper process holds it, and serves the proxy's ports there in place of the supervisors. So no
//! command's end takes the proxy from the others. Like a supervisor, it ends when its socket closes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use volery_spec::text::one_line;

use super::watch::wait_for;
use crate::helper::HelperName;
use crate::os;
use crate::proxy_link::{ProxyLink, ProxyPorts};

pub(crate) const HOLDER: HelperName = HelperName("network");

const START_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct HeldNetwork {
    /// The user namespace that owns the network, and the network. A process joins them in this order.
    pub namespaces: [File; 2],
    _holder: UnixStream,
}

impl HeldNetwork {
    /// `bubblewrap` makes the namespaces, as it may be the only program that is allowed to. Blocks.
    pub fn start(bubblewrap: &Path, link: &Option<ProxyLink>) -> io::Result<Self> {
        let (mut holder, far_end) = UnixStream::pair()?;
        let (stderr, stderr_writer) = io::pipe()?;
        tokio::process::Command::new(bubblewrap)
            .args(["--unshare-user", "--unshare-net", "--dev-bind", "/", "/"])
            .args(["--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE"])
            .args(["--", "/proc/self/fd/0"])
            .args(HOLDER.args()?)
            .arg(serde_json::to_string(link)?)
            .env_clear()
            .current_dir("/")
            .stdin(File::open(os::running_executable()?)?)
            .stdout(OwnedFd::from(far_end))
            .stderr(stderr_writer)
            .process_group(0)
            .spawn()?;
        holder.set_read_timeout(Some(START_PATIENCE))?;
        let mut pid = [0; 4];
        if let Err(error) = holder.read_exact(&mut pid) {
            let mut printed = String::new();
            if error.kind() == io::ErrorKind::UnexpectedEof {
                let _ = stderr.take(4096).read_to_string(&mut printed);
            }
            let why = one_line(&printed, 500);
            return Err(io::Error::other(format!("its loopback could not be made. {why}")));
        }
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", u32::from_ne_bytes(pid)));
        Ok(Self { namespaces: [open("user")?, open("net")?], _holder: holder })
    }
}

pub(crate) fn run_holder(arguments: &[OsString]) -> i32 {
    let held = hold(arguments).inspect_err(|error| drop(writeln!(io::stderr(), "{error}")));
    i32::from(held.is_err())
}

fn hold(arguments: &[OsString]) -> io::Result<()> {
    let link = arguments.first().ok_or(io::ErrorKind::InvalidInput)?;
    let link: Option<ProxyLink> = serde_json::from_slice(link.as_encoded_bytes())?;
    let ports = link.as_ref().map(ProxyPorts::open).transpose()?;
    let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    socket.write_all(&std::process::id().to_ne_bytes())?;
    while wait_for([Some(socket.as_fd())], ports.as_ref(), None)? == [false] {}
    Ok(())
}
