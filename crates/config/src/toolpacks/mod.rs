//! Custom toolpacks: their manifests are read into the `Spec`, with digests of their files.

mod files;
mod input;
mod manifest;
mod public;

use std::collections::HashMap;

use volery_spec::{LocalPack, Spec, Toolpack};

pub use self::files::{PackContents, Part, survey};
pub use self::input::{check_input, is_fully_usable};
pub use self::public::public_config;
use crate::names::is_variable_name;
use crate::report::{Reporter, quote};
use crate::settings::Cursor;

/// The ids of packs and the names of tools that have been seen, each with where.
type SeenNames = HashMap<(&'static str, String), String>;

pub(crate) fn add(spec: &mut Spec, top: Cursor, report: &mut Reporter) {
    let mut taken = SeenNames::new();
    for (pack, at) in top.path("tools.toolpacks").zip(&mut spec.tools.toolpacks) {
        let Toolpack::Local(pack) = pack else { continue };
        check_settings(pack, at, report);
        if pack.path.to_str().is_none_or(str::is_empty) {
            report.error(at.get("path"), "a toolpack's `path` must be non-empty UTF-8");
        } else {
            pack.manifest = manifest::read(pack, at, &mut taken, report).map(Box::new);
        }
    }
}

fn check_settings(pack: &LocalPack, at: Cursor, report: &mut Reporter) {
    const A_DAY_MS: u64 = 86_400_000;
    if pack.timeout.is_some_and(|timeout| !(1..=A_DAY_MS).contains(&timeout.0)) {
        report.error(at.get("timeout"), "a toolpack's `timeout` must be from 1ms to 24h");
    }
    for name in pack.env.keys().filter(|name| !is_variable_name(name)) {
        report
            .error(at.get("env").get(name).key(), format!("invalid variable name {}", quote(name)));
    }
}

/// YAML comments that make a change to a pack's files show in a diff of rendered configurations.
pub(crate) fn comments(spec: &Spec) -> String {
    let mut text = String::new();
    for (_, manifest) in spec.custom_packs() {
        text += &format!("# The files of the toolpack {}:\n", manifest.id);
        for (name, digest) in &manifest.digests {
            text += &format!("#   {digest} {}\n", name.escape_debug());
        }
    }
    text
}
