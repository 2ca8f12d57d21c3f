//! Where and what to serve. Flags come first, then variables, `server/config.yaml` and
//! `observability`.

use std::path::PathBuf;

use volery_config::risks::{self, RiskKind};
use volery_project::{View, trust};
use volery_spec::{Observability, Spec};

use super::ServeArgs;
use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

pub(super) struct ServeSettings {
    /// The host and the port. `None` if HTTP is turned off.
    pub address: Option<(String, u16)>,
    pub has_pages: bool,
    pub static_dir: Option<PathBuf>,
}

impl ServeSettings {
    /// Reads the settings of the working directory's project, or of the one that `--project` names.
    pub fn find(context: &Context, args: &ServeArgs) -> Result<Self, Failure> {
        let registered = match &context.name {
            Some(name) => Some(context.home()?.named(name)?),
            None => context.default_project().ok().flatten(),
        };
        let origin = registered.as_ref().and_then(|dir| dir.origin().ok());
        let root = origin.map_or_else(|| volery_config::find_root(&context.cwd), |it| it.root);
        let env = volery_config::variable;
        let serving = volery_config::serving(&root, &env)?;

        let mut risks = risks::of_server(&root, &env);

        let pinned = registered.and_then(|dir| View::open(&dir).ok()?.project().ok());
        let loaded = context.source(None).ok().map(|it| volery_config::load_or_default(&it, &env));
        let of = |spec: &Spec| spec.observability.clone();
        let as_pinned = || pinned.as_ref().map(|it| of(it.spec())).unwrap_or_default();
        let Observability { http, webui } = match loaded {
            // An agent may have written the files, and must not open the server to the network.
            _ if pinned.as_ref().is_some_and(|it| it.is_config_suspect()) => as_pinned(),
            Some(Ok(loaded)) => {
                risks.extend(
                    loaded.risks.into_iter().filter(|it| it.effect == RiskKind::OpensServer),
                );
                of(&loaded.spec)
            }
            Some(Err(errors)) => {
                note(format_args!("{errors}\nServing without the settings in these files."));
                as_pinned()
            }
            None => as_pinned(),
        };

        trust::check_settings(&root, &risks)?;

        if serving.port.is_some() && serving.host.is_none() && args.host.is_none() {
            note(format_args!(
                "The listen address names no host, so the server listens on {}. Write 0.0.0.0 for every interface.",
                http.host
            ));
        }
        let is_on = http.enabled || args.host.is_some() || args.port.is_some();
        let host = args.host.clone().or(serving.host).unwrap_or(http.host);
        let port = args.port.or(serving.port).unwrap_or(http.port);
        Ok(Self {
            address: is_on.then(|| (host.trim_matches(['[', ']']).into(), port)),
            has_pages: is_on && webui.enabled,
            static_dir: serving.static_dir.filter(|_| is_on && webui.enabled),
        })
    }
}
