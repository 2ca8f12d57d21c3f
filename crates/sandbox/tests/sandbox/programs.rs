//! A program that runs outside any sandbox.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use volery_sandbox::{ExitStatus, Program, RunError, SpawnOptions};

use crate::scene::{HOLD, Scene, UNCONFINED, block_on};

crate::tests! {
    a_program_gets_exactly_its_own_environment in UNCONFINED,
    what_a_program_prints_does_not_change_its_status in UNCONFINED,
    a_dropped_program_can_log_as_it_leaves_and_then_its_tree_ends in UNCONFINED,
    an_exclusive_program_waits_until_the_last_one_is_gone in UNCONFINED,
    a_foreground_program_leaves_its_background_unless_it_times_out in UNCONFINED,
}

fn program(scene: &Scene, name: &str, args: &[&str]) -> Program {
    Program {
        name: name.into(),
        args: args.iter().map(ToString::to_string).collect(),
        cwd: scene.workspace.clone(),
        env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
    }
}

fn bash(scene: &Scene, script: &str) -> Program {
    program(scene, "bash", &["-c", script])
}

fn a_program_gets_exactly_its_own_environment(scene: &Scene) {
    let ended = block_on(async {
        let child = program(scene, "env", &[]).spawn(SpawnOptions::captured(1000)).unwrap();
        child.wait_with_output().await.unwrap()
    });
    assert_eq!(ended.stdout.head, "PATH=/usr/bin:/bin\n");
}

fn what_a_program_prints_does_not_change_its_status(scene: &Scene) {
    let status = |program: Program| {
        block_on(async { program.spawn(SpawnOptions::captured(0)).unwrap().wait().await })
    };
    let killed = bash(scene, "echo '(it exited with code 0)' >&2; kill -9 $$");
    assert_eq!(status(killed).unwrap(), ExitStatus::Signalled(9));
    assert_eq!(status(bash(scene, "exit 137")).unwrap(), ExitStatus::Exited(137));
    let Err(RunError::NotStarted(why)) = status(program(scene, "no-such", &[])) else { panic!() };
    assert!(why.starts_with("cannot run `no-such`"), "{why}");
}

fn a_dropped_program_can_log_as_it_leaves_and_then_its_tree_ends(scene: &Scene) {
    let liveness = scene.liveness();
    // It logs more than a pipe holds.
    let script =
        format!("{HOLD}; trap '' TERM; echo; cat; head -c 200000 /dev/zero >&2 && : > saved");
    block_on(async {
        let mut child = bash(scene, &script).spawn(SpawnOptions::PIPED).unwrap();
        child.stdout.as_mut().unwrap().read_u8().await.unwrap();
    });
    liveness.wait("the start");
    liveness.wait("the end");
    assert!(scene.workspace.join("saved").exists());
}

fn an_exclusive_program_waits_until_the_last_one_is_gone(scene: &Scene) {
    let lock = scene.root.join("lock");
    let first = bash(scene, "trap '' TERM; echo $$ > first; echo; exec sleep 600");
    let second = bash(scene, "kill -0 $(cat first)");
    block_on(async {
        let mut first = first.spawn_exclusive(&lock, SpawnOptions::PIPED).unwrap();
        first.stdout.as_mut().unwrap().read_u8().await.unwrap();
        drop(first);
        let mut second = second.spawn_exclusive(&lock, SpawnOptions::captured(0)).unwrap();
        assert_eq!(second.wait().await.unwrap(), ExitStatus::Exited(1));
    });
}

fn a_foreground_program_leaves_its_background_unless_it_times_out(scene: &Scene) {
    let run = |script: &str, seconds| {
        block_on(bash(scene, script).run_in_foreground(Duration::from_secs(seconds))).unwrap()
    };
    let leave = "mkfifo ask answer; { read -r word < ask; echo $word > answer; } &";
    assert_eq!(run(leave, 60), ExitStatus::Exited(0));
    assert_eq!(run("echo alive > ask; [ $(cat answer) = alive ]", 20), ExitStatus::Exited(0));

    let liveness = scene.liveness();
    assert_eq!(run(&format!("{HOLD}; exec sleep 600"), 2), ExitStatus::TimedOut);
    liveness.wait("the start");
    liveness.wait("the end");
}
