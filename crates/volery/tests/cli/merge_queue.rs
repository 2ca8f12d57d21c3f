//! `task merge` and a team's branch, which go through the merge queue.

use serde_json::json;

use crate::delegating::{one, read};
use crate::harness::*;
use crate::task_branches::git;
use crate::workers::*;

pub fn completed(project: &Project, objectives: impl IntoIterator<Item = String>) -> Vec<String> {
    let tasks: Vec<_> =
        objectives.into_iter().map(|it| project.hand_over(&it, &["--worktree"])).collect();
    project.exits(0, &with(&["task", "wait"], &tasks));
    tasks
}

fn with<'a>(words: &[&'a str], tasks: &'a [String]) -> Vec<&'a str> {
    words.iter().copied().chain(tasks.iter().map(String::as_str)).collect()
}

#[test]
fn sixteen_tasks_take_one_run_of_the_checks_and_few_more_if_one_is_bad() {
    let Some((project, _)) = workshop("checks: sh check.sh") else { return };
    let tasks = completed(&project, (0..16).map(|n| order("DO", &format!("touch good{n}"))));
    project.exits(0, &with(&["task", "merge"], &tasks));
    assert_eq!(events(&project, "merge.checked").len(), 1);

    let work = |n| match n {
        11 => order("DO", "touch left") + &order("MEND", "mv left mended"),
        _ => order("DO", &format!("touch more{n}")),
    };
    let tasks = completed(&project, (0..16).map(work));
    project.write("right", "");
    project.commit_all();
    has(&project.exits(0, &with(&["task", "merge"], &tasks)).stderr, &tasks[11]);
    let runs = events(&project, "merge.checked").len() - 1;
    assert!(runs <= 8, "{runs}");
    assert_eq!(
        ["mended", "left", "more15"].map(|it| project.file(it).is_some()),
        [true, false, true]
    );
}

#[test]
fn a_conflict_goes_back_to_its_agent_and_no_commit_holds_a_marker() {
    let Some((project, heard)) = workshop("") else { return };
    let look = order("MEND", "git status --short");
    let tasks = completed(
        &project,
        (0..3).map(|n| order("DO", &format!("echo {n} >> CHANGES.txt")) + &look),
    );
    project.write("birds.txt", "uncommitted\n");
    project.exits(0, &with(&["task", "merge"], &tasks));
    let mut lines: Vec<_> = read(&project, "CHANGES.txt").lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["0", "1", "2", "Changes"]);
    assert_eq!(heard.count(&[" M CHANGES.txt"]), 2);
    lacks(&git(&project, &["log", "-p", "--cc", "-m"]), "<<<<<<<");
    assert_eq!(git(&project, &["status", "--short"]), " M birds.txt\n");
    assert_eq!(one(&project, &["task", "cleanup"])["kept"], json!([]));
}

#[test]
fn no_agent_is_blamed_for_a_checkout_that_fails_by_itself() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let tasks = completed(&project, [order("DO", "touch a")]);
    project.write("birds.txt", "BUG\n");
    project.commit_all();
    let requests = heard.count(&[]);
    has(&project.exits(1, &["task", "merge", &tasks[0]]).stderr, "with or without this work");
    assert_eq!((project.file("a"), heard.count(&[])), (None, requests));
    project.exits(0, &["task", "merge", &tasks[0], "--no-check"]);
    assert!(project.file("a").is_some());
}

#[test]
fn a_teams_result_is_one_branch() {
    let Some((project, _)) = workshop("checks: sh check.sh") else { return };
    let team = one(&project, &["team", "create", "Notes", "--worktree"])["team_id"]
        .as_str()
        .unwrap()
        .to_owned();
    for n in 0..3 {
        project.hand_over(&order("DO", &format!("echo {n} >> CHANGES.txt")), &["--team", &team]);
    }
    has(&project.exits(0, &["team", "wait", &team]).stderr, &format!("volery team merge {team}"));
    let branch = one(&project, &["team", "status", &team])["branch"].as_str().unwrap().to_owned();
    assert_eq!(git(&project, &["show", &format!("{branch}:CHANGES.txt")]).lines().count(), 4);
    assert_eq!(read(&project, "CHANGES.txt"), "Changes\n");
    project.exits(0, &["team", "merge", &team]);
    assert_eq!(read(&project, "CHANGES.txt").lines().count(), 4);
}
