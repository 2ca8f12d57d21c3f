//! `web.fetch`: one page of the text of a public document.

mod address;
pub(crate) mod convert;
mod download;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use url::Url;
use volery_spec::text::{head, one_line, tail};

use crate::{Desk, Outcome, off_thread};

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

impl Fetch {
    pub(crate) async fn run(self, desk: &Arc<Desk>) -> Outcome {
        let _turn = FETCHES.acquire().await;
        tokio::time::timeout(self.timeout, self.page(desk)).await.unwrap_or_else(|_| {
            Err(format!("{}: timed out after {} ms", self.url, self.timeout.as_millis()))
        })
    }

    async fn page(&self, desk: &Arc<Desk>) -> Outcome {
        let document = download::get(self.url.clone(), &desk.allow_hosts).await?;
        let mut page = format!("HTTP {} from {}", document.status, document.url);
        if let Some(kind) = &document.content_type {
            let _ = write!(page, " ({})", one_line(kind.essence_str(), 100));
        }
        let cut = document.cut;
        let text = convert::to_text(document, self.format).await;
        let text = text.map_err(|reason| format!("{page}\n{reason}"))?;
        // Masked whole, so that no choice of page can split a secret.
        let text = off_thread(desk, move |desk| {
            let unsure = if cut { desk.secrets.margin() } else { 0 };
            Ok(desk.secrets.mask_head(&text, text.len().saturating_sub(unsure)))
        });
        let text = text.await?;

        let total = text.len();
        if self.offset > 0 && self.offset >= total {
            return Err(format!("{page}\n`offset` is past the end of the text, {total} bytes"));
        }
        let rest = tail(&text, total - self.offset);
        // At least one character, so that paging moves on.
        let shown = head(rest, self.max_bytes.max(rest.ceil_char_boundary(1)));
        let next = total - rest.len() + shown.len();
        let _ = write!(page, "\n\n{shown}");
        if next < total {
            let _ = write!(page, "\n[{total} bytes in all: continue with offset {next}]");
        } else if cut {
            let _ = write!(page, "\n[the download was cut at {} MiB]", download::MAX_BYTES >> 20);
        }
        Ok(page)
    }
}
