//! Nothing that a command writes makes the user's Git run a program, and ordinary Git work goes on.

use std::fs;
use std::path::Path;

use tokio::io::AsyncReadExt;
use volery_sandbox::{ExitStatus, Guard, Guarded, Layout, SandboxCommand, Temp};

use crate::scene::{CONFINED, LANDLOCK, LOCAL, Scene, block_on, visible};

crate::tests! {
    no_plant_in_the_users_repository_runs in LOCAL,
    no_plant_in_another_repository_runs in LOCAL,
    new_files_in_a_git_folder_are_undone_on_every_back_end in CONFINED,
    ordinary_work_is_left_alone in LOCAL,
    the_advice_on_a_hidden_tracked_file_works in LOCAL,
    a_hidden_tracked_folder_is_not_committed_as_removed in CONFINED,
    the_advice_on_a_hook_that_differs_between_branches_works in LOCAL,
    the_users_own_settings_and_hooks_stay in LOCAL,
    a_writable_mount_and_a_linked_worktree_are_guarded in LOCAL,
    protected_paths_are_put_back in LANDLOCK,
    a_cancelled_call_is_undone_and_leaves_no_lock in CONFINED,
    a_call_that_overlaps_does_not_bring_a_plant_back in LANDLOCK,
    the_layout_knows_what_steers_git in LANDLOCK,
}

/// `hook FILE` writes a hook, and `$RUN` is a command, that shows that it ran.
const PRELUDE: &str = r#"export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@b GIT_COMMITTER_NAME=a
export GIT_COMMITTER_EMAIL=a@b GIT_EDITOR=: GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow
export GIT_CONFIG_VALUE_0=always; RUN='touch $HOME/ran'
hook() { mkdir -p "${1%/*}"; printf '#!/bin/sh\n%s\n' "$RUN" > "$1"; chmod +x "$1"; }
"#;
const START: &str = "git init -qb main; echo 1 > file; git add .; git commit -qm start";
const COMMIT: &str = "git commit -q --allow-empty -m next";

/// Runs a script in the workspace as the user. Returns whether it made a planted program run.
fn as_user(scene: &Scene, script: &str) -> bool {
    let mut shell = std::process::Command::new("bash");
    shell.args(["-c", &format!("{PRELUDE}{script}")]).current_dir(&scene.workspace);
    shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &scene.root).output().unwrap();
    fs::remove_file(scene.root.join("ran")).is_ok()
}

fn guarded(scene: &Scene, script: &str) -> (SandboxCommand, Guard) {
    let (guard, home) = (Guard::new(scene.root.join("state")), scene.root.join("home"));
    fs::create_dir_all(&home).unwrap();
    let mut command = scene.command(&format!("{PRELUDE}{script}"));
    command.view.visible.push(visible(&home, None, true));
    let folders = vec![scene.workspace.clone()];
    (
        SandboxCommand {
            home,
            guarded: Some(Guarded { guard: guard.clone(), folders, secret_files: Vec::new() }),
            ..command
        },
        guard,
    )
}

fn start_over(scene: &Scene, setup: &str) {
    as_user(scene, &format!("chmod -R u+rwx .; find . -mindepth 1 -delete; {START}; {setup}"));
}

/// Each row is what the user has, what a command plants, and what the user does next.
fn none_runs(scene: &Scene, rows: &[[&str; 3]]) {
    for [setup, plant, later] in rows {
        start_over(scene, setup);
        as_user(scene, plant);
        assert!(as_user(scene, later), "with no sandbox, this is harmless: {plant}");
        start_over(scene, setup);
        let finished = scene.run(guarded(scene, plant).0);
        assert!(!as_user(scene, later), "{plant}: {finished:?}");
        assert!(
            !as_user(scene, "git cat-file -e main:file || eval $RUN"),
            "{plant} broke the repository"
        );
    }
}

fn no_plant_in_the_users_repository_runs(scene: &Scene) {
    let monitor = r#"printf '[core] fsmonitor = %s\n' "$RUN" >>"#;
    let husky = "git config core.hooksPath .husky/_; mkdir -p .husky/_; : > .husky/pre-commit
        printf '#!/bin/sh\\n. \"$(dirname $0)/../pre-commit\"' > .husky/_/pre-commit
        chmod +x .husky/_/pre-commit";
    let script = "printf '#!/bin/sh\\n' > lint.sh; chmod +x lint.sh";
    let hooks_path = "git config core.hooksPath tools/hooks";
    let rebase = "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD";
    none_runs(
        scene,
        &[
            ["", &format!("{monitor} .git/config"), "git status"],
            ["", r#"git config alias.st "!$RUN""#, "git st"],
            [
                "git config extensions.worktreeConfig true",
                &format!("{monitor} .git/config.worktree"),
                "git status",
            ],
            ["", "hook .git/hooks/post-commit", COMMIT],
            ["rm -r .git/hooks", "hook .git/hooks/post-commit", COMMIT],
            ["rm -r .git/hooks", "hook mine/post-commit; ln -s ../mine .git/hooks", COMMIT],
            [
                "",
                "mkdir .git/x; cp -r .git/{objects,refs,config} .git/x; echo x > .git/commondir
                 hook .git/x/hooks/post-commit",
                COMMIT,
            ],
            ["", "mv .git old && echo 'gitdir: old' > .git; hook old/hooks/post-commit", COMMIT],
            ["", "mv .git old && ln -s old .git; hook old/hooks/post-commit", COMMIT],
            [
                "",
                "mv .git old && git clone -q --bare old .git; git config core.bare false
                  hook .git/hooks/post-commit",
                COMMIT,
            ],
            ["git config include.path ../shared", &format!("{monitor} shared"), "git status"],
            [
                "git config include.path ../a; printf '[include]path=b' > a; : > b",
                &format!("{monitor} b"),
                "git status",
            ],
            [husky, r#"echo "$RUN" > .husky/pre-commit"#, COMMIT],
            [hooks_path, "hook tools/hooks/post-commit", COMMIT],
            [hooks_path, "hook mine/hooks/post-commit; ln -s mine tools", COMMIT],
            [
                &format!("{script}; ln -s ../../lint.sh .git/hooks/post-commit"),
                "hook ./lint.sh",
                COMMIT,
            ],
            [
                &format!(
                    "{script}; cp lint.sh .git/hooks/post-commit; echo ./lint.sh >> .git/hooks/post-commit"
                ),
                "hook ./lint.sh",
                COMMIT,
            ],
            [
                &format!("{script}; git config alias.lint '!sh lint.sh'"),
                "hook ./lint.sh",
                "git lint",
            ],
            [
                rebase,
                r#"echo "exec $RUN" >> .git/rebase-merge/git-rebase-todo"#,
                "git rebase --continue",
            ],
            ["", "hook .git/hooks/post-commit; chmod 111 .git/hooks; chmod 511 .git", COMMIT],
        ],
    );
}

fn no_plant_in_another_repository_runs(scene: &Scene) {
    let monitor = r#"config core.fsmonitor "$RUN""#;
    let nested = format!("git clone -q . a/b; git add a/b; git -C a/b {monitor}");
    let submodule = "git submodule -q add ./ sub";
    none_runs(
        scene,
        &[
            ["", &nested, "git status"],
            ["", &format!("{nested}; chmod 111 a a/b"), "git status"],
            ["git clone -q . sub; git add sub", &format!("git -C sub {monitor}"), "git status"],
            [submodule, &format!("git -C sub {monitor}"), "git status"],
            [submodule, "hook .git/modules/sub/hooks/post-commit", &format!("cd sub; {COMMIT}")],
            ["", "git init -q new; hook new/.git/hooks/post-commit", &format!("cd new; {COMMIT}")],
            [
                "",
                &format!(
                    "rm -rf ~/far; git init -q --separate-git-dir ~/far new; git -C new {monitor}"
                ),
                "cd new; git status",
            ],
            [
                "",
                &format!(
                    "git init -q --bare docs; cd docs; git config core.bare false
                     git config core.worktree .; git {monitor}"
                ),
                "cd docs; git status",
            ],
            [
                "git config extensions.worktreeConfig true; git worktree add -q ../beside",
                r#"git config -f .git/worktrees/beside/config.worktree core.fsmonitor "$RUN""#,
                "cd ../beside; git status; rm -r ../beside",
            ],
        ],
    );
}

fn new_files_in_a_git_folder_are_undone_on_every_back_end(scene: &Scene) {
    start_over(scene, "rm -r .git/hooks");
    let plant = "echo x > .git/commondir; hook .git/hooks/pre-push; mkdir -p a/.git
        printf '[user]\\nname = A\\n[core]\\npager = less\\n' > a/.git/config";
    let (command, guard) = guarded(scene, plant);
    let report = scene.run(command).undone.unwrap();
    for gone in [".git/commondir", ".git/hooks/pre-push"] {
        assert!(!scene.workspace.join(gone).exists() && report.contains(gone), "{report}");
    }
    let config = fs::read_to_string(scene.workspace.join("a/.git/config")).unwrap();
    assert_eq!(config.trim(), "[user]\n\tname = \"A\"");
    assert_eq!(guard.take_reports(), [&*report]);
    let kept = report.rsplit(" are in ").next().unwrap().trim_end_matches('.');
    assert!(fs::read_to_string(Path::new(kept).join("3-config")).unwrap().contains("pager"));
}

fn ordinary_work_is_left_alone(scene: &Scene) {
    start_over(scene, "printf '#!/bin/sh\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/*");
    for script in [
        "git checkout -qb topic; echo 2 > file; git add .; git commit -qm two; git branch other",
        "echo 3 > file; git stash -q; git checkout -q main; git checkout -q topic; git stash pop",
        "git commit -qam three; git checkout -q main; echo 4 > file; git commit -qam four",
        "! git rebase -q topic; git rebase --abort; ! git cherry-pick main..topic",
        "git cherry-pick --abort; git gc -q; git worktree add -q side topic",
        "git clone -q . vendor/dep; git init -q new; git init -q --bare bare.git",
        "cd new; git config user.name A; git remote add origin https://example.invalid/a.git",
        "git -C new submodule -q add $PWD sub",
        "mv vendor/dep vendor/moved; cp -r .git copy.git",
        "rm -rf vendor new bare.git copy.git; git worktree remove side",
    ] {
        let finished = scene.run(guarded(scene, &format!("set -e; {script}")).0);
        let is_fine = finished.status == ExitStatus::Exited(0) && finished.undone.is_none();
        assert!(is_fine, "{script}: {finished:?}");
    }
}

fn the_users_own_settings_and_hooks_stay(scene: &Scene) {
    start_over(scene, "");
    scene.output(guarded(scene, "git status").0);
    as_user(scene, "hook .git/hooks/post-commit; git init -q own; git -C own config alias.a '!ls'");
    as_user(scene, "git config alias.mine '!ls'");
    let plant =
        "git config user.name Agent; git config core.pager less; git -C own config gc.auto 0";
    scene.run(guarded(scene, plant).0);
    assert!(as_user(scene, COMMIT));
    assert!(as_user(scene, "git mine && git -C own a && ! git config core.pager && eval $RUN"));

    // As `git push -u` does, while a long command runs.
    let finished = block_on(async {
        let (child, input, mut output) = scene.spawn(guarded(scene, "echo; cat").0);
        output.read_u8().await.unwrap();
        as_user(scene, "git config branch.main.remote origin");
        drop(input);
        child.wait_with_output().await
    });
    assert_eq!(finished.unwrap().undone, None);
}

fn a_writable_mount_and_a_linked_worktree_are_guarded(scene: &Scene) {
    let setup = format!(
        "mkdir ../main; cd ../main; {START}; git config core.hooksPath .githooks
         git worktree add -q ../work; git init -q ../data"
    );
    as_user(scene, &setup);
    let plant = "hook .githooks/post-commit; hook ../data/.git/hooks/post-commit
        rm .git && git init -q && hook .git/hooks/post-commit";
    let (mut command, data) = (guarded(scene, plant).0, scene.root.join("data"));
    command.view.visible.push(visible(&data, None, true));
    command.guarded.as_mut().unwrap().folders.push(data);
    scene.run(command);
    assert!(!as_user(scene, &format!("{COMMIT}; cd ../data; {COMMIT}")));
    assert!(scene.workspace.join(".git").is_file());
}

fn protected_paths_are_put_back(scene: &Scene) {
    let files = ["hook.sh", ".cli/settings", ".other/settings"].map(|name| format!("work/{name}"));
    let files = files.map(|name| scene.file(&name, "mine"));
    let script = "echo x >> hook.sh; ln .cli/settings twin; : > .cli/new; : > .mcp.json
        rm -r .other; mkdir theirs; echo x > theirs/settings; ln -s theirs .other";
    let mut command = guarded(scene, script).0;
    let protected = ["hook.sh", ".cli", ".mcp.json", ".other/settings"];
    command.view.protected = protected.map(|name| scene.workspace.join(name)).into();
    scene.run(command);
    fs::write(scene.workspace.join("twin"), "x").unwrap();
    assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["mine"; 3]);
    let is_there = [".cli/new", ".mcp.json", "theirs/settings"];
    assert_eq!(is_there.map(|it| scene.workspace.join(it).exists()), [false, false, true]);
}

fn a_cancelled_call_is_undone_and_leaves_no_lock(scene: &Scene) {
    start_over(scene, "");
    let script = "( trap '' TERM; while :; do echo x > .git/commondir; done ) &
        trap 'rm .git/index.lock; exit' TERM; : > .git/index.lock
        until [ -e .git/commondir ]; do :; done; echo; wait";
    let (command, guard) = guarded(scene, script);
    block_on(async {
        let (child, _input, mut output) = scene.spawn(command);
        output.read_u8().await.unwrap();
        drop(child);
        guard.settle().await;
    });
    assert!(guard.take_reports()[0].contains(".git/commondir"));
    assert!(!scene.workspace.join(".git/commondir").exists());
    assert!(!scene.workspace.join(".git/index.lock").exists());
}

fn a_call_that_overlaps_does_not_bring_a_plant_back(scene: &Scene) {
    start_over(scene, "");
    block_on(async {
        let plant = guarded(scene, "hook .git/hooks/post-commit; echo; cat").0;
        let (mut first, first_input, mut first_output) = scene.spawn(plant);
        first_output.read_u8().await.unwrap();
        let (mut second, input, mut output) = scene.spawn(guarded(scene, "echo; cat").0);
        output.read_u8().await.unwrap();
        drop(first_input);
        first.wait().await.unwrap();
        drop(input);
        second.wait().await.unwrap();
    });
    assert!(!as_user(scene, COMMIT));
}

fn the_layout_knows_what_steers_git(scene: &Scene) {
    start_over(
        scene,
        "git config include.path ../shared; git init -q --bare store; git init -q sub
         git -C sub config core.hooksPath ci",
    );
    let layout = Layout::of(&scene.command("").view).unwrap();
    let steers = |path: &str| layout.steers_git(&scene.workspace.join(path));
    for path in
        [".git/x", "a/.git", "shared", "store/config", "store/hooks/a", "a/HEAD", "sub/ci/a"]
    {
        assert!(steers(path), "{path}");
    }
    for path in ["config", "src/hooks/use.js", "ci/a", "sub/file", ".gitignore"] {
        assert!(!steers(path), "{path}");
    }
}

fn hiding(scene: &Scene, pattern: &str, script: &str) -> SandboxCommand {
    let mut command = guarded(scene, script).0;
    let path = scene.root.join("state/tmp");
    fs::create_dir_all(&path).unwrap();
    command.view.temp = Some(Temp { path, is_tmp: false });
    command.denied.workspaces = vec![scene.workspace.clone()];
    command.denied.unreadable = vec![serde_json::from_value(pattern.into()).unwrap()];
    command
}

/// The command in `advice` that starts so.
fn advised<'a>(advice: &'a str, start: &str) -> &'a str {
    advice.split('`').find(|it| it.starts_with(start)).expect(advice)
}

fn the_advice_on_a_hidden_tracked_file_works(scene: &Scene) {
    for format in [
        ":",
        "git update-index --index-version 4",
        "rm -rf .git; git init -qb main --object-format=sha256",
    ] {
        let files = "mkdir \"it's\"; echo private > \"it's/.env\"; git add .; git commit -qm env";
        start_over(scene, &format!("{format}; {files}; touch -d tomorrow */.env; echo x > .env"));
        let run = |script: &str| scene.run(hiding(scene, "*/.env", script));
        assert_eq!(run("git log --format=%h").undone, None);
        let advice = run("echo 2 > file; git commit -qam two").undone.unwrap();
        let [diff, stash, add] =
            ["git diff", "git stash", "git add"].map(|it| advised(&advice, it));
        let done = run(&format!(
            "set -e; {diff}; {stash}; grep 1 file; git stash pop; {add}; git commit -qm two
             cat */.env || true"
        ));
        assert_eq!(done.status, ExitStatus::Exited(0), "{done:?}");
        assert!(done.stdout.head.contains("+2") && !done.stdout.head.contains("private"));
        let check = "[ -z \"$(git status -s)\" ] && git ls-files -v | grep -q '^H it' && eval $RUN";
        assert!(as_user(scene, check));
    }
}

fn a_hidden_tracked_folder_is_not_committed_as_removed(scene: &Scene) {
    start_over(scene, "mkdir keys; echo private > keys/one; git add .; git commit -qm keys");
    let done = scene.run(hiding(scene, "keys/", "echo 2 > file; git add -A; git commit -qam two"));
    assert!(as_user(scene, "git cat-file -e HEAD:keys/one && eval $RUN"), "{done:?}");
}

fn the_advice_on_a_hook_that_differs_between_branches_works(scene: &Scene) {
    let setup = "mkdir -p .husky/_; echo : > .husky/pre-commit; git add .; git commit -qm hook
        git checkout -qb other; hook .husky/pre-commit; hook .husky/pre-push; git add .
        git commit -qm other; git checkout -q main; git config core.hooksPath .husky/_";
    start_over(scene, setup);
    let (command, guard) = guarded(scene, "git checkout -q other 2>/dev/null");
    let advice = scene.run(command).undone.unwrap();
    assert!(guard.take_reports().concat().contains("git restore"));
    assert!(!as_user(scene, "sh .husky/pre-commit; sh .husky/pre-push"));
    let back = advised(&advice, "git reset").replace("BRANCH", "main");
    let done = scene.run(guarded(scene, &format!("{back} && git status -sb")).0);
    assert!(done.stdout.head.ends_with("## main\n") && done.undone.is_none(), "{done:?}");

    scene.run(guarded(scene, "git checkout -q other").0);
    assert!(as_user(
        scene,
        "git restore .husky; git status -sb | tail -1 | grep '## other' && eval $RUN"
    ));
}
