//! The `request_*` tools, one for each HTTP method.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::HttpMethod;

use crate::action::{BuiltinHandler, ToolFuture};
use crate::arguments::{Result, ShortText, Text, TextOrJson};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;
use crate::web::{HttpRequest, MAX_URL_BYTES};

#[derive(Deserialize, JsonSchema)]
struct UrlArgs {
    /// In full, or a path if a base URL is set
    url: Text<MAX_URL_BYTES>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BodyArgs {
    /// In full, or a path if a base URL is set
    url: Text<MAX_URL_BYTES>,
    body: Option<TextOrJson>,
    /// Default: JSON if the body is, else plain text
    content_type: Option<ShortText>,
}

impl UrlArgs {
    fn request(self, method: HttpMethod) -> HttpRequest {
        HttpRequest { method, url: self.url.trimmed(), body: None, content_type: None }
    }
}

impl BodyArgs {
    fn request(self, method: HttpMethod) -> HttpRequest {
        let (body, content_type) = (self.body.map(|it| it.0), self.content_type.map(Text::trimmed));
        HttpRequest { method, url: self.url.trimmed(), body, content_type }
    }
}

macro_rules! method {
    ($name:ident($arguments:ty), $method:ident, $description:literal) => {
        #[derive(Deserialize, JsonSchema)]
        pub(super) struct $name($arguments);

        impl Arguments for $name {
            const DESCRIPTION: &str = $description;

            fn invocation(self) -> Result<Invocation> {
                Ok(Invocation::action(self.0.request(HttpMethod::$method)))
            }
        }
    };
}

method!(GetArgs(UrlArgs), Get, "Send an HTTP GET request.");
method!(PostArgs(BodyArgs), Post, "Send an HTTP POST request.");
method!(PutArgs(BodyArgs), Put, "Send an HTTP PUT request.");
method!(HttpDeleteArgs(UrlArgs), Delete, "Send an HTTP DELETE request.");

impl BuiltinHandler for HttpRequest {
    fn summary(&self) -> String {
        self.url.clone()
    }

    fn reach(&self, context: &ToolContext) -> Reach<'_> {
        let host = |url| Reach::Site { url, is_configured: !self.leaves_base(context) };
        self.target(context).map_or(Reach::Nothing, host)
    }

    fn run(self: Box<Self>, context: Arc<ToolContext>) -> ToolFuture {
        Box::pin(async move { self.send(&context).await.into() })
    }
}
