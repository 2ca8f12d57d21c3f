//! `volery remove`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use crate::delegating::*;
use crate::harness::*;
use crate::task_branches::{git, repository};

#[test]
fn it_asks_and_only_a_yes_removes_and_then_only_the_state() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["init", "volery.yaml", "-p", "other"]);
    fs::create_dir_all(project.workspace("solo")).unwrap();
    fs::write(project.workspace("solo").join("big"), vec![0; 3 << 20]).unwrap();
    symlink(project.root(), project.workspace("solo").join("link")).unwrap();
    has(&project.exits(2, &["remove", "taem", "--yes"]).stderr, "Did you mean `team`?");
    project.exits(2, &["remove", "..", "--yes"]);
    has(&project.exits(3, &["remove"]).stderr, "--yes");
    for (answer, code) in [("", 1), ("yesterday", 1), ("y", 0)] {
        assert!(project.state("journal.sqlite").exists());
        let (mut remove, mut keyboard) = Process::on_terminal(project.command(&["remove"]));
        remove.stderr.wait_for("3.1 MiB");
        remove.stderr.wait_for("[y/N]");
        writeln!(keyboard, "{answer}").unwrap();
        remove.exits(code);
    }
    assert!(!project.state("").exists());
    has(&read(&project, "volery.yaml"), "solo");
    assert_eq!(project.column(&["status", "--all"], "name"), ["other"]);
}

#[test]
fn a_running_project_is_refused_and_an_idle_server_lets_go() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    has(&project.exits(2, &["remove", "--yes", "--force"]).stderr, "is running");
    request.say("Three.");
    run.exits(0);

    let api = project.api();
    project.exits(0, &["remove", "--yes"]);
    api.until("/api/projects", |it| it["items"] == serde_json::json!([]));
    assert!(!project.state("").exists());
}

#[test]
fn unmerged_work_needs_force_and_an_agent_may_not_remove_at_all() {
    let Some(project) = repository("") else { return };
    let work = "echo wren > birds.txt; volery remove --yes --force 2>&1; true";
    let id = finish(&project, work, &["--worktree"]);
    has(&project.exits(0, &["task", "wait", &id]).stdout, "only the user");
    let idle = finish(&project, "echo Done", &["--worktree"]);
    git(&project, &["branch", "volery/mine"]);
    let refusal = project.exits(1, &["remove", "--yes"]).stderr;
    has(&refusal, &id);
    lacks(&refusal, &idle);
    has(
        &project.exits(3, &["remove", "--force"]).stderr,
        &format!("volery/{id}, with unmerged work"),
    );

    project.exits(0, &["task", "merge", &id]);
    project.exits(0, &["remove", "--yes"]);
    assert_eq!(git(&project, &["branch", "--list", "volery/*"]).trim(), "volery/mine");
    assert_eq!(git(&project, &["worktree", "list"]).lines().count(), 1);
    assert_eq!(read(&project, "birds.txt"), "wren\n");
}

#[test]
fn a_damaged_or_newer_project_goes_too_but_its_worktrees_only_by_force() {
    let project = Project::new(SOLO);
    for is_newer in [true, false] {
        project.exits(0, &["init", "volery.yaml"]);
        let mut bytes = fs::read(project.state("journal.sqlite")).unwrap();
        // SQLite's `user_version`, or its signature.
        bytes[if is_newer { 63 } else { 0 }] = 99;
        fs::write(project.state("journal.sqlite"), bytes).unwrap();
        lacks(&project.exits(1, &["status", "--all"]).stderr, "no projects");
        fs::create_dir_all(project.state("worktrees/t_1")).unwrap();
        has(&project.exits(1, &["remove", "--yes"]).stderr, "t_1");
        has(&project.exits(0, &["remove", "--yes", "--force"]).stderr, "git worktree prune");
        assert!(!project.state("").exists());
    }
}

#[test]
fn a_state_folder_that_is_a_link_goes_with_its_target_which_is_named() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    has(&project.exits(0, &["history", "solo"]).stderr, "has not worked yet");
    let link = project.scratch.path().join("state/projects/team");
    let far = project.scratch.path().join("far");
    fs::rename(&link, &far).unwrap();
    symlink(&far, &link).unwrap();
    has(&project.exits(3, &["remove"]).stderr, &format!("in {}", far.display()));
    has(&project.exits(0, &["remove", "--yes"]).stderr, &format!("{} are deleted", far.display()));
    assert!(!far.exists() && !link.is_symlink());
}

#[test]
fn a_root_inside_the_state_folder_is_not_deleted() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    let file = project.workspace("solo").join("volery.yaml");
    fs::create_dir_all(project.workspace("solo")).unwrap();
    fs::write(&file, "name: inner").unwrap();
    project.exits(0, &["init", file.to_str().unwrap()]);
    has(&project.exits(2, &["remove", "team", "--yes", "--force"]).stderr, "`inner`");
    assert!(file.exists());
}

#[test]
fn a_pane_at_work_is_refused_and_one_that_lingers_is_closed() {
    for is_damaged in [false, true] {
        let Some((project, mut heard)) = crate::panes::project("tmux") else { return };
        let task = project.hand_over("Count.", &["--agent", "echo"]);
        heard.wait_for("started");
        project.await_event("has received");
        project.kill_host();
        has(&project.exits(2, &["remove", "--yes"]).stderr, "is running");
        let report = "run:volery task report --type completed --message Found.:end";
        project.exits(0, &["task", "steer", &task, report]);
        project.outcome(0, &task);
        let proxy = fs::File::open(project.state(&format!("tasks/{task}/keeper.pid"))).unwrap();
        assert!(proxy.try_lock_shared().is_err());
        if is_damaged {
            assert!(project.background_hosts().iter().all(|(_, host)| host.leaves()));
            fs::write(project.state("journal.sqlite"), "not a database ".repeat(500)).unwrap();
        }
        assert_eq!(one(&project, &["remove", "--yes"])["open_panes"], 1);
        proxy.try_lock_shared().unwrap();
    }
}
