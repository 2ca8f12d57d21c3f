//! Derives a tool's schema and the checks of its arguments from the type that holds them.
//!
//! A field's doc comment is its description, and its type says what it takes. An `Option` or a field
//! with `#[serde(default)]` may be left out.

mod check;
mod parameters;
mod values;

pub use check::BadArguments;
pub(crate) use check::{Result, bad, unquoted};
pub use parameters::Parameters;
pub(crate) use values::{
    FILE_ALIASES, FOLDER_ALIASES, LongText, ShortText, Text, TextOrJson, UnitCount, capped,
};
