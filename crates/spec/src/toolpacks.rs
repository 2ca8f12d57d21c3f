//! Custom toolpacks: their entries in the project file, and what the loader found in their folders.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Deferred, Network, Span, ToolName, is_default};

/// A custom toolpack. See docs/guides/toolpacks.md.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalPack {
    /// The pack's folder, relative to the top-level project file.
    pub path: PathBuf,
    /// If written, the manifest's must equal it. `plan` and `scheduler` select the built-in packs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// How long a call may take, up to `24h`. Unwritten: `10m` for a tool, `1m` for the controller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Whether the controller module has a network. Unwritten: `off`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    /// Variables for the controller module. The values of placeholders are masked in its output.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, Deferred>,
    /// Pinned with the rest, but never written in a project file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub manifest: Option<Box<Manifest>>,
}

/// A pack's manifest, checked and with its defaults filled in. Paths are relative to its folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub tools: Vec<PackTool>,
    pub entries: Vec<UiEntry>,
    pub controller: Option<String>,
    /// The controller's text names a scheduler hook, or exports names that it does not spell out.
    pub may_have_hook: bool,
    /// A digest of each file and folder at the top of the pack, so that an edit changes the `Spec`.
    pub digests: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackTool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub handler: ToolHandler,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolHandler {
    /// The runner module.
    Module(String),
    /// A program and its arguments. A word that starts with `./` is a file of the pack.
    Command(Vec<String>),
}

/// A control for the user, which no model sees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UiEntry {
    pub id: String,
    pub title: String,
    pub kind: UiKind,
    pub description: Option<String>,
    pub input_schema: Value,
    pub submit_label: Option<String>,
}

/// A panel may be run just to be shown; an action only when it is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UiKind {
    Panel,
    Action,
}

impl Manifest {
    /// Whether node must be on this machine. Its tools need it there only if the back end's commands
    /// use this machine's programs.
    pub fn needs_local_node(&self, uses_local_programs: bool) -> bool {
        let has_module =
            self.tools.iter().any(|tool| matches!(tool.handler, ToolHandler::Module(_)));
        self.may_have_hook || has_module && uses_local_programs
    }

    pub fn tool(&self, name: &str) -> Option<&PackTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

impl PackTool {
    pub fn tool_name(&self) -> ToolName {
        ToolName::Pack(self.name.as_str().into())
    }
}
