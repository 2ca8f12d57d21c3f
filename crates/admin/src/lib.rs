//! Administers projects: registers and archives them, checks their health, and replays, forks, backs
//! up, restores and removes their state.

mod carryover;
pub mod doctor;
pub mod fork;
pub mod health;
pub mod launch;
pub mod maintenance;
pub mod replay;
