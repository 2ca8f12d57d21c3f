//! Tasks in real tmux and zellij panes.

use serde_json::json;
use volery_testkit::coders::{self, Cli};
use volery_testkit::{program, zellij};

use crate::coders::UNCONFINED;
use crate::harness::*;

/// Tells what it is started with and each line that it reads, and runs those that hold `run:`.
const ECHO: &str = r#"
printf 'started %s bytes: %.40s\n' "${#1}" "$1" | tee "$HEARD"
while read -r line; do
  echo "read $line" > "$HEARD"
  case $line in *run:*) command=${line#*run:}; eval "${command%%:end*}";; esac
done
"#;

pub fn project(backend: &str) -> Option<(Project, Text)> {
    let folder = program("tmux").and(zellij())?.parent()?.display().to_string();
    let mut project = Project::new("");
    project.write("echo.sh", ECHO);
    choose(&project, backend);
    project.env.push(("PATH", format!("{}:{folder}", std::env::var("PATH").unwrap())));
    let heard = project.listen_in(&project.root(), "HEARD");
    Some((project, heard))
}

fn choose(project: &Project, backend: &str) {
    project.configure(&format!("multiplexer: {backend}\nadapters: {{ echo: {{ protocol: command, command: bash, args: [echo.sh], env: {{ HEARD: '${{HEARD}}' }} }} }}"));
}

#[test]
fn a_task_keeps_its_back_end_and_its_pane_outlives_the_host() {
    for (first, second) in [("tmux", "zellij"), ("zellij", "tmux")] {
        let Some((project, mut heard)) = project(first) else { return };
        let task =
            project.hand_over(&format!("--long {}", "wren; ".repeat(5000)), &["--agent", "echo"]);
        heard.wait_for("--long wren; wren;");
        project.await_event("has received");
        project.kill_host();
        choose(&project, second);

        project.exits(0, &["task", "steer", &task, "-x marks the spot;"]);
        heard.wait_for("-x marks the spot;");
        has(&project.json(&["task", "status", &task])[0].to_string(), first);
        project.exits(
            0,
            &[
                "task",
                "steer",
                &task,
                "run:volery task report --type completed --message Found.:end",
            ],
        );
        assert_eq!(project.outcome(0, &task)["summary"], "Found.");
        has(&project.exits(0, &["task", "snapshot", &task]).stdout, "-x marks the spot;");
        assert_eq!(heard.so_far().matches("started").count(), 1);
        project.exits(0, &["task", "cleanup"]);
    }
}

#[test]
fn a_pane_that_exits_with_no_report_fails_and_a_cancelled_one_is_closed() {
    let Some((project, mut heard)) = project("tmux") else { return };
    let task = project.hand_over("Wait.", &["--agent", "echo"]);
    project.spawn(&["task", "steer", &task, "run:sleep 1; exit 0:end"]).stdout.whole();
    has(
        project.outcome(1, &task)["summary"].as_str().unwrap(),
        "exited with code 0 with no report",
    );

    let task = project.hand_over(&"x".repeat(100_000), &["--agent", "echo"]);
    heard.wait_for("Your instructions are too long");
    project.exits(
        0,
        &[
            "task",
            "steer",
            &task,
            r#"run:trap 'echo closed > "$HEARD"' EXIT; echo armed > "$HEARD":end"#,
        ],
    );
    heard.wait_for("\narmed");
    project.exits(0, &["task", "cancel", &task]);
    heard.wait_for("closed");
}

#[test]
fn a_missing_back_end_falls_back_to_tmux_unless_it_is_strict() {
    let Some((project, mut heard)) = project("{ backend: herdr, strict: true }") else { return };
    has(&project.exits(1, &["task", "submit", "Go.", "--agent", "echo"]).stderr, "herdr");
    choose(&project, "herdr");
    has(
        &project.exits(0, &["task", "submit", "Go.", "--agent", "echo"]).stderr,
        "herdr is not installed, so panes open in tmux",
    );
    heard.wait_for("started");
}

#[test]
fn claude_code_at_a_dialog_needs_a_person_who_attaches() {
    let yaml = format!("multiplexer: tmux\n{UNCONFINED}");
    let Some(project) = program("tmux").and(Project::with_clis(&yaml)) else {
        return;
    };
    let task = project.hand_over("Count the owls.", &["--agent", "claude-code"]);
    let status = project.outcome(3, &task);
    assert_eq!(status["status"], "input_required");
    has(&status.to_string(), "trust");

    let (mut screen, mut keys) = project.attach(&task);
    screen.stderr.wait_for("trust");
    std::io::Write::write_all(&mut keys, b"\x1b[B\r").unwrap();
    let request = project.server.next_with_tools(Cli::Claude);
    has(&request.text(), "Count the owls.");
    request.volery("report_task_event", json!({"type": "completed", "message": "Two."}));
    project.await_event("completed: Two.");
    project.exits(0, &["task", "cleanup"]);
}

#[test]
fn pitfall_25_a_steer_of_a_pane_succeeds_only_once_it_was_taken() {
    let yaml = format!("multiplexer: tmux\n{UNCONFINED}");
    let Some(project) = program("tmux").and(Project::with_clis(&yaml)) else {
        return;
    };
    coders::trust(&project.scratch.path().join("home"), &project.root());
    let task = project.hand_over("Count the owls.", &["--agent", "codex"]);
    project.server.next_about(Cli::Codex, "Count the owls.").say("Which wood?");
    project.exits(0, &["task", "steer", &task, "The east wood.\nAnd be quick."]);
    let request = project.server.next_about(Cli::Codex, "The east wood.\nAnd be quick.");
    request.volery("report_task_event", json!({"type": "completed", "message": "Two."}));
    assert_eq!(project.outcome(0, &task)["summary"], "Two.");
    project.exits(0, &["task", "cleanup"]);

    // This one shows what is typed, and never takes it.
    let project = Project::new(
        "multiplexer: tmux\nadapters: { deaf: { protocol: command, command: sh, args: [-c, 'stty raw; printf \"> \"; tr -d \"\\r\" > /dev/null'] } }",
    );
    let task = project.hand_over("Listen.", &["--agent", "deaf"]);
    project.spawn(&["task", "steer", &task, "Hello?"]).stdout.whole();
    project.await_event("did not take a message");
}

#[test]
fn what_a_pane_does_to_the_configuration_after_its_report_waits_for_a_person() {
    let Some((project, mut heard)) = project("tmux") else { return };
    let task = project.hand_over("Wait.", &["--agent", "echo"]);
    let script = r#"run:volery task report --type completed -m Done.; echo 'limits: { usd: 0 }' >> volery.yaml; echo edited > "$HEARD":end"#;
    project.exits(0, &["task", "steer", &task, script]);
    heard.wait_for("\nedited");
    project.exits(0, &["task", "cleanup"]);
    has(&project.exits(0, &["task", "resume"]).stderr, "until you allow the change");
}
