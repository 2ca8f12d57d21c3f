//! How attached files are put to a model: each is a paragraph at the end of the user's message.

use std::path::Path;

const MARK: &str = "Attached: `";

/// Names a file that the agent can open at `path`.
pub fn append_file(message: &mut String, path: &Path, bytes: u64) {
    append(message, &format!("{MARK}{}` ({bytes} bytes)", path.display()));
}

/// Quotes a file for an agent that cannot open files.
pub fn append_text(message: &mut String, name: &str, content: &str) {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let content = content.trim_start_matches('\u{feff}').trim_end();
    append(message, &format!("{MARK}{name}`\n\n{fence}\n{content}\n{fence}"));
}

fn append(message: &mut String, paragraph: &str) {
    if !message.is_empty() {
        message.push_str("\n\n");
    }
    message.push_str(paragraph);
}
