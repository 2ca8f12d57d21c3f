//! `file.read`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::Tool;

use crate::action::{BuiltinHandler, ToolFuture, ToolOutput};
use crate::arguments::{Result, ShortText, capped};
use crate::context::ToolContext;
use crate::files::ReadPage;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReadArgs {
    /// Relative to your workspace, or absolute
    path: ShortText,
    /// First line, from 1
    offset: Option<NonZeroUsize>,
    /// Lines. Default 200
    limit: Option<NonZeroUsize>,
    /// Default 50000
    max_bytes: Option<NonZeroUsize>,
}

impl Arguments for ReadArgs {
    const DESCRIPTION: &str =
        "Read a text file as numbered lines, view an image, or list a folder.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::action(ReadPage {
            path: self.path.0,
            offset: self.offset.map_or(1, NonZeroUsize::get),
            limit: capped(self.limit, 200, 2000),
            max_bytes: capped(self.max_bytes, 50_000, 100_000),
        }))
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
