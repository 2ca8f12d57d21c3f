//! What is true only of containers: how long one lasts, what bounds it, and how little it needs.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use volery_sandbox::{Command, Ending, Pipes, RunError, Sandbox, choose};
use volery_spec::{Docker, Network};
use volery_testkit::{Image, docker};

use crate::scene::{DOCKER, Kind, Scene, block_on, in_docker, visible};

const BUSYBOX: &[Kind] = &[Kind::Busybox];

crate::tests! {
    one_container_serves_until_a_timeout_or_a_release in DOCKER,
    any_text_reaches_the_shell_whole in &[Kind::Docker, Kind::Busybox],
    an_image_needs_nothing_but_a_shell in BUSYBOX,
    a_path_is_protected_once_it_exists_and_after_it_is_replaced in DOCKER,
    no_mount_point_is_made_in_a_folder_of_the_host in BUSYBOX,
    a_mount_of_a_system_folder_leaves_the_image_alone in BUSYBOX,
    limits_hold_and_a_lack_of_memory_is_named in DOCKER,
    a_command_that_kills_its_supervisor_loses_its_container in BUSYBOX,
    calls_at_the_same_time_do_not_end_each_other in BUSYBOX,
}

fn with(image: &Image, docker: Docker) -> Sandbox {
    choose(&volery_spec::Backend { docker, ..in_docker(&image.0) }).unwrap()
}

fn one_container_serves_until_a_timeout_or_a_release(scene: &Scene) {
    let is_kept = || {
        let script = "[ -e /tmp/note ] && echo kept; : > /tmp/note";
        scene.output(scene.command(script)) == "kept\n"
    };
    assert_eq!([is_kept(), is_kept()], [false, true]);
    let other = block_on(scene.sandbox.separate().run(scene.command("[ -e /tmp/note ]")));
    assert_eq!(other.unwrap().ending, Ending::Exited(1));
    scene.output(Command { network: Network::On, ..scene.command("[ ! -e /tmp/note ]") });
    assert!(is_kept());
    scene.run(Command { timeout: Duration::from_millis(100), ..scene.command("sleep 600") });
    assert!(!is_kept());
    scene.sandbox.release();
    assert!(!is_kept());
    docker(&["kill", scene.output(scene.command("cat /etc/hostname")).trim()]);
    assert!(!is_kept());
}

fn any_text_reaches_the_shell_whole(scene: &Scene) {
    let text = "it's \"$2\" `id` \\\n\r\t\u{1}\u{10}\u{11}\u{7f} 鸟\n\n";
    let mut command = scene.command(&format!(
        "printf %s \"$one$two\"; cat <<'END'\n{text}END\n# {}",
        "long ".repeat(20_000)
    ));
    command.env = ["one", "two"].map(|name| (name.into(), text.into())).into();
    assert_eq!(scene.output(command), text.repeat(3));
    assert!(matches!(scene.try_run(scene.command("a\0b")), Err(RunError::NotStarted(_))));
}

fn an_image_needs_nothing_but_a_shell(scene: &Scene) {
    // Unlike BusyBox's, this shell has no programs built in.
    let only_dash = r#"rm -r bin; mkdir bin; cp /bin/dash bin/sh
        ldd bin/sh | grep -o '[[:space:]]/[^ ]*' | xargs cp -L --parents -t ."#;
    let Some(image) = Image::busybox_and(only_dash) else { return };
    for sandbox in [with(&image, Docker::default()), scene.sandbox.clone()] {
        let run = |command| block_on(sandbox.run(command)).unwrap();
        let left = run(scene.command("trap '' TERM; while :; do :; done & echo up; exit 3"));
        assert_eq!((left.ending, &*left.stdout.head), (Ending::Exited(3), "up\n"));
        assert!(left.ended_background && left.stderr.head.is_empty(), "{left:?}");
        assert_eq!(run(scene.command("kill -9 $$")).ending, Ending::Signalled(9));
        let spin = scene.command("trap 'echo got TERM; exit' TERM; while :; do :; done");
        let late = run(Command { timeout: Duration::from_secs(2), ..spin });
        assert_eq!((late.ending, &*late.stdout.head), (Ending::TimedOut, "got TERM\n"));
    }
    let Some(empty) = Image::busybox_and("rm bin/sh") else { return };
    let error = block_on(with(&empty, Docker::default()).run(scene.command("true"))).unwrap_err();
    assert!(matches!(&error, RunError::Unavailable(why) if why.contains("needs `sh`")), "{error}");
    empty.wait_until_unused();
}

fn a_path_is_protected_once_it_exists_and_after_it_is_replaced(scene: &Scene) {
    let mut command = scene.command("echo more >> config");
    command.view.protected = vec![scene.workspace.join("config")];
    scene.output(command.clone());
    assert_eq!(scene.run(command.clone()).ending, Ending::Exited(1));
    std::fs::rename(scene.file("next", "new"), scene.workspace.join("config")).unwrap();
    assert_eq!(scene.run(command).ending, Ending::Exited(1));
}

fn no_mount_point_is_made_in_a_folder_of_the_host(scene: &Scene) {
    let mut command = scene.command("ls -A");
    command.view.hidden = vec![scene.workspace.join("no/key")];
    command.view.protected = vec![scene.workspace.join(".git/hooks")];
    assert_eq!(scene.output(command.clone()), "");
    command.view.visible.push(visible(&scene.file("data", ""), Some("/workspace/data"), false));
    let error = scene.try_run(command).unwrap_err().to_string();
    assert!(error.contains("/workspace/data lies in another mount"), "{error}");
    assert_eq!(scene.workspace.read_dir().unwrap().count(), 0);
}

fn a_mount_of_a_system_folder_leaves_the_image_alone(scene: &Scene) {
    let mut command = scene.command("[ ! -e /usr/bin/perl ] && [ -e /mnt/usr/bin/perl ] && pwd");
    command.view.visible.push(visible("/usr".as_ref(), Some("/mnt/usr"), false));
    command.cwd = "/workspace".into();
    assert_eq!(scene.output(command), "/workspace\n");
}

fn limits_hold_and_a_lack_of_memory_is_named(scene: &Scene) {
    let limits =
        Docker { memory_mb: Some(64), cpus: Some(999.0), pids: Some(20), ..Docker::default() };
    let sandbox = with(scene.image.as_ref().unwrap(), limits);
    let run = |script| block_on(sandbox.run(scene.command(script))).unwrap();
    let greedy = run("perl -e '$n = 2e8; $all = q(x) x $n'");
    assert_eq!(greedy.ending, Ending::Signalled(9));
    assert!(greedy.stderr.head.contains("out of memory") && greedy.stderr.head.contains("64 MiB"));
    let forks = run("perl -e 'for (1..99) { $p = fork // last; $p or sleep 600; $n++ } print $n'");
    assert!(forks.stdout.head.parse::<u32>().unwrap() < 20 && forks.ended_background, "{forks:?}");
    assert_eq!(forks.stderr.head, "");
    assert_eq!(run("true").ending, Ending::Exited(0));
}

fn a_command_that_kills_its_supervisor_loses_its_container(scene: &Scene) {
    let pulse = scene.pulse();
    let script = "exec 3> alive; echo up >&3; kill -KILL -1; exec sleep 600 > /dev/null 2>&1";
    assert!(matches!(scene.try_run(scene.command(script)), Err(RunError::Lost(_))));
    pulse.wait("the start");
    pulse.wait("the end");
}

fn calls_at_the_same_time_do_not_end_each_other(scene: &Scene) {
    block_on(async {
        let (pipes, mut input, mut output) = Pipes::open().unwrap();
        let talk = async {
            output.read_u8().await.unwrap();
            scene.sandbox.run(scene.command("sleep 600 &")).await.unwrap();
            input.write_all(b"alive").await.unwrap();
            drop(input);
            let mut said = String::new();
            output.read_to_string(&mut said).await.unwrap();
            said
        };
        let (finished, said) =
            tokio::join!(scene.sandbox.run_piped(scene.command("echo; cat"), pipes), talk);
        assert_eq!((finished.unwrap().ending, &*said), (Ending::Exited(0), "alive"));
    });
}
