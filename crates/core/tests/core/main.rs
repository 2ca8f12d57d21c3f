#![allow(clippy::unwrap_used)]

mod agenda_harness;
mod approvals;
mod budget;
mod chats;
mod coders;
mod grants;
mod guards;
mod harness;
mod lifecycle;
mod mail;
mod nudges;
mod plans;
mod platform_chats;
mod platforms;
mod processes;
mod requests;
mod schedules;
mod scheduling;
mod senders;
mod simulation;
mod subagents;
mod task_harness;
mod tasks;
mod teams;
mod worktrees;
