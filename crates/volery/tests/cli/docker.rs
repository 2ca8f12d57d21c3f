//! Teams whose commands run in containers of the real engine.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use sha2::{Digest, Sha256};
use volery_testkit::{Image, docker, have};

use crate::harness::*;
use crate::sandbox::spawn_as;
use crate::task_branches::git;

const HOLD: &str = "echo once >> count; exec 3> beacon; echo up >&3; sleep 600";

fn solo(image: &str) -> Project {
    Project::new(&format!("{SOLO}\nbackend: {{ image: '{image}' }}"))
}

fn go(project: &Project) -> Process {
    project.spawn(&["run", "-m", "Go."])
}

/// A run whose first call is under way.
fn in_mid_call(project: &Project) -> (Process, Text) {
    let (mut beacon, run) = (project.beacon("solo"), go(project));
    project.server.next().calls([shell(HOLD)]);
    beacon.wait_for("up");
    (run, beacon)
}

#[test]
fn an_activation_has_one_container_with_its_paths_and_no_keys() {
    let Some(image) = Image::busybox() else { return };
    let mut project = Project::new(&format!(
        "agents:
  solo: {{ tools: [shell.exec, grep], env: {{ TOKEN: '${{AGENT_TOKEN}}' }} }}
backend:
  image: {}
  docker:
    mounts: [{{ source: data, target: /mnt/data, description: Bird counts. }}]
    proxy: {{ https: '${{MY_PROXY}}', noProxy: '${{UNSET}}' }}",
        image.0
    ));
    project.write("data/note", "wrens");
    project.env.extend([
        ("AGENT_TOKEN", "dummy-agent-token".into()),
        ("MY_PROXY", "http://me:dummy-password@127.0.0.1:7890".into()),
        ("HTTP_PROXY", "http://localhost:3128".into()),
        ("NO_PROXY", "127.0.0.1".into()),
    ]);
    let run = go(&project);
    let first = project.server.next();
    has(first.system(), "Your workspace is /workspace, private");
    has(first.system(), "/mnt/data is read-only. Bird counts.");
    lacks(first.system(), project.scratch.path().to_str().unwrap());
    assert_eq!(image.containers(), [""; 0]);
    first.calls([shell(
        "pwd; cat /mnt/data/note > /artifacts/solo/copy; : > /tmp/kept; echo ${#TOKEN} long
         touch /mnt/data/x /artifacts/x; ls /sys/class/net; env",
    )]);

    let second = project.server.next();
    for part in [
        "/workspace\n17 long\n",
        "/mnt/data/x: Read-only",
        "/artifacts/x: Read-only",
        "eth0",
        "http_proxy=http://host.docker.internal:3128",
        "@host.docker.internal:7890",
        "NO_PROXY=127.0.0.1",
    ] {
        has(second.last(), part);
    }
    lacks(second.last(), "MODEL_KEY");
    lacks(second.last(), "dummy");
    let record = docker(&["inspect", &image.containers()[0]]);
    lacks(&record, "dummy");
    has(&record, r#""Memory": 4294967296"#);
    second.calls([
        shell("ls /tmp/kept"),
        ("grep", json!({"pattern": "wrens", "path": "/artifacts"})),
    ]);

    let third = project.server.next();
    assert_eq!(third.new_messages(), ["/tmp/kept\n[exit code 0]", "/artifacts/solo/copy\n"]);
    third.say("Done.");
    run.exits(0);
    assert_eq!(image.containers(), [""; 0]);
    lacks(&project.stored(), "dummy-password");
}

#[test]
fn the_user_who_runs_the_host_has_an_account_and_owns_the_files() {
    let accounts = "mkdir etc; printf root:x:0:0::/root:/bin/sh > etc/passwd";
    let Some(image) = Image::busybox_and(accounts) else { return };
    let socket = fs::metadata("/var/run/docker.sock").map(|socket| socket.gid());
    if !have("the engine's usual socket", socket.is_ok()) {
        return;
    }
    let project = solo(&image.0);
    let Some(run) = spawn_as(&project, false, socket.ok(), &["run", "-m", "Go."]) else { return };
    project
        .server
        .next()
        .calls([shell(": > made && : > ~/too && [ ~volery = ~ ] && [ ~root = /root ] && whoami")]);
    let result = project.server.next();
    assert_eq!(result.last(), "volery\n[exit code 0]");
    result.say("Done.");
    run.exits(0);
    let owner = |name| project.workspace("solo").join(name).metadata().unwrap().uid();
    assert!(owner("made") == owner(".") && owner("made") != 0);
}

#[test]
fn the_temporary_folder_outlasts_the_container() {
    let Some(image) = Image::busybox() else { return };
    let project = Project::new(&format!("{SOLO}\nbackend: {{ image: '{}' }}", image.0));
    let run = go(&project);
    let slow = json!({"command": "echo kept > /tmp/note; sleep 600", "timeoutMs": 1000});
    project.server.next().calls([("shell_exec", slow)]);
    let read = ("file_read", json!({"path": "/tmp/note"}));
    project.server.next().calls([read, shell("cat $TMPDIR/note")]);
    let after = project.server.next();
    has(after.new_messages()[0], "kept");
    assert_eq!(after.last(), "kept\n[exit code 0]");
    after.say("Done.");
    run.exits(0);
}

#[test]
fn a_killed_host_leaves_no_container_and_the_next_removes_only_its_own_orphans() {
    let Some(image) = Image::busybox() else { return };
    let project = solo(&image.0);
    let (run, mut beacon) = in_mid_call(&project);
    run.kill();
    beacon.whole();
    image.wait_until_unused();

    // As a host leaves one that is killed between creating and starting it.
    let orphan = |folder: &str| {
        let label =
            format!("volery.project={}", project.state("").with_file_name(folder).display());
        docker(&["create", "--label", &label, &image.0, "sh"])
    };
    let (own, foreign) = (orphan("team"), orphan("team2"));
    let run = project.spawn(&["run"]);
    let resumed = project.server.next();
    has(resumed.last(), "unknown");
    let deadline = std::time::Instant::now() + volery_testkit::PATIENCE;
    while image.containers().iter().any(|id| own.starts_with(id)) {
        assert!(std::time::Instant::now() < deadline);
    }
    resumed.say("Done.");
    run.exits(0);
    assert!(matches!(&image.containers()[..], [left] if foreign.starts_with(left)));
    assert_eq!(fs::read_to_string(project.workspace("solo").join("count")).unwrap(), "once\n");
}

#[test]
fn a_killed_container_is_an_unknown_outcome_and_the_next_call_gets_another() {
    let Some(image) = Image::busybox() else { return };
    let project = solo(&image.0);
    let (run, _beacon) = in_mid_call(&project);
    docker(&["kill", &image.containers()[0]]);
    let told = project.server.next();
    has(told.last(), "outcome is unknown: its container was stopped");
    assert_eq!(image.containers(), [""; 0]);
    told.calls([shell("cat count")]);
    let result = project.server.next();
    assert_eq!(result.last(), "once\n[exit code 0]");
    result.say("Done.");
    run.exits(0);
}

#[test]
fn p0_and_stop_end_the_container() {
    let Some(image) = Image::busybox() else { return };
    let project = solo(&image.0);
    let (_run, mut beacon) = in_mid_call(&project);
    project.exits(0, &["send", "solo", "Halt.", "--priority", "P0"]);
    beacon.whole();
    image.wait_until_unused();

    project.server.next().calls([shell("true")]);
    let _thinking = project.server.next();
    assert_eq!(image.containers().len(), 1);
    project.exits(0, &["stop"]);
    image.wait_until_unused();
}

#[test]
fn with_the_network_off_a_call_asks_for_one() {
    let Some(image) = Image::busybox() else { return };
    let project =
        Project::new(&format!("{SOLO}\nbackend: {{ image: '{}', network: off }}", image.0));
    let run = go(&project);
    let online = ("shell_exec", json!({"command": "ls /sys/class/net", "network": true}));
    project.server.next().calls([shell("ls /sys/class/net"), online]);
    has(&run.exits(3).stderr, "needs approval 1");
    project.exits(0, &["approvals", "allow", "1"]);
    let _run = project.spawn(&["run"]);
    let result = project.server.next();
    assert_eq!(result.new_messages(), ["lo\n[exit code 0]", "eth0\nlo\n[exit code 0]"]);
}

#[test]
fn git_works_in_a_worktree_from_its_top_and_from_below() {
    let Some(image) = Image::debian() else { return };
    let yaml = format!(
        "agents: {{ solo: {{ tools: [shell.exec], workspace: worktree }} }}\nbackend: {{ image: '{}' }}",
        image.0
    );
    for (folder, status) in [("", "?? new"), ("below", "?? below/new")] {
        let project = Project::new(&yaml);
        for name in ["volery.yaml", "base.yaml"] {
            let text = fs::read_to_string(project.root().join(name)).unwrap();
            project.write(&format!("below/{name}"), &text);
        }
        project.commit_all();
        let mut run = project.command(&["run", "-m", "Go."]);
        let run = Process::spawn(run.current_dir(project.root().join(folder)));
        let script = ": > new; git status --porcelain; git add -A; git commit -qm Mine
            git branch -f main HEAD; git log -1 --format=tformat:found
            echo 2>&- >> $(git rev-parse --show-toplevel)/.git";
        project.server.next().calls([shell(script)]);
        let result = project.server.next();
        assert_eq!(result.last(), format!("{status}\nfound\n[exit code 1]"));
        result.say("Done.");
        run.exits(0);
        let subject = |branch| git(&project, &["log", "-1", "--format=%s", branch]);
        assert_eq!(subject("volery/team/solo"), "Mine\n");
        assert_ne!(subject("HEAD"), "Mine\n");
    }
}

#[test]
fn git_works_in_a_folder_below_the_top_of_the_checkout() {
    let Some(image) = Image::debian() else { return };
    let agent = "agents: { solo: { tools: [shell.exec], workspace: project } }";
    let project = Project::new(&format!("{agent}\nbackend: {{ image: '{}' }}", image.0));
    for name in ["volery.yaml", "base.yaml"] {
        let text = fs::read_to_string(project.root().join(name)).unwrap();
        project.write(&format!("below/{name}"), &text);
    }
    project.commit_all();
    project.write("notes.txt", "private\n");
    git(&project, &["remote", "add", "origin", "https://ann:dummy-pass@example.org/a.git"]);
    let mut run = project.command(&["run", "--yes"]);
    let _run = Process::spawn(run.current_dir(project.root().join("below")));
    let script = ": > new; git add -A; git commit -qm Mine; cat ../notes.txt 2>&-
        git remote get-url origin; git show --format=%s --name-only";
    project.server.next().calls([shell(script)]);
    let result = project.server.next();
    assert_eq!(result.last(), "https://example.org/a.git\nMine\n\nbelow/new\n[exit code 0]");
}

#[test]
fn a_task_and_its_teams_checks_run_in_containers() {
    let Some(image) = Image::busybox_and("echo inside > where") else { return };
    let project = Project::new(&format!(
        "backend: {{ image: '{}' }}
worktree: {{ setup: ['cp -R \"$VOLERY_ROOT/.venv\" .venv'] }}
permissions: {{ allow: [shell.exec] }}
strategies:
  fix:
    intent: Fix it.
    recommended_team: {{ coordinator: {{ agent: builtin, model: main }} }}
    checks: ['cat /where; cmp .venv/expected birds.txt']",
        image.0
    ));
    project.write(".gitignore", ".venv/\n");
    project.write(".venv/expected", "inside\n");
    project.commit_all();
    let team = project.spawn(&["team", "start", "fix", "Name the bird.", "--worktree", "--wait"]);
    let done = || ("report_task_event", json!({"type": "completed", "message": "Done."}));
    project.server.next().calls([done()]);
    let sent_back = project.server.next();
    has(sent_back.last(), "inside\n");
    sent_back.calls([shell("cp /where birds.txt"), done()]);
    team.exits(0);
    image.wait_until_unused();
}

/// What the person is told when the first call fails its activation.
fn failure(project: &Project) -> String {
    let run = go(project);
    project.server.next().calls([shell("true"), shell("true")]);
    let said = run.exits(1).stderr;
    assert_eq!(project.server.unanswered(), 0);
    said
}

#[test]
fn no_engine_or_mount_source_fails_the_activation() {
    let mut project = solo("unused");
    let socket = project.scratch.path().join("no.sock");
    project.env.push(("DOCKER_HOST", format!("unix://{}", socket.display())));
    has(&failure(&project), "Start it, correct DOCKER_HOST");
    project.configure(&format!(
        "{SOLO}\nbackend: {{ image: unused, docker: {{ mounts: [{{ source: gone, target: /mnt/gone }}] }} }}"
    ));
    has(&failure(&project), "gone does not exist. Create it");
    assert!(!project.root().join("gone").exists());
}

#[test]
fn a_missing_network_is_named_by_doctor_and_fails_the_activation() {
    let Some(image) = Image::busybox() else { return };
    let backend = format!("{{ image: '{}', docker: {{ network: volery-no-such-net }} }}", image.0);
    let project = Project::new(&format!("{SOLO}\nbackend: {backend}"));
    for said in [project.exits(1, &["doctor"]).stdout, failure(&project)] {
        has(&said, "has no network `volery-no-such-net`. Create it");
        lacks(&said, "`sh`");
    }
}

/// A registry on loopback whose only image is `birds:latest`. Returns its address.
fn registry(layer: Vec<u8>) -> String {
    let digest = |bytes: &[u8]| {
        let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        format!("sha256:{hex}")
    };
    let architecture = docker(&["version", "--format", "{{.Server.Arch}}"]);
    let config = json!({
        "architecture": architecture, "os": "linux", "config": {},
        "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]},
    });
    let config = config.to_string().into_bytes();
    let kind = |name: &str| format!("application/vnd.docker.{name}");
    let part = |name, blob: &[u8]| json!({"mediaType": kind(name), "size": blob.len(), "digest": digest(blob)});
    let manifest_kind = kind("distribution.manifest.v2+json");
    let manifest = json!({
        "schemaVersion": 2, "mediaType": manifest_kind,
        "config": part("container.image.v1+json", &config),
        "layers": [part("image.rootfs.diff.tar.gzip", &layer)],
    });
    let manifest = manifest.to_string().into_bytes();
    let files = [
        ("/v2/".into(), Vec::new()),
        ("/v2/birds/manifests/latest".into(), manifest.clone()),
        (format!("/v2/birds/manifests/{}", digest(&manifest)), manifest),
        (format!("/v2/birds/blobs/{}", digest(&config)), config),
        (format!("/v2/birds/blobs/{}", digest(&layer)), layer),
    ];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            // The engine tries TLS first.
            if !matches!(reader.fill_buf(), Ok([b'G' | b'H', ..])) {
                let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
                continue;
            }
            let head: Vec<_> =
                reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let file = files.iter().find(|(path, _)| head[0].split(' ').nth(1) == Some(path));
            let (status, body) = file.map_or(("404 Not Found", &[][..]), |it| ("200 OK", &it.1));
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\ncontent-type: {manifest_kind}\r\ncontent-length: {}\r\n\
                 docker-content-digest: {}\r\nconnection: close\r\n\r\n",
                body.len(),
                digest(body)
            );
            let _ = stream.write_all(if head[0].starts_with("GET") { body } else { &[] });
        }
    });
    address
}

#[test]
fn a_missing_image_is_pulled_with_progress_or_fails_the_activation() {
    let Some(source) = Image::busybox() else { return };
    let layer = tempfile::NamedTempFile::new().unwrap();
    let container = docker(&["create", &source.0, "sh"]);
    docker(&["export", "-o", layer.path().to_str().unwrap(), &container]);
    let address = registry(fs::read(layer.path()).unwrap());
    has(&failure(&solo(&format!("{address}/none"))), "could not be pulled");

    let pulled = Image(format!("{address}/birds"));
    let project = solo(&pulled.0);
    let run = go(&project);
    project.server.next().calls([shell("echo ran")]);
    let result = project.server.next();
    assert_eq!(result.last(), "ran\n[exit code 0]");
    result.say("Done.");
    has(&run.exits(0).stderr, &format!("pulling the image {}: ", pulled.0));
}

#[test]
fn the_default_image_is_built_once_and_stands_in_for_suzumios() {
    const DOCKERFILE: &str = include_str!("../../../sandbox/src/docker/Dockerfile");
    let apt = "printf '#!/bin/sh\\necho \"$@\" >> /asked\\n' > bin/apt-get; chmod +x bin/apt-get";
    let Some(stand_in) = Image::busybox_and(apt) else { return };
    let base = DOCKERFILE.split_whitespace().nth(1).unwrap();
    let is_free = docker(&["images", "-q", "volery-runner"]).is_empty()
        && !Image::exists(base)
        && !Image::exists("suzumio-runner:dev");
    if !have("an engine without the default image or its base", is_free) {
        return;
    }
    docker(&["tag", &stand_in.0, base]);
    let _base = Image(base.into());
    let mut built = Vec::new();
    for backend in ["{ kind: docker-chat }", "{ image: 'suzumio-runner:dev' }"] {
        let project = Project::new(&format!("{SOLO}\nbackend: {backend}"));
        let run = go(&project);
        project.server.next().calls([shell("cat /asked")]);
        let result = project.server.next();
        let is_first = built.is_empty();
        built.push(Image(docker(&[
            "images",
            "--format",
            "{{.Repository}}:{{.Tag}}",
            "volery-runner",
        ])));
        has(result.last(), "curl git");
        result.say("Done.");
        assert_eq!(run.exits(0).stderr.contains("building the default image"), is_first);
    }
}
