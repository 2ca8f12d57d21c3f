//! Carries the model calls of a coding CLI that runs in a sandbox.
//!
//! [`Gateway::set_up`] finds where the CLI would have gone and with what, and leaves placeholders in the
//! CLI's environment and files. The sandbox's proxy then hands those servers' requests to this crate.
//!
//! | Module | Job |
//! |---|---|
//! | `setup` | Reads each CLI's settings, which must be the user's own and never a repository's |
//! | `handler`, `server` | Let through only the requests that are metered or free |
//! | `credential`, `sign_in` | Put the secret in a placeholder's place, and refresh a subscription |
//! | `body`, `inspect`, `cap` | Mask secrets in a request, bound its input and lower its output cap |
//! | `calls`, `budget`, `reply` | Reserve for a call, send it, and book what arrives |

mod body;
mod budget;
mod calls;
mod cap;
mod credential;
mod handler;
mod inspect;
mod placeholder;
mod rejection;
mod reply;
mod server;
mod setup;
mod sign_in;
mod upstream;

use std::collections::HashMap;
use std::sync::Arc;

use volery_proxy::{Destination, Handler};

pub use self::budget::{BudgetMessage, BudgetSink, CallQuote, ReplyProgress};
pub use self::calls::GatewayContext;
use self::calls::ModelCalls;
use self::handler::GatewayHandler;
pub use self::inspect::WebAccess;
pub use self::setup::CliSetup;
use volery_spec::NotReady;

/// The way out for one turn of a CLI.
pub struct Gateway {
    /// The servers that the sandbox's proxy must hand over.
    pub handlers: Vec<(Destination, Arc<dyn Handler>)>,
    /// The CLI has no other way to a model, so its own reports of usage would count twice. For other
    /// CLIs, that shows only once a call comes this way.
    pub meters_all: bool,
    /// What the user should hear if the CLI fails, since no credential was found for it.
    pub advice: Option<String>,
}

impl Gateway {
    /// Reads the user's files, so it blocks. An error says what the user must do.
    pub fn set_up(cli: CliSetup<'_>, context: GatewayContext) -> Result<Self, NotReady> {
        let found = setup::discover(cli, context.secrets.clone())?;
        let calls = Arc::new(ModelCalls::new(context));
        let mut handlers = HashMap::new();
        let new = || GatewayHandler::new(calls.clone());
        for (place, server) in found.servers {
            handlers.entry(place).or_insert_with(new).servers.push(server);
        }
        for (place, token_server) in found.token_servers {
            handlers.entry(place).or_insert_with(new).token_server = Some(token_server);
        }
        let handlers = handlers.into_iter().map(|(place, it)| (place, Arc::new(it) as _)).collect();
        Ok(Self { handlers, meters_all: found.meters_all, advice: found.advice })
    }
}
