//! Codex, through `codex app-server`. The bookmark is the thread's id and its token totals.

mod items;
mod rights;

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use volery_sandbox::Program;

use crate::rpc::PendingRequests;
use crate::turn::{Driver, Headless, TurnState};
use crate::wire::Lenient;
use crate::{
    CliEvent, CliSandbox, Launch, PermissionAnswer, Prompt, SERVER, TOOL_TIMEOUT, Tokens,
    TurnOutcome, limits,
};

/// The settings of Volery's MCP server, but for its environment.
pub(crate) fn server(launch: &Launch) -> Value {
    let mut server = json!({
        "required": true, "default_tools_approval_mode": "approve",
        "startup_timeout_sec": 45, "tool_timeout_sec": TOOL_TIMEOUT.as_secs(),
    });
    match &launch.server.url {
        Some(url) => server["url"] = json!(url),
        None => {
            server["command"] = json!(launch.server.command.to_string_lossy());
            server["args"] = json!(launch.server.args);
        }
    }
    server
}

/// The command line that a pane and a headless turn share.
pub(crate) fn program(launch: &Launch) -> Program {
    let mut program = launch.program();
    if launch.sandbox.is_some() {
        // The system's profile would replace the sandbox's `PATH`.
        set(&mut program, "allow_login_shell", &json!(false));
    }
    // Its commands would otherwise get the quiet address, or whatever the user's policy leaves.
    for (name, value) in launch.sandbox.iter().flat_map(CliSandbox::proxy_variables) {
        set(&mut program, &format!("shell_environment_policy.set.{name}"), &json!(value));
    }
    program
}

/// Overrides a setting. These JSON values are also TOML, once DEL is escaped.
pub(crate) fn set(program: &mut Program, key: &str, value: &Value) {
    program.args.extend(["-c".into(), format!("{key}={value}").replace('\x7f', "\\u007f")]);
}

pub(crate) fn headless(launch: &Launch, first: Prompt) -> Headless {
    let mut program = program(launch);
    program.args.push("app-server".into());
    let mut server = server(launch);
    if launch.server.url.is_none() {
        server["env"] = json!(launch.server.env);
    }
    let is_confined = launch.sandbox.is_some();
    let policy = if launch.bypass { "never" } else { "untrusted" };
    // Its own sandbox cannot start inside ours.
    let sandbox =
        if launch.bypass || is_confined { "danger-full-access" } else { "workspace-write" };
    // With a `cwd`, Codex would mark the project as trusted in the user's own configuration.
    let settings = json!({
        "approvalPolicy": policy, "approvalsReviewer": "user", "sandbox": sandbox,
        "model": launch.model, "developerInstructions": launch.instructions,
        "config": {format!("mcp_servers.{SERVER}"): server},
    });
    let bookmark = launch.bookmark.as_ref().map(|it| serde_json::from_str(it).unwrap_or_default());
    let driver = Codex {
        cwd: launch.cwd.clone(),
        is_confined,
        settings,
        is_resumed: bookmark.is_some(),
        saved: bookmark.unwrap_or_default(),
        first: Some(first),
        ..Codex::default()
    };
    Headless { program, driver: Box::new(driver) }
}

#[derive(Default, Serialize, Deserialize)]
struct SavedThread {
    thread: String,
    counted: Tokens,
}

/// A request of ours that awaits its reply.
enum CodexRequest {
    Initialize,
    Thread,
    Turn,
    /// The reason for a denial, which has to arrive before this request is declined.
    Reason(Value),
    Nothing,
}

#[derive(Default)]
struct Codex {
    cwd: PathBuf,
    is_confined: bool,
    settings: Value,
    is_resumed: bool,
    saved: SavedThread,
    turn_id: String,
    model: Option<String>,
    first: Option<Prompt>,
    pending: PendingRequests<CodexRequest>,
    /// Prompts by the client id that they were sent with.
    unacknowledged: HashMap<String, u64>,
    /// The edits of open file changes, which their approval requests lack.
    changes: HashMap<String, Value>,
    /// Sub-agents' totals and models, by thread.
    counted: HashMap<String, Tokens>,
    models: HashMap<String, String>,
    said: String,
    /// A steer is in the conversation, and the model has not been called since.
    owes_answer: bool,
    steers: Vec<u64>,
    resets_at: Option<u64>,
}

impl Driver for Codex {
    fn start(&mut self, turn: &mut TurnState) {
        let client = json!({"clientInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")}});
        self.pending.send(CodexRequest::Initialize, "initialize", client, turn);
    }

    fn receive(&mut self, message: &Value, turn: &mut TurnState) {
        match (message["method"].as_str(), message.get("id")) {
            (Some(_), Some(_)) => {
                rights::consider(message, &self.changes, &self.cwd, self.is_confined, turn)
            }
            (Some(method), None) => self.notified(method, &message["params"], turn),
            (None, Some(id)) => {
                if let Some(pending) = self.pending.take(id) {
                    self.replied(pending, message, turn);
                }
            }
            (None, None) => {}
        }
    }

    fn steer(&mut self, prompt: Prompt, turn: &mut TurnState) {
        self.steers.push(prompt.id);
        let mut params = self.prompt(prompt);
        params["expectedTurnId"] = json!(self.turn_id);
        self.pending.send(CodexRequest::Nothing, "turn/steer", params, turn);
    }

    fn interrupt(&mut self, turn: &mut TurnState) {
        let params = json!({"threadId": self.saved.thread, "turnId": self.turn_id});
        self.pending.send(CodexRequest::Nothing, "turn/interrupt", params, turn);
    }

    fn answer(&mut self, request: Value, answer: PermissionAnswer, turn: &mut TurnState) {
        match answer {
            PermissionAnswer::Allow => turn.send(rights::verdict(&request, true)),
            // Codex's answer has no field for a reason, so the reason is sent as a message first.
            PermissionAnswer::Deny(why) => {
                let asked = &request["params"];
                let input = [json!({"type": "text", "text": format!("That was denied: {why}")})];
                let params = json!({"threadId": asked["threadId"], "expectedTurnId": asked["turnId"], "input": input});
                self.pending.send(CodexRequest::Reason(request), "turn/steer", params, turn);
            }
        }
    }
}

impl Codex {
    fn start_turn(&mut self, mut params: Value, turn: &mut TurnState) {
        if self.is_confined {
            params["sandboxPolicy"] =
                json!({"type": "externalSandbox", "networkAccess": "enabled"});
        }
        self.pending.send(CodexRequest::Turn, "turn/start", params, turn);
    }

    fn prompt(&mut self, prompt: Prompt) -> Value {
        let id = uuid::Uuid::new_v4().to_string();
        self.unacknowledged.insert(id.clone(), prompt.id);
        let input = [json!({"type": "text", "text": prompt.text})];
        json!({"threadId": self.saved.thread, "clientUserMessageId": id, "input": input})
    }

    fn replied(&mut self, pending: CodexRequest, reply: &Value, turn: &mut TurnState) {
        let is_unknown = |why: &str| {
            [
                "no rollout found",
                "invalid thread id",
                "invalid session id",
                "is empty",
                "is archived",
            ]
            .iter()
            .any(|sign| why.contains(sign))
        };
        let result = &reply["result"];
        match (pending, reply["error"]["message"].as_str()) {
            (CodexRequest::Nothing, _) => {}
            (CodexRequest::Reason(request), _) => turn.send(rights::verdict(&request, false)),
            (CodexRequest::Thread, Some(why)) if self.is_resumed && is_unknown(why) => {
                turn.session_lost(why)
            }
            (_, Some(why)) => turn.fail(why),
            (CodexRequest::Initialize, None) => {
                turn.send(json!({"method": "initialized"}));
                let mut params = self.settings.take();
                if self.is_resumed {
                    params["threadId"] = json!(self.saved.thread);
                    params["excludeTurns"] = json!(true);
                }
                let method = if self.is_resumed { "thread/resume" } else { "thread/start" };
                self.pending.send(CodexRequest::Thread, method, params, turn);
            }
            (CodexRequest::Thread, None) => {
                self.saved.thread = result["thread"]["id"].text().into();
                self.model = result["model"].string();
                if let Some(first) = self.first.take() {
                    let params = self.prompt(first);
                    self.start_turn(params, turn);
                }
            }
            (CodexRequest::Turn, None) => {}
        }
    }

    fn notified(&mut self, method: &str, params: &Value, turn: &mut TurnState) {
        let is_own = params["threadId"] == self.saved.thread;
        let item = &params["item"];
        match (method, item["type"].text()) {
            // Only now can it be steered.
            ("turn/started", _) if is_own => {
                self.turn_id = params["turn"]["id"].text().into();
                turn.begin();
            }
            ("thread/started", _) => {
                let thread = &params["thread"];
                self.models.extend(thread["id"].string().zip(thread["model"].string()));
            }
            ("thread/tokenUsage/updated", _) => self.count(params, is_own, turn),
            ("item/completed", "userMessage") => {
                if let Some(prompt) = self.unacknowledged.remove(item["clientId"].text()) {
                    self.owes_answer = self.steers.contains(&prompt);
                    self.bookmark(turn);
                    turn.emit(CliEvent::Acked(prompt));
                }
            }
            ("item/completed", "agentMessage") if is_own => {
                self.owes_answer = false;
                self.said = item["text"].text().into();
                turn.words(CliEvent::Said, &self.said);
            }
            ("item/completed", "reasoning") if is_own => {
                turn.words(CliEvent::Thought, &item["summary"].prose());
            }
            ("item/started", kind) => {
                if kind == "fileChange" {
                    self.changes.insert(item["id"].text().into(), item["changes"].clone());
                }
                self.models.extend(item["agentThreadId"].string().zip(item["model"].string()));
                items::started(item, turn);
            }
            ("item/completed", _) => {
                self.changes.remove(item["id"].text());
                items::completed(item, turn);
            }
            ("error", _) if params["willRetry"] == true => {
                let error = &params["error"];
                // The message only counts the tries.
                let why = error["additionalDetails"].as_str().unwrap_or(error["message"].text());
                turn.retrying(why, limits::codex_error_will_pass(error));
            }
            ("account/rateLimits/updated", _) => {
                self.resets_at = limits::codex_reset(&params["rateLimits"])
            }
            ("turn/completed", _) if is_own => match params["turn"]["status"].text() {
                "completed" if std::mem::take(&mut self.owes_answer) => {
                    let input = [json!({"type": "text", "text": "Go on from the message above."})];
                    let params = json!({"threadId": self.saved.thread, "input": input});
                    self.start_turn(params, turn);
                }
                "completed" => turn.answered(&self.said),
                "interrupted" => turn.end(TurnOutcome::Interrupted),
                _ if limits::codex_error_will_pass(&params["turn"]["error"]) => {
                    turn.limited(params["turn"]["error"]["message"].text(), self.resets_at)
                }
                _ => turn
                    .fail(params["turn"]["error"]["message"].as_str().unwrap_or("its turn failed")),
            },
            _ => {}
        }
    }

    /// A resumed thread first repeats its totals, which add something only if a kill lost earlier
    /// counts.
    fn count(&mut self, params: &Value, is_own: bool, turn: &mut TurnState) {
        let [total, last] = ["total", "last"].map(|key| {
            let usage = &params["tokenUsage"][key];
            Tokens {
                input: usage["inputTokens"].count(),
                cached_input: usage["cachedInputTokens"].count(),
                cache_write: usage["cacheWriteInputTokens"].count(),
                output: usage["outputTokens"].count(),
            }
        });
        let thread = params["threadId"].text();
        let counted = match is_own {
            true => &mut self.saved.counted,
            // A sub-agent may start with its parent's totals.
            false => self.counted.entry(thread.into()).or_insert(total.beyond(last)),
        };
        let more = total.beyond(std::mem::replace(counted, total));
        turn.used(self.models.get(thread).or(self.model.as_ref()).cloned(), more);
        if is_own {
            self.owes_answer = false;
            self.bookmark(turn);
        }
    }

    fn bookmark(&self, turn: &mut TurnState) {
        turn.emit(CliEvent::Bookmark(json!(self.saved).to_string()));
    }
}
