//! Line icons on a grid of 16.

use maud::{Markup, html};

pub(crate) const OVERVIEW: &str = "M2 2h5v7H2zM9.5 2H14v4H9.5zM9.5 8.5H14V14H9.5zM2 11.5h5V14H2z";
pub(crate) const TRANSCRIPT: &str = "M2 3.5h12M2 8h12M2 12.5h7";
pub(crate) const CHAT: &str = "M2 2.5h12V11H7l-3 3v-3H2z";
pub(crate) const MAIL: &str = "M2 3h12v10H2zM2 4l6 5 6-5";
pub(crate) const BOARD: &str = "M2 2.5h12v11H2zM5 5.5v5M8 5.5v2.5M11 5.5v4";
pub(crate) const TASK: &str = "M2.5 2.5h11v11h-11zM5.5 8l2 2 3-4";
pub(crate) const TEAM: &str = "M6 2h4v4H6zM1.5 10h4v4h-4zM10.5 10h4v4h-4zM8 6v2M3.5 10V8h9v2";
pub(crate) const CALENDAR: &str = "M2 3.5h12V14H2zM2 7h12M5 2v3M11 2v3";
pub(crate) const PACK: &str = "M8 1.5l6 3v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7";
pub(crate) const FOLDER: &str = "M2 3h4l2 2h6v8H2z";
pub(crate) const DOCUMENT: &str = "M3 2h7l3 3v9H3zM6 8h4M6 11h4";
pub(crate) const SLIDERS: &str = "M2 4.5h12M2 11.5h12M6 2.5v4M10 9.5v4";
pub(crate) const THEME: &str = "M8 2a6 6 0 0 0 0 12A6 6 0 0 0 8 2v12M8 5h5M8 8h6M8 11h5";
pub(crate) const KEYS: &str = "M1.5 4h13v8h-13zM5.5 9.5h5M4.5 6.5h.1M8 6.5h.1M11.5 6.5h.1";

pub(crate) fn icon(path: &str) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
}
