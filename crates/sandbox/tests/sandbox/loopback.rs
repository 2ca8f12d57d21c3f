//! What a command reaches on loopback: the proxy, its own servers and its sandbox's background commands.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use volery_sandbox::{Child, ExitStatus, ProxyLink, Sandbox, SandboxCommand, SpawnOptions, choose};
use volery_spec::Network;
use volery_testkit::{Image, have};

use crate::scene::{BUBBLEWRAP, CONFINED, DOCKER, Kind, LANDLOCK, Scene, block_on, in_docker};

const LOCAL: &[Kind] = &[Kind::Bubblewrap, Kind::Landlock, Kind::OldLandlock];

crate::tests! {
    loopback_leads_to_the_proxy_at_each_of_its_ports in CONFINED,
    loopback_works_on_when_the_proxy_has_stalled in CONFINED,
    loopback_has_the_servers_of_the_command in LOCAL,
    loopback_serves_node in LOCAL,
    loopback_has_no_server_of_the_machine in LOCAL,
    loopback_keeps_a_wildcard_server_from_the_network in LANDLOCK,
    loopback_outlasts_a_connect_that_blocks in LANDLOCK,
    loopback_is_shared_with_background_commands_only in CONFINED,
    loopback_is_shared_by_containers_with_any_network in DOCKER,
    loopback_that_is_shared_gives_no_more_rights in BUBBLEWRAP,
}

/// A link whose proxy says which port each connection was made to.
fn link(scene: &Scene, forwarded_ports: &[u16]) -> ProxyLink {
    let link = silent_link(scene, forwarded_ports);
    let listener = ProxyLink::listen(&link.folder).unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let (mut client, port) = ProxyLink::receive(socket.unwrap()).unwrap();
            let _ = client.write_all(format!("proxy {port}\n").as_bytes());
        }
    });
    link
}

fn silent_link(scene: &Scene, forwarded_ports: &[u16]) -> ProxyLink {
    let folder = scene.root.join("link");
    std::fs::create_dir(&folder).unwrap();
    ProxyLink {
        folder,
        certificates: scene.file("ca.pem", ""),
        forwarded_ports: forwarded_ports.into(),
    }
}

fn python(scene: &Scene, code: &str) -> Option<SandboxCommand> {
    have("/usr/bin/python3", Path::new("/usr/bin/python3").exists()).then(|| {
        let start = "from socket import *\nimport asyncio, errno, os, sys, threading";
        let script = format!("exec /usr/bin/python3 -u -c '{start}\n{code}'");
        scene.command(&script)
    })
}

fn has_ipv6() -> bool {
    have("IPv6 on loopback", TcpListener::bind("[::1]:0").is_ok())
}

fn loopback_leads_to_the_proxy_at_each_of_its_ports(scene: &Scene) {
    let code = r#"
async def ask(host, port):
    reader, _ = await asyncio.open_connection(host, port)
    return await reader.read()
for host in ["127.0.0.1", "localhost", "::1", "::ffff:127.0.0.1"]:
    for port in [61080, 61081, 81]:
        said = b"proxy %d\n" % port
        assert create_connection((host, port)).recv(99) == said == asyncio.run(ask(host, port))
"#;
    // An engine may give a container's loopback no IPv6 address.
    let code = if scene.kind == Kind::Docker { &code.replace(r#""::1", "#, "") } else { code };
    if let Some(command) = python(scene, code).filter(|_| has_ipv6()) {
        scene.output(SandboxCommand { proxy: Some(link(scene, &[81, 61081])), ..command });
    }
}

fn loopback_works_on_when_the_proxy_has_stalled(scene: &Scene) {
    let link = silent_link(scene, &[]);
    let stalled = ProxyLink::listen(&link.folder).unwrap();
    rustix::net::listen(&stalled, 1).unwrap();
    let script = "for _ in 1 2 3 4 5 6 7 8; do : < /dev/tcp/127.0.0.1/61080; done
        cat < /dev/tcp/127.0.0.1/61080; echo went on";
    assert_eq!(
        scene.output(SandboxCommand { proxy: Some(link), ..scene.command(script) }),
        "went on\n"
    );
}

fn loopback_has_the_servers_of_the_command(scene: &Scene) {
    let code = r#"
def reaches(server, *hosts):
    server.listen()
    port = server.getsockname()[1]
    for host in hosts:
        client = create_connection((host, port))
        server.accept()[0].send(b"hello")
        assert client.recv(9) == b"hello"
    server.close()
    assert socket().connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED
reaches(create_server(("127.0.0.1", 0)), "127.0.0.1", "localhost", "0.0.0.0", "::ffff:127.0.0.1")
reaches(create_server(("", 0), reuse_port=True), "127.0.0.1", "127.0.0.9")
reaches(create_server(("::", 0), family=AF_INET6, dualstack_ipv6=True), "127.0.0.1", "::1")
reaches(socket(), "127.0.0.1")

# A port that was only tried is free again, and a client may choose its own.
with socket() as probe:
    probe.bind(("127.0.0.1", 0))
    address = probe.getsockname()
server = socket()
server.bind(address)
server.listen()
create_connection(address, source_address=("127.0.0.1", 0))
"#;
    if let Some(command) = python(scene, code).filter(|_| has_ipv6()) {
        scene.output(command);
    }
}

fn loopback_serves_node(scene: &Scene) {
    if !have("/usr/bin/node", Path::new("/usr/bin/node").exists()) {
        return;
    }
    let script = r#"/usr/bin/node -e '
        os.networkInterfaces();
        const server = http.createServer((_, reply) => reply.end("own")).listen(0, async () => {
            console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
            net.connect(61080).on("end", process.exit).pipe(process.stdout);
        })'"#;
    let command = SandboxCommand { proxy: Some(link(scene, &[])), ..scene.command(script) };
    assert_eq!(scene.output(command), "own\nproxy 61080\n");
}

fn loopback_has_no_server_of_the_machine(scene: &Scene) {
    let outside = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = outside.local_addr().unwrap().port();
    let code = format!(
        r#"
def fails(attempt):
    try:
        attempt()
    except OSError:
        return
    sys.exit("line %d got through" % attempt.__code__.co_firstlineno)
def with_option(*option):
    client = socket()
    client.setsockopt(*option)
    client.connect(there)
    client.send(b"x")
there = ("127.0.0.1", {port})
# A server of its own on the same port must not vouch for the other.
own = create_server(("127.0.0.2", {port}))
fails(lambda: socket().connect(there))
fails(lambda: socket().connect(("0.0.0.0", {port})))
fails(lambda: socket(AF_INET6).connect(("::ffff:127.0.0.1", {port})))
fails(lambda: socket(AF_INET, SOCK_STREAM, 262).connect(there))
fails(lambda: socket().sendto(b"x", MSG_FASTOPEN, there))
fails(lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, there))
fails(lambda: with_option(IPPROTO_TCP, 30, 1))
"#
    );
    let Some(command) = python(scene, &code) else { return };
    scene.output(SandboxCommand { proxy: Some(link(scene, &[])), ..command });
    outside.set_nonblocking(true).unwrap();
    assert!(outside.accept().is_err());
}

/// Starts a command that prints a line when it is ready.
async fn start(sandbox: &Sandbox, command: SandboxCommand) -> (Child, String) {
    let mut child = sandbox.spawn(command, SpawnOptions::PIPED.in_background()).unwrap();
    let line = next_line(&mut child).await;
    assert!(!line.is_empty(), "{:?}", child.finished().await);
    (child, line)
}

async fn next_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
    line.trim().into()
}

fn loopback_keeps_a_wildcard_server_from_the_network(scene: &Scene) {
    let Some(address) = crate::reach::own_address() else { return };
    let code = format!(
        r#"
unbound = socket()
unbound.listen()
servers = [unbound, create_server(("", 0))]
try:
    servers.append(create_server(("{address}", 0)))
except OSError:
    print(*[server.getsockname()[1] for server in servers])
    input()
"#
    );
    let Some(command) = python(scene, &code) else { return };
    block_on(async {
        let (_running, ports) = start(&scene.sandbox, command).await;
        for port in ports.split(' ').map(|port| port.parse().unwrap()) {
            assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
            assert!(std::net::TcpStream::connect((address, port)).is_err());
        }
    });
}

fn loopback_outlasts_a_connect_that_blocks(scene: &Scene) {
    let code = r#"
full = create_server(("127.0.0.1", 0), backlog=0)
first = create_connection(full.getsockname())
stuck = socket()
threading.Thread(target=stuck.connect, args=[full.getsockname()], daemon=True).start()
while stuck.getsockname()[1] == 0:
    pass
print(create_connection(("127.0.0.1", 61080)).recv(99).decode(), end="")
os._exit(0)
"#;
    let Some(command) = python(scene, code) else { return };
    assert_eq!(
        scene.output(SandboxCommand { proxy: Some(link(scene, &[])), ..command }),
        "proxy 61080\n"
    );
}

fn loopback_is_shared_with_background_commands_only(scene: &Scene) {
    let code = r#"
server = create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
def serve():
    while True:
        server.accept()[0].send(b"served\n")
threading.Thread(target=serve, daemon=True).start()
for _ in sys.stdin:
    print(create_connection(("127.0.0.1", 61080)).recv(99).decode(), end="")
"#;
    let Some(server) = python(scene, code) else { return };
    let proxy = Some(link(scene, &[]));
    let linked = |command| SandboxCommand { proxy: proxy.clone(), ..command };
    let (own, other) = (scene.sandbox.separate(), scene.sandbox.separate());
    let ask = async |sandbox: &Sandbox, port: &str| {
        let command = linked(scene.command(&format!("cat < /dev/tcp/127.0.0.1/{port}")));
        let asking = sandbox.spawn(command, SpawnOptions::captured(999)).unwrap();
        asking.wait_with_output().await.unwrap().stdout.head
    };
    block_on(async {
        let (mut first, first_port) = start(&own, linked(server.clone())).await;
        let (mut second, second_port) = start(&own, linked(server.clone())).await;
        let (_others, _) = start(&other, linked(server)).await;
        assert_eq!(ask(&own, &first_port).await, "served\n");
        assert_eq!(ask(&own, "61080").await, "proxy 61080\n");
        assert_eq!(ask(&other, &first_port).await, "");
        assert_eq!(ask(&scene.sandbox, &first_port).await, "");

        first.stop();
        assert_eq!(first.wait().await.unwrap(), ExitStatus::Stopped);
        assert_eq!(ask(&own, &first_port).await, "");
        assert_eq!(ask(&own, &second_port).await, "served\n");
        second.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
        assert_eq!(next_line(&mut second).await, "proxy 61080");
    });
}

fn loopback_is_shared_by_containers_with_any_network(scene: &Scene) {
    let Some(image) = Image::busybox() else { return };
    let sandbox = choose(&in_docker(&image.0)).unwrap().separate();
    scene.file("work/birds", "wrens ");
    for (network, devices) in [(Network::Off, "lo\n"), (Network::On, "eth0\nlo\n")] {
        let command = |script| SandboxCommand { network, ..scene.command(script) };
        let ask = async || {
            let asking = command("wget -qO- 127.0.0.1:8080/birds; ls /sys/class/net");
            let asking = sandbox.spawn(asking, SpawnOptions::captured(999)).unwrap();
            asking.wait_with_output().await.unwrap().stdout.head
        };
        block_on(async {
            assert_eq!(ask().await, devices);
            let (mut server, _) = start(&sandbox, command("httpd -p 8080; echo up; read _")).await;
            // The end of one call's processes is not the end of the server's.
            assert_eq!([ask().await, ask().await], [(); 2].map(|()| format!("wrens {devices}")));
            server.stop();
            assert_eq!(server.wait().await.unwrap(), ExitStatus::Stopped);
            assert_eq!(ask().await, devices);
        });
    }
    sandbox.release();
    image.wait_until_unused();
}

fn loopback_that_is_shared_gives_no_more_rights(scene: &Scene) {
    let script = "echo $(id -u; id -g; grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status
        cut -d: -f1 -s /proc/net/dev; ls /; chmod 666 /dev/null 2>&1)";
    let alone = scene.output(scene.command(script));
    let shared = block_on(async { start(&scene.sandbox, scene.command(script)).await.1 });
    assert_eq!(shared, alone.trim());
}
