//! Replays, forks and removes a project that has really run.

#![allow(clippy::unwrap_used)]

mod forking;
mod maintaining;
mod replaying;
#[path = "../../../runtime/tests/runtime/scratch.rs"]
mod scratch;
