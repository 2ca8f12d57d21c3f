//! Custom toolpacks: their manifests, their files and their schemas.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use volery_config::render;
use volery_config::toolpacks::{check_input, public_config};
use volery_spec::ToolHandler;

use crate::project::Project;
use crate::render::assert_survives;

const MANIFEST: &str = "\u{feff}{\r\n\t\"id\": \"birds\",\r\n\t\"tools\": [
  {\"name\": \"birds.count\", \"description\": \"Costs ${PRICE} \\ud83d\\udc26\"},
  {\"name\": \"birds.ring\", \"description\": \"d\", \"command\": [\"sh\", \"ring.sh\", \"-v\"]}]}";

fn birds(yaml: &str) -> Project {
    Project::with_models(&format!(
        "{yaml}\ntools: {{toolpacks: [core, {{path: p, env: {{K: '${{K}}'}}}}]}}"
    ))
    .file("p/suzumio.toolpack.json", MANIFEST)
    .file("p/runner.mjs", "")
    .file("p/ring.sh", "")
    .file("p/lib/deep.mjs", "1")
}

#[test]
fn a_pack_is_pinned_with_its_files_and_survives_rendering() {
    let project = birds("agents: {pm: {tools: [birds.*]}}");
    let loaded = project.loaded();
    let tools: Vec<_> = loaded.spec.pack_tools().collect();
    assert_eq!(tools[0].description, "Costs ${PRICE} 🐦");
    assert_eq!(
        tools[1].handler,
        ToolHandler::Command(["sh", "./ring.sh", "-v"].map(String::from).into())
    );
    assert!(loaded.sources.contains(&project.path("p/lib/deep.mjs")));
    assert!(loaded.notices.is_empty());
    assert_survives(&loaded.spec, Project::empty());

    let (before, after) =
        (render(&loaded.spec), render(&project.file("p/lib/deep.mjs", "2").spec()));
    let root = loaded.root.display().to_string();
    assert!(before.contains(&format!("    - path: {root}/p\n")), "{before}");
    let changed: Vec<_> = after.lines().filter(|line| !before.contains(line)).collect();
    assert!(matches!(changed[..], [line] if line.ends_with(" lib")), "{changed:?}");
}

#[test]
fn names_of_its_tools_are_checked_wherever_they_stand() {
    let project = birds(
        "agents: {pm: {tools: [birds.cuont, bird.*]}}
permissions: {deny: [birds.rnig], ask: [{tool: birds.ring, path: x}]}",
    );
    assert_eq!(
        project.errors(),
        [
            "1 unknown tool `birds.cuont` -> `birds.count`",
            "1 no tool matches `bird.*` -> `birds.*`",
            "2 unknown tool `birds.rnig` -> `birds.ring`",
            "2 `birds.ring` has no `path`",
        ]
    );
}

#[test]
fn every_fault_of_a_manifest_is_reported_with_its_line() {
    let manifest = r#"{"id": "..",
"runner": "../r.mjs",
"tools": [{"name": "grep", "description": "d"},
  {"name": "a", "description": 5, "command": "python3 a.py"},
  {"name": "a", "description": "d", "command": "a.py", "inputSchema": {"required": "x"}},
  {"name": "b", "command": [], "inputSchema": {"$ref": "other.json"}}],
"webui": [{"id": "e", "title": "E", "kind": "form"}]}"#;
    let project =
        Project::new("tools: {toolpacks: [{path: p}, {path: none}, {path: q}, {path: r, id: s}]}")
            .file("r.mjs", "")
            .file("p/a.py", "")
            .file("p/other.json", "{}")
            .file("p/volery.toolpack.json", manifest)
            .file("q/suzumio.toolpack.json", "{\n\"id\": \"q\",\n}")
            .file("r/suzumio.toolpack.json", r#"{"id": "r"}"#);
    let errors = project.errors().join("\n").replace("p/volery.toolpack.json", "p");
    for expected in [
        "1 there is no toolpack in `none`",
        "1 this pack's manifest has the id `r`, not `s`",
        "p:1 invalid toolpack name `..`",
        "p:1 the controller module `controller.mjs` is not a file in the pack",
        "p:2 the runner module `../r.mjs` is not a file in the pack",
        "p:3 the tool name `grep` is Volery's own",
        "p:4 `description`: expected text",
        "p:4 `python3 a.py` is not a file in the pack",
        "p:5 the tool `a` is defined twice",
        "p:5 `a.py` is not executable",
        "p:5 invalid `inputSchema`: `required`: want array, but got string",
        "p:6 the key `description` is missing",
        "p:6 `command` is a program",
        "p:6 invalid `inputSchema`: a `$ref` or `$schema` leads outside it",
        "p:7 `kind` is `panel` or `action`",
        "q/suzumio.toolpack.json:3 invalid JSON: trailing comma",
        "r/suzumio.toolpack.json:1 this pack has no `tools`",
    ] {
        assert!(errors.contains(expected), "{expected:?} is not in\n{errors}");
    }
}

#[test]
fn a_program_whose_first_line_ends_in_crlf_is_refused() {
    let with = |command: &str, script: &str| {
        let manifest = format!(
            r#"{{"id": "p", "tools": [{{"name": "p.a", "description": "d", "command": {command}}}]}}"#
        );
        let project = Project::new("tools: {toolpacks: [{path: p}]}")
            .file("p/volery.toolpack.json", manifest)
            .file("p/a.py", script);
        set_permissions(project.path("p/a.py"), Permissions::from_mode(0o755)).unwrap();
        project
    };
    let windows = "#!/usr/bin/env python3\r\nprint(1)\r\n";
    assert_eq!(
        with(r#""a.py""#, windows).errors(),
        [
            "p/volery.toolpack.json:1 `a.py` has Windows line endings, so its `#!` line cannot work; save it with LF"
        ]
    );
    with(r#"["python3", "a.py"]"#, windows).loaded();
    with(r#""a.py""#, "#!/usr/bin/env python3\nprint(1)\r\n").loaded();
}

#[test]
fn a_link_may_not_lead_out_of_a_pack() {
    let project = birds("");
    std::os::unix::fs::symlink("lib/deep.mjs", project.path("p/inner")).unwrap();
    project.loaded();
    std::os::unix::fs::symlink("../models.yaml", project.path("p/outer")).unwrap();
    assert!(
        project.errors()[0].ends_with("`outer`: a link must be relative, and stay in the pack")
    );
}

#[test]
fn schemas_of_older_drafts_and_javascripts_patterns_are_taken() {
    let pair = json!({"type": "array", "items": [{"type": "string"}]});
    let schema =
        json!({"properties": {"pair": pair, "pattern": {"type": "string", "pattern": "^(?!x)"}}});
    assert_eq!(check_input(&schema, &json!({"pair": ["a"], "pattern": "y"})), Ok(()));
    let mixed = json!({"properties": {"a": {"pattern": "^(?!x)"}, "b": {"pattern": "^x"}}});
    assert!(check_input(&mixed, &json!({"b": "y"})).unwrap_err().starts_with("`b`"));
    assert_eq!(
        check_input(&schema, &json!({"pair": [1], "pattern": 2})).unwrap_err(),
        "`pair/0`: want string, but got number; `pattern`: want string, but got number".into()
    );
}

#[test]
fn a_pack_is_shown_suzumios_spelling_and_no_secret() {
    let project = birds(
        "agents: {my_pm: {display_name: Ren, env: {A: hush}}}
platforms: [{id: f, kind: feishu, appSecret: hush}]",
    );
    let config = public_config(&project.spec());
    assert_eq!(config["communication"]["coordinatorAgent"], "my_pm");
    assert_eq!(config["agents"]["my_pm"]["displayName"], "Ren");
    assert!(!config.to_string().contains("hush") && !config.to_string().contains("${K}"));
}
