//! A fork at an earlier event has the files of that event.

use std::fs;

use serde_json::json;

use crate::fork::copy;
use crate::harness::*;
use crate::task_branches::git;
use crate::undo::{IN_CHECKOUT, files, last_event, turn};

#[test]
fn each_agent_gets_its_workspace_worktree_and_artifacts_as_they_were() {
    let project = Project::new(
        "agents:
  pm: { tools: [messages.send, coordination.wait_for_signal, shell.exec] }
  coder: { workspace: worktree, tools: [shell.exec, coordination.wait_for_signal] }",
    );
    project.write("birds.txt", "crow\n");
    project.commit_all();
    let shared = project.state("artifacts/pm/shared").display().to_string();
    let run = project.spawn(&["run"]);
    project
        .server
        .next_from("pm")
        .calls([shell(&format!("echo 1 | tee plan {shared}")), send("coder", "Go.")]);
    project
        .server
        .next_from("coder")
        .calls([shell("echo rook >> birds.txt; ln -s birds.txt link")]);
    let (pm, coder) = (project.server.next_from("pm"), project.server.next_from("coder"));
    let event = last_event(&project);
    let places = ["agents/pm/workspace", "artifacts/pm", "worktrees/coder"];
    let look = |path| {
        let mut found = files(path);
        found.remove(std::path::Path::new(".git"));
        found
    };
    let paths = places.map(|it| project.state(it));
    let then = paths.each_ref().map(|it| look(it));
    pm.calls([shell(&format!("rm plan; echo 2 | tee later {shared}"))]);
    coder.calls([shell("echo jay >> birds.txt; rm link; git commit -qam Later")]);
    let _later = (project.server.next_from("pm"), project.server.next_from("coder"));

    let forked = project.json(&["fork", "--at", &event, "copy"]).remove(0);
    assert_eq!(forked["rewound"], json!(places));
    let copies = places.map(|it| copy(&project, it));
    assert_eq!(copies.each_ref().map(|it| look(it)), then);
    assert_eq!(git(&project, &["log", "--format=%s", "volery/copy/coder"]), "Start\n");
    has(&fs::read_to_string(project.state("worktrees/coder/birds.txt")).unwrap(), "jay");
    run.kill();
}

#[test]
fn an_agent_in_the_checkout_gets_a_copy_and_the_users_stays_as_it_is() {
    let project = Project::new(IN_CHECKOUT);
    project.write("birds.txt", "crow\n");
    project.commit_all();
    turn(&project, &[], vec![shell("echo rook >> birds.txt")]);
    let event = last_event(&project);
    turn(&project, &[], vec![shell("echo jay >> birds.txt; touch later")]);
    let users = files(&project.root());

    has(&project.exits(0, &["fork", "--at", &event, "copy"]).stdout, "a copy of your checkout");
    let run = project.spawn(&["run", "-p", "copy", "--yes", "-m", "Look."]);
    project
        .server
        .next()
        .calls([shell("git status --short; cat birds.txt; echo wren >> birds.txt")]);
    let request = project.server.next();
    has(request.last(), " M birds.txt\ncrow\nrook\n");
    request.say("Done.");
    run.exits(0);

    project.exits(0, &["fork", "-p", "copy", "third"]);
    let third = project.state("").with_file_name("third").join("checkout/birds.txt");
    assert_eq!(fs::read_to_string(third).unwrap(), "crow\nrook\nwren\n");
    for left in ["crow\nrook\n", "crow\n"] {
        project.exits(0, &["undo", "-y", "-p", "copy"]);
        assert_eq!(fs::read_to_string(copy(&project, "checkout/birds.txt")).unwrap(), left);
    }
    assert_eq!(files(&project.root()), users);
}
