//! Starts a command with its rights taken away between `fork` and `exec`.
//!
//! The supervisor stays outside the command's Landlock domain and seccomp filter. That is what
//! keeps the command from signalling or tracing it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use landlock::{RulesetCreated, RulesetStatus};
use rustix::thread::{CapabilitySet, CapabilitySets};
use volery_spec::Network;

use super::holes::Holes;
use super::loopback::Loopback;
use super::own_servers::OwnServers;
use super::rules::{self, ABI_SCOPES};
use super::{broker, seccomp::Filter};
use crate::descriptors;
use crate::job::{Confinement, Job, SHARED_SCRATCH};
use crate::layout::Access;

/// `scratch` is the call's own folder, and `servers` a table for [`OwnServers`]. The caller must have no
/// other thread.
pub(crate) fn spawn_confined(
    mut command: Command,
    job: &Job,
    scratch: Option<&Path>,
    servers: Option<OwnedFd>,
) -> io::Result<Child> {
    match &job.confinement {
        Confinement::None => command.spawn(),
        Confinement::Namespaces { network, .. } => {
            // Abstract sockets belong to the network namespace, so sharing it shares them.
            let shared = *network == Network::On;
            let scoped = shared && rules::landlock_abi() >= ABI_SCOPES;
            let ruleset = scoped.then(rules::abstract_sockets_only).transpose()?;
            spawn(command, ruleset, Filter::for_namespaces(scoped || !shared), None)
        }
        Confinement::Landlock { network, abi, layout } => {
            // Here too, since the broker acts for the command and must have no more rights.
            drop_capabilities()?;
            let mut layout = layout.clone();
            let scratch = scratch.ok_or(io::ErrorKind::NotFound)?;
            layout.add(scratch.join(SHARED_SCRATCH), Access::Write);
            let holes = Holes::of(&layout, scratch)?;
            let ruleset = rules::for_layout(&layout, holes.as_ref(), *network, *abi)?;
            let loopback = Loopback::new(job.proxy.clone(), OwnServers::new(servers)?, *abi);
            let (near, far) = UnixStream::pair()?;
            let filter = Filter::for_landlock(*network, *abi, holes.is_some());
            let mut child = spawn(command, Some(ruleset), filter, Some(far))?;
            let serving = receive_listener(&near).and_then(|listener| {
                let serve = move || broker::serve(&listener.into(), &layout, holes, loopback);
                std::thread::Builder::new().spawn(serve)
            });
            serving.inspect_err(|_| drop(child.kill()))?;
            Ok(child)
        }
    }
}

/// With `to_broker`, the filter's listener is sent there.
#[expect(unsafe_code)]
fn spawn(
    mut command: Command,
    mut ruleset: Option<RulesetCreated>,
    filter: Filter,
    to_broker: Option<UnixStream>,
) -> io::Result<Child> {
    let restrict = move || {
        rustix::thread::set_no_new_privs(true)?;
        if let Some(ruleset) = ruleset.take() {
            let status = ruleset.restrict_self().map_err(io::Error::other)?;
            if status.ruleset == RulesetStatus::NotEnforced {
                return Err(rustix::io::Errno::NOSYS.into());
            }
        }
        match &to_broker {
            Some(socket) => {
                descriptors::send(socket, &[0], &[filter.install_with_listener()?.as_fd()])
            }
            None => filter.install(),
        }
    };
    // SAFETY: the supervisor has one thread, so the child inherits no held lock and may allocate.
    unsafe { command.pre_exec(restrict) }.spawn()
}

pub(super) fn drop_capabilities() -> io::Result<()> {
    // Only root can empty the bounding set. Under `no_new_privs` it grants nothing anyway.
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if rustix::thread::remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

fn receive_listener(socket: &UnixStream) -> io::Result<OwnedFd> {
    let fd = descriptors::receive(socket, &mut [0])?.pop();
    fd.ok_or_else(|| io::Error::other("the command sent no seccomp listener"))
}
