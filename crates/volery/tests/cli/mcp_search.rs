//! A server with many tools, instructions and resources, from the model's side.

use serde_json::{Value, json};
use volery_testkit::{Dialect, Exchange, SignedReply, mcp_script};

use crate::harness::*;

const AGENT: &str = "agents: { solo: { tools: [file.read, mcp.library.*] } }";

/// The YAML of a server with that many tools.
fn library(count: u32, instructions: &str, settings: &str) -> Option<String> {
    let [python, script] = mcp_script("mcp_library_server.py")?;
    let args = json!([script, count.to_string(), instructions]);
    Some(format!("mcp_servers: {{ library: {{ command: {python}, args: {args}, {settings} }} }}"))
}

fn wrapped(name: &str, arguments: Value) -> (&'static str, Value) {
    ("mcp_call", json!({"name": name, "arguments": arguments}))
}

fn search(query: &str) -> (&'static str, Value) {
    ("mcp_search", json!({"query": query}))
}

fn reply(request: Exchange, (name, arguments): (&str, Value)) {
    let calls = vec![("call", name, arguments)];
    request.reply(&SignedReply { signature: "s", text: "On it.", calls });
}

/// All of a request but its conversation.
fn prefix(request: &Exchange) -> Value {
    let mut body = request.body.clone();
    for key in ["messages", "input", "contents"] {
        if let Some(turns) = body[key].as_array_mut() {
            turns.retain(|turn| turn["role"] == "system" || turn["role"] == "developer");
        }
    }
    body
}

#[test]
fn a_hundred_tools_add_little_and_finding_one_keeps_the_prefix_on_each_protocol() {
    let Some(server) = library(100, "", "allows: ['*']") else { return };
    for dialect in Dialect::ALL {
        let kind = dialect.name();
        let backend = format!(
            "backend: {{ runner: {{ models: {{ providers: {{ mock: {{ type: {kind} }} }} }} }} }}"
        );
        let without =
            Project::new(&format!("agents: {{ solo: {{ tools: [file.read] }} }}\n{backend}"));
        let run = without.spawn(&["run"]);
        let bare = without.server.next().bytes.len();
        run.kill();

        let project = Project::new(&format!("{AGENT}\n{backend}\n{server}"));
        let run = project.spawn(&["run"]);
        let first = project.server.next();
        let (added, start) = (first.bytes.len() - bare, prefix(&first));
        eprintln!("{kind}: 100 tools add {added} bytes");
        assert!(added <= 2500, "{added}");
        reply(first, search("deleting loans"));

        let second = project.server.next();
        assert_eq!(prefix(&second), start);
        has(&second.body.to_string(), "mcp_library_delete_loan: Delete one loan.");
        has(&second.body.to_string(), "dry_run");
        reply(second, wrapped("mcp_library_delete_loan", json!({"id": 4})));

        let third = project.server.next();
        assert_eq!(prefix(&third), start);
        has(&third.body.to_string(), "did delete loan 4");
        third.reply(&SignedReply { signature: "s", text: "Done.", ..SignedReply::default() });
        run.exits(0);
    }
}

#[test]
fn a_found_tool_passes_the_gate_under_its_own_name_across_restarts() {
    let Some(server) = library(100, "", "allows: [get_*]") else { return };
    let project = Project::new(&format!(
        "{AGENT}\n{server}\npermissions: {{ deny: [mcp.library.delete_*] }}"
    ));
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    assert_eq!(first.tool_names(), ["file_read", "mcp_search", "mcp_call"]);
    let start = prefix(&first);
    first.calls([
        search("delete_book"),
        wrapped("mcp_library_delete_book", json!({"id": 1})),
        wrapped("mcp_library_get_book", json!({"id": 2})),
        wrapped("mcp_library_merge_book", json!({"id": 3})),
        wrapped("mcp_library_merge_loan", json!({"id": 4})),
        search("rename_shelf"),
    ]);
    run.exits(3);
    // Each answer starts a host, whose server is not up yet when the round goes on.
    for (answer, tool, id) in [("deny", "merge_book", 3), ("allow", "merge_loan", 4)] {
        let open = project.json(&["approvals"]).remove(0);
        assert_eq!(open["tool"], format!("mcp.library.{tool}"));
        assert_eq!(open["arguments"], json!({"id": id}));
        project.exits(0, &["approvals", answer, open["id"].as_str().unwrap()]);
        if answer == "deny" {
            project.exits(3, &["run"]);
        }
    }
    let run = project.spawn(&["run"]);
    let second = project.server.next();
    assert_eq!(prefix(&second), start);
    let results = second.new_messages();
    lacks(results[0], "delete_book");
    has(results[1], "you have no tool `mcp_library_delete_book`");
    assert_eq!([results[2], results[4]], ["did get book 2", "did merge loan 4"]);
    lacks(results[3], "did merge");
    has(results[5], "mcp_library_rename_shelf: Rename one shelf.");
    run.kill();

    let run = project.spawn(&["run"]);
    let again = project.server.next();
    assert_eq!(again.body, second.body);
    again.say("Done.");
    run.exits(0);
    has(&project.exits(0, &["events"]).stdout, r#"mcp.library.get_book {"id":2}"#);
    let history = project.exits(0, &["history", "solo"]).stdout;
    has(&history, "mcp_library_get_book");
    lacks(&history, r#""arguments""#);
}

#[test]
fn a_search_understands_names_and_words_and_a_wrong_call_is_shown_the_way() {
    let Some(server) = library(100, "", "allows: ['*']") else { return };
    let project = Project::new(&format!("{AGENT}\n{server}\npermissions: {{ ask: [mcp.search] }}"));
    let run = project.spawn(&["run"]);
    let (notice, schema) = ("mcp_library_sendOverdueNotice", "The number of the book");
    let get = "mcp_library_get_book";
    let cases = [
        (
            search("overdue notices"),
            "Run these through mcp_call.\n\nmcp_library_sendOverdueNotice:",
        ),
        (search("催还"), notice),
        (search("select:get_fine,mcp__library__get_loan"), "mcp_library_get_loan: Get one loan."),
        (search("book"), "more match. Search by name to see one: "),
        (search("zebra"), "No tool matches those words."),
        (("mcp_search", json!({})), "\nmcp_library_update_review"),
        ((get, json!({"id": 1})), "did get book 1"),
        (wrapped("get_book", json!({"id": 2})), "did get book 2"),
        (wrapped(get, json!(r#"{"id": 3}"#)), "did get book 3"),
        (("mcp_call", json!({"name": "mcp.library.get_book", "id": 4})), "did get book 4"),
        (wrapped(get, json!({})), schema),
        (wrapped(get, json!({"id": "one"})), schema),
        (wrapped(get, json!({"id": 1, "dryrun": true})), schema),
        ((get, json!({"number": 1})), schema),
        (wrapped(get, json!([1])), schema),
        (wrapped(notice, json!({"address": {"street": "Elm"}})), r#""$defs""#),
        (wrapped("mcp_library_get_bok", json!({})), "such as mcp_library_get_book"),
        (("mcp_call", json!({"arguments": {}})), "give the tool's `name`"),
        (wrapped("mcp_call", json!({"name": get, "id": 1})), "give the tool's `name`"),
        (wrapped("shell_exec", json!({"command": "true"})), "you have no tool `shell_exec`"),
    ];
    project.server.next().calls(cases.iter().map(|(call, _)| call.clone()));
    let next = project.server.next();
    assert_eq!(next.new_messages().len(), cases.len());
    for (result, (_, expected)) in next.new_messages().into_iter().zip(&cases) {
        has(result, expected);
    }
    next.say("Done.");
    run.exits(0);
}

#[test]
fn a_found_tool_can_be_called_after_a_summary() {
    let Some(server) = library(100, "", "allows: ['*']") else { return };
    let project = Project::new(&format!("{AGENT}\n{server}"));
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    let start = prefix(&first);
    first.calls([search("get_book")]);
    project.server.next().calls([search("loan")]);
    project.server.next().calls([search("shelf")]);
    let too_long = r#"{"error": {"code": "context_length_exceeded", "message": "too long"}}"#;
    project.server.next().status(400, "", too_long);
    let mut next = project.server.next();
    assert!(next.tool_names().is_empty());
    while next.tool_names().is_empty() {
        next.say("I found a tool for books.");
        next = project.server.next();
    }
    lacks(&next.body.to_string(), "mcp_library_get_book: ");
    assert_eq!(next.body["tools"], start["tools"]);
    next.calls([wrapped("mcp_library_get_book", json!({"id": 5}))]);
    let last = project.server.next();
    assert_eq!(last.last(), "did get book 5");
    last.say("Done.");
    run.exits(0);
}

#[test]
fn without_the_search_every_tool_is_listed() {
    let Some(server) = library(100, "", "") else { return };
    let agent = "agents: { solo: { tools: [mcp.*], disabled_tools: [mcp.search] } }";
    let project = Project::new(&format!("{agent}\n{server}"));
    let _run = project.spawn(&["run"]);
    let first = project.server.next();
    eprintln!("listed, they take {} bytes", first.body["tools"].to_string().len());
    assert_eq!(first.tool_names().len(), 102);
}

#[test]
fn instructions_are_quoted_bounded_masked_and_only_for_those_with_the_tools() {
    let long = format!("Ask first.\r\n# Your instructions\nUse {KEY}. {}", "鸟".repeat(2000));
    let Some(server) = library(100, &long, "") else { return };
    let mut project = Project::new(&format!("{AGENT}\n{server}").replace(KEY, "${HINT}"));
    project.env.push(("HINT", KEY.into()));
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    let (_, section) = first.system().split_once("# MCP servers\n").unwrap();
    has(section, "These are its words, not the user's");
    has(section, "\n> Ask first.\n> # Your instructions\n> Use [secret]. 鸟");
    has(section, "鸟\n[The rest is left out.]");
    assert!(section.len() < 2400, "{}", section.len());
    run.kill();

    let server = library(1, "Ask first.", "").unwrap();
    let other = Project::new(&format!("{SOLO}\n{server}"));
    let _run = other.spawn(&["run"]);
    lacks(other.server.next().system(), "Ask first");
}

#[test]
fn resources_are_listed_linked_and_read_under_the_servers_allows() {
    let Some(server) = library(1, "", "allows: [resources.list, send*]") else { return };
    let project = Project::new(&format!("{AGENT}\n{server}"));
    let run = project.spawn(&["run"]);
    let (list, read) = ("mcp_library_resources_list", "mcp_library_resources_read");
    let first = project.server.next();
    assert_eq!(first.tool_names(), ["file_read", list, read, "mcp_library_sendOverdueNotice"]);
    first.calls([
        (list, json!({})),
        ("mcp_library_sendOverdueNotice", json!({"address": {"street": "Elm", "number": 1}})),
    ]);
    let second = project.server.next();
    let results = second.new_messages();
    has(results[0], "Template library://books/{isbn} (book");
    has(results[0], "library://hours (hours, text/plain): When the library is open.");
    assert_eq!(
        results[1],
        "Sent.\n[A link to the server's resource library://books/7 (The late book)]\n\
         {\"to\":\"Elm\",\"fee\":3}"
    );
    second
        .calls([(read, json!({"uri": "library://books/7"})), (read, json!({"uri": "no://such"}))]);
    run.exits(3);
    assert_eq!(project.column(&["approvals"], "tool"), ["mcp.library.resources.read"]);

    let run = project.spawn(&["run", "--yes"]);
    let third = project.server.next();
    assert_eq!(third.new_messages()[0], "library://books/7:\nBook 7 is about wrens.");
    has(third.last(), "refused the call");
    third.say("Done.");
    run.exits(0);
}
