//! Gathers the facts on which rules judge a call. It skips those of which no rule speaks, and
//! gives up on those that are too large to journal.

use std::path::{Component, Path, PathBuf};

use url::Url;
use volery_sandbox::open_folder_exact;
use volery_secrets::is_secret_file;
use volery_spec::{CommandLine, Exposure, Place, Redirect, Targets, Topic, Workspace};

use crate::files::{LastLink, Roots};
use crate::shell::syntax::{self, Target};
use crate::{Action, Grep, Operation, Read, ToolContext};

const MAX_PLACES: usize = 64;
const MAX_TEXT_BYTES: usize = 4 << 10;
const MAX_BYTES: usize = 32 << 10;

impl Action {
    /// Takes a few system calls, or for a command the few milliseconds of a parser's process.
    pub fn touches(&self, context: &ToolContext) -> Targets {
        self.facts(context, |topic| context.spec.permissions.speak_of(topic))
    }

    /// Also what no rule speaks of, since a person may allow such calls for the whole chat.
    pub fn touches_in_chat(&self, context: &ToolContext) -> Targets {
        match self {
            Self::Shell(shell) => {
                context.touched_by_command(&shell.command, shell.cwd.as_deref().map(Path::new))
            }
            _ => self.facts(context, |_| true),
        }
    }

    /// With all the facts, since a person may allow such calls from then on.
    pub fn exposure(&self, context: &ToolContext) -> Option<(Exposure, Targets)> {
        let is_secret = |path: &str| {
            (context.has_users_files() || context.kind == Workspace::Worktree)
                && !is_plainly_ordinary(context, Path::new(path))
                && Roots::new(context, &context.basic_view())
                    .is_ok_and(|it| it.is_secret(Path::new(path)))
        };
        let exposure = match self {
            Self::Read(Read { path, .. }) | Self::Grep(Grep { path, .. }) => {
                is_secret(path).then_some(Exposure::SecretFile)
            }
            Self::Fetch(_) => context.reads_project.then_some(Exposure::NewHost),
            Self::Request(request) => {
                (context.reads_project && request.leaves_base(context)).then_some(Exposure::NewHost)
            }
            Self::Patch(_)
            | Self::Shell(_)
            | Self::List(_)
            | Self::Glob(_)
            | Self::Todos(_)
            | Self::Search(_) => None,
        };
        Some((exposure?, self.facts(context, |_| true)))
    }

    fn facts(&self, context: &ToolContext, matters: impl Fn(Topic) -> bool) -> Targets {
        let one = |path: &str| paths(context, [(path, LastLink::Followed)]);
        let found = match self {
            Self::Read(read) | Self::List(read) if matters(Topic::Path) => one(&read.path),
            Self::Glob(glob) if matters(Topic::Path) => one(&glob.path),
            Self::Grep(grep) if matters(Topic::Path) => one(&grep.path),
            Self::Patch(patch) if matters(Topic::Path) => {
                let named = patch.operations.iter().map(|operation| match operation {
                    Operation::Delete { path } => (path.as_str(), LastLink::Kept),
                    other => (other.path(), LastLink::Followed),
                });
                paths(context, named)
            }
            Self::Shell(shell)
                if matters(Topic::Command)
                    || (matters(Topic::Path) && shell.command.contains(['<', '>'])) =>
            {
                let cwd = Path::new(shell.cwd.as_deref().unwrap_or_default());
                command_line(context, &shell.command, cwd).map(Targets::CommandLine)
            }
            Self::Fetch(fetch) if matters(Topic::Host) => Some(host(&fetch.url)),
            Self::Request(it) if matters(Topic::Host) => it.target(context).ok().as_ref().map(host),
            Self::Search(it) if matters(Topic::Host) => {
                it.target(&context.spec).ok().as_ref().map(host)
            }
            _ => None,
        };
        if_small(found)
    }
}

/// The same facts, for the calls of a coding CLI.
impl ToolContext {
    pub fn touched_by_command(&self, command: &str, cwd: Option<&Path>) -> Targets {
        let line = command_line(self, command, cwd.unwrap_or(Path::new("")));
        // The same words do something else in another folder.
        let text = cwd.map_or(command.into(), |cwd| format!("cd {}\n{command}", cwd.display()));
        let text = Some(text).filter(|text| text.len() <= MAX_TEXT_BYTES);
        if_small(line.map(|line| Targets::CommandLine(CommandLine { text, ..line })))
    }

    pub fn touched_by_paths(&self, named: &[PathBuf]) -> Targets {
        let named: Option<Vec<_>> =
            named.iter().map(|path| Some((path.to_str()?, LastLink::Followed))).collect();
        if_small(named.filter(|named| !named.is_empty()).and_then(|named| paths(self, named)))
    }

    pub fn touched_by_url(url: &str) -> Targets {
        if_small(url.parse().ok().as_ref().map(host))
    }
}

/// Spares most reads the work of resolving every folder that the agent has. `false` proves nothing.
fn is_plainly_ordinary(context: &ToolContext, path: &Path) -> bool {
    let real = context.workspace.join(path);
    context.expanded(path) == path
        && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        && real.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_dir())
        && real.parent().is_some_and(|folder| open_folder_exact(folder).is_ok())
        && !is_secret_file(&real)
}

fn if_small(found: Option<Targets>) -> Targets {
    let is_small = |it: &Targets| serde_json::to_vec(it).is_ok_and(|it| it.len() <= MAX_BYTES);
    found.filter(is_small).unwrap_or_default()
}

pub(crate) fn host(url: &Url) -> Targets {
    let name = url.host_str().unwrap_or_default().into();
    Targets::Host { name, port: url.port_or_known_default().unwrap_or_default() }
}

fn paths<'a>(
    context: &ToolContext,
    named: impl IntoIterator<Item = (&'a str, LastLink)>,
) -> Option<Targets> {
    let roots = Roots::new(context, &context.basic_view()).ok()?;
    let mut named: Vec<_> = named.into_iter().collect();
    named.dedup();
    if named.len() > MAX_PLACES {
        return None;
    }
    let places = named.into_iter().map(|(path, last)| roots.places(Path::new(path), last));
    Some(Targets::Paths(places.collect::<Option<Vec<_>>>()?.concat()))
}

fn command_line(context: &ToolContext, command: &str, cwd: &Path) -> Option<CommandLine> {
    let syntax::Parts { commands, targets, unsure, indirect, mentioned, changes_folder } =
        syntax::parts(command);
    let mut redirects = Vec::new();
    if !targets.is_empty() {
        let roots = Roots::new(context, &context.view()).ok()?;
        for Target { path, writes } in targets.iter().take(MAX_PLACES) {
            let path = path.as_ref().map(|path| cwd.join(path));
            let places = path.as_ref().and_then(|path| roots.places(path, LastLink::Followed));
            let kind: fn(Place) -> Redirect =
                if *writes { Redirect::Writes } else { Redirect::Reads };
            let is_plain = places.is_some()
                && !changes_folder
                && path.as_ref().and_then(|path| path.to_str()).is_some_and(|path| match writes {
                    true => roots.writable(path).is_ok(),
                    false => roots.readable(path).is_ok(),
                });
            redirects.extend(places.into_iter().flatten().map(kind));
            redirects.extend((!is_plain).then_some(Redirect::Elsewhere));
        }
    }
    let unsure = unsure || targets.len() > MAX_PLACES;
    Some(CommandLine { commands, redirects, unsure, indirect, mentioned, text: None })
}
