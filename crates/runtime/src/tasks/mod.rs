//! From a request for a task to the order that the core is given.

mod brief;
mod casting;
mod obey;
mod order;
mod request;

pub use brief::strategy_prompt;
pub(crate) use obey::obey;
pub(crate) use order::unknown;
pub use request::*;
