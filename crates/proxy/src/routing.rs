//! Decides where each connection of one sandbox goes, and remembers what the agent should hear.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use volery_http::{Addresses, OutboundError};
use volery_spec::{SiteAccess, StepFailure};

use crate::cache::Cached;
use crate::destination::Destination;
use crate::download::DownloadOnly;
use crate::handler::{AddHeaders, Handler, ProxyError, Upstream};
use crate::project::ProjectProxy;
use crate::rules::{Asker, NetworkRules, SiteGate, Unlisted};

/// The port on a sandbox's loopback that is kept for Volery's own tools. It counts as no host.
pub const TOOL_SERVER_PORT: u16 = 61081;

/// A command that tries host after host must fill neither the journal nor a tool's result.
const MOST_REFUSALS: usize = 64;
const MOST_NOTES: usize = 8;

pub(crate) struct Router {
    pub project: Arc<ProjectProxy>,
    pub rules: NetworkRules,
    gate: Arc<dyn SiteGate>,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    reached: HashSet<String>,
    refused: HashSet<(String, String)>,
    /// The sites that the gate was asked about, and has not answered for.
    undecided: BTreeSet<String>,
    notes: Vec<String>,
    /// See [`crate::AgentProxy::allow_download`].
    fetchable: HashSet<Destination>,
}

/// How a connection goes on.
pub(crate) struct ConnectionRoute {
    pub server: Destination,
    pub access: SiteAccess,
    /// Set if the proxy need not read the connection.
    pub tunnel: Option<Addresses>,
    pub handler: Arc<dyn Handler>,
}

impl Router {
    pub fn new(project: Arc<ProjectProxy>, rules: NetworkRules, gate: Arc<dyn SiteGate>) -> Self {
        Self { project, rules, gate, traffic: Mutex::default() }
    }

    /// No name is looked up before it has passed, since a look-up can itself carry data out.
    pub async fn route(
        &self,
        server: Destination,
        asker: Asker,
    ) -> Result<ConnectionRoute, ProxyError> {
        let Self { rules, project, .. } = self;
        if let Some((_, handler)) = rules.intercepted.iter().find(|(own, _)| *own == server) {
            let handler = handler.clone();
            return Ok(ConnectionRoute {
                server,
                access: SiteAccess::Allow,
                tunnel: None,
                handler,
            });
        }
        let (access, addresses) = self.admit(&server, asker).await?;
        let mut handler: Arc<dyn Handler> = Arc::new(Upstream(addresses));
        let headers = rules.headers_for(&server);
        if let Some((headers, needs_tls)) = headers {
            handler = Arc::new(AddHeaders { headers: headers.clone(), needs_tls, next: handler });
        }
        if access == SiteAccess::Download {
            let cached = Cached { cache: project.cache.clone(), next: handler };
            handler = Arc::new(DownloadOnly {
                secrets: rules.secrets.clone(),
                replaced: headers.iter().flat_map(|(it, _)| it.keys()).cloned().collect(),
                next: Arc::new(cached),
            });
        }
        let tunnel = (access == SiteAccess::Allow && headers.is_none()).then_some(addresses);
        Ok(ConnectionRoute { server, access, tunnel, handler })
    }

    async fn admit(
        &self,
        server: &Destination,
        asker: Asker,
    ) -> Result<(SiteAccess, Addresses), ProxyError> {
        let refused = |why: &str| Err(ProxyError::Refused(why.into()));
        if self.rules.denied.iter().any(|pattern| server.fits(pattern)) {
            return refused("it is denied by this project's policy");
        }
        if let Some(listing) = self.rules.listing(server) {
            return Ok(listing);
        }
        let is_fetchable = self.traffic().fetchable.contains(server);
        let access = match self.rules.unlisted {
            Unlisted::Open => return Ok((SiteAccess::Allow, Addresses::Any)),
            Unlisted::Refused if is_fetchable => SiteAccess::Download,
            Unlisted::Gated if is_fetchable && asker == Asker::Quiet => SiteAccess::Download,
            Unlisted::Refused => return refused("this project's commands have no network"),
            _ if volery_http::is_plainly_private(server.url()) => {
                return Err(OutboundError::NotPublic.into());
            }
            Unlisted::Download => SiteAccess::Download,
            Unlisted::Gated => self.decide(server.site(), asker).await?,
        };
        Ok((access, Addresses::Public))
    }

    async fn decide(&self, site: String, asker: Asker) -> Result<SiteAccess, ProxyError> {
        self.traffic().undecided.extend((asker == Asker::Command).then(|| site.clone()));
        let decided = self.gate.decide(site.clone(), asker).await;
        if asker != Asker::Quiet {
            self.traffic().undecided.remove(&site);
        }
        decided.map_err(|why| ProxyError::Refused(why.into()))
    }

    pub fn allow_download(&self, server: Destination) {
        self.traffic().fetchable.insert(server);
    }

    pub fn note_reached(&self, route: &ConnectionRoute) {
        if route.server.is_localhost() && route.server.port() == TOOL_SERVER_PORT {
            return;
        }
        let site = route.server.site();
        if self.traffic().reached.insert(site.clone()) {
            self.gate.record(site.clone(), Ok(route.access));
            let Self { rules, .. } = self;
            if rules.unlisted == Unlisted::Download && rules.listing(&route.server).is_none() {
                self.gate.downloaded_unlisted(site);
            }
        }
    }

    pub fn note_failure(&self, site: String, error: &ProxyError) {
        self.note(describe(&site, error));
        let mut traffic = self.traffic();
        if let ProxyError::Refused(why) = error
            && traffic.refused.len() < MOST_REFUSALS
            && traffic.refused.insert((site.clone(), why.clone()))
        {
            self.gate.record(site, Err(why.clone().into()));
        }
    }

    fn note(&self, note: String) {
        let notes = &mut self.traffic().notes;
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// See [`crate::AgentProxy::take_notes`].
    pub async fn take_notes(&self) -> Vec<String> {
        let undecided = self.traffic().undecided.clone();
        let answers = undecided.iter().map(|site| self.decide(site.clone(), Asker::Afterwards));
        let answers = futures_util::future::join_all(answers).await;
        for (site, answer) in undecided.into_iter().zip(answers) {
            match answer {
                Ok(access) => self.note(describe_answer(&site, &Ok(access))),
                Err(error) => self.note_failure(site, &error),
            }
        }
        std::mem::take(&mut self.traffic().notes)
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells an agent how a [`SiteGate`] has decided, when its command did not wait for that.
pub fn describe_answer(site: &str, answer: &Result<SiteAccess, StepFailure>) -> String {
    match answer {
        Ok(_) => format!(
            "The user has now allowed {site}. If the command failed for lack of it, run it again."
        ),
        Err(why) => describe(site, &ProxyError::Refused(why.to_string())),
    }
}

pub(crate) fn describe(site: &str, error: &ProxyError) -> String {
    let verb = match error {
        ProxyError::Refused(_) => "refused a request to",
        ProxyError::Unreachable(_) => "could not reach",
    };
    format!("Volery's proxy {verb} {site}: {}.", error.to_string().trim_end_matches('.'))
}
