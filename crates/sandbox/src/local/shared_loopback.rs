//! The loopback that a sandbox's commands share while one of them runs in the background.

use std::fs::File;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use parking_lot::Mutex;

use crate::proxy_link::ProxyLink;
use crate::supervisor::HeldNetwork;

/// It lasts as long as a command that uses it.
pub(super) enum SharedLoopback {
    /// Under bubblewrap.
    Namespace(HeldNetwork),
    /// Under Landlock, where brokers note in this file which servers are the commands' own.
    Servers(File),
}

/// Finds the loopback that is in use, if one is. Clones share it.
#[derive(Clone, Default)]
pub(super) struct LoopbackSlot(Arc<Mutex<(Option<ProxyLink>, Weak<SharedLoopback>)>>);

impl LoopbackSlot {
    /// A loopback leads to one proxy, so a command with another link does not get it.
    pub fn current(&self, link: &Option<ProxyLink>) -> Option<Arc<SharedLoopback>> {
        let (its_link, loopback) = &*self.0.lock();
        loopback.upgrade().filter(|_| its_link == link)
    }

    pub fn current_or(
        &self,
        link: &Option<ProxyLink>,
        make: impl FnOnce() -> io::Result<SharedLoopback>,
    ) -> io::Result<Arc<SharedLoopback>> {
        let mut slot = self.0.lock();
        if let Some(loopback) = slot.1.upgrade().filter(|_| slot.0 == *link) {
            return Ok(loopback);
        }
        let loopback = Arc::new(make()?);
        *slot = (link.clone(), Arc::downgrade(&loopback));
        Ok(loopback)
    }
}

impl fmt::Debug for LoopbackSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a loopback")
    }
}
