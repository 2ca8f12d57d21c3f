//! Paths under `deny` are out of a command's reach, and the rest of the folder is not.

use std::fs;
use std::os::unix::fs::symlink;

use volery_sandbox::{Denied, Guard, Guarded, RunError, Sandbox, SandboxCommand, Temp};

use crate::scene::{CONFINED, LOCAL, Scene, run_in, visible};

crate::tests! {
    what_may_not_be_read_is_hidden_at_any_depth in CONFINED,
    what_may_not_be_written_is_read_only_and_cannot_be_made in CONFINED,
    work_goes_on_beside_a_denied_file in LOCAL,
    a_file_that_appears_between_calls_is_hidden in CONFINED,
    with_no_sandbox_the_command_is_refused in LOCAL,
}

fn denying(
    scene: &Scene,
    unreadable: &[&str],
    unwritable: &[&str],
    script: &str,
) -> SandboxCommand {
    let globs = |all: &[&str]| serde_json::from_value(all.into()).unwrap();
    let (folders, temp) = (vec![scene.workspace.clone()], scene.root.join("state/tmp"));
    fs::create_dir_all(&temp).unwrap();
    let (unreadable, unwritable) = (globs(unreadable), globs(unwritable));
    let mut command = scene.command(script);
    command.view.temp = Some(Temp { path: temp, is_tmp: false });
    SandboxCommand {
        denied: Denied { workspaces: folders.clone(), unreadable, unwritable },
        guarded: Some(Guarded {
            guard: Guard::new(scene.root.join("state")),
            folders,
            secret_files: Vec::new(),
        }),
        ..command
    }
}

fn what_may_not_be_read_is_hidden_at_any_depth(scene: &Scene) {
    let files =
        ["work/.env", "work/a/b/.env", "work/keys/one", "work/x.pem", "work/real", "data/k"];
    let files = files.map(|name| scene.file(name, "private\n"));
    symlink("../real", scene.workspace.join("a/.env")).unwrap();
    let script = "grep -rs priv . ../data; cat .env a/.env keys/one ../data/k; ls keys | grep one
        mv .env b; ln .env c; cp a/b/.env d; mv a e; mv keys f; ln -s .env g; mv x.pem $TMPDIR
        cat b c d e/b/.env f/one g $TMPDIR/x.pem /proc/self/cwd/.env; echo x >> .env; rm .env a/b/.env
        echo x > new; mv -f new .env; perl -e 'truncate q(.env), 0'; chmod 777 .env; true";
    let patterns = [".env", "keys/*", "*.pem", "/mnt/data/k"];
    let mut command = denying(scene, &patterns, &[], script);
    command.view.visible.push(visible(&scene.root.join("data"), Some("/mnt/data"), false));
    for _ in 0..2 {
        assert_eq!(scene.output(command.clone()), "");
        assert!(files.iter().all(|file| fs::read_to_string(file).unwrap() == "private\n"));
    }
}

fn what_may_not_be_written_is_read_only_and_cannot_be_made(scene: &Scene) {
    let files = ["work/vendor/lib", "work/a/Cargo.lock"].map(|name| scene.file(name, "kept "));
    let script = "cat vendor/lib a/Cargo.lock; echo x | tee vendor/lib vendor/new a/Cargo.lock >&2
        rm -r vendor a; mkdir -p .ci; : > .ci/job; : > Cargo.lock; : > other";
    let finished = scene.run(denying(scene, &[], &["vendor/", "*.lock", "./.ci"], script));
    assert_eq!(finished.stdout.head, "kept kept ");
    assert!(finished.undone.unwrap().contains("work/.ci"));
    assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["kept "; 2]);
    let made = ["vendor/new", ".ci", "Cargo.lock", "other"];
    assert_eq!(made.map(|it| scene.workspace.join(it).exists()), [false, false, false, true]);
}

fn work_goes_on_beside_a_denied_file(scene: &Scene) {
    scene.file("work/.env", "private");
    scene.file("work/src/old", "old\n");
    scene.file("work/top", "top\n");
    let script = "set -e; umask 027; echo one > new; sed -i s/top/pot/ top; mkdir -p build/deep
        cp src/old build/deep; mv new renamed; ln renamed hard; ln -s hard soft; echo two >> soft
        cp /bin/echo build/say; build/say built; cp /bin/echo say; ./say too; mv build/deep src
        mv top $TMPDIR; mv $TMPDIR/top .; cat top renamed src/deep/old; stat -c %a renamed build
        for n in $(seq 40); do mkdir d$n; echo $n > d$n/f; done; cat d40/f
        (set -C; ! echo x > top) 2>/dev/null; rm -r build d[0-9]* hard soft say; ls";
    let said = scene.output(denying(scene, &[".env"], &[".env"], script));
    assert_eq!(said, "built\ntoo\npot\none\ntwo\nold\n640\n750\n40\nrenamed\nsrc\ntop\n");
}

fn a_file_that_appears_between_calls_is_hidden(scene: &Scene) {
    let command = denying(scene, &[".env"], &[".env"], "cat .env a/.env; true");
    for name in ["work/a/other", "work/.env", "work/a/.env"] {
        scene.file(name, "private");
        let finished = scene.run(command.clone());
        assert_eq!((&*finished.stdout.head, finished.undone), ("", None));
    }
}

fn with_no_sandbox_the_command_is_refused(scene: &Scene) {
    let run = || run_in(&Sandbox::unconfined(), denying(scene, &[".env"], &[], "cat .env"));
    assert!(run().is_ok());
    scene.file("work/.env", "private");
    let Err(RunError::NotStarted(why)) = run() else { panic!("it ran") };
    assert!(why.contains("work/.env") && why.contains("under `ask`"), "{why}");
}
