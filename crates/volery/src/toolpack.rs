//! `volery toolpack`: the custom toolpacks of the pinned configuration, and their entries.

use serde_json::Value;
use volery_project::{ProjectDir, View};
use volery_runtime::{PackView, call_entry, list_packs};
use volery_spec::{Spec, UiEntry};

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;
use crate::show;

#[derive(Debug, clap::Subcommand)]
pub enum ToolpackVerb {
    /// List your own toolpacks, with their tools and entries
    List,
    /// Run one of a toolpack's entries, and print its output
    Call {
        /// The toolpack's id
        pack: String,
        /// The entry's id, as `volery toolpack list` shows it
        entry: String,
        /// The entry's input, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}", value_parser = parse)]
        input: Value,
    },
}

fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

pub async fn command(context: &Context, verb: ToolpackVerb) -> Result<(), Failure> {
    let is_registered = context.name.is_some() || context.default_project()?.is_some();
    match verb {
        ToolpackVerb::List => {
            let packs = match is_registered {
                true => list_packs(&*pinned(context, &context.project()?)?),
                false => list_packs(&context.load(&context.source(None)?)?.spec),
            };
            let show =
                |packs: &[PackView]| packs.iter().map(describe).collect::<Vec<_>>().join("\n");
            context.output.table(&packs, show, "This project has no custom toolpack.")?;
        }
        ToolpackVerb::Call { .. } if !is_registered && context.agent_token()?.is_none() => {
            return Err(Failure::usage(
                "no project has been run from this folder. Register one with `volery init FILE`, or name one with --project.",
            ));
        }
        ToolpackVerb::Call { pack, entry, input } => {
            let dir = context.project()?;
            pinned(context, &dir)?;
            let result = call_entry(
                &dir,
                volery_runtime::connector(&dir, volery_runtime::IfNoHost::OnlyCommit),
                &pack,
                &entry,
                input,
            )
            .await?;
            match context.output.json {
                true => context.output.one(&result, |_| String::new())?,
                false => context.output.document(&result.output)?,
            }
        }
    }
    Ok(())
}

/// Returns the pinned configuration, and warns if the toolpacks on disk have been edited since.
fn pinned(context: &Context, dir: &ProjectDir) -> Result<std::sync::Arc<Spec>, Failure> {
    let spec = View::open(dir)?.spec()?;
    let now = context.load(&dir.origin()?.source(dir.name()));
    if now.is_ok_and(|now| now.spec.tools.toolpacks != spec.tools.toolpacks) {
        note(
            "The toolpacks have been edited. To apply the edits, run `volery init FILE` or `volery run`.",
        );
    }
    Ok(spec)
}

fn describe(pack: &PackView) -> String {
    let entry = |entry: &UiEntry| {
        let fields = entry.input_schema["properties"].as_object().into_iter().flatten();
        let fields: Vec<_> = fields.map(|(name, _)| name.as_str()).collect();
        let takes =
            if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) };
        format!("\n  {:<6}  {}{takes}: {}", show::name(&entry.kind), entry.id, entry.title)
    };
    let tools = pack.tools.iter().map(|tool| format!("\n  tool    {tool}"));
    let lines: String = tools.chain(pack.entries.iter().map(entry)).collect();
    format!("{}  {}{lines}", pack.id, pack.path.display())
}
