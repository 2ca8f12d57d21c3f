//! Commands, processes that misbehave, and command lines.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use volery_coders::{CliEvent, TurnOutcome, interactive, locate, own_vendor};
use volery_spec::{AdapterProtocol, AgentKind, ApprovalMode};

use crate::all;
use crate::scene::{RULES, Scene, TOKEN};

fn shell(kind: &str, script: &str) -> Scene {
    let mut scene = Scene::new(kind);
    scene.launch.adapter.protocol = (kind == "custom").then_some(AdapterProtocol::Command);
    scene.launch.adapter.command = Some("sh".into());
    scene.launch.adapter.args = vec!["-c".into(), script.into(), "sh".into()];
    scene
}

pub fn a_command_reads_its_prompt_and_prints_its_result() -> Option<()> {
    // Longer than any pipe holds.
    let prompt = "鳥 $(touch x)\n".repeat(30_000) + "end";
    let finished = shell("custom", "tee /dev/stderr").start(&prompt).finish();
    assert_eq!(finished.answered(&format!("{RULES}\n\n{prompt}")).heard(), [1]);

    let finished = shell("custom", "echo half; echo no nest >&2; exit 3").start("Go.").finish();
    assert!(finished.failure().contains("no nest") && finished.failure().contains("code 3"));

    let finished = shell("custom", "seq 600000").start(&prompt).finish();
    assert!(
        matches!(&finished.outcome, TurnOutcome::Answered(it) if it.len() == 1 << 20 && it.ends_with("600000"))
    );
    assert_eq!(all!(finished, CliEvent::Notice(_) => ()).len(), 1);
    Some(())
}

pub fn no_process_outlives_its_turn(way: &str) -> Option<()> {
    let init = r#"echo '{"type":"system","subtype":"init"}'; echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Hi."}]}}'"#;
    let mut scene = shell(if way == "deaf" { "claude-code" } else { "custom" }, "");
    scene.launch.adapter.args[1] =
        format!("{init}; setsid {} & sleep 600", scene.hanging_command());
    let mut turn = scene.start("Go.");
    let await_end = scene.await_hanging();
    if way == "deaf" {
        turn.until(|news| matches!(news, CliEvent::Said(_)).then_some(()));
    }
    if way == "dropped" {
        drop(turn);
    } else {
        turn.orders = None;
        assert_eq!(turn.finish().outcome, TurnOutcome::Interrupted);
    }
    await_end();
    Some(())
}

pub fn an_exit_without_a_result_is_no_answer(kind: &str) -> Option<()> {
    let finished = shell(kind, r"printf '\033[31mNot logged in\033[0m' >&2").start("Go.").finish();
    assert!(
        finished.failure().contains("\nNot logged in\n") && finished.failure().contains("sign in")
    );
    assert!(matches!(
        shell(kind, "kill -9 $$").start("Go.").finish().outcome,
        TurnOutcome::Crashed(_)
    ));
    let mut scene = Scene::new(kind);
    scene.launch.adapter.command = Some("no-such-cli".into());
    assert!(scene.start("Go.").finish().failure().contains("cannot run `no-such-cli`"));
    Some(())
}

pub fn odd_output_is_skipped_and_bounded() -> Option<()> {
    let scene = shell("claude-code", "cat ~/output");
    let result = json!({"type": "tool_result", "tool_use_id": "1", "content": "é".repeat(100_000)});
    let result = json!({"type": "user", "message": {"content": [result]}});
    let last = r#"{"type":"result","subtype":"success","result":"cut \ud83d \\ud83d"}"#;
    let output = format!(
        "Update now!\n[1]\n7\n{{\"type\":\"new\"}}\n{{\"type\":\"assistant\",\"message\":3}}\n{result}\r\n{last}"
    );
    fs::write(scene.home.join("output"), [b"\xff\xfe\n", output.as_bytes()].concat()).unwrap();
    let finished = scene.start("Go.").finish().answered("cut \u{fffd} \\ud83d");
    assert!(all!(finished, CliEvent::Returned { output, .. } => output.len())[0] < 66_000);
    assert!(shell("codex", "cat /dev/zero").start("Go.").finish().failure().contains("64 MiB"));
    Some(())
}

pub fn pi_forgets_a_lost_session() -> Option<()> {
    let mut scene = shell("pi", "echo \"No session found matching 'a'\" >&2; exit 1");
    scene.launch.bookmark = Some("a".into());
    let lost = scene.start("Go.").finish();
    assert!(
        matches!(lost.outcome, TurnOutcome::Crashed(_))
            && lost.news.contains(&CliEvent::SessionLost)
    );
    Some(())
}

pub fn only_bypass_lifts_permissions_in_a_pane() -> Option<()> {
    let signs = ["dangerously", "yolo", "--auto", "boolean = false"];
    for kind in AgentKind::KNOWN {
        let mut scene = Scene::new(kind);
        scene.launch.options.approval_mode = Some(ApprovalMode::Yolo);
        scene.launch.options.dangerously_skip_permissions = Some(true);
        for bypass in [false, true] {
            scene.launch.bypass = bypass;
            let args = interactive(&scene.launch, "-x").unwrap().args;
            let extension = fs::read_to_string(scene.launch.scratch.join("volery.ts"));
            let all = args.join(" ") + &extension.unwrap_or_default();
            assert_eq!(signs.iter().any(|sign| all.contains(sign)), bypass, "{all}");
            assert!(!args.concat().contains(TOKEN) && args.last().unwrap().contains("-x"));
            assert!(args.last().unwrap() != "-x" || args[args.len() - 2] == "--");
        }
        assert!(
            interactive(&scene.launch, &"x".repeat(65_537)).is_err_and(|it| it.contains("64 KiB"))
        );
    }
    let mut scene = shell("custom", "");
    assert_eq!(interactive(&scene.launch, "Go.").unwrap().args[3], format!("{RULES}\n\nGo."));
    scene.launch.adapter.protocol = Some(AdapterProtocol::Acp);
    assert!(interactive(&scene.launch, "Go.").is_err_and(|it| it.contains("no pane")));
    Some(())
}

pub fn opencode_keeps_the_users_denials() -> Option<()> {
    let scene = shell("opencode", "printenv OPENCODE_CONFIG_CONTENT > ~/config");
    fs::create_dir_all(scene.home.join(".config/opencode")).unwrap();
    let own =
        "\u{feff}{ // mine\r\n\"permission\": {\"webfetch\": \"deny\", \"edit\": \"allow\",},}";
    fs::write(scene.home.join(".config/opencode/opencode.jsonc"), own).unwrap();
    let project = json!({"permission": {"bash": {"*": "deny", "git *": "allow"}}});
    fs::write(scene.file("opencode.json"), project.to_string()).unwrap();
    scene.start("Go.").finish();
    let config: Value =
        serde_json::from_slice(&fs::read(scene.home.join("config")).unwrap()).unwrap();
    let rules = json!({
        "*": "ask", "todowrite": "allow", "webfetch*": "deny", "edit*": "ask",
        "bash*": {"*": "deny", "git *": "ask"}, "volery_*": "allow",
    });
    // As text, because their order decides.
    assert_eq!(config["permission"].to_string(), rules.to_string());
    assert_eq!(config["experimental"]["continue_loop_on_deny"], true);
    assert_eq!(fs::read_to_string(config["instructions"][0].as_str().unwrap()).unwrap(), RULES);

    fs::write(scene.file("opencode.json"), "{").unwrap();
    assert!(scene.start("Go.").finish().failure().contains("opencode.json` is not valid"));
    Some(())
}

pub fn programs_and_vendors_are_found() -> Option<()> {
    let mut scene = Scene::new("antigravity");
    let find = |scene: &Scene, path: &Path| {
        locate(&scene.launch.kind, &scene.launch.adapter, path.as_os_str(), &scene.launch.cwd)
    };
    fs::write(scene.home.join("agy"), "").unwrap();
    assert!(find(&scene, &scene.home).unwrap_err().contains("install Antigravity"));
    std::os::unix::fs::symlink("/bin/sh", scene.file("agy")).unwrap();
    assert_eq!(find(&scene, &scene.launch.cwd), Ok(scene.file("agy")));
    scene.launch.adapter.command = Some("./agy".into());
    assert_eq!(find(&scene, &scene.home), Ok(scene.file("agy")));

    let vendor = |kind, model| own_vendor(&Scene::new(kind).launch.kind, model).map(|it| it.name);
    assert_eq!(vendor("codex", Some("anthropic/x")), Some("openai"));
    assert_eq!(vendor("pi", Some("openrouter/anthropic/x")), Some("openrouter"));
    assert_eq!([vendor("opencode", None), vendor("custom", Some("openai/x"))], [None, None]);
    Some(())
}
