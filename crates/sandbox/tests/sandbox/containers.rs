//! What is true only of containers: how long one lasts, what bounds it, and how little it needs.

use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use volery_sandbox::{ExitStatus, RunError, Sandbox, SandboxCommand, choose};
use volery_spec::{Docker, Network};
use volery_testkit::{Image, docker};

use crate::scene::{DOCKER, Kind, Scene, block_on, in_docker, run_in, visible};

const BUSYBOX: &[Kind] = &[Kind::Busybox];

crate::tests! {
    one_container_serves_until_a_timeout_or_a_release in DOCKER,
    any_text_reaches_the_shell_whole in &[Kind::Docker, Kind::Busybox],
    an_image_needs_nothing_but_a_shell in BUSYBOX,
    a_path_is_protected_once_it_exists_and_after_it_is_replaced in DOCKER,
    no_mount_point_is_made_in_a_folder_of_the_host in BUSYBOX,
    a_mount_of_a_system_folder_leaves_the_image_alone in BUSYBOX,
    limits_hold_and_a_lack_of_memory_is_named in DOCKER,
    the_supervisor_holds_in_every_shell in DOCKER,
    a_container_ends_with_its_host_after_a_command_has_killed_all_it_can in DOCKER,
    a_command_leaves_the_next_its_signals_and_streams in DOCKER,
    a_command_can_start_in_the_containers_tmp in BUSYBOX,
    the_network_is_the_one_that_is_named in DOCKER,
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
    let other = run_in(&scene.sandbox.separate(), scene.command("[ -e /tmp/note ]"));
    assert_eq!(other.unwrap().status, ExitStatus::Exited(1));
    scene.output(SandboxCommand { network: Network::On, ..scene.command("[ ! -e /tmp/note ]") });
    assert!(is_kept());
    scene.run_within(Duration::from_millis(100), scene.command("sleep 600"));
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
        let run = |command| run_in(&sandbox, command).unwrap();
        let left = run(scene.command("trap '' TERM; while :; do :; done & echo up; exit 3"));
        assert_eq!((left.status, &*left.stdout.head), (ExitStatus::Exited(3), "up\n"));
        assert!(left.ended_background && left.stderr.head.is_empty(), "{left:?}");
        assert_eq!(run(scene.command("kill -9 $$")).status, ExitStatus::Signalled(9));
        let spin = scene.command("trap 'echo got TERM; exit' TERM; while :; do :; done");
        let late = block_on(sandbox.run(spin, Duration::from_secs(2), 1000)).unwrap();
        assert_eq!((late.status, &*late.stdout.head), (ExitStatus::TimedOut, "got TERM\n"));
    }
    let Some(empty) = Image::busybox_and("rm bin/sh") else { return };
    let error = run_in(&with(&empty, Docker::default()), scene.command("true")).unwrap_err();
    assert!(matches!(&error, RunError::Unavailable(why) if why.contains("needs `sh`")), "{error}");
    empty.wait_until_unused();
}

fn a_path_is_protected_once_it_exists_and_after_it_is_replaced(scene: &Scene) {
    let mut command = scene.command("echo more >> config");
    command.view.protected = vec![scene.workspace.join("config")];
    scene.output(command.clone());
    assert_eq!(scene.run(command.clone()).status, ExitStatus::Exited(1));
    std::fs::rename(scene.file("next", "new"), scene.workspace.join("config")).unwrap();
    assert_eq!(scene.run(command).status, ExitStatus::Exited(1));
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
    let mut command = SandboxCommand { cwd: "/usr/share".into(), ..scene.command("pwd") };
    command.view.visible.push(visible(&command.cwd, Some("/mnt/share"), false));
    assert_eq!(scene.output(command), "/usr/share\n");
}

fn limits_hold_and_a_lack_of_memory_is_named(scene: &Scene) {
    let limits =
        Docker { memory_mb: Some(64), cpus: Some(999.0), pids: Some(20), ..Docker::default() };
    let sandbox = with(scene.image.as_ref().unwrap(), limits);
    let run = |script| run_in(&sandbox, scene.command(script)).unwrap();
    let greedy = run("perl -e '$n = 2e8; $all = q(x) x $n'");
    assert_eq!(greedy.status, ExitStatus::Signalled(9));
    assert_eq!(greedy.exceeded, Some(volery_sandbox::Exceeded::ContainerMemory { mb: 64 }));
    let forks = run("perl -e 'for (1..99) { $p = fork // last; $p or sleep 600; $n++ } print $n'");
    assert!(forks.stdout.head.parse::<u32>().unwrap() < 20 && forks.ended_background, "{forks:?}");
    assert_eq!(forks.stderr.head, "");
    assert_eq!(run("true").status, ExitStatus::Exited(0));
}

fn the_supervisor_holds_in_every_shell(scene: &Scene) {
    let bash = r#"rm bin/sh; cp /bin/bash bin/sh
        ldd bin/sh | grep -o '[[:space:]]/[^ ]*' | xargs cp -L --parents -t ."#;
    let (Some(ash), Some(bash)) = (Image::busybox(), Image::busybox_and(bash)) else { return };
    // In a container, and only there, -1 means no process but the command's own.
    let script = "[ $PPID = 1 ] || exit; n=0; while [ $((n += 1)) -le 64 ]; do kill -$n 1; done
        kill -STOP -1; kill -KILL -1
        for part in mem environ fd/0; do (: < /proc/1/$part) && echo $part; done
        echo after; : > /tmp/note; exit 137";
    for image in [&ash, &bash, scene.image.as_ref().unwrap()] {
        let sandbox = with(image, Docker::default());
        let run = |script| run_in(&sandbox, scene.command(script)).unwrap();
        let finished = run(script);
        assert_eq!((finished.status, &*finished.stdout.head), (ExitStatus::Exited(137), "after\n"));
        let next = run("[ -e /tmp/note ] && kill -9 $$");
        assert_eq!((next.status, &*next.stderr.head), (ExitStatus::Signalled(9), ""));
        assert!(!next.ended_background);
    }
    let limited = scene.run(scene.command("prlimit --pid $PPID --nofile=0"));
    assert_eq!(limited.status, ExitStatus::Exited(1));
}

fn a_container_ends_with_its_host_after_a_command_has_killed_all_it_can(scene: &Scene) {
    let liveness = scene.liveness();
    let script = "[ $PPID = 1 ] && kill -KILL -1; exec 3> alive; echo up >&3; exec sleep 600";
    let mut host = scene.host(&std::env::current_exe().unwrap(), script);
    let mut host = host.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    liveness.wait("the start");
    host.kill().unwrap();
    host.wait().unwrap();
    liveness.wait("the end");
}

fn a_command_leaves_the_next_its_signals_and_streams(scene: &Scene) {
    scene.output(scene.command("perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK or die'"));
    let script = r#"perl -MFcntl -e 'print fcntl(STDOUT, F_GETFL, 0) & O_NONBLOCK, "\n"'
        awk '/^SigIgn/ { print $2 }' /proc/self/status; ls /proc/self/fd"#;
    assert_eq!(scene.output(scene.command(script)), "0\n0000000000000000\n0\n1\n2\n3\n");
}

fn a_command_can_start_in_the_containers_tmp(scene: &Scene) {
    let from = |cwd: &str, script| SandboxCommand { cwd: cwd.into(), ..scene.command(script) };
    assert_eq!(scene.output(from("/tmp", "mkdir made; pwd")), "/tmp\n");
    assert_eq!(scene.output(from("/tmp/made", "pwd")), "/tmp/made\n");
    let missing = scene.run(from("/tmp/missing", "echo ran"));
    assert!(missing.stdout.head.is_empty() && missing.stderr.head.contains("/tmp/missing"));
    assert!(matches!(scene.try_run(from("/tmp/../etc", "pwd")), Err(RunError::NotStarted(_))));
}

fn the_network_is_the_one_that_is_named(scene: &Scene) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let on = |name: &str| {
        let docker = Docker { network: Some(name.into()), ..Docker::default() };
        let command = SandboxCommand { network: Network::On, ..scene.command(&connect) };
        run_in(&with(scene.image.as_ref().unwrap(), docker), command)
    };
    assert_eq!(on("host").unwrap().status, ExitStatus::Exited(0));
    assert_eq!(on("bridge").unwrap().status, ExitStatus::Exited(1));
    let Err(RunError::Unavailable(why)) = on("volery-no-such-net") else { panic!() };
    assert!(why.starts_with("the engine has no network `volery-no-such-net`"), "{why}");
}

fn calls_at_the_same_time_do_not_end_each_other(scene: &Scene) {
    block_on(async {
        let (mut child, mut input, mut output) = scene.spawn(scene.command("echo; cat"));
        output.read_u8().await.unwrap();
        scene.running(scene.command("sleep 600 &")).await.unwrap();
        input.write_all(b"alive").await.unwrap();
        drop(input);
        let mut said = String::new();
        output.read_to_string(&mut said).await.unwrap();
        assert_eq!((child.wait().await.unwrap(), &*said), (ExitStatus::Exited(0), "alive"));
    });
}
