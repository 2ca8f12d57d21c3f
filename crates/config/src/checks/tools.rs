//! Allow-lists, permission rules and the hosts that web tools may reach.

use volery_spec::{Tool, ToolPattern, Toolpack};

use super::Checker;
use crate::settings::At;
use crate::unbuilt;

fn known_names() -> impl Iterator<Item = &'static str> {
    let names = Tool::ALL.into_iter().map(Tool::name);
    let aliases = Tool::ALL.into_iter().filter_map(Tool::alias);
    names.chain(aliases).chain(unbuilt::TOOLS.iter().copied())
}

impl Checker<'_> {
    pub(super) fn tools(&mut self) {
        let (spec, top) = (self.spec, self.top);
        let packs = top.path("tools.toolpacks");
        let mut has_foreign_tools = top.get("mcp_servers").is_written();
        for (pack, at) in packs.zip(&spec.tools.toolpacks) {
            let Toolpack::Local(pack) = pack else { continue };
            has_foreign_tools = true;
            if pack.path.to_str().is_none_or(str::is_empty) {
                self.report.error(at.get("path"), "a toolpack's `path` must be non-empty UTF-8");
            }
        }
        let mut lists = vec![
            (spec.permissions.ask.as_deref().unwrap_or_default(), top.path("permissions.ask")),
            (&spec.permissions.deny, top.path("permissions.deny")),
        ];
        for (key, agent) in &spec.agents {
            let at = top.get("agents").get(key.as_str()).get("tools");
            at.zip(&agent.tools).for_each(|(pattern, at)| self.registered(pattern, at));
            lists.push((&agent.tools, at));
        }
        for (pattern, at) in lists.into_iter().flat_map(|(list, at)| at.zip(list)) {
            self.tool_pattern(pattern, at, has_foreign_tools);
        }
        for (host, at) in top.path("tools.allow_hosts").zip(&spec.tools.allow_hosts) {
            if host.is_empty() || host.contains(|c: char| c.is_whitespace() || "/@*".contains(c)) {
                self.report
                    .error(at, format!("invalid host {}", at.show(host)))
                    .help("write `host` or `host:port`, with no scheme, path or wildcard");
            }
        }
    }

    fn tool_pattern(&mut self, pattern: &ToolPattern, at: At, has_foreign_tools: bool) {
        let text = pattern.as_str();
        let prefix = text.strip_suffix(".*");
        if text != "*" && prefix.unwrap_or(text).contains('*') {
            self.report
                .error(at, format!("invalid tool pattern {}", at.show(text)))
                .help("write a tool's name, `prefix.*` or `*`");
        } else if has_foreign_tools || known_names().any(|name| pattern.matches_name(name)) {
            // What a local toolpack or MCP server offers is known only once it runs.
        } else if prefix.is_some() {
            let prefixes = known_names().filter_map(|name| Some(name.split_once('.')?.0));
            let mut patterns: Vec<_> = prefixes.map(|prefix| format!("{prefix}.*")).collect();
            patterns.dedup();
            self.report
                .error(at, format!("no tool matches {}", at.show(text)))
                .suggest(text, patterns);
        } else {
            self.report
                .error(at, format!("unknown tool {}", at.show(text)))
                .suggest(text, known_names());
        }
    }

    fn registered(&mut self, pattern: &ToolPattern, at: At) {
        let is_missing = |tool: &Tool| pattern.matches(*tool) && !self.spec.registers(*tool);
        let Some(tool) = Tool::ALL.into_iter().find(is_missing).filter(|_| pattern.as_str() != "*")
        else {
            return;
        };
        let pack = serde_json::json!(tool.pack());
        self.report
            .notice(
                at,
                format!("`{tool}` is allowed but not registered, so the agent will not have it"),
            )
            .help(format!("add `{}` to `tools.toolpacks`", pack.as_str().unwrap_or_default()));
    }
}
