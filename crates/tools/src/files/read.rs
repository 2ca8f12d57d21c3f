//! `file.read` and `ls`: an image, or one page of a file's lines or a folder's names, in bounded memory
//! and time.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use volery_secrets::Secrets;
use volery_spec::text::head;
use volery_spec::{Tool, ToolError};

use super::image::{self, ToolImage};
use crate::context::ToolContext;
use crate::paths::{PathFilter, PathResolver, reason};
use crate::read_log::END;

pub(crate) const MAX_LINE_CHARS: usize = 2000;
pub(super) const CUT_MARK: &str = " [line cut]";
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
}

impl ReadPage {
    pub(crate) fn read(
        &self,
        context: &ToolContext,
        tool: Tool,
    ) -> Result<(String, Option<ToolImage>), ToolError> {
        let read = || {
            let (resolver, real, file, metadata) = PathResolver::open(context, tool, &self.path)?;
            if metadata.is_dir() {
                let filter = resolver.filter(tool, &real);
                return Ok((self.list(file, &real, &filter).map_err(reason)?, None));
            }
            if tool == Tool::Ls {
                return Err("is a file, not a folder".into());
            }
            let mut file = BufReader::new(file);
            context.learn_if_secret(&real);
            let (text, image, lines) =
                match image::read(&mut file, metadata.len()).map_err(reason)? {
                    Some((text, image)) => (text, Some(image), 1..END),
                    None => {
                        let (text, lines) =
                            self.lines(file, metadata.len(), &context.secrets).map_err(reason)?;
                        (text, None, lines)
                    }
                };
            if context.belongs_to_user(&real) {
                context.reads.note_read(&real, &metadata, lines);
            }
            Ok((text, image))
        };
        read().map_err(|reason: String| format!("{}: {reason}", self.path).into())
    }

    /// The page, and which lines are on it.
    fn lines(
        &self,
        file: BufReader<File>,
        size: u64,
        secrets: &Secrets,
    ) -> io::Result<(String, Range<usize>)> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.utf8_passthru(true).strip_bom(true).build(file);
        let mut reader = BufReader::new(decoded.take(MAX_SCAN_BYTES));

        let mut skipped = 0;
        while skipped + 1 < self.offset && reader.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        let keep = (4 * MAX_LINE_CHARS + secrets.margin()) as u64;
        let (mut page, mut bytes) = (String::new(), Vec::new());
        let (mut next, mut lossy) = (self.offset, false);
        let more = loop {
            bytes.clear();
            if reader.by_ref().take(keep).read_until(b'\n', &mut bytes)? == 0 {
                break false;
            }
            if next - self.offset == self.limit {
                break true;
            }
            if bytes.contains(&0) {
                return Err(io::Error::other(format!(
                    "is a binary file of {size} bytes; only text and PNG, JPEG, GIF or WebP images can be read"
                )));
            }
            if !bytes.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            let line = String::from_utf8_lossy(&bytes);
            let line = line.lines().next().unwrap_or_default();
            let fits = within_width(line).len();
            // The first line is always shown, so that paging moves on.
            if !page.is_empty() && page.len() + fits + "1234567: \n".len() > self.max_bytes {
                break true;
            }
            lossy |= str::from_utf8(&bytes).is_err() && head(line, fits).contains('\u{FFFD}');
            // The page as a whole is masked later, which is enough for a line that is not cut.
            let _ = match fits.min(self.max_bytes) == line.len() {
                true => writeln!(page, "{next}: {line}"),
                false => writeln!(page, "{next}: {}", shown_line(line, self.max_bytes, secrets)),
            };
            next += 1;
        };

        if lossy {
            page += "[not valid UTF-8: other bytes are shown as \u{FFFD}]\n";
        }
        if reader.get_ref().limit() == 0 {
            page += "[only the first GiB of a file can be read; use the shell for the rest]";
        } else if more {
            let _ = write!(page, "[more follows: continue with offset {next}]");
        } else if page.is_empty() && skipped == 0 {
            page += "[empty file]";
        } else if page.is_empty() {
            return Err(io::Error::other(format!("`offset` is past the last line, {skipped}")));
        }
        let is_last = !more && reader.get_ref().limit() > 0;
        Ok((page, self.offset..if is_last { END } else { next }))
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

/// A line, without its end, as a model sees it.
pub(super) fn shown_line(line: &str, max_bytes: usize, secrets: &Secrets) -> String {
    let shown = head(within_width(line), max_bytes);
    secrets.mask_head(line, shown.len()) + if shown.len() < line.len() { CUT_MARK } else { "" }
}

fn within_width(line: &str) -> &str {
    match line.len() > MAX_LINE_CHARS {
        true => line.char_indices().nth(MAX_LINE_CHARS).map_or(line, |(at, _)| head(line, at)),
        false => line,
    }
}
