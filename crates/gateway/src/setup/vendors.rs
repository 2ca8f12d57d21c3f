//! The servers of any other CLI: each vendor whose key it has, and the providers in the settings of
//! OpenCode and pi.

use std::path::PathBuf;

use serde_json::Value;
use volery_spec::{NotReady, Vendor};

use super::discovery::{Discovery, is_on, read_json, text};
use crate::credential::Credential;

/// Where a CLI's settings declare providers, as JSON pointers.
struct ProviderLayout {
    files: &'static [&'static str],
    providers: &'static str,
    url: &'static str,
    key: &'static str,
}

const OPENCODE: ProviderLayout = ProviderLayout {
    files: &[
        ".config/opencode/config.json",
        ".config/opencode/opencode.json",
        ".config/opencode/opencode.jsonc",
    ],
    providers: "/provider",
    url: "/options/baseURL",
    key: "/options/apiKey",
};

const PI: ProviderLayout = ProviderLayout {
    files: &[".pi/agent/models.json"],
    providers: "/providers",
    url: "/baseUrl",
    key: "/apiKey",
};

pub(super) fn discover_own(discovery: &mut Discovery<'_>) -> Result<(), NotReady> {
    match discovery.cli.kind {
        "opencode" => {
            let moved = discovery.cli.user_env.get("XDG_DATA_HOME").filter(|it| !it.is_empty());
            let data =
                moved.map_or_else(|| discovery.user_home().join(".local/share"), PathBuf::from);
            take_saved_key(discovery, &read_json(&data.join("opencode/auth.json")));
            take_providers(discovery, &OPENCODE)?;
        }
        "pi" => {
            take_saved_key(discovery, &read_json(&discovery.cli.user_folder.join("auth.json")));
            take_providers(discovery, &PI)?;
        }
        "gemini"
            if discovery.variable("GOOGLE_GENAI_USE_VERTEXAI").is_some_and(|it| is_on(&it)) =>
        {
            return Err(discovery
                .cannot_keep_outside("on Vertex AI it needs a cloud's credentials")
                .into());
        }
        _ => {}
    }
    let vendor = discovery.cli.vendor;
    if let Some(vendor) = vendor {
        let credentials = take_keys(discovery, vendor);
        let is_moved = vendor.url_variables.iter().any(|name| discovery.variable(name).is_some());
        if !credentials.is_empty() || is_moved || vendor.is_local {
            discovery.add_server(&url_of(discovery, vendor), Some(vendor), credentials)?;
        }
    }
    if discovery.found.servers.is_empty()
        && volery_spec::AgentKind::KNOWN.contains(&discovery.cli.kind)
    {
        discovery.advise(&match vendor {
            Some(vendor) => format!("set {}", vendor.key_variables.join(" or ")),
            None => "name its model as `<vendor>/<model>`, with that vendor's key set".into(),
        });
    }
    Ok(())
}

/// Gives each other key that the configuration passes to the CLI its vendor's server.
pub(super) fn discover_by_key(discovery: &mut Discovery<'_>) -> Result<(), NotReady> {
    for vendor in Vendor::ALL {
        if vendor.key_variables.iter().any(|name| discovery.cli.written.contains(name)) {
            let credentials = take_keys(discovery, vendor);
            if !credentials.is_empty() {
                discovery.add_server(&url_of(discovery, vendor), Some(vendor), credentials)?;
            }
        }
    }
    Ok(())
}

fn take_keys(discovery: &mut Discovery<'_>, vendor: &Vendor) -> Vec<Credential> {
    vendor.key_variables.iter().filter_map(|name| discovery.take_variable(name)).collect()
}

fn url_of(discovery: &Discovery<'_>, vendor: &Vendor) -> String {
    vendor
        .base_url(vendor.url_variables.iter().find_map(|name| discovery.variable(name)).as_deref())
}

/// Moves the key that the CLI's own sign-in has saved into its vendor's variables.
fn take_saved_key(discovery: &mut Discovery<'_>, saved: &Value) {
    let Some(vendor) = discovery.cli.vendor else { return };
    // For pi, a leading `!` marks a command.
    if let Some(key) = text(&saved[vendor.name]["key"]).filter(|key| !key.starts_with('!')) {
        discovery
            .cli
            .env
            .extend(vendor.key_variables.iter().map(|name| (name.to_string(), key.into())));
    }
}

fn take_providers(discovery: &mut Discovery<'_>, layout: &ProviderLayout) -> Result<(), NotReady> {
    for path in layout.files {
        let mut settings = discovery.file(path);
        let Some(Value::Object(providers)) = settings.pointer_mut(layout.providers) else {
            continue;
        };
        for (name, provider) in providers {
            let vendor = Vendor::named(name);
            let url =
                provider.pointer(layout.url).and_then(text).filter(|it| it.starts_with("http"));
            let url = url.map(String::from);
            let mut credentials = Vec::new();
            if let Some(Value::String(key)) = provider.pointer_mut(layout.key) {
                credentials.extend(take_key(discovery, name, key));
            }
            if url.is_none() && credentials.is_empty() {
                continue;
            }
            credentials.extend(vendor.map(|it| take_keys(discovery, it)).unwrap_or_default());
            if let Some(url) = url.or(vendor.map(|vendor| url_of(discovery, vendor))) {
                discovery.add_server(&url, vendor, credentials)?;
            }
        }
        discovery.write(path, &settings);
    }
    Ok(())
}

/// `key` is the key itself, or names a variable, a file or a command that gives it.
fn take_key(discovery: &mut Discovery<'_>, provider: &str, key: &mut String) -> Option<Credential> {
    let name = key.trim_start_matches("{env:").trim_matches(['$', '{', '}']).to_owned();
    if discovery.variable(&name).is_some() {
        return discovery.take_variable(&name);
    }
    let is_variable = name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    if is_variable || key.starts_with(['!', '{', '$']) {
        return None;
    }
    let credential = discovery.key(&format!("provider-{provider}"), key);
    key.clone_from(&credential.placeholder);
    Some(credential)
}
