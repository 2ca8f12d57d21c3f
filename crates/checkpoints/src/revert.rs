//! Works out how to take steps back in the files as they are now, which the user may have edited.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use similar::TextMerge;

use crate::tree::TreeReader;
use crate::{Change, Error, ObjectId, Omission, Step, Store, TreeNode};

/// Merging takes time that grows with the square of the changes.
const LARGEST_MERGE: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Reversal {
    /// From the files as they are now, sorted by path.
    pub changes: Vec<Change>,
    /// The paths where a change is not taken back.
    pub kept: BTreeMap<PathBuf, Obstacle>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Obstacle {
    /// It has been changed since, in a way that cannot be told apart.
    Edited,
    Omitted(Omission),
    /// As `Omitted`, and nothing is there now.
    Lost(Omission),
    /// The step made it, but may have put data there of which the store has no other copy.
    MayHoldLostData,
    /// See [`volery_core::Checkpoint::except`].
    Excepted,
}

/// The files, as far as the steps have been taken back.
struct Draft<'a> {
    now: TreeReader<'a>,
    planned: BTreeMap<PathBuf, Option<TreeNode>>,
}

impl Reversal {
    /// The steps come newest first.
    pub fn of(steps: &[&Step], now: ObjectId, store: &Store) -> Result<Self, Error> {
        let mut draft = Draft { now: TreeReader::new(store, now), planned: BTreeMap::new() };
        let mut kept = BTreeMap::new();
        let mut has_lost_data = false;
        for step in steps {
            let (own, excepted) = step.changes(store)?;
            has_lost_data |= own.iter().any(Change::removes_omitted);
            for change in excepted {
                if draft.node(&change.path)? != change.old {
                    kept.entry(change.path).or_insert(Obstacle::Excepted);
                }
            }
            for change in own {
                let present = draft.node(&change.path)?;
                if present == change.old || kept.contains_key(&change.path) {
                    continue;
                }
                let made =
                    Change { path: change.path.clone(), old: present, new: change.old.clone() };
                let outcome = match change.omission().or(made.omission()) {
                    Some(why) if made.old.is_none() => Err(Obstacle::Lost(why)),
                    Some(why) => Err(Obstacle::Omitted(why)),
                    None if has_lost_data && made.new.is_none() => Err(Obstacle::MayHoldLostData),
                    None if made.old == change.new => Ok(made.new),
                    None => {
                        merged(&change, made.old.as_ref(), store)?.map(Some).ok_or(Obstacle::Edited)
                    }
                };
                match outcome {
                    Ok(node) => drop(draft.planned.insert(change.path, node)),
                    Err(why) => drop(kept.insert(change.path, why)),
                }
            }
        }
        let changes = draft.into_changes(&mut kept)?;
        Ok(Self { changes, kept })
    }
}

impl Draft<'_> {
    fn node(&mut self, path: &Path) -> Result<Option<TreeNode>, Error> {
        self.planned.get(path).cloned().map_or_else(|| self.now.node(path), Ok)
    }

    /// Nothing is put back into a folder that the user has taken away.
    fn into_changes(
        mut self,
        kept: &mut BTreeMap<PathBuf, Obstacle>,
    ) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for (path, new) in self.planned.clone() {
            let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
            let folder = folder.map(|it| self.node(it)).transpose()?;
            let old = self.now.node(&path)?;
            if new.is_some() && !matches!(folder, None | Some(Some(TreeNode::Folder { .. }))) {
                self.planned.insert(path.clone(), old);
                kept.insert(path, Obstacle::Edited);
            } else if old != new {
                changes.push(Change { path, old, new });
            }
        }
        Ok(changes)
    }
}

/// The present file without the change, if the user's edits are to other lines.
fn merged(
    change: &Change,
    present: Option<&TreeNode>,
    store: &Store,
) -> Result<Option<TreeNode>, Error> {
    let file = |node: Option<&TreeNode>| match node {
        Some(TreeNode::File { mode, content }) => Some((*mode, *content)),
        _ => None,
    };
    let sides = [change.new.as_ref(), present, change.old.as_ref()].map(file);
    let [Some(made), Some(present), Some(wanted)] = sides else { return Ok(None) };
    let mode = if present.0 == made.0 { wanted.0 } else { present.0 };
    if present.1 == made.1 || wanted.1 == made.1 {
        let content = if present.1 == made.1 { wanted.1 } else { present.1 };
        return Ok(Some(TreeNode::File { mode, content }));
    }
    let text = |(_, content)| -> Result<Option<String>, Error> {
        let bytes =
            Some(store.get(content)?).filter(|it| it.len() <= LARGEST_MERGE && !it.contains(&0));
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()))
    };
    let (Some(made), Some(present), Some(wanted)) = (text(made)?, text(present)?, text(wanted)?)
    else {
        return Ok(None);
    };
    let merge = TextMerge::from_lines(&made, &present, &wanted);
    if merge.is_conflicted() {
        return Ok(None);
    }
    Ok(Some(TreeNode::File { mode, content: store.put(merge.to_string().as_bytes())? }))
}
