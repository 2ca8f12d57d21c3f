//! Git in the user's own checkout, wherever that lies in a repository.

use std::path::Path;

use volery_sandbox::Isolation;

use crate::scene::{Scene, sh};

crate::tests![
    git_works_in_a_linked_worktree_a_submodule_and_a_subfolder,
    a_subfolder_shows_only_tracked_files_outside_it,
    a_planted_pointer_opens_no_other_repository,
    the_repositorys_credentials_are_left_out_where_mounts_can,
];

const WORK: &str = "git status -s; echo new >new; git add -A; git diff --cached --name-only
    git commit -qm mine 2>&1; git tag x; git tag -d x 2>&1 >/dev/null; git log -1 --format=%s";

async fn git_works_in_a_linked_worktree_a_submodule_and_a_subfolder(scene: Scene) {
    scene.sh("git clone -q . ../dep; git -c protocol.file.allow=always submodule -q add ../dep
        git commit -qm dep; git worktree add -q ../side; git config commit.gpgSign true");
    let mark = scene.root.path().join("ran");
    let plant = format!(
        r#"RUN='touch {}'; G=$(git rev-parse --git-common-dir); git config core.fsmonitor "$RUN"
        printf '#!/bin/sh\n%s\n' "$RUN" >"$G/hooks/post-commit"; chmod +x "$G/hooks/post-commit"
        echo changed >'{}/a'"#,
        mark.display(),
        scene.top.display()
    );
    for (folder, added) in
        [("../side", "new"), ("../side/src", "src/new"), ("src", "src/new"), ("dep", "new")]
    {
        let folder = scene.top.join(folder).canonicalize().unwrap();
        let shell = scene.shell_in_checkout(&folder);
        assert_eq!(shell.sh(WORK).await, format!("{added}\nmine"), "{folder:?}");
        shell.attempt(&plant).await;
        let log = "git status -s; git commit -q --no-gpg-sign --allow-empty -m user; git log -2 --format=%s";
        assert_eq!(sh(&folder, log), "user\nmine");
        assert!(!mark.exists(), "{folder:?}");
    }
    assert_eq!(scene.sh("cat a"), "a");
}

async fn a_subfolder_shows_only_tracked_files_outside_it(scene: Scene) {
    scene.sh("git clone -q . ../dep; git -c protocol.file.allow=always submodule -q add ../dep
        echo .env >>.gitignore; git commit -qam dep; mkdir build drafts; ln -s a link.log
        echo TOKEN=dummy-Zk8q2LmP | tee .env notes build/out drafts/one dep/x.log");
    let look = "cat ../.env ../notes ../build/out ../drafts/one ../dep/x.log 2>&- || cat ../a";
    let shell = scene.shell_in_checkout(&scene.top.join("src"));
    assert_eq!(shell.sh(&format!("{look}; {WORK}")).await, "a\nsrc/new\nmine");
    shell.sh("git update-index --add --cacheinfo 100644,$(git rev-parse @:a),.env").await;
    assert_eq!(scene.shell_in_checkout(&scene.top.join("src")).sh(look).await, "a");

    // A folder that the repository ignores is no part of it.
    let said = scene.shell_in_checkout(&scene.top.join("build")).attempt("cat ../a; git log").await;
    assert_eq!(said.stdout.head, "");
}

async fn a_planted_pointer_opens_no_other_repository(scene: Scene) {
    scene.sh("git worktree add -q ../side; mkdir ../plain");
    let folder = scene.root.path().join("plain");
    for git_dir in [".git", ".git/worktrees/side"].map(|name| scene.top.join(Path::new(name))) {
        std::fs::write(folder.join(".git"), format!("gitdir: {}\n", git_dir.display())).unwrap();
        assert_eq!(scene.shell_in_checkout(&folder).attempt("git log").await.stdout.head, "");
    }
}

async fn the_repositorys_credentials_are_left_out_where_mounts_can(scene: Scene) {
    scene.sh("git remote add origin https://ann:dummy-pass@example.org/a.git
        git config http.extraHeader 'X-Pass: dummy-pass'");
    let before = scene.sh("cat .git/config");
    let shell = scene.shell_in_checkout(&scene.top);
    let said = shell.sh(&format!("git remote -v; cat .git/config; {WORK}")).await;
    assert!(said.contains("example.org/a.git") && said.ends_with("mine"), "{said}");
    assert_eq!(said.contains("dummy-pass"), scene.sandbox.isolation() == Isolation::Landlock);
    assert_eq!(scene.sh("cat .git/config"), before);
}
