//! A backlog's account as Markdown, for a pull request or a note. Text from agents stays text.

use volery_core::Usage;
use volery_spec::text::{head, one_line, printable};

use super::{BacklogView, ItemState, ItemView, cost};

const CELL_CHARS: usize = 100;
const WHY_BYTES: usize = 2000;

impl BacklogView {
    pub fn markdown(&self) -> String {
        let mut parts = vec![format!("# {}", plain(&self.headline()))];
        parts.extend(self.halted.iter().map(|why| format!("It is halted:\n\n{}", block(why))));
        let checks: Vec<_> = self.checks.iter().map(|it| code(it)).collect();
        parts.push(match &checks[..] {
            [] => format!("It has no checks. Cost: {}.", cost(self.usage)),
            _ => format!("Checked with {}. Cost: {}.", checks.join(", "), cost(self.usage)),
        });
        let rows = self.tasks.iter().map(row);
        let heading = [
            "| Task | Status | Commit | Cost | Objective |".into(),
            "|---|---|---|---|---|".into(),
        ];
        parts.push(heading.into_iter().chain(rows).collect::<Vec<_>>().join("\n"));

        let reason = |item: &ItemView| {
            let why = item.why.as_ref().or(item.needs.as_ref().map(|need| &need.message))?;
            Some(format!("### {}\n\n{}", plain(&item.name), block(why)))
        };
        let open = self.tasks.iter().filter(|it| it.status != ItemState::Landed).filter_map(reason);
        let idle = self.tasks.iter().filter(|it| it.changed_nothing()).filter_map(reason);
        let bullets =
            |lines: Vec<String>| lines.iter().map(|it| format!("- {}", code(it))).collect();
        let next =
            self.next.iter().map(|it| format!("- {} {}.", code(&it.command), plain(&it.effect)));
        let sections: [(&str, Vec<String>, &str); 5] = [
            ("Not landed", open.collect(), "\n\n"),
            ("Changed nothing", idle.collect(), "\n\n"),
            ("Existing tests that changed", bullets(self.tests.lines()), "\n"),
            ("Refused, because nobody was there", bullets(self.refused.lines()), "\n"),
            ("Next", next.collect(), "\n"),
        ];
        for (title, lines, between) in
            sections.into_iter().filter(|(_, lines, _)| !lines.is_empty())
        {
            parts.push(format!("## {title}\n\n{}", lines.join(between)));
        }
        printable(&parts.join("\n\n"))
    }
}

fn row(item: &ItemView) -> String {
    let commit = item.commit.as_deref().map(|it| head(it, 12)).unwrap_or_default();
    let cost = if item.usage == Usage::default() { String::new() } else { cost(item.usage) };
    let (name, objective) = (plain(&item.name), plain(&one_line(&item.objective, CELL_CHARS)));
    format!(
        "| {name} | {} | {commit} | {cost} | {objective} |",
        plain(&item.status.to_string().replace('_', " "))
    )
}

/// A forge would also take `@` for a mention, and `#` for a reference.
fn plain(text: &str) -> String {
    let escaped = |character: char| match character {
        '@' | '#' => format!("\\{character}\u{2060}"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' => {
            format!("\\{character}")
        }
        _ => character.into(),
    };
    text.chars().map(escaped).collect()
}

/// Longer than any run of backticks in the text.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let (line, fence) = (text.replace(['\r', '\n'], " "), fence(text, 1));
    let space = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{space}{line}{space}{fence}")
}

fn block(text: &str) -> String {
    let (text, fence) = (head(text.trim(), WHY_BYTES), fence(text, 3));
    format!("{fence}text\n{text}\n{fence}")
}
