//! What one sandbox may reach, and who decides on a host that no rule names.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderMap;
use volery_http::Addresses;
use volery_secrets::Secrets;
use volery_spec::{SiteAccess, SitePattern, StepFailure};

use crate::destination::Destination;
use crate::handler::Handler;

/// The first of these fields that fits a host decides.
#[derive(Clone, Default)]
pub struct NetworkRules {
    /// Servers whose every request goes to a handler of the caller's.
    pub intercepted: Vec<(Destination, Arc<dyn Handler>)>,
    pub denied: Vec<SitePattern>,
    /// Those that allow more come first.
    pub listed: Vec<ListedSite>,
    pub unlisted: Unlisted,
    /// No download may hold one of these.
    pub secrets: Arc<Secrets>,
}

/// An entry of `backend.network`. It has no `Debug`, as `headers` holds secrets.
#[derive(Clone)]
pub struct ListedSite {
    pub host: SitePattern,
    pub access: SiteAccess,
    pub headers: HeaderMap,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unlisted {
    #[default]
    Refused,
    /// The [`SiteGate`] decides.
    Gated,
    /// Any public host is open for downloads.
    Download,
    /// Every host is open, private ones too.
    Open,
}

/// Who wants to know whether a host is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    /// A connection, for which a person may be asked.
    Command,
    /// A connection, for which nobody is asked.
    Quiet,
    /// No connection. Its command has ended, and the agent is to hear the person's answer.
    Afterwards,
    /// No connection. A web tool, whose call has passed the gate, wants to know what the site takes.
    WebTool,
}

/// The project's side of a proxy. It knows a host by its [`Destination::site`].
pub trait SiteGate: Send + Sync {
    /// The error is a reason for the agent.
    fn decide(&self, site: String, asker: Asker) -> BoxFuture<'_, Result<SiteAccess, StepFailure>>;

    /// Is told once of each host that the sandbox has reached, and of each reason for a refusal.
    fn record(&self, site: String, outcome: Result<SiteAccess, StepFailure>);

    /// Is told once of each host that was reached only by [`Unlisted::Download`].
    fn downloaded_unlisted(&self, site: String);
}

impl NetworkRules {
    /// What all the entries that fit say together.
    pub fn listing(&self, server: &Destination) -> Option<(SiteAccess, Addresses)> {
        let entries = || self.listed.iter().filter(|entry| server.fits(&entry.host));
        let exact = entries().find(|entry| entry.exact_server().is_some());
        // An entry such as `*` must not widen what a private server takes.
        let entry = exact.or(entries().next())?;
        Some((entry.access, if exact.is_some() { Addresses::Any } else { Addresses::Public }))
    }

    /// The headers for this server, and whether they may be sent only over TLS. An agent must not be
    /// able to have a key sent in the clear by leaving out an `s`.
    pub fn headers_for(&self, server: &Destination) -> Option<(&HeaderMap, bool)> {
        let mut entries = self.listed.iter().filter(|entry| server.fits(&entry.host));
        let entry = entries.find(|entry| !entry.headers.is_empty())?;
        Some((&entry.headers, entry.host.port().is_none_or(|port| port == 443)))
    }

    /// The servers on this machine's loopback that the sandbox finds at the same port of its own.
    pub(crate) fn forwarded(&self) -> impl Iterator<Item = Destination> {
        let intercepted = self.intercepted.iter().map(|(server, _)| server.clone());
        let listed = self.listed.iter().filter_map(ListedSite::exact_server);
        intercepted.chain(listed).filter(Destination::is_localhost)
    }
}

impl ListedSite {
    /// Its server, if it is written as `host:port`.
    fn exact_server(&self) -> Option<Destination> {
        Destination::new(self.host.0.rsplit_once(':')?.0, self.host.port()?)
    }
}
