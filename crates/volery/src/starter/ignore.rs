//! Adds to `.gitignore` what Volery writes in the repository.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use volery_config::CONFIG_FOLDERS;

use super::plan::{FileAction, PlannedFile};

const FILE: &str = ".gitignore";
/// Where prompts go that are too long for a pane's command line. It can be in any folder that a
/// task runs in.
const PROMPTS: &str = ".volery-tasks/";

/// Plans the lines to add, or `None` if none is missing. `state` is the state folder relative to
/// the root, if it is inside it.
pub fn plan(root: &Path, state: Option<&Path>) -> io::Result<Option<PlannedFile>> {
    let file = root.join(FILE);
    if file.is_symlink() {
        return Err(io::Error::other(
            "`.gitignore` is a link, which Git does not follow. Replace it, or pass --no-gitignore.",
        ));
    }
    let (old, action) = match fs::read(file) {
        Ok(bytes) => (String::from_utf8_lossy(&bytes).into_owned(), FileAction::Extend),
        Err(error) if error.kind() == ErrorKind::NotFound => (String::new(), FileAction::Create),
        Err(error) => return Err(io::Error::other(format!("cannot read {FILE}: {error}"))),
    };
    let is_listed = |pattern: &String| {
        let mut lines = old.trim_start_matches('\u{feff}').lines();
        lines.any(|line| line.trim_end().trim_matches('/') == pattern.trim_matches('/'))
    };
    let end = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let missing = patterns(state).into_iter().filter(|pattern| !is_listed(pattern));
    let lines: String = missing.map(|pattern| pattern + end).collect();
    let start = if old.is_empty() || old.ends_with('\n') { "" } else { end };
    let text = format!("{start}{lines}");
    Ok((!lines.is_empty()).then(|| PlannedFile { path: FILE.into(), action, text }))
}

fn patterns(state: Option<&Path>) -> Vec<String> {
    let folders = match state {
        None => Vec::new(),
        // These folders also hold files that belong in the repository, so only the state inside
        // them is ignored.
        Some(shared) if CONFIG_FOLDERS.iter().chain(&[""]).any(|it| shared == Path::new(it)) => {
            vec![shared.join("projects"), shared.join("archive")]
        }
        Some(own) => vec![own.to_owned()],
    };
    let anchored = folders.iter().map(|folder| format!("/{}/", escaped(&folder.to_string_lossy())));
    [PROMPTS.to_owned()].into_iter().chain(anchored).collect()
}

fn escaped(path: &str) -> String {
    path.chars().flat_map(|c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
