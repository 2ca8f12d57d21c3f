//! Turns a downloaded document into text.

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;
use volery_sandbox::Worker;
use volery_spec::{StepFailure, ToolError};

use super::download::{HttpDocument, MAX_BYTES};
use crate::content::decode::{declared_encoding, encoding_of};
use crate::content::pdf::{ALL_PAGES, is_pdf, text_of_pdf};
use crate::convert::convert;

pub(crate) const HTML: Worker = Worker::new("html-to-text", html_to_markdown);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("synonyms" = {"markdown": "text", "html": "raw"}))]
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
    if is_pdf(&body) {
        if cut {
            return Err(format!("The PDF is over the limit of {} MiB.", MAX_BYTES >> 20).into());
        }
        return Ok(text_of_pdf(&body, ALL_PAGES)
            .await
            .map_err(|why| format!("The PDF cannot be read: {why}."))?);
    }

    let label = content_type.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
    let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let decode = move || {
        let encoding = encoding.or_else(|| declared_encoding(&body));
        let (text, encoding, is_lossy) =
            encoding.unwrap_or_else(|| encoding_of(&body)).decode(&body);
        let note = (is_lossy && !cut).then(|| {
            format!("\n[not valid {}: other bytes are shown as \u{FFFD}]", encoding.name())
        });
        (text.into_owned(), note.unwrap_or_default())
    };
    let decoded = tokio::task::spawn_blocking(decode).await;
    let (text, note) = decoded.map_err(|error| error.to_string())?;
    if text.contains('\0') {
        return Err(
            format!("The body is {size} bytes of binary data; only text can be read.").into()
        );
    }
    let is_html = content_type
        .is_some_and(|kind| matches!(kind.essence_str(), "text/html" | "application/xhtml+xml"));
    if !is_html || format == PageFormat::Raw {
        return Ok(text + &note);
    }
    let converted = convert(&HTML, text.as_bytes()).await;
    Ok(converted
        .map_err(|why| format!("The HTML cannot be converted: {why}. Try `format: raw`."))?
        + &note)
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
