//! Carries out the merge queue's steps: a trial merge with its checks, and the move of the target.

use std::path::PathBuf;
use std::sync::Arc;

use volery_core::{
    Advance, BacklogState, Landing, MergeBatch, MergeOutcome, MergeTarget, OnFailure, Project,
    Task, Worktree,
};
use volery_project::{Error, git_tree};
use volery_spec::{AgentId, StepFailure};
use volery_store::Reader;
use volery_worktrees::{Advanced, Error as GitError, MergeStyle, Repo};

use super::check_pool::{CheckJob, CheckPool, UsersScripts};
use super::check_run::{CheckRun, Checked};
use super::commit_message::CommitMessage;
use super::preparation::{own_mark, work_message};
use crate::agent::Resources;

/// A conflict in more files than this is known by the first of them.
const MOST_CONTESTED: usize = 100;

/// All that a step needs, taken from the project at one moment.
pub(super) struct MergeStep {
    batch: MergeBatch,
    /// A folder of the repository.
    folder: PathBuf,
    backlog: Option<BacklogState>,
    entries: Vec<QueuedWork>,
    run: CheckRun,
    /// The checks that should pass without the work too.
    shared_checks: Vec<String>,
    pool: Arc<CheckPool>,
}

struct QueuedWork {
    tree: Worktree,
    landing: Landing,
    /// For a merge commit, and for files that are not yet committed.
    message: String,
    /// Set for a backlog's item, with the last commit of it that has landed before.
    squash: Option<(CommitMessage, Option<String>)>,
}

pub(crate) enum MergeStepEnd {
    Tried(Trial),
    Advanced(Advanced),
    Failed(String),
}

pub(crate) struct Trial {
    pub tip: String,
    /// An error is the text of `MergeOutcome::Markers`.
    pub outcomes: Vec<Result<MergeOutcome, StepFailure>>,
    pub checks: Option<Checked>,
    pub is_tip_broken: bool,
}

impl MergeStep {
    pub fn new(
        resources: &Arc<Resources>,
        pool: &Arc<CheckPool>,
        (project, journal): (&Project, &Reader),
        batch: MergeBatch,
    ) -> Result<Self, Error> {
        let team = batch.backlog.as_ref().and_then(|id| project.team(id.as_str()));
        let mut entries = Vec::new();
        for owner in &batch.owners {
            entries.extend(QueuedWork::of(project, journal, owner)?);
        }
        let first_item = || project.members_of(&team?.id).last().map(|task| task.agent.clone());
        let agent = batch.owners.first().cloned().or_else(first_item);
        let tasks = batch.owners.iter().filter_map(|owner| project.task_of(owner));
        let own: Vec<_> = tasks.flat_map(|task| &task.definition.own_checks).collect();
        let folder =
            entries.first().map(|it| &it.tree.checkout).or(team.map(|it| &it.settings.cwd));
        Ok(Self {
            folder: folder.unwrap_or(&resources.project).clone(),
            backlog: team.and_then(|team| team.backlog.as_deref().cloned()),
            entries,
            run: CheckRun {
                resources: resources.clone(),
                agent: agent.unwrap_or_else(volery_core::merge_queue_id),
                commands: batch.checks.clone(),
            },
            shared_checks: batch.checks.iter().filter(|it| !own.contains(it)).cloned().collect(),
            pool: pool.clone(),
            batch,
        })
    }

    pub async fn run(self) -> MergeStepEnd {
        let step = async {
            let checkout = match self.entries.is_empty() {
                true => Repo::open(&self.folder).await?,
                false => Repo::reopen(&self.folder).await?,
            };
            let checked_out = self.entries.first().and_then(|it| it.landing.checked_out.clone());
            let target =
                checkout.clone().towards(self.batch.target.branch()).expecting(checked_out);
            Ok::<_, GitError>(match &self.batch.advance {
                Some(Advance { from, to, .. }) => {
                    MergeStepEnd::Advanced(target.advance(from, to).await?)
                }
                None => MergeStepEnd::Tried(self.try_merge(&checkout, &target).await?),
            })
        };
        step.await.unwrap_or_else(|error| MergeStepEnd::Failed(error.to_string()))
    }

    async fn try_merge(&self, checkout: &Repo, target: &Repo) -> Result<Trial, GitError> {
        target.check_target().await?;
        let tip = match target.tip().await? {
            Some(tip) => tip,
            None => self.start_of_new_branch(checkout).await?,
        };
        let (mut top, mut outcomes) = (tip.clone(), Vec::new());
        for entry in &self.entries {
            let outcome = match entry.merge(target, &tip, &top).await {
                Ok(outcome) => outcome,
                Err(error) => Ok(MergeOutcome::Failed(error.to_string())),
            };
            if let Ok(MergeOutcome::Merged(commit)) = &outcome {
                top.clone_from(commit);
            }
            outcomes.push(outcome);
        }
        let mut trial = Trial { tip, outcomes, checks: None, is_tip_broken: false };
        if !self.batch.checks.is_empty() && (top != trial.tip || self.entries.is_empty()) {
            self.check(checkout, top, &mut trial).await;
        }
        Ok(trial)
    }

    async fn start_of_new_branch(&self, checkout: &Repo) -> Result<String, GitError> {
        let last_tip = self.backlog.as_ref().and_then(|it| it.tip.clone());
        match (self.entries.first(), last_tip) {
            (None, _) => checkout.head().await,
            // The branch was deleted while the backlog ran.
            (Some(_), Some(tip)) => Ok(tip),
            (Some(first), None) => Ok(checkout.fork_point_of(&first.tree.base).await),
        }
    }

    async fn check(&self, checkout: &Repo, top: String, trial: &mut Trial) {
        let ours = self.backlog.as_ref().filter(|it| it.tip.as_ref() == Some(&trial.tip));
        let users = match (&self.backlog, ours.and_then(|it| it.users_tip.clone())) {
            (_, Some(users)) => users,
            (Some(_), None) => trial.tip.clone(),
            (None, None) => checkout.fork_point_of(&trial.tip).await,
        };
        let job = |commands: &[String], commit: &str| CheckJob {
            run: CheckRun { commands: commands.to_vec(), ..self.run.clone() },
            repo: checkout.clone(),
            commit: commit.into(),
            scripts: UsersScripts::At(users.clone()),
        };
        let mut checked = self.pool.run(job(&self.batch.checks, &top)).await;
        // A tip that the queue made has passed, and a flaky check must not halt the backlog.
        let may_be_broken = ours.is_none() && top != trial.tip && !self.shared_checks.is_empty();
        if !checked.passed && may_be_broken {
            trial.is_tip_broken = !self.pool.run(job(&self.shared_checks, &trial.tip)).await.passed;
        }
        if !checked.passed {
            checked.output.insert_str(0, &self.why_it_failed(trial));
        }
        trial.checks = Some(checked);
    }

    fn why_it_failed(&self, trial: &Trial) -> String {
        let target = self.batch.target.branch().unwrap_or("the user's branch");
        let goes_back = self.entries.iter().all(|it| it.landing.on_failure == OnFailure::Return);
        match &self.entries[..] {
            [] => format!(
                "The checks fail on the starting commit, {:.12}, so no task was started.\n",
                trial.tip
            ),
            _ if trial.is_tip_broken => format!(
                "The checks fail on {}, with or without this work, so nothing was merged.\n",
                self.batch.target
            ),
            _ if goes_back => format!(
                "The checks fail once this work is merged with the newest commits on {target}. \
                 Those are now merged into the task's worktree.\n"
            ),
            _ => "The checks fail on the merged result, so nothing was merged.\n".into(),
        }
    }
}

impl QueuedWork {
    fn of(project: &Project, journal: &Reader, owner: &AgentId) -> Result<Option<Self>, Error> {
        let Some((tree, landing)) = project.worktree_of(owner).zip(project.landing_of(owner))
        else {
            return Ok(None);
        };
        let (tree, landing) = (tree.clone(), landing.clone());
        let Some(Task { id, definition, progress, .. }) = project.task_of(owner) else {
            return Ok(Some(Self {
                tree,
                landing,
                message: format!("The work of {owner}"),
                squash: None,
            }));
        };
        let follow_up = progress.follow_up.as_ref();
        let request = follow_up.map_or(definition.objective, |it| it.request);
        let request = journal.content(request)?.into_text();
        let report = landing.report.as_ref().map(|body| journal.body(body)).transpose()?;
        let item = definition.item.as_ref().filter(|_| landing.target != MergeTarget::Checkout);
        let message = work_message(id, &request);
        let squash = item.map(|item| {
            let (name, report) = (item.name.clone(), report.unwrap_or_default());
            let message = CommitMessage { name, request, report, own_mark: own_mark(id) };
            (message, follow_up.map(|it| it.since.clone()))
        });
        Ok(Some(Self { tree, landing, message, squash }))
    }

    /// Merges it onto `top`, which is `tip` with the earlier work of its batch.
    async fn merge(
        &self,
        repo: &Repo,
        tip: &str,
        top: &str,
    ) -> Result<Result<MergeOutcome, StepFailure>, GitError> {
        let (tree, base) = (git_tree(&self.tree), self.tree.base.as_str());
        let work = match (&self.tree.changes, &self.landing.target) {
            (Some(changes), MergeTarget::Branch(_)) => changes.commit.clone(),
            (Some(changes), _) if repo.is_still_at(&tree, &changes.commit).await? => {
                changes.commit.clone()
            }
            // The user may have edited the worktree before asking for the merge.
            _ => repo.commit(&tree, &self.message).await?.commit,
        };
        let stacked = match &self.squash {
            Some((message, since)) => {
                let known: Vec<&str> = [tip, base].into_iter().chain(since.as_deref()).collect();
                let message = message.write(&repo.messages(&work, &known).await?);
                repo.stack(top, &work, MergeStyle::Squash { base, message: &message }).await
            }
            None => repo.stack(top, &work, MergeStyle::Merge(&self.message)).await,
        };
        let first = |mut files: Vec<String>| {
            files.truncate(MOST_CONTESTED);
            files
        };
        let commit = match stacked {
            Ok(Some(commit)) => commit,
            Ok(None) => return Ok(Ok(MergeOutcome::Contained)),
            Err(GitError::Conflict { files }) => {
                let with_tip = match self.squash {
                    _ if top == tip => Some(files.clone()),
                    Some(_) => repo.conflicts(&repo.in_place_of(tip, base).await?, &work).await?,
                    None => repo.conflicts(tip, &work).await?,
                };
                return Ok(Ok(match with_tip {
                    Some(files) => MergeOutcome::Conflict { work, files: first(files) },
                    None => MergeOutcome::Overlap(first(files)),
                }));
            }
            Err(error) => return Err(error),
        };
        let mut marked = repo.marked_files(top, &commit).await?;
        if let Some(conflict) = self.landing.conflict.as_ref().filter(|_| marked.is_empty()) {
            let sides = [conflict.work.as_str(), &conflict.tip];
            marked = repo.half_resolved(sides, &work, &self.landing.contested).await?;
        }
        let is_follow_up = self.squash.as_ref().is_some_and(|(_, since)| since.is_some());
        if (self.landing.conflict.is_some() || is_follow_up)
            && marked.is_empty()
            && let Some(file) = repo.set_aside(top, &commit).await?
        {
            return Ok(Err(format!(
                "{file:?} is one side of a conflict: in a binary file, or because one side has a file \
                 where the other has a folder. Choose what stays, and remove or rename this file."
            ).into()));
        }
        Ok(match &first(marked)[..] {
            [] => Ok(MergeOutcome::Merged(commit)),
            files => Err(format!(
                "Git's conflict markers are left in {}, and markers never land. Keep both sides' \
                 changes, and remove every marker line.",
                files.join(", ")
            )
            .into()),
        })
    }
}
