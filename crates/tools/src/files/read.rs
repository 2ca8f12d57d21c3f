//! `file.read` and `ls`: an image, or one page of a file's lines or a folder's names, in bounded memory
//! and time. A PDF or a notebook is paged as the text that it holds.

use std::fmt::Write;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use base64::Engine;
use volery_secrets::Secrets;
use volery_spec::{Tool, ToolError};

use super::image::{self, ToolImage};
use crate::content::decode::{OR_UNREADABLE_TEXT, decoded, is_legacy};
use crate::content::document::Document;
use crate::content::lines::{MAX_LINE_CHARS, character_start, shown_part, width, without_line_end};
use crate::content::pdf::{ALL_PAGES, Pages};
use crate::context::ToolContext;
use crate::paths::{PathFilter, reason};
use crate::read_log::END;
use crate::search::open_or_suggest;

/// Nothing can stop a read once it runs, so it must end by itself.
const MAX_SCAN_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 200_000;

#[derive(Debug)]
pub(crate) struct ReadPage {
    pub path: String,
    /// The first line or entry, from 1.
    pub offset: usize,
    pub limit: usize,
    pub max_bytes: usize,
    /// If set, the page is only the line at `offset`, from this byte on. Bytes count from 1.
    pub column: Option<usize>,
    pub pages: Pages,
    /// Shows a notebook or a PDF as it is stored.
    pub raw: bool,
}

struct Page {
    text: String,
    image: Option<ToolImage>,
    /// The lines of the file that the model has then seen.
    lines: Range<usize>,
}

impl ReadPage {
    /// The first page, with the usual limits.
    pub(crate) fn of(path: String) -> Self {
        Self {
            path,
            offset: 1,
            limit: 200,
            max_bytes: 50_000,
            column: None,
            pages: ALL_PAGES,
            raw: false,
        }
    }

    pub(crate) fn read(
        &self,
        context: &ToolContext,
        tool: Tool,
    ) -> Result<(String, Option<ToolImage>), ToolError> {
        let (resolver, real, file, metadata) = open_or_suggest(context, tool, &self.path)?;
        let read = || {
            if metadata.is_dir() {
                return Ok((self.list(file, &real, &resolver.filter(tool, &real))?, None));
            }
            if tool == Tool::Ls {
                return Err(io::Error::other("is a file, not a folder"));
            }
            context.learn_if_secret(&real);
            let Page { text, image, lines } =
                self.page(file, &real, &metadata, &context.secrets)?;
            if context.belongs_to_user(&real) && !lines.is_empty() {
                context.reads.note_read(&real, &metadata, lines);
            }
            Ok((text, image))
        };
        read().map_err(|error| format!("{}: {}", self.path, reason(error)).into())
    }

    fn page(
        &self,
        file: File,
        real: &Path,
        metadata: &Metadata,
        secrets: &Secrets,
    ) -> io::Result<Page> {
        let size = metadata.len();
        if !self.raw {
            if let Some(pdf) = Document::of_pdf(&file, self.pages.clone(), secrets)? {
                return self.lines(pdf.text.as_bytes(), size, secrets);
            }
            if let Some(notebook) = Document::of_notebook(&file, real, secrets)? {
                return self.cells(&notebook, size, secrets);
            }
        }
        let mut file = BufReader::new(file);
        if let Some((text, image)) = image::read(&mut file, size)? {
            return Ok(Page { text, image: Some(image), lines: 1..END });
        }
        let (text, encoding) = decoded(file)?;
        let mut page = self.lines(text, size, secrets)?;
        if is_legacy(encoding) {
            page.text.insert_str(
                0,
                &format!("[not UTF-8, so read as {}, the likeliest encoding]\n", encoding.name()),
            );
        }
        Ok(page)
    }

    /// An image is sent only when it is asked for, since not every model takes one.
    fn cells(&self, notebook: &Document, size: u64, secrets: &Secrets) -> io::Result<Page> {
        if let Some(encoded) = notebook.images.get(&self.offset) {
            let bytes =
                base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
            let (text, image) = match image::read(&mut &bytes[..], bytes.len() as u64) {
                Ok(Some((text, image))) => (text, Some(image)),
                Ok(None) => ("[a damaged image]".into(), None),
                Err(why) => (format!("[this {why}]"), None),
            };
            let mut text = format!("{}: {text}\n", self.offset);
            if self.offset < notebook.text.lines().count() {
                let _ = write!(text, "[more follows: continue with offset {}]", self.offset + 1);
            }
            return Ok(Page { text, image, lines: 0..0 });
        }
        Ok(Page { lines: 0..0, ..self.lines(notebook.text.as_bytes(), size, secrets)? })
    }

    fn lines(&self, text: impl Read, size: u64, secrets: &Secrets) -> io::Result<Page> {
        let mut reader = BufReader::new(text.take(MAX_SCAN_BYTES));
        let mut skipped = 0;
        while skipped + 1 < self.offset && reader.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        let (mut page, mut cuts, mut bytes) = (String::new(), String::new(), Vec::new());
        let (mut next, mut lossy) = (self.offset, false);
        let more = loop {
            if reader.fill_buf()?.is_empty() {
                break false;
            }
            if next - self.offset == self.column.map_or(self.limit, |_| 1) {
                break true;
            }
            let (passed, part) = self.next_line(&mut reader, &mut bytes, secrets)?;
            if bytes.contains(&0) {
                return Err(io::Error::other(format!(
                    "is a binary file of {size} bytes, {OR_UNREADABLE_TEXT}. Only text, PDFs, notebooks, and PNG, JPEG, GIF or WebP images can be read"
                )));
            }
            // The first line is always shown, so that paging moves on.
            let needed = page.len() + width(&bytes) + "1234567: \n".len();
            if !page.is_empty() && needed > self.max_bytes {
                break true;
            }
            let shown = str::from_utf8(&bytes[part.clone()]);
            lossy |= shown.is_err();
            // The page as a whole is masked later, which is enough for a line that is not cut.
            let _ = match shown.ok().filter(|it| it.len() == bytes.len()) {
                Some(line) => writeln!(page, "{next}: {line}"),
                None => writeln!(page, "{next}: {}", shown_part(&bytes, part.clone(), secrets)),
            };
            if part.end < bytes.len() {
                let column = passed + part.end + 1;
                let _ = writeln!(
                    cuts,
                    "[line {next} is cut; continue it with offset {next} and column {column}]"
                );
            }
            next += 1;
        };

        if page.contains('\r') {
            page += "[a CR with no LF after it is not counted as a line end]\n";
        }
        page += &cuts;
        if lossy {
            page += "[not valid UTF-8: other bytes are shown as \u{FFFD}]\n";
        }
        if reader.get_ref().limit() == 0 {
            page += "[only the first GiB of a file can be read; use the shell for the rest]";
        } else if more {
            let pages = if self.pages == ALL_PAGES { "" } else { " and the same `pages`" };
            let _ = write!(page, "[more follows: continue with offset {next}{pages}]");
        } else if page.is_empty() && skipped == 0 {
            page += "[empty file]";
        } else if page.is_empty() {
            return Err(io::Error::other(format!("`offset` is past the last line, {skipped}")));
        }
        let is_last = !more && reader.get_ref().limit() > 0;
        let lines = match self.column {
            Some(_) => 0..0,
            None => self.offset..if is_last { END } else { next },
        };
        Ok(Page { text: page, image: None, lines })
    }

    /// Moves past a line, and keeps in `kept` the part to show with enough around it to mask it. Returns how
    /// many bytes of the line come before `kept`, and which of `kept` to show.
    fn next_line(
        &self,
        reader: &mut impl BufRead,
        kept: &mut Vec<u8>,
        secrets: &Secrets,
    ) -> io::Result<(usize, Range<usize>)> {
        let (start, margin) = (self.column.map_or(0, |it| it - 1), secrets.wide_margin());
        let past_end =
            || io::Error::other(format!("`column` is past the end of line {}", self.offset));
        let passed = start.saturating_sub(margin);
        let mut left = passed;
        while left > 0 {
            let buffer = reader.fill_buf()?;
            let step = buffer.len().min(left);
            if step == 0 || buffer[..step].contains(&b'\n') {
                return Err(past_end());
            }
            reader.consume(step);
            left -= step;
        }
        let most = self.column.map_or(4 * MAX_LINE_CHARS, |_| self.max_bytes);
        kept.clear();
        reader.by_ref().take((start - passed + most + margin) as u64).read_until(b'\n', kept)?;
        // Binary data may have no line end for a long way.
        if !kept.ends_with(b"\n") && !kept.contains(&0) {
            reader.skip_until(b'\n')?;
        }
        kept.truncate(without_line_end(kept).len());
        if start > 0 && start - passed >= kept.len() {
            return Err(past_end());
        }
        let from = character_start(kept, start - passed);
        let fits = self.column.map_or_else(|| width(kept).min(self.max_bytes), |_| self.max_bytes);
        // At least one character, so that paging moves on.
        Ok((passed, from..character_start(kept, from + fits.max(4))))
    }

    fn list(&self, folder: File, real: &Path, filter: &PathFilter) -> io::Result<String> {
        let (mut names, mut left_out) = (Vec::new(), 0);
        for entry in volery_fs::list(folder)? {
            let entry = entry?;
            if names.len() == MAX_ENTRIES {
                return Err(io::Error::other(format!("has over {MAX_ENTRIES} entries")));
            }
            let name = entry.name();
            if filter.hides(&real.join(name)) {
                left_out += 1;
                continue;
            }
            let mark = if entry.kind.is_dir() { "/" } else { "" };
            names.push(name.to_string_lossy().into_owned() + mark);
        }
        if names.is_empty() && left_out > 0 {
            return Ok(PathFilter::note(left_out));
        }
        if names.is_empty() {
            return Ok("[empty folder]".into());
        }
        if self.offset > names.len() {
            return Err(io::Error::other(format!(
                "`offset` is past the last entry, {}",
                names.len()
            )));
        }
        names.sort_unstable();
        let mut page = if left_out > 0 { PathFilter::note(left_out) + "\n" } else { String::new() };
        for (index, name) in names.iter().enumerate().skip(self.offset - 1) {
            let full = index >= self.offset && page.len() + name.len() >= self.max_bytes;
            if full || index + 1 - self.offset == self.limit {
                let _ = write!(page, "[more follows: continue with offset {}]", index + 1);
                break;
            }
            let _ = writeln!(page, "{name}");
        }
        Ok(page)
    }
}
