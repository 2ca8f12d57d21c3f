//! Checks that the back end's container settings fit together and have an effect.

use volery_spec::{BackendKind, Docker, Network};

use super::Checker;

impl Checker<'_> {
    pub(super) fn backend(&mut self) {
        let (backend, at) = (&self.spec.backend, self.top.get("backend"));
        let docker = &backend.docker;
        if backend.kind != BackendKind::DockerChat {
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
        if backend.controller_url.is_some() && backend.controller().is_none() {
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
                !is_cut_off || backend.network == Network::Off,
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
