//! Which project a command means, and loading its configuration.

use std::path::PathBuf;

use volery_config::{Loaded, Source};
use volery_project::trust::Work;
use volery_project::{AgentToken, Error, Home, ProjectDir};

use crate::exit::Failure;
use crate::output::{Output, note};
pub use volery_admin::launch::Runnable;

/// What every command needs: where it was run, which project was named, and how to print.
#[derive(Clone)]
pub struct Context {
    /// From `--project`.
    pub name: Option<String>,
    pub cwd: PathBuf,
    pub output: Output,
}

impl Context {
    pub fn new(name: Option<String>, output: Output) -> Result<Self, Failure> {
        Ok(Self { name, cwd: std::env::current_dir()?, output })
    }

    /// Where the working directory's projects keep their state.
    pub fn home(&self) -> Result<Home, Failure> {
        Ok(volery_project::trust::home_of(&volery_config::find_root(&self.cwd))?)
    }

    pub fn load(&self, source: &Source) -> Result<Loaded, Failure> {
        Ok(volery_config::load(source, &volery_config::variable)?)
    }

    /// Where to load the configuration from: the given file, or this folder's project file, or else
    /// the files that the project was registered from.
    pub fn source(&self, file: Option<PathBuf>) -> Result<Source, Failure> {
        let here = Source { file, cwd: self.cwd.clone(), name: self.name.clone() };
        let known = match &self.name {
            _ if here.file.is_some() => None,
            // Projects are not looked up in a state folder that an untrusted setting names.
            _ if matches!(self.home(), Err(Failure::Runtime(Error::Untrusted(_)))) => None,
            Some(name) => self.home()?.find(name)?,
            None if self.has_project_file() => None,
            None => self.default_project()?,
        };
        let Some(dir) = known else { return Ok(here) };
        Ok(dir.origin()?.source(dir.name()))
    }

    fn has_project_file(&self) -> bool {
        let root = volery_config::find_root(&self.cwd);
        volery_config::PROJECT_FILES.iter().any(|name| root.join(name).exists())
    }

    /// Loads a configuration in order to run it, and prints its notices on stderr.
    pub fn runnable(&self, source: &Source) -> Result<Runnable, Failure> {
        let runnable = Runnable::new(self.load(source)?, source, Work::Agents)?;
        if !runnable.loaded.notices.is_empty() {
            note(&runnable.loaded.notices);
        }
        Ok(runnable)
    }

    /// The agent's token, if this command runs inside a coding CLI that Volery started. It is valid
    /// for one project.
    pub fn agent_token(&self) -> Result<Option<AgentToken>, Failure> {
        match (AgentToken::from_env()?, &self.name) {
            (Some(own), Some(name)) if own.dir.name() != name => Err(Failure::usage(format!(
                "you are an agent of the project `{}`, and cannot reach another",
                own.dir.name()
            ))),
            (own, _) => Ok(own),
        }
    }

    /// The registered project that the command is about.
    pub fn project(&self) -> Result<ProjectDir, Failure> {
        match &self.name {
            _ if let Some(own) = self.agent_token()? => Ok(own.dir),
            Some(name) => Ok(self.home()?.named(name)?),
            None => self.default_project()?.ok_or_else(|| {
                Failure::usage("no project has been run from this folder. Name one with --project; `volery status --all` lists them.")
            }),
        }
    }

    /// The working directory's project. If there are several, it is the one that the project file
    /// names.
    pub fn default_project(&self) -> Result<Option<ProjectDir>, Failure> {
        let mut projects = self.home()?.projects_at(&self.cwd);
        // A fork shares its parent's folder, so it is chosen only by name.
        if projects.len() > 1 && !projects.iter().all(ProjectDir::is_fork) {
            projects.retain(|dir| !dir.is_fork());
        }
        if projects.len() <= 1 {
            return Ok(projects.pop());
        }
        let own = self.load(&Source { file: None, cwd: self.cwd.clone(), name: None }).ok();
        let own =
            own.and_then(|own| projects.iter().find(|dir| dir.name() == own.spec.name).cloned());
        own.map(Some).ok_or_else(|| {
            let names: Vec<&str> = projects.iter().map(ProjectDir::name).collect();
            Failure::usage(format!(
                "this folder has several projects: {}. Name one with --project.",
                names.join(", ")
            ))
        })
    }

    /// The `-p NAME` that a suggested command needs in order to reach `dir` from here.
    pub fn project_flag(&self, dir: &ProjectDir) -> String {
        match self.default_project() {
            Ok(Some(default)) if default.name() == dir.name() => String::new(),
            _ => format!(" -p {}", dir.name()),
        }
    }
}
