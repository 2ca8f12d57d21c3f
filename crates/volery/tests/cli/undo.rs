//! `volery undo`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use volery_testkit::coders::Cli;

use crate::harness::*;
use crate::workers::events;

pub const IN_CHECKOUT: &str = "
agents: { solo: { workspace: project, tools: [file.*, shell.exec, grep] } }";

/// Each path's mode, and its bytes or its target. Pipes are left out.
pub fn files(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let entry = |path: PathBuf| {
        let found = path.symlink_metadata().unwrap();
        let content = match found.file_type() {
            kind if kind.is_symlink() => {
                path.read_link().unwrap().into_os_string().into_encoded_bytes()
            }
            kind if kind.is_file() => fs::read(&path).unwrap(),
            kind => kind.is_dir().then(Vec::new)?,
        };
        Some((path.strip_prefix(root).unwrap().into(), (found.mode(), content)))
    };
    volery_fs::entries_below(root, |_| true).filter_map(|it| entry(it.unwrap().path())).collect()
}

pub fn last_event(project: &Project) -> String {
    project.json(&["events", "-n", "1"])[0]["seq"].to_string()
}

/// Runs one turn with these calls, and returns all that the model was told anew at its start.
pub fn turn(project: &Project, flags: &[&str], calls: Vec<(&str, Value)>) -> String {
    let run = project.spawn(&[&["run", "--yes", "-m", "Go on."], flags].concat());
    let request = project.server.next();
    let news = request.new_messages().join("\n");
    request.calls(calls);
    project.server.next().say("Done.");
    run.exits(0);
    news
}

#[test]
fn the_last_turn_is_taken_back_with_untracked_work_and_the_users_edits_stay() {
    let project = Project::new(IN_CHECKOUT);
    project.write(".gitignore", ".env\n");
    project.write("birds.txt", "crow\nrook\njay\n");
    project.commit_all();
    project.write("draft.md", "Uncommitted.\n");
    project.write(".env", "API_TOKEN=Zk8q2LmPw7Rt\n");
    turn(&project, &[], vec![("file_write", json!({"path": "first.txt", "content": "1\n"}))]);
    turn(
        &project,
        &[],
        vec![shell("rm draft.md .env; sed -i s/crow/raven/ birds.txt; mkdir d; touch d/e")],
    );
    turn(&project, &[], vec![shell("touch passing"), shell("rm passing")]);
    project.write("birds.txt", "raven\nrook\nmagpie\n");
    project.write("mine.txt", "Mine.\n");
    let repository = files(&project.root().join(".git"));

    let asked = project.exits(3, &["undo"]);
    has(
        &asked.stdout,
        "  restore  .env\n  restore  birds.txt\n  delete   d/e\n  restore  draft.md",
    );
    has(&asked.stderr, "--yes");
    assert_eq!(project.file("draft.md"), None);

    let redo = project.json(&["undo", "--yes"])[0]["redo_event"].to_string();
    let texts = ["birds.txt", "draft.md", ".env", "mine.txt", "first.txt"]
        .map(|it| project.file(it).unwrap());
    assert_eq!(
        texts.concat(),
        "crow\nrook\nmagpie\nUncommitted.\nAPI_TOKEN=Zk8q2LmPw7Rt\nMine.\n1\n"
    );
    assert!(!project.root().join("d").exists());
    project.exits(0, &["undo", "--yes"]);
    assert_eq!(project.file("first.txt"), None);
    has(&project.exits(1, &["undo", "--yes"]).stderr, "nothing to undo");
    assert_eq!(files(&project.root().join(".git")), repository);

    project.exits(0, &["undo", "--yes", "--to", &redo]);
    assert_eq!(project.file("birds.txt").unwrap(), "raven\nrook\nmagpie\n");
    assert!(project.file("first.txt").is_some() && project.file("draft.md").is_none());
    project.exits(2, &["undo", "--to", "9999"]);
    let told = turn(&project, &[], vec![shell("true")]);
    has(&told, "The user has undone changes to these files.");
    has(&told, "draft.md");

    let api = project.api();
    assert_eq!(api.post("/undo", json!({"dry_run": true}))["redo_event"], Value::Null);
    assert_eq!(project.file("draft.md"), None);
    api.post("/undo", json!({"agent": "solo"}));
    assert!(project.file("draft.md").is_some());
}

#[test]
fn a_step_that_only_reads_takes_no_checkpoint_and_a_large_file_is_named_once() {
    let project = Project::new(IN_CHECKOUT);
    fs::File::create(project.root().join("film.mp4")).unwrap().set_len(33 << 20).unwrap();
    turn(
        &project,
        &[],
        vec![("file_read", json!({"path": "base.yaml"})), ("grep", json!({"pattern": "a"}))],
    );
    assert!(!project.state("checkpoints").exists());

    turn(&project, &[], vec![shell("touch a")]);
    turn(&project, &[], vec![shell("rm film.mp4 a")]);
    let notices = events(&project, "project.notice");
    let told = |it: &&Value| it["text"].as_str().unwrap().contains("film.mp4 (over 32 MiB)");
    assert_eq!(notices.iter().filter(told).count(), 1);
    has(&project.exits(0, &["undo", "-y"]).stdout, "lost     film.mp4: it is or was over 32 MiB");
    assert!(project.file("a").is_some());
}

#[test]
fn it_waits_for_an_agent_that_is_at_work() {
    let project = Project::new(SOLO);
    let mut beacon = project.beacon("solo");
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("touch a")]);
    let request = project.server.next();
    has(&project.exits(1, &["undo", "-y"]).stderr, "solo is at work");
    request.calls([shell("touch b; exec > beacon; echo ready; sleep 600")]);
    beacon.wait_for("ready");
    has(&project.exits(1, &["undo", "-y"]).stderr, "an agent is changing");
    run.kill();
    beacon.whole();
    project.exits(0, &["undo", "-y"]);
    assert_eq!(files(&project.workspace("solo")), BTreeMap::new());
}

#[test]
fn a_finished_tasks_work_is_left_to_git_and_a_refusal_changes_nothing() {
    let project = Project::new(&format!("{IN_CHECKOUT}\n{}", crate::workers::BUILT_IN));
    project.commit_all();
    turn(&project, &[], vec![shell("touch a")]);
    turn(&project, &[], vec![shell("true")]);
    has(&project.exits(3, &["undo"]).stdout, "from an earlier turn");
    let task = project.hand_over("Add b.", &["--worktree"]);
    project.server.next().calls([shell("touch b")]);
    let request = project.server.next();
    has(&project.exits(1, &["undo", "-y", "--to", "1"]).stderr, "is at work");
    assert!(project.file("a").is_some());

    request.complete("Added.");
    project.outcome(0, &task);
    has(&project.exits(1, &["undo", "-y"]).stderr, "revert it with Git");
    has(&project.exits(0, &["undo", "-y", "--to", "1"]).stdout, "its work is committed");
    assert!(project.file("a").is_none() && project.state(&format!("worktrees/{task}/b")).exists());
}

#[test]
fn a_coding_clis_changes_are_undone_step_by_step() {
    let yaml = "agents: { solo: { agent_kind: claude-code, workspace: project } }";
    let Some(project) = Project::with_clis(yaml) else { return };
    project.write("birds.txt", "crow\n");
    let run = project.spawn(&["run", "--yes"]);
    project.server.next_of(Cli::Claude).shell("echo rook >> birds.txt");
    project.server.next_of(Cli::Claude).shell("echo jay >> birds.txt");
    project.server.next_of(Cli::Claude).say("Done.");
    run.exits(0);
    let first = events(&project, "tool.completed")[0]["seq"].to_string();
    project.exits(0, &["undo", "-y", "--to", &first]);
    assert_eq!(project.file("birds.txt").unwrap(), "crow\nrook\n");
    project.exits(0, &["undo", "-y"]);
    assert_eq!(project.file("birds.txt").unwrap(), "crow\n");
}

#[test]
fn a_backup_gives_no_file_away_and_its_restored_copy_can_undo() {
    let project = Project::new(IN_CHECKOUT);
    project.write(".env", "API_TOKEN=Zk8q2LmPw7Rt\n");
    turn(&project, &[], vec![shell("rm .env")]);
    let file = project.scratch.path().join("backup.tar.gz");
    project.exits(0, &["backup", file.to_str().unwrap()]);
    let mut unpacked = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(fs::File::open(&file).unwrap()), &mut unpacked)
        .unwrap();
    lacks(&String::from_utf8_lossy(&unpacked), "Zk8q2");
    project.exits(0, &["restore", file.to_str().unwrap(), "-p", "copy"]);
    project.exits(0, &["undo", "-y", "-p", "copy"]);
    has(&project.file(".env").unwrap(), "Zk8q2");
}

fn random_command(random: &mut fastrand::Rng) -> String {
    const PATHS: [&str; 9] =
        ["a", "b", "a/a", "a/b", "b/a", "a/a/b", "'c d'", "鳥", "\"$(printf 'e\\377\\nf')\""];
    let step = |_| {
        let [one, other] = [(); 2].map(|()| PATHS[random.usize(..PATHS.len())]);
        let number = random.u32(..);
        match random.u8(..10) {
            0 | 1 => format!("echo {number} >> {one}"),
            2 => format!("printf '\\0\\377{number}\\r\\n' > {one}"),
            3 => format!("rm -rf {one}; mkdir -p {one}"),
            4 => format!("chmod -R u+w {one}; rm -rf {one}"),
            5 => format!("ln -sfn {other} {one}"),
            6 => format!("mv {one} {other}"),
            7 => format!("chmod {} {one}", ["700", "755", "500", "1777", "750"][random.usize(..5)]),
            8 => format!("mkdir -p {one} && : > {one}/empty"),
            _ => format!("cp -a {one} {other}"),
        }
    };
    (0..6).map(step).collect::<Vec<_>>().join("; ")
}

#[test]
fn undoing_to_any_event_gives_its_files_after_edits_commands_and_kills() {
    for seed in 0..4 {
        let (project, mut random) = (Project::new(SOLO), fastrand::Rng::with_seed(seed));
        let (root, mut states) = (project.workspace("solo"), Vec::new());
        let mut was_killed = false;
        for _ in 0..4 {
            let _ = fs::remove_file(root.join("beacon"));
            let mut beacon = project.beacon("solo");
            let run = project.spawn(if was_killed { &["run"] } else { &["run", "-m", "Go on."] });
            let mut request = project.server.next();
            for _ in 0..3 {
                states.push((last_event(&project), files(&root)));
                let written = json!({"path": format!("b/{}", random.u8(..3)), "content": random.u32(..).to_string()});
                let call = if random.u8(..4) == 0 {
                    ("file_write", written)
                } else {
                    shell(&random_command(&mut random))
                };
                request.calls([call]);
                request = project.server.next();
            }
            states.push((last_event(&project), files(&root)));
            was_killed = random.bool();
            if !was_killed {
                request.say("Done.");
                run.exits(0);
                continue;
            }
            let command =
                format!("{}; exec > beacon; echo ready; sleep 600", random_command(&mut random));
            request.calls([shell(&command)]);
            beacon.wait_for("ready");
            run.kill();
            beacon.whole();
        }
        random.shuffle(&mut states);
        for (event, then) in states {
            project.exits(0, &["undo", "--yes", "--to", &event]);
            assert_eq!(files(&root), then, "seed {seed}, event {event}");
        }
    }
}

#[test]
fn a_chat_shows_its_changes_and_takes_its_last_turn_back() {
    let project = crate::chat::assistant();
    project.write("birds.txt", "crow\n");
    let Some(mut tmux) = crate::tmux::Tmux::start(&project, &["chat", "--yes"]) else { return };
    for bird in ["rook", "jay"] {
        tmux.ready();
        tmux.type_line("Add one.");
        project.server.next().calls([shell(&format!("echo {bird} | tee -a birds.txt > .env"))]);
        project.server.next().say(&format!("Added a {bird}."));
        tmux.shows(&format!("Added a {bird}."));
    }
    tmux.ready();
    tmux.type_line("/diff");
    has(&tmux.shows(" crow\n+rook\n+jay"), ".env is not shown");
    tmux.type_line("/undo");
    has(&tmux.shows("brings the changes back"), "restore  birds.txt");
    assert_eq!(project.file("birds.txt").unwrap(), "crow\nrook\n");
    tmux.type_line("What now?");
    has(&project.server.next().new_messages().join("\n"), "The user has undone changes");
}
