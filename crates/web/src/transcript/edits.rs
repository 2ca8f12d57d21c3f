//! The arguments of a call that edits files, as one diff.

use serde_json::Value;
use volery_project::FileEdit;

#[derive(Debug, Default)]
pub(super) struct Patch {
    pub paths: Vec<String>,
    pub text: String,
}

pub(super) fn patch(arguments: &Value) -> Option<Patch> {
    let (edits, mut patch) = (FileEdit::of_arguments(arguments), Patch::default());
    let has_several = edits.len() > 1;
    for FileEdit { path, lines, .. } in edits {
        patch.text.extend(has_several.then(|| format!("@@ {path}\n")));
        patch.text += &lines;
        patch.paths.push(path);
    }
    patch.paths.dedup();
    Some(patch).filter(|patch| !patch.text.is_empty())
}
