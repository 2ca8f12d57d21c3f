//! Before any agent works: which state it goes on from, and whether that is what was meant.

use std::sync::Arc;

use volery_core::Outlook;
use volery_runtime::{Client, Command, Home, Letter, Origin, ProjectDir, View};
use volery_spec::Spec;

use crate::exit::Failure;
use crate::output::note;
use crate::prompt::{Prompt, send_answer};
use crate::show;

/// Registers the project. Changed files wait for approval in the project that was running when they
/// changed, so a new name or a fresh start is no way round that.
pub async fn register(
    spec: &Spec,
    origin: &Origin,
    is_afresh: bool,
) -> Result<ProjectDir, Failure> {
    let home = Home::of(&origin.root)?;
    for dir in home.projects().into_iter().filter(|dir| is_afresh || dir.name() != spec.name) {
        let Some(theirs) = dir.origin().ok().filter(|theirs| theirs.root == origin.root) else {
            continue;
        };
        let project = View::open(&dir)?.project()?;
        let source = theirs.source(dir.name());
        let now = project
            .is_config_suspect()
            .then(|| volery_config::load(&source, &|name| std::env::var(name).ok()));
        if let Some(Ok(changed)) =
            now.filter(|now| now.as_ref().is_ok_and(|now| now.spec != **project.spec()))
        {
            Client::once(&dir, Command::Configure(Arc::new(changed.spec))).await?;
            return Err(Failure::NeedsPerson(format!(
                "the configuration changed during a tool call of `{0}`. Allow that with `volery approvals -p {0}`, or undo it.",
                dir.name()
            )));
        }
    }
    Ok(home.register(&spec.name, origin)?)
}

/// Asks about a configuration that an agent may have written. Returns false if it is left open.
pub async fn settle_config(client: &mut Client, view: &View, flag: &str) -> Result<bool, Failure> {
    if let Some(approval) = view.approvals()?.iter().find(|approval| approval.agent.is_none()) {
        let mut prompt = Prompt::default();
        let answer = if prompt.can_ask() {
            prompt.ask(approval);
            prompt.answer().await
        } else {
            note(show::approval(approval));
            None
        };
        let Some((id, verdict)) = answer else {
            note(format_args!(
                "Answer with `volery approvals{flag} allow {0}` or `deny {0}`, and run this again.",
                approval.id
            ));
            return Ok(false);
        };
        send_answer(client, id, verdict).await?;
    }
    if view.project()?.head().declined.is_some() {
        note(
            "The files hold a change that you denied, so the configuration from before it applies.",
        );
    }
    Ok(true)
}

pub async fn afresh(
    spec: &Arc<Spec>,
    origin: &Origin,
    letter: Option<&Letter>,
) -> Result<ProjectDir, Failure> {
    volery_runtime::rehearse(spec, letter)?;
    if let Some(archive) = register(spec, origin, true).await?.archive()? {
        note(format_args!("The earlier run is kept in {}.", archive.display()));
    }
    register(spec, origin, false).await
}

/// Returns the message too, unless it is already waiting.
pub async fn resume(
    spec: &Arc<Spec>,
    origin: &Origin,
    mut letter: Option<Letter>,
) -> Result<(ProjectDir, Option<Letter>), Failure> {
    let home = Home::of(&origin.root)?;
    if let Some(dir) = home.find(&spec.name)?
        && let known = dir.origin()?
        && known.root == origin.root
    {
        let view = View::open(&dir)?;
        let project = view.project()?;
        let sources = |origin: &Origin| origin.sources.first().cloned();
        let is_reported = project.outlook() == Outlook::Reported && letter.is_none();
        if project.head().begun
            && project.spec().task != spec.task
            && (is_reported || sources(&known) != sources(origin))
        {
            return Err(Failure::usage(format!(
                "the project `{}` holds the work of another task. Pass --new to archive that, or --project NAME to keep both.",
                spec.name
            )));
        }
        if project.head().begun && project.spec() != spec && !project.is_config_suspect() {
            note("The configuration has changed since the last run. The new one applies.");
        }
        // After a missing key or a wrong URL, people run the same command again.
        if !project.head().hosted
            && letter.as_ref().map(|letter| view.is_unanswered(letter)).transpose()? == Some(true)
        {
            note("That message is still waiting from the last run, so it is not sent twice.");
            letter = None;
        }
    }
    Ok((register(spec, origin, false).await?, letter))
}
