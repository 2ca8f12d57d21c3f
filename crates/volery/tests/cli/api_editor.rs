//! The config editor's routes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use reqwest::Method;
use serde_json::{Value, json};

use crate::api_client::*;
use crate::harness::*;

const MAIN: &str = ".volery/agents/main.md";
const POLICY: &str = ".volery/policy/permissions.yaml";
const VENDOR: &str = ".volery/llm/acme.yaml";

fn agent(keys: &str, prompt: &str) -> String {
    format!("---\nmodel: main\n{keys}---\n{prompt}\n")
}

fn with_folder() -> Project {
    let project = Project::new("");
    project.write(MAIN, &agent("", "First rules."));
    project
}

fn route(path: &str) -> String {
    format!("/config/files/{path}")
}

fn on_disk(project: &Project, path: &str) -> String {
    fs::read_to_string(project.root().join(path)).unwrap()
}

/// On top of the revision that is there.
#[track_caller]
fn edit(api: &Api, path: &str, content: &str, status: u16) -> Value {
    let edit = json!({"content": content, "base_revision": api.get(&route(path))["revision"]});
    api.call(Method::PUT, &route(path), edit, status)
}

#[track_caller]
fn create(api: &Api, path: &str, content: &str, status: u16) -> Value {
    api.call(Method::PUT, &route(path), json!({"content": content}), status)
}

#[track_caller]
fn delete(api: &Api, path: &str, status: u16) -> Value {
    let base = json!({"base_revision": api.get(&route(path))["revision"]});
    api.call(Method::DELETE, &route(path), base, status)
}

#[test]
fn a_save_applies_keeps_the_files_form_and_loses_to_an_earlier_edit() {
    let project = with_folder();
    let windows = |prompt| format!("\u{feff}{}", agent("", prompt).replace('\n', "\r\n"));
    project.write(MAIN, &windows("First rules."));
    fs::set_permissions(project.root().join(MAIN), PermissionsExt::from_mode(0o640)).unwrap();
    let api = project.api();
    assert_eq!(column(&api.get("/config/files"), "path"), ["base.yaml", "volery.yaml", MAIN]);
    let read = api.get(&route(MAIN));
    assert_eq!(read["content"], agent("", "First rules."));

    let saved = edit(&api, MAIN, &agent("", "Second rules."), 200);
    assert_eq!(
        json!([saved["applied"], saved["revision"]]),
        json!([true, api.get(&route(MAIN))["revision"]])
    );
    assert_eq!(on_disk(&project, MAIN), windows("Second rules."));
    assert_eq!(project.root().join(MAIN).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    api.post("/run", json!({}));
    has(project.server.next().system(), "Second rules.");

    let late = json!({"content": agent("", "Late."), "base_revision": read["revision"]});
    has(&api.refused(Method::PUT, &route(MAIN), late, 409), "edit_conflict");
    create(&api, MAIN, &agent("", "Late."), 409);
    api.refused(Method::DELETE, &route(MAIN), json!({"base_revision": read["revision"]}), 409);
    assert_eq!(on_disk(&project, MAIN), windows("Second rules."));
    assert_eq!(fs::read_dir(project.root().join(".volery/agents")).unwrap().count(), 1);
}

#[test]
fn the_whole_tree_must_be_valid_with_a_change_before_any_file_is_touched() {
    let project = Project::new(SOLO);
    let api = project.api();
    let (scout, skill) = (".volery/agents/scout.md", ".volery/skills/count/SKILL.md");
    let verdict = api.post(
        "/config/validate",
        json!({"path": scout, "content": agent("colour: red\n", "Look.")}),
    );
    let first = &verdict["diagnostics"][0];
    assert_eq!(json!([verdict["valid"], first["file"], first["line"]]), json!([false, scout, 3]));
    create(&api, scout, &agent("colour: red\n", "Look."), 422);
    assert!(!project.root().join(".volery").exists());

    // Valid by itself, but the project file has that agent too.
    assert_eq!(
        create(&api, ".volery/agents/solo.md", &agent("", "x"), 422)["error"]["code"],
        "invalid_config"
    );
    let main = agent("subagents: [scout]\nskills: [count]\n", "Lead.");
    has(&create(&api, MAIN, &main, 422).to_string(), "scout");
    create(&api, scout, &agent("description: Looks.\n", "Look."), 200);
    create(&api, skill, "---\ndescription: Counts.\n---\nCount twice.", 200);
    create(&api, MAIN, &main, 200);
    has(&delete(&api, scout, 422).to_string(), "main.md");
    has(&edit(&api, "base.yaml", "name: team", 422).to_string(), "main");
    has(api.get("/config/resolved")["yaml"].as_str().unwrap(), "Count twice.");
    for path in [MAIN, scout, skill] {
        assert_eq!(delete(&api, path, 200)["notices"], json!([]));
    }
    assert_eq!(api.get("/config/resolved")["config"]["agents"].as_object().unwrap().len(), 1);

    project.configure("agents: { other: {} }\nwatch: { enabled: false }");
    assert_eq!(api.post("/config/reload", json!({}))["applied"], true);
    project.configure("agnets: {}");
    assert_eq!(api.get("/config/check")["valid"], false);
    has(&api.refused(Method::POST, "/run", json!({}), 422), "agnets");
    assert_eq!(
        edit(&api, "volery.yaml", &format!("extends: @import(base.yaml)\n{SOLO}"), 200)["applied"],
        true
    );
}

#[test]
fn a_literal_secret_is_neither_saved_nor_shown() {
    let project = with_folder();
    let vendor = |key: &str| {
        format!(
            "type: openai_compat\nbase_url: http://127.0.0.1:9\napi_key: {key}\nmodels: [{{ id: one }}]\n"
        )
    };
    project.write(VENDOR, &format!("# api_key: sk-older-hush\n{}", vendor("sk-hush")));
    let api = project.api();
    let read = api.get(&route(VENDOR));
    assert_eq!(
        read["content"],
        format!("# api_key: <hidden secret>\n{}", vendor("<hidden secret>"))
    );
    for content in [
        read["content"].as_str().unwrap(),
        &vendor("sk-hush"),
        &vendor("'${ACME_KEY:-sk-hush}'"),
        &vendor(">-\n  sk-hush"),
        &(vendor("${ACME_KEY}") + "headers: { X-Acme-Key: hush }"),
    ] {
        let refusal = edit(&api, VENDOR, content, 422);
        assert_eq!(refusal["error"]["code"], "literal_secret", "{content}");
        let verdict = api.post("/config/validate", json!({"path": VENDOR, "content": content}));
        assert_eq!(verdict["valid"], false);
        lacks(&format!("{refusal}{verdict}"), "hush");
    }
    lacks(&api.get("/config/resolved").to_string(), "hush");
    for broken in [
        "api_key: sk-hush\n  models: [",
        "api_key:\n  sk-hush\n]",
        "{ proxy: http://me:hush@proxy, ",
    ] {
        project.write(VENDOR, broken);
        lacks(&format!("{}{}", api.get(&route(VENDOR)), api.get("/config/check")), "hush");
    }
    edit(&api, VENDOR, &vendor("${ACME_KEY}"), 200);
    let prose = agent("", "The key point: be brief.\nToken: a word piece.");
    edit(&api, MAIN, &prose, 200);
    assert_eq!(api.get(&route(MAIN))["content"], prose);

    project.write("key.md", "sk-hush");
    edit(&api, VENDOR, &vendor("@import(../../key.md)"), 200);
    assert_eq!(api.get(&route("key.md"))["content"], "<hidden secret>");
}

#[test]
fn server_is_read_only_and_no_path_or_link_leads_elsewhere() {
    let project = with_folder();
    let server = ".volery/server/config.yaml";
    project.write(server, "watch: { debounce: 100ms }\n");
    project.write("private/notes.md", &agent("", "Private."));
    let api = project.api();
    assert_eq!(api.get(&route(server))["editable"], false);
    for refusal in [edit(&api, server, "", 403), delete(&api, server, 403)] {
        assert_eq!(refusal["error"]["message"], "section \"server\" is not editable");
    }
    symlink("../../private/notes.md", project.root().join(".volery/agents/link.md")).unwrap();
    symlink("../private", project.root().join(".volery/tools")).unwrap();
    for (path, status) in [
        (".volery/agents/link.md", 403),
        (".volery/tools/http.yaml", 403),
        (".volery/agents/..%2f..%2fescape.md", 400),
        ("%2fetc%2fescape.yaml", 400),
        (".volery/state/journal.yaml", 404),
        (".git/config", 404),
        ("engine.sh", 404),
    ] {
        api.refused(Method::GET, &route(path), json!({}), status);
        create(&api, path, "{}", status);
    }
    assert_eq!(fs::read_dir(project.root().join("private")).unwrap().count(), 1);
    assert_eq!(on_disk(&project, "private/notes.md"), agent("", "Private."));
}

#[test]
fn a_save_does_not_carry_an_agents_change_past_its_approval() {
    let project = with_folder();
    project.write(POLICY, "deny: [glob]\nask: []\n");
    let api = project.api();
    api.post("/run", json!({}));
    project
        .server
        .next()
        .call("file_patch", json!({"path": POLICY, "search": "deny: [glob]\n", "replace": ""}));
    project.server.next().say("Done.");
    api.until("/approvals", |open| open["items"] != json!([]));
    let denies_glob =
        || api.get("/config/resolved")["config"]["permissions"].to_string().contains("glob");

    let saved = edit(&api, MAIN, &agent("", "Second rules."), 200);
    assert_eq!(saved["applied"], false);
    has(&api.refused(Method::POST, "/run", json!({}), 409), "needs_approval");
    let renamed = json!({"path": project.root(), "name": "other"});
    has(&api.refused(Method::POST, "/api/projects", renamed, 409), "needs_approval");
    let open = api.get("/approvals");
    assert_eq!(column(&open, "id"), [saved["approval"].clone()]);
    has(open["items"][0]["diff"].as_str().unwrap(), "-    - glob");
    api.post(&format!("/approvals/{}/deny", saved["approval"].as_str().unwrap()), json!({}));

    let page = api.served.page("/projects/team/config");
    has(&page, "You denied a change");
    has(&page, "-    - glob");

    let saved = edit(&api, MAIN, &agent("", "Third rules."), 200);
    assert!(saved["applied"] == false && denies_glob());
    api.post(&format!("/approvals/{}/allow", saved["approval"].as_str().unwrap()), json!({}));
    assert!(!denies_glob());
    lacks(&api.served.page("/projects/team/config"), "are not the configuration in force");
    assert_eq!(edit(&api, POLICY, "deny: [glob]\n", 200)["applied"], true);
    assert!(denies_glob());
}

#[test]
fn a_secret_is_known_by_its_name_or_its_form_and_is_in_no_answer() {
    let project = with_folder();
    let file =
        |value: &str| format!("mcp_servers: {{ db: {{ command: db, env: {{ {value} }} }} }}\n");
    project.configure(&file("DB_PASSWORD: hush, ONE: ghp_hush56789012"));
    let api = project.api();
    for (path, stand_in) in
        [("/config/resolved", "@literal:"), (&route("volery.yaml"), "<hidden secret>")]
    {
        let answer = api.get(path).to_string();
        has(&answer, stand_in);
        lacks(&answer, "hush");
    }
    let key = "-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----";
    for secret in ["sk-proj-hush5678901234567", "AKIAHUSH567890123456", "xoxb-1234-hush", key] {
        let refusal = edit(&api, MAIN, &agent("", &format!("Use {secret} there.")), 422);
        assert_eq!(refusal["error"]["code"], "literal_secret", "{secret}");
    }
    let prose =
        "See sk-learn-pipeline-notes, ghp_ tokens, and `-----BEGIN PRIVATE KEY-----` lines.";
    edit(&api, MAIN, &agent("", prose), 200);
}
