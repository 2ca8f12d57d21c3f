//! What a task gets when its request does not say, and when it may act without asking.

use std::fs;

use serde_json::{Value, json};
use volery_testkit::shared;

use crate::delegating::*;
use crate::harness::*;

const ENGINES: &str = "
adapters:
  sh: { protocol: command, command: ./engine }
  other: { protocol: command, command: ./engine }
  bold: { protocol: command, command: ./engine, permissions: bypass }
profiles:
  plain: { description: Has no engine. }
  own: { description: Has its own., agent_kind: other, model: owl }
";

#[track_caller]
fn cast(project: &Project, flags: &[&str], fields: &[&str]) -> Value {
    let task = one(project, &[&["task", "submit", "Count the birds."], flags].concat());
    fields.iter().map(|field| task[field].clone()).collect()
}

#[test]
fn the_request_comes_before_the_role_and_that_before_the_defaults() {
    let defaults =
        "submit: { role: plain, agent: sh, model: wren, timeout_ms: 600000, priority: low }";
    let project = with_engine(&format!("{ENGINES}{defaults}"));
    let engine = |flags| cast(&project, flags, &["role", "agent_kind", "model"]);
    assert_eq!(engine(&[]), json!(["plain", "sh", "wren"]));
    assert_eq!(engine(&["--role=own"]), json!(["own", "other", "owl"]));
    assert_eq!(engine(&["--role=own", "--model=jay"]), json!(["own", "other", "jay"]));
    // A model's name is of no use to another engine.
    assert_eq!(engine(&["--role=own", "--agent=bold"]), json!(["own", "bold", null]));

    let rest = |flags| cast(&project, flags, &["timeout_ms", "priority"]);
    assert_eq!(rest(&[]), json!([600_000, "low"]));
    assert_eq!(rest(&["--timeout-ms=null", "--priority=high"]), json!([null, "high"]));
    assert_eq!(rest(&["--timeout=none"]), json!([null, "low"]));
    assert_eq!(rest(&["--timeout=2m"]), json!([120_000, "low"]));
}

#[test]
fn the_prompt_has_the_role_that_auto_chose_and_every_part_of_the_request() {
    let project = with_engine(SH);
    project.write("src/a.txt", "");
    let flags = "--role=auto --agent=sh --context=Urgent --constraint=Quietly --input=a.txt \
                 --expected-output=Prose --metadata={\"n\":1} --wait --json";
    let args: Vec<_> =
        ["task", "submit", "Review the diff."].into_iter().chain(flags.split(' ')).collect();
    let ended =
        Process::spawn(project.command(&args).current_dir(project.root().join("src"))).exits(0);
    let task: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!([&task["role"], &task["metadata"]], [&json!("reviewer"), &json!({"n": 1})]);
    has(task["role_selection_reason"].as_str().unwrap(), "review");
    assert!(task["cwd"].as_str().unwrap().ends_with("root/src"));
    let reviewer =
        project.json(&["task", "roles"]).into_iter().find(|role| role["id"] == "reviewer");
    let instructions = reviewer.unwrap()["instructions"].as_str().unwrap().to_owned();
    for part in [&instructions, "Urgent", "- Quietly", "- file: a.txt", "Prose"] {
        has(task["summary"].as_str().unwrap(), part);
    }
}

#[test]
fn only_an_explicit_setting_bypasses_permissions() {
    let project = with_engine(ENGINES);
    let permissions = |flags: &[&str]| cast(&project, flags, &["permissions"])[0].clone();
    assert_eq!(permissions(&["--agent=sh"]), "prompt");
    assert_eq!(permissions(&["--agent=sh", "--adapter-options={\"mode\":\"batch\"}"]), "prompt");
    assert_eq!(permissions(&["--agent=sh", "--unsafe-bypass"]), "bypass");
    assert_eq!(permissions(&["--agent=bold"]), "bypass");
    let declines = "--adapter-options={\"dangerously_skip_permissions\":false}";
    assert_eq!(permissions(&["--agent=bold", declines]), "prompt");
    project.exits(
        2,
        &["task", "submit", "Go.", "--agent=sh", "--adapter-options={\"approval_mode\":\"yolo\"}"],
    );

    let child = "volery task submit Go --agent sh --unsafe-bypass 2>&1; true";
    let parent = give(&project, child, &["--role=coordinator"]);
    has(&project.exits(0, &["task", "wait", &parent]).stdout, "only a person can bypass");

    for derived in ["submit: { agent: bold }", "submit: { role: plain }"] {
        let project = with_engine(&format!("{ENGINES}{derived}"));
        let flags: &[&str] = if derived.contains("role") { &["--agent=bold"] } else { &[] };
        assert_eq!(
            cast(&project, flags, &["agent_kind", "permissions"]),
            json!(["bold", "prompt"])
        );
    }
}

#[test]
fn a_configuration_that_a_task_wrote_waits_for_a_person() {
    let project = with_engine(SH);
    finish(&project, "echo 'submit: { priority: high }' >> volery.yaml; echo Done", &[]);
    let ended = project.exits(0, &["task", "submit", "Go.", "--agent=sh", "--json"]);
    has(&ended.stderr, "the one from before applies");
    has(&ended.stdout, "\"priority\":\"normal\"");
}

#[test]
fn a_folder_with_no_configuration_is_a_project() {
    let project = Project::new("");
    fs::remove_file(project.root().join("volery.yaml")).unwrap();
    let installed = project.column(&["task", "engines"], "agent_kind");
    assert!(installed.contains(&json!("claude-code")) && installed.contains(&json!("builtin")));

    let team = one(&project, &["team", "create", "Birds"]);
    assert!(team["session_id"].as_str().unwrap().starts_with("root-"));
    assert_eq!(project.column(&["team", "list"], "status"), ["empty"]);
    assert_eq!(
        fs::read_dir(project.root()).unwrap().count(),
        1,
        "something was written beside base.yaml"
    );
}

/// Its CLIs are stand-ins that end at once, and its multiplexer is missing, so tmux is used.
#[test]
fn a_real_cuekit_file_runs_unchanged() {
    let (Some(file), Some(_)) =
        (shared("corpus/cuekit/.cuekit.yaml"), volery_testkit::program("tmux"))
    else {
        return;
    };
    let project = Project::new("");
    fs::remove_file(project.root().join("volery.yaml")).unwrap();
    fs::copy(file, project.root().join(".cuekit.yaml")).unwrap();
    let report = script("volery task report --type completed --message \"Ran as $0\"; sleep 600");
    let install = "mkdir bin; for name in claude pi; do printf '#!/bin/sh\\n%s\\n' \"$1\" > bin/$name; done; chmod +x bin/*";
    Process::spawn(&mut project.command_of("sh".into(), &["-c", install, "sh", &report])).exits(0);
    let path =
        format!("{}:{}", project.root().join("bin").display(), std::env::var("PATH").unwrap());
    let run = |args: &[&str]| {
        let ended = Process::spawn(project.command(args).arg("--json").env("PATH", &path)).exits(0);
        serde_json::from_str::<Value>(&ended.stdout).unwrap()
    };

    let task = run(&["task", "submit", "Count.", "--wait"]);
    let fields =
        ["agent_kind", "timeout_ms", "permissions", "backend"].map(|field| task[field].clone());
    assert_eq!(json!(fields), json!(["claude-code", 1_800_000, "prompt", "tmux"]));
    has(task["summary"].as_str().unwrap(), "bin/claude");

    assert_eq!(project.json(&["strategy", "list"]).len(), 6);
    let shown = run(&["strategy", "show", "docs-polish", "--objective", "Fix a typo."]);
    has(shown["prompt"].as_str().unwrap(), "git diff --check");
    let slots = shown["task_skeleton"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["slot"], it["conditional"]]));
    assert_eq!(
        slots.collect::<Value>(),
        json!([["worker", false], ["reviewer", false], ["finisher", true]])
    );
    let team = run(&["team", "start", "docs-polish", "Fix a typo."]);
    assert_eq!(
        [&team["agent_kind"], &team["role"], &team["model"]],
        ["pi", "planner", "openai-codex/gpt-5.5"]
    );
}
