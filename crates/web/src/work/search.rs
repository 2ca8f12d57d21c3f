//! The form that searches and filters a list. `assets/search.js` applies it as the user types.

use maud::{Markup, html};

use crate::widgets::plain;

/// Words that a row must all have, in any order and in any case.
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(query: &str) -> Self {
        Self(query.split_whitespace().map(str::to_lowercase).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_in(&self, texts: &[&str]) -> bool {
        let text = texts.join("\n").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

pub(super) fn form(query: &str, filters: Markup) -> Markup {
    html! {
        form #search .search role="search" {
            input type="search" name="q" value=(query) aria-label="Search" placeholder="Search by objective, name or id";
            (filters)
        }
    }
}

/// `options` are values with their labels. The empty value stands for no filter.
pub(super) fn filter<'a>(
    label: &str,
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            @for (value, words) in options { option value=(value) selected[value == chosen] { (plain(words)) } }
        }
    }
}
