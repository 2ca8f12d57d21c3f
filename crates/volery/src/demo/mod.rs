//! `volery demo`: an ordinary backlog with a scripted model, written out and run afresh.

mod repository;

use std::fs;
use std::path::Path;

use volery_admin::maintenance::Removal;
use volery_project::{BacklogStatus, Error, Home, View, at};
use volery_sandbox::Isolation;
use volery_service::BacklogOptions;
use volery_spec::Backend;

use crate::backlog::{account, follow};
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::tasks::TargetProject;

const NAME: &str = "volery-demo";

pub async fn command(context: &Context) -> Result<Exit, Failure> {
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("you are an agent, and only the user can run the demo"));
    }
    let home = Home::from_env()?;
    let folder = home.path().join("demo");
    repository::check(&folder)?;
    check_sandbox()?;
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    let folder = folder.canonicalize().map_err(at(&folder))?;
    remove_last_run(&home, &folder).await?;
    repository::create(&folder)?;
    note(format_args!(
        "The model in this demo is scripted: its replies come from a file, and no provider is called.\n\
         The tools, the sandbox, the checks and Git are real. The files are in {}.\n\n\
         Three tasks are to land on the branch `night`. One makes a mistake that a check finds, two\n\
         add to the same changelog, and one waits for another.\n",
        folder.display()
    ));
    run(&Context { name: Some(NAME.into()), cwd: folder, output: context.output }).await
}

/// Without a sandbox, every command would wait for an approval.
fn check_sandbox() -> Result<(), Error> {
    match volery_sandbox::choose(&Backend::default()) {
        Ok(sandbox) if sandbox.isolation() != Isolation::None => Ok(()),
        _ => Err(Error::NotReady(
            "the demo needs a sandbox, and none works here. Install bubblewrap, or use Linux 5.13 or \
             later with Landlock. `volery doctor` says what this machine lacks"
                .into(),
        )),
    }
}

async fn remove_last_run(home: &Home, folder: &Path) -> Result<(), Error> {
    let Some(dir) = home.find(NAME)? else { return Ok(()) };
    if dir.origin()?.root != folder {
        return Err(Error::NotReady(format!("a project of yours has the demo's name, `{NAME}`")));
    }
    // An interrupted demo goes on in the background.
    for team in View::open(&dir).and_then(|view| view.backlog_rows()).unwrap_or_default() {
        if team.completed_at.is_none() {
            volery_runtime::for_user(&dir).cancel_team(&team.id).await?;
        }
    }
    Removal::of(home, NAME, true)?.carry_out().await.map(drop)
}

async fn run(context: &Context) -> Result<Exit, Failure> {
    let loaded = context.load(&context.source(None)?)?;
    let file = context.cwd.join("backlog.yaml");
    let backlog = volery_config::backlog::load(&file, &loaded.spec)?;
    let service = TargetProject::of(context, None)?.ready().await?;
    let options = BacklogOptions { unattended: true, ..BacklogOptions::default() };
    let team = service.run_backlog(&file, backlog, options).await?;
    let started = service.view()?.backlog(team.as_str())?;
    let Some(mut backlog) = follow::to_rest(&service, &started, 0).await? else {
        note("No longer waiting. The demo ends by itself in a few seconds.");
        return Ok(Exit::Interrupted);
    };
    // Those commands would act on the user's own folder.
    backlog.next.clear();
    note("");
    context.output.one(&backlog, account::text)?;
    if backlog.status != BacklogStatus::Landed {
        note("\n`volery doctor` says what this machine lacks.");
        return Ok(Exit::Failed);
    }
    if !context.output.json {
        let log = repository::git(&context.cwd, &["log", "--oneline", &backlog.branch])?;
        context.output.document(&format!("\n$ git log --oneline {}\n{log}", backlog.branch))?;
    }
    note(format_args!(
        "\n`volery tui -p {NAME}` shows every step.\n\
         Next, in a repository of your own: `volery init`, and then `volery backlog plan GOAL`."
    ));
    Ok(Exit::Done)
}
