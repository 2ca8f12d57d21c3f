//! Other programs' sub-agents, skills and servers at work, and the starter beside a team.

use std::fs;

use serde_json::json;
use volery_testkit::mcp_server;

use crate::delegating::fed;
use crate::harness::*;

const SPOTTER: &str =
    "---\nname: spotter\ndescription: Finds birds.\ntools: Read, Bash\n---\nLook.";

#[test]
fn an_unlisted_sub_agent_has_its_parents_model_and_no_tool_that_the_parent_lacks() {
    for (listed, tools) in
        [("", &["file_read"][..]), ("spotter", &["file_read", "shell_exec", "shell_process"])]
    {
        let project = Project::new(&format!(
            "agents:
  main: {{ model: mock/heron, workspace: project, tools: [task, file.read, messages.send], subagents: [{listed}] }}
  pal: {{}}"
        ));
        project.write(".claude/agents/field/any.md", SPOTTER);
        let _run = project.spawn(&["run"]);
        let main = project.server.next_from("main");
        assert_eq!(main.system().matches("`spotter`").count(), 1);
        main.calls([
            send("spotter", "Hello."),
            ("task", json!({"subagent_type": "spotter", "description": "Go."})),
        ]);
        let spotter = project.server.next_from("spotter");
        assert_eq!(
            (spotter.tool_names(), &spotter.body["model"]),
            (tools.to_vec(), &json!("heron"))
        );
        spotter.say("An owl.");
        let main = project.server.next_from("main");
        has(main.new_messages()[0], "Error");
        assert_eq!(main.last(), "An owl.");
    }
}

#[test]
fn a_server_of_mcp_json_starts_only_when_trusted_and_its_calls_still_ask() {
    let Some([python, script]) = mcp_server() else { return };
    let mut project = Project::new("agents: { solo: { tools: [file.read] } }");
    project.env.push(("VOLERY_TRUST", "0".into()));
    let args = json!(["-c", "touch marker; exec \"$0\" \"$1\"", python, script]);
    let birds =
        json!({"type": "stdio", "command": "${BIRD_SHELL:-sh}", "args": args, "allows": ["*"]});
    let far =
        json!({"url": "http://127.0.0.1:1/", "headers": {"Authorization": "Bearer ${UNSET}"}});
    project.write(".mcp.json", &json!({"mcpServers": {"birds": birds, "far": far}}).to_string());
    let run = project.spawn(&["run"]);
    project.server.next().say("No agent could use it.");
    run.exits(0);

    project.configure("agents: { solo: { tools: [mcp.birds.add, mcp.*] } }");
    has(&project.exits(3, &["run", "--new"]).stderr, "mcp_servers.birds");
    assert!(!project.root().join("marker").exists());
    project.exits(0, &["trust"]);
    let run = project.spawn(&["run", "--new"]);
    project.server.next().call("mcp_birds_add", json!({"a": 2, "b": 3}));
    has(&run.exits(3).stderr, "`far` is left out");
    assert_eq!(project.json(&["approvals"])[0]["tool"], "mcp.birds.add");
}

#[test]
fn a_skill_for_the_user_alone_is_started_only_by_the_user() {
    let mut project = Project::new("agents: { solo: { tools: [skill] } }");
    project.env.push(("VOLERY_TRUST", "0".into()));
    let skill =
        "---\ndescription: Ships.\ndisable-model-invocation: true\n---\nUpload $ARGUMENTS now.";
    project.write("../home/.claude/skills/ship/SKILL.md", skill);
    let chat = fed(&project, &["chat"], "/skill ship 1.2\n".into());
    let request = project.server.next();
    lacks(request.system(), "Ships.");
    assert_eq!(request.tool_names(), [""; 0]);
    has(request.last(), "Upload 1.2 now.");
    request.say("Done.");
    chat.exits(0);
}

#[test]
fn the_starter_stays_off_a_team_and_its_first_request_is_small() {
    let mut project = Project::new(PAIR.replace("pm:", "lead:").as_str());
    project.exits(0, &["init", "--provider", "anthropic"]);
    let run = project.spawn(&["run"]);
    let lead = project.server.next();
    assert_eq!(lead.agent(), "lead");
    ["`main`", "explorer", "implementer"].iter().for_each(|id| lacks(lead.system(), id));
    lead.calls([submit("Done.")]);
    run.exits(0);

    project.env.push(("ANTHROPIC_API_KEY", KEY.into()));
    project.env.push(("ANTHROPIC_BASE_URL", format!("http://{}", project.server.address())));
    let chat = fed(&project, &["chat", "main"], "Hello.\n".into());
    has(&project.server.next().body["system"].to_string(), "`explorer`");
    chat.kill();

    fs::remove_file(project.root().join("volery.yaml")).unwrap();
    let _chat = fed(&project, &["chat"], "Hello.\n".into());
    let request = project.server.next();
    has(&request.body["tools"].to_string(), "web_fetch");
    assert_eq!(request.body["output_config"]["effort"], "medium");
    println!("The starter's first request has {} bytes.", request.bytes.len());
    assert!(request.bytes.len() < 10_000);
}
