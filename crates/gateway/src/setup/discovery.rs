//! The steps that the readers of all CLIs' settings share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::HeaderName;
use serde_json::Value;
use url::Url;
use volery_proxy::Destination;
use volery_sandbox::Program;
use volery_secrets::{Secrets, secrets_in};
use volery_spec::{NotReady, Vendor};

use crate::credential::{Credential, CredentialSource, KEY_HEADERS, KeyHelper};
use crate::placeholder::placeholder;
use crate::server::ApiServer;
use crate::sign_in::{SignIn, SignInFormat};

const SECRET_ENDINGS: [&str; 5] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_PASSPHRASE"];

/// A CLI that is about to start in a sandbox. It has no `Debug`, as it holds secrets.
pub struct CliSetup<'a> {
    /// Its `agent_kind`.
    pub kind: &'a str,
    /// The vendor that it, or its model, is made for.
    pub vendor: Option<&'static Vendor>,
    /// The arguments that the configuration gives it.
    pub args: &'a mut Vec<String>,
    /// The variables that it will have.
    pub env: &'a mut BTreeMap<String, String>,
    /// Those of them that the configuration gives it.
    pub written: Vec<&'a str>,
    /// The files of its private home, by their paths below it.
    pub files: &'a mut BTreeMap<PathBuf, String>,
    /// The user's own folder for it, such as `~/.codex`.
    pub user_folder: &'a Path,
    /// The environment that it would have had outside.
    pub user_env: &'a BTreeMap<String, String>,
    /// The folders whose files are a repository's or an agent's.
    pub workspaces: Vec<&'a Path>,
}

#[derive(Default)]
pub(crate) struct Found {
    pub servers: Vec<(Destination, ApiServer)>,
    pub token_servers: Vec<(Destination, (Url, Arc<SignIn>))>,
    /// No settings that were not read can send the CLI to another server.
    pub meters_all: bool,
    pub advice: Option<String>,
}

pub(super) struct Discovery<'a> {
    pub cli: CliSetup<'a>,
    pub secrets: Arc<Secrets>,
    pub found: Found,
}

impl Discovery<'_> {
    pub fn variable(&self, name: &str) -> Option<String> {
        self.cli.env.get(name).map(|value| value.trim().to_owned()).filter(|it| !it.is_empty())
    }

    pub fn user_home(&self) -> PathBuf {
        let home = self.cli.user_env.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        home.unwrap_or_else(|| "/".into())
    }

    /// A JSON file of the private home, or null.
    pub fn file(&self, path: &str) -> Value {
        let text = self.cli.files.get(Path::new(path));
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn write(&mut self, path: &str, json: &Value) {
        self.cli.files.insert(path.into(), json.to_string());
    }

    /// `name` tells it from the CLI's other keys.
    pub fn key(&self, name: &str, key: &str) -> Credential {
        self.secrets.add([key.trim().to_owned().into()]);
        let source = CredentialSource::Key(key.trim().into());
        Credential { placeholder: placeholder(name), header: None, source }
    }

    /// Leaves a placeholder in the variable, if it holds a key.
    pub fn take_variable(&mut self, name: &str) -> Option<Credential> {
        let key = self.variable(name).filter(|key| *key != placeholder(name))?;
        let credential = self.key(name, &key);
        self.cli.env.insert(name.into(), credential.placeholder.clone());
        Some(credential)
    }

    /// `None` if the header holds no secret.
    pub fn header(&self, name: &str, value: &str) -> Option<Credential> {
        let header: HeaderName = name.trim().parse().ok()?;
        let found = secrets_in(name, value);
        if found.is_empty() && !KEY_HEADERS.contains(&header.as_str()) {
            return None;
        }
        self.secrets.add(found);
        let key = self.key(&format!("header-{header}"), value);
        Some(Credential { header: Some(header), ..key })
    }

    /// The command runs in the user's home, where no relative path leads to a file of an agent's.
    pub fn helper(&self, name: &str, args: Vec<String>) -> Credential {
        let (cwd, env) = (self.user_home(), self.cli.user_env.clone());
        let helper =
            KeyHelper::new(Program { name: name.into(), args, cwd, env }, self.secrets.clone());
        let source = CredentialSource::Helper(helper.into());
        Credential { placeholder: placeholder("helper"), header: None, source }
    }

    /// Also returns the tokens' section of the file, with placeholders.
    pub fn sign_in(
        &mut self,
        file: &str,
        format: SignInFormat,
        token_urls: &[&str],
    ) -> Result<Option<(Credential, Value)>, NotReady> {
        let found = SignIn::find(&self.cli.user_folder.join(file), format, self.secrets.clone());
        let Some((sign_in, section)) = found else { return Ok(None) };
        let sign_in = Arc::new(sign_in);
        for url in token_urls {
            let (place, url) = parse(url)?;
            self.found.token_servers.push((place, (url, sign_in.clone())));
        }
        let source = CredentialSource::SignIn(sign_in);
        Ok(Some((Credential { placeholder: SignIn::placeholder(), header: None, source }, section)))
    }

    pub fn add_server(
        &mut self,
        url: &str,
        vendor: Option<&'static Vendor>,
        credentials: Vec<Credential>,
    ) -> Result<&mut ApiServer, NotReady> {
        let (place, url) = parse(url)?;
        Ok(&mut self.found.servers.push_mut((place, ApiServer::new(url, vendor, credentials))).1)
    }

    fn way_round(&self) -> String {
        format!("set `adapters.{}.sandbox: false` to run it with your own rights", self.cli.kind)
    }

    /// The error for a CLI that needs the credential itself.
    pub fn cannot_keep_outside(&self, what: &str) -> String {
        format!("{what}, which cannot be kept outside its sandbox: {}", self.way_round())
    }

    /// `remedy` says how to give it a credential.
    pub fn advise(&mut self, remedy: &str) {
        let way_round = self.way_round();
        self.found.advice = Some(format!(
            "Volery found no key or sign-in that it can keep outside the sandbox: {remedy}, or \
             {way_round}"
        ));
    }

    /// Such as an admin key, whose name only starts like those of the CLI's own variables.
    pub fn remove_other_secrets(&mut self) {
        let (written, secrets) = (&self.cli.written, &self.secrets);
        self.cli.env.retain(|name, value| {
            let is_secret = SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
                && !value.starts_with(&placeholder(""));
            if is_secret {
                secrets.add(secrets_in(name, value));
            }
            !is_secret || written.contains(&name.as_str())
        });
    }
}

/// The error leaves the URL out, as that may hold a key.
fn parse(url: &str) -> Result<(Destination, Url), NotReady> {
    let url = url.trim().parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let parsed = url.and_then(|url| Some((Destination::of(&url)?, url)));
    parsed.ok_or_else(|| "the address of its model server is no http or https URL".into())
}

/// A JSON file of the user's, or null.
pub(super) fn read_json(path: &Path) -> Value {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

pub(super) fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}
