//! From a request for a task to the definition that the core is given.

mod assignment;
mod brief;
mod definition;
mod handle;
mod request;

pub use brief::strategy_prompt;
pub(crate) use definition::unknown;
pub(crate) use handle::handle;
pub use request::{ReportRequest, TaskCommand, TaskInput, TaskRequest, TaskTimeout, TeamRequest};
