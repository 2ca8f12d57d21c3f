//! The text that a file or a page holds, as reads, searches and edits all see it.

pub(crate) mod decode;
pub(crate) mod document;
pub(crate) mod lines;
pub(crate) mod notebook;
pub(crate) mod pdf;
