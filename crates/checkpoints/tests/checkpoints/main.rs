//! The store and its reversals, with a list in place of the journal.

#![allow(clippy::unwrap_used)]

mod reverting;
mod scanning;
mod scene;
