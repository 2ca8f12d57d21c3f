//! The vendors that need no entry in `providers`.

use crate::Protocol;

/// A provider whose address and key variable are built in.
#[derive(Debug, PartialEq, Eq)]
pub struct Vendor {
    pub name: &'static str,
    pub protocol: Protocol,
    pub url: &'static str,
    /// The first of these that is set replaces `url`.
    pub url_variables: &'static [&'static str],
    /// The first of these that is set holds the key.
    pub key_variables: &'static [&'static str],
    /// The server runs on this machine, so it needs no key and has no price.
    pub is_local: bool,
}

impl Vendor {
    pub const ALL: &[Self] = &[
        Self {
            name: "openai",
            protocol: Protocol::Openai,
            url: "https://api.openai.com/v1",
            url_variables: &["OPENAI_BASE_URL"],
            key_variables: &["OPENAI_API_KEY"],
            is_local: false,
        },
        Self {
            name: "anthropic",
            protocol: Protocol::Anthropic,
            url: "https://api.anthropic.com",
            url_variables: &["ANTHROPIC_BASE_URL"],
            key_variables: &["ANTHROPIC_API_KEY"],
            is_local: false,
        },
        Self {
            name: "google",
            protocol: Protocol::Google,
            url: "https://generativelanguage.googleapis.com",
            url_variables: &["GOOGLE_GEMINI_BASE_URL"],
            key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
            is_local: false,
        },
        Self {
            name: "deepseek",
            protocol: Protocol::OpenaiCompatible,
            url: "https://api.deepseek.com",
            url_variables: &["DEEPSEEK_BASE_URL"],
            key_variables: &["DEEPSEEK_API_KEY"],
            is_local: false,
        },
        Self {
            name: "openrouter",
            protocol: Protocol::OpenaiCompatible,
            url: "https://openrouter.ai/api/v1",
            url_variables: &["OPENROUTER_BASE_URL"],
            key_variables: &["OPENROUTER_API_KEY"],
            is_local: false,
        },
        Self {
            name: "ollama",
            protocol: Protocol::OpenaiCompatible,
            url: "http://127.0.0.1:11434/v1",
            url_variables: &["OLLAMA_BASE_URL", "OLLAMA_HOST"],
            key_variables: &["OLLAMA_API_KEY"],
            is_local: true,
        },
    ];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|vendor| vendor.name == name)
    }

    /// The vendor after which `protocol` is named.
    pub fn owning(protocol: Protocol) -> Option<&'static Self> {
        Self::named(protocol.name())
    }

    /// The base URL, given the value of one of `url_variables`.
    pub fn base_url(&self, variable: Option<&str>) -> String {
        let Some(written) = variable else { return self.url.into() };
        if !self.is_local {
            return written.into();
        }
        // Ollama's own variable may be a bare host, and leaves out the compatible API's path.
        let address = written.trim_end_matches('/').trim_end_matches("/v1");
        let has_port = crate::network::split_port(address).1.is_some();
        match address {
            _ if address.contains("://") => format!("{address}/v1"),
            _ if address.starts_with(':') => format!("http://127.0.0.1{address}/v1"),
            _ if has_port => format!("http://{address}/v1"),
            _ => format!("http://{address}:11434/v1"),
        }
    }
}
