//! What the tests of several crates share.

mod parts;

pub use parts::{have, program, shared};
