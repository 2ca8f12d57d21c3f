//! Fills in the defaults that depend on other settings, and makes paths absolute.

use std::path::Path;

use volery_spec::{
    AgentId, AgentSpec, BackendKind, NetworkSetting, Preset, Spec, SummarizeAt, Toolpack, Workspace,
};

use crate::claude_agent::{INHERIT, ModelsInUse, is_claudes_model};
use crate::folder::IN_MARKDOWN;
use crate::settings::Cursor;
use crate::{Env, root, shipped_packs};

pub fn fill(spec: &mut Spec, top: Cursor, root: &Path, env: Env) {
    // A profile's model stays unwritten, so that `submit.model` can fill it.
    let agents = spec.agents.values_mut().chain(spec.standby.values_mut());
    for agent in agents.filter(|it| it.model.is_empty() && it.coder().is_none()) {
        agent.model = spec.backend.runner.model.clone().unwrap_or_default();
    }
    let in_use = ModelsInUse::of(spec);
    for (section, agents) in [("agents", &mut spec.agents), ("standby", &mut spec.standby)] {
        for (id, agent) in agents.iter_mut().filter(|(_, it)| it.coder().is_none()) {
            let is_markdown = top.get(section).get(id.as_str()).get(IN_MARKDOWN).is_written();
            if agent.model == INHERIT || is_markdown && is_claudes_model(&agent.model) {
                in_use.give(agent);
            }
        }
    }
    for (key, agent) in spec.agents.iter_mut().chain(&mut spec.standby).chain(&mut spec.profiles) {
        if agent.role.is_empty() {
            agent.role = key.to_string();
        }
        let models = &spec.backend.runner.models;
        let has_window = |name: &String| models.presets.get(name).is_none_or(Preset::has_window);
        if matches!(agent.summarize_at, SummarizeAt::Percent(_))
            && agent.coder().is_none()
            && !models.candidates(&agent.model).iter().all(has_window)
        {
            agent.summarize_at = SummarizeAt::Overflow;
        }
    }
    if !top.path("limits.require_prices").is_written() {
        spec.limits.require_prices = top.path("limits.usd").is_written() && spec.limits.usd > 0.0;
    }
    if spec.backend.image.is_some() && !top.path("backend.kind").is_written() {
        spec.backend.kind = BackendKind::DockerChat;
    }
    if spec.backend.kind.takes_container_settings() && !top.path("backend.network").is_written() {
        // A team in Suzumio's style expects a network, and has none of the user's files to send.
        let is_private = |agent: &AgentSpec| agent.workspace == Workspace::Private;
        let is_apart = !spec.agents.is_empty() && spec.agents.values().all(is_private);
        spec.backend.network = match spec.backend.docker.network.as_deref() {
            Some("none") => NetworkSetting::OFF,
            None if !is_apart => NetworkSetting::default(),
            _ => NetworkSetting::ON,
        };
    }
    for preset in spec.backend.runner.models.presets.values_mut() {
        if preset.model_list.is_none() {
            preset.context_limit.get_or_insert(Preset::DEFAULT_CONTEXT_LIMIT);
        }
    }
    if let Some(kb) = &mut spec.tools.kb {
        kb.corpus_dir.take_if(|folder| folder.as_os_str().is_empty());
    }
    fill_recipients(spec, top);
    shipped_packs::select(spec, root, env);
    resolve_paths(spec, root, env);
}

fn fill_recipients(spec: &mut Spec, top: Cursor) {
    if !top.path("communication.coordinator_agent").is_written() {
        let usual = ["pm", "main"].into_iter().find(|id| spec.is_on_team(id));
        let usual = usual.and_then(|id| spec.member(id));
        if let Some(id) = usual.or_else(|| spec.members().next()).map(|member| member.id) {
            spec.communication.coordinator_agent = id;
        }
    }
    let coordinator = &spec.communication.coordinator_agent;
    let follow = |id: &mut AgentId, at: Cursor| {
        if !at.is_written() {
            id.clone_from(coordinator);
        }
    };
    let (scheduler, at) = (&mut spec.scheduler, top.get("scheduler"));
    follow(&mut scheduler.all_quiet_nudge.target_agent, at.path("all_quiet_nudge.target_agent"));
    for (monitor, rules) in [
        (&mut scheduler.quiet_agent_monitor, at.path("quiet_agent_monitor.rules")),
        (&mut scheduler.failed_agent_monitor, at.path("failed_agent_monitor.rules")),
    ] {
        for (index, (rule, at)) in rules.zip(&mut monitor.rules).enumerate() {
            follow(&mut rule.recipient, at.get("recipient"));
            if rule.id.is_empty() {
                rule.id = format!("{index}:{}:{}->{}", rule.agent, rule.sender, rule.recipient);
            }
        }
    }
    for (platform, at) in top.get("platforms").zip(&mut spec.platforms) {
        follow(&mut platform.inbound.recipient, at.path("inbound.recipient"));
    }
}

fn resolve_paths(spec: &mut Spec, root: &Path, env: Env) {
    // The path is made absolute because a CLI starts in its task's folder. A symlink is kept, since
    // a program may act on the name that it is called by.
    let programs = spec.adapters.values_mut().filter_map(|adapter| adapter.command.as_mut());
    for program in programs.filter(|program| program.contains('/')) {
        *program = root::resolve(root, program.as_ref(), env).to_string_lossy().into_owned();
    }
    let agents =
        spec.agents.values_mut().chain(spec.standby.values_mut()).chain(spec.profiles.values_mut());
    let agent_mounts = agents.flat_map(|agent| &mut agent.mounts);
    let sources =
        agent_mounts.chain(&mut spec.backend.docker.mounts).map(|mount| &mut mount.source);
    let packs = spec.tools.toolpacks.iter_mut().filter_map(|pack| match pack {
        Toolpack::Local(pack) => Some(&mut pack.path),
        Toolpack::Builtin(_) => None,
    });
    let skills = spec.skills.values_mut().filter_map(|skill| skill.folder.as_mut());
    let paths = sources.chain(packs).chain(skills).chain(&mut spec.project_root);
    // An empty path is left for the checks: it must not come to mean the whole project.
    for path in paths.filter(|path| !path.as_os_str().is_empty()) {
        *path = root::real(&root::resolve(root, path, env));
    }
}
