//! Shows a person what a change would do, as a unified diff.

use std::io;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::commit::FileChange;
use super::text::FileText;

/// A preview is made on the project process's only thread, so it must be quick.
pub(super) const MAX_FILE_BYTES: u64 = 2 << 20;
pub(super) const MAX_DIFF_BYTES: usize = 256 << 10;
const ABSENT: &str = "/dev/null";

/// Empty if the texts are the same.
pub fn diff(name: &str, old: &str, new: &str) -> String {
    if old == new { String::new() } else { unified(name, Some(old), Some(new)) }
}

/// `None` if the file is there and too large to compare.
pub(super) fn of_change(name: &str, real: &Path, change: &FileChange) -> Option<String> {
    let new = match change {
        FileChange::Write(text) if text.body.len() as u64 > MAX_FILE_BYTES => return None,
        FileChange::Write(text) => Some(text.body.as_str()),
        FileChange::Delete => None,
    };
    let old = match real.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Ok(found) if found.is_symlink() => {
            Some(format!("[a symlink to {}]\n", real.read_link().ok()?.display()))
        }
        Ok(found) if found.len() <= MAX_FILE_BYTES => {
            let opaque = |_| format!("[{} bytes that are not text]\n", found.len());
            Some(FileText::read(real, MAX_FILE_BYTES).map_or_else(opaque, |text| text.body))
        }
        _ => return None,
    };
    Some(unified(name, old.as_deref(), new))
}

/// `None` stands for a file that is not there.
pub fn unified(name: &str, old: Option<&str>, new: Option<&str>) -> String {
    // A line break in a name could pass for a part of the diff.
    let name = name.replace(char::is_control, "\u{FFFD}");
    let label = |text: Option<&str>| if text.is_some() { &name } else { ABSENT };
    // Past the timeout the diff is still right, only longer.
    let lines = TextDiff::configure()
        .timeout(Duration::from_millis(100))
        .diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
    // A terminal shows no difference between the two.
    let endings = match old.zip(new).map(|(old, new)| (old.contains("\r\n"), new.contains("\r\n")))
    {
        Some((true, false)) => "\\ Line endings change from CRLF to LF\n",
        Some((false, true)) => "\\ Line endings change from LF to CRLF\n",
        _ => "",
    };
    format!("--- {}\n+++ {}\n{}{endings}", label(old), label(new), lines.unified_diff())
}
