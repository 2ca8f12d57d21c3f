//! Traces, as a collector receives them.

use std::collections::HashSet;

use serde_json::{Value, json};
use volery_testkit::ModelServer;
use volery_testkit::coders::Cli;

use crate::collector::*;
use crate::delegating::*;
use crate::harness::*;

const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const TOKEN: &str = "collector-key-4321";

fn set(project: &mut Project, variables: &[(&'static str, &str)]) {
    project.env.extend(variables.iter().map(|(name, value)| (*name, value.to_string())));
}

fn answered_run(project: &Project) -> Ended {
    let run = project.spawn(&["run", "-m", "Hello."]);
    project.server.next().say("Good morning.");
    run.exits(0)
}

#[test]
fn a_team_s_run_is_nested_and_linked_and_holds_no_content() {
    let mut project = Project::new(PAIR);
    let mut collector = Collector::of(&mut project);
    set(
        &mut project,
        &[
            ("OTEL_EXPORTER_OTLP_HEADERS", &format!("authorization=Bearer%20{TOKEN}")),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", ""),
            ("OTEL_SERVICE_NAME", "aviary"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,site=north%20marsh"),
            // Only the flush at the exit can send them.
            ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
        ],
    );
    let run = project.spawn(&["run", "-m", "PRIVATE wish"]);
    project.server.next_from("pm").calls([send("worker", "PRIVATE order"), wait()]);
    let calls = [shell("echo PRIVATE; env"), ("PRIVATE name", json!({}))];
    project.server.next_from("worker").calls(calls);
    let worker = project.server.next_from("worker");
    has(worker.new_messages()[0], "PATH=");
    lacks(worker.new_messages()[0], "OTEL_");
    worker.calls([send("pm", "PRIVATE result"), wait()]);
    project.server.next_from("pm").calls([submit("PRIVATE report")]);
    lacks(&run.exits(0).stderr, "warning: ");

    let spans = collector.spans();
    let ([first, last], [worker]) =
        (named(&spans, "invoke_agent pm"), named(&spans, "invoke_agent worker"));
    let (chat, send, wait) =
        ("chat wren", "execute_tool messages_send", "execute_tool coordination_wait_for_signal");
    assert_eq!(first.children(&spans), [chat, send, wait]);
    let mut of_worker = worker.children(&spans);
    of_worker.sort();
    assert_eq!(
        of_worker,
        [chat, chat, wait, send, "execute_tool shell_exec", "execute_tool unknown"]
    );
    assert_eq!(last.children(&spans), [chat, "execute_tool completion_submit"]);
    assert_eq!(spans.iter().map(|span| &span.span_id).collect::<HashSet<_>>().len(), 14);
    assert!([first, worker, last].iter().all(|span| span.parent_span_id.is_empty()));
    assert!(first.links.is_empty() && worker.links_to(first) && last.links_to(worker));
    let [order, _] = named(&spans, send);
    assert_eq!(order.get("volery.message.id"), 2);
    assert_eq!(attribute(&worker.links[0].attributes, "volery.message.id"), 2);

    let [request, _, _, _] = named(&spans, chat);
    let [command] = named(&spans, "execute_tool shell_exec");
    for (span, key, value) in [
        (request, "gen_ai.operation.name", json!("chat")),
        (request, "gen_ai.provider.name", json!("mock")),
        (request, "gen_ai.request.model", json!("wren")),
        (request, "gen_ai.usage.input_tokens", json!(100)),
        (request, "gen_ai.usage.output_tokens", json!(10)),
        (request, "gen_ai.response.finish_reasons", json!(["tool_call"])),
        (worker, "gen_ai.operation.name", json!("invoke_agent")),
        (worker, "gen_ai.agent.name", json!("worker")),
        (worker, "gen_ai.conversation.id", json!("team/worker")),
        (worker, "gen_ai.usage.input_tokens", json!(200)),
        (last, "volery.activation.end", json!("submitted")),
        (command, "gen_ai.tool.name", json!("shell_exec")),
        (command, "gen_ai.tool.call.id", json!("call_2_0")),
    ] {
        assert_eq!(span.get(key), value, "{key}");
    }
    assert!(command.start_time_unix_nano < command.end_time_unix_nano);
    assert_eq!(command.error(), Value::Null);
    assert_eq!(named::<1>(&spans, "execute_tool unknown")[0].error(), "refused");

    let Delivery { path, headers, request } = &collector.deliveries[0];
    assert_eq!((&**path, &*headers["content-type"]), ("/v1/traces", "application/x-protobuf"));
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    let resource = &request.resource_spans[0].resource.as_ref().unwrap().attributes;
    assert_eq!(attribute(resource, "service.name"), "aviary");
    assert_eq!(attribute(resource, "site"), "north marsh");
    for private in ["PRIVATE", "Count the birds", KEY] {
        lacks(&format!("{spans:?}"), private);
    }
}

#[test]
fn a_sub_agent_lies_below_its_call_also_after_a_kill() {
    let mut project = Project::new("");
    project.write(".volery/agents/main.md", "---\nmodel: main\nsubagents: [scout]\n---\nLead.");
    project.write(".volery/agents/scout.md", "---\nmodel: main\ndescription: Finds.\n---\nLook.");
    let mut collector = Collector::of(&mut project);
    let run = project.spawn(&["run", "-m", "Go."]);
    let order = json!({"subagent_type": "scout", "description": "Find it."});
    project.server.next_from("main").call("task", order);
    let _in_flight = project.server.next_from("scout");
    collector.spans_with("chat wren");
    run.kill();
    let run = project.spawn(&["run"]);
    project.server.next_from("scout").say("Found.");
    project.server.next_from("main").say("Done.");
    run.exits(0);

    let spans = collector.spans();
    let [[main], [call], [scout]] =
        ["invoke_agent main", "execute_tool task", "invoke_agent scout"]
            .map(|name| named(&spans, name));
    assert_eq!(main.children(&spans), ["chat wren", "execute_tool task", "chat wren"]);
    assert_eq!(call.children(&spans), ["invoke_agent scout"]);
    assert_eq!(scout.children(&spans), ["chat wren", "chat wren"]);
    assert_eq!(scout.get("gen_ai.agent.id"), "scout~1");
    let errors = named::<4>(&spans, "chat wren").map(Span::error);
    assert_eq!(json!(errors), json!([null, "abandoned", null, null]));
}

#[test]
fn failures_have_a_type_and_no_text() {
    let mut project = Project::new(SOLO);
    let mut collector = Collector::of(&mut project);
    let run = project.spawn(&["run"]);
    let error = r#"{"error": {"message": "PRIVATE"}}"#;
    project.server.next().call("file_read", json!({"path": "PRIVATE"}));
    project.server.next().status(503, "retry-after: 0\r\n", error);
    project.server.next().status(401, "", error);
    has(&run.exits(1).stderr, "PRIVATE");

    let spans = collector.spans();
    let errors: Vec<_> = spans.iter().map(Span::error).collect();
    assert_eq!(
        json!(errors),
        json!([null, "tool_error", "transient", "provider_error", "activation_failed"])
    );
    lacks(&format!("{spans:?}"), "PRIVATE");
}

#[test]
fn content_is_exported_on_request_with_secrets_masked() {
    let mut project = Project::new(SOLO);
    let mut collector = Collector::start();
    set(
        &mut project,
        &[
            (CONTENT, "true"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/own", collector.url())),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", &format!("authorization=Bearer {TOKEN}")),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ],
    );
    let run = project.spawn(&["run", "-m", &format!("Use {KEY} and {TOKEN}.")]);
    project.server.next().calls([shell("echo wren")]);
    project.server.next().say(&"鳥".repeat(10_000));
    run.exits(0);

    let spans = collector.spans();
    let parsed = |span: &Span, key| {
        serde_json::from_str::<Value>(span.get(key).as_str().unwrap()).unwrap()[0].take()
    };
    let ([first, second], [command]) =
        (named(&spans, "chat wren"), named(&spans, "execute_tool shell_exec"));
    assert_eq!(
        parsed(first, "gen_ai.input.messages"),
        json!({"role": "user", "parts": [{"type": "text", "content": "Use [secret] and [secret]."}]})
    );
    let call = &parsed(first, "gen_ai.output.messages")["parts"][0];
    assert_eq!(call["arguments"], json!({"command": "echo wren"}));
    assert_eq!(command.get("gen_ai.tool.call.result"), "wren\n[exit code 0]");
    assert_eq!(parsed(second, "gen_ai.input.messages")["parts"][0]["id"], call["id"]);
    let answer = parsed(second, "gen_ai.output.messages");
    assert_eq!(answer["parts"][0]["content"], "鳥".repeat(8192 / 3) + "…");
    let Delivery { path, headers, .. } = &collector.deliveries[0];
    assert_eq!(
        [&**path, &headers["content-type"], &headers["content-encoding"]],
        ["/own", "application/json", "gzip"]
    );
}

#[test]
fn a_background_host_exports_turns_and_links_a_task_to_the_one_that_submitted_it() {
    let mut project = with_engine(SH);
    let mut collector = Collector::of(&mut project);
    set(&mut project, &[("OTEL_EXPORTER_OTLP_HEADERS", &format!("key={TOKEN}"))]);
    project.write(".volery/agents/parent.md", "---\nagent_kind: sh\n---\nDelegate.");
    let text = "env > seen; volery task submit ': ; echo Done' --agent sh --wait";
    let id = finish(&project, text, &["--role", "parent"]);
    let seen = std::fs::read_to_string(project.root().join("seen")).unwrap();
    has(&seen, "OTEL_EXPORTER_OTLP_ENDPOINT");
    lacks(&seen, TOKEN);

    let spans = collector.spans_with("invoke_agent parent");
    let mut roots = spans.iter().filter(|span| span.parent_span_id.is_empty());
    let child = roots.clone().find(|span| span.get("volery.task.id") != *id).unwrap();
    let parent = roots.find(|span| span.get("volery.task.id") == *id).unwrap();
    assert!(child.links_to(parent));
    assert_eq!(child.children(&spans), ["invoke_agent sh"]);
}

#[test]
fn a_real_cli_s_calls_and_usage_belong_to_its_turn() {
    let Some(mut project) = Project::with_clis("agents: { solo: { agent_kind: claude-code } }")
    else {
        return;
    };
    project.write(".volery/policy/permissions.yaml", "deny: [shell.exec]");
    let mut collector = Collector::of(&mut project);
    let run = project.spawn(&["run", "-m", "PRIVATE wish"]);
    project.server.next_about(Cli::Claude, "PRIVATE wish").shell("touch PRIVATE");
    project.server.next_of(Cli::Claude).say("PRIVATE answer");
    run.exits(0);

    let spans = collector.spans();
    let [[activation], [turn]] =
        ["invoke_agent solo", "invoke_agent claude-code"].map(|name| named(&spans, name));
    assert_eq!(activation.children(&spans), ["invoke_agent claude-code"]);
    assert_eq!(turn.children(&spans), ["execute_tool Bash"]);
    assert_eq!(turn.get("gen_ai.usage.input_tokens"), 200);
    lacks(&format!("{spans:?}"), "PRIVATE");
}

#[test]
fn a_chat_and_a_server_export_too() {
    let mut project = Project::new(SOLO);
    let mut collector = Collector::of(&mut project);
    let chat = fed(&project, &["chat"], "Hello\n".into());
    project.server.next().say("Good morning.");
    chat.exits(0);
    assert_eq!(
        named::<1>(&collector.spans(), "invoke_agent solo")[0].get("gen_ai.agent.id"),
        "solo~1"
    );

    let mut collector = Collector::of(&mut project);
    let served = project.serve();
    served.await_project("team");
    project.exits(0, &["send", "solo", "How many?"]);
    project.server.next().say("Three.");
    let spans = collector.spans_with("invoke_agent solo");
    assert_eq!(named::<1>(&spans, "invoke_agent solo")[0].children(&spans), ["chat wren"]);
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_agents_nor_the_exit() {
    let mut project = Project::new(SOLO);
    let (sender, asked) = std::sync::mpsc::channel();
    let silent = ModelServer::with(move |exchange| sender.send(exchange).err().map(|it| it.0));
    set(
        &mut project,
        &[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{}/{TOKEN}", silent.url())),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
            ("OTEL_BSP_SCHEDULE_DELAY", "0"),
        ],
    );
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("true")]);
    let _hanging = asked.recv_timeout(volery_testkit::PATIENCE).unwrap();
    project.server.next().say("Three.");
    let ended = run.exits(0);
    assert_eq!(ended.stdout, "Three.\n");
    has(&ended.stderr, &format!("some traces did not reach http://{}: ", silent.address()));
    lacks(&ended.stderr, TOKEN);
}

#[test]
fn nothing_is_sent_when_it_is_off_or_set_wrongly() {
    for (name, value, warning) in [
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_SAMPLER", "parentbased_always_off", ""),
        ("OTEL_TRACES_EXPORTER", "zipkin", "supports `otlp` and `none`"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "supports `http/protobuf` and `http/json`"),
        ("OTEL_EXPORTER_OTLP_HEADERS", TOKEN, "must have the form"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "whole number"),
        ("OTEL_TRACES_SAMPLER", "xray", "`always_on`"),
    ] {
        let mut project = Project::new(SOLO);
        let mut collector = Collector::of(&mut project);
        set(&mut project, &[(name, value)]);
        let stderr = answered_run(&project).stderr;
        assert!(collector.spans().is_empty(), "{name}");
        assert_eq!(stderr.contains(&format!("warning: {name}")), !warning.is_empty(), "{stderr}");
        has(&stderr, warning);
        lacks(&stderr, TOKEN);
    }
}

#[test]
fn no_thread_is_started_without_an_endpoint() {
    let has_thread = |project: &Project| {
        let run = project.spawn(&["run", "-m", "Hello."]);
        // A round later, any thread has long had its name.
        project.server.next().calls([shell("true")]);
        let request = project.server.next();
        let threads = std::fs::read_dir(format!("/proc/{}/task", run.pid())).unwrap().flatten();
        let mut names = threads.flat_map(|it| std::fs::read_to_string(it.path().join("comm")));
        let has_thread = names.any(|name| name == "traces\n");
        request.say("Good morning.");
        (has_thread, run.exits(0).stderr)
    };
    let mut project = Project::new(SOLO);
    set(&mut project, &[("OTEL_SERVICE_NAME", "aviary"), ("OTEL_PROPAGATORS", "b3")]);
    let (is_on, stderr) = has_thread(&project);
    assert!(!is_on && !stderr.contains("OTEL_"), "{stderr}");

    let mut collector = Collector::of(&mut project);
    let (is_on, stderr) = has_thread(&project);
    assert!(is_on);
    has(&stderr, "OTEL_PROPAGATORS is not supported");
    // The run before is not sent after the fact.
    named::<1>(&collector.spans(), "invoke_agent solo");
}
