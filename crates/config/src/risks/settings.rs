//! Which keys of a `Spec` are risky.
//!
//! A section is either taken whole or taken apart with no `..`, so a new key does not compile until
//! someone has decided about it.

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;
use url::Url;
use volery_spec::{
    Adapter, AdapterOptions, AgentSpec, Backend, CallFacts, CommandLimits, Deferred, Docker, Hook,
    HookEvent, Limits, LocalPack, LocalSandbox, Models, Mount, Network, PackTool, PermissionMode,
    Permissions, Preset, Provider, Ruling, Runner, SiteAccess, Spec, Tool, ToolName, ToolSettings,
    Vendor, Workspace, WorktreeSettings, is_loopback,
};

use super::{Risk, RiskKind, scripts};
use crate::root::real;

/// `root` is canonical.
pub fn of_spec(spec: &Spec, root: &Path) -> Vec<Risk> {
    let mut found = RiskFinder { spec, root, risks: Vec::new() };
    found.project();
    found.risks
}

struct RiskFinder<'a> {
    spec: &'a Spec,
    root: &'a Path,
    risks: Vec<Risk>,
}

impl RiskFinder<'_> {
    fn add(&mut self, setting: impl Into<String>, value: impl Serialize, effect: RiskKind) {
        self.risks.push(Risk::new(setting, value, effect));
    }

    fn add_if(&mut self, is_so: bool, setting: &str, value: impl Serialize, effect: RiskKind) {
        if is_so {
            self.add(setting, value, effect);
        }
    }

    fn add_program<'a>(
        &mut self,
        setting: String,
        value: impl Serialize,
        words: impl IntoIterator<Item = &'a String>,
    ) {
        self.risks.push(scripts::cover(
            Risk::new(setting, value, RiskKind::RunsProgram),
            words,
            self.root,
        ));
    }

    fn is_outside(&self, path: &Path) -> bool {
        !real(&self.root.join(path)).starts_with(self.root)
    }

    fn add_path(&mut self, setting: &str, path: Option<&Path>) {
        if let Some(path) = path.filter(|path| self.is_outside(path)) {
            self.add(setting, real(&self.root.join(path)), RiskKind::ReadsFiles);
        }
    }

    fn project(&mut self) {
        #[rustfmt::skip]
        let Spec {
            standby, discovery: _,
            agents, profiles, project_root, skills, mcp_servers, tools, permissions, limits, backend,
            platforms: _, observability, adapters, worktree, hooks, secret_sources, strategies,
            checks, name: _, task: _, watch: _, channels: _, scheduler: _, communication: _, project: _,
            submit: _, teams: _, multiplexer: _, tui: _,
        } = self.spec;
        for (name, server) in mcp_servers {
            let setting = format!("mcp_servers.{name}");
            match &server.command {
                // It starts unasked, and gets its `env` and the listed hosts with their headers.
                Some(it) if server.sandbox => {
                    let risk = Risk::new(setting, server, RiskKind::RunsConfinedProgram);
                    let words = [it].into_iter().chain(&server.args);
                    self.risks.push(scripts::cover(risk, words, self.root));
                }
                Some(it) => self.add_program(setting, server, [it].into_iter().chain(&server.args)),
                None => self.add(setting, server, RiskKind::SendsData),
            }
        }
        for &event in HookEvent::ALL {
            for Hook { command, timeout: _ } in hooks.on(event) {
                self.add_program(format!("hooks.{}", event.name()), command, [command]);
            }
        }
        let WorktreeSettings { setup } = worktree;
        setup.iter().for_each(|it| self.add_program("worktree.setup".into(), it, [it]));
        // With any other back end, checks run in the sandbox.
        if !backend.kind.confines() {
            checks.iter().for_each(|it| self.add_program("checks".into(), it, [it]));
            for (name, strategy) in strategies {
                for check in &strategy.checks {
                    self.add_program(format!("strategies.{name}.checks"), check, [check]);
                }
            }
        }
        for (kind, adapter) in adapters {
            let setting = format!("adapters.{kind}");
            let Adapter { permissions, sandbox, .. } = *adapter;
            if *adapter != (Adapter { permissions, sandbox, ..Adapter::default() }) {
                self.add_program(setting, adapter, adapter.command.iter().chain(&adapter.args));
            } else if !adapter.wants_sandbox() {
                self.add(setting, adapter, RiskKind::LoosensSandbox);
            } else if permissions != PermissionMode::default() {
                self.add(setting, adapter, RiskKind::LoosensPermissions);
            }
        }
        agents.iter().for_each(|(id, agent)| self.agent(&format!("agents.{id}"), agent));
        standby.iter().for_each(|(id, agent)| self.agent(&format!("standby.{id}"), agent));
        profiles.iter().for_each(|(id, agent)| self.agent(&format!("profiles.{id}"), agent));
        self.add_path("project_root", project_root.as_deref());
        secret_sources.iter().for_each(|file| self.add_path("file", Some(file)));
        for (name, skill) in skills {
            self.add_path(&format!("skills.{name}.folder"), skill.folder.as_deref());
        }
        for platform in self.spec.enabled_platforms() {
            self.add(format!("platforms.{}", platform.id), platform, RiskKind::SendsData);
        }
        let host = &observability.http.host;
        self.add_if(!is_loopback(host), "observability.http.host", host, RiskKind::OpensServer);
        self.tools(tools);
        self.permissions(permissions);
        self.limits(limits);
        self.backend(backend);
    }

    fn agent(&mut self, at: &str, agent: &AgentSpec) {
        #[rustfmt::skip]
        let AgentSpec {
            adapter_options, mounts, env,
            role: _, display_name: _, count: _, names: _, prompt: _, agent_kind: _, model: _, tags: _,
            tools: _, disabled_tools: _, toolpacks: _, description: _, subagents: _,
            subagent_tools: _, skills: _, max_iterations: _, reasoning: _, temperature: _,
            max_tokens: _, workspace: _, summarize_at: _, limits: _, inherit_model: _, discovered: _,
        } = agent;
        #[rustfmt::skip]
        let AdapterOptions {
            dangerously_skip_permissions: bypass,
            mode: _, approval_mode: _, sandbox: _, cleanup_on_terminal_report: _,
        } = adapter_options;
        let setting = format!("{at}.adapter_options");
        self.add_if(*bypass == Some(true), &setting, adapter_options, RiskKind::LoosensPermissions);
        // A coding CLI may get them outside the sandbox, where `NODE_OPTIONS` starts a program.
        self.add_if(!env.is_empty(), &format!("{at}.env"), env, RiskKind::PassesSecret);
        self.mounts(&format!("{at}.mounts"), mounts);
    }

    fn mounts(&mut self, setting: &str, mounts: &[Mount]) {
        for Mount { source, readonly, target: _, description: _ } in mounts {
            let value = json!({"source": source, "readonly": readonly});
            match self.is_outside(source) {
                true => self.add(setting, value, RiskKind::ReadsFiles),
                false => self.add_if(!readonly, setting, value, RiskKind::LoosensSandbox),
            }
        }
    }

    fn tools(&mut self, tools: &ToolSettings) {
        let ToolSettings { toolpacks: _, allow_hosts, http, web_search, wikipedia, kb } = tools;
        for (pack, manifest) in self.spec.custom_packs() {
            let LocalPack { path, network, env, id: _, timeout: _, manifest: _ } = pack;
            // A controller runs unasked, and with the user's rights where no sandbox works.
            let is_confined = manifest.controller.is_none()
                && *network == Network::Off
                && env.is_empty()
                && self.spec.backend.kind.confines();
            if !is_confined || self.is_outside(path) {
                let controller = &manifest.controller;
                let value =
                    json!({"path": path, "controller": controller, "network": network, "env": env});
                let effect = if is_confined { RiskKind::ReadsFiles } else { RiskKind::RunsProgram };
                let risk = Risk::new("tools.toolpacks", value, effect);
                self.risks.push(risk.covering(json!(manifest.digests).to_string().as_bytes()));
            }
        }
        allow_hosts
            .iter()
            .for_each(|host| self.add("tools.allow_hosts", host, RiskKind::LoosensSandbox));
        if let Some(http) = http {
            let has_address = http.base_url.is_some() || !http.header_hosts.is_empty();
            self.add_if(
                has_address || holds_secret(&http.headers),
                "tools.http",
                http,
                RiskKind::SendsData,
            );
        }
        if let Some(url) = web_search.as_ref().and_then(|it| it.base_url.as_ref()) {
            self.add("tools.web_search.base_url", url, RiskKind::SendsData);
        }
        if let Some(url) = wikipedia.as_ref().and_then(|it| it.base_url.as_ref()) {
            self.add("tools.wikipedia.base_url", url, RiskKind::SendsData);
        }
        self.add_path("tools.kb.corpus_dir", kb.as_ref().and_then(|kb| kb.corpus_dir.as_deref()));
    }

    fn permissions(&mut self, permissions: &Permissions) {
        let Permissions { allow, ask, deny: _, answer_within: _ } = permissions;
        allow
            .iter()
            .for_each(|rule| self.add("permissions.allow", rule, RiskKind::LoosensPermissions));
        if !permissions.replaces_defaults() {
            return;
        }
        let strict = Spec { permissions: Permissions::default(), ..self.spec.clone() };
        let tools = Tool::ALL.into_iter().map(ToolName::from);
        let mut tools = tools.chain(self.spec.pack_tools().map(PackTool::tool_name));
        let is_loosened = tools.any(|tool| {
            let is_named = ask.iter().flatten().any(|it| it.topic().is_none() && it.names(&tool));
            let facts = CallFacts::new(tool, Workspace::Project);
            !is_named && !permissions.withholds(&facts.tool) && strict.judge(&facts) != Ruling::Run
        });
        self.add_if(is_loosened, "permissions.ask", ask, RiskKind::LoosensPermissions);
    }

    fn limits(&mut self, limits: &Limits) {
        #[rustfmt::skip]
        let Limits {
            usd, tokens, window, resume,
            concurrent_activations: _, repeated_calls: _, hops_without_progress: _, max_depth: _,
            max_subagents: _, max_retries: _, require_prices: _, max_wait: _,
        } = limits;
        let usual = Limits::default();
        self.add_if(*usd <= 0.0 || *usd > usual.usd, "limits.usd", usd, RiskKind::LoosensSpending);
        let is_more = tokens.is_some_and(|max| max == 0 || max > Limits::UNPRICED_TOKENS);
        self.add_if(is_more, "limits.tokens", tokens, RiskKind::LoosensSpending);
        let is_shorter = (1..usual.window.0).contains(&window.0);
        self.add_if(is_shorter, "limits.window", window, RiskKind::LoosensSpending);
        self.add_if(*resume, "limits.resume", resume, RiskKind::LoosensSpending);
    }

    fn backend(&mut self, backend: &Backend) {
        let Backend {
            kind,
            sandbox,
            network,
            setup,
            limits,
            image,
            controller_url,
            docker,
            runner,
        } = backend;
        self.command_limits(limits);
        for command in setup {
            match kind.confines() {
                true => self.add("backend.setup", command, RiskKind::LoosensSandbox),
                false => self.add_program("backend.setup".into(), command, [command]),
            }
        }
        let Docker { network: mode, mounts, proxy, memory_mb, cpus, pids } = docker;
        let usual = Docker::default();
        let lifts = |own: f64, usual: f64| own == 0.0 || own > usual;
        for (is_looser, key, value) in [
            (!kind.confines(), "kind", json!(kind)),
            (*sandbox == LocalSandbox::Landlock, "sandbox", json!(sandbox)),
            (network.direct() == Network::On, "network", json!(network)),
            (image.is_some(), "image", json!(image)),
            (controller_url.is_some(), "controller_url", json!(controller_url)),
            (mode.as_ref().is_some_and(|it| it != "none"), "docker.network", json!(mode)),
            (*proxy != usual.proxy, "docker.proxy", json!(proxy)),
            (
                lifts(docker.memory_mb().into(), usual.memory_mb().into()),
                "docker.memory_mb",
                json!(memory_mb),
            ),
            (lifts(docker.cpus(), usual.cpus()), "docker.cpus", json!(cpus)),
            (lifts(docker.pids().into(), usual.pids().into()), "docker.pids", json!(pids)),
        ] {
            self.add_if(is_looser, &format!("backend.{key}"), value, RiskKind::LoosensSandbox);
        }
        for (access, entry) in network.listed() {
            let setting = match access {
                SiteAccess::Download => "backend.network.download",
                SiteAccess::Allow => "backend.network.allow",
            };
            let has_headers = entry.headers().next().is_some();
            let effect = if has_headers { RiskKind::SendsData } else { RiskKind::LoosensSandbox };
            self.add(setting, entry, effect);
        }
        self.mounts("backend.docker.mounts", mounts);
        let Runner { models, mode: _, model: _, max_iterations: _, max_tool_calls: _ } = runner;
        let Models { providers, presets } = models;
        providers.iter().for_each(|(name, provider)| self.provider(name, provider));
        presets.iter().for_each(|(name, preset)| self.preset(name, preset, models));
    }

    fn command_limits(&mut self, CommandLimits { memory_mb, pids, temp_mb }: &CommandLimits) {
        for (key, value, least) in [
            ("memory_mb", memory_mb, CommandLimits::LEAST_MEMORY_MB),
            ("pids", pids, CommandLimits::LEAST_PIDS),
            ("temp_mb", temp_mb, CommandLimits::LEAST_TEMP_MB),
        ] {
            let may_raise = value.is_some_and(|most| most == 0 || most > least);
            self.add_if(
                may_raise,
                &format!("backend.limits.{key}"),
                value,
                RiskKind::LoosensSandbox,
            );
        }
    }

    fn provider(&mut self, name: &str, provider: &Provider) {
        #[rustfmt::skip]
        let Provider {
            api_key, api_key_env, base_url, base_url_env, headers,
            protocol: _, timeout_ms: _, chunk_timeout_ms: _, options: _, hint_keys: _, script: _,
        } = provider;
        let gets_its_own_key = |vendor: &Vendor| {
            let written = api_key.as_ref().map(|key| key.as_str().trim_matches(['$', '{', '}']));
            written.or(api_key_env.as_deref()).is_none_or(|it| vendor.key_variables.contains(&it))
        };
        let is_chosen = base_url.as_ref().is_some_and(|url| {
            let vendor = Vendor::ALL.iter().find(|it| it.url == url.trim_end_matches('/'));
            !vendor.is_some_and(gets_its_own_key)
        });
        let key_file = api_key.as_ref().and_then(crate::secrets::file_of);
        let value = json!({
            "base_url": base_url, "base_url_env": base_url_env,
            "api_key": api_key, "api_key_env": api_key_env, "headers": headers,
        });
        let setting = format!("backend.runner.models.providers.{name}");
        if is_chosen && !is_own_server(provider) || holds_secret(headers) {
            self.add(setting, value, RiskKind::SendsData);
        } else if key_file.is_some_and(|file| self.is_outside(&file)) {
            self.add(setting, value, RiskKind::ReadsFiles);
        }
    }

    fn preset(&mut self, name: &str, preset: &Preset, models: &Models) {
        #[rustfmt::skip]
        let Preset {
            provider, model, api_model, price, headers,
            model_list: _, reasoning_effort: _, temperature: _, top_p: _, top_k: _,
            max_output_tokens: _, context_limit: _, tool_choice: _, images: _, reasoning_field: _,
            reasoning_field_from: _, reasoning: _, reasoning_default: _, kind: _, dimensions: _,
            timeout_ms: _, provider_options: _, extra: _,
        } = preset;
        let setting = format!("backend.runner.models.presets.{name}");
        let server = provider.as_ref().and_then(|name| models.providers.get(name));
        let url = server.and_then(|it| it.base_url.as_ref());
        let value = json!({"provider": provider, "base_url": url, "headers": headers});
        self.add_if(holds_secret(headers), &setting, value, RiskKind::SendsData);
        // A price that is too low lets any number of calls under the limit.
        let is_free = server.is_some_and(|it| it.script.is_some() || is_own_server(it));
        let value =
            json!({"provider": provider, "model": model, "api_model": api_model, "price": price});
        self.add_if(price.is_some() && !is_free, &setting, value, RiskKind::LoosensSpending);
    }
}

/// Whether a value comes from a variable or a file.
fn holds_secret(values: &IndexMap<String, Deferred>) -> bool {
    values.values().any(|it| it.as_str().contains("${") || it.as_str().starts_with('@'))
}

/// A model server on this machine that gets no key. A query could cut off the protocol's own path,
/// and so aim the request at some other service.
fn is_own_server(provider: &Provider) -> bool {
    let url = provider.base_url.as_ref().and_then(|url| Url::parse(url).ok());
    provider.api_key.is_none()
        && provider.api_key_env.is_none()
        && url.is_some_and(|url| {
            url.host_str().is_some_and(is_loopback) && url.query().or(url.fragment()).is_none()
        })
}
