//! Scripts in real containers, which call the API at `backend.controller_url`.

use std::fs;
use std::net::TcpStream;

use reqwest::Method;
use serde_json::json;
use volery_testkit::Image;

use crate::harness::*;
use crate::served::{body, free_port};

const TEAM: &str = "
communication: { restrict_non_coordinator_to_coordinator: true }
permissions: { allow: [shell.exec], ask: [file.write] }
agents:
  pm: { tools: [file.write] }
  worker: { tools: [shell.exec, file.write, messages.send, completion.submit] }
  other: { tools: [file.read] }
";

/// Prints the answer to a POST, or its status if that is an error.
fn post(path: &str, body: serde_json::Value) -> (&'static str, serde_json::Value) {
    let header = r#"--header "Authorization: Bearer $VOLERY_API_TOKEN""#;
    shell(&format!("wget -Y off -qO- {header} --post-data '{body}' $VOLERY_API_URL/{path} 2>&1"))
}

#[test]
fn a_script_acts_as_its_agent_on_the_bridge_alone_and_only_during_its_activation() {
    let Some(image) = Image::busybox() else { return };
    let port = free_port();
    let url = format!("http://host.docker.internal:{port}");
    let backend = format!("backend: {{ image: '{}', controller_url: '{url}' }}", image.0);
    let mut project = Project::new(&format!("{TEAM}{backend}"));
    project.env.push(("http_proxy", "http://proxy.test:1".into()));
    project.env.push(("no_proxy", "127.0.0.1".into()));
    let mut served = project.serve();
    served.process.stderr.wait_for(&format!("containers that call {url}/ reach this server at "));
    served.process.stderr.wait_for("\n");
    let told = served.process.stderr.so_far();
    let bridge = told.split("this server at ").nth(1).unwrap().lines().next().unwrap();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err(), "it listens beyond {bridge}");

    project.exits(0, &["start"]);
    project.exits(0, &["send", "worker", "Go."]);
    project.server.next_from("worker").calls([
        shell("echo $no_proxy; printf %s $VOLERY_API_TOKEN > token"),
        post("messages", json!({"recipient": "pm", "body": "From a script."})),
        post("messages", json!({"recipient": "other", "body": "Against the policy."})),
        post("agent/tools/completion_submit", json!({"report": "Done."})),
        post("agent/tools/plan_status", json!({})),
    ]);
    let worker = project.server.next_from("worker");
    let expected = ["127.0.0.1,host.docker.internal", "message_id", "403", "403", "403"];
    assert_eq!(worker.new_messages().len(), expected.len());
    worker.new_messages().iter().zip(expected).for_each(|(said, part)| has(said, part));
    let pm = project.server.next_from("pm");
    has(pm.last(), "from=\"worker\"");
    has(pm.last(), "From a script.");
    let mut stream = crate::serve_stream::Stream::of(&served);
    pm.call("file_write", json!({"path": "a", "content": "b"}));
    stream.until("approval.requested");
    let approval = project.column(&["approvals"], "id").remove(0);
    let allow = format!("team/approvals/{}/allow", approval.as_str().unwrap());

    let token = fs::read_to_string(project.workspace("worker").join("token")).unwrap();
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    project.exits(0, &["init", "volery.yaml", "-p", "second"]);
    served.await_project("second");
    for site in [format!("http://{bridge}"), served.url.clone()] {
        let ask = |method, path: &str| {
            client.request(method, format!("{site}/api/projects/{path}")).bearer_auth(&token)
        };
        let own = body(ask(Method::GET, "team/agent"), 200);
        has(&own, "messages_send");
        lacks(&own, "completion_submit");
        for path in [&allow, "team/approve", "team/stop", "team/tasks"] {
            body(ask(Method::POST, path), 403);
        }
        for path in ["team", "team/messages", "team/stream", "team/config/resolved"] {
            body(ask(Method::GET, path), 403);
        }
        body(ask(Method::GET, "second/agent"), 401);
        body(ask(Method::POST, "team/messages").body("[1]"), 400);
    }
    assert_eq!(project.column(&["approvals", "-p", "team"], "id"), [approval]);
    let own = |token: &str| {
        client.get(format!("http://{bridge}/api/projects/team/agent")).bearer_auth(token)
    };
    body(own(&served.token), 401);
    body(own(&token.replacen("worker", "pm", 1)), 401);
    body(client.get(format!("http://{bridge}/api/projects")).bearer_auth(&served.token), 401);

    worker.say("Done.");
    stream.until("activation.completed");
    body(own(&token), 401);
}

#[test]
fn a_task_that_another_process_hosts_reports_through_the_main_listener() {
    let Some(image) = Image::busybox() else { return };
    let port = free_port();
    let project = Project::new(&format!(
        "permissions: {{ allow: [shell.exec] }}
backend: {{ image: '{}', controller_url: 'http://127.0.0.1:{port}', docker: {{ network: host }} }}",
        image.0
    ));
    let submit = ["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"];
    let wait = project.spawn(&submit);
    let first = project.server.next();
    let mut served = project.serve_with(&["--port", &port.to_string()]);
    served.process.stderr.wait_for("reach this server");
    first.calls([
        post("agent/tools/submit_task", json!({"objective": "More."})),
        post("agent/tools/report_task_event", json!({"type": "progress", "message": "Halfway."})),
    ]);
    let second = project.server.next();
    has(second.new_messages()[0], "403");
    has(second.new_messages()[1], "event_id");
    second.complete("Three.");
    assert_eq!(wait.exits(0).stdout, "Three.\n");
    has(&project.exits(0, &["events"]).stdout, "Halfway.");
}
