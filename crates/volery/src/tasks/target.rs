//! Finds the project that a request about tasks is for, and registers it if necessary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_config::{Loaded, Source};
use volery_core::Refusal;
use volery_project::trust::{Trust, Untrusted, Work};
use volery_project::{AgentToken, Command, Error, ProjectDir, View};
use volery_service::{Caller, ProjectHints, Service};
use volery_spec::Spec;

use crate::exit::Failure;
use crate::output::note;
use crate::project::{Context, Runnable};
use crate::start;

/// The hex digits in a whole id.
const ID_DIGITS: usize = 12;

/// The project that a request is for, together with who is asking and from where.
pub struct TargetProject {
    /// A context that resolves to this project, wherever the caller is.
    context: Context,
    here: PathBuf,
    caller: Caller,
    own: Option<AgentToken>,
}

impl TargetProject {
    /// Chooses the project by the first of: the caller's token, `--project`, a task's or team's id,
    /// a session, a folder, the working directory.
    pub fn find(
        caller_at: &Context,
        caller: Caller,
        hints: &ProjectHints<'_>,
    ) -> Result<Self, Failure> {
        let (mut context, own) = (caller_at.clone(), caller_at.agent_token()?);
        if own.is_none() && context.name.is_none() {
            match (owner(&context, &hints.ids)?, hints.session, hints.cwd) {
                (Some(name), ..) => context.name = Some(name),
                (None, Some(name), _) => {
                    context.name = Some(context.home()?.named(name)?.name().into())
                }
                (None, None, Some(folder)) => context.cwd = real_folder(&context.cwd.join(folder))?,
                (None, None, None) => {}
            }
        }
        let caller = own.as_ref().map_or(caller, |own| Caller::Agent(own.identity.clone()));
        let target = Self { context, here: caller_at.cwd.clone(), caller, own };
        match hints.ids.first() {
            Some(&id) if !target.is_registered()? => {
                Err(Error::from(match id.starts_with("tm_") {
                    true => Refusal::UnknownTeam(id.into()),
                    false => Refusal::UnknownTask(id.into()),
                }))?
            }
            _ => Ok(target),
        }
    }

    pub fn of<'a>(
        context: &Context,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self, Failure> {
        Self::at(context, ids, None)
    }

    /// As `find`, for the command line, where the caller is a person unless it has an agent's
    /// token.
    pub fn at<'a>(
        context: &Context,
        ids: impl IntoIterator<Item = &'a String>,
        cwd: Option<&Path>,
    ) -> Result<Self, Failure> {
        let ids = ids.into_iter().map(String::as_str).collect();
        Self::find(context, Caller::Person, &ProjectHints { ids, cwd, session: None })
    }

    /// A project that was named counts as registered, so that a mistyped name is reported.
    pub fn is_registered(&self) -> Result<bool, Failure> {
        Ok(self.own.is_some()
            || self.context.name.is_some()
            || self.context.default_project()?.is_some())
    }

    /// The service, with the configuration that is already pinned.
    pub fn service(&self) -> Result<Service, Failure> {
        Ok(self.serving(self.context.project()?))
    }

    fn serving(&self, dir: ProjectDir) -> Service {
        volery_runtime::service(dir, self.caller.clone(), self.here.clone())
    }

    /// The configuration that a new task would get, and the project's root. This registers nothing.
    pub fn config(&self) -> Result<(Arc<Spec>, PathBuf), Failure> {
        if let Some(own) = &self.own {
            return Ok((View::open(&own.dir)?.spec()?, own.dir.origin()?.root));
        }
        let loaded = load(&self.context.source(None)?)?;
        Ok((Arc::new(loaded.spec), loaded.root))
    }

    /// Registers the project and pins its current files, unless the caller is an agent. Also
    /// returns a warning if the files could not be applied.
    pub async fn configured(&self) -> Result<(Service, Option<String>), Failure> {
        if self.own.is_some() {
            return Ok((self.service()?, None));
        }
        let source = self.context.source(None)?;
        let loaded = load(&source)?;
        // A model could write hooks and adapters in some folder, and then name that folder. So
        // `VOLERY_TRUST` covers only the project in which the MCP server was started.
        if matches!(self.caller, Caller::Assistant)
            && loaded.root != volery_config::find_root(&self.here)
            && let risks = Trust::of(&loaded.root)?.lacking(&loaded.risks)
            && !risks.is_empty()
        {
            return Err(Error::from(Untrusted { root: loaded.root, file: None, risks }).into());
        }
        let Runnable { loaded, origin, .. } = Runnable::new(loaded, &source, Work::Tasks)?;
        let spec = Arc::new(loaded.spec);
        let dir = start::register(&spec, &origin, false).await?;
        let is_pinned = |dir: &ProjectDir| View::open(dir)?.spec().map(|pinned| pinned == spec);
        // Notices are printed when the configuration changes, and not for every task.
        if !loaded.notices.is_empty() && !is_pinned(&dir).unwrap_or(false) {
            note(&loaded.notices);
        }
        volery_runtime::for_user(&dir).commit(Command::Configure(spec.clone())).await?;
        let warning = match is_pinned(&dir)? {
            true => missing_multiplexer(&spec),
            false if View::open(&dir)?.project()?.proposal().is_some() => Some(format!(
                "The configuration changed while an agent was at work, so the one from before applies, without any bypass, until you allow the change: `volery approvals -p {}`.",
                dir.name()
            )),
            false => Some("The files hold a change that you denied, so the configuration from before applies, without any bypass. Undo the change, or edit them to be asked again.".into()),
        };
        Ok((self.serving(dir), warning))
    }

    /// As `configured`, with the warning on stderr.
    pub async fn ready(&self) -> Result<Service, Failure> {
        let (service, warning) = self.configured().await?;
        warning.into_iter().for_each(note);
        Ok(service)
    }
}

fn load(source: &Source) -> Result<Loaded, Failure> {
    Ok(volery_config::load_or_default(source, &volery_config::variable)?)
}

fn missing_multiplexer(spec: &Spec) -> Option<String> {
    let wanted = spec.multiplexer?;
    let choice = volery_panes::choose(wanted, &std::env::var_os("PATH")?).ok()?;
    choice
        .fell_back
        .then(|| format!("{} is not installed, so panes open in tmux.", wanted.backend.name()))
}

fn real_folder(path: &Path) -> Result<PathBuf, Failure> {
    let real = path.canonicalize().ok().filter(|real| real.is_dir());
    real.ok_or_else(|| Failure::usage(format!("{} is not a folder", path.display())))
}

/// Finds the project that has these ids. Other projects than the default are searched only for a
/// complete id.
fn owner(context: &Context, ids: &[&str]) -> Result<Option<String>, Failure> {
    let open = |dir: ProjectDir| Some((View::open(&dir).ok()?, dir));
    let near = ids.first().and_then(|_| open(context.default_project().ok()??));
    let mut owners = BTreeSet::new();
    for id in ids {
        let has = |(view, _): &(View, ProjectDir)| match id.starts_with("tm_") {
            true => view.team_named(id).is_ok(),
            false => view.task_named(id).is_ok(),
        };
        if let Some((_, dir)) = near.as_ref().filter(|near| has(near)) {
            owners.insert(dir.name().to_owned());
        } else if id.split_once('_').is_some_and(|(_, digits)| digits.len() == ID_DIGITS) {
            // A fork has the same ids as its parent, so forks are searched last.
            let mut projects = context.home()?.projects();
            projects.sort_by_cached_key(ProjectDir::is_fork);
            let found = projects.into_iter().filter_map(open).find(has);
            owners.extend(found.map(|(_, dir)| dir.name().to_owned()));
        }
    }
    match owners.len() {
        0 | 1 => Ok(owners.pop_first()),
        _ => Err(Failure::usage(format!(
            "those ids belong to several projects ({}); ask about each project's by themselves",
            Vec::from_iter(owners).join(", ")
        ))),
    }
}
