//! `volery tui` in a real terminal, beside real hosts.

use std::io::Write;

use rustix::process::Signal;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::json;
use volery_testkit::text_event;

use crate::harness::*;
use crate::tmux::Tmux;
use crate::workers::{order, workshop};

const LEAD: &str =
    "agents: { lead: { workspace: project, tools: [file.*, shell.exec, completion.submit] } }";

/// A pane that says what it reads.
const PARROT: &str = r#"
multiplexer: tmux
adapters:
  parrot:
    protocol: command
    command: sh
    args: [-c, 'echo perched; while read -r line; do echo "parrot says $line"; done']
submit: { agent: parrot }
"#;

impl Tmux {
    /// Presses the key, and waits for what it brings up.
    #[track_caller]
    fn key(&mut self, key: &str, shown: &str) -> String {
        self.press(key);
        self.shows(shown)
    }

    #[track_caller]
    fn line(&mut self, text: &str, shown: &str) -> String {
        self.type_line(text);
        self.shows(shown)
    }
}

#[test]
fn a_person_follows_a_run_from_before_its_start_to_its_approved_report() {
    let project = Project::new(LEAD);
    let Some(mut tui) = Tmux::start(&project, &["tui"]) else { return };
    tui.shows("No project here yet");

    // Its input is open, so it waits at an approval as it would for a person.
    let (run, _keys) = Process::on_terminal(project.command(&["run"]));
    let mut reply = project.server.next();
    tui.shows("thinking · woke for");
    reply.begin([text_event("So far \x1b]0;title\x07two wrens")]);
    tui.shows(r"So far \u{1b}]0;title\u{7}two wrens▍");

    tui.key("s", "To lead · P2");
    tui.key("Tab", "P1");
    tui.key("Tab", "P0");
    tui.line("Count the owls too.", "Sent to lead.");
    reply.wait_for_hangup();
    let reply = project.server.next();
    has(reply.last(), "Count the owls too.");

    reply.call("file_write", json!({"path": "count.md", "content": "owls: 3\n"}));
    tui.shows("Needs you  1 approval");
    has(&tui.key("!", "+owls: 3"), "path: count.md");
    tui.key("y", "Allowed.");
    project.server.next().calls([shell("rm count.md")]);
    tui.shows("The selected row is gone");
    tui.key("y", "y does nothing here");
    tui.key("j", "command: rm count.md");
    tui.key("n", "Deny approval 2");
    tui.line("Keep it.", "Denied.");
    let reply = project.server.next();
    has(reply.last(), "Keep it.");
    assert_eq!(project.file("count.md").unwrap(), "owls: 3\n");

    reply.calls([submit("Three owls.")]);
    run.exits(0);
    tui.shows("a report to review");
    tui.key("!", "request changes");
    tui.key("n", "What should change?");
    tui.line("Name the wood.", "No agent works until `volery run`");
    tui.shows("not running");

    let run = project.spawn(&["run"]);
    let mut reply = project.server.next();
    has(reply.last(), "Name the wood.");
    tui.key("1", "thinking");
    reply.begin([text_event("East.")]);
    tui.shows("East.▍");
    tui.key("c", "Interrupt lead?");
    tui.key("y", "Interrupted lead.");
    reply.wait_for_hangup();
    run.kill();

    let run = project.spawn(&["run", "-m", "Go on."]);
    project.server.next().calls([submit("Three owls, in the east wood.")]);
    run.exits(0);
    tui.shows("a report to review");
    tui.key("4", "Three owls, in the east wood.");
    tui.key("y", "Approved.");
    assert_eq!(project.column(&["status"], "status"), ["completed"]);
    lacks(&tui.key("q", "exit 0"), "Approvals");
}

#[test]
fn a_person_steers_a_pane_attaches_comes_back_and_cancels() {
    let project = Project::new(PARROT);
    if volery_testkit::program("tmux").is_none() {
        return;
    }
    let team = project.column(&["team", "create", "Parrots"], "team_id").remove(0);
    let task = project.hand_over("Repeat.", &["--team", team.as_str().unwrap()]);
    let mut tui = Tmux::start(&project, &["tui"]).unwrap();
    tui.shows("Tasks (1)");
    tui.key("2", "perched");
    tui.key("s", &format!("Steer {task}"));
    tui.line("Hello.", "has received the message");

    // No commit and no key tells of this.
    let attach = project.column(&["task", "status", &task], "attach_command").remove(0);
    let socket = attach.as_array().unwrap().iter().rev().nth(1).unwrap().as_str().unwrap();
    let typing = ["-S", socket, "send-keys", "unasked", "Enter"];
    Process::spawn(&mut project.command_of("tmux".into(), &typing)).exits(0);
    tui.shows("parrot says unasked");

    tui.key("a", "Ctrl-b d detaches");
    tui.line("by hand", "parrot says by hand");
    tui.press("C-b");
    tui.key("d", "Tasks (1)");
    tui.shows("parrot says by hand");

    tui.key("t", "Parrots");
    tui.key("s", "Steer all of");
    tui.line("All of you.", "has received the message");
    tui.key("Enter", "All of you.");
    tui.key("c", &format!("Cancel {task}"));
    tui.key("y", &format!("Cancelled {task}."));
    assert_eq!(project.column(&["task", "status", &task], "status"), ["cancelled"]);
    tui.shows("d delete");
    tui.key("d", &format!("Delete {task}"));
    tui.key("y", &format!("Removed {task}."));

    tui.key("2", "No tasks.");
    tui.key("N", "objective");
    tui.line("Again.", "is given to parrot");
    tui.shows("perched");
    tui.key("X", "Stop the project?");
    tui.key("y", "cancelled 1 task");
    tui.shows("C clean up");
    tui.key("C", "Remove every ended");
    tui.key("y", "Removed t_");
    assert!(project.json(&["task", "list"]).is_empty());
}

#[test]
fn a_person_watches_a_backlog_and_continues_the_task_that_gave_up() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let Some(mut tui) = Tmux::start(&project, &["tui"]) else { return };
    tui.shows("No project here yet");
    tui.key("b", "Backlogs ─");
    let tasks = json!({
        "nest": format!("Build.{}{}", order("DO", "true"), order("SAY", "failed")),
        "eggs": {"objective": format!("Lay.{}", order("DO", "touch eggs")), "after": "nest"},
    });
    project.write("backlog.yaml", &json!({"tasks": tasks}).to_string());
    project.exits(1, &["backlog", "run", "--into", "night"]);
    let screen = tui.shows("✗ night incomplete");
    for part in ["✗ nest failed", "○ eggs held_up", "0 of 2 tasks have landed", "Backlogs (1)"]
    {
        has(&screen, part);
    }
    tui.key("j", "s continue");
    tui.key("s", "Continue nest");
    let hint = format!("Use twigs.{}{}", order("DO", "touch nest"), order("SAY", "completed"));
    // Tmux takes a `;` at the end for its own.
    tui.type_line(&format!("{hint} Thanks."));
    has(&tui.shows("✓ night landed"), "✓ eggs landed");
    assert_eq!(heard.count(&["Use twigs."]), 1);
    tui.key("k", "2 of 2 tasks have landed");
}

#[test]
fn a_merge_that_is_slow_holds_up_neither_the_screen_nor_quitting() {
    let Some((project, _)) = workshop("") else { return };
    let Some(mut tui) = Tmux::start(&project, &["tui"]) else { return };
    // The check hangs only on the merged result.
    let check = "! { test -e nest && test -e eggs; } || sleep 600";
    let [slow, quick] = ["touch nest", "touch twig"].map(|command| {
        let task = project.hand_over(&order("DO", command), &["--worktree", "--check", check]);
        project.outcome(0, &task);
        task
    });
    project.write("eggs", "");
    project.commit_all();
    tui.shows("Tasks (2)");
    tui.key("2", "Tasks ─");
    tui.key("g", &format!("▌✓ {quick} completed"));
    tui.key("m", "into your checkout?");
    tui.key("y", "on your checkout");
    assert!(project.file("twig").is_some());

    tui.key("j", "m merge");
    tui.key("m", "into your checkout?");
    tui.key("y", "Queued t_");
    tui.shows(&format!("{slow} merging"));
    tui.key("?", "merge into your checkout");
    tui.key("Escape", "in the merge queue");
    tui.key("q", "exit 0");
    project.exits(0, &["task", "cancel", &slow]);
    assert_eq!(project.file("nest"), None);
}

#[test]
fn the_scope_is_the_project_the_path_or_all() {
    let project = Project::new(SOLO);
    let beyond = project.scratch.path().join("beyond");
    let config = project.file("volery.yaml").unwrap();
    let config = config.replace("extends: @import(base.yaml)", &project.file("base.yaml").unwrap());
    project.write("nested/volery.yaml", &config.replace("name: team", "name: nested"));
    project.write("../beyond/volery.yaml", &config.replace("name: team", "name: beyond"));
    for folder in [project.root(), project.root().join("nested"), beyond] {
        project.exits(0, &["init", folder.join("volery.yaml").to_str().unwrap()]);
    }
    let shows = |args: &[&str], header: &str| {
        let Some(mut tui) = Tmux::start(&project, &[&["tui"], args].concat()) else { return };
        has(&tui.shows("Projects ("), &format!("volery  {header} "));
    };
    shows(&[], "team");
    shows(&["-p", "beyond"], "beyond");
    shows(&["--path"], "2 projects");
    shows(&["--all"], "3 projects");
    project.configure(&format!("{SOLO}\ntui: {{ scope: path }}"));
    shows(&[], "2 projects");
}

#[test]
fn it_needs_a_terminal_and_gives_it_back() {
    let project = Project::new(SOLO);
    has(&project.exits(2, &["tui"]).stderr, "needs a terminal");
    project.exits(0, &["init", "volery.yaml"]);
    for (signal, code) in [(None, 0), (Some(Signal::TERM), 143)] {
        let mut command = project.command(&["tui"]);
        command.env("NO_COLOR", "1");
        let (mut tui, mut keys) = Process::wholly_on_terminal(command);
        tui.stderr.wait_for("\x1b[?1049h");
        tcsetwinsize(&keys, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        keys.write_all(b"r").unwrap();
        tui.stderr.wait_for("Agents");
        lacks(&tui.stderr.so_far(), "\x1b[38;");
        let is_cooked =
            |keys: &_| tcgetattr(keys).unwrap().local_modes.contains(LocalModes::ICANON);
        assert!(!is_cooked(&keys));
        match signal {
            Some(signal) => tui.signal(signal),
            None => keys.write_all(b"q").unwrap(),
        }
        has(&tui.exits(code).stderr, "\x1b[?2004l\x1b[?1049l\x1b[?25h");
        assert!(is_cooked(&keys));
    }
}
