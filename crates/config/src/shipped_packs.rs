//! Suzumio ships its plan and scheduler packs as folders. An entry for either selects the built-in
//! pack instead.

use std::path::Path;

use volery_spec::{AgentSpec, BuiltinPack, LocalPack, Spec, Tool, ToolPattern, Toolpack};

use crate::{Env, root};

const MANIFESTS: [&str; 2] = ["volery.toolpack.json", "suzumio.toolpack.json"];

pub fn select(spec: &mut Spec, root: &Path, env: Env) {
    for pack in &mut spec.tools.toolpacks {
        let Toolpack::Local(local) = pack else { continue };
        *pack = Toolpack::Builtin(match id(local, root, env).as_deref() {
            Some("plan") => BuiltinPack::Plan,
            Some("scheduler") => BuiltinPack::Scheduler,
            _ => continue,
        });
    }
    spec.agents.values_mut().chain(spec.standby.values_mut()).for_each(register_named);
}

/// An agent with the Markdown default needs no entry for a tool that it asks for by name.
fn register_named(agent: &mut AgentSpec) {
    if agent.toolpacks != AgentSpec::profile("").toolpacks {
        return;
    }
    for tool in Tool::ALL.into_iter().filter(|tool| tool.is_for_agenda()) {
        let names = |it: &ToolPattern| it.as_str() != "*" && it.matches(&tool.into());
        let pack = tool.pack().filter(|pack| !agent.toolpacks.contains(pack));
        agent.toolpacks.extend(pack.filter(|_| agent.tools.iter().any(names)));
    }
}

/// The written id, or else the folder's name if no manifest there gives another.
fn id(pack: &LocalPack, root: &Path, env: Env) -> Option<String> {
    pack.id.clone().or_else(|| {
        let name = pack.path.file_name()?.to_str()?;
        let folder = root::resolve(root, &pack.path, env);
        let mut ids = MANIFESTS.iter().filter_map(|file| manifest_id(&folder.join(file)));
        (["plan", "scheduler"].contains(&name) && ids.all(|id| id == name)).then(|| name.into())
    })
}

fn manifest_id(path: &Path) -> Option<String> {
    let text = path.is_file().then(|| std::fs::read_to_string(path).ok())??;
    let manifest = serde_json::from_str::<serde_json::Value>(text.trim_start_matches('\u{feff}'));
    // A broken manifest is somebody's own pack, whose checks say what is wrong with it.
    manifest.map_or(Some(String::new()), |manifest| manifest["id"].as_str().map(String::from))
}
