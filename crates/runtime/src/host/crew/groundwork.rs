//! The work around an activation: making and committing worktrees, and running a team's checks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use volery_core::{Project, Task, TaskStatus, Worktree};
use volery_spec::{AgentId, BackendKind, Position, Spec, text};
use volery_tools::{Action, Shell};
use volery_worktrees::{Changes, Plan, Repo, Tree};

use crate::agent::{Kit, Site};
use crate::environment;

const CHECK_TIME: Duration = Duration::from_secs(30 * 60);
const CHECK_OUTPUT_BYTES: usize = 16 << 10;

/// What git is to know of a worktree.
pub(crate) fn git_tree(tree: &Worktree) -> Tree {
    Tree { path: tree.path.clone(), branch: tree.branch.clone(), base: tree.base.clone() }
}

/// `project` is the folder that `workspace: project` means.
pub(crate) fn worktree_plan(
    spec: &Spec,
    project: &Path,
    (path, branch): (PathBuf, String),
    from: Vec<String>,
) -> Plan {
    let mut env: BTreeMap<_, _> = environment::without_keys(spec, None);
    env.insert("VOLERY_ROOT".into(), project.to_string_lossy().into());
    Plan { path, branch, from, keeps_conflicts: false, setup: spec.worktree.setup.clone(), env }
}

/// A worktree that is yet to be made or found.
pub(super) struct Blueprint {
    cwd: PathBuf,
    plan: Plan,
}

impl Blueprint {
    pub fn for_agent(kit: &Kit, project: &Project, id: &AgentId) -> Result<Self, String> {
        let Some(task) = project.task_of(id) else {
            let place = kit.dir.agent_worktree(id.base().as_str());
            return Ok(Self::new(kit, &kit.project, place, Vec::new()));
        };
        // Work that failed or was cancelled is nothing to review or finish.
        let follows = matches!(task.order.position, Some(Position::Reviewer | Position::Finisher));
        let sources = task.order.from.iter().filter_map(|source| project.task(source.as_str()));
        let commit = |source: &Task| {
            commit_of(source).ok_or_else(|| format!("{} left no commit to start from", source.id))
        };
        let from: Vec<String> = sources
            .filter(|source| !follows || is_completed(source))
            .map(commit)
            .collect::<Result<_, _>>()?;
        if from.is_empty() && !task.order.from.is_empty() {
            return Err("none of the tasks that it starts from has completed".into());
        }
        let mut blueprint =
            Self::new(kit, &task.order.cwd, kit.dir.task_worktree(task.id.as_str()), from);
        blueprint.plan.keeps_conflicts = task.order.position == Some(Position::Worker);
        Ok(blueprint)
    }

    fn new(kit: &Kit, cwd: &Path, place: (PathBuf, String), from: Vec<String>) -> Self {
        Self { cwd: cwd.into(), plan: worktree_plan(&kit.spec, &kit.project, place, from) }
    }

    pub async fn make(self) -> Result<Worktree, String> {
        let words = |error| match error {
            volery_worktrees::Error::Conflict { .. } => format!(
                "{error}. In a team, a new worker gets the work so far with Git's conflict markers, and can resolve it"
            ),
            other => other.to_string(),
        };
        if !self.cwd.is_dir() {
            return Err(format!("{} has moved or is gone", self.cwd.display()));
        }
        let repo = Repo::open(&self.cwd).await.map_err(words)?;
        let Tree { path, branch, base } = repo.create(self.plan).await.map_err(words)?;
        Ok(Worktree {
            path,
            checkout: repo.top().into(),
            git_dir: repo.git_dir().into(),
            branch,
            base,
            ..Worktree::default()
        })
    }
}

fn is_completed(task: &Task) -> bool {
    task.progress.status == TaskStatus::Completed
}

fn commit_of(task: &Task) -> Option<String> {
    Some(task.progress.tree.as_ref()?.changes.as_ref()?.commit.clone())
}

pub(super) async fn commit(tree: &Worktree, message: &str) -> Result<Changes, String> {
    let commit =
        async { Repo::reopen(&tree.checkout).await?.commit(&git_tree(tree), message).await };
    commit.await.map_err(|error| error.to_string())
}

/// All that settling a task needs, taken from the project at one moment.
pub(super) struct Settlement {
    kit: Arc<Kit>,
    task: Task,
    message: String,
    checks: Vec<String>,
    /// The work of its team that is not in the checkout.
    commits: Vec<String>,
    /// Whose work that is, and whose it is not.
    scope: String,
}

/// Whether all passed, and their output.
pub(crate) type CheckVerdict = (bool, String);

impl Settlement {
    pub fn new(kit: Arc<Kit>, project: &Project, task: &Task, objective: &str) -> Self {
        let checks = project.checks_due(&task.id).to_vec();
        let is_apart = |other: &&Task| {
            let tree = other.progress.tree.as_ref().filter(|tree| tree.merged_into.is_none());
            project.is_over(task, other)
                && tree.zip(commit_of(other)).is_some_and(|(tree, commit)| commit != tree.base)
        };
        let mut apart: Vec<&Task> =
            project.tasks().take_while(|_| !checks.is_empty()).filter(is_apart).collect();
        apart.sort_by_key(|other| other.number);
        let (taken, left): (Vec<&Task>, Vec<&Task>) =
            apart.into_iter().partition(|other| is_completed(other));
        let list = |what: &str, tasks: &[&Task]| match tasks {
            [] => String::new(),
            _ => format!(
                "{what} {}.\n",
                tasks.iter().map(|it| it.id.as_str()).collect::<Vec<_>>().join(", ")
            ),
        };
        Self {
            kit,
            task: task.clone(),
            message: format!("{}\n\nTask {}", text::one_line(objective, 72), task.id),
            checks,
            scope: list("Checked with the work of", &taken)
                + &list("Left out, since it did not complete: the work of", &left),
            commits: taken.into_iter().filter_map(commit_of).collect(),
        }
    }

    pub async fn run(mut self) -> (Option<Result<Changes, String>>, Option<CheckVerdict>) {
        let changes = match &self.task.progress.tree {
            Some(tree) => Some(commit(tree, &self.message).await),
            None => None,
        };
        if self.checks.is_empty() || matches!(changes, Some(Err(_))) {
            return (changes, None);
        }
        self.commits.extend(changes.iter().flatten().map(|changes| changes.commit.clone()));
        let verdict = self.check().await.unwrap_or_else(|why| {
            (false, format!("The checks could not run: {why}.\n{}", self.scope))
        });
        (changes, Some(verdict))
    }

    /// In the checkout; or, if work is in worktrees, in a copy of it with all that merged in.
    async fn check(&self) -> Result<CheckVerdict, String> {
        let Self { kit, task, .. } = self;
        if !kit.is_confined() && kit.spec.backend.kind != BackendKind::Host {
            return Err(
                "there is no working sandbox. Install bubblewrap, or set `backend.kind: host`"
                    .into(),
            );
        }
        let (cwd, folder) = (&kit.project, kit.dir.task_folder(task.id.as_str()));
        if self.commits.is_empty() {
            return self.check_at(&Site::in_checkout(cwd, folder)).await;
        }
        let words = |error: volery_worktrees::Error| error.to_string();
        let (repo, name) =
            (Repo::open(&task.order.cwd).await.map_err(words)?, format!("{}-checks", task.id));
        let from = [repo.snapshot().await.map_err(words)?]
            .into_iter()
            .chain(self.commits.clone())
            .collect();
        let copy = Blueprint::new(kit, &task.order.cwd, kit.dir.task_worktree(&name), from);
        // One that a killed host left holds older work.
        let stale = Tree {
            path: copy.plan.path.clone(),
            branch: copy.plan.branch.clone(),
            base: String::new(),
        };
        repo.remove(&stale).await.map_err(words)?;
        let tree = copy.make().await?;
        let verdict = async {
            repo.uncommit(&git_tree(&tree)).await.map_err(words)?;
            self.check_at(&Site::in_worktree(&tree, cwd, folder)).await
        };
        let verdict = verdict.await;
        repo.remove(&stale).await.map_err(words)?;
        verdict
    }

    async fn check_at(&self, site: &Site) -> Result<CheckVerdict, String> {
        let desk = Arc::new(self.kit.desk(&self.kit.member(&self.task.agent)?, site, true)?);
        let (mut failures, mut passes) = (String::new(), String::new());
        for command in &self.checks {
            let shell = Shell {
                command: command.clone(),
                cwd: None,
                timeout: CHECK_TIME,
                max_output_bytes: CHECK_OUTPUT_BYTES,
                network: false,
            };
            match Action::Shell(shell).run(desk.clone()).await {
                output if Shell::passed(&output) => {
                    passes.push_str(&format!("Passed: {command}\n"))
                }
                output => failures.push_str(&format!("Failed: {command}\n{}\n", output.text)),
            }
        }
        Ok((failures.is_empty(), failures + &passes + &self.scope))
    }
}
