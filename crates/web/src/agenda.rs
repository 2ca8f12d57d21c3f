//! The plan and the schedules. Their controls call the same tools as agents do.

use std::cmp::Reverse;

use axum::extract::Query;
use maud::{Markup, html};
use volery_core::{PlanStatus, ScheduleStatus};
use volery_project::{PlanItemView, PlanView, ScheduleView};
use volery_spec::{ItemStatus, Priority, Spec, Tool};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::fields::{addressee, choice, drawer, fact, flag, line, priority, required_text};
use crate::frame::PathProject;
use crate::paging::Paging;
use crate::tabs::ProjectTab;
use crate::transcript::typed;
use crate::widgets::{Colour, empty, pill, plain, time};

const PAST_SCHEDULES: usize = 20;

fn tool(context: &PageContext, tool: Tool) -> String {
    let pack = if tool.name().starts_with("plan.") { "plan" } else { "scheduler" };
    format!("{}/tool-ui/{pack}/{}", context.api, tool.name())
}

/// The `before` parameter pages through past schedules, by their ids.
pub(crate) async fn page(project: PathProject, Query(paging): Query<Paging>) -> PageResult {
    let page = project.page(ProjectTab::Agenda, move |context| {
        let project = context.project;
        let (spec, plans) = (project.spec(), context.view.plans(project, true)?);
        let (past, open): (Vec<_>, Vec<_>) = plans.iter().partition(|plan| plan.is_archived);
        let mut ended: Vec<_> = (project.schedules())
            .filter(|it| it.status != ScheduleStatus::Active)
            .filter(|it| paging.before.is_none_or(|before| it.id.0 < before))
            .collect();
        ended.sort_by_key(|it| Reverse(it.id));
        let older = ended.get(PAST_SCHEDULES).map(|next| next.id.0 + 1);
        Ok(html! {
            .columns.top-aligned {
                .stack {
                    @for plan in &open { (open_plan(context, plan)) }
                    @if open.is_empty() {
                        section #no-plan .card.listing { h2 { "Plan" } (empty("There is no open plan.")) }
                        (drawer("new-plan", "Make a plan", false, plan_form(context, spec)))
                    }
                    @for plan in &past {
                        details.drawer.card id={ "past-plan-" (plan.id) } {
                            summary { span.grow { (plain(&plan.title)) } (plan_state(plan)) }
                            @if let Some(reason) = &plan.reason { p.muted { (plain(reason)) } }
                            ul.checklist { @for item in &plan.items { (plan_item(item, None)) } }
                        }
                    }
                }
                .stack {
                    section #schedules .card.listing {
                        h2 { "Schedules" }
                        @for it in &context.status.schedules { (schedule(context, it)) }
                        @if context.status.schedules.is_empty() { (empty("Nothing is scheduled.")) }
                    }
                    (schedule_forms(context, spec))
                    @if !ended.is_empty() {
                        section #past-schedules .card.listing {
                            h2 { "Past schedules" }
                            @for it in ended.iter().take(PAST_SCHEDULES) { (schedule(context, &context.view.schedule(project, it)?)) }
                        }
                    }
                    (paging.links("?", older))
                }
            }
        })
    });
    page.await
}

fn plan_state(plan: &PlanView) -> Markup {
    match plan.status {
        PlanStatus::Active => pill(Colour::Busy, "active"),
        PlanStatus::Done => pill(Colour::Good, "done"),
        PlanStatus::Abandoned => pill(Colour::Calm, "abandoned"),
    }
}

fn open_plan(context: &PageContext, plan: &PlanView) -> Markup {
    let (total, mark) = (plan.items.len(), tool(context, Tool::PlanItem));
    html! {
        section #plan .card {
            header.row { h2.grow { (plain(&plan.title)) } (plan_state(plan)) }
            .context.good {
                progress.grow value=(total - plan.open_items) max=(total) aria-label="Items closed" {}
                span.muted { (total - plan.open_items) " of " (total) " closed" }
            }
            ul.checklist { @for item in &plan.items { (plan_item(item, Some(&mark))) } }
            form #add-items .composer data-api=(tool(context, Tool::PlanUpdate)) {
                textarea name="itemsText" rows="1" required aria-label="New items" placeholder="Add items, one a line" {}
                button { "Add" }
            }
            @if let Some(instructions) = &plan.instructions { .notice.calm { (typed(instructions)) } }
            dl.facts {
                (fact("Owner", plain(plan.target_agent.as_str())))
                (fact("Made by", html! { (plain(&plan.created_by)) ", " (time(plan.created_at)) }))
                (fact("Nudges", html! { (plan.nudges) @if plan.max_nudges > 0 { " of " (plan.max_nudges) } }))
                @if let Some(at) = plan.next_nudge_at { (fact("Next nudge", time(at))) }
            }
            form.row data-api=(tool(context, Tool::PlanClose)) data-confirm="Close this plan?" {
                @if plan.open_items == 0 {
                    button.primary name="status" value="done" { "Close as done" }
                } @else {
                    button.danger name="status" value="abandoned" { "Abandon" }
                }
            }
        }
    }
}

/// `mark` is the route that changes the item's status, or `None` in an archived plan.
fn plan_item(item: &PlanItemView, mark: Option<&str>) -> Markup {
    let (status, words) = match item.status {
        ItemStatus::Tbd => ("tbd", "open"),
        ItemStatus::Done => ("done", "done"),
        ItemStatus::WontDo => ("wont_do", "skipped"),
    };
    html! {
        li data-status=(status) {
            span.tick role="img" aria-label=(words) {}
            .grow {
                span.words { (plain(&item.text)) }
                @if let Some(note) = &item.note { p.muted { (plain(note)) } }
            }
            @if let Some(mark) = mark {
                form data-api=(mark) {
                    input type="hidden" name="itemId" value=(item.id);
                    @if item.status == ItemStatus::Tbd {
                        button name="status" value="done" { "Done" }
                        button name="status" value="wont_do" { "Skip" }
                    } @else {
                        button name="status" value="tbd" { "Reopen" }
                    }
                }
            }
        }
    }
}

fn plan_form(context: &PageContext, spec: &Spec) -> Markup {
    html! {
        form.fields data-api=(tool(context, Tool::PlanCreate)) {
            label { "Title" input type="text" name="title" required; }
            (choice("Owner", "targetAgent", Some("The coordinator"), spec.members().map(|member| member.id)))
            (required_text("Items", "itemsText", "One on each line"))
            .across { (line("Instructions", "instructions", "Repeated in each nudge")) }
            .across { button.primary { "Create" } }
        }
    }
}

fn schedule(context: &PageContext, it: &ScheduleView) -> Markup {
    html! {
        article.item.message id={ "schedule-" (it.id) } {
            .grow {
                header.row {
                    b { (plain(&it.when)) }
                    span.muted { "to " (plain(&it.to)) }
                    @match it.status {
                        ScheduleStatus::Done => (pill(Colour::Good, "done")),
                        ScheduleStatus::Cancelled => (pill(Colour::Calm, "cancelled")),
                        ScheduleStatus::Active => {},
                    }
                }
                (typed(&it.body))
                p.muted {
                    @if let Some(at) = it.next_at { "Next " (time(at)) ". " }
                    @if let Some(at) = it.last_at { "Sent " (it.firings) "×, last " (time(at)) ". " }
                    "Set by " (plain(&it.created_by)) "."
                }
                @if let Some(why) = &it.suspended { p.notice.needs-you { "Suspended, because " (plain(why)) } }
                @if let Some(status) = it.held_while { p.notice.calm { "Held while the project is " (status) "." } }
            }
            @if it.status == ScheduleStatus::Active {
                form data-api=(tool(context, Tool::ScheduleCancel)) data-confirm="Cancel this schedule?" {
                    button.danger name="id" value=(it.id) { "Cancel" }
                }
            }
        }
    }
}

fn schedule_forms(context: &PageContext, spec: &Spec) -> Markup {
    let minutes = |label: &str, name: &str| {
        html! {
            label { (label) input type="number" name=(name) data-type="number" min="1" step="any"; }
        }
    };
    let form = |own: Tool, when: Markup| {
        html! {
            form.fields data-api=(tool(context, own)) {
                (required_text("Message", "body", ""))
                (when)
                label { "Time zone" input type="text" name="timezone" placeholder="UTC" data-zone; }
                (addressee(spec, spec.communication.coordinator_agent.as_str()))
                (priority(Priority::P3))
                .across { (flag("Hold it while the recipient is at work", "waitForQuiet")) }
                .across { button.primary { "Schedule" } }
            }
        }
    };
    let once = html! {
        (minutes("In minutes", "afterMinutes"))
        label { "Or at" input type="datetime-local" name="at"; }
    };
    let recurring = html! {
        (minutes("Every so many minutes", "everyMinutes"))
        label { "Or at this time" input type="time" name="time"; }
        (choice("On", "weekday", Some("Every day"), ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]))
        (line("Or by cron", "cron", "0 9 * * 1-5"))
    };
    html! {
        (drawer("once", "Schedule a message", false, form(Tool::ScheduleOnce, once)))
        (drawer("recurring", "Schedule a recurring message", false, form(Tool::ScheduleRecurring, recurring)))
    }
}
