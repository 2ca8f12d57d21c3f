//! What else a command can reach: variables, sockets, other processes and the kernel.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;
use std::process::Stdio;

use volery_sandbox::{Isolation, SandboxCommand, choose};
use volery_spec::{Backend, BackendKind, Network};
use volery_testkit::have;

use crate::scene::{ALL, BUBBLEWRAP, CONFINED, Kind, Scene};

crate::tests! {
    the_back_end_follows_the_configuration in BUBBLEWRAP,
    only_harmless_variables_of_the_host_pass in ALL,
    agent_variables_reach_only_the_command in ALL,
    a_command_has_no_privileges_and_no_terminal in CONFINED,
    the_network_is_reached_only_when_on in CONFINED,
    a_sandbox_with_no_address_of_its_own_shares_loopback in &[Kind::Bubblewrap, Kind::Landlock, Kind::OldLandlock],
    unix_sockets_of_the_host_are_out_of_reach in CONFINED,
    other_processes_are_out_of_reach in CONFINED,
    a_command_can_work_with_its_own_processes in ALL,
    kernel_interfaces_that_pass_a_sandbox_are_shut in CONFINED,
}

fn have_python() -> bool {
    have("/usr/bin/python3", Path::new("/usr/bin/python3").exists())
}

fn python(code: &str) -> String {
    format!("/usr/bin/python3 -c 'from socket import *; {code}'")
}

fn the_back_end_follows_the_configuration(scene: &Scene) {
    let chosen = |kind| choose(&Backend { kind, ..Backend::default() }).map(|it| it.isolation());
    assert_eq!(chosen(BackendKind::Local).unwrap(), Isolation::Bubblewrap);
    assert_eq!(chosen(BackendKind::Unconfined).unwrap(), Isolation::None);
    assert_eq!(chosen(BackendKind::DockerChat).unwrap(), Isolation::Docker);

    std::os::unix::fs::symlink("/bin/false", scene.workspace.join("bwrap")).unwrap();
    let mut host = scene.host(&std::env::current_exe().unwrap(), "echo $PPID");
    let path = format!(".:{}:/usr/bin", scene.workspace.display());
    let said = host.env("PATH", path).current_dir(&scene.workspace).output().unwrap();
    assert_eq!(said.stdout, b"ready\n1\n");
}

fn only_harmless_variables_of_the_host_pass(scene: &Scene) {
    let mut host = scene.host(&std::env::current_exe().unwrap(), "env");
    host.envs([("SOME_KEY", "dummy"), ("LC_TOKEN", "dummy"), ("TZ", "Asia/Tokyo")]);
    host.envs([("https_proxy", "http://me:dummy@proxy.test"), ("http_proxy", "http://proxy.test")]);
    let said = String::from_utf8(host.output().unwrap().stdout).unwrap();
    assert!(said.contains("TZ=Asia/Tokyo") && !said.contains("dummy"), "{said}");
    assert_eq!(said.contains("http_proxy="), scene.kind == Kind::Unconfined, "{said}");
}

fn agent_variables_reach_only_the_command(scene: &Scene) {
    let mut command = scene.command(
        "echo $TOKEN; unset LD_PRELOAD
         /bin/grep -a 'dummy-agent-toke[n]' /proc/$PPID/cmdline || echo not in argv",
    );
    let env = [("TOKEN", "dummy-agent-token"), ("LD_PRELOAD", "/none.so"), ("PATH", "/none")];
    command.env = env.map(|(name, value)| (name.into(), value.into())).into();
    let finished = scene.run(command);
    assert_eq!(finished.stdout.head, "dummy-agent-token\nnot in argv\n");
    assert_eq!(finished.stderr.head.matches("/none.so").count(), 1, "only the shell loads it");
}

fn a_command_has_no_privileges_and_no_terminal(scene: &Scene) {
    let script = "awk '/^(CapEff|CapPrm|NoNewPrivs)/ { print $2 + 0 }' /proc/self/status
        read -r pid _ _ _ _ session terminal _ < /proc/$$/stat
        echo $((pid == session)) $terminal; readlink /proc/$$/fd/0";
    assert_eq!(scene.output(scene.command(script)), "0\n0\n1\n1 0\n/dev/null\n");
}

/// One of this machine's. Unlike loopback, it means the same in a container.
pub fn own_address() -> Option<Ipv4Addr> {
    let listed = std::process::Command::new("hostname").arg("-I").output();
    let listed = String::from_utf8(listed.map(|it| it.stdout).unwrap_or_default()).unwrap();
    let address = listed.split_whitespace().find_map(|word| word.parse().ok());
    have("an IPv4 address from `hostname -I`", address.is_some());
    address
}

fn the_network_is_reached_only_when_on(scene: &Scene) {
    if let Some(address) = own_address() {
        is_reached_only_when_on(scene, address);
    }
}

fn a_sandbox_with_no_address_of_its_own_shares_loopback(scene: &Scene) {
    is_reached_only_when_on(scene, Ipv4Addr::LOCALHOST);
}

fn is_reached_only_when_on(scene: &Scene, address: Ipv4Addr) {
    let tcp = TcpListener::bind((address, 0)).unwrap();
    let connect = format!(": > /dev/tcp/{address}/{}", tcp.local_addr().unwrap().port());
    scene.denies(&scene.command(""), &[&connect]);
    scene.output(SandboxCommand { network: Network::On, ..scene.command(&connect) });

    let udp = UdpSocket::bind((address, 0)).unwrap();
    let send =
        |word| format!("echo {word} > /dev/udp/{address}/{}", udp.local_addr().unwrap().port());
    scene.run(scene.command(&send("off")));
    scene.output(SandboxCommand { network: Network::On, ..scene.command(&send("on")) });
    let mut first = [0; 3];
    udp.recv(&mut first).unwrap();
    assert_eq!(&first, b"on\n");
}

fn unix_sockets_of_the_host_are_out_of_reach(scene: &Scene) {
    if !have_python() {
        return;
    }
    let _stream = UnixListener::bind(scene.root.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(scene.root.join("datagram")).unwrap();
    let name = scene.root.display().to_string();
    #[cfg(target_os = "linux")]
    let _abstract = {
        use std::os::linux::net::SocketAddrExt;
        let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
        UnixListener::bind_addr(&address).unwrap()
    };
    for network in [Network::Off, Network::On] {
        scene.denies(
            &SandboxCommand { network, ..scene.command("") },
            &[
                &python(r#"socket(AF_UNIX).connect("../stream")"#),
                &python(r#"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "../datagram")"#),
                &python(&format!(r#"socket(AF_UNIX).connect("\0{name}")"#)),
            ],
        );
    }
}

fn other_processes_are_out_of_reach(scene: &Scene) {
    let mut cat = std::process::Command::new("cat");
    let mut outsider = cat.env_clear().env("KEY", "dummy").stdin(Stdio::piped()).spawn().unwrap();
    let pid = outsider.id();
    scene.denies(
        &scene.command(""),
        &[
            &format!("grep -q dummy /proc/{pid}/environ"),
            &format!(": < /proc/{pid}/mem"),
            &format!("ls /proc/{pid}/root/{}", scene.workspace.display()),
            &format!("prlimit --pid {pid} --nofile=100"),
            &format!("kill -CONT {pid}"),
        ],
    );
    outsider.wait().unwrap();
}

fn a_command_can_work_with_its_own_processes(scene: &Scene) {
    let script = "sleep 600 & kill $!; wait $!; echo $?; timeout 0.01 sleep 600; echo $?
        set -m; sleep 600 & kill -- -$!; wait $!; echo $?; ulimit -n 99; ulimit -n";
    assert_eq!(scene.output(scene.command(script)), "143\n124\n143\n99\n");
    if have_python() {
        let code = "import asyncio, multiprocessing; asyncio.run(asyncio.sleep(0)); \
            print(multiprocessing.get_context(\"fork\").Pool(1).map(abs, [-1]))";
        assert_eq!(scene.output(scene.command(&python(code))), "[1]\n");
    }
}

fn kernel_interfaces_that_pass_a_sandbox_are_shut(scene: &Scene) {
    // With arguments that make no sense, so that a call which gets through does nothing.
    let answers =
        |call: i64| format!("perl -e 'syscall({call}, -1, 0); exit($!{{ENOSYS}} ? 1 : 0)'");
    #[cfg(target_os = "linux")]
    scene.denies(
        &scene.command(""),
        &[&answers(libc::SYS_io_uring_setup), &answers(libc::SYS_keyctl), "unshare --user true"],
    );
}
