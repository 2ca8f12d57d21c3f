//! Checks that the back end's hosts and container settings make sense.

use url::Url;
use volery_spec::{Docker, Network, NetworkSetting, SiteEntry, SiteLists, is_this_machine};

use super::Checker;
use crate::report::quote;

impl Checker<'_> {
    fn site_lists(&mut self) {
        let NetworkSetting::Lists(SiteLists { download, allow }) = &self.spec.backend.network
        else {
            return;
        };
        for (key, entries) in [("download", download), ("allow", allow)] {
            for (entry, at) in self.top.path("backend.network").get(key).zip(entries) {
                if let SiteEntry::WithHeaders(it) = entry {
                    self.headers(&it.headers, at.get("headers"));
                }
                let host = entry.host();
                let url = Url::parse(&format!("https://{}", host.0));
                if !host.is_valid() {
                    self.report
                        .error(at, format!("{} is not a host", quote(&host.0)))
                        .help("write `name`, `*.domain` or `name:port`, with no scheme or path");
                } else if host.port().is_none() && url.is_ok_and(|url| is_this_machine(&url)) {
                    self.report
                        .error(
                            at,
                            format!("{} is this machine, so it needs a port", quote(&host.0)),
                        )
                        .help(format!("write it as `{}:8080`", host.0));
                }
            }
        }
    }

    fn command_limits(&mut self) {
        let (backend, at) = (&self.spec.backend, self.top.get("backend"));
        let limits = backend.limits;
        for (name, value, least) in [("memory_mb", limits.memory_mb, 32), ("pids", limits.pids, 16)]
        {
            let (Some(value), key) = (value, format!("limits.{name}")) else { continue };
            if (1..least).contains(&value) {
                self.report.error(at.path(&key), format!("`{key}` must be 0, or {least} or more"));
            } else if backend.kind.takes_container_settings() {
                self.report
                    .notice(at.path(&key).key(), format!("`{key}` does not apply to containers"))
                    .help(format!("set `backend.docker.{name}`"));
            }
        }
        if !backend.kind.confines() && limits != Default::default() {
            self.report.notice(at.get("limits").key(), "`limits` has no effect without a sandbox");
        }
    }

    pub(super) fn backend(&mut self) {
        let (backend, at) = (&self.spec.backend, self.top.get("backend"));
        self.site_lists();
        self.command_limits();
        let docker = &backend.docker;
        if !backend.kind.takes_container_settings() {
            let used = [
                ("image", backend.image.is_some()),
                ("controller_url", backend.controller_url.is_some()),
                ("docker.network", docker.network.is_some()),
                ("docker.proxy", docker.proxy != Docker::default().proxy),
                ("docker.memory_mb", docker.memory_mb.is_some()),
                ("docker.cpus", docker.cpus.is_some()),
                ("docker.pids", docker.pids.is_some()),
            ];
            for (key, _) in used.iter().filter(|(_, is_used)| *is_used) {
                self.report
                    .notice(at.path(key).key(), format!("`{key}` has no effect without containers"))
                    .help("set `backend.kind: docker-chat`");
            }
            return;
        }
        if backend.controller_url.is_some() && backend.controller_origin().is_none() {
            self.report
                .notice(at.get("controller_url"), "`controller_url` has no effect in this form")
                .help("write only a host and a port, as in `http://host.docker.internal:39400`");
        }
        let is_word = |text: &Option<String>| {
            text.as_ref().is_none_or(|it| !it.is_empty() && !it.contains(char::is_whitespace))
        };
        let is_cut_off = docker.network.as_deref() == Some("none");
        let rules = [
            ("image", is_word(&backend.image), "must be an image's name, such as `debian:12`"),
            ("docker.network", is_word(&docker.network), "must be a network, such as `bridge`"),
            (
                "docker.network",
                !is_cut_off || backend.network.direct() == Network::Off,
                "is `none`, but `backend.network` is `on`",
            ),
            (
                "docker.memory_mb",
                !(1..16).contains(&docker.memory_mb()),
                "must be 0, or 16 or more",
            ),
            (
                "docker.cpus",
                docker.cpus() == 0.0 || (0.01..=f64::MAX).contains(&docker.cpus()),
                "must be 0, or 0.01 or more",
            ),
            ("docker.pids", !(1..16).contains(&docker.pids()), "must be 0, or 16 or more"),
        ];
        for (key, _, rule) in rules.iter().filter(|(_, holds, _)| !holds) {
            self.report.error(at.path(key), format!("`{key}` {rule}"));
        }
    }
}
