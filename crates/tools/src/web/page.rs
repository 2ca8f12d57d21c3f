//! What every web tool does around its download: waits for its turn, and masks the text.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use url::Url;
use volery_spec::ToolError;
use volery_spec::text::one_line;

use super::convert::{self, PageFormat};
use super::download::{self, HttpDocument};
use crate::context::{TextResult, ToolContext};

/// Each fetch may hold a whole download and run a converter.
static FETCHES: Semaphore = Semaphore::const_new(16);

/// Waits until few enough downloads are running, then gives `work` until the timeout.
pub(crate) async fn with_limits(
    url: &Url,
    timeout: Duration,
    work: impl Future<Output = TextResult>,
) -> TextResult {
    let _turn = FETCHES.acquire().await;
    let done = tokio::time::timeout(timeout, work).await;
    done.unwrap_or_else(
        |_| Err(format!("{url}: timed out after {} ms", timeout.as_millis()).into()),
    )
}

/// The status line, the masked text, and a line to follow it if the download was cut.
pub(crate) async fn text_of(
    context: &Arc<ToolContext>,
    document: HttpDocument,
    format: PageFormat,
) -> Result<(String, String, String), ToolError> {
    let mut heading = format!("HTTP {} from {}", document.status, document.url);
    if let Some(kind) = &document.content_type {
        let _ = write!(heading, " ({})", one_line(kind.essence_str(), 100));
    }
    let cut = document.cut;
    let text = convert::to_text(document, format).await;
    let text = text.map_err(|reason| format!("{heading}\n{reason}"))?;
    // Masked whole, so that no choice of page can split a secret.
    let text = context.off_thread(move |context| {
        let unsure = if cut { context.secrets.margin() } else { 0 };
        Ok(context.secrets.mask_head(&text, text.len().saturating_sub(unsure)))
    });
    let note =
        cut.then(|| format!("\n[the download was cut at {} MiB]", download::MAX_BYTES >> 20));
    Ok((heading, text.await?, note.unwrap_or_default()))
}
