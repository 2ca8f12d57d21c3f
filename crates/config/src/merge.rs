//! Joins what the config folders hold to the project file's settings. Neither overrides the other.
//!
//! An agent, model or tool is defined in one place. A second definition is a clash unless both
//! resolve to the same, as they do when a rendered project lies beside its config folder.

use serde_json::Value;
use volery_spec::{Permissions, Spec};

use crate::report::{Reporter, quote};
use crate::settings::{Cursor, Setting, SettingValue};

/// A setting with the keys that lead to it.
pub struct SettingsPart {
    pub path: Vec<String>,
    pub setting: Setting,
}

/// Inserts each part into the settings, and returns those whose key is already set.
pub fn add(settings: &mut Option<Setting>, parts: Vec<SettingsPart>) -> Vec<SettingsPart> {
    let mut duplicates = Vec::new();
    'parts: for part in parts {
        let empty = || Setting::new(part.setting.location, SettingValue::Map(Default::default()));
        let Some((name, sections)) = part.path.split_last() else { continue };
        let mut section = settings.get_or_insert_with(empty);
        for key in sections {
            let SettingValue::Map(entries) = &mut section.body else { continue 'parts };
            section = entries.entry(key.clone()).or_insert_with(empty);
        }
        let SettingValue::Map(entries) = &mut section.body else { continue };
        let is_unused = |setting: &Setting| sections.is_empty() && sets_no_permission(setting);
        match entries.get(name) {
            Some(first) if !is_unused(first) && is_unused(&part.setting) => {}
            Some(first) if !is_unused(first) => duplicates.push(part),
            _ => drop(entries.insert(name.clone(), part.setting)),
        }
    }
    duplicates
}

/// Whether the permission lists are all empty. Such a setting gives way to a real policy.
fn sets_no_permission(setting: &Setting) -> bool {
    let lists = setting.to_json(Value::Null).and_then(|json| serde_json::from_value(json).ok());
    lists == Some(Permissions::default())
}

/// Reports each duplicate that would change the project if it replaced its counterpart in `json`.
/// `spec` is what `json` resolves to.
pub fn report_clashes(
    duplicates: &[SettingsPart],
    (json, spec): (&Value, &Spec),
    top: Cursor,
    resolve: impl Fn(Value) -> Option<Spec>,
    report: &mut Reporter,
) {
    // If there is another error, two definitions may differ only in what is broken.
    if report.has_errors() {
        return;
    }
    for SettingsPart { path, setting } in duplicates {
        let mut other = json.clone();
        if let Some(slot) = path.iter().try_fold(&mut other, |json, key| json.get_mut(key)) {
            *slot = setting.to_json(Value::Null).unwrap_or_default();
        }
        if resolve(other).as_ref() == Some(spec) {
            continue;
        }
        let first = path.iter().fold(top, |at, key| at.get(key));
        let second = report.show_path(&report.file(setting.location.file).path);
        let message = match &path[..] {
            [_] => format!("these permissions differ from those in {second}"),
            _ => format!("{} is also defined, differently, in {second}", quote(&path.join("."))),
        };
        report.error(first.key(), message).help("keep it in one of the two files");
    }
}
