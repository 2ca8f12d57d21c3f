//! Real pip, uv, npm, cargo and git, through the proxy to servers of the test's own.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use volery_testkit::{PUBLIC_SITES, WebReply, WebRequest, WebServer, program, python_with};

use crate::harness::*;

pub const INDEX: &str = PUBLIC_SITES[0];

#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A package index with the wheels `feathers` and `twigs`, whose modules each hold a `COUNT`.
pub fn python_index() -> Option<WebServer> {
    program("python3")?;
    let folder = tempfile::tempdir().unwrap();
    let wheel = |name: &str| {
        let script = format!(
            "mkdir {name}-1.dist-info; echo COUNT = 3 > {name}.py; cd {name}-1.dist-info
             printf 'Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n' > METADATA
             printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > WHEEL
             touch RECORD; cd ..; python3 -m zipfile -c {name}.whl {name}.py {name}-1.dist-info"
        );
        sh(folder.path(), &script);
        (name.to_owned(), std::fs::read(folder.path().join(format!("{name}.whl"))).unwrap())
    };
    let wheels = ["feathers", "twigs"].map(wheel);
    Some(WebServer::start(move |request| {
        let Some((name, bytes)) = wheels.iter().find(|(name, _)| request.path.contains(name))
        else {
            return WebReply::status(404);
        };
        match request.path.ends_with(".whl") {
            true => WebReply::ok(bytes.clone()).with("cache-control", "max-age=3600"),
            false => WebReply::ok(format!("<a href='/{name}-1-py3-none-any.whl'>{name}</a>"))
                .with("content-type", "text/html"),
        }
    }))
}

fn downloading(web: &WebServer) -> Option<Project> {
    Project::new(&format!("{SOLO}\nbackend: {{network: {{download: [{INDEX}]}}}}")).behind(web)
}

#[test]
fn pip_installs() {
    let Some(web) = python_index() else { return };
    let Some(project) = downloading(&web) else { return };
    let result = project.results(&[&format!(
        "python3 -m venv v && v/bin/pip install -q --disable-pip-version-check \
         -i https://{INDEX}/simple feathers && v/bin/python -c 'import feathers; print(feathers.COUNT)'"
    )]);
    assert_eq!(result, ["3\n[exit code 0]"]);
}

#[test]
fn uv_installs() {
    let (Some(python), Some(web)) = (python_with(&["uv"]), python_index()) else { return };
    let Some(mut project) = downloading(&web) else { return };
    let folder = python.parent().unwrap().canonicalize().unwrap();
    project.env.push(("PATH", format!("/usr/bin:/bin:{}", folder.display())));
    let result = project.results(&[&format!(
        "uv venv -q v && uv pip install -q -p v --default-index https://{INDEX}/simple feathers \
         && v/bin/python -c 'import feathers; print(feathers.COUNT)'"
    )]);
    assert_eq!(result, ["3\n[exit code 0]"]);
}

#[test]
fn npm_installs() {
    let (Some(_), folder) = (program("npm"), tempfile::tempdir().unwrap()) else { return };
    sh(
        folder.path(),
        r#"mkdir package; echo '{"name": "wren", "version": "1.0.0"}' > package/package.json
           echo 'console.log(3)' > package/index.js; tar czf wren.tgz package"#,
    );
    let archive = std::fs::read(folder.path().join("wren.tgz")).unwrap();
    let web = WebServer::start(move |request| match &*request.path {
        "/wren" => {
            let dist = json!({"tarball": "https://localhost/wren.tgz"});
            let version = json!({"name": "wren", "version": "1.0.0", "dist": dist});
            WebReply::ok(json!({"name": "wren", "versions": {"1.0.0": version}}).to_string())
        }
        "/wren.tgz" => WebReply::ok(archive.clone()),
        _ => WebReply::status(404),
    });
    let yaml = format!("{SOLO}\nbackend: {{network: {{download: ['{}']}}}}", web.host());
    let Some(project) = Project::new(&yaml).behind(&web) else { return };
    // A `cafile` in npm's settings would make it pass over `NODE_EXTRA_CA_CERTS`.
    let result = project.results(&[&format!(
        "echo cafile=/etc/ssl/certs/ca-certificates.crt > .npmrc; echo {{}} > package.json
         npm install -s --no-audit --no-update-notifier --fetch-retries 0 --replace-registry-host always \
           --registry https://{} wren && node -e 'require(\"wren\")'",
        web.host()
    )]);
    assert_eq!(result, ["3\n[exit code 0]"]);
}

#[test]
fn cargo_fetches() {
    let (Some(_), folder) = (program("cargo"), tempfile::tempdir().unwrap()) else { return };
    let digest = sh(
        folder.path(),
        "mkdir -p wren-1.0.0/src; touch wren-1.0.0/src/lib.rs
         printf '[package]\\nname = \"wren\"\\nversion = \"1.0.0\"\\n' > wren-1.0.0/Cargo.toml
         tar czf wren.crate wren-1.0.0; sha256sum wren.crate | cut -c1-64",
    );
    let entry = json!({
        "name": "wren", "vers": "1.0.0", "deps": [], "cksum": digest.trim(), "features": {},
    });
    let archive = std::fs::read(folder.path().join("wren.crate")).unwrap();
    let web = WebServer::start(move |request| match &*request.path {
        "/config.json" => WebReply::ok(format!(r#"{{"dl": "https://{INDEX}/files"}}"#)),
        "/wr/en/wren" => WebReply::ok(entry.to_string()),
        _ => WebReply::ok(archive.clone()),
    });
    let Some(mut project) = downloading(&web) else { return };
    for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let usual = std::env::home_dir().map(|home| home.join(usual).display().to_string());
        project.env.extend(std::env::var(name).ok().or(usual).map(|folder| (name, folder)));
    }
    let result = project.results(&[&format!(
        "export CARGO_REGISTRIES_OWN_INDEX=sparse+https://{INDEX}/; cargo init -q --vcs none --name nest \
         && echo 'wren = {{ version = \"1\", registry = \"own\" }}' >> Cargo.toml && cargo fetch"
    )]);
    has(&result[0], "Downloaded wren v1.0.0");
    has(&result[0], "[exit code 0]");
}

/// Git's own server, as a web server runs it.
fn git_server(root: &Path, request: &WebRequest) -> WebReply {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let header = |name: &str| request.headers.get(name).cloned().unwrap_or_default();
    let mut server = Command::new("git");
    server.arg("http-backend").stdin(Stdio::piped()).stdout(Stdio::piped());
    server.env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1").env("REMOTE_USER", "ann");
    server.env("REQUEST_METHOD", &request.method).env("PATH_INFO", path).env("QUERY_STRING", query);
    server.env("CONTENT_TYPE", header("content-type")).env("GIT_PROTOCOL", header("git-protocol"));
    let mut server = server.spawn().unwrap();
    server.stdin.take().unwrap().write_all(&request.body).unwrap();
    let output = server.wait_with_output().unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap());
    let head = String::from_utf8_lossy(head).into_owned();
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.fold(WebReply::ok(&body[4..]), |reply, (name, value)| reply.with(name, value))
}

#[test]
fn git_fetches_by_either_protocol_and_cannot_push() {
    let (Some(_), folder) = (program("git"), tempfile::tempdir().unwrap()) else { return };
    let commit = "git -c user.name=Ann -c user.email=ann@example.org commit -q --allow-empty -m";
    // With this many branches, Git compresses its request.
    let script = format!("for n in $(seq 40); do {commit} $n; git branch b$n; done");
    sh(folder.path(), &format!("git init -q -b main birds; cd birds; {script}"));
    let root = folder.path().to_owned();
    let web = WebServer::start(move |request| git_server(&root, request));
    let Some(project) = downloading(&web) else { return };
    let url = format!("https://{INDEX}/birds/.git");
    let results = project.results(&[
        &format!("git clone -q {url} new && git -C new rev-list --count HEAD"),
        &format!("git -c protocol.version=0 clone -q --depth 2 {url} old && git -C old rev-list --count HEAD"),
        &format!("cd new && {commit} Mine && git fetch -q && git push -q origin HEAD:mine"),
    ]);
    assert_eq!(results[..2], ["40\n[exit code 0]", "2\n[exit code 0]"]);
    has(&results[2], "open only for downloads");
    assert_eq!(sh(folder.path(), "git -C birds branch --list mine"), "");
}

#[test]
fn git_fetches_shallow_and_partial_clones_and_sends_no_free_text() {
    let (Some(_), folder) = (program("git"), tempfile::tempdir().unwrap()) else { return };
    sh(
        folder.path(),
        "for format in sha1 sha256; do (git init -q -b main --object-format=$format $format; cd $format
           for key in allowFilter allowAnySHA1InWant; do git config uploadpack.$key true; done
           for n in $(seq 9); do echo $n > count; git add count
             git -c user.name=Ann -c user.email=ann@example.org commit -qm $n; git branch b$n; done)
         done",
    );
    let root = folder.path().to_owned();
    let web = WebServer::start(move |request| git_server(&root, request));
    let Some(project) = downloading(&web) else { return };
    let script = |(version, format)| {
        format!(
            "set -e; cd $(mktemp -d); export GIT_USER_AGENT='git/2 wren'; url=https://{INDEX}/{format}/.git
             git config --global protocol.version {version}
             count() {{ git -C $1 rev-list --count HEAD; }}
             git clone -q --depth 1 $url a; git -C a fetch -q --deepen 2; count a
             git -C a fetch -q --unshallow; count a; git -C a fetch -q origin $(seq -f b%g 9)
             git clone -q --shallow-exclude b5 $url b; count b
             git clone -q --shallow-since 2001-01-01 $url c; count c
             git clone -q --filter=blob:none $url d; git -C d show HEAD~2:count
             git clone -q --filter=tree:1 --filter=blob:limit=1k $url e; cat e/count"
        )
    };
    let scripts = [(0, "sha1"), (2, "sha1"), (0, "sha256"), (2, "sha256")].map(script);
    let results = project.results(&scripts.each_ref().map(String::as_str));
    assert_eq!(results, ["3\n9\n4\n9\n7\n9\n[exit code 0]"; 4]);
    for request in web.requests() {
        lacks(&format!("{:?} {}", request.headers, String::from_utf8_lossy(&request.body)), "wren");
    }
}
