//! Where a confined CLI's model calls go.

use std::sync::Arc;

use volery_coders::{CliHome, Launch};
use volery_gateway::{CliSetup, Gateway, GatewayContext, WebAccess};
use volery_proxy::{Destination, Handler};
use volery_spec::{Network, NetworkSetting, NotReady, Spec};

use super::TurnEvent;
use crate::agent::Resources;

type Interception = (Destination, Arc<dyn Handler>);

/// Returns the servers that the CLI's proxy takes over, each with its handler.
///
/// It leaves placeholders in `home`, which is written afterwards, and in the arguments of `launch`,
/// which still has the user's environment. It blocks, and an error says what the user must do.
pub(super) fn intercept(
    resources: &Resources,
    launch: &mut Launch,
    home: &mut CliHome,
    emit: impl Fn(TurnEvent) + Clone + Send + Sync + 'static,
) -> Result<Vec<Interception>, NotReady> {
    let cli = CliSetup {
        kind: launch.kind.as_str(),
        vendor: volery_coders::own_vendor(&launch.kind, launch.model.as_deref()),
        args: &mut launch.adapter.args,
        env: &mut home.env,
        written: launch.adapter.env.keys().map(String::as_str).collect(),
        files: &mut home.files,
        user_folder: &home.user_folder,
        user_env: &launch.env,
        workspaces: vec![&launch.cwd, &resources.project],
    };
    let (presets, to_host) = (resources.spec.backend.runner.models.presets.values(), emit.clone());
    let context = GatewayContext {
        secrets: resources.secrets.clone(),
        budget: Arc::new(move |message| to_host(TurnEvent::Budget(message))),
        prices: presets.filter_map(|it| Some((it.api_id().into(), it.price?))).collect(),
        web: web_access(&resources.spec),
    };
    let Gateway { handlers, meters_all, advice } = Gateway::set_up(cli, context)?;
    // A pane does not fail. It waits for a sign-in.
    home.notices.extend(advice.clone().filter(|_| launch.in_pane));
    emit(TurnEvent::Gateway { meters_all, advice });
    Ok(handlers)
}

fn web_access(spec: &Spec) -> WebAccess {
    let denies_sites = spec.permissions.denied_sites().next().is_some();
    match spec.backend.network {
        NetworkSetting::Switch(Network::Off) => WebAccess::None,
        NetworkSetting::Switch(Network::On) if !denies_sites => WebAccess::Open,
        _ => WebAccess::Search,
    }
}
