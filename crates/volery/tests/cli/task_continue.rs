//! A task that goes on after an end: `task continue`, and engines that take over.

use serde_json::json;
use volery_testkit::coders::Cli;

use crate::harness::*;
use crate::workers::*;

#[test]
fn the_built_in_loop_goes_on_with_its_conversation_and_its_branch() {
    let project = Project::new(BUILT_IN);
    project.commit_all();
    let task = project.hand_over("Build a nest.", &["--worktree"]);
    project.server.next().calls([shell("echo twigs > nest")]);
    project.server.next().complete("Built.");
    project.outcome(0, &task);
    has(&project.exits(1, &["task", "steer", &task, "More."]).stderr, "task continue");

    project.exits(0, &["task", "continue", &task, "Rename that."]);
    let request = project.server.next();
    has(request.texts("user")[0], "Build a nest.");
    has(request.last(), "Rename that.");
    request.calls([shell("mv nest home")]);
    project.server.next().complete("Renamed.");
    let result = project.outcome(0, &task);
    assert_eq!(
        [&result["summary"], &result["files_changed"]],
        [&json!("Renamed."), &json!(["home"])]
    );
}

#[test]
fn a_coding_cli_resumes_its_own_conversation() {
    let Some(project) = Project::with_clis("") else { return };
    project.commit_all();
    for cli in [Cli::Claude, Cli::Codex] {
        let model = if cli == Cli::Codex { &["--model", "mock"][..] } else { &[] };
        let task = project
            .hand_over("Build a nest.", &[&["--worktree", "--agent", cli.kind()], model].concat());
        project.server.next_with_tools(cli).complete("Built of twigs.", &project.server);
        project.outcome(0, &task);
        project.exits(0, &["task", "continue", &task, "Rename that."]);
        let request = project.server.next_about(cli, "Rename that.");
        has(&request.text(), "Built of twigs.");
        lacks(&request.text(), "<conversation>");
        request.complete("Renamed.", &project.server);
        assert_eq!(project.outcome(0, &task)["summary"], "Renamed.");
    }
}

#[test]
fn the_next_model_takes_the_branch_over_with_an_account_of_what_was_tried() {
    let presets = "backend: { runner: { models: { presets: { strong: { provider: mock, model: eagle } } } } }";
    let Some((project, heard)) = workshop(&format!("checks: sh check.sh\n{presets}")) else {
        return;
    };
    let strong = order("STRONG", "sed -i s/BUG/fine/ a.txt");
    let flags = ["--worktree", "--tries", "2", "--agent", "builtin", "--model", "main,strong"];
    for weak in
        [order("DO", "echo BUG > a.txt"), order("DO", "echo BUG > a.txt") + &order("SAY", "failed")]
    {
        let result = project.outcome(0, &project.hand_over(&(weak + &strong), &flags));
        assert_eq!(
            [&result["model"], &result["files_changed"]],
            [&json!("strong"), &json!(["a.txt"])]
        );
    }
    assert_eq!(heard.count(&["# You take over", "By builtin (main)"]), 2);
    assert_eq!(heard.count(&["# You take over", "a.txt:1:BUG"]), 1);

    let easy = project.outcome(0, &project.hand_over(&order("DO", "touch a"), &flags));
    assert_eq!(easy["model"], "main");
}
