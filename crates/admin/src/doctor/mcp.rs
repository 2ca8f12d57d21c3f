//! Tries each MCP server that has a `url`. A server with a `command` is not started.

use futures_util::future::join_all;
use volery_config::Loaded;
use volery_mcp::ServerFault;
use volery_project::trust;

use super::{Finding, State};

pub(super) async fn remote_servers(loaded: &Loaded) -> Vec<Finding> {
    let is_trusted = |name: &str| trust::check_mcp_server(loaded, name).is_ok();
    let servers = loaded.spec.mcp_servers.iter();
    let remote = servers.filter(|(name, server)| server.url.is_some() && is_trusted(name));
    join_all(remote.map(|(name, _)| finding(loaded, name))).await
}

async fn finding(loaded: &Loaded, name: &str) -> Finding {
    let found = |detail: &str| Finding::ok("mcp", name, detail);
    match volery_runtime::mcp::try_remote(&loaded.spec, &loaded.root, name).await {
        Ok(1) => found("answers, with 1 tool"),
        Ok(count) => found(&format!("answers, with {count} tools")),
        // A run goes on without the server, so none of these is a fault.
        Err(fault) => {
            let detail = match fault {
                ServerFault::Down(_) => "is down",
                ServerFault::NeedsSignIn(_) => "needs sign-in",
                ServerFault::Omits(_) => "has tools that are left out",
            };
            found(detail).with_remedy(State::Warning, fault.reason())
        }
    }
}
