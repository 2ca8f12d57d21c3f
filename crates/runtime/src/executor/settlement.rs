//! Settling: the work between an agent's claim that its task is done and the task's end. It commits
//! the worktree, compares the files with the baseline, holds the result to its schema and the work
//! to its team's review, and runs the checks.

use std::sync::Arc;

use volery_core::{Body, Project, Task, TaskStatus, Worktree};
use volery_project::{Error, git_tree, repo_of};
use volery_spec::{Position, StepFailure, TaskId, text};
use volery_store::Reader;
use volery_worktrees::{Changes, Error as GitError};

use super::baseline::{Baseline, Differences};
use super::check_pool::CheckPool;
use super::check_run::Checked;
use super::checks::WorkChecks;
use super::output_schema;
use super::preparation::{commit, off_thread, work_message};
use crate::agent::Resources;

const NAMED_CHARS: usize = 1000;

/// All that settling a task needs, taken from the project at one moment.
pub(super) struct Settlement {
    tree: Option<Worktree>,
    message: String,
    claims_completion: bool,
    /// It is a backlog's item, so nobody will look in its worktree before it lands.
    is_item: bool,
    baseline: Option<Baseline>,
    /// Otherwise what has changed in the checkout is the user's doing, or its members'.
    may_have_written: bool,
    review: Option<(TaskId, Baseline)>,
    checks: Option<WorkChecks>,
    /// Its result as JSON, or why that does not fit its schema.
    output: Option<Result<String, StepFailure>>,
}

#[derive(Default)]
pub(crate) struct Settled {
    pub changes: Option<Result<Changes, StepFailure>>,
    pub tests: Option<Differences>,
    /// Why it goes back to its agent unchecked, as when the review no longer holds.
    pub objection: Option<String>,
    pub output: Option<String>,
    pub only_resolved: bool,
    pub checks: Option<Checked>,
}

impl Settlement {
    pub fn new(
        resources: &Arc<Resources>,
        pool: &Arc<CheckPool>,
        (project, journal): (&Project, &Reader),
        task: &Task,
    ) -> Result<Self, Error> {
        let Task { definition, progress, .. } = task;
        let with_baseline =
            |it: &Task| Some((it.id.clone(), Baseline::of(resources, project, it)?));
        let text = |id| journal.body(&Body::Stored(id));
        let claims_completion = progress.claim == Some(TaskStatus::Completed);
        let mut output = None;
        if let Some(schema) = definition.output_schema.filter(|_| claims_completion) {
            let message = progress.summary.as_ref().map(|body| journal.body(body)).transpose()?;
            let (message, payload) =
                (message.unwrap_or_default(), progress.output.map(text).transpose()?);
            output = Some(output_schema::conforming(&text(schema)?, &message, payload.as_deref()));
        }
        Ok(Self {
            tree: progress.tree.clone(),
            message: work_message(&task.id, &text(definition.objective)?),
            claims_completion,
            is_item: definition.item.is_some(),
            baseline: Baseline::of(resources, project, task),
            may_have_written: task.definition.position != Some(Position::Coordinator)
                || project.may_have_written(task, task.created_at),
            review: project.review_to_confirm(task).and_then(with_baseline),
            checks: WorkChecks::of(resources, pool, project, task),
            output,
        })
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
                    return Settled { objection: Some(why), ..Settled::default() };
                }
                Err(GitError::Behind { base, .. }) if self.claims_completion => {
                    let why = format!(
                        "Not complete, because your history no longer has {base}, so your files \
                         would undo the work in it. Commit, run `git merge {base}`, resolve any \
                         conflict, and report again. To undo a commit on purpose, use `git revert`."
                    );
                    return Settled { objection: Some(why), ..Settled::default() };
                }
                Err(error) => {
                    return Settled {
                        changes: Some(Err(error.to_string().into())),
                        ..Settled::default()
                    };
                }
            },
            None => None,
        };
        let mut tests = self.differences(changes.as_ref()).await.map(Differences::of_tests);
        let (output, objection) = match self.output.take().transpose() {
            Ok(output) => {
                (output, self.stranded(changes.as_ref()).await.or(self.unreviewed().await))
            }
            Err(why) => (None, Some(why.into())),
        };
        let commit = changes.as_ref().map(|changes| changes.commit.as_str());
        let only_resolved = self.only_resolved(commit).await.unwrap_or(false);
        let mut checked = None;
        if let Some(checks) = self.checks.take().filter(|_| objection.is_none()) {
            let Checked { changed_scripts, .. } = checked.insert(checks.run(commit).await);
            for script in changed_scripts.drain(..) {
                let Differences { deleted, changed, .. } = tests.get_or_insert_default();
                if !deleted.contains(&script) && !changed.contains(&script) {
                    changed.push(script);
                }
            }
        }
        Settled {
            changes: changes.map(Ok),
            tests,
            objection,
            output,
            only_resolved,
            checks: checked,
        }
    }

    /// Whether work that was approved has since changed only where it conflicted.
    async fn only_resolved(&self, commit: Option<&str>) -> Option<bool> {
        let tree = self.tree.as_ref()?;
        let conflict = tree.landing.as_ref().filter(|it| it.is_approved)?.conflict.as_ref()?;
        repo_of(tree).await.ok()?.only_resolves([&conflict.work, &conflict.tip], commit?).await.ok()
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
        let repo = repo_of(tree).await.ok()?;
        let [deleted, changed, added] =
            repo.deleted_changed_and_added(&git_tree(tree), &changes.commit).await.ok()?;
        Some(Differences { deleted, changed, added })
    }

    /// Objects to work that is beside an empty branch, which would land as "no change".
    async fn stranded(&self, changes: Option<&Changes>) -> Option<String> {
        let changes =
            changes.filter(|it| self.is_item && self.claims_completion && it.files.is_empty())?;
        let (repo, tree) =
            (repo_of(self.tree.as_ref()?).await.ok()?, git_tree(self.tree.as_ref()?));
        let side_work = repo.side_work(&tree).await.ok()?;
        let mut places: Vec<_> = side_work.iter().map(ToString::to_string).collect();
        let is_nested = repo.has_nested_work(&tree, &changes.commit).await.ok()?;
        places.extend(is_nested.then(|| "new files in a submodule, which never land".into()));
        (!places.is_empty()).then(|| {
            format!(
                "Not complete, because your branch has no change, and your worktree has {}. Bring \
                 your work onto your branch, and report again. If you cannot, report `failed`.",
                places.join(", and ")
            )
        })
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
