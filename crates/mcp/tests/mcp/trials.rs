use std::fs;
use std::process::Command;

use serde_json::json;
use tokio::task::spawn_blocking;
use volery_mcp::McpPool;
use volery_spec::Span;
use volery_testkit::ModelServer;

use crate::scene::*;

fn names(pool: &McpPool) -> Vec<String> {
    pool.tools().iter().map(|tool| tool.name.on_server().unwrap().1.to_owned()).collect()
}

async fn sum(pool: &McpPool) -> String {
    call(pool, "add", json!({"a": 2, "b": 3})).await.text
}

pub async fn tools_are_listed_called_and_listed_again_when_they_change(mut scene: Scene) {
    scene.server.settings.tools =
        ["picture", "nest.*", "add", "grow", "zz_*"].map(Into::into).into();
    let pool = scene.pool().await;
    assert_eq!(pool.faults(), []);
    assert_eq!(names(&pool), ["add", "grow", "nest.fail", "picture"]);
    let add = &pool.tools()[0];
    assert_eq!(add.description, "Add two numbers.");
    assert_eq!(add.parameters["required"], json!(["a", "b"]));

    assert_eq!(sum(&pool).await, "5");
    let failed = call(&pool, "nest.fail", json!({})).await;
    assert!(failed.failed);
    has(&failed.text, "the nest is empty");
    assert_eq!(call(&pool, "picture", json!({})).await.image.unwrap().0, "image/png");
    has(&call(&pool, "environment", json!({})).await.text, "offers no tool `environment`");

    assert_eq!(call(&pool, "grow", json!({"count": 998})).await.text, "grown");
    while call(&pool, "zz_000", json!({"a": 1, "b": 1})).await.failed {
        assert_eq!(sum(&pool).await, "5");
    }
    assert_eq!(pool.tools().len(), 1000);
    has(pool.faults()[0].1.reason(), "zz_996, zz_997");
}

pub async fn a_call_that_is_dropped_or_too_slow_is_cancelled(mut scene: Scene) {
    let pool = scene.pool().await;
    tokio::select! {
        called = call(&pool, "hang", json!({})) => panic!("{called:?}"),
        _ = call(&pool, "await_hang", json!({"until_cancelled": false})) => {}
    }
    assert_eq!(call(&pool, "await_hang", json!({"until_cancelled": true})).await.text, "seen");

    scene.server.settings.call_timeout = Span(50);
    let pool = scene.pool().await;
    has(&call(&pool, "hang", json!({})).await.text, "did not answer within 50ms");
    assert_eq!(pool.faults(), []);
}

pub async fn a_server_that_dies_is_reported_and_the_call_is_not_repeated(mut scene: Scene) {
    let (pool, log) = (scene.pool().await, scene.scratch.path().join("log"));
    let tools = pool.tools();
    let died = call(&pool, "die", json!({"log": log})).await;
    assert!(died.failed);
    has(&died.text, "The outcome is unknown");
    assert_eq!(pool.tools(), tools);
    if scene.way == Way::Http {
        has(&sum(&pool).await, "the call was not made");
        scene.listen();
    } else {
        has(&died.text, "the roof fell in\n  (it was ended by signal 9)");
        has(pool.faults()[0].1.reason(), "the roof fell in");
    }
    assert_eq!(sum(&pool).await, "5");
    assert_eq!(pool.faults(), []);
    assert_eq!(fs::read_to_string(log).unwrap(), "once\n");
}

pub async fn a_program_gets_a_clean_environment_and_bounded_messages(mut scene: Scene) {
    scene.server.env = vec![("BIRD".into(), "wren".into())];
    let pool = scene.pool().await;
    let environment = call(&pool, "environment", json!({})).await.text;
    has(&environment, "BIRD=wren");
    has(&environment, "PATH=");
    assert!(!environment.contains("CARGO"), "{environment}");

    assert_eq!(call(&pool, "flood", json!({"size": 1 << 20})).await.text.len(), 1 << 20);
    has(&call(&pool, "flood", json!({"size": 9 << 20})).await.text, "over 16 MiB");
    assert_eq!(sum(&pool).await, "5");
}

pub async fn a_program_that_cannot_start_says_why_and_backs_off(mut scene: Scene) {
    scene.server.settings.command = Some("no-such-program".into());
    has(scene.pool().await.faults()[0].1.reason(), "cannot run `no-such-program`");

    scene.server.settings.command = Some("sh".into());
    scene.server.settings.args =
        vec!["-c".into(), "echo >> starts; echo no token >&2; exit 7".into()];
    let pool = scene.pool().await;
    has(pool.faults()[0].1.reason(), "no token\n  (it exited with code 7)");
    let starts = || fs::read(scene.scratch.path().join("starts")).unwrap().len();
    // Each call waits for the next attempt, until that is too far off.
    for expected in [2, 3, 4, 5, 5] {
        has(&sum(&pool).await, "The next attempt to restart it is in");
        assert_eq!(starts(), expected);
    }

    scene.server.settings.args[1] = "exec sleep 600".into();
    scene.server.settings.timeout = Span(50);
    has(scene.pool().await.faults()[0].1.reason(), "not ready within 50ms");
}

pub async fn dropping_the_hub_ends_a_program_that_clings_on(scene: Scene) {
    let (pool, pipe) = (scene.pool().await, scene.scratch.path().join("pipe"));
    let arguments = json!({"pipe": pipe});
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut pipe = tokio::select! {
        called = call(&pool, "cling", arguments) => panic!("{called:?}"),
        opened = spawn_blocking(move || fs::File::open(pipe).unwrap()) => opened.unwrap(),
    };
    drop(pool);
    // It ends only when no process holds it.
    let said = spawn_blocking(move || std::io::read_to_string(&mut pipe).unwrap());
    assert_eq!(said.await.unwrap(), "clinging\n");
}

pub async fn headers_are_sent_and_follow_no_redirect(mut scene: Scene) {
    scene.server.headers = vec![("Authorization".into(), "Bearer dummy".into())];
    let pool = scene.pool().await;
    assert_eq!(call(&pool, "header", json!({"name": "authorization"})).await.text, "Bearer dummy");

    let elsewhere = ModelServer::start();
    let location = format!("location: {}\r\n", elsewhere.url());
    let redirecting = ModelServer::with(move |request| {
        request.status(307, &location, "");
        None
    });
    scene.server.settings.url = Some(redirecting.url());
    has(scene.pool().await.faults()[0].1.reason(), "307");
    assert_eq!(elsewhere.unanswered(), 0);
}
