//! `task diff`, `merge` and `cleanup` on real Git worktrees.

use std::path::Path;

use serde_json::json;

use crate::delegating::*;
use crate::harness::*;

pub fn git(project: &Project, args: &[&str]) -> String {
    let identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"];
    Process::spawn(&mut project.command_of("git".into(), &[&identity, args].concat()))
        .exits(0)
        .stdout
}

pub fn repository(yaml: &str) -> Option<Project> {
    volery_testkit::program("git")?;
    let project = with_engine(&format!("{SH}\n{yaml}"));
    project.write("birds.txt", "crow\n");
    for args in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "Start"]] {
        git(&project, args);
    }
    Some(project)
}

#[test]
fn work_is_shown_merged_and_only_then_cleaned_up() {
    let Some(project) = repository("") else { return };
    let mut gate = Gate::new(&project, "gate");
    let work = format!("echo wren > birds.txt; echo 1 > 'a nest'; {}; echo Done", gate.wait);
    let id = give(&project, &work, &["--worktree"]);
    let follower = give(&project, "cat birds.txt", &["--from", &id]);
    gate.reached();
    has(status(&project, &follower)["waits_for"].as_str().unwrap(), &id);
    has(&project.exits(0, &["task", "diff", &id]).stdout, "-crow\n+wren\n");
    has(&project.exits(1, &["task", "merge", &id]).stderr, "still at work");
    gate.open();
    assert_eq!(project.exits(0, &["task", "wait", &follower]).stdout, "wren\n");
    let result = one(&project, &["task", "result", &id]);
    assert_eq!(result["files_changed"], json!(["a nest", "birds.txt"]));
    assert_eq!(read(&project, "birds.txt"), "crow\n");

    let swept = one(&project, &["task", "cleanup"]);
    assert_eq!([&swept["removed"], &swept["kept"][0]["id"]], [&json!([follower]), &json!(id)]);
    let folder = Path::new(result["worktree"]["path"].as_str().unwrap());
    std::fs::write(folder.join("late.txt"), "jay\n").unwrap();
    let merged = one(&project, &["task", "merge", &id]);
    assert_eq!([read(&project, "birds.txt"), read(&project, "late.txt")], ["wren\n", "jay\n"]);
    assert_eq!(status(&project, &id)["worktree"]["merged_into"], merged["merged_into"]);
    has(&project.exits(0, &["task", "merge", &id]).stdout, "already");

    project.exits(0, &["task", "cleanup", &id]);
    assert!(!folder.exists());
    lacks(&git(&project, &["branch"]), "volery/");
}

#[test]
fn a_conflict_that_is_not_resolved_changes_nothing_and_only_force_drops_the_work() {
    let Some(project) = repository("") else { return };
    let id = finish(&project, "echo wren > birds.txt; echo Done", &["--worktree"]);
    project.write("birds.txt", "jay\n");
    git(&project, &["commit", "-qam", "Mine"]);
    has(&project.exits(1, &["task", "merge", &id]).stderr, "markers are left in birds.txt");
    project.exits(0, &["task", "cancel", &id]);
    has(&project.exits(1, &["task", "merge", &id]).stderr, "markers never land");
    assert_eq!([read(&project, "birds.txt"), git(&project, &["status", "--short"])], ["jay\n", ""]);

    has(&project.exits(1, &["task", "delete", &id]).stdout, "unmerged work");
    has(&project.exits(0, &["task", "delete", &id, "--force", "--dry-run"]).stdout, "Would remove");
    has(&git(&project, &["branch"]), &id);
    project.exits(0, &["task", "delete", &id, "--force"]);
    lacks(&git(&project, &["branch"]), &id);

    let plain = finish(&project, "echo Done", &[]);
    has(&project.exits(1, &["task", "diff", &plain]).stderr, "no worktree");
}

#[test]
fn a_cancelled_tasks_work_can_be_merged_at_once() {
    let Some(project) = repository("") else { return };
    let mut gate = Gate::new(&project, "gate");
    let id = give(&project, &format!("echo wren > birds.txt; {}", gate.wait), &["--worktree"]);
    gate.reached();
    project.exits(0, &["task", "cancel", &id]);
    project.exits(0, &["task", "merge", &id]);
    assert_eq!(read(&project, "birds.txt"), "wren\n");
}

#[test]
fn a_configured_agents_worktree_goes_by_its_name() {
    let Some(project) = repository("agents: { solo: { workspace: worktree, tools: [file.*] } }")
    else {
        return;
    };
    let write = |name: &str| {
        let run = project.spawn(&["run", "-m", name]);
        project.server.next().call("file_write", json!({"path": name, "content": "wren\n"}));
        project.server.next().say("Written.");
        run.exits(0);
    };
    write("a.txt");
    has(&project.exits(0, &["task", "diff", "solo"]).stdout, "+wren");
    project.exits(1, &["task", "cleanup", "solo"]);
    project.exits(0, &["task", "merge", "solo"]);
    project.exits(0, &["task", "cleanup", "solo"]);
    lacks(&git(&project, &["branch"]), "volery/");

    write("b.txt");
    project.exits(0, &["task", "merge", "solo"]);
    assert_eq!(read(&project, "a.txt") + &read(&project, "b.txt"), "wren\nwren\n");
}

#[test]
fn ignored_work_is_kept_by_every_removal_but_caches_and_the_setups_files_are_not_work() {
    let setup = "worktree: { setup: 'mkdir data; echo seed > data/seed; echo 1 > local.log' }";
    let Some(project) = repository(&format!("{setup}\n{SOLO}")) else { return };
    project.write(".gitignore", "out/\n*.log\n__pycache__/\ntarget/\n.cache/\n");
    git(&project, &["add", "-A"]);
    git(&project, &["commit", "-qm", "Ignore"]);
    let caches = "mkdir -p out/__pycache__ out/env/lib target .cache; \
         touch out/__pycache__/a out/env/pyvenv.cfg out/env/lib/a.py target/CACHEDIR.TAG target/b";
    let idle = finish(&project, &format!("{caches}; echo Done"), &["--worktree"]);
    project.exits(0, &["task", "delete", &idle]);

    for product in [
        "out/deep/results.csv",
        "data/results.csv",
        "local.log",
        ".cache/results.csv",
        "out/env/results.csv",
    ] {
        let work = format!(
            "{caches}; mkdir out/deep; echo 2 > old; touch -t 202001010000 old; mv old {product}; \
             echo x >> birds.txt; echo Done"
        );
        let id = finish(&project, &work, &["--worktree"]);
        project.exits(0, &["task", "merge", &id]);
        has(&project.exits(0, &["task", "cleanup"]).stdout, product);
        has(&project.exits(2, &["run", "--new"]).stderr, product);
        has(&project.exits(1, &["remove", "--yes"]).stderr, product);
        has(&project.exits(3, &["remove", "--force"]).stderr, product);
        assert!(project.state(&format!("worktrees/{id}/{product}")).exists());
        project.exits(0, &["task", "delete", &id, "--force"]);
    }
}

#[test]
fn a_task_starts_only_from_work_that_completed() {
    let Some(project) = repository("") else { return };
    let parent = give(&project, "volery task report --type blocked -m Stuck", &["--worktree"]);
    let follower = give(&project, "echo Started", &["--from", &parent]);
    has(&project.exits(3, &["task", "wait", &follower]).stderr, "Stuck");
    assert_eq!(status(&project, &follower)["status"], "queued");
    project.exits(0, &["task", "cancel", &parent]);
    has(&project.exits(1, &["task", "wait", &follower]).stdout, "which is cancelled");
    assert_eq!(status(&project, &follower)["started_at"], json!(null));
    let late = project.exits(1, &["task", "submit", "Go.", "--agent=sh", "--from", &parent]);
    has(&late.stderr, "only from completed work");
}

#[test]
fn a_setup_may_not_link_the_checkouts_python_environment() {
    let setup = r#"worktree: { setup: 'ln -s "$VOLERY_ROOT/.venv" .venv' }"#;
    let Some(project) = repository(setup) else { return };
    project.write(".venv/pyvenv.cfg", "");
    let id = give(&project, "echo Done", &["--worktree"]);
    has(&project.exits(1, &["task", "wait", &id]).stdout, "python3 -m venv .venv");
}

#[test]
fn a_new_run_names_the_command_that_drops_an_agents_ignored_files() {
    let agent = "agents: { solo: { workspace: worktree, tools: [shell.exec] } }";
    let Some(project) = repository(agent) else { return };
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("mkdir out; echo '*' > out/.gitignore")]);
    project.server.next().say("Done.");
    run.exits(0);
    has(&project.exits(2, &["run", "--new"]).stderr, "`volery task delete solo --force`");
    project.exits(0, &["task", "delete", "solo", "--force"]);
    let run = project.spawn(&["run", "--new"]);
    project.server.next().say("Done.");
    run.exits(0);
}

#[test]
fn a_task_that_claims_a_fix_and_changed_no_file_is_shown_so() {
    let project = with_engine(SH);
    project.commit_all();
    let run = |script| {
        let id = give(&project, script, &["--worktree"]);
        let ended = project.exits(0, &["task", "wait", &id]);
        ended.stdout + &ended.stderr
    };

    has(&run("echo Fixed it"), "It changed no file.");
    lacks(&run("touch fix; echo Fixed it"), "It changed no file.");
}
