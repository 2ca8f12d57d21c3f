//! A fork takes nothing that is the original's: its branches, panes, conversations or chats.

use std::fs;
use std::path::Path;

use serde_json::json;
use volery_testkit::coders::Cli;
use volery_testkit::program;

use crate::delegating::*;
use crate::feishu::Scene;
use crate::fork::copy;
use crate::harness::*;
use crate::task_branches::repository;

fn branches(project: &Project) -> String {
    Process::spawn(&mut project.command_of("git".into(), &["branch", "-v"])).exits(0).stdout
}

#[test]
fn worktrees_get_branches_of_their_own_and_tasks_wait_for_a_person() {
    let Some(project) = repository("") else { return };
    let done = finish(&project, "echo jay > done.txt; echo Done", &["--worktree"]);
    let live = project.hand_over("Count.", &["--agent", "builtin", "--worktree"]);
    let _held = project.server.next();
    let follower = give(&project, "cat birds.txt", &["--from", &live]);
    let theirs = status(&project, &live)["worktree"]["path"].take();
    let theirs = Path::new(theirs.as_str().unwrap());
    fs::write(theirs.join("birds.txt"), "wren\n").unwrap();
    let (before, events) = (branches(&project), project.json(&["events"]));

    has(&project.exits(0, &["fork", "copy"]).stdout, "volery task resume -p copy");
    has(&project.exits(0, &["task", "diff", "-p", "copy", &done]).stdout, "+jay");
    project.spawn(&["task", "wait", "-p", "copy", &live, "--timeout", "200ms"]).stderr.whole();
    let waiting = one(&project, &["task", "status", "-p", "copy", &live]);
    has(waiting["waits_for"].as_str().unwrap(), "a fork that has not been run");
    assert_eq!(waiting["worktree"]["branch"], format!("volery/copy/{live}"));
    assert_eq!(project.server.unanswered(), 0);

    project.exits(0, &["task", "resume", "-p", "copy"]);
    let request = project.server.next();
    let own = copy(&project, &format!("worktrees/{live}/birds.txt"));
    assert_eq!(fs::read_to_string(&own).unwrap(), "wren\n");
    fs::write(own, "egret\n").unwrap();
    request.complete("Counted.");
    assert_eq!(project.exits(0, &["task", "wait", "-p", "copy", &follower]).stdout, "egret\n");
    project.exits(0, &["task", "cleanup", "-p", "copy", "--force"]);

    assert_eq!(fs::read_to_string(theirs.join("birds.txt")).unwrap(), "wren\n");
    assert_eq!((branches(&project), project.json(&["events"])), (before, events));
}

#[test]
fn a_fork_that_is_killed_while_it_makes_a_worktree_is_no_project_and_can_be_made_again() {
    let setup = "worktree: { setup: ['test ! -e $VOLERY_ROOT/slow || . $VOLERY_ROOT/slow'] }";
    let team = "agents: { solo: { workspace: worktree, tools: [file.*] } }";
    let Some(project) = repository(&format!("{team}\n{setup}")) else { return };
    let run = project.spawn(&["run"]);
    project.server.next().call("file_write", json!({"path": "nest.txt", "content": "one"}));
    project.server.next().say("Done.");
    run.exits(0);
    let before = branches(&project);

    project.write("slow", "exit 1");
    has(&project.exits(1, &["fork", "copy"]).stderr, "worktree.setup");
    assert_eq!((branches(&project), copy(&project, "").exists()), (before, false));

    let mut gate = Gate::new(&project, "gate");
    project.write("slow", &gate.wait);
    let fork = project.spawn(&["fork", "copy"]);
    gate.reached();
    fork.kill();
    assert_eq!(project.column(&["status", "--all"], "name"), ["team"]);
    project.write("slow", "");
    project.exits(0, &["fork", "copy"]);

    let run = project.spawn(&["run", "-p", "copy", "-m", "Again."]);
    project.server.next().call("file_write", json!({"path": "egg.txt", "content": "two"}));
    project.server.next().say("Done.");
    run.exits(0);
    let diff = project.exits(0, &["task", "diff", "-p", "copy", "solo"]).stdout;
    ["nest.txt", "egg.txt"].iter().for_each(|name| has(&diff, name));
    lacks(&project.exits(0, &["task", "diff", "solo"]).stdout, "egg.txt");
}

#[test]
fn worktrees_and_clones_that_an_agent_made_lead_to_the_forks_repository() {
    let Some(_) = program("git") else { return };
    let project = crate::replay::recorded();
    let sh = |folder: &Path, script: &str| {
        let script = format!(
            "commit() {{ git -c user.name=a -c user.email=a@b commit -q --allow-empty -m $1; }}; {script}"
        );
        let mut shell = project.command_of("sh".into(), &["-ec", &script]);
        Process::spawn(shell.current_dir(folder)).exits(0).stdout
    };
    let (theirs, ours) = (project.workspace("worker"), copy(&project, "agents/worker/workspace"));
    sh(
        &theirs,
        "git init -q r; cd r; commit start; git worktree add -q ../wt; git clone -qs . ../twin",
    );
    project.exits(0, &["fork", "copy"]);

    sh(&ours, "cd wt; commit wren; cd ../twin; commit egret; git push -q origin HEAD:egret");
    let log = "git -C r log --all --format=%s";
    assert_eq!(sh(&theirs, log), "start\n");
    ["wren", "egret"].iter().for_each(|subject| has(&sh(&ours, log), subject));
    lacks(&sh(&ours, "git -C r worktree list; git -C twin count-objects -v"), "projects/team");
}

#[test]
fn a_task_in_a_pane_gets_a_pane_of_its_own() {
    let Some(_) = program("tmux") else { return };
    let mut project = Project::new(
        "multiplexer: tmux\nadapters: { echo: { protocol: command, command: bash, args: [echo.sh], sandbox: false } }",
    );
    project.write(
        "echo.sh",
        r#"say() { echo "${VOLERY_STATE##*/} $1" | tee "$HEARD"; }
say "started: $1"
while read -r line; do say "read $line"; done"#,
    );
    let mut heard = project.listen("HEARD");
    let task = project.hand_over("Count the wrens.", &["--agent", "echo"]);
    heard.wait_for("team started: Count the wrens.");
    project.await_event("has received");

    project.exits(0, &["fork", "copy"]);
    project.exits(0, &["task", "resume", "-p", "copy"]);
    heard.wait_for("copy started: You carry on from an earlier conversation");
    heard.wait_for("Count the wrens.");
    project.exits(0, &["task", "cancel", "-p", "copy", &task]);
    project.exits(0, &["task", "cleanup", "-p", "copy"]);
    project.exits(0, &["task", "steer", &task, "Still there?"]);
    heard.wait_for("team read ");
    heard.wait_for("Still there?");
}

#[test]
fn a_coding_cli_starts_a_new_conversation_and_is_told_the_old_one() {
    let cli = Cli::Claude;
    let team = "agents: { solo: { agent_kind: claude-code, workspace: project } }";
    let Some(project) = Project::with_clis(team) else { return };
    let say = |name: &str, message: &str, answer: &str| {
        let run = project.spawn(&["run", "volery.yaml", "-p", name, "-m", message]);
        let request = project.server.next_about(cli, message);
        let text = request.text();
        request.say(answer);
        run.exits(0);
        text
    };
    say("team", "How many herons?", "Seven herons.");
    assert_eq!(one(&project, &["fork", "copy"])["recapped_agents"], json!(["solo"]));
    let told = say("copy", "And egrets?", "Nine egrets.");
    ["How many herons?", "Seven herons."].iter().for_each(|words| has(&told, words));
    lacks(&say("team", "And wrens?", "No wrens."), "egrets");
}

#[test]
fn a_served_fork_sends_and_answers_nothing_on_the_platforms() {
    let scene = Scene::echoing("outbound: { default_receive_id: oc_home }");
    let project = &scene.project;
    project.exits(0, &["run", "-m", "Queued."]);
    has(&project.exits(0, &["fork", "copy"]).stdout, "chat platforms, which stay with team");
    project.exits(0, &["fork", "twin", "--platforms"]);
    project.exits(0, &["send", "-p", "twin", "solo", "Asleep."]);
    assert_eq!(project.exits(0, &["run", "-p", "copy", "-m", "Mine."]).stdout.trim(), "re: Mine.");

    let mut served = scene.serve();
    assert_eq!(scene.next(), ["oc_home", "[solo] re: Queued."]);
    scene.feishu.say("oc_home", "ou_ann", "How many?");
    assert_eq!(scene.next(), ["oc_home", "[solo] re: How many?"]);
    for name in ["copy", "twin"] {
        lacks(&project.exits(0, &["messages", "-p", name]).stdout, "How many?");
    }
    lacks(&project.exits(0, &["messages", "-p", "twin"]).stdout, "re: Asleep.");

    project.exits(0, &["start", "-p", "twin"]);
    served.process.stderr.wait_for("twin: chat: connected");
    assert_eq!(scene.next(), ["oc_home", "[solo] re: Asleep."]);
    lacks(&served.process.stderr.so_far(), "copy: chat");
}
