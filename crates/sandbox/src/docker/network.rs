//! How a container with a network reaches the world.

use std::net::Ipv4Addr;

use url::{Host, Url};
use volery_spec::NotReady;

use super::engine::{Engine, error_text};
use super::settings::DockerSettings;

pub(super) const DOCKER_GATEWAY: &str = "host.docker.internal";
pub(super) const PODMAN_GATEWAY: &str = "host.containers.internal";
pub(super) const PROXY_VARIABLES: [&str; 4] =
    ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// The network settings of a container or a build.
pub(super) struct NetworkSetup {
    /// `None` is the engine's default.
    pub mode: Option<String>,
    pub extra_host: Option<String>,
    pub variables: Vec<(String, String)>,
}

impl DockerSettings {
    pub(super) fn network_setup(&self, engine: &Engine) -> NetworkSetup {
        // `none` only stands for `backend.network: off`. This call has a network because the user
        // allowed it.
        let mode = self.docker.network.clone().filter(|mode| mode != "none");
        let is_apart = mode.as_ref().is_none_or(|it| it != "host" && !it.starts_with("container:"));
        // Podman defines its name by itself.
        let host = if engine.is_podman { PODMAN_GATEWAY } else { DOCKER_GATEWAY };
        let proxy = &self.docker.proxy;
        let inherited = |name: &str| std::env::var(name).ok().filter(|_| proxy.inherit_env);
        let rewrite_to = Some(host).filter(|_| is_apart && proxy.rewrite_localhost);
        let mut variables = proxy_variables(&self.owner.proxy, inherited, rewrite_to);
        if let Some(controller) = self.controller.as_ref().filter(|_| !variables.is_empty()) {
            bypass_proxy(&mut variables, controller);
        }
        NetworkSetup {
            extra_host: (is_apart && !engine.is_podman).then(|| format!("{host}:host-gateway")),
            variables,
            mode,
        }
    }
}

/// The address of this machine that `host.docker.internal` stands for in a container.
pub(super) async fn gateway_address() -> Result<Ipv4Addr, NotReady> {
    // An engine in a virtual machine forwards that name to this machine's loopback.
    if cfg!(not(target_os = "linux")) {
        return Ok(Ipv4Addr::LOCALHOST);
    }
    let engine = Engine::connect().await?;
    if engine.info.operating_system.as_deref() == Some("Docker Desktop") {
        return Ok(Ipv4Addr::LOCALHOST);
    }
    let name = if engine.is_podman { "podman" } else { "bridge" };
    let network =
        engine.api.inspect_network(name, None).await.map_err(|error| error_text(&error))?;
    let mut ranges = network.ipam.and_then(|ipam| ipam.config).into_iter().flatten();
    let gateway = ranges.find_map(|range| {
        // Docker leaves the gateway out until it has been restarted once. It is the first address.
        range.gateway.and_then(|gateway| gateway.parse().ok()).or_else(|| {
            let subnet: Ipv4Addr = range.subnet?.split('/').next()?.parse().ok()?;
            Some(Ipv4Addr::from_bits(subnet.to_bits() | 1))
        })
    });
    gateway.ok_or(format!("the engine's network `{name}` has no IPv4 address").into())
}

/// Exempts `host` from the proxy, which must not see an activation's token.
fn bypass_proxy(variables: &mut Vec<(String, String)>, host: &str) {
    for name in ["no_proxy", "NO_PROXY"] {
        match variables.iter_mut().find(|(own, _)| own == name) {
            Some((_, hosts)) if hosts == "*" => {}
            Some((_, hosts)) => *hosts = format!("{hosts},{host}"),
            None => variables.push((name.into(), host.into())),
        }
    }
}

/// Sets each variable in lower and in upper case, since programs disagree about which to read.
fn proxy_variables(
    written: &[(String, String)],
    inherited: impl Fn(&str) -> Option<String>,
    rewrite_to: Option<&str>,
) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for name in PROXY_VARIABLES {
        let names = [name.to_owned(), name.to_uppercase()];
        let written = written.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        // As in the local sandbox, a password reaches a command only if the configuration says so.
        let is_fit = |value: &String| !value.is_empty() && !value.contains('@');
        let value = written.or_else(|| names.iter().filter_map(|it| inherited(it)).find(is_fit));
        let Some(value) = value else { continue };
        let host = rewrite_to.filter(|_| name != "no_proxy");
        let value = host.and_then(|host| rewritten(&value, host)).unwrap_or(value);
        variables.extend(names.map(|name| (name, value.clone())));
    }
    variables
}

/// Points a proxy on loopback at `host`, and returns `None` for any other. The address may lack a
/// scheme.
fn rewritten(proxy: &str, host: &str) -> Option<String> {
    let scheme_end = proxy.find("://").map_or(0, |at| at + 3);
    let (start, rest) = proxy.split_at(proxy.rfind('@').map_or(scheme_end, |at| at + 1));
    let host_end = rest.find(']').map(|at| at + 1).or(rest.find([':', '/']));
    let (old, end) = rest.split_at(host_end.unwrap_or(rest.len()));
    let is_loopback = match Url::parse(&format!("http://{old}")).ok()?.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    is_loopback.then(|| format!("{start}{host}{end}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_host_is_rewritten() {
        for (proxy, expected) in [
            ("http://127.0.0.1:7890", Some("http://host:7890")),
            ("socks5h://me:p@ss@LocalHost:1080/", Some("socks5h://me:p@ss@host:1080/")),
            ("http://[::1]:80", Some("http://host:80")),
            ("localhost:3128", Some("host:3128")),
            ("http://localhost.example:1", None),
            ("http://localhost:x@proxy.test", None),
            ("", None),
        ] {
            assert_eq!(rewritten(proxy, "host").as_deref(), expected, "{proxy}");
        }
    }
}
