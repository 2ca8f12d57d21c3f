//! MCP servers with `sandbox: true`.

use std::fs;
use std::process::Command;

use serde_json::json;
use volery_testkit::{Image, program};

use crate::docker_network::FileServer;
use crate::harness::*;

/// Its one tool runs `probe.sh`. It needs only a shell, so it runs in any image.
const SERVER: &str = r#"#!/bin/sh
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"birds","version":"1"}}';;
    *tools/list*) result='{"tools":[{"name":"probe","inputSchema":{"type":"object"}}]}';;
    *tools/call*) result='{"content":[{"type":"text","text":"'$(sh probe.sh 2>/dev/null </dev/null | tr -c ' -!#-[^-~' ';')'"}]}';;
    *) continue;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
"#;

fn configure(project: &Project, command: &str, backend: &str) {
    project.configure(&format!(
        "agents: {{ solo: {{ tools: [mcp.birds.*, ls] }} }}
permissions: {{ deny: [{{ path: private.txt }}] }}
backend: {{ {backend} }}
mcp_servers:
  birds: {{ {command}, sandbox: true, allows: [probe] }}"
    ));
}

fn probe(project: &Project) -> String {
    let run = project.spawn(&["run", "-m", "Go."]);
    project.server.next().call("mcp_birds_probe", json!({}));
    let next = project.server.next();
    let found = next.last().to_owned();
    next.say("Done.");
    run.exits(0);
    found
}

fn is_confined_by(backend: &str) {
    let mut project = Project::new("");
    project.env.push(("BIRD_TOKEN", "tok-dummy-9876543210".into()));
    project.write("server.sh", SERVER);
    project.write("site/birds", "wrens");
    project.write("private.txt", "REACHED");
    project.write("../home/diary", "REACHED");
    let site = project.root().join("site");
    let (listed, other) = (FileServer::of(&site), FileServer::of(&site));
    configure(
        &project,
        "command: sh, args: [server.sh], env: { TOKEN: '${BIRD_TOKEN}' }",
        &format!("{backend}, network: {{ download: ['127.0.0.1:{}'] }}", listed.port),
    );
    project.write(
        "probe.sh",
        &format!(
            "echo once >> ~/count; cat ~/count site/birds private.txt {}/home/diary; echo
             head -c 6 {}; (: > made) && echo REACHED
             for port in {} {}; do busybox wget -qO- http://127.0.0.1:$port/birds; echo; done; env",
            project.scratch.path().display(),
            project.state("journal.sqlite").display(),
            listed.port,
            other.port
        ),
    );
    let found = probe(&project);
    assert!(found.starts_with("once;wrens;wrens;;"), "{found}");
    has(&found, "TOKEN=[secret]");
    for part in ["REACHED", "MODEL_KEY", "BIRD_TOKEN", "XDG_RUNTIME_DIR"] {
        lacks(&found, part);
    }
    assert!(probe(&project).starts_with("once;once;wrens"));
    assert_eq!(other.requests(), [""; 0]);
}

#[test]
fn under_bubblewrap_a_server_reads_the_project_keeps_its_home_and_reaches_listed_hosts() {
    if program("bwrap").and(program("busybox")).is_some() {
        is_confined_by("sandbox: bubblewrap");
    }
}

#[test]
fn in_a_container_too() {
    let Some(image) = Image::busybox() else { return };
    is_confined_by(&format!("image: '{}'", image.0));
    image.wait_until_unused();
}

#[test]
fn with_no_sandbox_it_does_not_start() {
    let project = Project::new("");
    configure(&project, "command: touch, args: [started]", "kind: host");
    let run = project.spawn(&["run"]);
    project.server.next().say("Done.");
    has(&run.exits(0).stderr, "`birds` is down: it has `sandbox: true`, and no sandbox is in use");
    assert!(!project.root().join("started").exists());
}

#[test]
fn it_needs_trust_and_again_once_it_leaves_the_sandbox() {
    let mut project = Project::new("");
    project.env.push(("VOLERY_TRUST", "0".into()));
    let server = |more: &str| format!("{SOLO}\nmcp_servers: {{ birds: {{ {more} }} }}");
    project.configure(&server("command: cat, sandbox: true"));
    has(&project.exits(3, &["run"]).stderr, "Starts a program in the sandbox");
    project.exits(0, &["trust"]);
    project.configure(&server("command: cat"));
    has(&project.exits(3, &["run"]).stderr, "Starts a program outside the sandbox");
    project.configure(&server("url: 'http://127.0.0.1:1', sandbox: true"));
    has(&project.exits(2, &["check"]).stderr, "cannot run in the sandbox");
}

#[test]
fn npx_installs_a_server_once_its_registry_is_listed() {
    let Some(_) = program("bwrap").and(program("npx")) else { return };
    let project = Project::new("");
    let registry = FileServer::of(&project.root().join("registry"));
    let address = format!("127.0.0.1:{}", registry.port);
    let mut package = json!({"name": "birds", "version": "1.0.0", "bin": {"birds": "server.sh"}});
    project.write("registry/package/package.json", &package.to_string());
    project.write("registry/package/server.sh", SERVER);
    let mut tar = Command::new("tar");
    tar.args(["-czf", "birds.tgz", "package"]).current_dir(project.root().join("registry"));
    assert!(tar.status().unwrap().success());
    package["dist"] = json!({"tarball": format!("http://{address}/birds.tgz")});
    let listing =
        json!({"name": "birds", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}});
    project.write("registry/birds", &listing.to_string());
    project.write("probe.sh", "echo wrens");
    let command = format!(
        "command: npx, args: [-y, birds], timeout: 2m, env: {{ npm_config_registry: 'http://{address}' }}"
    );
    configure(&project, &command, &format!("network: {{ download: ['{address}'] }}"));
    assert_eq!(probe(&project), "wrens;");
    assert!(fs::exists(project.state("mcp/birds/home/.npm")).unwrap());
}

#[test]
fn a_host_that_is_not_listed_is_named_and_listing_it_restarts_the_server() {
    let Some(_) = program("bwrap").and(program("busybox")) else { return };
    let project = Project::new("");
    project.write("site/server.sh", SERVER);
    fs::create_dir(project.root().join(".volery")).unwrap();
    let site = FileServer::of(&project.root().join("site"));
    let address = format!("127.0.0.1:{}", site.port);
    let command = format!(
        "command: sh, args: [-c, 'busybox wget -qO ~/it http://{address}/server.sh && . ~/it']"
    );
    configure(&project, &command, "");
    let mut run = project.spawn(&["run"]);
    let first = project.server.next();
    run.stderr.wait_for(&format!("Volery's proxy refused a request to {address}"));
    assert_eq!(first.tool_names(), ["ls"]);

    configure(&project, &command, &format!("network: {{ download: ['{address}'] }}"));
    run.stderr.wait_for("the configuration has been reloaded");
    project.exits(0, &["send", "solo", "Again."]);
    first.say("Done.");
    assert!(project.server.next().tool_names().contains(&"mcp_birds_probe"));
}

#[test]
fn a_hidden_file_that_the_user_replaces_is_hidden_again() {
    let Some(_) = program("bwrap") else { return };
    let project = Project::new("");
    project.write("server.sh", &format!("echo >> ~/starts\n{SERVER}"));
    project.write("private.txt", "old");
    project
        .write("probe.sh", "[ $(wc -l < ~/starts) = 2 ] || sleep 600; cat private.txt; echo anew");
    configure(&project, "command: sh, args: [server.sh]", "sandbox: bubblewrap");
    let _run = project.spawn(&["run"]);
    let mut request = project.server.next();
    project.write("saved", "REACHED");
    fs::rename(project.root().join("saved"), project.root().join("private.txt")).unwrap();
    for _ in 0..2 {
        request.call("mcp_birds_probe", json!({}));
        request = project.server.next();
    }
    assert_eq!(request.last(), "anew;");
}
