//! Allow-lists, and the hosts that web tools may reach.

use volery_spec::{AgentSpec, MARKDOWN_TOOLS, Offered, TaskTool, Tool, ToolPattern, Toolpack};

use super::Checker;
use crate::claude_agent::NAME;
use crate::settings::Cursor;

fn known_names() -> impl Iterator<Item = &'static str> {
    let names = Tool::ALL.into_iter().map(Tool::name);
    let aliases = Tool::ALL.into_iter().filter_map(Tool::alias);
    names.chain(aliases).chain(TaskTool::FOR_AGENTS.map(TaskTool::full_name))
}

impl Checker<'_> {
    pub(super) fn tools(&mut self) {
        let (spec, top) = (self.spec, self.top);
        for (_, agent, at) in self.entries() {
            self.tool_lists(agent, at);
        }
        for (host, at) in top.path("tools.allow_hosts").zip(&spec.tools.allow_hosts) {
            if host.is_empty() || host.contains(|c: char| c.is_whitespace() || "/@*".contains(c)) {
                self.report
                    .error(at, format!("invalid host {}", at.show(host)))
                    .help("write `host` or `host:port`, with no scheme, path or wildcard");
            }
        }
    }

    fn tool_lists(&mut self, agent: &AgentSpec, at: Cursor) {
        // The Markdown default means "whatever is enabled".
        let start = agent.tools.iter().map(ToolPattern::as_str).take(MARKDOWN_TOOLS.len());
        let usual = if start.eq(MARKDOWN_TOOLS) { MARKDOWN_TOOLS.len() } else { 0 };
        // A file for Claude Code lists whatever its author had, and does without the rest.
        let is_claudes = agent.discovered || at.get(NAME).is_written();
        if !is_claudes {
            for (pattern, at) in at.get("tools").zip(&agent.tools).skip(usual) {
                // Any other tool that a coding CLI lists gets a notice of its own.
                let is_for_coders =
                    |tool: Tool| tool.is_for_coders() && pattern.matches(&tool.into());
                if agent.coder().is_none() || Tool::ALL.into_iter().any(is_for_coders) {
                    self.offered(agent, pattern, at);
                }
            }
        }
        for (key, list) in [
            ("tools", &agent.tools[..]),
            ("disabled_tools", &agent.disabled_tools),
            ("subagent_tools", agent.subagent_tools.as_deref().unwrap_or_default()),
        ] {
            for (pattern, at) in at.get(key).zip(list) {
                if !(is_claudes && pattern.as_str().starts_with("mcp__")) {
                    self.tool_pattern(pattern, at);
                }
            }
        }
    }

    pub(super) fn tool_pattern(&mut self, pattern: &ToolPattern, at: Cursor) {
        let text = pattern.as_str();
        let prefix = text.strip_suffix('*');
        let is_unread =
            |pack: &Toolpack| matches!(pack, Toolpack::Local(it) if it.manifest.is_none());
        let spec = self.spec;
        let custom = || spec.pack_tools().map(|tool| tool.name.as_str());
        if prefix.unwrap_or(text).contains('*') {
            self.report
                .error(at, format!("invalid tool pattern {}", at.show(text)))
                .help("write a tool's name, or a start of names followed by `*`");
        } else if let Some(rest) = text.strip_prefix("mcp.") {
            self.mcp_pattern(rest, ".", at);
        } else if let Some(rest) = text.strip_prefix("mcp__") {
            self.mcp_pattern(rest, "__", at);
        } else if text.starts_with("cli.") || self.spec.tools.toolpacks.iter().any(is_unread) {
            // A coding CLI's tools are known only once it runs, and a broken pack already has an
            // error.
        } else if pattern.names_task_tool() || custom().any(|name| pattern.matches_name(name)) {
        } else if let Some(tool) = TaskTool::FOR_AGENTS.iter().find(|tool| tool.name() == text) {
            self.report
                .error(at, format!("unknown tool {}", at.show(text)))
                .help(format!("write `{}`", tool.full_name()));
        } else if prefix.is_some() {
            let names = Tool::ALL.into_iter().map(Tool::name);
            if !names.chain(["mcp."]).any(|name| pattern.matches_name(name)) {
                let names = known_names().map(|name| name as &str).chain(custom());
                let starts = names.filter_map(|name| Some(name.split_once('.')?.0));
                let mut patterns: Vec<_> = starts.map(|start| format!("{start}.*")).collect();
                patterns.dedup();
                patterns.extend(["kb_*", "request_*", "mcp.*"].map(String::from));
                self.report
                    .error(at, format!("no tool matches {}", at.show(text)))
                    .suggest(text, patterns);
            }
        } else if !known_names().any(|name| name == text) {
            self.report
                .error(at, format!("unknown tool {}", at.show(text)))
                .suggest(text, custom().chain(known_names().map(|name| name as &str)));
        }
    }

    /// Checks only the server's name, because its tools are not known before it runs.
    fn mcp_pattern(&mut self, rest: &str, separator: &str, at: Cursor) {
        let servers = self.top.get("mcp_servers");
        let fits = |server: &str| {
            let start = format!("{server}{separator}");
            rest.strip_prefix(&start).is_some_and(|tool| !tool.is_empty())
                || rest.strip_suffix('*').is_some_and(|prefix| start.starts_with(prefix))
        };
        let discovered = self.spec.mcp_servers.keys().map(String::as_str);
        let names: indexmap::IndexSet<_> = servers.keys().chain(discovered).collect();
        if rest == "*" || servers.is_doubtful() || names.iter().copied().any(fits) {
            return;
        }
        let server = rest.split(separator).next().unwrap_or(rest);
        if names.contains(server) {
            self.report
                .error(at, "this names an MCP server, but none of its tools")
                .help(format!("write `mcp.{server}.*` for all of them"));
        } else if Tool::named(&format!("mcp{separator}{rest}")).is_none() {
            let message = format!("unknown MCP server {}", at.show(server));
            self.report.error(at, message).suggest(server, names);
        }
    }

    /// Says what is missing if the pattern allows tools that the agent cannot have.
    fn offered(&mut self, agent: &AgentSpec, pattern: &ToolPattern, at: Cursor) {
        let named = || Tool::ALL.into_iter().filter(|tool| pattern.matches(&(*tool).into()));
        let is_offered = |tool: &Tool| self.spec.offers(agent, &(*tool).into());
        let Some(tool) = named().next().filter(|_| !named().any(|tool| is_offered(&tool))) else {
            return;
        };
        let help = match tool.traits().offered {
            _ if pattern.as_str() == "*" => return,
            Offered::Everywhere | Offered::WithManyMcpTools => return,
            Offered::Pack(pack) => {
                let pack = serde_json::json!(pack);
                format!("add `{}` to `tools.toolpacks`", pack.as_str().unwrap_or_default())
            }
            Offered::WithSubagents => {
                "list the agents that it may delegate to in `subagents`".into()
            }
            Offered::WithSkills => "it has no skill; add `skills/<name>/SKILL.md`".into(),
            Offered::WithKnowledgeBase => "set `corpus_dir` in `tools/kb.yaml`".into(),
            Offered::WithHttp(_) => "add its method to `methods` in `tools/http.yaml`".into(),
            Offered::WithWebSearch => "create `tools/web_search.yaml` in the config folder".into(),
            Offered::WithWikipedia => "create `tools/wikipedia.yaml` in the config folder".into(),
        };
        let message =
            format!("`{tool}` is allowed but not registered, so the agent will not have it");
        self.report.notice(at, message).help(help);
    }
}
