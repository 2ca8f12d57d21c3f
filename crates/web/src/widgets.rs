//! Small pieces that several pages share. Text from outside reaches a page through [`plain`],
//! [`code`], [`diff`] or `markdown`.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use volery_core::{Usage, Usd};
use volery_project::Time;
use volery_spec::text::printable;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The colour of a state. The variants are sorted by urgency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Colour {
    Bad,
    NeedsYou,
    Busy,
    Good,
    Calm,
}

impl Colour {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::NeedsYou => "needs-you",
            Self::Busy => "busy",
            Self::Good => "good",
            Self::Calm => "calm",
        }
    }
}

/// Percent-encodes one segment of a path, or one value of a query.
pub fn segment(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

/// Text with its control and reordering characters spelled out.
pub fn plain(text: &str) -> Markup {
    html! { (printable(text)) }
}

pub fn code(text: &str) -> Markup {
    html! { pre.code tabindex="0" { code { (plain(text)) } } }
}

/// Renders one of Volery's own messages, with its `quoted` parts as code.
pub fn with_code_spans(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return plain(text);
    }
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (plain(part)) } } @else { (plain(part)) }
        }
    }
}

/// Each line of a unified diff, with its class.
pub(crate) fn diff_lines(text: &str) -> Vec<(&'static str, &str)> {
    let lines: Vec<&str> = text.lines().collect();
    let opens_file = |place: usize| {
        let mut starts = ["--- ", "+++ ", "@@"].into_iter().zip(place..);
        starts.all(|(start, at)| lines.get(at).is_some_and(|it| it.starts_with(start)))
    };
    let class = |place: usize| match lines[place].as_bytes() {
        _ if opens_file(place) || opens_file(place.saturating_sub(1)) => "filename",
        [b'@', b'@', ..] | [b'd', b'i', b'f', b'f', b' ', ..] => "hunk",
        [b'+', ..] => "added",
        [b'-', ..] => "removed",
        _ => "same",
    };
    (0..lines.len()).map(|place| (class(place), lines[place])).collect()
}

pub fn diff(text: &str) -> Markup {
    html! {
        pre.code.diff tabindex="0" { code {
            @for (class, line) in diff_lines(text) { span class=(class) { (plain(line)) "\n" } }
        } }
    }
}

pub fn pill(colour: Colour, words: &str) -> Markup {
    html! { span.pill.(colour.class()) { (plain(words)) } }
}

/// A time, which a script rewrites as `5 min ago` in the browser's own time zone.
pub fn time(at: Time) -> Markup {
    html! { time datetime=(at.0) { (at.0) } }
}

/// A button that posts to the API.
pub fn action(url: &str, label: &str, class: &str) -> Markup {
    html! { form.inline data-api=(url) { button class=(class) { (label) } } }
}

pub fn empty(words: &str) -> Markup {
    html! { p.empty { (with_code_spans(words)) } }
}

/// `1 task`, `2 tasks`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `The last task`, `The last 2 tasks`.
pub fn the_last(count: usize, noun: &str) -> String {
    format!("The last {}", if count == 1 { noun.into() } else { counted(count, noun) })
}

/// `950`, `12.3k`, `20M`.
pub fn number(count: u64) -> String {
    let (size, suffix) = match count {
        ..1000 => return count.to_string(),
        1000..999_950 => (1e3, "k"),
        999_950..999_950_000 => (1e6, "M"),
        _ => (1e9, "B"),
    };
    format!("{}{suffix}", (count as f64 / size * 10.0).round() / 10.0)
}

/// Dollars and cents, with more digits if the sum would otherwise round to zero.
pub fn money(usd: Usd) -> String {
    match f64::from(usd) {
        _ if usd.0 == 0 => "$0".into(),
        ..0.0001 => "<$0.0001".into(),
        dollars @ ..0.01 => format!("${dollars:.4}"),
        dollars => format!("${dollars:.2}"),
    }
}

/// Dollars, and the tokens that have no price.
pub fn cost(usage: Usage) -> String {
    match (usage.usd.0, usage.unpriced) {
        (_, 0) => money(usage.usd),
        (0, tokens) => format!("{} tokens", number(tokens)),
        (_, tokens) => format!("{} + {} tokens", money(usage.usd), number(tokens)),
    }
}

/// `850ms`, `3m07s`.
pub fn duration(millis: u64) -> String {
    volery_project::span(millis)
}

/// A bar that turns amber, then red, as it fills.
pub fn meter(used: u64, most: u64, label: &str) -> Markup {
    let share = (used as f64 / most.max(1) as f64 * 100.0).min(100.0);
    let colour = match share {
        ..75.0 => Colour::Busy,
        ..95.0 => Colour::NeedsYou,
        _ => Colour::Bad,
    };
    let share = format!("{share:.1}");
    html! {
        svg.meter.(colour.class()) role="meter" aria-label=(label) aria-valuenow=(share) {
            rect width={ (share) "%" } height="100%" {}
        }
    }
}

/// The class that gives a name its colour, the same on every page.
pub fn hue(name: &str) -> String {
    let hash =
        name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("hue-{}", hash % 11)
}

pub(crate) fn initial(name: &str) -> String {
    name.chars().take(1).flat_map(char::to_uppercase).collect()
}

/// An agent's initial, in its colour.
pub fn avatar(name: &str) -> Markup {
    html! { span.avatar.(hue(name)) aria-hidden="true" { (plain(&initial(name))) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short_and_a_small_cost_is_not_shown_as_none() {
        let numbers = [999, 1000, 12_345, 999_950, 20_000_000].map(number);
        assert_eq!(numbers, ["999", "1k", "12.3k", "1M", "20M"]);
        let sums = [0.0, 0.00001, 0.0042, 12.5].map(|dollars| money(dollars.into()));
        assert_eq!(sums, ["$0", "<$0.0001", "$0.0042", "$12.50"]);
        let mixed = Usage { usd: 1.0.into(), unpriced: 1500, ..Usage::default() };
        assert_eq!(cost(mixed), "$1.00 + 1.5k tokens");
    }
}
