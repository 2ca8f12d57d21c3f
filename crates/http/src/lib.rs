//! How Volery reaches other servers: its HTTP clients, and the checks on a host that a model chose.

mod certificates;
mod client;
mod outbound;
mod public;

pub use certificates::trusted_certificates;
pub use client::{InvalidHeader, client, client_for, header, with_headers};
pub use outbound::{Addresses, Outbound, OutboundError, connect, is_plainly_private};
