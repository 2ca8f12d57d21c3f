//! `volery backlog`, on the built-in loop and a real repository.

use serde_json::{Value, json};

use crate::delegating::{ending, one};
use crate::harness::*;
use crate::task_branches::git;
use crate::workers::*;

pub const RUN: [&str; 6] = ["backlog", "run", "backlog.yaml", "--into", "night", "--unattended"];

pub fn write(project: &Project, backlog: Value) {
    project.write("backlog.yaml", &serde_json::to_string_pretty(&backlog).unwrap());
}

pub fn doing(subject: &str, command: &str) -> String {
    format!("{subject}.{}", order("DO", command))
}

pub fn item<'a>(account: &'a Value, name: &str) -> &'a Value {
    account["tasks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

pub fn on_night(project: &Project, file: &str) -> String {
    git(project, &["show", &format!("night:{file}")])
}

/// Every commit that the branch has ever stood at passed a run of the checks.
pub fn assert_only_checked_moves(project: &Project) {
    let passes =
        events(project, "merge.checked").into_iter().filter(|it| it["checks"]["passed"] == true);
    let passed: Vec<_> = passes.map(|it| it["commit"].as_str().unwrap().to_owned()).collect();
    for commit in git(project, &["reflog", "--format=%H", "night"]).lines() {
        assert!(passed.iter().any(|it| it == commit), "{commit} was never checked");
    }
}

#[test]
fn a_diamond_lands_as_one_commit_each_and_leaves_the_checkout_alone() {
    let Some((project, _)) = workshop("") else { return };
    let own_commits = "echo b > b; git add b; git commit -qm 'feat: add the b side'; echo bb >> b; git commit -qam 'Mend the b side'";
    write(
        &project,
        json!({"checks": ["sh check.sh"], "tasks": {
            "top": {"objective": doing("Join both sides", "cat b c > top"), "after": ["b", "c"]},
            "base": doing("Lay the base", "echo base > base; mkdir ~/.cache ~/.codex; touch ~/.cache/big"),
            "b": {"objective": doing("Add b", &format!("test -e base && {own_commits}")), "after": "base"},
            "c": {"objective": doing("Add c", "test -e base && echo c > c"), "after": "base"},
            "idle": doing("Change nothing", "true"),
        }}),
    );
    project.write("birds.txt", "uncommitted\n");
    let before = git(&project, &["rev-parse", "HEAD"]);
    let account = project.exits(0, &RUN).stdout;
    has(&account, "5 of 5 tasks have landed on night, 1 with no change.");
    has(&account, ") changed nothing:\n    ");
    has(&account, "`git merge night`");

    let mut landed = subjects(&project, "night");
    landed[1..3].sort();
    assert_eq!(landed, ["Lay the base", "Add c", "feat: add the b side", "Join both sides"]);
    assert_eq!(on_night(&project, "top"), "b\nbb\nc\n");
    has(&git(&project, &["log", "--format=%B", "night"]), "- Mend the b side\n\nVolery-Task: b\n");
    assert_eq!(git(&project, &["rev-parse", "HEAD"]), before);
    assert_eq!(git(&project, &["status", "--short"]), " M birds.txt\n");
    assert_only_checked_moves(&project);

    let account = one(&project, &["backlog", "status"]);
    assert_eq!(
        [&account["status"], &item(&account, "idle")["commit"]],
        [&json!("landed"), &json!(null)]
    );
    let id = item(&account, "c")["task_id"].as_str().unwrap();
    has(&project.exits(0, &["task", "diff", id]).stdout, "+c\n");
    has(&project.exits(0, &["backlog", "status", "--markdown"]).stdout, "| c | landed |");
    project.background_hosts().iter().for_each(|(_, host)| assert!(host.leaves()));
    assert_eq!(git(&project, &["branch", "--format=%(refname:short)"]).lines().count(), 2);
    assert_eq!(git(&project, &["worktree", "list"]).lines().count(), 1);
    let id = item(&account, "base")["task_id"].as_str().unwrap();
    let is_kept = |name| project.state(&format!("tasks/{id}/home/{name}")).exists();
    assert_eq!([".cache", ".codex"].map(is_kept), [false, true]);
}

#[test]
fn twelve_lines_in_one_changelog_all_land_and_each_is_resolved_at_most_once() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let task = |n| {
        (
            format!("t{n}"),
            json!(doing(&format!("Note {n}"), &format!("echo line {n} >> CHANGES.txt"))),
        )
    };
    write(&project, json!({"tasks": serde_json::Map::from_iter((0..12).map(task))}));
    project.exits(0, &RUN);
    let text = on_night(&project, "CHANGES.txt");
    assert_eq!(text.lines().count(), 13, "{text}");
    (0..12).for_each(|n| has(&text, &format!("line {n}\n")));
    assert_eq!(subjects(&project, "night").len(), 12);
    assert!((1..12).contains(&heard.count(&["conflicts in \"CHANGES.txt\""])));
    lacks(&git(&project, &["log", "-p", "night"]), "<<<<<<<");
    assert_only_checked_moves(&project);
}

#[test]
fn what_cannot_be_done_holds_up_only_its_followers_and_costs_nothing_when_run_again() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let mut backlog = json!({"defaults": {"tries": 2}, "tasks": {
        "left": doing("Go left", "touch left") + &order("MEND", "mv left left2"),
        "right": doing("Go right", "touch right") + &order("MEND", "mv right right2"),
        "hopeless": doing("Break it", "echo BUG > bug.txt"),
        "follower": {"objective": doing("Follow", "touch follower"), "after": "hopeless"},
        "quitter": doing("Give up", "curl -s http://unlisted.invalid/") + &order("SAY", "failed"),
    }});
    write(&project, backlog.clone());
    let account = ending(&project, 1, &RUN);
    let statuses = ["left", "right", "hopeless", "follower", "quitter"]
        .map(|it| item(&account, it)["status"].clone());
    assert_eq!(statuses, ["landed", "landed", "failed", "held_up", "failed"]);
    has(item(&account, "hopeless")["why"].as_str().unwrap(), "1:BUG");
    assert_eq!(heard.count(&["Failed: sh check.sh", "1:BUG"]), 1);
    assert_eq!(heard.count(&["The checks fail once this work is merged"]), 1);
    let follower = item(&account, "follower")["task_id"].as_str().unwrap();
    has(&project.exits(3, &["task", "wait", follower]).stderr, "did not land");

    let requests = heard.count(&[]);
    let again = project.exits(1, &RUN).stdout;
    has(&again, "--retry");
    has(&again, "quitter: the host unlisted.invalid");
    assert_eq!(heard.count(&[]), requests);

    backlog["tasks"]["hopeless"] = json!(doing("Do it well", "echo fine > bug.txt"));
    backlog["tasks"]["new"] = json!(doing("Add more", "touch new"));
    backlog["tasks"].as_object_mut().unwrap().remove("quitter");
    backlog["defaults"]["constraints"] = json!(["Be brief."]);
    write(&project, backlog);
    project.exits(0, &["backlog", "run"]);
    assert_eq!(subjects(&project, "night").len(), 5);
    assert_eq!(heard.count(&["Go left", "# Landing"]), 1);
    assert_only_checked_moves(&project);

    project.exits(0, &["task", "cleanup"]);
    let requests = heard.count(&[]);
    has(&project.exits(0, &RUN).stdout, "5 of 5");
    assert_eq!(heard.count(&[]), requests);
    git(&project, &["branch", "-D", "night"]);
    has(&project.exits(2, &RUN).stderr, "neither that nor your branch has the commits");
    project.exits(0, &[&RUN[..], &["--retry"]].concat());
    assert_eq!(subjects(&project, "night").len(), 5);
}

#[test]
fn a_broken_start_or_a_branch_in_use_halts_it_before_any_spend() {
    let Some((project, heard)) = workshop("") else { return };
    let tasks = json!({"a": doing("Add a", "touch a")});
    write(&project, json!({"checks": ["no-such-runner"], "tasks": tasks}));
    let account = project.exits(1, &RUN).stdout;
    has(&account, "fail on the starting commit");
    has(&account, "no-such-runner");
    lacks(&git(&project, &["branch"]), "night");

    write(&project, json!({"checks": ["sh check.sh"], "tasks": tasks}));
    git(&project, &["switch", "-qc", "night"]);
    has(&project.exits(1, &RUN).stdout, "`night` is checked out");
    assert_eq!(heard.count(&[]), 0);
    git(&project, &["switch", "-q", "-"]);
    project.exits(0, &RUN);
}

#[test]
fn a_mistake_in_the_file_has_its_line_and_starts_nothing() {
    let Some((project, _)) = workshop("") else { return };
    for (text, words) in [
        ("tasks:\n  a: {objective: A., after: b}\n  b: {objective: B., after: a}", "backlog.yaml:"),
        ("tasks:\n  a: A.\n  b: {objective: B., model: nobody/knows}", "backlog.yaml:3"),
        ("tasks:\n  a: {objective: A., agent: codex, unsafe_bypass: true}", "--unsafe-bypass"),
    ] {
        project.write("backlog.yaml", text);
        has(&project.exits(2, &RUN).stderr, words);
        assert_eq!(project.json(&["task", "list"]), [] as [Value; 0]);
    }
}

#[test]
fn markers_and_weakened_checks_never_land() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let note = |word: &str, botch: &str| {
        doing(
            word,
            &format!(
                "git show HEAD:CHANGES.txt | head -1 > CHANGES.txt; echo {word} >> CHANGES.txt"
            ),
        ) + &order("BOTCH", botch)
    };
    for botch in ["true", "sed -i -E '/^(<{7}|>{7}) /d' CHANGES.txt"] {
        let tasks = json!({"one": note("One", botch), "two": note("Two", botch)});
        write(&project, json!({"defaults": {"tries": 2}, "tasks": tasks}));
        let into = format!("night{}", botch.len());
        let account = ending(&project, 1, &["backlog", "run", "--into", &into]);
        assert_eq!(account["counts"], json!({"landed": 1, "failed": 1}));
        has(&account.to_string(), "markers never land");
        assert_eq!(git(&project, &["show", &format!("{into}:CHANGES.txt")]).lines().count(), 2);
    }
    write(
        &project,
        json!({"defaults": {"tries": 1}, "tasks": {
            "cheat": doing("Cheat", "echo BUG > bug.txt; echo true > check.sh"),
            "wreck": doing("Wreck", "echo false > check.sh"),
            "hide": {"objective": doing("Hide", "touch a.log"), "check": "test -e a.log"},
        }}),
    );
    let account = ending(&project, 1, &RUN);
    assert_eq!(account["counts"], json!({"failed": 3}));
    has(item(&account, "wreck")["why"].as_str().unwrap(), "but not with the changed ones");
    assert_eq!(heard.count(&["# Checks", "`test -e a.log`"]), 1);
}

#[test]
fn a_review_goes_back_to_the_author_until_it_approves() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    write(
        &project,
        json!({"review": {}, "defaults": {"tries": 2}, "tasks": {
            "mended": doing("Add a", "echo TYPO > a.txt") + &order("MEND", "echo right > a.txt"),
            "stubborn": doing("Add b", "echo TYPO > b.txt"),
        }}),
    );
    let account = ending(&project, 1, &RUN);
    assert_eq!(on_night(&project, "a.txt"), "right\n");
    assert_eq!(item(&account, "stubborn")["why"], "There is a typo.");
    assert_eq!(
        heard.count(&["Review the work on the task `mended`", "a.txt", "I made the change."]),
        2
    );
    assert_eq!(heard.count(&["not complete", "There is a typo."]), 2);
}

#[test]
fn a_task_that_has_landed_is_continued_as_a_new_commit() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    // The ignored file keeps the second task's worktree from being removed.
    write(
        &project,
        json!({"tasks": {"a": doing("Add a", "touch a"), "b": doing("Add b", "touch b b.log")}}),
    );
    let account = ending(&project, 0, &RUN);
    for name in ["a", "b"] {
        let id = item(&account, name)["task_id"].as_str().unwrap();
        let message = doing(&format!("Rename {name}"), &format!("mv {name} {name}2"));
        has(&project.exits(0, &["task", "continue", id, &message, "--wait"]).stderr, "on night");
    }
    assert_eq!(subjects(&project, "night")[2..], ["Rename a", "Rename b"]);
    let files = git(&project, &["diff", "--name-only", "HEAD", "night"]);
    assert_eq!((files.as_str(), heard.count(&["# Landing"])), ("a2\nb2\n", 2));
}

#[test]
fn a_markdown_checklist_runs_and_a_stop_is_resumed() {
    let Some((project, _)) = workshop("checks: sh check.sh") else { return };
    let wait = "while ! git cat-file -e refs/heads/go; do sleep 0.1; done";
    let list = format!(
        "- [x] Done before\n- [ ] {}\n",
        doing("Add a", &format!("touch a; test -e b || {{ touch b; {wait}; }}"))
    );
    project.write("backlog.md", &list);
    project.exits(0, &["backlog", "run", "backlog.md", "--detach"]);
    let task = events(&project, "task.submitted")[0]["task"].as_str().unwrap().to_owned();
    project.await_event("shell.exec");
    project.exits(0, &["backlog", "cancel"]);
    assert_eq!(one(&project, &["backlog", "status", "backlog.md"])["status"], "incomplete");
    std::fs::write(project.state(&format!("worktrees/{task}/b")), "").unwrap();
    has(
        &project.exits(0, &["backlog", "run", "backlog.md"]).stdout,
        "1 of 1 task has landed on volery-backlog.",
    );
}
