//! Turns a downloaded document into text.
//!
//! HTML and PDF parsers can be made to recurse, loop or allocate without end, so each runs as a
//! [`Worker`], in a process of its own.

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use volery_sandbox::Worker;
use volery_spec::{StepFailure, ToolError};

use super::download::{HttpDocument, MAX_BYTES};

pub(crate) const HTML: Worker = Worker::new("html-to-text", html_to_markdown);
pub(crate) const PDF: Worker = Worker::new("pdf-to-text", pdf_to_text);

/// Each worker may use a core and a GiB.
static WORKERS: Semaphore = Semaphore::const_new(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PageFormat {
    Text,
    Raw,
}

pub(super) async fn to_text(
    document: HttpDocument,
    format: PageFormat,
) -> Result<String, ToolError> {
    let HttpDocument { content_type, body, cut, .. } = document;
    let size = body.len();
    // By content, since PDFs are often served as `application/octet-stream`.
    if body.starts_with(b"%PDF-") {
        if cut {
            return Err(format!("The PDF is over the limit of {} MiB.", MAX_BYTES >> 20).into());
        }
        return Ok(convert(&PDF, &body)
            .await
            .map_err(|why| format!("The PDF cannot be read: {why}."))?);
    }

    let label = content_type.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
    let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let decode = move || encoding.unwrap_or(UTF_8).decode(&body).0.into_owned();
    let text = tokio::task::spawn_blocking(decode).await.map_err(|error| error.to_string())?;
    if text.contains('\0') {
        return Err(
            format!("The body is {size} bytes of binary data; only text can be read.").into()
        );
    }
    let is_html = content_type
        .is_some_and(|kind| matches!(kind.essence_str(), "text/html" | "application/xhtml+xml"));
    if !is_html || format == PageFormat::Raw {
        return Ok(text);
    }
    let converted = convert(&HTML, text.as_bytes()).await;
    Ok(converted
        .map_err(|why| format!("The HTML cannot be converted: {why}. Try `format: raw`."))?)
}

pub(super) async fn convert(
    worker: &Worker,
    input: &[u8],
) -> Result<String, volery_sandbox::WorkerError> {
    let _turn = WORKERS.acquire().await;
    worker.call(input).await
}

fn html_to_markdown(html: &[u8]) -> Result<String, StepFailure> {
    // Images go too: their sources are of no use here, and inline ones are huge.
    let unread = vec!["script", "style", "template", "svg", "img", "iframe"];
    let converter = htmd::HtmlToMarkdown::builder().skip_tags(unread).scripting_enabled(false);
    Ok(converter
        .build()
        .convert(&*String::from_utf8_lossy(html))
        .map_err(|error| error.to_string())?)
}

fn pdf_to_text(pdf: &[u8]) -> Result<String, StepFailure> {
    let text = pdf_extract::extract_text_from_mem(pdf).map_err(|error| error.to_string())?;
    match text.trim() {
        "" => Err("it holds no text, and may be a scan".into()),
        text => Ok(text.into()),
    }
}
