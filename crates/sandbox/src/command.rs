//! What a sandbox is asked to run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use volery_spec::Network;

use crate::denied::Denied;
use crate::guard::Guarded;
use crate::layout::FileView;
use crate::proxy_link::ProxyLink;

/// One shell command and its rights. It has no `Debug`, as `env` may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxCommand {
    /// Run by bash, or by sh where there is no bash.
    pub script: String,
    /// A visible folder, by its path on this machine or by an alias.
    pub cwd: PathBuf,
    /// The command's `HOME`. It should be visible and writable.
    pub home: PathBuf,
    /// Added to the sandbox's own variables. Only the command sees them.
    pub env: Vec<(String, String)>,
    pub view: FileView,
    pub denied: Denied,
    /// The folders in which forbidden changes are undone after the command.
    pub guarded: Option<Guarded>,
    pub network: Network,
    /// Its way out while `network` is off.
    pub proxy: Option<ProxyLink>,
}
