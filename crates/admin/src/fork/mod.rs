//! Makes a new project from a point in another's journal. `docs/guides/replay.md` is the manual.
//!
//! A fork is built in a staging folder and then moved among the projects. Its journal gets its real
//! name last, and only that makes it a project, so a failure or a kill never leaves half of one.

mod branches;
mod copy;
mod record;
mod rewind;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::{Fork, Locations, Outlook, Project, Role, Task};
use volery_fs::make_private;
use volery_panes::Pane;
use volery_project::checkpoints::CHECKOUT;
use volery_project::home::JOURNAL;
use volery_project::{Error, Home, Origin, ProjectDir, View, at, copies};
use volery_sandbox::DraftFolder;
use volery_spec::{AgentId, Workspace};
use volery_store::Writer;

use self::branches::Branches;
use self::copy::Copier;
use self::record::{JournalCopy, PathRewriter};
use self::rewind::Rewind;
use crate::carryover::PlatformCarryover;

/// The staging folder. It is among the projects' folders, which no agent's tool can read.
const STAGING: &str = ".forks";
const UNFINISHED_JOURNAL: &str = "journal.fork";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkRequest {
    /// The new project's name.
    pub name: String,
    /// The number of the event to fork at. By default the last.
    pub at: Option<u64>,
    /// Whether the fork connects to the chat platforms too, once it runs.
    #[serde(default)]
    pub platforms: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Forked {
    pub name: String,
    pub parent: String,
    /// The last event that the two projects share. It is later than the requested one if they were
    /// recorded in one step.
    pub at: u64,
    pub state_folder: PathBuf,
    /// How many files of private workspaces, homes and artifacts were copied.
    pub files_copied: u64,
    /// The folders, within `state_folder`, whose files are as they were at that event.
    pub rewound: Vec<PathBuf>,
    /// The files and workspaces that are not, since the checkpoints have no copy.
    pub not_rewound: Vec<PathBuf>,
    /// The fork's own copy of the checkout, if it has one.
    pub own_checkout: Option<PathBuf>,
    /// The files that were not copied: pipes, sockets, devices, and any that could not be read.
    pub files_skipped: Vec<PathBuf>,
    /// The folder that agents of both projects work in, if any does.
    pub shared_folder: Option<PathBuf>,
    /// The fork's own branches, one for each worktree.
    pub branches: Vec<String>,
    /// The agents whose coding CLI starts a new conversation, with a recap of the old one.
    pub recapped_agents: Vec<AgentId>,
    /// Whether chat platforms are configured that only the original connects to.
    pub leaves_platforms: bool,
    pub open_tasks: usize,
    pub has_chats: bool,
    /// Whether it has an agent team for `volery run`.
    pub has_team: bool,
    /// Whether the report had been submitted by that event, so that the fork needs a message to
    /// continue.
    pub has_report: bool,
}

pub async fn fork(parent: &ProjectDir, request: &ForkRequest) -> Result<Forked, Error> {
    let dir = parent.home().dir(&request.name)?;
    let staging = parent.home().projects_folder().join(STAGING);
    make_private(&staging).map_err(at(&staging))?;
    // Only one fork is made at a time, so any unfinished one was left by a killed process.
    let staging_lock = File::open(&staging).and_then(|folder| folder.lock().map(|()| folder));
    let _staging_lock = staging_lock.map_err(at(&staging))?;
    discard_unfinished(parent.home()).await?;
    if dir.path().symlink_metadata().is_ok() {
        let name = dir.name();
        return Err(Error::Usage(format!(
            "there is a project `{name}` already; choose another name"
        )));
    }
    let scratch = DraftFolder::new_in(&staging).map_err(at(&staging))?;
    let draft = ProjectDir::loose(dir.name(), scratch.path().join("draft"));
    let forked = make(parent, request, &draft, &dir).await;
    if forked.is_err() {
        discard_unfinished(parent.home()).await?;
    }
    forked
}

/// Deletes the folders of forks that were never finished. They are already among the projects,
/// because Git records a worktree's final path when it is created.
async fn discard_unfinished(home: &Home) -> Result<(), Error> {
    for entry in fs::read_dir(home.projects_folder()).into_iter().flatten().flatten() {
        let folder = entry.path();
        if folder.join(UNFINISHED_JOURNAL).exists() && !folder.join(JOURNAL).exists() {
            volery_worktrees::delete(&folder).await.map_err(branches::failed)?;
        }
    }
    Ok(())
}

async fn make(
    parent: &ProjectDir,
    request: &ForkRequest,
    draft: &ProjectDir,
    dir: &ProjectDir,
) -> Result<Forked, Error> {
    make_private(draft.path()).map_err(at(draft.path()))?;
    // Releasing this lock makes a server look at the project.
    let _lock = draft.try_lock()?;
    let (view, moved) = (View::open(parent)?, PathRewriter::between(parent, dir)?);
    let unfinished = |dir: &ProjectDir| Writer::open(&dir.path().join(UNFINISHED_JOURNAL));
    let (mut copy, is_config_suspect) = view.at_once(|| {
        let copy = JournalCopy::of(&view.journal, request.at, &moved, unfinished(draft)?)?;
        Ok((copy, view.project()?.is_config_suspect()))
    })?;
    // `worktree.setup` runs outside the sandbox, and `backend.setup` with all the rights of an agent.
    let in_use = if copy.project.spec().backend.setup.is_empty() { "worktree." } else { "" };
    volery_project::trust::check_pinned(parent, &*View::open(parent)?.spec()?, in_use)?;
    let origin = Origin { fork_of: Some(parent.name().into()), ..parent.origin()? };
    draft.set_origin(&origin)?;
    if request.platforms {
        PlatformCarryover::of(parent)?.pass_on(draft)?;
    }
    let mut copier = Copier::new(&moved);
    copier.copy_state(parent.path(), draft.path())?;
    let rewind = Rewind::to(copy.last_seq, &view, parent, works_in_checkout(&copy.project))?;
    rewind::copy_store(parent, draft)?;
    fs::rename(draft.path(), dir.path()).map_err(at(dir.path()))?;

    let folder = parent.checkout(copy.project.spec(), &origin.root);
    let own_checkout = rewind.has(CHECKOUT.as_ref()).then(|| dir.path().join(CHECKOUT));
    let is_rewound = |tree: &Path| rewind.has(&parent.workspace_name(tree, &folder));
    let mut branches = Branches::of(&copy.original, dir, is_rewound);
    let in_panes = copy.project.tasks().filter(|task| task.definition.pane.is_some());
    let panes = in_panes.map(|task| (task.id.clone(), pane(task, dir))).collect();
    let fork = Fork {
        parent: parent.name().into(),
        at: copy.last_seq,
        is_config_suspect,
        keeps_platforms: request.platforms,
        locations: Locations {
            worktrees: branches.worktrees(),
            panes,
            ..own_checkout
                .as_ref()
                .map(|own| moved_into(own, &folder, &copy.project))
                .unwrap_or_default()
        },
    };
    let finish = async {
        branches.make(dir, &copy.project).await?;
        rewind.make_checkout(&folder, dir, copy.last_time).await?;
        let files = rewind.apply(dir, &moved)?;
        let mut journal = unfinished(dir)?;
        copy.detach(fork.clone(), &mut journal)?;
        copies::refresh(dir, &copy.project, &journal)?;
        drop(journal);
        publish(dir).map_err(at(dir.path())).map(|()| files)
    };
    let (rewound, not_rewound) = match finish.await {
        Ok(files) => files,
        Err(error) => {
            branches.undo().await;
            return Err(error);
        }
    };

    let (project, spec) = (&copy.project, copy.project.spec());
    let recapped = project.agents().filter(|(_, agent)| agent.needs_recap);
    Ok(Forked {
        name: dir.name().into(),
        parent: fork.parent,
        at: fork.at,
        state_folder: dir.path().into(),
        files_copied: copier.copied,
        files_skipped: copier.skipped,
        shared_folder: (works_in_checkout(project) && own_checkout.is_none()).then_some(folder),
        rewound,
        not_rewound,
        own_checkout,
        branches: fork.locations.worktrees.into_values().map(|tree| tree.branch).collect(),
        recapped_agents: recapped.map(|(id, _)| id.clone()).collect(),
        leaves_platforms: !request.platforms && spec.enabled_platforms().next().is_some(),
        open_tasks: project.tasks().filter(|task| task.progress.status.is_live()).count(),
        has_chats: project.agents().any(|(_, agent)| matches!(agent.role, Role::Chat { .. })),
        has_team: !spec.agents.is_empty(),
        has_report: project.outlook() == Outlook::Reported,
    })
}

/// Plans the fork's own pane for a task, unless the task has ended.
fn pane(task: &Task, dir: &ProjectDir) -> Option<serde_json::Value> {
    let theirs = task.definition.pane.as_ref().filter(|_| !task.progress.status.is_final())?;
    let (id, theirs) = (task.id.as_str(), Pane::deserialize(theirs).ok()?);
    serde_json::to_value(theirs.twin(id, &dir.task_folder(id))).ok()
}

/// Moves the tasks that work in the checkout, and their teams, to the fork's copy of it.
fn moved_into(own: &Path, checkout: &Path, project: &Project) -> Locations {
    let moved = |cwd: &Path| Some(own.iter().chain(cwd.strip_prefix(checkout).ok()?).collect());
    let mut locations = Locations::default();
    for task in project.tasks().filter(|task| !task.definition.worktree) {
        locations.task_folders.extend(moved(&task.definition.cwd).map(|to| (task.id.clone(), to)));
        if let Some(team) = task.definition.team.as_ref().and_then(|id| project.team(id.as_str())) {
            locations
                .team_folders
                .extend(moved(&team.settings.cwd).map(|to| (team.id.clone(), to)));
        }
    }
    locations
}

fn works_in_checkout(project: &Project) -> bool {
    project.spec().agents.values().any(|agent| agent.workspace == Workspace::Project)
        || project.tasks().any(|task| !task.definition.worktree && !task.progress.status.is_final())
}

fn publish(dir: &ProjectDir) -> std::io::Result<()> {
    volery_project::disk::sync(dir.path())?;
    fs::rename(dir.path().join(UNFINISHED_JOURNAL), dir.journal())?;
    dir.path().ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}
