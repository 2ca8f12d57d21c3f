//! Runs a team's checks on its work, with the user's version of their scripts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use volery_config::secrets::restore_command;
use volery_core::{Project, Task, TaskStatus};
use volery_project::git_tree;
use volery_tools::{Shell, ToolContext};
use volery_worktrees::{Repo, Tree};

use super::check_scripts::{CheckFiles, Scripts};
use super::preparation::{RESOLVE, WorktreePlan, commit_of, off_thread};
use super::sources;
use crate::agent::{Abilities, AgentFolders, Resources};

const CHECK_TIME: Duration = Duration::from_secs(30 * 60);
const CHECK_OUTPUT_BYTES: usize = 16 << 10;

pub(super) struct TeamChecks {
    resources: Arc<Resources>,
    /// The coordinator.
    task: Task,
    commands: Vec<String>,
    /// The work of its team that is not in the checkout.
    pub commits: Vec<String>,
    /// A sentence that says whose work is checked, and whose is not.
    scope: String,
}

pub(crate) struct Checked {
    pub passed: bool,
    pub output: String,
    /// What the team changed of the checks' scripts, and of the files that those call.
    pub changed_scripts: Vec<String>,
}

impl TeamChecks {
    /// `None` if none are due.
    pub fn of(resources: &Arc<Resources>, project: &Project, task: &Task) -> Option<Self> {
        let commands = Some(project.checks_due(&task.id)).filter(|all| !all.is_empty())?.to_vec();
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
        Some(Self {
            resources: resources.clone(),
            task: task.clone(),
            commands,
            scope: list("Checked with the work of", &taken)
                + &list("Left out, since it did not complete: the work of", &left),
            commits: taken.into_iter().filter_map(commit_of).collect(),
        })
    }

    pub async fn run(&self, users: Result<CheckFiles, String>) -> Checked {
        let resources = &self.resources;
        let checked = match users {
            Err(why) => Err(why),
            Ok(_) if !resources.is_confined() && resources.spec.backend.kind.confines() => {
                Err("there is no working sandbox. Install bubblewrap, or set `backend.kind: host`"
                    .into())
            }
            Ok(users) if !self.commits.is_empty() => self.in_merged_worktree(users).await,
            Ok(users) => self.in_checkout(users).await,
        };
        checked.unwrap_or_else(|why| Checked {
            passed: false,
            output: format!("The checks could not run: {why}.\n{}", self.scope),
            changed_scripts: Vec::new(),
        })
    }

    fn folder(&self) -> PathBuf {
        self.resources.dir.task_folder(self.task.id.as_str())
    }

    async fn in_checkout(&self, users: CheckFiles) -> Result<Checked, String> {
        let checkout = &self.resources.project;
        let scripts = for_work_in(users, checkout).await?;
        match scripts.changed_in(checkout).is_empty() {
            true => {
                self.at(&AgentFolders::in_checkout(checkout, self.folder()), &scripts, &[]).await
            }
            false => self.in_copy_of_checkout(scripts).await,
        }
    }

    /// In a worktree that has the checkout's files, with the team's branches merged in.
    async fn in_merged_worktree(&self, users: CheckFiles) -> Result<Checked, String> {
        let Self { resources, task, .. } = self;
        let words = |error| match error {
            volery_worktrees::Error::Conflict { .. } => format!("{error}. {RESOLVE}"),
            other => other.to_string(),
        };
        let repo = Repo::open(&task.definition.cwd).await.map_err(words)?;
        let (snapshot, left_out) = repo.snapshot_for(&self.commits).await.map_err(words)?;
        let from = [vec![snapshot], self.commits.clone()].concat();
        let (path, branch) = resources.dir.task_worktree(&format!("{}-checks", task.id));
        // A worktree that a killed host left behind holds older work, so it is removed first.
        let stale = Tree { path: path.clone(), branch: branch.clone(), base: String::new() };
        repo.remove(&stale).await.map_err(words)?;
        // The setup may download from anywhere, so it gets a home that the coordinator never had.
        let folder = self.folder().join("check-home");
        volery_worktrees::delete(&folder).await.map_err(words)?;
        let owner = (&task.agent, folder.clone());
        let plan = WorktreePlan::new(resources, owner, &task.definition.cwd, (path, branch), from);
        let tree = plan.make().await?;
        let checked = async {
            repo.uncommit(&git_tree(&tree)).await.map_err(words)?;
            let folders = AgentFolders::in_worktree(&tree, &resources.project, folder.clone());
            self.in_scratch(&folders, for_work_in(users, &folders.workspace).await?).await
        };
        let checked = checked.await;
        repo.remove(&stale).await.map_err(words)?;
        volery_worktrees::delete(&folder).await.map_err(words)?;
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
        let (checkout, copy) = (self.resources.project.clone(), self.folder().join("checks"));
        let words = |error: volery_worktrees::Error| error.to_string();
        volery_worktrees::delete(&copy).await.map_err(words)?;
        let hidden = self.context(&AgentFolders::in_checkout(&checkout, self.folder()))?.hidden;
        let mut folders = AgentFolders::in_checkout(&copy, self.folder());
        let git_dir = Some(checkout.join(".git")).filter(|it| it.is_dir());
        folders.readable.extend(git_dir.clone());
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
            self.in_scratch(&folders, scripts).await
        };
        let checked = checked.await;
        volery_worktrees::delete(&copy).await.map_err(words)?;
        checked
    }

    async fn in_scratch(
        &self,
        folders: &AgentFolders,
        scripts: Scripts,
    ) -> Result<Checked, String> {
        let restored = scripts.restore_in(&folders.workspace);
        let restored = restored.map_err(|error| format!("a script was not put back: {error}"))?;
        self.at(folders, &scripts, &restored).await
    }

    fn context(&self, folders: &AgentFolders) -> Result<ToolContext, String> {
        let abilities = Abilities { runs_commands: true, ..Abilities::default() };
        Ok(self.resources.context(&self.task.agent, folders, abilities)?)
    }

    async fn at(
        &self,
        folders: &AgentFolders,
        scripts: &Scripts,
        set_aside: &[&Path],
    ) -> Result<Checked, String> {
        let context = Arc::new(self.context(folders)?);
        let called = scripts.called_and_changed_in(&folders.workspace);
        let (mut failures, mut passes) = (String::new(), String::new());
        for command in &self.commands {
            let restored = restore_command(&self.resources.pinned, command);
            let (restored, secrets) = restored.map_err(|error| error.to_string())?;
            self.resources.secrets.add(secrets);
            let shell = Shell {
                command: restored,
                cwd: None,
                timeout: CHECK_TIME,
                max_output_bytes: CHECK_OUTPUT_BYTES,
                network: false,
            };
            match shell.check(&context).await {
                Ok(()) => passes.push_str(&format!("Passed: {command}\n")),
                Err(output) => failures.push_str(&format!("Failed: {command}\n{output}\n")),
            }
        }
        let mut notes = String::new();
        for script in set_aside.iter().map(|it| it.display()) {
            notes += &format!(
                "The team's change to {script} was set aside: checks run the user's scripts, \
                 and the user's settings for what is tested and what passes.\n"
            );
        }
        for file in called.iter().map(|it| it.display()) {
            notes += &format!(
                "The checks ran the team's version of {file}, which a check's script calls. If it \
                 is a part of the check, and not the code under test, that may have weakened it.\n"
            );
        }
        let changed = set_aside.iter().chain(&called);
        Ok(Checked {
            passed: failures.is_empty(),
            output: failures + &passes + &notes + &self.scope,
            changed_scripts: changed.map(|file| file.to_string_lossy().into()).collect(),
        })
    }
}

async fn for_work_in(users: CheckFiles, root: &Path) -> Result<Scripts, String> {
    let root = root.to_owned();
    off_thread(move || Ok(users.for_work_in(&root))).await
}
