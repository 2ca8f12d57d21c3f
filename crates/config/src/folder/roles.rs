//! Profiles for tasks: Markdown agents that merge by id, field by field.
//!
//! The layers are the built-in profiles, the user's files, the project's files, and `profiles` in
//! the project file. They merge as settings, so each field keeps the place where it was written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde_json::json;
use volery_spec::{AgentSpec, built_in_profiles};

use super::search_paths::{project_profile_folders, user_profile_folders};
use super::{FolderReader, entries};
use crate::merge::SettingsPart;
use crate::report::{FileId, Reporter, quote};
use crate::settings::{Cursor, Setting, SettingValue};

pub const ID: &str = "id";
pub const MODE: &str = "instructions_mode";
pub const APPEND: &str = "append";
/// A marker for the checks, set on a profile that the project's own files define or change.
pub const IN_PROJECT: &str = "in_project";

type Layer = IndexMap<String, Setting>;

#[derive(Default)]
pub struct Layers {
    user: Layer,
    project: Layer,
}

/// One of the user's own profiles, which every project reads.
pub struct UserFile {
    pub path: PathBuf,
    pub id: String,
    /// The file and its imports.
    pub files: Range<FileId>,
}

impl FolderReader<'_> {
    /// Reads the folders that hold only profiles, but for the user's files that are `left_out`.
    pub fn roles(&mut self, root: &Path, left_out: &[&Path]) -> Vec<UserFile> {
        for folder in project_profile_folders(root, self.env) {
            for (stem, path) in self.files(&folder, &["md"]) {
                if let Some(profile) = self.markdown(&stem, &path) {
                    self.project_profile(&stem, profile);
                }
            }
        }
        let mut read = Vec::new();
        for folder in user_profile_folders(self.env) {
            if let Err(error) = entries(&folder) {
                self.report.notice(&*folder, format!("cannot list your profiles: {error}"));
                continue;
            }
            for (stem, path) in self.files(&folder, &["md"]) {
                if left_out.contains(&&*path) {
                    continue;
                }
                let first = self.report.next_file();
                let id = match self.markdown(&stem, &path) {
                    Some(profile) => insert(&mut self.layers.user, &stem, profile, self.report),
                    None => stem,
                };
                read.push(UserFile { path, id, files: first..self.report.next_file() });
            }
        }
        read
    }

    pub(super) fn project_profile(&mut self, stem: &str, profile: Setting) {
        insert(&mut self.layers.project, stem, profile, self.report);
    }
}

/// Returns the profile's id.
fn insert(layer: &mut Layer, stem: &str, mut profile: Setting, report: &mut Reporter) -> String {
    let written = profile.take(ID);
    let id = Cursor::top(written.as_ref()).text().unwrap_or(stem).to_owned();
    profile.key = written.map(|id| id.location).or(profile.key);
    match layer.entry(id.clone()) {
        Entry::Vacant(slot) => drop(slot.insert(profile)),
        Entry::Occupied(first) => {
            let first = report.show_path(&report.file(first.get().location.file).path);
            report
                .error(
                    Cursor::top(Some(&profile)).key(),
                    format!("two profiles have the id {}", quote(&id)),
                )
                .help(format!("the other is {first}"));
        }
    }
    id
}

impl Layers {
    /// The merged profiles. Those of the project file are taken out of `settings`.
    pub fn merge(self, settings: Option<&mut Setting>) -> Vec<SettingsPart> {
        let written = settings.and_then(|top| top.entries()?.get_mut("profiles")?.entries());
        let written = written.map(std::mem::take).unwrap_or_default();
        let mut merged = Layer::new();
        let own = self.project.into_iter().chain(written).map(|(id, mut profile)| {
            profile.put(IN_PROJECT, Setting::new(profile.location, SettingValue::Mark));
            (id, profile)
        });
        for (id, mut profile) in self.user.into_iter().chain(own) {
            let lower = merged.swap_remove(&id).unwrap_or_else(|| built_in(&id, &profile));
            inherit(&mut profile, lower);
            merged.insert(id, profile);
        }
        merged.sort_keys();
        let part = |(id, setting)| SettingsPart { path: vec!["profiles".into(), id], setting };
        merged.into_iter().map(part).collect()
    }
}

/// Returns the built-in layer. Its settings get the location of `above`, since they have none of
/// their own.
fn built_in(id: &str, above: &Setting) -> Setting {
    let mut lowest = Setting::new(above.location, SettingValue::Map(IndexMap::new()));
    if let Some(profile) = built_in_profiles().get(id) {
        lowest.put_default("description", json!(profile.description));
        lowest.put_default("agent_kind", json!(profile.agent_kind));
        lowest.put_default("model", json!(profile.model));
        lowest.put_default("prompt", json!(profile.prompt));
    }
    put_markdown_defaults(&mut lowest);
    lowest
}

fn inherit(profile: &mut Setting, mut lower: Setting) {
    let appends = Cursor::top(profile.take(MODE).as_ref()).text() == Some(APPEND);
    let (own, below) = (Cursor::top(Some(profile)), Cursor::top(Some(&lower)));
    let kind = own.get("agent_kind").text();
    let changes_kind = kind.is_some() && kind != below.get("agent_kind").text();
    let both = below.get("prompt").text().zip(own.get("prompt").text()).filter(|_| appends);
    let joined = both.map(|(first, second)| format!("{first}\n\n---\n\n{second}"));
    profile.incomplete |= below.is_doubtful();
    if let Some(joined) = joined {
        profile.put("prompt", Setting::new(profile.location, SettingValue::Leaf(joined.into())));
    }
    // One CLI's model means nothing to another.
    if changes_kind {
        lower.take("model");
    }
    if let Some((own, inherited)) = profile.entries().zip(lower.entries()) {
        for (key, setting) in inherited.drain(..) {
            own.entry(key).or_insert(setting);
        }
    }
}

pub(super) fn put_markdown_defaults(agent: &mut Setting) {
    let defaults = AgentSpec::profile("");
    agent.put_default("workspace", json!(defaults.workspace));
    agent.put_default("toolpacks", json!(defaults.toolpacks));
    agent.put_default("tools", json!(defaults.tools));
}
