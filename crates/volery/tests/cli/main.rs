//! End to end: the real binary, real sandboxes and a real journal, against a model server that
//! each test answers by hand.

#![allow(clippy::unwrap_used)]

mod approvals;
mod commands;
mod compaction;
mod crash;
mod harness;
mod hosting;
mod limits;
mod pitfalls;
mod protocols;
mod providers;
mod real_model;
mod sandbox;
mod team;
mod terminal;
