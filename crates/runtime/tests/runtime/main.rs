//! Runs projects in this process, on a scripted model.

#![allow(clippy::unwrap_used)]

mod hosting;
mod scratch;
