//! Tells by its shape whether a screen waits for a person's choice.
//!
//! A dialog takes the place of the program's input line. So whatever has an input line below it is
//! only part of the conversation.

use crate::screen::ScreenView;

const PROMPTS: [char; 3] = ['❯', '›', '>'];
const CURSORS: [char; 8] = ['❯', '›', '>', '●', '▶', '▸', '→', '➜'];
const FRAMES: [char; 5] = ['│', '┃', '║', '▌', ' '];
const HINTS: [&str; 12] = [
    "enter to confirm",
    "enter to continue",
    "enter to select",
    "enter to submit",
    "enter confirm",
    "enter continue",
    "enter select",
    "press enter",
    "press any key",
    "paste code here",
    "waiting for auth",
    "finish signing in",
];
const ENDINGS: [&str; 6] = ["y/n", "yes/no", "esc to cancel", "password", "passphrase", "api key"];
/// How much is shown of what leads up to the choices.
const LEAD_ROWS: usize = 8;

/// The dialog's text. Rows that are part of `typed` are not taken for one.
pub(crate) fn find(view: &ScreenView, typed: &str) -> Option<String> {
    let typed = letters(typed);
    let is_typed = |row: &str| !letters(row).is_empty() && typed.contains(&letters(row));
    let numbered = view.rows.iter().map(|row| unframed(row)).enumerate();
    let (places, rows): (Vec<_>, Vec<_>) =
        numbered.filter(|(_, row)| !row.is_empty() && !is_typed(row)).unzip();
    let start = match choices(view, &places, &rows) {
        Some(first) => first,
        None if is_at_input(view) => return None,
        None => request(&rows)?,
    };
    let lead = rows[..start].iter().rev().take(LEAD_ROWS).take_while(|row| !row.contains("───"));
    let shown = rows[start - lead.count()..].iter().filter(|row| !is_rule(row));
    Some(shown.copied().collect::<Vec<_>>().join("\n"))
}

/// The first row of a numbered list that has a cursor.
fn choices(view: &ScreenView, places: &[usize], rows: &[&str]) -> Option<usize> {
    let chosen = rows.iter().rposition(|row| row.starts_with(CURSORS))?;
    let own = number(rows[chosen].trim_start_matches(CURSORS))?;
    let near = chosen.saturating_sub(4)..rows.len().min(chosen + 5);
    near.into_iter().find(|row| number(rows[*row]).is_some_and(|it| it.abs_diff(own) == 1))?;
    let first = (0..chosen).rev().find(|row| own > 1 && number(rows[*row]) == Some(1));
    let first = first.unwrap_or(chosen);
    let last = rows.iter().rposition(|row| number(row).is_some())?.max(chosen);

    let is_asked = first.checked_sub(1).is_some_and(|row| rows[row].ends_with(['?', ':']));
    let has_hint = rows[last + 1..].iter().any(|row| is_hint(row));
    let is_being_typed = (places[chosen]..=places[last]).contains(&view.caret_row)
        && !unframed(&view.before_caret).trim_start_matches(CURSORS).is_empty();
    let is_past = !view.is_caret_hidden && rows[last + 1..].iter().any(|row| !row.ends_with(':'));
    (has_hint || !is_past && (is_asked || !is_being_typed)).then_some(first)
}

/// A last row that asks for a key or an answer.
fn request(rows: &[&str]) -> Option<usize> {
    let mut last = rows.iter().enumerate().rev().filter(|(_, row)| !is_rule(row));
    let (place, row) = last.next()?;
    let lower = row.to_lowercase();
    let ending = lower.trim_end_matches([')', ']', ':', '?', ' ']);
    let is_question = ending.len() < lower.len() && ENDINGS.iter().any(|it| ending.ends_with(it));
    // A hint may be wrapped, or have a status line below it.
    let wrapped = last.next().map(|(_, above)| format!("{above} {row}")).unwrap_or_default();
    let is_open = !row.starts_with(PROMPTS) && (is_hint(row) || is_hint(&wrapped));
    (is_question || is_open).then_some(place)
}

fn is_hint(row: &str) -> bool {
    let row = row.to_lowercase();
    HINTS.iter().any(|hint| row.contains(hint)) || row.ends_with("esc to cancel")
}

/// The caret stands behind a prompt sign that is not a list's cursor.
fn is_at_input(view: &ScreenView) -> bool {
    let row = view.rows.get(view.caret_row).map_or("", |row| unframed(row));
    let before = unframed(&view.before_caret);
    before.starts_with(PROMPTS) && (!view.is_caret_hidden || row.chars().count() == 1)
}

/// Whether something is typed at the prompt already.
pub(crate) fn has_draft(view: &ScreenView) -> bool {
    let before = unframed(&view.before_caret);
    let typed = before.strip_prefix(PROMPTS).is_some_and(|rest| rest.starts_with(' '));
    typed || before.ends_with(char::is_alphanumeric)
}

fn number(row: &str) -> Option<u32> {
    let (number, label) = row.trim_start().split_once(['.', ')'])?;
    number.parse().ok().filter(|_| label.starts_with(' '))
}

fn unframed(row: &str) -> &str {
    row.trim_matches(FRAMES)
}

fn is_rule(row: &str) -> bool {
    row.chars().all(|letter| ('\u{2500}'..='\u{259f}').contains(&letter))
}

/// What stays the same however a text is wrapped, framed or indented.
pub(crate) fn letters(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::screen::Screen;

    /// `^` is a visible cursor, and `~` a hidden one.
    fn dialog(picture: &str) -> Option<String> {
        let output = picture.replace('\n', "\r\n").replace('^', "\x1b7");
        let mut screen = Screen::new((40, 120));
        screen.draw((output.replace('~', "\x1b7\x1b[?25l") + "\x1b8").as_bytes());
        find(&screen.view(), "")
    }

    #[test]
    fn dialogs_are_found() {
        let permission =
            "❯ go\n─────\n Bash command\n╌╌╌\n touch y\n Proceed?\n ~❯ 1. Yes\n   2. No";
        assert_eq!(dialog(permission).unwrap(), "Bash command\ntouch y\nProceed?\n❯ 1. Yes\n2. No");
        for picture in [
            " Trust this folder?\n\n ~❯ No, exit\n   Yes, I trust it\n\n enter to confirm · esc to cancel",
            "  saved.\n\n› 1. Trust and continue\n  2. Back\n\n  enter continue · esc back~",
            "╭───╮\n│ Allow execution of: 'rm'? │\n│   1. Allow once │\n│ ● 2. No │\n╰───╯\n~",
            "┃ Permission required\n┃ Allow once  Reject    enter confirm\n~",
            "Pick one:\n> 1) this\n  2) that^",
            "Overwrite it? [y/N] ^",
            "Signed in. Press Enter to continue…\n^",
            "Browser didn't open?\n Paste code here if prompted > ~",
            "Enter your API key: ^",
        ] {
            assert!(dialog(picture).is_some(), "{picture}");
        }
    }

    #[test]
    fn conversation_is_not() {
        for picture in [
            "^",
            "Which one?\n1. this\n2. that\n^",
            "Which one?\n> 1. this\n> 2. that\n^",
            "● 1. this\n  2. that\n────\n❯ ~\n────\n  ? for shortcuts",
            "Which?\n› 1. this\n  2. that\n\n• ok\n\n› ^Ask Codex to do anything\n  mock default",
            "● Which?\n────\n❯ 1. this\n  2. that~\n────\n  manual mode on",
            "• Now press enter to continue\n› ^Ask Codex to do anything",
            "● It asks: overwrite? [y/N]\n────\n❯ ~\n────",
            "Thinking (esc to cancel, 3s)\n~",
            "Overwrite it? [y/N] y\n^",
            "Pick one:\n> 1. this\n  2. that\nworking\n^",
            "I rotated the API key\n^",
        ] {
            assert_eq!(dialog(picture), None, "{picture}");
        }
    }
}
