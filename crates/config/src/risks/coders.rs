//! The files of a repository from which coding CLIs take hooks, servers and permissions.

use std::path::Path;

use volery_spec::AgentKind;

use super::scripts::{content_digest, cover};
use super::{Risk, RiskKind, is_home};
use crate::Env;
use crate::read::read_text;
use crate::root::{git_root, real};
use crate::syntax::Frontmatter;

/// The settings files, each with the CLIs that read it. A CLI that Volery does not know might read
/// any of them.
const SETTINGS: [(&str, &[&str]); 10] = [
    (".agent", &["antigravity"]),
    (".agents", &["antigravity", "gemini"]),
    (".claude", &["claude-code"]),
    (".codex", &["codex"]),
    (".gemini", &["antigravity", "gemini"]),
    (".mcp.json", &["claude-code"]),
    (".opencode", &["opencode"]),
    (".pi", &["pi"]),
    ("opencode.json", &["opencode"]),
    ("opencode.jsonc", &["opencode"]),
];

/// These CLIs also read these files, which are common in projects that do not use them.
const LOADERS: ([&str; 3], [&str; 2]) =
    (["gemini", "opencode", "antigravity"], [".env", "bunfig.toml"]);

/// What the CLIs themselves keep in those folders.
const SKIPPED: [&str; 7] =
    [".git", ".gitignore", "bun.lock", "node_modules", "sessions", "tmp", "worktrees"];
/// In a Markdown file's frontmatter, these make it more than a prompt.
const POWERS: [&str; 4] = ["hooks", "allowed-tools", "permission", "mcp"];
const MAX_ENTRIES: usize = 5000;
const MAX_SHOWN_BYTES: usize = 2000;

/// The CLIs whose settings are looked for.
#[derive(Debug, Clone, Default)]
pub struct Readers {
    pub kinds: Vec<AgentKind>,
    /// Also looks for the settings of the other CLIs, except for files that any project may have.
    pub and_others: bool,
}

impl Readers {
    pub fn of(kind: &AgentKind) -> Self {
        Self { kinds: vec![kind.clone()], and_others: false }
    }

    /// Whether a path within a workspace is, or lies in, a setting of any CLI.
    pub fn is_setting(path: &Path) -> bool {
        path.iter().any(|part| SETTINGS.iter().any(|(name, _)| part.eq_ignore_ascii_case(name)))
    }

    /// Whether one of them loads this file although it is no setting.
    pub fn load(&self, path: &Path) -> bool {
        self.include(&LOADERS.0) && LOADERS.1.iter().any(|name| path.ends_with(name))
    }

    fn include(&self, kinds: &[&str]) -> bool {
        self.kinds.iter().any(|kind| kinds.contains(&kind.as_str()))
    }

    fn names(&self) -> Vec<&'static str> {
        let is_unknown = |kind: &AgentKind| !AgentKind::KNOWN.contains(&kind.as_str());
        let reads_all = self.and_others || self.kinds.iter().any(is_unknown);
        let settings = SETTINGS.iter().filter(|(_, kinds)| reads_all || self.include(kinds));
        let loaded = LOADERS.1.into_iter().filter(|_| self.include(&LOADERS.0));
        settings.map(|(name, _)| *name).chain(loaded).collect()
    }
}

/// Finds the risks for a CLI that starts in `folder`. Files are named from the top of the
/// repository, so trust in the checkout's files carries over to a worktree.
pub fn of_coding_clis(folder: &Path, readers: &Readers, env: Env) -> Vec<Risk> {
    let names = readers.names();
    if names.is_empty() {
        return Vec::new();
    }
    let folder = real(folder);
    let top = git_root(&folder).unwrap_or(&folder);
    let folders = folder.ancestors().take_while(|it| it.starts_with(top) && !is_home(it, env));
    let mut open: Vec<_> = folders.flat_map(|it| names.iter().map(|name| it.join(name))).collect();
    let mut risks = Vec::new();
    for _ in 0..MAX_ENTRIES {
        let Some(path) = open.pop() else { break };
        let name = path.strip_prefix(top).unwrap_or(&path);
        if path.is_file() {
            risks.extend(of_file(&path, name, top));
        } else if Readers::is_setting(name) {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let entries = entries.filter(|it| !SKIPPED.iter().any(|name| it.file_name() == *name));
            let mut entries: Vec<_> = entries.map(|entry| entry.path()).collect();
            entries.sort();
            open.extend(entries);
        }
    }
    if !open.is_empty() {
        let value = format!("more than {MAX_ENTRIES} files, so the rest are never checked");
        risks.push(Risk::new("settings of coding CLIs", value, RiskKind::ConfiguresCodingCli));
    }
    risks.sort_by(|a, b| a.setting.cmp(&b.setting));
    risks
}

fn of_file(file: &Path, name: &Path, top: &Path) -> Option<Risk> {
    let text = read_text(file).unwrap_or_default();
    let is_prompt = match file.extension().is_some_and(|end| end == "md") {
        true => !text.is_empty() && !has_powers(&text),
        // A skill's files run only as commands, which ask.
        false => name.iter().any(|part| part == "skills"),
    };
    if is_prompt {
        return None;
    }
    let setting = name.to_string_lossy();
    // Only JSON can be shown with its secrets hidden, and a link may lead to any file.
    let json = serde_json::from_str::<serde_json::Value>(&text).ok();
    let json = json.filter(|it| real(file) == file && it.to_string().len() <= MAX_SHOWN_BYTES);
    let value = json.unwrap_or_else(|| "(read the file)".into());
    let risk = Risk::new(setting, value, RiskKind::ConfiguresCodingCli);
    let commands = text.replace("$CLAUDE_PROJECT_DIR", ".").replace("\\\"", "");
    Some(cover(risk.covering(&content_digest(file).unwrap_or_default()), [&commands], top))
}

fn has_powers(markdown: &str) -> bool {
    match Frontmatter::of(markdown) {
        Frontmatter::Closed { yaml, .. } => POWERS.iter().any(|key| yaml.contains(key)),
        Frontmatter::Absent | Frontmatter::Open => false,
    }
}
