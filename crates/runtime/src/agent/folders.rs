//! Where an agent works.

use std::path::{Path, PathBuf};

use volery_core::{Project, Worktree};
use volery_spec::{AgentId, Workspace};

use super::Resources;

pub(crate) struct AgentFolders {
    pub kind: Workspace,
    pub workspace: PathBuf,
    /// Holds the `HOME` of its commands, and the files of its CLI.
    pub folder: PathBuf,
    /// What a worktree needs from outside itself.
    pub readable: Vec<PathBuf>,
    pub tree: Option<Worktree>,
}

impl AgentFolders {
    /// A task's sub-agents have the task's folder as their `project`.
    pub fn of(resources: &Resources, project: &Project, id: &AgentId) -> Result<Self, String> {
        let member = resources.member(id)?;
        let top = project.agent(id.as_str()).and_then(|agent| agent.ancestors().first());
        let kind = member.entry.workspace;
        let owner =
            top.filter(|top| kind == Workspace::Project && top.task().is_some()).unwrap_or(id);
        let (folder, cwd) = match project.task_of(owner) {
            Some(task) => (resources.dir.task_folder(task.id.as_str()), &task.definition.cwd),
            // A platform's chat shares no private files with the team or with another chat.
            None if project
                .agent(id.as_str())
                .is_some_and(|it| project.serves_platform_chat(it)) =>
            {
                let own =
                    top.map_or(id.clone(), |chat| format!("{chat}~{}", member.id).as_str().into());
                (resources.dir.agent_folder(&own), &resources.project)
            }
            None => (resources.dir.agent_folder(&member.id), &resources.project),
        };
        let is_task = owner.task().is_some();
        Ok(match project.worktree_of(owner).filter(|_| is_task || kind == Workspace::Worktree) {
            Some(tree) => Self::in_worktree(tree, cwd, folder),
            None if is_task || kind == Workspace::Project => Self::in_checkout(cwd, folder),
            None => Self {
                kind,
                workspace: folder.join("workspace"),
                folder,
                readable: Vec::new(),
                tree: None,
            },
        })
    }

    pub fn in_checkout(cwd: &Path, folder: PathBuf) -> Self {
        Self {
            kind: Workspace::Project,
            workspace: cwd.into(),
            folder,
            readable: Vec::new(),
            tree: None,
        }
    }

    /// `cwd` is the same place in the checkout.
    pub fn in_worktree(tree: &Worktree, cwd: &Path, folder: PathBuf) -> Self {
        let within = cwd.strip_prefix(&tree.checkout).unwrap_or(Path::new(""));
        // A commit may have made the folder a symlink, which must not move the workspace.
        let is_real = |path: &PathBuf| {
            let top = tree.path.canonicalize();
            path.canonicalize().is_ok_and(|real| top.is_ok_and(|top| real == top.join(within)))
        };
        let inner = Some(tree.path.iter().chain(within).collect()).filter(is_real);
        let workspace = inner.unwrap_or(tree.path.clone());
        let readable = vec![tree.path.clone(), tree.git_dir.clone()];
        Self { kind: Workspace::Worktree, workspace, folder, readable, tree: Some(tree.clone()) }
    }
}
