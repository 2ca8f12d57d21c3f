//! An ACP tool call, which arrives in parts, and what it would do.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::engine::CliKind;
use crate::turn::TurnState;
use crate::wire::{Lenient, exact_paths};
use crate::{CliAction, CliCall, CliEvent};

#[derive(Clone, Default)]
pub(super) struct AcpCall {
    fields: Value,
    is_told: bool,
}

impl AcpCall {
    /// An update replaces the fields that it names. The input is merged, since OpenCode's request
    /// has only part of it.
    pub(super) fn update(&mut self, part: &Value) {
        for (key, value) in part.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
            match (&mut self.fields[key], value) {
                (Value::Object(known), Value::Object(more)) => known.extend(more.clone()),
                (known, _) => *known = value.clone(),
            }
        }
    }

    pub(super) fn lacks_input(&self) -> bool {
        self.fields["rawInput"] == json!({}) && self.fields["status"] == "pending"
    }

    pub(super) fn tell_once(&mut self, turn: &mut TurnState) {
        if !std::mem::replace(&mut self.is_told, true) {
            turn.emit(CliEvent::Called {
                id: self.fields["toolCallId"].text().into(),
                call: self.call(),
            });
        }
    }

    pub(super) fn call(&self) -> CliCall {
        let fields = &self.fields;
        let name = match (self.remote(), fields["kind"].text()) {
            (Some((server, tool)), _) => format!("mcp__{server}__{tool}"),
            (None, "" | "other") => volery_spec::text::one_line(fields["title"].text(), 80),
            (None, kind) => kind.into(),
        };
        let mut arguments = Map::new();
        for (key, shown) in [
            ("title", "title"),
            ("rawInput", "input"),
            ("locations", "locations"),
            ("content", "content"),
        ] {
            if ![Value::Null, json!([]), json!({})].contains(&fields[key]) {
                arguments.insert(shown.into(), fields[key].clone());
            }
        }
        CliCall { name, arguments: arguments.into() }
    }

    /// The MCP server and tool. A title proves nothing, since the model can choose it.
    pub(super) fn remote(&self) -> Option<(String, String)> {
        let mcp = &self.fields["_meta"]["gemini-cli"]["mcp"];
        mcp["server_name"].string().zip(mcp["tool_name"].string())
    }

    pub(super) fn action(&self, engine: CliKind, cwd: &Path) -> CliAction {
        if let Some((server, tool)) = self.remote() {
            return CliAction::Remote { server, tool };
        }
        let (fields, input) = (&self.fields, &self.fields["rawInput"]);
        let paths = || {
            let holders = [&fields["locations"], &fields["content"], &input["files"]];
            let holders = holders.into_iter().flat_map(Value::list).chain([input]);
            let keys = ["path", "filePath", "filepath", "file_path", "movePath"];
            let named = holders.flat_map(|holder| keys.map(|key| &holder[key]));
            exact_paths(cwd, named.filter(|path| !path.is_null()))
        };
        match fields["kind"].text() {
            "execute" if engine == CliKind::Gemini => {
                let is_shell = fields["toolCallId"].text().starts_with("run_shell_command");
                let is_whole = |title: &String| is_shell && !title.ends_with('…');
                let note = fields["content"][0]["content"]["text"].text();
                let is_here =
                    note.starts_with(&format!("[current working directory {}]", cwd.display()));
                CliAction::Run {
                    command: fields["title"].string().filter(is_whole),
                    cwd: is_here.then(|| cwd.into()),
                }
            }
            "execute" => {
                let folder = input.get("workdir").unwrap_or(&input["cwd"]);
                let command = input["command"].string().filter(|_| input["args"].is_null());
                CliAction::Run { command, cwd: exact_paths(cwd, [folder]).pop() }
            }
            // These may touch more than they list.
            "move" => CliAction::Edit { paths: Vec::new() },
            "edit" if input["patchText"].is_string() && !input["files"].is_array() => {
                CliAction::Edit { paths: Vec::new() }
            }
            "edit" | "delete" => CliAction::Edit { paths: paths() },
            // OpenCode asks separately before it searches outside its own folder.
            "search" if engine == CliKind::OpenCode && input["path"].is_null() => {
                CliAction::Read { paths: vec![cwd.into()] }
            }
            "read" | "search" => CliAction::Read { paths: paths() },
            "fetch" => CliAction::Fetch { url: input["url"].string() },
            _ => CliAction::Other,
        }
    }
}
