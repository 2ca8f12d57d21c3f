//! The risks of loading itself, such as imported files and variables, and which risks come from the
//! user's own files.

use std::path::{Path, PathBuf};

use volery_secrets::{SecretValue, holds_credential, is_secret_file, is_secret_under};
use volery_spec::Spec;

use super::{Risk, RiskKind, is_home, of_server, of_spec};
use crate::Env;
use crate::folder::roles::{IN_PROJECT, UserFile};
use crate::folder::search_paths;
use crate::placeholders::placeholders;
use crate::report::Reporter;
use crate::root::{git_root, real};
use crate::settings::Cursor;

pub(crate) struct LoadContext<'a> {
    pub root: &'a Path,
    pub top: Cursor<'a>,
    pub redacted: &'a [SecretValue],
    pub user_files: &'a [UserFile],
    /// Their folders have been found to lie in the repository, or to be the user's own.
    pub discovered_skills: &'a [String],
    pub report: &'a Reporter,
    pub env: Env<'a>,
}

impl LoadContext<'_> {
    pub fn risks(&self, spec: &Spec) -> Vec<Risk> {
        let Self { root, top, report, env, .. } = *self;
        let repository = git_root(root).filter(|it| !is_home(it, env)).unwrap_or(root);
        // Volery looks in these by itself. A link in one of them may still lead elsewhere.
        let mut usual = search_paths::skill_folders(root, env, None);
        usual.extend(search_paths::project_profile_folders(root, env));
        // A folder above the repository may belong to another repository, or to another user.
        let is_in_home =
            |folder: &&PathBuf| folder.ancestors().nth(2).is_some_and(|it| is_home(it, env));
        let mut own: Vec<_> = usual.iter().filter(is_in_home).cloned().collect();
        let named = [search_paths::CONFIG_VARIABLE, search_paths::SKILLS_VARIABLE];
        let named = named.into_iter().filter_map(|name| search_paths::path_in(name, root, env));
        own.extend(named.filter(|folder| !folder.starts_with(repository)));
        own.extend(search_paths::user_profile_folders(env));
        let is_own = |path: &Path| own.iter().any(|folder| path.starts_with(folder));

        let files = report.files().filter(|(id, file)| {
            !is_own(&file.path) && !self.user_files.iter().any(|it| it.files.contains(id))
        });
        let files: Vec<_> = files.map(|(_, file)| file).collect();
        let is_all_own = is_home(root, env)
            || files.is_empty()
            || !files.iter().any(|file| file.path.starts_with(repository))
                && !search_paths::config_folders(root, env)
                    .iter()
                    .any(|it| it.starts_with(repository));

        let mut risks = of_spec(spec, root);
        for risk in &mut risks {
            let skill =
                spec.skills.iter().find(|it| risk.setting == format!("skills.{}.folder", it.0));
            let profile = spec.profiles.keys().find(|id| {
                risk.setting.rsplit_once('.').is_some_and(|it| it.0 == format!("profiles.{id}"))
            });
            risk.is_users_own = match (skill, profile) {
                (Some((name, _)), _) if top.get("skills").get(name).is_written() => false,
                (Some((name, _)), _) if self.discovered_skills.contains(name) => true,
                (Some((_, skill)), _) => report.files().any(|(_, file)| {
                    let found = file.path.parent().unwrap_or(&file.path);
                    let is_usual = usual.iter().any(|folder| found.starts_with(folder));
                    let found = if is_own(found) {
                        Some(real(found))
                    } else {
                        is_usual.then(|| found.into())
                    };
                    found.is_some() && skill.folder == found
                }),
                (_, Some(id)) => !top.get("profiles").get(id.as_str()).get(IN_PROJECT).is_written(),
                // Loading has listed these files itself, and they are judged below.
                _ if risk.setting == "file" => !top.get("secret_sources").is_written(),
                _ => risk.setting == "project_root" && !top.get("project_root").is_written(),
            };
        }
        let key_files = crate::secrets::files(spec);
        let mut stored = None;
        for file in files {
            let path = real(&file.path);
            let is_within = path.starts_with(root) || usual.iter().any(|it| path.starts_with(it));
            // A key file is judged with the setting that sends it.
            if !is_within || is_private(&path, root) && !key_files.contains(&path) {
                risks.push(Risk::new("file", &path, RiskKind::ReadsFiles));
            }
            for name in placeholders(&file.text).map(|it| it.name) {
                let Some(value) = env(name).filter(|value| is_secret(name, value)) else {
                    continue;
                };
                let stored =
                    stored.get_or_insert_with(|| crate::spec_json::to_json(spec).to_string());
                let is_redacted = self
                    .redacted
                    .iter()
                    .any(|it| it.value.contains(&value) || value.contains(&it.value));
                if is_redacted
                    || stored.contains(serde_json::Value::from(value).to_string().trim_matches('"'))
                {
                    risks.push(Risk::new("variable", name, RiskKind::PassesSecret));
                }
            }
        }
        risks.extend(of_server(root, env));
        risks.iter_mut().for_each(|risk| risk.is_users_own |= is_all_own);
        risks
    }
}

/// Whether a file within the root is the user's own, and not part of the repository.
fn is_private(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|within| within.iter().any(|part| part == ".git"))
        || is_secret_file(path)
}

fn is_secret(name: &str, value: &str) -> bool {
    let has_password = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    !value.is_empty() && (is_secret_under(name, value) || holds_credential(value) || has_password)
}
