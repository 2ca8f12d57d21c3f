//! What a `can_use_tool` request would do.

use std::path::Path;

use serde_json::Value;

use crate::Deed;
use crate::wire::{Lenient, exact_paths};

pub(super) fn deed(request: &Value, cwd: &Path) -> Deed {
    let (name, input) = (request["tool_name"].text(), &request["input"]);
    let paths = |key: &str| exact_paths(cwd, [&input[key]]);
    if let Some(server) = request["mcp_server"]["name"].string() {
        return match name.strip_prefix(&format!("mcp__{server}__")) {
            Some(tool) => Deed::Remote { server, tool: tool.into() },
            None => Deed::Other,
        };
    }
    match name {
        _ if input["dangerouslyDisableSandbox"] == true => Deed::Other,
        // Its shell keeps a working directory of its own.
        "Bash" => Deed::Run { command: input["command"].string(), cwd: None },
        "Edit" | "MultiEdit" | "Write" => Deed::Edit { paths: paths("file_path") },
        "NotebookEdit" => Deed::Edit { paths: paths("notebook_path") },
        "Read" => Deed::Read { paths: paths("file_path") },
        "Grep" => Deed::Read { paths: paths("path") },
        // Its pattern can reach outside its path.
        "Glob" => Deed::Read { paths: Vec::new() },
        "WebFetch" => Deed::Fetch { url: input["url"].string() },
        "WebSearch" => Deed::Fetch { url: None },
        _ => Deed::Other,
    }
}
