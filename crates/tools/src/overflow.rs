//! Keeps output that is too long for a model in a file that it can page through.
//!
//! The files lie in the agent's `HOME`, so that its commands can read them too. Those can also
//! change that folder, so no symlink is followed and no existing file is opened.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, mkdirat, openat, statat, unlinkat};
use volery_fs::open_exact;
use volery_spec::text::{head, tail};

use crate::content::lines::MAX_LINE_CHARS;
use crate::context::ToolContext;

pub(crate) const MAX_SHOWN_BYTES: usize = 20_000;
const FOLDER: &str = ".outputs";
const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FOLDER_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 100;

/// Masks the secrets in `text`. If it is too long, saves it in a file, and gives its start, its end and
/// the path.
pub async fn bounded(context: &Arc<ToolContext>, text: String) -> String {
    context.learn_secrets(false).await;
    if text.len() <= MAX_SHOWN_BYTES {
        return context.masked(text);
    }
    context
        .off_thread(|context| Ok(cut_and_saved(context, text)))
        .await
        .unwrap_or_else(|why| why.to_string())
}

fn cut_and_saved(context: &ToolContext, text: String) -> String {
    let text = context.masked(text);
    if text.len() <= MAX_SHOWN_BYTES {
        return text;
    }
    format!("{}\n{}", ends(&text, MAX_SHOWN_BYTES), keep(context, &text))
}

/// Saves text that is masked already. Gives the line that tells the model where it is.
pub(crate) fn keep(context: &ToolContext, masked: &str) -> String {
    let text = match masked.len() > MAX_FILE_BYTES {
        true => pageable(&ends(masked, MAX_FILE_BYTES)),
        false => pageable(masked),
    };
    match save(context, &text) {
        Ok(path) => format!("[saved as {} lines in {}]", text.lines().count(), path.display()),
        Err(error) => format!("[the rest could not be saved: {error}]"),
    }
}

fn ends(text: &str, max_bytes: usize) -> String {
    let (start, end) = (head(text, max_bytes / 2), tail(text, max_bytes / 2));
    format!("{start}\n[truncated: {} bytes omitted]\n{end}", text.len() - start.len() - end.len())
}

/// Wraps long lines and replaces NULs, since `file.read` cuts the former and refuses the latter.
fn pageable(text: &str) -> String {
    let mut lines = String::with_capacity(text.len());
    let mut width = 0;
    for character in text.chars() {
        if character == '\n' {
            width = 0;
        } else if width == MAX_LINE_CHARS {
            lines.push('\n');
            width = 1;
        } else {
            width += 1;
        }
        lines.push(if character == '\0' { '?' } else { character });
    }
    lines
}

fn save(context: &ToolContext, text: &str) -> io::Result<PathBuf> {
    context.create_folders().map_err(io::Error::other)?;
    let folders = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let home = open_exact(&context.home.canonicalize()?, OFlags::RDONLY | OFlags::DIRECTORY)?;
    // The unlink removes anything that is not a folder. If either call fails in a way that matters, the
    // open reports it.
    let _ = unlinkat(&home, FOLDER, AtFlags::empty());
    let _ = mkdirat(&home, FOLDER, Mode::RWXU);
    let folder = File::from(openat(&home, FOLDER, folders, Mode::empty())?);
    make_room(&folder, text.len())?;
    let name = format!("{:08x}.txt", fastrand::u32(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(&folder, &name, flags, Mode::RUSR | Mode::WUSR)?)
        .write_all(text.as_bytes())?;
    Ok(context.home.join(FOLDER).join(name))
}

/// Removes the oldest files until one more of this size fits.
fn make_room(folder: &File, mut bytes: usize) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in Dir::read_from(folder)?.take(100 * MAX_FILES) {
        let name = entry?.file_name().to_owned();
        if name.to_bytes().ends_with(b".txt")
            && let Ok(stat) = statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)
        {
            files.push(((stat.st_mtime, stat.st_mtime_nsec), stat.st_size as usize, name));
        }
    }
    files.sort_unstable();
    for (newer, (_, size, name)) in files.iter().rev().enumerate() {
        bytes = bytes.saturating_add(*size);
        if bytes > MAX_FOLDER_BYTES || newer + 1 >= MAX_FILES {
            let _ = unlinkat(folder, name, AtFlags::empty());
        }
    }
    Ok(())
}
