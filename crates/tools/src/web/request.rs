//! The `request_*` tools, and which hosts get the configured headers.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;
use volery_spec::{HttpMethod, HttpTool, SitePattern, Tool, ToolError};

use super::address::{check_url, is_listed};
use super::convert::PageFormat;
use super::download::{HttpExchange, RequestBody};
use super::page::{text_of, with_limits};
use crate::context::{TextResult, ToolContext};
use crate::overflow::bounded;

#[derive(Debug)]
pub(crate) struct HttpRequest {
    pub method: HttpMethod,
    /// In full, or the part after `base_url`.
    pub url: String,
    pub body: Option<String>,
    pub content_type: Option<String>,
}

fn settings(context: &ToolContext) -> Result<&HttpTool, ToolError> {
    context.spec.tools.http.as_ref().ok_or_else(|| "the HTTP tools are not enabled".into())
}

fn base_of(settings: &HttpTool) -> Option<Url> {
    settings.base_url.as_ref()?.parse().ok()
}

impl HttpRequest {
    /// Whether it goes to another origin than that of `base_url`.
    pub(crate) fn leaves_base(&self, context: &ToolContext) -> bool {
        let base = settings(context).ok().and_then(base_of).map(|url| url.origin());
        self.target(context).is_ok_and(|url| Some(url.origin()) != base)
    }

    pub(crate) fn target(&self, context: &ToolContext) -> Result<Url, ToolError> {
        let url = match (Url::parse(&self.url), &settings(context)?.base_url) {
            // Appended, where a browser would replace the base's last folders.
            (Err(url::ParseError::RelativeUrlWithoutBase), Some(base)) => {
                let (base, rest) = (base.trim_end_matches('/'), self.url.trim_start_matches('/'));
                Url::parse(&format!("{base}/{rest}"))
            }
            (parsed, _) => parsed,
        };
        let url =
            url.map_err(|error| format!("`url` must be a full http or https URL: {error}"))?;
        check_url(&url).map(|()| url)
    }

    pub(crate) async fn send(self, context: &Arc<ToolContext>) -> TextResult {
        let (settings, url) = (settings(context)?, self.target(context)?);
        let headers = header_map(&context.http_headers)?;
        let headers_for = |hop: &Url, was_secure: bool| {
            let is_downgraded = was_secure && hop.scheme() != "https";
            let is_meant = !is_downgraded && is_meant_for(settings, &context.allow_hosts, hop);
            let has_no_host = settings.base_url.is_none() && settings.header_hosts.is_empty();
            let is_harmless = |name: &str| name == "user-agent" || name.starts_with("accept");
            let sent = (headers.iter())
                .filter(|(name, _)| is_meant || (has_no_host && is_harmless(name.as_str())));
            sent.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let tool = match self.method {
            HttpMethod::Get => Tool::Get,
            HttpMethod::Post => Tool::Post,
            HttpMethod::Put => Tool::Put,
            HttpMethod::Delete => Tool::Delete,
        };
        let download = HttpExchange {
            method: self.method,
            body: self.body.map(|text| body(text, self.content_type)).transpose()?,
            base: base_of(settings),
            headers: &headers_for,
            ..HttpExchange::get(context, tool, url.clone())
        };
        let text = with_limits(&url, Duration::from_millis(settings.timeout.0), async {
            let (heading, text, note) =
                text_of(context, download.run().await?, PageFormat::Raw).await?;
            Ok(format!("{heading}\n\n{text}{note}"))
        });
        Ok(bounded(context, text.await?).await)
    }
}

fn is_meant_for(settings: &HttpTool, allow_hosts: &[String], url: &Url) -> bool {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
    // A model must not be able to have a key sent in the clear by leaving out an `s`.
    let is_secure = url.scheme() == "https" || is_listed(url, allow_hosts);
    let mut patterns = settings.header_hosts.iter().cloned().map(SitePattern);
    base_of(settings).is_some_and(|base| base.origin() == url.origin())
        || patterns.any(|pattern| {
            (is_secure || pattern.port().is_some_and(|port| port != 443))
                && pattern.matches(host, port.unwrap_or_default())
        })
}

fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, ToolError> {
    let parsed = headers.iter().map(|(name, value)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        pair.ok_or_else(|| format!("`{name}` in `tools.http.headers` is not a valid header").into())
    });
    parsed.collect()
}

fn body(text: String, content_type: Option<String>) -> Result<RequestBody, ToolError> {
    let is_json = || serde_json::from_str::<&serde_json::value::RawValue>(&text).is_ok();
    let guess = if is_json() { "application/json" } else { "text/plain; charset=utf-8" };
    let stated = content_type.map(HeaderValue::try_from).transpose();
    let stated = stated.map_err(|_| "`contentType` is not a valid header value")?;
    Ok(RequestBody { text, stated, guess: HeaderValue::from_static(guess) })
}
