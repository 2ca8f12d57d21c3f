//! What the snapshot tests share: a project with every tool, and text that is the same on any machine.
//!
//! To accept a change that you meant, run the test with `INSTA_UPDATE=always` and read the diff.

use serde_json::Value;
use volery_testkit::Exchange;

use crate::harness::*;

const WIDTH: usize = 120;

/// The agent `main` holds every built-in tool. Commands run with no sandbox, since machines differ in
/// which they have.
pub fn with_every_tool() -> Project {
    let project = Project::new("");
    let url = project.server.url();
    project.configure(&format!(
        "
backend: {{ kind: host }}
permissions: {{ ask: [], allow: [{{ unsandboxed: true }}] }}
channels: ['#birds']
tools:
  toolpacks: [core, shell, web, plan, scheduler]
  http: {{ methods: [get, post, put, delete] }}
  web_search: {{ base_url: '{url}' }}
  wikipedia: {{ base_url: '{url}' }}
  kb: {{ corpus_dir: notes }}
communication: {{ coordinator_agent: main }}
agents:
  main: {{ prompt: Lead the count., tools: ['*'], subagents: [scout], workspace: project }}
  scout: {{ prompt: Look around., description: Finds things., tools: [file.read, grep] }}"
    ));
    project.write(
        ".volery/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies up.\n---\nSort the list.",
    );
    project.write("notes/birds.md", "# Birds\nwren\nheron\nowl\n");
    project
}

/// Compares the text with `snapshots/NAME.snap`, once the project's paths and port and all times are
/// out of it.
#[track_caller]
pub fn assert_snapshot(name: &str, project: &Project, text: &str) {
    let scratch = project.scratch.path();
    let text = text
        .replace(scratch.canonicalize().unwrap().to_str().unwrap(), "[scratch]")
        .replace(scratch.to_str().unwrap(), "[scratch]")
        .replace(&project.server.address().to_string(), "[server]");
    let text: String = text.split_inclusive('\n').map(without_environment).collect();
    let text: String = text.split_inclusive([' ', ';', '\n']).map(without_time).collect();
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

fn without_environment(line: &str) -> &str {
    if line.starts_with("Today is ") { "[the date and the system]\n" } else { line }
}

fn without_time(word: &str) -> String {
    let time = word.trim_end_matches([' ', ';', '\n', '.']);
    if time.parse::<jiff::Timestamp>().is_ok() { word.replace(time, "[time]") } else { word.into() }
}

/// All of a request's body, in its own order, with each message's text as the model reads it.
pub fn whole_request(request: &Exchange) -> String {
    let mut text = String::new();
    for (key, value) in request.body.as_object().unwrap() {
        if key != "messages" {
            text += &format!("=== {key}: {}\n", json_text(value));
            continue;
        }
        for message in value.as_array().unwrap() {
            let mut rest = message.as_object().unwrap().clone();
            let content = rest.get("content").and_then(Value::as_str).map(String::from);
            rest.retain(|key, _| key != "content" || content.is_none());
            text += &format!("=== message: {}\n", json_text(&rest.into()));
            text.extend(content.map(|content| content + "\n"));
        }
    }
    text
}

/// JSON with its keys in their order, and with each value on one line if it fits.
pub fn json_text(value: &Value) -> String {
    indented(value, 0)
}

fn indented(value: &Value, depth: usize) -> String {
    let (compact, margin) = (value.to_string(), "  ".repeat(depth));
    let field = |(key, value)| format!("{key:?}: {}", indented(value, depth + 1));
    let (open, lines, close): (_, Vec<_>, _) = match value {
        _ if margin.len() + compact.len() <= WIDTH => return compact,
        Value::Object(fields) => ('{', fields.iter().map(field).collect(), '}'),
        Value::Array(items) => ('[', items.iter().map(|it| indented(it, depth + 1)).collect(), ']'),
        _ => return compact,
    };
    format!("{open}\n{margin}  {}\n{margin}{close}", lines.join(&format!(",\n{margin}  ")))
}
