//! Our request bodies, checked against the types of the vendors' own Python SDKs.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use volery_testkit::Dialect::*;
use volery_testkit::python_with;

use crate::harness::*;
use crate::history::mixed_history;
use crate::settings::full_preset;

#[test]
fn request_bodies_fit_the_types_of_the_official_sdks() {
    let Some(python) = python_with(&["openai", "anthropic", "google.genai"]) else { return };
    let mut cases = Vec::new();
    for (dialect, id) in [
        (Chat, "gpt-5.5"),
        (Responses, "gpt-5.5"),
        (Anthropic, "claude-sonnet-5"),
        (Anthropic, "claude-haiku-4-5"),
        (Gemini, "gemini-3-pro"),
        (Gemini, "gemini-2.5-pro"),
    ] {
        // Left out is what only other servers or older models take, which the SDKs do not declare.
        let mut preset = full_preset(id);
        let undeclared: &[_] = match dialect {
            Chat => &["top_k"],
            Anthropic => &["temperature", "top_p", "top_k"],
            Responses | Gemini => &[],
        };
        preset.as_object_mut().unwrap().retain(|key, _| !undeclared.contains(&key.as_str()));
        preset["reasoning_field"] = false.into();
        let (harness, mut turns) = (Harness::with(dialect, json!({}), preset), mixed_history());
        harness.step(&mut turns, "c2lnbmVk");
        cases.push(json!({"type": dialect.name(), "body": harness.body(&turns), "fits": true}));

        let mut spoilt = harness.body(&turns);
        spoilt[dialect.history()][0]["misspelt"] = true.into();
        cases.push(json!({"type": dialect.name(), "body": spoilt, "fits": false}));
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/sdk.py");
    let mut check = Command::new(python)
        .arg(script)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    check.stdin.take().unwrap().write_all(json!(cases).to_string().as_bytes()).unwrap();
    let ended = check.wait_with_output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}
