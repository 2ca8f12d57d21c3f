//! pi, through its RPC mode. The bookmark is the session's id.

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use volery_sandbox::Program;
use volery_spec::NotReady;

use crate::turn::{Driver, Headless, TurnState};
use crate::wire::{Lenient, exact_paths, plain};
use crate::{
    CliAction, CliCall, CliEvent, Launch, PermissionAnswer, Prompt, SERVER, TOOL_TIMEOUT, Tokens,
    TurnOutcome,
};

/// pi has no flag for an MCP server, and never asks by itself.
const EXTENSION: &str = include_str!("pi.ts");

/// The command line that a pane and a headless turn share.
pub(crate) fn program(launch: &Launch) -> Result<Program, NotReady> {
    // pi expands `$NAME` in these values, and runs one that starts with `!`.
    let literal = |(name, value): (&String, &String)| {
        let guard = if value.starts_with('!') { "$" } else { "" };
        (name.clone(), json!(format!("{guard}{}", value.replace('$', "$$"))))
    };
    let server = json!({
        "command": launch.server.command.to_string_lossy(), "args": launch.server.args,
        "env": launch.server.env.iter().map(literal).collect::<Map<_, _>>(),
        "exposure": "direct", "timeout": TOOL_TIMEOUT.as_secs(),
    });
    let asks = !launch.bypass;
    let source = format!(
        "{EXTENSION}\nconst asks: boolean = {asks};\nexport default (pi: Pi): void => extend(pi, {server}, asks);\n"
    );
    let mut program = launch.program();
    program.args.extend([
        "-e".into(),
        launch.write(&format!("{SERVER}.ts"), &source)?,
        "--append-system-prompt".into(),
        launch.write("instructions.md", &launch.instructions)?,
    ]);
    program.args.extend(launch.model.iter().flat_map(|model| ["--model".into(), model.clone()]));
    Ok(program)
}

pub(crate) fn headless(launch: &Launch, first: Prompt) -> Result<Headless, NotReady> {
    let mut program = program(launch)?;
    // `--session-id` would silently start a lost conversation afresh.
    let (flag, session) = match &launch.bookmark {
        Some(session) => ("--session", session.clone()),
        None => ("--session-id", uuid::Uuid::new_v4().to_string()),
    };
    program.args.extend(["--mode", "rpc", flag, &session].map(String::from));
    let driver = Pi {
        cwd: launch.cwd.clone(),
        unsaved: launch.bookmark.is_none().then_some(session),
        unacknowledged: vec![Prompt { id: first.id, text: plain(&first.text) }],
        ..Pi::default()
    };
    Ok(Headless { program, driver: Box::new(driver) })
}

#[derive(Default)]
struct Pi {
    cwd: PathBuf,
    /// A new session's id, until pi writes it to disk with the model's first message.
    unsaved: Option<String>,
    unacknowledged: Vec<Prompt>,
    cost: f64,
    /// The model's latest message.
    last: Value,
}

impl Driver for Pi {
    fn start(&mut self, turn: &mut TurnState) {
        for prompt in &self.unacknowledged {
            turn.send(json!({"id": "first", "type": "prompt", "message": prompt.text}));
        }
    }

    fn receive(&mut self, event: &Value, turn: &mut TurnState) {
        let (message, id) = (&event["message"], event["toolCallId"].text());
        match event["type"].text() {
            "response" if event["id"] == "first" => match event["success"] == true {
                true => turn.begin(),
                false => turn.fail(event["error"].text()),
            },
            "message_end" if message["role"] == "user" => {
                let text = message["content"].prose();
                let place = self.unacknowledged.iter().position(|it| it.text.trim() == text.trim());
                if let Some(place) = place {
                    turn.emit(CliEvent::Acked(self.unacknowledged.remove(place).id));
                }
            }
            "message_end" if message["role"] == "assistant" => self.assistant(message, turn),
            "tool_execution_start" => {
                let call = CliCall {
                    name: event["toolName"].text().into(),
                    arguments: event["args"].clone(),
                };
                turn.emit(CliEvent::Called { id: id.into(), call });
            }
            "tool_execution_end" => {
                turn.returned(id, &event["result"]["content"].prose(), event["isError"] == true);
            }
            "extension_ui_request" => self.requested(event, turn),
            "agent_settled" => match self.last["stopReason"].text() {
                reason if reason == "aborted" || event["aborted"] == true => {
                    turn.end(TurnOutcome::Interrupted)
                }
                "error" | "" => {
                    turn.fail(
                        self.last["errorMessage"].as_str().unwrap_or("its model did not answer"),
                    );
                }
                "length" => turn.fail("its model's output limit cut the answer off"),
                _ => turn.answered(&self.last["content"].prose()),
            },
            _ => {}
        }
    }

    fn steer(&mut self, prompt: Prompt, turn: &mut TurnState) {
        let text = plain(&prompt.text);
        turn.send(json!({"type": "steer", "message": text}));
        self.unacknowledged.push(Prompt { id: prompt.id, text });
    }

    fn interrupt(&mut self, turn: &mut TurnState) {
        turn.send(json!({"type": "abort"}));
        turn.withdraw_questions().iter().for_each(|id| cancel(id, turn));
    }

    fn answer(&mut self, id: Value, answer: PermissionAnswer, turn: &mut TurnState) {
        if let PermissionAnswer::Deny(why) = &answer {
            turn.send(json!({"type": "steer", "message": format!("That was denied: {why}")}));
        }
        let confirmed = answer == PermissionAnswer::Allow;
        turn.send(json!({"type": "extension_ui_response", "id": id, "confirmed": confirmed}));
    }

    fn lost(&mut self, stderr: &str, turn: &mut TurnState) {
        if self.last.is_null() && stderr.to_lowercase().contains("no session found") {
            turn.session_lost(stderr);
        }
    }
}

impl Pi {
    fn assistant(&mut self, message: &Value, turn: &mut TurnState) {
        if let Some(session) = self.unsaved.take() {
            turn.emit(CliEvent::Bookmark(session));
        }
        for block in message["content"].list() {
            turn.words(CliEvent::Thought, block["thinking"].text());
        }
        turn.words(CliEvent::Said, &message["content"].prose());
        let usage = &message["usage"];
        let tokens = Tokens::of_parts(usage, ["input", "cacheRead", "cacheWrite", "output"]);
        turn.used(message["model"].string(), tokens);
        if let Some(cost) = usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0) {
            self.cost += cost;
            turn.emit(CliEvent::Cost(self.cost));
        }
        self.last = message.clone();
    }

    fn requested(&self, event: &Value, turn: &mut TurnState) {
        match (event["method"].text(), event["title"].text().strip_prefix("Volery: ")) {
            ("confirm", Some(name)) => {
                let text = &event["message"];
                let arguments = serde_json::from_str(text.text()).unwrap_or_else(|_| text.clone());
                let action = self.action(name, &arguments);
                turn.ask(event["id"].clone(), CliCall { name: name.into(), arguments }, action);
            }
            ("confirm" | "select" | "input" | "editor", _) => cancel(&event["id"], turn),
            _ => {}
        }
    }

    fn action(&self, name: &str, input: &Value) -> CliAction {
        let paths = exact_paths(&self.cwd, [&input["path"]]);
        match name {
            "bash" => {
                CliAction::Run { command: input["command"].string(), cwd: Some(self.cwd.clone()) }
            }
            "edit" | "write" => CliAction::Edit { paths },
            "grep" | "find" | "ls" if input["path"].is_null() => {
                CliAction::Read { paths: vec![self.cwd.clone()] }
            }
            "read" | "grep" | "find" | "ls" => CliAction::Read { paths },
            _ => match name.split("__").collect::<Vec<_>>()[..] {
                ["mcp", server, tool] => {
                    CliAction::Remote { server: server.into(), tool: tool.into() }
                }
                _ => CliAction::Other,
            },
        }
    }
}

fn cancel(id: &Value, turn: &mut TurnState) {
    turn.send(json!({"type": "extension_ui_response", "id": id, "cancelled": true}));
}
