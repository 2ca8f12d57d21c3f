//! `volery kb`: indexes and searches the knowledge base in this process, without running any agent.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use volery_kb::{EmbedError, Error, IndexStatus, Observer, Progress, SearchResults, SearchWarning};
use volery_project::Command;
use volery_project::trust::{self, Work};
use volery_runtime::{KbOverview, Knowledge};

use crate::exit::Failure;
use crate::output::note;
use crate::project::{Context, Runnable};

#[derive(Debug, clap::Subcommand)]
pub enum KbVerb {
    /// Update the index, and embed the new passages
    Index {
        /// Index only these notes or folders
        files: Vec<PathBuf>,
    },
    /// Print the passages that match best, with their file and line
    Search {
        /// What to search for
        #[arg(required = true)]
        query: Vec<String>,
        /// How many passages to print [default: `tools.kb.top_k`]
        #[arg(short = 'k', long, value_parser = clap::value_parser!(u32).range(1..=100))]
        top_k: Option<u32>,
    },
    /// Show what is indexed, and what is not yet
    Status,
}

pub async fn command(context: &Context, verb: KbVerb) -> Result<(), Failure> {
    let Runnable { loaded, origin, .. } = context.runnable(&context.source(None)?)?;
    // Trust is checked here, because the files are used directly, without a host that would check
    // it.
    trust::check(&loaded, origin.file.as_deref(), Work::Agents)?;
    let absent = || Failure::usage(Knowledge::ABSENT);
    // Check this first, since registering binds the project's name to this folder.
    loaded.spec.tools.kb.as_ref().and_then(|kb| kb.corpus_dir.as_ref()).ok_or_else(absent)?;
    let dir = context.home()?.register(&loaded.spec.name, &origin)?;
    let host = volery_runtime::connector(&dir, volery_runtime::IfNoHost::OnlyCommit);
    let knowledge = Knowledge::open(&loaded.spec, &origin.root, &dir, host).ok_or_else(absent)?;
    let knowledge = knowledge.observed_by(meter());
    if !matches!(verb, KbVerb::Status) && knowledge.is_budgeted() {
        // Spend is checked against the pinned configuration, so pin the current one, as `run` does.
        volery_runtime::for_user(&dir).commit(Command::Configure(loaded.spec.into())).await?;
    }
    match verb {
        KbVerb::Index { files } => {
            let from_here = |file: PathBuf| {
                Some(context.cwd.join(&file)).filter(|it| it.exists()).unwrap_or(file)
            };
            let files: Vec<_> = files.into_iter().map(from_here).collect();
            let indexed = knowledge.index(&files).await.map_err(failure)?;
            context.output.one(&indexed, ToString::to_string)?;
        }
        KbVerb::Search { query, top_k } => {
            let found = knowledge.search(&query.join(" "), top_k).await;
            let SearchResults { hits, shortfall } = found.map_err(failure)?;
            context.output.list(&hits, ToString::to_string)?;
            if hits.is_empty() {
                note("No note matches.");
            }
            match shortfall {
                Some(gap @ SearchWarning::Unembedded(_)) => {
                    note(format_args!("notice: {gap}. Run `volery kb index`."))
                }
                Some(gap) => note(format_args!("notice: {gap}")),
                None => {}
            }
        }
        KbVerb::Status => {
            let (overview, fault) = knowledge.status().await.map_err(failure)?;
            context.output.one(&overview, describe)?;
            fault.inspect(|fault| note(format_args!("notice: {fault}")));
        }
    }
    Ok(())
}

fn describe(overview: &KbOverview) -> String {
    let IndexStatus { notes, passages, outdated, unembedded } = overview.status;
    let mut lines = vec![
        format!("Corpus:  {}", overview.corpus_dir.display()),
        format!("Index:   {}", overview.index_file.display()),
        format!(
            "Model:   {}",
            overview.model.as_deref().unwrap_or("none; only the text is searched")
        ),
        format!("Indexed: {notes} notes, in {passages} passages"),
    ];
    if outdated > 0 {
        lines.push(format!(
            "Notes that are new, changed or deleted: {outdated}. Run `volery kb index`."
        ));
    }
    if let Some(count @ 1..) = unembedded {
        lines.push(format!("Passages not yet embedded: {count}. Run `volery kb index`."));
    }
    lines.join("\n")
}

fn failure(error: Error) -> Failure {
    match error {
        Error::EmptyQuery | Error::NoCorpus(_) | Error::NotANote { .. } => {
            Failure::usage(error.to_string())
        }
        Error::Embedding(EmbedError::OverBudget(_)) => {
            volery_project::Error::NeedsPerson(error.to_string()).into()
        }
        _ => io::Error::other(error).into(),
    }
}

/// Shows progress on stderr: as one redrawn line on a terminal, and otherwise as a line every two
/// seconds.
fn meter() -> Observer {
    let is_terminal = io::stderr().is_terminal();
    let interval = Duration::from_millis(if is_terminal { 100 } else { 2000 });
    let last_shown = Mutex::new(Instant::now());
    Arc::new(move |progress| {
        let (verb, things, done, total) = match progress {
            Progress::Notes { done, total } => ("Read", "notes", done, total),
            Progress::Embeddings { done, total } => ("Embedded", "passages", done, total),
        };
        let mut last_shown = last_shown.lock();
        if done == total || last_shown.elapsed() >= interval {
            *last_shown = Instant::now();
            let end = if is_terminal && done < total { '\r' } else { '\n' };
            let _ = write!(io::stderr(), "{verb} {done} of {total} {things}{end}");
        }
    })
}
