//! Which calls run, ask or are refused. `docs/reference/permissions.md` is the manual.
//!
//! Judging does no I/O. What a call touches is worked out beforehand, and a call whose targets could
//! not be worked out needs approval if a rule might apply to it.

mod facts;
mod judge;
mod lists;
mod patterns;
mod rule;
mod scope;
mod targets;

pub use facts::{CallFacts, Escape, Exposure};
pub use judge::Ruling;
pub use lists::Permissions;
pub use patterns::{CommandPrefix, PathGlob, UNKNOWN_VALUE};
pub use rule::{Conditions, Rule};
pub use scope::{GrantScope, is_stream};
pub use targets::{CommandLine, CommandWords, PathNames, Redirect, Targets};
