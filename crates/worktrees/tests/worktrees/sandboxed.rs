//! An agent's own Git in a worktree, under each local sandbox.

use std::sync::Arc;

use volery_sandbox::{Guard, SpawnOptions};
use volery_worktrees::{CreateOptions, Error, Repo, Tree};

use crate::scene::{Scene, merge, sh};

crate::tests![
    all_of_git_works_and_the_commits_reach_the_branch,
    a_push_to_its_own_repository_prints_no_error,
    nothing_reaches_the_users_repository,
    no_plant_runs_for_volery_or_the_user,
    planted_links_and_forged_objects_are_not_taken,
    the_users_refs_and_commits_stay_fresh,
    rewritten_history_replaces_the_old,
    work_on_another_branch_is_kept_and_a_visit_is_no_work,
    a_half_done_rebase_can_be_finished_later,
    a_merge_is_completed_only_without_markers,
    a_rebase_never_undoes_the_users_change_to_a_hook,
    a_stash_or_side_branch_is_named_and_can_be_recovered,
    the_setups_files_and_ignored_secrets_reach_no_commit,
    shallow_partial_and_sha256_repositories_work,
    the_users_gc_breaks_nothing,
    a_submodule_can_be_checked_out,
    large_files_come_along_if_they_are_what_they_claim,
    git_stays_private_while_calls_overlap_and_after_a_kill,
    a_commit_that_was_cut_short_is_not_repeated,
];

fn subjects(scene: &Scene, tree: &Tree) -> String {
    scene.sh(&format!("git log --topo-order --format=%s {} | xargs", tree.branch))
}

/// All of the user's `.git`.
const SUMS: &str = "find .git -type f -exec cksum {} + | sort";

async fn all_of_git_works_and_the_commits_reach_the_branch(scene: Scene) {
    scene.sh("git config user.name Wren; git config user.email wren@example.org");
    let tree = scene.repo.create(scene.plan("t")).await.unwrap();
    scene.sh("echo later >b; git commit -qam later");
    let script = "echo 1 >one; git add -A; git commit -qm one; git commit -q --amend
        echo 2 >lib; git stash -q; git rebase -q main; git stash pop -q; git commit -qam two
        git switch -qc side; echo 3 >three; git add three; git commit -qm three
        git switch -q -; git merge -q --no-ff side -m joined; git rebase -qi HEAD
        git init -q $TMPDIR/other; git -C $TMPDIR/other commit -q --allow-empty -m other
        echo 4 >four; git status -sb";
    let shell = scene.shell_below(&tree, &tree.path.join("src"));
    assert_eq!(shell.sh(script).await, "## volery/t\n?? four");

    let patch = String::from_utf8(scene.repo.diff(&tree).await.unwrap()).unwrap();
    assert!(patch.contains("+4") && !patch.contains("+later"), "{patch}");
    let changes = scene.repo.commit(&tree, "rest").await.unwrap();
    assert_eq!(changes.files, ["src/four", "src/lib", "src/one", "src/three"]);
    assert_eq!(scene.repo.commit(&tree, "again").await.unwrap(), changes);
    assert_eq!(subjects(&scene, &tree), "rest joined three two one later first");
    assert_eq!(scene.sh("git log -1 --format=%an volery/t^; git fsck 2>&1 --no-dangling"), "Wren");
    let status = "git status -sb; git log -1 --format=%s";
    assert_eq!([shell.sh(status).await, sh(&tree.path, status)], ["## volery/t\nrest"; 2]);

    scene.sh("git merge -q volery/t");
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());
    assert!(scene.repo.side_work(&tree).await.unwrap().is_empty());
    scene.repo.remove(&tree).await.unwrap();
    assert_eq!(scene.sh("ls -A ../state/trees"), "");
}

async fn a_push_to_its_own_repository_prints_no_error(scene: Scene) {
    let tree = scene.repo.create(scene.plan("t")).await.unwrap();
    let script =
        "git -c user.name=Wren -c user.email=wren@example.org commit -q --allow-empty -m one
        git push -q . HEAD:refs/heads/side 2>&1; git log -1 --format=%s side";
    assert_eq!(scene.shell(&tree).sh(script).await, "one");
}

async fn nothing_reaches_the_users_repository(scene: Scene) {
    scene.sh("git remote add origin https://ann:dummy-pass@example.org/a.git");
    let tree = scene.confined("t", "git commit -q --allow-empty -m mine").await;
    let (before, users) = (scene.sh(SUMS), scene.top.join(".git"));
    let script = format!(
        "U='{}'; git branch -f main HEAD; git tag v1; git remote -v; git log -1 --format=%s main
        git push \"$U\" HEAD:main; git --git-dir \"$U\" branch -f other; cat \"$U/config\"
        for file in HEAD refs/heads/main objects/info/alternates worktrees/t/HEAD hooks/post-merge
        do echo x >\"$U/$file\"; done; rm -rf \"$U\"/objects/*; git gc -q --prune=now",
        users.display()
    );
    let said = scene.shell(&tree).attempt(&script).await.stdout.head;
    assert!(said.contains("https://example.org/a.git") && said.contains("mine"), "{said}");
    assert!(!said.contains("dummy-pass"), "{said}");
    assert_eq!(scene.sh(SUMS), before);
    scene.repo.commit(&tree, "rest").await.unwrap();
    let refs = scene.sh("git for-each-ref --format='%(refname:short) %(subject)'");
    assert_eq!(refs, "main first\nvolery/t mine");
}

async fn no_plant_runs_for_volery_or_the_user(scene: Scene) {
    let mark = scene.root.path().join("ran");
    let tree = scene.confined("t", "echo 1 >a; git commit -qam one").await;
    let script = format!(
        r#"G=$(git rev-parse --git-dir); RUN='touch {}'; echo 2 >b
        for key in core.fsmonitor core.pager filter.x.clean diff.external uploadpack.packObjectsHook
        do git config $key "$RUN"; done; echo '* filter=x' | tee .gitattributes >$G/info/attributes
        for hook in post-commit post-index-change reference-transaction
        do printf '#!/bin/sh\n%s\n' "$RUN" >$G/hooks/$hook; chmod +x $G/hooks/$hook; done
        mkdir sub; echo "gitdir: $G" >sub/.git; echo "gitdir: $G/." >.git"#,
        mark.display()
    );
    scene.shell(&tree).attempt(&script).await;
    scene.repo.diff(&tree).await.unwrap();
    scene.repo.commit(&tree, "rest").await.unwrap();
    sh(&tree.path, "git status; git -C sub status; git diff; git commit -q --allow-empty -m user");
    merge(&scene.repo, &tree, "merge").await.unwrap();
    assert!(!mark.exists());
    assert_eq!(scene.sh("git log --format=%s | xargs"), "user rest one first");
}

async fn planted_links_and_forged_objects_are_not_taken(scene: Scene) {
    let secret = scene.sh("git init -q ../private; cd ../private; echo key >key; git add key
        git commit -qm key; git rev-parse HEAD");
    let private = scene.root.path().join("private/.git").display().to_string();
    let plants = [
        format!("echo {private}/objects >>objects/info/alternates; echo {secret} >HEAD"),
        format!("rm -r objects; ln -s {private}/objects .; echo {secret} >HEAD"),
        format!("ln -s {private}/objects/{secret:.2} objects; echo {secret} >HEAD"),
        format!(
            "rm -r refs info; ln -s {private}/refs {private}/info .; ln -sf {private}/HEAD index"
        ),
        "rm HEAD packed-refs; mkfifo HEAD packed-refs".into(),
        // One commit under the name of another.
        "at() { echo objects/${1:0:2}/${1:2}; }; new() { git commit-tree -p @ -m $1 @^{tree}; }
         one=$(new one); cp -f $(at $(new two)) $(at $one); echo $one >HEAD"
            .into(),
        // A tree that would write a hook when it is checked out.
        "bad=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse @:src) | git mktree)
         git commit-tree -p @ -m bad $bad >new; mv new HEAD"
            .into(),
    ];
    let sums = || sh(&scene.root.path().join("private"), SUMS);
    let before = sums();
    for (number, plant) in plants.iter().enumerate() {
        let tree = scene.repo.create(scene.plan(&format!("t{number}"))).await.unwrap();
        let script =
            format!("echo 1 >a; cd $(git rev-parse --git-dir) && {{ {plant}; }}; echo done");
        assert_eq!(scene.shell(&tree).attempt(&script).await.stdout.head, "done\n");
        scene.shell(&tree).attempt("true").await;
        assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files, ["a"], "{plant}");
        assert_eq!(subjects(&scene, &tree), "rest first", "{plant}");
    }
    scene.sh(&format!("git fsck --strict; if git cat-file -e {secret}; then exit 1; fi"));
    assert_eq!(sums(), before);
}

async fn the_users_refs_and_commits_stay_fresh(scene: Scene) {
    scene.sh("git branch gone; git branch moved; git update-ref refs/remotes/origin/main @
        git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main");
    let script = "git commit -q --allow-empty -m mine; git branch -f moved @; git pack-refs --all";
    let tree = scene.confined("t", script).await;
    scene.repo.commit(&tree, "rest").await.unwrap();
    scene.sh("git commit -q --allow-empty -m later; git branch -D gone; git branch -f moved
        git tag v1; git update-ref refs/remotes/origin/main @");
    sh(&tree.path, "echo user >a; git commit -qam user");
    let refs = "git status -s; git for-each-ref --format='%(refname:lstrip=2)=%(subject)' | xargs";
    assert_eq!(
        scene.shell(&tree).sh(refs).await,
        "main=later moved=mine volery/t=user origin/HEAD=later origin/main=later v1=later"
    );

    let shell = scene.shell(&tree);
    shell.sh("true").await;
    scene.committed("peer", "touch peer").await;
    assert_eq!(shell.sh("git log -1 --format=%s volery/peer").await, "peer");

    // If both commit, neither loses.
    scene.shell(&tree).sh("echo agent >b; git commit -qam agent").await;
    sh(&tree.path, "touch c; git add c; git commit -qm both");
    assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files, ["a", "b", "c"]);
    let all = scene.sh("git log --format=%s volery/t | sort | xargs");
    assert_eq!(all, "agent both first mine rest user");
}

async fn rewritten_history_replaces_the_old(scene: Scene) {
    let tree = scene.confined("t", "echo 1 >a").await;
    for (script, expected) in [
        ("true", "rest first"),
        (
            "git commit -q --amend -m better; git commit -q --allow-empty -m more",
            "more better first",
        ),
        ("git reset -q --hard main; echo 2 >b; git commit -qam anew", "anew first"),
        ("git branch -m renamed; git commit -q --amend -m renamed", "renamed first"),
    ] {
        scene.shell(&tree).sh(script).await;
        scene.repo.commit(&tree, "rest").await.unwrap();
        assert_eq!(subjects(&scene, &tree), expected);
    }
    // The user's own commit stays, whatever the agent does to it.
    let tree = scene.confined("u", "echo 1 >a; git commit -qa --amend -m taken").await;
    assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files, ["a"]);
    scene.sh("git merge -q --ff-only volery/u");
}

async fn work_on_another_branch_is_kept_and_a_visit_is_no_work(scene: Scene) {
    for (number, (leave, files, expected)) in [
        ("git switch -qc side; echo 2 >b; git commit -qam two", "a b", "two one first"),
        (
            "git switch -q --detach; echo 2 >b; git commit -qam two; touch c",
            "a b c",
            "rest two one first",
        ),
        ("git switch -q main", "a", "one first"),
        ("git switch -q --detach @^", "a", "one first"),
    ]
    .into_iter()
    .enumerate()
    {
        let script = format!("echo 1 >a; git commit -qam one; {leave}");
        let tree = scene.confined(&format!("t{number}"), &script).await;
        for _ in 0..2 {
            assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files.join(" "), files);
            assert_eq!(subjects(&scene, &tree), expected, "{leave}");
        }
    }
}

async fn conflicting(scene: &Scene, name: &str, verb: &str) -> Tree {
    let tree = scene
        .confined(name, "echo mine >a; git commit -qam one; touch c; git add c; git commit -qm two")
        .await;
    scene.sh(&format!("echo {name} >a; git commit -qam theirs"));
    scene.shell(&tree).sh(&format!("if git {verb} main; then exit 1; fi")).await;
    for _ in 0..2 {
        let error = scene.repo.commit(&tree, "rest").await.unwrap_err();
        assert!(
            matches!(error, Error::Unfinished { operation, .. } if operation == verb),
            "{error}"
        );
        assert!(subjects(scene, &tree).starts_with("two one "));
    }
    tree
}

async fn a_half_done_rebase_can_be_finished_later(scene: Scene) {
    let tree = conflicting(&scene, "t", "rebase").await;
    assert!(matches!(merge(&scene.repo, &tree, "merge").await, Err(Error::Unfinished { .. })));
    scene.shell(&tree).sh("echo both >a; git add a; git rebase --continue").await;
    assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files, ["a", "c"]);
    assert_eq!(subjects(&scene, &tree), "two one theirs first");

    // Or the user settles it.
    let tree = conflicting(&scene, "u", "rebase").await;
    sh(&tree.path, "git checkout -q .; git commit -q --allow-empty -m settled");
    scene.repo.commit(&tree, "rest").await.unwrap();
    assert_eq!(subjects(&scene, &tree), "settled two one theirs first");
    assert_eq!(scene.shell(&tree).sh("git status -sb").await, "## volery/u");
}

async fn a_merge_is_completed_only_without_markers(scene: Scene) {
    let tree = conflicting(&scene, "t", "merge").await;
    scene.shell(&tree).sh("echo both >a").await;
    scene.repo.commit(&tree, "rest").await.unwrap();
    assert_eq!(scene.sh("git merge -q --ff-only volery/t; cat a"), "both");
    scene.shell(&tree).sh("git diff --exit-code @; git merge -q main").await;
}

async fn a_rebase_never_undoes_the_users_change_to_a_hook(scene: Scene) {
    scene.sh("mkdir .husky; echo : old >.husky/pre-push; git add -A; git commit -qm hook
        git config core.hooksPath .husky");
    let tree = scene.confined("t", "touch c; git add c; git commit -qm one").await;
    scene.sh("echo : new >.husky/pre-push; git commit -qam newer");
    let advice = scene.shell(&tree).attempt("git rebase main").await.undone.unwrap();
    if scene.sandbox.isolation().has_mounts() {
        assert!(advice.contains("could not replace ':/.husky/pre-push'"), "{advice}");
        scene.shell(&tree).sh("git restore c").await;
    }
    assert_eq!(scene.repo.commit(&tree, "rest").await.unwrap().files, ["c"]);
    merge(&scene.repo, &tree, "merge").await.unwrap();
    assert_eq!(scene.sh("cat .husky/pre-push c"), ": new");
    assert!(!scene.repo.has_unmerged_work(&tree).await.unwrap());
}

async fn a_stash_or_side_branch_is_named_and_can_be_recovered(scene: Scene) {
    let script = "echo old >a; git stash -q; echo new >a; git stash -q; git branch same
        git switch -qc idea; echo idea >b; git commit -qam idea; git switch -q -";
    let tree = scene.confined("t", script).await;
    assert!(scene.repo.commit(&tree, "rest").await.unwrap().files.is_empty());
    let found = scene.repo.side_work(&tree).await.unwrap();
    assert!(found[2].to_string().starts_with("the branch \"idea\" that no merge takes"));
    let shown = found
        .iter()
        .map(|it| scene.sh(&format!("git show {0}:a {0}:b | xargs", it.commit.as_ref().unwrap())));
    assert_eq!(shown.collect::<Vec<_>>(), ["old b", "new b", "a idea"]);
    assert_eq!(scene.sh("git stash list"), "");
}

async fn the_setups_files_and_ignored_secrets_reach_no_commit(scene: Scene) {
    scene.sh("echo .env >>.git/info/exclude");
    let scene = Arc::new(scene);
    for (name, add) in [("all", "-A"), ("made", "-f a 'my key'"), ("secret", "-f a .env")] {
        let mut plan =
            CreateOptions { setup: vec!["echo key >'my key'".into()], ..scene.plan(name) };
        let (path, branch) = (plan.path.clone(), plan.branch.clone());
        let shell = Arc::new(scene.shell(&Tree { path, branch, base: String::new() }));
        plan.confined_setup = Some(Arc::new(move || {
            let shell = shell.clone();
            Box::pin(async move {
                shell.sh("git describe --always >version; echo x >b; git add b").await;
                Ok(())
            })
        }));
        let tree = scene.repo.create(plan).await.unwrap();
        let script =
            format!("git status -s; echo 1 | tee a >.env; git add {add}; git commit -qm Mine");
        assert_eq!(scene.shell(&tree).sh(&script).await, "");
        scene.repo.commit(&tree, "rest").await.unwrap();
        let log = scene.sh(&format!("git log --format=%B --name-only main..{}", tree.branch));
        assert!(log.ends_with("Mine\n\n\na"), "{log}");
        assert_eq!(log.contains("which is never committed"), name != "all", "{log}");
        assert_eq!(scene.shell(&tree).sh("git status -s").await, "");
    }
}

async fn shallow_partial_and_sha256_repositories_work(mut scene: Scene) {
    scene.sh("git config uploadpack.allowFilter true; echo 2 >a; git commit -qam second
        git clone -q --depth 1 \"file://$PWD\" ../shallow
        git clone -q --filter=blob:none \"file://$PWD\" ../partial
        git init -q --object-format=sha256 ../sha256; cd ../sha256; echo a >a; git add a; git commit -qm a");
    for name in ["shallow", "partial", "sha256"] {
        scene.top = scene.root.path().join(name);
        scene.repo = Repo::open(&scene.top).await.unwrap();
        let tree =
            scene.confined(name, "echo 3 >a; git commit -qam mine; git log; git status").await;
        merge(&scene.repo, &tree, "merge").await.unwrap();
        assert_eq!(scene.sh("git fsck --no-dangling; git log -1 --format=%s"), "mine", "{name}");
    }
}

async fn the_users_gc_breaks_nothing(scene: Scene) {
    scene.sh("git switch -qc brief; touch brief; git add brief; git commit -qm brief; git switch -q main");
    let kept = scene.confined("kept", "echo 1 >a; git commit -qam one").await;
    let undercut =
        scene.confined("undercut", "git merge -q brief; echo 1 >a; git commit -qam one").await;
    scene.sh("git branch -qD brief; git reflog expire --expire=now --all; git gc -q --prune=now");
    scene.shell(&kept).sh("git log --all; git gc -q; echo 2 >a; git commit -qam two").await;
    scene.repo.commit(&kept, "rest").await.unwrap();
    assert_eq!(subjects(&scene, &kept), "two one first");
    assert_eq!(scene.repo.commit(&undercut, "rest").await.unwrap().files, ["a", "brief"]);
    scene.sh("git fsck --no-dangling");
}

async fn a_submodule_can_be_checked_out(scene: Scene) {
    scene.sh("git bundle create -q dep.bundle HEAD main; git clone -q . ../dep
        git -c protocol.file.allow=always submodule -q add ../dep; git config --remove-section submodule.dep
        git add -A; git commit -qm dep");
    let script = "git config submodule.dep.url $PWD/dep.bundle
        git -c protocol.file.allow=always submodule -q update --init; git status -s; cat dep/a";
    let tree = scene.repo.create(scene.plan("t")).await.unwrap();
    assert_eq!(scene.shell(&tree).sh(script).await, "a");
    let mark = scene.root.path().join("ran");
    let plant = format!("git -C dep config core.fsmonitor 'touch {}'", mark.display());
    scene.shell(&tree).attempt(&plant).await;
    assert_eq!(sh(&tree.path, "git status -s; git -C dep log --format=%s"), "first");
    assert!(!mark.exists());

    let setup = vec!["git -c protocol.file.allow=always submodule update --init".into()];
    scene.sh("git config submodule.dep.url \"$PWD/../dep\"");
    let tree = scene.repo.create(CreateOptions { setup, ..scene.plan("u") }).await.unwrap();
    assert_eq!(scene.shell(&tree).sh("echo 1 >dep/a; git status -s").await, " m dep");
}

async fn large_files_come_along_if_they_are_what_they_claim(scene: Scene) {
    let script = "git commit -q --allow-empty -m one; cd $(git rev-parse --git-dir)
        keep() { id=$(echo $1 | sha256sum | cut -c-64); at=lfs/objects/${id:0:2}/${id:2:2}
                 mkdir -p $at; echo $2 >$at/$id; }; keep true true; keep claimed forged";
    let tree = scene.confined("t", script).await;
    scene.repo.commit(&tree, "rest").await.unwrap();
    assert_eq!(scene.sh("find .git/lfs -type f -exec cat {} +"), "true");
}

async fn git_stays_private_while_calls_overlap_and_after_a_kill(scene: Scene) {
    let tree = scene.confined("t", "mkfifo $HOME/begun $HOME/go").await;
    let (shell, pointer) = (scene.shell(&tree), sh(&tree.path, "cat .git"));
    let long = shell
        .command("echo >$HOME/begun; read <$HOME/go; git commit -q --allow-empty -m long")
        .await;
    let long = shell.sandbox.spawn(long, SpawnOptions::captured(1000)).unwrap();
    let short = async {
        shell.sh("read <$HOME/begun; git commit -q --allow-empty -m short").await;
        // What a host that is killed now would leave behind.
        scene.sh("mkdir ../killed; cp -R ../state/guard ../killed; cp ../state/trees/t/.git ../killed/pointer");
        shell.sh("echo >$HOME/go").await;
    };
    let (long, ()) = tokio::join!(long.wait_with_output(), short);
    assert!(
        long.as_ref().is_ok_and(|it| it.status.is_success() && it.undone.is_none()),
        "{long:?}"
    );
    assert_eq!(sh(&tree.path, "cat .git"), pointer);

    scene.sh("cp ../killed/pointer ../state/trees/t/.git; cp -R ../killed/guard ../state");
    let guard = Guard::new(scene.root.path().join("state"));
    guard.recover();
    assert_eq!((sh(&tree.path, "cat .git"), guard.take_reports()), (pointer.clone(), Vec::new()));
    // A backup has no record of the call.
    scene.sh("cp ../killed/pointer ../state/trees/t/.git");
    scene.repo.adopt(&tree, "rest").await.unwrap();
    assert_eq!(sh(&tree.path, "git status -sb"), "## volery/t");
    assert_eq!(sh(&tree.path, "cat .git"), pointer);
    assert_eq!(subjects(&scene, &tree), "long short first");
}

async fn a_commit_that_was_cut_short_is_not_repeated(scene: Scene) {
    let tree = scene.confined("t", "echo 1 >a; git commit -qam one; echo 2 >b").await;
    scene.sh("cp -a ../state/trees/.t.git ../before");
    let changes = scene.repo.commit(&tree, "rest").await.unwrap();
    for older in ["handover.json", "."] {
        scene.sh(&format!("cp -af ../before/{older} ../state/trees/.t.git/"));
        assert_eq!(scene.repo.commit(&tree, "again").await.unwrap(), changes);
    }

    // Nor are its commits lost with the folder.
    scene.shell(&tree).sh("git commit -q --allow-empty -m two").await;
    scene.sh("rm -r ../state/trees/t");
    assert_eq!(scene.repo.create(scene.plan("t")).await.unwrap(), tree);
    assert_eq!(subjects(&scene, &tree), "two rest one first");
}
