//! The four protocols, the built-in vendors and proxies, end to end.

use std::fs;

use serde_json::{Value, json};
use volery_testkit::{Dialect, Exchange, ModelServer, SignedReply};

use crate::harness::*;

fn speaking(dialect: Dialect) -> Project {
    let kind = dialect.name();
    Project::new(&format!(
        "{SOLO}\nbackend: {{ runner: {{ models: {{ providers: {{ mock: {{ type: {kind} }} }} }} }} }}"
    ))
}

fn with_model(model: &str) -> Project {
    Project::new(&format!("{SOLO}\nbackend: {{ runner: {{ model: {model} }} }}"))
}

fn call(request: Exchange, signature: &str, (name, arguments): (&str, Value)) {
    request.reply(&SignedReply {
        signature,
        text: "On it.",
        calls: vec![("call_1", name, arguments)],
    });
}

fn finish(request: Exchange) {
    request.reply(&SignedReply { signature: "last", text: "Done.", ..SignedReply::default() });
}

#[test]
fn a_tool_round_trip_keeps_its_signature_across_a_kill_on_each_protocol() {
    for dialect in Dialect::ALL {
        let project = speaking(dialect);
        let run = project.spawn(&["run"]);
        let request = project.server.next();
        assert_eq!(request.dialect(), dialect);
        call(request, "first-signature", shell("echo $((6 * 7)) birds"));
        let second = project.server.next();
        run.kill();

        let run = project.spawn(&["run"]);
        let request = project.server.next();
        assert_eq!(request.body, second.body);
        has(&request.body.to_string(), "42 birds");
        has(&request.body.to_string(), "first-signature");
        finish(request);
        assert_eq!(run.exits(0).stdout, "Done.\n");
    }
}

#[test]
fn an_image_that_file_read_opens_reaches_the_model_on_each_protocol() {
    for dialect in Dialect::ALL {
        let project = speaking(dialect);
        fs::create_dir_all(project.workspace("solo")).unwrap();
        fs::write(
            project.workspace("solo").join("bird"),
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x03\0\0\0\x02",
        )
        .unwrap();
        let (run, base64) = (project.spawn(&["run"]), "iVBORw0KGgoAAAANSUhEUgAAAAMAAAAC");
        call(project.server.next(), "s", ("file_read", json!({"path": "bird"})));
        let request = project.server.next();
        has(&request.body.to_string(), base64);
        has(&request.body.to_string(), "3x2 pixels");
        if dialect == Dialect::Chat {
            request.status(
                400,
                "",
                r#"{"error": {"message": "This model does not support images."}}"#,
            );
            let request = project.server.next();
            lacks(&request.body.to_string(), base64);
            has(request.last(), "The image is not shown");
            finish(request);
        } else {
            finish(request);
        }
        run.exits(0);
    }
}

#[test]
fn a_vendors_name_needs_only_its_variables() {
    for (vendor, url_variable, url_end, key_variable, path, header) in [
        ("openai", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY", "/v1/responses", "authorization"),
        ("anthropic", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY", "/v1/messages", "x-api-key"),
        (
            "google",
            "GOOGLE_GEMINI_BASE_URL",
            "",
            "GEMINI_API_KEY",
            "/v1beta/a/b:",
            "x-goog-api-key",
        ),
        ("deepseek", "DEEPSEEK_BASE_URL", "", "DEEPSEEK_API_KEY", "/chat/", "authorization"),
        (
            "openrouter",
            "OPENROUTER_BASE_URL",
            "/v1",
            "OPENROUTER_API_KEY",
            "/v1/chat/",
            "authorization",
        ),
        ("ollama", "OLLAMA_HOST", "", "OLLAMA_API_KEY", "/v1/chat/", "authorization"),
    ] {
        let mut project = with_model(&format!("{vendor}/a/b"));
        project.env = vec![(url_variable, format!("http://{}{url_end}", project.server.address()))];
        if vendor != "ollama" {
            has(&project.exits(1, &["run"]).stderr, key_variable);
        }
        project.env.push((key_variable, KEY.into()));
        let run = project.spawn(&["run"]);
        let request = project.server.next();
        assert!(request.path.starts_with(path), "{}", request.path);
        assert!(vendor == "google" || request.body["model"] == "a/b");
        has(&request.headers[header], KEY);
        finish(request);
        assert_eq!(run.exits(0).stdout, "Done.\n");
    }
}

#[test]
fn a_declared_provider_wins_over_the_vendor_whose_key_is_masked_and_not_sent() {
    let mut project = Project::new(&format!(
        "{SOLO}\nbackend: {{ runner: {{ model: openai/wren, models: {{ providers: {{ openai: {{ type: openai, baseURLEnv: MODEL_URL }} }} }} }} }}"
    ));
    project.env.push(("OPENAI_API_KEY", "sk-the-vendors-own-key".into()));
    fs::create_dir_all(project.workspace("solo")).unwrap();
    fs::write(project.workspace("solo").join("notes"), "key: sk-the-vendors-own-key").unwrap();
    let run = project.spawn(&["run"]);
    call(project.server.next(), "s", ("file_read", json!({"path": "notes"})));
    let request = project.server.next();
    assert!(!request.headers.contains_key("authorization"));
    has(&request.body.to_string(), "1: key: ");
    lacks(&request.body.to_string(), "sk-the-vendors-own-key");
    finish(request);
    run.exits(0);
}

#[test]
fn a_model_list_falls_back_across_protocols_without_repeating_a_call() {
    let project = Project::new(&format!(
        "{SOLO}
backend:
  runner:
    model: any
    models:
      providers:
        one: {{ type: anthropic, baseURLEnv: MODEL_URL }}
        two: {{ type: openai, baseURLEnv: MODEL_URL }}
        three: {{ type: google, baseURLEnv: MODEL_URL }}
      presets:
        any: {{ model-list: [one/wren, two/wren, three/wren, main] }}"
    ));
    let run = project.spawn(&["run"]);
    for (step, dialect) in
        [Dialect::Anthropic, Dialect::Responses, Dialect::Gemini].into_iter().enumerate()
    {
        let request = project.server.next();
        assert_eq!(request.dialect(), dialect);
        lacks(&request.body.to_string(), "own-signature");
        call(
            request,
            "own-signature",
            shell(&format!("echo {step} >> steps; echo ran-$(({step} + 1))")),
        );
        let request = project.server.next();
        has(&request.body.to_string(), "own-signature");
        request.status(
            429,
            "",
            r#"{"error": {"code": "insufficient_quota", "message": "Empty."}}"#,
        );
    }
    let request = project.server.next();
    assert_eq!(request.dialect(), Dialect::Chat);
    has(&request.texts("tool").concat(), "ran-1");
    has(request.last(), "ran-3");
    finish(request);
    assert_eq!(run.exits(0).stdout, "Done.\n");
    assert_eq!(fs::read_to_string(project.workspace("solo").join("steps")).unwrap(), "0\n1\n2\n");
    assert_eq!(project.json(&["activations"]).len(), 1);
}

#[test]
fn the_proxy_variables_apply_to_every_server_but_this_machine() {
    let proxy = ModelServer::start();
    let mut project = Project::new(SOLO);
    project.env.extend(
        ["HTTP_PROXY", "https_proxy"].map(|name| (name, format!("http://{}", proxy.address()))),
    );
    let run = project.spawn(&["run", "-m", "One."]);
    finish(project.server.next());
    run.exits(0);

    project.env.push(("MODEL_URL", "http://models.invalid/v1".into()));
    let run = project.spawn(&["run", "-m", "Two."]);
    let request = proxy.next();
    assert_eq!(request.path, "http://models.invalid/v1/chat/completions");
    finish(request);
    run.exits(0);

    project.env.push(("MODEL_URL", "https://models.invalid/v1".into()));
    let run = project.spawn(&["run", "-m", "Three."]);
    let tunnel = proxy.next();
    assert_eq!(tunnel.path, "models.invalid:443");
    assert!(!tunnel.headers.contains_key("authorization"));
    tunnel.status(403, "", "");
    has(&run.exits(1).stderr, "cannot be reached at https://models.invalid/v1");
}
