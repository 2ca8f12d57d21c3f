//! `file.read`: an image, or one page of a file's lines or a folder's names, in bounded memory
//! and time.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::fs::{AtFlags, Dir, FileType};
use volery_spec::text::head;

use super::{Image, Roots, image, open, reason};
use crate::{Desk, Secrets};

const MAX_LINE_CHARS: usize = 2000;
/// Nothing can stop a read once it runs, so it must end by itself.
const MAX_SCAN_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 200_000;

#[derive(Debug, Clone, PartialEq)]
pub struct Read {
    pub path: String,
    /// The first line or entry, from 1.
    pub offset: usize,
    pub limit: usize,
    pub max_bytes: usize,
}

impl Read {
    pub(crate) fn run(&self, desk: &Desk) -> Result<(String, Option<Image>), String> {
        let roots = Roots::new(desk, &desk.reading_view())?;
        let read = || {
            let real = roots.readable(&self.path)?;
            // A path that opens needs no folders made, which spares most calls the look.
            let opened = match open(&real) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    desk.create_folders()?;
                    open(&real)
                }
                opened => opened,
            };
            let (file, metadata) = opened.map_err(reason)?;
            if metadata.is_dir() {
                return Ok((self.list(file).map_err(reason)?, None));
            }
            let mut file = BufReader::new(file);
            match image::read(&mut file, metadata.len()).map_err(reason)? {
                Some((text, image)) => Ok((text, Some(image))),
                None => {
                    Ok((self.lines(file, metadata.len(), &desk.secrets).map_err(reason)?, None))
                }
            }
        };
        read().map_err(|reason: String| format!("{}: {reason}", self.path))
    }

    fn lines(&self, file: BufReader<File>, size: u64, secrets: &Secrets) -> io::Result<String> {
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
            let fits = line.char_indices().nth(MAX_LINE_CHARS).map_or(line.len(), |(at, _)| at);
            // The first line is always shown, so that paging moves on.
            if !page.is_empty() && page.len() + fits + "1234567: \n".len() > self.max_bytes {
                break true;
            }
            let shown = head(line, fits.min(self.max_bytes));
            lossy |= str::from_utf8(&bytes).is_err() && shown.contains('\u{FFFD}');
            let _ = if shown.len() == line.len() {
                writeln!(page, "{next}: {line}")
            } else {
                writeln!(page, "{next}: {} [line cut]", secrets.mask_head(line, shown.len()))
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
        Ok(page)
    }

    fn list(&self, folder: File) -> io::Result<String> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            if names.len() == MAX_ENTRIES {
                return Err(io::Error::other(format!("has over {MAX_ENTRIES} entries")));
            }
            let kind = match entry.file_type() {
                FileType::Unknown => rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                kind => kind,
            };
            names.push(name.to_string_lossy().into_owned() + if kind.is_dir() { "/" } else { "" });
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
        let mut page = String::new();
        for (index, name) in names.iter().enumerate().skip(self.offset - 1) {
            let full = !page.is_empty() && page.len() + name.len() >= self.max_bytes;
            if full || index + 1 - self.offset == self.limit {
                let _ = write!(page, "[more follows: continue with offset {}]", index + 1);
                break;
            }
            let _ = writeln!(page, "{name}");
        }
        Ok(page)
    }
}
