//! Starting a CLI without the settings that its folder or repository holds.

use std::path::Path;

use serde_json::json;

use crate::Launch;
use crate::engine::CliKind;

impl Launch {
    /// Has the CLI load only the user's own settings. Returns false if it has no way to.
    pub fn ignore_project_settings(&mut self) -> bool {
        let args = match CliKind::of(&self.kind, &self.adapter) {
            Ok(CliKind::Claude) => vec!["--setting-sources=user".into()],
            Ok(CliKind::Codex) => {
                let real = self.cwd.canonicalize().unwrap_or_default();
                // Codex reads the settings of each folder above its own that it trusts.
                let mut folders: Vec<&Path> =
                    self.cwd.ancestors().chain(real.ancestors()).collect();
                folders.sort();
                folders.dedup();
                let entry = |folder: &Path| {
                    format!("{}={{trust_level=\"untrusted\"}}", json!(folder.to_string_lossy()))
                };
                let entries: Vec<_> = folders.into_iter().map(entry).collect();
                vec!["-c".into(), format!("projects={{{}}}", entries.join(","))]
            }
            _ => return false,
        };
        self.adapter.args.extend(args);
        true
    }
}
