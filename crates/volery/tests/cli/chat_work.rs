//! What a chat shows of its agent's work, and the commands that steer it.

use serde_json::json;

use crate::chat::{assistant, exchange};
use crate::harness::*;
use crate::tmux::Tmux;

#[test]
fn a_commands_output_is_shown_as_it_comes_masked_printable_and_bounded() {
    let project = assistant();
    project.write("key.txt", KEY);
    let Some(mut tmux) = Tmux::start(&project, &["chat", "--yes"]) else { return };
    tmux.ready();
    tmux.type_line("Build.");
    let build = r"seq 100000; printf '\033[31mred\033[0m \a'; cat key.txt; echo; until [ -e go ]; do sleep 0.05; done; echo late >&2; exit 2";
    project.server.next().calls([shell(build)]);
    let screen = tmux.shows("│ 100000\n  │ red \\u{7}[secret]\n");
    lacks(&screen, "│ 99990");
    project.write("go", "");
    let request = project.server.next();
    has(request.last(), "[secret]\n[stderr]\nlate\n");
    assert!(request.last().starts_with("1\n2\n") && request.last().ends_with("[exit code 2]"));
    request.say("It failed.");
    let screen = tmux.shows("  [exit code 2]\nIt failed.");
    has(&screen, "earlier lines");
    lacks(&screen, KEY);
}

#[test]
fn an_edit_that_nobody_is_asked_about_is_shown_as_a_diff() {
    let project = assistant();
    project.configure("task: null\npermissions: { allow: [file.*] }");
    project.write("birds.txt", "wren\nheron\n");
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    tmux.ready();
    tmux.type_line("Edit.");
    let edit = |search| json!({"path": "birds.txt", "search": search, "replace": "swift"});
    let new = json!({"path": "new.txt", "content": "owl\n"});
    project.server.next().calls([
        ("file_patch", edit("heron")),
        ("file_write", new),
        ("file_patch", edit("dodo")),
    ]);
    let request = project.server.next();
    lacks(&request.new_messages().concat(), "@@");
    request.say("Edited.");
    let screen = tmux.shows("Edited.");
    has(&screen, "  birds.txt +1 -1\n    @@ -1,2 +1,2 @@\n     wren\n    -heron\n    +swift\n");
    has(&screen, "  new.txt +1 -0\n    @@ -0,0 +1 @@\n    +owl\n");
    lacks(&screen, "-dodo");
}

#[test]
fn a_chat_keeps_its_chosen_model_and_tells_its_cost() {
    let project = assistant();
    let big = "{ provider: mock, model: albatross, price: { input: 10000, output: 0 } }";
    project.configure(&format!(
        "task: null\nbackend: {{ runner: {{ models: {{ presets: {{ big: {big} }} }} }} }}"
    ));
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    assert_eq!(exchange(&project, &mut tmux, "One.", "First.")["model"], "wren");
    tmux.ready();
    tmux.type_line("/model nothing");
    tmux.shows("error: ");
    tmux.type_line("/model");
    tmux.shows("› main\n  big");
    tmux.press("Down");
    tmux.press("Enter");
    tmux.shows("its next turn is on big");
    tmux.type_line("/quit");
    tmux.shows("exit 0");

    project.configure(&format!("task: null\nlimits: {{ usd: 5000 }}\nbackend: {{ runner: {{ models: {{ presets: {{ big: {big} }} }} }} }}"));
    let mut tmux = Tmux::start(&project, &["chat", "-c"]).unwrap();
    let second = exchange(&project, &mut tmux, "Two.", "Second.");
    assert_eq!(second["model"], "albatross");
    has(&second.to_string(), "First.");
    tmux.ready();
    tmux.type_line("/cost");
    let screen = tmux.shows("The project: $1.00 of $5000");
    has(&screen, "This chat: 200 in, 20 out");
    has(&screen, "big: 100 in, 10 out, $1.00");
}

#[test]
fn an_earlier_chat_is_picked_by_its_first_words() {
    let project = assistant();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    for (said, answer) in [("About herons.", "They wade."), ("About owls.", "They hoot.")] {
        exchange(&project, &mut tmux, said, answer);
        tmux.ready();
        tmux.type_line("/new");
    }
    tmux.type_line("/plan");
    tmux.shows("plan>");
    tmux.press("C-d");
    tmux.shows("exit 0");

    let mut tmux = Tmux::start(&project, &["chat", "--resume"]).unwrap();
    let screen = tmux.shows("About herons.");
    has(&screen, "› main~2");
    lacks(&screen, "main~3");
    tmux.type_line("heron");
    tmux.shows("> About herons.\nThey wade.");
    let sent = exchange(&project, &mut tmux, "More.", "They fish.").to_string();
    has(&sent, "They wade.");
    lacks(&sent, "owls");
}

#[test]
fn a_task_gets_the_work_with_the_chat_so_far_and_does_it_on_a_branch() {
    let project = assistant();
    project.commit_all();
    let Some(mut tmux) = Tmux::start(&project, &["chat"]) else { return };
    exchange(&project, &mut tmux, "The list goes in birds.txt.", "Then sort it by size.");
    tmux.ready();
    tmux.type_line("/task Write the list.");
    let request = project.server.next();
    for known in ["Write the list.", "The list goes in birds.txt.", "Then sort it by size."] {
        has(request.last(), known);
    }
    tmux.shows("works in the background");
    has(&exchange(&project, &mut tmux, "Meanwhile?", "Waiting.").to_string(), "handed this work");
    request.calls([shell("echo wren > birds.txt")]);
    project.server.next().complete("It is written.");
    tmux.shows("completed: It is written.");
    assert_eq!(project.file("birds.txt"), None);
    let task = project.column(&["task", "list"], "task_id").remove(0);
    has(&project.exits(0, &["task", "diff", task.as_str().unwrap()]).stdout, "+wren");
}
