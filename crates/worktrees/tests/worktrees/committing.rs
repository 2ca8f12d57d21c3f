use volery_worktrees::Repo;

use crate::scene::{Scene, merge, sh};

crate::tests![
    every_kind_of_change_is_listed_and_can_be_applied,
    the_agents_own_commits_are_kept,
    stale_locks_and_a_broken_index_do_not_matter,
    nothing_that_an_agent_wrote_is_run,
    a_nested_repository_is_committed_as_files,
    work_in_a_submodule_counts_as_unmerged,
];

async fn every_kind_of_change_is_listed_and_can_be_applied(scene: Scene) {
    let script = r#"mv a renamed; rm b; mkdir b; echo in >b/c; rm -r src; ln -s b src; echo x >x.log
        printf '\0\377' >./-rf; echo 1 >'ü "*'; echo 2 >'two
lines'; printf 'caf\351\r\n' >':!x'"#;
    let tree = scene.worked("t", script).await;
    let status = sh(&tree.path, "git status -s");
    let patch = scene.repo.diff(&tree).await.unwrap();
    assert_eq!(sh(&tree.path, "git status -s"), status);

    let commit = async || scene.repo.commit(&tree, "-m $(x)").await.unwrap();
    let (changes, at_once) = tokio::join!(commit(), commit());
    assert_eq!(changes, at_once);
    let names = ["-rf", ":!x", "a", "b", "b/c", "renamed", "src", "src/lib", "two\nlines", "ü \"*"];
    assert_eq!(changes.files, names);
    assert_eq!(sh(&tree.path, "git status -s; git log --format=%s"), "-m $(x)\nfirst");
    assert_eq!(scene.repo.commit(&tree, "again").await.unwrap(), changes);
    std::fs::write(scene.root.path().join("patch"), patch).unwrap();
    scene.sh("git apply --cached ../patch; git diff --cached --exit-code volery/t");
}

async fn the_agents_own_commits_are_kept(scene: Scene) {
    let moves = ["switch -qc side", "switch -q --detach", "switch -q --detach main"];
    for (number, leave) in moves.into_iter().enumerate() {
        let script = format!(
            "echo 1 >a; git commit -qam one; git {leave}; echo 2 >b; git commit -qam two; touch c"
        );
        let tree = scene.worked(&format!("t{number}"), &script).await;
        let changes = scene.repo.commit(&tree, "rest").await.unwrap();
        assert!(changes.files.ends_with(&["b".into(), "c".into()]));
        assert_eq!(sh(&tree.path, "git log --format=%s | sort | xargs"), "first one rest two");
        assert_eq!(sh(&tree.path, "git status -sb"), format!("## {}", tree.branch));
    }
}

async fn stale_locks_and_a_broken_index_do_not_matter(scene: Scene) {
    let tree = scene.worked("t", "echo 1 >a").await;
    scene.sh("cd .git; touch refs/heads/volery/t.lock; cd worktrees/t
              touch index.lock HEAD.lock; echo junk >index");
    assert_eq!(scene.repo.commit(&tree, "work").await.unwrap().files, ["a"]);
    sh(&tree.path, "echo 2 >a; git commit -qam more");
}

async fn nothing_that_an_agent_wrote_is_run(scene: Scene) {
    let mark = scene.root.path().join("ran");
    scene.sh("echo 'tr a-z A-Z' >clean.sh; git add -A; git commit -qm filter
         git config filter.up.clean 'sh clean.sh'; git config core.hooksPath hooks
         git config core.fsmonitor hooks/post-merge; git config commit.gpgSign true
         git config diff.external hooks/post-merge; git config extensions.worktreeConfig true");
    let repo = Repo::open(&scene.top).await.unwrap();
    let tree = repo.create(scene.plan("t")).await.unwrap();
    let script = format!(
        r#"git init -q sub; (cd sub; echo '* filter=own' >.gitattributes; git add -A; git commit -qm s)
        printf '[submodule "sub"]\npath = sub\nignore = none\n' >.gitmodules
        git add -A; git commit --no-gpg-sign -qm sub
        git -C sub config filter.own.clean 'touch {0}'; touch -d tomorrow sub/.gitattributes
        git config --worktree filter.own.clean 'touch {0}'
        rm .git; git init -q; git config filter.own.clean 'touch {0}'
        printf 'a filter=up\nb filter=own\n' >.gitattributes; echo quiet >a; echo 2 >b
        mkdir hooks; printf '#!/bin/sh\ntouch {0}\n' >clean.sh; chmod +x clean.sh
        for hook in pre-commit post-merge post-index-change reference-transaction
        do cp clean.sh hooks/$hook; done"#,
        mark.display()
    );
    sh(&tree.path, &script);
    assert!(repo.has_unmerged_work(&tree).await.unwrap());
    assert!(String::from_utf8(repo.diff(&tree).await.unwrap()).unwrap().contains("+QUIET"));
    repo.commit(&tree, "work").await.unwrap();
    assert!(!mark.exists());
    // Once merged, the filter's script is the user's own.
    sh(&tree.path, "echo 'tr a-z A-Z' >clean.sh");
    merge(&repo, &tree, "work").await.unwrap();
    repo.remove(&tree).await.unwrap();
    assert!(!mark.exists());
}

async fn a_nested_repository_is_committed_as_files(scene: Scene) {
    let script = "git init -q added; (cd added; touch f; git add f; git commit -qm f)
        git add -A; git commit -qm pointer
        git init -q new; git init -q new/deep; git init -q void; touch new/g new/deep/h new/x.log";
    let tree = scene.worked("t", script).await;
    let files = scene.repo.commit(&tree, "work").await.unwrap().files;
    assert_eq!(files, ["added/f", "new/deep/h", "new/g"]);
    merge(&scene.repo, &tree, "work").await.unwrap();
    assert!(scene.repo.has_unmerged_work(&tree).await.unwrap(), "its history is only there");
}

async fn work_in_a_submodule_counts_as_unmerged(scene: Scene) {
    scene.sh("git clone -q . ../dep; git -c protocol.file.allow=always submodule -q add ../dep
              git commit -qm dep");
    let mut plan = scene.plan("t");
    plan.setup = vec!["git -c protocol.file.allow=always submodule update --init".into()];
    let tree = scene.repo.create(plan).await.unwrap();
    assert!(scene.repo.commit(&tree, "work").await.unwrap().files.is_empty());
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());
    sh(&tree.path, "echo more >>dep/a");
    assert!(scene.repo.has_unmerged_work(&tree).await.unwrap());
}
