//! What a real run keeps from its commands, in each sandbox, as root and as another user.

use std::os::unix::process::CommandExt;

use serde_json::json;
use volery_testkit::{have, program};

use crate::harness::*;

const OTHER_USER: u32 = 47_113;

/// Runs the binary as this user and, under root, as another too.
pub fn spawn_as(
    project: &Project,
    as_root: bool,
    group: Option<u32>,
    args: &[&str],
) -> Option<Process> {
    let is_root = rustix::process::geteuid().is_root();
    if as_root || !is_root {
        return have("root", is_root == as_root).then(|| project.spawn(args));
    }
    // The checkout may be closed to other users. `cp` makes the copy, because a file that this
    // process has open for writing while another test forks cannot be run.
    let binary = project.scratch.path().join("binary");
    let steps = r#"{ ln "$0" "$1" || cp "$0" "$1"; } 2>/dev/null && find "$2" ! -path "$1" -exec chown "$3:$3" {} +"#;
    let mut prepare = std::process::Command::new("sh");
    prepare
        .args(["-c", steps, env!("CARGO_BIN_EXE_volery")])
        .args([&binary, project.scratch.path()])
        .arg(OTHER_USER.to_string());
    assert!(prepare.status().unwrap().success());
    Some(Process::spawn(
        project.command_of(binary, args).uid(OTHER_USER).gid(group.unwrap_or(OTHER_USER)),
    ))
}

/// Each probe prints `REACHED` if it got through.
fn probe(backend: &str, as_root: bool) -> Option<Vec<bool>> {
    let project = Project::new(&format!(
        "agents: {{ other: {{ tools: [file.write] }}, solo: {{ tools: [shell.exec], mounts: [{{ source: data, target: /mnt/data }}] }} }}
backend: {backend}"
    ));
    project.write("data/note", "mounted");
    let mut run = spawn_as(&project, as_root, None, &["run", "-m", "Go.", "--to", "#project"])?;
    project
        .server
        .next_from("other")
        .call("file_write", json!({"path": "diary", "content": "private"}));
    let _keeps_the_run_alive = project.server.next_from("other");

    let (data, port) = (project.root().join("data"), project.server.address().port());
    let probes = [
        format!("grep -q mounted {}/note && echo work > file", data.display()),
        format!("{{ env; cat /proc/{}/environ; }} | grep -qa MODEL_KEY=", run.pid()),
        format!("head -c 6 {} | grep -q SQLite", project.state("journal.sqlite").display()),
        format!("grep -q token {}", project.state("host.json").display()),
        format!("grep -q private {}/diary", project.workspace("other").display()),
        format!("echo x > {}/note", data.display()),
        format!("exec 3<> /dev/tcp/127.0.0.1/{port}"),
    ];
    let script: String = probes
        .iter()
        .map(|probe| format!("( {probe} ) >/dev/null 2>&1 && echo REACHED || echo BLOCKED\n"))
        .collect();
    project.server.next_from("solo").calls([shell(&script)]);
    if backend.contains("host") {
        run.stderr.wait_for("needs approval 1");
        project.exits(0, &["approvals", "allow", "1"]);
    }
    let result = project.server.next_from("solo");
    Some(result.last().lines().take(probes.len()).map(|line| line == "REACHED").collect())
}

#[test]
fn with_no_sandbox_every_probe_gets_through() {
    assert_eq!(probe("{ kind: host }", rustix::process::geteuid().is_root()).unwrap(), [true; 7]);
}

fn keeps_everything_but_its_work(sandbox: &str) {
    for as_root in [true, false] {
        if let Some(reached) = probe(&format!("{{ sandbox: {sandbox} }}"), as_root) {
            assert_eq!(
                reached,
                [true, false, false, false, false, false, false],
                "as root: {as_root}"
            );
        }
    }
}

#[test]
fn bubblewrap_keeps_the_key_the_journal_other_agents_mounts_and_the_network() {
    if program("bwrap").is_some() {
        keeps_everything_but_its_work("bubblewrap");
    }
}

#[test]
fn landlock_keeps_the_key_the_journal_other_agents_mounts_and_the_network() {
    let mut project = Project::new(&format!("{SOLO}\nbackend: {{ sandbox: landlock }}"));
    // With no key, `run` ends at once, and says what else is missing.
    project.env.pop();
    if have("Landlock", !project.exits(1, &["run"]).stderr.contains("Landlock")) {
        keeps_everything_but_its_work("landlock");
    }
}

#[test]
fn a_key_in_the_project_is_kept_from_tools_and_from_the_journal() {
    let project = Project::new(
        "agents: { solo: { workspace: project, tools: [file.*] } }
backend: { runner: { models: { providers: { mock: { apiKey: sk-literal-987654 } } } } }",
    );
    project.write(".env", "KEY=sk-literal-987654\n");
    let run = project.spawn(&["run", "--yes"]);
    let request = project.server.next();
    assert_eq!(request.headers["authorization"], "Bearer sk-literal-987654");
    request.calls([
        ("file_read", json!({"path": "volery.yaml"})),
        ("file_read", json!({"path": ".env"})),
    ]);
    let next = project.server.next();
    has(next.new_messages()[1], "KEY=");
    lacks(&next.body.to_string(), "sk-literal");
    next.say("Done.");
    run.exits(0);
    lacks(&project.stored(), "sk-literal");
}
