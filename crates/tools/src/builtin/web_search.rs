//! `duckduckgo_search` and `wikipedia_search`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::{BuiltinHandler, ToolFuture};
use crate::arguments::{Result, ShortText};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;
use crate::web::{SearchSource, WebQuery};

#[derive(Deserialize, JsonSchema)]
pub(super) struct WebSearchArgs {
    query: ShortText,
}

impl Arguments for WebSearchArgs {
    const DESCRIPTION: &str = "Search the web.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::action(WebQuery { source: SearchSource::Web, query: self.query.0 }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WikipediaArgs {
    query: ShortText,
}

impl Arguments for WikipediaArgs {
    const DESCRIPTION: &str = "Search Wikipedia. Gives each article's introduction.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::action(WebQuery { source: SearchSource::Wikipedia, query: self.query.0 }))
    }
}

impl BuiltinHandler for WebQuery {
    fn summary(&self) -> String {
        self.query.clone()
    }

    fn reach(&self, context: &ToolContext) -> Reach<'_> {
        let host = |url| Reach::Site { url, is_configured: true };
        self.target(&context.spec).map_or(Reach::Nothing, host)
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move { self.send(&context).await.into() })
    }
}
