//! Files to a tree in which every value knows its place. Nothing here knows Volery's keys.

mod frontmatter;
mod imports;
mod markers;
mod parse;
pub mod scalars;
mod texts;
mod tree;

pub use frontmatter::{Frontmatter, tidy};
pub use imports::{Importer, import_target};
pub use parse::parse;
pub use texts::{scalar_texts, written_values};
pub use tree::{MAX_TEXT_BYTES, Map, MapEntry, Node, NodeKind, Scalar, Style};
