//! From a request for a task to the definition that the core is given.

mod assignment;
mod brief;
mod definition;
mod handle;

pub(crate) use handle::handle;
