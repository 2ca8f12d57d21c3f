//! Runs a team's checks on its work, with the user's version of their scripts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use volery_core::{Project, Task, TaskStatus};
use volery_spec::BackendKind;
use volery_tools::{Desk, Shell};
use volery_worktrees::{Repo, Tree};

use super::check_scripts::Scripts;
use super::groundwork::{Blueprint, RESOLVE, commit_of, git_tree, off_thread};
use super::sources;
use crate::agent::{Kit, Site};

const CHECK_TIME: Duration = Duration::from_secs(30 * 60);
const CHECK_OUTPUT_BYTES: usize = 16 << 10;

pub(super) struct TeamChecks {
    kit: Arc<Kit>,
    /// The coordinator.
    task: Task,
    commands: Vec<String>,
    /// The work of its team that is not in the checkout.
    pub commits: Vec<String>,
    /// Whose work that is, and whose it is not.
    scope: String,
}

pub(crate) struct Checked {
    pub passed: bool,
    pub output: String,
    /// The scripts whose version of the team's was set aside.
    pub changed_scripts: Vec<String>,
}

impl TeamChecks {
    /// `None` if none are due.
    pub fn of(kit: &Arc<Kit>, project: &Project, task: &Task) -> Option<Self> {
        let commands = Some(project.checks_due(&task.id)).filter(|all| !all.is_empty())?.to_vec();
        let is_apart = |other: &&Task| {
            let tree = other.progress.tree.as_ref().filter(|tree| tree.merged_into.is_none());
            // A fix that a reviewer slipped in is on no branch that the user will merge.
            project.is_over(task, other)
                && !other.order.only_looks()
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
        Some(Self {
            kit: kit.clone(),
            task: task.clone(),
            commands,
            scope: list("Checked with the work of", &taken)
                + &list("Left out, since it did not complete: the work of", &left),
            commits: taken.into_iter().filter_map(commit_of).collect(),
        })
    }

    pub async fn run(&self, scripts: Result<Scripts, String>) -> Checked {
        let kit = &self.kit;
        let checked = match scripts {
            Err(why) => Err(why),
            Ok(_) if !kit.is_confined() && kit.spec.backend.kind != BackendKind::Host => {
                Err("there is no working sandbox. Install bubblewrap, or set `backend.kind: host`"
                    .into())
            }
            Ok(scripts) if !self.commits.is_empty() => self.in_merged_worktree(scripts).await,
            Ok(scripts) if !scripts.changed_in(&kit.project).is_empty() => {
                self.in_copy_of_checkout(scripts).await
            }
            Ok(_) => self.at(&Site::in_checkout(&kit.project, self.folder()), Vec::new()).await,
        };
        checked.unwrap_or_else(|why| Checked {
            passed: false,
            output: format!("The checks could not run: {why}.\n{}", self.scope),
            changed_scripts: Vec::new(),
        })
    }

    fn folder(&self) -> PathBuf {
        self.kit.dir.task_folder(self.task.id.as_str())
    }

    /// In a worktree that has the checkout's files, with the team's branches merged in.
    async fn in_merged_worktree(&self, scripts: Scripts) -> Result<Checked, String> {
        let Self { kit, task, .. } = self;
        let words = |error| match error {
            volery_worktrees::Error::Conflict { .. } => format!("{error}. {RESOLVE}"),
            other => other.to_string(),
        };
        let repo = Repo::open(&task.order.cwd).await.map_err(words)?;
        let (snapshot, left_out) = repo.snapshot_for(&self.commits).await.map_err(words)?;
        let from = [vec![snapshot], self.commits.clone()].concat();
        let (path, branch) = kit.dir.task_worktree(&format!("{}-checks", task.id));
        // One that a killed host left holds older work.
        let stale = Tree { path: path.clone(), branch: branch.clone(), base: String::new() };
        repo.remove(&stale).await.map_err(words)?;
        let tree = Blueprint::new(kit, &task.order.cwd, (path, branch), from).make().await?;
        let checked = async {
            repo.uncommit(&git_tree(&tree)).await.map_err(words)?;
            self.in_scratch(&Site::in_worktree(&tree, &kit.project, self.folder()), scripts).await
        };
        let checked = checked.await;
        repo.remove(&stale).await.map_err(words)?;
        let note = |file| {
            format!(
                "Left out, since it conflicts with the team's work: the uncommitted change to \
                 {file} in the user's checkout. The user must commit or undo it before merging.\n"
            )
        };
        let notes: String = left_out.into_iter().map(note).collect();
        checked.map(|it| Checked { output: it.output + &notes, ..it })
    }

    /// The team has changed a script in the user's checkout, which is not ours to change back.
    async fn in_copy_of_checkout(&self, scripts: Scripts) -> Result<Checked, String> {
        let (checkout, copy) = (self.kit.project.clone(), self.folder().join("checks"));
        let words = |error: volery_worktrees::Error| error.to_string();
        volery_worktrees::delete(&copy).await.map_err(words)?;
        let hidden = self.desk(&Site::in_checkout(&checkout, self.folder()))?.hidden;
        let mut site = Site::in_checkout(&copy, self.folder());
        let git_dir = Some(checkout.join(".git")).filter(|it| it.is_dir());
        site.readable.extend(git_dir.clone());
        let to = copy.clone();
        let copying = off_thread(move || {
            let copied = sources::copy(&checkout, &to, &hidden).and_then(|()| match git_dir {
                Some(it) => std::fs::write(to.join(".git"), format!("gitdir: {}\n", it.display())),
                None => Ok(()),
            });
            copied.map_err(|error| format!("the checkout could not be copied: {error}"))
        });
        let checked = async {
            copying.await?;
            self.in_scratch(&site, scripts).await
        };
        let checked = checked.await;
        volery_worktrees::delete(&copy).await.map_err(words)?;
        checked
    }

    async fn in_scratch(&self, site: &Site, scripts: Scripts) -> Result<Checked, String> {
        let restored = scripts.restore_in(&site.workspace);
        let restored = restored.map_err(|error| format!("a script was not put back: {error}"))?;
        let name = |file: &Path| file.to_string_lossy().into_owned();
        self.at(site, restored.into_iter().map(name).collect()).await
    }

    fn desk(&self, site: &Site) -> Result<Desk, String> {
        self.kit.desk(&self.kit.member(&self.task.agent)?, site, true)
    }

    async fn at(&self, site: &Site, changed_scripts: Vec<String>) -> Result<Checked, String> {
        let desk = Arc::new(self.desk(site)?);
        let (mut failures, mut passes) = (String::new(), String::new());
        for command in &self.commands {
            let shell = Shell {
                command: command.clone(),
                cwd: None,
                timeout: CHECK_TIME,
                max_output_bytes: CHECK_OUTPUT_BYTES,
                network: false,
            };
            match shell.check(&desk).await {
                Ok(()) => passes.push_str(&format!("Passed: {command}\n")),
                Err(output) => failures.push_str(&format!("Failed: {command}\n{output}\n")),
            }
        }
        let set_aside = changed_scripts.iter().map(|script| {
            format!("The team's change to {script} was set aside: checks run the user's scripts.\n")
        });
        let notes = set_aside.collect::<String>() + &self.scope;
        Ok(Checked {
            passed: failures.is_empty(),
            output: failures + &passes + &notes,
            changed_scripts,
        })
    }
}
