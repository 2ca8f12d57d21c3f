//! The parts of forms and of lists of facts.

use std::fmt::Display;

use maud::{Markup, html};
use volery_spec::{Priority, Spec};

use crate::widgets::plain;

/// A form that stays folded until it is wanted.
pub fn drawer(id: &str, label: &str, is_open: bool, form: Markup) -> Markup {
    html! { details.drawer.card id=(id) open[is_open] { summary { (label) } (form) } }
}

pub fn line(label: &str, name: &str, hint: &str) -> Markup {
    html! { label { (label) input type="text" name=(name) placeholder=(hint); } }
}

pub fn required_text(label: &str, name: &str, hint: &str) -> Markup {
    html! { label.across { (label) textarea name=(name) rows="3" placeholder=(hint) required {} } }
}

pub fn flag(label: &str, name: &str) -> Markup {
    html! { label.flag { input type="checkbox" name=(name); (label) } }
}

/// A drop-down list. With `unset`, it starts with an option of that label, which leaves the field
/// out.
pub fn choice(
    label: &str,
    name: &str,
    unset: Option<&str>,
    values: impl IntoIterator<Item = impl Display>,
) -> Markup {
    html! {
        label { (label) select name=(name) {
            @if let Some(unset) = unset { option value="" { (unset) } }
            @for value in values { option value=(value) { (plain(&value.to_string())) } }
        } }
    }
}

/// A drop-down list of agents and channels. `composer.js` names the field `recipient` or `channel`,
/// to match the choice.
pub fn addressee(spec: &Spec, chosen: &str) -> Markup {
    let is_channel = spec.channels.iter().any(|channel| channel.as_str() == chosen);
    let option =
        |name: &str| html! { option value=(name) selected[name == chosen] { (plain(name)) } };
    html! {
        label { "To"
            select name=(if is_channel { "channel" } else { "recipient" }) data-addressee {
                optgroup label="Agents" data-name="recipient" {
                    @for member in spec.members() { (option(member.id.as_str())) }
                }
                optgroup label="Channels" data-name="channel" {
                    @for channel in &spec.channels { (option(channel.as_str())) }
                }
            }
        }
    }
}

pub fn priority(chosen: Priority) -> Markup {
    let meanings = [
        (Priority::P0, "interrupt now"),
        (Priority::P1, "at its next step"),
        (Priority::P2, "after its turn"),
        (Priority::P3, "after all else"),
    ];
    html! {
        label { "Priority" select name="priority" {
            @for (priority, meaning) in meanings {
                option value=(priority) selected[priority == chosen] { (priority) ": " (meaning) }
            }
        } }
    }
}

/// A button that asks for confirmation. Afterwards it goes to the page `then`, if one is given.
pub fn confirm_button(
    method: &str,
    url: &str,
    label: &str,
    question: &str,
    then: Option<&str>,
) -> Markup {
    html! {
        form.inline data-api=(url) data-method=(method) data-confirm=(question) data-then=[then] {
            button.danger { (label) }
        }
    }
}

/// One pair of a `dl.facts`.
pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}
