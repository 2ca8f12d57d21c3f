//! A project in a temporary folder, with an environment of its own.

use std::collections::HashMap;
use std::path::PathBuf;

use tempfile::TempDir;
use volery_config::{Diagnostics, Loaded, Source, load};
use volery_spec::{Provider, Spec};

/// A provider `gw` and the default preset `main`.
const MODELS: &str = "\
backend:
  runner:
    model: main
    models:
      providers:
        gw: {type: openai-compatible, base_url: 'http://127.0.0.1:1/v1'}
      presets:
        main: {provider: gw, model: m}
";

pub struct Project {
    folder: TempDir,
    variables: HashMap<String, String>,
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: HashMap::new() }
    }

    pub fn new(yaml: &str) -> Self {
        Self::empty().file("volery.yaml", yaml)
    }

    /// `yaml` over a profile that gives every agent a model. Its lines keep their numbers.
    pub fn with_models(yaml: &str) -> Self {
        Self::new(&format!("{yaml}\nextends: @import(models.yaml)\n")).file("models.yaml", MODELS)
    }

    /// With these fields, from line 6 on, for the provider `gw`.
    pub fn with_provider(fields: &str) -> Self {
        let fields: String = fields.lines().map(|line| format!("          {line}\n")).collect();
        Self::with_models(&format!(
            "backend:\n  runner:\n    models:\n      providers:\n        gw:\n{fields}"
        ))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn var(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn env(&self) -> impl Fn(&str) -> Option<String> {
        |name| self.variables.get(name).cloned()
    }

    pub fn load_from(&self, file: Option<&str>, cwd: &str) -> Result<Loaded, Diagnostics> {
        load(&Source { file: file.map(Into::into), cwd: self.path(cwd), name: None }, &self.env())
    }

    #[track_caller]
    pub fn loaded(&self) -> Loaded {
        self.load_from(None, "").unwrap_or_else(|errors| panic!("{errors}"))
    }

    #[track_caller]
    pub fn spec(&self) -> Spec {
        self.loaded().spec
    }

    #[track_caller]
    pub fn provider(&self) -> Provider {
        self.spec().backend.runner.models.providers["gw"].clone()
    }

    #[track_caller]
    pub fn diagnostics(&self) -> Diagnostics {
        self.load_from(None, "").map(|_| "it loaded").unwrap_err()
    }

    #[track_caller]
    pub fn notices(&self) -> Vec<String> {
        brief(&self.loaded().notices)
    }

    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        brief(&self.diagnostics())
    }
}

/// Each as `file:line message`, with a suggested name if it has one. `volery.yaml` goes unnamed.
pub fn brief(diagnostics: &Diagnostics) -> Vec<String> {
    let line = |d: &volery_config::Diagnostic| {
        let file = d.file.clone().filter(|file| file != "volery.yaml");
        let place: Vec<_> = file.into_iter().chain(d.line.map(|line| line.to_string())).collect();
        let meant = d.help.as_ref().and_then(|help| help.strip_prefix("did you mean "));
        let meant = meant.map(|name| format!(" -> {}", name.trim_end_matches('?')));
        format!("{} {}{}", place.join(":"), d.message, meant.unwrap_or_default())
    };
    diagnostics.iter().map(line).collect()
}
