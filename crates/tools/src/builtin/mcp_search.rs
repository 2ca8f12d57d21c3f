//! `mcp.search`. The runtime, which knows the agent's MCP tools, carries it out.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::arguments::Result;
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct McpSearchArgs {
    /// Keywords, or tools' names. Empty: list all names
    #[serde(default)]
    query: String,
}

impl Arguments for McpSearchArgs {
    const DESCRIPTION: &str = "Find tools of MCP servers, with their descriptions and arguments. \
                               Then run them through mcp_call.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::McpSearch { query: self.query })
    }
}
