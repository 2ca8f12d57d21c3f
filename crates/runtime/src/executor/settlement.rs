//! Settling: the work between an agent's claim that its task is done and the task's end. It commits
//! the worktree, compares the files with the baseline, and checks the team's review and runs its
//! checks.

use std::sync::Arc;

use volery_core::{Project, Task, TaskStatus, Worktree};
use volery_project::git_tree;
use volery_spec::{Position, TaskId, text};
use volery_worktrees::{Changes, Error as GitError, Repo};

use super::baseline::{Differences, TaskBaseline};
use super::check_scripts::CheckFiles;
use super::checks::{Checked, TeamChecks};
use super::preparation::{commit, off_thread};
use crate::agent::Resources;

const NAMED_CHARS: usize = 1000;

/// All that settling a task needs, taken from the project at one moment.
pub(super) struct Settlement {
    tree: Option<Worktree>,
    message: String,
    claims_completion: bool,
    baseline: Option<TaskBaseline>,
    /// Otherwise what has changed in the checkout is the user's doing, or its members'.
    may_have_written: bool,
    review: Option<(TaskId, TaskBaseline)>,
    checks: Option<TeamChecks>,
    /// The baseline that has the user's scripts. It is the first coordinator's, because one that
    /// takes over starts from files that the team may have changed.
    first_baseline: Option<TaskBaseline>,
}

#[derive(Default)]
pub(crate) struct Settled {
    pub changes: Option<Result<Changes, String>>,
    pub tests: Option<Differences>,
    /// Why it goes back to its agent unchecked, as when the review no longer holds.
    pub unreviewed: Option<String>,
    pub checks: Option<Checked>,
}

impl Settlement {
    pub fn new(
        resources: &Arc<Resources>,
        project: &Project,
        task: &Task,
        objective: &str,
    ) -> Self {
        let with_baseline =
            |it: &Task| Some((it.id.clone(), TaskBaseline::of(resources, project, it)?));
        let checks = TeamChecks::of(resources, project, task);
        let team = task.definition.team.iter().filter(|_| checks.is_some());
        let first_leader = team.flat_map(|team| project.members_of(team)).find(|it| {
            it.definition.position == Some(Position::Coordinator)
                && it.progress.started_at.is_some()
        });
        Self {
            tree: task.progress.tree.clone(),
            message: format!("{}\n\nTask {}", text::one_line(objective, 72), task.id),
            claims_completion: task.progress.claim == Some(TaskStatus::Completed),
            baseline: TaskBaseline::of(resources, project, task),
            may_have_written: task.definition.position != Some(Position::Coordinator)
                || project.may_have_written(task, task.created_at),
            review: project.review_to_confirm(task).and_then(with_baseline),
            checks,
            first_baseline: first_leader.and_then(|it| TaskBaseline::of(resources, project, it)),
        }
    }

    pub async fn run(mut self) -> Settled {
        let changes = match &self.tree {
            Some(tree) => match commit(tree, &self.message).await {
                Ok(changes) => Some(changes),
                Err(GitError::Unfinished { operation, .. }) if self.claims_completion => {
                    let why = format!(
                        "Not complete, because a {operation} is half done in your worktree. Finish \
                         it or abort it, as `git status` explains. Then report again."
                    );
                    return Settled { unreviewed: Some(why), ..Settled::default() };
                }
                Err(error) => {
                    return Settled { changes: Some(Err(error.to_string())), ..Settled::default() };
                }
            },
            None => None,
        };
        let mut tests = self.differences(changes.as_ref()).await.map(Differences::of_tests);
        let unreviewed = self.unreviewed().await;
        let mut checked = None;
        if let Some(mut checks) = self.checks.take().filter(|_| unreviewed.is_none()) {
            checks.commits.extend(changes.iter().map(|changes| changes.commit.clone()));
            // A team that an earlier version started has no baseline.
            let users = self
                .first_baseline
                .as_ref()
                .map_or(Ok(CheckFiles::default()), TaskBaseline::check_files);
            let Checked { changed_scripts, .. } = checked.insert(checks.run(users).await);
            for script in changed_scripts.drain(..) {
                let Differences { deleted, changed, .. } = tests.get_or_insert_default();
                if !deleted.contains(&script) && !changed.contains(&script) {
                    changed.push(script);
                }
            }
        }
        Settled { changes: changes.map(Ok), tests, unreviewed, checks: checked }
    }

    /// What it did to the user's files. `None` if that cannot be told.
    async fn differences(&self, changes: Option<&Changes>) -> Option<Differences> {
        let Some((tree, changes)) = self.tree.as_ref().zip(changes) else {
            let baseline = self.baseline.clone()?;
            return match self.may_have_written {
                true => off_thread(move || baseline.differences()).await.ok()?,
                false => Some(Differences::default()),
            };
        };
        let repo = Repo::reopen(&tree.checkout).await.ok()?;
        let [deleted, changed, added] =
            repo.deleted_changed_and_added(&git_tree(tree), &changes.commit).await.ok()?;
        Some(Differences { deleted, changed, added })
    }

    async fn unreviewed(&self) -> Option<String> {
        let (review, baseline) = self.review.clone()?;
        let what = match off_thread(move || baseline.differences()).await.transpose()? {
            Ok(found) => Some(found.into_work().join(", ")).filter(|it| !it.is_empty())?,
            Err(error) => format!("not known ({error})"),
        };
        Some(format!(
            "Not complete, because this strategy requires a review of the latest work \
             (require_reviewer), and files have changed since {review} began: {}. A reviewer's own \
             changes count too. Undo that, or have it reviewed. Then report again.",
            text::one_line(&what, NAMED_CHARS)
        ))
    }
}
