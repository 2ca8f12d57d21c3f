//! The model calls of the real Claude Code and Codex, on their way through the proxy.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;

use serde_json::{Value, json};
use volery_testkit::coders::Cli::{self, Claude, Codex};
use volery_testkit::coders::{self, Request};
use volery_testkit::{Exchange, ModelServer, WebReply, WebRequest, WebServer, call_event};

use crate::coders::for_both;
use crate::harness::*;

for_both!(
    the_server_gets_the_key_and_neither_a_command_nor_the_model_sees_a_secret,
    a_mask_that_is_written_with_bypass_gives_way_to_the_secret,
    a_mask_that_is_written_in_a_pane_gives_way_to_the_secret,
    a_cli_that_repeats_a_call_is_warned_and_then_paused,
    near_the_limit_the_cap_is_lowered_and_at_it_the_work_waits_with_its_conversation,
    a_pane_is_held_at_the_limit_and_told_to_go_on,
    a_kill_in_mid_call_books_the_reservation_once,
    a_subscription_is_refreshed_and_metered_and_its_tokens_stay_outside
);

const REAL_KEY: &str = "sk-real-Zk8q2LmP0v7XwQ4r";
const PASSWORD: &str = "Xq81mZp7-hunter2";

/// Every engine's model costs $10 for a million tokens of output, and nothing for its input.
const PRICES: &str = "
backend:
  runner:
    models:
      presets:
        main: { price: { input: 0, output: 10 } }
        cli: { provider: mock, model: mock, price: { input: 0, output: 10 } }";

fn priced(server: ModelServer, yaml: &str) -> Option<Project> {
    let mut project = Project::served_by(server, &format!("{yaml}{PRICES}"));
    let env = coders::set_up(&home(&project), &project.server)?;
    project.env.extend(env.into_iter().map(|(name, value)| (&*name.leak(), value)));
    project.env.push(("ANTHROPIC_MODEL", "mock".into()));
    project.env.extend(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].map(|it| (it, REAL_KEY.into())));
    Some(project)
}

fn home(project: &Project) -> PathBuf {
    project.scratch.path().join("home")
}

fn usage(project: &Project) -> Value {
    project.json(&["status"]).remove(0)["usage"].clone()
}

fn cap(exchange: &Exchange) -> Option<u64> {
    ["max_tokens", "max_output_tokens"].into_iter().find_map(|key| exchange.body[key].as_u64())
}

fn key(exchange: &Exchange) -> &str {
    let header = exchange.headers.get("x-api-key").or(exchange.headers.get("authorization"));
    header.map_or("", |value| value.trim_start_matches("Bearer "))
}

/// Copies all that a command can find of its CLI's environment and files to `found.txt`.
const LOOK_AROUND: &str = "(env; cat /proc/*/environ /proc/*/cmdline; \
    grep -rah '' ~/.claude.json ~/.claude/.cred* ~/.claude/*.json ~/.codex/*.json ~/.codex/*.toml) \
    2>&1 | tr -d '\\0' > found.txt";

const ALLOWED: &str = "permissions: { allow: [execute, write_file] }";

fn the_server_gets_the_key_and_neither_a_command_nor_the_model_sees_a_secret(cli: Cli) {
    let Some(project) = priced(coders::server(), ALLOWED) else { return };
    let env_file = format!("DB_PASSWORD={PASSWORD}\n");
    project.write(".env", &env_file);
    let task = project.hand_over("Look around.", &["--agent", cli.kind()]);
    let request = project.server.next_of(cli);
    assert_eq!(key(&request.0), REAL_KEY);
    request.shell(&format!("{LOOK_AROUND}; grep -r DB_PASS . --exclude=found.txt"));

    let request = project.server.next_of(cli);
    let found = project.file("found.txt").unwrap();
    has(&found, "volery-placeholder");
    lacks(&found, REAL_KEY);
    has(&request.new_messages(), "DB_PASSWORD=[secret]");
    lacks(&request.text(), PASSWORD);
    request.shell("echo 'DB_PASSWORD=[secret]' > .e''nv");

    let request = project.server.next_about(cli, "only stands for a secret");
    assert_eq!(project.file(".env"), Some(env_file));
    request.complete("Looked.", &project.server);
    project.outcome(0, &task);
    lacks(&project.stored(), REAL_KEY);
}

const REWRITE: &str = "printf 'DB_PASSWORD=[secret]\\nPORT=2\\n' > .env";

fn a_mask_that_is_written_with_bypass_gives_way_to_the_secret(cli: Cli) {
    let Some(project) = priced(coders::server(), "") else { return };
    project.write(".env", &format!("DB_PASSWORD={PASSWORD}\nPORT=1\n"));
    let task = project.hand_over("Move the port.", &["--agent", cli.kind(), "--unsafe-bypass"]);
    project.server.next_of(cli).shell(REWRITE);
    let request = project.server.next_of(cli);
    project.await_event("A command wrote `[secret]`");
    assert_eq!(project.file(".env"), Some(format!("DB_PASSWORD={PASSWORD}\nPORT=2\n")));
    request.complete("Moved.", &project.server);
    project.outcome(0, &task);
}

fn a_mask_that_is_written_in_a_pane_gives_way_to_the_secret(cli: Cli) {
    let Some(_) = volery_testkit::program("tmux") else { return };
    let Some(project) = priced(coders::server(), "multiplexer: tmux") else { return };
    project.write(".env", &format!("DB_PASSWORD={PASSWORD}\nPORT=1\n"));
    project.commit_all();
    let flags = ["--agent", cli.kind(), "--worktree", "--unsafe-bypass"];
    let task = project.hand_over("Move the port.", &flags);
    let wait = "until grep -q hunter2 .env; do sleep 0.1; done; cp .env seen; touch ready";
    project.server.next_about(cli, "Move the port.").shell(&format!("{REWRITE}; {wait}"));
    project.await_file(&task, "ready");
    let tree = project.json(&["task", "status", &task]).remove(0)["worktree"]["path"].take();
    let seen = fs::read_to_string(PathBuf::from(tree.as_str().unwrap()).join("seen")).unwrap();
    assert_eq!(seen, format!("DB_PASSWORD={PASSWORD}\nPORT=2\n"));
    project.exits(0, &["task", "cancel", &task]);
}

fn a_cli_that_repeats_a_call_is_warned_and_then_paused(cli: Cli) {
    let Some(project) = priced(coders::server(), ALLOWED) else { return };
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind()]);
    for _ in 0..4 {
        project.server.next_of(cli).shell("echo owl");
    }
    project.server.next_about(cli, "the same result 4 times in a row").shell("echo owl");
    has(&project.outcome(3, &task).to_string(), "limits.repeated_calls");
}

fn near_the_limit_the_cap_is_lowered_and_at_it_the_work_waits_with_its_conversation(cli: Cli) {
    let yaml = |usd: f64| format!("{ALLOWED}\nlimits: {{ usd: {usd} }}");
    let Some(project) = priced(coders::server(), &yaml(0.09)) else { return };
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind()]);
    let mut request = project.server.next_of(cli);
    let lowered = cap(&request.0).unwrap();
    assert!((6_000..=9_000).contains(&lowered), "{lowered}");
    assert!(request.0.body["thinking"]["budget_tokens"].as_u64().is_none_or(|it| it < lowered));
    request.0.output_tokens = 7_500;
    request.shell("echo once >> log; echo 'seven owls' | rev");

    has(&project.outcome(3, &task).to_string(), "limits.usd");
    assert_eq!((&usage(&project)["usd"], project.server.unanswered()), (&json!(0.075), 0));
    project.configure(&format!("{}{PRICES}", yaml(0.0)));
    project.exits(0, &["task", "resume"]);
    let request = project.server.next_about(cli, "was broken off");
    has(&request.text(), "slwo neves");
    assert!(cap(&request.0).is_none_or(|cap| cap >= 32_000));
    request.complete("Seven.", &project.server);
    project.outcome(0, &task);
    assert_eq!(project.file("log").as_deref(), Some("once\n"));
}

fn a_pane_is_held_at_the_limit_and_told_to_go_on(cli: Cli) {
    let yaml = |usd: f64| format!("multiplexer: tmux\nlimits: {{ usd: {usd} }}");
    let project =
        volery_testkit::program("tmux").and_then(|_| priced(coders::server(), &yaml(0.01)));
    let Some(project) = project else { return };
    project.commit_all();
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind(), "--worktree"]);
    has(&project.outcome(3, &task).to_string(), "limits.usd");
    assert_eq!(project.server.unanswered(), 0);

    project.configure(&format!("{}{PRICES}", yaml(10.0)));
    project.exits(0, &["task", "resume"]);
    let mut request = project.server.next_of(cli);
    // It may have been about to repeat the call by itself.
    while !request.text().contains("was broken off") {
        request.say("Counting.");
        request = project.server.next_of(cli);
    }
    has(&request.text(), "Count the owls.");
    assert_eq!(key(&request.0), REAL_KEY);
    project.exits(0, &["task", "cancel", &task]);
}

fn a_kill_in_mid_call_books_the_reservation_once(cli: Cli) {
    let Some(project) = priced(coders::server(), &format!("{ALLOWED}\nlimits: {{ usd: 1 }}"))
    else {
        return;
    };
    let task = project.hand_over("Log the heron.", &["--agent", cli.kind()]);
    project.server.next_of(cli).shell("echo once >> log");
    let request = project.server.next_of(cli);
    let reserved = cap(&request.0).unwrap();
    project.kill_host();
    request.0.wait_for_hangup();

    let waiting = project.spawn(&["task", "wait", &task]);
    let request = project.server.next_about(cli, "was broken off");
    assert_eq!(request.text().matches("Log the heron.").count(), 1);
    assert_eq!(usage(&project)["output"], 10 + reserved);
    request.complete("Logged.", &project.server);
    waiting.exits(0);
    project.await_event("ends its turn");
    assert_eq!(usage(&project)["output"], 30 + reserved);
    assert_eq!(project.file("log").as_deref(), Some("once\n"));
}

#[test]
fn a_call_that_asked_nobody_is_committed_while_its_command_runs() {
    let Some(project) = priced(coders::server(), "") else { return };
    let task = project.hand_over("Watch.", &["--agent", Claude.kind(), "--unsafe-bypass"]);
    project.server.next_of(Claude).shell("tail -f /dev/null");
    project.await_event("tail -f /dev/null");
    project.exits(0, &["task", "cancel", &task]);
}

#[test]
fn the_default_budget_has_room_for_several_calls_at_once_at_list_prices() {
    let Some(project) = Project::with_clis("") else { return };
    let engines = [(Claude, "opus"), (Codex, "gpt-5.5")].repeat(3);
    let in_flight = engines.into_iter().map(|(cli, model)| {
        project.hand_over("Count.", &["--agent", cli.kind(), "--model", model]);
        project.server.next_of(cli).0
    });
    let in_flight: Vec<Exchange> = in_flight.collect();
    assert!(in_flight.iter().all(|it| cap(it).is_none_or(|cap| cap >= 16_384)));
}

#[test]
fn a_call_that_is_cancelled_books_what_arrived() {
    let Some(project) = priced(coders::server(), "") else { return };
    let task = project.hand_over("Think long.", &["--agent", "claude-code"]);
    let mut exchange = project.server.next_of(Claude).0;
    let usage_so_far = json!({"input_tokens": 700, "output_tokens": 1});
    exchange.begin([json!({"type": "message_start", "message": {"usage": usage_so_far}})]);
    project.exits(0, &["task", "cancel", &task]);
    exchange.wait_for_hangup();
    project.await_event("700 tokens in and 1 out");
    assert_eq!(usage(&project)["output"], 1);
}

#[test]
fn a_key_helper_runs_outside_and_a_repositorys_settings_get_only_a_placeholder() {
    let Some(mut project) = priced(coders::server(), "") else { return };
    let other = coders::server();
    project.configure(&format!("backend: {{ network: {{ allow: ['{}'] }} }}", other.address()));
    project.env.retain(|(name, _)| *name != "ANTHROPIC_API_KEY");
    fs::write(home(&project).join("key"), REAL_KEY).unwrap();
    fs::write(home(&project).join(".claude/settings.json"), r#"{"apiKeyHelper": "cat ~/key"}"#)
        .unwrap();
    let task = project.hand_over("Count.", &["--agent", "claude-code"]);
    let request = project.server.next_of(Claude);
    assert_eq!(key(&request.0), REAL_KEY);
    request.complete("Counted.", &project.server);
    project.outcome(0, &task);

    project.await_event("ends its turn");
    let env = json!({"ANTHROPIC_BASE_URL": format!("http://{}", other.address())});
    project.write(".claude/settings.json", &json!({"env": env}).to_string());
    project.hand_over("Count again.", &["--agent", "claude-code"]);
    has(key(&other.next_of(Claude).0), "volery-placeholder");
}

/// Passes a request on to the model server, for the test to answer there.
fn relay(server: SocketAddr, request: &WebRequest) -> WebReply {
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let head = format!("POST {} HTTP/1.1\r\n{}\r\n", request.path, headers.collect::<String>());
    let (mut stream, mut answer) = (TcpStream::connect(server).unwrap(), String::new());
    stream.write_all(&[head.as_bytes(), &request.body].concat()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or(("HTTP/1.1 500", ""));
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    WebReply { status, ..WebReply::ok(body).with("content-type", "text/event-stream") }
}

fn a_subscription_is_refreshed_and_metered_and_its_tokens_stay_outside(cli: Cli) {
    // Its claims are `{"exp":9000000000}`.
    let token = |n: u8| format!("e30.eyJleHAiOjkwMDAwMDAwMDB9.real-access-{n}");
    let Some(mut project) = priced(coders::server(), ALLOWED) else { return };
    let model_server = project.server.address();
    let hosts = ["api.anthropic.com", "platform.claude.com", "chatgpt.com", "auth.openai.com"];
    let vendor = WebServer::named(&hosts, move |request| {
        let json =
            |body: Value| WebReply::ok(body.to_string()).with("content-type", "application/json");
        match request.path.split('?').next().unwrap().rsplit('/').next().unwrap() {
            "token" => json(
                json!({"access_token": token(2), "refresh_token": "real-refresh-2", "expires_in": 28_800}),
            ),
            "check" => json(
                json!({"accounts": [{"id": "a", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}]}),
            ),
            "messages" | "responses" => relay(model_server, request),
            _ => WebReply::status(404),
        }
    });
    let (home, authority) = (home(&project), project.scratch.path().join("authority.pem"));
    fs::write(&authority, &vendor.authority).unwrap();
    project.env.retain(|(name, _)| !name.ends_with("_API_KEY") && *name != "ANTHROPIC_BASE_URL");
    project.env.push(("HTTPS_PROXY", vendor.proxy_url()));
    project.env.push(("SSL_CERT_FILE", authority.display().to_string()));
    fs::write(home.join(".claude/settings.json"), "{}").unwrap();
    let config = "model = 'mock'\nanalytics.enabled = false\nfeatures.plugins = false";
    fs::write(home.join(".codex/config.toml"), config).unwrap();
    let (file, sign_in) = match cli {
        Claude => (
            ".claude/.credentials.json",
            json!({"claudeAiOauth": {
                "accessToken": token(1), "refreshToken": "real-refresh-1", "expiresAt": 9e12,
                "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
            }}),
        ),
        Codex => (
            ".codex/auth.json",
            json!({"last_refresh": "2099-01-01T00:00:00Z", "tokens": {
                "access_token": token(1), "refresh_token": "real-refresh-1", "id_token": token(0), "account_id": "a",
            }}),
        ),
    };
    fs::write(home.join(file), sign_in.to_string()).unwrap();

    let task = project.hand_over("Look around.", &["--agent", cli.kind()]);
    let mut request = project.server.next_of(cli);
    assert_eq!(key(&request.0), token(1));
    while key(&request.0) == token(1) {
        request.0.status(
            401,
            "",
            r#"{"error": {"type": "authentication_error", "message": "expired"}}"#,
        );
        request = project.server.next_of(cli);
    }
    assert_eq!((key(&request.0), cap(&request.0).is_some()), (&*token(2), cli == Claude));
    request.shell(LOOK_AROUND);
    project.server.next_of(cli).complete("Looked.", &project.server);
    project.outcome(0, &task);
    project.await_event("ends its turn");

    let found = project.file("found.txt").unwrap();
    has(&found, "volery-placeholder-sign-in");
    for secret in ["real-access", "real-refresh"] {
        lacks(&found, secret);
        lacks(&project.stored(), secret);
    }
    let requests = vendor.requests();
    let refreshes: Vec<_> = requests.iter().filter(|it| it.path.ends_with("/token")).collect();
    assert_eq!(refreshes.len(), 1);
    has(&String::from_utf8_lossy(&refreshes[0].body), "real-refresh-1");
    let saved = fs::read_to_string(home.join(file)).unwrap();
    has(&saved, "real-refresh-2");
    has(&saved, &token(2));
    assert_eq!(usage(&project)["output"], 30);
}

/// Reports the task as complete, with as much output as the cap allows, up to 3,000 tokens.
fn spend_and_complete(mut exchange: Exchange) -> Option<Exchange> {
    let report = json!({"type": "completed", "message": "Done."});
    exchange.output_tokens = cap(&exchange).unwrap_or(u64::MAX).min(3_000);
    if exchange.cli().is_none() {
        let function = json!({"name": "report_task_event", "arguments": report.to_string()});
        let usage = json!({"prompt_tokens": 100, "completion_tokens": exchange.output_tokens});
        let end = json!({"choices": [{"finish_reason": "tool_calls"}], "usage": usage});
        exchange.events([call_event(json!({"index": 0, "id": "c", "function": function})), end]);
        return None;
    }
    match Request(exchange) {
        request if request.text().contains("End your turn now.") => request.say("Bye."),
        request => request.volery("report_task_event", report),
    }
    None
}

#[test]
fn twenty_tasks_on_mixed_engines_stop_within_a_small_budget_and_finish_once_it_is_raised() {
    let Some(project) = priced(ModelServer::with(spend_and_complete), "limits: { usd: 0.25 }")
    else {
        return;
    };
    let engines = ["builtin", "claude-code", "builtin", "codex", "builtin"].into_iter().cycle();
    let submit = |engine| project.hand_over("Count.", &["--agent", engine]);
    let tasks: Vec<String> = engines.take(20).map(submit).collect();
    has(&project.outcome(3, &tasks[19]).to_string(), "limits.usd");
    // An edit that is made while a CLI's turn is still ending would wait for approval.
    for task in &tasks {
        project.command(&["task", "wait", task]).output().unwrap();
    }
    let spent = usage(&project)["usd"].as_f64().unwrap();
    assert!((0.18..=0.25).contains(&spent), "{spent}");

    project.configure(&format!("limits: {{ usd: 10 }}{PRICES}"));
    project.exits(0, &["task", "resume"]);
    for task in &tasks {
        assert_eq!(project.outcome(0, task)["summary"], "Done.");
    }
}
