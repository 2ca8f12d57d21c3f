//! How attached files are written into a user's message, and read back for display.
//!
//! The journal holds a message as one text, which is what the model gets. Each attachment is a
//! paragraph at its end. Only this module knows that format.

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

/// A stored message, taken apart again.
#[derive(Debug, PartialEq)]
pub struct AttachedMessage<'a> {
    /// What the user typed.
    pub words: &'a str,
    /// The path of each named file among the artifacts.
    pub files: Vec<&'a str>,
    /// The quoted files, as Markdown.
    pub quoted: &'a str,
}

impl<'a> AttachedMessage<'a> {
    pub fn read(message: &'a str) -> Self {
        let (mut words, mut files) = (message, Vec::new());
        loop {
            let (before, last) = words.rsplit_once("\n\n").unwrap_or(("", words));
            let Some(path) = named_file(last) else { break };
            files.insert(0, path);
            words = before;
        }
        let (words, quoted) = words.split_at(first_quote(words).unwrap_or(words.len()));
        Self { words: words.trim_end(), files, quoted }
    }
}

/// The path among the artifacts, from a paragraph that names a file.
fn named_file(paragraph: &str) -> Option<&str> {
    let (path, size) = paragraph.strip_prefix(MARK)?.strip_suffix(" bytes)")?.rsplit_once("` (")?;
    size.parse::<u64>().ok()?;
    Some(path.rsplit_once("/artifacts/")?.1)
}

/// Where the first quoted file starts.
fn first_quote(text: &str) -> Option<usize> {
    text.match_indices(MARK).map(|(at, _)| at).find(|at| {
        let (before, after) = text.split_at(*at);
        (before.is_empty() || before.ends_with("\n\n"))
            && after.split_once('\n').is_some_and(|(_, rest)| rest.starts_with("\n```"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_appended_is_read_back() {
        let mut named = "Look.".to_owned();
        append_file(&mut named, Path::new("/artifacts/user/a.png"), 3);
        append_file(&mut named, Path::new("/state/artifacts/user/b.png"), 4);
        let files = vec!["user/a.png", "user/b.png"];
        assert_eq!(
            AttachedMessage::read(&named),
            AttachedMessage { words: "Look.", files, quoted: "" }
        );

        let mut quoting = "Read.".to_owned();
        append_text(&mut quoting, "notes.md", "```\ncode\n```\n");
        let read = AttachedMessage::read(&quoting);
        assert_eq!(read.words, "Read.");
        assert_eq!(read.quoted, "Attached: `notes.md`\n\n````\n```\ncode\n```\n````");
    }
}
