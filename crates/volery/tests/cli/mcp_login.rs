//! Signing in to a server that is built on the official Python SDK. The tests are the browser.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};
use volery_testkit::mcp_script;

use crate::harness::*;

const REMEDY: &str = "run `volery mcp login birds`";

struct Remote {
    _process: Process,
    origin: String,
}

impl Remote {
    fn start(args: &[&str]) -> Option<Self> {
        let [python, script] = mcp_script("mcp_oauth_server.py")?;
        let mut process =
            Process::spawn(Command::new(python).arg(script).args(args).stdout(Stdio::piped()));
        process.stdout.wait_for("\n");
        let origin = format!("http://127.0.0.1:{}", process.stdout.so_far().trim());
        Some(Self { _process: process, origin })
    }

    fn yaml(&self, settings: &str) -> String {
        format!(
            "agents: {{ solo: {{ tools: [mcp.birds.*, file.read, shell.exec], workspace: project }} }}\n\
             mcp_servers: {{ birds: {{ url: '{}/mcp', tools: [whoami], allows: ['*'], {settings} }} }}",
            self.origin
        )
    }

    fn control(&self, query: &str) -> Value {
        serde_json::from_str(&get(&format!("{}/control?{query}", self.origin)).text().unwrap())
            .unwrap()
    }
}

fn get(url: &str) -> Response {
    let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    client.build().unwrap().get(url).send().unwrap()
}

/// Agrees on the page that the command prints. Returns where that sends the browser.
fn agree(login: &mut Process) -> String {
    login.stderr.wait_for("address here.");
    let printed = login.stderr.so_far();
    let page = printed.split_whitespace().find(|word| word.starts_with("http")).unwrap();
    has(page, "code_challenge_method=S256");
    get(page).headers()["location"].to_str().unwrap().into()
}

fn sign_in(project: &Project) {
    let mut login = project.spawn(&["mcp", "login", "birds"]);
    assert_eq!(get(&agree(&mut login)).status(), 200);
    assert_eq!(login.exits(0).stdout, "Signed in to `birds`.\n");
}

fn token_files(project: &Project) -> Vec<PathBuf> {
    let folder = fs::read_dir(project.scratch.path().join("state/projects/.sign-ins"));
    let files = folder.into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "json")).collect()
}

/// What a `volery doctor --json` says of the server.
fn finding(mut doctor: Process) -> String {
    let lines = doctor.stdout.whole();
    lines.lines().find(|line| line.contains(r#""area":"mcp""#)).unwrap_or_default().into()
}

fn doctor(project: &Project) -> String {
    finding(project.spawn(&["doctor", "--json"]))
}

#[test]
fn a_sign_in_is_asked_for_used_renewed_and_kept_from_agents_and_records() {
    let Some(remote) = Remote::start(&[]) else { return };
    let project = Project::new(&remote.yaml(""));
    has(&doctor(&project), REMEDY);
    let mut run = project.spawn(&["run"]);
    let first = project.server.next();
    has(first.system(), REMEDY);
    run.stderr.wait_for(&format!("the MCP server `birds` needs sign-in: {REMEDY}"));
    run.kill();

    sign_in(&project);
    let file = token_files(&project).remove(0);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut run = project.spawn(&["run", "--yes"]);
    let whoami = || ("mcp_birds_whoami", json!({}));
    let read = ("file_read", json!({"path": file}));
    project.server.next().calls([whoami(), read, shell(&format!("cat {}", file.display()))]);
    let next = project.server.next();
    assert_eq!(next.new_messages()[0], "You sent Bearer [secret]");
    lacks(&next.body.to_string(), "token_endpoint");

    remote.control("expire=0&broken=true");
    next.calls([whoami()]);
    let next = project.server.next();
    has(next.last(), "was not made: its token was not renewed");
    remote.control("broken=false");
    next.calls([whoami()]);
    let next = project.server.next();
    assert_eq!(next.last(), "You sent Bearer [secret]");

    remote.control("revoke");
    next.calls([whoami()]);
    let next = project.server.next();
    has(next.last(), "The call was not made");
    has(next.last(), REMEDY);
    run.stderr.wait_for(REMEDY);
    next.say("Please sign in.");
    run.exits(0);
    assert_eq!(token_files(&project), [] as [PathBuf; 0]);

    let stored = project.stored();
    for token in remote.control("")["issued"].as_array().unwrap() {
        lacks(&stored, token.as_str().unwrap());
    }
}

#[test]
fn processes_renew_a_token_once_between_them_and_a_run_takes_up_a_new_sign_in() {
    let Some(remote) = Remote::start(&[]) else { return };
    let project = Project::new(&remote.yaml(""));
    sign_in(&project);
    remote.control("expire=2");
    for doctor in [(); 2].map(|()| project.spawn(&["doctor", "--json"])) {
        has(&finding(doctor), "answers, with 1 tool");
    }
    assert_eq!(remote.control("")["renewals"], 1);

    let run = project.spawn(&["run"]);
    let first = project.server.next();
    // The connection knows the earlier client, and the new token is old enough to need renewing.
    sign_in(&project);
    let file = token_files(&project).remove(0);
    let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    record["credentials"]["token_received_at"] = json!(1);
    fs::write(file, record.to_string()).unwrap();
    first.call("mcp_birds_whoami", json!({}));
    let next = project.server.next();
    assert_eq!(next.last(), "You sent Bearer [secret]");
    assert_eq!(remote.control("")["renewals"], 2);
    next.say("Done.");
    run.exits(0);
}

#[test]
fn an_address_can_be_pasted_and_the_tokens_go_to_no_other_url() {
    let Some(remote) = Remote::start(&[]) else { return };
    let project = Project::new(&remote.yaml(""));
    let (typed, mut keyboard) = std::io::pipe().unwrap();
    let mut login = Process::spawn(project.command(&["mcp", "login", "birds"]).stdin(typed));
    let answer = agree(&mut login);
    let forged = answer.replace("state=", "state=x");
    assert_eq!(get(&forged).status(), 400);
    writeln!(keyboard, "{forged}").unwrap();
    login.stderr.wait_for("That is not the address");
    write!(keyboard, " {} \r\n", answer.trim_start_matches("http://")).unwrap();
    login.exits(0);

    // A refusal leaves that sign-in as it is.
    let mut login = project.spawn(&["mcp", "login", "birds"]);
    get(&agree(&mut login).replace("code=", "error=access_denied&x="));
    has(&login.exits(1).stderr, "the sign-in was refused: access_denied");
    has(&doctor(&project), "answers");

    project.configure(&remote.yaml("").replace("/mcp'", "/mcp?other'"));
    has(&doctor(&project), REMEDY);
    project.configure(&remote.yaml(""));
    has(&project.exits(0, &["mcp", "logout", "birds"]).stdout, "Deleted");
    assert_eq!(token_files(&project), [] as [PathBuf; 0]);
    has(&project.exits(0, &["mcp", "logout", "birds"]).stdout, "not signed in");
}

#[test]
fn a_client_that_was_registered_by_hand_signs_in_and_renews_with_its_secret() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let redirect = format!("http://localhost:{port}/callback");
    let Some(remote) = Remote::start(&["--only-client-at", &redirect]) else { return };
    let mut project = Project::new(&remote.yaml(""));
    let login = ["mcp", "login", "birds"];
    has(&project.exits(1, &login).stderr, "set `oauth.client_id`");

    let client = format!("client_id: by-hand, client_secret_env: BIRDS, callback_port: {port}");
    project.configure(&remote.yaml(&format!("oauth: {{ {client}, scopes: other }}")));
    has(&project.exits(2, &login).stderr, "BIRDS is not set");
    project.env.push(("BIRDS", "dummy-client-secret".into()));
    sign_in(&project);
    has(&doctor(&project), "add birds to its `oauth.scopes`");

    project.configure(&remote.yaml(&format!("oauth: {{ {client} }}")));
    sign_in(&project);
    project.env.pop();
    remote.control("expire=0");
    has(&doctor(&project), "answers");
    assert_eq!(remote.control("")["renewals"], 1);
}

#[test]
fn a_server_that_is_unknown_local_or_untrusted_is_not_signed_in_to() {
    let mut project = Project::new("");
    project.configure(&format!(
        "{SOLO}\nmcp_servers: {{ near: {{ command: 'true' }}, far: {{ url: '{}' }} }}",
        project.server.url()
    ));
    has(&project.exits(2, &["mcp", "login", "fra"]).stderr, "This project has near, far");
    has(&project.exits(2, &["mcp", "login", "near"]).stderr, "only a server with a `url`");
    project.env.push(("VOLERY_TRUST", "0".into()));
    has(&project.exits(3, &["mcp", "login", "far"]).stderr, "mcp_servers.far");
    assert_eq!(doctor(&project), "");
    assert_eq!(project.server.unanswered(), 0);
}
