//! Which projects are shown.

use std::path::{Path, PathBuf};

use volery_config::{Diagnostic, Source};
use volery_project::ProjectDir;
use volery_spec::TuiScope;

use super::TuiArgs;
use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

pub enum ProjectFilter {
    Named(String),
    /// The working directory's project, as other commands find it.
    Project,
    /// Every project whose root is within this folder.
    Path(PathBuf),
    All,
}

impl ProjectFilter {
    pub fn choose(context: &Context, args: &TuiArgs) -> Result<Self, Failure> {
        Ok(match &context.name {
            Some(_) if args.all || args.path => {
                return Err(Failure::usage("--project cannot be used with --path or --all"));
            }
            Some(_) => Self::Named(context.project()?.name().into()),
            None if args.all => Self::All,
            None if args.path || configured(context)? == TuiScope::Path => {
                Self::Path(top(&context.cwd))
            }
            None => Self::Project,
        })
    }

    /// Returns the names of the projects in `dirs` that pass the filter.
    pub fn narrow(&self, context: &Context, mut dirs: Vec<ProjectDir>) -> Vec<String> {
        let around = || context.home().map(|it| it.projects_at(&context.cwd)).unwrap_or_default();
        match self {
            Self::All => {}
            Self::Named(name) => dirs.retain(|dir| dir.name() == name),
            // If the folder has several projects and no default, all of them are shown.
            Self::Project => {
                dirs = context.default_project().map_or_else(|_| around(), Vec::from_iter)
            }
            Self::Path(top) => {
                dirs.retain(|dir| dir.origin().is_ok_and(|origin| origin.root.starts_with(top)));
            }
        }
        dirs.iter().map(|dir| dir.name().into()).collect()
    }

    pub fn words(&self, context: &Context) -> String {
        match self {
            Self::Named(name) => format!("no project {name}"),
            Self::Project => format!("no project at {}", context.cwd.display()),
            Self::Path(top) => format!("no project within {}", top.display()),
            Self::All => "no projects".into(),
        }
    }
}

/// Reads `tui.scope`. A mistake in any other setting is only reported, so that the TUI still opens.
fn configured(context: &Context) -> Result<TuiScope, Failure> {
    let source = Source { file: None, cwd: context.cwd.clone(), name: None };
    let source = context.source(None).unwrap_or(source);
    let is_ours = |mistake: &Diagnostic| {
        let texts = mistake.snippet.iter().chain([&mistake.message]);
        let mut words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        words.any(|word| matches!(word, "tui" | "scope"))
    };
    match volery_config::load_or_default(&source, &volery_config::variable) {
        Ok(loaded) => Ok(loaded.spec.tui.scope),
        Err(mistakes) if mistakes.iter().any(is_ours) => Err(mistakes.into()),
        Err(mistakes) => {
            note(format_args!(
                "The configuration does not load, so `tui.scope` is not read.\n{mistakes}"
            ));
            Ok(TuiScope::default())
        }
    }
}

/// The root of the Git repository, or else of the project.
fn top(cwd: &Path) -> PathBuf {
    let repository = cwd.ancestors().find(|folder| folder.join(".git").exists());
    repository.map_or_else(|| volery_config::find_root(cwd), Into::into)
}
