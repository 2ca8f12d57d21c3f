//! Channels, the coordinator, nudges, monitors and chat platforms.

use std::collections::HashSet;

use url::Url;
use volery_spec::{Monitor, USER};

use super::Checker;
use crate::report::quote;
use crate::settings::Cursor;

const TEMPLATE_VARIABLES: &[&str] = &[
    "project",
    "agent",
    "agentId",
    "recipient",
    "sender",
    "now",
    "attempt",
    "initialDelayMs",
    "repeatDelayMs",
    "ruleId",
];
const QUIET_VARIABLES: &[&str] = &["quietMs", "quietMinutes", "quietSince"];
const FAILED_VARIABLES: &[&str] =
    &["failedMs", "failedMinutes", "failedSince", "activationId", "error"];

impl Checker<'_> {
    pub(super) fn messaging(&mut self) {
        let (spec, top) = (self.spec, self.top);
        let coordinator = spec.communication.coordinator_agent.as_str();
        self.agent_reference(coordinator, top.path("communication.coordinator_agent"));
        let (scheduler, at) = (&spec.scheduler, top.get("scheduler"));
        let target = scheduler.all_quiet_nudge.target_agent.as_str();
        self.agent_reference(target, at.path("all_quiet_nudge.target_agent"));
        self.monitor(
            &scheduler.quiet_agent_monitor,
            at.get("quiet_agent_monitor"),
            QUIET_VARIABLES,
        );
        self.monitor(
            &scheduler.failed_agent_monitor,
            at.get("failed_agent_monitor"),
            FAILED_VARIABLES,
        );
        self.channels();
        self.platforms();
    }

    fn channels(&mut self) {
        let mut seen = HashSet::new();
        for (channel, at) in self.top.get("channels").zip(&self.spec.channels) {
            let shown = at.show(channel.as_str());
            let is_word = |name: &str| {
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control())
            };
            if !channel.as_str().strip_prefix('#').is_some_and(is_word) {
                self.report
                    .error(at, format!("invalid channel name {shown}"))
                    .help("a channel is `#` and one word, in quotes, such as \"#reviews\"");
            } else if !seen.insert(channel) {
                self.report.error(at, format!("the channel {shown} is listed twice"));
            }
        }
    }

    fn monitor(&mut self, monitor: &Monitor, at: Cursor, own_variables: &[&str]) {
        if !monitor.rules.is_empty() && at.get("enabled").is_missing() {
            self.report
                .notice(at.key(), "this monitor has rules, but is off by default")
                .help("add `enabled: true` beside `rules`");
        }
        let mut ids = HashSet::new();
        for (rule, at) in at.get("rules").zip(&monitor.rules) {
            self.agent_reference(rule.agent.as_str(), at.get("agent"));
            self.recipient_reference(rule.recipient.as_str(), at.get("recipient"));
            if rule.sender == USER || rule.sender.trim().is_empty() {
                self.report
                    .error(at.get("sender"), "a monitor's `sender` cannot be `user` or empty")
                    .help("agents would take its messages for the user's own; the default is `monitor`");
            }
            if !ids.insert(&rule.id) {
                let at = at.get("id");
                self.report.error(at, format!("two rules have the id {}", at.show(&rule.id)));
            }
            let known = || TEMPLATE_VARIABLES.iter().chain(own_variables);
            let openings = rule.message.iter().flat_map(|message| message.split("{{").skip(1));
            for name in openings.filter_map(|rest| Some(rest.split_once("}}")?.0.trim())) {
                if !known().any(|variable| *variable == name) {
                    let message =
                        format!("unknown template variable {} stays as written", quote(name));
                    self.report.notice(at.get("message"), message).suggest(name, known());
                }
            }
        }
    }

    fn platforms(&mut self) {
        let mut ids = HashSet::new();
        for (platform, at) in self.top.get("platforms").zip(&self.spec.platforms) {
            if !ids.insert(&platform.id) {
                let at = at.get("id");
                self.report
                    .error(at, format!("two platforms have the id {}", at.show(&platform.id)));
            }
            let (inbound, outbound) = (&platform.inbound, &platform.outbound);
            self.agent_reference(inbound.recipient.as_str(), at.path("inbound.recipient"));
            if !self.spec.is_alias_of_user(&outbound.recipient) {
                self.recipient_reference(&outbound.recipient, at.path("outbound.recipient"));
            }
            let is_plain = |c: char| c.is_alphanumeric() || "_.-".contains(c);
            if inbound.sender.is_empty() || !inbound.sender.chars().all(is_plain) {
                self.report
                    .error(at.path("inbound.sender"), "`sender` must be a plain name")
                    .help("a name has letters, digits, `_`, `.` and `-`");
            }
            let is_base = |url: Url| {
                matches!(url.scheme(), "http" | "https")
                    && url.username().is_empty()
                    && url.password().or(url.query()).or(url.fragment()).is_none()
            };
            if !Url::parse(platform.domain.url()).is_ok_and(is_base) {
                self.report
                    .error(at.get("domain"), "`domain` must be `feishu`, `lark` or a URL")
                    .help("a URL is http or https, with no user name, password or query");
            }
            self.variable_name(Some(&platform.app_id_env), at, "app_id_env");
            self.variable_name(Some(&platform.app_secret_env), at, "app_secret_env");
            self.variable_name(Some(&inbound.bot_open_id_env), at, "inbound.bot_open_id_env");
            let fallback = outbound.default_receive_id_env.as_deref();
            self.variable_name(fallback, at, "outbound.default_receive_id_env");
        }
    }
}
