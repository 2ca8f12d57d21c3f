//! Agents' ids, counts and environments.

use std::collections::HashSet;

use volery_spec::{AgentSpec, Deferred, Secret, USER};

use super::Checker;
use crate::names::{is_variable_name, valid_name};
use crate::redact::is_credential_name;
use crate::reference::Reference;
use crate::report::quote;
use crate::settings::Cursor;

const MAX_AGENTS: usize = 100_000;

/// Where the providers' keys come from.
#[derive(Default)]
struct ProviderKeys<'a> {
    variables: HashSet<&'a str>,
    stored: HashSet<&'a str>,
}

impl<'a> Checker<'a> {
    pub(super) fn agents(&mut self) {
        let agents = self.top.get("agents");
        let keys = self.provider_keys();
        for key in self.spec.standby.keys().filter(|key| self.spec.is_on_team(key.as_str())) {
            let message = format!("{} is both on the team and on standby", quote(key.as_str()));
            self.report.error(self.top.get("standby").get(key.as_str()).key(), message);
        }
        for (key, agent, at) in super::agent_entries(self.spec, self.top) {
            self.agent_id(key.as_str(), agent, at);
            if agent.names.len() > agent.size() && !at.get("count").is_doubtful() {
                let (names, size) = (agent.names.len(), agent.size());
                self.report
                    .error(
                        at.get("names").key(),
                        format!("there are {names} `names`, but `count` is {size}"),
                    )
                    .help(format!("set `count: {names}`, or remove names"));
            }
        }
        for (_, agent, at) in self.entries() {
            for (name, value) in &agent.env {
                self.agent_variable(name, value, at.get("env").get(name), &keys);
            }
        }
        let total: usize = self.spec.agents.values().map(AgentSpec::size).sum();
        if total > MAX_AGENTS {
            let message = format!("there are {total} agents, but the limit is {MAX_AGENTS}");
            self.report.error(agents.key(), message);
        }
    }

    fn agent_id(&mut self, id: &str, agent: &AgentSpec, at: Cursor) {
        if let Err(reason) = valid_name(id) {
            self.report.error(at.key(), format!("invalid agent id {}", quote(id))).help(reason);
        } else if id == USER {
            self.report
                .error(at.key(), "an agent cannot be called `user`")
                .help("that name stands for the person who runs the project");
        }
        // Two entries with a `count` cannot clash, because their ids differ before the last dash.
        let Some((key, digits)) = id.rsplit_once('-').filter(|_| agent.size() == 1) else { return };
        let size = self.spec.agents.get(key).map_or(1, AgentSpec::size);
        let number = digits.parse::<usize>().ok().filter(|_| !digits.starts_with(['0', '+']));
        if size > 1 && number.is_some_and(|number| number <= size) {
            let message = format!(
                "{} is also one of the agents that the `count` of {} makes",
                quote(id),
                quote(key)
            );
            self.report.error(at.key(), message).help("rename one of the two");
        }
    }

    pub(super) fn variable(&mut self, name: &str, value: &Deferred, at: Cursor) {
        if !is_variable_name(name) {
            self.report
                .error(at.key(), format!("invalid variable name {}", quote(name)))
                .help("a name has only letters, digits and `_`, and does not start with a digit");
        }
        if value.as_str().contains('\0') {
            self.report.error(at, "a variable cannot hold a NUL character");
        }
    }

    fn agent_variable(&mut self, name: &str, value: &Deferred, at: Cursor, keys: &ProviderKeys) {
        self.variable(name, value, at);
        let source = match at.variables().iter().find(|name| keys.variables.contains(name.as_str()))
        {
            Some(variable) => format!("`{variable}`"),
            None if keys.stored.contains(value.as_str()) => "a file".into(),
            None => return,
        };
        self.report
            .error(at, format!("{} passes on {source}, which holds a provider's key", quote(name)))
            .help("provider keys never enter the sandbox; give the agent a key of its own");
    }

    fn provider_keys(&self) -> ProviderKeys<'a> {
        let (models, at) =
            (&self.spec.backend.runner.models, self.top.path("backend.runner.models"));
        let mut keys = ProviderKeys::default();
        let mut holders = Vec::new();
        let mut headers = Vec::new();
        for (name, provider) in &models.providers {
            let at = at.get("providers").get(name);
            keys.variables.extend(provider.api_key_env.as_deref());
            holders.extend(
                provider.api_key.as_ref().map(|key| (Secret::as_str(key), at.get("api_key"))),
            );
            headers.push((&provider.headers, at.get("headers")));
        }
        for (name, preset) in &models.presets {
            headers.push((&preset.headers, at.get("presets").get(name).get("headers")));
        }
        let own_loops = self.entries().map(|it| it.1).filter(|agent| agent.coder().is_none());
        let used = own_loops.flat_map(|agent| models.candidates(&agent.model));
        let used = used.filter_map(|name| models.preset(&name)?.provider.clone());
        for vendor in
            used.chain(models.providers.keys().cloned()).filter_map(|name| models.vendor(&name))
        {
            keys.variables.extend(vendor.key_variables);
        }
        for (headers, at) in headers {
            let credentials = headers.iter().filter(|(name, _)| is_credential_name(name));
            holders.extend(credentials.map(|(name, value)| (value.as_str(), at.get(name))));
        }
        for (text, at) in holders {
            if Reference::parse(text).is_some() {
                keys.stored.insert(text);
            }
            // The variables of `@file:${HOME}/key` hold a path, not the key.
            if !text.starts_with(crate::reference::FILE_PREFIX) {
                keys.variables.extend(at.variables().iter().map(String::as_str));
            }
        }
        keys
    }
}
