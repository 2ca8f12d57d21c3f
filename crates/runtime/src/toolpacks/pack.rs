//! A custom toolpack, made ready to run on this machine.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use volery_project::ProjectDir;
use volery_project::resolver::Resolver;
use volery_sandbox::{Isolation, Sandbox, find_program};
use volery_spec::{Backend, BackendKind, LocalPack, Manifest, Mount, NotReady, Spec};

use super::copies::{self, GLUE_FILE};

/// One pack of one configuration.
pub(crate) struct Pack {
    pub manifest: Manifest,
    pub(super) settings: LocalPack,
    pub(super) spec: Arc<Spec>,
    pub(super) dir: ProjectDir,
    pub(super) code: Result<PathBuf, NotReady>,
    pub(super) env: Result<Vec<(String, String)>, NotReady>,
    /// The controller's sandbox. It is chosen when first needed, since choosing runs a command.
    sandbox: OnceLock<Result<Sandbox, NotReady>>,
}

impl Pack {
    pub fn all(spec: &Arc<Spec>, dir: &ProjectDir, resolver: &mut Resolver) -> Vec<Arc<Self>> {
        let open = |(settings, manifest): (&LocalPack, &Manifest)| {
            let named = |why: NotReady| why.about(format_args!("the toolpack `{}`", manifest.id));
            Arc::new(Self {
                code: copies::copy(dir, &settings.path, manifest).map_err(named),
                env: resolver.expand(&settings.env).map_err(named),
                manifest: manifest.clone(),
                settings: settings.clone(),
                spec: spec.clone(),
                dir: dir.clone(),
                sandbox: OnceLock::new(),
            })
        };
        spec.custom_packs().map(open).collect()
    }

    /// Why the pack cannot run on this machine, if it cannot.
    pub fn fault(&self) -> Option<NotReady> {
        let is_local = volery_sandbox::backend(self.spec.backend.kind).uses_local_programs();
        let (id, needs_node) = (&self.manifest.id, self.manifest.needs_local_node(is_local));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let no_node = (needs_node && find_program("node", &path).is_none()).then(|| {
            format!(
                "the toolpack `{id}` needs node. Install Node.js 18 or later, and put it on PATH"
            )
        });
        self.code.as_ref().err().or(self.env.as_ref().err()).cloned().or(no_node.map(Into::into))
    }

    pub fn mount(&self) -> Option<Mount> {
        let (source, description) =
            (self.code.clone().ok()?, Some("It is a toolpack's code.".into()));
        Some(Mount { source, target: self.alias(), readonly: true, description })
    }

    pub(super) fn alias(&self) -> PathBuf {
        PathBuf::from("/toolpacks").join(&self.manifest.id)
    }

    /// Whether its controller, if it has one, runs in a sandbox.
    pub fn is_confined(&self) -> bool {
        self.manifest.controller.is_none()
            || self.sandbox().as_ref().is_ok_and(|it| it.isolation() != Isolation::None)
    }

    /// The controller runs in a local sandbox even if agents run in containers.
    pub(super) fn sandbox(&self) -> &Result<Sandbox, NotReady> {
        self.sandbox.get_or_init(|| {
            let Backend { kind, sandbox, limits, .. } = self.spec.backend;
            let kind = if kind.confines() { BackendKind::Local } else { kind };
            let backend = Backend { kind, sandbox, limits, ..Backend::default() };
            volery_sandbox::choose(&backend).map_err(NotReady::new)
        })
    }

    pub(super) fn timeout_or(&self, default: Duration) -> Duration {
        self.settings.timeout.map_or(default, |span| Duration::from_millis(span.0))
    }
}

/// Removes the copies that none of these packs uses. Call it only at start-up, when no call can be
/// using an older copy.
pub(crate) fn discard_unused(dir: &ProjectDir, packs: &[Arc<Pack>]) {
    for entry in fs::read_dir(copies::folder(dir)).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_copy = path.join(GLUE_FILE).exists();
        if is_copy && packs.iter().all(|pack| pack.code.as_ref() != Ok(&path)) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
