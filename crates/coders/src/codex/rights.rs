//! Codex's requests: what each would do, and how it is answered.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::items::{PATCH, SHELL, script};
use crate::turn::TurnState;
use crate::wire::{Lenient, exact_paths};
use crate::{CliAction, CliCall, NOBODY_ANSWERS, SERVER};

const ELICITATION: &str = "mcpServer/elicitation/request";
const PERMISSIONS: &str = "item/permissions/requestApproval";
/// Each of these on a command means that it would leave Codex's sandbox. Nothing leaves ours.
const WIDER: [&str; 3] = ["reason", "networkApprovalContext", "additionalPermissions"];

pub(super) fn consider(
    request: &Value,
    changes: &HashMap<String, Value>,
    cwd: &Path,
    is_confined: bool,
    turn: &mut TurnState,
) {
    let params = &request["params"];
    let (name, arguments, action) = match request["method"].text() {
        "item/commandExecution/requestApproval" => {
            let mut shown = pick(params, &[&["command", "cwd"][..], &WIDER].concat());
            let command = script(params["command"].text());
            if let Some(command) = &command {
                shown["command"] = json!(command);
            }
            let is_command = params["kind"].as_str().is_none_or(|kind| kind == "command");
            if !is_command {
                shown["kind"] = params["kind"].clone();
            }
            let stays = is_confined || WIDER.iter().all(|key| params[key].is_null());
            let action = match is_command && stays {
                true => CliAction::Run { command, cwd: exact_paths(cwd, [&params["cwd"]]).pop() },
                false if is_confined => CliAction::Run { command: None, cwd: None },
                false => CliAction::Other,
            };
            (SHELL.into(), shown, action)
        }
        "item/fileChange/requestApproval" => {
            let changes = changes.get(params["itemId"].text()).unwrap_or(&Value::Null);
            let mut shown = pick(params, &["reason", "grantRoot"]);
            shown["changes"] = changes.clone();
            let paths = changes.list().iter().flat_map(|change| {
                let moved = Some(&change["kind"]["move_path"]).filter(|path| !path.is_null());
                moved.into_iter().chain([&change["path"]])
            });
            let action = match is_confined || params["grantRoot"].is_null() {
                true => CliAction::Edit { paths: exact_paths(cwd, paths) },
                false => CliAction::Other,
            };
            (PATCH.into(), shown, action)
        }
        PERMISSIONS => {
            let shown = pick(params, &["permissions", "cwd", "reason"]);
            ("request_permissions".into(), shown, CliAction::Other)
        }
        ELICITATION if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
            let (server, meta) = (params["serverName"].text(), &params["_meta"]);
            if server == SERVER {
                return turn.send(verdict(request, true));
            }
            let remote = |tool| CliAction::Remote { server: server.into(), tool };
            let action = meta["tool_name"].string().map_or(CliAction::Other, remote);
            (
                format!("mcp__{server}__{}", meta["tool_name"].text()),
                meta["tool_params"].clone(),
                action,
            )
        }
        ELICITATION => return turn.send(verdict(request, false)),
        "item/tool/requestUserInput" => {
            let advice =
                |it: &Value| (it["id"].text().into(), json!({"answers": [NOBODY_ANSWERS]}));
            let answers: Map<_, _> = params["questions"].list().iter().map(advice).collect();
            return turn.send(json!({"id": request["id"], "result": {"answers": answers}}));
        }
        _ => {
            let error = json!({"code": -32601, "message": NOBODY_ANSWERS});
            return turn.send(json!({"id": request["id"], "error": error}));
        }
    };
    turn.ask(request.clone(), CliCall { name, arguments }, action);
}

pub(super) fn verdict(request: &Value, is_allowed: bool) -> Value {
    let result = match (request["method"].text(), is_allowed) {
        (ELICITATION, true) => json!({"action": "accept", "content": {}}),
        (ELICITATION, false) => json!({"action": "decline"}),
        (PERMISSIONS, true) => {
            json!({"permissions": request["params"]["permissions"], "scope": "turn"})
        }
        (PERMISSIONS, false) => json!({"permissions": {}, "scope": "turn"}),
        (_, true) => json!({"decision": "accept"}),
        (_, false) => json!({"decision": "decline"}),
    };
    json!({"id": request["id"], "result": result})
}

fn pick(params: &Value, keys: &[&str]) -> Value {
    let given = keys.iter().filter(|key| !params[key].is_null());
    Value::Object(given.map(|key| ((*key).into(), params[key].clone())).collect())
}
