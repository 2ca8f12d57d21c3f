//! What a command can take of the machine. Every hog here stops by itself at a small size.
//!
//! A cgroup holds the bounds where this user can make one. `volery/tests/cli/bounds.rs` also runs as
//! a user who cannot.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use volery_sandbox::{Exceeded, ExitStatus, Sandbox, SandboxCommand, Temp, choose};
use volery_spec::{Backend, CommandLimits, LocalSandbox};
use volery_testkit::have;

use crate::scene::{BUBBLEWRAP, CONFINED, Kind, LOCAL, Scene, in_docker, run_in};

crate::tests! {
    a_command_is_the_first_choice_when_memory_runs_out in CONFINED,
    only_the_process_that_takes_too_much_memory_is_killed in LOCAL,
    memory_that_is_only_reserved_or_shared_by_forks_does_not_count in LOCAL,
    too_many_processes_are_named in LOCAL,
    a_full_temporary_folder_stops_a_writer_and_can_be_cleaned in &[Kind::Bubblewrap, Kind::Landlock, Kind::Docker],
    shared_memory_is_temporary_space in BUBBLEWRAP,
    no_cgroup_outlives_a_host_that_is_killed in LOCAL,
}

const UNWRITTEN: CommandLimits = CommandLimits { memory_mb: None, pids: None, temp_mb: None };

fn limited(scene: &Scene, limits: CommandLimits) -> Sandbox {
    let local = |sandbox| Backend { sandbox, ..Backend::default() };
    let backend = match (&scene.image, scene.kind) {
        (Some(image), _) => in_docker(&image.0),
        (None, Kind::Bubblewrap) => local(LocalSandbox::Bubblewrap),
        (None, _) => local(LocalSandbox::Landlock),
    };
    choose(&Backend { limits, ..backend }).unwrap().separate()
}

fn a_command_is_the_first_choice_when_memory_runs_out(scene: &Scene) {
    assert_eq!(scene.output(scene.command("cat /proc/self/oom_score_adj")), "1000\n");
    // The supervisor takes its own score back just after the command has started.
    let script = "while [ $(cat /proc/$PPID/oom_score_adj) = 1000 ]; do :; done";
    scene.output(scene.command(script));
}

fn only_the_process_that_takes_too_much_memory_is_killed(scene: &Scene) {
    let sandbox = limited(scene, CommandLimits { memory_mb: Some(64), ..UNWRITTEN });
    let hog = "perl -e '$n = 2e8; $all = q(x) x $n; sleep 30'; echo $?";
    let greedy = run_in(&sandbox, scene.command(hog)).unwrap();
    assert_eq!((greedy.status, &*greedy.stdout.head), (ExitStatus::Exited(0), "137\n"));
    assert_eq!(greedy.exceeded, Some(Exceeded::Memory { mb: 64 }));
    assert_eq!(run_in(&sandbox, scene.command("true")).unwrap().exceeded, None);
}

fn memory_that_is_only_reserved_or_shared_by_forks_does_not_count(scene: &Scene) {
    if !have("/usr/bin/python3", Path::new("/usr/bin/python3").exists()) {
        return;
    }
    let sandbox = limited(scene, CommandLimits { memory_mb: Some(128), ..UNWRITTEN });
    let script = "/usr/bin/python3 -c 'import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
shared = b\"x\" * (40 << 20)
for _ in range(3): os.fork()
time.sleep(0.5)'";
    let finished = run_in(&sandbox, scene.command(script)).unwrap();
    assert_eq!((finished.status, finished.exceeded), (ExitStatus::Exited(0), None));
}

fn too_many_processes_are_named(scene: &Scene) {
    let sandbox = limited(scene, CommandLimits { pids: Some(20), ..UNWRITTEN });
    let hog = "perl -e 'for (1..60) { $p = fork // exit 1; $p or last } sleep 30'";
    let finished = run_in(&sandbox, scene.command(hog)).unwrap();
    assert!(!finished.status.is_success(), "{finished:?}");
    assert_eq!(finished.exceeded, Some(Exceeded::Processes { most: 20 }));
    let modest = run_in(&sandbox, scene.command("true | true | true")).unwrap();
    assert_eq!((modest.status, modest.exceeded), (ExitStatus::Exited(0), None));
}

fn a_full_temporary_folder_stops_a_writer_and_can_be_cleaned(scene: &Scene) {
    let sandbox = limited(scene, CommandLimits { temp_mb: Some(4), ..UNWRITTEN });
    let path = scene.file("agent/tmp/first", "").with_file_name("");
    let mut command = scene.command("");
    command.view.temp = Some(Temp { path, is_tmp: false });
    let run = |script: &str| {
        let finished =
            run_in(&sandbox, SandboxCommand { script: script.into(), ..command.clone() });
        finished.map(|it| (it.status, it.exceeded)).unwrap()
    };
    let hog = "mkdir -p $TMPDIR/a; for n in {1..40}; do
        head -c 1000000 /dev/urandom >> $TMPDIR/a/$n; sleep 0.03; done; sleep 30";
    for _ in 0..2 {
        assert_eq!(run(hog), (ExitStatus::Stopped, Some(Exceeded::TempFolder { mb: 4 })));
    }
    assert_eq!(run("sleep 0.2; rm -r $TMPDIR/a"), (ExitStatus::Exited(0), None));
}

fn shared_memory_is_temporary_space(scene: &Scene) {
    let sandbox = limited(scene, CommandLimits { temp_mb: Some(4), ..UNWRITTEN });
    for folder in ["/dev/shm", "/dev", "/tmp"] {
        let hog = format!("head -c 8000000 /dev/zero > {folder}/big; sleep 30");
        let finished = run_in(&sandbox, scene.command(&hog)).unwrap();
        assert_eq!(finished.status, ExitStatus::Signalled(9), "{folder}");
        assert_eq!(finished.exceeded, Some(Exceeded::Tmpfs { mb: 4 }));
    }
}

fn no_cgroup_outlives_a_host_that_is_killed(scene: &Scene) {
    let liveness = scene.liveness();
    // Found from outside, since a sandbox's own view of its cgroup starts at that cgroup.
    let mark = format!("sleep 600.{}", fastrand::u32(..));
    let script = format!("exec 3> alive; echo up >&3; {mark}; :");
    let mut host = scene.host(&std::env::current_exe().unwrap(), &script);
    let mut host = host.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    liveness.wait("the start");
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|it| it.path());
    let is_marked = |process: &PathBuf| {
        std::fs::read_to_string(process.join("cmdline")).is_ok_and(|it| it.contains(&mark))
    };
    let listed: String = processes
        .filter(is_marked)
        .flat_map(|it| std::fs::read_to_string(it.join("cgroup")))
        .collect();
    let cgroups = listed.lines().filter(|line| line.contains("/volery-command-")).map(|line| {
        Path::new("/sys/fs/cgroup")
            .join(line.split_once(':').unwrap().1.replace(":/", "/").trim_start_matches('/'))
    });
    let cgroups: Vec<_> = cgroups.collect();
    assert!(cgroups.iter().all(|it| it.is_dir()));
    host.kill().unwrap();
    host.wait().unwrap();
    if rustix::process::geteuid().is_root() {
        have("a cgroup for commands", !cgroups.is_empty());
    }
    let give_up = Instant::now() + Duration::from_secs(20);
    while cgroups.iter().any(|it| it.exists()) {
        assert!(Instant::now() < give_up, "{cgroups:?}");
        std::thread::yield_now();
    }
}
