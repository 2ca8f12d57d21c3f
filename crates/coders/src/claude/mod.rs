//! Claude Code, through `stream-json`. The bookmark is the session's id.

mod meter;
mod rights;
mod rules;
mod secret_files;
mod settings;

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::time::Instant;
use volery_sandbox::Program;

use crate::turn::{Driver, HANDSHAKE, Headless, TurnState};
use crate::wire::{Lenient, plain};
use crate::{
    CliCall, CliEvent, Launch, NOBODY_ANSWERS, PermissionAnswer, Prompt, SERVER, TOOL_TIMEOUT,
    ToolServer, limits,
};
use meter::TokenTally;
use volery_spec::NotReady;

/// The command line that a pane and a headless turn share.
pub(crate) fn program(launch: &Launch) -> Result<Program, NotReady> {
    let ToolServer { command, args, env, url } = &launch.server;
    let mut server = match url {
        Some(url) => json!({"type": "http", "url": url}),
        None => json!({"command": command.to_string_lossy(), "args": args, "env": env}),
    };
    // Without this, its tools hide behind a search.
    server["alwaysLoad"] = json!(true);
    server["timeout"] = json!(TOOL_TIMEOUT.as_millis());
    let servers = json!({"mcpServers": {SERVER: server}}).to_string();
    let mut program = launch.program();
    let settings = settings::settings(launch, &mut program.args)?;
    program.args.extend([
        "--settings".into(),
        launch.write("settings.json", &settings)?,
        "--mcp-config".into(),
        launch.write("mcp.json", &servers)?,
        "--allowedTools".into(),
        format!("mcp__{SERVER}"),
        "--append-system-prompt-file".into(),
        launch.write("instructions.md", &launch.instructions)?,
        // Its `deny` and `ask` rules hold in every mode.
        match launch.bypass || (launch.sandbox.is_some() && launch.is_free_in_pane()) {
            true => "--dangerously-skip-permissions".into(),
            false if launch.in_pane && launch.in_worktree => "--permission-mode=acceptEdits".into(),
            false => "--permission-mode=manual".into(),
        },
    ]);
    program.args.extend(launch.model_flag());
    // On a busy machine it would start on the prompt without the server's tools.
    program.env.entry("MCP_CONNECT_TIMEOUT_MS".into()).or_insert_with(|| "30000".into());
    Ok(program)
}

pub(crate) fn headless(launch: &Launch, first: Prompt) -> Result<Headless, NotReady> {
    let mut program = program(launch)?;
    let flags = [
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--permission-prompt-tool=stdio",
        "--replay-user-messages",
        // Only the stream has each call's count of output.
        "--include-partial-messages",
        // Else a resumed conversation keeps its old instructions.
        "--system-prompt-snapshot=off",
    ];
    program.args.extend(flags.map(String::from));
    program.args.extend(launch.bookmark.as_ref().map(|session| format!("--resume={session}")));
    // Background work would die with the turn, and a prompt must be on disk once it is heard.
    for name in ["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "CLAUDE_CODE_EAGER_FLUSH"] {
        program.env.entry(name.into()).or_insert_with(|| "1".into());
    }
    let driver = Claude {
        cwd: launch.cwd.clone(),
        session: launch.bookmark.clone(),
        is_confined: launch.sandbox.is_some(),
        first: Some(first),
        secret_names: if launch.bypass { Vec::new() } else { launch.paths.secret_names.clone() },
        ..Claude::default()
    };
    Ok(Headless { program, driver: Box::new(driver) })
}

#[derive(Default)]
struct Claude {
    cwd: PathBuf,
    is_confined: bool,
    session: Option<String>,
    first: Option<Prompt>,
    secret_names: Vec<String>,
    /// Prompts by the UUID that they were sent with.
    unacknowledged: HashMap<String, u64>,
    meter: TokenTally,
    /// The last result, while a queued prompt keeps the turn going.
    result: String,
    is_interrupted: bool,
    resets_at: Option<u64>,
}

impl Driver for Claude {
    fn start(&mut self, turn: &mut TurnState) {
        if !self.secret_names.is_empty() {
            request("hooks", secret_files::hook(), turn);
        }
        match self.session {
            // Its totals continue from what it last saved. After a kill, that is less than what it
            // reported.
            Some(_) => {
                request("usage", json!({"subtype": "get_usage", "skip_behaviors": true}), turn)
            }
            None => self.send_first(turn),
        }
    }

    fn receive(&mut self, line: &Value, turn: &mut TurnState) {
        match (line["type"].text(), line["subtype"].text()) {
            ("system", "init") => {
                turn.begin();
                turn.alarm = None;
                let is_down = |it: &Value| it["name"] == SERVER && it["status"] == "failed";
                if line["mcp_servers"].list().iter().any(is_down) {
                    turn.emit(CliEvent::Notice("it could not start Volery's MCP server".into()));
                }
            }
            ("system", "api_retry") => {
                turn.retrying(line["error"].text(), limits::will_pass(&line["error_status"]))
            }
            ("rate_limit_event", _) => {
                self.resets_at = limits::claude_reset(&line["rate_limit_info"])
            }
            ("control_response", _) if line["response"]["request_id"] == "usage" => {
                self.meter.resume(&line["response"]["response"]["session"]);
                self.send_first(turn);
            }
            ("control_request", _) => self.requested(line, turn),
            ("control_response", _)
                if line["response"]["request_id"].text().starts_with("cost") =>
            {
                self.meter.cost_so_far(line["response"]["response"]["text"].text(), turn);
            }
            // Ask for the cost now. For a model with no list price, it would otherwise be known
            // only at the end of the turn. In a sandbox, the proxy meters it.
            ("stream_event", _) if line["event"]["type"] == "message_stop" && !self.is_confined => {
                let id = format!("cost-{}", uuid::Uuid::new_v4());
                request(&id, json!({"subtype": "get_session_cost"}), turn);
            }
            ("stream_event", _) => self.meter.event(line, turn),
            ("assistant", _) => self.assistant(line, turn),
            ("user", _) => self.user(line, turn),
            ("result", _) => self.result(line, turn),
            _ => {}
        }
    }

    fn steer(&mut self, prompt: Prompt, turn: &mut TurnState) {
        let uuid = uuid::Uuid::new_v4().to_string();
        let message = json!({"role": "user", "content": plain(&prompt.text)});
        turn.send(json!({"type": "user", "uuid": uuid, "message": message}));
        self.unacknowledged.insert(uuid, prompt.id);
    }

    fn interrupt(&mut self, turn: &mut TurnState) {
        self.is_interrupted = true;
        request("interrupt", json!({"subtype": "interrupt", "cancel_queued": true}), turn);
    }

    fn answer(&mut self, line: Value, answer: PermissionAnswer, turn: &mut TurnState) {
        let verdict = match answer {
            PermissionAnswer::Allow => {
                json!({"behavior": "allow", "updatedInput": line["request"]["input"]})
            }
            PermissionAnswer::Deny(why) => json!({"behavior": "deny", "message": why}),
        };
        respond(&line, verdict, turn);
    }

    fn wake(&mut self, turn: &mut TurnState) {
        turn.answered(&self.result);
    }

    fn lost(&mut self, _stderr: &str, turn: &mut TurnState) {
        if turn.alarm.is_some() {
            self.wake(turn);
        }
    }
}

impl Claude {
    fn send_first(&mut self, turn: &mut TurnState) {
        if let Some(first) = self.first.take() {
            self.steer(first, turn);
        }
    }

    fn requested(&mut self, line: &Value, turn: &mut TurnState) {
        let request = &line["request"];
        match (request["subtype"].text(), request["tool_name"].text()) {
            ("can_use_tool", "AskUserQuestion") => {
                self.answer(line.clone(), PermissionAnswer::Deny(NOBODY_ANSWERS.into()), turn);
            }
            ("can_use_tool", _) if request["mcp_server"]["name"] == SERVER => {
                self.answer(line.clone(), PermissionAnswer::Allow, turn);
            }
            ("can_use_tool", name) => {
                let call = CliCall { name: name.into(), arguments: request["input"].clone() };
                turn.ask(line.clone(), call, rights::action(request, &self.cwd, self.is_confined));
            }
            ("hook_callback", _) => {
                respond(line, secret_files::answer(&request["input"], &self.secret_names), turn);
            }
            ("elicitation", _) => respond(line, json!({"action": "decline"}), turn),
            _ => {
                let id = &line["request_id"];
                let error = json!({"subtype": "error", "request_id": id, "error": NOBODY_ANSWERS});
                turn.send(json!({"type": "control_response", "response": error}));
            }
        }
    }

    fn assistant(&mut self, line: &Value, turn: &mut TurnState) {
        self.meter.message(line, turn);
        // A sub-agent's words come back as its call's output, and an error as the result.
        let is_own = line["parent_tool_use_id"].is_null() && line["error"].is_null();
        for block in line["message"]["content"].list() {
            match block["type"].text() {
                "text" if is_own => turn.words(CliEvent::Said, block["text"].text()),
                "thinking" if is_own => turn.words(CliEvent::Thought, block["thinking"].text()),
                "tool_use" => turn.emit(CliEvent::Called {
                    id: block["id"].text().into(),
                    call: CliCall {
                        name: block["name"].text().into(),
                        arguments: block["input"].clone(),
                    },
                }),
                _ => {}
            }
        }
    }

    fn user(&mut self, line: &Value, turn: &mut TurnState) {
        if let Some(prompt) = self.unacknowledged.remove(line["uuid"].text()) {
            let session = line["session_id"].string();
            if let Some(session) = session.filter(|it| Some(it) != self.session.as_ref()) {
                turn.emit(CliEvent::Bookmark(session.clone()));
                self.session = Some(session);
            }
            turn.emit(CliEvent::Acked(prompt));
        }
        for block in line["message"]["content"].list() {
            if block["type"] == "tool_result" {
                let failed = block["is_error"] == true;
                turn.returned(block["tool_use_id"].text(), &block["content"].prose(), failed);
            }
        }
    }

    fn result(&mut self, line: &Value, turn: &mut TurnState) {
        self.meter.result(line, turn);
        let errors = line["errors"].prose();
        if line["startup_failure_reason"] == "resume_target_not_found"
            || errors.starts_with("No conversation found")
        {
            turn.session_lost(&errors);
        } else if line["is_error"] == true && limits::will_pass(&line["api_error_status"]) {
            turn.limited(line["result"].text(), self.resets_at);
        } else if line["is_error"] == true || line["subtype"] != "success" {
            let reasons = [line["result"].text(), &errors, line["subtype"].text()];
            turn.fail(reasons.into_iter().find(|it| !it.is_empty()).unwrap_or_default());
        } else if line["num_turns"] == 0 && !line["result"].text().is_empty() {
            // No model said this: a hook has blocked the prompt.
            turn.fail(line["result"].text());
        } else if let reason @ ("max_tokens" | "refusal") = line["stop_reason"].text() {
            turn.fail(&format!("it stopped early ({reason})"));
        } else if self.unacknowledged.is_empty() || self.is_interrupted {
            turn.answered(line["result"].text());
        } else {
            // It starts on the queued prompt at once, so ending now would leave that half done.
            self.result = line["result"].text().into();
            turn.alarm = Some(Instant::now() + HANDSHAKE);
        }
    }
}

fn request(id: &str, request: Value, turn: &mut TurnState) {
    turn.send(json!({"type": "control_request", "request_id": id, "request": request}));
}

fn respond(line: &Value, body: Value, turn: &mut TurnState) {
    let response =
        json!({"subtype": "success", "request_id": line["request_id"], "response": body});
    turn.send(json!({"type": "control_response", "response": response}));
}
