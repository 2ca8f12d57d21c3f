//! Reads projects whose journals the core has decided, with no runtime at all.

#![allow(clippy::unwrap_used)]

mod home;
mod identity;
mod scratch;
mod views;
