//! A bounded HTTP exchange that reaches only public addresses and listed hosts.
//!
//! Redirects are followed here, so each hop is judged.

use mime::Mime;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Request, Response, StatusCode};
use url::Url;
use volery_http::{Addresses, Outbound, OutboundError};
use volery_proxy::{Asker, Destination, check_download};
use volery_spec::text::root_cause;
use volery_spec::{
    CallFacts, Exposure, HttpMethod, Ruling, SiteAccess, Tool, ToolError, Workspace,
};

use super::address::{check_url, is_listed, site_target};
use crate::context::ToolContext;

pub(super) const MAX_BYTES: usize = 20 << 20;
const MAX_REDIRECTS: usize = 10;
const NOT_PUBLIC: &str =
    "refused, as it is not a public address. The user can list the host in `tools.allow_hosts`";

pub(crate) struct HttpDocument {
    /// After redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) content_type: Option<Mime>,
    pub(super) body: Vec<u8>,
    /// Whether the body went on past [`MAX_BYTES`].
    pub(super) cut: bool,
}

pub(super) struct RequestBody {
    pub(super) text: String,
    /// The content type from the call, which comes before a configured one.
    pub(super) stated: Option<HeaderValue>,
    /// The content type if there is neither.
    pub(super) guess: HeaderValue,
}

pub(crate) struct HttpExchange<'a> {
    pub(super) context: &'a ToolContext,
    /// The tool whose rules judge the redirects.
    pub(super) tool: Tool,
    pub(super) method: HttpMethod,
    pub(super) url: Url,
    pub(super) body: Option<RequestBody>,
    /// An address that the user wrote. Its origin counts as listed.
    pub(super) base: Option<Url>,
    /// Gets each hop's URL, and whether an earlier hop used TLS.
    pub(super) headers: &'a (dyn Fn(&Url, bool) -> HeaderMap + Sync),
}

impl<'a> HttpExchange<'a> {
    pub(crate) fn get(context: &'a ToolContext, tool: Tool, url: Url) -> Self {
        let headers = &|_: &Url, _| HeaderMap::new();
        Self { context, tool, method: HttpMethod::Get, url, body: None, base: None, headers }
    }

    pub(crate) async fn run(mut self) -> Result<HttpDocument, ToolError> {
        let (first, mut was_secure) = (self.url.clone(), false);
        for _ in 0..=MAX_REDIRECTS {
            let url = self.url.clone();
            let response = self.request(was_secure).await.map_err(|why| format!("{url}: {why}"))?;
            let status = response.status();
            let Some(location) =
                response.headers().get(LOCATION).filter(|_| status.is_redirection())
            else {
                return Ok(read(response)
                    .await
                    .map_err(|error| format!("{url}: {}", root_cause(&error)))?);
            };
            was_secure |= url.scheme() == "https";
            if matches!((status.as_u16(), self.method), (303, _) | (301 | 302, HttpMethod::Post)) {
                (self.method, self.body) = (HttpMethod::Get, None);
            }
            let refused =
                |why: ToolError| format!("{url}: HTTP {status}; its redirect is refused: {why}");
            let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
            self.url = next.map_err(|error| refused(error.to_string().into()))?;
            check_url(&self.url).map_err(refused)?;
            if self.url.origin() != first.origin() {
                self.check_rules(&first).map_err(refused)?;
            }
        }
        Err(format!("{}: more than {MAX_REDIRECTS} redirects", self.url).into())
    }

    /// Judges a redirect, for which nobody can be asked. Approval of the tool carries over to a
    /// redirected GET. It does not carry over to a host that needs approval itself, or to sending the
    /// body elsewhere.
    fn check_rules(&self, first: &Url) -> Result<(), ToolError> {
        let (tool, touches) = (self.tool.into(), site_target(&self.url));
        let is_new = self.context.reads_project
            && touches.site() != site_target(first).site()
            && !self.context.lists(&self.url);
        let exposure = is_new.then_some(Exposure::NewSite);
        let facts = CallFacts { touches, exposure, ..CallFacts::new(tool, Workspace::Private) };
        match self.context.spec.judge(&facts) {
            Ruling::Run => Ok(()),
            Ruling::Ask { rule: None, .. } if self.method == HttpMethod::Get && !is_new => Ok(()),
            Ruling::Ask { .. } => {
                Err(format!("{} needs approval, so call it yourself", self.url).into())
            }
            Ruling::Deny(reason) => Err(reason.into()),
        }
    }

    /// Holds a request to a download site to the proxy's rule, whether the site is listed or remembered.
    async fn admit(&self, server: &Destination, method: &Method) -> Result<Addresses, ToolError> {
        let ToolContext { network_rules, site_gate, secrets, .. } = self.context;
        let (access, addresses) = match (network_rules.listing(server), site_gate) {
            (Some((access, addresses)), _) => (Some(access), addresses),
            (None, Some(gate)) => {
                (gate.decide(server.site(), Asker::WebTool).await.ok(), Addresses::Public)
            }
            (None, None) => (None, Addresses::Public),
        };
        if access == Some(SiteAccess::Download) {
            let checked = check_download(method, self.url.as_str(), secrets);
            checked.map_err(|why| format!("refused, as {why}"))?;
        }
        Ok(addresses)
    }

    async fn request(&self, was_secure: bool) -> Result<Response, ToolError> {
        let url = &self.url;
        let is_base = self.base.as_ref().is_some_and(|base| base.origin() == url.origin());
        let (rules, server) = (&self.context.network_rules, Destination::of(url));
        let method = match self.method {
            HttpMethod::Get => Method::GET,
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Delete => Method::DELETE,
        };
        let addresses = match &server {
            _ if is_base || is_listed(url, &self.context.allow_hosts) => Addresses::Any,
            Some(server) => self.admit(server, &method).await?,
            None => Addresses::Public,
        };
        let mut request = Request::new(method, url.clone());
        let mut headers = (self.headers)(url, was_secure);
        if let Some((listed, needs_tls)) = server.as_ref().and_then(|it| rules.headers_for(it))
            && (!needs_tls || url.scheme() == "https")
        {
            headers.extend(listed.clone());
        }
        if let Some(RequestBody { text, stated, guess }) = &self.body {
            let kind = stated.as_ref().or(headers.get(CONTENT_TYPE)).unwrap_or(guess).clone();
            headers.insert(CONTENT_TYPE, kind);
            *request.body_mut() = Some(text.clone().into());
        } else if matches!(self.method, HttpMethod::Post | HttpMethod::Put) {
            // Many servers insist on a length.
            headers.insert(reqwest::header::CONTENT_LENGTH, 0.into());
        }
        *request.headers_mut() = headers;
        // An idle project keeps no connections open.
        static OUTBOUND: Outbound = Outbound::new(false);
        Ok(OUTBOUND.send(request, addresses).await.map_err(|error| match error {
            OutboundError::NotPublic => NOT_PUBLIC.into(),
            OutboundError::Unreachable(why) => why,
        })?)
    }
}

async fn read(mut response: Response) -> reqwest::Result<HttpDocument> {
    let content_type = response.headers().get(CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok()?.parse().ok());
    let mut body = Vec::new();
    while body.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let cut = body.len() > MAX_BYTES;
    body.truncate(MAX_BYTES);
    Ok(HttpDocument {
        url: response.url().clone(),
        status: response.status(),
        content_type,
        body,
        cut,
    })
}
