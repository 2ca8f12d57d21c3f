//! From a request for a task to the definition that the core is given.

mod assignment;
mod backlog;
mod brief;
mod definition;
mod handle;
mod scheduled;
mod starter;
mod submission;

pub(crate) use backlog::submit_reviews;
pub(crate) use handle::handle;
pub(crate) use scheduled::submit_scheduled;
