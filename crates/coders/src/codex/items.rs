//! The items of a Codex turn that are tool calls.

use serde_json::{Value, json};

use crate::turn::TurnState;
use crate::wire::Lenient;
use crate::{CliCall, CliEvent};

pub(super) const SHELL: &str = "exec_command";
pub(super) const PATCH: &str = "apply_patch";

fn call(item: &Value) -> Option<CliCall> {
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
    Some(CliCall { name, arguments })
}

pub(super) fn started(item: &Value, turn: &mut TurnState) {
    if let Some(call) = call(item) {
        turn.emit(CliEvent::Called { id: item["id"].text().into(), call });
    }
}

pub(super) fn completed(item: &Value, turn: &mut TurnState) {
    if call(item).is_some() {
        let outputs =
            [&item["aggregatedOutput"], &item["result"]["content"], &item["error"]["message"]];
        let output = outputs.into_iter().find(|it| !it.is_null()).map(Value::prose);
        let failed = matches!(item["status"].text(), "failed" | "declined");
        let output = output.or_else(|| item["status"].string().filter(|_| failed));
        turn.returned(item["id"].text(), &output.unwrap_or_default(), failed);
    }
}

/// The script in `SHELL -lc SCRIPT`. The model chooses the shell, so only the system's own count.
pub(super) fn script(line: &str) -> Option<String> {
    let [shell, flag, script] = <[String; 3]>::try_from(shlex::split(line)?).ok()?;
    let (folder, name) = shell.rsplit_once('/')?;
    let folders =
        ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];
    let is_shell = folders.contains(&folder) && ["bash", "zsh", "sh"].contains(&name);
    (is_shell && ["-lc", "-c"].contains(&flag.as_str())).then_some(script)
}
