//! What Volery's own work leaves behind when a signal ends it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::task_branches::git;

const SIGNALS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::KILL];

fn names(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Sends the signal once the process has a file open below `folder`. Returns false if it ends first.
fn interrupt(project: &Project, args: &[&str], signal: Signal, folder: &Path) -> bool {
    // A shell starts a background job with INT ignored, and the tests may be such a job.
    let args = [&["--default-signal=INT", env!("CARGO_BIN_EXE_volery")], args].concat();
    let mut process = Process::spawn(&mut project.command_of(PathBuf::from("/usr/bin/env"), &args));
    let descriptors = PathBuf::from(format!("/proc/{}/fd", process.pid()));
    let deadline = std::time::Instant::now() + volery_testkit::PATIENCE;
    let is_below = |file: PathBuf| file.parent().is_some_and(|it| it.starts_with(folder));
    loop {
        let open: Vec<_> = fs::read_dir(&descriptors).into_iter().flatten().flatten().collect();
        if open.is_empty() {
            process.exits(0);
            return false;
        }
        if open.iter().flat_map(|it| fs::read_link(it.path())).any(is_below) {
            process.signal(signal);
            process.stderr.whole();
            return true;
        }
        assert!(std::time::Instant::now() < deadline, "{}", process.stderr.whole());
    }
}

#[test]
fn a_backup_a_restore_and_a_fork_leave_nothing() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().say("Done.");
    run.exits(0);
    // Enough to keep each of them busy for a moment.
    fs::create_dir_all(project.workspace("solo")).unwrap();
    for number in 0..3000 {
        let mut file =
            fs::File::create(project.workspace("solo").join(number.to_string())).unwrap();
        file.write_all(&[7; 1000]).unwrap();
    }
    let [safe, archive, forks] = ["safe", "state/archive", "state/projects/.forks"]
        .map(|name| project.scratch.path().canonicalize().unwrap().join(name));
    fs::create_dir(&safe).unwrap();
    let whole = project.scratch.path().join("whole.tar.gz");
    project.exits(0, &["backup", whole.to_str().unwrap()]);
    let mut copies = (0..).map(|number| format!("copy{number}"));
    for signal in SIGNALS {
        for (args, folder) in [
            (&["backup"][..], &safe),
            (&["restore", whole.to_str().unwrap(), "-p"], &archive),
            (&["fork"], &forks),
        ] {
            // On a busy machine the work may be done before the signal comes.
            let was_in_time = copies.by_ref().take(10).any(|name| {
                let backup = safe.join(format!("{name}.tar.gz"));
                let target = if folder == &safe { backup.to_str().unwrap() } else { &name };
                let was_sent = interrupt(&project, &[args, &[target]].concat(), signal, folder);
                let is_done = backup.exists();
                if is_done {
                    project.exits(0, &["restore", target, "-p", &name]);
                    fs::remove_file(&backup).unwrap();
                }
                assert_eq!(names(folder), [] as [PathBuf; 0], "{args:?} {signal:?}");
                was_sent && !is_done
            });
            assert!(was_in_time, "{args:?} {signal:?}");
        }
    }
}

#[test]
fn a_draft_that_a_power_cut_left_is_swept_by_the_next() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    project.write("safe/volery-partial-0123/journal.sqlite", "half");
    project.exits(0, &["backup", "safe/team.tar.gz"]);
    assert_eq!(names(&project.root().join("safe")), [project.root().join("safe/team.tar.gz")]);
}

/// The first time, the step `hang` says so and never ends. It must end with its host.
fn a_worktree_is_made_again(configure: impl Fn(&Project, &str)) {
    for signal in [Signal::TERM, Signal::KILL] {
        let project = Project::new("");
        let beacon = project.scratch.path().join("beacon");
        rustix::fs::mkfifoat(rustix::fs::CWD, &beacon, 0o666.into()).unwrap();
        let (path, script) = (beacon.display(), project.scratch.path().join("hang"));
        let hang = format!(
            "[ -p {path} ] || exit 0; exec 3> {path}; rm {path}; echo up >&3
             while kill -0 $1; do mkdir -p made/$$; sleep 0.01; done"
        );
        fs::write(&script, hang).unwrap();
        let mut beacon = Text::from(move || fs::File::open(beacon).unwrap());
        configure(&project, &format!("sh {} $PPID", script.display()));

        let task =
            project.hand_over("Count.", &["--worktree", "--agent", "builtin", "--model", "main"]);
        beacon.wait_for("up");
        project.background_hosts().remove(0).1.end(signal);
        beacon.whole();
        let waiting = project.spawn(&["task", "wait", &task]);
        let report = json!({"type": "completed", "message": "Seven."});
        project.server.next().calls([("report_task_event", report)]);
        waiting.exits(0);
        let left = names(&project.state("worktrees"));
        assert_eq!(left.len(), 2, "only the worktree and its receipt: {left:?}");
        assert!(!project.state(&format!("worktrees/{task}/made")).exists());
    }
}

#[test]
fn a_checkout_ends_with_its_host_and_is_made_again() {
    a_worktree_is_made_again(|project, hang| {
        project.write(".gitattributes", "slow filter=slow\n");
        project.write("slow", "text");
        project.commit_all();
        git(project, &["config", "filter.slow.smudge", &format!("{hang} </dev/null; cat")]);
    });
}

#[test]
fn a_setup_command_ends_with_its_host_and_runs_again() {
    a_worktree_is_made_again(|project, hang| {
        project.configure(&format!("worktree: {{ setup: '{hang}' }}"));
        project.commit_all();
    });
}
