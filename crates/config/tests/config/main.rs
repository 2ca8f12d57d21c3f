//! Loads real files from temporary folders, through the public API only.

// Clippy's exemption for tests does not reach their helper functions.
#![allow(clippy::unwrap_used)]

mod backend;
mod backlog;
mod checklist;
mod checks;
mod coders;
mod defaults;
mod diagnostics;
mod discovery;
mod existing_files;
mod folder;
mod hooks;
mod imports;
mod models;
mod permissions;
mod placeholders;
mod profiles;
mod project;
mod published;
mod reference;
mod render;
mod risks;
mod roles;
mod schema;
mod secrets;
mod shipped_packs;
mod skills;
mod syntax;
mod tasks;
mod toolpacks;
mod vendors;
