//! Deletes a project's state, with the panes, containers and branches that belong to it.

use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Project, Refusal, Task};
use volery_panes::{PROXY_PID_FILE, Pane, PaneState};
use volery_project::checkpoints::CHECKOUT;
use volery_project::home::LOCK;
use volery_project::{Error, Home, ProjectDir, View, plan_pane};
use volery_runtime::Client;
use volery_service::{Branch, ignored_files};
use volery_spec::Spec;

use super::links::{lies_in, moved_parts};
use crate::launch;

/// A project that is to be deleted. Its journal may be damaged, too new, or already gone.
pub struct Removal {
    dir: ProjectDir,
    /// Whether to delete unmerged work in worktrees too.
    force: bool,
}

/// What a removal deletes.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Inventory {
    pub project: String,
    /// The state folder, with symlinks resolved.
    pub folder: PathBuf,
    pub bytes: u64,
    /// The folder of the project's configuration, which is not deleted.
    pub root: Option<PathBuf>,
    pub worktrees: Vec<WorktreeEntry>,
    /// The private workspaces and folders of artifacts that hold files, within `folder`.
    pub workspaces: Vec<PathBuf>,
    pub open_panes: usize,
    pub unfinished_tasks: usize,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WorktreeEntry {
    pub name: String,
    /// `null` if the journal or the repository cannot be read.
    pub branch: Option<String>,
    /// True also if Git cannot tell.
    pub has_unmerged_work: bool,
    /// The first few files that Git ignores, other than caches and what the worktree's setup made.
    pub ignored_files: Vec<PathBuf>,
}

impl Removal {
    /// Also finds the remains of an interrupted removal, which have no journal.
    pub fn of(home: &Home, name: &str, force: bool) -> Result<Self, Error> {
        let dir = Some(home.dir(name)?).filter(|dir| dir.path().is_dir());
        Ok(Self { dir: dir.map_or_else(|| home.named(name), Ok)?, force })
    }

    /// Lists what would be deleted, and refuses in the same cases as [`Self::carry_out`].
    pub async fn survey(&self) -> Result<Inventory, Error> {
        self.check_removable().await?;
        self.inventory(&self.project()).await
    }

    async fn check_removable(&self) -> Result<(), Error> {
        let (dir, project) = (&self.dir, self.project());
        self.check_holds_no_root()?;
        if let Ok(project) = &project {
            launch::outwait_idle_host(dir, project).await?;
        }
        if let Some(mut host) = Client::attach(dir, false).await?
            && (!host.host_status().is_served || project.as_ref().is_ok_and(Project::needs_host))
        {
            return Err(dir.is_running());
        }
        if let (Ok(project), Ok(origin)) = (&project, dir.origin()) {
            launch::check_files(dir, project, &origin).await?;
        }
        Ok(())
    }

    pub async fn carry_out(self) -> Result<Inventory, Error> {
        let dir = &self.dir;
        self.check_removable().await?;
        let _reservation = volery_runtime::reserve(dir).await?;
        let _lock = dir.lock_at_rest()?;
        let project = self.project();
        let mut inventory = self.inventory(&project).await?;
        for (_, pane) in self.panes(project.as_ref().ok()) {
            let closed = pane.close().await;
            closed.map_err(|error| Error::NotReady(format!("a pane was not closed: {error}")))?;
        }
        if let Ok(project) = &project {
            let backend = volery_sandbox::backend(project.spec().backend.kind);
            backend.remove_all(dir.path().to_string_lossy().into()).await;
            let leftovers = project.tasks().flat_map(|task| Branch::leftovers(task, dir));
            let root = dir
                .origin()
                .map(|origin| project.spec().project_root.clone().unwrap_or(origin.root));
            let leftovers =
                leftovers.chain(root.iter().flat_map(|root| Branch::of_checks(root, dir)));
            let leftovers = leftovers.filter(|branch| lies_in(&branch.tree.path, dir.path()));
            for branch in branches(project, dir).into_iter().chain(leftovers) {
                if let Ok(repo) = branch.repo().await
                    && let Err(error) = repo.remove(&branch.tree).await
                {
                    inventory.warnings.push(format!("{} stays: {error}", branch.tree.branch));
                }
            }
        }
        let is_linked = dir.path().is_symlink();
        // The journal goes first, so that the folder stops being a project. The lock goes last,
        // which keeps a new project out until then.
        let rest = entries(dir.path()).filter(|path| !path.ends_with(LOCK));
        for path in [dir.journal()].into_iter().chain(rest).chain([dir.path().into()]) {
            volery_worktrees::delete(&path).await.map_err(|error| {
                let name = dir.name();
                Error::NotReady(format!(
                    "cannot delete {error}. Fix that, and run `volery remove {name}` again."
                ))
            })?;
        }
        // If the folder was a symlink, only the link is gone. Its target may be a mount point,
        // which cannot be removed.
        if is_linked && let Err(error) = volery_worktrees::delete(&inventory.folder).await {
            inventory.warnings.push(format!("an empty folder stays: {error}"));
        }
        Ok(inventory)
    }

    fn project(&self) -> Result<Project, Error> {
        View::open(&self.dir)?.project()
    }

    fn real_folder(&self) -> Result<PathBuf, Error> {
        self.dir.path().canonicalize().map_err(volery_project::at(self.dir.path()))
    }

    fn check_holds_no_root(&self) -> Result<(), Error> {
        let folder = self.real_folder()?;
        let is_inside =
            |other: &ProjectDir| other.origin().is_ok_and(|it| it.root.starts_with(&folder));
        match self.dir.home().projects().into_iter().find(is_inside) {
            None => Ok(()),
            Some(other) => Err(Error::Usage(format!(
                "the root of the project `{}` is inside {}. Move it out, or remove that project first.",
                other.name(),
                folder.display()
            ))),
        }
    }

    async fn inventory(&self, project: &Result<Project, Error>) -> Result<Inventory, Error> {
        let (dir, known) = (&self.dir, project.as_ref().ok());
        let mut open_panes = 0;
        for (is_at_work, pane) in self.panes(known) {
            match pane.state().await {
                PaneState::Running if is_at_work => return Err(dir.is_running()),
                PaneState::Running => open_panes += 1,
                _ => {}
            }
        }
        let (worktrees, obstacles): (Vec<_>, Vec<_>) =
            self.worktrees(known).await.into_iter().unzip();
        if !self.force {
            self.check_all_merged(&worktrees, &obstacles)?;
        }
        let (folder, mut warnings) = (self.real_folder()?, Vec::new());
        if dir.path().is_symlink() {
            let (link, target) = (dir.path().display(), folder.display());
            warnings.push(format!("{link} is a link. Both the link and {target} are deleted"));
        }
        if folder.join(CHECKOUT).is_dir() {
            let copy = folder.join(CHECKOUT);
            warnings.push(format!(
                "{}, its copy of your checkout, is deleted with all the work and commits in it",
                copy.display()
            ));
        }
        for (link, target) in moved_parts(dir.path()) {
            let branches = if link.ends_with("worktrees") { ", with its branches" } else { "" };
            let (link, target) = (link.display(), target.display());
            warnings.push(format!(
                "{link} is a link. Only the link is deleted; {target} stays{branches}"
            ));
        }
        if let Some(error) = project.as_ref().err().filter(|_| dir.journal().exists()) {
            warnings.push(format!(
                "{error}. So check the configuration's files for an agent's changes"
            ));
        }
        if worktrees.iter().any(|tree| tree.branch.is_none()) {
            warnings.push(
                "its `volery/` branches stay; run `git worktree prune` in the checkout".into(),
            );
        }
        let tasks = known.into_iter().flat_map(Project::tasks);
        Ok(Inventory {
            project: dir.name().into(),
            folder,
            bytes: bytes_in(dir.path()),
            root: dir.origin().ok().map(|origin| origin.root),
            worktrees,
            workspaces: workspaces(dir.path()),
            open_panes,
            unfinished_tasks: tasks.filter(|task| !task.progress.status.is_final()).count(),
            warnings,
        })
    }

    fn check_all_merged(
        &self,
        worktrees: &[WorktreeEntry],
        obstacles: &[Option<String>],
    ) -> Result<(), Error> {
        let (mut at_risk, mut advice) = (Vec::new(), "");
        for (tree, obstacle) in worktrees.iter().zip(obstacles) {
            let ignored = &tree.ignored_files;
            match obstacle.clone().or((!ignored.is_empty()).then(|| ignored_files(ignored))) {
                Some(why) => at_risk.push(format!("{} ({why})", tree.name)),
                None if tree.has_unmerged_work => {
                    at_risk.push(tree.name.clone());
                    advice = "`volery task merge` merges it, and ";
                }
                None => {}
            }
        }
        if at_risk.is_empty() {
            return Ok(());
        }
        Err(Error::Refused(Refusal::NotNow(format!(
            "worktrees in {} may hold unmerged work: {}. {advice}--force drops it",
            self.dir.path().join("worktrees").display(),
            at_risk.join(", ")
        ))))
    }

    /// Each worktree, with why it must stay if a merge would not help.
    async fn worktrees(&self, project: Option<&Project>) -> Vec<(WorktreeEntry, Option<String>)> {
        let unknown = |path: &Path, why: String| {
            let entry = WorktreeEntry {
                name: name_of(path),
                branch: None,
                has_unmerged_work: true,
                ignored_files: Vec::new(),
            };
            (entry, Some(why))
        };
        let Some(project) = project else {
            let own = self.dir.path();
            let folders =
                entries(&own.join("worktrees")).filter(|it| it.is_dir() && lies_in(it, own));
            return folders
                .filter(|it| !name_of(it).starts_with('.'))
                .map(|path| unknown(&path, "the journal cannot be read".into()))
                .collect();
        };
        let mut worktrees = Vec::new();
        for branch in branches(project, &self.dir) {
            let tree = &branch.tree;
            match branch.repo().await {
                Ok(repo) => {
                    let found = async {
                        let (side, ignored) =
                            (repo.side_work(tree).await?, repo.ignored_work(tree).await?);
                        Ok((repo.has_unmerged_work(tree).await? || !side.is_empty(), ignored, side))
                    };
                    let found: Result<_, volery_worktrees::Error> = found.await;
                    let obstacle = match &found {
                        Ok((.., side)) => side.first().map(ToString::to_string),
                        Err(error) => Some(error.to_string()),
                    };
                    let (has_unmerged_work, ignored_files, _) =
                        found.unwrap_or((true, Vec::new(), Vec::new()));
                    let (name, branch) = (name_of(&tree.path), Some(tree.branch.clone()));
                    let entry = WorktreeEntry { name, branch, has_unmerged_work, ignored_files };
                    worktrees.push((entry, obstacle));
                }
                Err(why) if tree.path.exists() => {
                    worktrees.push(unknown(&tree.path, why.to_string()))
                }
                Err(_) => {}
            }
        }
        worktrees
    }

    /// Each pane, with whether its task is live. Without a journal, panes are found by their
    /// folders.
    fn panes(&self, project: Option<&Project>) -> Vec<(bool, Pane)> {
        let planned: Vec<_> = match project {
            Some(project) => {
                let pane = |task: &Task| {
                    Some((task.progress.status.is_live(), task.definition.pane.clone()?))
                };
                project.tasks().filter_map(pane).collect()
            }
            None => entries(&self.dir.path().join("tasks"))
                .filter(|folder| folder.join(PROXY_PID_FILE).exists())
                .filter_map(|folder| {
                    plan_pane(&Spec::default(), &self.dir, &name_of(&folder).as_str().into()).ok()
                })
                .map(|pane| (false, pane))
                .collect(),
        };
        let read = |(is_live, pane)| Some((is_live, serde_json::from_value::<Pane>(pane).ok()?));
        let is_own = |(_, pane): &(bool, Pane)| is_reached_by(&pane.transcript(), &self.dir);
        planned.into_iter().filter_map(read).filter(is_own).collect()
    }
}

/// The branches whose worktrees are inside the project's own folder. Any others may belong to
/// another project, as when a journal was copied by hand.
pub(super) fn branches(project: &Project, dir: &ProjectDir) -> Vec<Branch> {
    let agents = project.head().worktrees.keys();
    let all = agents
        .filter_map(|agent| Branch::of_agent(project, agent.as_str()))
        .chain(project.tasks().filter_map(Branch::of_task));
    all.filter(|branch| lies_in(&branch.tree.path, dir.path())).collect()
}

fn workspaces(state: &Path) -> Vec<PathBuf> {
    let private = entries(&state.join("agents")).map(|agent| agent.join("workspace"));
    let all = private.chain(entries(&state.join("artifacts")));
    let filled = all.filter(|folder| entries(folder).next().is_some());
    let mut found: Vec<PathBuf> =
        filled.filter_map(|folder| Some(folder.strip_prefix(state).ok()?.into())).collect();
    found.sort();
    found
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Whether `path` is inside the state folder, which may have had another name through a symlink
/// when `path` was recorded.
fn is_reached_by(path: &Path, dir: &ProjectDir) -> bool {
    let own = dir.path().canonicalize().ok();
    path.ancestors()
        .any(|folder| folder == dir.path() || own.is_some() && folder.canonicalize().ok() == own)
}

/// No symlink is followed.
fn bytes_in(folder: &Path) -> u64 {
    let size = |path: PathBuf| match path.symlink_metadata() {
        Ok(found) if found.is_dir() => bytes_in(&path),
        found => found.map_or(0, |file| file.len()),
    };
    entries(folder).map(size).sum()
}
