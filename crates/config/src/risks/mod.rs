//! The settings that take effect only once the user trusts them. `docs/reference/trust.md` is the manual.
//!
//! This only finds them. It runs nothing and sends nothing, so it is safe on any repository.

mod coders;
mod loading;
mod scripts;
mod server;
mod settings;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use volery_spec::text::hex;

pub use self::coders::{Readers, of_coding_clis};
pub(crate) use self::loading::LoadContext;
pub use self::server::of_server;
pub use self::settings::of_spec;
use crate::Env;
use crate::root::real;

/// One risky setting with its value.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Risk {
    /// A key such as `mcp_servers.docs`, or a file.
    pub setting: String,
    /// The value as it is shown to people, without secrets.
    pub value: String,
    pub effect: RiskKind,
    /// The repository's scripts that it runs. Their content is part of the digest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<PathBuf>,
    /// Changes whenever the setting does.
    #[serde(skip)]
    pub digest: String,
    /// It comes from the user's own files or variables, so nobody is asked.
    #[serde(skip)]
    pub is_users_own: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RiskKind {
    RunsProgram,
    RunsConfinedProgram,
    ConfiguresCodingCli,
    SendsData,
    ReadsFiles,
    PassesSecret,
    LoosensSandbox,
    LoosensPermissions,
    LoosensSpending,
    OpensServer,
    MovesState,
}

impl fmt::Display for RiskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RunsProgram => "Starts a program outside the sandbox",
            Self::RunsConfinedProgram => {
                "Starts a program in the sandbox, where it reads the project"
            }
            Self::ConfiguresCodingCli => "Sets a coding CLI's hooks, servers or permissions",
            Self::SendsData => "Sends a key or your files to an address",
            Self::ReadsFiles => "Reaches files outside the project, or secret ones",
            Self::PassesSecret => "Passes on or sets environment variables",
            Self::LoosensSandbox => "Loosens the sandbox",
            Self::LoosensPermissions => "Lets calls run without asking",
            Self::LoosensSpending => "Loosens the spending limit",
            Self::OpensServer => "Changes whom or what `volery serve` serves",
            Self::MovesState => "Moves the project's state",
        })
    }
}

impl Risk {
    pub(crate) fn new(setting: impl Into<String>, value: impl Serialize, effect: RiskKind) -> Self {
        let (setting, mut value) =
            (setting.into(), serde_json::to_value(value).unwrap_or_default());
        drop_empty(&mut value);
        let digest = digest(&[setting.as_bytes(), value.to_string().as_bytes()]);
        crate::secrets::hide_inert_secrets("", &mut value);
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        Self { setting, value, effect, scripts: Vec::new(), digest, is_users_own: false }
    }

    /// Makes the digest depend on more than what is shown.
    fn covering(self, more: &[u8]) -> Self {
        Self { digest: digest(&[self.digest.as_bytes(), more]), ..self }
    }
}

fn digest(parts: &[&[u8]]) -> String {
    let mut whole = Sha256::new();
    parts.iter().for_each(|part| whole.update(Sha256::digest(part)));
    hex(&whole.finalize())
}

/// Drops empty keys, which would only distract from the ones that are set.
fn drop_empty(value: &mut Value) {
    if let Value::Object(keys) = value {
        let is_empty = |value: &Value| match value {
            Value::Array(items) => items.is_empty(),
            Value::Object(keys) => keys.is_empty(),
            other => other.is_null(),
        };
        keys.retain(|_, value| !is_empty(value));
    }
}

/// Whether the folder is the home folder, which is the user's own, since no repository is cloned
/// there.
pub(crate) fn is_home(folder: &Path, env: Env) -> bool {
    env("HOME").is_some_and(|home| real(home.as_ref()) == folder)
}
