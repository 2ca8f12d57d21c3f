//! The adapters and the driver, against recorded traffic and a server on loopback.

#![allow(clippy::unwrap_used)]

mod bench;
mod conformance;
mod failures;
mod healing;
mod history;
mod memo;
mod prices;
mod sdk;
mod settings;
mod tiers;
