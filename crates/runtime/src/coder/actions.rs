//! Puts a coding CLI's request in the terms of the project's rules.

use std::path::{Component, Path, PathBuf};

use volery_coders::CliAction;
use volery_config::risks::Readers;
use volery_proxy::{Destination, Unlisted};
use volery_spec::{
    CallFacts, Escape, Exposure, Ruling, Spec, Targets, Tool, ToolName, Topic, Workspace,
};
use volery_tools::ToolContext;

use super::launch::is_confined;

/// `name` is the CLI's own name for the tool. `spec` is the one that will judge the request, which may
/// be newer than the turn.
pub(super) fn facts(
    name: &str,
    action: &CliAction,
    workspace: Workspace,
    context: &ToolContext,
    spec: &Spec,
) -> CallFacts {
    let mut facts = facts_without_command(name, action, workspace, context);
    if let CliAction::Run { command: Some(command), cwd } = action
        && needs_command(&facts, spec)
    {
        facts.touches = context.command_targets(command, cwd.as_deref());
    }
    facts
}

/// Reading a command line takes a process, so it is done only for a rule or a grant.
pub(crate) fn needs_command(facts: &CallFacts, spec: &Spec) -> bool {
    [Topic::Command, Topic::Path].into_iter().any(|topic| spec.permissions.has_rule_about(topic))
        || matches!(spec.judge(facts), Ruling::Ask { .. })
}

fn facts_without_command(
    name: &str,
    action: &CliAction,
    workspace: Workspace,
    context: &ToolContext,
) -> CallFacts {
    let other = |name: &str| ToolName::of_coder(volery_spec::text::head(name, 160));
    let (tool, touches): (ToolName, _) = match action {
        CliAction::Run { .. } => (Tool::Shell.into(), Targets::Unknown),
        CliAction::Edit { paths } => {
            let is_new = name.eq_ignore_ascii_case("write")
                || paths.iter().any(|path| !context.workspace.join(path).exists());
            (
                if is_new { Tool::FileWrite } else { Tool::FilePatch }.into(),
                context.path_targets(paths),
            )
        }
        CliAction::Read { paths } => (Tool::FileRead.into(), context.path_targets(paths)),
        CliAction::Fetch { url } => (
            Tool::WebFetch.into(),
            url.as_deref().map(ToolContext::url_targets).unwrap_or_default(),
        ),
        CliAction::Remote { server, tool } => {
            (other(&format!("{server}.{tool}")), Targets::Unknown)
        }
        CliAction::Other => (other(name), Targets::Unknown),
    };
    let are_own = |paths: &[PathBuf]| {
        !paths.is_empty() && paths.iter().all(|path| is_own_file(path, &context.workspace))
    };
    // A CLI reads a secret file unmasked, unlike Volery's own file tools.
    let is_secret = |path: &PathBuf| {
        let named = context.workspace.join(path);
        let mut names = real(&named).into_iter().chain([named]);
        workspace != Workspace::Private && names.any(|it| volery_secrets::is_secret_file(&it))
    };
    if is_confined(context) && name != super::settings::CALL {
        let exposure = match action {
            CliAction::Read { paths } => {
                paths.iter().any(is_secret).then_some(Exposure::SecretFile)
            }
            _ => fetched(action).filter(|it| is_new_site(it, context)).map(|_| Exposure::NewSite),
        };
        let is_hosted = matches!(action, CliAction::Remote { server, .. } if is_hosted(server));
        let escape = is_hosted.then_some(Escape::Network);
        return CallFacts { tool, workspace, escape, touches, exposure };
    }
    // These reach no further than our own file tools would, so they are judged like those.
    let is_free = match action {
        CliAction::Read { paths } => are_own(paths) && !paths.iter().any(is_secret),
        CliAction::Edit { paths } => {
            workspace != Workspace::Project && are_own(paths) && !steers_git(paths, context)
        }
        _ => false,
    };
    CallFacts {
        tool,
        workspace,
        escape: (!is_free).then_some(Escape::Unsandboxed),
        touches,
        exposure: None,
    }
}

/// The server that the CLI itself would fetch from.
pub(super) fn fetched(action: &CliAction) -> Option<Destination> {
    let CliAction::Fetch { url: Some(url) } = action else { return None };
    let mut url: url::Url = url.parse().ok()?;
    // CLIs fetch with TLS whatever the address says.
    let _ = url.set_scheme("https");
    Destination::of(&url)
}

fn is_new_site(server: &Destination, context: &ToolContext) -> bool {
    let rules = &context.network_rules;
    rules.unlisted != Unlisted::Open && rules.listing(server).is_none()
}

/// Whether an MCP server runs at the CLI's vendor, where it acts in the user's other accounts.
fn is_hosted(server: &str) -> bool {
    server == "codex_apps" || server.starts_with("claude_ai") || server.starts_with("claude.ai")
}

fn steers_git(paths: &[PathBuf], context: &ToolContext) -> bool {
    let Ok(layout) = volery_sandbox::Layout::of(&context.basic_view()) else { return true };
    paths
        .iter()
        .any(|path| real(&context.workspace.join(path)).is_none_or(|it| layout.steers_git(&it)))
}

fn is_own_file(path: &Path, workspace: &Path) -> bool {
    let is_plain = |rest: &Path| {
        let is_name =
            |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        rest.components().all(is_name) && !Readers::is_setting(rest)
    };
    let within = real(&workspace.join(path)).zip(workspace.canonicalize().ok());
    within.is_some_and(|(real, top)| real.strip_prefix(top).is_ok_and(is_plain))
}

/// Where a write to the path would land. `None` for a link that leads nowhere yet.
fn real(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|start| start.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_files_within_the_workspace_are_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().join("tree");
        std::fs::create_dir(&workspace).unwrap();
        for (link, target) in [("out", ".."), ("dangling", "../new"), ("rules", ".claude")] {
            std::os::unix::fs::symlink(target, workspace.join(link)).unwrap();
        }
        std::fs::create_dir(workspace.join(".claude")).unwrap();
        for own in ["a.txt", "new/folder/a.txt", "out/tree/a.txt"] {
            assert!(is_own_file(Path::new(own), &workspace), "{own}");
        }
        for other in [
            "../a",
            "new/../../a",
            "/etc/a",
            "out/a",
            "dangling",
            ".git",
            "rules/settings.json",
            "x/.codex/config.toml",
        ] {
            assert!(!is_own_file(Path::new(other), &workspace), "{other}");
        }
    }
}
