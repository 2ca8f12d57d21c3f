//! What the rest of Volery may ask of a back end. No other crate needs to know which one it has.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use url::Url;
use volery_spec::{Backend, BackendKind, Deferred, NotReady};

use crate::sandbox::Sandbox;

/// One value of `backend.kind`. The defaults suit a back end that runs commands on this machine.
///
/// Only `open`, `health`, the removals and `machine_address` do any I/O.
pub trait SandboxBackend: Sync {
    fn kind(&self) -> BackendKind;

    /// May block for about ten milliseconds, to prove that commands can run.
    fn open(&self, settings: &Backend, owner: Owner) -> Result<Sandbox, Unavailable>;

    /// What `volery doctor` shows. It changes nothing. `settings` may choose another back end.
    fn health<'a>(&self, settings: &'a Backend) -> BoxFuture<'a, Vec<HealthCheck>>;

    /// Removes what earlier processes of this project left behind.
    fn remove_orphans(&self, _project: String) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Removes everything that it keeps for this project.
    fn remove_all(&self, _project: String) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// The address of this machine that `name` stands for inside a sandbox, if the back end gives
    /// that name a meaning.
    fn machine_address(&self, _name: &str) -> Option<BoxFuture<'static, Result<IpAddr, NotReady>>> {
        None
    }

    /// Where its commands call Volery's API, if they do.
    fn controller_url(&self, _settings: &Backend) -> Option<Url> {
        None
    }

    /// The proxy variables that `settings` gives commands, with their placeholders not filled in.
    fn proxy_settings(&self, _settings: &Backend) -> Vec<(String, Deferred)> {
        Vec::new()
    }

    /// Whether commands use the programs that are installed on this machine.
    fn uses_local_programs(&self) -> bool {
        true
    }

    /// Where commands must be given this real path, if its own place belongs to an image.
    fn machine_path(&self, _real: &Path) -> Option<PathBuf> {
        None
    }

    /// Where a command that has a proxy finds Volery's executable, if the back end brings it along.
    fn own_executable(&self) -> Option<PathBuf> {
        None
    }

    /// Whether a mount whose source is missing stops all work until a person mends it.
    fn requires_mount_sources(&self) -> bool {
        false
    }

    /// Whether commands know each folder by its alias, such as `/workspace`.
    fn uses_aliases(&self) -> bool {
        false
    }

    /// Tells a model what it must know to use the shell tool, which it knows as `shell`.
    fn describe_shell(&self, shell: &str) -> String {
        format!(
            "The short paths in brackets are for the file tools. In {shell}, use relative or full paths."
        )
    }

    /// The path by which commands know a folder.
    fn command_path<'a>(&self, real: &'a Path, alias: &'a Path) -> &'a Path {
        if self.uses_aliases() { alias } else { real }
    }

    /// How a model is told of a folder.
    fn describe_folder(&self, real: &Path, alias: &Path) -> String {
        match self.uses_aliases() {
            true => alias.display().to_string(),
            false => format!("{} ({})", real.display(), alias.display()),
        }
    }
}

/// The project that a sandbox is opened for.
#[derive(Clone, Default)]
pub struct Owner {
    /// Labels what the back end makes. No other project on the machine may have the same label.
    pub project: String,
    /// [`SandboxBackend::proxy_settings`], with the placeholders filled in.
    pub proxy: Vec<(String, String)>,
    /// Is told how slow preparations are going, such as the download of an image.
    pub on_progress: Option<Arc<dyn Fn(String) + Send + Sync>>,
}

/// The configured back end cannot run here. The text says what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub(crate) String);

/// One line of `volery doctor`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HealthCheck {
    pub subject: &'static str,
    pub detail: String,
    /// How bad it is, and what the user can do about it.
    pub problem: Option<(Severity, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// It does not work, and this project does not use it.
    Unused,
    Warning,
    Fault,
}

impl HealthCheck {
    pub(crate) fn ok(subject: &'static str, detail: impl Into<String>) -> Self {
        Self { subject, detail: detail.into(), problem: None }
    }

    pub(crate) fn unusable(subject: &'static str, is_needed: bool, remedy: String) -> Self {
        let severity = if is_needed { Severity::Fault } else { Severity::Unused };
        Self::ok(subject, "not usable").but(severity, remedy)
    }

    pub(crate) fn but(self, severity: Severity, remedy: impl Into<String>) -> Self {
        Self { problem: Some((severity, remedy.into())), ..self }
    }
}
