//! What a user can put into a chat: files, images, commands of their own, and messages in mid-turn.

use std::fs;

use serde_json::json;

use crate::chat::{assistant, exchange};
use crate::delegating::fed;
use crate::harness::*;
use crate::tmux::Tmux;

/// The start of a PNG of 2 by 3 pixels, and its Base64.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x02\0\0\0\x03\x08\x02\0\0\0\0";
const PNG_URL: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAIAAAADCAIAAAAA";
const TOKEN: &str = "tok-4f9a1c7e2b8d6035";

#[test]
fn a_file_is_completed_attached_and_counts_as_read() {
    let project = assistant();
    project.write("src/wading birds.txt", "heron\negret\nstork\n");
    project.write("target/wading.o", "");
    project.write(".gitignore", "target\n");
    let Some(mut tmux) = Tmux::start(&project, &["chat", "--yes"]) else { return };
    tmux.ready();
    tmux.type_text("Ask @bob about @wad");
    lacks(&tmux.shows("› src/wading birds.txt"), "wading.o");
    tmux.press("Tab");
    tmux.type_line("and @gone.txt now");
    let request = project.server.next();
    has(
        request.last(),
        "Attached: `src/wading birds.txt`\n\n```\n1: heron\n2: egret\n3: stork\n```",
    );
    let screen = tmux.shows("@gone.txt names no file");
    has(&screen, "attached src/wading birds.txt, 3 lines");
    lacks(&screen, "@bob names");
    request.call("file_write", json!({"path": "src/wading birds.txt", "content": "ibis\n"}));
    project.server.next().say("Replaced.");
    tmux.shows("Replaced.");
    assert_eq!(project.file("src/wading birds.txt").unwrap(), "ibis\n");
}

#[test]
fn attachments_obey_the_hidden_paths_the_deny_rules_and_the_masks() {
    let project = assistant();
    project.configure("task: null\npermissions: { deny: [{ path: 'private/**' }] }");
    project.write("private/diary.txt", "the-heron-nests\n");
    project.write(".env", &format!("API_TOKEN={TOKEN}\n"));
    project.write("notes.txt", &format!("{TOKEN} and {KEY}\n"));
    let outside = project.scratch.path().join("outside.txt");
    fs::write(&outside, "the-heron-nests").unwrap();
    fs::write(outside.with_extension("png"), PNG).unwrap();
    for (link, target) in [
        ("link.txt", "../outside.txt"),
        ("link.png", "../outside.png"),
        ("alias", "private/diary.txt"),
    ] {
        std::os::unix::fs::symlink(target, project.root().join(link)).unwrap();
    }
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    let hidden = project.state("picture.png");
    fs::write(&hidden, PNG).unwrap();
    let refused = [
        ("private/diary.txt", "is denied"),
        ("alias", "is denied"),
        ("link.txt", "outside what you may read"),
        ("link.png", "outside what you may read"),
        (outside.to_str().unwrap(), "outside what you may read"),
        (hidden.to_str().unwrap(), "outside what you may read"),
    ];
    for (path, why) in refused {
        tmux.press("C-l");
        tmux.until(|screen| screen == ">");
        tmux.type_line(&format!("See @{path} now"));
        tmux.until(|screen| screen.replace('\n', "").contains(why));
    }
    let sent = exchange(&project, &mut tmux, "See @notes.txt @.env now", "Seen.").to_string();
    has(&sent, "1: [secret] and [secret]");
    has(&sent, "API_TOKEN=[secret]");
    for private in [TOKEN, KEY, "the-heron-nests", "base64"] {
        lacks(&sent, private);
    }
    lacks(&project.stored(), TOKEN);
}

#[test]
fn a_dropped_screenshot_reaches_the_model_as_an_image() {
    let project = assistant();
    let screenshot = project.scratch.path().join("Screen shot.png");
    fs::write(&screenshot, PNG).unwrap();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.paste(&format!("'{}'", screenshot.display()));
    tmux.type_line("What is this?");
    let request = project.server.next();
    let message = request.messages().last().unwrap().clone();
    assert_eq!(message["content"][1]["image_url"]["url"], PNG_URL);
    request.say("A wren.");
    has(&tmux.shows("A wren."), "2x3 pixels");
    let later = exchange(&project, &mut tmux, "Sure?", "Quite.");
    assert!(later["messages"].as_array().unwrap().contains(&message));
}

#[test]
fn the_agent_learns_a_users_command_with_their_next_message() {
    let mut project = assistant();
    project.env.push(("FORGE_TOKEN", TOKEN.into()));
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.type_line("!echo $FORGE_TOKEN; echo oops >&2; touch ../mine; exit 3");
    tmux.shows("[secret]\noops\n[exit code 3]");
    assert!(project.scratch.path().join("mine").exists());
    tmux.ready();
    tmux.type_line("!echo up$((1 + 1)); sleep 600");
    tmux.shows("│ up2");
    tmux.press("C-c");
    tmux.shows("up2\n[was stopped]");
    assert_eq!(project.server.unanswered(), 0);

    tmux.ready();
    tmux.type_line("Why?");
    let request = project.server.next();
    let (told, asked) = request.last().split_once("<message").unwrap();
    has(told, "exit 3\n</command>\n<output>\n[secret]\noops\n[exit code 3]\n</output>");
    has(told, "[was stopped]");
    has(asked, "Why?");
}

#[test]
fn a_scripts_input_runs_no_command_and_allows_no_read_that_would_ask() {
    let project = assistant();
    project.write(".env", &format!("API_TOKEN={TOKEN}\n"));
    let chat = fed(&project, &["chat"], "See @.env\r\n!touch made\r\n".into());
    let request = project.server.next();
    has(request.last(), "\n!touch made\n");
    lacks(request.last(), "API_TOKEN");
    request.say("No.");
    has(&chat.exits(1).stderr, ".env: reading it needs an approval");
    assert_eq!(project.file("made"), None);
}

#[test]
fn what_is_typed_during_a_turn_reaches_the_next_step_and_answers_no_question() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.type_line("Count.");
    let request = project.server.next();
    tmux.type_line("Only the owls.");
    tmux.shows("1 message waits for its next step");
    tmux.type_text("y");
    tmux.shows("> y\n");
    request.calls([shell("echo counted")]);
    lacks(&tmux.shows("an approval waits until your line is sent or cleared"), "Allow?");
    tmux.press("Enter");
    tmux.until(|screen| screen.ends_with("reason:"));
    tmux.type_line("y");
    let request = project.server.next();
    let [result, typed] = request.new_messages()[..] else {
        panic!("{:?}", request.new_messages())
    };
    has(result, "counted");
    has(typed, "Only the owls.");
    tmux.press("Escape");
    request.wait_for_hangup();
    has(&tmux.ready(), "interrupted by the user");
    tmux.press("C-c");
    tmux.shows("press Ctrl-C again to leave");
    tmux.press("C-c");
    tmux.shows("exit 0");
}

#[test]
fn long_pasted_and_recalled_text_arrives_as_it_was_written() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    let long = "鳥 wren ".repeat(700) + "end";
    has(&exchange(&project, &mut tmux, &long, "Long.").to_string(), &long);
    tmux.ready();
    let lines = "one\n\ttwo\n".repeat(600);
    tmux.paste(&lines);
    tmux.type_line("kite\\");
    tmux.type_line("three");
    let request = project.server.next();
    has(request.last(), &format!("{lines}kite\nthree"));
    request.say("Pasted.");
    tmux.ready();
    tmux.press("C-r");
    tmux.type_line("WREN");
    tmux.press("M-b");
    tmux.type_line("the ");
    has(project.server.next().last(), "wren the end");
}
