use volery_worktrees::Error;

use crate::scene::{Scene, merge};

crate::tests![
    unrelated_uncommitted_work_stays,
    a_conflict_changes_nothing,
    no_file_of_the_users_is_overwritten,
    a_checkout_on_no_branch_is_refused,
];

async fn unrelated_uncommitted_work_stays(scene: Scene) {
    let tree = scene
        .worked(
            "t",
            "echo theirs >a; mkdir build; touch build/x; git add -f build; git commit -qm x",
        )
        .await;
    scene.sh("touch c; git add c; git commit -qm c; git config branch.main.mergeOptions --squash
         git config merge.ff false; touch -d tomorrow a
         echo staged >b; git add b; echo edited >src/lib; mkdir build; touch new build/mine");
    assert!(scene.repo.has_unmerged_work(&tree).await.unwrap());
    let merged = merge(&scene.repo, &tree, "Merge t").await.unwrap();
    assert_eq!(merged, Some(scene.sh("git rev-parse main")));
    let after = scene.sh("cat a; git log -1 --format=%s; git status -s");
    assert_eq!(after, "theirs\nMerge t\nM  b\n M src/lib\n?? new");
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());
    assert_eq!(merge(&scene.repo, &tree, "Merge t").await.unwrap(), None);
}

async fn a_conflict_changes_nothing(scene: Scene) {
    let tree = scene.worked("t", "echo theirs >a; rm b; touch c").await;
    scene.sh("echo ours | tee a >b; git commit -qam ours; echo edited >src/lib");
    let before = scene.fingerprint();
    let error = merge(&scene.repo, &tree, "Merge t").await.unwrap_err();
    assert!(matches!(&error, Error::Conflict { files } if files == &["a", "b"]), "{error}");
    assert_eq!(scene.fingerprint(), before);
}

async fn no_file_of_the_users_is_overwritten(scene: Scene) {
    let script = "echo 1 >a; rm -r b src; mkdir build d; touch new x.log build/x d/e src
        git add -Af; git commit -qm all";
    let tree = scene.worked("t", script).await;
    scene.sh("mkdir build; echo mine | tee a b new x.log build/x d src/y.log; git add b");
    let before = scene.fingerprint();
    let Err(Error::Overlap { files }) = merge(&scene.repo, &tree, "Merge t").await else {
        panic!()
    };
    assert_eq!(files, ["a", "b", "build/x", "d/e", "new", "src/y.log", "x.log"]);
    assert_eq!(scene.fingerprint(), before);
}

async fn a_checkout_on_no_branch_is_refused(scene: Scene) {
    let tree = scene.worked("t", "touch c").await;
    scene.sh("git switch -q --detach");
    assert!(matches!(merge(&scene.repo, &tree, "Merge t").await, Err(Error::NotOnBranch)));
}
