//! Starts a configuration's MCP servers, and says what one with `sandbox: true` may reach.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use volery_mcp::{McpPool, ResolvedServer, ServerSandbox};
use volery_project::Error;
use volery_proxy::{Asker, NetworkRules, SiteGate, Unlisted};
use volery_sandbox::{Denied, FileView, SandboxCommand, Temp, Visible};
use volery_spec::{Backend, NotReady, SiteAccess, StepFailure};

use super::resources::Resources;

impl Resources {
    /// Takes over the servers of `previous` if they are the same.
    pub fn start_servers(&mut self, previous: Option<&Self>) -> Result<(), Error> {
        let is_same = |it: &&Self| it.servers == self.servers && has_same_rights(it, self);
        self.mcp = match previous.filter(is_same) {
            Some(previous) => previous.mcp.clone(),
            None => {
                let servers = self.servers.clone().unwrap_or_default();
                let sign_ins = crate::mcp::sign_ins(self.secrets.clone())?;
                Arc::new(McpPool::start(servers, &sign_ins, |server| sandbox_of(self, server)))
            }
        };
        Ok(())
    }
}

/// The project is read-only, since the guard could not tell a server's changes from the user's own
/// for as long as it runs.
fn sandbox_of(resources: &Resources, server: &ResolvedServer) -> Result<ServerSandbox, NotReady> {
    let Resources { spec, root, project, hidden, .. } = resources;
    let sandbox = resources.sandbox().clone()?.separate();
    if !resources.is_confined() {
        return Err(
            "it has `sandbox: true`, and no sandbox is in use. `volery doctor` says why".into()
        );
    }
    let words = server.settings.command.iter().chain(&server.settings.args);
    let line = shlex::try_join(words.map(String::as_str)).map_err(NotReady::new)?;
    let folder = resources.dir.path().join("mcp").join(&server.name);
    let home = folder.join("home");
    let visible = |path: &Path, alias: Option<&str>, writable| Visible {
        path: path.into(),
        alias: alias.map(Into::into),
        writable,
    };
    let view = FileView {
        visible: vec![
            visible(root, None, false),
            visible(project, Some("/workspace"), false),
            visible(&home, None, true),
        ],
        hidden: hidden.clone(),
        checkout: Some(project.clone()),
        temp: Some(Temp { path: folder.join("tmp"), is_tmp: sandbox.isolation().has_mounts() }),
        ..FileView::default()
    };
    let command = SandboxCommand {
        script: format!("exec {line}"),
        cwd: server.cwd.clone(),
        home,
        env: server.env.clone(),
        view,
        denied: Denied::of(&spec.permissions, project),
        guarded: None,
        network: spec.backend.network.direct(),
        proxy: None,
    };
    let rules = NetworkRules::clone(&*resources.network_rules.clone()?);
    let is_proxied = rules.unlisted == Unlisted::Gated;
    let proxy = is_proxied.then(|| resources.proxies.with_gate(rules, Arc::new(ListsOnly)));
    Ok(ServerSandbox { sandbox, command, proxy: proxy.map(Arc::new) })
}

/// Whether a server that runs under `old` has the rights that `new` would give it.
fn has_same_rights(old: &Resources, new: &Resources) -> bool {
    let rights = |it: &Resources| {
        let backend = Backend { runner: Default::default(), ..it.spec.backend.clone() };
        (backend, it.spec.permissions.deny.clone(), it.hidden.clone(), it.project.clone())
    };
    new.spec.mcp_servers.values().all(|server| !server.sandbox) || rights(old) == rights(new)
}

/// A server is nobody's agent, so nobody is asked for it.
struct ListsOnly;

impl SiteGate for ListsOnly {
    fn decide(&self, _: String, _: Asker) -> BoxFuture<'_, Result<SiteAccess, StepFailure>> {
        Box::pin(async { Err("it is not listed in `backend.network`".into()) })
    }

    fn record(&self, _: String, _: Result<SiteAccess, StepFailure>) {}

    fn downloaded_unlisted(&self, _: String) {}
}
