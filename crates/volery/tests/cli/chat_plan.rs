//! Plan mode: whatever the rules allow and the model tries, nothing changes until the user accepts.

use std::io::Write;

use serde_json::json;
use volery_testkit::coders::Cli::{self, Claude, Codex};
use volery_testkit::{mcp_server, program};

use crate::chat::assistant;
use crate::coders::for_both;
use crate::delegating::fed;
use crate::harness::*;
use crate::tmux::Tmux;

const ALLOW_ALL: &str = "task: null\npermissions: { allow: ['*'] }";
const REFUSED: &str = "the chat is in plan mode";

for_both!(a_coding_cli_can_read_and_cannot_write);

fn write(path: &str) -> (&'static str, serde_json::Value) {
    ("file_write", json!({"path": path, "content": "wren\n"}))
}

#[test]
fn a_plan_is_refined_and_then_accepted() {
    let project = assistant();
    project.configure(ALLOW_ALL);
    project.write("birds.txt", "heron\n");
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.press("BTab");
    tmux.shows("plan>");
    tmux.type_line("Add a wren.");
    let first = project.server.next();
    has(first.last(), "The chat is in plan mode");
    let opening = (first.system().to_owned(), first.body["tools"].clone());
    first.calls([("file_read", json!({"path": "birds.txt"})), write("a"), shell("touch b")]);
    let request = project.server.next();
    let results = request.texts("tool");
    has(results[0], "heron");
    results[1..].iter().for_each(|result| has(result, REFUSED));
    request.say("I will write a.");
    tmux.shows("Accept the plan?");
    tmux.type_line("yes, but call it c");
    project.server.next().calls([write("c")]);
    project.server.next().say("I will write c.");
    tmux.until(|screen| screen.contains("I will write c.") && screen.ends_with("what to change:"));
    assert_eq!(["a", "b", "c"].map(|name| project.file(name)), [None, None, None]);

    tmux.type_line("y");
    let request = project.server.next();
    has(request.last(), "Plan mode is over");
    assert_eq!((request.system().to_owned(), request.body["tools"].clone()), opening);
    request.calls([write("c")]);
    project.server.next().say("Written.");
    has(&tmux.ready(), "Written.");
    assert_eq!(project.file("c").unwrap(), "wren\n");
}

#[test]
fn it_binds_sub_agents_and_outlasts_a_kill() {
    let project = assistant();
    project.configure(ALLOW_ALL);
    let chat = fed(&project, &["chat", "--yes"], "/plan Look.\n".into());
    project.server.next().call("task", json!({"subagent_type": "scout", "description": "Write."}));
    let lost = project.server.next_from("scout");
    chat.kill();
    drop(lost);

    let (input, mut keyboard) = std::io::pipe().unwrap();
    let chat = Process::spawn(project.command(&["chat", "--continue", "--yes"]).stdin(input));
    for agent in ["scout", "main"] {
        project.server.next_from(agent).calls([write("a"), shell("touch b")]);
        let request = project.server.next_from(agent);
        assert_eq!(request.new_messages().iter().filter(|it| it.contains(REFUSED)).count(), 2);
        request.say("I could not.");
    }
    assert_eq!((project.file("a"), project.file("b")), (None, None));
    writeln!(keyboard, "/accept").unwrap();
    drop(keyboard);
    project.server.next().calls([write("a")]);
    project.server.next().say("Written.");
    chat.exits(0);
    assert!(project.file("a").is_some());
}

#[test]
fn mcp_tools_tasks_and_other_agents_are_no_way_round_it() {
    let Some([python, script]) = mcp_server() else { return };
    let project = Project::new(&format!(
        "task: null
agents:
  pm: {{ tools: [mcp.birds.*, messages.send, volery.submit_task] }}
  worker: {{ tools: [shell.exec] }}
mcp_servers: {{ birds: {{ command: {python}, args: [{script}], tools: [add], allows: ['*'] }} }}"
    ));
    let chat = fed(&project, &["chat"], "/plan Count.\n".into());
    project.server.next().calls([
        ("mcp_birds_add", json!({"a": 2, "b": 3})),
        ("submit_task", json!({"objective": "Write."})),
        send("worker", "Write."),
    ]);
    let request = project.server.next();
    assert_eq!(request.texts("tool").iter().filter(|it| it.contains(REFUSED)).count(), 3);
    request.say("A plan.");
    chat.exits(0);
}

fn a_coding_cli_can_read_and_cannot_write(cli: Cli) {
    let kind = cli.kind();
    let yaml = format!("{ALLOW_ALL}\nadapters: {{ {kind}: {{ permissions: bypass }} }}");
    let Some(project) = program("bwrap").and_then(|_| Project::with_clis(&yaml)) else { return };
    project.write(".volery/agents/main.md", &format!("---\nagent_kind: {kind}\n---\nHelp."));
    project.write("birds.txt", "heron\n");
    project.commit_all();
    let chat = fed(&project, &["chat"], "/plan Look.\n/accept\n".into());
    let (request, made) = (project.server.next_of(cli), project.root().join("made"));
    match cli {
        Claude => request.call("Read", json!({"file_path": project.root().join("birds.txt")})),
        Codex => request.shell("cat birds.txt"),
    }
    let request = project.server.next_of(cli);
    has(&request.new_messages(), "heron");
    request.shell("touch made");
    project.server.next_of(cli).write(&made, "wren\n");
    let request = project.server.next_of(cli);
    assert!(!made.exists());
    request.say("I will make it.");

    project.server.next_about(cli, "I accept the plan").shell("touch made");
    project.server.next_of(cli).say("Made.");
    chat.exits(0);
    assert!(made.exists());
}

#[test]
fn a_cli_that_never_asks_has_a_read_only_workspace_and_needs_its_sandbox() {
    let adapter = |more: &str| {
        let run = "command: sh, args: [-c, 'cat >/dev/null; touch made 2>&1 || echo could not']";
        format!("task: null\nadapters: {{ plain: {{ protocol: command, {run}{more} }} }}")
    };
    let project = Project::new(&adapter(""));
    project.write(".volery/agents/main.md", "---\nagent_kind: plain\n---\nHelp.");
    let plan = || fed(&project, &["chat"], "/plan Look.\n".into());
    has(&plan().exits(0).stdout, "could not");
    project.configure(&adapter(", sandbox: false"));
    has(&plan().exits(1).stderr, "cannot work in plan mode");
    assert_eq!(project.file("made"), None);
}
