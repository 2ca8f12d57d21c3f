//! What the configuration offers to tasks: strategies, roles and engines.

use clap::Subcommand;
use volery_project::{EngineView, RoleView, SkeletonTask, StrategyView};
use volery_spec::text::one_line;

use super::TargetProject;
use super::show::or_dash;
use crate::exit::Failure;
use crate::project::Context;
use crate::show::{name, table};

const DESCRIPTION_CHARS: usize = 80;

#[derive(Debug, Subcommand)]
pub enum StrategyVerb {
    /// List the strategies
    List,
    /// Show what a strategy's coordinator is told, and the tasks that it suggests
    Show {
        /// The strategy's name
        strategy: String,
        /// Fill this objective into the prompt
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        objective: Option<String>,
    },
}

pub fn strategy(context: &Context, verb: StrategyVerb) -> Result<(), Failure> {
    let (spec, _) = TargetProject::of(context, None)?.config()?;
    let StrategyVerb::Show { strategy, objective } = verb else {
        let row = |StrategyView { name, strategy, .. }: &StrategyView| {
            let about = strategy.description.as_ref().or(strategy.intent.as_ref());
            let about = about.map(|text| one_line(text, DESCRIPTION_CHARS));
            [name.clone(), strategy.checks.len().to_string(), about.unwrap_or_default()]
        };
        let show = |all: &[StrategyView]| table(["STRATEGY", "CHECKS", ""], all.iter().map(row));
        let none = "The configuration has no `strategies`.";
        return Ok(context.output.table(&StrategyView::all(&spec), show, none)?);
    };
    let row = |task: &SkeletonTask| {
        let [role, kind] = [or_dash(task.role.as_ref()), or_dash(task.agent_kind.as_ref())];
        let when = if task.conditional { "only if called for" } else { "" };
        [
            task.slot.clone(),
            or_dash(task.position),
            role,
            kind,
            or_dash(task.model.as_ref()),
            when.into(),
        ]
    };
    let shown = StrategyView::named(&spec, &strategy)?.rendered(objective.as_deref());
    Ok(context.output.one(&shown, |StrategyView { prompt, task_skeleton, .. }| {
        let slots = task_skeleton.iter().filter(|slots| !slots.is_empty()).map(|slots| {
            table(["SLOT", "POSITION", "ROLE", "ENGINE", "MODEL", ""], slots.iter().map(row))
        });
        prompt.iter().cloned().chain(slots).collect::<Vec<_>>().join("\n\n")
    })?)
}

pub fn roles(context: &Context) -> Result<(), Failure> {
    let (spec, _) = TargetProject::of(context, None)?.config()?;
    let row = |role: &RoleView| {
        let about = one_line(&role.description, DESCRIPTION_CHARS);
        [
            role.id.to_string(),
            or_dash(role.agent_kind.as_ref()),
            or_dash(role.model.as_ref()),
            about,
        ]
    };
    let show = |all: &[RoleView]| table(["ROLE", "ENGINE", "MODEL", ""], all.iter().map(row));
    Ok(context.output.table(&volery_project::roles(&spec, context.output.json), show, "")?)
}

pub fn engines(context: &Context) -> Result<(), Failure> {
    let (spec, root) = TargetProject::of(context, None)?.config()?;
    let row = |engine: &EngineView| {
        let program = match &engine.program {
            Some(program) => program.display().to_string(),
            None if engine.installed => "Volery's own loop".into(),
            None => "not installed".into(),
        };
        [engine.agent_kind.to_string(), name(&engine.permissions), program]
    };
    let show =
        |all: &[EngineView]| table(["ENGINE", "PERMISSIONS", "PROGRAM"], all.iter().map(row));
    Ok(context.output.table(&volery_project::engines(&spec, &root), show, "")?)
}
