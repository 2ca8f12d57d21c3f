//! What a `can_use_tool` request would do.

use std::path::Path;

use serde_json::Value;

use crate::CliAction;
use crate::wire::{Lenient, exact_paths};

pub(super) fn action(request: &Value, cwd: &Path, is_confined: bool) -> CliAction {
    let (name, input) = (request["tool_name"].text(), &request["input"]);
    let paths = |key: &str| exact_paths(cwd, [&input[key]]);
    if let Some(server) = request["mcp_server"]["name"].string() {
        return match name.strip_prefix(&format!("mcp__{server}__")) {
            Some(tool) => CliAction::Remote { server, tool: tool.into() },
            None => CliAction::Other,
        };
    }
    match name {
        _ if input["dangerouslyDisableSandbox"] == true && !is_confined => CliAction::Other,
        // Its shell keeps a working directory of its own.
        "Bash" => CliAction::Run { command: input["command"].string(), cwd: None },
        "Monitor" if is_confined => {
            CliAction::Run { command: input["command"].string(), cwd: None }
        }
        "PowerShell" if is_confined => CliAction::Run { command: None, cwd: None },
        "Edit" | "MultiEdit" | "Write" => CliAction::Edit { paths: paths("file_path") },
        "NotebookEdit" => CliAction::Edit { paths: paths("notebook_path") },
        "Read" => CliAction::Read { paths: paths("file_path") },
        "Grep" => CliAction::Read { paths: paths("path") },
        // Its pattern can reach outside its path.
        "Glob" => CliAction::Read { paths: Vec::new() },
        "WebFetch" => CliAction::Fetch { url: input["url"].string() },
        "WebSearch" => CliAction::Fetch { url: None },
        _ => CliAction::Other,
    }
}
