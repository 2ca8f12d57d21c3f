//! Finds a CLI's servers and credentials, and leaves placeholders in all that enters its sandbox.
//!
//! A secret goes only to a server that is found here. So a repository's settings, which are not read,
//! can send no more than a placeholder elsewhere.

mod claude;
mod codex;
mod discovery;
mod vendors;

use std::sync::Arc;

use volery_secrets::Secrets;

pub use self::discovery::CliSetup;
use self::discovery::{Discovery, Found};
use volery_spec::NotReady;

pub(crate) fn discover(cli: CliSetup<'_>, secrets: Arc<Secrets>) -> Result<Found, NotReady> {
    let mut discovery = Discovery { cli, secrets, found: Found::default() };
    match discovery.cli.kind {
        "claude-code" => claude::discover(&mut discovery)?,
        "codex" => codex::discover(&mut discovery)?,
        _ => vendors::discover_own(&mut discovery)?,
    }
    vendors::discover_by_key(&mut discovery)?;
    discovery.remove_other_secrets();
    Ok(discovery.found)
}
