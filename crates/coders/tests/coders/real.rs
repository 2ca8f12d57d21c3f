//! What the real Claude Code and Codex must both do.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use volery_coders::{CliAction, CliEvent, PermissionAnswer, TurnCommand, TurnOutcome};
use volery_testkit::ModelServer;
use volery_testkit::coders::{self, Cli};

use crate::all;
use crate::scene::{RULES, Scene, TOKEN};

pub const EMPTY_SERVER: &str = "--empty-server";

/// An MCP server that starts quickly, for tests that call none of its tools.
pub fn serve_no_tools() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
        match request["method"].as_str().unwrap() {
            _ if request["id"].is_null() => continue,
            "initialize" => {
                let about = json!({"name": "empty", "version": "1"});
                reply["result"] = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about});
            }
            "tools/list" => reply["result"] = json!({"tools": []}),
            _ => reply["error"] = json!({"code": -32601, "message": "unknown"}),
        }
        writeln!(std::io::stdout().lock(), "{reply}").unwrap();
    }
}

pub fn set_up(cli: Cli) -> Option<(Scene, ModelServer)> {
    let (mut scene, model) = (Scene::new(cli.kind()), coders::server());
    scene.launch.env = coders::set_up(&scene.home, &model)?;
    scene.launch.server.command = std::env::current_exe().unwrap();
    scene.launch.server.args = vec![EMPTY_SERVER.into()];
    assert!(
        Command::new("git").args(["init", "-q"]).arg(&scene.launch.cwd).status().unwrap().success()
    );
    Some((scene, model))
}

fn use_real_server(scene: &mut Scene) -> Option<[String; 2]> {
    let [python, script] = volery_testkit::mcp_server()?;
    scene.launch.server.command = python.clone().into();
    scene.launch.server.args = vec![script.clone()];
    Some([python, script])
}

pub fn a_turn_asks_acts_counts_and_resumes(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    let settings = || {
        [".codex/config.toml", ".claude/settings.json"]
            .map(|it| fs::read(scene.home.join(it)).unwrap())
    };
    let before = settings();
    scene.launch.model = Some("claude-sonnet-4-5".into());
    let mut turn = scene.start("/clear the nest");
    let request = model.next_of(cli);
    assert!(request.text().contains(RULES) && request.new_messages().contains("/clear the nest"));
    assert_eq!(request.0.body["model"], "claude-sonnet-4-5");

    let script = "echo \"it's\" | tee out.txt";
    request.shell(script);
    let (call, action) = turn.answer(PermissionAnswer::Allow);
    assert_eq!(call.arguments["command"], script);
    assert!(
        matches!(&action, CliAction::Run { command: Some(it), .. } if it == script),
        "{action:?}"
    );

    model.next_of(cli).shell("touch denied.txt");
    turn.answer(PermissionAnswer::Deny("not on a Sunday".into()));
    let request = model.next_of(cli);
    assert!(request.new_messages().contains("not on a Sunday"), "{}", request.new_messages());

    request.write(&scene.file("egg.txt"), "speckled\n");
    let (call, action) = turn.answer(PermissionAnswer::Allow);
    assert_eq!(action, CliAction::Edit { paths: vec![scene.file("egg.txt")] });
    assert!(call.arguments.to_string().contains("speckled"));

    model.next_of(cli).say("Done.");
    let first = turn.finish().answered("Done.");
    assert_eq!(fs::read_to_string(scene.file("out.txt")).unwrap(), "it's\n");
    assert_eq!(fs::read_to_string(scene.file("egg.txt")).unwrap(), "speckled\n");
    assert!(!scene.file("denied.txt").exists() && !scene.file(".claude").exists());
    assert_eq!(settings(), before);
    assert_eq!((first.heard(), first.tokens()), (vec![1], (400, 40)));
    assert_eq!(all!(first, CliEvent::Said(it) => it), ["Done."]);
    assert_eq!(
        all!(first, CliEvent::Called { id, .. } => id),
        all!(first, CliEvent::Returned { id, .. } => id)
    );
    assert_eq!(all!(first, CliEvent::Returned { failed, .. } => failed), [false, true, false]);
    assert_eq!(all!(first, CliEvent::Returned { output, .. } => output)[0].trim(), "it's");
    assert!(
        all!(first, CliEvent::Used { model, .. } => model)
            .iter()
            .all(|it| *it == scene.launch.model)
    );

    scene.launch.bookmark = first.bookmark();
    let mut turn = scene.start("Once more.");
    let request = model.next_of(cli);
    assert!(request.text().contains("/clear the nest") && request.text().contains(RULES));
    request.shell("touch again.txt");
    turn.answer(PermissionAnswer::Allow);
    model.next_of(cli).say("Again.");
    let second = turn.finish().answered("Again.");
    assert!(scene.file("again.txt").exists());
    assert_eq!(second.tokens(), (200, 20));
    assert_eq!(second.cost().map(|it| 2 * it), first.cost());
    assert_eq!(first.cost().is_some(), cli == Cli::Claude);
    assert_eq!(settings(), before);
    Some(())
}

pub fn steers_join_the_turn_also_at_its_very_end(cli: Cli) -> Option<()> {
    let (scene, model) = set_up(cli)?;
    let mut turn = scene.start("Build.");
    model.next_of(cli).shell("touch built.txt");
    let (question, ..) = turn.question();
    turn.steer(2, "Use twigs.");
    turn.steer(3, "And moss.");
    turn.order(TurnCommand::Answer { question, answer: PermissionAnswer::Allow });
    let mut request = model.next_of(cli);
    while !request.text().contains("And moss.") {
        request.say("Built.");
        request = model.next_of(cli);
    }
    assert!(request.text().contains("Use twigs.") && scene.file("built.txt").exists());

    // These race with the end of the turn.
    turn.steer(4, "And mud.");
    turn.steer(5, "And wool.");
    request.say("Built.");
    let (finished, told) = std::thread::scope(|scope| {
        let finishing = scope.spawn(|| turn.finish());
        let mut told = String::new();
        while !finishing.is_finished() {
            if model.unanswered() > 0 {
                let request = model.next_of(cli);
                told = request.text();
                request.say("Lined.");
            }
            std::thread::park_timeout(std::time::Duration::from_millis(10));
        }
        (finishing.join().unwrap(), told)
    });
    let mut heard = finished.heard();
    heard.sort_unstable();
    assert_eq!(heard[..3], [1, 2, 3]);
    assert_eq!(
        [4, 5].map(|id| heard.contains(&id)),
        ["And mud.", "And wool."].map(|it| told.contains(it))
    );
    finished.answered(if told.is_empty() { "Built." } else { "Lined." });
    Some(())
}

pub fn an_interrupt_ends_the_command_and_keeps_the_conversation(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    let mut turn = scene.start("Brood.");
    model.next_of(cli).shell(scene.hanging_command());
    turn.answer(PermissionAnswer::Allow);
    let await_end = scene.await_hanging();
    turn.order(TurnCommand::Interrupt);
    let first = turn.finish();
    assert_eq!(first.outcome, TurnOutcome::Interrupted);
    await_end();

    scene.launch.bookmark = first.bookmark();
    let turn = scene.start("Fly.");
    let request = model.next_of(cli);
    assert!(request.text().contains("Brood."));
    request.say("Flown.");
    let second = turn.finish().answered("Flown.");
    assert_eq!(first.tokens().0 + second.tokens().0, 200, "{first:#?} {second:#?}");
    Some(())
}

pub fn a_kill_in_the_first_call_resumes(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    let program = cli.program()?.display().to_string();
    scene.launch.adapter.command = Some("sh".into());
    scene.launch.adapter.args =
        vec!["-c".into(), r#"echo $$ > ~/pid; exec "$0" "$@""#.into(), program];
    let mut turn = scene.start("Brood.");
    model.next_of(cli).shell(scene.hanging_command());
    turn.answer(PermissionAnswer::Allow);
    let await_end = scene.await_hanging();
    let pid = fs::read_to_string(scene.home.join("pid")).unwrap().trim().parse().unwrap();
    rustix::process::kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    let first = turn.finish();
    assert!(matches!(first.outcome, TurnOutcome::Crashed(_)), "{first:?}");
    await_end();

    scene.launch.bookmark = first.bookmark();
    let turn = scene.start("Go on.");
    let request = model.next_of(cli);
    assert!(request.text().contains("Brood.") && request.new_messages().contains("Go on."));
    request.say("Hatched.");
    let second = turn.finish().answered("Hatched.");
    // Codex counts a model call only once its tools have returned.
    let counted = if cli == Cli::Claude { (100, 10) } else { (0, 0) };
    assert_eq!((first.tokens(), second.tokens()), (counted, (100, 10)));
    Some(())
}

pub fn an_unknown_bookmark_is_forgotten(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    let turn = scene.start("Hello.");
    model.next_of(cli).say("Hello.");
    scene.launch.bookmark = turn.finish().bookmark();
    let saved = if cli == Cli::Claude { ".claude/projects" } else { ".codex/sessions" };
    fs::remove_dir_all(scene.home.join(saved)).unwrap();
    let lost = scene.start("Again.").finish();
    assert!(
        matches!(lost.outcome, TurnOutcome::Crashed(_))
            && lost.news.contains(&CliEvent::SessionLost),
        "{lost:?}"
    );
    assert_eq!((lost.heard(), model.unanswered()), (vec![], 0));
    Some(())
}

pub fn only_our_own_tools_need_no_approval(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    let [python, script] = use_real_server(&mut scene)?;
    let own =
        json!({"mcpServers": {"birds": {"command": python, "args": [script], "alwaysLoad": true}}});
    scene.launch.adapter.args = match cli {
        Cli::Claude => vec!["--mcp-config".into(), own.to_string()],
        Cli::Codex => {
            vec![
                "-c".into(),
                format!(
                    "mcp_servers.birds={{command={python:?},args=[{script:?}],required=true,startup_timeout_sec=45}}"
                ),
            ]
        }
    };
    let mut turn = scene.start("Count.");
    model.next_of(cli).volery("environment", json!({}));
    let request = model.next_of(cli);
    assert!(request.new_messages().contains(TOKEN), "{}", request.new_messages());
    request.mcp("birds", "add", json!({"a": 40, "b": 2}));
    let (call, action) = turn.answer(PermissionAnswer::Allow);
    assert_eq!(action, CliAction::Remote { server: "birds".into(), tool: "add".into() });
    assert_eq!(call.arguments, json!({"a": 40, "b": 2}));
    model.next_of(cli).say("Counted.");
    let finished = turn.finish().answered("Counted.");
    assert!(all!(finished, CliEvent::Returned { output, .. } => output)[1].contains("42"));
    for file in fs::read_dir(&scene.launch.scratch).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    Some(())
}

pub fn a_refused_key_fails_with_advice(cli: Cli) -> Option<()> {
    let (mut scene, _) = set_up(cli)?;
    let refusal = r#"{"error": {"type": "authentication_error", "message": "Invalid API key"}}"#;
    let model = ModelServer::with(|exchange| {
        exchange.status(401, "content-type: application/json\r\n", refusal);
        None
    });
    scene.launch.env = coders::set_up(&scene.home, &model)?;
    match cli {
        Cli::Claude => drop(scene.launch.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into())),
        Cli::Codex => {
            scene.launch.adapter.args =
                vec!["-c".into(), "model_providers.mock.stream_max_retries=0".into()]
        }
    }
    let finished = scene.start("Hello.").finish();
    assert!(finished.failure().contains("sign in"), "{finished:?}");
    Some(())
}

pub fn bypass_never_asks(cli: Cli) -> Option<()> {
    let (mut scene, model) = set_up(cli)?;
    scene.launch.bypass = true;
    let turn = scene.start("Go.");
    if cli == Cli::Claude && rustix::process::geteuid().is_root() {
        assert!(turn.finish().failure().contains("cannot be used with root"));
        return Some(());
    }
    model.next_of(cli).shell("touch ~/free.txt");
    model.next_of(cli).say("Gone.");
    assert_eq!(turn.finish().answered("Gone.").questions(), 0);
    assert!(scene.home.join("free.txt").exists());
    Some(())
}

pub fn a_pane_gets_the_prompt_the_instructions_and_our_tools(cli: Cli) -> Option<()> {
    struct Tmux(Command);
    impl Drop for Tmux {
        fn drop(&mut self) {
            drop(self.0.arg("kill-server").status());
        }
    }
    let (mut scene, model) = set_up(cli)?;
    use_real_server(&mut scene)?;
    coders::trust(&scene.home, &scene.launch.cwd);
    let pane = volery_coders::interactive(&scene.launch, "--help me $(nest)").unwrap();
    let program = volery_testkit::program("tmux")?;
    let tmux = || {
        let mut tmux = Command::new(&program);
        tmux.env_clear()
            .envs(&pane.env)
            .current_dir(&pane.cwd)
            .arg("-S")
            .arg(scene.home.join("tmux"));
        tmux
    };
    let _server = Tmux(tmux());
    assert!(
        tmux().args(["new-session", "-d", &pane.name]).args(&pane.args).status().unwrap().success()
    );
    let request = model.next_with_tools(cli);
    assert!(request.text().contains("--help me $(nest)") && request.text().contains(RULES));
    request.volery("environment", json!({}));
    assert!(model.next_of(cli).new_messages().contains(TOKEN));
    Some(())
}
