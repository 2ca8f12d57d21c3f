//! `volery demo`.

use std::fs;

use crate::harness::*;
use crate::task_branches::git;

#[test]
fn the_demo_lands_a_backlog_afresh_each_time_and_says_that_its_model_is_scripted() {
    let Some(_) = volery_testkit::program("git") else { return };
    let project = Project::new("");
    project.commit_all();
    project.write("../home/.gitconfig", "[commit]\ngpgSign = true\n[core]\nautocrlf = true\n");
    let mut interrupted = project.spawn(&["demo"]);
    interrupted.stderr.wait_for("FAIL 1900");
    interrupted.kill();

    for _ in 0..2 {
        let ended = project.exits(0, &["demo"]);
        has(&ended.stderr, "The model in this demo is scripted");
        has(&ended.stderr, "FAIL 1900");
        has(&ended.stderr, "CHANGELOG.md");
        has(&ended.stdout, "3 of 3 tasks have landed on night.");
        has(&ended.stdout, " Count 2000 as a leap year\n");
    }
    let in_demo = |args: &[&str]| git(&project, &[&["-C", "../state/demo"], args].concat());
    has(&in_demo(&["show", "night:leap.sh"]), "% 400");
    has(
        &in_demo(&["show", "night:CHANGELOG.md"]),
        "- Add a README.\n- Count 2000 as a leap year.\n",
    );
    assert_eq!(in_demo(&["rev-list", "--count", "main..night"]), "3\n");
    assert_eq!(in_demo(&["status", "--short"]), "");
    assert_eq!(git(&project, &["branch"]).lines().count(), 1);
}

#[test]
fn the_demo_says_that_it_needs_git_and_deletes_nothing_of_the_users() {
    let Some(_) = volery_testkit::program("git") else { return };
    let mut project = Project::new("");
    let folder = project.scratch.path().join("state/demo");
    project.env.push(("PATH", project.root().display().to_string()));
    has(&project.exits(1, &["demo"]).stderr, "the demo needs Git 2.38");
    assert!(!folder.exists());
    project.env.pop();

    project.write("../state/demo/slides.md", "Mine.");
    has(&project.exits(1, &["demo"]).stderr, "is not the demo's");
    fs::remove_file(folder.join("slides.md")).unwrap();
    project.configure(&format!("name: volery-demo\n{SOLO}"));
    project.exits(0, &["init", "volery.yaml"]);
    has(&project.exits(1, &["demo"]).stderr, "a project of yours");
    project.exits(0, &["status"]);
}
