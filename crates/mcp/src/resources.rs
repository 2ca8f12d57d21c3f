//! A server's resources, offered as two more of its tools. So the agents' lists, `allows` and the
//! rules govern them as they do any other.

use rmcp::model::{
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, Tool, object,
};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use crate::CallResult;
use crate::result::{self, describe};

const MAX_TEMPLATE_PAGES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ResourceTool {
    List,
    Read,
}

impl ResourceTool {
    pub const ALL: [Self; 2] = [Self::List, Self::Read];

    pub fn name(self) -> &'static str {
        match self {
            Self::List => "resources.list",
            Self::Read => "resources.read",
        }
    }

    pub fn definition(self, server: &str) -> Tool {
        let (description, schema) = match self {
            Self::List => (
                format!("List the resources and URI templates of `{server}`."),
                json!({"properties": {"cursor": {"type": "string"}}}),
            ),
            Self::Read => (
                format!(
                    "Read a resource of `{server}`: a listed or linked URI, or a filled template."
                ),
                json!({"properties": {"uri": {"type": "string"}}, "required": ["uri"]}),
            ),
        };
        Tool::new(self.name(), description, object(schema))
    }

    /// `None` if the server wants more input first.
    pub async fn call(
        self,
        peer: &Peer<RoleClient>,
        arguments: &Map<String, Value>,
    ) -> Result<Option<CallResult>, ServiceError> {
        let text = |key| arguments.get(key).and_then(Value::as_str).filter(|it| !it.is_empty());
        Ok(match (self, text("uri")) {
            (Self::List, _) => Some(list(peer, text("cursor")).await?),
            (Self::Read, None) => Some(CallResult::failure("Give the resource's `uri`.".into())),
            (Self::Read, Some(uri)) => {
                match peer.read_resource_once(ReadResourceRequestParams::new(uri)).await? {
                    ReadResourceResponse::Complete(read) => Some(result::of_read(read.contents)),
                    _ => None,
                }
            }
        })
    }
}

/// One page of the resources. The first also has the templates.
async fn list(peer: &Peer<RoleClient>, cursor: Option<&str>) -> Result<CallResult, ServiceError> {
    let mut lines = Vec::new();
    if cursor.is_none() {
        let listed = peer.list_all_resource_templates_with_max_pages(MAX_TEMPLATE_PAGES).await;
        lines.extend(unless_unknown(listed)?.into_iter().flat_map(|it| it.items).map(|it| {
            let about = describe(&it.uri_template, &it.name, &it.mime_type, &it.description);
            format!("Template {about}")
        }));
    }
    let page = cursor.map(|it| PaginatedRequestParams::default().with_cursor(Some(it.into())));
    if let Some(page) = unless_unknown(peer.list_resources(page).await)? {
        let resources = page.resources.iter();
        lines.extend(
            resources.map(|it| describe(&it.uri, &it.name, &it.mime_type, &it.description)),
        );
        lines
            .extend((page.next_cursor.filter(|cursor| !cursor.is_empty())).map(|cursor| {
                format!("[For more, call again with {}]", json!({"cursor": cursor}))
            }));
    }
    let text = if lines.is_empty() { "It lists no resources.".into() } else { lines.join("\n") };
    Ok(CallResult { text, image: None, failed: false })
}

/// Many servers have only one of the two lists.
fn unless_unknown<T>(answer: Result<T, ServiceError>) -> Result<Option<T>, ServiceError> {
    match answer {
        Err(ServiceError::McpError(ErrorData {
            code: rmcp::model::ErrorCode::METHOD_NOT_FOUND,
            ..
        })) => Ok(None),
        other => other.map(Some),
    }
}
