//! The real Claude Code and Codex in containers, headless and in panes.

use std::fs;
use std::io::Write;

use serde_json::json;
use volery_testkit::coders::Cli::{self, Claude, Codex};
use volery_testkit::coders::Request;
use volery_testkit::{Image, docker, program};

use crate::coders::for_both;
use crate::docker_network::FileServer;
use crate::harness::*;
use crate::task_branches::git;

for_both!(
    this_machines_cli_works_in_an_image_that_has_glibc,
    this_machines_cli_works_in_busybox,
    a_cli_commits_in_its_own_git_directory,
    a_killed_host_leaves_one_container_to_the_next,
    a_pane_keeps_its_container_when_the_project_process_ends
);

/// Claude Code runs commands only with bash or zsh.
const WITH_BASH: &str = r#"cp /bin/bash bin/bash
    ldd bin/bash | grep -o '[[:space:]]/[^ ]*' | xargs cp -L --parents -t ."#;

fn in_image(image: &Image, more: &str) -> Option<Project> {
    let project =
        Project::with_clis(&format!("{more}\nbackend: {{ image: '{}', network: on }}", image.0))?;
    project.commit_all();
    Some(project)
}

/// Answers with a command, and returns the request that has its output.
#[track_caller]
fn after(project: &Project, request: Request, command: &str) -> Request {
    let cli = request.0.cli().unwrap();
    request.shell(command);
    project.server.next_of(cli)
}

fn this_machines_cli_works_in_an_image_that_has_glibc(cli: Cli) {
    let Some(image) = Image::busybox_and(WITH_BASH) else { return };
    let Some(project) = in_image(&image, "") else { return };
    project.write("../home/diary", "the-heron-nests-at-midnight");
    project.write("site/birds", "wrens");
    let site = FileServer::of(&project.root().join("site"));
    let task = project.hand_over("Add a list.", &["--agent", cli.kind(), "--worktree"]);
    let request = project.server.next_of(cli);
    request.write(&project.state(&format!("worktrees/{task}/birds.txt")), "wren\n");
    // With `network: on` every host is open, but only through the proxy.
    let command = format!(
        "sort birds.txt > sorted.txt; echo $(ls /sys/class/net) alone; env; cat {}
         wget -qO- http://127.0.0.1:{}/birds",
        project.scratch.path().join("home/diary").display(),
        site.port
    );
    let request = after(&project, project.server.next_of(cli), &command);
    let seen = request.new_messages();
    has(&seen, "lo alone");
    has(&seen, "wrens");
    for hidden in ["eth0", "nests", KEY, "VOLERY_AGENT_TOKEN"] {
        lacks(&seen, hidden);
    }
    after(&project, request, "volery task report --type completed -m Listed.").say("Bye.");
    let outcome = project.outcome(0, &task);
    assert_eq!(outcome["summary"], "Listed.");
    assert_eq!(outcome["files_changed"], json!(["birds.txt", "sorted.txt"]));
    assert!(
        !project.column(&["events", "-n", "500"], "type").contains(&json!("approval.requested"))
    );
    image.wait_until_unused();
}

fn this_machines_cli_works_in_busybox(cli: Cli) {
    let Some(image) = Image::busybox() else { return };
    let Some(project) = in_image(&image, "") else { return };
    let task = project.hand_over("Add a list.", &["--agent", cli.kind(), "--worktree"]);
    let (request, file) = (project.server.next_of(cli), format!("worktrees/{task}/birds.txt"));
    match cli {
        Claude => request.write(&project.state(&file), "wren\n"),
        Codex => request.shell("echo wren > birds.txt"),
    }
    project.server.next_of(cli).complete("Listed.", &project.server);
    assert_eq!(project.outcome(0, &task)["files_changed"], json!(["birds.txt"]));
}

fn a_cli_commits_in_its_own_git_directory(cli: Cli) {
    let Some(image) = Image::debian() else { return };
    let Some(project) = in_image(&image, "") else { return };
    let task = project.hand_over("Add a list.", &["--agent", cli.kind(), "--worktree"]);
    let script = "echo wren > birds; git add -A; git commit -qm Mine; git branch -f main HEAD";
    after(&project, project.server.next_of(cli), script).complete("Listed.", &project.server);
    project.outcome(0, &task);
    let subject = |branch: &str| git(&project, &["log", "-1", "--format=%s", branch]);
    assert_eq!(subject(&format!("volery/{task}")), "Mine\n");
    assert_ne!(subject("HEAD"), "Mine\n");
}

#[test]
fn a_cli_that_runs_out_of_memory_names_the_limit() {
    let Some(image) = Image::busybox() else { return };
    let project = Project::new(&format!(
        "adapters: {{ hog: {{ protocol: command, command: sh, args: [hog.sh] }} }}
backend: {{ image: '{}', docker: {{ memory_mb: 64 }} }}",
        image.0
    ));
    project.write("hog.sh", "exec dd if=/dev/zero of=/dev/null bs=200M count=1");
    project.outcome(1, &project.hand_over("Go.", &["--agent", "hog"]));
    has(&json!(project.json(&["events"])).to_string(), "backend.docker.memory_mb");
}

fn a_killed_host_leaves_one_container_to_the_next(cli: Cli) {
    let Some(image) = Image::busybox_and(WITH_BASH) else { return };
    let Some(project) = in_image(&image, "") else { return };
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind(), "--worktree"]);
    let _unanswered = after(&project, project.server.next_of(cli), "echo tawny | tee -a count");
    let [old] = &image.containers()[..] else { panic!("{:?}", image.containers()) };
    // It cannot end by itself now.
    docker(&["pause", old]);
    project.kill_host();

    project.exits(0, &["task", "resume"]);
    let request = project.server.next_about(cli, "broken off");
    has(&request.text(), "Count the owls.");
    assert!(!image.containers().contains(old));
    request.complete("One.", &project.server);
    project.outcome(0, &task);
    has(&project.exits(0, &["task", "diff", &task]).stdout, "@@ -0,0 +1 @@\n+tawny\n");
}

fn a_pane_keeps_its_container_when_the_project_process_ends(cli: Cli) {
    let Some(image) = program("tmux").and_then(|_| Image::busybox_and(WITH_BASH)) else { return };
    let Some(project) = in_image(&image, "multiplexer: tmux") else { return };
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind(), "--worktree"]);
    let request = project.server.next_with_tools(cli);
    after(&project, request, "ls /sys/class/net > owls.txt").say("Which wood?");
    let containers = image.containers();
    project.kill_host();

    project.exits(0, &["task", "steer", &task, "The east wood."]);
    let request = project.server.next_about(cli, "The east wood.");
    assert_eq!(image.containers(), containers);
    request.volery("report_task_event", json!({"type": "completed", "message": "Two."}));
    assert_eq!(project.outcome(0, &task)["summary"], "Two.");
    has(&project.exits(0, &["task", "diff", &task]).stdout, "@@\n+lo\n");
    project.exits(0, &["task", "delete", &task, "--force"]);
    image.wait_until_unused();
}

#[test]
fn the_images_own_cli_comes_first_and_need_not_be_on_this_machine() {
    let own = r"printf '#!/bin/sh\necho from the image' > bin/wren
        chmod 755 bin/wren; cp bin/wren bin/heron";
    let Some(image) = Image::busybox_and(own) else { return };
    let adapter = |name| format!("{name}: {{ protocol: command, command: {name} }}");
    let adapters = ["wren", "heron", "crow", "dodo"].map(adapter).join(", ");
    let mut project =
        Project::new(&format!("adapters: {{ {adapters} }}\nbackend: {{ image: '{}' }}", image.0));
    let programs = project.scratch.path().join("programs");
    fs::create_dir(&programs).unwrap();
    for name in ["wren", "crow"] {
        let script = "printf '#!/bin/sh\\necho from the machine' > $0; chmod 755 $0";
        let mut sh = std::process::Command::new("sh");
        assert!(sh.args(["-c", script]).arg(programs.join(name)).status().unwrap().success());
    }
    project
        .env
        .push(("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap())));
    for (name, place) in [("wren", "image"), ("crow", "machine"), ("heron", "image")] {
        let outcome = project.outcome(0, &project.hand_over("Go.", &["--agent", name]));
        assert_eq!(outcome["summary"], format!("from the {place}"));
    }
    let failed = project.outcome(1, &project.hand_over("Go.", &["--agent", "dodo"]));
    has(&failed.to_string(), "neither the image nor this machine has dodo");
}

#[test]
fn a_system_program_and_its_interpreter_cover_nothing_of_the_image() {
    let Some(image) =
        program("node").and_then(|_| Image::busybox_and("mkdir usr; ln -s ../bin usr/bin"))
    else {
        return;
    };
    let project = Project::new(&format!(
        "adapters: {{ own: {{ protocol: command, command: ./cli.js }} }}\nbackend: {{ image: '{}' }}",
        image.0
    ));
    let code = r#"require("child_process").execSync("readlink /usr/bin/ls", {stdio: "inherit"})"#;
    project.write("cli.js", &format!("#!/usr/bin/env node\n{code}"));
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    fs::set_permissions(project.root().join("cli.js"), executable).unwrap();
    let outcome = project.outcome(0, &project.hand_over("Go.", &["--agent", "own"]));
    assert_eq!(outcome["summary"], "busybox");
}

#[test]
fn a_program_in_a_container_owns_the_panes_terminal_and_is_told_to_end() {
    let Some(image) = program("tmux").and_then(|_| Image::busybox()) else { return };
    let project = Project::new(&format!(
        "multiplexer: tmux
permissions: {{ deny: [{{ path: private.txt }}] }}
adapters: {{ shell: {{ protocol: command, command: sh, args: [own.sh] }} }}
backend: {{ image: '{}' }}",
        image.0
    ));
    project.write("private.txt", "herons");
    project.write(
        "own.sh",
        "trap 'echo interrupted' INT; trap 'echo > told; exit' TERM
         cat private.txt; stty size && echo ready > /dev/tty; while :; do sleep 600 & wait; done",
    );
    let task = project.hand_over("Wait.", &["--agent", "shell"]);
    project.await_event("has received");
    let (mut screen, mut keys) = project.attach(&task);
    screen.stderr.wait_for("ready");
    lacks(&screen.stderr.so_far(), "herons");
    keys.write_all(b"\x03").unwrap();
    screen.stderr.wait_for("interrupted");
    project.exits(0, &["task", "cancel", &task]);
    image.wait_until_unused();
    assert!(project.file("told").is_some());
}
