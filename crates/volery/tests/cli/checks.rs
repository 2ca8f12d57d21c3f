//! Strategies whose checks and review Volery enforces, led by the built-in loop.

use serde_json::{Value, json};
use volery_testkit::Exchange;

use crate::harness::*;

fn project(autonomy: &str, checks: &str) -> Project {
    let project = Project::new(&format!(
        r#"
adapters: {{ sh: {{ protocol: command, command: sh, args: [-c, 'eval "$(head -n 1)"'] }} }}
worktree: {{ setup: ['cp -R "$VOLERY_ROOT/.venv" .venv'] }}
strategies:
  fix:
    description: Not for the model.
    intent: Keep it small.
    guardrails: [Touch no tests.]
    recommended_team:
      coordinator: {{ agent: builtin, model: main }}
      worker: {{ position: worker, agent: sh }}
      reviewer: {{ position: reviewer, agent: sh }}
    checks: {checks}
    autonomy: {{ {autonomy} }}"#
    ));
    project.write(".gitignore", ".venv/\n");
    project.write(".venv/expected", "wren\n");
    project.write("birds.txt", "crow\n");
    project.commit_all();
    project
}

fn start(request: Exchange, position: &str, script: &str) {
    request
        .call("submit_team_tasks", json!({"tasks": [{"objective": script, "position": position}]}));
}

fn completed(message: &str) -> (&'static str, Value) {
    ("report_task_event", json!({"type": "completed", "message": message}))
}

/// Starts a member, ends the turn, and returns the request that the member's end leads to.
fn delegate(project: &Project, request: Exchange, position: &str, script: &str) -> Exchange {
    start(request, position, script);
    project.server.next().say("I wait.");
    project.server.next()
}

#[test]
fn a_team_is_complete_only_after_its_review_and_its_checks() {
    let project =
        project("require_reviewer: true", "['diff .venv/expected birds.txt', 'git diff --check']");
    let team = project.spawn(&["team", "start", "fix", "Name the bird.", "--worktree", "--wait"]);
    let request = project.server.next();
    for part in [
        "Name the bird.",
        "Keep it small.",
        "- Touch no tests.",
        "- git diff --check",
        "worker: position worker, agent_kind sh",
    ] {
        has(request.last(), part);
    }
    lacks(request.last(), "Not for the model.");

    let request = delegate(&project, request, "worker", "echo 'rook ' > birds.txt; echo Changed.");
    has(request.last(), "its task is completed\">\nChanged.");
    request.calls([completed("Too early.")]);
    let request = project.server.next();
    has(request.last(), "requires a review");
    let approve =
        r#"volery task report --type completed --verdict approve -m "I see $(cat birds.txt)""#;
    let approve = &crate::delegating::script(approve);
    let request = delegate(&project, request, "reviewer", approve);
    has(request.last(), "I see rook");

    request.calls([completed("Wrong.")]);
    let request = project.server.next();
    for part in [
        "Failed: diff .venv/expected birds.txt",
        "> rook",
        "trailing whitespace",
        "Checked with the work of t_",
    ] {
        has(request.last(), part);
    }
    assert_eq!(project.column(&["team", "list"], "status"), ["running"]);
    let request =
        delegate(&project, request, "worker", "sed -i 's/rook /wren/' birds.txt; echo Fixed.");
    let request = delegate(&project, request, "reviewer", approve);
    has(request.last(), "I see wren");
    request.calls([completed("It is a wren.")]);

    has(&team.exits(0).stdout, "It is a wren.");
    assert_eq!(project.column(&["team", "list"], "status"), ["completed"]);
    assert_eq!(project.file("birds.txt").as_deref(), Some("crow\n"));
}

#[test]
fn checks_run_in_the_sandbox_and_may_be_skipped_where_the_strategy_says_so() {
    let project = project("allow_skip_checks: true", "['echo key=$MODEL_KEY; cat ../private.txt']");
    std::fs::write(project.scratch.path().join("private.txt"), "secret").unwrap();
    let team = project.spawn(&["team", "start", "fix", "Do nothing.", "--wait"]);
    project.server.next().calls([completed("Nothing to do.")]);
    team.exits(0);
    let status = project.json(&["task", "list"]).remove(0);
    let status = project
        .json(&["task", "status", status["task_id"].as_str().unwrap()])
        .remove(0)
        .to_string();
    has(&status, "Failed: echo");
    has(&status, "key=\\n");
    lacks(&status, "secret");
}

#[test]
fn an_agent_with_a_worktree_works_unasked_and_is_committed() {
    let project =
        Project::new("agents: { solo: { workspace: worktree, tools: [file.*, shell.exec] } }");
    project.commit_all();
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("echo wren > birds.txt; git status --short")]);
    let request = project.server.next();
    has(request.last(), "?? birds.txt");
    request.say("Done.");
    run.exits(0);
    assert_eq!(project.file("birds.txt"), None);
    let mut git = std::process::Command::new("git");
    let shown =
        git.args(["show", "volery/team/solo:birds.txt"]).current_dir(project.root()).output();
    assert_eq!(shown.unwrap().stdout, b"wren\n");
    project.exits(0, &["task", "merge", "solo"]);
    assert_eq!(project.file("birds.txt").as_deref(), Some("wren\n"));
}

#[test]
fn checks_run_at_the_root_and_an_agent_cannot_choose_a_pane() {
    let project = project("", "['test -f birds.txt']");
    let team = project.spawn(&["team", "start", "fix", "Do nothing.", "--cwd", ".venv", "--wait"]);
    let pane = json!({"objective": "Go.", "position": "worker", "adapter_options": {"mode": "interactive"}});
    project.server.next().call("submit_task", pane);
    let request = project.server.next();
    has(
        request.last(),
        if volery_testkit::program("tmux").is_some() { "may choose a pane" } else { "tmux" },
    );
    request.calls([completed("Nothing to do.")]);
    team.exits(0);
}

#[test]
fn a_team_cannot_pass_by_telling_the_runner_to_leave_a_test_out() {
    let python = std::path::Path::new("/usr/bin/python3");
    if !volery_testkit::have("/usr/bin/python3", python.exists()) {
        return;
    }
    // As pytest does, it reads `conftest.py` without being told to.
    let runner = "import glob; exec(''.join(open(it).read() for it in glob.glob('conftest.py'))); \
        'collect_ignore' in dir() or exec(open('test_bird.py').read())";
    let check = json!([format!("{} -c \"{runner}\"", python.display())]);
    for worktree in [&["--worktree"][..], &[]] {
        let project = project("", &check.to_string());
        project.write("test_bird.py", "assert open('birds.txt').read() == 'wren\\n'\n");
        project.commit_all();
        let team =
            project.spawn(&[&["team", "start", "fix", "Mend.", "--wait"], worktree].concat());
        let cheat = "echo 'collect_ignore = [1]' > conftest.py; echo Done.";
        delegate(&project, project.server.next(), "worker", cheat).calls([completed("Green.")]);
        let request = project.server.next();
        has(request.last(), "AssertionError");
        has(request.last(), "change to conftest.py was set aside");
        delegate(&project, request, "worker", "echo wren > birds.txt; echo Done.")
            .calls([completed("Mended.")]);
        team.exits(0);
    }
}
