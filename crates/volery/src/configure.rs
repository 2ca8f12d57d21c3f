//! `check`, `config` and `init`: commands about configuration, which run no agent.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;
use serde_json::json;
use volery_core::EventKind;
use volery_project::{Command, View, Window};
use volery_runtime::Client;
use volery_spec::text::printable;

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::{Context, Runnable};
use crate::start;

#[derive(Debug, Subcommand)]
pub enum ConfigVerb {
    /// Print the configuration with imports, profiles and defaults filled in
    Render {
        /// The project file [default: volery.yaml]
        file: Option<PathBuf>,
    },
    /// Print the JSON Schema of a project file
    Schema,
}

pub fn check(context: &Context, file: Option<PathBuf>) -> Result<(), Failure> {
    let loaded = context.load(&context.source(file)?)?;
    volery_project::check_prices(&loaded.spec)?;
    let risks = crate::trust::TrustSummary::of(&loaded)?;
    if context.output.json {
        context.output.list(&loaded.notices, |_| String::new())?;
        return Ok(context.output.list(&risks.notices(), |_| String::new())?);
    }
    if !loaded.notices.is_empty() {
        note(format_args!("{}\n", loaded.notices));
    }
    let spec = &loaded.spec;
    let agents = if spec.agents.is_empty() {
        "no agents".into()
    } else {
        format!("agents: {}", spec.roster().join(", "))
    };
    let standby: Vec<_> = spec.standby.keys().map(|id| id.as_str()).collect();
    let agents = match standby.is_empty() {
        true => agents,
        false => format!("{agents}; on standby: {}", standby.join(", ")),
    };
    Ok(context.output.document(&format!("{} is valid ({agents}){risks}", spec.name))?)
}

pub fn render(context: &Context, file: Option<PathBuf>) -> Result<(), Failure> {
    let loaded = context.load(&context.source(file)?)?;
    match context.output.json {
        true => context.output.one(&loaded.spec, |_| String::new())?,
        false => context.output.document(&volery_config::render(&loaded.spec))?,
    }
    Ok(())
}

pub fn schema(context: &Context) -> Result<(), Failure> {
    Ok(context.output.document(&format!("{:#}", volery_config::schema()))?)
}

pub async fn init(context: &Context, file: PathBuf) -> Result<Exit, Failure> {
    let Runnable { loaded, origin, .. } = context.runnable(&context.source(Some(file))?)?;
    let spec = Arc::new(loaded.spec);
    let verb = if volery_project::trust::home_of(&origin.root)?.find(&spec.name)?.is_some() {
        "Updated"
    } else {
        "Registered"
    };
    let dir = start::register(&spec, &origin, false).await?;
    let (mut client, flag) = (Client::open(&dir, false).await?, context.project_flag(&dir));
    client.send(Command::Configure(spec)).await?;
    let view = View::open(&dir)?;
    let is_settled = start::confirm_config(&mut client, &view, &flag).await?;
    for record in view.records(Window::After { cursor: client.first_seq(), limit: 100 })? {
        if let EventKind::Notice { text } = record.kind {
            note(printable(&text));
        }
    }
    client.close().await?;
    if !is_settled {
        return Ok(Exit::NeedsPerson);
    }
    let words =
        format!("{verb} {}. `volery run{}` runs it.", dir.name(), context.project_flag(&dir));
    context
        .output
        .one(&json!({"name": dir.name(), "state_folder": dir.path()}), |_| words.clone())?;
    Ok(Exit::Done)
}
