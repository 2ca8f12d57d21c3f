//! The HTTP proxy that is a sandbox's only way out. `docs/guides/network.md` is the user's view.
//!
//! Each sandbox has an [`AgentProxy`] of its own, so a connection needs no credentials to say whose
//! it is. Its [`NetworkRules`] send a connection one of two ways: through a plain tunnel, or, with TLS
//! ended here, through a chain of [`Handler`]s that see each request.
//!
//! All proxies of a process share one thread, so a download never waits for a commit.

mod agent;
mod authority;
mod cache;
mod destination;
mod download;
mod handler;
mod project;
mod routing;
mod rules;
mod serve;

pub use agent::AgentProxy;
pub use destination::Destination;
pub use download::{NotDownload, check_download};
pub use handler::{Handler, ProxyError, Request, Response, Upstream};
pub use project::ProjectProxy;
pub use routing::TOOL_SERVER_PORT;
pub use routing::describe_answer;
pub use rules::{Asker, ListedSite, NetworkRules, SiteGate, Unlisted};
pub use serve::QUIET_PROXY_URL;
