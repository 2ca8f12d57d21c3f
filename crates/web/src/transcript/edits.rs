//! The arguments of a call that edits files, as a diff. Each coding CLI has its own names for them.

use std::fmt::Write;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

const PATHS: [&str; 3] = ["path", "file_path", "filePath"];
const LISTS: [&str; 3] = ["operations", "edits", "changes"];
const OLD: [&str; 4] = ["search", "old_string", "oldString", "oldText"];
const NEW: [&str; 4] = ["replace", "new_string", "newString", "newText"];
/// After this time, the diff settles for a correct result that may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct Patch {
    pub paths: Vec<String>,
    pub text: String,
}

pub(super) fn patch(arguments: &Value) -> Option<Patch> {
    let list = LISTS.iter().find_map(|key| arguments[key].as_array());
    let mut patch = Patch::default();
    let edits = list.map_or(std::slice::from_ref(arguments), Vec::as_slice);
    for edit in edits {
        let path = text(edit, &PATHS).or(text(arguments, &PATHS))?;
        let lines = match (text(edit, &OLD), text(edit, &NEW)) {
            (Some(old), Some(new)) => compare(old, new),
            _ if edit["op"] == "delete" => "The file is deleted.\n".into(),
            _ if let Some(diff) = edit["diff"].as_str() => format!("{}\n", diff.trim_end()),
            _ => compare("", edit["content"].as_str()?),
        };
        if edits.len() > 1 {
            let _ = writeln!(patch.text, "@@ {path}");
        }
        patch.text += &lines;
        patch.paths.push(path.into());
    }
    patch.paths.dedup();
    Some(patch).filter(|patch| !patch.text.is_empty())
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
            let Patch { paths, text } = patch(&arguments).unwrap();
            assert_eq!((paths.concat().as_str(), text.as_str()), ("a", " x\n-y\n+z\n"));
        }
        assert!(patch(&json!({"path": "a"})).is_none());
        assert!(patch(&json!({"content": "a"})).is_none());
    }
}
