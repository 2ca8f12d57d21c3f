//! The JSON Schema, as an independent validator reads it.

use serde_json::{Value, json};

use crate::project::Project;

fn validator() -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:volery", volery_config::schema()).unwrap();
    let schema = compiler.compile("urn:volery", &mut schemas).unwrap();
    move |file| schemas.validate(file, schema).map_err(|error| format!("{error:#}"))
}

#[test]
fn it_accepts_files_as_people_write_them() {
    let validate = validator();
    let written = json!({
        "extends": ["@import(base.yaml)", {"task": "t"}],
        "project": {"id": "shop"},
        "multiplexer": "zellij",
        "multiplexer_strict": true,
        "hooks": {"on_task_start": {"command": "a"}, "on_attention": [{"command": "b"}]},
        "worktree": {"setup": "npm ci"},
        "profiles": {"worker": {"tags": "a, b"}},
        "agents": {
            "extends": ["@import(team.yaml)"],
            "pm": "@import(pm.yaml)",
            "idle": null,
            "w": {"extends": "@import(w.yaml)", "displayName": "W", "count": "${N}", "env": {"N": 1}},
        },
        "scheduler": {
            "kind": "nonpreemptive-mailbox",
            "maxPromptMessages": 3,
            "failedNudge": {"enabled": true},
        },
        "tools": {"toolpacks": ["core", {"path": "p"}]},
        "backend": {"runner": {"models": {
            "providers": {
                "a": {"type": "openai-compatible", "baseURLEnv": "U", "timeoutMs": false},
                "b": {"extends": "@import(a.yaml)", "script": "replies.yaml"},
            },
            "presets": {"all": {"model-list": ["a"]}, "a": {"model": 4, "providerOptions": {"x": [1]}}},
        }}},
    });
    assert_eq!(validate(&written), Ok(()));
    assert_eq!(validate(&json!(Project::new(crate::render::EVERYTHING).spec())), Ok(()));
}

#[test]
fn it_rejects_mistakes() {
    let validate = validator();
    let provider =
        |fields| json!({"backend": {"runner": {"models": {"providers": {"a": fields}}}}});
    for file in [
        json!({"agnets": {}}),
        json!({"agents": {"w": {"count": 0}}}),
        json!({"agents": {"w": {"count": "two"}}}),
        json!({"backend": {"kind": "vm"}}),
        json!({"multiplexer": "screen"}),
        json!({"hooks": {"on_task_start": {"timeout": 1}}}),
        provider(json!({})),
        provider(json!({"type": "openai", "timeoutMs": true})),
    ] {
        assert!(validate(&file).is_err(), "{file}");
    }
}
