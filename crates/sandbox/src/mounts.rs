//! Turns a layout into mounts, for the back ends that have a file system of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Access, Layout};

#[derive(Clone, PartialEq)]
pub(crate) struct Mount {
    pub(crate) source: PathBuf,
    pub(crate) access: Access,
}

/// By the path inside the sandbox. The order of paths puts each folder before its contents.
pub(crate) type Mounts = BTreeMap<PathBuf, Mount>;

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
        mounts.insert(path.clone(), Mount { source: path.clone(), access });
        // A mount point cannot be renamed. Moving a folder above would carry the path away
        // from its rule, and the next command would find it unguarded.
        for folder in path.ancestors().skip(1) {
            if access_at(folder) == Access::Write {
                mounts
                    .insert(folder.into(), Mount { source: folder.into(), access: Access::Write });
            }
        }
    }
    mounts
}

/// Repeats each aliased path under its second name, with all that is mounted inside it.
pub(crate) fn add_aliases(mounts: &mut Mounts, real: &Mounts, layout: &Layout) {
    let at_host_paths: Vec<_> = mounts.keys().cloned().collect();
    let mut aliases: Vec<_> = layout.aliases.iter().collect();
    aliases.sort_by_key(|alias| &alias.name);
    for alias in aliases {
        // Real paths come first, and a mount point must not be made in a folder of the host.
        let covers_a_real_path = at_host_paths.iter().any(|path| path.starts_with(&alias.name));
        let has_no_place = alias.name.ancestors().find_map(|folder| {
            let around = mounts.get(folder)?;
            let on_host = around.source.join(alias.name.strip_prefix(folder).ok()?);
            Some(!on_host.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()))
        });
        if covers_a_real_path || has_no_place == Some(true) {
            continue;
        }
        let access = layout.access(&alias.real).unwrap_or(Access::Hidden);
        let own = Mount { source: alias.real.clone(), access };
        for mount in real.values().chain([&own]) {
            let Ok(rest) = mount.source.strip_prefix(&alias.real) else { continue };
            let access = match mount.access {
                Access::Write if !alias.writable => Access::Read,
                access => access,
            };
            let target = alias.name.iter().chain(rest).collect();
            mounts.insert(target, Mount { source: mount.source.clone(), access });
        }
    }
}
