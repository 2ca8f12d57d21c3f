//! Restores a project from a backup. It is built in a staging folder and appears in one step,
//! paused.
//!
//! The original may have continued after the backup, so no work continues here until a person says
//! so.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::GzDecoder;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest as _, Sha256};
use volery_core::Project;
use volery_fs::make_private;
use volery_project::home::BRANCH_SPACE;
use volery_project::trust::{Trust, Work};
use volery_project::{Error, Home, Origin, ProjectDir, at, disk};
use volery_sandbox::DraftFolder;
use volery_service::Branch;
use volery_spec::text::{hex, root_cause};
use volery_spec::{Spec, TaskId};
use volery_worktrees::Ahead;

use super::backup::{BackupManifest, MANIFEST};
use super::links::find_structural;
use super::relocation::Relocation;
use super::removal::branches;
use crate::health::JournalHealth;
use crate::launch::{self, Runnable};

const MANIFEST_BYTES: u64 = 16 << 20;
const COMMIT_MESSAGE: &str = "Restore from a backup";

/// A backup, and where it is to go.
pub struct Restoration {
    file: PathBuf,
    manifest: BackupManifest,
    dir: ProjectDir,
    origin: Origin,
    /// The configuration to pin, if the one in the backup has another name or another root.
    spec: Option<Arc<Spec>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Restored {
    pub project: String,
    pub root: PathBuf,
    /// When the backup was made.
    pub as_of: String,
    pub cancelled_tasks: Vec<TaskId>,
    pub warnings: Vec<String>,
}

impl Restoration {
    /// In another `root`, the name is by default the one that the configuration there gives.
    pub fn plan(file: &Path, name: Option<String>, root: Option<&Path>) -> Result<Self, Error> {
        let opened = File::open(file).map_err(|error| Error::Usage(at(file)(error).to_string()))?;
        let manifest = read_manifest(opened).map_err(|error| invalid_backup(file, error))?;
        let root = root.unwrap_or(&manifest.origin.root);
        let root = root.canonicalize().ok().filter(|root| root.is_dir()).ok_or_else(|| {
            Error::Usage(format!(
                "there is no folder {}. Name the one that holds the project's configuration with --root.",
                root.display()
            ))
        })?;
        let (mut origin, mut spec) = (manifest.origin.clone(), None);
        if root != origin.root || name.as_ref().is_some_and(|name| *name != manifest.project) {
            let file = origin.file.and_then(|file| Some(root.join(file.file_name()?)));
            let source = volery_config::Source { file, cwd: root, name };
            let loaded = volery_config::load_or_default(&source, &volery_config::variable);
            let loaded = loaded.map_err(|errors| {
                Error::Usage(format!(
                    "a new name or root needs a configuration that loads:\n{errors}"
                ))
            })?;
            let files = Runnable::new(loaded, &source, Work::Agents)?;
            origin = Origin { fork_of: origin.fork_of, ..files.origin };
            spec = Some(Arc::new(files.loaded.spec));
        }
        let name = spec.as_ref().map_or(&manifest.project, |spec| &spec.name);
        let dir = volery_project::trust::home_of(&origin.root)?.dir(name)?;
        if dir.path().symlink_metadata().is_ok() {
            return Err(Error::Usage(format!(
                "there is a project `{name}` already. Delete it with `volery remove {name}`, or pass --project NAME to keep both."
            )));
        }
        Ok(Self { file: file.into(), manifest, dir, origin, spec })
    }

    pub fn home(&self) -> &Home {
        self.dir.home()
    }

    pub async fn carry_out(self) -> Result<Restored, Error> {
        if self.spec.is_some() {
            launch::check_root(self.home(), &self.origin.root, None).await?;
        }
        let archive = self.home().make_archive()?;
        let staging = DraftFolder::new_in(&archive).map_err(at(&archive))?;
        let restored = self.build_in(&Home(staging.path().into())).await;
        restored.map_err(|error| match error {
            Error::DiskFull(_) => Error::DiskFull(archive),
            other => other,
        })
    }

    async fn build_in(&self, staging: &Home) -> Result<Restored, Error> {
        let draft = self.unpack(staging)?;
        let (project, cancelled_tasks) = self.bring_to_rest(&draft)?;
        // A backup holds a configuration of its own, and may come from anyone.
        let root = &self.origin.root;
        Trust::require(root, &volery_config::risks::of_spec(project.spec(), root))?;
        // The reservation keeps a server from hosting the project before its worktrees are
        // repaired.
        let _reservation = draft.try_reserve()?;
        let projects = self.home().projects_folder();
        make_private(&projects).map_err(at(&projects))?;
        disk::sync(draft.path())
            .and_then(|()| fs::rename(draft.path(), self.dir.path()))
            .and_then(|()| File::open(&projects)?.sync_all())
            .map_err(at(self.dir.path()))?;

        let mut warnings = Vec::new();
        for branch in branches(&project, &self.dir) {
            if let Err(error) = adopt(&branch, &mut warnings).await {
                let path = branch.tree.path.display();
                warnings.push(format!("{path} has its files, but is not a Git worktree: {error}"));
            }
        }
        disk::sync(self.dir.path()).map_err(at(self.dir.path()))?;
        if project.proposal().is_some() {
            warnings.push("a change to the configuration waits for approval".into());
        }
        Ok(Restored {
            project: self.dir.name().into(),
            root: self.origin.root.clone(),
            as_of: format!("{:.0}", self.manifest.made_at),
            cancelled_tasks,
            warnings,
        })
    }

    fn unpack(&self, staging: &Home) -> Result<ProjectDir, Error> {
        let draft = staging.dir(&self.manifest.project)?;
        let unpack = || {
            fs::set_permissions(staging.path(), fs::Permissions::from_mode(0o700))?;
            let mut archive = tar::Archive::new(GzDecoder::new(File::open(&self.file)?));
            archive.unpack(staging.projects_folder())?;
            // The checksum comes after the last entry.
            io::copy(&mut archive.into_inner(), &mut io::sink())?;
            if !draft.path().symlink_metadata()?.is_dir()
                || !draft.journal().symlink_metadata()?.is_file()
            {
                return Err(io::Error::other("it holds no journal"));
            }
            fs::set_permissions(draft.path(), fs::Permissions::from_mode(0o700))?;
            if let Some(link) = find_structural(draft.path())? {
                return Err(io::Error::other(format!("its {} is a link", link.display())));
            }
            fs::remove_file(draft.path().join(MANIFEST))
        };
        unpack().map_err(|error| match disk::is_full(&error) {
            true => at(staging.path())(error),
            false => invalid_backup(&self.file, error),
        })?;
        draft.set_origin(&self.origin)?;
        match JournalHealth::of(&draft) {
            JournalHealth::Damaged(why) => Err(invalid_backup(&self.file, io::Error::other(why))),
            _ => Ok(draft),
        }
    }

    /// A new namespace for branches, if the state folder differs. The original may still use the
    /// old branches, and in another home it can have the same name.
    fn branch_space(&self) -> Option<String> {
        let (name, folder) = (self.dir.name(), self.dir.path());
        let mark = hex(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..3]);
        let space =
            if name == self.manifest.project { format!("{name}-{mark}") } else { name.into() };
        (folder != self.manifest.folder).then_some(space)
    }

    /// Also returns the tasks that were cancelled.
    fn bring_to_rest(&self, draft: &ProjectDir) -> Result<(Project, Vec<TaskId>), Error> {
        let space = self.branch_space();
        let moved = space.as_deref().map(|space| (&self.dir, space));
        if let Some(space) = &space {
            draft.write(BRANCH_SPACE, json!(space).to_string().as_bytes())?;
        }
        let relocation = Relocation::new(moved, (&self.manifest.origin.root, &self.origin.root));
        volery_runtime::bring_to_rest(
            draft,
            |project| relocation.locations(project),
            self.spec.as_ref(),
        )
    }
}

async fn adopt(branch: &Branch, warnings: &mut Vec<String>) -> Result<(), Error> {
    let (repo, tree) = (branch.repo().await?, &branch.tree);
    let failed = |error: volery_worktrees::Error| Error::NotReady(error.to_string());
    if let Some(Ahead { set_aside }) = repo.catch_up(tree, COMMIT_MESSAGE).await.map_err(failed)? {
        let files = match set_aside {
            Some(other) => format!("on the new branch {other}"),
            None => "in its history".into(),
        };
        warnings.push(format!(
            "the branch {} differs from the backup, and stays as it is. Its worktree has the branch's files; the backup's are {files}",
            tree.branch
        ));
    }
    repo.adopt(tree, COMMIT_MESSAGE).await.map_err(failed)
}

fn read_manifest(file: File) -> io::Result<BackupManifest> {
    let mut archive = tar::Archive::new(GzDecoder::new(file));
    match archive.entries()?.next().transpose()? {
        Some(first) if first.path()?.ends_with(MANIFEST) => {
            Ok(serde_json::from_reader(first.take(MANIFEST_BYTES))?)
        }
        _ => Err(io::Error::other(format!("it does not start with {MANIFEST}"))),
    }
}

fn invalid_backup(file: &Path, error: io::Error) -> Error {
    // The layers above the cause name only the scratch file that was being written.
    let why = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it ends too early".into(),
        _ => root_cause(&error),
    };
    Error::Usage(format!("{} is not a complete backup from `volery backup`: {why}", file.display()))
}
