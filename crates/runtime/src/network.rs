//! Gives each sandbox its proxy, with the configuration's rules.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use volery_project::ProjectDir;
use volery_project::resolver::Resolver;
use volery_proxy::{AgentProxy, Asker, ListedSite, NetworkRules, ProjectProxy, SiteGate, Unlisted};
use volery_spec::{
    AgentId, Network, NetworkSetting, NotReady, SiteAccess, SiteEntry, Spec, StepFailure,
};
use volery_tools::Secrets;

use crate::sink::Sink;

/// What a proxy asks of the host, or tells it.
pub(crate) enum ProxyMessage {
    Decide {
        agent: AgentId,
        site: String,
        asker: Asker,
        reply: oneshot::Sender<Result<SiteAccess, StepFailure>>,
    },
    Record {
        agent: AgentId,
        site: String,
        outcome: Result<SiteAccess, StepFailure>,
    },
    SetupDownloaded(String),
}

/// The proxies of one project, under any configuration.
#[derive(Clone)]
pub(crate) struct Proxies {
    project: Arc<ProjectProxy>,
    messages: Sink<ProxyMessage>,
}

impl Proxies {
    pub fn new(dir: &ProjectDir, messages: Sink<ProxyMessage>) -> Self {
        Self { project: Arc::new(ProjectProxy::new(dir.proxy_folder())), messages }
    }

    pub fn with_gate(&self, rules: NetworkRules, gate: Arc<dyn SiteGate>) -> AgentProxy {
        AgentProxy::new(self.project.clone(), rules, gate)
    }

    pub fn for_agent(&self, agent: &AgentId, rules: NetworkRules) -> AgentProxy {
        self.with_gate(rules, self.gate(agent, false))
    }

    /// With `remembers`, each site that it downloads from stays open for downloads.
    pub fn for_setup(&self, agent: &AgentId, rules: NetworkRules, remembers: bool) -> AgentProxy {
        self.with_gate(rules, self.gate(agent, remembers))
    }

    pub fn gate(&self, agent: &AgentId, remembers: bool) -> Arc<dyn SiteGate> {
        Arc::new(AgentGate { agent: agent.clone(), remembers, messages: self.messages.clone() })
    }
}

pub(crate) fn rules(
    spec: &Spec,
    resolver: &mut Resolver,
    secrets: Arc<Secrets>,
) -> Result<NetworkRules, NotReady> {
    let mut listed = |(access, entry): (SiteAccess, &SiteEntry)| {
        let host = entry.host().clone();
        let failed = |why: NotReady| {
            why.about(format_args!("the headers of {} in `backend.network`", host.0))
        };
        let pairs = resolver.site_headers(entry)?;
        let headers = volery_http::with_headers(Default::default(), &pairs);
        Ok(ListedSite { headers: headers.map_err(|why| failed(NotReady::new(why)))?, host, access })
    };
    Ok(NetworkRules {
        intercepted: Vec::new(),
        denied: spec.permissions.denied_sites().cloned().collect(),
        listed: spec.backend.network.listed().map(&mut listed).collect::<Result<_, NotReady>>()?,
        unlisted: match spec.backend.network {
            NetworkSetting::Switch(Network::Off) => Unlisted::Refused,
            NetworkSetting::Switch(Network::On) => Unlisted::Open,
            NetworkSetting::Lists(_) => Unlisted::Gated,
        },
        secrets,
    })
}

struct AgentGate {
    agent: AgentId,
    remembers: bool,
    messages: Sink<ProxyMessage>,
}

impl SiteGate for AgentGate {
    fn decide(&self, site: String, asker: Asker) -> BoxFuture<'_, Result<SiteAccess, StepFailure>> {
        let (reply, answer) = oneshot::channel();
        self.messages.send(ProxyMessage::Decide { agent: self.agent.clone(), site, asker, reply });
        Box::pin(async { answer.await.unwrap_or_else(|_| Err("Volery is stopping".into())) })
    }

    fn record(&self, site: String, outcome: Result<SiteAccess, StepFailure>) {
        self.messages.send(ProxyMessage::Record { agent: self.agent.clone(), site, outcome });
    }

    fn downloaded_unlisted(&self, site: String) {
        if self.remembers {
            self.messages.send(ProxyMessage::SetupDownloaded(site));
        }
    }
}
