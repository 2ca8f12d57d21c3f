//! Suzumio ships its plan and scheduler packs as folders. An entry for either selects ours.

use std::path::Path;

use volery_spec::{BuiltinPack, LocalPack, Spec, Toolpack};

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
