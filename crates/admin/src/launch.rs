//! The steps that every front end takes before agents work: checking trust, registering, and
//! archiving an earlier run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use volery_config::{Loaded, Source};
use volery_core::{Outlook, Project, SiteOp, Task};
use volery_project::trust::{self, Work};
use volery_project::{Command, Error, Home, Origin, ProjectDir, UserMessage, View};
use volery_runtime::Client;
use volery_service::{Sweep, SweepOptions};
use volery_spec::{SiteAccess, Spec};

use crate::carryover::PlatformCarryover;

const HOST_PATIENCE: Duration = Duration::from_secs(5);

/// A configuration that is safe to submit: either the user trusts it, or it will wait for approval
/// before it applies.
#[non_exhaustive]
pub struct Runnable {
    pub loaded: Loaded,
    pub origin: Origin,
}

impl Runnable {
    pub fn new(loaded: Loaded, source: &Source, work: Work) -> Result<Self, Error> {
        let file = source.file.as_ref().and_then(|file| file.file_name());
        let file = file.map(|name| loaded.root.join(name));
        let (root, sources) = (loaded.root.clone(), loaded.sources.clone());
        let origin = Origin { root, file, sources, fork_of: None };
        match trust::check(&loaded, origin.file.as_deref(), work) {
            Err(Error::Untrusted(_)) if needs_approval(&loaded.spec, &origin) => {}
            checked => checked?,
        }
        Ok(Self { loaded, origin })
    }
}

/// Whether an agent may have written these files. The user then approves their diff, and is not
/// also asked for trust.
fn needs_approval(spec: &Spec, origin: &Origin) -> bool {
    let dir = volery_project::trust::home_of(&origin.root)
        .ok()
        .and_then(|home| home.find(&spec.name).ok()?);
    let is_same = |known: Origin| (&known.root, &known.file) == (&origin.root, &origin.file);
    let dir = dir.filter(|dir| dir.origin().is_ok_and(is_same));
    dir.and_then(|dir| View::open(&dir).ok()?.project().ok()).is_some_and(|project| {
        project.head().is_config_suspect && !project.head().is_dormant && **project.spec() != *spec
    })
}

/// Registers the project, unless its files wait for approval in another project of the same root.
/// Otherwise a new name or `--new` would get around that approval.
pub async fn register(
    home: &Home,
    spec: &Spec,
    origin: &Origin,
    is_new: bool,
) -> Result<ProjectDir, Error> {
    check_root(home, &origin.root, (!is_new).then_some(&spec.name)).await?;
    home.register(&spec.name, origin)
}

/// Refuses if a change to the files waits for approval in any project of this root but the one named.
pub(crate) async fn check_root(
    home: &Home,
    root: &Path,
    but: Option<&String>,
) -> Result<(), Error> {
    for dir in home.projects().into_iter().filter(|dir| but.is_none_or(|name| dir.name() != name)) {
        let Some(theirs) = dir.origin().ok().filter(|theirs| theirs.root == root) else {
            continue;
        };
        let project = View::open(&dir).and_then(|view| view.project()).map_err(|error| {
            Error::NotReady(format!(
                "the project `{0}` has the same root, and cannot be checked for a change that waits for approval: {error}\n\
                 Restore its journal, move {1} out of the state folder, or delete it with `volery remove {0}`.",
                dir.name(),
                dir.path().display()
            ))
        })?;
        check_files(&dir, &project, &theirs).await?;
    }
    Ok(())
}

/// Refuses if an agent may have changed the project's files, and puts that change up for approval.
pub(crate) async fn check_files(
    dir: &ProjectDir,
    project: &Project,
    origin: &Origin,
) -> Result<(), Error> {
    let source = origin.source(dir.name());
    // A fork that has never run cannot have changed a file, even if it inherited the suspicion.
    let is_suspect = project.is_config_suspect() && !project.head().is_dormant;
    let now = is_suspect.then(|| volery_config::load(&source, &volery_config::variable));
    if let Some(Ok(changed)) =
        now.filter(|now| now.as_ref().is_ok_and(|now| now.spec != **project.spec()))
    {
        volery_runtime::for_user(dir).commit(Command::Configure(Arc::new(changed.spec))).await?;
        return Err(Error::NeedsPerson(format!(
            "the configuration changed during a tool call of `{0}`. Allow that with `volery approvals -p {0}`, or undo it.",
            dir.name()
        )));
    }
    Ok(())
}

/// An earlier run's state.
#[derive(Serialize, JsonSchema)]
pub struct Archive {
    /// Where it is kept.
    pub path: PathBuf,
    /// How many messages waited to go out to a chat platform, and now never will.
    pub unsent: u32,
}

/// Archives the project's state, and registers it again with none. Also returns where the archive
/// is.
pub async fn archive_and_register(
    home: &Home,
    spec: &Arc<Spec>,
    origin: &Origin,
    message: Option<&UserMessage>,
) -> Result<(ProjectDir, Option<Archive>), Error> {
    volery_runtime::check_first_run(spec, message)?;
    let dir = register(home, spec, origin, true).await?;
    clear_tasks(&dir).await?;
    let reservation = volery_runtime::reserve(&dir).await?;
    let leftovers = PlatformCarryover::of(&dir)?;
    let sites = remembered_sites(&dir)?;
    let archive = dir.archive()?.map(|path| Archive { path, unsent: leftovers.unsent });
    drop(reservation);
    let dir = register(home, spec, origin, false).await?;
    leftovers.pass_on(&dir)?;
    if let Some(archive) = &archive {
        let _ = std::fs::rename(archive.path.join(volery_project::home::PROXY), dir.proxy_folder());
    }
    if !sites.is_empty() {
        let host = volery_runtime::connector(&dir, volery_runtime::IfNoHost::OnlyCommit);
        host.commit(Command::Configure(spec.clone())).await?;
        for (site, access) in sites {
            host.commit(Command::Site(SiteOp::Remember { site, access })).await?;
        }
    }
    Ok((dir, archive))
}

/// They belong to the project, and so outlast a run.
fn remembered_sites(dir: &ProjectDir) -> Result<BTreeMap<String, SiteAccess>, Error> {
    match dir.journal().exists() {
        true => Ok(volery_store::Reader::open(&dir.journal())?.head()?.sites),
        false => Ok(BTreeMap::new()),
    }
}

/// Removes worktrees and panes before archiving, since they cannot be moved and a new run must not
/// inherit a branch.
async fn clear_tasks(dir: &ProjectDir) -> Result<(), Error> {
    let Some(dir) = dir.home().find(dir.name())? else { return Ok(()) };
    let project = View::open(&dir)?.project()?;
    let is_tied = |task: &&Task| {
        task.definition.worktree
            || task.definition.pane.is_some()
            || !task.progress.status.is_final()
    };
    let names = project.tasks().filter(is_tied).map(|task| task.id.to_string());
    let names: Vec<String> =
        names.chain(project.head().worktrees.keys().map(ToString::to_string)).collect();
    let service = volery_runtime::for_user(&dir);
    for dry_run in [true, false] {
        let swept = service
            .sweep(Sweep::Named(names.clone()), SweepOptions { dry_run, force: false })
            .await?;
        if let Some(kept) = swept.kept.first() {
            return Err(Error::Usage(format!(
                "cannot archive this run because of {}: {}",
                kept.id, kept.error.message
            )));
        }
    }
    outwait_idle_host(&dir, &project).await
}

/// Waits briefly for a background host that has nothing to do, since it is about to exit.
pub(crate) async fn outwait_idle_host(dir: &ProjectDir, project: &Project) -> Result<(), Error> {
    if let Some(mut host) =
        Client::attach(dir, true).await?.filter(|_| !project.has_tasks_under_way())
    {
        let leaves =
            async { while host.host_status().is_for_tasks() && host.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(HOST_PATIENCE, leaves).await;
    }
    Ok(())
}

/// Refuses to continue `project` with a different `task`. `known` is where its configuration came
/// from before.
pub fn check_same_task(
    (project, known): (&Project, &Origin),
    (spec, origin): (&Spec, &Origin),
    has_message: bool,
) -> Result<(), Error> {
    let is_reported = project.outlook() == Outlook::Reported && !has_message;
    // A fork may be continued from another file, since that is what forks are for.
    let is_other_file = known.fork_of.is_none() && known.sources.first() != origin.sources.first();
    if project.head().begun && project.spec().task != spec.task && (is_reported || is_other_file) {
        return Err(Error::Usage(format!(
            "the project `{}` holds the work of another task. Pass --new to archive that, or --project NAME to keep both.",
            spec.name
        )));
    }
    Ok(())
}
