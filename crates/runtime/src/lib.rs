//! The driver: it commits what the core decides, carries out the effects, and feeds results back.
//!
//! A front end changes a project only by sending a [`Command`] through a [`Client`], and looks at
//! it only through a [`View`]. Both work the same whether the host is this process or another.

mod agent;
mod client;
mod error;
mod home;
mod host;
mod knowledge;
mod protocol;
mod socket;
mod view;

pub use agent::wording::skill as skill_text;
pub use client::{Client, Deltas};
pub use error::Error;
pub use home::{Home, Origin, ProjectDir};
pub use host::rehearse;
pub use knowledge::*;
pub use protocol::{Command, Delta, DeltaKind, Letter, Made, Pulse, Receipt};
pub use view::*;
pub use volery_store::{Record, Window};

/// The wall clock, which the core receives as an input.
pub fn now() -> volery_core::Timestamp {
    volery_core::Timestamp(jiff::Timestamp::now().as_millisecond())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
