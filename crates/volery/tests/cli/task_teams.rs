//! `volery team`: members, the blackboard, and a coordinator's tools.

use serde_json::{Value, json};

use crate::delegating::*;
use crate::harness::*;

fn create(project: &Project) -> String {
    project
        .exits(0, &["team", "create", "Census", "--objective", "Count every bird."])
        .stdout
        .trim()
        .into()
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn members_share_a_blackboard_that_steering_carries() {
    let project = with_engine(SH);
    let team = create(&project);
    let notes = r#"volery team report --type finding -m 'Wrens nest low.' --payload '{"files": {"read": ["nests.txt"]}}'"#;
    let writer = finish(&project, notes, &["--team", &team, "--position=worker"]);
    let written = r#"{"files": {"written": ["nests.txt"]}}"#;
    project.exits(
        0,
        &["team", "report", &team, "--type=decision", "-m", "Go north.", "--payload", written],
    );

    let ask = "volery task report --type help_requested --message 'Where?'";
    let askers = ["reviewer", "observer"]
        .map(|it| give(&project, ask, &["--team", &team, "--position", it]));
    askers.iter().for_each(|id| drop(project.exits(3, &["task", "wait", id])));
    has(&project.exits(3, &["team", "wait", &team]).stderr, "Where?");
    let snapshot = one(&project, &["team", "snapshot", &team]);
    assert_eq!(snapshot["task_counts"], json!({"input_required": 2, "completed": 1}));
    assert_eq!(column(&snapshot["blackboard_events"], "task_id"), json!([writer, null]));
    assert_eq!(
        column(&snapshot["attention_items"], "type"),
        json!(["completed", "help_requested", "help_requested"])
    );
    assert_eq!(column(&snapshot["manual_steer_hints"], "task_id"), json!(askers));
    assert_eq!(column(&snapshot["observability"]["warnings"], "code"), json!(["stale_read"]));

    project.exits(0, &["team", "steer", &team, "Here.", "--position=reviewer"]);
    has(&project.exits(0, &["task", "wait", &askers[0]]).stdout, "- finding: Wrens nest low.");
    let steered = one(&project, &["team", "steer", &team, "There.", "--no-blackboard"]);
    assert_eq!(column(&steered["steered"], "task_id"), json!([askers[1]]));
    assert_eq!(column(&steered["skipped"], "task_id"), json!([writer, askers[0]]));
    let last = project.exits(0, &["team", "wait", &team]).stdout;
    has(&last, "There.");
    lacks(&last, "Wrens");
    project.exits(1, &["team", "steer", &team, "Anyone?"]);

    has(&project.exits(1, &["team", "delete", &team]).stderr, "still has tasks");
    project.exits(0, &["team", "cleanup", &team]);
    assert_eq!(one(&project, &["team", "status", &team])["status"], "empty");
    project.exits(0, &["team", "delete", &team]);
    project.exits(2, &["team", "status", &team]);
}

#[test]
fn a_team_takes_its_roles_its_wait_and_its_cleanup_from_the_configuration() {
    let teams =
        "teams: { roles: { worker: scout }, wait: { timeout_ms: 1 }, cleanup: delete-empty-team }";
    let project = with_engine(&format!("{SH}\n{teams}"));
    let team = create(&project);
    let told = one(
        &project,
        &["team", "submit", &team, "Look.", "--agent=sh", "--position=worker", "--wait"],
    );
    assert_eq!(told["role"], "scout");
    has(told["summary"].as_str().unwrap(), "Count every bird.");

    give(&project, "sleep 600", &["--team", &team]);
    assert_eq!(ending(&project, 3, &["team", "wait", &team])["timed_out"], true);
    project.exits(0, &["team", "cancel", &team]);
    assert_eq!(ending(&project, 1, &["team", "result", &team])["status"], "mixed");
    assert_eq!(
        one(&project, &["team", "cleanup", &team, "--dry-run"])["teams_removed"],
        json!([team])
    );
    assert_eq!(project.json(&["task", "list"]).len(), 2);
    project.exits(0, &["team", "cleanup", &team]);
    assert!(project.json(&["team", "list"]).is_empty());
}

#[test]
fn a_coordinator_waits_without_its_slot_and_answers_its_own_members() {
    let strategy = "strategies: { count: { recommended_team: { coordinator: { agent: builtin, model: main }, worker: { agent: sh } } } }";
    let project =
        with_engine(&format!("{SH}\n{strategy}\nlimits: {{ concurrent_activations: 1 }}"));
    has(&project.exits(2, &["team", "start", "cont", "Go."]).stderr, "Did you mean `count`?");
    let team = project.spawn(&["team", "start", "count", "Count the birds.", "--wait"]);
    let answer = |tool: &str, arguments: Value, request: volery_testkit::Exchange| {
        request.call(tool, arguments);
        let next = project.server.next();
        let result = next.texts("tool").pop().unwrap().to_owned();
        (serde_json::from_str::<Value>(result.trim_start_matches(|c| c != '{')).unwrap(), next)
    };
    let ask = script("volery task report --type help_requested --message 'Which wood?'");
    let tasks =
        json!([{"objective": ask, "position": "worker", "model": null}, {"objective": " "}]);
    let (created, next) =
        answer("submit_team_tasks", json!({"tasks": tasks}), project.server.next());
    assert_eq!(created["rejected"][0]["index"], 1);
    let worker = &created["accepted"][0]["task_id"];

    // The one slot is the coordinator's, so the worker runs only if the wait gives that up.
    let (waited, next) = answer("wait", json!({"kind": "team"}), next);
    assert_eq!(column(&waited["tasks"], "task_id"), json!([worker]));
    assert_eq!(waited["attention"][0]["message"], "Which wood?");

    let (refused, next) =
        answer("steer_task", json!({"task_id": worker, "message_file": "volery.yaml"}), next);
    assert_eq!(refused["error"]["code"], "permission_denied");
    let (steered, next) =
        answer("steer_task", json!({"task_id": worker, "message": "North."}), next);
    assert_eq!(steered["ok"], true);
    let (waited, next) = answer("wait", json!({"kind": "team"}), next);
    has(waited["tasks"][0]["summary"].as_str().unwrap(), "North.");
    next.call("report_task_event", json!({"type": "completed", "message": "Three."}));
    // The worker's question was the coordinator's to answer, so the person's wait went on.
    assert_eq!(team.exits(0).stdout, "Three.\n");
}

#[test]
fn a_message_ends_a_coordinators_wait() {
    let project = with_engine(SH);
    let mut gate = Gate::new(&project, "gate");
    let team = create(&project);
    give(&project, &gate.wait, &["--team", &team]);
    gate.reached();
    let lead = [
        "team",
        "submit",
        &team,
        "Lead.",
        "--agent=builtin",
        "--model=main",
        "--position=coordinator",
    ];
    let leader = one(&project, &lead);
    let mut status = project.spawn(&["status", "--follow"]);
    project.server.next().call("wait", json!({"kind": "team", "timeout_ms": null}));
    status.stdout.wait_for("wait");
    project.exits(0, &["task", "steer", leader["task_id"].as_str().unwrap(), "Give up."]);
    has(&project.server.next().new_messages().concat(), "Give up.");
}
