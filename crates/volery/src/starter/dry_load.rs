//! Loads a project as it would be with the starter's files, without touching it.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use volery_config::risks::Risk;
use volery_config::{Env, Source};
use volery_project::Home;

use super::plan::{FileAction, PlannedFile};
use crate::exit::Failure;

/// Writes the new files to a scratch folder, links the existing ones beside them, and loads that.
///
/// Returns the state folder relative to the root, if it will be inside it.
pub(super) fn load(
    root: &Path,
    plan: &[PlannedFile],
    env: Env,
) -> Result<Option<PathBuf>, Failure> {
    let folder = volery_sandbox::DraftFolder::new_in(&std::env::temp_dir())?;
    let above = folder.path().canonicalize()?;
    let scratch = &above.join("root");
    // A role that the project names may come from the Git root.
    let git_root = root.ancestors().find(|folder| folder.join(".git").exists());
    if let Some(git_root) = git_root.filter(|git_root| *git_root != root) {
        for name in [".git", ".cuekit"] {
            symlink(git_root.join(name), above.join(name))?;
        }
    }
    std::fs::create_dir(scratch)?;
    plan.iter().filter(|file| file.is_change()).try_for_each(|file| file.write(scratch))?;
    link_the_rest(root, scratch)?;
    volery_config::load(&Source { file: None, cwd: scratch.clone(), name: None }, env)?;
    let Ok(home) = Home::named_by(scratch) else { return Ok(None) };
    let state = home.path().canonicalize().unwrap_or_else(|_| home.path().into());
    let inside = [scratch, root].into_iter().find_map(|top| state.strip_prefix(top).ok());
    Ok(inside.filter(|rest| !rest.starts_with("..")).map(PathBuf::from))
}

/// The risky settings of the starter's own text, without any that were there already.
pub(super) fn risks(plan: &[PlannedFile], env: Env) -> Result<Vec<Risk>, Failure> {
    let folder = tempfile::tempdir()?;
    for file in plan.iter().filter(|file| !file.text.is_empty()) {
        let (path, text) = (file.path.clone(), file.text.clone());
        PlannedFile { path, action: FileAction::Create, text }.write(folder.path())?;
    }
    let loaded = volery_config::load(&Source::at(folder.path().into()), env);
    Ok(loaded.map(|loaded| loaded.risks).unwrap_or_default())
}

fn link_the_rest(real: &Path, scratch: &Path) -> io::Result<()> {
    for entry in real.read_dir()? {
        let entry = entry?;
        let (real, twin) = (entry.path(), scratch.join(entry.file_name()));
        if !twin.exists() {
            symlink(real, twin)?;
        } else if twin.is_dir() && real.is_dir() {
            link_the_rest(&real, &twin)?;
        }
    }
    Ok(())
}
