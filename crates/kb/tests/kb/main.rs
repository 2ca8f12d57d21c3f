//! Real notes and a real index, and an embedding server that each test controls.

#![allow(clippy::unwrap_used)]

mod hybrid;
mod indexing;
mod notes;
mod text;
