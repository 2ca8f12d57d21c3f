//! A scratch project, and the tool context of its agent `ada`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use volery_sandbox::Sandbox;
use volery_spec::{Mount, Network, Tool};
use volery_tools::{Action, Invocation, Secrets, ToolContext, ToolOutput};

/// A dummy that every context masks.
pub const SECRET: &str = "sk-dummy-0123456789-ABCDEFGHIJ";

pub struct Scratch {
    pub root: PathBuf,
    pub context: ToolContext,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let scratch =
            Self { context: context(&root, Sandbox::unconfined()), root, _folder: folder };
        scratch.put("state/journal", "private");
        scratch.put("state/agents/bob/workspace/notes", "private");
        scratch.put("state/artifacts/bob/result", "shared");
        scratch.put("reference/manual", "manual");
        scratch.put("outside", "private");
        scratch
    }

    /// Makes the workspace the user's checkout.
    pub fn in_checkout(mut self) -> Self {
        self.context.kind = volery_spec::Workspace::Project;
        self.context.workspace.clone_from(&self.context.project);
        self
    }

    /// Sets the project's configuration.
    pub fn configured(mut self, spec: Value) -> Self {
        self.context.spec = Arc::new(serde_json::from_value(spec).unwrap());
        self
    }

    /// Writes a file below the scratch folder.
    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a file in the workspace.
    pub fn give(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.put(self.context.workspace.join(name), content)
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(&self.context.workspace).unwrap();
        std::os::unix::fs::symlink(target, self.context.workspace.join(name)).unwrap();
    }

    pub fn content(&self, name: &str) -> String {
        fs::read_to_string(self.context.workspace.join(name)).unwrap()
    }

    pub fn call(&self, tool: Tool, arguments: Value) -> ToolOutput {
        call(&self.context, tool, &arguments)
    }

    #[track_caller]
    pub fn ok(&self, tool: Tool, arguments: Value) -> String {
        let output = self.call(tool, arguments);
        assert!(!output.failed, "{}", output.text);
        output.text
    }

    #[track_caller]
    pub fn fails(&self, tool: Tool, arguments: Value, expected: &str) {
        let ToolOutput { text, failed, .. } = self.call(tool, arguments.clone());
        assert!(failed && text.contains(expected), "{arguments} gave: {text}");
    }
}

pub fn context(root: &Path, sandbox: Sandbox) -> ToolContext {
    let reference = Mount {
        source: root.join("reference"),
        target: "/mnt/reference".into(),
        readonly: true,
        description: None,
    };
    ToolContext {
        spec: Arc::default(),
        readable: Vec::new(),
        http_headers: Vec::new(),
        workspace: root.join("state/agents/ada/workspace"),
        kind: volery_spec::Workspace::Private,
        project: root.join("project"),
        reads: Arc::new(volery_tools::ReadLog::at(root.join("state/agents/ada/reads"))),
        reads_project: false,
        home: root.join("state/agents/ada/home"),
        temp: root.join("state/agents/ada/tmp"),
        guard: volery_sandbox::Guard::new(root.join("state")),
        artifacts: root.join("state/artifacts"),
        own_artifacts: root.join("state/artifacts/ada"),
        mounts: vec![reference],
        hidden: vec![root.join("state"), root.join("reference/provider.key")],
        protected: Vec::new(),
        env: Vec::new(),
        network: Network::Off,
        network_rules: Arc::default(),
        site_gate: None,
        proxy: None,
        processes: Arc::default(),
        allow_hosts: Vec::new(),
        secrets: Arc::new(Secrets::new([SECRET.to_owned()])),
        sandbox,
        git: Arc::default(),
    }
}

pub fn action(tool: Tool, arguments: &Value) -> Action {
    let Invocation::Action(action) = Invocation::parse(tool, arguments).unwrap() else {
        panic!("{tool} is not an action");
    };
    action
}

pub fn call(context: &ToolContext, tool: Tool, arguments: &Value) -> ToolOutput {
    let action = action(tool, arguments);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let output = runtime.block_on(runtime.spawn(action.run(Arc::new(context.clone())))).unwrap();
    context.reads.mark_sent();
    output
}
