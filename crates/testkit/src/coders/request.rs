//! Reading and answering a request of Claude Code or Codex.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::Cli;
use crate::{Exchange, ModelServer};

/// A CLI's request to its model. Every answer counts 100 tokens in and, unless told otherwise, 10 out.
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
    pub fn new_messages(&self) -> String {
        let turns = self.0.body[if self.is_claude() { "messages" } else { "input" }].as_array();
        let is_own = |it: &Value| it["role"] == "assistant" || it["type"] == "function_call";
        let new_turns = turns.unwrap().rsplit(is_own).next().unwrap();
        new_turns.iter().map(strings).collect()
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

    /// Reports that its task is complete, and ends the turn with the reply after that.
    #[track_caller]
    pub fn complete(self, result: &str, server: &ModelServer) {
        let cli = self.0.cli().unwrap();
        self.volery("report_task_event", json!({"type": "completed", "message": result}));
        server.next_about(cli, "End your turn now.").say("Bye.");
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
        assert!(group.is_some_and(|it| has(it, tool)), "the model was not offered {whole}");
        self.call_in(&space, tool, arguments);
    }

    /// Calls a tool in one of Codex's namespaces.
    pub fn call_in(self, space: &str, tool: &str, arguments: Value) {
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
        let (id, output) = (fresh_id(), self.0.output_tokens);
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
                json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}}),
                json!({"type": "message_stop"}),
            ]
        } else {
            let usage =
                json!({"input_tokens": 100, "output_tokens": output, "total_tokens": 100 + output});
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

pub(super) fn all_text(body: &Value) -> String {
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
