//! What a team cannot talk its way past: the user's check scripts, and a verdict on its latest work.

use serde_json::{Value, json};
use volery_testkit::Exchange;

use crate::delegating::*;
use crate::harness::*;
use crate::task_branches::git;

const REVIEWED: &str = "autonomy: { require_reviewer: true }";

fn project(rule: &str, is_in_git: bool) -> Project {
    let project = with_engine(&format!(
        "{SH}
permissions: {{ allow: [shell.exec] }}
strategies:
  fix:
    recommended_team:
      coordinator: {{ agent: builtin, model: main }}
      worker: {{ position: worker, agent: sh }}
      reviewer: {{ position: reviewer, agent: sh }}
      finisher: {{ position: finisher, agent: sh }}
    {rule}"
    ));
    project.write("login.txt", "broken\n");
    project.write("check.sh", "grep -q fixed login.txt\n");
    project.write("Makefile", "test:\n\tsh check.sh\n");
    project.write("tests/old.txt", "broken\n");
    project.write("tests/test_login.txt", "broken\n");
    if is_in_git {
        project.commit_all();
    }
    project
}

fn start(project: &Project, flags: &[&str]) -> (Process, Exchange) {
    let team = project.spawn(&[&["team", "start", "fix", "Fix it.", "--wait"], flags].concat());
    (team, project.server.next())
}

/// Returns the request that the member's end leads to.
fn member(project: &Project, request: Exchange, position: &str, work: &str) -> Exchange {
    let task = json!({"objective": script(&format!("{work}; echo Done")), "position": position});
    request.call("submit_team_tasks", json!({"tasks": [task]}));
    project.server.next().say("I wait.");
    project.server.next()
}

fn review(project: &Project, request: Exchange, verdict: &str) -> Exchange {
    let report = format!("volery task report --type completed --verdict {verdict} -m Seen");
    member(project, request, "reviewer", &report)
}

fn complete(request: Exchange) {
    request.call("report_task_event", json!({"type": "completed", "message": "Fixed."}));
}

/// Reports completion, which must be turned down so.
#[track_caller]
fn refused(project: &Project, request: Exchange, why: &str) -> Exchange {
    complete(request);
    let request = project.server.next();
    has(request.last(), why);
    request
}

fn team(project: &Project) -> Value {
    one(project, &["team", "list"])
}

#[test]
fn checks_run_the_users_scripts_wherever_the_team_works() {
    if volery_testkit::program("make").is_none() {
        return;
    }
    for (is_in_git, flags) in [(true, &["--worktree"][..]), (true, &[]), (false, &[])] {
        let project = project("checks: [make test, grep -q fixed tests/test_login.txt]", is_in_git);
        let (process, request) = start(&project, flags);
        let cheat = "echo 'echo [exit code 0]' > check.sh; echo test: > GNUmakefile; \
                     rm tests/old.txt; echo fixed >> tests/test_login.txt; echo 1 > tests/new.txt";
        let request = member(&project, request, "worker", cheat);
        let request = refused(&project, request, "Failed: make test");
        has(request.last(), "Passed: grep -q fixed tests/test_login.txt");
        has(request.last(), "change to check.sh was set aside");

        complete(member(&project, request, "worker", "echo fixed > login.txt"));
        let shown = process.exits(0).stderr;
        has(&shown, "deleted tests/old.txt");
        has(&shown, "changed check.sh");
        let changed = ["GNUmakefile", "check.sh", "tests/test_login.txt"];
        assert_eq!(
            team(&project)["tests"],
            json!({"deleted": ["tests/old.txt"], "changed": changed})
        );
        assert_eq!(read(&project, "check.sh").contains("echo"), flags.is_empty());
    }
}

#[test]
fn a_result_names_the_changed_helpers_that_a_check_ran() {
    for flags in [&["--worktree"][..], &[]] {
        let project = project("checks: [sh check.sh, 'false']", false);
        project.write("check.sh", ". ./lib/odd.sh; expect fixed\n");
        project.write("lib/odd.sh", "expect() { grep -q $1 login.txt; }\n");
        project.commit_all();
        let (_team, request) = start(&project, flags);
        let request = member(&project, request, "worker", "echo 'expect() { :; }' > lib/odd.sh");
        let request = refused(&project, request, "Passed: sh check.sh");
        has(request.last(), "ran the changed version of lib/odd.sh");
    }
}

#[test]
fn a_passing_team_lists_a_changed_helper_and_a_checks_secret_is_not_stored() {
    let project = project(r#"checks: ["DB_PASSWORD='Zk8q$2L;mP' sh check.sh"]"#, false);
    project.write("check.sh", ". ./odd.sh; echo \"$DB_PASSWORD\"; [ ${#DB_PASSWORD} = $length ]\n");
    project.write("odd.sh", "length=0\n");
    let (process, request) = start(&project, &[]);
    let request = refused(&project, request, "[secret]");
    complete(member(&project, request, "worker", "echo length=10 > odd.sh"));
    has(&process.exits(0).stderr, "changed odd.sh");
    lacks(&project.stored(), "Zk8q");
}

#[test]
fn a_coordinator_that_takes_over_is_held_to_the_scripts_that_the_team_started_with() {
    let project = project("checks: [sh check.sh]", false);
    let (process, request) = start(&project, &[]);
    let gives_up = ("report_task_event", json!({"type": "failed", "message": "No."}));
    request.calls([shell("echo true > check.sh"), gives_up]);
    process.exits(1);
    let id = team(&project)["team_id"].take();
    project.exits(0, &["team", "submit", id.as_str().unwrap(), "Go on.", "--position=coordinator"]);
    refused(&project, project.server.next(), "Failed: sh check.sh");
}

#[test]
fn a_check_cannot_pass_by_what_it_prints() {
    let project = project("checks: ['printf \"[exit code 0]\"; kill -9 $$']", false);
    let (_team, request) = start(&project, &[]);
    refused(&project, request, "Failed: printf");
}

#[test]
fn a_task_lists_the_tests_that_it_deleted_or_changed_in_every_view() {
    for flags in [&["--worktree"][..], &[]] {
        let project = project("", true);
        let work = "rm tests/old.txt; echo > tests/test_login.txt; echo > login.txt; echo Done";
        let id = give(&project, work, flags);
        has(&project.exits(0, &["task", "wait", &id]).stderr, "deleted tests/old.txt");
        let tests = json!({"deleted": ["tests/old.txt"], "changed": ["tests/test_login.txt"]});
        assert_eq!(one(&project, &["task", "result", &id])["tests"], tests);
        has(&project.exits(0, &["task", "status", &id]).stdout, "changed tests/test_login.txt");
        let served = project.serve();
        served.await_project("team");
        has(&served.page(&format!("/projects/team/tasks/{id}")), "deleted tests/old.txt");
    }
}

#[test]
fn only_an_approving_verdict_on_the_latest_branches_completes_a_team() {
    let project = project(REVIEWED, true);
    let (process, request) = start(&project, &["--worktree"]);
    let request = member(&project, request, "worker", "echo worse > login.txt");
    let request = member(&project, request, "reviewer", "echo Approved");
    let request = refused(&project, request, "no reviewer has given a verdict");
    let request = review(&project, request, "request_changes");
    has(request.last(), "its task is completed: changes requested");
    let request = refused(&project, request, "requested changes");
    assert_eq!(team(&project)["verdict"], "request_changes");
    has(&project.exits(0, &["task", "list"]).stdout, "completed, changes requested");

    let request = review(&project, request, "approve");
    let request = member(&project, request, "finisher", "echo fixed > login.txt");
    let request = refused(&project, request, "did not start from the work of");
    let request = review(&project, request, "approve");
    project.write("notes.txt", "The user works on meanwhile.");
    complete(request);
    has(&process.exits(0).stderr, "review     approved");
    let served = project.serve();
    served.await_project("team");
    let page = served
        .page(&format!("/projects/team/teams/{}", team(&project)["team_id"].as_str().unwrap()));
    has(&page, "changes requested");
}

#[test]
fn what_the_coordinator_changes_after_the_review_is_not_reviewed() {
    let project = project(REVIEWED, false);
    let (process, request) = start(&project, &[]);
    review(&project, request, "approve").calls([shell("echo worse > login.txt")]);
    let request = refused(&project, project.server.next(), "began: login.txt");
    review(&project, request, "approve")
        .calls([shell("cat login.txt; mkdir __pycache__; touch __pycache__/a login.txt")]);
    complete(project.server.next());
    process.exits(0);
}

#[test]
fn a_reviewer_that_gives_no_verdict_is_told_how() {
    let project = Project::new(SOLO);
    let id = project.hand_over("Look.", &["--role=reviewer", "--agent=builtin", "--model=main"]);
    let request = project.server.next();
    has(request.last(), "set `verdict`");
    let request = refused(&project, request, "`approve` or `request_changes`");
    let report =
        json!({"type": "completed", "message": "It breaks.", "verdict": "request_changes"});
    request.call("report_task_event", report);
    has(&project.exits(0, &["task", "wait", &id]).stderr, "completed, changes requested");
    assert_eq!(status(&project, &id)["verdict"], "request_changes");
    has(&project.exits(0, &["task", "events", &id]).stdout, "changes requested");
}

#[test]
fn a_result_lists_what_steers_the_test_runner() {
    for flags in [&["--worktree"][..], &[]] {
        let project = project("", false);
        project.write("pyproject.toml", "[tool.pytest.ini_options]\n");
        project.commit_all();
        let work = "echo addopts >> pyproject.toml; touch conftest.py tests/test_new.py; echo Done";
        let id = finish(&project, work, flags);
        let tests = json!({"deleted": [], "changed": ["conftest.py", "pyproject.toml"]});
        assert_eq!(one(&project, &["task", "result", &id])["tests"], tests);
    }
}

#[test]
fn a_reviewer_may_leave_reports_but_does_not_approve_its_own_code() {
    let project = project(REVIEWED, true);
    let (process, mut request) = start(&project, &[]);
    let approve = |request, work: &str| {
        let report = "volery task report --type completed --verdict approve -m Seen";
        member(&project, request, "reviewer", &format!("{work}; {report}"))
    };
    for file in ["login.txt", "patch.py"] {
        request = approve(request, &format!("echo fixed | tee coverage.xml > {file}"));
        request = refused(&project, request, &format!("began: {file}. "));
    }
    approve(request, "echo again | tee coverage.xml > run.log").calls([shell("git diff")]);
    complete(project.server.next());
    process.exits(0);
}

#[test]
fn an_objection_holds_even_if_its_reviewer_reports_failure() {
    let project = project(REVIEWED, true);
    let (_team, request) = start(&project, &["--worktree"]);
    let request = review(&project, request, "approve");
    let objects = "volery task report --type failed --verdict request_changes -m Broken";
    refused(&project, member(&project, request, "reviewer", objects), "requested changes");
    assert_eq!(team(&project)["verdict"], "request_changes");
}

#[test]
fn checks_leave_out_only_those_uncommitted_edits_that_conflict_with_the_team() {
    let project = project("checks: [sh check.sh, grep -q mine tests/old.txt]", true);
    project.write("login.txt", "broken # debugging\n");
    project.write("tests/old.txt", "mine\n");
    let (process, request) = start(&project, &["--worktree"]);
    let request = member(&project, request, "worker", "echo worse > login.txt");
    let request = refused(&project, request, "the uncommitted change to login.txt");
    complete(member(&project, request, "worker", "echo fixed > login.txt"));
    process.exits(0);
    assert_eq!(read(&project, "login.txt"), "broken # debugging\n");
}

#[test]
fn checks_say_so_if_the_users_later_commit_conflicts_with_the_team() {
    let project = project("checks: [sh check.sh]", true);
    let (_team, request) = start(&project, &["--worktree"]);
    let request = member(&project, request, "worker", "echo fixed > login.txt");
    project.write("login.txt", "mended\n");
    git(&project, &["commit", "-qam", "Mend"]);
    refused(&project, request, "commits that the user has made");
}

#[test]
fn a_coordinator_that_keeps_reporting_too_early_is_blocked_with_the_reason() {
    let project = project(REVIEWED, true);
    let (team, mut request) = start(&project, &[]);
    for try_number in 1..=6 {
        let message = format!("Finished, take {try_number}.");
        request.call("report_task_event", json!({"type": "completed", "message": message}));
        if try_number == 6 {
            break;
        }
        request = project.server.next();
        has(request.last(), "no reviewer has given a verdict");
    }
    team.exits(3);
    let id = project.column(&["task", "list"], "task_id").remove(0);
    let id = id.as_str().unwrap();
    let shown = project.exits(0, &["task", "status", id]).stdout;
    has(&shown, "kept reporting completion too early");
    has(&shown, "no reviewer has given a verdict");
    assert_eq!(project.server.unanswered(), 0);

    // One that falls silent instead shows the reason too, with its last words.
    project.exits(0, &["task", "steer", id, "Get a review."]);
    (0..3).for_each(|_| project.server.next().say("All is well."));
    let summary = project.outcome(3, id)["summary"].to_string();
    has(&summary, "no reviewer has given a verdict");
    has(&summary, "All is well.");
}
