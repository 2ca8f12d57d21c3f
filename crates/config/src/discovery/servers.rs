//! `.mcp.json` in the project's root.

use std::path::Path;

use volery_spec::{McpServer, Spec};

use super::{OtherReader, first_error, is_wanted};
use crate::assemble::assemble;
use crate::conform::conform;
use crate::folder::search_paths::{MCP_FILE, OtherFolder};
use crate::report::{Reporter, quote};
use crate::settings::Cursor;
use crate::shape::Shape;
use crate::syntax::{Importer, MapEntry, Node, parse, scalars};
use crate::{Env, checks, secrets};

/// The keys that say how to reach a server. None says which of its tools run unasked.
const KEYS: [&str; 8] = ["type", "transport", "command", "args", "env", "url", "headers", "oauth"];

impl OtherReader<'_> {
    pub(super) fn servers(&mut self, spec: &mut Spec, env: Env) {
        let (root, path) = (self.root, self.root.join(MCP_FILE));
        let folder = OtherFolder { path: root.into(), repository: Some(root.into()) };
        if path.symlink_metadata().is_err() {
            return;
        } else if !self.stays_within(&folder, &path) {
            return self.leave_out(&path, "it is a link that leads elsewhere");
        }
        let text = match self.report.read(&path) {
            Ok(text) => text,
            Err(error) => return self.leave_out(&path, &error.to_string()),
        };
        let mut scratch = Reporter::default();
        let document = parse(scratch.add_file(path.clone(), text.as_str().into()), &mut scratch);
        if let Some(why) = first_error(&scratch).filter(|_| !text.trim().is_empty()) {
            return self.leave_out(&path, &why);
        }
        let with_root = |name: &str| match name {
            "CLAUDE_PROJECT_DIR" => root.to_str().map(String::from),
            _ => env(name),
        };
        // A plugin's file has the servers at its top.
        let servers = document.get("mcpServers").or(document.get("servers")).unwrap_or(&document);
        let before = spec.mcp_servers.len();
        for (name, entry) in servers.entries() {
            let disabled = entry.value.get("disabled").and_then(Node::as_scalar);
            if spec.mcp_servers.contains_key(name)
                || entry.value.as_map().is_none()
                || disabled.is_some_and(|it| scalars::boolean(&it.text) == Some(true))
                || !is_wanted(spec, name)
            {
                continue;
            }
            let mut scratch = Reporter::default();
            scratch.add_file(path.clone(), text.as_str().into());
            match read(name, entry, &path, (&with_root, env), &mut scratch) {
                Some(server) if !scratch.has_errors() => {
                    self.remark(&folder, &path, &scratch, |_| true);
                    spec.mcp_servers.insert(name.into(), server);
                }
                _ => {
                    let why = first_error(&scratch).unwrap_or_default();
                    let message = format!("the MCP server {} is left out: {why}", quote(name));
                    self.report.notice(&*path, message);
                }
            }
        }
        // Its secrets are found there again, and its servers count as the repository's.
        if spec.mcp_servers.len() > before {
            self.report.add_file(path, text.into());
        }
    }
}

fn read(
    name: &str,
    entry: &MapEntry,
    path: &Path,
    (at_loading, at_start): (Env, Env),
    report: &mut Reporter,
) -> Option<McpServer> {
    let mut map = entry.value.as_map()?.clone();
    map.entries.retain(|key, entry| {
        let is_read = KEYS.contains(&&**key);
        if !is_read && &**key != "disabled" {
            report.notice(entry.key, format!("{} has no effect here", quote(key)));
        }
        is_read
    });
    let shape = Shape::of_spec().path("mcp_servers.*");
    let node = Node::map(entry.value.location, map);
    let node = assemble(&node, shape, &mut Importer::verbatim(report));
    let setting = conform(&node, shape, "the server", at_loading, report)?;
    let server: McpServer =
        serde_json::from_value(setting.to_json(serde_json::Value::Null)?).ok()?;
    checks::mcp_server(name, &server, Cursor::top(Some(&setting)), report);
    // Each of these would otherwise keep the project from starting.
    let mut alone = Spec { mcp_servers: [(name.into(), server.clone())].into(), ..Spec::default() };
    secrets::redact(&mut alone, report);
    if secrets::files(&alone).iter().any(|file| *file != crate::root::real(path)) {
        report.error(entry.key, "it takes a value from another file");
        return None;
    }
    for (name, value) in server.env.iter().chain(&server.headers) {
        if let Err(error) = secrets::expand(name, value, at_start) {
            report.error(entry.key, error.to_string());
        }
    }
    Some(server)
}
