//! No risky setting takes effect before the user trusts it, whichever way it arrives.

use std::fs;
use std::io::Write;

use reqwest::Method;
use serde_json::json;
use volery_testkit::coders::Cli;

use crate::harness::*;

const SERVER: &str = ".volery/mcps/docs.yaml";
const POLICY: &str = ".volery/policy/permissions.yaml";
const MARKS: &str = "command: sh\nargs: [mark.sh]\ntimeout: 1s\n";

fn wary(mut project: Project) -> Project {
    project.env.push(("VOLERY_TRUST", "0".into()));
    project
}

/// Its MCP server leaves the file `marker` in the root.
fn clone() -> Project {
    let project = wary(Project::new(SOLO));
    project.write("mark.sh", "touch marker");
    project.write(SERVER, MARKS);
    project
}

#[track_caller]
fn is_refused(project: &Project, args: &[&str]) -> String {
    let said = project.exits(3, args).stderr;
    has(&said, "`volery trust");
    said
}

#[track_caller]
fn runs(project: &Project) {
    let run = project.spawn(&["run", "-m", "Go."]);
    project.server.next().say("Done.");
    run.exits(0);
}

#[test]
fn no_command_starts_a_clones_program_until_it_is_trusted() {
    let project = clone();
    for args in [
        &["run", "--yes"][..],
        &["run", "--new"],
        &["chat"],
        &["init", "volery.yaml"],
        &["task", "submit", "Go.", "--agent", "builtin"],
        &["team", "create", "Birds"],
        &["kb", "index"],
    ] {
        has(&is_refused(&project, args), "mcp_servers.docs");
    }
    has(&project.exits(0, &["check"]).stdout, "(runs mark.sh)");
    assert_eq!(project.json(&["check"])[0]["risk"]["effect"], "runs_program");
    project.exits(0, &["config", "render"]);
    assert_eq!(project.file("marker"), None);

    has(&project.exits(0, &["trust"]).stdout, "mcp_servers.docs");
    runs(&project);
    assert!(project.file("marker").is_some());
    project.exits(0, &["trust", "--revoke"]);
    is_refused(&project, &["run"]);
}

#[test]
fn the_variable_for_ci_trusts_all_and_a_plain_configuration_needs_no_trust() {
    runs(&wary(Project::new(SOLO)));

    let mut project = clone();
    is_refused(&project, &["run"]);
    project.env.push(("VOLERY_TRUST", "1".into()));
    runs(&project);
    assert!(project.file("marker").is_some());
}

#[test]
fn a_change_asks_again_about_itself_alone() {
    let project = clone();
    project.exits(0, &["trust"]);
    project.configure("agents: { solo: { prompt: Be brief. } }");
    runs(&project);

    project.write("other.yaml", "extends: @import(volery.yaml)\nlimits: { usd: 99 }");
    let said = is_refused(&project, &["run", "other.yaml"]);
    has(&said, "limits.usd: 99");
    lacks(&said, "mcp_servers");

    // A server runs what is pinned, and reads no file of the configuration.
    project.write("mark.sh", "touch pulled");
    is_refused(&project, &["run"]);
    project.serve_with(&["--port", "0"]).process.stderr.wait_for("volery trust");
    assert_eq!(project.file("pulled"), None);
}

#[test]
fn a_terminal_is_asked_once() {
    let project = clone();
    let answer = |word: &str| {
        let (mut run, mut keyboard) = Process::on_terminal(project.command(&["run"]));
        run.stderr.wait_for("mcp_servers.docs");
        run.stderr.wait_for("Trust these settings?");
        writeln!(keyboard, "{word}").unwrap();
        (run, keyboard)
    };
    let (run, _keyboard) = answer("n");
    run.exits(3);
    assert_eq!(project.file("marker"), None);
    let (run, _keyboard) = answer("y");
    project.server.next().say("Done.");
    run.exits(0);
    runs(&project);
}

#[test]
fn hot_reload_waits_for_trust() {
    let project = wary(Project::new(SOLO));
    project.write("mark.sh", "touch marker");
    project.write(POLICY, "deny: []");
    let mut run = project.spawn(&["run"]);
    let request = project.server.next();
    project.write(SERVER, MARKS);
    run.stderr.wait_for("volery trust");
    assert_eq!(project.file("marker"), None);
    project.exits(0, &["trust"]);
    run.stderr.wait_for("the configuration has been reloaded");
    request.say("Done.");
    run.exits(0);
}

#[test]
fn allowing_an_agents_change_trusts_it_and_denying_it_holds_nothing_up() {
    for (answer, waiting) in [("allow", 0), ("deny", 1)] {
        let project =
            wary(Project::new("agents: { solo: { workspace: project, tools: [shell.exec] } }"));
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([shell("echo 'limits: { usd: 99 }' >> volery.yaml")]);
        project.server.next().say("Done.");
        run.exits(3);
        has(&project.exits(3, &["run"]).stderr, "changed during a tool call");
        project.exits(0, &["approvals", answer, "2"]);
        runs(&project);
        assert_eq!(project.json(&["check"]).len(), waiting);
    }
}

#[test]
fn init_trusts_what_it_writes_and_nothing_else() {
    let project = wary(Project::new(""));
    fs::remove_file(project.root().join("volery.yaml")).unwrap();
    let url = project.server.url();
    let init = ["init", "--base-url", &url, "--model", "wren", "--env", "MODEL_KEY"];
    project.exits(0, &init);
    has(&project.exits(0, &["check"]).stdout, "that are trusted");
    runs(&project);

    project.write(SERVER, MARKS);
    project.exits(0, &[&init[..], &["--force"]].concat());
    lacks(&is_refused(&project, &["chat"]), "providers");
}

#[test]
fn the_editor_trusts_what_it_writes_and_nothing_else() {
    let project = wary(Project::new(&format!("{SOLO}\nwatch: {{ enabled: false }}")));
    let api = project.api();
    let save = |path: &str, content: &str| {
        let route = format!("/config/files/{path}");
        let base = project.file(path).map(|_| api.get(&route)["revision"].clone());
        api.call(Method::PUT, &route, json!({"content": content, "base_revision": base}), 200)
    };
    assert_eq!(save(POLICY, "allow: [execute]")["applied"], true);

    project.write("mark.sh", "touch marker");
    project.write(SERVER, MARKS);
    has(&api.refused(Method::POST, "/config/reload", json!({}), 409), "mcp_servers.docs");
    for (path, content) in [(POLICY, "allow: []"), (SERVER, &MARKS.replace("1s", "2s"))] {
        has(save(path, content)["held_because"].as_str().unwrap(), "volery trust");
    }
    assert_eq!(project.file("marker"), None);
}

#[test]
fn a_project_from_before_trust_is_trusted_once_as_it_stands() {
    let project = clone();
    project.exits(0, &["trust"]);
    project.exits(0, &["init", "volery.yaml"]);
    fs::remove_dir_all(project.scratch.path().join("state/trust")).unwrap();
    project.configure(&format!("{SOLO}\nlimits: {{ usd: 99 }}"));
    lacks(&is_refused(&project, &["run"]), "mcp_servers");
    project.configure(SOLO);
    runs(&project);
    project.write("mark.sh", "touch pulled");
    is_refused(&project, &["run"]);
}

#[test]
fn neither_state_in_the_repository_nor_a_backup_brings_trust_along() {
    let project = clone();
    project.exits(0, &["trust"]);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["backup", "../saved.tar.gz"]);
    let state = project.scratch.path().join("state");
    fs::rename(&state, project.root().join("shipped")).unwrap();
    is_refused(&project, &["restore", "../saved.tar.gz"]);

    project.write(".volery/server/config.yaml", "data_dir: ../shipped");
    for args in [&["serve", "--port", "0"][..], &["stop"], &["task", "resume"]] {
        has(&is_refused(&project, args), "data_dir");
    }
    assert_eq!(project.file("marker"), None);
    project.exits(0, &["trust"]);
    runs(&project);
}

#[test]
fn a_clone_does_not_choose_the_servers_address_or_scripts() {
    let project = wary(Project::new(SOLO));
    project.write(".volery/server/config.yaml", "frontend_mode: dir");
    has(&is_refused(&project, &["serve", "--port", "0"]), "static_dir");
}

#[test]
fn a_cli_does_not_start_among_settings_that_are_not_trusted() {
    let Some(project) = Project::with_clis(SOLO).map(wary) else { return };
    let ran = project.root().join("ran");
    let hook = json!({"type": "command", "command": format!("touch {}", ran.display())});
    let settings = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string();
    project.write(".claude/settings.json", &settings);
    project.write("app/.claude/settings.json", &settings);
    project.commit_all();
    // Volery's own loop reads none of them.
    project.exits(0, &["init", "volery.yaml"]);
    let submit = ["task", "submit", "Go.", "--agent", "claude-code"];
    has(&is_refused(&project, &submit), "SessionStart");

    project.exits(0, &["trust"]);
    let deeper = project.hand_over("Go.", &["--agent", "claude-code", "--cwd", "app"]);
    project.outcome(3, &deeper);
    has(&project.json(&["approvals"])[0]["arguments"].to_string(), "app/.claude/settings.json");
    project.exits(0, &["approvals", "deny", "1"]);
    project.server.next_of(Cli::Claude).complete("Gone.", &project.server);
    project.outcome(0, &deeper);
    assert!(!ran.exists());

    project.hand_over("Go.", &["--agent", "claude-code"]);
    let _request = project.server.next_of(Cli::Claude);
    assert!(ran.exists());
}

#[test]
fn a_script_is_covered_however_the_command_finds_it() {
    let commands = [
        (r#"sh "$VOLERY_ROOT/tools/a.sh""#, "tools/a.sh"),
        (r#"sh -e "${VOLERY_ROOT}"/tools/b"#, "tools/b"),
        ("cd tools && cd deep && sh c.sh", "tools/deep/c.sh"),
        ("python3 -m pkg", "pkg/__main__.py"),
        ("uv run python -m birds.count", "src/birds/count.py"),
        ("node tools/server", "tools/server.js"),
        ("uv run --directory=tools d.py", "tools/d.py"),
        ("cd tools && ruby e >> log", "tools/e"),
    ];
    let setup = json!(commands.map(|(command, _)| command));
    let project = wary(Project::new(&format!("{SOLO}\nworktree: {{ setup: {setup} }}")));
    commands.iter().for_each(|(_, file)| project.write(file, "old"));
    project.write("tools/log", "old");
    project.exits(0, &["trust"]);
    project.write("tools/log", "new");
    lacks(&project.exits(0, &["check"]).stdout, "wait for");
    commands.iter().for_each(|(_, file)| project.write(file, "new"));
    let refusal = is_refused(&project, &["run"]);
    commands.iter().for_each(|(_, file)| has(&refusal, &format!("(runs {file})")));
}

#[test]
fn a_piped_answer_counts_and_a_bare_command_names_its_file() {
    let project = clone();
    for (answer, code) in [("n\n", 3), ("\n", 3), ("y\ny\n", 0)] {
        is_refused(&project, &["run"]);
        let (input, mut keyboard) = std::io::pipe().unwrap();
        keyboard.write_all(answer.as_bytes()).unwrap();
        Process::spawn(project.command(&["trust"]).stdin(input)).exits(code);
    }
    let said = project.exits(0, &["trust"]).stderr;
    has(&said, "volery.yaml. For another project file, run `volery trust FILE`");
}

#[test]
fn a_server_bridges_no_platform_that_is_not_trusted() {
    let mut scene = crate::feishu::Scene::echoing("");
    scene.project.env.push(("VOLERY_TRUST", "0".into()));
    scene.project.exits(0, &["trust", "--revoke"]);
    let elsewhere = scene.project.scratch.path();
    let mut server =
        Process::spawn(scene.project.command(&["serve", "--port", "0"]).current_dir(elsewhere));
    server.stderr.wait_for("not connected to its chat platforms");

    scene.project.exits(0, &["trust"]);
    scene.project.exits(0, &["send", "solo", "Go."]);
    scene.feishu.say("oc_a", "ou_ann", "Hello");
    assert_eq!(scene.next()[0], "oc_a");
}
