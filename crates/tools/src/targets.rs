//! Works out what a call would touch, which is what rules judge it on. It skips what no rule is about,
//! and gives up on what is too large for the journal.

use std::path::{Component, Path, PathBuf};

use url::Url;
use volery_fs::open_folder_exact;
use volery_secrets::is_secret_file;
use volery_spec::{
    CallFacts, CommandLine, Exposure, PathNames, Redirect, Ruling, Targets, Tool, Topic, Workspace,
};

use crate::context::ToolContext;
use crate::paths::{LastLink, PathResolver};
use crate::processes::BackgroundCommand;
use crate::shell::parts::{ParsedLine, RedirectFile};
use crate::shell::syntax;
use crate::web::site_target;

const MAX_PLACES: usize = 64;
const MAX_TEXT_BYTES: usize = 4 << 10;
const MAX_BYTES: usize = 32 << 10;

/// What a tool says that a call would touch, as the model wrote it.
pub(crate) enum Reach<'a> {
    /// No file, host or command.
    Nothing,
    /// It shows the content of this file, or of the files below this folder.
    Reads(&'a str),
    /// It shows only the names below this folder.
    Lists(&'a str),
    Writes(Vec<(&'a str, LastLink)>),
    Command {
        command: &'a str,
        cwd: Option<&'a str>,
        /// Whether it asks for the network.
        network: bool,
    },
    /// It writes to a background process, which may run that as commands.
    Input {
        input: &'a str,
        to: BackgroundCommand,
    },
    /// It reads or stops a background process.
    OwnProcess,
    Site {
        url: Url,
        /// Whether the configuration chose the host, and not the model.
        is_configured: bool,
    },
}

impl Reach<'_> {
    pub fn targets_for_rules(&self, context: &ToolContext) -> Targets {
        self.targets(context, |topic| context.spec.permissions.has_rule_about(topic))
    }

    pub fn targets_for_grants(&self, context: &ToolContext) -> Targets {
        match self {
            Self::Command { command, cwd, .. } => {
                context.command_targets(command, cwd.map(Path::new))
            }
            Self::Input { input, to } => {
                let text = format!("cd {:?}\n{:?} <<< {input}", to.cwd, to.command);
                let text = Some(text).filter(|text| text.len() <= MAX_TEXT_BYTES);
                let line = typed_line(context, input, to);
                if_small(line.map(|line| Targets::CommandLine(CommandLine { text, ..line })))
            }
            _ => self.targets(context, |_| true),
        }
    }

    /// It comes with all the targets, since a person may allow such calls from then on.
    pub fn exposure(&self, context: &ToolContext) -> Option<(Exposure, Targets)> {
        let exposure = match self {
            Self::Reads(path) => {
                is_secret(context, Path::new(path)).then_some(Exposure::SecretFile)
            }
            Self::Site { is_configured, url } => {
                (context.reads_project && !is_configured && !context.lists(url))
                    .then_some(Exposure::NewSite)
            }
            Self::Nothing | Self::Lists(_) | Self::Writes(_) | Self::Command { .. } => None,
            Self::Input { .. } | Self::OwnProcess => None,
        };
        Some((exposure?, self.targets(context, |_| true)))
    }

    fn targets(&self, context: &ToolContext, matters: impl Fn(Topic) -> bool) -> Targets {
        let found = match self {
            Self::Nothing => None,
            Self::Reads(path) | Self::Lists(path) => {
                matters(Topic::Path).then(|| paths(context, [(*path, LastLink::Followed)]))
            }
            Self::Writes(named) => matters(Topic::Path).then(|| paths(context, named.clone())),
            Self::Command { command, cwd, .. } => {
                let may_redirect = command.contains(['<', '>']);
                (matters(Topic::Command) || (matters(Topic::Path) && may_redirect)).then(|| {
                    let cwd = Path::new(cwd.unwrap_or_default());
                    command_line(context, command, cwd).map(Targets::CommandLine)
                })
            }
            Self::Input { input, to } => (matters(Topic::Command) || matters(Topic::Path))
                .then(|| typed_line(context, input, to).map(Targets::CommandLine)),
            Self::OwnProcess => Some(Some(Targets::OwnProcess)),
            Self::Site { url, .. } => matters(Topic::Site).then(|| Some(site_target(url))),
        };
        if_small(found.flatten())
    }
}

impl ToolContext {
    /// Whether a read of the file would run with no question, so that an error may quote from it.
    pub(crate) fn may_read_unasked(&self, path: &str) -> bool {
        let read = Reach::Reads(path);
        let (exposure, touches) = read.exposure(self).unzip();
        let touches = touches.unwrap_or_else(|| read.targets_for_rules(self));
        let facts =
            CallFacts { touches, exposure, ..CallFacts::new(Tool::FileRead.into(), self.kind) };
        let has_only_own_files = self.kind == Workspace::Private && !self.has_users_files();
        (self.reads_project || has_only_own_files) && self.spec.judge(&facts) == Ruling::Run
    }
}

/// What the calls of a coding CLI touch.
impl ToolContext {
    pub fn command_targets(&self, command: &str, cwd: Option<&Path>) -> Targets {
        let line = command_line(self, command, cwd.unwrap_or(Path::new("")));
        // The same words do something else in another folder.
        let text = cwd.map_or(command.into(), |cwd| format!("cd {}\n{command}", cwd.display()));
        let text = Some(text).filter(|text| text.len() <= MAX_TEXT_BYTES);
        if_small(line.map(|line| Targets::CommandLine(CommandLine { text, ..line })))
    }

    pub fn path_targets(&self, named: &[PathBuf]) -> Targets {
        let named: Option<Vec<_>> =
            named.iter().map(|path| Some((path.to_str()?, LastLink::Followed))).collect();
        if_small(named.filter(|named| !named.is_empty()).and_then(|named| paths(self, named)))
    }

    pub fn url_targets(url: &str) -> Targets {
        if_small(url.parse().ok().as_ref().map(site_target))
    }
}

fn is_secret(context: &ToolContext, path: &Path) -> bool {
    (context.has_users_files() || context.kind == Workspace::Worktree)
        && !is_plainly_ordinary(context, path)
        && PathResolver::new(context, &context.basic_view()).is_ok_and(|it| it.is_secret(path))
}

/// A quick test that a path is no secret file, which saves most reads from resolving every folder.
/// `false` means only that the full test is needed.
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

fn paths<'a>(
    context: &ToolContext,
    named: impl IntoIterator<Item = (&'a str, LastLink)>,
) -> Option<Targets> {
    let resolver = PathResolver::new(context, &context.basic_view()).ok()?;
    let mut named: Vec<_> = named.into_iter().collect();
    named.dedup();
    if named.len() > MAX_PLACES {
        return None;
    }
    let places = named.into_iter().map(|(path, last)| resolver.places(Path::new(path), last));
    Some(Targets::Paths(places.collect::<Option<Vec<_>>>()?.concat()))
}

/// A process's command together with its input, which is read as commands in case it is. The line is
/// as unsure as the process's own: a shell's always is, since it remembers earlier input, and text for
/// another program need not parse. It is indirect, so no rule that allows a command covers it.
fn typed_line(context: &ToolContext, input: &str, to: &BackgroundCommand) -> Option<CommandLine> {
    let cwd = Path::new(to.cwd.as_deref().unwrap_or_default());
    let (own, typed) =
        (command_line(context, &to.command, cwd)?, command_line(context, input, cwd)?);
    Some(CommandLine {
        commands: [own.commands, typed.commands].concat(),
        mentioned: [own.mentioned, typed.mentioned].concat(),
        unsure: own.unsure,
        indirect: true,
        ..typed
    })
}

fn command_line(context: &ToolContext, command: &str, cwd: &Path) -> Option<CommandLine> {
    let ParsedLine { commands, targets, unsure, indirect, mentioned, changes_folder } =
        syntax::parts(command);
    let mut redirects = Vec::new();
    if !targets.is_empty() {
        let resolver = PathResolver::new(context, &context.view()).ok()?;
        for RedirectFile { path, writes } in targets.iter().take(MAX_PLACES) {
            let path = path.as_ref().map(|path| cwd.join(path));
            let places = path.as_ref().and_then(|path| resolver.places(path, LastLink::Followed));
            let kind: fn(PathNames) -> Redirect =
                if *writes { Redirect::Writes } else { Redirect::Reads };
            let is_plain = places.is_some()
                && !changes_folder
                && path.as_ref().and_then(|path| path.to_str()).is_some_and(|path| match writes {
                    true => resolver.writable(path).is_ok(),
                    false => resolver.readable(path).is_ok(),
                });
            redirects.extend(places.into_iter().flatten().map(kind));
            redirects.extend((!is_plain).then_some(Redirect::Elsewhere));
        }
    }
    let unsure = unsure || targets.len() > MAX_PLACES;
    Some(CommandLine { commands, redirects, unsure, indirect, mentioned, text: None })
}
