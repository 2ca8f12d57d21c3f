//! `llm/<vendor>.yaml`, and agents' use of its models.

use serde_json::json;
use volery_config::render;
use volery_spec::Protocol;

use crate::folder::MAIN;
use crate::project::{Project, brief};

const PROFILE: &str = ".volery/llm/acme.yaml";

/// The agent's `keys` start on line 2, and the profile's on line 3.
fn project(keys: &str, profile: &str) -> Project {
    Project::empty()
        .file(MAIN, format!("---\n{keys}\n---\n"))
        .file(PROFILE, format!("type: openai_compat\nbase_url: http://127.0.0.1:1\n{profile}"))
}

const MODELS: &str = "models:
  - {id: big, context_window: 9000, reasoning: {off: , high: {think: on}}, reasoning_default: off}
  - {id: org/plain, timeout: 1m30s}
  - {id: vec, kind: embedding, dimensions: 0}";

#[test]
fn off_is_text_as_a_key_and_as_a_value() {
    let spec = project("model: acme/big\nreasoning: off", MODELS).spec();
    assert_eq!(spec.agents["main"].reasoning.as_deref(), Some("off"));
    assert_eq!(
        json!(spec.backend.runner.models.presets["acme/big"]),
        json!({
            "provider": "acme", "model": "big", "context_limit": 9000,
            "reasoning": {"off": {}, "high": {"think": "on"}}, "reasoning_default": "off",
        })
    );
}

#[test]
fn a_model_and_its_tier_must_be_declared() {
    for (keys, error) in [
        ("model: acme/big\nreasoning: hihg", "3 `acme/big` has no reasoning tier `hihg` -> `high`"),
        (
            "model: acme/org/plain\nreasoning: high",
            "3 `acme/org/plain` has no reasoning tier `high`",
        ),
        (
            "model: google/any\nreasoning: hihg",
            "3 `google/any` has no reasoning tier `hihg` -> `high`",
        ),
        (
            "model: acme/bug\nreasoning: x",
            "2 the vendor's profile lists no model `acme/bug` -> `acme/big`",
        ),
        ("model: acme/vec", "2 `acme/vec` is an embedding model, and cannot answer"),
        ("model: other/m", "2 unknown model preset `other/m`"),
    ] {
        assert_eq!(project(keys, MODELS).errors(), [format!("{MAIN}:{error}")]);
    }
    assert_eq!(
        project("model: acme/m", "models:\n- {id: m, reasoning_default: low}\n- id: m").errors(),
        [
            format!("{PROFILE}:4 `acme/m` has no reasoning tier `low`"),
            format!("{PROFILE}:5 the model `m` is listed twice")
        ]
    );
    assert_eq!(project("model: acme/m", "timeout: 5\nmodels: [{idd: m}]").errors().len(), 2);
}

#[test]
fn the_knowledge_base_needs_an_embedding_model() {
    let with = |model| {
        let kb = format!("corpus_dir: docs\nmodel: {model}");
        project("model: acme/big", MODELS).file(".volery/tools/kb.yaml", kb)
    };
    assert!(with("acme/vec").loaded().notices.is_empty());
    assert_eq!(
        with("acme/big").errors(),
        [".volery/tools/kb.yaml:2 `acme/big` is not an embedding model"]
    );
}

#[test]
fn what_would_go_unnoticed_gets_a_notice() {
    let profile = "api_key: ${ACME_KEY}\nmodels: [{id: m, summarize_at: 80%}]";
    assert_eq!(
        brief(&project("model: acme/m", profile).loaded().notices),
        [
            format!("{PROFILE}:3 the environment variable ACME_KEY is not set, or is empty"),
            format!("{PROFILE}:4 `summarize_at` in a profile is ignored"),
            format!(
                "{MAIN}:2 `acme/m` declares no context window, so 80% has no meaning and `main` compacts only when a request overflows"
            ),
        ]
    );
    let loaded =
        project("model: acme/m\nsummarize_at: 9000", "api_key: hush\nmodels: [{id: m}]").loaded();
    assert_eq!(loaded.notices.len(), 1);
    assert!(!format!("{}{}", loaded.notices, render(&loaded.spec)).contains("hush"));
}

#[test]
fn a_label_means_chat_completions_unless_it_could_not() {
    for (profile, protocol) in [
        ("type: anything\nbase_url: http://h", Protocol::OpenaiCompatible),
        ("type: openai\nbase_url: http://h", Protocol::OpenaiCompatible),
        ("type: google\nbase_url: http://h/v1beta/openai/", Protocol::OpenaiCompatible),
        ("type: openai", Protocol::Openai),
        ("type: responses\nbase_url: http://h", Protocol::Openai),
        ("type: anthropic\nbase_url: http://h", Protocol::Anthropic),
    ] {
        let spec = project("model: acme/m", "").file(PROFILE, profile).spec();
        assert_eq!(spec.backend.runner.models.providers["acme"].protocol, protocol, "{profile}");
    }
}
