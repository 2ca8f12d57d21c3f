//! Backlogs, continuing and the merge queue over HTTP.

use reqwest::Method;
use serde_json::{Value, json};

use crate::api_client::*;
use crate::delegating::read;
use crate::harness::*;
use crate::workers::*;

fn completed(api: &Api, objective: String, mut more: Value) -> String {
    (more["objective"], more["worktree"]) = (objective.into(), true.into());
    let id = api.post("/tasks", more)["task_id"].clone();
    assert_eq!(api.post("/tasks/wait", json!({"kind": "tasks", "task_ids": [id]}))["done"], true);
    format!("/tasks/{}", id.as_str().unwrap())
}

#[test]
fn a_backlog_is_run_read_continued_cancelled_and_resumed() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let tasks = json!({
        "good": format!("Add a.{}", order("DO", "touch a")),
        "bad": format!("Add b.{}", order("DO", "echo BUG > b.txt")),
    });
    project.write("backlog.yaml", &json!({"defaults": {"tries": 1}, "tasks": tasks}).to_string());
    let api = project.api();
    let run = json!({"file": "backlog.yaml", "into": "night", "unattended": true});
    let id = api.keyed("/backlogs", "k", &run, 200)["team_id"].clone();
    assert_eq!(api.keyed("/backlogs", "k", &run, 200)["team_id"], id);
    assert_eq!(column(&api.get("/backlogs"), "team_id"), std::slice::from_ref(&id));
    let backlog = format!("/backlogs/{}", id.as_str().unwrap());
    let account = api.until(&backlog, |it| it["status"] == "incomplete");
    has(&api.served.page(&whole(&format!("{backlog}/markdown"))), "| bad | failed |");

    api.post(&format!("{backlog}/resume"), json!({}));
    api.until(&backlog, |it| it["status"] == "incomplete");
    let bad = account["tasks"].as_array().unwrap().iter().find(|it| it["name"] == "bad").unwrap();
    let task = format!("/tasks/{}", bad["task_id"].as_str().unwrap());
    assert_eq!(api.get(&task)["unattended"], true);
    api.refused(Method::POST, &format!("{task}/continue"), json!({"message": " "}), 400);
    let hint = json!({"message": format!("Take your time.{}", order("DO", "sleep 600"))});
    for _ in 0..2 {
        api.keyed(&format!("{task}/continue"), "l", &hint, 200);
    }
    let steps = api.get(&format!("{task}/events"));
    assert_eq!(column(&steps, "type").iter().filter(|it| *it == "steered").count(), 1);
    assert_eq!(api.get(&backlog)["status"], "running");
    api.post(&format!("{backlog}/cancel"), json!({}));
    api.until(&backlog, |it| it["status"] == "incomplete");

    let mended = format!("Add b well.{}", order("DO", "touch b"));
    project.write(
        "backlog.yaml",
        &json!({"tasks": {"good": tasks["good"], "bad": mended}}).to_string(),
    );
    api.post(&format!("{backlog}/resume"), json!({"retry": true}));
    api.until(&backlog, |it| it["status"] == "landed");
    assert_eq!(subjects(&project, "night"), ["Add a", "Add b well"]);
    assert_eq!(heard.count(&["Add a.", "# Landing"]), 1);
}

#[test]
fn a_backlogs_file_must_be_sound_and_lie_in_the_project() {
    let Some((project, _)) = workshop("") else { return };
    let outside = project.scratch.path().join("outside.yaml");
    std::fs::write(&outside, "tasks: { a: A. }").unwrap();
    std::os::unix::fs::symlink(&outside, project.root().join("link.yaml")).unwrap();
    project.write("backlog.yaml", "tasks:\n  a: { objective: A., after: nobody }");
    let api = project.api();
    for file in ["../outside.yaml", outside.to_str().unwrap(), "link.yaml", "none.yaml", "."] {
        api.refused(Method::POST, "/backlogs", json!({"file": file}), 404);
    }
    has(
        &api.refused(Method::POST, "/backlogs", json!({"file": "backlog.yaml"}), 422),
        "backlog.yaml:2",
    );
    assert_eq!(api.get("/tasks")["items"], json!([]));
    let team = api.post("/teams", json!({"title": "Census"}))["team_id"].clone();
    let path = format!("/backlogs/{}/cancel", team.as_str().unwrap());
    has(&api.refused(Method::POST, &path, json!({}), 400), "no backlog");
}

#[test]
fn a_merge_answers_that_it_is_queued_or_went_back_and_a_team_merges_whole() {
    let Some((project, _)) = workshop("checks: 'test ! -e slow || sleep 600'") else { return };
    let api = project.api();
    let team = api.post("/teams", json!({"title": "Census"}))["team_id"].clone();
    let member = completed(&api, order("DO", "touch member"), json!({"team_id": team}));
    api.until(&member, |it| it["landing"]["status"] == "landed");
    let merges = api.post(&format!("/teams/{}/merge", team.as_str().unwrap()), json!({}));
    assert_eq!(column(&merges, "status"), ["landed"]);
    assert!(project.file("member").is_some());

    let [rival, late] = ["echo wren >> birds.txt", "touch late"]
        .map(|it| completed(&api, order("DO", it), json!({})));
    project.write("birds.txt", "crow\nowl\n");
    project.commit_all();
    let status = api.post(&format!("{rival}/merge"), json!({}))["status"].clone();
    assert!(status == "returned" || status == "landed", "{status}");
    api.until(&rival, |it| it["landing"]["status"] == "landed");
    has(&read(&project, "birds.txt"), "wren");

    project.write("slow", "");
    project.commit_all();
    for _ in 0..2 {
        assert_eq!(
            api.post(&format!("{late}/merge"), json!({"timeout_ms": 0}))["status"],
            "queued"
        );
    }
    api.post(&format!("{late}/cancel"), json!({}));
    assert_eq!(api.post(&format!("{late}/merge"), json!({"no_check": true}))["status"], "landed");
}
