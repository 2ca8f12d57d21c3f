//! The `tools` section of the configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::services::{HttpTool, KnowledgeBase, WebSearch, Wikipedia};
use crate::{AgentSpec, BuiltinPack, LocalPack, Manifest, PackTool, Spec, ToolName};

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

impl Spec {
    pub fn custom_packs(&self) -> impl Iterator<Item = (&LocalPack, &Manifest)> {
        self.tools.toolpacks.iter().filter_map(|pack| match pack {
            Toolpack::Local(pack) => Some((pack, pack.manifest.as_deref()?)),
            Toolpack::Builtin(_) => None,
        })
    }

    pub fn pack_tools(&self) -> impl Iterator<Item = &PackTool> {
        self.custom_packs().flat_map(|(_, manifest)| &manifest.tools)
    }

    /// The custom pack that has this tool.
    pub fn pack_of(&self, tool: &ToolName) -> Option<&Manifest> {
        let mut manifests = self.custom_packs().map(|(_, manifest)| manifest);
        manifests.find(|manifest| manifest.tool(tool.as_str()).is_some())
    }

    pub fn grants_any_of(&self, agent: &AgentSpec, pack: &Manifest) -> bool {
        pack.tools.iter().any(|tool| self.grants_to_own_loop(agent, tool.tool_name()))
    }
}
