//! The state folder on a small file system of its own, which really fills.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::json;
use volery_testkit::{ModelServer, have};

use crate::crash::assert_replays;
use crate::delegating::*;
use crate::harness::*;
use crate::serve_hosting::assert_idle;

const PAGE: u64 = 4096;

struct Disk(PathBuf);

impl Disk {
    fn under(project: &Project) -> Option<Self> {
        let folder = project.scratch.path().join("state");
        fs::create_dir(&folder).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=24m,nr_inodes=500", "tmpfs"]).arg(&folder);
        let is_mounted = mount.stderr(Stdio::null()).status().is_ok_and(|it| it.success());
        have("the right to mount a tmpfs", is_mounted).then(|| Self(folder))
    }

    fn fill(&self) {
        self.fill_but(0);
    }

    fn fill_but(&self, pages: u64) {
        let mut file =
            File::options().create(true).append(true).open(self.0.join("ballast")).unwrap();
        assert_eq!(
            io::copy(&mut io::repeat(0), &mut file).unwrap_err().kind(),
            ErrorKind::StorageFull
        );
        file.set_len(file.metadata().unwrap().len() - pages * PAGE).unwrap();
    }

    fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }

    #[track_caller]
    fn is_blamed_in(&self, text: &str) {
        has(text, &format!("the disk that holds {}", self.0.display()));
        has(text, "is full. Free some space");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
fn a_run_and_its_clients_say_so_and_what_was_acknowledged_is_there_afterwards() {
    let project = Project::new(SOLO);
    let Some(disk) = Disk::under(&project) else { return };
    let run = project.spawn(&["run"]);
    let _lost = project.server.next();
    project.exits(0, &["send", "solo", "Kept."]);
    let mut follower = project.spawn(&["messages", "--follow"]);
    follower.stdout.wait_for("Kept.");
    disk.fill();
    let (send, again) = (project.spawn(&["send", "solo", "Refused."]), "run the command again");
    for (process, advice) in [(send, again), (run, "`volery run -p team`"), (follower, again)] {
        let said = process.exits(1).stderr;
        disk.is_blamed_in(&said);
        has(&said, advice);
    }
    disk.fill();
    assert_eq!(project.column(&["messages"], "body"), ["Kept."]);

    disk.free();
    let run = project.spawn(&["run"]);
    project.server.next().say("Three.");
    let next = project.server.next();
    has(next.last(), "Kept.");
    next.say("Noted.");
    has(&run.exits(0).stdout, "Noted.");
}

#[test]
fn with_no_host_commands_that_write_say_so_and_those_that_read_or_make_room_work() {
    let project = Project::new(SOLO);
    let Some(disk) = Disk::under(&project) else { return };
    disk.fill();
    for args in [&["run"][..], &["demo"], &["serve", "--port", "0"]] {
        disk.is_blamed_in(&project.exits(1, args).stderr);
    }
    disk.free();
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["send", "solo", "Kept."]);
    disk.fill();
    for command in [
        "send solo Refused",
        "run",
        "chat",
        "task submit Count --agent builtin --model main",
        "backup",
    ] {
        disk.is_blamed_in(&project.exits(1, &command.split(' ').collect::<Vec<_>>()).stderr);
    }
    assert_eq!(project.column(&["messages"], "body"), ["Kept."]);
    has(&project.exits(0, &["status"]).stderr, "is full");
    has(&project.exits(0, &["doctor"]).stdout, "intact");
    project.exits(0, &["backup", "../saved.tar.gz"]);
    project.exits(0, &["remove", "--yes"]);
    disk.fill_but(5);
    disk.is_blamed_in(&project.exits(1, &["restore", "../saved.tar.gz"]).stderr);
    disk.free();
    project.exits(0, &["restore", "../saved.tar.gz"]);
    assert_eq!(project.column(&["messages"], "body"), ["Kept."]);
    assert_eq!(fs::read_dir(disk.0.join("archive")).unwrap().count(), 0);

    let _inodes: Vec<_> =
        (0..).map_while(|it| File::create(disk.0.join(format!("{it}"))).ok()).collect();
    disk.is_blamed_in(&project.exits(1, &["send", "solo", "Refused."]).stderr);
}

#[test]
fn a_chat_says_so_and_goes_on_later() {
    let project = Project::new(SOLO);
    let Some(disk) = Disk::under(&project) else { return };
    let chat = fed(&project, &["chat"], "Hello\n".into());
    let request = project.server.next();
    disk.fill();
    request.say("Lost.");
    let said = chat.exits(1).stderr;
    disk.is_blamed_in(&said);
    has(&said, "`volery chat --continue");

    disk.free();
    let chat = fed(&project, &["chat", "--continue"], Vec::new());
    let again = project.server.next();
    has(again.last(), "Hello");
    again.say("Good morning.");
    has(&chat.exits(0).stdout, "Good morning.");
}

#[test]
fn a_background_host_tells_whoever_waits_and_the_task_goes_on_later() {
    let project = Project::new("");
    let Some(disk) = Disk::under(&project) else { return };
    let wait =
        project.spawn(&["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"]);
    let request = project.server.next();
    let (_, host) = project.background_hosts().remove(0);
    disk.fill();
    request.say("Lost.");
    let said = wait.exits(1).stderr;
    disk.is_blamed_in(&said);
    has(&said, "continue with `volery task wait t");
    lacks(&said, "again");
    assert!(host.leaves());

    disk.free();
    let id = project.column(&["task", "list"], "task_id").remove(0);
    let wait = project.spawn(&["task", "wait", id.as_str().unwrap()]);
    project.server.next().complete("Three.");
    assert_eq!(wait.exits(0).stdout, "Three.\n");
    assert!(project.background_hosts().iter().all(|(_, host)| host.leaves()));
}

#[test]
fn a_server_shows_it_rests_and_goes_on_by_itself() {
    let project = Project::new(SOLO);
    let Some(disk) = Disk::under(&project) else { return };
    let mut api = project.api();
    api.post("/run", json!({}));
    let request = project.server.next();
    disk.fill();
    request.say("Lost.");
    let stopped = api.until("", |it| it["hosting"]["reason"].is_string());
    disk.is_blamed_in(stopped["hosting"]["reason"].as_str().unwrap());
    disk.fill();
    has(&api.served.page("/projects/team"), "is full");
    has(&api.refused(Method::POST, "/messages", json!({"body": "Refused."}), 507), "disk_full");
    assert_idle(&api.served);
    assert_eq!(project.server.unanswered(), 0);

    disk.free();
    project.server.next().say("Three.");
    api.served.process.stderr.wait_for("running again");
    api.until("", |it| it["outlook"] == "quiet" && it["hosting"]["by"] == "server");
    assert_eq!(project.column(&["messages"], "body"), ["Three."]);
}

#[test]
fn a_copy_that_has_no_room_stops_nothing_and_is_made_later() {
    let project = Project::new(PAIR);
    let Some(disk) = Disk::under(&project) else { return };
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let report = "heron ".repeat(100_000);
    // The journal has the report twice: in the reply, and on its own.
    disk.fill_but(report.len() as u64 * 5 / 2 / PAGE);
    request.calls([submit(&report)]);
    assert!(run.exits(0).stdout.trim() == report.trim());
    assert!(!project.state("final-report.md").exists());

    disk.free();
    fs::remove_file(project.state("resolved.yaml")).unwrap();
    project.exits(0, &["approve"]);
    assert!(fs::read_to_string(project.state("final-report.md")).unwrap().trim() == report.trim());
    has(&fs::read_to_string(project.state("resolved.yaml")).unwrap(), "Count the birds.");
}

#[test]
fn wherever_it_fills_no_message_is_lost_or_repeated() {
    const STEPS: usize = 12;
    let server = ModelServer::with(|request| {
        match request.texts("assistant").len() {
            step @ ..STEPS => request.calls([send("user", &format!("Bird {step}."))]),
            _ => request.calls([submit("Counted.")]),
        }
        None
    });
    let project = Project::served_by(server, PAIR);
    let Some(disk) = Disk::under(&project) else { return };
    let (mut stops, mut acknowledged) = (std::collections::BTreeSet::new(), Vec::new());
    disk.fill_but(20);
    disk.is_blamed_in(&project.exits(1, &["init", "volery.yaml"]).stderr);
    disk.free();
    project.exits(0, &["init", "volery.yaml"]);
    for pages in (0..).step_by(2) {
        disk.fill_but(pages);
        let run = project.command(&["run"]).output().unwrap();
        if run.status.success() {
            break;
        }
        disk.is_blamed_in(&String::from_utf8_lossy(&run.stderr));
        assert_eq!(run.status.code(), Some(1));
        let events = project.command(&["events"]).output().unwrap();
        stops.insert(events.stdout.len());
        disk.fill_but(pages / 2);
        let note = format!("Note {pages}.");
        let sent = project.command(&["send", "pm", &note]).output().unwrap();
        acknowledged.extend(sent.status.success().then_some(note));
    }
    assert!(stops.len() >= 6 && !acknowledged.is_empty(), "{stops:?} {acknowledged:?}");
    disk.free();
    let bodies = project.column(&["messages"], "body");
    let (notes, birds): (Vec<_>, Vec<_>) =
        bodies.iter().map(|it| it.as_str().unwrap()).partition(|it| it.starts_with("Note"));
    assert_eq!(notes, acknowledged);
    assert_eq!(birds, (0..STEPS).map(|step| format!("Bird {step}.")).collect::<Vec<_>>());
    assert_replays(&project);
}
