//! Writes a project's state to one `.tar.gz`, even while it runs.
//!
//! The journal is copied first, so every other file is at least as new as the journal's record of
//! it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_checkpoints::Store;
use volery_project::checkpoints::CHECKPOINTS;
use volery_project::home::{JOURNAL, LOCK};
use volery_project::{Error, Origin, ProjectDir, at, identity};
use volery_sandbox::{DraftFile, DraftFolder, Guard};
use volery_worktrees::GitAccess;

use super::links::moved_parts;
use super::packing::Packer;

/// The name of the archive's first entry, which describes the backup.
pub(super) const MANIFEST: &str = "backup.json";

#[derive(Serialize, Deserialize)]
pub(super) struct BackupManifest {
    pub project: String,
    /// The state folder.
    pub folder: PathBuf,
    pub origin: Origin,
    pub made_at: jiff::Timestamp,
    pub version: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Backup {
    pub project: String,
    pub path: PathBuf,
    pub bytes: u64,
    /// Files that could not be read, and links that were not followed, each with the reason.
    pub left_out: Vec<String>,
}

/// `target` is a new file, or a folder to create one in. The default is the archive folder, which
/// no agent's tool can read.
pub fn back_up(dir: &ProjectDir, target: Option<&Path>) -> Result<Backup, Error> {
    let path = backup_path(dir, target)?;
    let folder = path.parent().unwrap_or(&path);
    let manifest = BackupManifest {
        project: dir.name().into(),
        folder: dir.path().into(),
        origin: dir.origin()?,
        made_at: jiff::Timestamp::now(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    let journal = copy_journal(dir, folder)?;
    let checkpoints = copy_checkpoints(dir, folder)?;
    let write = || {
        let draft = DraftFile::new_in(folder, 0o600)?;
        let zip = GzEncoder::new(BufWriter::new(draft.file()), Compression::fast());
        let mut packer = Packer::new(zip, dir.name());
        packer.add_bytes(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
        packer.add_file(Path::new(JOURNAL), journal)?;
        if let Some(file) = checkpoints {
            packer.add_file(&Path::new(CHECKPOINTS).join(Store::FILE), file)?;
        }
        packer.add_folder(dir.path(), is_kept)?;
        let (zip, left_out) = packer.finish()?;
        zip.finish()?.into_inner()?.sync_all()?;
        if !dir.journal().exists() {
            return Err(io::Error::other("the project was removed meanwhile"));
        }
        let bytes = draft.file().metadata()?.len();
        draft.keep_as(&path)?;
        File::open(folder)?.sync_all()?;
        Ok((bytes, left_out))
    };
    let (bytes, left_out) = write().map_err(at(&path))?;
    Ok(Backup { project: manifest.project, path, bytes, left_out })
}

/// Copies the journal to a file that is unlinked on return. It is made in `folder`, whose disk must
/// have room for the backup anyway.
fn copy_journal(dir: &ProjectDir, folder: &Path) -> Result<File, Error> {
    let drafts = DraftFolder::new_in(folder).map_err(at(folder))?;
    let journal = drafts.path().join(JOURNAL);
    File::options().write(true).create_new(true).mode(0o600).open(&journal).map_err(at(folder))?;
    volery_store::copy(&dir.journal(), &journal).map_err(|error| match error.into() {
        Error::DiskFull(full) if full == drafts.path() => Error::DiskFull(folder.into()),
        other => other,
    })?;
    File::open(&journal).map_err(at(folder))
}

/// As `copy_journal`, and after it, so that the copy has every checkpoint that the journal names.
fn copy_checkpoints(dir: &ProjectDir, folder: &Path) -> Result<Option<File>, Error> {
    let drafts = DraftFolder::new_in(folder).map_err(at(folder))?;
    let copy = drafts.path().join(Store::FILE);
    File::options().write(true).create_new(true).mode(0o600).open(&copy).map_err(at(folder))?;
    dir.checkpoints().copy_to(&copy)?.then(|| File::open(&copy).map_err(at(folder))).transpose()
}

fn backup_path(dir: &ProjectDir, target: Option<&Path>) -> Result<PathBuf, Error> {
    let mut path = match target {
        Some(target) => std::path::absolute(target).map_err(at(target))?,
        None => dir.home().make_archive()?,
    };
    if path.is_dir() {
        path.push(format!("{}.tar.gz", dir.name_with_time()));
    }
    let refuse = |why| Err(Error::Usage(format!("cannot back up to {}: {why}", path.display())));
    let is_file_name = !path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let Some(folder) = path.parent().filter(|_| is_file_name).and_then(|it| it.canonicalize().ok())
    else {
        return refuse("there is no such folder");
    };
    let holds_it = |state: &Path| state.canonicalize().is_ok_and(|it| folder.starts_with(it));
    if moved_parts(dir.path()).any(|(link, _)| holds_it(&link))
        || holds_it(dir.path())
        || holds_it(&dir.home().projects_folder())
    {
        return refuse("that is inside the projects' own state");
    }
    if path.symlink_metadata().is_ok() {
        return refuse("the file exists, and a backup never overwrites one");
    }
    Ok(path)
}

/// Whether a path is backed up. The journal's live files, locks, tokens and the search index are
/// not.
fn is_kept(path: &Path) -> bool {
    let steps: Vec<_> = path.iter().map(|step| step.to_str().unwrap_or_default()).collect();
    match steps[..] {
        [
            LOCK
            | volery_project::home::ADDRESS
            | volery_project::home::PROXY
            | identity::KEY
            | "kb"
            | CHECKPOINTS
            | MANIFEST
            | Guard::RECORDS,
        ] => false,
        [name] => !name.starts_with(JOURNAL) && !name.starts_with(DraftFolder::PREFIX),
        [
            "agents" | "tasks",
            _,
            "cli" | GitAccess::FOLDER | Guard::RECORDS | volery_panes::PROXY_PID_FILE,
        ] => false,
        ["agents" | "tasks", _, name] => !name.starts_with(DraftFolder::PREFIX),
        _ => true,
    }
}
