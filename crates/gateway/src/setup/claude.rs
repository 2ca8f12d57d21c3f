//! Claude Code's server and credentials. Each keeps its place, so the CLI chooses among them as it would
//! outside.

use std::path::Path;

use serde_json::{Value, json};
use volery_spec::NotReady;

use super::discovery::{Discovery, is_on, read_json, text};
use crate::credential::Credential;
use crate::sign_in::SignInFormat;

const SETTINGS: &str = ".claude/settings.json";
const STATE: &str = ".claude.json";
const SIGN_IN: &str = ".credentials.json";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const HELPER: &str = "apiKeyHelper";

const KEY_VARIABLES: [&str; 3] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// With `CLAUDE_CODE_USE_` before one of these, it signs its requests with a cloud's credentials.
const CLOUDS: [&str; 6] =
    ["BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"];
const TOKEN_URLS: [&str; 2] =
    ["https://platform.claude.com/v1/oauth/token", "https://console.anthropic.com/v1/oauth/token"];

/// The first two hold an organisation's rules for the CLI.
const LOOKUPS: [&str; 8] = [
    "/api/claude_code/policy_limits",
    "/api/claude_code/settings",
    "/api/claude_cli/bootstrap",
    "/api/claude_code_penguin_mode",
    "/api/hello",
    "/api/oauth/claude_cli/roles",
    "/api/oauth/profile",
    "/api/oauth/usage",
];

pub(super) fn discover(discovery: &mut Discovery<'_>) -> Result<(), NotReady> {
    let helper_of_flag = take_flag(discovery);
    let mut switches = CLOUDS.iter().map(|cloud| format!("CLAUDE_CODE_USE_{cloud}"));
    if let Some(name) = switches.find(|name| discovery.variable(name).is_some_and(|it| is_on(&it)))
    {
        return Err(discovery
            .cannot_keep_outside(&format!("with {name} it needs a cloud's credentials"))
            .into());
    }
    let mut credentials: Vec<_> =
        KEY_VARIABLES.iter().filter_map(|name| discovery.take_variable(name)).collect();
    credentials.extend(take_helper(discovery, helper_of_flag));
    credentials.extend(take_saved_key(discovery));
    if let Some((credential, tokens)) =
        discovery.sign_in(SIGN_IN, SignInFormat::Claude, &TOKEN_URLS)?
    {
        discovery.write(&format!(".claude/{SIGN_IN}"), &json!({"claudeAiOauth": tokens}));
        credentials.push(credential);
    }
    credentials.extend(take_headers(discovery));

    for name in ["CLAUDE_CODE_GZIP_REQUEST_BODIES", "CLAUDE_CODE_ZSTD_REQUEST_BODIES"] {
        discovery.cli.env.insert(name.into(), "0".into());
    }
    let (vendor, own_url) = (discovery.cli.vendor, discovery.variable("ANTHROPIC_BASE_URL"));
    if credentials.is_empty() {
        discovery.advise("sign in with `claude`, set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN");
    }
    let usual_url = vendor.map(|it| it.url.to_owned()).filter(|_| !credentials.is_empty());
    if let Some(url) = own_url.or(usual_url) {
        discovery.add_server(&url, vendor, credentials)?.lookups = &LOOKUPS;
    }
    Ok(())
}

/// Takes the CLI's own variables, and the key helper, out of a `--settings` of the user's.
fn take_flag(discovery: &mut Discovery<'_>) -> Option<Value> {
    let args = &*discovery.cli.args;
    let flag = args.iter().position(|arg| arg.split('=').next() == Some("--settings"))?;
    let (last, written) = match args[flag].split_once('=') {
        Some((_, written)) => (flag, written),
        None => (flag + 1, args.get(flag + 1)?.as_str()),
    };
    let is_users_own = |file: &Path| {
        let paths = [file.to_owned(), file.canonicalize().unwrap_or_default()];
        let folders = discovery.cli.workspaces.iter();
        let mut tops = folders.flat_map(|top| top.canonicalize().into_iter().chain([top.into()]));
        file.is_absolute() && !tops.any(|top| paths.iter().any(|path| path.starts_with(&top)))
    };
    let mut settings = match written.trim_start().starts_with('{') {
        true => serde_json::from_str(written).ok()?,
        false => read_json(Some(Path::new(written)).filter(|file| is_users_own(file))?),
    };
    let helper = settings.as_object_mut()?.remove(HELPER);
    if let Some(Value::Object(env)) = settings.get_mut("env") {
        env.retain(|name, value| {
            let is_own = name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_");
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            discovery.cli.env.extend(is_own.then(|| (name.clone(), value)));
            !is_own
        });
    }
    discovery.cli.args.splice(flag..=last, [format!("--settings={settings}")]);
    helper
}

fn take_helper(discovery: &mut Discovery<'_>, of_flag: Option<Value>) -> Option<Credential> {
    let mut settings = Some(discovery.file(SETTINGS)).filter(Value::is_object).unwrap_or(json!({}));
    let command = text(of_flag.as_ref().unwrap_or(&settings[HELPER]))?;
    let credential = discovery.helper("/bin/sh", vec!["-c".into(), command.into()]);
    settings[HELPER] = format!("echo {}", credential.placeholder).into();
    discovery.write(SETTINGS, &settings);
    Some(credential)
}

/// The key that a sign-in to the Console leaves in its state file.
fn take_saved_key(discovery: &mut Discovery<'_>) -> Option<Credential> {
    let is_moved = discovery.cli.user_env.get("CLAUDE_CONFIG_DIR").is_some_and(|it| !it.is_empty());
    let folder = if is_moved { discovery.cli.user_folder.into() } else { discovery.user_home() };
    let credential =
        discovery.key("saved", text(&read_json(&folder.join(STATE))["primaryApiKey"])?);
    let mut state = Some(discovery.file(STATE)).filter(Value::is_object).unwrap_or(json!({}));
    state["primaryApiKey"] = credential.placeholder.clone().into();
    discovery.write(STATE, &state);
    Some(credential)
}

/// The variable has one `Name: value` to a line.
fn take_headers(discovery: &mut Discovery<'_>) -> Vec<Credential> {
    let Some(written) = discovery.variable(HEADERS) else { return Vec::new() };
    let (mut lines, mut credentials) = (Vec::new(), Vec::new());
    for (name, value) in written.lines().filter_map(|line| line.split_once(':')) {
        let credential = discovery.header(name, value);
        let value = credential.as_ref().map_or(value.trim(), |it| &it.placeholder);
        lines.push(format!("{name}: {value}"));
        credentials.extend(credential);
    }
    discovery.cli.env.insert(HEADERS.into(), lines.join("\n"));
    credentials
}
