use std::os::unix::fs::{FileExt, symlink};

use serde_json::Value;

use crate::harness::*;

/// A machine with no program but those that the test puts in `bin`.
fn bare(yaml: &str) -> Project {
    let mut project = Project::new(yaml);
    project.env.push(("PATH", project.root().join("bin").display().to_string()));
    project.env.push(("DOCKER_HOST", format!("unix://{}/none", project.root().display())));
    project
}

fn pretend(project: &Project, name: &str, script: &str) {
    let write = "mkdir -p bin && printf '#!/bin/sh\\n%s\\n' \"$1\" > bin/$2 && chmod +x bin/$2";
    let mut command = project.command_of("/bin/sh".into(), &["-c", write, "sh", script, name]);
    Process::spawn(command.env("PATH", "/usr/bin:/bin")).exits(0);
}

/// Each finding as `subject: state: detail: remedy`.
#[track_caller]
fn examine(project: &Project, code: i32) -> String {
    let line = |json| {
        let finding: Value = serde_json::from_str(json).unwrap();
        assert_eq!(finding["state"] == "ok", finding["remedy"].is_null(), "{finding}");
        ["subject", "state", "detail", "remedy"]
            .map(|key| finding[key].as_str().unwrap_or_default())
            .join(": ")
            + "\n"
    };
    project.exits(code, &["doctor", "--json"]).stdout.lines().map(line).collect()
}

#[test]
fn only_what_the_project_needs_is_a_fault() {
    let mut project = bare(&format!("{SOLO}\nbackend: {{ kind: host }}"));
    project.env.push(("ANTHROPIC_API_KEY", "sk-ant-0123456789".into()));
    let report = examine(&project, 0);
    for part in [
        "Docker: absent",
        "node: absent",
        "tmux: absent",
        "codex: absent",
        "main: ok",
        "vendors: ok: ANTHROPIC_API_KEY:",
        "backend.kind: warning",
    ] {
        has(&report, part);
    }
    lacks(&report, "0123456789");
    assert!(!project.scratch.path().join("state").exists());

    project.configure("agents: { solo: {}, coder: { agent_kind: codex } }\nbackend: { kind: docker-chat }\nmultiplexer: zellij");
    project.env.retain(|(name, _)| *name != "MODEL_KEY");
    pretend(&project, "zellij", "echo zellij 0.40.1");
    pretend(&project, "claude", "echo 'no such library' >&2; exit 1");
    let report = examine(&project, 1);
    for part in [
        "Docker: fault",
        // The image may have it.
        "codex: absent",
        "main: fault: provider `mock` has no key: the environment variable MODEL_KEY is not set",
        "zellij: fault: zellij 0.40.1: upgrade it to 0.43",
        "claude-code: warning: fails: no such library",
    ] {
        has(&report, part);
    }
}

#[test]
fn a_missing_mount_source_is_a_fault_where_containers_need_it() {
    let agents = "agents: { solo: { mounts: [{ source: data, target: /mnt/data }] } }";
    let project = bare(&format!("{agents}\nbackend: {{ kind: host }}"));
    has(&examine(&project, 0), "mount: warning");
    project.configure(&format!("{agents}\nbackend: {{ kind: docker-chat }}"));
    let report = examine(&project, 1);
    has(&report, "mount: fault");
    has(&report, "data does not exist: create it");
    project.write("data/note", "wrens");
    lacks(&examine(&project, 1), "mount:");
}

#[test]
fn it_runs_real_programs_and_none_that_the_configuration_names() {
    let Some(tmux) = volery_testkit::program("tmux") else { return };
    let project = bare("backend: { kind: host }\nadapters: { codex: { command: bin/own } }");
    pretend(&project, "own", &format!("echo > {}/ran", project.root().display()));
    symlink(tmux, project.root().join("bin/tmux")).unwrap();
    let report = examine(&project, 0);
    has(&report, "tmux: ok: tmux 3.");
    has(&report, "codex: ok");
    assert_eq!(project.file("ran"), None);

    project.configure("agents: [");
    has(&project.exits(1, &["doctor"]).stdout, "volery.yaml:");
}

#[test]
fn a_journal_is_sound_left_by_a_kill_too_new_or_damaged() {
    let project = bare("agents: { solo: {} }\nbackend: { kind: host }");
    let run = project.spawn(&["run"]);
    let _request = project.server.next();
    has(&examine(&project, 0), "the project is running");
    run.kill();
    has(&examine(&project, 0), "its last run was interrupted: continue with `volery run -p team`");

    let journal = project.state("journal.sqlite");
    let set_version = |version: u32| {
        rusqlite::Connection::open(&journal)
            .unwrap()
            .pragma_update(None, "user_version", version)
            .unwrap()
    };
    set_version(99);
    has(&examine(&project, 1), "team: fault: it has format version 99");
    set_version(volery_store::FORMAT_VERSION);
    let file = std::fs::File::options().write(true).open(&journal).unwrap();
    file.write_all_at(&[0xff; 64], 2 * 4096).unwrap();
    has(&examine(&project, 1), "team: fault: is damaged");
}

#[test]
fn node_is_needed_only_by_a_pack_with_modules() {
    let project = bare(&format!(
        "{SOLO}\nbackend: {{ kind: host }}\ntools: {{ toolpacks: [{{ path: birds }}] }}"
    ));
    let manifest = |more: &str| {
        format!(
            r#"{{"id": "birds", "tools": [{{"name": "birds.count", "description": "Counts."{more}}}]}}"#
        )
    };
    project.write("birds/volery.toolpack.json", &manifest(r#", "command": "wc""#));
    has(&examine(&project, 0), "node: absent");
    project.write("birds/volery.toolpack.json", &manifest(""));
    project.write("birds/runner.mjs", "export default () => ({});");
    project.write("bin/node", "This file is not executable.");
    has(&examine(&project, 1), "node: fault: not found: install node");
}
