//! Loads a project as it would be with the starter's files, without touching it.

use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use volery_config::{Env, Source};

use super::Planned;
use crate::exit::Failure;

/// The new files go in a scratch folder, in which links stand for all that is there already.
pub(super) fn load(root: &Path, changes: &[&Planned], env: Env) -> Result<(), Failure> {
    let scratch = tempfile::tempdir()?;
    changes.iter().try_for_each(|file| file.write(scratch.path()))?;
    link_the_rest(root, scratch.path())?;
    volery_config::load(&Source { file: None, cwd: scratch.path().into(), name: None }, env)?;
    Ok(())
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
