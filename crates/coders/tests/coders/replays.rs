//! Gemini, OpenCode and pi, against recordings of the real programs.

use serde_json::json;
use volery_coders::{CliAction, CliEvent, PermissionAnswer, TurnCommand, TurnOutcome};
use volery_spec::AdapterProtocol;

use crate::all;
use crate::player::{load, received};
use crate::scene::{RULES, Scene, TOKEN};

const ECHO: &str = "run: echo hi > out.txt;;";
const SLOW: &str = "run: touch started.txt && sleep 3 && touch late.txt;;";

/// The recorded extension titles its questions with the bare name of the tool.
fn ours(text: String) -> String {
    text.replace(r#""method":"confirm","title":""#, r#""method":"confirm","title":"Volery: "#)
}

fn replay(cli: &str, case: &str, edit: impl FnOnce(String) -> String) -> Option<Scene> {
    let mut scene = Scene::new(cli);
    load(&mut scene, &format!("{cli}/{case}"), |text| edit(ours(text)))?;
    Some(scene)
}

/// Puts `line` before the first line that holds `mark`.
fn insert(text: &str, mark: &str, line: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.insert(lines.iter().position(|it| it.contains(mark)).unwrap(), line);
    lines.join("\n")
}

fn without(text: &str, marks: &[&str]) -> String {
    let kept = text.lines().filter(|line| !marks.iter().any(|mark| line.contains(mark)));
    kept.collect::<Vec<_>>().join("\n")
}

pub fn a_call_is_allowed_and_the_conversation_resumes(cli: &str) -> Option<()> {
    let mut scene = replay(cli, "turn-allow", |it| it)?;
    let mut turn = scene.start(ECHO);
    let (call, action) = turn.answer(PermissionAnswer::Allow);
    let command = Some("echo hi > out.txt".into());
    assert_eq!(action, CliAction::Run { command, cwd: Some(scene.launch.cwd.clone()) });
    assert!(call.arguments.to_string().contains("echo hi > out.txt"));
    let first = turn.finish().answered("done");
    assert_eq!(first.heard(), [1]);
    assert_eq!(all!(first, CliEvent::Called { call, .. } => call.name), [call.name]);
    assert_eq!(all!(first, CliEvent::Returned { failed, .. } => failed), [false]);
    let (model, tokens, cost) = match cli {
        "gemini" => ("gemini-2.5-flash", (200, 20), None),
        "opencode" => ("mock/mock", (100, 10), Some(240)),
        _ => ("mock", (200, 20), Some(240)),
    };
    assert_eq!((first.tokens(), first.cost()), (tokens, cost));
    assert_eq!(all!(first, CliEvent::Used { model, .. } => model.unwrap())[0], model);
    let sent = received(&scene);
    assert!(!sent[0].to_string().contains(TOKEN));
    if cli != "pi" {
        let env = [json!({"name": "VOLERY_TOKEN", "value": TOKEN})];
        let server =
            json!({"name": "volery", "command": "/opt/volery", "args": ["mcp"], "env": env});
        assert_eq!(sent[2]["params"]["mcpServers"], json!([server]));
    }

    scene.launch.bookmark = first.bookmark();
    // The recorded conversation had a second turn in between, which cost 120.
    load(&mut scene, &format!("{cli}/resume"), |it| it.replace("0.00048", "0.00036"))?;
    let second = scene.start("say: again;;").finish().answered("again");
    assert_eq!((second.tokens(), second.cost()), ((100, 10), cost.map(|_| 120)));
    assert_eq!(all!(second, CliEvent::Said(it) => it), ["again"]);
    assert!(all!(second, CliEvent::Called { .. } => ()).is_empty());
    if cli == "pi" {
        assert!(
            received(&scene)[0]
                .to_string()
                .contains(&format!("--session {}", first.bookmark().unwrap()))
        );
    }
    Some(())
}

pub fn a_call_is_denied(cli: &str) -> Option<()> {
    let reason = r#"{"dir":"in","msg":{"type":"steer","message":"That was denied: No."}}"#;
    let scene = replay(cli, "deny", |it| {
        if cli == "pi" { insert(&it, "extension_ui_response", reason) } else { it }
    })?;
    let mut turn = scene.start(ECHO);
    turn.answer(PermissionAnswer::Deny("No.".into()));
    // OpenCode was recorded without the setting that lets it carry on.
    let finished = turn.finish().answered(if cli == "opencode" { "" } else { "done" });
    assert_eq!(all!(finished, CliEvent::Returned { failed, .. } => failed), [true]);
    Some(())
}

pub fn an_interrupt_is_honoured(cli: &str) -> Option<()> {
    let scene = replay(cli, "interrupt", |it| it)?;
    let mut turn = scene.start(SLOW);
    turn.answer(PermissionAnswer::Allow);
    turn.order(TurnCommand::Interrupt);
    let finished = turn.finish();
    assert_eq!(finished.outcome, TurnOutcome::Interrupted);
    let last = received(&scene).pop().unwrap();
    assert!(last["method"] == "session/cancel" || last["type"] == "abort", "{last}");
    let (input, output) = finished.tokens();
    // OpenCode reports nothing of a model call whose tool was interrupted.
    assert_eq!(input + output, if cli == "opencode" { 0 } else { 110 });
    assert!(finished.bookmark().is_some());
    Some(())
}

pub fn a_steer_joins_the_turn(cli: &str) -> Option<()> {
    let unsent = [r#""message":"say: refused"#, r#""type":"follow_up""#];
    let scene = replay(cli, "steer", |it| without(&it, &unsent))?;
    let mut turn = scene.start(SLOW);
    turn.answer(PermissionAnswer::Allow);
    turn.steer(2, "say: steered;;");
    let finished = turn.finish().answered(if cli == "pi" { "later" } else { "steered" });
    assert_eq!(finished.heard(), [1, 2]);
    assert_eq!(finished.tokens(), if cli == "pi" { (300, 30) } else { (100, 10) });
    Some(())
}

pub fn an_unknown_bookmark_is_forgotten(cli: &str) -> Option<()> {
    let mut scene = replay(cli, "resume-unknown", |it| it)?;
    let session =
        if cli == "gemini" { "db27fdaa-537c-4d65-95dd-95167b713412" } else { "ses_missing" };
    scene.launch.bookmark = Some(json!({"session": session, "cost": 0}).to_string());
    let lost = scene.start("Again.").finish();
    assert!(
        matches!(lost.outcome, TurnOutcome::Crashed(_))
            && lost.news.contains(&CliEvent::SessionLost),
        "{lost:?}"
    );
    Some(())
}

pub fn gemini_is_never_sent_a_second_prompt() -> Option<()> {
    let scene = replay("gemini", "turn-allow", |it| it)?;
    let mut turn = scene.start(ECHO);
    turn.steer(2, "say: second;;");
    turn.answer(PermissionAnswer::Allow);
    assert_eq!(turn.finish().answered("done").heard(), [1]);
    assert_eq!(received(&scene).iter().filter(|it| it["method"] == "session/prompt").count(), 1);
    let context = std::fs::read_to_string(scene.launch.scratch.join("context/GEMINI.md"));
    assert_eq!(context.unwrap(), RULES);
    Some(())
}

pub fn only_the_protocol_can_name_our_server() -> Option<()> {
    let scene = replay("gemini", "mcp", |it| {
        it.replace(r#""server_name":"team""#, r#""server_name":"volery""#)
    })?;
    assert_eq!(scene.start("report: hello;;").finish().answered("done").questions(), 0);

    let scene = replay("gemini", "mcp", |it| {
        it.replace(r#""title":"team_report"#, r#""title":"mcp_volery_report"#)
    })?;
    let mut turn = scene.start("report: hello;;");
    let remote = CliAction::Remote { server: "team".into(), tool: "team_report".into() };
    assert_eq!(turn.answer(PermissionAnswer::Allow).1, remote);

    for (cli, title) in [("gemini", "mcp__volery__report"), ("opencode", "volery_report")] {
        let scene = replay(cli, "turn-allow", |it| it.replace("echo hi > out.txt", title))?;
        let (.., action) = scene.start(&format!("run: {title};;")).question();
        assert!(matches!(action, CliAction::Run { command: Some(it), .. } if it == title));
    }
    Some(())
}

pub fn opencode_shows_the_arguments_of_a_remote_call() -> Option<()> {
    let answer_last = |text: String| {
        let answer = text.lines().find(|it| it.contains(r#""outcome""#)).unwrap();
        insert(&without(&text, &[answer]), r#""status":"completed""#, answer)
    };
    let scene = replay("opencode", "mcp", answer_last)?;
    let mut turn = scene.start("report: hello;;");
    let (call, action) = turn.answer(PermissionAnswer::Allow);
    assert_eq!(
        (&call.arguments["input"], action),
        (&json!({"message": "hello"}), CliAction::Other)
    );
    turn.finish().answered("done");

    // As recorded, the arguments come only after the answer.
    let scene = replay("opencode", "mcp", |it| it)?;
    let mut turn = scene.start("report: hello;;");
    assert_eq!(turn.answer(PermissionAnswer::Allow).0.name, "team_team_report");
    turn.finish().answered("done");
    Some(())
}

/// No recording has an edit, so this one is made from the protocol's schema.
pub fn an_edit_names_every_path() -> Option<()> {
    for (other, is_exact) in [("../b.txt", true), ("~/b.txt", false)] {
        let edit = format!(
            r#""content":[{{"type":"diff","path":"{other}","newText":"b"}}],"locations":[{{"path":"/workspace/a.txt"}}],"kind":"edit""#
        );
        let scene =
            replay("gemini", "deny", |it| it.replace(r#""locations":[],"kind":"execute""#, &edit))?;
        let (_, call, action) = scene.start(ECHO).question();
        let paths = if is_exact { vec![scene.file(other), scene.file("a.txt")] } else { vec![] };
        assert_eq!(action, CliAction::Edit { paths });
        assert_eq!(call.arguments["content"][0]["newText"], "b");
    }
    Some(())
}

/// OpenCode's recording stands in for them.
pub fn other_acp_agents_get_instructions_and_a_model(kind: &str) -> Option<()> {
    let mut scene = Scene::new(kind);
    scene.launch.adapter.protocol = (kind == "custom").then_some(AdapterProtocol::Acp);
    scene.launch.instructions = "Rules.".into();
    scene.launch.model = Some("wren".into());
    scene.launch.bypass = true;
    load(&mut scene, "opencode/turn-allow", |text| {
        let params = json!({"sessionId": "ses_d329e238affedq1ajymhgWPsZm"});
        let ask = json!({"dir": "in", "msg": {"id": 9, "method": "session/set_config_option", "params": params}});
        let reply = json!({"dir": "out", "msg": {"id": 9, "result": {}}});
        insert(&text, "session/prompt", &format!("{ask}\n{reply}"))
            .replace(ECHO, &format!("Rules.\\n\\n{ECHO}"))
    })?;
    assert_eq!(scene.start(ECHO).finish().answered("done").questions(), 0);
    let sent = received(&scene);
    assert_eq!(sent[0], if kind == "custom" { "" } else { "acp" });
    assert_eq!(sent[3]["params"]["value"], "wren");
    Some(())
}

/// The real Codex cannot be made to lose this race, so its recording ends the turn early.
pub fn codex_answers_a_steer_that_it_took_as_its_turn_ended() -> Option<()> {
    let scene = replay("codex", "steer", |text| {
        let end = text.lines().find(|it| it.contains("turn/completed")).unwrap();
        let again = json!({"dir": "in", "msg": {"id": 9, "method": "turn/start"}});
        insert(&text, r#""type":"agentMessage""#, &format!("{end}\n{again}"))
    })?;
    let mut turn = scene.start(SLOW);
    turn.answer(PermissionAnswer::Allow);
    turn.steer(2, "say: steered;;");
    assert_eq!(turn.finish().answered("steered").heard(), [1, 2]);
    Some(())
}
