//! Gives a fork's agents their files as they were at its event, from the checkpoints.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use volery_checkpoints::{Error as CheckpointError, ObjectId, Omission, Store, TreeNode};
use volery_core::Timestamp;
use volery_project::checkpoints::{CHECKOUT, CHECKPOINTS};
use volery_project::{Error, ProjectDir, View, at};
use volery_worktrees::Repo;

use super::branches::failed;
use super::record::PathRewriter;

/// The workspaces that a fork at an earlier event takes from checkpoints, by name.
pub(super) struct Rewind {
    trees: BTreeMap<PathBuf, ObjectId>,
    /// Those whose checkpoint has been deleted.
    gone: Vec<PathBuf>,
}

impl Rewind {
    /// The checkout is among them only if agents work there, and have changed it since.
    pub fn to(
        event: u64,
        view: &View,
        parent: &ProjectDir,
        uses_checkout: bool,
    ) -> Result<Self, Error> {
        let (store, mut trees, mut gone) = (parent.checkpoints(), BTreeMap::new(), Vec::new());
        let theirs = parent.path().join(CHECKOUT);
        let histories =
            if event < view.last_seq()? { view.checkpoints()? } else { BTreeMap::new() };
        for (name, history) in histories {
            let is_wanted = match name == Path::new(CHECKOUT) {
                true => uses_checkout && history.after(event).next().is_some(),
                false => name.is_relative(),
            };
            match history.tree_at(event).filter(|_| is_wanted).map(|tree| (tree, store.get(tree))) {
                Some((tree, Ok(_))) => drop(trees.insert(name, tree)),
                Some((_, Err(CheckpointError::Gone))) => gone.push(name),
                None => {}
                Some((_, Err(error))) => return Err(error.into()),
            }
        }
        // A fork's own checkout goes when that is removed, so it is never shared.
        if theirs.is_dir() && !trees.contains_key(Path::new(CHECKOUT)) {
            let tree = parent.workspace(&store, CHECKOUT.as_ref(), &theirs).lock()?.look()?;
            trees.insert(CHECKOUT.into(), tree);
        }
        Ok(Self { trees, gone })
    }

    pub fn has(&self, name: &Path) -> bool {
        self.trees.contains_key(name)
    }

    /// The user's checkout must stay as it is, so the fork gets a clone of its own.
    pub async fn make_checkout(
        &self,
        theirs: &Path,
        dir: &ProjectDir,
        time: Timestamp,
    ) -> Result<(), Error> {
        let own = dir.path().join(CHECKOUT);
        if !self.has(Path::new(CHECKOUT)) {
            return Ok(());
        }
        match Repo::open(theirs).await {
            Ok(repo) if theirs.canonicalize().is_ok_and(|it| it == repo.top()) => {
                repo.clone_without_files(&own, time.0 / 1000).await.map_err(failed)
            }
            _ => fs::create_dir(&own).map_err(at(&own)),
        }
    }

    /// Rewinds those that the fork has. Returns them, and the files that stay as they are now.
    pub fn apply(
        &self,
        dir: &ProjectDir,
        moved: &PathRewriter,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
        let (store, checkout) = (dir.checkpoints(), dir.path().join(CHECKOUT));
        let (mut rewound, mut missed) = (Vec::new(), self.gone.clone());
        for (name, tree) in &self.trees {
            let mut workspace = dir.workspace(&store, name, &checkout);
            let root = workspace.root().to_owned();
            if !root.is_dir() {
                continue;
            }
            let mut locked = workspace.lock()?;
            let mut changes = store.changes(locked.look()?, *tree)?;
            for change in &mut changes {
                if let Some(TreeNode::Link(target)) = &mut change.new
                    && let Some(own) = str::from_utf8(target).ok().and_then(|it| moved.text(it))
                {
                    *target = Path::new(&own).as_os_str().as_bytes().into();
                }
            }
            let failures = locked.restore(&changes, None)?.into_iter().map(|(path, _)| path);
            let is_missed = |change: &&volery_checkpoints::Change| {
                change.omission().is_some_and(|why| why != Omission::Cache)
            };
            let omitted = changes.iter().filter(is_missed).map(|it| it.path.clone());
            missed.extend(failures.chain(omitted).map(|path| name.join(path)));
            rewound.push(name.clone());
        }
        Ok((rewound, missed))
    }
}

/// A fork can be undone, and forked again, at the events that it shares with its original.
pub(super) fn copy_store(parent: &ProjectDir, draft: &ProjectDir) -> Result<(), Error> {
    let folder = draft.path().join(CHECKPOINTS);
    volery_fs::make_private(&folder).map_err(at(&folder))?;
    Ok(parent.checkpoints().copy_to(&folder.join(Store::FILE)).map(drop)?)
}
