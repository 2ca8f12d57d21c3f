//! One server's settings, as this machine needs them.

use std::fmt;
use std::path::PathBuf;

use volery_spec::McpServer;

/// A server's settings, with the placeholders of `env` and `headers` filled in.
#[derive(Clone, PartialEq)]
pub struct ResolvedServer {
    pub name: String,
    pub settings: McpServer,
    pub env: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl ResolvedServer {
    /// An `Authorization` header in the settings takes the place of a sign-in.
    pub(crate) fn has_own_credentials(&self) -> bool {
        self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }
}

impl fmt::Debug for ResolvedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name).finish_non_exhaustive()
    }
}
