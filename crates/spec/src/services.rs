//! The settings of tools that reach a service: HTTP, search, the knowledge base and MCP servers.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Deferred, Span};

const SECOND: u64 = 1000;

/// The `request_*` tools.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HttpTool {
    /// The HTTP methods that agents may use. Each gives one `request_*` tool.
    pub methods: Vec<HttpMethod>,
    /// The URL that relative URLs are resolved against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// Extra request headers. They are sent only to the origin of `base_url` and to `header_hosts`.
    /// If neither is set, only `User-Agent` and `Accept*` are sent.
    pub headers: IndexMap<String, Deferred>,
    /// More hosts that get `headers`, as `host`, `host:port` or `*.domain`.
    pub header_hosts: Vec<String>,
    /// The time limit for one request.
    pub timeout: Span,
}

impl Default for HttpTool {
    fn default() -> Self {
        Self {
            methods: vec![HttpMethod::Get],
            base_url: None,
            headers: IndexMap::new(),
            header_hosts: Vec::new(),
            timeout: Span(30 * SECOND),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HttpMethod {
    Get,
    Post,
    Put,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebSearch {
    /// The search engine. SearXNG's `search.formats` must list `json`.
    pub provider: SearchProvider,
    /// The search engine's URL. Required for SearXNG. Unwritten: DuckDuckGo's HTML page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// How many results a search gives.
    #[schemars(range(min = 1, max = 50))]
    pub max_results: u32,
    /// The region to search, such as `cn-zh`, which SearXNG gets as `zh-CN`. Unwritten: worldwide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The time limit for one search.
    pub timeout: Span,
}

impl Default for WebSearch {
    fn default() -> Self {
        Self {
            provider: SearchProvider::Duckduckgo,
            base_url: None,
            max_results: 10,
            region: None,
            timeout: Span(60 * SECOND),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchProvider {
    Duckduckgo,
    Searxng,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wikipedia {
    /// How many articles a search gives.
    #[schemars(range(min = 1, max = 20))]
    pub top_k: u32,
    /// Which Wikipedia, such as `en`.
    pub language: String,
    /// The `api.php` of a MediaWiki with TextExtracts. Unwritten: Wikipedia's, for `language`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// The time limit for one search.
    pub timeout: Span,
}

impl Default for Wikipedia {
    fn default() -> Self {
        Self { top_k: 3, language: "zh".into(), base_url: None, timeout: Span(15 * SECOND) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KnowledgeBase {
    /// The folder of Markdown notes: a path from the project's root, without `..`. Unwritten: no
    /// knowledge base.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corpus_dir: Option<PathBuf>,
    /// The index's name.
    pub index: String,
    /// An embedding model, which makes the search hybrid: a preset with `kind: embedding`, or a
    /// `<vendor>/<model>` with `embed` in its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Text to put before each query that is embedded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_instruction: Option<String>,
    /// The most texts in one embedding request.
    #[schemars(range(min = 1))]
    pub batch_size: u32,
    /// The most characters in one embedding request. A longer text is cut.
    #[schemars(range(min = 1))]
    pub max_batch_chars: u32,
    /// How many hits a search gives.
    #[schemars(range(min = 1, max = 100))]
    pub top_k: u32,
}

impl Default for KnowledgeBase {
    fn default() -> Self {
        Self {
            corpus_dir: None,
            index: "default".into(),
            model: None,
            query_instruction: None,
            batch_size: 10,
            max_batch_chars: 1200,
            top_k: 8,
        }
    }
}

/// An MCP server: a `command` to start, or a `url`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// How the server is reached. Unwritten: follows from `command` or `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<McpTransport>,
    /// A program to start. It runs in the project's root, and by default outside the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Environment variables for the program.
    pub env: IndexMap<String, Deferred>,
    /// Runs the program in the sandbox, where it can only read the project and reach the hosts of
    /// `backend.network`. See docs/guides/mcp-tools.md#confining-a-server.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sandbox: bool,
    /// A streamable HTTP endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Extra request headers, which are sent only to `url`.
    pub headers: IndexMap<String, Deferred>,
    /// How `volery mcp login` signs in at `url`. Most servers need nothing here.
    #[serde(skip_serializing_if = "McpOAuth::is_default")]
    pub oauth: McpOAuth,
    /// The time limit for starting the server, connecting and listing its tools.
    pub timeout: Span,
    /// The time limit for one call, after which the call is cancelled.
    pub call_timeout: Span,
    /// The tools that agents are shown, by the server's own names for them. A name may end in `*`.
    pub tools: Vec<String>,
    /// The tools that run without approval.
    pub allows: Vec<String>,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            transport: None,
            command: None,
            args: Vec::new(),
            env: IndexMap::new(),
            sandbox: false,
            url: None,
            headers: IndexMap::new(),
            oauth: McpOAuth::default(),
            timeout: Span(30 * SECOND),
            call_timeout: Span(60 * SECOND),
            tools: vec!["*".into()],
            allows: Vec::new(),
        }
    }
}

/// The OAuth client with which the user signs in to an MCP server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpOAuth {
    /// A client that you have registered. Unwritten: Volery registers one at each sign-in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// The environment variable that holds that client's secret. It is read only at sign-in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_env: Option<String>,
    /// Makes the redirect URI `http://localhost:PORT/callback`. Unwritten: a free port of `127.0.0.1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub callback_port: Option<u16>,
    /// The scopes to ask for, with spaces between them. Unwritten: those that the server names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scopes: Option<String>,
    /// Lets the sign-in reach private addresses, as it must for a server on a company's network.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private_network: bool,
}

impl McpOAuth {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpTransport {
    Stdio,
    Http,
}
