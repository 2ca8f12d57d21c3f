//! Configuration commands, finding a project, and reading one.

use std::fs;

use serde_json::json;

use crate::harness::*;

fn answered(project: &Project, args: &[&str]) -> usize {
    let run = project.spawn(args);
    let request = project.server.next();
    let remembered = request.texts("assistant").len();
    request.say("Done.");
    run.exits(0);
    remembered
}

#[test]
fn check_reports_every_error_at_once_with_its_place() {
    let project = Project::new("agents:\n  pm: @import(pm.yaml)\nschedular: {}");
    project.write("pm.yaml", "role: lead\ntools: [mesages.send]\n");
    let errors = project.exits(2, &["check"]).stderr;
    for part in
        ["pm.yaml:2", "tools: [mesages.send]", "`messages.send`", "volery.yaml:4", "`scheduler`"]
    {
        has(&errors, part);
    }
    assert_eq!(project.exits(2, &["check", "--json"]).stdout.lines().count(), 2);
    assert_eq!(project.exits(2, &["run"]).stderr, errors);
    assert!(!project.state("").exists());
}

#[test]
fn a_rendered_configuration_renders_the_same_and_the_schema_is_json() {
    let project = Project::new(PAIR);
    let rendered = project.exits(0, &["config", "render"]).stdout;
    has(&rendered, "coordinator_agent: pm");
    project.write("elsewhere/again.yaml", &rendered);
    assert_eq!(project.exits(0, &["config", "render", "elsewhere/again.yaml"]).stdout, rendered);
    let schema: serde_json::Value =
        serde_json::from_str(&project.exits(0, &["config", "schema"]).stdout).unwrap();
    assert!(schema.to_string().contains("max_signals_per_activation"));
}

#[test]
fn a_name_is_bound_to_the_root_that_first_used_it() {
    let project = Project::new(SOLO);
    project.write("other/team.yaml", "extends: @import(../volery.yaml)");
    project.exits(0, &["init", "volery.yaml"]);
    has(&project.exits(2, &["run", "other/team.yaml", "--new"]).stderr, "--project");
    has(&project.exits(2, &["init", "volery.yaml", "-p", "../up"]).stderr, "invalid project name");
    answered(&project, &["run", "other/team.yaml", "-p", "second"]);
    assert_eq!(project.column(&["status", "--all"], "name"), ["second", "team"]);
    has(&project.exits(2, &["messages", "-p", "secnod"]).stderr, "Did you mean `second`?");

    // A project is found again by its name, and from its folder.
    assert_eq!(answered(&project, &["run", "-p", "second", "-m", "More."]), 1);
    has(
        &Process::spawn(project.command(&["status"]).current_dir(project.root().join("other")))
            .exits(0)
            .stdout,
        "second: running",
    );
}

#[test]
fn new_starts_afresh_and_keeps_the_old_run() {
    let project = Project::new(SOLO);
    answered(&project, &["run"]);
    project.exits(2, &["run", "--new", "-m", "Hi.", "--to", "nobody"]);
    assert_eq!(answered(&project, &["run", "-m", "Hi."]), 1, "a refused command archives nothing");
    assert_eq!(answered(&project, &["run", "--new"]), 0);
    let archive = fs::read_dir(project.scratch.path().join("state/archive"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert!(archive.path().join("journal.sqlite").exists());
}

#[test]
fn the_lists_show_what_happened() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run", "-m", "Look."]);
    project.server.next().calls([shell("echo seen")]);
    project.server.next().say("Done.");
    run.exits(0);

    let message = project.json(&["messages", "-n", "1"]).remove(0);
    assert_eq!(
        [&message["sender"], &message["recipient"], &message["body"]],
        ["solo", "user", "Done."]
    );
    let activation = project.json(&["activations"]).remove(0);
    assert_eq!([&activation["usage"]["input"], &activation["tool_calls"]], [200, 1]);
    assert_eq!(
        project.column(&["history", "solo"], "role"),
        ["user", "tool_call", "tool_result", "assistant"]
    );
    assert_eq!(
        project.column(&["events", "--limit", "2"], "type"),
        ["activation.completed", "host.stopped"]
    );
    assert_eq!(
        project.json(&["status", "team"])[0]["agents"][0]["usage"],
        json!({"input": 200, "cached_input": 0, "output": 20, "usd": 0.0, "unpriced": 220})
    );
    has(&project.exits(0, &["history", "solo"]).stdout, "calls shell_exec\n    command: echo seen");
    has(&project.exits(2, &["history", "sol"]).stderr, "Did you mean `solo`?");
    has(&project.exits(2, &["send", "solo", " "]).stderr, "empty");
}

#[test]
fn another_tasks_report_is_never_passed_off_as_this_ones() {
    let project = Project::new(PAIR);
    let run = project.spawn(&["run"]);
    let request = project.server.next();
    project.exits(0, &["send", "worker", "Too late."]);
    project.exits(0, &["send", "pm", "Also too late."]);
    request.calls([submit("Three birds.")]);
    has(&run.exits(0).stderr, "The report was submitted with 1 of your messages unread");
    has(&project.exits(0, &["run"]).stderr, "This report is from an earlier run");

    project.write("fish.yaml", "extends: @import(volery.yaml)\ntask: Count the fish.");
    let refusal = project.exits(2, &["run", "fish.yaml"]);
    has(&refusal.stderr, "holds the work of another task");
    assert_eq!(refusal.stdout, "");
}
