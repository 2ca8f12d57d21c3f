//! When a bubblewrap sandbox serves another command, and when it must not.

use std::fs;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use volery_sandbox::{ExitStatus, SandboxCommand, choose};
use volery_spec::{Backend, Network};

use crate::scene::{BUBBLEWRAP, MOUNTING, Scene, block_on, run_in, visible};

crate::tests! {
    only_a_separate_sandbox_is_kept_and_only_for_its_owner in BUBBLEWRAP,
    an_idle_sandbox_ends_when_it_is_released_or_dropped in BUBBLEWRAP,
    a_call_with_other_rights_gets_another_sandbox in BUBBLEWRAP,
    a_guarded_file_is_guarded_however_it_came_to_be in BUBBLEWRAP,
    a_folder_that_is_replaced_is_mounted_anew in BUBBLEWRAP,
    nothing_that_a_call_leaves_reaches_the_next in BUBBLEWRAP,
    what_a_call_does_to_its_supervisor_does_not_reach_the_next in BUBBLEWRAP,
    a_kept_sandbox_has_no_process_or_variable_of_earlier_calls in BUBBLEWRAP,
    calls_at_once_do_not_share_and_a_cancelled_one_is_not_kept in BUBBLEWRAP,
    a_piped_call_keeps_its_pipes_when_the_idle_sandbox_declines in BUBBLEWRAP,
    the_devices_of_the_host_work_but_cannot_be_changed in BUBBLEWRAP,
    the_settings_of_the_kernel_are_read_only in MOUNTING,
    the_files_of_the_kernel_keep_their_modes in BUBBLEWRAP,
}

/// Succeeds in a sandbox that has run a command before. Process 1 is the supervisor.
const IS_REUSED: &str = "[ $$ != 2 ]";

fn succeeds(scene: &Scene, base: &SandboxCommand, script: &str) -> bool {
    scene.run(SandboxCommand { script: script.into(), ..base.clone() }).status
        == ExitStatus::Exited(0)
}

/// Whether each of two calls in a row finds a sandbox waiting.
fn reuses(scene: &Scene, base: &SandboxCommand) -> [bool; 2] {
    [(); 2].map(|()| succeeds(scene, base, IS_REUSED))
}

fn only_a_separate_sandbox_is_kept_and_only_for_its_owner(scene: &Scene) {
    let (shared, other) = (choose(&Backend::default()).unwrap(), scene.sandbox.separate());
    let reused = [&shared, &shared, &other, &other.clone(), &scene.sandbox].map(|sandbox| {
        run_in(sandbox, scene.command(IS_REUSED)).unwrap().status == ExitStatus::Exited(0)
    });
    assert_eq!(reused, [false, false, false, true, true]);
}

fn an_idle_sandbox_ends_when_it_is_released_or_dropped(scene: &Scene) {
    ends_the_sandbox(scene, || scene.sandbox.release());
    let other = scene.sandbox.separate();
    run_in(&other, scene.command("")).unwrap();
    ends_the_sandbox(scene, || drop(other));
    assert_eq!(reuses(scene, &scene.command("")), [false, true]);
}

/// Waits for the one `bwrap` of this scene, which lasts as long as its first process.
#[cfg(target_os = "linux")]
fn ends_the_sandbox(scene: &Scene, cause: impl FnOnce()) {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    let found = fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        line.contains(scene.workspace.to_str()?).then_some(pid)
    });
    let process = pidfd_open(found.unwrap(), PidfdFlags::empty()).unwrap();
    cause();
    let patience = Timespec { tv_sec: 20, tv_nsec: 0 };
    let mut polled = [PollFd::new(&process, PollFlags::IN)];
    assert_eq!(rustix::io::retry_on_intr(|| poll(&mut polled, Some(&patience))), Ok(1));
}

#[cfg(not(target_os = "linux"))]
fn ends_the_sandbox(_: &Scene, _: impl FnOnce()) {
    unreachable!("only Linux has bubblewrap");
}

fn a_call_with_other_rights_gets_another_sandbox(scene: &Scene) {
    let online = SandboxCommand { network: Network::On, ..scene.command("") };
    assert_eq!(reuses(scene, &online), [false, true]);
    assert_eq!(reuses(scene, &scene.command("")), [true, true]);

    let mut reading = scene.command("");
    reading.view.visible[0].writable = false;
    assert_eq!(reuses(scene, &reading), [false, true]);
    assert!(!succeeds(scene, &reading, ": > file"));
    assert_eq!(reuses(scene, &online), [false, true], "only two are kept");
}

fn a_guarded_file_is_guarded_however_it_came_to_be(scene: &Scene) {
    let path = scene.workspace.join("file");
    let (mut protected, mut hidden) = (scene.command(""), scene.command(""));
    protected.view.protected.push(path.clone());
    hidden.view.hidden.push(path.clone());
    for (base, attempt) in [(protected, "echo >> file"), (hidden, "cat file")] {
        let write = || drop(scene.file("work/file", "text"));
        let replace = || fs::rename(scene.file("next", "text"), &path).unwrap();
        let move_aside = || {
            fs::rename(&path, scene.workspace.join("aside")).unwrap();
            write();
        };
        // Most file systems give the new file the old one's inode number.
        let recreate = || {
            fs::remove_file(&path).unwrap();
            write();
        };
        assert!(succeeds(scene, &base, "[ ! -e file ]"));
        let changes: [&dyn Fn(); 4] = [&write, &replace, &move_aside, &recreate];
        for (number, change) in changes.iter().enumerate() {
            change();
            assert!(!succeeds(scene, &base, attempt), "{attempt} after change {number}");
            assert!(succeeds(scene, &base, IS_REUSED), "after change {number}");
        }
        fs::remove_file(&path).unwrap();
        assert!(succeeds(scene, &base, &format!("[ ! -e file ] && : > file && {attempt}")));
        fs::remove_file(&path).unwrap();
    }
}

fn a_folder_that_is_replaced_is_mounted_anew(scene: &Scene) {
    let (data, mut command) = (scene.root.join("data"), scene.command("cat /mnt/data/file"));
    command.view.visible.push(visible(&data, Some("/mnt/data"), false));
    scene.file("data/file", "first");
    assert_eq!(scene.output(command.clone()), "first");
    fs::rename(&data, scene.root.join("old")).unwrap();
    scene.file("data/file", "second");
    assert_eq!(scene.output(command.clone()), "second");
    fs::remove_dir_all(&data).unwrap();
    scene.file("data/file", "third");
    assert_eq!(scene.output(command), "third");
}

/// `look` must see what `change` did in the same call, and not in the next.
fn is_forgotten(scene: &Scene, change: &str, look: &str) {
    let before = scene.output(scene.command(look));
    let changed = scene.output(scene.command(&format!("{{ {change}; }} > /dev/null && {look}")));
    assert_ne!(changed, before, "{change}");
    assert_eq!(scene.output(scene.command(look)), before, "{change}");
}

fn nothing_that_a_call_leaves_reaches_the_next(scene: &Scene) {
    for folder in ["/tmp", "/dev", "/dev/shm", "/dev/mqueue"] {
        let look = format!("ls {folder} | grep -v volery-; stat -c %a {folder}");
        is_forgotten(scene, &format!(": > {folder}/left"), &look);
        is_forgotten(scene, &format!("chmod 700 {folder}"), &look);
    }
    is_forgotten(scene, "ln -sfn /nowhere /dev/stdin", "readlink /dev/stdin");
    let locked = "mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a";
    is_forgotten(scene, locked, "find /tmp -name b -prune | wc -l");
    for object in ["-M 1", "-S 1", "-Q"] {
        is_forgotten(scene, &format!("ipcmk {object}"), "cat /proc/sysvipc/*");
    }
    let connect = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1);
        IO::Socket::INET->new(q(127.0.0.1:) . $s->sockport) or die; $s->accept'";
    is_forgotten(scene, connect, "wc -l < /proc/net/tcp");
}

fn what_a_call_does_to_its_supervisor_does_not_reach_the_next(scene: &Scene) {
    is_forgotten(scene, "prlimit --pid 1 --nofile=50", "cat /proc/1/limits");
    is_forgotten(scene, "renice -n 19 -p 1", "cut -d ' ' -f 19 /proc/1/stat");
    is_forgotten(scene, "chrt --batch -p 0 1", "chrt -p 1");
    is_forgotten(scene, "ionice -c 3 -p 1", "ionice -p 1");
    if scene.output(scene.command("nproc")) != "1\n" {
        let first = "$(grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/1/status)";
        is_forgotten(scene, &format!("taskset -cp {first} 1"), "taskset -p 1");
    }
}

fn a_kept_sandbox_has_no_process_or_variable_of_earlier_calls(scene: &Scene) {
    let mut first = scene.command("setsid -f sleep 600; sleep 600");
    first.env = vec![("WORD".into(), "dummy".into())];
    assert_eq!(scene.run_within(Duration::from_millis(200), first).status, ExitStatus::TimedOut);
    let look = format!("{IS_REUSED} && echo /proc/[0-9]* $WORD; echo $$");
    let said = scene.output(scene.command(&look));
    let own = said.lines().last().unwrap();
    assert_eq!(said, format!("/proc/1 /proc/{own}\n{own}\n"));
}

fn calls_at_once_do_not_share_and_a_cancelled_one_is_not_kept(scene: &Scene) {
    let said = block_on(async {
        let held = scene.command(&format!("{IS_REUSED} && : > /tmp/held && echo && cat"));
        let (held, _input, mut output) = scene.spawn(held);
        output.read_u8().await.unwrap();
        let beside = scene.running(scene.command("echo /proc/[0-9]* /tmp/hel[d]")).await;
        let said = beside.unwrap().stdout.head;
        drop(held);
        assert!(output.read_u8().await.is_err(), "the cancelled call has ended");
        said
    });
    assert_eq!(said, "/proc/1 /proc/2 /tmp/hel[d]\n");
    scene.output(scene.command(&format!("{IS_REUSED} && [ ! -e /tmp/held ]")));
}

fn a_piped_call_keeps_its_pipes_when_the_idle_sandbox_declines(scene: &Scene) {
    scene.output(scene.command(": > /tmp/left"));
    let said = block_on(async {
        let (mut child, mut input, mut output) = scene.spawn(scene.command("cat; echo $$"));
        input.write_all(b"hello ").await.unwrap();
        drop(input);
        child.wait().await.unwrap();
        let mut said = String::new();
        output.read_to_string(&mut said).await.unwrap();
        said
    });
    assert_eq!(said, "hello 2\n");
}

/// The mode that it asks for is the one that the file has.
fn the_devices_of_the_host_work_but_cannot_be_changed(scene: &Scene) {
    let script =
        "echo > /dev/null && head -c 2 /dev/zero | wc -c; chmod 666 /dev/full || echo refused";
    assert_eq!(scene.output(scene.command(script)), "2\nrefused\n");
}

fn the_settings_of_the_kernel_are_read_only(scene: &Scene) {
    let script = "cat /proc/sys/kernel/ostype; find /proc/sys/kernel -type f -writable";
    assert_eq!(scene.output(scene.command(script)), "Linux\n");
}

fn the_files_of_the_kernel_keep_their_modes(scene: &Scene) {
    let same_mode = "chmod --reference=/proc/meminfo /proc/meminfo || echo refused";
    assert_eq!(scene.output(scene.command(same_mode)), "refused\n");
}
