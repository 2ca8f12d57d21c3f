//! Which sites a sandbox may reach.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Deferred;

/// Each names a file of certificate authorities, for some program.
pub const CERTIFICATE_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "npm_config_cafile",
];

/// `on` shares your machine's network. `off` does not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    #[default]
    Off,
    On,
}

/// `off`, `on`, or the hosts that commands reach through Volery's proxy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum NetworkSetting {
    Switch(Network),
    Lists(SiteLists),
}

impl Default for NetworkSetting {
    fn default() -> Self {
        Self::Lists(SiteLists::default())
    }
}

impl NetworkSetting {
    pub const OFF: Self = Self::Switch(Network::Off);
    pub const ON: Self = Self::Switch(Network::On);

    /// The network that a command has apart from the proxy.
    pub fn direct(&self) -> Network {
        if *self == Self::ON { Network::On } else { Network::Off }
    }

    /// Every listed site. Those that allow more come first.
    pub fn listed(&self) -> impl Iterator<Item = (SiteAccess, &SiteEntry)> {
        let lists = if let Self::Lists(lists) = self { Some(lists) } else { None };
        lists.into_iter().flat_map(|SiteLists { download, allow }| {
            let allowed = allow.iter().map(|entry| (SiteAccess::Allow, entry));
            allowed.chain(download.iter().map(|entry| (SiteAccess::Download, entry)))
        })
    }

    /// The headers of every listed site.
    pub fn headers_mut(&mut self) -> impl Iterator<Item = &mut IndexMap<String, Deferred>> {
        let lists = if let Self::Lists(lists) = self { Some(lists) } else { None };
        let entries = lists.into_iter().flat_map(|it| it.download.iter_mut().chain(&mut it.allow));
        entries.filter_map(|entry| match entry {
            SiteEntry::WithHeaders(it) => Some(&mut it.headers),
            SiteEntry::Site(_) => None,
        })
    }
}

/// A host is `name`, `*.domain` or `name:port`. Only the last form reaches a private or loopback
/// address. See docs/guides/network.md.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "HostLists")]
pub struct SiteLists {
    /// Hosts that take only GET, HEAD and a Git fetch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub download: Vec<SiteEntry>,
    /// Hosts that take anything.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<SiteEntry>,
}

/// A host, or a host with headers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "HostEntry")]
pub enum SiteEntry {
    Site(SitePattern),
    WithHeaders(SiteHeaders),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HostHeaders")]
pub struct SiteHeaders {
    /// `name`, `*.domain` or `name:port`.
    pub host: SitePattern,
    /// Added to each request outside the sandbox, so no command sees them. Without TLS they are sent
    /// only if `host` has a port other than 443.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: IndexMap<String, Deferred>,
}

impl SiteEntry {
    pub fn host(&self) -> &SitePattern {
        match self {
            Self::Site(host) | Self::WithHeaders(SiteHeaders { host, .. }) => host,
        }
    }

    pub fn headers(&self) -> impl Iterator<Item = (&String, &Deferred)> {
        let headers = if let Self::WithHeaders(it) = self { Some(&it.headers) } else { None };
        headers.into_iter().flatten()
    }
}

/// `host`, `*.domain` or `*`, perhaps with `:port`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HostPattern")]
pub struct SitePattern(pub String);

impl SitePattern {
    /// Takes the host as a parsed URL spells it.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        let plain = |name: &str| name.trim_end_matches('.').to_ascii_lowercase();
        let (own, host) = (plain(split_port(&self.0).0), plain(host));
        self.port().is_none_or(|own| own == port)
            && own.strip_prefix('*').map_or(own == host, |ending| host.ends_with(ending))
    }

    pub fn port(&self) -> Option<u16> {
        split_port(&self.0).1
    }

    pub fn is_valid(&self) -> bool {
        let name = split_port(&self.0).0;
        if let Some(address) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return address.parse::<std::net::Ipv6Addr>().is_ok_and(|it| it.to_string() == address);
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let domain = name.strip_prefix("*.").unwrap_or(name);
        name == "*" || domain.trim_end_matches('.').split('.').all(is_label)
    }
}

/// Splits `name:port`. Text that does not end in a port is all name.
pub fn split_port(text: &str) -> (&str, Option<u16>) {
    let split = text.rsplit_once(':');
    let with_port = split.and_then(|(name, port)| Some((name, Some(port.parse().ok()?))));
    with_port.unwrap_or((text, None))
}

/// What may be sent to a host.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "HostAccess")]
pub enum SiteAccess {
    /// Only requests that fetch.
    Download,
    Allow,
}
