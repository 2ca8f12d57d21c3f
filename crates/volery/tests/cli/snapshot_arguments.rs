//! Snapshots of what a model is told when its arguments are wrong, and of the slips that are forgiven.

use serde_json::{Map, Value, json};
use volery_testkit::Exchange;

use crate::harness::*;
use crate::snapshot::{assert_snapshot, with_every_tool};

/// Calls that cannot be made up from a schema, one on each line. They run in this order.
const CASES: &str = r##"
read_file {"file_path": "notes/birds.md", "offset": "2", "limit": 2.0, "max_bytes": null}
file.read {"path": "notes/birds.md", "offset": "", "limit": 1e9}
file_read {"path": "a", "file_path": "b"}
file_read {"path": "a", "maxByte": 1}
file_read {"path": " "}
file_read {"path": "LONG"}
file_read {"path": "a", "offset": 0}
file_read {"path": "a", "limit": 0}
file_read {"path": "a", "limit": 1.5}
file_read ["a"]
Read {"file_path": "notes/birds.md", "limit": 1}
Read {"file_path": "note/bird.md"}
Bash {"command": "echo owl", "description": "Say it", "timeout": 60000}
NotebookEdit {"notebook_path": "a.ipynb", "new_source": ""}
write_file {"file_path": "new/a.txt", "content": "one one\n", "create_dirs": "TRUE"}
file_write {"path": "empty.txt", "content": "", "createDirs": ""}
edit_file {"file_path": "new/a.txt", "old_string": "one", "new_string": "", "replace_all": true}
file_patch {"path": "new/a.txt", "search": "one"}
file_patch {"operations": [{"op": "DELETE", "path": "empty.txt", "content": "", "search": ""}]}
file_patch {"operations": []}
file_patch {"operations": "a"}
file_patch {"operations": [{"path": "a"}]}
file_patch {"operations": [{"op": "move", "path": "a"}]}
file_patch {"operations": [{"op": "add", "path": "a"}]}
file_patch {"operations": [{"op": "add", "path": "a", "content": "b", "search": "c"}]}
file_patch {"operations": [{"op": "update", "path": "a", "search": "", "replace": "b"}]}
file_patch {"operations": [{"op": "delete", "path": "a"}, {"op": "delete", "paths": "b"}]}
execute {"command": "echo wren", "cwd": "", "timeout_ms": "9000", "network": "false"}
shell_exec {"command": ""}
shell_exec {"command": "true", "timeoutMs": -1}
web_fetch {"url": "birds"}
web_fetch {"url": "file:///birds"}
ls {"path": "notes", "offset": 0}
glob {"pattern": "*.md", "path": "notes", "offset": 100001}
grep {"pattern": "HERON", "path": "notes", "output_mode": " Content ", "-i": "true", "-C": "1", "head_limit": 0}
grep {"pattern": " ", "path": "notes", "output_mode": "count", "glob": "", "type": ""}
grep {"pattern": ""}
write_todos {"todos": []}
write_todos {"todos": [{"content": "Count", "status": "Completed"}]}
write_todos {"todos": [{"content": "Count"}]}
write_todos {"todos": [{"content": "Count", "status": "done"}]}
task {"subagent_type": "scuot", "description": "Look."}
skill {"skill": " tidy ", "args": ""}
skill {"skill": "Tidy"}
skill {"skill": "sweep"}
kb_index {"paths": "notes/birds.md"}
kb_index {"paths": [""]}
kb_search {"query": "owl", "top_k": 0}
messages_send {"body": "Hello.", "recipient": " user ", "channel": "", "priority": "p3"}
messages_send {"body": "Hello."}
messages_send {"body": "Hello.", "recipient": "user", "channel": "#birds"}
messages_send {"body": "Hello.", "recipient": "user", "priority": "high"}
plan_create {"title": "Census", "items_text": "1. Wrens\n- [x] Owls\n\n* Herons", "max_nudges": "2"}
plan_create {"title": "Census", "itemsText": "-"}
plan_update {"itemMode": "replace"}
plan_update {"instructions": "Slowly.", "clearInstructions": true}
plan_set_item_status {"status": "DONE", "item_id": "item_1", "itemIndex": 0, "note": ""}
plan_set_item_status {"status": "wont_do", "itemId": 3}
plan_set_item_status {"status": "done", "itemId": "1", "itemIndex": 2}
plan_set_item_status {"status": "done", "itemId": "first"}
plan_status {"include_archived": "true"}
plan_close {"status": "Abandoned", "reason": ""}
schedule_once {"body": "Count.", "after_hours": "1.5", "at": "", "channel": "birds"}
schedule_once {"body": "Count."}
schedule_once {"body": "Count.", "afterDays": -1}
schedule_once {"body": "Count.", "afterDays": 1, "recipient": "user", "channel": "#birds"}
schedule_recurring {"body": "Count.", "everyMs": 0, "weekday": "MON", "time": "09:30"}
schedule_recurring {"body": "Count.", "time": "25:00"}
schedule_recurring {"body": "Count.", "everyDays": 1, "cron": "0 9 * * *"}
schedule_cancel {"id": 1}
schedule_cancel {"id": "schedule_2"}
count_birds {}
"##;

const TASK_CASES: &str = r#"
list {"kind": "teams", "cursor": null}
list {"kind": "birds"}
submit_team_tasks {"tasks": [{"objective": "Count.", "model": null, "colour": "red"}]}
wait {"kind": "Tasks", "task_ids": "t_wren", "timeout_ms": "0", "poll_interval_ms": 5}
wait []
"#;

type Call = (String, Value);

fn written_calls(cases: &str) -> Vec<Call> {
    let call = |line: &str| {
        let (tool, arguments) = line.split_once(' ')?;
        let arguments = arguments.replace("LONG", &"a".repeat(5000));
        Some((tool.into(), serde_json::from_str(&arguments).unwrap()))
    };
    cases.lines().filter_map(call).collect()
}

/// The required arguments of the tool, and any others without which it would refuse every call.
fn valid_arguments(project: &Project, tool: &str, schema: &Value) -> Map<String, Value> {
    let sample = |name: &Value| {
        let name = name.as_str().unwrap();
        let property = &schema["properties"][name];
        let plain = if property["type"] == "array" { json!([]) } else { json!("1") };
        (name.into(), property["enum"].get(0).cloned().unwrap_or(plain))
    };
    let mut arguments: Map<_, _> =
        schema["required"].as_array().into_iter().flatten().map(sample).collect();
    let more = match tool {
        "messages_send" => ("recipient", json!("user")),
        "web_fetch" => ("url", json!(project.server.url())),
        "grep" => ("output_mode", json!("content")),
        "plan_set_item_status" => ("itemIndex", json!(1)),
        "schedule_once" => ("afterDays", json!(1)),
        "schedule_recurring" => ("everyDays", json!(1)),
        _ => return arguments,
    };
    arguments.insert(more.0.into(), more.1);
    arguments
}

/// For each tool of the request: an unknown key, each required argument left out, and each argument
/// with the wrong type.
fn wrong_calls(project: &Project, request: &Exchange, is_wanted: fn(&str) -> bool) -> Vec<Call> {
    let mut calls = Vec::new();
    for tool in request.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]) {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["parameters"]);
        let valid = valid_arguments(project, name, schema);
        let mut change = |key: &str, value: Option<Value>| {
            let mut arguments = valid.clone();
            arguments.shift_remove(key);
            arguments.extend(value.map(|value| (key.into(), value)));
            calls.push((name.to_owned(), arguments.into()));
        };
        change("colour", Some(json!("red")));
        for key in schema["required"].as_array().into_iter().flatten() {
            change(key.as_str().unwrap(), None);
        }
        for key in schema["properties"].as_object().unwrap().keys() {
            change(key, Some(json!([true])));
        }
    }
    calls.retain(|(tool, _)| is_wanted(tool));
    calls
}

/// Makes the calls in one reply. Returns each with what the model is told, and the next request.
fn answers(project: &Project, request: Exchange, calls: &[Call]) -> (String, Exchange) {
    request.calls(calls.iter().map(|(tool, arguments)| (tool.as_str(), arguments.clone())));
    let next = project.server.next();
    let results = next.texts("tool");
    let row = |((tool, arguments), result): (&Call, &&str)| {
        let arguments = arguments.to_string().replace(&"a".repeat(5000), "LONG");
        format!("{tool} {arguments}\n    {}\n", result.trim_end().replace('\n', "\n    "))
    };
    (calls.iter().zip(&results[results.len() - calls.len()..]).map(row).collect(), next)
}

#[test]
fn wrong_arguments_to_built_in_tools() {
    let project = with_every_tool();
    let _run = project.spawn(&["run"]);
    let request = project.server.next();
    let calls = wrong_calls(&project, &request, |_| true);
    assert_snapshot("arguments_wrong", &project, &answers(&project, request, &calls).0);
}

#[test]
fn forgiven_spellings_limits_and_conflicts() {
    let project = with_every_tool();
    let _run = project.spawn(&["run"]);
    let (table, _next) = answers(&project, project.server.next(), &written_calls(CASES));
    assert_snapshot("arguments_special", &project, &table);
}

#[test]
fn wrong_arguments_to_task_tools() {
    let project = Project::new("backend: { kind: host }");
    let task = project.hand_over("Count the owls.", &["--agent=builtin", "--role=coordinator"]);
    let request = project.server.next();
    let is_task_tool =
        |name: &str| volery_spec::TaskTool::ALL.iter().any(|tool| tool.name() == name);
    let calls = [wrong_calls(&project, &request, is_task_tool), written_calls(TASK_CASES)].concat();
    let (table, next) = answers(&project, request, &calls);
    assert_snapshot("arguments_task_tools", &project, &table);
    next.complete("No owls.");
    project.outcome(0, &task);
}
