//! `volery hosts`: the network hosts that every agent may reach.

use volery_core::SiteOp;
use volery_project::{Command, SiteView, View};
use volery_spec::SiteAccess;

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

#[derive(Debug, clap::Subcommand)]
pub enum SitesVerb {
    /// List the hosts that are configured or remembered [default]
    List,
    /// Forget a host that you allowed for the project, or that the setup used
    Forget {
        /// The host, as the list shows it
        host: String,
    },
}

pub async fn command(context: &Context, verb: Option<SitesVerb>) -> Result<(), Failure> {
    let dir = context.project()?;
    if let Some(SitesVerb::Forget { host }) = verb {
        let forget = Command::Site(SiteOp::Forget { site: host.clone() });
        volery_runtime::for_user(&dir).commit(forget).await?;
        let receipt = serde_json::json!({"project": dir.name(), "forgotten": host});
        return Ok(context.output.one(&receipt, |_| {
            format!("Forgot {host}. The next command that wants it will need your approval.")
        })?);
    }
    let sites = View::open(&dir)?.sites()?;
    if sites.is_empty() && !context.output.json {
        note("No host is configured or remembered.");
    }
    Ok(context.output.list(&sites, line)?)
}

fn line(SiteView { host, access, is_configured }: &SiteView) -> String {
    let (access, source) = match access {
        SiteAccess::Download => ("downloads", "used by the setup"),
        SiteAccess::Allow => ("anything", "allowed by you"),
    };
    format!("{host}: {access} ({})", if *is_configured { "configured" } else { source })
}
