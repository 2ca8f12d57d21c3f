//! A server that a CLI would call, and what may be asked of it. Any command in the sandbox can reach
//! it too, so a request passes only if it is metered or known to be free.

use std::sync::atomic::AtomicBool;

use http::header::{HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Uri};
use url::Url;
use volery_spec::{Protocol, Vendor};

use crate::credential::{Credential, KEY_HEADERS};
use crate::rejection::Rejection;

pub(crate) struct ApiServer {
    /// Its base URL, as the user configured it.
    pub url: Url,
    /// Whose prices apply to a model that no catalogue lists.
    pub vendor: Option<&'static Vendor>,
    pub credentials: Vec<Credential>,
    /// The paths below `url` from which the CLI reads its account's settings.
    pub lookups: &'static [&'static str],
    /// It rejects an output cap, so a reply is cut at its cap instead.
    pub takes_no_cap: AtomicBool,
}

/// What a request is for.
#[derive(Debug, PartialEq)]
pub(crate) enum Operation {
    /// With the model, if the path names it.
    Generate(Protocol, Option<String>),
    CountTokens(Protocol),
    Lookup,
}

/// The secrets that a request was given, each with its credential.
pub(crate) type Authorization<'a> = Vec<(&'a Credential, String)>;

impl ApiServer {
    pub fn new(url: Url, vendor: Option<&'static Vendor>, credentials: Vec<Credential>) -> Self {
        Self { url, vendor, credentials, lookups: &[], takes_no_cap: false.into() }
    }

    /// An agent must not be able to have a key sent in the clear by leaving out an `s`, so the scheme
    /// counts too.
    pub fn operation(&self, method: &Method, uri: &Uri) -> Option<Operation> {
        let path = uri.path().strip_prefix(self.url.path().trim_end_matches('/'));
        let path = path.filter(|_| uri.scheme_str() == Some(self.url.scheme()))?;
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        if is_read && self.lookups.contains(&path) {
            return Some(Operation::Lookup);
        }
        let mut steps: Vec<&str> = path.strip_prefix('/')?.split('/').collect();
        if matches!(steps[0], "v1" | "v1beta" | "v1alpha") {
            steps.remove(0);
        }
        Some(match steps[..] {
            ["models"] if is_read => Operation::Lookup,
            ["models", model] if is_read && is_model_name(model) => Operation::Lookup,
            _ if method != Method::POST => return None,
            ["messages"] => Operation::Generate(Protocol::Anthropic, None),
            ["messages", "count_tokens"] => Operation::CountTokens(Protocol::Anthropic),
            ["responses"] | ["responses", "compact"] => Operation::Generate(Protocol::Openai, None),
            ["responses", "input_tokens"] => Operation::CountTokens(Protocol::Openai),
            ["chat", "completions"] => Operation::Generate(Protocol::OpenaiCompatible, None),
            ["models", call] => match call.split_once(':').filter(|it| is_model_name(it.0))? {
                (model, "generateContent" | "streamGenerateContent") => {
                    Operation::Generate(Protocol::Google, Some(model.into()))
                }
                (_, "countTokens") => Operation::CountTokens(Protocol::Google),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn credential(&self, name: &HeaderName, value: &HeaderValue) -> Option<&Credential> {
        let value = value.to_str().ok()?;
        self.credentials.iter().find(|it| it.is_meant_by(name.as_str(), value))
    }

    /// With a key of its own, a command could leave data in an account that is not the user's.
    pub fn has_foreign_key(&self, head: &Parts) -> bool {
        let mut keys = head.headers.iter().filter(|(name, _)| KEY_HEADERS.contains(&name.as_str()));
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let is_in_query =
            query.into_iter().any(|(name, _)| name == "key" || name == "access_token");
        !self.credentials.is_empty()
            && (is_in_query || keys.any(|(name, value)| self.credential(name, value).is_none()))
    }

    /// Puts each secret in the place of its placeholder.
    pub async fn authorize(&self, head: &mut Parts) -> Result<Authorization<'_>, Rejection> {
        let meant = |(name, value): (&HeaderName, &HeaderValue)| {
            let scheme = if value.as_bytes().starts_with(b"Bearer ") { "Bearer " } else { "" };
            Some((name.clone(), scheme, self.credential(name, value)?))
        };
        let meant: Vec<_> = head.headers.iter().filter_map(meant).collect();
        let mut given = Vec::new();
        for (name, scheme, credential) in meant {
            let secret = credential.secret().await?;
            let value = HeaderValue::try_from(format!("{scheme}{secret}"));
            let mut value =
                value.map_err(|_| Rejection::for_good("the key is not one line of plain text"))?;
            value.set_sensitive(true);
            head.headers.insert(name, value);
            given.push((credential, secret));
        }
        Ok(given)
    }
}

fn is_model_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
