//! Where a confined CLI's model calls go.

use std::path::Path;
use std::sync::Arc;

use volery_coders::{CliHome, Launch};
use volery_core::RequestId;
use volery_http::Addresses;
use volery_proxy::{Destination, Handler, Upstream};
use volery_spec::AgentId;

use crate::agent::Resources;

type Intercepted = (Destination, Arc<dyn Handler>);

/// Returns the servers that the CLI's proxy takes over, each with its handler.
///
/// It may change the variables and files in `home`, which are written afterwards. A pane that runs
/// already keeps those that it was started with. `launch` still has the user's environment. This
/// runs on a blocking thread, and an error says what the user must do.
pub(super) fn intercept(
    _resources: &Arc<Resources>,
    _turn: &(AgentId, RequestId),
    launch: &Launch,
    home: &mut CliHome,
) -> Result<Vec<Intercepted>, String> {
    let vendor = volery_coders::own_vendor(&launch.kind, launch.model.as_deref());
    let Some(vendor) = vendor else { return Ok(Vec::new()) };
    let config = home.files.get(Path::new(".codex/config.toml"));
    let of_provider = config.into_iter().flat_map(|text| text.lines());
    let of_provider = of_provider.filter_map(|line| line.strip_prefix("base_url = "));
    let of_variable = vendor.url_variables.iter().filter_map(|name| home.env.get(*name));
    let urls = of_provider.map(|url| url.trim_matches('"')).chain(of_variable.map(String::as_str));
    let servers = urls.chain([vendor.url]).filter_map(|url| Destination::of(&url.parse().ok()?));
    let upstream: Arc<dyn Handler> = Arc::new(Upstream(Addresses::Any));
    Ok(servers.map(|server| (server, upstream.clone())).collect())
}
