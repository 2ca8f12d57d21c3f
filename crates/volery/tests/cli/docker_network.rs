//! Containers whose only way out is the proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::json;
use volery_testkit::{Image, have};

use crate::harness::*;
use crate::sandbox::spawn_as;

/// A web server on loopback for the files in a folder.
pub struct FileServer {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl FileServer {
    pub fn of(folder: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (folder, requests) = (folder.to_owned(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                requests.lock().unwrap().push(head.join("\n"));
                let body = std::fs::read(folder.join(path.trim_start_matches('/')));
                let status = if body.is_ok() { "200 OK" } else { "404 Not Found" };
                let body = body.unwrap_or_default();
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        server
    }

    /// The head of each.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn listing(image: &Image) -> (Project, FileServer, FileServer) {
    let project = Project::new("");
    project.write("site/birds", "wrens\n");
    let site = project.root().join("site");
    let (listed, other) = (FileServer::of(&site), FileServer::of(&site));
    project.configure(&format!(
        "{SOLO}
backend:
  image: {}
  docker: {{ proxy: {{ http: 'http://127.0.0.1:{}' }} }}
  network:
    download: [{{ host: '127.0.0.1:{}', headers: {{ X-Key: '${{MODEL_KEY}}' }} }}]",
        image.0, other.port, listed.port
    ));
    (project, listed, other)
}

#[test]
fn an_image_with_no_c_library_reaches_listed_hosts_and_nothing_else() {
    let Some(image) = Image::busybox() else { return };
    let (project, listed, other) = listing(&image);
    let run = project.spawn(&["run", "-m", "Go."]);
    let fetch = |how: &str, port| shell(&format!("wget -qO- {how} http://127.0.0.1:{port}/birds"));
    let slow = json!({"command": "sleep 600", "timeoutMs": 100});
    project.server.next().calls([
        fetch("", listed.port),
        // In a container, -1 means no process but the command's own.
        shell(
            "[ $PPID = 1 ] && kill -KILL -1; ls /sys/class/net; cat $SSL_CERT_FILE | head -1; env",
        ),
        fetch("-Y off", listed.port),
        fetch("--post-data=x", listed.port),
        fetch("", other.port),
        fetch("-Y off", other.port),
        ("shell_exec", slow),
        fetch("", listed.port),
    ]);
    let next = project.server.next();
    let [proxied, inside, forwarded, upload, unlisted, direct, _, anew] = next.new_messages()[..]
    else {
        panic!("{:?}", next.new_messages())
    };
    assert_eq!([proxied, forwarded, anew], ["wrens\n[exit code 0]"; 3]);
    assert!(inside.starts_with("lo\n-----BEGIN CERTIFICATE"), "{inside}");
    has(inside, "http_proxy=http://127.0.0.1:61080");
    lacks(inside, "[secret]");
    has(upload, "403");
    has(unlisted, "Volery's proxy refused");
    has(direct, "Connection refused");
    next.say("Done.");
    run.exits(0);
    assert_eq!(other.requests(), [""; 0]);
    assert!(listed.requests().iter().all(|head| head.starts_with("GET") && head.contains(KEY)));
    assert_eq!(image.containers(), [""; 0]);
}

#[test]
fn a_user_other_than_root_reaches_the_proxy() {
    let Some(image) = Image::busybox() else { return };
    let group = std::fs::metadata("/var/run/docker.sock").map(|socket| socket.gid());
    if !have("the engine's usual socket", group.is_ok()) {
        return;
    }
    let (project, listed, _) = listing(&image);
    let Some(run) = spawn_as(&project, false, group.ok(), &["run", "-m", "Go."]) else { return };
    let fetch = format!("wget -qO- http://127.0.0.1:{}/birds", listed.port);
    project.server.next().calls([shell(&fetch)]);
    let next = project.server.next();
    assert_eq!(next.last(), "wrens\n[exit code 0]");
    next.say("Done.");
    run.exits(0);
}

#[test]
fn no_command_runs_where_the_ports_cannot_be_opened() {
    let Some(image) = Image::busybox() else { return };
    let (project, ..) = listing(&image);
    let run = project.spawn(&["run", "-m", "Go."]);
    project.server.next().calls([shell("true")]);
    project.server.next().say("Done.");
    run.exits(0);
    let copy = project.state("proxy/executable").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::write(copy.path().join("volery"), "for another machine").unwrap();

    let run = project.spawn(&["run", "-m", "Again."]);
    project.server.next().calls([shell(": > ran")]);
    has(&run.exits(1).stderr, "a container cannot reach Volery's proxy");
    assert!(!project.workspace("solo").join("ran").exists());
    image.wait_until_unused();
}

#[test]
fn the_setup_downloads_through_the_proxy() {
    let Some(image) = Image::busybox() else { return };
    let (project, listed, _) = listing(&image);
    let address = format!("127.0.0.1:{}", listed.port);
    project.configure(&format!(
        "{SOLO}
backend:
  image: {}
  setup: ['wget http://{address}/birds']
  network: {{ download: ['{address}'] }}",
        image.0
    ));
    let run = project.spawn(&["run", "-m", "Go."]);
    project.server.next().calls([shell("cat birds")]);
    let next = project.server.next();
    assert_eq!(next.last(), "wrens\n[exit code 0]");
    next.say("Done.");
    run.exits(0);
}

#[test]
fn a_background_server_is_reached_by_later_calls_and_ends_with_the_run() {
    let Some(image) = Image::busybox() else { return };
    let (project, listed, _) = listing(&image);
    let run = project.spawn(&["run", "-m", "Go."]);
    let fetch = format!("wget -qO- http://127.0.0.1:{}/birds", listed.port);
    let serve = format!("{fetch} > copy; httpd -p 8080; echo up; sleep 600");
    project.server.next().calls([("shell_exec", json!({"command": serve, "background": true}))]);
    let mut next = project.server.next();
    while !next.last().contains("up") {
        next.call("shell_process", json!({"process": 1, "waitMs": 60_000}));
        next = project.server.next();
    }
    next.calls([shell(&format!("wget -Y off -qO- http://127.0.0.1:8080/copy; {fetch}"))]);
    let next = project.server.next();
    assert_eq!(next.last(), "wrens\nwrens\n[exit code 0]");
    next.say("Done.");
    run.exits(0);
    assert_eq!(image.containers(), [""; 0]);
}

#[test]
fn calls_in_a_worktree_keep_one_container_with_the_proxy() {
    let Some(image) = Image::debian() else { return };
    let project = Project::new(&format!(
        "agents: {{ solo: {{ tools: [shell.exec], workspace: worktree }} }}
backend: {{ image: '{}', network: {{ download: [birds.example] }} }}",
        image.0
    ));
    project.commit_all();
    let run = project.spawn(&["run", "-m", "Go."]);
    let commit = || shell("cat /etc/hostname; echo >> log; git add -A; git commit -qm Mine");
    project.server.next().calls([commit(), commit(), commit()]);
    let next = project.server.next();
    let results = next.new_messages();
    assert!(results.iter().all(|it| *it == results[0]), "{results:?}");
    has(results[0], "[exit code 0]");
    next.say("Done.");
    run.exits(0);
}
