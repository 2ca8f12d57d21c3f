//! Files to a tree in which every value knows its place. Nothing here knows Volery's keys.

mod frontmatter;
mod imports;
mod markers;
mod parse;
mod read;
pub mod scalars;
mod texts;
mod tree;

pub use frontmatter::{Frontmatter, tidy};
pub use imports::{Importer, import_target};
pub use parse::parse;
pub use read::{ReadError, plain_text, read_text};
pub use texts::scalar_texts;
pub use tree::{Entry, Kind, Map, Node, Scalar, Style};
