//! The operations, on real journals.

#![allow(clippy::unwrap_used)]

mod commands;
mod rights;
#[path = "../../../runtime/tests/runtime/scratch.rs"]
mod scratch;
