use std::path::Path;

use futures_util::future::join_all;
use volery_worktrees::{CreateOptions, Error, Repo};

use crate::scene::{Scene, merge, plan, sh};

crate::tests![
    a_worktree_is_made_once_and_removed_alone,
    two_hosts_make_sixteen_each_at_once,
    setup_runs_the_users_code_before_the_move,
    a_failure_leaves_nothing_behind,
    a_half_made_worktree_is_made_again,
    a_branch_with_work_is_never_reset,
    errors_say_what_to_do,
    a_snapshot_holds_uncommitted_work,
    a_sparse_linked_checkout_gives_whole_worktrees,
];

pub const SECOND_HOST: &str = "VOLERY_TEST_SECOND_HOST";

async fn a_worktree_is_made_once_and_removed_alone(scene: Scene) {
    scene.sh("git worktree add -q ../unplugged; rm -r ../unplugged");
    let tree = scene.worked("t", "echo new >new").await;
    assert_eq!(tree.base, scene.sh("git rev-parse HEAD"));
    scene.sh("git commit -q --allow-empty -m later");
    assert_eq!(scene.repo.create(scene.plan("t")).await.unwrap(), tree);
    assert_eq!(sh(&tree.path, "git status -sb"), "## volery/t\n?? new");

    for _ in 0..2 {
        scene.repo.remove(&tree).await.unwrap();
    }
    assert_eq!(
        scene.sh("ls -A ../state/trees .git/refs/heads/volery/t 2>&- || :"),
        "../state/trees:"
    );
    assert_eq!(scene.sh("ls .git/worktrees; git branch --list 'volery/*'"), "unplugged");
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());
    assert!(matches!(scene.repo.diff(&tree).await, Err(Error::Missing(_))));
}

async fn sixteen(root: &Path, prefix: &str) {
    let repo = &Repo::open(&root.join("my project")).await.unwrap();
    let work = (0..16).map(|number| async move {
        let tree = repo.create(plan(root, &format!("{prefix}{number}"))).await.unwrap();
        std::fs::write(tree.path.join("new"), &tree.branch).unwrap();
        assert_eq!(repo.commit(&tree, "work").await.unwrap().files, ["new"]);
        if number % 2 == 0 {
            repo.remove(&tree).await.unwrap();
        }
    });
    join_all(work).await;
}

pub async fn second_host(root: &Path) {
    sixteen(root, "second").await;
}

async fn two_hosts_make_sixteen_each_at_once(scene: Scene) {
    let mut second = tokio::process::Command::new(std::env::current_exe().unwrap());
    second.env(SECOND_HOST, scene.root.path()).env("HOME", scene.root.path());
    // As in a Git hook.
    let mut second =
        second.env("GIT_DIR", "/missing").env("GIT_INDEX_FILE", "/missing").spawn().unwrap();
    sixteen(scene.root.path(), "first").await;
    assert!(second.wait().await.unwrap().success());
    assert_eq!(scene.sh("git branch --list 'volery/*'").lines().count(), 16);
    assert_eq!(scene.sh("git log -1 --format=%an volery/second1"), "Volery");
}

async fn setup_runs_the_users_code_before_the_move(scene: Scene) {
    let from = vec![scene.committed("x", "echo x >a").await, scene.committed("y", "rm b").await];
    let mut plan = CreateOptions { from, ..scene.plan("t") };
    plan.env.insert("WORD".into(), "given".into());
    plan.setup = vec![
        "cat - a >seen; echo $WORD$HOME >>seen".into(),
        "ln -s /tmp .venv; mkdir deps; echo 1 >deps/one; echo key >key.log; echo x >src/lib".into(),
    ];
    let tree = scene.repo.create(plan).await.unwrap();
    assert_eq!(sh(&tree.path, "cat seen a src/lib; test ! -e b"), "a\ngiven\nx\nlib");
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());

    sh(&tree.path, "git add -A; git commit -qm all; echo 2 >deps/two; rm .gitignore");
    assert_eq!(scene.repo.commit(&tree, "work").await.unwrap().files, [".gitignore"]);
}

async fn a_failure_leaves_nothing_behind(scene: Scene) {
    let from =
        vec![scene.committed("x", "echo x >a").await, scene.committed("y", "echo y >a").await];
    let traces = || scene.sh("ls -A ../state/trees .git/worktrees; git branch");
    let before = traces();
    let error = scene.repo.create(CreateOptions { from, ..scene.plan("t") }).await.unwrap_err();
    assert!(matches!(&error, Error::Conflict { files } if files == &["a"]), "{error}");

    let setup = vec!["seq 100000; echo no network >&2; exit 3".into()];
    let error = scene
        .repo
        .create(CreateOptions { setup, ..scene.plan("t") })
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("`seq 100000;") && error.contains("code 3"), "{error}");
    assert!(error.ends_with("100000\nno network") && error.len() < 5000, "{error}");
    assert_eq!(traces(), before);
}

async fn a_half_made_worktree_is_made_again(scene: Scene) {
    scene.sh("mkfifo ../begun");
    let setup = vec!["touch half; exec 3>../../../begun; exec sleep 600".into()];
    let begun = scene.root.path().join("begun");
    let mut pipe = tokio::select! {
        made = scene.repo.create(CreateOptions { setup, ..scene.plan("t") }) => panic!("{made:?}"),
        pipe = tokio::task::spawn_blocking(|| std::fs::File::open(begun)) => pipe.unwrap().unwrap(),
    };
    // The pipe closes when the dropped setup has died.
    std::io::copy(&mut pipe, &mut std::io::sink()).unwrap();
    scene.sh("cd .git/worktrees/t; touch index.lock locked; : >commondir");
    let tree = scene.repo.create(scene.plan("t")).await.unwrap();
    assert_eq!(sh(&tree.path, "git status -sb"), "## volery/t");
}

async fn a_branch_with_work_is_never_reset(scene: Scene) {
    let tree = scene.worked("t", "echo work >a; git commit -qam work").await;
    scene.sh("git commit -q --allow-empty -m later");
    for loss in ["rm -r ../state/trees/t", "rm -r ../state"] {
        scene.sh(loss);
        assert!(scene.repo.diff(&tree).await.unwrap().ends_with(b"-a\n+work\n"));
        assert!(scene.repo.has_unmerged_work(&tree).await.unwrap());
        assert_eq!(scene.repo.create(scene.plan("t")).await.unwrap(), tree);
        assert_eq!(sh(&tree.path, "cat a; git status -sb"), "work\n## volery/t");
    }
}

async fn errors_say_what_to_do(scene: Scene) {
    assert!(matches!(Repo::open(scene.root.path()).await, Err(Error::NotARepo { .. })));
    scene.sh("git init -q ../empty; mkdir -p ../state/trees/full; touch ../state/trees/full/mine");
    let empty = Repo::open(&scene.root.path().join("empty")).await.unwrap();
    assert!(matches!(empty.create(scene.plan("t")).await, Err(Error::NoCommit)));
    let create = |plan| scene.repo.create(plan);
    assert!(matches!(create(scene.plan("full")).await, Err(Error::Occupied(_))));
    assert!(matches!(create(scene.plan("a..b")).await, Err(Error::BadBranch(_))));
    let unknown = CreateOptions { from: vec!["--all".into()], ..scene.plan("t") };
    assert!(matches!(create(unknown).await, Err(Error::Missing(_))));
    let taken = CreateOptions { branch: "main".into(), ..scene.plan("t") };
    assert!(matches!(create(taken).await, Err(Error::BranchInUse(_))));
}

async fn a_snapshot_holds_uncommitted_work(scene: Scene) {
    assert_eq!(scene.repo.snapshot().await.unwrap(), scene.sh("git rev-parse HEAD"));
    let worker = scene.committed("w", "echo w >w").await;
    scene.sh("echo staged >a; git add a; rm b; echo new >new; echo x >x.log");
    let before = scene.fingerprint();
    let from = vec![scene.repo.snapshot().await.unwrap(), worker];
    let tree = scene.repo.create(CreateOptions { from, ..scene.plan("t") }).await.unwrap();
    assert_eq!(sh(&tree.path, "echo *; cat a"), "a new src w\nstaged");
    assert_eq!(scene.fingerprint(), before);
}

async fn a_sparse_linked_checkout_gives_whole_worktrees(scene: Scene) {
    scene
        .sh("git worktree add -q ../side; cd ../side; git sparse-checkout set none; test ! -e src");
    let repo = Repo::open(&scene.root.path().join("side")).await.unwrap();
    assert_eq!(repo.git_dir(), scene.repo.git_dir());
    assert_eq!(repo.snapshot().await.unwrap(), scene.sh("git rev-parse side"));
    let tree = repo.create(scene.plan("t")).await.unwrap();
    assert_eq!(sh(&tree.path, "echo more >>src/lib; git status -s"), " M src/lib");
    merge(&repo, &tree, "work").await.unwrap();
    assert_eq!(scene.sh("git show side:src/lib main:src/lib"), "lib\nmore\nlib");
}
