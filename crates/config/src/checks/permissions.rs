//! The rules of `allow`, `ask` and `deny`. A rule that could never fit a call is an error, since
//! its author would believe it to be in force.

use std::path::Path;

use volery_spec::{Conditions, PathGlob, Rule, Tool, Topic};

use super::Checker;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn permissions(&mut self) {
        let permissions = &self.spec.permissions;
        for (list, rules) in [
            ("allow", &permissions.allow[..]),
            ("ask", permissions.ask.as_deref().unwrap_or_default()),
            ("deny", &permissions.deny),
        ] {
            for (rule, at) in self.top.get("permissions").get(list).zip(rules) {
                match rule {
                    Rule::Tool(pattern) => self.tool_pattern(pattern, at),
                    Rule::Narrow(conditions) => {
                        self.rule_values(conditions, at);
                        self.rule_keys(rule, conditions, list == "allow", at);
                    }
                }
            }
        }
    }

    fn rule_keys(&mut self, rule: &Rule, conditions: &Conditions, allows: bool, at: Cursor) {
        let Conditions { tool, path, host, command, network, unsandboxed } = conditions;
        let topics = [path.is_some(), host.is_some(), command.is_some()];
        let escapes = *network || *unsandboxed;
        let is_builtin = |fits: &dyn Fn(Tool) -> bool| Tool::ALL.into_iter().any(fits);
        let (message, help) = if at.keys().any(|key| at.get(key).is_doubtful()) {
            return;
        } else if topics.into_iter().filter(|is_set| *is_set).count() > 1 {
            ("a rule has only one of `path`, `host` and `command`".into(), "write a rule for each")
        } else if escapes && !allows {
            let message = "`network` and `unsandboxed` belong under `allow`";
            (message.into(), "such calls ask unless an `allow` rule names the case")
        } else if *network && !rule.names(&Tool::Shell.into()) {
            ("only commands can ask for the network".into(), "write `tool: execute` or a `command`")
        } else if let Some(topic) = rule.topic() {
            let Some(tool) = tool else { return };
            let is_known = is_builtin(&|it| tool.matches(&it.into()))
                || self.spec.pack_tools().any(|it| tool.matches_name(&it.name));
            let is_reported = !is_known && !tool.as_str().starts_with("mcp");
            if is_reported || is_builtin(&|it| rule.names(&it.into())) {
                return;
            }
            let help = match topic {
                Topic::Path => "`path` applies to the file and search tools",
                Topic::Site => "`host` applies to the web and HTTP tools",
                Topic::Command => "`command` applies to `execute`",
            };
            (format!("{} has no `{}`", at.get("tool").show(tool.as_str()), topic.key()), help)
        } else if !escapes && (allows || tool.is_none()) {
            // A blank or unset condition must not widen what is allowed.
            let message = "this rule has no `path`, `host` or `command`";
            (message.into(), "for every call of a tool, write its name alone")
        } else {
            return;
        };
        let message: String = message;
        self.report.error(at, message).help(help);
    }

    fn rule_values(&mut self, conditions: &Conditions, at: Cursor) {
        if let Some(pattern) = &conditions.tool {
            self.tool_pattern(pattern, at.get("tool"));
        }
        if let Some(path) = &conditions.path {
            self.rule_path(path, at.get("path"));
        }
        if let Some(host) = conditions.host.as_ref().filter(|host| !host.is_valid()) {
            let at = at.get("host");
            self.report
                .error(at, format!("invalid host {}", at.show(&host.0)))
                .help("write `host`, `host:port` or `*.domain`, in ASCII and with no scheme");
        }
        let is_syntax = |c: char| "*?|&;<>()$`'\"\\".contains(c);
        if let Some(command) = &conditions.command
            && (command.0.trim().is_empty() || command.0.contains(is_syntax))
        {
            let at = at.get("command");
            self.report
                .error(at, format!("invalid command prefix {}", at.show(&command.0)))
                .help("write the first words of one command, with no quotes or wildcard");
        }
    }

    fn rule_path(&mut self, path: &PathGlob, at: Cursor) {
        let text = path.as_str();
        if let Some(flaw) = path.flaw() {
            self.report.error(at, format!("invalid path {}: {flaw}", at.show(text)));
            return;
        }
        let Some(first) = text.strip_prefix('/').and_then(|rest| rest.split('/').next()) else {
            return;
        };
        let top = Path::new("/").join(first);
        let own_mounts = self.spec.agents.values().flat_map(|agent| &agent.mounts);
        let mut mounts = self.spec.backend.docker.mounts.iter().chain(own_mounts);
        let is_meant = matches!(first, "workspace" | "artifacts")
            || first.contains(['*', '?', '[', '{'])
            || mounts.any(|mount| mount.target.starts_with(&top))
            || top.exists();
        if !is_meant {
            self.report
                .notice(at, format!("{} is an absolute path that does not exist", at.show(text)))
                .help("start it with `./` for the top of the workspace");
        }
    }
}
