//! Definitions, and what a model is told about bad arguments.

use serde_json::{Value, json};
use volery_spec::{Targets, Tool, Topic};
use volery_tools::{Invocation, definition};

use crate::scratch::{Scratch, action};

crate::tests! {
    each_tool_reaches_what_its_topic_says,
    harmless_variations_are_accepted,
    other_agents_calls_mean_the_same,
    limits_have_defaults_and_caps,
    mistakes_are_answered_with_the_valid_choices,
    a_summary_is_one_plain_line,
}

/// Everything that was parsed, as text that can be compared.
fn parsed(tool: Tool, arguments: Value) -> String {
    format!("{:?}", Invocation::parse(tool, &arguments).unwrap())
}

/// Otherwise a narrow rule would pass the tool by.
fn each_tool_reaches_what_its_topic_says() {
    let services = json!({"http": {}, "web_search": {}, "wikipedia": {}});
    let scratch = Scratch::new().configured(json!({"tools": services}));
    for tool in Tool::ALL.into_iter().filter(|tool| !tool.is_for_coders()) {
        let schema = definition(tool).parameters;
        let sample = |name: &Value| {
            let value = match name.as_str().unwrap() {
                "operations" => json!([{"op": "delete", "path": "a"}]),
                "process" => json!(1),
                "todos" => json!([]),
                "url" => json!("http://site.test"),
                _ => json!("a"),
            };
            (name.as_str().unwrap().to_owned(), value)
        };
        let arguments: Value = schema["required"].as_array().unwrap().iter().map(sample).collect();
        let reached = match Invocation::parse(tool, &arguments).unwrap() {
            Invocation::Action(action) => match action.targets_for_grants(&scratch.context) {
                Targets::Unknown => None,
                Targets::Paths(_) => Some(Topic::Path),
                Targets::Site { .. } => Some(Topic::Site),
                Targets::CommandLine(_) | Targets::OwnProcess => Some(Topic::Command),
            },
            _ => None,
        };
        assert_eq!(reached, tool.traits().topic, "{tool}");
    }
}

fn harmless_variations_are_accepted() {
    for (tool, sloppy, exact) in [
        (
            Tool::Send,
            json!({"body": " hi ", "recipient": " pm", "channel": "", "priority": "p1"}),
            json!({"body": " hi ", "recipient": "pm", "priority": "P1"}),
        ),
        (Tool::KbIndex, json!({"paths": "a.md"}), json!({"paths": ["a.md"]})),
        (Tool::Wait, Value::Null, json!({"notifyPm": true})),
        (
            Tool::Wait,
            json!({"reason": null, "pm": "", "notify_pm": "false"}),
            json!({"notifyPm": false}),
        ),
        (
            Tool::FileRead,
            json!({"path": "a", "limit": "5", "max_bytes": 10.0}),
            json!({"path": "a", "limit": 5, "maxBytes": 10}),
        ),
        (
            Tool::Post,
            json!({"url": "a", "body": {"b": 1}}),
            json!({"url": "a", "body": "{\"b\":1}"}),
        ),
    ] {
        assert_eq!(parsed(tool, sloppy), parsed(tool, exact));
    }
}

fn other_agents_calls_mean_the_same() {
    let update = json!({"op": "update", "path": "a", "search": "b", "replace": "c"});
    let patch = json!({"operations": [update]});
    let todos = json!({"todos": [{"content": "a", "status": "in_progress"}]});
    for (name, theirs, ours) in [
        ("Read", json!({"file_path": "a", "offset": 0}), json!({"path": "a"})),
        (
            "read_file",
            json!({"filePath": "a", "start_line": 3, "end_line": 4}),
            json!({"path": "a", "offset": 3, "limit": 2}),
        ),
        ("view_image", json!("{\"path\": \"a\"}"), json!({"path": "a"})),
        (
            "Write",
            json!({"file_path": "a", "content": 7, "createDirs": true}),
            json!({"path": "a", "content": "7"}),
        ),
        (
            "Edit",
            json!({"file_path": "a", "old_string": "b", "new_string": "c", "replace_all": false}),
            patch.clone(),
        ),
        (
            "MultiEdit",
            json!({"file_path": "a", "edits": [{"oldText": "b", "newText": "c"}]}),
            patch.clone(),
        ),
        ("file_patch", update.clone(), patch.clone()),
        ("file_patch", json!({"path": "a", "content": "b", "replace": "c"}), patch.clone()),
        ("file_patch", json!({"operations": update}), patch.clone()),
        ("file_patch", json!({"operations": json!([update]).to_string()}), patch.clone()),
        (
            "Bash",
            json!({"command": "ls", "timeout": 5000, "description": "List"}),
            json!({"command": "ls", "timeoutMs": 5000}),
        ),
        (
            "bash",
            json!({"command": "ls", "timeout": 60, "run_in_background": true}),
            json!({"command": "ls", "timeoutMs": 60_000, "background": true}),
        ),
        (
            "exec_command",
            json!({"cmd": "ls", "workdir": "a", "yield_time_ms": 1000}),
            json!({"command": "ls", "cwd": "a"}),
        ),
        (
            "functions.shell",
            json!({"command": ["bash", "-lc", "ls | wc"]}),
            json!({"command": "ls | wc"}),
        ),
        (
            "write_stdin",
            json!({"session_id": 1, "chars": "y\n"}),
            json!({"process": 1, "input": "y"}),
        ),
        (
            "WebFetch",
            json!({"url": "site.test/a", "prompt": "Sum up"}),
            json!({"url": "https://site.test/a"}),
        ),
        (
            "TodoWrite",
            json!({"todos": [{"content": "a", "status": "in-progress", "activeForm": "b"}]}),
            todos.clone(),
        ),
        (
            "update_plan",
            json!({"explanation": "b", "plan": [{"step": "a", "status": "in_progress"}]}),
            todos,
        ),
        (
            "Agent",
            json!({"subagent_type": "a", "description": "b", "prompt": "c"}),
            json!({"subagent_type": "a", "description": "b\n\nc"}),
        ),
        (
            "SendMessage",
            json!({"to": "pm", "message": "a", "summary": "b"}),
            json!({"recipient": "pm", "body": "a"}),
        ),
    ] {
        let tool = Tool::meant_by(name).unwrap();
        assert_eq!(parsed(tool, theirs), parsed(tool, ours), "{name}");
    }
    for tool in Tool::ALL {
        assert_eq!(Tool::meant_by(&tool.wire_name()), Some(tool));
    }
}

fn limits_have_defaults_and_caps() {
    let plain = parsed(Tool::Shell, json!({"command": "ls", "cwd": ""}));
    assert!(plain.contains("cwd: None, timeout: 600s, max_output_bytes: 40000, network: false"));
    let most =
        json!({"command": "ls", "timeoutMs": 1e30, "maxOutputBytes": u64::MAX, "network": true});
    let most = parsed(Tool::Shell, most);
    assert!(most.contains("timeout: 7200s, max_output_bytes: 200000, network: true"), "{most}");
}

fn mistakes_are_answered_with_the_valid_choices() {
    let patch =
        |operation: Value| json!({"operations": [{"op": "delete", "path": "a"}, operation]});
    for (tool, arguments, expected) in [
        (
            Tool::FileRead,
            json!({"paht": "a"}),
            "unknown argument `paht`; did you mean `path`? \
             Valid arguments: path (required), offset, limit, maxBytes, column, pages, raw.",
        ),
        (Tool::FileRead, json!(["a"]), "expected a JSON object. Valid arguments: path"),
        (Tool::FileRead, json!({}), "`path` is missing. Valid arguments: path"),
        (Tool::FileRead, json!({"path": 1.5}), "`path` must be a string, not 1.5"),
        (Tool::FileRead, json!({"path": "a", "offset": -1}), "a whole number from 0 up, not -1"),
        (Tool::FileRead, json!({"path": "a", "limit": 1.5}), "a whole number from 0 up"),
        (Tool::FileRead, json!({"path": "a", "maxBytes": 1, "max_bytes": 2}), "given twice"),
        (Tool::FileWrite, json!({"path": "a"}), "`content` is missing"),
        (Tool::Send, json!({"body": " \n", "recipient": "pm"}), "`body` must not be blank"),
        (Tool::Send, json!({"body": "a"}), "exactly one of `recipient`"),
        (Tool::Send, json!({"body": "a", "recipient": "b", "channel": "#c"}), "exactly one of"),
        (Tool::Send, json!({"body": "a", "channel": "#c", "priority": "high"}), "P0, P1, P2, P3"),
        (Tool::Submit, json!({"report": "a".repeat((1 << 20) + 1)}), "over the limit of 1048576"),
        (Tool::Shell, json!({"command": "ls", "timeoutMs": -1}), "`timeoutMs` must be"),
        (Tool::Shell, json!({"command": "ls", "network": "on"}), "must be true or false"),
        (Tool::Shell, json!({"command": "ls", "cmd": "rm a"}), "given twice"),
        (Tool::Shell, json!({"command": ["rm", "a", "&&", "ls", "b"]}), "must be a string"),
        (Tool::Shell, json!({"cmd": "apply_patch <<E\n*** Begin Patch"}), "give the patch to"),
        (Tool::FilePatch, json!({"path": "a", "content": "b"}), "`update` takes no `content`"),
        (Tool::FileRead, json!({"path": "a", "pages": "2-1"}), "one page or a range"),
        (Tool::FilePatch, json!({"operations": []}), "at least one"),
        (
            Tool::FilePatch,
            patch(json!({"op": "move"})),
            "[1]: `op` must be one of add, update, delete",
        ),
        (
            Tool::FilePatch,
            patch(json!({"op": "add", "path": "a", "search": "a"})),
            "`add` takes no `search`",
        ),
        (
            Tool::FilePatch,
            patch(json!({"op": "update", "path": "a", "search": "", "replace": ""})),
            "must not be empty",
        ),
        (Tool::WebFetch, json!({"url": "site"}), "a full http or https URL"),
        (Tool::WebFetch, json!({"url": "file:///a"}), "only http and https"),
        (Tool::WebFetch, json!({"url": "http://me:pw@site.test"}), "user name or password"),
        (Tool::WebFetch, json!({"url": "http://site.test", "format": "md"}), "one of text, raw"),
    ] {
        let text = Invocation::parse(tool, &arguments).unwrap_err().to_string();
        assert!(text.contains(expected), "{text}");
    }
}

fn a_summary_is_one_plain_line() {
    let shell = action(Tool::Shell, &json!({"command": "make\n  test \u{1b}[2J"}));
    assert_eq!(shell.summary(), "make test \u{FFFD}[2J");
    let operations = ["a", "a", "b"].map(|path| json!({"op": "delete", "path": path}));
    assert_eq!(action(Tool::FilePatch, &json!({"operations": operations})).summary(), "a, b");
}
