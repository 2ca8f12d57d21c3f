//! Turns a layout into mounts, for the back ends that have a file system of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use volery_fs::unlock;

use crate::layout::{Access, Layout, TMP};

#[derive(Clone, PartialEq)]
pub(crate) struct BindMount {
    pub(crate) source: PathBuf,
    pub(crate) access: Access,
}

/// By the path inside the sandbox. The order of paths puts each folder before its contents.
pub(crate) type Mounts = BTreeMap<PathBuf, BindMount>;

/// One mount wherever access differs from that of the folder above.
pub(crate) fn real_mounts(layout: &Layout) -> Mounts {
    let access_at = |path: &Path| match layout.access(path) {
        Some(Access::Protected) => Access::Read,
        access => access.unwrap_or(Access::Hidden),
    };
    let mut mounts = Mounts::new();
    for path in layout.rules.iter().map(|rule| &rule.path) {
        let access = access_at(path);
        if path.parent().map_or(Access::Hidden, access_at) == access
            || !path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink())
        {
            continue;
        }
        mounts.insert(path.clone(), BindMount { source: path.clone(), access });
        // A mount point cannot be renamed. Moving a folder above would carry the path away
        // from its rule, and the next command would find it unguarded.
        for folder in path.ancestors().skip(1) {
            if access_at(folder) == Access::Write {
                mounts.insert(
                    folder.into(),
                    BindMount { source: folder.into(), access: Access::Write },
                );
            }
        }
    }
    for path in layout.substitutes.iter().map(|it| &it.path) {
        if access_at(path) != Access::Hidden {
            mounts.insert(path.clone(), BindMount { source: path.clone(), access: Access::Read });
        }
    }
    mounts
}

/// Repeats each aliased path under its second name, with all that is mounted inside it. Then puts each
/// substitute in its file's place, under every name.
pub(crate) fn add_aliases(mounts: &mut Mounts, real: &Mounts, layout: &Layout) {
    let at_machine_paths: Vec<_> = mounts.keys().cloned().collect();
    let mut aliases: Vec<_> = layout.aliases.iter().collect();
    aliases.sort_by_key(|alias| &alias.name);
    for alias in aliases {
        // Real paths come first, and a mount point must not be made in a folder of the user's.
        let covers_a_real_path = at_machine_paths.iter().any(|path| path.starts_with(&alias.name));
        let has_no_place = alias.name.ancestors().find_map(|folder| {
            let around = mounts.get(folder)?;
            let on_machine = around.source.join(alias.name.strip_prefix(folder).ok()?);
            Some(!on_machine.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()))
        });
        if covers_a_real_path || has_no_place == Some(true) {
            continue;
        }
        let access = layout.access(&alias.real).unwrap_or(Access::Hidden);
        let own = BindMount { source: alias.real.clone(), access };
        for mount in real.values().chain([&own]) {
            let Ok(rest) = mount.source.strip_prefix(&alias.real) else { continue };
            let access = match mount.access {
                Access::Write if !alias.writable => Access::Read,
                access => access,
            };
            let target = alias.name.iter().chain(rest).collect();
            mounts.insert(target, BindMount { source: mount.source.clone(), access });
        }
    }
    for mount in mounts.values_mut() {
        mount.source = layout.shown_at(&mount.source).into();
    }
}

/// Mounts the temporary folder at `/tmp`, unless another folder is there.
///
/// Other mounts may lie below `/tmp`, and their mount points must not be made in a folder where a
/// command can put symlinks. So an empty file system covers the first folder on the way to each.
pub(crate) fn add_temp(mounts: &mut Mounts, layout: &Layout) -> io::Result<()> {
    let Some(temp) = layout.temp.as_ref().filter(|_| !mounts.contains_key(Path::new(TMP))) else {
        return Ok(());
    };
    let first_step = |target: &PathBuf| Some(target.strip_prefix(TMP).ok()?.iter().next()?.into());
    let mut steps: Vec<PathBuf> = mounts.keys().filter_map(first_step).collect();
    steps.dedup();
    for step in steps {
        let (target, point) = (Path::new(TMP).join(&step), temp.join(&step));
        let is_folder = mounts.get(&target).is_none_or(|mount| mount.source.is_dir());
        let found = point.symlink_metadata().ok();
        if !found.as_ref().is_some_and(|it| if is_folder { it.is_dir() } else { it.is_file() }) {
            unlock(temp, &temp.symlink_metadata()?, 0o700);
            if found.is_some() {
                fs::rename(&point, point.with_added_extension(fastrand::u32(..).to_string()))?;
            }
            match if is_folder {
                fs::create_dir(&point)
            } else {
                fs::File::create_new(&point).map(drop)
            } {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        mounts.entry(target).or_insert(BindMount { source: point, access: Access::Hidden });
    }
    mounts.insert(TMP.into(), BindMount { source: temp.clone(), access: Access::Write });
    Ok(())
}

/// The temporary folder's path among these mounts.
pub(crate) fn temp_in(mounts: &Mounts, layout: &Layout) -> PathBuf {
    match (&layout.temp, mounts.get(Path::new(TMP))) {
        (Some(temp), Some(mount)) if mount.source != *temp => temp.clone(),
        _ => TMP.into(),
    }
}
