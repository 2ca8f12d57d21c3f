//! Reads a config folder into parts of the project's settings. Any file that is not read gets a
//! notice.
//!
//! Each file is checked against its own shape and then converted to the keys of `Spec`, with every
//! value keeping its location. So the checks need not know which kind of file a setting came from.

mod agents;
pub mod policy;
pub mod profiles;
pub mod roles;
pub mod search_paths;
pub mod server;
mod services;
pub mod skills;

use std::path::{Path, PathBuf};

pub use agents::{IN_MARKDOWN, stand_by};
pub use search_paths::{config_folder, config_folders, find_root, watched};

use crate::Env;
use crate::assemble::assemble;
use crate::conform::conform;
use crate::merge::SettingsPart;
use crate::report::{Reporter, quote};
use crate::settings::{Setting, SettingValue};
use crate::shape::Shape;
use crate::syntax::{Importer, Map, Node};

/// The folders within a config folder.
pub const SECTIONS: [&str; 7] = ["agents", "llm", "policy", "tools", "mcps", "server", "skills"];

/// Whether the entry is state that a program wrote, and not configuration.
fn is_state(name: &str) -> bool {
    matches!(name, "state" | "tasks") || name.starts_with("state.db")
}

pub struct FolderReader<'a> {
    env: Env<'a>,
    report: &'a mut Reporter,
    pub parts: Vec<SettingsPart>,
    pub caps: Vec<policy::PolicyCap>,
    pub layers: roles::Layers,
}

impl<'a> FolderReader<'a> {
    pub fn new(env: Env<'a>, report: &'a mut Reporter) -> Self {
        Self { env, report, parts: Vec::new(), caps: Vec::new(), layers: roles::Layers::default() }
    }

    /// Reads the folder, except for the skills and cuekit's profiles, which are looked up by rules
    /// of their own.
    pub fn read(&mut self, folder: &Path) {
        if !folder.is_dir() && !self.report.draft().is_some_and(|draft| draft.fills(folder)) {
            let message = format!("`{}` does not name a folder", search_paths::CONFIG_VARIABLE);
            self.report.error(folder, message);
            return;
        }
        self.server(folder);
        self.policy(&folder.join("policy"));
        self.profiles(&folder.join("llm"));
        self.tools(&folder.join("tools"));
        self.mcp_servers(&folder.join("mcps"));
        self.agents(folder);
        for (name, path) in self.unread(folder) {
            let is_data =
                || server::data_dir(folder, self.env).is_some_and(|to| to.starts_with(&path));
            if !SECTIONS.contains(&name.as_str()) && !is_state(&name) && !is_data() {
                let message = format!("{} in the config folder is not read", quote(&name));
                self.report.notice(&*path, message).suggest(&name, SECTIONS);
            }
        }
    }

    fn add(&mut self, path: &[&str], setting: Setting) {
        self.parts
            .push(SettingsPart { path: path.iter().map(|key| key.to_string()).collect(), setting });
    }

    /// Reads a YAML file and checks it against `shape`. An empty file has every default.
    fn yaml(&mut self, file: &Path, shape: &Shape, name: &str) -> Option<Setting> {
        let node = Importer::new(self.report, self.env).top_level(file)?;
        Some(self.conformed(node, shape, name))
    }

    fn conformed(&mut self, node: Node, shape: &Shape, name: &str) -> Setting {
        let location = node.location;
        let node = if node.is_null() { Node::map(location, Map::default()) } else { node };
        let node = assemble(&node, shape, &mut Importer::new(self.report, self.env));
        let setting = conform(&node, shape, name, self.env, self.report);
        let mut setting = setting.unwrap_or_else(|| Setting::new(location, SettingValue::Broken));
        setting.drop_empty_text();
        setting
    }

    /// The files with one of these extensions, by their stems. Anything else gets a notice.
    fn files(&mut self, folder: &Path, extensions: &[&str]) -> Vec<(String, PathBuf)> {
        let mut files = Vec::new();
        for (name, path) in self.unread(folder) {
            let is_known = |end: &str| extensions.iter().any(|it| it.eq_ignore_ascii_case(end));
            match name.rsplit_once('.').filter(|(_, end)| is_known(end)) {
                Some((stem, _)) => files.push((stem.into(), path)),
                None => self
                    .report
                    .notice(&*path, format!("{} is not read", quote(&name)))
                    .help(format!("only `*.{}` files are read here", extensions.join("` and `*."))),
            }
        }
        files
    }

    /// The files that have one of these names. Any other is an error, unless it is imported.
    fn named_files(&mut self, folder: &Path, kind: &str, names: &[&str]) -> Vec<(String, PathBuf)> {
        let mut files = self.listed(folder);
        for (name, path) in files.extract_if(.., |(name, _)| !names.contains(&name.as_str())) {
            if !self.is_read(&path) {
                let message = format!("unknown {kind} file {}", quote(&name));
                self.report.error(&*path, message).suggest(&name, names);
            }
        }
        files
    }

    fn unread(&mut self, folder: &Path) -> Vec<(String, PathBuf)> {
        let mut entries = self.listed(folder);
        entries.retain(|(_, path)| !self.is_read(path));
        entries
    }

    /// Whether it is or holds a file that has been read, as an import may have been.
    fn is_read(&self, path: &Path) -> bool {
        self.report.paths().any(|read| read.starts_with(path))
    }

    fn listed(&mut self, folder: &Path) -> Vec<(String, PathBuf)> {
        let mut listed = entries(folder).unwrap_or_else(|error| {
            self.report.error(folder, format!("cannot list this folder: {error}"));
            Vec::new()
        });
        self.report.draft().inspect(|draft| draft.amend(folder, &mut listed));
        listed
    }
}

/// Lists a folder by name, without hidden files and editors' backups. A missing folder is empty.
fn entries(folder: &Path) -> std::io::Result<Vec<(String, PathBuf)>> {
    // A dangling link counts as present, so that the failure to read it is reported.
    if folder.symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let mut entries = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with(['.', '#']) && !name.ends_with('~') {
            entries.push((name, entry.path()));
        }
    }
    entries.sort();
    Ok(entries)
}
