//! What the web tools share, and `web.fetch`: one page of the text of a public document.

mod address;
pub(crate) mod convert;
mod download;
mod request;
pub(crate) mod search;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use url::Url;
use volery_spec::Tool;
use volery_spec::text::{head, one_line, tail};

pub use request::Request;
pub use search::{Search, SearchSource};

use crate::{Outcome, ToolContext, off_thread, overflow};
use download::{Document, Download};

/// Each fetch may hold a whole download and run a converter.
static FETCHES: Semaphore = Semaphore::const_new(16);

#[derive(Debug, Clone, PartialEq)]
pub struct Fetch {
    pub url: Url,
    /// In bytes of the text.
    pub offset: usize,
    pub max_bytes: usize,
    pub timeout: Duration,
    pub format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Raw,
}

/// Holds for the model's URL and for every redirect.
pub(crate) fn check_form(url: &Url) -> Result<(), String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https URLs can be fetched".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL must not hold a user name or password".into());
    }
    Ok(())
}

async fn in_turn(url: &Url, timeout: Duration, work: impl Future<Output = Outcome>) -> Outcome {
    let _turn = FETCHES.acquire().await;
    let done = tokio::time::timeout(timeout, work).await;
    done.unwrap_or_else(|_| Err(format!("{url}: timed out after {} ms", timeout.as_millis())))
}

/// The status line, the masked text, and a line to follow it if the download was cut.
async fn text_of(
    context: &Arc<ToolContext>,
    document: Document,
    format: Format,
) -> Result<(String, String, String), String> {
    let mut heading = format!("HTTP {} from {}", document.status, document.url);
    if let Some(kind) = &document.content_type {
        let _ = write!(heading, " ({})", one_line(kind.essence_str(), 100));
    }
    let cut = document.cut;
    let text = convert::to_text(document, format).await;
    let text = text.map_err(|reason| format!("{heading}\n{reason}"))?;
    // Masked whole, so that no choice of page can split a secret.
    let text = off_thread(context, move |context| {
        let unsure = if cut { context.secrets.margin() } else { 0 };
        Ok(context.secrets.mask_head(&text, text.len().saturating_sub(unsure)))
    });
    let note =
        cut.then(|| format!("\n[the download was cut at {} MiB]", download::MAX_BYTES >> 20));
    Ok((heading, text.await?, note.unwrap_or_default()))
}

impl Fetch {
    pub(crate) async fn run(self, context: &Arc<ToolContext>) -> Outcome {
        in_turn(&self.url, self.timeout, self.page(context)).await
    }

    async fn page(&self, context: &Arc<ToolContext>) -> Outcome {
        let document = Download::get(context, Tool::WebFetch, self.url.clone()).run().await?;
        let (mut page, text, note) = text_of(context, document, self.format).await?;
        let total = text.len();
        if self.offset > 0 && self.offset >= total {
            return Err(format!("{page}\n`offset` is past the end of the text, {total} bytes"));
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
            let saved =
                off_thread(context, move |context| Ok(overflow::keep(context, &(text + &note))));
            let _ = write!(page, "\n{}", saved.await?);
        }
        let _ = write!(page, "\n[{total} bytes in all: continue with offset {next}]");
        Ok(page)
    }
}
