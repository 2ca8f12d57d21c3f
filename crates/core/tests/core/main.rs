#![allow(clippy::unwrap_used)]

mod approvals;
mod harness;
mod lifecycle;
mod mail;
mod nudges;
mod scheduling;
mod simulation;
