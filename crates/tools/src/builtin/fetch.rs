//! `web.fetch`: one page of the text of a public document.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use volery_spec::Tool;
use volery_spec::text::{head, tail};

use crate::action::{BuiltinHandler, ToolFuture};
use crate::arguments::{Result, Text, bad, capped};
use crate::context::{TextResult, ToolContext};
use crate::invocation::{Arguments, Invocation};
use crate::overflow;
use crate::targets::Reach;
use crate::web::{HttpExchange, MAX_URL_BYTES, PageFormat, check_url, text_of, with_limits};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("ignored" = ["prompt"]))]
pub(super) struct FetchArgs {
    url: Text<MAX_URL_BYTES>,
    /// Where to continue, as the previous result says
    #[serde(default)]
    offset: usize,
    /// Default 20000
    max_bytes: Option<NonZeroUsize>,
    /// Default 30000
    timeout_ms: Option<NonZeroUsize>,
    /// raw keeps HTML as it is
    format: Option<PageFormat>,
}

impl Arguments for FetchArgs {
    const DESCRIPTION: &str = "Fetch a URL. HTML and PDF come back as text.";

    fn invocation(self) -> Result<Invocation> {
        let given = self.url.trimmed();
        let host = given.split(['/', '?', '#']).next().unwrap_or_default();
        let lacks_scheme = host.contains('.') && !host.starts_with('.') && !host.contains(':');
        let url = Url::parse(&if lacks_scheme { format!("https://{given}") } else { given })
            .or_else(|error| bad(format!("`url` must be a full http or https URL: {error}")))?;
        check_url(&url).or_else(bad)?;
        Ok(Invocation::action(Fetch {
            url,
            offset: self.offset,
            max_bytes: capped(self.max_bytes, 20_000, 100_000),
            timeout: Duration::from_millis(capped(self.timeout_ms, 30_000, 120_000) as u64),
            format: self.format.unwrap_or(PageFormat::Text),
        }))
    }
}

#[derive(Debug)]
struct Fetch {
    url: Url,
    /// In bytes of the text.
    offset: usize,
    max_bytes: usize,
    timeout: Duration,
    format: PageFormat,
}

impl BuiltinHandler for Fetch {
    fn summary(&self) -> String {
        self.url.to_string()
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Site { url: self.url.clone(), is_configured: false }
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(
            async move { with_limits(&self.url, self.timeout, self.page(&context)).await.into() },
        )
    }
}

impl Fetch {
    async fn page(&self, context: &Arc<ToolContext>) -> TextResult {
        let document = HttpExchange::get(context, Tool::WebFetch, self.url.clone()).run().await?;
        let (mut page, text, note) = text_of(context, document, self.format).await?;
        let total = text.len();
        if self.offset > 0 && self.offset >= total {
            return Err(
                format!("{page}\n`offset` is past the end of the text, {total} bytes").into()
            );
        }
        let rest = tail(&text, total - self.offset);
        // At least one character, so that paging moves on.
        let shown = head(rest, self.max_bytes.max(rest.ceil_char_boundary(1)));
        let next = total - rest.len() + shown.len();
        let _ = write!(page, "\n\n{shown}");
        if next == total {
            return Ok(page + &note);
        }
        if self.offset == 0 {
            let save = move |context: &ToolContext| Ok(overflow::keep(context, &(text + &note)));
            let _ = write!(page, "\n{}", context.off_thread(save).await?);
        }
        let _ = write!(page, "\n[{total} bytes in all: continue with offset {next}]");
        Ok(page)
    }
}
