//! What a person is told of an undo.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use volery_checkpoints::{Obstacle, Reversal, Store, TreeNode};
use volery_core::Undone;
use volery_project::Error;
use volery_spec::AgentId;

const LARGEST_DIFFED: usize = 1 << 20;

/// What an undo would do, or did.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Undo {
    /// Whose changes these are.
    pub agents: BTreeSet<AgentId>,
    /// Whether that agent has had later turns, in which the checkpoints show no change.
    pub skips_later_turns: bool,
    pub workspaces: Vec<WorkspaceUndo>,
    /// Once it is done, undoing to this event brings the changes back.
    pub redo_event: Option<u64>,
    #[serde(skip)]
    pub(crate) undone: Undone,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct WorkspaceUndo {
    pub folder: PathBuf,
    pub files: Vec<FileUndo>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct FileUndo {
    pub path: String,
    pub action: UndoAction,
    /// Why it is kept, or why it failed.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoAction {
    Restore,
    Delete,
    Keep,
    /// It is gone, and cannot be brought back.
    Lost,
    Failed,
}

impl Undo {
    pub fn files(&self) -> impl Iterator<Item = &FileUndo> {
        self.workspaces.iter().flat_map(|it| &it.files)
    }
}

/// A folder is listed only if nothing in it is.
pub(crate) fn listed(
    Reversal { changes, kept }: Reversal,
    failures: Vec<(PathBuf, volery_checkpoints::Error)>,
) -> Vec<FileUndo> {
    let mut files = BTreeMap::new();
    for change in &changes {
        let action = if change.new.is_some() { UndoAction::Restore } else { UndoAction::Delete };
        files.insert(change.path.clone(), (action, None));
    }
    for (path, why) in kept {
        let is_lost = matches!(why, Obstacle::Lost(_));
        files.insert(
            path,
            (if is_lost { UndoAction::Lost } else { UndoAction::Keep }, Some(reason(why))),
        );
    }
    for folder in changes.iter().filter(|change| change.is_of_folder()) {
        let next = files.range(folder.path.clone()..).nth(1);
        if next.is_some_and(|(path, _)| path.starts_with(&folder.path)) {
            files.remove(&folder.path);
        }
    }
    files.extend(
        failures.into_iter().map(|(path, why)| (path, (UndoAction::Failed, Some(why.to_string())))),
    );
    let file = |(path, (action, why)): (PathBuf, _)| FileUndo {
        path: path.to_string_lossy().into(),
        action,
        why,
    };
    files.into_iter().map(file).collect()
}

pub(crate) fn reason(kept: Obstacle) -> String {
    match kept {
        Obstacle::Edited => "it has been changed since".into(),
        Obstacle::MayHoldLostData => "it may hold the only copy of what is lost".into(),
        Obstacle::Excepted => {
            "it was moved from a place that checkpoints leave out, or has changed \
                               since the agent was cut short"
                .into()
        }
        Obstacle::Lost(why) | Obstacle::Omitted(why) => {
            format!("it is or was {why}, so the checkpoints have no copy")
        }
    }
}

/// What a diff compares.
pub(crate) fn as_text(node: Option<&TreeNode>, store: &Store) -> Result<Option<String>, Error> {
    Ok(match node {
        Some(TreeNode::File { content, .. }) => {
            let bytes = store.get(*content)?;
            let (length, is_plain) =
                (bytes.len(), bytes.len() <= LARGEST_DIFFED && !bytes.contains(&0));
            let text = String::from_utf8(bytes).ok().filter(|_| is_plain);
            Some(text.unwrap_or_else(|| format!("[{length} bytes that are not shown]\n")))
        }
        Some(TreeNode::Link(target)) => {
            Some(format!("[a symlink to {}]\n", String::from_utf8_lossy(target)))
        }
        Some(TreeNode::Folder { .. } | TreeNode::Omitted(_)) | None => None,
    })
}
