//! A backlog file, in YAML or as a Markdown checklist, to a `Backlog`, with every problem found in
//! one pass.
//!
//! The file may come from a cloned repository or from a model. So no placeholder is filled and
//! nothing is imported, and the only other files read are output schemas in its own folder tree.

mod checklist;
mod keys;
mod names;
mod options;
mod order;
mod output_schema;
mod plan;
mod tasks;

use std::path::Path;
use std::rc::Rc;

use serde_json::Value;
use volery_spec::{Backlog, BacklogItem, Spec};

use self::options::{Layer, OptionsReader};
pub use self::plan::BacklogPlan;
use crate::assemble::assemble;
use crate::conform::conform_verbatim;
use crate::report::{FileId, Location, Reporter, quote};
use crate::root::{in_real_folder, real};
use crate::settings::{Cursor, Setting};
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Importer, Map, Node};
use crate::{DiagnosticLevel, Diagnostics, FileDraft, checks};

const MAX_TASKS: usize = 10_000;

/// Reads the backlog at `path`. The engines and roles that it names must be those of `spec`.
pub fn load(path: &Path, spec: &Spec) -> Result<Backlog, Diagnostics> {
    load_from(path, None, spec)
}

/// As `load`, for text that is not yet saved at `path`.
pub fn load_draft(path: &Path, text: &str, spec: &Spec) -> Result<Backlog, Diagnostics> {
    load_from(path, Some(text), spec)
}

fn load_from(path: &Path, text: Option<&str>, spec: &Spec) -> Result<Backlog, Diagnostics> {
    let cwd = real(Path::new("."));
    let path = in_real_folder(&cwd.join(path));
    let draft = text.map(|text| FileDraft { path: path.clone(), text: Some(text.into()) });
    let mut report = Reporter::new(&cwd).with_draft(draft.as_ref());
    let file = Importer::verbatim(&mut report).add_file(&path);
    let backlog = file.and_then(|file| read(file, spec, &mut report));
    backlog.filter(|_| !report.has_errors()).ok_or_else(|| report.finish(DiagnosticLevel::Error))
}

/// Whether the file is read as a Markdown checklist, and not as YAML.
pub fn is_checklist(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
}

/// A task as either format gives it.
struct WrittenTask<'a> {
    name: String,
    location: Location,
    objective: String,
    after: Vec<(String, Location)>,
    /// The map with its own options.
    options: Option<(&'a Node, Cursor<'a>)>,
    /// Where it stands in a checklist. This adds to the `context` of `defaults`.
    outline: Option<String>,
}

/// Returns `None` only after an error.
fn read(file: FileId, spec: &Spec, report: &mut Reporter) -> Option<Backlog> {
    let text = Rc::clone(&report.file(file).text);
    let is_checklist = is_checklist(&report.file(file).path);
    let (document, body) = match is_checklist {
        true => frontmatter(file, &text, report),
        false => (Importer::verbatim(report).data(file, 0), 0),
    };
    if let Some((_, excess)) = document.get("tasks").and_then(|it| it.entries().nth(MAX_TASKS)) {
        return too_many_tasks(excess.key, report);
    }
    let shape = if is_checklist { keys::of_frontmatter() } else { keys::of_file() };
    let (document, settings) = typed(&document, &shape, report);
    let top = Cursor::top(settings.as_ref());
    let tasks = match is_checklist {
        true => checklist::read(file, body, report)?,
        false => tasks::read(&document, top, report),
    };

    checks::backlog_section(spec, top, report);
    let into = branch(top.get("into"), report);
    let checks = top.get("checks").to_json().and_then(|it| serde_json::from_value(it).ok());
    let order = order::of(&tasks, report);
    let mut options = OptionsReader::new(file, spec, report);
    let mut section = |key| document.get(key).map(|node| options.layer(node, top.get(key)));
    let (defaults, review) = (section("defaults").unwrap_or_default(), section("review"));
    let is_reviewed =
        top.get("review").is_written() && top.get("review").value() != Some(&Value::Bool(false));
    let review = match review.filter(|_| is_reviewed) {
        Some(own) => Some(options.merge(own, &Layer::default(), document.location)?),
        None => None,
    };

    let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut items = Vec::new();
    for task in tasks {
        let own = task.options.map(|(node, at)| options.layer(node, at)).unwrap_or_default();
        let mut options = options.merge(own, &defaults, task.location)?;
        let context = options.context.take().into_iter().chain(task.outline);
        options.context = context.reduce(|first, second| format!("{first}\n\n{second}"));
        items.push(BacklogItem {
            name: task.name,
            line: newlines.partition_point(|at| *at < task.location.start) + 1,
            objective: task.objective,
            after: task.after.into_iter().map(|(name, _)| name).collect(),
            options,
        });
    }
    let items = order.into_iter().map(|index| std::mem::take(&mut items[index])).collect();
    Some(Backlog { into, checks, review, items })
}

/// A checklist's settings, without the keys of other programs, and the byte at which its body starts.
fn frontmatter(file: FileId, text: &str, report: &mut Reporter) -> (Node, usize) {
    let nothing = Node::map(file.at(0..0), Map::default());
    match Frontmatter::of(text) {
        Frontmatter::Absent => (nothing, 0),
        Frontmatter::Open => {
            report
                .error(file.at(0..0), "this frontmatter does not end")
                .help("put a line with only `---` before the checklist");
            (nothing, 0)
        }
        Frontmatter::Closed { body, .. } => {
            let mut node = Importer::verbatim(report).data(file, 0);
            if let Some(mut map) = node.as_map().cloned() {
                map.entries.retain(|key, _| keys::is_meant_for_backlog(key));
                node = Node::map(node.location, map);
            }
            (node, text.trim_end().len() - body.len())
        }
    }
}

/// The tree with each key in its one spelling, and its typed values. Only the tree tells a `null`
/// from a key that is not written.
fn typed(document: &Node, shape: &Shape, report: &mut Reporter) -> (Node, Option<Setting>) {
    let document = assemble(document, shape, &mut Importer::verbatim(report));
    let settings = conform_verbatim(&document, shape, "backlog", report);
    (document, settings)
}

fn branch(at: Cursor, report: &mut Reporter) -> Option<String> {
    let name = at.text()?;
    if let Err(reason) = names::valid_branch(name) {
        report.error(at, format!("invalid branch name {}", quote(name))).help(reason);
    }
    Some(name.into())
}

fn too_many_tasks<T>(location: Location, report: &mut Reporter) -> Option<T> {
    report
        .error(location, format!("a backlog has at most {MAX_TASKS} tasks"))
        .help("move the tasks from here on to another file");
    None
}

fn empty_objective(location: Location, report: &mut Reporter) {
    report.error(location, "this task has no objective").help("write what is to be done");
}
