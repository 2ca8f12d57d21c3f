//! Runs custom toolpacks. `docs/guides/toolpacks.md` is the manual.
//!
//! Each call is a process of its own, started from a copy of the pack as it was pinned. A tool runs
//! in its agent's sandbox, and the controller module in one that sees only the pack's state. Either
//! reaches the project through a [`Bridge`], which reads the journal and sends commands.

mod bridge;
mod controller;
mod entries;
mod process;
mod requests;
mod shelf;
mod ticker;
mod tool;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_project::ProjectDir;
use volery_project::resolver::Resolver;
use volery_sandbox::{Isolation, Sandbox, find_program};
use volery_spec::{Backend, BackendKind, LocalPack, Manifest, Mount, Spec};

use self::bridge::Bridge;
pub(crate) use self::bridge::Caller;
pub use self::entries::{PackView, call_entry, list_packs};
pub(crate) use self::shelf::discard_unused;
pub(crate) use self::ticker::{Tick, Ticker};
pub(crate) use self::tool::check_arguments;

/// One pack of one configuration. A part that is missing holds what the person must do about it.
pub(crate) struct Pack {
    pub manifest: Manifest,
    settings: LocalPack,
    spec: Arc<Spec>,
    dir: ProjectDir,
    code: Result<PathBuf, String>,
    env: Result<Vec<(String, String)>, String>,
    /// The controller's. Chosen when it is first needed, since that runs a command.
    sandbox: OnceLock<Result<Sandbox, String>>,
}

/// What a handler returned.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct PackResult {
    pub output: String,
    pub title: Option<String>,
    pub metadata: Option<Value>,
}

impl Pack {
    pub fn all(spec: &Arc<Spec>, dir: &ProjectDir, resolver: &mut Resolver) -> Vec<Arc<Self>> {
        let open = |(settings, manifest): (&LocalPack, &Manifest)| {
            let named = |why| format!("the toolpack `{}`: {why}", manifest.id);
            Arc::new(Self {
                code: shelf::copy(dir, &settings.path, manifest).map_err(named),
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

    /// What this machine lacks for it.
    pub fn fault(&self) -> Option<String> {
        let is_local = volery_sandbox::backend(self.spec.backend.kind).uses_local_programs();
        let (id, needs_node) = (&self.manifest.id, self.manifest.needs_local_node(is_local));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let no_node = (needs_node && find_program("node", &path).is_none()).then(|| {
            format!(
                "the toolpack `{id}` needs node. Install Node.js 18 or later, and put it on PATH"
            )
        });
        self.code.as_ref().err().or(self.env.as_ref().err()).cloned().or(no_node)
    }

    pub fn mount(&self) -> Option<Mount> {
        let (source, description) =
            (self.code.clone().ok()?, Some("It is a toolpack's code.".into()));
        Some(Mount { source, target: self.alias(), readonly: true, description })
    }

    fn alias(&self) -> PathBuf {
        PathBuf::from("/toolpacks").join(&self.manifest.id)
    }

    /// Whether its controller, if it has one, is kept from the machine.
    pub fn is_confined(&self) -> bool {
        self.manifest.controller.is_none()
            || self.sandbox().as_ref().is_ok_and(|it| it.isolation() != Isolation::None)
    }

    /// A local one also where agents have containers.
    fn sandbox(&self) -> &Result<Sandbox, String> {
        self.sandbox.get_or_init(|| {
            let Backend { kind, sandbox, .. } = self.spec.backend;
            let kind = if kind == BackendKind::Host { kind } else { BackendKind::Local };
            let backend = Backend { kind, sandbox, ..Backend::default() };
            volery_sandbox::choose(&backend).map_err(|why| why.to_string())
        })
    }

    fn timeout_or(&self, default: Duration) -> Duration {
        self.settings.timeout.map_or(default, |span| Duration::from_millis(span.0))
    }
}

impl From<Value> for PackResult {
    /// Whatever is not `{output, title, metadata}` is all output.
    fn from(mut value: Value) -> Self {
        let text = |value| match value {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let is_known = |key: &String| ["output", "title", "metadata"].contains(&key.as_str());
        let is_result = value.as_object().is_some_and(|keys| keys.keys().all(is_known));
        let mut take = |key| value.get_mut(key).filter(|_| is_result).map(Value::take);
        match take("output") {
            Some(output) => Self {
                output: text(output),
                title: take("title").map(text),
                metadata: take("metadata"),
            },
            None => Self { output: text(value), ..Self::default() },
        }
    }
}
