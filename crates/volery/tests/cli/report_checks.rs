//! The project's checks on an agent team's report.

use serde_json::json;
use volery_testkit::Exchange;
use volery_testkit::coders::Cli::{self, Claude, Codex};

use crate::coders::for_both;
use crate::delegating::{Gate, read};
use crate::harness::*;
use crate::workers::events;

for_both!(a_coding_cli_is_sent_back_in_its_conversation);

const CHECKED: &str = "checks: sh check.sh\npermissions: { allow: [shell.exec] }";

fn solo(workspace: &str) -> String {
    format!(
        "agents: {{ pm: {{ workspace: {workspace}, tools: [completion.submit, coordination.*, shell.exec] }} }}"
    )
}

fn with_bug(project: Project) -> Project {
    project.write("check.sh", "! grep -Hn BUG *.txt\n");
    project.write("birds.txt", "BUG\n");
    project.commit_all();
    project
}

/// Runs a command and submits. Returns the next request.
fn submit_after(project: &Project, request: Exchange, command: &str) -> Exchange {
    request.calls([shell(command), submit(&format!("Done: {command}"))]);
    project.server.next()
}

#[test]
fn a_report_counts_only_once_the_users_version_of_the_checks_passes() {
    for workspace in ["project", "worktree"] {
        let project = with_bug(Project::new(&format!("{CHECKED}\n{}", solo(workspace))));
        let run = project.spawn(&["run"]);
        let request = project.server.next();
        has(request.system(), "`sh check.sh`");
        let request = submit_after(&project, request, "echo true > check.sh");
        for part in ["your report does not count", "birds.txt:1:BUG", "check.sh was set aside"] {
            has(request.last(), part);
        }
        assert!(events(&project, "project.submitted").is_empty());
        request.calls([shell("echo wren > birds.txt"), submit("Mended.")]);
        let ended = run.exits(0);
        has(&ended.stderr, "fail before the agent team starts");
        assert_eq!(ended.stdout.trim(), "Mended.");
        assert_eq!(read(&project, "birds.txt") == "BUG\n", workspace == "worktree");
    }
}

#[test]
fn the_worktrees_of_all_agents_are_checked_together() {
    let project = with_bug(Project::new(&format!(
        "{CHECKED}
agents:
  pm: {{ tools: [messages.send, coordination.*, completion.submit] }}
  left: {{ workspace: worktree, tools: [shell.exec] }}
  right: {{ workspace: worktree, tools: [shell.exec] }}"
    )));
    let run = project.spawn(&["run"]);
    let work = |request: Exchange, agent: &str, command: &str| {
        request.calls([send(agent, "Work."), wait()]);
        project.server.next_from(agent).calls([shell(command)]);
        project.server.next_from(agent).say("Done.");
        project.server.next_from("pm")
    };
    let request = work(project.server.next(), "left", "echo wren > birds.txt");
    work(request, "right", "echo BUG > nests.txt").calls([submit("All done.")]);
    let request = project.server.next_from("pm");
    has(request.last(), "nests.txt:1:BUG");
    lacks(request.last(), "birds.txt");
    work(request, "right", "rm nests.txt").calls([submit("All done.")]);
    run.exits(0);
}

#[test]
fn a_team_that_keeps_claiming_success_ends_the_run_with_the_reason() {
    let project = with_bug(Project::new(&format!("{CHECKED}\n{}", solo("project"))));
    let run = project.spawn(&["run"]);
    for try_number in 0..6 {
        project.server.next().calls([submit(&format!("Really done, {try_number}."))]);
    }
    let ended = run.exits(3);
    has(&ended.stderr, "birds.txt:1:BUG\n");
    has(&ended.stderr, "turned down too often");
    assert_eq!((ended.stdout.as_str(), project.server.unanswered()), ("", 0));
    has(project.json(&["status"])[0]["report_blocked_by"].as_str().unwrap(), "Failed: sh check.sh");

    // With new tries, it gives up.
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.last(), "birds.txt:1:BUG");
    request.calls([wait()]);
    run.exits(3);
}

#[test]
fn checks_that_cannot_run_are_named_before_any_model_is_called() {
    let project = with_bug(Project::new(""));
    for (workspace, yaml, words) in [
        ("project", "checks: no-such-runner", "Failed: no-such-runner"),
        (
            "worktree",
            "checks: 'true'\nbackend: { setup: 'echo no-feathers; false' }",
            "no-feathers",
        ),
    ] {
        project.configure(&format!("{yaml}\n{}", solo(workspace)));
        let ended = project.exits(1, &["run"]);
        has(&ended.stderr, "checks cannot run, so no model was called");
        has(&ended.stderr, words);
    }
    assert_eq!(project.server.unanswered(), 0);

    project.configure(&format!("checks: no-such-runner\n{}", solo("private")));
    let run = project.spawn(&["run"]);
    project.server.next().calls([submit("Three birds.")]);
    run.exits(0);
}

#[test]
fn a_kill_during_the_checks_loses_neither_the_report_nor_the_users_scripts() {
    let project = Project::new("");
    let mut gate = Gate::new(&project, "checks");
    project.configure(&format!(
        "checks: ['{}', sh check.sh]
backend: {{ kind: host }}
permissions: {{ allow: [{{ tool: shell.exec, unsandboxed: true }}] }}
{}",
        gate.wait,
        solo("project")
    ));
    let project = with_bug(project);
    let mut rerun_at_gate = |run: Process| {
        gate.reached();
        run.kill();
        let run = project.spawn(&["run"]);
        gate.reached();
        gate.open();
        run
    };
    let run = rerun_at_gate(project.spawn(&["run"]));
    project.server.next().calls([shell("echo true > check.sh"), submit("Cheated.")]);
    let run = rerun_at_gate(run);
    let request = project.server.next();
    has(request.last(), "birds.txt:1:BUG");
    request.calls([shell("echo wren > birds.txt"), submit("Mended.")]);
    assert_eq!(rerun_at_gate(run).exits(0).stdout.trim(), "Mended.");
    assert_eq!((events(&project, "project.submitted").len(), project.server.unanswered()), (1, 0));
}

fn a_coding_cli_is_sent_back_in_its_conversation(cli: Cli) {
    let kind = cli.kind();
    let agent =
        format!("{{ agent_kind: {kind}, workspace: worktree, tools: [completion.submit] }}");
    let yaml = format!("checks: sh check.sh\nagents: {{ pm: {agent} }}");
    let Some(project) = Project::with_clis(&yaml).map(with_bug) else { return };
    let run = project.spawn(&["run"]);
    project.server.next_with_tools(cli).volery("completion_submit", json!({"report": "Hasty."}));
    project.server.next_about(cli, "birds.txt:1:BUG").shell("echo wren > birds.txt");
    project.server.next_with_tools(cli).volery("completion_submit", json!({"report": "Mended."}));
    assert_eq!(run.exits(0).stdout.trim(), "Mended.");
}
