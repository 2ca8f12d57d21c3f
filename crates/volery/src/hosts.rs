//! `volery hosts`: the network hosts that every agent may reach.

use volery_core::SiteOp;
use volery_project::{Command, HostView, View};
use volery_spec::HostAccess;

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

#[derive(Debug, clap::Subcommand)]
pub enum HostsVerb {
    /// List the hosts that are configured or remembered [default]
    List,
    /// Forget a host that you allowed for the project, or that the setup used
    Forget {
        /// The host, as the list shows it
        host: String,
    },
}

pub async fn command(context: &Context, verb: Option<HostsVerb>) -> Result<(), Failure> {
    let dir = context.project()?;
    if let Some(HostsVerb::Forget { host }) = verb {
        let forget = Command::Site(SiteOp::Forget { site: host.clone() });
        volery_runtime::for_user(&dir).commit(forget).await?;
        let receipt = serde_json::json!({"project": dir.name(), "forgotten": host});
        return Ok(context.output.one(&receipt, |_| {
            format!("Forgot {host}. The next command that wants it will need your approval.")
        })?);
    }
    let hosts = View::open(&dir)?.hosts()?;
    if hosts.is_empty() && !context.output.json {
        note("No host is configured or remembered.");
    }
    Ok(context.output.list(&hosts, line)?)
}

fn line(HostView { host, access, is_configured }: &HostView) -> String {
    let (access, source) = match access {
        HostAccess::Download => ("downloads", "used by the setup"),
        HostAccess::Allow => ("anything", "allowed by you"),
    };
    format!("{host}: {access} ({})", if *is_configured { "configured" } else { source })
}
