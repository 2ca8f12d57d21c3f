//! `volery export`: one file, whole, and without secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::delegating::read;
use crate::harness::*;
use crate::replay::{elsewhere, recorded};

#[test]
fn an_export_is_private_and_replaces_no_file_unasked() {
    let project = recorded();
    let mode = fs::metadata(project.root().join("run.jsonl")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    project.write("team.volery.jsonl", "mine");
    has(&project.exits(2, &["export"]).stderr, "--force");
    assert_eq!(read(&project, "team.volery.jsonl"), "mine");
    project.exits(0, &["export", "--force"]);
    assert_eq!(read(&project, "team.volery.jsonl"), read(&project, "run.jsonl"));
    assert_eq!(project.exits(0, &["export", "-"]).stdout, read(&project, "run.jsonl"));
    has(&project.exits(1, &["export", "no/such/folder"]).stderr, "no/such/folder");
}

#[test]
fn a_live_project_is_exported_and_replayed_as_of_its_last_commit() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    let events = project.json(&["events"]).len();
    assert_eq!(project.json(&["export", "run.jsonl"])[0]["events"], events);
    for args in [&["replay"][..], &["replay", "run.jsonl"]] {
        assert_eq!(project.json(args)[0]["events"], events);
    }
    request.say("Seven.");
    run.exits(0);
}

#[test]
fn planted_secrets_are_gone_and_the_export_still_replays() {
    let config = |literal: &str| {
        format!(
            "task: Count the birds. The key is {KEY}.
agents:
  solo:
    workspace: project
    prompt: Use postgres://ann:Wr3nPassw0rd@db/birds and https://example.org/?api_key=Qu3ryS3cret
    tools: [shell.exec, file.patch]
    env: {{ DATABASE: {literal}, PIN: '4711', ROLE: reviewer }}
  reviewer: {{}}
adapters: {{ own: {{ protocol: command, command: sh, args: [--api-key, Fl4gValue0] }} }}
backend: {{ runner: {{ models: {{ providers: {{ mock: {{ headers: {{ X-Tenant: T3nantHeader }} }} }} }} }} }}"
        )
    };
    let mut project = Project::new(&config("L1teralValue"));
    project.env.push(("OTHER_TOKEN", "0therT0kenValue".into()));
    let pasted = format!("{KEY}, 0therT0kenValue and ghp_0123456789abcdefgh");
    let run = project.spawn(&["run", "--yes", "-m", &pasted]);
    project.server.next().calls([
        ("log_in", json!({"password": "4rgument"})),
        shell("echo $DATABASE\nghp_abcdefgh0123456789 L1teralValue"),
    ]);
    let request = project.server.next();
    has(request.last(), "L1teralValue");
    request.call(
        "file_patch",
        json!({"path": "volery.yaml", "search": "L1teralValue", "replace": "Pr0posedValue"}),
    );
    // The core cuts an error short, here in the middle of a secret.
    let error = format!("{} {}", "x".repeat(400), "0therT0kenValue ".repeat(40));
    project.server.next().status(400, "", &json!({"error": {"message": error}}).to_string());
    run.exits(3);
    has(&project.exits(0, &["approvals"]).stdout, "Pr0posedValue");

    assert_eq!(project.json(&["export", "run.jsonl"])[0]["differs_at"], json!(null));
    let file = read(&project, "run.jsonl");
    let secrets = [
        KEY,
        "Wr3nPass",
        "Qu3ryS3",
        "L1teral",
        "Pr0posed",
        "T3nant",
        "Fl4g",
        "4rgument",
        "PIN\":\"4711",
        "0ther",
        "ghp_",
    ];
    secrets.iter().for_each(|secret| lacks(&file, secret));
    has(&file, "The key is [secret].");

    project.configure(&config("L1teralValue"));
    let same = elsewhere(&project, 0, &["replay", "run.jsonl", "--config"]);
    has(&same.stdout, "No setting differs, as far as it can be compared.");
    has(&same.stdout, "agents.solo.env.DATABASE");
    project.configure(&config("L1teralValue").replace("The key is", "Your key is"));
    let changed = elsewhere(&project, 1, &["replay", "run.jsonl", "--config"]);
    has(&changed.stdout, "Your key is [secret].");
}

#[test]
fn secrets_that_tools_print_or_that_settings_hold_are_gone_and_identifiers_stay() {
    let config = |column: &str| {
        format!(
            "agents:
  solo:
    prompt: Query with sort_key={column} and report.
    tools: [shell.exec]
    env: {{ DEF: '${{NOPE:-DefaultLeak}}' }}
mcp_servers:
  near: {{ command: 'false', args: [--header, 'X-Api-Key: ArgLeak123', -H, 'X-Tenant: TenantLeak'] }}
backend:
  runner:
    models:
      providers:
        spare:
          type: openai-compatible
          base_url: 'http://localhost/gateway/${{PART_URL}}/v1'
          options: {{ extra: {{ auth: AuthLeak123456, key: BareLeak123456 }} }}"
        )
    };
    let mut project = Project::new(&config("created_at"));
    project.env.push(("PART_URL", "PathLeak123456".into()));
    let served = format!("{}/mcp/McpLeak1234567/sse?team=QueryLeak", project.server.url());
    let printed = r#"{"api_key": "JsonLeak1", "password": "JsonLeak2"}
password: YamlLeak1
Authorization: Bearer BearerLeak1
export DB_PASSWORD="QuotedLeak1"
API_KEY = SpacedLeak1
BareLeak123456 PathLeak123456
password = read_password()"#;
    fs::create_dir_all(project.workspace("solo")).unwrap();
    fs::write(project.workspace("solo").join("out"), printed).unwrap();
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("cat out; echo $DEF")]);
    let request = project.server.next();
    has(request.last(), "DefaultLeak");
    request.say("Done.");
    run.exits(0);
    project.configure(
        &config("created_at").replace("  near:", &format!("  far: {{ url: '{served}' }}\n  near:")),
    );
    project.exits(0, &["run"]);

    project.exits(0, &["export", "run.jsonl"]);
    let file = read(&project, "run.jsonl");
    lacks(&file, "Leak");
    for kept in ["/mcp/[secret]/sse?team=[secret]", "Bearer [secret]", "= read_password()"] {
        has(&file, kept);
    }
    project.configure(&config("created_at"));
    elsewhere(&project, 0, &["replay", "run.jsonl", "--config"]);
    project.configure(&config("updated_at"));
    has(
        &elsewhere(&project, 1, &["replay", "run.jsonl", "--config"]).stdout,
        "sort_key=updated_at",
    );
}

#[test]
fn a_webhook_is_hidden_and_a_zone_that_is_also_a_variable_stays() {
    let day = (jiff::Timestamp::now() + std::time::Duration::from_secs(9 * 86_400))
        .strftime("%F")
        .to_string();
    let project = Project::new(
        &"agents: { solo: { env: { TZ: Europe/Berlin, FROM: DAY } } }
tools: { toolpacks: [core, scheduler] }
hooks: { on_task_fail: { command: \"echo 'http://localhost/a' http://localhost/T1/H00kLeak12345678\" } }".replace("DAY", &day),
    );
    project.exits(0, &["init", "volery.yaml"]);
    for when in [["--cron", "30 9 * * *"], ["--at", &format!("{day}T09:00")]] {
        let add = ["schedule", "add", "Count.", "--timezone", "Europe/Berlin"];
        project.exits(0, &[&add[..], &when].concat());
    }
    project.exits(0, &["export", "run.jsonl"]);
    lacks(&read(&project, "run.jsonl"), "Leak");
    elsewhere(&project, 0, &["replay", "run.jsonl", "--config"]);
}
