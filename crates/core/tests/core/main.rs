#![allow(clippy::unwrap_used)]

mod approvals;
mod budget;
mod chats;
mod guards;
mod harness;
mod lifecycle;
mod mail;
mod nudges;
mod requests;
mod scheduling;
mod simulation;
mod subagents;
