//! A long-lived command: its three streams, and how it is stopped.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use volery_sandbox::{ExitStatus, RunError, SandboxCommand, SpawnOptions};

use crate::scene::{ALL, CONFINED, HOLD, Kind, Scene, block_on};

crate::tests! {
    a_command_with_no_timeout_talks_on_all_three_streams in ALL,
    a_command_with_no_timeout_talks_on_all_three_streams in &[Kind::Busybox],
    a_long_lived_command_is_confined in CONFINED,
    a_stream_that_is_not_piped_is_captured in ALL,
    a_stop_sends_term_then_kills_the_tree in ALL,
    a_stop_ends_a_command_whose_output_nobody_reads in ALL,
    a_stop_that_comes_early_or_late_does_no_harm in ALL,
    a_command_that_cannot_start_ends_its_streams_and_says_why in ALL,
}

fn a_command_with_no_timeout_talks_on_all_three_streams(scene: &Scene) {
    let script = r#"for _ in 1 2; do read -r word; echo "$word!"; echo "$word?" >&2; done
        wc -c; exit 3"#;
    block_on(async {
        let mut child = scene.sandbox.spawn(scene.command(script), SpawnOptions::PIPED).unwrap();
        let (mut input, output) = child.take_stdio().unwrap();
        let mut output = BufReader::new(output).lines();
        let mut errors = BufReader::new(child.stderr.take().unwrap()).lines();
        for word in ["one", "two"] {
            input.write_all(format!("{word}\n").as_bytes()).await.unwrap();
            assert_eq!(output.next_line().await.unwrap(), Some(format!("{word}!")));
            assert_eq!(errors.next_line().await.unwrap(), Some(format!("{word}?")));
        }
        input.write_all(&[0; 300_000]).await.unwrap();
        drop(input);
        assert_eq!(output.next_line().await.unwrap().unwrap().trim(), "300000");
        assert_eq!(output.next_line().await.unwrap(), None);
        assert_eq!(errors.next_line().await.unwrap(), None);
        assert_eq!(child.wait().await.unwrap(), ExitStatus::Exited(3));
        assert_eq!(child.wait().await.unwrap(), ExitStatus::Exited(3));
    });
}

fn a_long_lived_command_is_confined(scene: &Scene) {
    let files = [scene.file("work/inside", "mine\n"), scene.file("outside", "not mine\n")];
    let command = scene.command(r#"while read -r file; do cat "$file" || echo refused; done"#);
    block_on(async {
        let mut child = scene.sandbox.spawn(command, SpawnOptions::PIPED).unwrap();
        let (mut input, output) = child.take_stdio().unwrap();
        let mut output = BufReader::new(output).lines();
        for (file, answer) in files.iter().zip(["mine", "refused"]) {
            input.write_all(format!("{}\n", file.display()).as_bytes()).await.unwrap();
            assert_eq!(output.next_line().await.unwrap().unwrap(), answer);
        }
    });
}

fn a_stream_that_is_not_piped_is_captured(scene: &Scene) {
    block_on(async {
        let (child, _input, mut output) = scene.spawn(scene.command("echo out; echo err >&2"));
        let mut printed = String::new();
        output.read_to_string(&mut printed).await.unwrap();
        let ended = child.wait_with_output().await.unwrap();
        assert_eq!((&*printed, &*ended.stdout.head, &*ended.stderr.head), ("out\n", "", "err\n"));
    });
}

fn a_stop_sends_term_then_kills_the_tree(scene: &Scene) {
    let liveness = scene.liveness();
    let script =
        format!("trap 'echo got TERM' TERM; {HOLD}; echo; while :; do sleep 600 & wait; done");
    block_on(async {
        let mut child = scene.sandbox.spawn(scene.command(&script), SpawnOptions::PIPED).unwrap();
        let (_input, mut output) = child.take_stdio().unwrap();
        output.read_u8().await.unwrap();
        child.stop();
        assert_eq!(child.wait().await.unwrap(), ExitStatus::Stopped);
        let mut printed = String::new();
        output.read_to_string(&mut printed).await.unwrap();
        assert_eq!(printed, "got TERM\n");
    });
    liveness.wait("the start");
    liveness.wait("the end");
}

fn a_stop_ends_a_command_whose_output_nobody_reads(scene: &Scene) {
    block_on(async {
        let (mut child, _input, mut output) = scene.spawn(scene.command("yes"));
        output.read_u8().await.unwrap();
        child.stop();
        assert_eq!(child.wait().await.unwrap(), ExitStatus::Stopped);
    });
}

fn a_stop_that_comes_early_or_late_does_no_harm(scene: &Scene) {
    block_on(async {
        let (mut early, _input, _output) = scene.spawn(scene.command("sleep 600"));
        early.stop();
        assert_eq!(early.wait().await.unwrap(), ExitStatus::Stopped);

        let (mut late, _input, _output) = scene.spawn(scene.command("exit 4"));
        late.wait().await.unwrap();
        let (mut next, input, mut output) = scene.spawn(scene.command("echo; cat"));
        output.read_u8().await.unwrap();
        late.stop();
        assert_eq!(late.wait().await.unwrap(), ExitStatus::Exited(4));
        drop((late, input));
        assert_eq!(next.wait().await.unwrap(), ExitStatus::Exited(0));
    });
}

fn a_command_that_cannot_start_ends_its_streams_and_says_why(scene: &Scene) {
    let command =
        SandboxCommand { cwd: scene.workspace.join("missing"), ..scene.command("echo ran") };
    block_on(async {
        let (mut child, _input, mut output) = scene.spawn(command);
        assert_eq!(output.read_to_end(&mut Vec::new()).await.unwrap(), 0);
        let Err(RunError::NotStarted(why)) = child.wait().await else { panic!() };
        assert!(why.contains("is not a folder that you can see"), "{why}");
    });
}
