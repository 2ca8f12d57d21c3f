//! The HTML document around every page: its head, the top bar, the keyboard help, and error pages.

use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use volery_server::{Code, Problem};

use crate::assets::FILES;
use crate::icons::{self, icon};
use crate::tabs::TABS;
use crate::widgets::with_code_spans;

const EVERYWHERE: [(&str, &str, char); 2] =
    [("/", "Projects", 'p'), ("/approvals", "Approvals", 'a')];

/// A problem, shown as a page.
pub struct ErrorPage(pub Problem);

pub type PageResult = Result<Markup, ErrorPage>;

impl<E: Into<Problem>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let Problem { code, message, remedy } = self.0;
        let title = if code == Code::NotFound { "Not found" } else { "This page cannot be shown" };
        let body = html! {
            main #main .narrow.trouble {
                p.eyebrow { (code.status().as_u16()) }
                h1 { (title) }
                p { (with_code_spans(&message)) }
                // The remedy for a wrong name refers to API routes, which would not help on a page.
                @if code != Code::NotFound { p.muted { (with_code_spans(&remedy)) } }
                a.button href="/" { "All projects" }
            }
        };
        (code.status(), document(title, None, body)).into_response()
    }
}

pub(crate) async fn not_found(uri: Uri) -> ErrorPage {
    ErrorPage(Problem::missing("page", uri.path()))
}

/// Wraps `body` in a whole document, which reloads when `project` changes, or without one when any
/// project does.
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
