//! `volery backup` and `volery restore`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use volery_testkit::ModelServer;

use crate::api_client::Api;
use crate::crash::assert_replays;
use crate::delegating::*;
use crate::harness::*;
use crate::task_branches::{git, repository};

const FILE: &str = "../saved.tar.gz";

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn backups_of_a_run_that_keeps_committing_are_each_one_state_and_go_on_from_there() {
    let may_end = Arc::new(AtomicBool::new(false));
    let ends = may_end.clone();
    let server = ModelServer::with(move |request| {
        let step = request.texts("assistant").len();
        match ends.load(Ordering::SeqCst) {
            true => request.calls([submit("Counted.")]),
            false => request.calls([send("user", &format!("Bird {step}."))]),
        }
        None
    });
    let project = Project::served_by(server, &format!("{PAIR}limits: {{ tokens: 0 }}"));
    let mut run = project.spawn(&["run"]);
    run.stderr.wait_for("Bird 1.");
    let backups = [(); 3].map(|()| {
        let known = project.json(&["messages"]).len();
        (known, project.exits(0, &["backup"]).stdout)
    });
    may_end.store(true, Ordering::SeqCst);
    run.exits(0);
    let all = project.column(&["messages"], "body");

    for (known, path) in backups {
        project.exits(0, &["remove", "--yes"]);
        project.exits(0, &["restore", path.trim()]);
        let kept = project.column(&["messages"], "body");
        assert!(kept.len() >= known && all.starts_with(&kept), "{known}: {kept:?}");
        assert_eq!(project.column(&["status"], "outlook"), ["paused"]);
        assert_replays(&project);
    }
    assert_eq!(project.exits(0, &["run"]).stdout, "Counted.\n");
}

#[test]
fn it_holds_the_files_but_no_token_follows_no_link_and_repeats_no_command() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let mut beacon = project.beacon("solo");
    request.calls([shell("echo once >> log; chmod 750 log; exec > beacon; echo begun; sleep 600")]);
    beacon.wait_for("begun");
    let (workspace, long) =
        (project.workspace("solo"), format!("artifacts/solo/{}", "鷺 ".repeat(60)));
    project.write("secret/key", "outside");
    symlink(project.root().join("secret"), workspace.join("link")).unwrap();
    for path in [long.as_str(), "toolpack-state/p/n", "tasks/t/cli/mcp.json"] {
        fs::create_dir_all(project.state(path).parent().unwrap()).unwrap();
        fs::write(project.state(path), "wren").unwrap();
    }
    fs::create_dir_all(workspace.join("d/".repeat(210))).unwrap();
    fs::write(project.state("agent-key.json"), "\"key\"").unwrap();
    let backup = one(&project, &["backup", FILE]);
    has(backup["left_out"][0].as_str().unwrap(), "too long");
    assert_eq!(mode(&project.root().join(FILE)), 0o600);
    let listing = Process::spawn(&mut project.command_of("tar".into(), &["-tzf", FILE])).exits(0);
    for absent in ["lock", "host.json", "agent-key", "mcp.json", "-wal", "link/key", "beacon"] {
        lacks(&listing.stdout, absent);
    }
    run.kill();

    project.exits(0, &["remove", "--yes"]);
    project.exits(0, &["restore", FILE]);
    assert_eq!([mode(&project.state("")), mode(&workspace.join("log"))], [0o700, 0o750]);
    assert_eq!(workspace.join("link").read_link().unwrap(), project.root().join("secret"));
    for path in [long.as_str(), "toolpack-state/p/n"] {
        assert_eq!(fs::read_to_string(project.state(path)).unwrap(), "wren");
    }
    let _run = project.spawn(&["run"]);
    has(project.server.next().last(), "Outcome unknown");
    assert_eq!(fs::read_to_string(workspace.join("log")).unwrap(), "once\n");
}

#[test]
fn nothing_is_overwritten_and_a_broken_backup_leaves_no_project() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["backup", FILE]);
    let whole = fs::read(project.root().join(FILE)).unwrap();
    symlink(project.state(""), project.root().join("inside")).unwrap();
    for (target, why) in [
        (FILE, "exists"),
        ("inside/b.tgz", "inside"),
        ("no/b.tgz", "no such folder"),
        ("no/", "no such folder"),
    ] {
        has(&project.exits(2, &["backup", target]).stderr, why);
    }
    has(&project.exits(2, &["restore", FILE]).stderr, "already");
    assert!(fs::read(project.root().join(FILE)).unwrap() == whole);

    project.exits(0, &["remove", "--yes"]);
    let mut wrong_sum = whole.clone();
    wrong_sum[whole.len() - 6] ^= 1;
    for (broken, why) in [
        (&whole[..whole.len() / 2], "ends too early"),
        (&wrong_sum, "checksum"),
        (b"name: team", ""),
        (b"", ""),
    ] {
        fs::write(project.root().join("broken"), broken).unwrap();
        let said = project.exits(2, &["restore", "broken"]).stderr;
        has(&said, "not a complete backup");
        has(&said, why);
        lacks(&said, "volery-partial");
    }
    for folder in ["projects", "archive"] {
        assert_eq!(
            fs::read_dir(project.scratch.path().join("state").join(folder)).unwrap().count(),
            0
        );
    }
}

#[test]
fn a_copy_beside_the_original_has_worktrees_of_its_own_and_its_live_tasks_are_cancelled() {
    let Some(project) = repository("") else { return };
    let mut gate = Gate::new(&project, "gate");
    let work = format!("echo wren > birds.txt; {}; echo jay > birds.txt; echo Done", gate.wait);
    let id = give(&project, &work, &["--worktree"]);
    gate.reached();
    project.exits(0, &["backup", FILE]);
    let restored = one(&project, &["restore", FILE, "-p", "copy"]);
    assert_eq!(restored["cancelled_tasks"], json!([id]));
    assert_eq!(restored["warnings"], json!([]));
    assert_eq!(git(&project, &["show", &format!("volery/copy/{id}:birds.txt")]), "wren\n");
    has(&project.exits(0, &["task", "cleanup", "-p", "copy"]).stdout, "unmerged work");
    project.exits(0, &["task", "delete", &id, "--force", "-p", "copy"]);
    project.exits(0, &["remove", "copy", "--yes", "--force"]);

    gate.open();
    project.exits(0, &["task", "wait", &id]);
    project.exits(0, &["task", "merge", &id]);
    assert_eq!(read(&project, "birds.txt"), "jay\n");
}

#[test]
fn on_another_machine_a_clone_takes_in_the_work_of_a_worktree() {
    let Some(old) = repository("") else { return };
    let id = finish(&old, "echo wren > birds.txt; echo Done", &["--worktree"]);
    let new = Project::new("");
    let file = new.scratch.path().join("saved.tar.gz").display().to_string();
    old.exits(0, &["backup", &file]);
    fs::remove_dir_all(new.root()).unwrap();
    git(&old, &["clone", "-q", "--single-branch", "--no-local", ".", new.root().to_str().unwrap()]);
    drop(old);

    has(&new.exits(2, &["restore", &file]).stderr, "--root");
    assert_eq!(one(&new, &["restore", &file, "--root", "."])["warnings"], json!([]));
    let folder = new.state(&format!("worktrees/{id}")).display().to_string();
    let status = git(&new, &["-C", &folder, "status", "-sb"]);
    assert!(
        status.starts_with("## volery/team-") && status.ends_with(&format!("/{id}\n")),
        "{status}"
    );
    new.exits(0, &["task", "merge", &id]);
    assert_eq!(read(&new, "birds.txt"), "wren\n");
    assert_eq!(one(&new, &["task", "cleanup"])["removed"], json!([id]));
}

#[test]
fn an_archive_with_a_link_where_volery_would_follow_it_is_refused() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["backup", FILE]);
    project.exits(0, &["remove", "--yes"]);
    let plant = r#"rm -rf team && tar -xf "$1" && mkdir -p "team/$2" && rmdir "team/$2" &&
        ln -s "$PWD" "team/$2" && tar --hard-dereference -czf linked team/backup.json team"#;
    for link in ["worktrees", "lock", "worktrees/t_1", "artifacts/solo", "agents/solo/workspace"] {
        let mut command = project.command_of("sh".into(), &["-c", plant, "sh", FILE, link]);
        Process::spawn(&mut command).exits(0);
        has(&project.exits(2, &["restore", "linked"]).stderr, &format!("its {link} is a link"));
        assert!(!project.state("").exists());
    }
}

#[test]
fn a_part_that_was_moved_by_a_link_is_backed_up_and_never_removed() {
    let Some(project) = repository("") else { return };
    let id = finish(&project, "echo wren > birds.txt; echo Done", &["--worktree"]);
    let far = project.scratch.path().join("far");
    fs::rename(project.state("worktrees"), &far).unwrap();
    symlink(&far, project.state("worktrees")).unwrap();
    symlink("/no/such/disk", project.state("toolpack-state")).unwrap();
    symlink(project.root(), far.join("stray")).unwrap();
    has(&project.exits(2, &["backup", "../far"]).stderr, "inside");
    let said = project.exits(0, &["backup", FILE]).stderr;
    has(&said, "left out toolpack-state");
    has(&said, "left out worktrees/stray: a link");

    assert_eq!(one(&project, &["restore", FILE, "-p", "copy"])["warnings"], json!([]));
    assert_eq!(git(&project, &["show", &format!("volery/copy/{id}:birds.txt")]), "wren\n");
    project.exits(0, &["remove", "copy", "--yes", "--force"]);
    let said = project.exits(0, &["remove", "--yes", "--force"]).stderr;
    has(&said, &format!("{} stays, with its branches", far.display()));
    assert_eq!(fs::read_to_string(far.join(&id).join("birds.txt")).unwrap(), "wren\n");
    assert_eq!(git(&project, &["show", &format!("volery/{id}:birds.txt")]), "wren\n");
}

#[test]
fn commits_that_were_made_after_the_backup_are_kept() {
    for (is_pruned, has_draft) in [(true, false), (false, false), (true, true)] {
        let Some(project) = repository("") else { return };
        let id = finish(&project, "echo wren > birds.txt; echo Done", &["--worktree"]);
        let (tree, branch) = (project.state(&format!("worktrees/{id}")), format!("volery/{id}"));
        let inside =
            |args: &[&str]| git(&project, &[&["-C", tree.to_str().unwrap()], args].concat());
        if has_draft {
            fs::write(tree.join("draft.txt"), "rook\n").unwrap();
        }
        project.exits(0, &["backup", FILE]);
        fs::write(tree.join("later.txt"), "jay\n").unwrap();
        inside(&["add", "later.txt"]);
        inside(&["commit", "-qm", "Later"]);
        let tip = git(&project, &["rev-parse", &branch]);
        project.background_hosts().into_iter().for_each(|(_, host)| host.end(Signal::TERM));
        fs::remove_dir_all(project.state("")).unwrap();
        if is_pruned {
            git(&project, &["worktree", "prune"]);
        }

        let said = project.exits(0, &["restore", FILE]).stderr;
        has(&said, &format!("{branch} differs from the backup, and stays as it is"));
        assert_eq!(git(&project, &["rev-parse", &branch]), tip);
        assert_eq!(inside(&["status", "-s"]), "");
        let aside = git(&project, &["branch", "--list", "*-backup-*"]);
        assert_eq!(aside.is_empty(), !has_draft);
        if has_draft {
            has(&said, aside.trim());
            assert_eq!(git(&project, &["show", &format!("{}:draft.txt", aside.trim())]), "rook\n");
        }
        project.exits(0, &["task", "merge", &id]);
        assert_eq!([read(&project, "birds.txt"), read(&project, "later.txt")], ["wren\n", "jay\n"]);
    }
}

#[test]
fn a_clone_that_lacks_the_first_commit_is_told_to_fetch_it() {
    let Some(old) = repository("") else { return };
    let new = Project::new("");
    fs::remove_dir_all(new.root()).unwrap();
    git(&old, &["clone", "-q", "--no-local", ".", new.root().to_str().unwrap()]);
    git(&old, &["commit", "-qm", "Unpushed", "--allow-empty"]);
    let id = finish(&old, "echo wren > birds.txt; echo Done", &["--worktree"]);
    let file = old.exits(0, &["backup"]).stdout;
    let restore = ["restore", file.trim(), "--root", "."];
    let advice = "fetch that commit, and restore the backup again";
    has(&new.exits(0, &restore).stderr, advice);
    for args in [&["task", "diff", &id][..], &["task", "delete", &id], &["remove", "--yes"]] {
        let Ended { stdout, stderr } = new.exits(1, args);
        let said = stdout + &stderr;
        has(&said, advice);
        lacks(&said, "task merge");
    }

    git(&new, &["pull", "-q"]);
    new.exits(0, &["remove", "--yes", "--force"]);
    assert_eq!(one(&new, &restore)["warnings"], json!([]));
    has(&new.exits(0, &["task", "diff", &id]).stdout, "+wren");
}

#[test]
fn an_agent_of_a_copy_goes_on_in_its_own_worktree() {
    let Some(mut project) =
        repository("agents: { solo: { workspace: worktree, tools: [shell.exec] } }")
    else {
        return;
    };
    let append = |project: &Project, name: &str, bird: &str| {
        let run = project.spawn(&["run", "-p", name, "-m", bird]);
        project.server.next().calls([shell(&format!("echo {bird} >> birds.txt"))]);
        project.server.next().say("Done.");
        run.exits(0);
    };
    append(&project, "team", "wren");
    project.exits(0, &["backup", FILE]);
    project.exits(0, &["restore", FILE, "-p", "copy"]);
    append(&project, "copy", "jay");
    let elsewhere = project.scratch.path().join("elsewhere").display().to_string();
    project.env.push(("VOLERY_HOME", elsewhere));
    assert_eq!(one(&project, &["restore", FILE])["warnings"], json!([]));
    append(&project, "team", "owl");

    let branches = git(&project, &["branch", "--list", "--format=%(refname)", "volery/*"]);
    let birds = branches.lines().map(|it| git(&project, &["show", &format!("{it}:birds.txt")]));
    // By name: the copy's, the one under another home, and the original's.
    assert_eq!(
        birds.collect::<Vec<_>>(),
        ["crow\nwren\njay\n", "crow\nwren\nowl\n", "crow\nwren\n"]
    );
}

#[test]
fn the_api_backs_up_removes_and_restores_and_the_server_leaves_the_work_paused() {
    let project = Project::new(SOLO);
    let api: Api = project.api();
    api.post("/run", json!({}));
    let request = project.server.next();
    has(&api.refused(Method::POST, "/backup", json!({"path": "here"}), 400), "absolute");
    let backup = api.post("/backup", json!({}));
    has(&api.refused(Method::DELETE, "", json!({}), 400), "is running");
    request.say("Three.");
    api.until("", |it| it["outlook"] == "quiet");
    assert!(
        api.call(Method::DELETE, "", json!({"dry_run": true}), 200)["bytes"].as_u64() > Some(0)
    );
    assert_eq!(api.get("")["hosting"]["by"], "server");
    api.call(Method::DELETE, "", json!({}), 200);
    api.refused(Method::GET, "", json!({}), 404);

    api.post("/api/restore", json!({"path": backup["path"]}));
    let status = api.until("", |it| it["hosting"]["by"] == "server");
    assert_eq!((&status["outlook"], project.server.unanswered()), (&json!("paused"), 0));
    api.post("/run", json!({}));
    has(project.server.next().system(), "Count the birds.");
}
