//! Runs the steps from a project's files to its `Spec`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use volery_secrets::SecretValue;
use volery_spec::Spec;

use crate::assemble::{assemble, join};
use crate::conform::conform;
use crate::folder::roles::UserFile;
use crate::folder::{self, find_root};
use crate::left_out::LeftOut;
use crate::report::{ProblemSubject, Reporter, quote};
use crate::risks::{LoadContext, Risk};
use crate::root::{CONFIG_FOLDERS, PROJECT_FILES, in_real_folder, real};
use crate::settings::{Cursor, Setting};
use crate::shape::Shape;
use crate::shorthand::MULTIPLEXER_STRICT;
use crate::syntax::{Importer, Map, Node};
use crate::{
    DiagnosticLevel, Diagnostics, Env, FileDraft, checks, defaults, discovery, merge, names,
    spec_json,
};

/// Where to look for a project.
#[derive(Debug, Clone)]
pub struct Source {
    /// The project file, relative to `cwd`. With none, the root is found from `cwd`.
    pub file: Option<PathBuf>,
    pub cwd: PathBuf,
    /// Replaces the project's name.
    pub name: Option<String>,
}

impl Source {
    /// `path` is absolute, and names a project file or a root.
    pub fn at(path: PathBuf) -> Self {
        match path.is_dir() {
            true => Self { file: None, cwd: path, name: None },
            false => {
                Self { cwd: path.parent().unwrap_or(&path).into(), file: Some(path), name: None }
            }
        }
    }
}

/// A project that loaded without errors.
#[derive(Debug, Clone)]
pub struct Loaded {
    pub spec: Spec,
    /// The project's root, as a canonical path.
    pub root: PathBuf,
    /// Every file that was read, and every toolpack's folders, canonical.
    pub sources: Vec<PathBuf>,
    pub notices: Diagnostics,
    /// What needs the user's trust before `spec` may take effect.
    pub risks: Vec<Risk>,
}

/// The configuration files and folders that exist at a root.
struct ProjectFiles {
    root: PathBuf,
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

/// What one pass over the files gives, with or without errors.
struct LoadPass {
    spec: Spec,
    user_files: Vec<UserFile>,
    risks: Vec<Risk>,
    /// The secrets that `spec` holds only as fingerprints.
    redacted: Vec<SecretValue>,
    has_discovered: bool,
}

/// The project, or all the errors in its files.
pub fn load(source: &Source, env: Env) -> Result<Loaded, Diagnostics> {
    let found = find(source, env);
    if found.files.is_empty() && found.folders.is_empty() {
        let mut report = Reporter::default();
        let message = format!("there is no configuration in {}", found.root.display());
        report
            .error(ProblemSubject::Project, message)
            .help("run `volery init`, name a project file, or create `volery.yaml`");
        return Err(report.finish(DiagnosticLevel::Error));
    }
    load_found(found, source, None, env).outcome
}

/// Like `load`, but a root with no configuration is a project with every default.
pub fn load_or_default(source: &Source, env: Env) -> Result<Loaded, Diagnostics> {
    load_found(find(source, env), source, None, env).outcome
}

/// Like `load_or_default`, as if the draft had been saved. Nothing is written.
pub fn load_draft(source: &Source, draft: &FileDraft, env: Env) -> DraftCheck {
    let mut found = find(source, env);
    let folders = CONFIG_FOLDERS.map(|name| folder::config_folder(&found.root, name, env));
    let files = PROJECT_FILES.map(|name| found.root.join(name));
    let folder = folders.into_iter().find(|it| draft.fills(it) && !found.folders.contains(it));
    let file = files.into_iter().find(|it| draft.fills(it) && !found.files.contains(it));
    found.folders.extend(folder);
    if source.file.is_none() {
        found.files.retain(|file| *file != draft.path || draft.text.is_some());
        found.files.extend(file);
    }
    let trial = load_found(found, source, Some(draft), env);
    DraftCheck { secrets: draft.secrets(trial.secrets), ..trial }
}

fn find(source: &Source, env: Env) -> ProjectFiles {
    let cwd = real(&source.cwd);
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
    ProjectFiles { folders: folder::config_folders(&root, env), root, files }
}

fn load_found(
    found: ProjectFiles,
    source: &Source,
    draft: Option<&FileDraft>,
    env: Env,
) -> DraftCheck {
    let (check, has_discovered) = load_with(&found, source, draft, Discover::Yes, env);
    let (Err(errors), true) = (&check.outcome, has_discovered) else { return check };
    // Whatever other programs' files hold, they must not stop a project that loads without them.
    let (mut without, _) = load_with(&found, source, draft, Discover::No, env);
    let Ok(loaded) = &mut without.outcome else { return check };
    let mut report = Reporter::default();
    report
        .notice(ProblemSubject::Project, "the files for other programs are all left out")
        .help(errors.iter().next().map_or("", |error| &error.message));
    loaded.notices.list.extend(report.finish(DiagnosticLevel::Notice).list);
    without
}

#[derive(Clone, Copy, PartialEq)]
enum Discover {
    Yes,
    No,
}

/// Also returns whether anything was discovered.
fn load_with(
    found: &ProjectFiles,
    source: &Source,
    draft: Option<&FileDraft>,
    discover: Discover,
    env: Env,
) -> (DraftCheck, bool) {
    let mut left_out = LeftOut::default();
    loop {
        let mut report = Reporter::new(&real(&source.cwd)).with_draft(draft);
        let read =
            read_project(found, source.name.as_deref(), (&left_out, discover), env, &mut report);
        let mut secrets = report.secrets_in_draft();
        let Some(LoadPass { spec, user_files, risks, redacted, has_discovered }) = read else {
            let outcome = Err(report.finish(DiagnosticLevel::Error));
            return (DraftCheck { outcome, secrets }, false);
        };
        for secret in &redacted {
            secrets.extend(draft.into_iter().flat_map(|draft| draft.spellings(secret)));
        }
        if left_out.add_broken(user_files, &spec, &report) {
            continue;
        } else if report.has_errors() {
            let mut errors = left_out.beside(report.finish(DiagnosticLevel::Error));
            errors.list.extend(discovery::left_out(&report, &errors));
            return (DraftCheck { outcome: Err(errors), secrets }, has_discovered);
        }
        left_out.announce(&mut report);
        let sources: IndexSet<_> = report.paths().chain(left_out.paths()).map(real).collect();
        let outcome = Ok(Loaded {
            spec,
            root: found.root.clone(),
            sources: sources.into_iter().collect(),
            notices: report.finish(DiagnosticLevel::Notice),
            risks,
        });
        return (DraftCheck { outcome, secrets }, has_discovered);
    }
}

fn read_project(
    ProjectFiles { root, files, folders }: &ProjectFiles,
    name: Option<&str>,
    (left_out, discover): (&LeftOut, Discover),
    env: Env,
    report: &mut Reporter,
) -> Option<LoadPass> {
    let document = read_project_files(files, &mut Importer::new(report, env));
    let mut settings = document.and_then(|node| {
        // An empty file is a project with every default.
        let node = if node.is_null() { Node::map(node.location, Map::default()) } else { node };
        conform(&node, Shape::of_spec(), "the project", env, report)
    });
    settings.iter_mut().for_each(|settings| move_multiplexer_strict(settings, report));
    let mut reader = folder::FolderReader::new(env, report);
    folders.iter().for_each(|folder| reader.read(folder));
    let user_files = reader.roles(root, &left_out.paths().collect::<Vec<_>>());
    let folder::FolderReader { mut parts, caps, layers, .. } = reader;
    folder::stand_by(&mut parts, Cursor::top(settings.as_ref()));
    parts.extend(layers.merge(settings.as_mut()));
    let duplicates = merge::add(&mut settings, parts);

    let top = Cursor::top(settings.as_ref());
    let resolve = |json| {
        let mut spec: Spec = serde_json::from_value(json)?;
        defaults::fill(&mut spec, top, root, env);
        caps.iter().for_each(|cap| cap.tighten(&mut spec.limits));
        serde_json::Result::Ok(spec)
    };
    let base = || spec_json::to_json(&Spec::default());
    let json = settings.as_ref().and_then(|settings| settings.to_json(base())).unwrap_or_else(base);
    let mut spec = resolve(json.clone())
        .map_err(|error| report.error(ProblemSubject::Project, error.to_string()))
        .ok()?;
    merge::report_clashes(&duplicates, (&json, &spec), top, |json| resolve(json).ok(), report);
    caps.iter().for_each(|cap| cap.report_if_unused(&spec.limits, report));
    if !folders.is_empty() {
        folder::server::move_workspace(&mut spec, root, env);
    }
    folder::skills::add(&mut spec, root, env, report);
    let discovered = match discover {
        Discover::Yes => discovery::add(&mut spec, root, env, report),
        Discover::No => discovery::Discovered::default(),
    };
    crate::toolpacks::add(&mut spec, top, report);
    set_name(&mut spec, top, name, root, report);
    checks::run(&spec, top, env, report);
    let redacted = crate::secrets::redact(&mut spec, report);
    let loading = LoadContext {
        root,
        top,
        redacted: &redacted,
        user_files: &user_files,
        discovered_skills: &discovered.skills,
        report,
        env,
    };
    let risks = if report.has_errors() { Vec::new() } else { loading.risks(&spec) };
    Some(LoadPass { spec, user_files, risks, redacted, has_discovered: discovered.is_any })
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

fn move_multiplexer_strict(settings: &mut Setting, report: &mut Reporter) {
    let Some(older) = settings.take(MULTIPLEXER_STRICT) else { return };
    let at = Cursor::top(Some(&older));
    let Some(mut multiplexer) = settings.take("multiplexer") else {
        report.notice(at.key(), "`multiplexer_strict` has no effect without `multiplexer`");
        return;
    };
    match Cursor::top(Some(&multiplexer)).get("strict").value() {
        None => multiplexer.put("strict", older),
        Some(strict) if at.value().is_some_and(|older| older != strict) => report
            .error(at.key(), "`multiplexer_strict` differs from `multiplexer.strict`")
            .help("it is an older spelling of the same setting; remove it"),
        Some(_) => {}
    }
    settings.put("multiplexer", multiplexer);
}

fn set_name(
    spec: &mut Spec,
    top: Cursor,
    chosen: Option<&str>,
    root: &Path,
    report: &mut Reporter,
) {
    let at = top.get("name");
    if !at.is_written() {
        spec.name = names::default_name(spec.project.id.as_deref(), root);
    } else if let Err(reason) = names::valid_name(&spec.name) {
        report.error(at, format!("invalid project name {}", at.show(&spec.name))).help(reason);
    }
    if let Some(name) = chosen {
        if let Err(reason) = names::valid_name(name) {
            report
                .error(ProblemSubject::Project, format!("invalid project name {}", quote(name)))
                .help(reason);
        }
        spec.name = name.into();
    }
}

#[derive(Debug)]
pub struct DraftCheck {
    pub outcome: Result<Loaded, Diagnostics>,
    /// The byte ranges of the draft's text that are secrets, sorted and without overlap.
    pub secrets: Vec<Range<usize>>,
}
