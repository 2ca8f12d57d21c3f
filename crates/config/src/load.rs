//! Runs the steps from a project's files to its `Spec`.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use volery_spec::Spec;

use crate::assemble::{assemble, join};
use crate::conform::conform;
use crate::report::{Report, Subject, quote};
use crate::root::{PROJECT_FILES, find_root, in_real_folder, real};
use crate::settings::At;
use crate::shape::Shape;
use crate::syntax::{Importer, Kind, Map, Node};
use crate::{Diagnostics, Env, Severity, checks, defaults, folder, merge, names, render, unbuilt};

/// Where to look for a project.
#[derive(Debug, Clone)]
pub struct Source {
    /// The project file, relative to `cwd`. With none, the root is found from `cwd`.
    pub file: Option<PathBuf>,
    pub cwd: PathBuf,
    /// Replaces the project's name.
    pub name: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Loaded {
    pub spec: Spec,
    /// Canonical.
    pub root: PathBuf,
    /// Every file that was read, canonical.
    pub sources: Vec<PathBuf>,
    pub notices: Diagnostics,
    /// Valid settings whose feature is not built. A project that has any must not be run.
    pub unbuilt: Diagnostics,
}

/// The project, or all the errors in its files.
pub fn load(source: &Source, env: Env) -> Result<Loaded, Diagnostics> {
    let cwd = real(&source.cwd);
    let mut report = Report::new(&cwd);
    let (root, files) = match &source.file {
        Some(file) => {
            let file = in_real_folder(&cwd.join(file));
            (file.parent().unwrap_or(&file).to_owned(), vec![file])
        }
        None => {
            let root = find_root(&cwd);
            let files = PROJECT_FILES.iter().map(|name| root.join(name));
            (root.clone(), files.filter(|file| file.symlink_metadata().is_ok()).collect())
        }
    };
    match read_project(&root, &files, source.name.as_deref(), env, &mut report) {
        Some(spec) if !report.has_errors() => Ok(Loaded {
            spec,
            root,
            sources: report.paths().map(real).collect::<IndexSet<_>>().into_iter().collect(),
            notices: report.finish(Severity::Notice),
            unbuilt: report.finish(Severity::Unsupported),
        }),
        _ => Err(report.finish(Severity::Error)),
    }
}

fn read_project(
    root: &Path,
    files: &[PathBuf],
    name: Option<&str>,
    env: Env,
    report: &mut Report,
) -> Option<Spec> {
    let folders = folder::config_folders(root, env);
    if files.is_empty() && folders.is_empty() {
        report
            .error(Subject::Project, format!("there is no configuration in {}", root.display()))
            .help("run `volery init`, name a project file, or create `volery.yaml`");
        return None;
    }
    let mut document = read_project_files(files, &mut Importer::new(report, env));
    let project_id = document.as_mut().and_then(|node| take_project_id(node, env, report));
    let mut settings = document.and_then(|node| {
        // An empty file is a project with every default.
        let node = if node.is_null() { Node::map(node.place, Map::default()) } else { node };
        conform(&node, Shape::of_spec(), "the project", env, report)
    });
    let mut reader = folder::Reader::new(env, report);
    folders.iter().for_each(|folder| reader.read(folder));
    let folder::Reader { parts, caps, .. } = reader;
    let rivals = merge::add(&mut settings, parts);

    let top = At::top(settings.as_ref());
    let resolve = |json| {
        let mut spec: Spec = serde_json::from_value(json)?;
        defaults::fill(&mut spec, top, root, env);
        caps.iter().for_each(|cap| cap.tighten(&mut spec.limits));
        serde_json::Result::Ok(spec)
    };
    let base = || render::to_json(&Spec::default());
    let json = settings.as_ref().and_then(|settings| settings.to_json(base())).unwrap_or_else(base);
    let mut spec = resolve(json.clone())
        .map_err(|error| report.error(Subject::Project, error.to_string()))
        .ok()?;
    merge::report_clashes(&rivals, (&json, &spec), top, |json| resolve(json).ok(), report);
    caps.iter().for_each(|cap| cap.report_if_idle(&spec.limits, report));
    if !folders.is_empty() {
        folder::server::move_workspace(&mut spec, root, env);
    }
    folder::skills::add(&mut spec, root, env, report);
    set_name(&mut spec, top, name, report, || names::default_name(project_id.as_deref(), root));
    checks::run(&spec, top, report);
    unbuilt::find(&spec, top, report);
    Some(spec)
}

fn read_project_files(files: &[PathBuf], importer: &mut Importer) -> Option<Node> {
    let mut joined: Option<Node> = None;
    for file in files {
        let Some(node) = importer.top_level(file) else { continue };
        let node = assemble(&node, Shape::of_spec(), importer);
        joined = Some(match joined {
            Some(first) => join(&first, &node, importer.report),
            None => node,
        });
    }
    joined
}

/// Removes the `project` section, which only names the project, and returns its `id`.
fn take_project_id(document: &mut Node, env: Env, report: &mut Report) -> Option<String> {
    let Kind::Map(top) = &mut document.kind else { return None };
    let section = std::rc::Rc::make_mut(top).entries.shift_remove("project")?;
    let labels =
        conform(&section.value, &Shape::Map(Box::new(Shape::Text)), "project", env, report)?;
    let at = At::top(Some(&labels));
    for key in at.keys().filter(|key| *key != "id") {
        if unbuilt::PROJECT_KEYS.contains(&key) {
            report.unsupported(at.get(key).key(), &format!("`project.{key}`"));
        } else {
            let known = [&"id"].into_iter().chain(unbuilt::PROJECT_KEYS);
            report
                .error(at.get(key).key(), format!("unknown key {}", quote(key)))
                .suggest(key, known);
        }
    }
    let id = labels.to_json(Default::default())?.get("id")?.as_str()?.to_owned();
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        let at = at.get("id");
        report
            .error(at, format!("invalid project id {}", at.show(&id)))
            .help("an id has only ASCII letters, digits, `.`, `_` and `-`");
    }
    Some(id)
}

fn set_name(
    spec: &mut Spec,
    top: At,
    chosen: Option<&str>,
    report: &mut Report,
    default: impl FnOnce() -> String,
) {
    let at = top.get("name");
    if !at.is_written() {
        spec.name = default();
    } else if let Err(reason) = names::valid_name(&spec.name) {
        report.error(at, format!("invalid project name {}", at.show(&spec.name))).help(reason);
    }
    if let Some(name) = chosen {
        if let Err(reason) = names::valid_name(name) {
            report
                .error(Subject::Project, format!("invalid project name {}", quote(name)))
                .help(reason);
        }
        spec.name = name.into();
    }
}
