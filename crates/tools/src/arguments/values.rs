//! Types for arguments whose rules go beyond those of `String`, `bool` and the integers.
//!
//! Each states its rules in its schema, which is what the arguments are checked against. Of several
//! types in a schema, a model is shown only the first.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use volery_spec::text::one_line;

use super::check::{Result, bad};

pub(crate) const FILE_ALIASES: [&str; 6] =
    ["file_path", "file", "file_name", "absolute_path", "target_file", "notebook_path"];
pub(crate) const FOLDER_ALIASES: [&str; 5] =
    ["dir_path", "directory", "dir", "folder", "file_path"];

/// Text that is not blank, and has at most this many bytes. A plain `String` takes any text.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<const MAX_BYTES: usize>(pub String);

/// A name, a path or a query.
pub(crate) type ShortText = Text<4096>;

/// A message, a report or a brief.
pub(crate) type LongText = Text<{ 1 << 20 }>;

impl<const MAX_BYTES: usize> Text<MAX_BYTES> {
    pub fn into_string(self) -> String {
        self.0
    }

    pub fn trimmed(self) -> String {
        self.0.trim().into()
    }

    /// A channel's name, with one `#` whether or not the model wrote it.
    pub fn as_channel(&self) -> String {
        format!("#{}", self.0.trim().trim_start_matches('#'))
    }

    pub fn on_one_line(self) -> String {
        one_line(&self.0, MAX_BYTES)
    }
}

impl<const MAX_BYTES: usize> JsonSchema for Text<MAX_BYTES> {
    fn schema_name() -> Cow<'static, str> {
        format!("Text{MAX_BYTES}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX_BYTES})
    }
}

// The next two types have no doc comments, since a model would be shown them as a field's description.

// Text, or the JSON that was given in its place.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean", "array", "object"]))]
pub(crate) struct TextOrJson(pub String);

impl TextOrJson {
    /// The number in an id such as `item_2`, `item 2` or `2`.
    pub fn as_id(&self, word: &str) -> Result<usize> {
        let digits = self.0.trim().trim_start_matches(word).trim_start_matches(['_', ' ']);
        digits.parse().or_else(|_| {
            let id = one_line(&self.0, 60);
            bad(format!("`{id}` is no {word}'s id, which is a number from the list"))
        })
    }
}

// A count of some unit. It may have a fraction.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("type" = ["integer", "number"]))]
pub(crate) struct UnitCount(pub f64);

/// A limit that the model may set. Asking for more than `most` is no mistake, and gives `most`.
pub(crate) fn capped(given: Option<NonZeroUsize>, default: usize, most: usize) -> usize {
    given.map_or(default, NonZeroUsize::get).min(most)
}
