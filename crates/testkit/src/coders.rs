//! The real Claude Code and Codex, set up to talk to a [`ModelServer`] and to nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::{Dialect, Exchange, ModelServer, python_with};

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

    /// The program in its maker's Python package. `None` is a skip.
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
    // Its sandbox makes placeholder folders in each writable root, so `/tmp` is not one.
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

/// Spares both CLIs their dialog about this folder in a pane. Call it after [`set_up`].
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
}

/// A CLI's request to its model. Every answer counts 100 tokens in and 10 out.
pub struct Request(pub Exchange);

impl Request {
    fn is_claude(&self) -> bool {
        self.0.cli() == Some(Cli::Claude)
    }

    /// All the text that the model receives: instructions, conversation and tool results.
    pub fn text(&self) -> String {
        all_text(&self.0.body)
    }

    /// The text since the model last spoke or called: tool results and new messages.
    pub fn news(&self) -> String {
        let turns = self.0.body[if self.is_claude() { "messages" } else { "input" }].as_array();
        let is_own = |it: &Value| it["role"] == "assistant" || it["type"] == "function_call";
        let news = turns.unwrap().rsplit(is_own).next().unwrap();
        news.iter().map(strings).collect()
    }

    pub fn say(self, text: &str) {
        let id = fresh_id();
        let item = match self.is_claude() {
            true => json!({"type": "text", "text": text}),
            false => {
                let content = [json!({"type": "output_text", "text": text})];
                json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content})
            }
        };
        self.answer(item);
    }

    pub fn shell(self, command: &str) {
        match self.is_claude() {
            true => self.call("Bash", json!({"command": command})),
            false => self.call(
                "exec_command",
                json!({"cmd": command, "login": false, "yield_time_ms": 30_000}),
            ),
        }
    }

    /// Creates a file of whole lines with the CLI's own editing tool.
    pub fn write(self, path: &Path, text: &str) {
        if self.is_claude() {
            return self.call("Write", json!({"file_path": path, "content": text}));
        }
        let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
        let patch =
            format!("*** Begin Patch\n*** Add File: {}\n{lines}*** End Patch", path.display());
        self.shell(&format!("apply_patch <<'PATCH'\n{patch}\nPATCH"));
    }

    /// Calls a tool of the `volery` MCP server by its short name.
    #[track_caller]
    pub fn volery(self, tool: &str, arguments: Value) {
        self.mcp("volery", tool, arguments);
    }

    #[track_caller]
    pub fn mcp(self, server: &str, tool: &str, arguments: Value) {
        let (space, whole) = (format!("mcp__{server}"), format!("mcp__{server}__{tool}"));
        let tools = self.0.body["tools"].as_array().unwrap();
        let has = |tools: &[Value], name: &str| tools.iter().any(|it| it["name"] == name);
        if has(tools, &whole) {
            return self.call(&whole, arguments);
        }
        let group = tools.iter().find(|it| it["name"] == space);
        let group = group.and_then(|it| it["tools"].as_array());
        assert!(
            group.is_some_and(|it| has(it, tool)),
            "{whole} is not among {:?}",
            Vec::from_iter(tools.iter().map(|it| it["name"].to_string()))
        );
        let mut item = function_call(tool, &arguments);
        item["namespace"] = json!(space);
        self.answer(item);
    }

    /// Calls one of the CLI's own tools.
    pub fn call(self, name: &str, arguments: Value) {
        let item = match self.is_claude() {
            true => {
                json!({"type": "tool_use", "id": format!("toolu_{}", fresh_id()), "name": name, "input": arguments})
            }
            false => function_call(name, &arguments),
        };
        self.answer(item);
    }

    fn answer(mut self, mut item: Value) {
        let id = fresh_id();
        let events = if self.is_claude() {
            let (delta, stop) = match item["type"] == "text" {
                true => (
                    json!({"type": "text_delta", "text": std::mem::replace(&mut item["text"], json!(""))}),
                    "end_turn",
                ),
                false => {
                    let input = std::mem::replace(&mut item["input"], json!({})).to_string();
                    (json!({"type": "input_json_delta", "partial_json": input}), "tool_use")
                }
            };
            let message = json!({
                "id": format!("msg_{id}"), "type": "message", "role": "assistant", "content": [],
                "model": self.0.body["model"], "usage": {"input_tokens": 100, "output_tokens": 1},
            });
            vec![
                json!({"type": "message_start", "message": message}),
                json!({"type": "content_block_start", "index": 0, "content_block": item}),
                json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}),
                json!({"type": "message_stop"}),
            ]
        } else {
            let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
            let response = json!({"id": format!("resp_{id}"), "usage": usage});
            vec![
                json!({"type": "response.created", "response": {"id": response["id"]}}),
                json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
                json!({"type": "response.completed", "response": response}),
            ]
        };
        let named = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
        let events: String = events.iter().map(named).collect();
        self.0.begin([]);
        self.0.write(events.as_bytes());
    }
}

fn function_call(name: &str, arguments: &Value) -> Value {
    let id = fresh_id();
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"), "name": name, "arguments": arguments.to_string()})
}

fn fresh_id() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

fn all_text(body: &Value) -> String {
    ["system", "instructions", "messages", "input"].map(|key| strings(&body[key])).concat()
}

/// Each string in `value`, on a line of its own.
fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => {
            let is_label =
                |key: &str| matches!(key, "type" | "role" | "id") || key.ends_with("_id");
            fields.iter().filter(|(key, _)| !is_label(key)).map(|(_, it)| strings(it)).collect()
        }
        _ => String::new(),
    }
}
