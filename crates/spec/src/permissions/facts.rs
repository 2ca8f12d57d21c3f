//! What is known of a call when the rules judge it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::targets::Targets;
use crate::{ToolName, Workspace};

/// The facts on which a call is judged. It may run only while they hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallFacts {
    pub tool: ToolName,
    pub workspace: Workspace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escape: Option<Escape>,
    #[serde(default, skip_serializing_if = "Targets::is_unknown")]
    pub touches: Targets,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
}

/// How a call that changes nothing could give the user's data away.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// It reads a secret file.
    SecretFile,
    /// It is a web request by an agent that can read the project, to a site that no setting names.
    #[serde(rename = "new_host")]
    NewSite,
}

impl CallFacts {
    /// A call that stays in the sandbox, with unknown targets.
    pub fn new(tool: ToolName, workspace: Workspace) -> Self {
        Self { tool, workspace, escape: None, touches: Targets::Unknown, exposure: None }
    }

    /// The site that the agent may reach from then on, if a person allows this call.
    pub fn new_site(&self) -> Option<String> {
        self.touches.site().filter(|_| self.exposure == Some(Exposure::NewSite))
    }
}

/// How a call leaves the sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Escape {
    Network,
    Unsandboxed,
}
