//! The real Claude Code and Codex, with a scratch home and a model server on loopback.

use std::fs;

use serde_json::json;
use volery_panes::{PaneEvent, SendError};
use volery_sandbox::Program;
use volery_testkit::coders::{self, Cli};

use crate::scene::Scene;

crate::tests![claude_code_asks_and_is_steered in REAL, codex_asks_and_is_steered in REAL];

async fn claude_code_asks_and_is_steered(scene: Scene) {
    converse(&scene, Cli::Claude, &["--permission-mode", "manual"]).await;
}

async fn codex_asks_and_is_steered(scene: Scene) {
    converse(&scene, Cli::Codex, &["--no-daemon", "-s", "read-only", "-a", "on-request"]).await;
}

async fn converse(scene: &Scene, cli: Cli, options: &[&str]) {
    let server = coders::server();
    let Some(env) = coders::set_up(&scene.path("home"), &server) else { return };
    let cwd = scene.path("project");
    fs::create_dir(&cwd).unwrap();
    assert!(
        std::process::Command::new("git")
            .args(["init", "-q"])
            .arg(&cwd)
            .env_clear()
            .status()
            .unwrap()
            .success()
    );
    let name = cli.program().unwrap();
    let program = scene.program(name.to_str().unwrap(), &[options, &["--", "-first;"]].concat());
    scene.pane.start(&Program { cwd, env, ..program }).await.unwrap();

    scene.dialog("Trust this folder?").await;
    assert_eq!(scene.pane.send_text("yes").await, Err(SendError::AtDialog));
    let person = scene.attach();
    person.sees("Trust this folder?").await;
    if cli == Cli::Claude {
        person.presses_until("Down", "❯ Yes").await;
    }
    person.presses("Enter");
    let busy = server.next_about(cli, "-first;");
    drop(person);

    scene.pane.send_text("while you work").await.unwrap();
    busy.say("Which?\n\n1. Yes\n2. No");
    server.next_about(cli, "while you work").say("Noted");
    scene.shows("Noted").await;
    let long = "a long line of text;\n".repeat(400) + "the end";
    for (number, text) in ["-x\n1. one\n2. two", "!touch ran @x", &long].into_iter().enumerate() {
        scene.pane.send_text(text).await.unwrap();
        let request = server.next_about(cli, text);
        assert_eq!(request.new_messages().matches(text).count(), 1);
        request.say(&format!("Answer {number}"));
        scene.shows(&format!("Answer {number}")).await;
    }
    assert_eq!(scene.pane.watch().next().await, PaneEvent::NoDialog);

    scene.pane.send_text("make a file").await.unwrap();
    let request = server.next_about(cli, "make a file");
    match cli {
        Cli::Claude => request.shell("touch made"),
        Cli::Codex => request.call(
            "exec_command",
            json!({"cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "May I?"}),
        ),
    }
    scene.dialog("touch made").await;
    assert_eq!(scene.pane.send_text("1").await, Err(SendError::AtDialog));
    scene.pane.close().await.unwrap();
    assert!(scene.pane.screen(40).await.unwrap().contains("touch made"));
    assert!(!scene.path("project/made").exists() && !scene.path("project/ran").exists());
}
