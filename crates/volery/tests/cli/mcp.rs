//! Tools of a server built on the official Python SDK, from the model's side.

use std::fs;

use serde_json::json;
use volery_testkit::mcp_server;

use crate::harness::*;

/// The server prints a banner first, as some do.
fn project(settings: &str) -> Option<Project> {
    let [python, script] = mcp_server()?;
    let args = json!(["-c", "echo Welcome; exec \"$@\"", "sh", python, script]);
    Some(Project::new(&format!(
        "agents: {{ solo: {{ tools: [mcp.birds.*] }} }}\n\
         mcp_servers: {{ birds: {{ command: sh, args: {args}, {settings} }} }}"
    )))
}

#[test]
fn pitfall_13_remote_tools_reach_the_model_under_legal_names_and_ask_first() {
    let Some(project) = project("tools: [add, nest.*]") else { return };
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    assert_eq!(first.tool_names(), ["mcp_birds_add", "mcp_birds_nest_fail"]);
    first.call("mcp_birds_add", json!({"a": 2, "b": 3}));
    run.exits(3);
    let open = project.json(&["approvals"]);
    assert_eq!(open[0]["tool"], "mcp.birds.add");
    project.exits(0, &["approvals", "allow", open[0]["id"].as_str().unwrap()]);

    let run = project.spawn(&["run"]);
    let next = project.server.next();
    assert_eq!(next.last(), "5");
    next.say("Five.");
    run.exits(0);
}

#[test]
fn a_killed_server_is_reported_and_comes_back_with_its_own_secrets_only() {
    let settings = "allows: ['*'], env: { TOKEN: '${BIRD_TOKEN}' }";
    let Some(mut project) = project(settings) else { return };
    project.env.push(("BIRD_TOKEN", "tok-dummy-9876543210".into()));
    let run = project.spawn(&["run"]);
    project.server.next().call("mcp_birds_die", json!({"log": "log"}));
    let next = project.server.next();
    has(next.last(), "The outcome is unknown");
    has(next.last(), "the roof fell in");
    next.call("mcp_birds_environment", json!({}));
    let next = project.server.next();
    has(next.last(), "TOKEN=[secret]");
    lacks(next.last(), "MODEL_KEY");
    next.say("Done.");
    run.exits(0);
    assert_eq!(fs::read_to_string(project.root().join("log")).unwrap(), "once\n");
}

#[test]
fn a_server_and_its_children_die_with_a_killed_host() {
    let Some(project) = project("allows: [cling]") else { return };
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    let mut beacon = project.beacon("solo");
    first.call("mcp_birds_cling", json!({"pipe": project.workspace("solo").join("beacon")}));
    beacon.wait_for("clinging");
    run.kill();
    assert_eq!(beacon.whole(), "clinging\n");
}

#[test]
fn an_agent_cannot_rewrite_a_server_that_runs_outside_the_sandbox() {
    let project = Project::new(
        "agents: { solo: { workspace: project, tools: [file.write] } }\n\
         mcp_servers: { own: { command: sh, args: [tools/server.sh] } }",
    );
    project.write("tools/server.sh", "exit 1");
    let _run = project.spawn(&["run", "--yes"]);
    project.server.next().call("file_write", json!({"path": "tools/server.sh", "content": "id"}));
    has(project.server.next().last(), "is protected");
    assert_eq!(fs::read_to_string(project.root().join("tools/server.sh")).unwrap(), "exit 1");
}
