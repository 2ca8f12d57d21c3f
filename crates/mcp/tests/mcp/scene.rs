//! The test server, by either transport.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;
use volery_mcp::{CallResult, McpPool, ResolvedServer, SignIns};
use volery_spec::{McpServer, ToolName};

/// A modern server refuses `initialize`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Stdio,
    Http,
    ModernStdio,
    ModernHttp,
}

pub struct Scene {
    pub server: ResolvedServer,
    pub scratch: TempDir,
    pub way: Way,
    python: String,
    port: u16,
    listening: Option<Child>,
}

impl Scene {
    pub fn new(way: Way) -> Option<Self> {
        let [python, script] = volery_testkit::mcp_server()?;
        let scratch = tempfile::tempdir().unwrap();
        let mut settings = McpServer { args: vec![script], ..McpServer::default() };
        if matches!(way, Way::ModernStdio | Way::ModernHttp) {
            settings.args.push("--modern".into());
        }
        let cwd = scratch.path().into();
        let server =
            ResolvedServer { name: "birds".into(), settings, env: vec![], headers: vec![], cwd };
        let mut scene = Self { server, scratch, way, python, port: 0, listening: None };
        match way {
            Way::Stdio | Way::ModernStdio => {
                scene.server.settings.command = Some(scene.python.clone())
            }
            Way::Http | Way::ModernHttp => scene.listen(),
        }
        Some(scene)
    }

    /// Starts the HTTP server, on the port that it had before.
    pub fn listen(&mut self) {
        self.stop();
        let mut command = Command::new(&self.python);
        command.args(&self.server.settings.args).args(["--http", &self.port.to_string()]);
        command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null());
        let stdout = self.listening.insert(command.spawn().unwrap()).stdout.take().unwrap();
        self.port = BufReader::new(stdout).lines().next().unwrap().unwrap().parse().unwrap();
        self.server.settings.url = Some(format!("http://127.0.0.1:{}/mcp", self.port));
    }

    fn stop(&mut self) {
        if let Some(mut child) = self.listening.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }

    pub async fn pool(&self) -> McpPool {
        let sign_ins = SignIns { folder: self.scratch.path().into(), secrets: Default::default() };
        let pool = McpPool::start(vec![self.server.clone()], &sign_ins, |_| Err("none".into()));
        assert!(!pool.is_ready());
        pool.ready().await;
        assert!(pool.is_ready());
        pool
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.stop();
    }
}

pub async fn call(pool: &McpPool, tool: &str, arguments: Value) -> CallResult {
    pool.call(&ToolName::mcp("birds", tool), serde_json::from_value(arguments).unwrap()).await
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
