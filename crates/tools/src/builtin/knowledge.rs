//! `kb_search` and `kb_index`. The runtime, which holds the knowledge base, carries them out.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::arguments::{Result, ShortText, Text};
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct KbSearchArgs {
    query: ShortText,
    /// How many hits
    top_k: Option<NonZeroUsize>,
}

impl Arguments for KbSearchArgs {
    const DESCRIPTION: &str = "Search the knowledge base. Each hit names its file and line.";

    fn invocation(self) -> Result<Invocation> {
        let top_k = self.top_k.map(|count| count.get().min(100) as u32);
        Ok(Invocation::KbSearch { query: self.query.0, top_k })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct KbIndexArgs {
    /// Default: all notes
    #[serde(default)]
    paths: Vec<ShortText>,
}

impl Arguments for KbIndexArgs {
    const DESCRIPTION: &str = "Bring the knowledge base's index up to date.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::KbIndex { paths: self.paths.into_iter().map(Text::into_string).collect() })
    }
}
