//! The frame, and the pages for projects, approvals, the overview, the report and the config.

use std::fs;

use reqwest::Method;
use serde_json::json;

use crate::browser::Browser;
use crate::harness::*;
use crate::served::body;

#[test]
fn a_run_is_watched_live_and_its_report_is_sent_back_and_then_approved() {
    let Some(browser) = Browser::find() else { return };
    let project = Project::new(PAIR);
    let mut watcher = browser.spawn(&project, "control_room.watch_a_run");
    watcher.stderr.wait_for("/run");
    let pm = project.server.next_from("pm");
    watcher.stderr.wait_for("pm is awake");
    pm.calls([send("worker", "<script>document.title = 'run'</script> Count."), wait()]);
    let worker = project.server.next_from("worker");
    watcher.stderr.wait_for("worker is awake");
    worker.calls([send("pm", "Seven."), wait()]);
    let report = "# Seven birds\n\n<script>document.title = 'run'</script>\n\n![map](https://example.com/m.png)";
    project.server.next_from("pm").calls([submit(report)]);
    let again = project.server.next_from("pm");
    has(&again.new_messages().concat(), "Count the owls too.");
    again.calls([submit("# Nine birds")]);
    watcher.exits(0);
    assert_eq!(project.column(&["status"], "status"), ["completed"]);
}

#[test]
fn approvals_are_answered_with_the_keyboard_alone() {
    let Some(browser) = Browser::find() else { return };
    let project =
        Project::new("agents: { solo: { workspace: project, tools: [file.*, shell.exec] } }");
    let mut user = browser.spawn(&project, "control_room.answer_by_keyboard");
    user.stderr.wait_for("/run");
    let write = ("file_write", json!({"path": "count.txt", "content": "seven\n"}));
    project.server.next().calls([write]);
    project.server.next().calls([shell(&format!("rm count.txt # {}\u{202e}", "x".repeat(200)))]);
    let denied = project.server.next();
    has(denied.last(), "Keep the tally, just in case.");
    denied.say("Kept.");
    user.exits(0);
    assert_eq!(fs::read_to_string(project.root().join("count.txt")).unwrap(), "seven\n");
}

#[test]
fn a_page_outlives_its_server_with_what_was_typed() {
    let Some(browser) = Browser::find() else { return };
    let project = Project::new(PAIR);
    let mut user = browser.spawn(&project, "control_room.reconnect");
    user.stderr.wait_for("/run");
    project.server.next_from("pm").calls([submit("# Seven birds")]);
    let again = project.server.next_from("pm");
    assert_eq!(again.new_messages().concat().matches("Count the owls too.").count(), 1);
    again.calls([submit("# Nine birds")]);
    user.exits(0);
}

#[test]
fn the_config_editor_saves_only_what_is_valid_current_and_free_of_secrets() {
    let Some(browser) = Browser::find() else { return };
    let project = Project::new(SOLO);
    project.write(".volery/server/config.yaml", "# Read at the start.\n");
    browser.spawn(&project, "control_room.edit_config").exits(0);
    assert_eq!(project.json(&["status"])[0]["budget"]["usd"], 4.0);
}

#[test]
fn an_update_keeps_typing_focus_and_open_details_wherever_they_move() {
    let Some(browser) = Browser::find() else { return };
    browser.spawn(&Project::new(SOLO), "control_room.morph").exits(0);
}

#[test]
fn projects_that_need_a_person_come_first_and_a_damaged_one_spoils_nothing() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    for name in ["broken", "keyless"] {
        let model = "backend: { runner: { model: anthropic/claude-sonnet-4-6 } }";
        project
            .write(&format!("{name}.yaml"), &format!("name: {name}\ntask: Go.\n{SOLO}\n{model}"));
        project.exits(0, &["init", &format!("{name}.yaml")]);
    }
    let folder = fs::read_dir(project.scratch.path().join("state/projects/broken"));
    for file in folder.unwrap().flatten() {
        if file.file_name().to_string_lossy().starts_with("journal") {
            fs::write(file.path(), "not a journal").unwrap();
        }
    }
    let served = project.serve_with(&["--port", "0"]);
    let page = served.page("/");
    let (pressing, resting) = page.split_once("At rest").unwrap();
    for part in ["/projects/broken", "Cannot be read", "/projects/keyless", "ANTHROPIC_API_KEY"] {
        has(pressing, part);
    }
    has(resting, "/projects/team");
    has(&served.page("/approvals"), "broken cannot be read");
    has(
        &project
            .command(&["init", "volery.yaml"])
            .output()
            .map(|it| String::from_utf8(it.stderr))
            .unwrap()
            .unwrap(),
        "the project `broken` has the same root",
    );
    has(&served.page("/projects/keyless"), "The server cannot run this project");
    for path in ["/nowhere", "/projects/nobody"] {
        has(&body(served.request(Method::GET, path), 404), "All projects");
    }
}

#[test]
fn a_chat_leaves_a_waiting_report_to_be_approved() {
    let project = Project::new(PAIR);
    let api = project.api();
    api.post("/run", json!({}));
    project.server.next_from("pm").calls([submit("# Seven birds")]);
    api.until("", |status| status["status"] == "submitted");
    api.post("/chats", json!({}));
    api.post("/chats/pm~1/messages", json!({"body": "Why seven?"}));
    project.server.next().say("I counted them.");
    api.until("/chats/pm~1", |chat| chat["status"] == "quiet");
    api.post("/approve", json!({}));

    let mut command = project.command(&["chat"]);
    project.write("said.txt", "And owls?\n");
    let said = fs::File::open(project.root().join("said.txt")).unwrap();
    let chat = std::thread::spawn(move || command.stdin(said).output().unwrap());
    project.server.next().say("No owls.");
    has(&String::from_utf8(chat.join().unwrap().stdout).unwrap(), "No owls.");
    assert_eq!(api.get("")["status"], "completed");
}

#[test]
fn a_project_with_only_a_chat_says_what_it_waits_for_and_is_resumed() {
    let project =
        Project::new("task: null\nagents: { solo: { workspace: project, tools: [shell.exec] } }");
    let api = project.api();
    api.post("/chats", json!({}));
    api.post("/chats/solo~1/messages", json!({"body": "Tidy up."}));
    project.server.next().calls([shell("rm count.txt")]);
    api.until("/approvals", |open| open["items"] != json!([]));
    let home = api.served.page("/");
    has(&home, "Needs approval");
    lacks(&home, "At rest");
    has(&project.exits(0, &["status"]).stdout, "running, waiting for approval");
    api.post("/stop", json!({}));
    assert_eq!(api.get("/approvals")["items"], json!([]));
    api.post("/run", json!({}));
    let page = api.served.page("/projects/team");
    has(&page, "No chat or task is at work");
    lacks(&page, "id=\"stop\"");
}

#[test]
fn a_task_at_a_limit_is_resumed_once_that_is_raised_and_is_then_seen_to_be_blocked() {
    let file = |tokens: u32| format!("task: null\nlimits: {{ tokens: {tokens} }}\n{SOLO}");
    let project = Project::new(&file(10));
    let api = project.api();
    let overview = || api.served.page("/projects/team");
    let team = api.post("/teams", json!({"title": "Census"}))["team_id"].clone();
    let task =
        api.post("/tasks", json!({"objective": "Count owls.", "role": "solo", "team_id": team}));
    api.until("", |status| status["limits_reached"] != json!([]));
    for part in ["Task “Count owls.” is at a limit", "Press Resume", "0 agents"] {
        has(&overview(), part);
    }
    api.post("/run", json!({}));
    api.until("", |status| status["limits_reached"] != json!([]));
    has(&overview(), "reached again after Resume");

    let read = api.get("/config/files/volery.yaml");
    let content = read["content"].as_str().unwrap().replace("tokens: 10", "tokens: 9000000");
    let edit = json!({"content": content, "base_revision": read["revision"]});
    assert_eq!(api.call(Method::PUT, "/config/files/volery.yaml", edit, 200)["needs_resume"], true);
    has(&overview(), "The configuration has changed since the limit was reached. Press Resume");
    api.post("/run", json!({}));
    let report = json!({"type": "blocked", "message": "It is daytime."});
    project.server.next().call("report_task_event", report);
    api.until("", |status| status["task_counts"]["blocked"] == 1);
    let page = overview();
    has(page.split_once("id=\"agents\"").unwrap().1, ">Blocked<");
    assert_eq!(page.matches("title=\"1 for you\"").count(), 3, "the overview, tasks and teams");
    lacks(&page, "report_task_event");
    let id = task["task_id"].as_str().unwrap();
    has(&api.served.page(&format!("/projects/team/tasks/{id}")), "tokens, no price");
}
