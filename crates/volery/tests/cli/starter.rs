//! What `volery init` writes for tasks, and for Git.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

/// An empty folder, on a machine with these programs. `init` runs none of them.
fn machine(programs: &[&str]) -> Project {
    let project = Project::new("");
    for file in ["volery.yaml", "base.yaml"] {
        fs::remove_file(project.root().join(file)).unwrap();
    }
    for program in programs {
        let path = format!("../bin/{program}");
        project.write(&path, "");
        fs::set_permissions(project.root().join(path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    project
}

fn init_command(project: &Project, flags: &[&str]) -> Command {
    let mut command = project.command(&[&["init"], flags].concat());
    command.env("PATH", project.scratch.path().join("bin"));
    command
}

#[track_caller]
fn init(project: &Project, code: i32, flags: &[&str]) -> Ended {
    Process::spawn(&mut init_command(project, flags)).exits(code)
}

fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.root().join(path)).unwrap()
}

fn rendered(project: &Project) -> Value {
    project.json(&["config", "render"]).remove(0)
}

#[test]
fn a_coding_cli_needs_no_key() {
    let project = machine(&["codex", "claude"]);
    has(&init(&project, 0, &["--dry-run"]).stdout, "would create volery.yaml");
    assert_eq!(fs::read_dir(project.root()).unwrap().count(), 0);

    let advice = init(&project, 0, &[]).stderr;
    has(&advice, "volery task submit \"");
    lacks(&advice, "volery chat");
    assert_eq!(project.exits(0, &["check"]).stderr, "");
    let spec = rendered(&project);
    assert_eq!(spec["project"]["id"], "root");
    assert_eq!(
        spec["submit"],
        json!({"role": "worker", "agent": "claude-code", "model": "sonnet", "timeout_ms": 1_800_000, "priority": "normal"})
    );
    assert_eq!(spec["teams"]["roles"]["coordinator"], "planner");
    let prompt = json!({"permissions": "prompt"});
    assert_eq!(spec["adapters"], json!({"claude-code": prompt, "codex": prompt}));
}

#[test]
fn checks_are_guessed_and_apply_once_the_user_takes_the_guess() {
    let project = machine(&["codex", "cargo"]);
    project.write("Cargo.toml", "");
    project.write("package.json", "{}");
    init(&project, 0, &[]);
    assert!(rendered(&project)["checks"].as_array().is_none_or(Vec::is_empty));
    project.write("volery.yaml", &read(&project, "volery.yaml").replace("# checks:", "checks:"));
    init(&project, 0, &["--force"]);
    assert_eq!(rendered(&project)["checks"], json!(["cargo test", "npm test"]));
}

#[test]
fn every_role_runs_on_what_is_installed() {
    let key = ["--provider", "openai", "--model", "m"];
    for (programs, flags, kind, model) in [
        (&["codex"][..], &[][..], "codex", None),
        (&["agy"], &key, "antigravity", None),
        (&[], &key, "builtin", Some("openai/m")),
    ] {
        let project = machine(programs);
        init(&project, 0, flags);
        assert_eq!(project.exits(0, &["check"]).stderr, "");
        let spec: volery_spec::Spec = serde_json::from_value(rendered(&project)).unwrap();
        assert_eq!(spec.submit.agent, Some(kind.into()));
        assert_eq!(spec.submit.model.as_deref(), model);
        for (id, role) in spec.roles().iter().filter(|(id, _)| !spec.agents.contains_key(**id)) {
            assert_eq!((&role.agent_kind, &*role.model), (&Some(kind.into()), ""), "{id}");
        }
        assert_eq!(spec.submit.role, Some("worker".into()));
    }
}

#[test]
fn bypass_is_written_only_when_asked_for_and_with_a_warning() {
    let project = machine(&["claude"]);
    init(&project, 0, &[]);
    has(&init(&project, 2, &["--unsafe-bypass"]).stderr, "would do nothing");
    has(&init(&project, 0, &["--unsafe-bypass", "--force"]).stderr, "warning:");
    let spec = rendered(&project);
    assert_eq!(spec["adapters"]["claude-code"]["permissions"], "bypass");
    assert_eq!(spec["submit"]["role"], Value::Null);
}

#[test]
fn a_cuekit_file_is_kept_unless_forced_and_the_project_keeps_its_name() {
    let project = machine(&["claude"]);
    let own = "project: {id: shop}\nsubmit: {agent: pi}\n";
    project.write(".cuekit.yaml", own);
    let name = rendered(&project)["name"].clone();
    has(&init(&project, 0, &[]).stdout, "kept .cuekit.yaml");
    assert_eq!(read(&project, ".cuekit.yaml"), own);
    has(&init(&project, 0, &["--force"]).stdout, "replaced .cuekit.yaml");
    assert!(!project.root().join("volery.yaml").exists());
    assert_eq!(rendered(&project)["name"], name);
}

#[test]
fn a_teams_file_is_never_replaced() {
    for (team, outcome) in [
        ("agents: {a: {agent_kind: pi}}\n", "created .cuekit.yaml"),
        ("agents: {a: {agent_kind: pi}}\nsubmit: {agent: pi}\n", "kept volery.yaml"),
    ] {
        let project = machine(&["claude"]);
        project.write("volery.yaml", team);
        let name = rendered(&project)["name"].clone();
        has(&init(&project, 0, &["--force"]).stdout, outcome);
        assert_eq!(read(&project, "volery.yaml"), team);
        assert_eq!(rendered(&project)["name"], name);
    }
}

#[test]
fn an_edited_setup_is_never_replaced() {
    for file in ["volery.yaml", ".cuekit.yaml"] {
        let project = machine(&["claude", "cargo"]);
        project.write("Cargo.toml", "");
        project.write(file, "");
        init(&project, 0, &["--force"]);
        let written = read(&project, file);
        for (setup, outcome) in [
            ("\n    - cargo fetch --locked", "kept"),
            ("\n    - cargo fetch\n    - make", "kept"),
            (" ['cargo fetch']", "replaced"),
        ] {
            let edited = written.replace("\n    - cargo fetch", setup);
            project.write(file, &edited);
            has(&init(&project, 0, &["--force"]).stdout, &format!("{outcome} {file}"));
            assert_eq!(read(&project, file) == edited, outcome == "kept");
        }
    }
}

#[test]
fn gitignore_gains_each_line_once_in_its_own_line_ends() {
    let project = machine(&["claude"]);
    project.write(".gitignore", "\u{feff}target\r\n*.log");
    init(&project, 0, &["--no-gitignore"]);
    assert_eq!(read(&project, ".gitignore"), "\u{feff}target\r\n*.log");
    has(&init(&project, 0, &[]).stdout, "added to .gitignore");
    lacks(&init(&project, 0, &["--force"]).stdout, ".gitignore");
    assert_eq!(read(&project, ".gitignore"), "\u{feff}target\r\n*.log\r\n.volery-tasks/\r\n");
}

#[test]
fn state_in_the_repository_is_ignored() {
    for (variable, value, lines) in [
        ("DATA_DIR", "../my [data]", "/my \\[data]/\n"),
        ("DATA_DIR", ".", "/.volery/projects/\n/.volery/archive/\n"),
        ("DATA_DIR", "../../outside", ""),
        ("VOLERY_HOME", "var/state", "/var/state/\n"),
    ] {
        let project = machine(&["claude"]);
        Process::spawn(init_command(&project, &[]).env(variable, value)).exits(0);
        assert_eq!(read(&project, ".gitignore"), format!(".volery-tasks/\n{lines}"), "{value}");
    }
}
