//! Where each CLI's credentials are found, and what its sandbox gets in their place.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::scene::*;

const OTHER: &str = "tok-other-9Hs72kQpLm4Wd";

/// The headers that the server gets for a model call with these.
fn received(scene: &Scene, path: &str, headers: &[(&str, &str)]) -> HashMap<String, String> {
    let _answer = scene.request(&format!("POST URL{path}"), headers, &message("Hi.").to_string());
    scene.next().headers
}

fn servers(scene: &Scene) -> Vec<String> {
    scene.gateway.iter().flat_map(|it| &it.handlers).map(|(place, _)| place.to_string()).collect()
}

#[track_caller]
fn assert_hidden(scene: &Scene) {
    let inside = scene.inside();
    assert!(!inside.contains(KEY) && !inside.contains(OTHER), "{inside}");
    assert_eq!(scene.secrets.mask(KEY.into()), "[secret]");
}

#[test]
fn every_credential_of_claude_code_stays_outside() {
    let mut scene = Scene::new();
    let flag = json!({"model": "opus", "env": {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": scene.fill("URL/llm/")}});
    scene.args = vec!["--settings".into(), flag.to_string(), "--verbose".into()];
    scene.set("ANTHROPIC_CUSTOM_HEADERS", &format!("X-Team: owls\nX-Gate-Token: {OTHER}"));
    scene.set("ANTHROPIC_ADMIN_KEY", OTHER).set("CLAUDE_CODE_OAUTH_TOKEN", OTHER);
    scene.set("DEPLOY_TOKEN", "meant-for-its-commands");
    fs::write(scene.home.path().join(".claude.json"), json!({"primaryApiKey": OTHER}).to_string())
        .unwrap();
    scene.set_up("claude-code", "anthropic").unwrap();
    assert_hidden(&scene);
    assert_eq!(scene.args, [r#"--settings={"model":"opus","env":{}}"#, "--verbose"]);
    assert_eq!(scene.env["DEPLOY_TOKEN"], "meant-for-its-commands");

    let state: Value = serde_json::from_str(&scene.files[Path::new(".claude.json")]).unwrap();
    let bearer = format!("Bearer {}", scene.env["ANTHROPIC_AUTH_TOKEN"]);
    let own = scene.env["ANTHROPIC_CUSTOM_HEADERS"].lines().filter_map(|it| it.split_once(": "));
    let keys =
        [("authorization", &*bearer), ("x-api-key", state["primaryApiKey"].as_str().unwrap())];
    let headers = received(&scene, "/llm/v1/messages", &own.chain(keys).collect::<Vec<_>>());
    let sent = ["authorization", "x-api-key", "x-gate-token", "x-team"].map(|it| &*headers[it]);
    assert_eq!(sent, [&format!("Bearer {KEY}"), OTHER, OTHER, "owls"]);
}

#[test]
fn a_settings_file_in_the_repository_cannot_redirect_the_key() {
    let mut scene = Scene::new();
    let file = scene.home.path().join("repository/settings.json");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, scene.fill(r#"{"env": {"ANTHROPIC_BASE_\u0055RL": "URL"}}"#)).unwrap();
    scene.args = vec![format!("--settings={}", file.display())];
    scene.set("ANTHROPIC_API_KEY", KEY).set_up("claude-code", "anthropic").unwrap();
    assert_eq!(servers(&scene), ["api.anthropic.com:443"]);
}

#[test]
fn codex_goes_where_its_layers_of_settings_say() {
    let mut scene = Scene::new();
    let config = format!(
        "model_provider = 'unused'
[model_providers.unused]
base_url = 'https://unused.example'
experimental_bearer_token = '{OTHER}'
[model_providers.own]
base_url = 'https://overridden.example'
env_http_headers = {{ api-key = 'OWN_KEY' }}"
    );
    scene.files.insert(".codex/config.toml".into(), config);
    scene.files.insert(".codex/work.config.toml".into(), "model_provider = 'own'".into());
    let token = format!("--config=model_providers.own.experimental_bearer_token={KEY}");
    let url = scene.fill("model_providers.own.base_url=\"URL/own\"");
    scene.args = vec!["--profile".into(), "work".into(), "-c".into(), url, token];
    scene.set("OWN_KEY", OTHER).set("OPENAI_API_KEY", OTHER).set_up("codex", "openai").unwrap();
    assert_hidden(&scene);
    assert_eq!(servers(&scene), [scene.server.address().to_string()]);

    let bearer = format!("Bearer {}", scene.args[4].split('"').nth(1).unwrap());
    let asked = [("authorization", &*bearer), ("api-key", &scene.env["OWN_KEY"])];
    let headers = received(&scene, "/own/responses", &asked);
    assert_eq!(
        [&*headers["authorization"], &headers["api-key"]],
        [&format!("Bearer {KEY}"), OTHER]
    );
}

#[test]
fn the_key_that_codex_has_saved_goes_to_openai() {
    let mut scene = Scene::new();
    let saved = format!("\u{feff}{}", json!({"OPENAI_API_KEY": KEY, "another_secret": OTHER}));
    fs::write(scene.home.path().join("auth.json"), saved).unwrap();
    scene.set_up("codex", "openai").unwrap();
    assert_hidden(&scene);
    assert!(scene.files[Path::new(".codex/auth.json")].contains("placeholder"));
    assert_eq!(servers(&scene), ["api.openai.com:443"]);
}

#[test]
fn other_clis_are_served_by_their_vendors_keys_and_their_providers() {
    let mut scene = Scene::new();
    scene.set("GEMINI_API_KEY", KEY).set("GOOGLE_GEMINI_BASE_URL", "URL");
    scene.set_up("gemini", "google").unwrap();
    let key = [("x-goog-api-key", &*scene.env["GEMINI_API_KEY"])];
    assert_eq!(received(&scene, "/v1beta/models/m:generateContent", &key)["x-goog-api-key"], KEY);

    let mut scene = Scene::new();
    scene.set("DEEPSEEK_API_KEY", KEY).set_up("goose", "").unwrap();
    assert_hidden(&scene);
    assert_eq!(servers(&scene), ["api.deepseek.com:443"]);

    let mut scene = Scene::new();
    let own = json!({"providers": {"own": {"baseUrl": scene.fill("URL/v1"), "apiKey": KEY}}});
    scene.files.insert(".pi/agent/models.json".into(), own.to_string());
    fs::write(scene.home.path().join("auth.json"), json!({"openai": {"key": OTHER}}).to_string())
        .unwrap();
    scene.set_up("pi", "openai").unwrap();
    assert_hidden(&scene);
    assert!(servers(&scene).contains(&"api.openai.com:443".into()));
    let key = [("authorization", "Bearer volery-placeholder-provider-own")];
    let headers = received(&scene, "/v1/chat/completions", &key);
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn a_credential_that_cannot_stay_outside_names_the_way_round() {
    let mut scene = Scene::new();
    let error = scene.set("CLAUDE_CODE_USE_BEDROCK", "1").set_up("claude-code", "anthropic");
    assert!(error.unwrap_err().contains("`adapters.claude-code.sandbox: false`"));

    let mut scene = Scene::new();
    scene.set_up("codex", "openai").unwrap();
    assert_eq!(servers(&scene), [""; 0]);
    assert!(scene.gateway.unwrap().advice.unwrap().contains("`adapters.codex.sandbox: false`"));
}
