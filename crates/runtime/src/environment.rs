//! The environment of what the host runs outside the sandbox: hooks, setup commands, and coding CLIs
//! that have none. A confined CLI gets only its own variables from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use volery_project::resolver::Resolver;
use volery_spec::{Spec, Vendor};
use volery_worktrees::CreateOptions;

/// More ways to sign in, which only the vendors' own CLIs read.
const CLI_KEYS: [(&str, &str); 3] = [
    ("anthropic", "ANTHROPIC_AUTH_TOKEN"),
    ("anthropic", "CLAUDE_CODE_OAUTH_TOKEN"),
    ("openai", "CODEX_API_KEY"),
];

/// Left by a coding CLI or a task that this host was started from.
const INHERITED: [&str; 7] = [
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CUEKIT_TASK_ID",
    "VOLERY_TASK_ID",
    volery_project::identity::TOKEN_VARIABLE,
    "OLDPWD",
    "PWD",
];

/// The host's environment without its keys, except those of the vendor `own`. Volery's folder is
/// added to `PATH`.
pub(crate) fn without_keys(spec: &Spec, own: Option<&Vendor>) -> BTreeMap<String, String> {
    let mut resolver = Resolver::default();
    resolver.note_app_secrets(spec);
    for provider in spec.backend.runner.models.providers.values() {
        let _ = (resolver.key(provider), resolver.expand(&provider.headers));
    }
    for preset in spec.backend.runner.models.presets.values() {
        let _ = resolver.expand(&preset.headers);
    }
    let of_vendors =
        Vendor::ALL.iter().flat_map(|it| it.key_variables.iter().map(|key| (it.name, *key)));
    let known: Vec<(&str, &str)> = of_vendors.chain(CLI_KEYS).collect();
    let may_pass =
        |(name, value): &(String, String)| match known.iter().find(|(_, key)| key == name) {
            Some((vendor, _)) => own.is_some_and(|own| own.name == *vendor),
            None => {
                !INHERITED.contains(&name.as_str())
                    && !volery_telemetry::is_credential(name)
                    && !resolver.secrets.iter().any(|key| key.value == value.trim())
            }
        };
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut env: BTreeMap<String, String> = texts.filter(may_pass).collect();
    if let Some(folder) = volery_sandbox::installed_executable()
        .ok()
        .as_deref()
        .and_then(|file| file.parent()?.to_str())
    {
        env.entry("PATH".into()).and_modify(|path| *path = format!("{path}:{folder}"));
    }
    env
}

/// How to make a worktree, with the setup commands and their environment.
/// `project` is the folder that `workspace: project` means.
pub(crate) fn worktree_plan(
    spec: &Spec,
    project: &Path,
    (path, branch): (PathBuf, String),
    from: Vec<String>,
) -> CreateOptions {
    let mut env: BTreeMap<_, _> = without_keys(spec, None);
    env.insert("VOLERY_ROOT".into(), project.to_string_lossy().into());
    CreateOptions {
        path,
        branch,
        from,
        keeps_conflicts: false,
        setup: spec.worktree.setup.clone(),
        env,
        confined_setup: None,
    }
}
