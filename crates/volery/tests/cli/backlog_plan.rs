//! `volery backlog plan`, with a planner that also errs and gives up.

use serde_json::{Value, json};
use volery_testkit::Exchange;
use volery_testkit::coders::Cli::Claude;

use crate::delegating::fed;
use crate::harness::*;
use crate::task_branches::git;
use crate::workers::BUILT_IN;

const PLAN: [&str; 3] = ["backlog", "plan", "Support weeks."];

fn repository(yaml: &str) -> Option<Project> {
    volery_testkit::program("git")?;
    let project = Project::new(&format!("{BUILT_IN}\n{yaml}"));
    project.commit_all();
    Some(project)
}

fn answer(request: Exchange, draft: &Value) {
    request.complete(&draft.to_string());
}

fn one_task() -> Value {
    json!({"checks": [], "tasks": [{"name": "parser", "objective": "Parse weeks."}]})
}

fn circle() -> Value {
    json!({"checks": [], "tasks": [
        {"name": "a", "objective": "A.", "after": ["b"]},
        {"name": "b", "objective": "B.", "after": ["a"]},
    ]})
}

fn assert_nothing_is_left(project: &Project) {
    assert_eq!(project.json(&["task", "list"]), [] as [Value; 0]);
    assert_eq!(git(project, &["worktree", "list"]).lines().count(), 1);
    assert_eq!(git(project, &["branch"]).lines().count(), 1);
}

#[test]
fn a_draft_goes_back_until_it_loads_and_is_then_written_tidily() {
    let Some(project) = repository("") else { return };
    let plan = fed(&project, &["backlog", "plan", "-"], "Support weeks.\n".into());
    let request = project.server.next();
    has(&request.body.to_string(), "You work out how an objective should be met");
    has(request.last(), "Support weeks.");
    has(request.last(), "propose them in `checks`");
    let stray = project.root().join("stray");
    request.calls([shell(&format!("touch scratch; touch {}", stray.display()))]);

    let mut greedy = one_task();
    greedy["into"] = "main".into();
    greedy["tasks"][0]["unsafe_bypass"] = true.into();
    answer(project.server.next(), &greedy);
    let request = project.server.next();
    has(request.last(), "does not fit the schema");
    has(request.last(), "unsafe_bypass");
    let mut draft = json!({"checks": ["sh test.sh"], "tasks": [
        {"name": "parser", "objective": format!("Parse weeks.\n\n{}\n\n    w: 7 # days", ["Read `2w` as 14 days."; 5].join(" "))},
        {"name": "docs", "objective": "Document: weeks", "after": ["parsr"]},
    ]});
    answer(request, &draft);
    let request = project.server.next();
    has(request.last(), "does not load as a backlog");
    has(request.last(), "after: [parsr]");
    draft["tasks"][1]["after"] = json!(["parser"]);
    answer(request, &draft);

    has(&plan.exits(0).stderr, "run `volery backlog run backlog.yaml --unattended`.");
    let expected = r#"# Goal: Support weeks.

# The planner proposed these. They must pass before any task starts or lands.
checks:
  - sh test.sh

tasks:
  parser:
    objective: |-
      Parse weeks.

      Read `2w` as 14 days. Read `2w` as 14 days. Read `2w` as 14 days. Read `2w` as 14 days.
      Read `2w` as 14 days.

          w: 7 # days

  docs:
    after: [parser]
    objective: "Document: weeks"
"#;
    assert_eq!(project.file("backlog.yaml").unwrap(), expected);
    assert_eq!(git(&project, &["status", "--short"]), "?? backlog.yaml\n");
    assert_nothing_is_left(&project);
}

#[test]
fn no_file_is_overwritten_and_no_draft_is_lost() {
    let Some(project) = repository("") else { return };
    project.write("mine.yaml", "mine");
    for (file, why) in
        [("mine.yaml", "exists"), ("no/such.yaml", "cannot be written"), ("list.md", "checklist")]
    {
        has(&project.exits(2, &[&PLAN[..], &["--output", file]].concat()).stderr, why);
    }
    assert_eq!(project.json(&["task", "list"]), [] as [Value; 0]);

    let killed = project.spawn(&PLAN);
    let request = project.server.next();
    killed.kill();
    let mut plan = project.spawn(&PLAN);
    plan.stderr.wait_for("is taken up again");
    project.write("backlog.yaml", "mine too");
    answer(request, &one_task());
    has(&plan.exits(1).stdout, "  parser:\n    objective: Parse weeks.\n");
    assert_eq!(project.file("backlog.yaml").unwrap(), "mine too");
    assert_nothing_is_left(&project);
}

#[test]
fn a_planner_that_never_mends_its_draft_or_gives_up_leaves_what_it_had() {
    let Some(project) = repository("") else { return };
    let plan = project.spawn(&PLAN);
    (0..3).for_each(|_| answer(project.server.next(), &circle()));
    has(&plan.exits(1).stderr, "the planner did not mend that");
    has(&project.file("backlog.yaml").unwrap(), "after: [b]");

    let give_up = |kind: &str| {
        let report = json!({"type": kind, "message": "It is beyond me."});
        project.server.next().call("report_task_event", report);
    };
    let plan = project.spawn(&[&PLAN[..], &["-o", "second.yaml"]].concat());
    answer(project.server.next(), &circle());
    give_up("failed");
    plan.exits(1);
    assert_eq!(project.file("second.yaml"), project.file("backlog.yaml"));

    let third = [&PLAN[..], &["-o", "third.yaml"]].concat();
    let plan = project.spawn(&third);
    give_up("blocked");
    let said = plan.exits(1).stderr;
    has(&said, "It is beyond me.");
    let hint: Vec<_> = said.rsplit('`').nth(1).unwrap().split(' ').skip(1).collect();
    has(&project.exits(0, &hint).stdout, "Support weeks.");

    let plan = project.spawn(&third);
    (0..3).for_each(|_| project.server.next().complete("First parse, then document."));
    assert_eq!(plan.exits(1).stdout, "First parse, then document.\n");
    assert_eq!(project.file("third.yaml"), None);
    assert_nothing_is_left(&project);
}

#[test]
fn the_projects_checks_are_neither_run_nor_replaced() {
    let Some(project) = repository("checks: exit 1") else { return };
    let plan = project.spawn(&PLAN);
    let request = project.server.next();
    has(request.last(), "The project's checks are `exit 1`.");
    let mut draft = one_task();
    draft["checks"] = json!(["true"]);
    answer(request, &draft);
    let request = project.server.next();
    has(request.last(), "does not fit the schema");
    answer(request, &json!({"tasks": draft["tasks"]}));
    plan.exits(0);
    lacks(&project.file("backlog.yaml").unwrap(), "checks");
}

#[test]
fn a_coding_cli_that_is_the_default_plans_without_its_bypass() {
    let Some(project) = repository("") else { return };
    let script = format!("cat > /dev/null; echo '{}'", one_task());
    let adapter = json!({"protocol": "command", "command": "sh", "args": ["-c", script], "permissions": "bypass"});
    project.configure(&format!("submit: {{ agent: own }}\nadapters: {{ own: {adapter} }}"));
    let ended = project.exits(0, &[&PLAN[..], &["--json"]].concat());
    has(&ended.stderr, "is given to own as planner.");
    let saved: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(saved["yaml"], project.file("backlog.yaml").unwrap());
}

#[test]
fn the_first_cli_that_is_installed_plans_and_mends_its_draft_with_no_approval() {
    let Some(project) = Project::with_clis("") else { return };
    project.commit_all();
    let plan = project.spawn(&PLAN);
    let report = |draft: Value| json!({"type": "completed", "message": draft.to_string()});
    project.server.next_about(Claude, "Support weeks.").shell("touch scratch");
    project.server.next_of(Claude).volery("report_task_event", report(circle()));
    project.server.next_of(Claude).say("Bye.");
    let request = project.server.next_about(Claude, "wait for each other in a circle");
    request.volery("report_task_event", report(one_task()));
    project.server.next_of(Claude).say("Bye.");
    plan.exits(0);
    assert_eq!(git(&project, &["status", "--short"]), "?? backlog.yaml\n");
    assert_nothing_is_left(&project);
}
