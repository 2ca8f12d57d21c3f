//! `status`, `messages`, `activations`, `events` and `history`. They read the journal directly, so
//! they need no host. With `--follow`, each commit of the host wakes them.

use std::collections::BTreeSet;

use clap::Args;
use serde::Serialize;
use volery_project::{ActivationStatus, Error, Home, ProjectDir, View, Window, disk};
use volery_runtime::Client;

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::show;

/// Rows read at a time, so that a long journal is never held in memory.
const PAGE: u64 = 1000;
const NEARLY_FULL: u64 = 4 << 20;

#[derive(Debug, Args)]
pub struct StatusFlags {
    /// The project's name, in place of --project
    #[arg(conflicts_with = "project")]
    pub name: Option<String>,
    /// List every project
    #[arg(long, conflicts_with_all = ["name", "follow"])]
    pub all: bool,
    /// Print the status again whenever it changes, while the project runs
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct TailArgs {
    /// Show only the last N [default: all]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<u64>,
    /// Keep printing new entries while the project runs
    #[arg(short, long)]
    pub follow: bool,
}

/// Calls `print` once, then after each commit for as long as a host runs.
async fn follow(
    dir: &ProjectDir,
    wanted: bool,
    mut print: impl FnMut() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let host = if wanted { Client::attach(dir, true).await? } else { None };
    print()?;
    let Some(mut host) = host else {
        if wanted {
            note("The project is not running, so there is nothing to follow.");
        }
        return Ok(());
    };
    loop {
        let changed = host.changed().await;
        print()?;
        match changed {
            Ok(()) => {}
            Err(Error::HostLeft) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Prints a list that only grows. `key` gives a row's cursor.
async fn list<T: Serialize>(
    context: &Context,
    args: TailArgs,
    read: impl Fn(&View, Window) -> Result<Vec<T>, Error>,
    key: impl Fn(&T) -> u64,
    show: impl Fn(&T) -> String,
) -> Result<(), Failure> {
    let dir = context.project()?;
    let view = View::open(&dir)?;
    let mut cursor = start(args, |window| read(&view, window), &key)?;
    follow(&dir, args.follow, || {
        loop {
            let rows = read(&view, Window::After { cursor, limit: PAGE })?;
            let Some(last) = rows.last() else { return Ok(()) };
            cursor = key(last);
            context.output.list(&rows, &show)?;
        }
    })
    .await
}

/// The cursor just before the last `--limit` rows. Keys count up from 1 without gaps.
fn start<T>(
    args: TailArgs,
    read: impl Fn(Window) -> Result<Vec<T>, Error>,
    key: impl Fn(&T) -> u64,
) -> Result<u64, Error> {
    let Some(limit) = args.limit else { return Ok(0) };
    Ok(read(Window::Last(1))?.last().map_or(0, key).saturating_sub(limit))
}

pub async fn messages(context: &Context, args: TailArgs) -> Result<(), Failure> {
    list(context, args, View::messages, |message| message.id.0, show::message).await
}

pub async fn events(context: &Context, args: TailArgs) -> Result<(), Failure> {
    list(context, args, View::events, |event| event.seq, show::event).await
}

/// When following, an activation is printed as it starts and again as it ends.
pub async fn activations(context: &Context, args: TailArgs) -> Result<(), Failure> {
    let dir = context.project()?;
    let view = View::open(&dir)?;
    let mut newest = start(args, |window| view.activations(window), |activation| activation.id.0)?;
    let mut open = BTreeSet::new();
    follow(&dir, args.follow, || {
        let cursor = open.first().map_or(newest, |oldest| oldest - 1);
        let mut rows = view.activations(Window::After { cursor, limit: u64::MAX })?;
        rows.retain(|row| match row.status {
            ActivationStatus::Running => open.insert(row.id.0),
            _ => open.remove(&row.id.0) || row.id.0 > newest,
        });
        newest = rows.last().map_or(newest, |row| newest.max(row.id.0));
        Ok(context.output.list(&rows, show::activation)?)
    })
    .await
}

pub async fn history(context: &Context, agent: &str, args: TailArgs) -> Result<(), Failure> {
    let dir = context.project()?;
    let view = View::open(&dir)?;
    let agent = view.agent_named(agent)?;
    let (mut cursor, mut limit) = (0, args.limit);
    follow(&dir, args.follow, || {
        let entries = view.history(&agent, cursor)?;
        cursor = entries.last().map_or(cursor, |entry| entry.seq);
        let skipped = limit.take().map_or(0, |limit| (entries.len() as u64).saturating_sub(limit));
        Ok(context.output.list(entries.iter().skip(skipped as usize), show::history)?)
    })
    .await?;
    if cursor == 0 && !context.output.json {
        note(format_args!("`{agent}` has not worked yet, so it has no conversation."));
    }
    Ok(())
}

pub async fn status(context: &Context, args: StatusFlags) -> Result<Exit, Failure> {
    let home = context.home()?;
    let chosen = match args.name.as_ref().or(context.name.as_ref()) {
        _ if args.all => None,
        Some(name) => Some(home.named(name)?),
        None if args.follow || context.agent_token()?.is_some() => Some(context.project()?),
        None => context.default_project().unwrap_or(None),
    };
    let Some(dir) = chosen else { return all_projects(context, &home).await };
    let (view, hosted, flag) =
        (View::open(&dir)?, is_hosted(&dir).await, context.project_flag(&dir));
    // A background host that a full disk stopped could not write that to its log, so warn here.
    if disk::free_bytes(dir.path()).is_ok_and(|free| free < NEARLY_FULL) {
        let folder = dir.path().display();
        note(format_args!("warning: the disk that holds {folder} is full, or nearly so."));
    }
    let mut last = String::new();
    follow(&dir, args.follow, || {
        let status = view.status(hosted && view.project()?.head().hosted)?;
        let words = show::status(&status, &flag).to_string();
        if words != last {
            context.output.one(&status, |_| words.clone())?;
            last = words;
        }
        Ok(())
    })
    .await?;
    Ok(Exit::Done)
}

/// Lists every project. If one cannot be read, shows the others and then fails.
async fn all_projects(context: &Context, home: &Home) -> Result<Exit, Failure> {
    let (mut statuses, mut exit) = (Vec::new(), Exit::Done);
    for dir in home.projects() {
        let hosted = is_hosted(&dir).await;
        match View::open(&dir).and_then(|view| view.status(hosted)) {
            Ok(status) => statuses.push(status),
            Err(error) => {
                note(format_args!("error: {}: {error}", dir.name()));
                exit = Exit::Failed;
            }
        }
    }
    match context.output.json {
        true => context.output.list(&statuses, |_| String::new())?,
        false if statuses.is_empty() && exit == Exit::Failed => {}
        false if statuses.is_empty() => note("There are no projects yet. Try `volery demo`."),
        false => context.output.one(&statuses, |statuses| show::projects(statuses))?,
    }
    Ok(exit)
}

/// Whether some process runs the project, even one that refuses this client.
pub async fn is_hosted(dir: &ProjectDir) -> bool {
    !matches!(Client::attach(dir, false).await, Ok(None))
}
