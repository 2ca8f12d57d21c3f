//! Projects in a config folder, from `init` to the wire.

use std::fs;

use serde_json::json;

use crate::harness::*;

/// With no project file.
fn bare() -> Project {
    let project = Project::new("");
    for file in ["volery.yaml", "base.yaml"] {
        fs::remove_file(project.root().join(file)).unwrap();
    }
    project
}

fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.root().join(path)).unwrap()
}

fn openheron() -> Project {
    let project = bare();
    project.write(
        ".openheron/llm/acme.yaml",
        "type: openai_compat
base_url: ${MODEL_URL}
api_key: ${MODEL_KEY}
timeout: 5m
header: { X-Team: birds }
hint_keys: [thinking]
extra: { temperature: 1, max_tokens: 100, seed: 7, thinking: { type: enabled, budget: 9 } }
models:
  - id: heron
    context_window: 131072
    extra: { seed: 8 }
    reasoning:
      off: { reasoning_effort: none, thinking: { type: disabled } }
      high: { reasoning_effort: high }
    reasoning_default: off
  - id: sparrow
",
    );
    project.write(
        ".openheron/agents/main.md",
        "---\nmodel: acme/heron\nreasoning: high\ntemperature: 0.5\nmax_tokens: 900\nsubagents: [task]\n---\nLead.",
    );
    project.write(
        ".openheron/agents/task.md",
        "---\ndescription: Counts.\nmodel: acme/heron\ndisabled_tools: [execute]\n---\nCount well.",
    );
    project.write(".openheron/policy/permissions.yaml", "ask: [execute]\ndeny: [edit_file]");
    project.write(".openheron/server/config.yaml", "listen_addr: ':8080'\ndata_dir: state");
    project
}

#[test]
fn an_openheron_folder_runs_with_its_tiers_and_extras_on_the_wire() {
    let project = openheron();
    let settings = |body: &serde_json::Value| {
        json!(
            ["reasoning_effort", "thinking", "temperature", "max_tokens", "seed"]
                .map(|key| &body[key])
        )
    };
    let run = project.spawn(&["run", "-m", "How many?"]);
    let request = project.server.next();
    assert_eq!(
        settings(&request.body),
        json!(["high", {"type": "enabled", "budget": 9}, 0.5, 900, 8])
    );
    assert_eq!(request.headers["x-team"], "birds");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert!(!request.tool_names().contains(&"file_patch"));
    request.call("task", json!({"subagent_type": "task", "description": "Count them."}));

    let request = project.server.next();
    has(request.system(), "Count well.");
    assert_eq!(settings(&request.body), json!(["none", {"type": "disabled"}, 1, 100, 8]));
    assert!(!request.tool_names().contains(&"shell_exec"));
    request.say("Three.");
    let request = project.server.next();
    has(request.last(), "Three.");
    request.say("There are three.");
    assert_eq!(run.exits(0).stdout, "There are three.\n");
}

#[test]
fn a_rejected_request_names_the_profiles_hint_keys() {
    let project = openheron();
    let run = project.spawn(&["run", "-m", "How many?"]);
    project.server.next().status(400, "", r#"{"error": {"message": "Bad parameter."}}"#);
    has(&run.exits(1).stderr, "reasoning tiers: `thinking`");
}

#[test]
fn a_share_of_no_window_never_comes_due() {
    let project = openheron();
    project.write(".openheron/agents/main.md", "---\nmodel: acme/sparrow\nsummarize_at: 1%\n---\n");
    project.write("long.txt", &"A wren sat on the wall.\n".repeat(1000));
    let run = project.spawn(&["run", "-m", "Read it."]);
    for offset in 1..4 {
        project.server.next().call("file_read", json!({"path": "long.txt", "offset": offset}));
    }
    let request = project.server.next();
    assert_eq!(request.texts("tool").len(), 3);
    request.say("Read.");
    has(&run.exits(0).stderr, "compacts only when a request overflows");
}

#[test]
fn yaml_and_markdown_agents_work_together() {
    let project = Project::new("agents: { pm: { tools: [messages.send, completion.submit] } }");
    project.write(".volery/agents/scout.md", "---\nmodel: main\n---\nLook around.");
    project.write("birds.txt", "wren");
    let run = project.spawn(&["run"]);
    let request = project.server.next_from("pm");
    request.calls([send("scout", "Which bird?")]);
    project.server.next_from("pm").say("Asked.");
    project.server.next_from("scout").call("file_read", json!({"path": "birds.txt"}));
    let request = project.server.next_from("scout");
    has(request.last(), "wren");
    request.say("A wren.");
    let request = project.server.next_from("pm");
    has(request.last(), "A wren.");
    request.calls([submit("One wren.")]);
    assert_eq!(run.exits(0).stdout, "One wren.\n");
}

#[test]
fn init_needs_a_key_or_a_server() {
    let project = bare();
    let no_cli = Process::spawn(project.command(&["init"]).env("PATH", ""));
    has(&no_cli.exits(2).stderr, "ANTHROPIC_API_KEY");
    has(&project.exits(2, &["init", "--provider", "acme"]).stderr, "--base-url");
    has(
        &project.exits(2, &["init", "--base-url", "nonsense", "--model", "m"]).stderr,
        "Nothing was written",
    );
    lacks(&project.exits(2, &["init", "--provider", "openai", "--env", KEY]).stderr, KEY);
    has(&project.exits(0, &["init", "--provider", "openai", "--dry-run"]).stdout, "would create");
    assert_eq!(fs::read_dir(project.root()).unwrap().count(), 0);
}

#[test]
fn init_goes_by_the_key_and_its_models_have_prices() {
    for vendor in ["anthropic", "openai", "google", "deepseek", "openrouter"] {
        let mut project = bare();
        let known = volery_spec::Vendor::named(vendor).unwrap();
        project.env = vec![
            (known.key_variables[0], KEY.into()),
            (known.url_variables[0], project.server.url()),
        ];
        let ended = project.exits(0, &["init", "--tools"]);
        has(&ended.stderr, "volery chat");
        lacks(&(ended.stdout + &ended.stderr), KEY);
        assert_eq!(project.exits(0, &["check"]).stderr, "");
        let spec = &project.json(&["config", "render"])[0];
        for agent in ["main", "implementer"] {
            let (provider, id) =
                spec["agents"][agent]["model"].as_str().unwrap().split_once('/').unwrap();
            assert_eq!(provider, vendor);
            let connection = volery_models::ProviderAccess {
                base_url: project.server.url(),
                key: None,
                headers: vec![],
            };
            let endpoint = volery_models::Endpoint::new(
                vendor,
                &volery_spec::Provider::new(known.protocol),
                &connection,
            );
            let preset = volery_spec::Preset { model: Some(id.into()), ..Default::default() };
            let model = volery_models::Model::remote(
                endpoint.unwrap().into(),
                preset,
                &Default::default(),
                &[],
            );
            assert!(model.unwrap().rates(1000).is_some(), "{vendor}/{id}");
        }
    }
}

#[test]
fn the_starter_runs_and_asks_before_it_writes() {
    let project = bare();
    let url = project.server.url();
    project.exits(0, &["init", "--base-url", &url, "--model", "org/wren:7b", "--env", "MODEL_KEY"]);
    lacks(&read(&project, ".volery/llm/local.yaml"), KEY);
    let run = project.spawn(&["run", "-m", "Write a note."]);
    let request = project.server.next();
    assert_eq!(request.body["model"], "org/wren:7b");
    assert!(request.tool_names().contains(&"task"));
    request.call("file_write", json!({"path": "note.txt", "content": "Hello."}));
    run.exits(3);
    assert!(!project.root().join("note.txt").exists());

    let policy = ".volery/policy/permissions.yaml";
    project.write(policy, &read(&project, policy).replace("# - ", "- "));
    assert_eq!(project.exits(0, &["check"]).stderr, "");
}

#[test]
fn init_keeps_what_is_there_unless_forced() {
    let project = openheron();
    let (main, init) = (".openheron/agents/main.md", ["init", "--model", "anthropic/m"]);
    let before = read(&project, main);
    has(&project.exits(0, &init).stdout, &format!("kept {main}"));
    assert_eq!(read(&project, main), before);
    assert!(!project.root().join(".volery").exists());
    project.exits(0, &[&init[..], &["--force"]].concat());
    has(&read(&project, main), "model: anthropic/m\n");

    let team = Project::new("agents: { implementer: }");
    lacks(&team.exits(0, &init).stdout, "implementer");
    team.exits(0, &["check"]);
}
