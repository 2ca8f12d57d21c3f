//! PDFs and notebooks, which `file.read` and `grep` show as the text that they hold.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use volery_sandbox::WorkerError;
use volery_secrets::Secrets;

use super::notebook::{Notebook, is_notebook};
use super::pdf::{Pages, is_pdf, text_of_pdf};

const MAX_PDF_BYTES: u64 = 100 << 20;
const MAX_NOTEBOOK_BYTES: u64 = 32 << 20;

pub(crate) struct Document {
    pub text: String,
    /// Each image in Base64, by the number of the line that stands for it.
    pub images: BTreeMap<usize, String>,
}

impl Document {
    /// `None` for any other file. It must be called on one of the runtime's blocking threads.
    pub fn of_pdf(file: &File, pages: Pages, secrets: &Secrets) -> io::Result<Option<Self>> {
        let mut start = [0; 8];
        file.read_at(&mut start, 0)?;
        if !is_pdf(&start) {
            return Ok(None);
        }
        let bytes = whole(file, MAX_PDF_BYTES)?.ok_or_else(|| {
            io::Error::other(format!("is a PDF over the limit of {} MiB", MAX_PDF_BYTES >> 20))
        })?;
        let text = tokio::runtime::Handle::current().block_on(text_of_pdf(&bytes, pages));
        let text = text.map_err(|why| {
            let advice = if matches!(why, WorkerError::Died) { ". Try a few `pages`" } else { "" };
            io::Error::other(format!("is a PDF that cannot be read: {why}{advice}"))
        })?;
        secrets.learn_keys(&text);
        Ok(Some(Self { text, images: BTreeMap::new() }))
    }

    /// `None` for any other file, and for a notebook that is damaged or too large, which is read as it is.
    pub fn of_notebook(file: &File, real: &Path, secrets: &Secrets) -> io::Result<Option<Self>> {
        let bytes = if is_notebook(real) { whole(file, MAX_NOTEBOOK_BYTES)? } else { None };
        Ok(bytes.and_then(|bytes| {
            let shown = Notebook::parse(&encoding_rs::UTF_8.decode(&bytes).0).ok()?.render();
            secrets.learn_keys(&shown.text);
            (!shown.text.is_empty()).then_some(Self { text: shown.text, images: shown.images })
        }))
    }
}

/// `None` if it is too large. The file is left at its start.
fn whole(mut file: &File, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    if file.metadata()?.len() > max_bytes {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    file.rewind()?;
    Ok(Some(bytes))
}
