//! Which of a server's tools agents are shown. Each costs tokens in every request, so all is bounded.

use std::sync::Arc;

use rmcp::model::Tool;
use volery_spec::ToolName;
use volery_spec::text::{head, one_line};

use crate::{RemoteTool, ResolvedServer, schema};

const MAX_TOOLS: usize = 100;
const MAX_NAME: usize = 128;
const MAX_DESCRIPTION: usize = 4 << 10;
const MAX_SCHEMA: usize = 32 << 10;
const MAX_TOTAL: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Catalog {
    pub tools: Vec<RemoteTool>,
    left_out: Vec<String>,
}

impl Catalog {
    pub fn new(server: &ResolvedServer, mut listed: Vec<Tool>) -> Self {
        listed.retain(|tool| {
            server.settings.tools.iter().any(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => tool.name.starts_with(prefix),
                None => *pattern == tool.name,
            })
        });
        // A server's own order may vary, which would defeat the provider's cache.
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed.dedup_by(|a, b| a.name == b.name);
        let (mut catalog, mut total) = (Self::default(), 0);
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
                catalog.tools.push(RemoteTool { name, description, parameters });
            } else {
                catalog.left_out.push(one_line(&tool.name, 60));
            }
        }
        catalog
    }

    pub fn omissions(&self) -> Option<String> {
        (!self.left_out.is_empty()).then(|| {
            format!(
                "some of its tools are left out, being too many, too large or badly named; choose \
                 among them with `tools`: {}",
                one_line(&self.left_out.join(", "), 500)
            )
        })
    }
}
