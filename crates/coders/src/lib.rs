//! Drives a coding CLI through its own protocol, one turn for each process.
//!
//! It knows nothing of tasks or policy: questions go up as [`News`], and answers come down as
//! [`Order`]s. `docs/coding-clis.md` is the manual.

mod contract;

pub use contract::*;
