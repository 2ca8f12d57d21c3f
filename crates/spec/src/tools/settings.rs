//! The `tools` section of the configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::traits::BuiltinPack;
use crate::LocalPack;
use crate::services::{HttpTool, KnowledgeBase, WebSearch, Wikipedia};

/// Which tools exist in the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// The registered toolpacks: built-in ones by name, and your own by folder. Allowing a tool that is
    /// not registered gives a notice.
    pub toolpacks: Vec<Toolpack>,
    /// Loopback or private hosts that web tools may reach, as `host` or `host:port`.
    pub allow_hosts: Vec<String>,
    /// Enables the `request_*` tools, even as `{}`. Also read from `tools/http.yaml`. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpTool>,
    /// Enables `duckduckgo_search`, even as `{}`. Also read from `tools/web_search.yaml`. Unwritten:
    /// off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_search: Option<WebSearch>,
    /// Enables `wikipedia_search`, even as `{}`. Also read from `tools/wikipedia.yaml`. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wikipedia: Option<Wikipedia>,
    /// With a `corpus_dir`, enables `kb_search` and `kb_index`. Also read from `tools/kb.yaml`. See
    /// docs/guides/knowledge-base.md. Unwritten: off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kb: Option<KnowledgeBase>,
}

impl Default for ToolSettings {
    fn default() -> Self {
        let toolpacks = [BuiltinPack::Core, BuiltinPack::Web].map(Toolpack::Builtin).into();
        Self {
            toolpacks,
            allow_hosts: Vec::new(),
            http: None,
            web_search: None,
            wikipedia: None,
            kb: None,
        }
    }
}

/// A built-in toolpack's name, or a folder that holds one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Toolpack {
    Builtin(BuiltinPack),
    Local(LocalPack),
}
