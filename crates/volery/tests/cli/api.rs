//! The HTTP API: who gets in, what is refused, steering, and reading the record.

use std::collections::BTreeSet;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api_client::*;
use crate::harness::*;
use crate::served::body;

fn without_agents(project: &Project) -> Api {
    Api::of(project.serve_with(&["--port", "0", "--no-scheduler"]))
}

/// Each with a path that the router takes.
fn operations(api: &Api) -> Vec<(Method, String, Value)> {
    let mut all = Vec::new();
    for (template, item) in api.document["paths"].as_object().unwrap() {
        let template = template.replace("{project}", "team");
        let steps = template.split('/').map(|step| if step.starts_with('{') { "1" } else { step });
        let path = steps.collect::<Vec<_>>().join("/");
        for (method, operation) in
            item.as_object().unwrap().iter().filter(|it| it.0 != "parameters")
        {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation.clone()));
        }
    }
    all
}

#[test]
fn nothing_but_health_answers_without_the_token() {
    let project = Project::new(SOLO);
    let api = project.api();
    let operations = operations(&api);
    let ids: BTreeSet<_> =
        operations.iter().map(|it| it.2["operationId"].as_str().unwrap()).collect();
    assert!(ids.len() == operations.len() && ids.len() > 80 && ids.contains("stream"), "{ids:?}");
    for (method, path, operation) in operations {
        let is_open = path == "/health";
        assert_eq!(operation["security"] == json!([]), is_open, "{path}");
        for token in [None, Some("0".repeat(64))] {
            let request = api.served.anonymous(method.clone(), &path);
            let request = token.into_iter().fold(request, |request, it| request.bearer_auth(it));
            body(request, if is_open { 200 } else { 401 });
        }
    }
    let front = api.served.page("/");
    let project_page = api.served.page("/projects/team");
    let linked =
        [&front, &project_page].map(|page| page.split(['"', '#']).filter(|it| it.starts_with('/')));
    let linked: BTreeSet<_> =
        linked.into_iter().flatten().chain(["/nowhere", "/api/nowhere"]).collect();
    assert!(
        linked.iter().any(|path| path.starts_with("/assets/")) && linked.contains("/approvals")
    );
    for path in linked {
        body(api.served.anonymous(Method::GET, path), 401);
    }
}

#[test]
fn bad_input_gets_a_code_and_a_remedy_and_changes_nothing() {
    let project = Project::new(PAIR);
    let api = project.api();
    let before = api.get("")["last_seq"].clone();
    for (method, path, operation) in operations(&api) {
        if operation["requestBody"]["content"]["application/json"].is_null() {
            continue;
        }
        let is_free = path.contains("/tool-ui/");
        for sent in ["{", "[]", "{} x", r#"{"colour": 1}"#].iter().take(if is_free { 3 } else { 4 })
        {
            let refusal = body(api.request(method.clone(), &path).body(*sent), 400);
            has(&refusal, r#""code":"invalid_input""#);
        }
    }
    let (get, post) = (Method::GET, Method::POST);
    for (method, path, sent, status, words) in [
        (&post, "/messages", json!({"body": 7}), 400, "body: invalid type"),
        (&post, "/messages", json!({"body": " "}), 400, "empty"),
        (&post, "/messages", json!({"body": "x", "priority": "P9"}), 400, "P0"),
        (&post, "/messages", json!({"body": "x", "recipient": "wroker"}), 400, "worker"),
        (
            &post,
            "/messages",
            json!({"body": "x", "recipient": "pm", "channel": "#a"}),
            400,
            "not both",
        ),
        (&post, "/messages", json!({"body": "x", "sender": "pm"}), 403, "only the user"),
        (&post, "/messages", json!({"body": "x".repeat(2 << 20)}), 400, "1 MiB"),
        (&post, "/messages", json!({"body": "x".repeat(5 << 20)}), 413, "too_large"),
        (&post, "/approve", json!({}), 409, "invalid_state"),
        (&post, "/approvals/9/allow", json!({}), 409, "invalid_state"),
        (&post, "/chats/pm/messages", json!({"body": "x"}), 404, "no chat `pm`"),
        (&post, "/uploads", json!({}), 400, "name"),
        (&post, "/tool-ui/core/nothing", json!({}), 404, "no entry"),
        (&post, "/events", json!({}), 405, "method_not_allowed"),
        (&post, "/api/projects", json!({"path": "volery.yaml"}), 400, "absolute"),
        (&get, "/stop", json!({}), 405, "does not accept GET"),
        (&get, "/events?limit=0", json!({}), 400, "limit"),
        (&get, "/events?after=x", json!({}), 400, "after"),
        (&get, "/events?after=1&before=2", json!({}), 400, "not both"),
        (&get, "/events?limt=3", json!({}), 400, "limt"),
        (&get, "/stream?after=x", json!({}), 400, "after"),
        (&get, "/messages/first", json!({}), 404, "no message `first`"),
        (&get, "/messages/0", json!({}), 404, "no message"),
        (&get, "/messages/18446744073709551615", json!({}), 404, "no message"),
        (&get, "/agents/wroker/history", json!({}), 404, "`worker`"),
        (&get, "/agents/%ff/history", json!({}), 400, "UTF-8"),
        (&get, "/tasks/t_1234", json!({}), 404, "not_found"),
        (&get, "/kb", json!({}), 409, "corpus_dir"),
        (&get, "/nothing", json!({}), 404, "no route"),
        (&get, "/api/projects/other", json!({}), 404, "no project"),
    ] {
        has(&api.refused(method.clone(), path, sent, status), words);
    }
    api.keyed("/start", &"k".repeat(201), &json!({}), 400);
    assert_eq!(api.get("")["last_seq"], before);
}

#[test]
fn a_run_is_steered_from_its_start_to_its_approved_report() {
    let project = Project::new(&format!("{PAIR}permissions: {{ ask: [file.write] }}"));
    let api = project.api();
    assert_eq!(api.get("/task")["task"], "Count the birds.");
    assert_eq!(api.post("/run", json!({}))["hosted"], true);
    project.server.next_from("pm").calls([send("worker", "Write it down."), wait()]);
    project.server.next_from("worker").call("file_write", json!({"path": "n", "content": "7"}));
    let inbox = api.until("/api/approvals", |inbox| inbox["items"] != json!([]));
    assert_eq!(column(&inbox, "project"), ["team"]);
    api.post("/approvals/1/deny", json!({"reason": "Count again."}));
    let request = project.server.next_from("worker");
    has(request.last(), "Count again.");
    request.call("file_write", json!({"path": "n", "content": "8"}));
    api.until("/approvals", |open| column(open, "id") == ["2"]);
    api.post("/approvals/2/allow", json!({}));
    project.server.next_from("worker").calls([send("pm", "Eight."), wait()]);
    project.server.next_from("pm").calls([submit("Eight birds.")]);
    api.until("/report", |it| it["report"] == "Eight birds.");

    api.post("/request-changes", json!({"body": "Name them."}));
    let request = project.server.next_from("pm");
    has(request.last(), "Name them.");
    api.post("/pause", json!({}));
    request.wait_for_hangup();
    api.post("/stop", json!({}));
    assert_eq!(api.get("")["status"], "stopped");
    api.post("/start", json!({}));
    api.post("/messages", json!({"sender": "user", "body": "Go on."}));
    project.server.next_from("pm").calls([submit("Eight wrens.")]);
    api.until("/report", |it| it["report"] == "Eight wrens.");
    let stale = api.refused(Method::POST, "/approve?shown=r1-0000", json!({}), 409);
    has(&stale, "answered elsewhere");
    api.post("/approve", json!({}));
    assert_eq!(column(&api.get("/api/projects"), "status"), ["completed"]);

    assert_eq!(column(&api.get("/agents"), "id"), ["pm", "worker"]);
    assert_eq!(column(&api.get("/messages?to=worker"), "body")[0], "Write it down.");
    let calls = api.get("/tool-calls?agent=worker");
    assert_eq!(column(&calls, "tool")[..2], ["file.write", "file.write"]);
    assert_eq!(column(&calls, "failed")[..2], [true, false]);
    let tools = api.get("/tool-status");
    let write =
        tools["items"].as_array().unwrap().iter().find(|it| it["tool"] == "file.write").unwrap();
    assert_eq!(
        json!([write["calls"], write["failed"], write["agents"]]),
        json!([2, 1, ["worker"]])
    );
    has(write["last_error"].as_str().unwrap(), "Count again.");
    assert_eq!(api.get("/activations")["items"], json!(project.json(&["activations"])));
    let context = api.get("/activations/1/context").to_string();
    has(&context, "Write it down.");
    lacks(&context, "Eight");

    for entry in
        api.get("/tool-ui")["items"].as_array().unwrap().iter().filter(|it| it["kind"] == "panel")
    {
        let [pack, id] = ["pack", "id"].map(|key| entry[key].as_str().unwrap());
        let shown = api.post(&format!("/tool-ui/{pack}/{id}"), json!({}));
        let wanted = match id {
            "project.stats" => "messageCount",
            "messages.conversation" => "user to pm: Name them.",
            "completion.report" => "Eight wrens.",
            "file.activity" => "worker file.write (failed)",
            _ => "",
        };
        has(shown["output"].as_str().unwrap(), wanted);
    }
    for path in
        ["", "/events", "/config/resolved", "/config/check", "/doctor", "/agents/pm/history"]
    {
        lacks(&api.get(path).to_string(), KEY);
    }
}

#[test]
fn a_new_run_archives_the_old_one_once_and_only_at_rest() {
    let project = Project::new(SOLO);
    let api = project.api();
    api.post("/run", json!({"body": "Herons."}));
    let (request, afresh) = (project.server.next(), json!({"new": true, "body": "Wrens."}));
    has(&api.keyed("/run", "k", &afresh, 400).to_string(), "cannot hand over");
    request.say("Seven.");
    api.until("", |status| status["outlook"] == "quiet");
    assert_eq!(api.keyed("/run", "k", &afresh, 200)["hosted"], true);
    let request = project.server.next();
    has(request.last(), "Wrens.");
    lacks(&request.body.to_string(), "Herons.");
    assert_eq!(api.keyed("/run", "k", &afresh, 200)["repeated"], true);
    assert_eq!(project.state("../../archive").read_dir().unwrap().count(), 1);
}

/// Every row, by pages of this size in this direction.
fn walk(api: &Api, path: &str, limit: usize, is_forward: bool) -> Vec<Value> {
    let (side, next) = if is_forward { ("after", "nextAfter") } else { ("before", "nextBefore") };
    let (mut rows, mut cursor) =
        (Vec::new(), if is_forward { "&after=0".into() } else { String::new() });
    loop {
        let page = api.get(&format!("{path}?limit={limit}{cursor}"));
        let at = if is_forward { rows.len() } else { 0 };
        rows.splice(at..at, page["items"].as_array().unwrap().clone());
        let Some(next) = page[next].as_u64() else { return rows };
        cursor = format!("&{side}={next}");
    }
}

#[test]
fn pages_have_no_gap_or_repeat_and_keep_to_their_limits() {
    let project = Project::new(SOLO);
    let api = project.api();
    for number in 0..260 {
        let text = if number == 0 { "鷺".repeat(2000) } else { number.to_string() };
        body(api.request(Method::POST, "/messages").body(json!({"body": text}).to_string()), 200);
    }
    let events = project.json(&["events"]);
    for is_forward in [true, false] {
        assert_eq!(walk(&api, "/events", 97, is_forward), events);
        let ids: Vec<_> =
            walk(&api, "/messages", 52, is_forward).iter().map(|it| it["id"].clone()).collect();
        assert_eq!(ids, (1..=260).collect::<Vec<_>>());
    }
    for (path, count) in [("/messages", 100), ("/events", 200), ("/events?limit=9999", 500)] {
        assert_eq!(column(&api.get(path), "seq").len(), count, "{path}");
    }
    assert_eq!(column(&api.get("/messages?before=3"), "truncated"), [true, false]);
    assert_eq!(api.get("/messages/1")["body"], "鷺".repeat(2000));

    let latest = api.get("/messages?limit=2");
    api.post("/tool-ui/core/messages.send", json!({"body": "Meanwhile."}));
    let older = api.get(&format!("/messages?limit=2&before={}", latest["nextBefore"]));
    assert_eq!(column(&older, "id"), [257, 258]);
    assert_eq!(column(&api.get("/messages?after=260"), "body"), ["Meanwhile."]);
}

#[test]
fn a_history_is_paged_and_its_archive_holds_what_a_summary_replaced() {
    let project = Project::new(SOLO);
    let api = project.api();
    let chat = api.post("/chats", json!({}))["chat"].as_str().unwrap().to_owned();
    let (status, history) = (format!("/chats/{chat}"), format!("/agents/{chat}/history"));
    let turn = |said: &str| {
        api.post(&format!("{status}/messages"), json!({"body": said}));
        let read = |name| ("file_read", json!({"path": name}));
        project.server.next().calls([read("a"), read("b")]);
        project.server.next().say(&format!("Heard {said}"));
        api.until(&status, |chat| chat["status"] == "quiet");
    };
    turn("one");
    turn("two");
    api.post(&format!("{status}/compact"), json!({}));
    project.server.next().say("They counted.");
    api.until(&status, |chat| chat["status"] == "quiet");
    turn("three");

    let all = project.json(&["history", &chat]);
    for (limit, is_forward) in [(1, true), (1, false), (4, true), (4, false)] {
        assert_eq!(walk(&api, &history, limit, is_forward), all);
    }
    let summary = all.iter().find(|entry| entry["role"] == "summary").unwrap();
    let archived = walk(&api, &format!("{history}-archive/{}", summary["seq"]), 3, false);
    let live =
        api.get(&format!("{history}?includeArchived=0"))["items"].as_array().unwrap().clone();
    has(&json!(archived).to_string(), "Heard one");
    assert_eq!([archived, live].concat(), all);
    let context = api.get("/activations/4/context");
    assert_eq!(context["summary"], *summary);
    lacks(&context["items"].to_string(), "Heard one");
    api.refused(Method::GET, &format!("{history}-archive/1"), json!({}), 404);

    api.post(&format!("{status}/messages"), json!({"body": "four"}));
    let request = project.server.next();
    api.post(&format!("{status}/interrupt"), json!({}));
    request.wait_for_hangup();
    has(
        &api.refused(Method::POST, &format!("{status}/interrupt"), json!({}), 409),
        "not in a turn",
    );
}

#[test]
fn a_chat_that_broke_off_goes_on_when_it_is_resumed() {
    let project = Project::new(SOLO);
    let api = project.api();
    api.post("/chats", json!({"agent": "solo"}));
    api.post("/chats/solo~1/messages", json!({"body": "Hello."}));
    let _unanswered = project.server.next();
    api.served.process.kill();
    let api = project.api();
    assert_eq!(column(&api.get("/chats"), "shelved"), [true]);
    api.post("/chats/solo~1/resume", json!({}));
    has(project.server.next().last(), "Hello.");
}

#[test]
fn a_chats_message_can_use_a_skill() {
    let project = Project::new("");
    project.write(".volery/agents/main.md", "---\nmodel: main\n---\nRules.");
    project.write(".volery/skills/count/SKILL.md", "---\ndescription: Counts.\n---\nCount twice.");
    let (api, path) = (project.api(), "/chats/main~1/messages");
    api.post("/chats", json!({}));
    api.refused(Method::POST, path, json!({"skill": "fly"}), 404);
    api.post(path, json!({"skill": "count", "body": "Wrens."}));
    has(project.server.next().last(), "Count twice.\n\nApply it to this: Wrens.");
}

#[test]
fn a_key_makes_one_message_of_duplicates_at_once_and_after_a_kill() {
    let project = Project::new(SOLO);
    let (api, sent) = (project.api(), json!({"body": "Once."}));
    let answers: Vec<Value> = std::thread::scope(|scope| {
        let request = || {
            api.request(Method::POST, "/messages")
                .header("idempotency-key", "k")
                .body(sent.to_string())
        };
        let senders = [(); 8].map(|()| request()).map(|request| scope.spawn(|| body(request, 200)));
        senders.map(|sender| serde_json::from_str(&sender.join().unwrap()).unwrap()).into()
    });
    assert!(answers.iter().all(|answer| answer["message_id"] == 1));
    assert_eq!(answers.iter().filter(|answer| answer["repeated"] == false).count(), 1);
    api.served.process.kill();

    let api = without_agents(&project);
    assert_eq!(api.keyed("/messages", "k", &sent, 200)["repeated"], true);
    assert_eq!(
        api.keyed("/messages", "k", &json!({"body": "Other."}), 422)["error"]["code"],
        "key_reused"
    );
    // A refusal does not use its key up.
    api.keyed("/messages", "l", &json!({"body": "x", "recipient": "nobody"}), 400);
    assert_eq!(api.keyed("/messages", "l", &sent, 200)["message_id"], 2);

    let task = json!({"objective": "Count.", "agent_kind": "builtin", "model": "main"});
    let ids = [(); 2].map(|()| api.keyed("/tasks", "t", &task, 200)["task_id"].clone());
    assert_eq!(column(&api.get("/tasks"), "task_id"), ids[..1]);
    assert_eq!(ids[0], ids[1]);
    assert!(project.background_hosts().is_empty());
    api.served.process.signal(Signal::TERM);
    api.served.process.exits(0);
}

#[test]
fn a_project_is_registered_and_its_plan_schedules_and_notes_are_reached() {
    let project = Project::new(SOLO);
    let api = without_agents(&project);
    project.write(".volery/tools/kb.yaml", "corpus_dir: notes");
    project.write("notes/birds.md", "# Wren\n\nIt eats spiders.\n");
    assert_eq!(api.post("/api/projects", json!({"path": project.root()}))["project"], "team");
    assert_eq!(api.get("/kb")["outdated"], 1);
    assert_eq!(api.post("/kb/index", json!({}))["added"], 1);
    assert_eq!(
        column(&api.post("/kb/search", json!({"query": "spiders"})), "file"),
        ["notes/birds.md"]
    );

    api.post("/tool-ui/plan/plan.create", json!({"title": "Census", "itemsText": "Look\nCount"}));
    api.post("/tool-ui/plan/plan.set_item_status", json!({"itemId": "item_1", "status": "done"}));
    assert_eq!(column(&api.get("/plans"), "open_items"), [1]);
    let timed =
        api.post("/tool-ui/scheduler/schedule.once", json!({"body": "Wake.", "afterDays": 1}));
    assert_eq!(timed["metadata"]["schedules"], api.get("/schedules")["items"]);
    api.post("/tool-ui/scheduler/schedule.cancel", json!({"id": "1"}));
    assert_eq!(column(&api.get("/schedules?all=true"), "status"), ["cancelled"]);
    has(
        &api.refused(Method::POST, "/tool-ui/plan/plan.update", json!({"itemMode": "x"}), 400),
        "append",
    );
    assert_eq!(api.get("/toolpacks")["items"], json!([]));
    assert!(api.get("/api/config/schema")["properties"]["agents"].is_object());
}

#[test]
fn a_custom_packs_entries_are_listed_and_run() {
    let Some(project) = crate::toolpacks::project("", "") else { return };
    let api = without_agents(&project);
    let examples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    api.post(
        "/api/projects",
        json!({"path": examples.join("toolpacks/test.yaml"), "name": "team"}),
    );
    assert_eq!(column(&api.get("/toolpacks"), "id"), ["review", "words"]);
    assert!(column(&api.get("/tool-ui"), "id").contains(&json!("review.request")));
    let path = "/tool-ui/review/review.request";
    has(&api.refused(Method::POST, path, json!({"agent": "reviewer"}), 400), "path");
    api.post(path, json!({"agent": "reviewer", "path": "a"}));
    assert_eq!(column(&api.get("/messages"), "body"), ["Review a."]);
}
