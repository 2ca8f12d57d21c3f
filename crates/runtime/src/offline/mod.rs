//! What replay needs of a host, to try a record under another configuration.

mod facts;
mod host;

pub use self::facts::restate_facts;
pub use self::host::{OfflineHost, replace_text};
