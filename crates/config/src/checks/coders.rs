//! Coding CLIs: their adapters, and the agents that they are the engine of.

use volery_spec::{
    Adapter, AdapterOptions, AgentKind, AgentSpec, LaunchMode, MARKDOWN_ITERATIONS, MARKDOWN_TOOLS,
    PermissionMode, SummarizeAt, Tool, ToolPattern,
};

use super::Checker;
use crate::names::valid_name;
use crate::report::quote;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn coders(&mut self) {
        for (kind, adapter) in &self.spec.adapters {
            self.adapter(kind, adapter, self.top.get("adapters").get(kind.as_str()));
        }
        self.unused_bypass();
        for (_, agent, at) in self.entries() {
            if let Some(kind) = &agent.agent_kind {
                self.kind_reference(kind, at.get("agent_kind"));
                self.foreign_options(kind, &agent.adapter_options, at.get("adapter_options"));
            }
            if agent.coder().is_some() && !agent.subagents.is_empty() {
                self.report
                    .error(at.get("subagents").key(), "a coding CLI cannot have `subagents`")
                    .help("give it `messages.send`, so that it can write to other agents");
            }
        }
        // Profiles skip these checks, because each task chooses its own engine.
        for (key, agent) in &self.spec.agents {
            let at = self.top.get("agents").get(key.as_str());
            if agent.coder().is_some() {
                self.unused_settings_of_coder(agent, at);
            } else if !agent.adapter_options.is_empty() && at.has_own_loop() {
                let message =
                    "`adapter_options` has no effect without a coding CLI in `agent_kind`";
                self.report.notice(at.get("adapter_options").key(), message);
            }
        }
    }

    pub(super) fn kind_reference(&mut self, kind: &AgentKind, at: Cursor) {
        let kind = kind.as_str();
        let is_known = self.spec.agent_kinds().any(|known| known == kind);
        if !is_known && self.top.get("adapters").get(kind).is_missing() {
            self.report
                .error(at, format!("unknown agent kind {}", at.show(kind)))
                .suggest(kind, self.spec.agent_kinds());
        }
    }

    fn adapter(&mut self, kind: &AgentKind, adapter: &Adapter, at: Cursor) {
        let name = kind.as_str();
        let missing = ["protocol", "command"].into_iter().filter(|key| at.get(key).is_missing());
        let missing: Vec<_> = missing.collect();
        if kind.is_built_in() {
            self.report
                .error(at.key(), "an adapter cannot be called `builtin`")
                .help("that name stands for Volery's own model loop, which `permissions` governs");
        } else if AgentKind::KNOWN.contains(&name) {
            if adapter.protocol.is_some() {
                self.report
                    .error(at.get("protocol").key(), format!("`{name}` has a protocol of its own"))
                    .help("remove `protocol`, or give this adapter another name");
            }
        } else if let Err(reason) = valid_name(name) {
            self.report
                .error(at.key(), format!("invalid adapter name {}", quote(name)))
                .help(reason);
        } else if !missing.is_empty() {
            let needs = missing.join("` and `");
            let message =
                format!("{} is not a known coding CLI, so it needs `{needs}`", quote(name));
            let advice = self.report.error(at.key(), message);
            match adapter.protocol {
                None => advice.suggest(name, AgentKind::KNOWN),
                Some(_) => advice.help("`command` is its program, and `args` holds the arguments"),
            }
        }
        if adapter.command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            self.report.error(at.get("command"), "`command` names no program");
        }
        for (name, value) in &adapter.env {
            self.variable(name, value, at.get("env").get(name));
        }
    }

    fn unused_bypass(&mut self) {
        let (submit, adapters) = (&self.spec.submit, &self.spec.adapters);
        let key = match (&submit.role, &submit.agent) {
            (Some(_), Some(_)) => "`submit.role` or `submit.agent`",
            (Some(_), None) => "`submit.role`",
            (None, Some(_)) => "`submit.agent`",
            (None, None) => return,
        };
        let bypassing = adapters.iter().find(|(_, it)| it.permissions == PermissionMode::Bypass);
        let Some((kind, _)) = bypassing else { return };
        self.report
            .notice(
                self.top.get("adapters").get(kind.as_str()).get("permissions"),
                format!("`permissions: bypass` does not apply to a task that falls back on {key}"),
            )
            .help("such a task still asks; to bypass, name your choice when you submit it");
    }

    /// Reports options that belong to a different CLI.
    pub(super) fn foreign_options(
        &mut self,
        kind: &AgentKind,
        options: &AdapterOptions,
        at: Cursor,
    ) {
        for (key, is_set, owner) in [
            ("approval_mode", options.approval_mode.is_some(), "gemini"),
            ("sandbox", options.sandbox.is_some(), "antigravity"),
        ] {
            if is_set && kind.as_str() != owner {
                self.report
                    .notice(at.get(key).key(), format!("`{key}` has an effect only on {owner}"));
            }
        }
    }

    fn unused_settings_of_coder(&mut self, agent: &AgentSpec, at: Cursor) {
        let is_ours = |pattern: &ToolPattern| {
            pattern.names_task_tool()
                || Tool::ALL
                    .into_iter()
                    .any(|tool| tool.is_for_coders() && pattern.matches(&tool.into()))
        };
        let has_default_tools = agent.tools.iter().map(ToolPattern::as_str).eq(MARKDOWN_TOOLS);
        let mut tools = at.get("tools").zip(&agent.tools).filter(|_| !has_default_tools);
        if let Some((pattern, at)) = tools.find(|(pattern, _)| !is_ours(pattern)) {
            let message = format!("{} has no effect on a coding CLI", at.show(pattern.as_str()));
            self.report.notice(at, message).help(
                "it brings its own tools, and of Volery's holds only `messages.send`, \
                 `coordination.wait_for_signal`, `completion.submit`, `plan.*`, `schedule.*` and \
                 `volery.*`",
            );
        }
        let is_confined = agent.coder().is_some_and(|it| self.spec.adapter(it).wants_sandbox());
        let tuning = [
            ("reasoning", agent.reasoning.is_some()),
            ("temperature", agent.temperature.is_some()),
            ("max_tokens", agent.max_tokens.is_some()),
            ("max_iterations", agent.max_iterations.is_some_and(|it| it != MARKDOWN_ITERATIONS)),
            ("summarize_at", agent.summarize_at != SummarizeAt::default()),
            ("skills", agent.skills.is_some()),
            ("mounts", !agent.mounts.is_empty() && !is_confined),
        ];
        let unused: Vec<_> = tuning.iter().filter(|(_, is_set)| *is_set).map(|it| it.0).collect();
        if let Some(first) = unused.first() {
            let message = format!("a coding CLI does not use `{}`", unused.join("`, `"));
            self.report.notice(at.get(first).key(), message).help("use the CLI's own settings");
        }
        if agent.adapter_options.mode == Some(LaunchMode::Interactive) {
            self.report
                .notice(
                    at.path("adapter_options.mode"),
                    "a member of an agent team always runs headless",
                )
                .help("`mode: interactive` applies only when this agent is a task's role");
        }
    }
}
