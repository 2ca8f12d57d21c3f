//! Runs checks on the work of a task or an agent team, with the user's version of their scripts.

use std::path::PathBuf;
use std::sync::Arc;

use volery_core::{Project, Task, TaskStatus};
use volery_spec::{Position, StepFailure};
use volery_worktrees::Repo;

use super::baseline::Baseline;
use super::check_pool::{CheckJob, CheckPool, UsersScripts};
use super::check_run::{CheckRun, Checked};
use super::check_scripts::{CheckFiles, Scripts};
use super::preparation::{commit_of, explain, off_thread};
use super::sources;
use crate::agent::{AgentFolders, Resources};

pub(super) struct WorkChecks {
    run: CheckRun,
    pool: Arc<CheckPool>,
    cwd: PathBuf,
    /// Their own folder in the state.
    folder: PathBuf,
    subject: CheckSubject,
}

enum CheckSubject {
    /// The commit of the task's own worktree. The user's scripts are at `users_tip`, or else where
    /// that commit forks from the checkout's branch.
    Commit { users_tip: Option<String> },
    /// The checkout, with these commits merged in.
    Checkout {
        commits: Vec<String>,
        /// Sentences that say whose work is checked, and whose is not.
        scope: String,
        /// A team that an earlier version started has none.
        baseline: Option<Baseline>,
    },
}

impl WorkChecks {
    /// `None` if none are due.
    pub fn of(
        resources: &Arc<Resources>,
        pool: &Arc<CheckPool>,
        project: &Project,
        task: &Task,
    ) -> Option<Self> {
        let commands = Some(project.checks_due(&task.id)).filter(|all| !all.is_empty())?;
        let leads = task.definition.position == Some(Position::Coordinator);
        let subject = match task.definition.worktree && !leads {
            true => CheckSubject::Commit {
                users_tip: project.backlog_of(task).and_then(|it| it.users_tip.clone()),
            },
            false => checkout_subject(resources, project, task),
        };
        Some(Self {
            run: CheckRun { resources: resources.clone(), agent: task.agent.clone(), commands },
            pool: pool.clone(),
            cwd: task.definition.cwd.clone(),
            folder: resources.dir.task_folder(task.id.as_str()),
            subject,
        })
    }

    pub fn of_checkout(
        run: CheckRun,
        pool: &Arc<CheckPool>,
        folder: PathBuf,
        commits: Vec<String>,
        baseline: Option<Baseline>,
    ) -> Self {
        let subject = CheckSubject::Checkout { commits, scope: String::new(), baseline };
        Self { cwd: run.resources.project.clone(), run, pool: pool.clone(), folder, subject }
    }

    /// `commit` is that of the task's own worktree.
    pub async fn run(&self, commit: Option<&str>) -> Checked {
        let (checked, scope) = match &self.subject {
            CheckSubject::Commit { users_tip } => (self.on_commit(commit, users_tip).await, ""),
            CheckSubject::Checkout { commits, scope, baseline } => {
                let commits: Vec<_> =
                    commits.iter().cloned().chain(commit.map(Into::into)).collect();
                (self.on_checkout(&commits, baseline.as_ref()).await, scope.as_str())
            }
        };
        let checked = checked.unwrap_or_else(Checked::from);
        Checked { output: checked.output + scope, ..checked }
    }

    async fn on_commit(
        &self,
        commit: Option<&str>,
        users_tip: &Option<String>,
    ) -> Result<Checked, StepFailure> {
        let commit = commit.ok_or("the task has no worktree")?.to_owned();
        let repo = Repo::open(&self.cwd).await.map_err(explain)?;
        let users = match users_tip {
            Some(tip) => tip.clone(),
            None => repo.fork_point_of(&commit).await,
        };
        let job =
            CheckJob { run: self.run.clone(), repo, commit, scripts: UsersScripts::At(users) };
        Ok(self.pool.run(job).await)
    }

    async fn on_checkout(
        &self,
        commits: &[String],
        baseline: Option<&Baseline>,
    ) -> Result<Checked, StepFailure> {
        let users = baseline.map_or(Ok(CheckFiles::default()), Baseline::check_files)?;
        self.run.require_sandbox()?;
        if !commits.is_empty() {
            return self.with_branches(commits, users).await;
        }
        let checkout = &self.run.resources.project;
        let root = checkout.clone();
        let scripts = off_thread(move || Ok(users.for_work_in(&root))).await?;
        match scripts.changed_in(checkout).is_empty() {
            true => {
                let folders = AgentFolders::in_checkout(checkout, self.folder.clone());
                self.run.at(&folders, &scripts, &[]).await
            }
            false => self.in_copy_of_checkout(scripts).await,
        }
    }

    async fn with_branches(
        &self,
        commits: &[String],
        users: CheckFiles,
    ) -> Result<Checked, StepFailure> {
        let repo = Repo::open(&self.cwd).await.map_err(explain)?;
        let (snapshot, left_out) = repo.snapshot_for(commits).await.map_err(explain)?;
        let all = [std::slice::from_ref(&snapshot), commits].concat();
        let commit = repo.join_all(&all, false).await.map_err(explain)?.unwrap_or(snapshot);
        let scripts = UsersScripts::Saved(users);
        let checked =
            self.pool.run(CheckJob { run: self.run.clone(), repo, commit, scripts }).await;
        let note = |file| {
            format!(
                "Left out, since it conflicts with the team's work: the uncommitted change to \
                 {file} in the user's checkout. The user must commit or undo it before merging.\n"
            )
        };
        let notes: String = left_out.into_iter().map(note).collect();
        Ok(Checked { output: checked.output + &notes, ..checked })
    }

    /// A script has changed in the user's checkout, which is not ours to change back.
    async fn in_copy_of_checkout(&self, scripts: Scripts) -> Result<Checked, StepFailure> {
        let (checkout, copy) = (self.run.resources.project.clone(), self.folder.join("checks"));
        volery_worktrees::delete(&copy).await.map_err(explain)?;
        let in_checkout = AgentFolders::in_checkout(&checkout, self.folder.clone());
        let hidden = self.run.context(&in_checkout)?.hidden;
        let mut folders = AgentFolders::in_checkout(&copy, self.folder.clone());
        let git_dir = Some(checkout.join(".git")).filter(|it| it.is_dir());
        folders.readable.extend(git_dir.clone());
        let to = copy.clone();
        let copying = off_thread(move || {
            let copied = sources::copy(&checkout, &to, &hidden).and_then(|()| match git_dir {
                Some(it) => std::fs::write(to.join(".git"), format!("gitdir: {}\n", it.display())),
                None => Ok(()),
            });
            copied.map_err(|error| format!("the checkout could not be copied: {error}").into())
        });
        let checked = async {
            copying.await?;
            self.run.in_scratch(&folders, &scripts).await
        };
        let checked = checked.await;
        volery_worktrees::delete(&copy).await.map_err(explain)?;
        checked
    }
}

fn checkout_subject(resources: &Resources, project: &Project, task: &Task) -> CheckSubject {
    let is_apart = |other: &&Task| {
        let tree = other.progress.tree.as_ref().filter(|tree| tree.merged_into.is_none());
        // A fix that a reviewer slipped in is on no branch that the user will merge.
        project.is_over(task, other)
            && !other.definition.changes_nothing()
            && tree.is_some_and(|tree| tree.has_commits())
    };
    let mut apart: Vec<&Task> = project.tasks().filter(is_apart).collect();
    apart.sort_by_key(|other| other.number);
    let (taken, left): (Vec<&Task>, Vec<&Task>) =
        apart.into_iter().partition(|other| other.progress.status == TaskStatus::Completed);
    let list = |what: &str, tasks: &[&Task]| match tasks {
        [] => String::new(),
        _ => format!(
            "{what} {}.\n",
            tasks.iter().map(|it| it.id.as_str()).collect::<Vec<_>>().join(", ")
        ),
    };
    // A coordinator that takes over starts from files that the team may have changed. So the
    // user's scripts are in the first one's baseline.
    let leads = |it: &Task| it.definition.position == Some(Position::Coordinator);
    let team = task.definition.team.iter().filter(|_| leads(task));
    let first = team
        .flat_map(|team| project.members_of(team))
        .find(|it| leads(it) && it.progress.started_at.is_some());
    CheckSubject::Checkout {
        scope: list("Checked with the work of", &taken)
            + &list("Left out, since it did not complete: the work of", &left),
        commits: taken.into_iter().filter_map(commit_of).collect(),
        baseline: Baseline::of(resources, project, first.unwrap_or(task)),
    }
}
