//! Routes for the panels and actions of toolpacks, including the built-in ones, and for plans and
//! schedules.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use volery_core::AgendaAnswer;
use volery_project::{Command, Error, PlanView, ScheduleView, View, Window};
use volery_runtime::{IfNoHost, PackResult, PackView, call_entry, list_packs};
use volery_service::Object;
use volery_spec::text::one_line;
use volery_spec::{BuiltinPack, Tool, UiEntry, UiKind};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, ProjectScope, Query};
use super::paging::List;
use super::schema::request_schema;
use super::steering::MessageBody;
use crate::Problem;

const PANEL_ROWS: u64 = 50;
/// How many of the latest calls an activity panel searches.
const RECENT_CALLS: u64 = 1000;
const LINE_CHARS: usize = 200;

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Toolpacks, plans and schedules")
        .get("/toolpacks", packs, "The custom toolpacks, with their tools and entries")
        .get("/tool-ui", list, "The entries of every toolpack, including the built-in ones")
        .post("/tool-ui/{pack}/{entry}", call, "Run an entry, with its input as the body")
        .get("/plans", plans, "The open plan")
        .get("/schedules", schedules, "The active schedules")
}

#[derive(Serialize, JsonSchema)]
struct PackEntry {
    pack: String,
    #[serde(flatten)]
    entry: UiEntry,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct All {
    /// Also list the ones that ended most recently.
    #[serde(default)]
    all: bool,
}

#[derive(Clone, Copy)]
enum BuiltIn {
    Panel(fn(&View) -> Result<PackResult, Error>),
    Send,
    Call(Tool),
}

/// The built-in entries, each with its toolpack, id and title.
fn built_in() -> Vec<(&'static str, &'static str, &'static str, BuiltIn)> {
    use BuiltIn::*;
    let mut entries = vec![
        ("core", "project.stats", "Project statistics", Panel(stats)),
        ("core", "messages.conversation", "Latest messages", Panel(conversation)),
        ("core", "messages.send", "Send a message", Send),
        ("core", "coordination.signals", "Pending signals", Panel(signals)),
        ("core", "completion.report", "Report", Panel(report)),
        ("core", "file.activity", "File activity", Panel(|view| activity(view, "file."))),
        ("shell", "shell.activity", "Shell activity", Panel(|view| activity(view, "shell."))),
        ("web", "web.activity", "Web activity", Panel(|view| activity(view, "web."))),
        ("plan", "plan.board", "Plan", Panel(|view| board(view, false))),
        ("scheduler", "schedule.jobs", "Schedules", Panel(jobs)),
    ];
    for tool in Tool::ALL.into_iter().filter(|tool| tool.is_for_agenda()) {
        let pack = if tool.pack() == Some(BuiltinPack::Plan) { "plan" } else { "scheduler" };
        entries.push((pack, tool.name(), tool.name(), Call(tool)));
    }
    entries
}

fn panel(lines: impl Iterator<Item = String>, metadata: Value) -> PackResult {
    let output = lines.map(|line| one_line(&line, LINE_CHARS)).collect::<Vec<_>>().join("\n");
    let output = if output.is_empty() { "There is nothing to show.".into() } else { output };
    PackResult { output, title: None, metadata: Some(metadata) }
}

fn stats(view: &View) -> Result<PackResult, Error> {
    let counts = view.counts()?;
    let metrics: Vec<_> =
        counts.iter().map(|(label, value)| json!({"label": label, "value": value})).collect();
    Ok(panel(
        counts.iter().map(|(name, count)| format!("{name}: {count}")),
        json!({"metrics": metrics}),
    ))
}

fn conversation(view: &View) -> Result<PackResult, Error> {
    let messages = view.messages(Window::Last(PANEL_ROWS))?;
    let lines = messages.iter().map(|it| format!("{} to {}: {}", it.sender, it.to, it.body));
    Ok(panel(lines, json!({"message_ids": messages.iter().map(|it| it.id).collect::<Vec<_>>()})))
}

fn signals(view: &View) -> Result<PackResult, Error> {
    let project = view.project()?;
    let counts = project.agents().map(|(id, _)| (id, project.inbox(id).count()));
    let counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
    let metrics: Vec<_> =
        counts.iter().map(|(id, count)| json!({"label": id, "value": count})).collect();
    Ok(panel(
        counts.iter().map(|(id, count)| format!("{id}: {count} pending")),
        json!({"metrics": metrics}),
    ))
}

fn report(view: &View) -> Result<PackResult, Error> {
    let output = view.report()?.unwrap_or_else(|| "No report has been submitted.".into());
    Ok(PackResult { output, ..PackResult::default() })
}

fn activity(view: &View, prefix: &str) -> Result<PackResult, Error> {
    let mut calls = view.tool_calls(None, Window::Last(RECENT_CALLS))?;
    calls.retain(|call| call.tool.starts_with(prefix));
    calls.drain(..calls.len().saturating_sub(PANEL_ROWS as usize));
    let lines = calls.iter().map(|call| {
        let agent = call.agent.as_ref().map_or("", |agent| agent.as_str());
        format!(
            "{agent} {}{} {}",
            call.tool,
            if call.failed { " (failed)" } else { "" },
            call.arguments
        )
    });
    Ok(panel(lines, json!({"calls": calls})))
}

fn board(view: &View, all: bool) -> Result<PackResult, Error> {
    let plans = view.plans(&view.project()?, all)?;
    let lines = plans.iter().flat_map(|plan| {
        let items =
            plan.items.iter().map(|item| format!("- {} ({}): {}", item.id, item.status, item.text));
        [plan.title.clone()].into_iter().chain(items)
    });
    Ok(panel(lines, json!({"plans": plans})))
}

fn jobs(view: &View) -> Result<PackResult, Error> {
    Ok(schedule_panel(&view.schedules(&view.project()?, false)?))
}

fn schedule_panel(schedules: &[ScheduleView]) -> PackResult {
    let lines =
        schedules.iter().map(|it| format!("{}: {}, to {}: {}", it.id, it.when, it.to, it.body));
    panel(lines, json!({"schedules": schedules}))
}

async fn packs(scope: ProjectScope) -> ApiResult<List<PackView>> {
    scope.read(|view| Ok(list_packs(&*view.spec()?).into())).await
}

async fn list(scope: ProjectScope) -> ApiResult<List<PackEntry>> {
    let describe = |(pack, id, title, what): (&str, &str, &str, BuiltIn)| {
        let (kind, description, input_schema) = match what {
            BuiltIn::Panel(_) => (UiKind::Panel, None, json!({"type": "object", "properties": {}})),
            BuiltIn::Send => (UiKind::Action, None, request_schema::<MessageBody>().to_value()),
            BuiltIn::Call(tool) => {
                let definition = volery_tools::definition(tool);
                let only_reads = matches!(tool, Tool::PlanStatus | Tool::ScheduleList);
                let kind = if only_reads { UiKind::Panel } else { UiKind::Action };
                (kind, Some(definition.description.into()), definition.parameters)
            }
        };
        let entry = UiEntry {
            id: id.into(),
            title: title.into(),
            kind,
            description,
            input_schema,
            submit_label: None,
        };
        PackEntry { pack: pack.into(), entry }
    };
    scope
        .read(move |view| {
            let custom = list_packs(&*view.spec()?).into_iter().flat_map(
                |PackView { id, entries, .. }| {
                    entries.into_iter().map(move |entry| PackEntry { pack: id.clone(), entry })
                },
            );
            Ok(built_in().into_iter().map(describe).chain(custom).collect::<Vec<_>>().into())
        })
        .await
}

async fn call(
    scope: ProjectScope,
    Path((_, pack, id)): Path<(String, String, String)>,
    key: IdempotencyKey,
    JsonBody(input): JsonBody<Object>,
) -> ApiResult<PackResult> {
    let packs = scope.project.read(|view| Ok(list_packs(&*view.spec()?))).await?;
    if packs.iter().any(|it| it.id == pack && it.entries.iter().any(|entry| entry.id == id)) {
        let call = async move |dir| {
            let host = volery_runtime::connector(&dir, IfNoHost::OnlyCommit);
            Ok(call_entry(&dir, host, &pack, &id, input.into()).await?)
        };
        return scope.detached(call).await;
    }
    match built_in().into_iter().find(|it| it.0 == pack && it.1 == id).map(|it| it.3) {
        None => {
            Err(Problem::missing("entry", format!("{pack}/{id}")).remedy("`tool-ui` lists them."))
        }
        Some(BuiltIn::Panel(_)) if !input.is_empty() => {
            Err(Problem::invalid(format!("`{id}` takes no input")))
        }
        Some(BuiltIn::Panel(show)) => scope.read(move |view| Ok(show(view)?)).await,
        Some(BuiltIn::Send) => {
            let message: MessageBody = serde_json::from_value(input.into())
                .map_err(|error| Problem::invalid(one_line(&error.to_string(), LINE_CHARS)))?;
            let created = scope.send(key, message.into_command()?).await?.created;
            Ok(Json(panel(["Sent.".into()].into_iter(), json!({"message_id": created.message}))))
        }
        Some(BuiltIn::Call(tool)) => {
            let all = input.get("includeArchived") == Some(&Value::Bool(true));
            let command = Command::Call { tool, arguments: input.into() };
            let answer = scope.send(key, command).await?.created.answer;
            scope
                .read(move |view| match answer.as_deref() {
                    Some(AgendaAnswer::Schedules { schedules, .. }) => {
                        let project = view.project()?;
                        let rows = schedules.iter().map(|it| view.schedule(&project, it));
                        Ok(schedule_panel(&rows.collect::<Result<Vec<_>, _>>()?))
                    }
                    _ => Ok(board(view, all)?),
                })
                .await
        }
    }
}

async fn plans(scope: ProjectScope, Query(All { all }): Query<All>) -> ApiResult<List<PlanView>> {
    scope.read(move |view| Ok(view.plans(&view.project()?, all)?.into())).await
}

async fn schedules(
    scope: ProjectScope,
    Query(All { all }): Query<All>,
) -> ApiResult<List<ScheduleView>> {
    scope.read(move |view| Ok(view.schedules(&view.project()?, all)?.into())).await
}
