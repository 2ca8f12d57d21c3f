//! What a container must mount for a command. Everything here blocks on the file system.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use crate::command::SandboxCommand;
use crate::exit::RunError;
use crate::layout::{Access, Layout, SYSTEM_FOLDERS};
use crate::mounts::{BindMount, Mounts, add_aliases, add_temp, real_mounts, temp_in};

#[derive(Clone, Default, PartialEq)]
pub(super) struct MountPlan {
    pub binds: Vec<Bind>,
    /// The commands' `TMPDIR`.
    pub temp: PathBuf,
    /// See [`crate::FileView::programs`].
    pub programs: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Bind {
    pub target: String,
    pub source: String,
    pub access: Access,
    is_folder: bool,
    /// A file that is replaced, as Git replaces its config, is no longer covered by its mount.
    identity: (u64, u64),
    /// Whether some command could put a symlink in its place.
    is_movable: bool,
}

impl MountPlan {
    /// Also returns the command's folder, as the container names it.
    pub fn of(command: &SandboxCommand, layout: Layout) -> Result<(Self, PathBuf), RunError> {
        if let Some(missing) = command.view.visible.iter().find(|visible| !visible.path.exists()) {
            return Err(RunError::Unavailable(format!(
                "the mount source {} does not exist. Create it, or take it out of `mounts`",
                missing.path.display()
            )));
        }
        let real = real_mounts(&layout);
        let mut mounts = machine_paths(&real, &layout, &command.cwd);
        add_aliases(&mut mounts, &real, &layout);
        check_targets(command, &mounts)?;
        add_temp(&mut mounts, &layout).map_err(RunError::not_started)?;

        let cwd = start_folder(command, &layout, &mounts)?;
        shut_tracked_folders(&mut mounts, &layout).map_err(RunError::not_started)?;
        let binds = mounts.iter().map(|(target, mount)| Bind::new(target, mount, &layout));
        let binds = binds.collect::<Result<_, _>>().map_err(RunError::not_started)?;
        let (temp, programs) = (temp_in(&mounts, &layout), command.view.programs.clone());
        Ok((Self { binds, temp, programs }, cwd))
    }

    /// The engine opens each source by its name. One that is the same file before and after, and
    /// whose change time has stood still, was not swapped for a symlink in between.
    pub fn stamps(&self) -> Option<Vec<(i64, i64)>> {
        let stamp = |bind: &Bind| {
            let found = std::fs::symlink_metadata(&bind.source).ok()?;
            ((found.dev(), found.ino()) == bind.identity)
                .then(|| (found.ctime(), found.ctime_nsec()))
        };
        self.binds.iter().filter(|bind| bind.is_movable).map(stamp).collect()
    }
}

impl Bind {
    pub fn is_hidden_folder(&self) -> bool {
        self.access == Access::Hidden && self.is_folder
    }

    fn new(
        target: &Path,
        BindMount { source, access }: &BindMount,
        layout: &Layout,
    ) -> io::Result<Self> {
        let text = |path: &Path| {
            let not_text = || io::Error::other(format!("{} is not valid UTF-8", path.display()));
            path.to_str().map(str::to_owned).ok_or_else(not_text)
        };
        let found = source.symlink_metadata()?;
        Ok(Self {
            target: text(target)?,
            source: text(source)?,
            access: *access,
            is_folder: found.is_dir(),
            identity: (found.dev(), found.ino()),
            is_movable: *access != Access::Hidden && layout.lies_in_writable(source),
        })
    }
}

/// See [`Layout::tracked`]. The engine gives a tmpfs the mode of the folder that it covers, so an
/// empty folder on this machine is mounted instead.
fn shut_tracked_folders(mounts: &mut Mounts, layout: &Layout) -> io::Result<()> {
    let Some(shut) = layout.temp().map(|temp| temp.with_added_extension("shut")) else {
        return Ok(());
    };
    let is_due =
        |mount: &&mut BindMount| layout.tracked.contains(&mount.source) && mount.source.is_dir();
    for mount in mounts.values_mut().filter(is_due) {
        DirBuilder::new().recursive(true).mode(0o444).create(&shut)?;
        *mount = BindMount { source: shut.clone(), access: Access::Read };
    }
    Ok(())
}

fn start_folder(
    command: &SandboxCommand,
    layout: &Layout,
    mounts: &Mounts,
) -> Result<PathBuf, RunError> {
    let asked = &command.cwd;
    // Only the container knows what its own /tmp holds.
    if asked.starts_with("/tmp")
        && asked.components().all(|part| part != Component::ParentDir)
        && asked.ancestors().all(|folder| !mounts.contains_key(folder))
        && layout.locate(asked).is_ok_and(|real| layout.access(&real).is_none() || asked == "/tmp")
    {
        return Ok(asked.clone());
    }
    let cwd = layout.locate(asked).map_err(RunError::not_started)?;
    if matches!(layout.access(&cwd), None | Some(Access::Hidden)) || !cwd.is_dir() {
        let asked = asked.display();
        return Err(RunError::NotStarted(format!(
            "`cwd` {asked} is not a folder that you can see"
        )));
    }
    let names = mounts.iter().filter_map(|(target, mount)| {
        Some(target.iter().chain(cwd.strip_prefix(&mount.source).ok()?).collect::<PathBuf>())
    });
    // Prefer the name that the caller used, if the container has it.
    let rank = |name: &PathBuf| {
        (name.iter().zip(asked).take_while(|(ours, asked)| ours == asked).count(), *name == cwd)
    };
    Ok(names.max_by_key(rank).unwrap_or(cwd))
}

/// A folder is also mounted at its path on this machine, so that Git worktrees and absolute
/// symlinks work. That mount is left out for an aliased folder if it would cover the image's own
/// folders or another alias, unless the command asks to start there, as a coding CLI does.
fn machine_paths(real: &Mounts, layout: &Layout, cwd: &Path) -> Mounts {
    let system = SYSTEM_FOLDERS.iter().chain(&["/proc", "/sys", "/dev"]).map(Path::new);
    let taken = system.chain(layout.aliases.iter().map(|alias| &*alias.name));
    let makes_way = |path: &Path| {
        let covers = |it: &Path| path.starts_with(it) && (path == it || path != cwd);
        layout.aliases.iter().any(|alias| alias.real == path)
            && (Path::new("/tmp").starts_with(path) || taken.clone().any(covers))
    };
    // A hidden or protected path goes with the folder that it lies in.
    let given = layout.rules.iter().filter(|rule| rule.access <= Access::Write);
    let kept: Vec<_> = given.map(|rule| &rule.path).filter(|path| !makes_way(path)).collect();
    let mut mounts = real.clone();
    mounts.retain(|path, _| kept.iter().any(|folder| path.starts_with(folder)));
    mounts
}

/// The engine would make a missing mount point as root, in a folder of the user's.
fn check_targets(command: &SandboxCommand, mounts: &Mounts) -> Result<(), RunError> {
    for target in command.view.visible.iter().filter_map(|visible| visible.alias.as_ref()) {
        let on_machine = target.ancestors().find_map(|folder| {
            Some(mounts.get(folder)?.source.join(target.strip_prefix(folder).ok()?))
        });
        if let Some(place) = on_machine.filter(|it| !mounts.contains_key(target) && !it.exists()) {
            return Err(RunError::Unavailable(format!(
                "the mount target {} lies in another mount. Create {}, or choose another target",
                target.display(),
                place.display()
            )));
        }
    }
    Ok(())
}
