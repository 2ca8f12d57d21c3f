//! Adapters, and agents whose engine is a coding CLI.

use volery_spec::{Tool, Workspace};

use crate::project::Project;
use crate::render::assert_survives;

#[test]
fn a_cli_agent_needs_no_model_and_inherits_none() {
    let project = Project::with_models(
        "agents:
  a: {agent_kind: codex, tools: ['*']}
  b: {agent_kind: opencode, model: acme/unheard-of}
  own: {agent_kind: builtin, subagents: [c], tools: [task]}
tools: {toolpacks: [core, shell]}",
    )
    .file(".volery/agents/c.md", "---\nagent_kind: claude-code\n---\nBuild.");
    let spec = project.spec();
    let models: Vec<_> = spec.agents.values().map(|agent| &*agent.model).collect();
    assert_eq!(models, ["", "acme/unheard-of", "main", ""]);
    let (a, c) = (&spec.agents["a"], &spec.agents["c"]);
    let held: Vec<_> = Tool::ALL.into_iter().filter(|tool| spec.grants(a, *tool)).collect();
    assert_eq!(held, [Tool::Send, Tool::Wait, Tool::Submit]);
    assert!(!spec.anyone_holds(Tool::Shell) && spec.answers_with_text(c));
    assert_eq!((a.workspace, c.workspace), (Workspace::Private, Workspace::Project));
    assert_eq!(project.notices(), [""; 0]);
    assert_eq!(assert_survives(&spec, Project::empty()).notices(), [""; 0]);
}

#[test]
fn mistakes_are_named() {
    let project = Project::new(
        "agents:
  a: {agent_kind: claude}
  b: {agent_kind: codex, subagents: [a]}
  c: {agent_kind: builtin}
  d: {agent_kind: half}
adapters:
  claude_code: {permissions: prompt}
  builtin: {}
  codex: {protocol: acp}
  half: {protocol: acp}
  pi: {command: ' ', env: {1A: x}, permissions: yolo}",
    )
    .file(".volery/agents/e.md", "---\nagent_kind: builtin\n---\n");
    assert_eq!(
        project.errors(),
        [
            "2 unknown agent kind `claude` -> `claude-code`",
            "3 a coding CLI cannot have `subagents`",
            "4 the agent `c` has no model",
            "7 `claude_code` is not a known coding CLI, so it needs `protocol` and `command` -> `claude-code`",
            "8 an adapter cannot be called `builtin`",
            "9 `codex` has a protocol of its own",
            "10 `half` is not a known coding CLI, so it needs `command`",
            "11 `command` names no program",
            "11 invalid variable name `1A`",
            "11 unknown value `yolo` for `permissions`",
            ".volery/agents/e.md:1 the agent `e` has no model",
        ]
    );
}

#[test]
fn settings_with_no_effect_give_notices() {
    let project = Project::with_models(
        "agents:
  a:
    agent_kind: codex
    tools: [messages.send, shell.exec, file.*]
    temperature: 0
    max_tokens: 5
    adapter_options: {mode: interactive, sandbox: true}
  b: {adapter_options: {mode: batch}}
adapters: {codex: {permissions: bypass}, pi: {permissions: bypass}}
submit: {agent: codex}",
    );
    assert_eq!(
        project.notices(),
        [
            "4 `shell.exec` has no effect on a coding CLI",
            "5 a coding CLI does not use `temperature`, `max_tokens`",
            "7 a member of an agent team always runs headless",
            "7 `sandbox` has an effect only on antigravity",
            "8 `adapter_options` has no effect without a coding CLI in `agent_kind`",
            "9 `permissions: bypass` does not apply to a task that falls back on `submit.agent`",
        ]
    );
}

#[test]
fn an_adapters_secrets_stay_references_and_its_path_starts_at_the_root() {
    let project = Project::new(
        "adapters:
  own: {protocol: command, command: ./bin/own, env: {A: '${A}', OWN_TOKEN: hush}}
submit: {agent: own}",
    )
    .var("A", "hush");
    let spec = project.spec();
    let own = &spec.adapters["own"];
    assert_eq!(own.command.as_deref(), project.path("bin/own").to_str());
    assert_eq!(own.env["A"].as_str(), "${A}");
    assert!(!volery_config::render(&spec).contains("hush"));
    assert_survives(&spec, Project::empty());
}
