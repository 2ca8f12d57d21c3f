//! What surrounds every page: the top bar, and a project's header and tabs.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use volery_core::Status;
use volery_project::{StatusView, View};
use volery_server::{Code, Presence, Problem, Project, ProjectRegistry};

use crate::assets::FILES;
use crate::heading::{awake, heading, live_tasks};
use crate::icons::{self, icon};
use crate::needs;
use crate::widgets::{Mood, segment, worded};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tab {
    Overview,
    Agents,
    Chats,
    Messages,
    Tasks,
    Teams,
    Agenda,
    Tools,
    Artifacts,
    Report,
    Config,
}

/// Each with its path, its label, the key that follows `g`, and its icon.
const TABS: [(Tab, &str, &str, char, &str); 11] = [
    (Tab::Overview, "", "Overview", 'o', icons::OVERVIEW),
    (Tab::Agents, "/agents", "Transcripts", 'r', icons::TRANSCRIPT),
    (Tab::Chats, "/chats", "Chat", 'c', icons::CHAT),
    (Tab::Messages, "/messages", "Messages", 'm', icons::MAIL),
    (Tab::Tasks, "/tasks", "Tasks", 't', icons::TASK),
    (Tab::Teams, "/teams", "Teams", 'e', icons::TEAM),
    (Tab::Agenda, "/agenda", "Plan and schedules", 's', icons::CALENDAR),
    (Tab::Tools, "/tools", "Toolpacks", 'k', icons::PACK),
    (Tab::Artifacts, "/artifacts", "Artifacts", 'f', icons::FOLDER),
    (Tab::Report, "/report", "Report", 'v', icons::DOCUMENT),
    (Tab::Config, "/config", "Config", 'n', icons::SLIDERS),
];

const EVERYWHERE: [(&str, &str, char); 2] =
    [("/", "Projects", 'p'), ("/approvals", "Approvals", 'a')];

/// The project that the path's `{project}` names.
pub struct InProject(pub Arc<Project>);

/// What a project's page is made from: one state of the journal.
pub struct Scene<'a> {
    pub view: &'a View,
    pub status: &'a StatusView,
    pub presence: &'a Presence,
    /// `/projects/NAME`.
    pub base: &'a str,
    /// `/api/projects/NAME`.
    pub api: &'a str,
}

/// A problem, shown as a page.
pub struct Trouble(pub Problem);

pub type Page = Result<Markup, Trouble>;

impl<E: Into<Problem>> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let Problem { code, message, remedy } = self.0;
        let title = if code == Code::NotFound { "Not found" } else { "This page cannot be shown" };
        let body = html! {
            main #main .narrow.trouble {
                p.eyebrow { (code.status().as_u16()) }
                h1 { (title) }
                p { (worded(&message)) }
                // The API's remedy for a wrong name speaks of its own routes.
                @if code != Code::NotFound { p.muted { (worded(&remedy)) } }
                a.button href="/" { "All projects" }
            }
        };
        (code.status(), document(title, None, body)).into_response()
    }
}

impl FromRequestParts<Arc<ProjectRegistry>> for InProject {
    type Rejection = Trouble;

    async fn from_request_parts(
        parts: &mut Parts,
        registry: &Arc<ProjectRegistry>,
    ) -> Result<Self, Trouble> {
        let params = RawPathParams::from_request_parts(parts, registry).await.ok();
        let name = params.iter().flatten().find(|(key, _)| *key == "project");
        Ok(Self(registry.project(name.map_or("", |(_, name)| name))?))
    }
}

impl InProject {
    pub async fn page(
        &self,
        tab: Tab,
        render: impl FnOnce(&Scene) -> Result<Markup, Problem> + Send + 'static,
    ) -> Page {
        Ok(look(&self.0, move |scene| around(scene, tab, render(scene)?)).await?)
    }
}

async fn look<T: Send + 'static>(
    project: &Project,
    read: impl FnOnce(&Scene) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let (presence, base) = (project.presence(), format!("/projects/{}", segment(project.name())));
    let reading = project.read(move |view| {
        let (status, api) = (view.status(presence.is_hosted())?, format!("/api{base}"));
        read(&Scene { view, status: &status, presence: &presence, base: &base, api: &api })
    });
    reading.await
}

/// Reads every project, by name. One that fails does not spoil the others.
pub(crate) async fn survey<T: Send + 'static>(
    registry: &ProjectRegistry,
    read: fn(&Scene) -> Result<T, Problem>,
) -> Vec<(String, Result<T, Problem>)> {
    let mut found = Vec::new();
    for project in registry.projects() {
        found.push((project.name().into(), look(&project, read).await));
    }
    found
}

pub(crate) async fn not_found(uri: Uri) -> Trouble {
    Trouble(Problem::missing("page", uri.path()))
}

type Badge = (usize, Mood, &'static str);

/// What stands beside a tab, and what it counts.
fn count(scene: &Scene, tab: Tab, needs: usize) -> Result<Option<Badge>, Problem> {
    let status = scene.status;
    let open_items = status.plan.as_ref().map_or(0, |plan| plan.open_items);
    let in_chats = status.approvals.iter().filter(|open| open.chat.is_some()).count();
    let found = match tab {
        Tab::Overview => (needs, Mood::NeedsYou, "for you"),
        Tab::Agents => (awake(status), Mood::Busy, "awake"),
        Tab::Chats => (in_chats, Mood::NeedsYou, "to approve"),
        Tab::Tasks => match needs::stuck_tasks(status) {
            0 => (live_tasks(status), Mood::Busy, "under way"),
            stuck => (stuck, Mood::NeedsYou, "for you"),
        },
        Tab::Teams => teams(scene)?,
        Tab::Agenda => (open_items + status.schedules.len(), Mood::Calm, "open"),
        Tab::Report if status.status == Status::Submitted => (1, Mood::NeedsYou, "to review"),
        _ => return Ok(None),
    };
    Ok((found.0 > 0).then_some(found))
}

fn teams(scene: &Scene) -> Result<Badge, Problem> {
    let stuck: BTreeSet<_> = needs::stuck(scene)?.into_iter().filter_map(|it| it.team_id).collect();
    if !stuck.is_empty() || live_tasks(scene.status) == 0 {
        return Ok((stuck.len(), Mood::NeedsYou, "for you"));
    }
    let project = scene.view.project()?;
    let live = project.tasks().filter(|task| task.progress.status.is_live());
    let teams: BTreeSet<_> = live.filter_map(|task| task.definition.team.as_ref()).collect();
    Ok((teams.len(), Mood::Busy, "under way"))
}

fn around(scene: &Scene, current: Tab, content: Markup) -> Result<Markup, Problem> {
    let name = &scene.status.name;
    let label = TABS.iter().find(|(tab, ..)| *tab == current).map_or("", |tab| tab.2);
    let needs = scene.status.approvals.len() + needs::others(scene)?.len();
    let body = html! {
        #project .project {
            .rail { nav.tabs aria-label="Project" {
                @for (tab, path, label, key, picture) in TABS {
                    a href={ (scene.base) (path) } data-key=(key) aria-current=[(tab == current).then_some("page")] {
                        (icon(picture)) (label)
                        @if let Some((count, mood, what)) = count(scene, tab, needs)? {
                            span.pill.count.(mood.class()) title={ (count) " " (what) } { (count) }
                        }
                    }
                }
            } }
            main #main { (heading(scene, current)?) (content) }
        }
    };
    let mark = if needs > 0 { format!("({needs}) ") } else { String::new() };
    Ok(document(&format!("{mark}{label} · {name}"), Some(name), body))
}

/// A whole page. It follows `project`, or else every project.
pub fn document(title: &str, project: Option<&str>, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Volery" }
                link rel="icon" href="/assets/icon.svg";
                script src="/assets/theme.js" {}
                @for (name, _) in FILES.iter().filter(|(name, _)| name.ends_with(".css")) {
                    link rel="stylesheet" href={ "/assets/" (name) };
                }
                script type="module" src="/assets/main.js" {}
            }
            body data-project=[project] {
                a.skip href="#main" { "Skip to content" }
                header.top {
                    a.brand href="/" aria-label="Volery" { img src="/assets/icon.svg" alt=""; span { "Volery" } }
                    nav aria-label="Main" {
                        @for (path, label, key) in EVERYWHERE {
                            a href=(path) data-key=(key) aria-current=[(label == title).then_some("page")] { (label) }
                        }
                    }
                    span #connection role="status" data-keep {}
                    button #theme .quiet title="Switch between light and dark" { (icon(icons::THEME)) }
                    button #show-help .quiet title="Keyboard shortcuts" { (icon(icons::KEYS)) }
                }
                (body)
                (help())
                #toasts role="alert" data-keep {}
            }
        }
    }
}

fn help() -> Markup {
    let places = EVERYWHERE.iter().map(|(_, label, key)| (label, key));
    let places = places.chain(TABS.iter().map(|(_, _, label, key, _)| (label, key)));
    let others = [
        ("j", "Next item"),
        ("k", "Previous item"),
        ("t", "Light or dark"),
        ("Ctrl Enter", "Send what you typed"),
        ("Ctrl S", "Save a config file"),
        ("Esc", "Leave a field"),
        ("?", "This help"),
    ];
    let keys = |keys: &str| html! { dt { @for key in keys.split(' ') { kbd { (key) } } } };
    html! {
        dialog #help aria-label="Keyboard shortcuts" {
            form.row method="dialog" { h2.grow { "Keyboard shortcuts" } button { "Close" } }
            .shortcuts {
                dl { @for (label, key) in places { (keys(&format!("g {key}"))) dd { (label) } } }
                dl { @for (key, what) in others { (keys(key)) dd { (what) } } }
            }
        }
    }
}
