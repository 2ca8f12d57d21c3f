//! Points a restored project's rows at its new state folder and root.
//!
//! The core decides nothing by these paths. Left as they were, they would have the copy commit to
//! the original's worktrees and close its panes.

use std::path::{Path, PathBuf};

use volery_core::{Change, Snapshot, Worktree};
use volery_store::Writer;

use crate::coder::plan_pane;
use crate::{Error, ProjectDir};

pub(super) struct Relocation<'a> {
    /// Set if the state folder is another.
    dir: Option<&'a ProjectDir>,
    /// The old root and the new, less the end that they share: a checkout may start above its root.
    roots: (&'a Path, &'a Path),
}

impl<'a> Relocation<'a> {
    pub fn new(dir: Option<&'a ProjectDir>, mut roots: (&'a Path, &'a Path)) -> Self {
        while roots.0.file_name() == roots.1.file_name()
            && let Some(parents) = roots.0.parent().zip(roots.1.parent())
        {
            roots = parents;
        }
        Self { dir, roots }
    }

    pub fn apply(&self, journal: &mut Writer) -> Result<(), Error> {
        let Snapshot { spec, mut head, mut tasks, mut teams, .. } = journal.snapshot()?;
        head.worktrees.values_mut().for_each(|tree| self.move_tree(tree));
        teams.iter_mut().for_each(|team| self.move_path(&mut team.charter.cwd));
        for task in &mut tasks {
            self.move_path(&mut task.order.cwd);
            task.progress.tree.iter_mut().for_each(|tree| self.move_tree(tree));
            if let Some(dir) = self.dir.filter(|_| task.order.pane.is_some()) {
                task.order.pane = plan_pane(&spec, dir, &task.id).ok();
            }
        }
        let tasks = tasks.iter().map(|task| Change::Task(&task.id, Some(task)));
        let teams = teams.iter().map(|team| Change::Team(&team.id, Some(team)));
        Ok(journal.commit(tasks.chain(teams).chain([Change::Head(&head)]))?)
    }

    fn move_path(&self, path: &mut PathBuf) {
        if let Ok(rest) = path.strip_prefix(self.roots.0) {
            *path = self.roots.1.iter().chain(rest).collect();
        }
    }

    fn move_tree(&self, tree: &mut Worktree) {
        self.move_path(&mut tree.checkout);
        self.move_path(&mut tree.git_dir);
        if let Some(dir) = self.dir {
            let name = tree.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (tree.path, tree.branch) = dir.worktree(&name, &dir.own_branch(&name));
        }
    }
}
