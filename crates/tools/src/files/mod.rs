//! Reads and changes files for the file tools.

mod commit;
mod diff;
mod edit;
pub(crate) mod envelope;
mod image;
mod patch;
mod plan;
mod read;
mod text;

pub use diff::{diff, unified};
pub(crate) use edit::{Edit, Scope};
pub use image::ToolImage;
pub(crate) use patch::FilePatch;
pub(crate) use plan::FileOperation;
pub(crate) use read::ReadPage;
