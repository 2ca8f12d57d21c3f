//! The real Claude Code and Codex, set up to talk to a [`ModelServer`] and to nothing else.

mod request;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::{Dialect, Exchange, ModelServer, PATIENCE, python_with};
pub use request::Request;
use request::all_text;

const KEY: &str = "dummy";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cli {
    Claude,
    Codex,
}

impl Cli {
    /// Its `agent_kind`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Claude => "claude-code",
            Self::Codex => "codex",
        }
    }

    /// Finds the program in its maker's Python package. With `None`, the test is skipped.
    pub fn program(self) -> Option<PathBuf> {
        let (package, file) = match self {
            Self::Claude => ("claude_agent_sdk", "_bundled/claude"),
            Self::Codex => ("codex_cli_bin", "bin/codex"),
        };
        let script = "import importlib.util as u, sys; print(u.find_spec(sys.argv[1]).origin)";
        let found = Command::new(python_with(&[package])?).args(["-c", script, package]).output();
        let origin = String::from_utf8(found.unwrap().stdout).unwrap();
        Some(Path::new(origin.trim()).with_file_name(file).canonicalize().unwrap())
    }
}

/// Writes the settings of both CLIs in `home`, and returns their whole environment, with `claude`
/// and `codex` on its `PATH`. `None` is a skip.
pub fn set_up(home: &Path, server: &ModelServer) -> Option<BTreeMap<String, String>> {
    let mut path = String::new();
    for cli in [Cli::Claude, Cli::Codex] {
        path += &format!("{}:", cli.program()?.parent()?.display());
    }
    let (url, temp) = (server.url(), home.join("tmp"));
    let claude = format!("http://{}", server.address());
    let claude = json!({"env": {
        "ANTHROPIC_BASE_URL": claude,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }});
    let onboarded = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [KEY], "rejected": []},
    });
    // Codex's sandbox creates placeholder folders in each writable root, so `/tmp` must not be one.
    let codex = format!(
        r#"model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.shell_snapshot = false
sandbox_workspace_write.exclude_slash_tmp = true
sandbox_workspace_write.exclude_tmpdir_env_var = true

[model_providers.mock]
name = "mock"
base_url = "{url}"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"#
    );
    for folder in [".claude", ".codex", "tmp"] {
        fs::create_dir_all(home.join(folder)).unwrap();
    }
    fs::write(home.join(".claude/settings.json"), claude.to_string()).unwrap();
    fs::write(home.join(".claude.json"), onboarded.to_string()).unwrap();
    fs::write(home.join(".codex/config.toml"), codex).unwrap();

    let mut env: BTreeMap<String, String> = serde_json::from_value(claude["env"].clone()).unwrap();
    env.extend([
        ("PATH".into(), path + "/usr/local/bin:/usr/bin:/bin"),
        ("HOME".into(), home.display().to_string()),
        ("CLAUDE_CODE_TMPDIR".into(), temp.display().to_string()),
        ("ANTHROPIC_API_KEY".into(), KEY.into()),
        ("OPENAI_API_KEY".into(), KEY.into()),
    ]);
    Some(env)
}

/// Marks the folder as trusted, so that neither CLI shows its trust dialog in a pane. Call it after
/// [`set_up`].
pub fn trust(home: &Path, folder: &Path) {
    let (claude, codex) = (home.join(".claude.json"), home.join(".codex/config.toml"));
    let folder = folder.display().to_string();
    let mut state: Value = serde_json::from_slice(&fs::read(&claude).unwrap()).unwrap();
    state["projects"][&folder] = json!({"hasTrustDialogAccepted": true});
    fs::write(claude, state.to_string()).unwrap();
    let config = fs::read_to_string(&codex).unwrap();
    fs::write(codex, format!("{config}\n[projects.{folder:?}]\ntrust_level = \"trusted\"\n"))
        .unwrap();
}

/// A server that deals with the CLIs' side requests itself. Others wait for the test.
pub fn server() -> ModelServer {
    ModelServer::with(|exchange| match exchange.cli() {
        _ if exchange.body.is_null() || exchange.path.contains("count_tokens") => {
            exchange.status(404, "", "");
            None
        }
        Some(_) if exchange.body["tools"].as_array().is_none_or(Vec::is_empty) => {
            Request(exchange).say("ok");
            None
        }
        _ => Some(exchange),
    })
}

impl Exchange {
    /// The CLI that sent it.
    pub fn cli(&self) -> Option<Cli> {
        let agent = self.headers.get("user-agent").map_or("", String::as_str);
        match self.dialect() {
            Dialect::Responses if self.headers.contains_key("originator") => Some(Cli::Codex),
            _ => agent.starts_with("claude-cli").then_some(Cli::Claude),
        }
    }
}

impl ModelServer {
    #[track_caller]
    pub fn next_of(&self, cli: Cli) -> Request {
        self.next_about(cli, "")
    }

    /// The next request of this CLI whose instructions or conversation hold `text`.
    #[track_caller]
    pub fn next_about(&self, cli: Cli, text: &str) -> Request {
        let is_wanted = |it: &Exchange| it.cli() == Some(cli) && all_text(&it.body).contains(text);
        Request(self.wait_for(cli.kind(), is_wanted))
    }

    /// The next request that offers the tools of `volery`. In a pane, Claude Code starts on its
    /// prompt while its MCP servers connect, so earlier requests are answered with a short sleep.
    #[track_caller]
    pub fn next_with_tools(&self, cli: Cli) -> Request {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let request = self.next_of(cli);
            if request.0.body["tools"].to_string().contains(r#""name":"mcp__volery"#) {
                return request;
            }
            assert!(Instant::now() < deadline, "the tools of `volery` were never offered");
            request.shell("sleep 0.2");
        }
    }
}
