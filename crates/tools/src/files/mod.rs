//! Reads and changes files for the file tools.

mod commit;
mod diff;
mod edit;
mod image;
mod patch;
mod read;
mod text;

pub use diff::{diff, unified};
pub use image::ToolImage;
pub(crate) use patch::{FileOperation, FilePatch};
pub(crate) use read::{MAX_LINE_CHARS, ReadPage};
