//! Volery's tools for a confined CLI: MCP over HTTP, on the sandbox's own loopback. The same server
//! takes the `volery task` and `volery team` of its commands.
//!
//! `volery` reads the state folder, so it runs outside, once for each request. Nothing is kept
//! between requests, and so a pane notices no change of the project process. The agent's token never
//! enters the sandbox.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;
use volery_coders::Launch;
use volery_project::AgentToken;
use volery_project::identity::TOKEN_VARIABLE;
use volery_proxy::{Destination, Handler, ProxyError, Request, Response, TOOL_SERVER_PORT};
use volery_sandbox::{InputMode, OutputMode, Program, SpawnOptions};

/// Holds the server's address, in the sandbox.
pub(super) const URL_VARIABLE: &str = "VOLERY_TOOLS_URL";
pub(super) const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// Further requests wait.
const MOST_AT_ONCE: usize = 16;
const MCP_PATH: &str = "/mcp";
pub(super) const COMMAND_PATH: &str = "/command";
/// The subcommands of `task` and `team` that do no more than an agent's tools.
const SUBCOMMANDS: [&str; 14] = [
    "cancel", "create", "engines", "events", "list", "report", "result", "roles", "snapshot",
    "start", "status", "steer", "submit", "wait",
];
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

/// The arguments and the input of a `volery` in the sandbox.
#[derive(Serialize, Deserialize)]
pub(super) struct RelayedCommand {
    pub args: Vec<String>,
    pub stdin: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RelayedOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

struct ToolRelay {
    program: Program,
    places: Semaphore,
}

/// Takes `launch.server` as it would run outside the sandbox.
pub(super) fn intercept(launch: &Launch) -> Option<(Destination, Arc<dyn Handler>)> {
    let program = Program {
        name: launch.server.command.to_string_lossy().into(),
        args: launch.server.args.clone(),
        cwd: launch.cwd.clone(),
        env: launch.env.clone(),
    };
    let relay = ToolRelay { program, places: Semaphore::new(MOST_AT_ONCE) };
    Some((Destination::new("127.0.0.1", TOOL_SERVER_PORT)?, Arc::new(relay)))
}

/// Gives the CLI, and the `volery` of its commands, the address in place of the token.
pub(super) fn point_at(launch: &mut Launch) {
    let (server, url) =
        (&mut launch.server, format!("http://127.0.0.1:{TOOL_SERVER_PORT}{MCP_PATH}"));
    server.env.retain(|name, _| name != TOKEN_VARIABLE && name != AgentToken::FOLDER_VARIABLE);
    server.env.insert(URL_VARIABLE.into(), url.clone());
    server.url = Some(url);
    launch.env.extend(server.env.clone());
}

impl Handler for ToolRelay {
    fn handle(&self, request: Request) -> BoxFuture<'_, Result<Response, ProxyError>> {
        Box::pin(async { Ok(self.respond(request).await.unwrap_or_else(empty)) })
    }
}

impl ToolRelay {
    async fn respond(&self, request: Request) -> Result<Response, StatusCode> {
        let is_command = request.uri().path() == COMMAND_PATH;
        if !is_command && request.uri().path() != MCP_PATH {
            return Err(StatusCode::NOT_FOUND);
        }
        if request.method() != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let _place = self.places.acquire().await;
        let body = Limited::new(request.into_body(), MAX_MESSAGE_BYTES).collect().await;
        let body = body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?.to_bytes();
        if is_command {
            let command = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
            let failed = |why| RelayedOutput::error(1, &format!("{why}"));
            return Ok(in_json(&json!(self.run(command).await.unwrap_or_else(failed))));
        }
        let message: Value = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            return Ok(empty(StatusCode::ACCEPTED));
        };
        let mut answer = match method {
            "ping" => json!({"jsonrpc": "2.0", "result": {}}),
            "initialize" | "tools/list" | "tools/call" => {
                let answer = self.ask(method, &message["params"]).await;
                answer.unwrap_or_else(|why| error(INTERNAL_ERROR, &why.to_string()))
            }
            _ => error(METHOD_NOT_FOUND, "this server has only tools"),
        };
        answer["id"] = id.clone();
        Ok(in_json(&answer))
    }

    async fn run(
        &self,
        RelayedCommand { args, stdin }: RelayedCommand,
    ) -> io::Result<RelayedOutput> {
        let words: Vec<_> = args.iter().map(String::as_str).filter(|it| *it != "--json").collect();
        if !matches!(words[..], ["task" | "team", verb, ..] if SUBCOMMANDS.contains(&verb)) {
            let offered = SUBCOMMANDS.join(", ");
            let why = format!("in a sandbox, `volery task` and `volery team` offer only {offered}");
            return Ok(RelayedOutput::error(2, &why));
        }
        let options =
            SpawnOptions { stdin: InputMode::Piped, ..SpawnOptions::captured(MAX_MESSAGE_BYTES) };
        let mut child = Program { args, ..self.program.clone() }.spawn(options)?;
        if let Some(mut input) = child.stdin.take() {
            // It need not read its input.
            let _ = input.write_all(stdin.as_bytes()).await;
        }
        let ended = child.wait_with_output().await.map_err(io::Error::other)?;
        let code = ended.status.shell_code().unwrap_or(1);
        Ok(RelayedOutput { code, stdout: ended.stdout.head, stderr: ended.stderr.head })
    }

    async fn ask(&self, method: &str, params: &Value) -> io::Result<Value> {
        let params = if params.is_object() { params } else { &json!({}) };
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let client = json!({"name": "volery", "version": env!("CARGO_PKG_VERSION")});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let handshake = [
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        ];
        let messages = handshake.iter().filter(|_| method != "initialize").chain([&request]);
        let lines: String = messages.map(|message| format!("{message}\n")).collect();

        let options = SpawnOptions { stderr: OutputMode::Captured(500), ..SpawnOptions::PIPED };
        let mut child = self.program.spawn(options)?;
        let (mut input, output) = child.take_stdio()?;
        input.write_all(lines.as_bytes()).await?;
        let mut output = BufReader::new(output).lines();
        while let Some(line) = output.next_line().await? {
            let answer: Value = serde_json::from_str(&line)?;
            // A message that it cannot read is answered with no id.
            if answer["id"] == 1 || answer["error"].is_object() {
                return Ok(answer);
            }
        }
        let ended = child.wait_with_output().await.map_err(io::Error::other)?;
        Err(io::Error::other(format!("`volery mcp` did not answer. {}", ended.stderr.head)))
    }
}

impl RelayedOutput {
    pub fn error(code: i32, why: &str) -> Self {
        Self { code, stdout: String::new(), stderr: format!("error: {why}\n") }
    }
}

pub(super) fn failure(id: &Value, why: &str) -> Value {
    let mut answer = error(INTERNAL_ERROR, why);
    answer["id"] = id.clone();
    answer
}

fn error(code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "error": {"code": code, "message": message}})
}

fn in_json(body: &Value) -> Response {
    let mut response = Response::new(body.to_string().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
