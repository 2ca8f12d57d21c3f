//! Administers projects: registers and archives them, checks their health, and replays, forks, backs
//! up, restores and removes their state.

pub mod doctor;
pub mod fork;
pub mod health;
pub mod launch;
mod leftovers;
pub mod maintenance;
pub mod replay;
