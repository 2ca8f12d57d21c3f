//! The items of a Codex turn that are tool calls.

use serde_json::{Value, json};

use super::rights::script;
use crate::turn::Turn;
use crate::wire::Lenient;
use crate::{Call, CliEvent};

pub(super) const SHELL: &str = "exec_command";
pub(super) const PATCH: &str = "apply_patch";

fn call(item: &Value) -> Option<Call> {
    let (name, arguments) = match item["type"].text() {
        "commandExecution" => {
            let line = item["command"].text();
            let command = script(line).unwrap_or_else(|| line.into());
            (SHELL.into(), json!({"command": command, "cwd": item["cwd"]}))
        }
        "fileChange" => (PATCH.into(), json!({"changes": item["changes"]})),
        "mcpToolCall" => {
            let name = format!("mcp__{}__{}", item["server"].text(), item["tool"].text());
            (name, item["arguments"].clone())
        }
        "collabAgentToolCall" => (item["tool"].text().into(), json!({"prompt": item["prompt"]})),
        "webSearch" => ("web_search".into(), json!({"query": item["query"]})),
        "imageView" => ("view_image".into(), json!({"path": item["path"]})),
        _ => return None,
    };
    Some(Call { name, arguments })
}

pub(super) fn started(item: &Value, turn: &mut Turn) {
    if let Some(call) = call(item) {
        turn.tell(CliEvent::Called { id: item["id"].text().into(), call });
    }
}

pub(super) fn completed(item: &Value, turn: &mut Turn) {
    if call(item).is_some() {
        let outputs =
            [&item["aggregatedOutput"], &item["result"]["content"], &item["error"]["message"]];
        let output = outputs.into_iter().find(|it| !it.is_null()).map(Value::prose);
        let failed = matches!(item["status"].text(), "failed" | "declined");
        let output = output.or_else(|| item["status"].string().filter(|_| failed));
        turn.returned(item["id"].text(), &output.unwrap_or_default(), failed);
    }
}
