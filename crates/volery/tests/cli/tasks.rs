//! `volery task`, from submit to result.

use std::collections::BTreeSet;
use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};
use volery_testkit::ModelServer;

use crate::delegating::*;
use crate::harness::*;

#[test]
fn a_task_runs_in_the_background_and_its_host_then_leaves() {
    let project = with_engine(SH);
    let mut gate = Gate::new(&project, "gate");
    let id = give(&project, &format!("{}; printf '3 wrens\\033[2J'", gate.wait), &[]);
    gate.reached();
    assert_eq!(status(&project, &id)["status"], "running");
    has(&project.exits(0, &["status"]).stdout, "1 running");
    project.exits(3, &["task", "result", &id]);
    has(&project.exits(3, &["task", "wait", &id, "--timeout", "1ms"]).stderr, "wait timed out");

    let (_, host) = project.background_hosts().pop().unwrap();
    let attached = project.spawn(&["task", "attach", &id]);
    gate.open();
    has(&project.exits(0, &["task", "wait", &id]).stdout, "3 wrens");
    has(&attached.exits(0).stdout, "3 wrens");
    assert!(host.leaves());

    let short = id.get(..7).unwrap();
    let result = one(&project, &["task", "result", short]);
    assert_eq!([&result["reported"], &result["files_changed"]], [&json!(false), &Value::Null]);
    has(&project.exits(0, &["task", "status", short]).stdout, "3 wrens\\u{1b}[2J");
    has(&project.exits(0, &["task", "snapshot", short]).stdout, "says: 3 wrens");
    has(&project.exits(0, &["history", short]).stdout, "3 wrens");
    assert_eq!(
        project.column(&["task", "events", &id], "type"),
        ["submitted", "started", "completed"]
    );
    project.exits(0, &["task", "wait", &id]);
    assert!(project.background_hosts().is_empty(), "reading started a host");
}

#[test]
fn two_hundred_submits_at_sixteen_a_time_all_complete() {
    let project = with_engine(SH);
    let ids: BTreeSet<String> = std::thread::scope(|scope| {
        let lane = |first| {
            let commands: Vec<_> = (first..200)
                .step_by(16)
                .map(|n| {
                    project.command(&[
                        "task",
                        "submit",
                        &script(&format!("echo {n}")),
                        "--agent=sh",
                    ])
                })
                .collect();
            let submit =
                |mut command| Process::spawn(&mut command).exits(0).stdout.trim().to_owned();
            scope.spawn(move || commands.into_iter().map(submit).collect::<Vec<_>>())
        };
        let lanes: Vec<_> = (0..16).map(lane).collect();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    let args: Vec<&str> =
        ["task", "wait"].into_iter().chain(ids.iter().map(String::as_str)).collect();
    let waited = one(&project, &args);
    let number = |task: &Value| task["summary"].as_str().unwrap().trim().parse::<u32>().unwrap();
    let results: BTreeSet<_> = waited["tasks"].as_array().unwrap().iter().map(number).collect();
    assert_eq!(results, (0..200).collect());
}

#[test]
fn the_queue_goes_by_priority_and_then_by_age() {
    let project = with_engine(&format!("{SH}\nlimits: {{ concurrent_activations: 1 }}"));
    let mut gate = Gate::new(&project, "gate");
    give(&project, &format!("{}; echo done", gate.wait), &[]);
    gate.reached();
    let ids =
        [("a", "low"), ("b", "normal"), ("c", "high"), ("d", "normal")].map(|(name, priority)| {
            give(&project, &format!("printf {name} | tee -a order"), &["--priority", priority])
        });
    has(status(&project, &ids[0])["waits_for"].as_str().unwrap(), "a free slot");
    assert_eq!(project.json(&["task", "list", "--status", "queued"]).len(), 4);
    gate.open();
    project.exits(0, &["task", "wait", &ids[0]]);
    assert_eq!(read(&project, "order"), "cbda");
}

#[test]
fn a_wait_returns_on_a_question_and_a_steer_answers_it() {
    let project = with_engine(SH);
    let mut gate = Gate::new(&project, "gate");
    let ask = "volery task report --type help_requested --message 'Which wood?'";
    let id = give(&project, &format!("{}; {ask}", gate.wait), &[]);
    let wait = project.spawn(&["task", "wait", &id]);
    gate.reached();
    gate.open();
    let said = wait.exits(3).stderr;
    has(&said, "Which wood?");
    has(&said, &format!("volery task steer {id}"));
    assert_eq!(status(&project, &id)["status"], "input_required");

    assert_eq!(one(&project, &["task", "steer", &id, "--the north one"])["delivery"], "heard");
    has(&project.exits(0, &["task", "wait", &id]).stdout, "--the north one");
    has(&project.exits(1, &["task", "steer", &id, "More"]).stderr, "is completed");
}

#[test]
fn a_blocked_task_can_be_steered_or_cancelled() {
    let project = with_engine(SH);
    let block = "volery task report --type blocked --message 'No ladder.'";
    let [steered, cancelled] = [(); 2].map(|()| give(&project, block, &[]));
    for id in [&steered, &cancelled] {
        let waited = ending(&project, 3, &["task", "wait", id]);
        assert_eq!(waited["attention"][0]["message"], "No ladder.");
    }
    fed(&project, &["task", "steer", &steered, "-", "--handoff"], "\u{feff}Use\r\nthis.".into())
        .exits(0);
    has(&project.exits(0, &["task", "wait", &steered]).stdout, "[HANDOFF]\nUse\nthis.");

    has(&project.exits(1, &["task", "delete", &cancelled]).stdout, "cancel it first");
    project.exits(0, &["task", "cancel", &cancelled]);
    project.exits(1, &["task", "cancel", &cancelled]);
    project.exits(1, &["task", "result", &cancelled]);
    assert_eq!(
        one(&project, &["task", "cleanup", "--status", "cancelled"])["removed"],
        json!([cancelled])
    );
    assert_eq!(project.column(&["task", "list"], "task_id"), [json!(steered)]);
}

#[test]
fn a_timeout_fires_with_nobody_watching() {
    let project = with_engine(SH);
    let mut gate = Gate::new(&project, "gate");
    // This one keeps the host until the test has found it.
    give(&project, &format!("{}; echo done", gate.wait), &[]);
    let id = give(&project, "sleep 600", &["--timeout", "200ms"]);
    let (_, host) = project.background_hosts().pop().unwrap();
    gate.open();
    assert!(host.leaves());
    assert_eq!(ending(&project, 1, &["task", "result", &id])["status"], "timed_out");
}

#[test]
fn only_a_result_is_success() {
    let project = with_engine(SH);
    let [silent, crashed, good] =
        ["true", "echo Oops >&2; exit 7", "echo Fine"].map(|it| give(&project, it, &[]));
    has(&project.exits(1, &["task", "wait", &silent]).stdout, "no result");
    has(&project.exits(1, &["task", "wait", &crashed]).stdout, "Oops");
    project.exits(1, &["task", "wait", &good, &silent]);

    let slow = give(&project, "sleep 600", &[]);
    project.exits(0, &["task", "wait", &good]);
    project.exits(0, &["task", "wait", &slow, &good, "--any"]);
    project.exits(1, &["task", "wait", &slow, &silent, "--stop-on-failed"]);
    has(&project.exits(0, &["stop"]).stdout, "cancelled 1 task");
    assert_eq!(status(&project, &slow)["status"], "cancelled");
}

#[test]
fn a_wait_starts_another_host_when_it_loses_its_own() {
    let project = Project::new("");
    let wait =
        project.spawn(&["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"]);
    let lost = project.server.next();
    project.background_hosts().pop().unwrap().1.end(Signal::KILL);
    drop(lost);
    let again = project.server.next();
    assert!(
        again.tool_names().contains(&"report_task_event")
            && !again.tool_names().contains(&"submit_task")
    );
    again.call("report_task_event", json!({"type": "completed", "message": "Three."}));
    assert_eq!(wait.exits(0).stdout, "Three.\n");
}

#[test]
fn an_agents_token_reaches_only_its_own_task() {
    let project = with_engine(SH);
    let other = one(&project, &["task", "submit", "Write.", "--agent=builtin", "--model=main"]);
    let other = other["task_id"].as_str().unwrap();
    project.server.next().call("file_write", json!({"path": "a.txt", "content": "a"}));
    let need = &ending(&project, 3, &["task", "wait", other])["attention"][0];
    assert_eq!(need["command"], "volery approvals -p team allow 1");

    let attempts = [
        "approvals allow 1".to_owned(),
        "stop".into(),
        "task resume".into(),
        "task submit More --agent sh".into(),
        format!("task cancel {other}"),
        format!("task steer {other} Stop"),
        format!("task report {other} --type failed --message No"),
        format!("task merge {other}"),
    ];
    let tries: String =
        attempts.iter().map(|it| format!("volery {it} >/dev/null 2>&1; printf $?; ")).collect();
    // From elsewhere, the token still names the project.
    let id = give(&project, &format!("cd /; {tries} volery task status --json"), &[]);
    has(
        &project.exits(0, &["task", "wait", &id]).stdout,
        &format!("11111111{{\"task_id\":\"{id}\""),
    );
    assert_eq!(status(&project, other)["status"], "input_required");
}

#[test]
fn at_a_terminal_a_wait_shows_progress_and_asks() {
    let project = Project::new("");
    let args = ["task", "submit", "Write.", "--agent=builtin", "--model=main", "--wait"];
    let (mut wait, mut keyboard) = Process::on_terminal(project.command(&args));
    project.server.next().call("file_write", json!({"path": "a.txt", "content": "wren"}));
    wait.stderr.wait_for("Allow?");
    keyboard.write_all(b"y\n").unwrap();
    let next = project.server.next();
    wait.stderr.wait_for("file.write a.txt");
    wait.signal(Signal::INT);
    has(&wait.exits(130).stderr, "The work continues");
    assert_eq!(read(&project, "a.txt"), "wren");

    next.complete("Written.");
    let id = project.column(&["task", "list"], "task_id").remove(0);
    has(&project.exits(0, &["task", "wait", id.as_str().unwrap()]).stdout, "Written.");
    has(&project.exits(0, &["status"]).stdout, "(tasks)");
}

#[test]
fn a_task_that_a_limit_holds_says_so_and_resumes_under_a_higher_one() {
    let repeats = ModelServer::with(|request| {
        request.call("ls", json!({}));
        None
    });
    let project = Project::served_by(repeats, "limits: { tokens: 10 }");
    let held = ending(
        &project,
        3,
        &["task", "submit", "Count.", "--agent=builtin", "--model=main", "--wait"],
    );
    assert_eq!([&held["status"], &held["needs"]["kind"]], ["input_required", "limit"]);
    has(held["needs"]["message"].as_str().unwrap(), "limits.tokens");
    project.configure("limits: { tokens: 0, repeated_calls: 2 }");
    project.exits(0, &["task", "resume"]);

    has(
        &project.exits(3, &["task", "wait", held["task_id"].as_str().unwrap()]).stderr,
        "limits.repeated_calls",
    );
}

#[test]
fn bad_requests_exit_2_and_make_nothing() {
    let project = with_engine(SH);
    project.exits(2, &["task", "status", "t_0123456789ab"]);
    assert!(project.json(&["task", "list"]).is_empty());
    for (flags, why) in [
        (&["--role", "reveiwer"][..], "Did you mean `reviewer`?"),
        (&["--position", "worker"], "needs a team"),
        (&["--team", "tm_0"], "no team"),
        (&["--timeout", "soon"], "length of time"),
        (&["--timeout-ms", "0"], "above 0"),
        (&["--adapter-options", "{\"mod\": 1}"], "unknown field"),
        (&["--cwd", "nowhere"], "not a folder"),
        (&["--worktree"], "Git repository"),
    ] {
        has(
            &project.exits(2, &[&["task", "submit", "Go.", "--agent=sh"], flags].concat()).stderr,
            why,
        );
    }
    let submit = ["task", "submit", "-", "--agent=sh"];
    has(&fed(&project, &submit, vec![b'a'; (1 << 20) + 1]).exits(2).stderr, "1 MiB");
    has(&fed(&project, &submit, b"\xff\xfe".into()).exits(2).stderr, "UTF-8");
    has(&fed(&project, &submit, b" \n".into()).exits(2).stderr, "is empty");
    project.exits(2, &["task", "list", "--status", "done"]);
    assert!(project.json(&["task", "list"]).is_empty());

    finish(&project, "echo Hello", &[]);
    project.exits(2, &["task", "cancel", "t_"]);
    let told = project.exits(0, &["task", "submit", "--verbose 漢字", "--agent=sh", "--wait"]);
    has(&told.stdout, "--verbose 漢字");
}
