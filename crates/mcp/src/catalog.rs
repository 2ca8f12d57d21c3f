//! What a server offers to agents: its tools and its instructions. All of it is bounded.

use std::sync::Arc;

use rmcp::model::{ServerPeerInfo, Tool};
use volery_spec::ToolName;
use volery_spec::text::{head, one_line};

use crate::fault::ServerFault;
use crate::resources::ResourceTool;
use crate::server::ResolvedServer;
use crate::{RemoteTool, schema};

const MAX_TOOLS: usize = 1000;
const MAX_NAME: usize = 128;
const MAX_DESCRIPTION: usize = 4 << 10;
const MAX_SCHEMA: usize = 32 << 10;
const MAX_TOTAL: usize = 4 << 20;
/// More than an agent is shown, so that a secret at that cut can still be masked.
const MAX_INSTRUCTIONS: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Catalog {
    pub tools: Vec<Arc<RemoteTool>>,
    /// Those of `tools` that stand for the server's resources.
    pub resource_tools: Vec<ResourceTool>,
    pub instructions: Option<String>,
    left_out: Vec<String>,
}

impl Catalog {
    pub fn new(
        server: &ResolvedServer,
        info: Option<&ServerPeerInfo>,
        mut listed: Vec<Tool>,
    ) -> Self {
        let instructions = info.and_then(|info| info.instructions.as_deref()).map(str::trim);
        let has_resources = info.is_some_and(|info| info.capabilities.resources.is_some());
        let is_free = |it: &ResourceTool| listed.iter().all(|tool| tool.name != it.name());
        let mut catalog = Self {
            instructions: instructions
                .filter(|text| !text.is_empty())
                .map(|text| head(text, MAX_INSTRUCTIONS).into()),
            resource_tools: (ResourceTool::ALL.into_iter())
                .filter(|it| has_resources && is_free(it))
                .collect(),
            ..Self::default()
        };
        listed.extend(catalog.resource_tools.iter().map(|it| it.definition(&server.name)));
        listed.retain(|tool| {
            server.settings.tools.iter().any(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => tool.name.starts_with(prefix),
                None => *pattern == tool.name,
            })
        });
        // A server's own order may vary, which would defeat the provider's cache.
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed.dedup_by(|a, b| a.name == b.name);
        let mut total = 0;
        for tool in listed {
            let description = tool.description.as_deref().or(tool.title.as_deref());
            let description = description.map(str::trim).filter(|text| !text.is_empty());
            let description = head(description.unwrap_or(&tool.name), MAX_DESCRIPTION).to_owned();
            let parameters = schema::portable(Arc::unwrap_or_clone(tool.input_schema));
            let schema_size = parameters.to_string().len();
            let size = schema_size + description.len();
            let fits = (1..=MAX_NAME).contains(&tool.name.len())
                && !tool.name.contains(char::is_control)
                && schema_size <= MAX_SCHEMA
                && total + size <= MAX_TOTAL
                && catalog.tools.len() < MAX_TOOLS;
            if fits {
                total += size;
                let name = ToolName::mcp(&server.name, &tool.name);
                catalog.tools.push(Arc::new(RemoteTool { name, description, parameters }));
            } else {
                catalog.left_out.push(one_line(&tool.name, 60));
            }
        }
        catalog
    }

    pub fn omissions(&self) -> Option<ServerFault> {
        (!self.left_out.is_empty()).then(|| {
            ServerFault::Omits(format!(
                "they are too many, too large or badly named; choose among them with `tools`: {}",
                one_line(&self.left_out.join(", "), 500)
            ))
        })
    }
}
