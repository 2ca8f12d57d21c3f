//! The paths that a coding CLI is kept from, or must ask for.

use std::collections::BTreeSet;
use std::sync::Arc;

use volery_coders::PathRules;
use volery_sandbox::{Denied, Masks};
use volery_spec::{NotReady, PathGlob, Tool};
use volery_tools::ToolContext;

use super::launch::is_confined;

/// Looks at the files as they are now.
pub(super) async fn rules(context: Arc<ToolContext>) -> Result<PathRules, NotReady> {
    let found = tokio::task::spawn_blocking(move || look(&context)).await;
    found.map_err(NotReady::new)?.map_err(|why| format!("it was not started: {why}").into())
}

fn look(context: &ToolContext) -> std::io::Result<PathRules> {
    let permissions = &context.spec.permissions;
    let mut denied = Denied::of(permissions, &context.workspace);
    // From a worktree, a CLI can reach the checkout too.
    denied.workspaces.push(context.project.clone());
    let texts = |globs: &[PathGlob]| globs.iter().map(|glob| glob.as_str().to_owned()).collect();
    let secret_names = secret_names(context);
    let secrets = secret_names.iter().map(|name| format!("/**/{name}"));
    let asking = permissions.asking_paths(Tool::FileRead).map(|glob| glob.as_str().to_owned());
    Ok(PathRules {
        masks: match is_confined(context) {
            true => Masks::default(),
            false => Masks::of(&denied, &context.basic_view())?,
        },
        unreadable: texts(&denied.unreadable),
        unwritable: texts(&denied.unwritable),
        asking: asking.chain(secrets).collect(),
        secret_names,
    })
}

fn secret_names(context: &ToolContext) -> Vec<String> {
    let folders = BTreeSet::from([&context.workspace, &context.project]);
    let files = folders.into_iter().flat_map(|folder| context.secrets.scan_for_files(folder));
    let names = files.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()));
    names.collect::<BTreeSet<_>>().into_iter().collect()
}
