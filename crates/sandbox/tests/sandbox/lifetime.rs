//! How a command ends, and that nothing of it remains.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Duration;

use volery_sandbox::{ExitStatus, SandboxCommand, SpawnOptions, Temp};

use crate::scene::{ALL, CONFINED, HOLD, Kind, MOUNTING, Scene, block_on};

crate::tests! {
    an_exit_code_and_a_signal_are_told_apart in ALL,
    pitfall_22_the_call_returns_when_its_command_exits in ALL,
    pitfall_22_a_timeout_sends_term_then_kills_the_tree in ALL,
    pitfall_23_endless_output_is_bounded_while_it_is_read in ALL,
    dropping_the_call_kills_the_tree in ALL,
    the_tree_dies_with_a_host_that_is_killed in ALL,
    commands_run_after_the_executable_is_replaced in ALL,
    the_temporary_folder_lasts in ALL,
    a_background_command_is_stopped_when_a_mount_falls_away in MOUNTING,
    a_command_cannot_kill_or_stop_its_supervisor in CONFINED,
    no_signal_to_the_supervisor_loses_a_call in CONFINED,
}

fn an_exit_code_and_a_signal_are_told_apart(scene: &Scene) {
    let exited = scene.run(scene.command("cat; echo out; echo err >&2; exit 137"));
    assert_eq!(exited.status, ExitStatus::Exited(137));
    assert_eq!((&*exited.stdout.head, &*exited.stderr.head), ("out\n", "err\n"));
    assert!(!exited.ended_background);
    assert_eq!(scene.run(scene.command("kill -9 $$")).status, ExitStatus::Signalled(9));
}

fn pitfall_22_the_call_returns_when_its_command_exits(scene: &Scene) {
    let liveness = scene.liveness();
    let finished = scene.run(scene.command(&format!("{HOLD}; sleep 600 & echo done")));
    assert_eq!((finished.status, &*finished.stdout.head), (ExitStatus::Exited(0), "done\n"));
    assert!(finished.ended_background);
    liveness.wait("the start");
    liveness.wait("the end");
}

fn pitfall_22_a_timeout_sends_term_then_kills_the_tree(scene: &Scene) {
    let liveness = scene.liveness();
    let script = format!("trap 'echo got TERM' TERM; {HOLD}; while :; do sleep 600 & wait; done");
    let finished = scene.run_within(Duration::from_secs(1), scene.command(&script));
    assert_eq!((finished.status, &*finished.stdout.head), (ExitStatus::TimedOut, "got TERM\n"));
    liveness.wait("the start");
    liveness.wait("the end");
}

fn pitfall_23_endless_output_is_bounded_while_it_is_read(scene: &Scene) {
    // One line of 300 MB, and then the peak memory of the process that read it.
    let script = "printf first; head -c 300000000 /dev/zero; printf last
        awk '/VmHWM/ { print $2 }' /proc/$PPID/status >&2";
    let finished = scene.run(scene.command(script));
    let (head, tail) = (finished.stdout.head, finished.stdout.tail.unwrap());
    assert_eq!((head.len(), tail.len()), (10_000, 10_000));
    assert!(head.starts_with("first") && tail.ends_with("last"));
    assert_eq!(finished.stdout.total_bytes, 300_000_009);
    assert!(finished.stderr.head.trim().parse::<u32>().unwrap() < 50_000, "KiB");

    let endless = scene.run_within(Duration::from_millis(200), scene.command("yes"));
    assert_eq!(endless.status, ExitStatus::TimedOut);
}

fn dropping_the_call_kills_the_tree(scene: &Scene) {
    let liveness = scene.liveness();
    let running = scene.running(scene.command(&format!("{HOLD}; sleep 600")));
    let liveness = block_on(async {
        let started = tokio::task::spawn_blocking(|| {
            liveness.wait("the start");
            liveness
        });
        tokio::select! {
            finished = running => panic!("{finished:?}"),
            liveness = started => liveness.unwrap(),
        }
    });
    liveness.wait("the end");
}

fn the_tree_dies_with_a_host_that_is_killed(scene: &Scene) {
    let liveness = scene.liveness();
    let mut host = scene.host(&std::env::current_exe().unwrap(), &format!("{HOLD}; sleep 600"));
    let mut host = host.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    liveness.wait("the start");
    host.kill().unwrap();
    host.wait().unwrap();
    liveness.wait("the end");
}

fn commands_run_after_the_executable_is_replaced(scene: &Scene) {
    let copy = scene.root.join("host");
    // By `cp`, as a file that this process wrote might still be open in a child of another test.
    let mut cp = std::process::Command::new("cp");
    assert!(cp.arg(std::env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
    let mut host = scene.host(&copy, "echo ran");
    let mut host = host.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut said) = (BufReader::new(host.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut said).unwrap();
    std::fs::rename(scene.file("next", "not a program"), copy).unwrap();
    assert!(host.wait().unwrap().success());
    stdout.read_to_string(&mut said).unwrap();
    assert_eq!(said, "ready\nran\n");
}

fn a_background_command_is_stopped_when_a_mount_falls_away(scene: &Scene) {
    let (key, config) = (scene.file("work/key", "old"), scene.file("work/.git/config", ""));
    scene.file("work/.git/HEAD", "");
    let mut command = scene.command("echo; sleep 600");
    (command.view.protected, command.view.hidden) = (vec![config.clone()], vec![key.clone()]);
    let finished = block_on(async {
        let mut child = scene.sandbox.spawn(command, SpawnOptions::PIPED.in_background()).unwrap();
        tokio::io::AsyncReadExt::read_u8(child.stdout.as_mut().unwrap()).await.unwrap();
        for path in [config, key] {
            std::fs::rename(scene.file("saved", "new"), path).unwrap();
        }
        child.wait_with_output().await.unwrap()
    });
    assert_eq!(finished.status, ExitStatus::Stopped);
    assert!(finished.undone.unwrap().contains("work/key was replaced"));
}

fn the_temporary_folder_lasts(scene: &Scene) {
    let path = scene.file("agent/tmp/first", "one ").with_file_name("");
    let mut command = scene.command("");
    command.view.temp = Some(Temp { path: path.clone(), is_tmp: false });
    let run =
        |script: &str| scene.output(SandboxCommand { script: script.into(), ..command.clone() });
    run("printf two > $TMPDIR/second");
    if scene.kind == Kind::Bubblewrap {
        assert_eq!(run("[ $$ != 2 ] && echo $TMPDIR"), "/tmp\n", "the sandbox is reused");
    }
    scene.sandbox.release();
    assert_eq!(run("cat $TMPDIR/first $TMPDIR/second"), "one two");
    assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

fn a_command_cannot_kill_or_stop_its_supervisor(scene: &Scene) {
    let script = "kill -STOP $PPID; kill -KILL $PPID; cat /proc/$PPID/fd/0 || echo shut";
    assert_eq!(scene.output(scene.command(script)), "shut\n");
    let unconfined = volery_sandbox::Sandbox::unconfined();
    let command = scene.command("rm -r ${TMPDIR%/tmp}; kill -KILL $PPID");
    assert!(block_on(unconfined.run(command, Duration::from_secs(5), 0)).is_err());
}

fn no_signal_to_the_supervisor_loses_a_call(scene: &Scene) {
    let script = "for signal in HUP INT QUIT TERM USR1 ALRM PIPE TSTP; do kill -$signal $PPID; done
        echo after; exit 3";
    let finished = scene.run(scene.command(script));
    assert_eq!((finished.status, &*finished.stdout.head), (ExitStatus::Exited(3), "after\n"));
}
