//! OpenCode's settings for one launch, which it merges over the user's own files.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use volery_sandbox::Program;
use volery_spec::NotReady;

use crate::wire::Lenient;
use crate::{Launch, SERVER, TOOL_TIMEOUT};

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";

/// `more` holds further settings.
pub(crate) fn program(launch: &Launch, more: Value) -> Result<Program, NotReady> {
    let mut config = match launch.env.get(CONTENT) {
        Some(text) => parse(text).map_err(|why| format!("{CONTENT} is not valid: {why}"))?,
        None => json!({}),
    };
    let mut instructions = config["instructions"].list().to_vec();
    instructions.push(json!(launch.write("instructions.md", &launch.instructions)?));
    let experimental =
        json!({"continue_loop_on_deny": true, "mcp_timeout": TOOL_TIMEOUT.as_millis()});
    merge(&mut config, json!({"instructions": instructions, "experimental": experimental}));
    merge(&mut config, more);
    if let Some(model) = &launch.model {
        config["model"] = json!(model);
    }
    if !launch.bypass {
        let mut own = json!({});
        for file in config_files(launch) {
            if let Ok(text) = std::fs::read_to_string(&file) {
                let read =
                    parse(&text).map_err(|why| format!("`{}` is not valid: {why}", file.display()));
                merge(&mut own, rules_of(&read?));
            }
        }
        merge(&mut own, rules_of(&config));
        config["permission"] = asking(&own);
    }
    let mut program = launch.program();
    program.env.insert(CONTENT.into(), config.to_string());
    Ok(program)
}

pub(crate) fn parse(text: &str) -> Result<Value, NotReady> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed: Result<Option<Map<String, Value>>, _> =
        jsonc_parser::parse_to_serde_value(text, &Default::default());
    parsed.map(|it| Value::Object(it.unwrap_or_default())).map_err(|error| error.to_string().into())
}

fn rules_of(config: &Value) -> Value {
    match &config["permission"] {
        rules @ Value::Object(_) => rules.clone(),
        Value::String(all) => json!({"*": all}),
        _ => json!({}),
    }
}

/// The last rule that matches wins, so `"*": "ask"` would undo the user's denials. They are repeated
/// after it with one more `*`, because a key that the user has written keeps its earlier place.
fn asking(own: &Value) -> Value {
    fn without_allow(rule: &Value) -> Value {
        match rule {
            Value::Object(rules) => {
                rules.iter().map(|(key, it)| (key, without_allow(it))).collect()
            }
            _ => json!(if rule == "deny" { "deny" } else { "ask" }),
        }
    }
    let mut rules = json!({"*": "ask", "todowrite": "allow"});
    for (tool, rule) in own.as_object().into_iter().flatten() {
        rules[format!("{tool}*")] = without_allow(rule);
    }
    rules[format!("{SERVER}_*")] = json!("allow");
    rules
}

/// From the weakest to the strongest.
fn config_files(launch: &Launch) -> Vec<PathBuf> {
    let variable = |name: &str| launch.env.get(name).map(|path| launch.cwd.join(path));
    let pair = |folder: &Path| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
    let mut files = Vec::new();
    if let Some(home) =
        variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")))
    {
        files.push(home.join("opencode/config.json"));
        files.extend(pair(&home.join("opencode")));
    }
    files.extend(variable("OPENCODE_CONFIG"));
    let mut project: Vec<_> = launch.cwd.ancestors().collect();
    if let Some(root) = project.iter().position(|folder| folder.join(".git").exists()) {
        project.truncate(root + 1);
    }
    files.extend(project.iter().rev().flat_map(|folder| pair(folder)));
    let hidden =
        project.iter().map(PathBuf::from).chain(variable("HOME")).map(|it| it.join(".opencode"));
    files.extend(hidden.chain(variable("OPENCODE_CONFIG_DIR")).flat_map(|folder| pair(&folder)));
    files
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, it)| merge(base.entry(key).or_insert(Value::Null), it));
        }
        (base, over) => *base = over,
    }
}
