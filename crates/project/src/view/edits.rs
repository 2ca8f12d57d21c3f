//! What a call changes in each file: from a unified diff, or from the call's arguments, for which each
//! coding CLI has its own names.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

const PATHS: [&str; 3] = ["path", "file_path", "filePath"];
const LISTS: [&str; 3] = ["operations", "edits", "changes"];
const OLD: [&str; 4] = ["search", "old_string", "oldString", "oldText"];
const NEW: [&str; 4] = ["replace", "new_string", "newString", "newText"];
const ABSENT: &str = "/dev/null";
/// After this time, the diff settles for a correct result that may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub struct FileEdit {
    pub path: String,
    /// The file is known not to have existed.
    pub is_new: bool,
    /// As in a unified diff, though the `@@` lines may be missing.
    pub lines: String,
}

impl FileEdit {
    /// Empty unless these are the arguments of an edit.
    pub fn of_arguments(arguments: &Value) -> Vec<Self> {
        let list = LISTS.iter().find_map(|key| arguments[key].as_array());
        let edit = |edit: &Value| {
            let path = text(edit, &PATHS).or(text(arguments, &PATHS))?.into();
            let lines = match (text(edit, &OLD), text(edit, &NEW)) {
                (Some(old), Some(new)) => compare(old, new),
                _ if edit["op"] == "delete" => "The file is deleted.\n".into(),
                // Codex gives a new file's text in place of a diff.
                _ if edit["kind"]["type"] == "add" => compare("", edit["diff"].as_str()?),
                _ if let Some(diff) = edit["diff"].as_str() => format!("{}\n", diff.trim_end()),
                _ => compare("", edit["content"].as_str()?),
            };
            Some(Self { path, is_new: false, lines })
        };
        let edits = list.map_or(std::slice::from_ref(arguments), Vec::as_slice);
        edits.iter().map(edit).collect::<Option<_>>().unwrap_or_default()
    }

    /// Reads a diff that the file tools made.
    pub fn of_diff(diff: &str) -> Vec<Self> {
        let (mut edits, mut old_name) = (Vec::<Self>::new(), "");
        // A removed line can look like a file's heading, so the lines of each hunk are counted.
        let mut left = 0;
        for line in diff.split_terminator('\n') {
            if left == 0
                && let Some(name) = line.strip_prefix("--- ")
            {
                old_name = name;
            } else if left == 0
                && let Some(name) = line.strip_prefix("+++ ")
            {
                let path = if name == ABSENT { old_name } else { name }.into();
                edits.push(Self { path, is_new: old_name == ABSENT, lines: String::new() });
            } else if let Some(edit) = edits.last_mut() {
                left = match line.chars().next() {
                    Some('@') => line.split(' ').skip(1).take(2).map(range_length).sum(),
                    Some('+' | '-') => usize::saturating_sub(left, 1),
                    Some(' ') => left.saturating_sub(2),
                    _ => left,
                };
                edit.lines.extend([line, "\n"]);
            }
        }
        edits
    }

    /// The text before and after, for each hunk.
    pub fn hunks(&self) -> Vec<(String, String)> {
        let mut hunks = vec![(String::new(), String::new())];
        for line in self.lines.split_inclusive('\n') {
            match (line.split_at_checked(1), hunks.last_mut()) {
                (Some(("@", _)), _) => hunks.push(Default::default()),
                (Some(("-", text)), Some((old, _))) => *old += text,
                (Some(("+", text)), Some((_, new))) => *new += text,
                (Some((" ", text)), Some((old, new))) => {
                    *old += text;
                    *new += text;
                }
                _ => {}
            }
        }
        hunks.retain(|(old, new)| old != new);
        hunks
    }
}

/// Of a range such as `-3,7` or `+3`.
fn range_length(range: &str) -> usize {
    range.split_once(',').and_then(|(_, length)| length.parse().ok()).unwrap_or(1)
}

fn text<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| object[key].as_str())
}

fn compare(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    diff.iter_all_changes().map(|line| format!("{}{}\n", line.tag(), line.value())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn edits_of_any_spelling_become_diffs_and_other_calls_do_not() {
        for arguments in [
            json!({"operations": [{"op": "update", "path": "a", "search": "x\ny", "replace": "x\nz"}]}),
            json!({"file_path": "a", "old_string": "x\ny", "new_string": "x\nz"}),
            json!({"path": "a", "edits": [{"oldText": "x\ny", "newText": "x\nz"}]}),
            json!({"changes": [{"path": "a", "diff": " x\n-y\n+z"}]}),
        ] {
            let edit = FileEdit { path: "a".into(), is_new: false, lines: " x\n-y\n+z\n".into() };
            assert_eq!(FileEdit::of_arguments(&arguments), [edit]);
        }
        assert_eq!(FileEdit::of_arguments(&json!({"path": "a"})), []);
        assert_eq!(FileEdit::of_arguments(&json!({"content": "a"})), []);
    }

    #[test]
    fn a_changed_line_cannot_pass_for_another_file() {
        let diff = volery_tools::diff("a.sql", "one\n-- old\n", "one\n++ new\n")
            + "--- /dev/null\n+++ b\n@@ -0,0 +1 @@\n+b\n";
        let [a, b] = &FileEdit::of_diff(&diff)[..] else { panic!("{diff}") };
        assert_eq!(a.hunks(), [("one\n-- old\n".into(), "one\n++ new\n".into())]);
        assert_eq!((a.is_new, b.is_new, b.path.as_str()), (false, true, "b"));
    }
}
