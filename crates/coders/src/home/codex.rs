//! Codex's settings and its rules on commands, as a sandbox gets them.

use std::path::Path;

use serde_json::{Value, json};
use volery_spec::{NotReady, Rule, Tool};

use super::plan::{CliHome, holds_secret, matches, read};
use crate::Launch;

const FOLDER: &str = ".codex";
const CONFIG: &str = "config.toml";

pub(super) fn gather(home: &mut CliHome, launch: &Launch, checkout: &Path) -> Result<(), NotReady> {
    let from = home.user_folder.clone();
    let profiles = matches(&from, "*.config.toml");
    for name in profiles.into_iter().chain([CONFIG.into()]) {
        let mut config = read(&from.join(&name), parse)?;
        clean(&mut config, home, launch, checkout);
        let text = toml::to_string(&config).map_err(|error| error.to_string())?;
        home.files.insert(Path::new(FOLDER).join(name), text);
    }
    // No rule of Codex's can ask for every command, so none of the user's may allow one then.
    let is_kept = !launch.has_rule_for_all(Tool::Shell);
    for name in matches(&from, "rules/*.rules") {
        let text = read(&from.join(&name), |text| Ok(if is_kept { text } else { "" }.into()))?;
        home.files.insert(Path::new(FOLDER).join(name), text);
    }
    home.files.insert(Path::new(FOLDER).join("rules/volery.rules"), rules(launch));
    Ok(())
}

fn parse(text: &str) -> Result<Value, NotReady> {
    toml::from_str(text).map_err(|error: toml::de::Error| NotReady::new(error.message()))
}

fn clean(config: &mut Value, home: &mut CliHome, launch: &Launch, checkout: &Path) {
    home.leave_out_credentials(config.get_mut("mcp_servers"));
    if let Some(Value::Object(set)) = config.pointer_mut("/shell_environment_policy/set") {
        set.retain(|name, value| !holds_secret(name, value));
    }
    // The variables that a provider's settings name, unless they hold another vendor's key.
    let provider = &config["model_providers"][config["model_provider"].as_str().unwrap_or("")];
    let headers = provider["env_http_headers"].as_object().into_iter().flat_map(|it| it.values());
    for name in headers.chain([&provider["env_key"]]).filter_map(Value::as_str) {
        home.env.extend(launch.env.get(name).map(|value| (name.into(), value.clone())));
    }
    share_named_files(config, home);

    let known = checkout.ancestors().find_map(|it| config["projects"].get(it.to_str()?));
    let project = match launch.in_pane {
        // In a folder that it does not trust, it asks before each command.
        true if !launch.bypass && !launch.is_free_in_pane() => json!({"trust_level": "untrusted"}),
        true => json!({"trust_level": "trusted"}),
        false => known.cloned().unwrap_or(json!({})),
    };
    let top = launch.cwd.ancestors().find(|folder| folder.join(".git").exists());
    let folders = [&*launch.cwd, checkout].into_iter().chain(top);
    config["projects"] = folders.map(|it| (it.to_string_lossy(), project.clone())).collect();
    config["check_for_update_on_startup"] = json!(false);
    if let Value::Object(config) = config {
        // The first two would lie in the user's home. Volery decides the others.
        for key in ["log_dir", "sqlite_home", "approval_policy", "default_permissions"] {
            config.remove(key);
        }
    }
}

/// Lets the sandbox read the files that settings such as `model_instructions_file` name.
fn share_named_files(config: &mut Value, home: &mut CliHome) {
    for (key, value) in config.as_object_mut().into_iter().flatten() {
        match value {
            Value::String(name) if key.ends_with("_file") || key.ends_with("_json") => {
                let file = match name.strip_prefix("~/") {
                    Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
                    None => home.user_folder.join(&*name),
                };
                if let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) {
                    *name = real.to_string_lossy().into();
                    home.shared.push(file);
                }
            }
            _ if key == "mcp_servers" => {}
            _ => share_named_files(value, home),
        }
    }
}

/// The project's rules on commands. Of the rules that fit a command, Codex takes the strictest.
fn rules(launch: &Launch) -> String {
    let line = |rule: &Rule, is_denied: bool| {
        let prefix = rule.command().filter(|_| rule.names(&Tool::Shell.into()))?;
        let mut words: Vec<_> = prefix.0.split_whitespace().collect();
        let (decision, why) = match is_denied && !launch.asks_volery() {
            true => ("forbidden", "is denied by this project's policy"),
            false => ("prompt", "has a rule in this project"),
        };
        if launch.asks_volery() {
            // Volery judges the rest, and sees through options.
            words.truncate(1);
        }
        words.first()?;
        let (pattern, why) = (json!(words), json!(format!("`{}` {why}", prefix.0)));
        Some(format!(
            "prefix_rule(pattern={pattern}, decision=\"{decision}\", justification={why})\n"
        ))
    };
    let denied = launch.rules.deny.iter().filter_map(|rule| line(rule, true));
    let asking = launch.rules.written_ask().iter().filter(|_| !launch.bypass);
    denied.chain(asking.filter_map(|rule| line(rule, false))).collect()
}
