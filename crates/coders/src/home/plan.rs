//! A confined CLI's home and environment, in memory.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use volery_spec::NotReady;

const MAX_SETTINGS_BYTES: u64 = 64 << 20;

/// All that a confined CLI gets of the user's. It has no `Debug`, as it may hold secrets.
#[derive(Default)]
pub struct CliHome {
    /// Added to the sandbox's own variables. Those of Claude Code's `settings.json` are here too.
    pub env: BTreeMap<String, String>,
    /// The text of each file to write, by its path below the private home.
    pub files: BTreeMap<PathBuf, String>,
    /// The real path that each link leads to, by its path below the private home.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The user's paths that the sandbox may read.
    pub shared: Vec<PathBuf>,
    /// The user's paths that it must not see, even if it is given a folder above them.
    pub private: Vec<PathBuf>,
    /// The user's own folder for this CLI, such as `~/.codex`. Empty for an unknown CLI.
    pub user_folder: PathBuf,
    /// What was left out, for the user.
    pub notices: Vec<String>,
}

impl CliHome {
    /// Links each match of `pattern` in the folder `from` into `to`, and lets the sandbox read it.
    pub(super) fn share(&mut self, from: &Path, to: &Path, pattern: &str) {
        let found = matches(from, pattern);
        let whole = pattern.strip_suffix("/*").map(|folder| from.join(folder));
        let real_whole = whole.as_ref().and_then(|folder| folder.canonicalize().ok());
        for name in found {
            let Ok(real) = from.join(&name).canonicalize() else { continue };
            if !real_whole.as_ref().is_some_and(|folder| real.starts_with(folder)) {
                self.shared.push(from.join(&name));
            }
            self.links.insert(to.join(name), real);
        }
        self.shared.extend(whole);
    }

    /// Takes out each of the user's MCP servers that has a credential written in its settings.
    pub(super) fn leave_out_credentials(&mut self, servers: Option<&mut Value>) {
        let Some(Value::Object(servers)) = servers else { return };
        servers.retain(|name, server| {
            let is_secret = holds_secret("", server);
            self.notices.extend(is_secret.then(|| {
                format!(
                    "its MCP server `{name}` is left out of the sandbox, since its settings hold a \
                     credential. Have it read a variable, and pass that in the adapter's `env`"
                )
            }));
            !is_secret
        });
    }
}

pub(super) fn holds_secret(name: &str, value: &Value) -> bool {
    match value {
        // These only name a variable.
        _ if name.ends_with("env_var") || matches!(name, "env_vars" | "env_http_headers") => false,
        Value::String(text) if text.contains("${") || text.contains("{env:") => false,
        Value::String(text) => !volery_secrets::secrets_in(name, text).is_empty(),
        Value::Array(items) => {
            let words: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            holds_secret(name, &words.join(" ").into())
        }
        Value::Object(fields) => fields.iter().any(|(name, value)| holds_secret(name, value)),
        _ => false,
    }
}

/// The paths below `folder` that fit. A wildcard does not stand for a leading dot.
pub(super) fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((start, end)) = pattern.split_once('*') else { return vec![pattern.into()] };
    let entries = folder.join(start).read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let fitting = names.filter(|name| !name.starts_with('.') && name.ends_with(end));
    fitting.map(|name| Path::new(start).join(name)).collect()
}

/// A file of the user's, parsed. A missing one is parsed as empty text.
pub(super) fn read<T>(
    file: &Path,
    parse: impl FnOnce(&str) -> Result<T, NotReady>,
) -> Result<T, NotReady> {
    let mut text = String::new();
    let opened = std::fs::File::open(file);
    let parsed = match opened.and_then(|it| it.take(MAX_SETTINGS_BYTES).read_to_string(&mut text)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(NotReady::new(error)),
        _ => parse(text.trim_start_matches('\u{feff}')),
    };
    parsed.map_err(|why| format!("cannot read its settings in {}: {why}", file.display()).into())
}
