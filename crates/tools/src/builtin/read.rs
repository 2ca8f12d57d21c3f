//! `file.read`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::Tool;

use crate::action::{BuiltinHandler, ToolFuture, ToolOutput};
use crate::arguments::{FILE_ALIASES, Result, ShortText, bad, capped};
use crate::content::pdf::{ALL_PAGES, Pages};
use crate::context::ToolContext;
use crate::files::ReadPage;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("ignored" = ["allow_large"]))]
pub(super) struct ReadArgs {
    /// Relative to your workspace, or absolute
    #[schemars(extend("aliases" = FILE_ALIASES))]
    path: ShortText,
    /// First line, from 1
    #[serde(default)]
    #[schemars(extend("aliases" = ["start_line", "line"]))]
    offset: usize,
    /// Lines. Default 200
    #[serde(default)]
    limit: usize,
    /// Default 50000
    #[serde(default)]
    max_bytes: usize,
    /// Only to continue a cut line
    #[serde(default)]
    column: usize,
    /// Of a PDF, such as 3-5
    pages: Option<ShortText>,
    /// Show a notebook's JSON
    #[serde(default)]
    raw: bool,
    #[serde(default)]
    #[schemars(extend("hidden" = true))]
    end_line: usize,
}

impl Arguments for ReadArgs {
    const DESCRIPTION: &str =
        "Read a text file, PDF or notebook as numbered lines, view an image, or list a folder.";

    /// Models write 0 for "none of my own", and may write 1 for the column of a whole page.
    fn invocation(self) -> Result<Invocation> {
        let usual = ReadPage::of(self.path.0);
        let offset = self.offset.max(1);
        let to_end_line = NonZeroUsize::new(self.end_line.saturating_add(1).saturating_sub(offset));
        Ok(Invocation::action(ReadPage {
            offset,
            limit: capped(NonZeroUsize::new(self.limit).or(to_end_line), usual.limit, 2000),
            max_bytes: capped(NonZeroUsize::new(self.max_bytes), usual.max_bytes, 100_000),
            column: Some(self.column).filter(|it| *it > 1),
            pages: self.pages.map_or(Ok(ALL_PAGES), |it| pages(&it.0))?,
            raw: self.raw,
            ..usual
        }))
    }
}

/// `3`, `3-5` or `3-`.
fn pages(text: &str) -> Result<Pages> {
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    let last = if last.trim().is_empty() { Ok(u32::MAX) } else { last.trim().parse() };
    match (first.trim().parse(), last) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => bad("`pages` must be one page or a range, from 1, such as 3 or 3-5"),
    }
}

impl BuiltinHandler for ReadPage {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Reads(&self.path)
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move {
            match context.off_thread(move |context| self.read(context, Tool::FileRead)).await {
                Ok((text, image)) => ToolOutput { image, ..Ok(text).into() },
                Err(why) => Err(why).into(),
            }
        })
    }
}
