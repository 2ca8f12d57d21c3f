//! What only one of the real CLIs does.

use std::fs;

use serde_json::json;
use volery_coders::{CliAction, CliEvent, PermissionAnswer};
use volery_testkit::coders::Cli;

use crate::all;
use crate::real::set_up;

pub fn claude_counts_sub_agents_and_has_its_questions_declined() -> Option<()> {
    let cli = Cli::Claude;
    let (scene, model) = set_up(cli)?;
    let mut turn = scene.start("Delegate.");
    let options = ["Oak", "Elm"].map(|label| json!({"label": label, "description": "A tree"}));
    let question =
        json!({"question": "Where?", "header": "Tree", "options": options, "multiSelect": false});
    model.next_of(cli).call("AskUserQuestion", json!({"questions": [question]}));
    let request = model.next_of(cli);
    assert!(request.new_messages().contains("report tool"), "{}", request.new_messages());
    request.call("Agent", json!({"description": "Scout", "prompt": "Find a tree.", "subagent_type": "general-purpose"}));
    model.next_of(cli).shell("touch found.txt");
    turn.answer(PermissionAnswer::Allow);
    model.next_of(cli).say("An oak.");
    model.next_of(cli).say("Found.");
    let finished = turn.finish().answered("Found.");
    assert_eq!((finished.tokens(), finished.questions()), ((500, 50), 1));
    assert_eq!(all!(finished, CliEvent::Said(it) => it), ["Found."]);
    Some(())
}

pub fn codex_hides_no_shell_and_no_moved_file() -> Option<()> {
    let cli = Cli::Codex;
    let (scene, model) = set_up(cli)?;
    fs::copy("/bin/sh", scene.file("bash")).unwrap();
    fs::write(scene.file("a.txt"), "a\n").unwrap();
    let mut turn = scene.start("Go.");
    model.next_of(cli).call("exec_command", json!({"cmd": "touch x", "shell": scene.file("bash")}));
    let (call, action) = turn.answer(PermissionAnswer::Deny("No.".into()));
    // Codex may swap in the system's shell. Then, and only then, the script stands alone.
    let command = (call.arguments["command"] == "touch x").then(|| "touch x".into());
    assert_eq!(action, CliAction::Run { command, cwd: Some(scene.launch.cwd.clone()) });

    let away = scene.home.join("b.txt");
    let patch = format!("*** Update File: a.txt\n*** Move to: {}\n@@\n-a\n+b", away.display());
    model
        .next_of(cli)
        .shell(&format!("apply_patch <<'E'\n*** Begin Patch\n{patch}\n*** End Patch\nE"));
    let (_, action) = turn.answer(PermissionAnswer::Deny("No.".into()));
    assert_eq!(action, CliAction::Edit { paths: vec![away.clone(), scene.file("a.txt")] });
    model.next_of(cli).say("Stopped.");
    turn.finish().answered("Stopped.");
    assert!(!away.exists());
    Some(())
}

pub fn codex_counts_sub_agents() -> Option<()> {
    let cli = Cli::Codex;
    let (scene, model) = set_up(cli)?;
    let mut turn = scene.start("Delegate.");
    model.next_of(cli).call_in("multi_agent_v1", "spawn_agent", json!({"message": "Find a tree."}));
    let mut requests = [model.next_of(cli), model.next_of(cli)];
    requests.sort_by_key(|it| it.text().contains("Delegate."));
    let [child, parent] = requests;
    child.shell("touch found.txt");
    turn.answer(PermissionAnswer::Allow);
    let _unanswered = model.next_of(cli);
    parent.say("Found.");
    assert_eq!(turn.finish().answered("Found.").tokens(), (300, 30));
    Some(())
}

pub fn claude_fails_when_a_hook_blocks_its_prompt() -> Option<()> {
    let (mut scene, model) = set_up(Cli::Claude)?;
    let hook = json!({"type": "command", "command": "echo closed season >&2; exit 2"});
    let settings = json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}});
    scene.launch.adapter.args = vec!["--settings".into(), settings.to_string()];
    assert!(scene.start("Go.").finish().failure().contains("closed season"));
    assert_eq!(model.unanswered(), 0);
    Some(())
}
