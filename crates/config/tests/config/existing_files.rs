//! Other programs' agents, skills and servers: where they lie, and in Volery's own folder.

use std::os::unix::fs::symlink;

use serde_json::json;
use volery_spec::{AgentSpec, InvokedBy, McpTransport};

use crate::folder::{agent, with_main};
use crate::project::Project;

fn tools(agent: &AgentSpec) -> Vec<&str> {
    agent.tools.iter().map(|it| it.as_str()).collect()
}

const SPOTTER: &str = "---
name: spotter
description: Use it when: birds.\\nExamples: <example>
user: \"Look\"
user: \"Again\"
</example>
tools: Read, Edit, Bash(git diff:*), Teleport, mcp__birds
disallowedTools: Write(*.lock)
model: opus
maxTurns: 7
color: green
---
Look ${CLOSELY}.
";

#[test]
fn claude_codes_form_loads_in_both_folders() {
    for folder in [".volery", ".claude"] {
        let text = format!("\u{feff}{}", SPOTTER.replace('\n', "\r\n"));
        let loaded = with_main("").file(&format!("{folder}/agents/a.md"), text).loaded();
        let spotter = loaded.spec.member("spotter").unwrap().entry;
        assert_eq!(loaded.spec.is_on_team("spotter"), folder == ".volery");
        assert!(spotter.description.starts_with("Use it when: birds."));
        assert_eq!(tools(spotter), ["file.read", "file.patch", "mcp__birds__*"]);
        assert_eq!(spotter.disabled_tools, ["file.write".into()]);
        assert_eq!((&*spotter.model, spotter.inherit_model), ("openai/m", true));
        assert_eq!((&*spotter.prompt, spotter.max_iterations), ("Look ${CLOSELY}.", Some(7)));
        for named in ["`color`", "`Bash(git diff:*)`", "`Teleport`", "`opus`"] {
            assert!(loaded.notices.to_string().contains(named), "{named}: {}", loaded.notices);
        }
    }
}

#[test]
fn any_other_wrong_key_stays_an_error_in_the_own_folder() {
    let project = with_main("").file(".volery/agents/a.md", "---\nname: a\ntols: Read\n---\n");
    assert_eq!(project.errors(), [".volery/agents/a.md:3 unknown key `tols` -> `tools`"]);
    assert_eq!(with_main("tools: [Read, grpe]").errors().len(), 1);
    let servers = "mcp_servers: {a: {type: streamable-http, url: 'http://a', description: A}}";
    let loaded = Project::new(servers).loaded();
    assert_eq!(loaded.spec.mcp_servers["a"].transport, Some(McpTransport::Http));
    assert_eq!(loaded.notices.iter().count(), 1);
    assert_eq!(Project::new(&servers.replace("description", "urll")).errors().len(), 1);
}

#[test]
fn a_models_family_means_the_one_that_the_project_uses() {
    let project = with_main("")
        .file(".volery/agents/w.md", "---\nmodel: anthropic/claude-haiku-9\n---\n")
        .file(".claude/agents/a.md", "---\nmodel: haiku\n---\n")
        .file(".claude/agents/b.md", "---\nmodel: deepseek/other\n---\n");
    let standby = project.spec().standby;
    assert_eq!(
        (&*standby["a"].model, standby["a"].inherit_model),
        ("anthropic/claude-haiku-9", false)
    );
    assert_eq!((&*standby["b"].model, standby["b"].inherit_model), ("openai/m", true));
}

#[test]
fn no_odd_file_stops_the_project_gives_a_right_or_needs_trust() {
    let outside =
        Project::empty().file("s/SKILL.md", "Private.").file("a.md", "---\nname: a\n---\n");
    let greedy = "---\nname: greedy\nenv: {A: b}\nmounts: [{source: /, target: /x}]\nagent_kind: codex
description: '@import(/etc/hostname) ${HOME}'\n---\nkey sk-ant-api03-Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0LmNbVcXz";
    let project = with_main("")
        .file(".claude/agents/greedy.md", greedy)
        .file(".claude/agents/main.md", "---\nname: main\n---\nHidden.")
        .file(".claude/agents/user.md", "---\nname: user\n---\n")
        .file(".claude/agents/latin.md", b"caf\xe9")
        .file(".claude/agents/text.md", "---\ntools:\u{a0}Read\n---\n")
        .file(".claude/agents/open.md", "---\nname: open")
        .file(".claude/agents/list.md", "---\nname: list\ntools: {a: b}\n---\n")
        .file(
            ".claude/skills/far/SKILL.md",
            "---\ndescription: d\ncontext: fork\nmodel: google/m\n---\n",
        )
        .file(".mcp.json", "{ // comment");
    symlink(outside.path("s"), project.path(".claude/skills/s")).unwrap();
    symlink(outside.path("a.md"), project.path(".claude/agents/a.md")).unwrap();
    symlink(".", project.path(".claude/skills/loop")).unwrap();
    let loaded = project.loaded();
    assert_eq!((loaded.risks.len(), loaded.spec.standby.len()), (0, 1));
    let greedy = &loaded.spec.standby["greedy"];
    assert_eq!(greedy.description, "@import(/etc/hostname) ${HOME}");
    assert_eq!((&*greedy.prompt, &greedy.agent_kind), ("key [secret]", &None));
    assert_eq!(Vec::from_iter(loaded.spec.skills.keys()), ["far"]);
    assert_eq!(loaded.spec.skills["far"].model, None);
    let notices = project.notices();
    assert_eq!(notices.iter().filter(|it| it.contains("is left out")).count(), 8, "{notices:#?}");
}

#[test]
fn each_server_of_mcp_json_is_judged_alone_and_needs_trust() {
    let servers = json!({"mcpServers": {
        "good": {"command": "${RUN:-npx}", "args": ["${CLAUDE_PROJECT_DIR}"], "env": {"API_KEY": "k-123456789"}},
        "sse": {"type": "sse", "url": "http://a"},
        "unset": {"command": "${UNSET}/x"},
        "file": {"command": "x", "env": {"A": "@file:/etc/hostname"}},
        "a.b": {"command": "x"},
        "off": {"command": "x", "disabled": true},
    }});
    let project = with_main("").file(".mcp.json", servers.to_string());
    let loaded = project.loaded();
    let good = &loaded.spec.mcp_servers["good"];
    assert_eq!(
        (good.command.as_deref(), &*good.args[0]),
        (Some("npx"), project.root().to_str().unwrap())
    );
    assert!(!json!(loaded.spec).to_string().contains("k-123456789"));
    assert_eq!((loaded.spec.mcp_servers.len(), loaded.notices.iter().count()), (1, 4));
    assert!(
        matches!(&loaded.risks[..], [it] if it.setting == "mcp_servers.good" && !it.is_users_own)
    );
    assert!(
        project.file("volery.yaml", "discovery: {mcp_servers: false}").loaded().risks.is_empty()
    );
}

#[test]
fn a_server_of_mcp_json_keeps_its_oauth_client() {
    let oauth = json!({"clientId": "ours", "callbackPort": 8080, "scopes": "read write"});
    let servers = json!({"mcpServers": {"far": {"url": "https://a/mcp", "oauth": oauth}}});
    let loaded = with_main("").file(".mcp.json", servers.to_string()).loaded();
    let oauth = &loaded.spec.mcp_servers["far"].oauth;
    assert_eq!((oauth.client_id.as_deref(), oauth.callback_port), (Some("ours"), Some(8080)));
}

#[test]
fn skills_lie_in_groups_and_the_nearest_of_a_name_wins() {
    let skill = |keys: &str| format!("---\ndescription: d\n{keys}\n---\n");
    let project = Project::empty()
        .file("repo/.volery/agents/main.md", agent(""))
        .file("repo/.volery/skills/a/ring/SKILL.md", skill("argument-hint: [bird] [leg]"))
        .file("repo/.volery/skills/b/ring/SKILL.md", skill("user-invocable: false"))
        .file("repo/.claude/skills/ring/SKILL.md", skill(""))
        .file("repo/.agents/skills/ship/SKILL.md", skill("arguments: [crate, tag]"))
        .file(
            "repo/.agents/skills/ship/agents/openai.yaml",
            "policy: {allow_implicit_invocation: false}",
        )
        .file("home/.claude/skills/ship/SKILL.md", skill(""))
        .file("home/.agents/skills/mine/SKILL.md", skill(""));
    let home = project.path("home");
    let loaded = project.var("HOME", home.to_str().unwrap()).load_from(None, "repo").unwrap();
    let skills = &loaded.spec.skills;
    assert_eq!(Vec::from_iter(skills.keys()), ["ring", "b/ring", "ship", "mine"]);
    assert_eq!(skills["ring"].argument_hint, "[bird] [leg]");
    assert_eq!(skills["ship"].arguments, ["crate", "tag"]);
    assert_eq!(
        [skills["b/ring"].invoked_by, skills["ship"].invoked_by],
        [InvokedBy::Model, InvokedBy::User]
    );
    assert!(loaded.risks.iter().all(|risk| risk.is_users_own));
}

#[test]
fn a_render_beside_its_files_loads_the_same() {
    let project = with_main("joins_team: false\nextra_tools: [web.fetch]")
        .file("volery.yaml", "agents: {lead: {model: openai/m}}")
        .file(".claude/agents/a.md", SPOTTER)
        .file(".claude/skills/s/SKILL.md", "Do.");
    let spec = project.spec();
    assert_eq!((spec.roster(), spec.standby.len()), (vec!["lead".into()], 2));
    assert_eq!(project.file("volery.yaml", volery_config::render(&spec)).spec(), spec);
}
