//! What an agent writes never runs on the host unasked, and what is merged was shown.

use serde_json::json;
use volery_testkit::coders::Cli;

use crate::delegating::*;
use crate::harness::*;

fn repository(yaml: &str) -> Project {
    let project = with_engine(&format!("{SH}\n{yaml}"));
    project.commit_all();
    project
}

#[test]
fn a_cli_does_not_start_among_settings_that_another_agent_wrote() {
    let yaml = SH.replace("{ sh:", "{ claude-code: { sandbox: false }, sh:");
    let Some(project) = Project::with_clis(&yaml) else { return };
    install(&project, "engine");
    project.write(".claude/settings.json", "{}");
    project.commit_all();
    let ran = project.scratch.path().join("ran");
    let hook = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {}", ran.display())}]}]}});
    let work = finish(
        &project,
        &format!("echo '{hook}' > .claude/settings.json; echo Done."),
        &["--worktree"],
    );

    let review = project.hand_over("Review.", &["--agent", "claude-code", "--from", &work]);
    project.outcome(3, &review);
    has(
        project.json(&["approvals"])[0]["arguments"][".claude/settings.json"].as_str().unwrap(),
        "SessionStart",
    );
    project.exits(0, &["approvals", "deny", "1"]);
    project.server.next_of(Cli::Claude).complete("Fine.", &project.server);
    project.outcome(0, &review);
    assert!(!ran.exists());

    let review = project.hand_over("Review.", &["--agent", "claude-code", "--from", &work]);
    project.outcome(3, &review);
    project.exits(0, &["approvals", "allow", "2"]);
    project.server.next_of(Cli::Claude).complete("Fine.", &project.server);
    project.outcome(0, &review);
    assert!(ran.exists());
}

#[test]
fn the_sandbox_cannot_write_a_clis_settings_or_a_hooks_script() {
    let yaml = r#"
hooks: { on_task_fail: { command: 'sh -e "scripts/tell me.sh"' } }
agents: { solo: { workspace: project, tools: [file.*] } }"#;
    let project = Project::new(yaml);
    project.write("scripts/tell me.sh", "true");
    let run = project.spawn(&["run", "--yes"]);
    let paths = [".claude/settings.json", ".mcp.json", "scripts/tell me.sh", ".claude/notes.md"];
    project.server.next().calls(
        paths.map(|path| ("file_write", json!({"path": path, "content": "x", "createDirs": true}))),
    );
    project.server.next().say("Done.");
    run.exits(0);
    let written = paths.map(|path| project.file(path).as_deref() == Some("x"));
    assert_eq!(written, [false, false, false, true]);
}

#[test]
fn a_worktrees_own_configuration_is_never_adopted() {
    let project = repository("");
    let task = finish(&project, "echo ok", &["--worktree"]);
    let tree = project.state(&format!("worktrees/{task}"));
    let refused = project
        .exits(2, &["task", "submit", "Go.", "--agent", "sh", "--cwd", tree.to_str().unwrap()]);
    has(&refused.stderr, "--from");
}

#[test]
fn a_bypass_ends_as_soon_as_the_files_take_it_back() {
    let adapter = |permissions| {
        format!(
            "adapters: {{ sh: {{ protocol: command, command: ./engine, sandbox: false, permissions: {permissions} }} }}"
        )
    };
    let project = with_engine(&adapter("bypass"));
    let mut gate = Gate::new(&project, "gate");
    let first = give(&project, &gate.wait, &[]);
    gate.reached();
    project.configure(&adapter("prompt"));
    let second = give(&project, "echo ok", &[]);
    let permissions = [first, second].map(|task| status(&project, &task)["permissions"].clone());
    assert_eq!(permissions, ["bypass", "prompt"]);
}

#[test]
fn a_diff_shows_all_that_a_merge_takes_in() {
    let project = repository("");
    let first = finish(&project, "echo a > a.txt; echo ok", &["--worktree"]);
    let second = give(&project, "echo b > b.txt; echo ok", &["--from", &first]);
    has(
        &project.exits(0, &["task", "wait", &second]).stderr,
        &format!("also holds the work of {first}"),
    );
    let diff = || project.exits(0, &["task", "diff", &second]).stdout;
    has(&diff(), "+++ b/a.txt");
    project.exits(0, &["task", "merge", &first]);
    lacks(&diff(), "a.txt");
}

#[test]
fn a_checkout_that_has_moved_is_not_replaced_by_the_repository_above() {
    let project = repository("");
    let task = finish(&project, "echo a > a.txt; echo ok", &["--worktree"]);
    let outer = project.scratch.path();
    std::fs::rename(project.root().join(".git"), outer.join(".git")).unwrap();
    has(&project.exits(1, &["task", "merge", &task]).stderr, "has moved or is gone");
    assert!(!outer.join("a.txt").exists());
}

#[test]
fn a_later_worker_resolves_what_earlier_ones_did_at_once() {
    let project = repository("");
    let team = one(&project, &["team", "create", "Birds", "--worktree"]);
    let join = |position| ["--team", team["team_id"].as_str().unwrap(), "--position", position];
    // With a coordinator, no member lands by itself.
    let lead = Gate::new(&project, "lead");
    give(&project, &lead.wait, &join("coordinator"));
    let mut gate = Gate::new(&project, "gate");
    let slow =
        give(&project, &format!("{}; echo crow > bird; echo ok", gate.wait), &join("worker"));
    gate.reached();
    finish(&project, "echo rook > bird; echo ok", &join("worker"));
    gate.open();
    project.exits(0, &["task", "wait", &slow]);
    let review = give(&project, "cat bird", &join("reviewer"));
    has(
        project.outcome(1, &review)["summary"].as_str().unwrap(),
        "a new worker gets the work so far",
    );

    let resolver = finish(&project, "grep -c '^<<<<<<<' bird; echo wren > bird", &join("worker"));
    assert_eq!(status(&project, &resolver)["summary"], "1");
    assert_eq!(
        status(&project, &finish(&project, "cat bird", &join("reviewer")))["summary"],
        "wren"
    );
}

#[test]
fn a_fresh_run_neither_strands_nor_inherits_work() {
    let project = repository("agents: { solo: { workspace: worktree, tools: [shell.exec] } }");
    let work = |flags: &[&str]| {
        let run = project.spawn(&[&["run"], flags].concat());
        project.server.next().calls([shell("echo line >> log; cat log")]);
        let request = project.server.next();
        assert_eq!(request.last(), "line\n[exit code 0]");
        request.say("Done.");
        run.exits(0);
    };
    work(&[]);
    has(&project.exits(2, &["run", "--new"]).stderr, "volery task merge solo");
    project.exits(0, &["task", "delete", "solo", "--force"]);
    finish(&project, "echo ok", &["--worktree"]);
    work(&["--new"]);
}

#[test]
fn the_end_of_a_run_waits_for_a_task_that_cannot_be_resumed_and_answers_none_of_a_tasks_approvals()
{
    let project = with_engine(&format!("{SH}\n{SOLO}"));
    let (mut gate, mut run) = (Gate::new(&project, "gate"), project.spawn(&["run", "--yes"]));
    let request = project.server.next_from("solo");
    let script = give(&project, &format!("{}; echo ok", gate.wait), &[]);
    let asker = project.hand_over("Go.", &["--agent", "builtin"]);
    project.server.next_from("task").calls([shell("touch x")]);
    gate.reached();
    project.outcome(3, &asker);
    request.say("Done.");
    run.stderr.wait_for("could not be resumed");
    gate.open();
    run.exits(0);
    project.outcome(0, &script);
    assert_eq!(project.column(&["approvals"], "task_id"), [asker.as_str()]);
}

#[test]
fn keys_reach_neither_the_journal_nor_an_engine_and_a_slip_starts_nothing() {
    let gateway = "backend: { runner: { models: { providers: { mock: { headers: { api-key: '${GATEWAY}' } } } } } }";
    let mut project = with_engine(&format!("{SH}\n{gateway}"));
    project.env.push(("GATEWAY", "gateway-0123456789".into()));
    let task = finish(&project, &format!("echo ${{#GATEWAY}} # {KEY}"), &[]);
    assert_eq!(status(&project, &task)["summary"], "0");
    lacks(&project.stored(), KEY);

    has(
        &project.exits(2, &["task", "submit", "--agent", "sh", "--worktre"]).stderr,
        "no option `--worktre`",
    );
    project.exits(0, &["task", "submit", "--agent", "sh", "--", "--worktre"]);
}
