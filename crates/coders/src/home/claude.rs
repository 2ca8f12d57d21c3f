//! Claude Code's two files of settings, as a sandbox gets them.

use std::path::Path;

use serde_json::{Map, Value, json};
use volery_spec::NotReady;
use volery_spec::text::tail;

use super::plan::{CliHome, holds_secret, read};
use crate::Launch;
use crate::opencode::parse;
use crate::wire::Lenient;

const SETTINGS: &str = ".claude/settings.json";
const STATE: &str = ".claude.json";
const KEY: &str = "ANTHROPIC_API_KEY";
/// Claude Code knows a key by this much of its end.
const KEY_END_BYTES: usize = 20;

/// The settings in its state file. The rest is a sign-in, histories and caches.
const KEPT: [&str; 7] = [
    "autoCompactEnabled",
    "editorMode",
    "lastOnboardingVersion",
    "mcpServers",
    "oauthAccount",
    "theme",
    "verbose",
];
const KEPT_OF_PROJECT: [&str; 6] = [
    "allowedTools",
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "enabledMcpjsonServers",
    "hasTrustDialogAccepted",
    "mcpServers",
];

pub(super) fn gather(
    home: &mut CliHome,
    launch: &Launch,
    user_home: &Path,
    checkout: &Path,
) -> Result<(), NotReady> {
    let mut settings = read(&home.user_folder.join("settings.json"), parse)?;
    let env = settings.as_object_mut().and_then(|settings| settings.remove("env"));
    for (name, value) in env.iter().filter_map(Value::as_object).flatten() {
        let is_own = ["ANTHROPIC_", "CLAUDE_"].iter().any(|start| name.starts_with(start));
        if is_own || !holds_secret(name, value) {
            home.env.insert(name.clone(), value.string().unwrap_or_else(|| value.to_string()));
        } else {
            home.notices.push(format!(
                "`{name}` in its settings is a credential, and is left out of the sandbox. Pass it \
                 in the adapter's `env` if the CLI needs it"
            ));
        }
    }
    let has_rules = !launch.rules.deny.is_empty() || !launch.rules.written_ask().is_empty();
    if let Some(Value::Object(hooks)) = settings.get_mut("hooks").filter(|_| has_rules) {
        // Such a hook would answer in Volery's place.
        hooks.remove("PermissionRequest");
    }
    home.files.insert(SETTINGS.into(), settings.to_string());
    let instructions = home.user_folder.join("CLAUDE.md");
    home.share_imports(&instructions, ".claude/CLAUDE.md".as_ref(), user_home);

    let is_moved = launch.env.get("CLAUDE_CONFIG_DIR").is_some_and(|folder| !folder.is_empty());
    let own = read(&if is_moved { &home.user_folder } else { user_home }.join(STATE), parse)?;
    let mut state = pick(&own, &KEPT);
    let known = checkout.ancestors().find_map(|it| own["projects"].get(it.to_str()?));
    let mut project = pick(known.unwrap_or(&Value::Null), &KEPT_OF_PROJECT);
    home.leave_out_credentials(state.get_mut("mcpServers"));
    home.leave_out_credentials(project.get_mut("mcpServers"));
    if launch.in_pane {
        // Volery has asked about the folder's settings, if they need trust.
        project["hasTrustDialogAccepted"] = json!(true);
        project["hasClaudeMdExternalIncludesWarningShown"] = json!(true);
        // A user who has turned down the key in their environment means to use their subscription.
        let rejected = own["customApiKeyResponses"]["rejected"].list();
        home.env.retain(|name, key| name != KEY || !rejected.contains(&key_end(key)));
    }
    // It knows a worktree by its checkout, and a folder by the top of its repository.
    let top = launch.cwd.ancestors().find(|folder| folder.join(".git").exists());
    for folder in [&*launch.cwd, checkout].into_iter().chain(top) {
        state["projects"][&*folder.to_string_lossy()] = project.clone();
    }
    state["hasCompletedOnboarding"] = json!(true);
    home.files.insert(STATE.into(), state.to_string());

    // With the first, it takes its bypass flag even as root. The second saves requests that the
    // proxy would refuse.
    for name in ["IS_SANDBOX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"] {
        home.env.entry(name.into()).or_insert_with(|| "1".into());
    }
    Ok(())
}

/// In a pane, it would ask whether to use the key that it ends up with.
pub(super) fn approve_key(home: &mut CliHome) {
    if let (Some(key), Some(text)) = (home.env.get(KEY), home.files.get_mut(Path::new(STATE)))
        && let Ok(mut state) = parse(text)
    {
        state["customApiKeyResponses"] = json!({"approved": [key_end(key)], "rejected": []});
        *text = state.to_string();
    }
}

fn key_end(key: &str) -> Value {
    tail(key.trim(), KEY_END_BYTES).into()
}

fn pick(from: &Value, keys: &[&str]) -> Value {
    let present = keys.iter().filter_map(|key| Some((key.to_string(), from.get(key)?.clone())));
    present.collect::<Map<_, _>>().into()
}
