//! `volery chat`, driven in tmux.

use std::fs;
use std::io::Write;

use serde_json::json;
use volery_testkit::{finish_event, text_event};

use crate::harness::*;
use crate::tmux::Tmux;

pub fn assistant() -> Project {
    let project = Project::new("task: null");
    project.write(
        ".volery/agents/main.md",
        "---\nmodel: main\nsubagents: [scout]\n---\nHelp the user.",
    );
    project.write(
        ".volery/agents/scout.md",
        "---\nmodel: main\ndescription: Finds things.\n---\nLook around.",
    );
    project.write(
        ".volery/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies up.\n---\nSort the imports.",
    );
    project
}

/// Types a message, and answers it.
pub fn exchange(project: &Project, tmux: &mut Tmux, said: &str, answer: &str) -> serde_json::Value {
    tmux.ready();
    tmux.type_line(said);
    let request = project.server.next();
    let body = request.body.clone();
    request.say(answer);
    tmux.shows(answer);
    body
}

#[test]
fn a_reply_streams_as_markdown_and_ends_with_the_meter() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    has(&tmux.ready(), "main on main");
    tmux.type_line("Which 鳥?");
    let mut request = project.server.next();
    has(request.last(), "Which 鳥?");
    request.begin([text_event("# Birds\n- the **wren**\n- the her")]);
    has(&tmux.shows("Birds\n• the wren\n• the her\n"), "Ctrl-C interrupts");
    has(&tmux.coloured(), "\x1b[1mwren");
    request.write(
        format!("data: {}\n\ndata: {}\n\ndata: [DONE]\n\n", text_event("on"), finish_event("stop"))
            .as_bytes(),
    );
    let screen = tmux.ready();
    has(&screen, "> Which 鳥?\nBirds\n• the wren\n• the heron\n  context ");
    has(&screen, "of 260.0k (0%) · 100 in, 10 out");
    lacks(&screen, "Ctrl-C");
    tmux.press("C-d");
    tmux.shows("exit 0");
}

#[test]
fn an_edit_is_shown_as_a_diff_and_can_be_denied_allowed_or_allowed_for_the_chat() {
    let project = assistant();
    project.write("birds.txt", "wren\nheron\n");
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.type_line("Edit it.");
    let edit = |search, replace| json!({"operations": [{"op": "update", "path": "birds.txt", "search": search, "replace": replace}]});
    for (number, search, replace, answer) in
        [(1, "heron", "duck", "n No ducks."), (2, "heron", "swift", "y"), (3, "wren", "owl", "a")]
    {
        project.server.next().call("file_patch", edit(search, replace));
        let screen = tmux.until(|screen| {
            screen.contains(&format!("Approval {number}")) && screen.ends_with("reason:")
        });
        has(&screen, &format!("    -{search}\n    +{replace}\n"));
        tmux.type_line(answer);
    }
    let request = project.server.next();
    has(request.texts("tool")[0], "They said: No ducks.");
    request.call("file_patch", edit("owl", "kite"));
    project.server.next().say("Edited.");
    lacks(&tmux.shows("Edited."), "Approval 4");
    assert_eq!(fs::read_to_string(project.root().join("birds.txt")).unwrap(), "kite\nswift\n");
}

#[test]
fn ctrl_c_interrupts_the_turn_with_its_sub_agents_and_the_chat_goes_on() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.type_line("Search.");
    project
        .server
        .next()
        .call("task", json!({"subagent_type": "scout", "description": "Find the wren."}));
    let scout = project.server.next_from("scout");
    has(&tmux.shows("scout~2  thinking"), "starts scout~2: Find the wren.");
    tmux.press("C-c");
    scout.wait_for_hangup();
    has(&tmux.ready(), "interrupted by the user");
    let next = exchange(&project, &mut tmux, "Never mind.", "Very well.");
    has(&next.to_string(), "Interrupted");
}

#[test]
fn slash_commands_history_and_continue() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    exchange(&project, &mut tmux, "Remember the heron.", "Noted, at length. ".repeat(4).trim_end());
    has(
        &exchange(&project, &mut tmux, "/skill tidy src/lib.rs", "Tidied.").to_string(),
        "Sort the imports.\\n\\nApply it to this: src/lib.rs",
    );
    tmux.ready();
    tmux.type_line("/compact");
    project.server.next().say("We spoke of a heron.");
    tmux.shows("is summarised");
    has(&exchange(&project, &mut tmux, "And?", "Still here.").to_string(), "We spoke of a heron.");

    for (line, shown) in [
        ("/agents", "Finds things."),
        ("/skill", "Tidies up."),
        ("/compct", "Did you mean /compact?"),
        ("/agents scuot", "Did you mean `scout`?"),
    ] {
        tmux.ready();
        tmux.type_line(line);
        tmux.shows(shown);
    }
    tmux.ready();
    tmux.type_line("/new");
    tmux.shows("> /new\n  main on main");
    lacks(
        &exchange(&project, &mut tmux, "/etc/hosts is empty", "A fresh start.").to_string(),
        "heron",
    );
    tmux.ready();
    tmux.type_line("/quit");
    tmux.shows("exit 0");

    let mut tmux = Tmux::start(&project, &["chat", "--continue"]).unwrap();
    has(&tmux.ready(), "A fresh start.");
    tmux.press("Up");
    tmux.shows("> /quit");
    tmux.press("C-u");
    has(
        &exchange(&project, &mut tmux, "Back.", "Welcome back.").to_string(),
        "/etc/hosts is empty",
    );
}

#[test]
fn a_broken_edit_is_reported_above_the_line_being_typed() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    project.write(".volery/agents/main.md", "---\nmodle: main\n---\nBroken.");
    has(&tmux.shows("modle"), "the previous one still applies");
    has(&exchange(&project, &mut tmux, "Hello.", "As before.").to_string(), "Help the user.");
}

#[test]
fn with_no_terminal_lines_come_from_stdin_and_an_approval_ends_the_chat_until_it_is_continued() {
    let project = assistant();
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let chat = Process::spawn(project.command(&["chat"]).stdin(input));
    writeln!(keyboard, "One.\nTwo.").unwrap();
    project.server.next().say("**First.**");
    project.server.next().calls([shell("echo ran")]);
    assert_eq!(chat.exits(3).stdout, "**First.**\n");

    project.exits(0, &["approvals", "allow", "1", "--for-chat"]);
    let chat = project.spawn(&["chat", "--continue"]);
    project.server.next().calls([shell("echo again")]);
    let request = project.server.next();
    assert_eq!(request.texts("tool"), ["ran\n[exit code 0]", "again\n[exit code 0]"]);
    request.say("Second.");
    assert_eq!(chat.exits(0).stdout, "Second.\n");
}

#[test]
fn a_turn_that_a_kill_broke_off_waits_for_continue() {
    let project = assistant();
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let chat = Process::spawn(project.command(&["chat"]).stdin(input));
    writeln!(keyboard, "Search.").unwrap();
    let task = |brief| ("task", json!({"subagent_type": "scout", "description": brief}));
    project.server.next().calls([task("One."), task("Two.")]);
    let (asking, thinking) = (project.server.next(), project.server.next());
    chat.kill();
    drop((asking, thinking));

    // One scout comes to an approval, while the other's request is lost again.
    let chat = project.spawn(&["chat", "--continue"]);
    let (asking, thinking) = (project.server.next(), project.server.next());
    asking.calls([shell("touch made")]);
    chat.exits(3);
    drop(thinking);

    let run = project.spawn(&["run", "--yes", "-m", "Hello."]);
    let request = project.server.next();
    has(request.last(), "Hello.");
    request.say("Hello back.");
    assert_eq!(run.exits(0).stdout.trim(), "Hello back.");
    has(&project.exits(0, &["chat"]).stderr, "main~1 was interrupted");
    has(&project.exits(0, &["approvals", "allow", "1"]).stdout, "volery chat --continue main~1");
    assert!(!project.root().join("made").exists());

    let chat = project.spawn(&["chat", "--continue", "main~1"]);
    (0..2).for_each(|_| project.server.next_from("scout").say("Looked."));
    project.server.next_from("main").say("Found.");
    assert_eq!(chat.exits(0).stdout, "Found.\n");
    assert!(project.root().join("made").exists());
}

#[test]
fn a_chat_takes_over_when_the_one_that_hosts_quits() {
    let project = assistant();
    let Some(mut first) = Tmux::start(&project, &["chat"]) else { return };
    first.ready();
    let [mut busy, mut idle] = [(); 2].map(|()| Tmux::start(&project, &["chat"]).unwrap());
    exchange(&project, &mut idle, "Remember the heron.", "Noted.");
    busy.ready();
    busy.type_line("Think.");
    let lost = project.server.next();
    first.type_line("/quit");
    lost.wait_for_hangup();
    project.server.next().say("Thought.");
    busy.shows("Thought.");
    busy.ready();
    busy.type_line("/quit");
    busy.shows("exit 0");
    has(&exchange(&project, &mut idle, "Still there?", "I am.").to_string(), "the heron");
}
