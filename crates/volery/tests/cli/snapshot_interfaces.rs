//! Snapshots of what other programs build on: the MCP tool lists and the OpenAPI document.

use serde_json::{Value, json};

use crate::delegating::{Gate, SH, fed, finish, read, script, with_engine};
use crate::harness::*;
use crate::mcp_server::{handshake, reply, request};
use crate::snapshot::{assert_snapshot, json_text};

const LIST_TOOLS: &str = "volery mcp < calls > replies; echo Done";

fn list_tools() -> String {
    handshake() + &request(1, "tools/list", json!({}))
}

fn instructions_and_tools(replies: &str) -> String {
    let instructions = &reply(replies, 0)["instructions"];
    format!("instructions: {instructions}\n{}", json_text(&reply(replies, 1)))
}

#[test]
fn the_mcp_tools_of_a_users_client() {
    let project = Project::new("");
    let replies = fed(&project, &["mcp"], list_tools().into()).exits(0).stdout;
    assert_snapshot("mcp_user", &project, &instructions_and_tools(&replies));
}

#[test]
fn the_mcp_tools_of_a_cli_in_a_task_team() {
    let project = with_engine(SH);
    project.write("calls", &list_tools());
    let team = project.exits(0, &["team", "create", "Census"]).stdout;
    finish(&project, LIST_TOOLS, &["--team", team.trim()]);
    assert_snapshot("mcp_task", &project, &instructions_and_tools(&read(&project, "replies")));
}

#[test]
fn the_mcp_tools_of_a_cli_in_an_agent_team() {
    let project = with_engine(&format!(
        "{SH}
tools: {{ toolpacks: [core, shell, web, plan, scheduler] }}
agents: {{ pm: {{ agent_kind: sh, workspace: project, tools: ['*'] }} }}"
    ));
    project.write("calls", &list_tools());
    let mut gate = Gate::new(&project, "listed");
    let list_then_wait = script(&format!("{LIST_TOOLS}; {}", gate.wait));
    let _run = project.spawn(&["run", "-m", &format!("Go.\n{list_then_wait}")]);
    gate.reached();
    assert_snapshot("mcp_member", &project, &instructions_and_tools(&read(&project, "replies")));
}

#[test]
fn the_openapi_document() {
    let project = Project::new(SOLO);
    let mut document: Value =
        serde_json::from_str(&project.serve().page("/api/openapi.json")).unwrap();
    document["info"]["version"] = "[version]".into();
    assert_snapshot("openapi", &project, &json_text(&document));
}
