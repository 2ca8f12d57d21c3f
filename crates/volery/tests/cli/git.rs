//! An agent's own Git, through the real binary.

use std::fs;

use serde_json::json;
use volery_testkit::coders::Cli;

use crate::guarded_paths::have_sandbox;
use crate::harness::*;
use crate::task_branches::git;

fn in_each_sandbox(workspace: &str, test: impl Fn(&Project)) {
    for name in ["bubblewrap", "landlock"] {
        if volery_testkit::program("git").is_some() && have_sandbox(name) {
            let agent = format!(
                "agents: {{ solo: {{ workspace: {workspace}, tools: [shell.exec, file.read] }} }}"
            );
            let project = Project::new(&format!("{agent}\nbackend: {{ sandbox: {name} }}"));
            project.write("birds.txt", "crow\n");
            project.commit_all();
            git(&project, &["branch", "-M", "main"]);
            test(&project);
        }
    }
}

/// One activation with one command. Returns what the model is told.
fn run(project: &Project, script: &str) -> String {
    let run = project.spawn(&["run", "--yes", "-m", "Go."]);
    project.server.next().calls([shell(script)]);
    let result = project.server.next();
    let told = result.last().to_owned();
    result.say("Done.");
    run.exits(0);
    told
}

#[test]
fn commands_get_the_users_identity_and_habits_but_no_credentials() {
    for workspace in ["project", "worktree"] {
        in_each_sandbox(workspace, |project| {
            let config = "[user]\nname = Wren\nemail = home@example.org
                [includeIf \"gitdir:**/root/\"]\npath = work.inc
                [alias]\nlast = log -1 --format='%an <%ae> %s'
                [core]\nexcludesFile = ~/ignored\neditor = sleep 600
                [commit]\ngpgSign = true\n[init]\ndefaultBranch = trunk
                [credential]\nhelper = !echo dummy-pass\n[http]\nextraHeader = X-Pass: dummy-pass
                [url \"https://ann:dummy-pass@example.org/\"]\ninsteadOf = https://example.org/\n";
            project.write("../home/.gitconfig", config);
            project.write("../home/work.inc", "[user]\nemail = work@example.org\n");
            project.write("../home/ignored", "*.swp\n");
            project.write("../home/.config/git/attributes", "*.txt bird\n");
            git(project, &["config", "core.editor", "sleep 600"]);
            git(project, &["config", "tag.gpgSign", "true"]);
            let script = "touch a a.swp; git add -A; git commit -qm Mine; git commit -q --amend
                git tag -m One v1; git last --name-only; git check-attr bird birds.txt
                git config init.defaultBranch; git config --list | grep -c dummy-pass";
            let expected = "Wren <work@example.org> Mine\n\na\nbirds.txt: bird: set\ntrunk\n0\n";
            assert_eq!(run(project, script), format!("{expected}[exit code 1]"));
        });
    }
}

#[test]
fn a_task_with_a_half_done_rebase_goes_back_and_its_stash_is_not_cleaned_up() {
    let report = || ("report_task_event", json!({"type": "completed", "message": "Done."}));
    in_each_sandbox("worktree", |project| {
        let id = project
            .column(&["task", "submit", "Go.", "--agent", "builtin", "--worktree"], "task_id")
            .remove(0);
        let (id, first) = (id.as_str().unwrap(), project.server.next());
        project.write("birds.txt", "jay\n");
        git(project, &["commit", "-qam", "Jay"]);
        first.calls([shell(
            "echo owl > birds.txt; git stash -q; echo wren > birds.txt; git commit -qam Wren
             git rebase main",
        )]);
        project.server.next().calls([report()]);
        let sent_back = project.server.next();
        has(sent_back.last(), "a rebase is half done");
        sent_back.calls([shell("echo wren >birds.txt; git add -A; git rebase --continue")]);
        project.server.next().calls([report()]);
        project.exits(0, &["task", "wait", id]);

        git(project, &["merge", "--ff-only", &format!("volery/{id}")]);
        assert_eq!(git(project, &["log", "-2", "--format=%s"]), "Wren\nJay\n");
        has(&project.exits(0, &["task", "cleanup"]).stdout, "a stash that no merge takes");
        has(&project.exits(1, &["remove", "--yes"]).stderr, "a stash");
        project.exits(0, &["task", "delete", id, "--force"]);
        assert_eq!(fs::read_dir(project.state("worktrees")).unwrap().count(), 0);
    });
}

#[test]
fn a_worktree_as_release_0_2_made_it_gains_git() {
    in_each_sandbox("worktree", |project| {
        let (folder, base) = (project.state("worktrees/solo"), git(project, &["rev-parse", "@"]));
        project.exits(0, &["init", "volery.yaml"]);
        git(project, &["worktree", "add", "-qb", "volery/team/solo", folder.to_str().unwrap()]);
        fs::write(project.state("worktrees/.solo.made"), format!("{}\0local\0", base.trim()))
            .unwrap();
        fs::write(folder.join("local"), "from the setup\n").unwrap();
        fs::write(folder.join("birds.txt"), "wren\n").unwrap();
        git(project, &["-C", folder.to_str().unwrap(), "commit", "-qam", "Work of solo"]);
        fs::write(folder.join("draft.txt"), "rook\n").unwrap();

        let told = run(project, "git status -s; git add -A; git commit -qm Mine");
        assert_eq!(told, "?? draft.txt\n[exit code 0]");
        let log = git(project, &["log", "--format=%s", "--name-only", "main..volery/team/solo"]);
        assert_eq!(log, "Mine\n\ndraft.txt\nWork of solo\n\nbirds.txt\n");
    });
}

#[test]
fn a_backup_and_a_fork_have_the_commits_of_an_agent_that_was_killed() {
    in_each_sandbox("worktree", |project| {
        let run = project.spawn(&["run"]);
        project
            .server
            .next()
            .calls([shell("echo wren > birds.txt; git commit -qam Mine; : > new")]);
        let _unanswered = project.server.next();
        run.kill();
        let file = project.scratch.path().join("backup.tar.gz");
        project.exits(0, &["backup", file.to_str().unwrap()]);
        project.exits(0, &["restore", file.to_str().unwrap(), "--project", "copy"]);
        project.exits(0, &["fork", "-p", "team", "twin"]);
        for branch in ["volery/copy/solo", "volery/twin/solo"] {
            assert_eq!(
                git(project, &["log", "-1", "--format=%s", &format!("{branch}^")]),
                "Mine\n"
            );
            git(project, &["cat-file", "-e", &format!("{branch}:new")]);
        }
    });
}

#[test]
fn a_workspace_below_the_top_of_a_worktree_cannot_be_led_elsewhere() {
    in_each_sandbox("worktree", |project| {
        for name in ["volery.yaml", "base.yaml"] {
            project.write(&format!("apps/web/{name}"), &project.file(name).unwrap());
        }
        project.commit_all();
        project.write("../private/web/diary", "only mine\n");
        let mut run = project.command(&["run"]);
        let _run = Process::spawn(run.current_dir(project.root().join("apps/web")));
        let private = project.scratch.path().join("private");
        project.server.next().calls([shell(&format!(
            "git rm -q ../../birds.txt && cd ../.. && mv apps old && ln -s {} apps",
            private.display()
        ))]);
        let moved = project.server.next();
        assert_eq!(moved.last(), "[exit code 0]");
        moved.calls([("file_read", json!({"path": "diary"})), shell("cat diary")]);
        let told = project.server.next().new_messages().join("\n");
        assert_eq!(told.matches("a symlink that agents can change").count(), 2, "{told}");
    });
}

#[test]
fn a_coding_cli_commits_and_rebases_in_its_worktree() {
    for (cli, name) in
        [Cli::Claude, Cli::Codex].into_iter().flat_map(|it| [(it, "bubblewrap"), (it, "landlock")])
    {
        let yaml = format!("backend: {{ sandbox: {name} }}");
        let Some(project) = Project::with_clis(&yaml).filter(|_| have_sandbox(name)) else {
            continue;
        };
        project.write("../home/.gitconfig", "[user]\nname = Wren\nemail = wren@example.org\n");
        project.commit_all();
        git(&project, &["branch", "-M", "main"]);
        let task = project.hand_over("Ring the birds.", &["--agent", cli.kind(), "--worktree"]);
        let first = project.server.next_about(cli, "Ring the birds.");
        git(&project, &["commit", "-q", "--allow-empty", "-m", "Later"]);
        first.shell(
            "echo wren > birds.txt && git add -A && git commit -m Ringed && git commit --amend",
        );
        project.server.next_of(cli).shell(
            "until git log main | grep -q Later; do :; done; git rebase main && git branch -f main",
        );
        project.server.next_of(cli).complete("Ringed.", &project.server);
        project.outcome(0, &task);
        let log = |branch: &str| git(&project, &["log", "--format=%s by %an", branch]);
        assert_eq!(log("main"), "Later by Ann\nStart by Test\n");
        assert_eq!(log(&format!("volery/{task}")), format!("Ringed by Wren\n{}", log("main")));
    }
}
