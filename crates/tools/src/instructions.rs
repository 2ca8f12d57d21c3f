//! Finds and reads the files in which a project instructs agents, such as `AGENTS.md`.
//!
//! They are read unasked, and an agent may have written them. So neither a link nor an import shows
//! a file that `file.read` would refuse or ask about.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pulldown_cmark::{Event, Parser, Tag};
use volery_fs::holds_packages;
use volery_secrets::is_secret_file;
use volery_spec::{Tool, ToolError, Workspace};

use crate::context::ToolContext;
use crate::paths::{PathFilter, PathResolver, open, reason};
use crate::targets::Reach;

/// Of each group, the first file that has any text is read.
const FILE_NAMES: [&[&str]; 2] =
    [&["AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"], &["CLAUDE.local.md"]];
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 100;
const MAX_IMPORT_DEPTH: usize = 5;
/// How many of a call's paths, or of a command's words, are looked at.
const MAX_PATHS: usize = 32;

pub struct InstructionFile {
    /// Its path from the workspace.
    pub name: String,
    /// The folder that it applies to, if that is below the workspace.
    pub folder: Option<String>,
    /// With its secrets masked, or why it is not read.
    pub text: Result<String, ToolError>,
}

impl ToolContext {
    /// The folders with instructions, from the top of the repository down to the workspace.
    pub fn instructed_folders(&self) -> Vec<PathBuf> {
        let Some(workspace) = self.project_workspace() else { return Vec::new() };
        let top = self.git.place().top().and_then(|top| top.canonicalize().ok());
        let top = top.filter(|top| workspace.starts_with(top)).unwrap_or(workspace.clone());
        let folders = workspace.ancestors().take_while(|folder| folder.starts_with(&top));
        let mut folders: Vec<_> = folders.filter(|it| is_instructed(it)).map(Into::into).collect();
        folders.reverse();
        folders
    }

    /// The folders with instructions that the call enters below the workspace, outermost first.
    pub(crate) fn entered_folders(&self, reach: Reach<'_>) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = match reach {
            _ if self.kind == Workspace::Private => Vec::new(),
            Reach::Reads(path) | Reach::Lists(path) => vec![path.into()],
            Reach::Writes(named) => named.into_iter().map(|(path, _)| path.into()).collect(),
            // Any word of a command may be a path. One that is not costs a system call.
            Reach::Command { command, cwd, .. } => {
                let words = command.split(|c: char| c.is_whitespace() || ";&|()<>'\"=".contains(c));
                let words = [""].into_iter().chain(words.filter(|word| !word.is_empty()));
                words.take(MAX_PATHS).map(|it| Path::new(cwd.unwrap_or("")).join(it)).collect()
            }
            _ => Vec::new(),
        };
        paths.truncate(MAX_PATHS);
        let nearest_folder = |path: &PathBuf| {
            let within = path.strip_prefix("/workspace").unwrap_or(path);
            let path = self.workspace.join(within);
            let mut below = path.ancestors().take_while(|folder| *folder != self.workspace);
            below.find(|folder| folder.is_dir())?.canonicalize().ok()
        };
        let entered: Vec<_> = paths.iter().filter_map(nearest_folder).collect();
        let Some(workspace) = entered.first().and_then(|_| self.project_workspace()) else {
            return Vec::new();
        };
        let mut folders = Vec::new();
        for within in entered.iter().filter_map(|it| it.strip_prefix(&workspace).ok()) {
            let mut folder = workspace.clone();
            // What a dependency tells its own agents is not this project's word.
            for part in within.iter().take_while(|it| !it.to_str().is_some_and(holds_packages)) {
                folder.push(part);
                folders.extend(is_instructed(&folder).then(|| folder.clone()));
            }
        }
        folders
    }

    /// The instructions of these folders, each followed by what it imports.
    pub async fn read_instructions(
        self: &Arc<Self>,
        folders: Vec<PathBuf>,
    ) -> Result<Vec<InstructionFile>, ToolError> {
        self.off_thread(move |context| {
            let resolver = PathResolver::new(context, &context.basic_view())?;
            let mut reader = InstructionReader {
                resolver: &resolver,
                filter: resolver.filter(Tool::FileRead, Path::new("/")),
                workspace: resolver.workspace(),
                seen: HashSet::new(),
                files: Vec::new(),
            };
            for folder in &folders {
                for names in FILE_NAMES {
                    names.iter().any(|name| reader.add(&folder.join(name), folder, 0));
                }
            }
            Ok(reader.files)
        })
        .await
    }

    /// The entries whose real paths no rule keeps from the agent.
    pub async fn keep_listable<T: Send + 'static>(
        self: &Arc<Self>,
        mut entries: Vec<(PathBuf, T)>,
    ) -> Result<Vec<(PathBuf, T)>, ToolError> {
        self.off_thread(move |context| {
            let resolver = PathResolver::new(context, &context.basic_view())?;
            let filter = resolver.filter(Tool::Ls, Path::new("/"));
            entries.retain(|(real, _)| !filter.hides(real));
            Ok(entries)
        })
        .await
    }

    /// The workspace's real path, if it holds the user's project.
    fn project_workspace(&self) -> Option<PathBuf> {
        (self.kind != Workspace::Private).then(|| self.workspace.canonicalize().ok())?
    }
}

fn is_instructed(folder: &Path) -> bool {
    FILE_NAMES.iter().copied().flatten().any(|name| folder.join(name).is_file())
}

struct InstructionReader<'a> {
    resolver: &'a PathResolver<'a>,
    filter: PathFilter<'a>,
    workspace: PathBuf,
    seen: HashSet<PathBuf>,
    files: Vec<InstructionFile>,
}

impl InstructionReader<'_> {
    /// Adds a file that instructs work in `folder`. Returns whether the agent now has its text.
    fn add(&mut self, path: &Path, folder: &Path, depth: usize) -> bool {
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else {
            return false;
        };
        if self.seen.contains(&real) || self.files.len() >= MAX_FILES {
            return true;
        }
        let text = match self.may_show(&real, folder) {
            true => read(&real).map(|text| self.resolver.context.masked(text)),
            // A word after `@` need not be meant as an import.
            false if depth > 0 => return false,
            false => Err("it is, or leads to, a file that agents may not read unasked".into()),
        };
        if text.as_ref().is_ok_and(|text| text.is_empty()) {
            return false;
        }
        let follows = depth < MAX_IMPORT_DEPTH && self.resolver.context.reads_project;
        let imported = text.iter().filter(|_| follows).flat_map(|text| imports(text));
        let imported: Vec<_> = imported.map(|written| real.with_file_name(written)).collect();
        let is_read = text.is_ok();
        self.files.push(InstructionFile {
            name: self.relative(if depth == 0 { path } else { &real }),
            folder: (!self.workspace.starts_with(folder)).then(|| self.relative(folder)),
            text,
        });
        self.seen.extend(is_read.then_some(real));
        for path in imported {
            self.add(&path, folder, depth + 1);
        }
        is_read
    }

    /// A file above the workspace may draw on its own folder, since the agent cannot have written it.
    fn may_show(&self, real: &Path, folder: &Path) -> bool {
        let is_visible = match real.starts_with(&self.workspace) {
            true => self.resolver.may_read(real),
            false => {
                let is_hidden = |it: &PathBuf| real.starts_with(it) && !folder.starts_with(it);
                real.starts_with(folder) && !self.resolver.context.hidden.iter().any(is_hidden)
            }
        };
        is_visible
            && !is_secret_file(real)
            && !real.iter().any(|part| part == ".git")
            && !self.filter.hides(real)
    }

    fn relative(&self, path: &Path) -> String {
        let mut above = self.workspace.ancestors().enumerate();
        let shared = above.find_map(|(up, it)| Some((up, path.strip_prefix(it).ok()?)));
        let (up, rest) = shared.unwrap_or((0, path));
        format!("{}{}", "../".repeat(up), rest.display())
    }
}

fn read(real: &Path) -> Result<String, ToolError> {
    let mut bytes = Vec::new();
    let (file, _) = open(real).map_err(reason)?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(reason)?;
    let (text, ..) = crate::content::decode::encoding_of(&bytes).decode(&bytes);
    match text.contains('\0') {
        true => Err("it is binary, or UTF-16 with no byte order mark. Save it as UTF-8".into()),
        false => Ok(text.replace("\r\n", "\n").trim().into()),
    }
}

/// The paths that are written as `@path`, outside code and comments.
fn imports(markdown: &str) -> Vec<String> {
    let is_quoted = |(event, range): (Event<'_>, Range<usize>)| {
        let is_code = matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
        let is_html = matches!(event, Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock));
        (is_code || is_html && markdown.get(range.clone())?.starts_with("<!--")).then_some(range)
    };
    let quoted: Vec<_> = Parser::new(markdown).into_offset_iter().filter_map(is_quoted).collect();
    let import = |(at, _): (usize, &str)| {
        let (before, rest) = markdown.split_at(at);
        let opens =
            before.chars().next_back().is_none_or(|c| c.is_whitespace() || "(*".contains(c));
        let next_quoted = quoted.get(quoted.partition_point(|range| range.end <= at));
        if !opens || next_quoted.is_some_and(|range| range.contains(&at)) {
            return None;
        }
        let mut is_escaped = false;
        let ends = |c: char| !std::mem::replace(&mut is_escaped, c == '\\') && c.is_whitespace();
        let word = rest.strip_prefix('@')?.split(ends).next()?;
        let word = word.split('#').next()?.trim_end_matches(|c| ".,;:!?)*。，、".contains(c));
        Some(word.replace("\\ ", " ")).filter(|word| !word.is_empty())
    };
    markdown.match_indices('@').filter_map(import).take(10 * MAX_FILES).collect()
}
