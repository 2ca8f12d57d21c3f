//! `volery task`, `team` and `strategy`. This module parses arguments and prints results;
//! `volery_service` does the work.

mod args;
mod catalog;
pub mod input;
mod merge;
mod results;
pub mod show;
mod target;
mod task;
mod team;
mod team_args;
pub mod watch;

pub use self::args::{ScheduledTaskFlags, TaskVerb};
pub use self::catalog::{StrategyVerb, strategy};
pub use self::target::TargetProject;
pub use self::task::{cancelled, task};
pub use self::team::team;
pub use self::team_args::TeamVerb;
