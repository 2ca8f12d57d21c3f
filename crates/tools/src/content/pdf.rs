//! The text of a PDF, page by page. Its parser runs as a [`Worker`].

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use volery_sandbox::{Worker, WorkerError};
use volery_spec::StepFailure;

use crate::convert::convert;

pub(crate) const PDF: Worker = Worker::new("pdf-to-text", pdf_to_text);

/// Pages count from 1.
pub(crate) type Pages = RangeInclusive<u32>;
pub(crate) const ALL_PAGES: Pages = 1..=u32::MAX;

pub(crate) fn is_pdf(start: &[u8]) -> bool {
    start.starts_with(b"%PDF-")
}

pub(crate) async fn text_of_pdf(pdf: &[u8], pages: Pages) -> Result<String, WorkerError> {
    convert(&PDF, &[&pages.start().to_le_bytes(), &pages.end().to_le_bytes(), pdf].concat()).await
}

/// The input is the first page, the last page and the file.
fn pdf_to_text(input: &[u8]) -> Result<String, StepFailure> {
    let (first, rest) = input.split_first_chunk().ok_or("no pages were named")?;
    let (last, pdf) = rest.split_first_chunk().ok_or("no pages were named")?;
    let mut document = Document::load_mem(pdf).map_err(|error| error.to_string())?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| "it needs a password")?;
    }
    let count = document.get_pages().len() as u32;
    let pages = u32::from_le_bytes(*first)..=u32::from_le_bytes(*last).min(count);
    if pages.is_empty() {
        return Err(format!("its last page is {count}").into());
    }

    let pages: Vec<_> = pages.map(|number| (number, page_text(&document, number))).collect();
    if pages.iter().all(|(_, text)| text.is_none()) {
        return Err("it is malformed, or has a font that cannot be decoded".into());
    }
    let mut whole = String::new();
    for (number, text) in &pages {
        if count > 1 {
            let _ = writeln!(whole, "[page {number} of {count}]");
        }
        whole += match text.as_deref().map(str::trim) {
            None => "[this page cannot be read]",
            Some("") => "[this page holds no text, and may be a scan]",
            Some(text) => text,
        };
        whole.push('\n');
    }
    Ok(whole.trim_end().replace('\0', "\u{FFFD}"))
}

/// The library panics on much that it does not know, which must not cost the other pages.
fn page_text(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let extract = || output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    Some(text)
}
