//! The adapters and the driver, against recorded traffic and a server on loopback.

#![allow(clippy::unwrap_used)]

mod conformance;
mod encoding_cache;
mod failures;
mod harness;
mod history;
mod prices;
mod sdk;
mod settings;
mod tiers;
mod workarounds;
