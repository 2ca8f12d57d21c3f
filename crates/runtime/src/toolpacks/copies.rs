//! Copies of packs in the project's state folder, where no agent can write.
//!
//! A copy is made only of files that have the pinned digests. So what runs is what was pinned,
//! whatever has become of the pack's own folder since.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use volery_config::toolpacks::{Part, survey};
use volery_project::ProjectDir;
use volery_spec::text::hex;
use volery_spec::{Manifest, NotReady};

pub(super) const GLUE_FILE: &str = ".volery-glue.mjs";
const GLUE: &str = include_str!("glue.mjs");

pub(super) fn folder(dir: &ProjectDir) -> PathBuf {
    dir.path().join("toolpacks")
}

/// The path of the pack's copy, which is made if it is missing or damaged.
pub(super) fn copy(
    dir: &ProjectDir,
    source: &Path,
    manifest: &Manifest,
) -> Result<PathBuf, NotReady> {
    let hash = Sha256::new().chain_update(GLUE).chain_update(format!("{:?}", manifest.digests));
    let folder = folder(dir);
    let target = folder.join(format!("{}-{}", manifest.id, hex(&hash.finalize()[..12])));
    if is_whole(&target, manifest) {
        return Ok(target);
    }
    // A power cut may have left it with empty files.
    let _ = fs::remove_dir_all(&target);
    let failed = |error: io::Error| format!("cannot copy it to {}: {error}", folder.display());
    fs::create_dir_all(&folder).map_err(failed)?;
    let draft = tempfile::tempdir_in(&folder).map_err(failed)?;
    for (path, part) in survey(source)?.parts {
        let new = draft.path().join(&path);
        match part {
            Part::Folder => fs::create_dir(new),
            Part::Link(target) => std::os::unix::fs::symlink(target, new),
            Part::File => fs::copy(source.join(path), new).map(drop),
        }
        .map_err(failed)?;
    }
    if survey(draft.path())?.digests != manifest.digests {
        return Err("its files have changed since the configuration was pinned. `volery run` or \
                    `volery init FILE` takes up the change"
            .into());
    }
    fs::File::create_new(draft.path().join(GLUE_FILE))
        .and_then(|mut file| io::Write::write_all(&mut file, GLUE.as_bytes()))
        .map_err(failed)?;
    match fs::rename(draft.path(), &target) {
        // Another process may have been quicker.
        Err(error) if !target.is_dir() => Err(failed(error).into()),
        _ => Ok(target),
    }
}

fn is_whole(copy: &Path, manifest: &Manifest) -> bool {
    fs::read_to_string(copy.join(GLUE_FILE)).is_ok_and(|glue| glue == GLUE)
        && survey(copy).is_ok_and(|mut found| {
            found.digests.remove(GLUE_FILE);
            found.digests == manifest.digests
        })
}
