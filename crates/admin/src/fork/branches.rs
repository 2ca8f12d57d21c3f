//! The fork's own branches and worktrees, which start from the work in the original's.

use std::collections::BTreeMap;
use std::path::Path;

use volery_core::{Project, Task, Worktree};
use volery_project::{Error, ProjectDir, git_tree};
use volery_runtime::make_fork_worktrees;
use volery_spec::AgentId;
use volery_worktrees::{Error as GitError, Repo, Tree};

use crate::replay::Replayer;

pub(super) struct Branches {
    all: Vec<ForkedBranch>,
    created: Vec<(Repo, Tree)>,
}

struct ForkedBranch {
    owner: AgentId,
    theirs: Worktree,
    ours: Tree,
    /// Whether its task has ended, so that it needs a branch but no worktree.
    is_finished: bool,
    /// Whether its files come from a checkpoint, so that its branch must have no later commit.
    is_rewound: bool,
}

pub(super) fn failed(error: GitError) -> Error {
    Error::NotReady(error.to_string())
}

impl Branches {
    pub fn of(original: &Replayer, dir: &ProjectDir, is_rewound: impl Fn(&Path) -> bool) -> Self {
        let branch =
            |owner: &AgentId, theirs: &Worktree, (path, branch), is_finished| ForkedBranch {
                owner: owner.clone(),
                theirs: theirs.clone(),
                ours: Tree { path, branch, base: theirs.base.clone() },
                is_finished,
                is_rewound: is_rewound(&theirs.path),
            };
        let of_agents = original.project().head().worktrees.iter();
        let of_agents =
            of_agents.map(|(id, tree)| branch(id, tree, dir.agent_worktree(id.as_str()), false));
        let of_tasks =
            original.project().tasks().filter_map(|Task { id, agent, progress, .. }| {
                let is_finished = progress.status.is_final() && !progress.is_settling;
                Some(branch(
                    agent,
                    progress.tree.as_ref()?,
                    dir.task_worktree(id.as_str()),
                    is_finished,
                ))
            });
        Self { all: of_agents.chain(of_tasks).collect(), created: Vec::new() }
    }

    pub fn worktrees(&self) -> BTreeMap<AgentId, Worktree> {
        self.all.iter().map(ForkedBranch::worktree).collect()
    }

    pub async fn make(&mut self, dir: &ProjectDir, project: &Project) -> Result<(), Error> {
        let mut live = Vec::new();
        for branch in &self.all {
            let repo = match branch.start().await {
                Ok(repo) => repo,
                // The original has removed this branch since, and a finished task does not need it.
                Err(GitError::Gone(_) | GitError::Missing(_)) if branch.is_finished => continue,
                Err(error) => return Err(failed(error)),
            };
            self.created.push((repo.clone(), branch.ours.clone()));
            live.extend((!branch.is_finished).then(|| branch.worktree()));
        }
        make_fork_worktrees(dir, project, &live).await
    }

    /// Removes what `make` created. Errors are ignored, since the fork's own failure is the one to
    /// report.
    pub async fn undo(self) {
        for (repo, tree) in self.created {
            let _ = repo.remove(&tree).await;
        }
    }
}

impl ForkedBranch {
    fn worktree(&self) -> (AgentId, Worktree) {
        let Tree { path, branch, .. } = self.ours.clone();
        (self.owner.clone(), Worktree { path, branch, ..self.theirs.clone() })
    }

    async fn start(&self) -> Result<Repo, GitError> {
        let repo = Repo::reopen(&self.theirs.checkout).await?;
        let recorded = self.theirs.changes.as_ref().map_or(&self.theirs.base, |it| &it.commit);
        let message = format!("The work of {} when it was forked", self.owner);
        let commit = match self.is_finished || self.is_rewound {
            true => recorded.clone(),
            false => match repo.capture(&git_tree(&self.theirs), &message).await {
                Err(GitError::Missing(_)) => recorded.clone(),
                captured => captured?,
            },
        };
        repo.start_branch(&self.ours, &commit).await?;
        Ok(repo)
    }
}
