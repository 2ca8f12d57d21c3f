//! Gives each sandbox its proxy, with the configuration's rules.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use volery_project::ProjectDir;
use volery_project::resolver::Resolver;
use volery_proxy::{AgentProxy, HostGate, ListedHost, NetworkRules, ProjectProxy, Unlisted};
use volery_spec::{AgentId, HostAccess, HostEntry, Network, NetworkSetting, Spec};

use crate::sink::Sink;

/// What a proxy asks of the host, or tells it.
pub(crate) struct ProxyMessage {
    pub agent: AgentId,
    pub site: String,
    pub kind: ProxyMessageKind,
}

pub(crate) enum ProxyMessageKind {
    Decide { may_ask: bool, reply: oneshot::Sender<Result<HostAccess, String>> },
    Record(Result<HostAccess, String>),
}

/// The proxies of one project, under any configuration.
#[derive(Clone)]
pub(crate) struct Proxies {
    project: Arc<ProjectProxy>,
    messages: Sink<ProxyMessage>,
}

impl Proxies {
    pub fn new(dir: &ProjectDir, messages: Sink<ProxyMessage>) -> Self {
        Self { project: Arc::new(ProjectProxy::new(dir.path().join("proxy"))), messages }
    }

    pub fn for_agent(&self, agent: &AgentId, rules: NetworkRules) -> AgentProxy {
        let gate = AgentGate { agent: agent.clone(), messages: self.messages.clone() };
        AgentProxy::new(self.project.clone(), rules, Arc::new(gate))
    }
}

/// The error says what the user must do.
pub(crate) fn rules(spec: &Spec, resolver: &mut Resolver) -> Result<NetworkRules, String> {
    let mut listed = |(access, entry): (HostAccess, &HostEntry)| {
        let host = entry.host().clone();
        let failed = |why: String| format!("the headers of {} in `backend.network`: {why}", host.0);
        let pairs = resolver.expand(entry.headers()).map_err(failed)?;
        let headers = volery_http::with_headers(Default::default(), &pairs);
        Ok(ListedHost { headers: headers.map_err(|why| failed(why.to_string()))?, host, access })
    };
    Ok(NetworkRules {
        intercepted: Vec::new(),
        denied: spec.permissions.denied_hosts().cloned().collect(),
        listed: spec.backend.network.listed().map(&mut listed).collect::<Result<_, String>>()?,
        unlisted: match spec.backend.network {
            NetworkSetting::Switch(Network::Off) => Unlisted::Refused,
            NetworkSetting::Switch(Network::On) => Unlisted::Open,
            NetworkSetting::Lists(_) => Unlisted::Gated,
        },
    })
}

struct AgentGate {
    agent: AgentId,
    messages: Sink<ProxyMessage>,
}

impl AgentGate {
    fn send(&self, site: String, kind: ProxyMessageKind) {
        self.messages.send(ProxyMessage { agent: self.agent.clone(), site, kind });
    }
}

impl HostGate for AgentGate {
    fn decide(&self, site: String, may_ask: bool) -> BoxFuture<'_, Result<HostAccess, String>> {
        let (reply, answer) = oneshot::channel();
        self.send(site, ProxyMessageKind::Decide { may_ask, reply });
        Box::pin(async { answer.await.unwrap_or_else(|_| Err("nobody has allowed it".into())) })
    }

    fn record(&self, site: String, outcome: Result<HostAccess, String>) {
        self.send(site, ProxyMessageKind::Record(outcome));
    }
}
