use std::io::Write;

use volery_testkit::{finish_event, text_event};

use crate::harness::*;

#[test]
fn the_board_shows_who_is_doing_what_with_tokens_and_time() {
    let project = Project::new(SOLO);
    let (mut run, _keyboard) = Process::on_terminal(project.command(&["run"]));
    project.server.next().calls([shell("true")]);
    let mut request = project.server.next();
    run.stderr.wait_for("110 tokens  thinking");
    request.begin([text_event("pondering the wren")]);
    run.stderr.wait_for("pondering the wren");
    run.stderr.wait_for("1 at work · ");
    run.stderr.wait_for("s · 100 in, 10 out");
    request.write(format!("data: {}\n\ndata: [DONE]\n\n", finish_event("stop")).as_bytes());
    assert_eq!(run.exits(0).stdout, "pondering the wren\n");
}

#[test]
fn approvals_are_asked_at_the_terminal_and_text_cannot_steer_it() {
    let project = Project::new(&format!("{SOLO}\npermissions: {{ ask: [shell.exec] }}"));
    let (mut run, mut keyboard) = Process::on_terminal(project.command(&["run"]));
    let request = project.server.next();
    writeln!(keyboard, "y").unwrap();
    run.stderr.wait_for("y\r\n");
    request.calls([shell("rm -rf x #\x1b[2K\rls"), shell("echo second"), shell("echo third")]);
    run.stderr.wait_for(r"command: rm -rf x #\u{1b}[2K\rls");
    for answer in ["maybe", "n too risky", "Yes"] {
        run.stderr.wait_for("Allow?");
        writeln!(keyboard, "{answer}").unwrap();
    }
    run.stderr.wait_for("Allow?");
    project.exits(0, &["approvals", "allow", "3"]);
    run.stderr.wait_for("(answered elsewhere)");

    let next = project.server.next();
    has(next.new_messages()[0], "They said: too risky");
    assert_eq!(next.new_messages()[1..], ["second\n[exit code 0]", "third\n[exit code 0]"]);
    next.say("\x1b]0;owned\x07");
    let screen = run.exits(0).stderr;
    lacks(&screen, "\x1b[2K");
    lacks(&screen, "\x1b]0");
    lacks(&project.exits(0, &["history", "solo"]).stdout, "\x1b");
}

#[test]
fn the_end_of_input_leaves_the_approval_open() {
    let project = Project::new(&format!("{SOLO}\npermissions: {{ ask: [shell.exec] }}"));
    let (mut run, mut keyboard) = Process::on_terminal(project.command(&["run"]));
    project.server.next().calls([shell("true")]);
    run.stderr.wait_for("Allow?");
    write!(keyboard, "\x04").unwrap();
    run.exits(3);
    assert_eq!(project.column(&["approvals"], "id"), ["1"]);
}
