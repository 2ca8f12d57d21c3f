//! Landing, when an agent or the user does something else with Git meanwhile.

use serde_json::json;

use crate::backlog::{RUN, doing, item, on_night, write};
use crate::delegating::{Gate, ending, one, read};
use crate::harness::*;
use crate::merge_queue::completed;
use crate::task_branches::git;
use crate::workers::*;

/// A gate is out of a sandbox's reach.
const ON_HOST: &str =
    "backend: { kind: host }\npermissions: { allow: [{ tool: shell.exec, unsandboxed: true }] }";

#[test]
fn an_agent_that_resets_the_merge_away_undoes_nobodys_work() {
    let Some((project, heard)) = workshop("checks: sh check.sh") else { return };
    let reset = "git reset -q --hard HEAD^; echo both > CHANGES.txt";
    let botch = format!("test -e ~/done || {{ touch ~/done; {reset}; }}");
    let objective = doing("Note it", "echo theirs >> CHANGES.txt") + &order("BOTCH", &botch);
    let task = completed(&project, [objective]).remove(0);
    project.write("CHANGES.txt", "mine\n");
    project.write("mine.txt", "precious\n");
    project.commit_all();
    project.exits(1, &["task", "merge", &task]);
    assert!(heard.count(&["would undo the work in it"]) > 0);
    assert_eq!(read(&project, "mine.txt"), "precious\n");

    let mend = "git commit -qam Both; git merge -q -X ours $(git rev-parse --branches=ma*)";
    project.exits(0, &["task", "continue", &task, &doing("Merge", mend)]);
    project.exits(0, &["task", "wait", &task]);
    project.exits(0, &["task", "merge", &task]);
    assert_eq!(["mine.txt", "CHANGES.txt"].map(|it| read(&project, it)), ["precious\n", "both\n"]);
}

#[test]
fn a_merge_lands_on_no_other_branch_than_the_one_that_it_was_asked_for() {
    let Some((project, _)) = workshop(ON_HOST) else { return };
    let mut gate = Gate::new(&project, "gate");
    let check = format!("! ls mine new || {{ {}; }}", gate.wait);
    let objective = doing("Add", "touch new");
    let task = project.exits(0, &["task", "submit", &objective, "--worktree", "--check", &check]);
    let task = task.stdout.trim();
    project.exits(0, &["task", "wait", task]);
    project.write("mine", "");
    project.commit_all();
    let merge = project.spawn(&["task", "merge", task]);
    gate.reached();
    git(&project, &["switch", "-qc", "release"]);
    gate.open();
    has(&merge.exits(1).stderr, "has left the branch");
    assert!(!project.root().join("new").exists());
}

#[test]
fn work_that_is_not_on_its_branch_and_a_file_that_git_set_aside_do_not_land() {
    let Some((project, heard)) = workshop("") else { return };
    write(
        &project,
        json!({"defaults": {"tries": 2}, "tasks": {
            "stash": doing("Stash it", "echo work > work; git stash -qu"),
            "file": doing("Add a file", "echo file > df"),
            "folder": doing("Add a folder", "mkdir df; echo file > df/inner"),
        }}),
    );
    let account = ending(&project, 1, &RUN);
    assert_eq!(account["counts"], json!({"landed": 1, "failed": 2}));
    has(item(&account, "stash")["why"].as_str().unwrap(), "your branch has no change");
    assert_eq!(heard.count(&["where the other has a folder"]), 1);
    lacks(&git(&project, &["ls-tree", "-r", "night"]), "~");
}

#[test]
fn a_binary_file_is_replaced_only_by_an_agent_that_chooses() {
    let Some((project, _)) = workshop("") else { return };
    let draw = doing("Draw", "mkdir art; echo theirs | tr h '\\0' > art/logo");
    let choose = draw.clone() + &order("MEND", "cp art/logo~* seen; rm art/logo~*");
    let tasks = completed(&project, [draw, choose]);
    project.write("art/logo", "mine\0");
    project.commit_all();
    has(&project.exits(1, &["task", "merge", &tasks[0]]).stderr, "one side of a conflict");
    assert_eq!(read(&project, "art/logo"), "mine\0");
    project.exits(0, &["task", "merge", &tasks[1]]);
    assert_eq!(["art/logo", "seen"].map(|it| read(&project, it)), ["t\0eirs\n", "mine\0"]);
}

#[test]
fn a_commit_that_the_user_drops_stays_dropped_and_a_rebase_halts_the_backlog() {
    let Some((project, _)) = workshop(ON_HOST) else { return };
    let mut gate = Gate::new(&project, "gate");
    let second = doing("Add b", &format!("{}; touch b", gate.wait));
    let tasks = json!({"a": doing("Add a", "touch a"), "b": {"objective": second, "after": "a"}});
    write(&project, json!({"tasks": tasks}));
    let run = project.spawn(&RUN);
    gate.reached();
    let rebase = ["-c", "sequence.editor=sed -i 1ibreak", "rebase", "-qi", "HEAD", "night"];
    git(&project, &rebase);
    gate.open();
    has(&run.exits(1).stdout, "is being rebased");

    git(&project, &["rebase", "--abort"]);
    git(&project, &["switch", "-qC", "side", "night^"]);
    git(&project, &["branch", "-f", "night", "side"]);
    has(&project.exits(0, &["backlog", "status"]).stdout, "which the branch no longer has");
    let api = project.api();
    let account = &api.get("/backlogs")["items"][0];
    assert_eq!(item(account, "a")["status"], "failed");
    let page = format!("/projects/team/backlogs/{}", account["team_id"].as_str().unwrap());
    has(&api.served.page(&page), "which the branch no longer has");
    drop(api);
    write(&project, json!({"tasks": {"b": second}}));
    project.exits(1, &RUN);
    assert_eq!(subjects(&project, "night"), ["Add b"]);
    assert_eq!(git(&project, &["diff", "--name-only", "HEAD", "night"]), "b\n");
}

#[test]
fn what_has_landed_is_not_repeated_under_another_name_or_after_a_squash() {
    let Some((project, heard)) = workshop("") else { return };
    let [first, second] = [1, 2].map(|n| doing("Note it", &format!("echo {n} >> CHANGES.txt")));
    write(&project, json!({"tasks": {"a": first}}));
    project.exits(0, &RUN);
    let requests = heard.count(&[]);
    write(&project, json!({"tasks": {"b": first}}));
    has(&project.exits(0, &RUN).stdout, "1 of 1");
    project.write("copy.yaml", &read(&project, "backlog.yaml"));
    let copy = project.exits(2, &["backlog", "run", "copy.yaml", "--into", "night"]);
    has(&copy.stderr, "b landed on night from");
    assert_eq!(heard.count(&[]), requests);

    git(&project, &["merge", "-q", "--squash", "night"]);
    git(&project, &["commit", "-qm", "The night's work"]);
    git(&project, &["branch", "-D", "night"]);
    write(&project, json!({"tasks": {"b": first, "c": second}}));
    has(&project.exits(0, &RUN).stdout, "2 of 2");
    assert!(on_night(&project, "CHANGES.txt").ends_with("\n1\n2\n"));

    write(&project, json!({"checks": ["false"], "tasks": {"b": first, "c": second}}));
    has(&project.exits(1, &RUN).stdout, "Failed: false");
    git(&project, &["tag", "v1"]);
    has(&project.exits(2, &["backlog", "run", "--into", "v1"]).stderr, "already a tag");
}

#[test]
fn cleaning_up_keeps_the_failures_and_the_costs_in_the_account() {
    let Some((project, _)) = workshop("") else { return };
    let quitter = doing("Give up", "true") + &order("SAY", "failed");
    write(&project, json!({"tasks": {"a": doing("Add a", "touch a"), "b": quitter}}));
    let before = ending(&project, 1, &RUN);
    project.exits(0, &["task", "cleanup"]);
    let after = one(&project, &["backlog", "status"]);
    assert_eq!(item(&after, "b")["task_id"], json!(null));
    assert!(before["usage"]["input"].as_u64().unwrap() > 0);
    for key in ["status", "counts", "usage"] {
        assert_eq!(after[key], before[key], "{key}");
    }
}
