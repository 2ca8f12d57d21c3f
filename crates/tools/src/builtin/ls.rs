//! `ls`: a read that takes only folders.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::Tool;

use crate::action::{BuiltinHandler, ToolFuture, blocking};
use crate::arguments::{FOLDER_ALIASES, Result, ShortText};
use crate::context::ToolContext;
use crate::files::ReadPage;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct LsArgs {
    /// Default: your workspace
    #[schemars(extend("aliases" = FOLDER_ALIASES))]
    path: Option<ShortText>,
    /// First entry, from 1
    #[serde(default)]
    offset: usize,
}

impl LsArgs {
    fn folder(&self) -> &str {
        self.path.as_ref().map_or(".", |path| &path.0)
    }
}

impl Arguments for LsArgs {
    const DESCRIPTION: &str = "List a folder.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::action(self))
    }
}

impl BuiltinHandler for LsArgs {
    fn summary(&self) -> String {
        self.folder().into()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Lists(self.folder())
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        let page = ReadPage { offset: self.offset.max(1), ..ReadPage::of(self.folder().into()) };
        blocking(context, move |context| Ok(page.read(context, Tool::Ls)?.0))
    }
}
