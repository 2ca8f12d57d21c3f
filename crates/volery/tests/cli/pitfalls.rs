//! Bugs that other agent runtimes have shipped. The model server also checks every request of every
//! test for legal names, distinct ids, parseable arguments and paired calls.

use std::fs;

use serde_json::{Value, json};
use volery_testkit::{Exchange, call_event, finish_event, text_event};

use crate::harness::*;

/// Answers a fresh agent with these pieces of tool calls, and returns its next request.
fn after(pieces: impl IntoIterator<Item = Value>, reason: &str) -> (Project, Exchange) {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().events(pieces.into_iter().map(call_event).chain([finish_event(reason)]));
    let next = project.server.next();
    run.kill();
    (project, next)
}

fn piece(index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

const SHELL: Option<&str> = Some("shell_exec");
const ECHOES: [&str; 2] = ["a\n[exit code 0]", "b\n[exit code 0]"];

#[test]
fn pitfall_1_calls_are_assembled_whatever_the_index() {
    let (start, a, b) = (r#"{"command": "#, r#""echo a"}"#, r#""echo b"}"#);
    let one_after_another = |index, ids: [Option<&str>; 2]| {
        vec![
            piece(index, ids[0], SHELL, start),
            piece(index, None, None, a),
            piece(index, ids[1], SHELL, start),
            piece(index, None, None, b),
        ]
    };
    let interleaved = vec![
        piece(Some(0), Some("x"), SHELL, start),
        piece(Some(1), Some("y"), SHELL, start),
        piece(Some(0), Some("x"), SHELL, a),
        piece(Some(1), None, None, b),
    ];
    let named = [Some("x"), Some("y")];
    for pieces in [
        one_after_another(None, named),
        one_after_another(Some(0), named),
        one_after_another(None, [None; 2]),
        interleaved,
    ] {
        assert_eq!(after(pieces.clone(), "tool_calls").1.new_messages(), ECHOES, "{pieces:?}");
    }
}

#[test]
fn pitfall_2_bad_call_ids_are_replaced_and_good_ones_kept() {
    let ids = ["", "same", "same", "functions.read:0", "call00001"];
    let pieces = (0..).zip(ids).map(|(index, id)| {
        piece(Some(index), Some(id), SHELL, &format!(r#"{{"command": "echo {index}"}}"#))
    });
    let (_project, next) = after(pieces, "tool_calls");
    let outputs: String =
        next.new_messages().iter().filter_map(|output| output.chars().next()).collect();
    assert_eq!(outputs, "01234");
    assert_eq!(next.messages()[2]["tool_calls"][1]["id"], "same");
}

#[test]
fn pitfall_3_blank_arguments_mean_none_and_bad_ones_go_back_to_the_model() {
    let project = Project::new(PAIR);
    let run = project.spawn(&["run"]);
    let bad = [
        "{'body': 1}",
        "[1]",
        r#"{"recipient": "worker", "bdy": "hi"}"#,
        r#"{"recipient": "worker", "body": "hi", "priority": "high"}"#,
    ];
    let pieces = (0..).zip(bad).map(|(index, arguments)| {
        call_event(piece(Some(index), None, Some("messages_send"), arguments))
    });
    project.server.next().events(pieces.chain([finish_event("tool_calls")]));
    let request = project.server.next();
    for (result, part) in
        request.new_messages().into_iter().zip(["not valid JSON", "object", "body", "P3"])
    {
        has(result, "Error: ");
        has(result, part);
    }
    request.events([
        call_event(piece(Some(0), None, Some("coordination_wait_for_signal"), "")),
        finish_event("tool_calls"),
    ]);
    has(&run.exits(3).stderr, "waits for a signal");
}

#[test]
fn pitfall_4_the_calls_decide_and_not_the_finish_reason() {
    assert_eq!(
        after([piece(Some(0), Some("x"), SHELL, r#"{"command": "echo a"}"#)], "stop").1.last(),
        ECHOES[0]
    );

    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    project.server.next().events([text_event("No calls."), finish_event("tool_calls")]);
    assert_eq!(run.exits(0).stdout, "No calls.\n");
}

#[test]
fn pitfall_5_a_call_that_was_cut_off_is_neither_run_nor_sent_back() {
    for (arguments, reason) in [
        (r#"{"command": "touch half"#, "tool_calls"),
        (r#"{"command": "touch half""#, "length"),
        ("", "length"),
    ] {
        let (project, next) = after([piece(Some(0), Some("x"), SHELL, arguments)], reason);
        has(next.last(), "cut off");
        assert_eq!(next.messages()[2]["tool_calls"][0]["function"]["arguments"], "{}");
        assert!(!project.workspace("solo").join("half").exists());
    }
}

#[test]
fn pitfalls_6_and_7_an_interrupt_closes_each_call_with_what_is_true_of_it() {
    let project = Project::new(
        "agents: { pm: {}, solo: { tools: [file.write, shell.exec] } }\npermissions: { ask: [write_file] }",
    );
    let mut run = project.spawn(&["run", "-m", "Go.", "--to", "#project"]);
    let _keeps_the_run_alive = project.server.next_from("pm");
    let solo = project.server.next_from("solo");
    let mut beacon = project.beacon("solo");
    solo.calls([
        ("file_write", json!({"path": "denied", "content": ""})),
        shell("exec > beacon; echo begun; sleep 600"),
        shell("touch never"),
    ]);
    run.stderr.wait_for("needs approval 1");
    project.exits(0, &["approvals", "deny", "1", "--reason", "Not that file."]);
    beacon.wait_for("begun");
    project.exits(0, &["send", "solo", "Change of plan.", "--priority", "P0"]);
    beacon.whole();

    let solo = project.server.next_from("solo");
    let openings: Vec<_> =
        solo.texts("tool").iter().map(|result| result.split(':').next().unwrap()).collect();
    assert_eq!(openings, ["Denied", "Interrupted", "Not started"]);
    has(solo.new_messages()[0], "Not that file.");
    has(solo.texts("user")[0], "Go.");
    has(solo.last(), "Change of plan.");
    assert_eq!(
        fs::read_dir(project.workspace("solo")).unwrap().count(),
        1,
        "only the beacon is there"
    );
}

#[test]
fn pitfall_13_dotted_and_invented_names_never_reach_the_wire() {
    let echo = r#"{"command": "echo a"}"#;
    let (_project, next) = after(
        [
            piece(Some(0), None, Some("shell.exec"), echo),
            piece(Some(1), None, Some("calendar.update event"), "{}"),
        ],
        "stop",
    );
    assert_eq!(next.new_messages()[0], ECHOES[0]);
    has(next.new_messages()[1], "Your tools: file_read, file_write, file_patch, shell_exec");
}

#[test]
fn pitfall_19_a_send_is_refused_with_valid_names_or_acknowledged_after_its_commit() {
    let project = Project::new(PAIR);
    let run = project.spawn(&["run"]);
    project.server.next_from("pm").calls([
        send("wroker", "Lost?"),
        ("messages_send", json!({"channel": "#nope", "body": "Lost?"})),
    ]);
    let pm = project.server.next_from("pm");
    has(
        pm.new_messages()[0],
        "Did you mean `worker`? Valid recipients: pm, worker, user, #project, #blocked",
    );
    has(pm.new_messages()[1], "no recipient `#nope`");
    has(
        &project.exits(2, &["send", "wroker", "Lost?"]).stderr,
        "Valid recipients: pm, worker, #project",
    );

    project.exits(0, &["send", "pm", "Kept."]);
    run.kill();
    assert_eq!(project.column(&["messages"], "body"), ["Kept."]);
}

#[test]
fn pitfall_22_the_shell_returns_when_its_command_exits_and_leaves_nothing_behind() {
    let project = Project::new(SOLO);
    let _run = project.spawn(&["run"]);
    let request = project.server.next();
    let mut beacon = project.beacon("solo");
    request.calls([
        shell("sleep 600 & echo left"),
        ("shell_exec", json!({"command": "exec 3> beacon; setsid sleep 600 & echo begun >&3; sleep 600", "timeoutMs": 1500})),
    ]);
    let next = project.server.next();
    has(next.new_messages()[0], "left\n[exit code 0]");
    has(next.new_messages()[1], "timed out");
    assert_eq!(beacon.whole(), "begun\n");
}

#[test]
fn pitfalls_23_and_24_a_flood_is_bounded_everywhere_and_cut_between_characters() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let flood = "echo first; yes 漢🦀 | tr -d '\\n' | head -c 70000000; echo last";
    project.server.next().call("shell_exec", json!({"command": flood, "maxOutputBytes": 1001}));
    let next = project.server.next();
    assert!(
        next.last().starts_with("first\n漢🦀") && next.last().contains("漢🦀last\n[saved as"),
        "{}",
        next.last()
    );
    assert!(next.last().len() < 1400);
    lacks(next.last(), "\u{fffd}");
    next.say(&"漢🦀".repeat(500));
    run.exits(0);
    assert!(project.stored().len() < 500_000);
}
