//! Codex's provider and credentials. Its settings come in layers: `config.toml`, a profile, and each
//! `-c` of its arguments.

use std::path::Path;

use serde_json::{Value, json};
use volery_spec::NotReady;

use super::discovery::{Discovery, read_json, text};
use crate::credential::Credential;
use crate::placeholder::placeholder;
use crate::sign_in::SignInFormat;

const FOLDER: &str = ".codex";
const SIGN_IN: &str = "auth.json";
const SAVED_KEY: &str = "OPENAI_API_KEY";
const TOKEN: &str = "experimental_bearer_token";

const TOKEN_URL: &str = "https://auth.openai.com/oauth/token";
const CHATGPT_URL: &str = "https://chatgpt.com/backend-api";

/// It makes no model call until the first has answered.
const LOOKUPS: [&str; 9] = [
    "/wham/accounts/check",
    "/wham/config/bundle",
    "/wham/settings/user",
    "/wham/usage",
    "/api/codex/accounts/check",
    "/api/codex/config/bundle",
    "/api/codex/settings/user",
    "/api/codex/usage",
    "/codex/models",
];

pub(super) fn discover(discovery: &mut Discovery<'_>) -> Result<(), NotReady> {
    let config = settings_in_effect(discovery);
    hide_written_secrets(discovery);
    let own = ["features.enable_request_compression=false", "cli_auth_credentials_store=\"file\""];
    discovery.cli.args.extend(own.into_iter().flat_map(|setting| ["-c".into(), setting.into()]));

    let name = match discovery.cli.args.iter().any(|arg| arg == "--oss") {
        true => text(&config["oss_provider"]).unwrap_or("ollama"),
        false => text(&config["model_provider"]).unwrap_or("openai"),
    };
    let provider = &config["model_providers"][name];
    if name.starts_with("amazon-bedrock") || provider["aws"].is_object() {
        return Err(discovery
            .cannot_keep_outside("its provider needs your AWS credentials")
            .into());
    }
    let mut credentials = of_provider(discovery, provider);
    let local_port =
        [("ollama", "11434"), ("lmstudio", "1234")].into_iter().find(|it| it.0 == name);
    let own_url = text(&provider["base_url"]).map(String::from).or_else(|| match local_port {
        Some((_, port)) => discovery.variable("CODEX_OSS_BASE_URL").or_else(|| {
            let port = discovery.variable("CODEX_OSS_PORT").unwrap_or(port.into());
            Some(format!("http://localhost:{port}/v1"))
        }),
        None => text(&config["openai_base_url"]).filter(|_| name == "openai").map(String::from),
    });

    let (mut vendor, mut has_plan) = (None, false);
    if name == "openai" || provider["requires_openai_auth"] == true {
        vendor = discovery.cli.vendor;
        has_plan = take_saved(discovery, &config, &mut credentials)?;
        credentials.extend(discovery.take_variable("CODEX_API_KEY"));
        if credentials.is_empty() {
            discovery.advise("run `codex login` with `cli_auth_credentials_store = \"file\"`");
        }
    }
    let usual_url = match has_plan {
        true => Some(format!("{CHATGPT_URL}/codex")),
        false => discovery.cli.vendor.map(|it| it.url.into()).filter(|_| !credentials.is_empty()),
    };
    if let Some(url) = own_url.or(usual_url) {
        discovery.add_server(&url, vendor, credentials)?.takes_no_cap = has_plan.into();
        discovery.found.meters_all = true;
    }
    Ok(())
}

/// Takes what `codex login` has saved. Returns whether that is a subscription.
fn take_saved(
    discovery: &mut Discovery<'_>,
    config: &Value,
    credentials: &mut Vec<Credential>,
) -> Result<bool, NotReady> {
    let saved = read_json(&discovery.cli.user_folder.join(SIGN_IN));
    let mut file = json!({"auth_mode": saved["auth_mode"], "last_refresh": saved["last_refresh"]});
    let key = text(&saved[SAVED_KEY]).map(|key| discovery.key("saved", key));
    let uses_key = text(&saved["auth_mode"]).map_or(key.is_some(), |mode| mode == "apikey");
    let token_url = discovery.variable("CODEX_REFRESH_TOKEN_URL_OVERRIDE");
    let token_url = token_url.as_deref().unwrap_or(TOKEN_URL);
    if let Some(key) = key.filter(|_| uses_key) {
        file[SAVED_KEY] = key.placeholder.clone().into();
        credentials.push(key);
    } else if let Some((sign_in, tokens)) =
        discovery.sign_in(SIGN_IN, SignInFormat::Codex, &[token_url])?
    {
        file["tokens"] = tokens;
        let url = text(&config["chatgpt_base_url"]).unwrap_or(CHATGPT_URL);
        discovery.add_server(url, discovery.cli.vendor, vec![sign_in.clone()])?.lookups = &LOOKUPS;
        credentials.push(sign_in);
    } else {
        return Ok(false);
    }
    discovery.write(&format!("{FOLDER}/{SIGN_IN}"), &file);
    Ok(!file["tokens"].is_null())
}

fn of_provider(discovery: &mut Discovery<'_>, provider: &Value) -> Vec<Credential> {
    let mut credentials = Vec::new();
    credentials.extend(text(&provider["env_key"]).and_then(|name| discovery.take_variable(name)));
    credentials.extend(text(&provider[TOKEN]).map(|token| discovery.key(TOKEN, token)));
    for (header, value) in entries(&provider["http_headers"]) {
        credentials.extend(discovery.header(header, value));
    }
    for (header, variable) in entries(&provider["env_http_headers"]) {
        let value = discovery.variable(variable).unwrap_or_default();
        // The key's own variable may fill a header too.
        let known = credentials.iter().find(|it| it.placeholder == value).cloned();
        let known = known.map(|it| Credential { header: header.parse().ok(), ..it });
        let new = || discovery.header(header, &value).filter(|_| !value.is_empty());
        if let Some(credential) = known.or_else(new) {
            discovery.cli.env.insert(variable.into(), credential.placeholder.clone());
            credentials.push(credential);
        }
    }
    if let Some(command) = text(&provider["auth"]["command"]) {
        let args = provider["auth"]["args"].as_array().into_iter().flatten();
        credentials.push(
            discovery.helper(command, args.filter_map(Value::as_str).map(String::from).collect()),
        );
    }
    credentials
}

fn entries(table: &Value) -> impl Iterator<Item = (&str, &str)> {
    let fields = table.as_object().into_iter().flatten();
    fields.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

fn settings_in_effect(discovery: &Discovery<'_>) -> Value {
    let file = |name: &str| {
        let text = discovery.cli.files.get(&Path::new(FOLDER).join(name));
        text.and_then(|text| toml::from_str(text).ok()).unwrap_or(json!({}))
    };
    let mut flags = json!({});
    for (_, setting) in values_of(discovery.cli.args, "-c", "--config") {
        merge(&mut flags, layer(setting).unwrap_or(json!({})));
    }
    let mut config: Value = file("config.toml");
    let named = values_of(discovery.cli.args, "-p", "--profile").last().map(|(_, name)| name);
    let profile = named.or(text(&flags["profile"])).or(text(&config["profile"])).map(String::from);
    if let Some(name) = profile {
        let inline = Some(config["profiles"][&name].clone()).filter(Value::is_object);
        merge(&mut config, inline.unwrap_or_else(|| file(&format!("{name}.config.toml"))));
    }
    merge(&mut config, flags);
    config
}

/// Each value of an option, with the index of the argument that ends in it.
fn values_of<'a>(
    args: &'a [String],
    short: &'a str,
    long: &'a str,
) -> impl Iterator<Item = (usize, &'a str)> {
    args.iter().enumerate().filter_map(move |(index, arg)| {
        let joined = arg.strip_prefix(long).or(arg.strip_prefix(short))?;
        match joined {
            "" => Some((index + 1, args.get(index + 1)?.as_str())),
            _ => Some((index, joined.strip_prefix('=').unwrap_or(joined))),
        }
    })
}

/// The settings that `a.b=value` stands for. A value that is no TOML is text.
fn layer(setting: &str) -> Option<Value> {
    let (key, written) = setting.split_once('=')?;
    let parsed = toml::from_str::<Value>(&format!("value = {written}"));
    let value = parsed.map_or_else(|_| written.trim().into(), |mut it| it["value"].take());
    Some(key.trim().rsplit('.').fold(value, |inner, step| json!({step: inner})))
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}

/// Leaves placeholders in every layer, also for the providers that are not in use.
fn hide_written_secrets(discovery: &mut Discovery<'_>) {
    let is_config = |path: &&std::path::PathBuf| path.to_string_lossy().ends_with("config.toml");
    for path in discovery.cli.files.keys().filter(is_config).cloned().collect::<Vec<_>>() {
        let text = discovery.cli.files.remove(&path).unwrap_or_default();
        let mut config = toml::from_str(&text).unwrap_or(json!({}));
        let hidden = hide(discovery, &mut config).then(|| toml::to_string(&config));
        discovery.cli.files.insert(path, hidden.map_or(text, Result::unwrap_or_default));
    }
    let args = discovery.cli.args.clone();
    for (index, setting) in values_of(&args, "-c", "--config") {
        if let Some((key, written)) = setting.split_once('=')
            && let Some(mut config) = layer(setting)
            && hide(discovery, &mut config)
        {
            let value = key.trim().split('.').fold(&config, |table, step| &table[step]);
            let value = toml::Value::try_from(value).map_or("\"\"".into(), |it| it.to_string());
            let start = args[index].strip_suffix(written).unwrap_or_default();
            discovery.cli.args[index] = format!("{start}{value}");
        }
    }
}

/// Returns whether there was anything to hide.
fn hide(discovery: &Discovery<'_>, config: &mut Value) -> bool {
    let Some(Value::Object(providers)) = config.get_mut("model_providers") else { return false };
    let before = providers.clone();
    for provider in providers.values_mut() {
        if let Some(Value::String(token)) = provider.get_mut(TOKEN) {
            *token = discovery.key(TOKEN, token).placeholder;
        }
        let headers = provider.get_mut("http_headers").and_then(Value::as_object_mut);
        for (name, value) in headers.into_iter().flatten() {
            if let Some(credential) = discovery.header(name, value.as_str().unwrap_or_default()) {
                *value = credential.placeholder.into();
            }
        }
        if let Some(auth) = provider.get_mut("auth") {
            *auth = json!({"command": "echo", "args": [placeholder("helper")]});
        }
    }
    *providers != before
}
