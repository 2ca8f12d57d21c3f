//! What differs for a coding CLI in a container, which has its image's programs and not this machine's.

use std::path::{Path, PathBuf};

use volery_coders::{Installation, Launch};
use volery_sandbox::{SandboxBackend, SandboxCommand, Visible};
use volery_spec::Adapter;

/// Mounts this machine's CLI where it covers nothing of the image, which may have one of its own.
/// Afterwards `installation` and `launch` name paths as the container does. `adapter` is as it was
/// configured.
pub(super) fn mount_programs(
    backend: &dyn SandboxBackend,
    adapter: &Adapter,
    (installation, launch): (&mut Installation, &mut Launch),
    command: &mut SandboxCommand,
) {
    let moved = |path: &Path| backend.machine_path(path).filter(|_| !is_visible(command, path));
    let mut mounts = Vec::new();
    installation.paths.retain(|path| {
        let Ok(real) = path.canonicalize() else { return false };
        let Some(alias) = moved(&real) else { return true };
        // Its interpreter is enough. The system's other programs would lack their libraries.
        if !installation.programs.contains(path) {
            mounts.push(Visible { path: real, alias: Some(alias), writable: false });
        }
        false
    });
    let executables = [&installation.real].into_iter().chain(&installation.interpreter);
    let executables: Vec<PathBuf> = executables.filter(|it| it.is_absolute()).cloned().collect();
    for path in installation.programs.iter_mut().chain([&mut installation.real]) {
        *path = moved(path).unwrap_or(path.clone());
    }
    installation.name_in_image = volery_coders::program_name(&launch.kind, adapter).map(Into::into);
    if let Some(own) = backend.own_executable() {
        launch.server.command = own;
    }
    command.view.visible.extend(mounts);
    command.view.programs = executables;
}

fn is_visible(command: &SandboxCommand, path: &Path) -> bool {
    command.view.visible.iter().any(|visible| path.starts_with(&visible.path))
}
