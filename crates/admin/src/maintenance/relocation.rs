//! Points a restored project's state at its new state folder and root.
//!
//! The core's decisions do not depend on these paths. But with the old ones, the copy would commit
//! to the original's worktrees and close its panes.

use std::path::{Path, PathBuf};

use volery_core::{Locations, Project, Worktree};
use volery_project::{ProjectDir, plan_pane};

pub(super) struct Relocation<'a> {
    /// The new state folder and the namespace for its branches, if the folder differs from the
    /// original.
    dir: Option<(&'a ProjectDir, &'a str)>,
    /// The old root and the new one, without their common suffix, since a checkout may start above
    /// its root.
    roots: (&'a Path, &'a Path),
}

impl<'a> Relocation<'a> {
    pub fn new(dir: Option<(&'a ProjectDir, &'a str)>, mut roots: (&'a Path, &'a Path)) -> Self {
        while roots.0.file_name() == roots.1.file_name()
            && let Some(parents) = roots.0.parent().zip(roots.1.parent())
        {
            roots = parents;
        }
        Self { dir, roots }
    }

    /// The new paths of the worktrees, folders and panes that have moved.
    pub fn locations(&self, project: &Project) -> Locations {
        let mut locations = Locations::default();
        let of_tasks =
            project.tasks().filter_map(|it| Some((&it.agent, it.progress.tree.as_ref()?)));
        for (owner, tree) in project.head().worktrees.iter().chain(of_tasks) {
            let moved = Some(self.tree(tree)).filter(|moved| moved != tree);
            locations.worktrees.extend(moved.map(|tree| (owner.clone(), tree)));
        }
        for team in project.teams() {
            locations
                .team_folders
                .extend(self.path(&team.settings.cwd).map(|it| (team.id.clone(), it)));
        }
        for task in project.tasks() {
            locations
                .task_folders
                .extend(self.path(&task.definition.cwd).map(|it| (task.id.clone(), it)));
            if let Some((dir, _)) = self.dir.filter(|_| task.definition.pane.is_some()) {
                locations
                    .panes
                    .insert(task.id.clone(), plan_pane(project.spec(), dir, &task.id).ok());
            }
        }
        locations
    }

    /// The new path, or `None` if it has not moved.
    fn path(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(self.roots.0).ok()?;
        Some(self.roots.1.iter().chain(rest).collect()).filter(|moved| moved != path)
    }

    fn tree(&self, tree: &Worktree) -> Worktree {
        let mut tree = tree.clone();
        tree.checkout = self.path(&tree.checkout).unwrap_or(tree.checkout);
        tree.git_dir = self.path(&tree.git_dir).unwrap_or(tree.git_dir);
        if let Some((dir, space)) = self.dir {
            let name = tree.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (tree.path, tree.branch) = dir.worktree_in(space, &name);
        }
        tree
    }
}
