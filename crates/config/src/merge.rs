//! Joins what the config folders hold to the project file's settings. Neither overrides the other.
//!
//! An agent, model or tool is defined in one place. A second definition is a clash unless both
//! resolve to the same, as they do when a rendered project lies beside its config folder.

use serde_json::Value;
use volery_spec::{Permissions, Spec};

use crate::report::{Report, quote};
use crate::settings::{At, Body, Setting};

/// A setting with the keys that lead to it.
pub struct Part {
    pub path: Vec<String>,
    pub setting: Setting,
}

/// Puts each part in its place, and returns those whose place is taken.
pub fn add(settings: &mut Option<Setting>, parts: Vec<Part>) -> Vec<Part> {
    let mut rivals = Vec::new();
    'parts: for part in parts {
        let empty = || Setting::new(part.setting.place, Body::Map(Default::default()));
        let Some((name, sections)) = part.path.split_last() else { continue };
        let mut section = settings.get_or_insert_with(empty);
        for key in sections {
            let Body::Map(entries) = &mut section.body else { continue 'parts };
            section = entries.entry(key.clone()).or_insert_with(empty);
        }
        let Body::Map(entries) = &mut section.body else { continue };
        let is_idle = |setting: &Setting| sections.is_empty() && sets_no_permission(setting);
        match entries.get(name) {
            Some(first) if !is_idle(first) && is_idle(&part.setting) => {}
            Some(first) if !is_idle(first) => rivals.push(part),
            _ => drop(entries.insert(name.clone(), part.setting)),
        }
    }
    rivals
}

/// Empty lists are no policy, and give way to one.
fn sets_no_permission(setting: &Setting) -> bool {
    let lists = setting.to_json(Value::Null).and_then(|json| serde_json::from_value(json).ok());
    lists == Some(Permissions::default())
}

/// Reports each rival that would make another project of `json`, which resolves to `spec`.
pub fn report_clashes(
    rivals: &[Part],
    (json, spec): (&Value, &Spec),
    top: At,
    resolve: impl Fn(Value) -> Option<Spec>,
    report: &mut Report,
) {
    // Beside another error, two definitions may differ only by what is broken.
    if report.has_errors() {
        return;
    }
    for Part { path, setting } in rivals {
        let mut other = json.clone();
        if let Some(slot) = path.iter().try_fold(&mut other, |json, key| json.get_mut(key)) {
            *slot = setting.to_json(Value::Null).unwrap_or_default();
        }
        if resolve(other).as_ref() == Some(spec) {
            continue;
        }
        let first = path.iter().fold(top, |at, key| at.get(key));
        let second = report.show_path(&report.file(setting.place.file).path);
        let message = match &path[..] {
            [_] => format!("these permissions differ from those in {second}"),
            _ => format!("{} is also defined, differently, in {second}", quote(&path.join("."))),
        };
        report.error(first.key(), message).help("keep it in one of the two files");
    }
}
