//! The pages for backlogs, the task list's search, and a diff's comments and conflicts.

use serde_json::json;

use crate::browser::Browser;
use crate::delegating::read;
use crate::harness::*;
use crate::workers::*;

/// The scenario lets such a command go on, by making the file in the task's worktree.
const UNTIL_GO: &str = "while ! test -e go; do sleep 0.1; done; rm go";

#[test]
fn a_backlog_is_run_watched_searched_and_its_failure_continued() {
    let (Some(browser), Some((project, heard))) =
        (Browser::find(), workshop("checks: sh check.sh"))
    else {
        return;
    };
    let backlog = json!({"review": {}, "defaults": {"tries": 1}, "tasks": {
        "slow": format!("Count owls.{}", order("DO", &format!("{UNTIL_GO}; touch owls"))),
        "broken": format!("Count <script>wrens.{}", order("DO", "echo 'BUG <script>' > wrens.txt")),
        "follower": {"objective": format!("Sum up.{}", order("DO", &format!("{UNTIL_GO}; touch sum"))), "after": "broken"},
    }});
    project.write("backlog.yaml", &backlog.to_string());
    browser.spawn(&project, "backlogs.run_and_mend").exits(0);
    assert_eq!(subjects(&project, "night").len(), 3);
    assert_eq!(heard.count(&["There are seven."]), 1);
}

#[test]
fn a_backlog_is_cancelled_and_retried_with_the_edits_to_its_file() {
    let (Some(browser), Some((project, _))) = (Browser::find(), workshop("")) else { return };
    project.write("backlog.yaml", &json!({"tasks": {"owls": order("DO", UNTIL_GO)}}).to_string());
    browser.spawn(&project, "backlogs.cancel_and_retry").exits(0);
    assert_eq!(subjects(&project, "volery-backlog"), ["Count them"]);
}

#[test]
fn comments_on_a_diff_outlast_its_changes_and_a_conflict_is_told_before_the_merge() {
    let (Some(browser), Some((project, heard))) = (Browser::find(), workshop("")) else { return };
    let work = order("DO", "printf 'owl\\n<script>wren\\n' > birds.txt") + &order("MEND", UNTIL_GO);
    project.exits(0, &["task", "wait", &project.hand_over(&work, &["--worktree"])]);
    browser.spawn(&project, "backlogs.comment_and_merge").exits(0);
    let comments = [
        "birds.txt:1 (a removed line)\n> crow\nKeep the crow.",
        "birds.txt:2\n> <script>wren\nWhich wren?",
    ];
    assert_eq!(heard.count(&comments), 1);
    assert_eq!(heard.count(&["Never mind."]), 0);
    has(&read(&project, "birds.txt"), "heron");
}

#[test]
fn a_teams_page_shows_its_branch_and_merges_it() {
    let (Some(browser), Some((project, _))) = (Browser::find(), workshop("checks: sh check.sh"))
    else {
        return;
    };
    let team = project.json(&["team", "create", "Census", "--worktree"]).remove(0);
    let flags = ["--team", team["team_id"].as_str().unwrap()];
    ["touch owl", "touch wren"]
        .iter()
        .for_each(|it| drop(project.hand_over(&order("DO", it), &flags)));
    browser.spawn(&project, "backlogs.merge_a_team").exits(0);
    assert!(project.file("owl").is_some() && project.file("wren").is_some());
}

#[test]
fn a_thousand_tasks_make_small_pages_and_one_need() {
    let Some((project, _)) = workshop("checks: 'false'") else { return };
    let list: String = (0..1000).map(|number| format!("- [ ] Count bird {number}.\n")).collect();
    project.write("backlog.md", &list);
    let api = project.api();
    let id = api.post("/backlogs", json!({"file": "backlog.md"}))["team_id"].clone();
    let backlog = format!("/backlogs/{}", id.as_str().unwrap());
    api.until(&backlog, |it| it["status"] == "halted");
    for path in ["", "/backlogs", "/tasks", "/teams", &backlog] {
        let page = api.served.page(&format!("/projects/team{path}"));
        assert!(page.len() < 50_000, "{path} has {} bytes", page.len());
        assert_eq!(page.matches("title=\"1 for you\"").count(), 2, "the overview and backlogs");
    }
    for query in [
        format!("{backlog}?after=950"),
        format!("{backlog}?q=BIRD+999"),
        "/tasks?q=bird+999".into(),
    ] {
        has(&api.served.page(&format!("/projects/team{query}")), "Count bird 999.");
    }
}
