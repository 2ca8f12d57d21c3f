//! Markdown for a terminal, a line at a time, so that a reply can be shown while it arrives.

use console::{Style, measure_text_width};
use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};
use volery_spec::text::printable;

#[derive(Clone, Default)]
pub struct Markdown {
    /// The fence that opened the current code block.
    fence: Option<String>,
    /// Lines that are held back until the widths of their columns are known.
    table: Vec<String>,
}

impl Markdown {
    /// Takes one more line of the source, and returns the rows that are now final.
    pub fn line(&mut self, source: &str, width: usize) -> Vec<String> {
        if self.fence.is_none() && source.trim_start().starts_with('|') {
            self.table.push(source.trim().into());
            return Vec::new();
        }
        [self.held_back(width), self.rows(source, width)].concat()
    }

    /// Returns the rows that were still held back, at the end of the source.
    pub fn end(mut self, width: usize) -> Vec<String> {
        self.held_back(width)
    }

    fn held_back(&mut self, width: usize) -> Vec<String> {
        let lines = std::mem::take(&mut self.table);
        let as_written = || lines.iter().flat_map(|line| prose("", line, width)).collect();
        table(&lines, width).unwrap_or_else(as_written)
    }

    fn rows(&mut self, source: &str, width: usize) -> Vec<String> {
        let (plain, text) = (Style::new().for_stderr(), source.trim_start());
        let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'));
        let run: String = text.chars().take_while(|c| Some(*c) == mark).collect();
        match &self.fence {
            Some(fence) if run.starts_with(fence) && text.trim_end() == run => self.fence = None,
            // Code is neither wrapped nor indented, so that it can be copied.
            Some(_) => return vec![plain.cyan().apply_to(printable(source)).to_string()],
            None if run.len() >= 3 && !text.trim_start_matches('`').contains('`') => {
                self.fence = Some(run)
            }
            None => {
                return prose(&" ".repeat((source.len() - text.len()).min(width / 2)), text, width);
            }
        }
        vec![plain.dim().apply_to(printable(source)).to_string()]
    }
}

/// Aligns a table. Returns `None` if the lines are not a table, would lose cells, or do not fit.
fn table(lines: &[String], width: usize) -> Option<Vec<String>> {
    let bars = |line: &String| line.matches('|').count() - line.matches("\\|").count();
    let columns = bars(lines.first()?);
    let source = lines.join("\n");
    let events: Vec<_> =
        Parser::new_ext(&source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).collect();
    let Some(Event::Start(Tag::Table(alignments))) = events.first() else { return None };
    let mut cells = events.split(|event| *event == Event::End(TagEnd::TableCell));
    // What follows the last cell only closes the table.
    cells.next_back();
    let cells: Vec<String> = cells.map(|events| styled(events.iter().cloned(), width).1).collect();
    let rows = cells.chunks_exact(alignments.len());
    let widest =
        |column: usize| rows.clone().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..alignments.len()).map(widest).collect();
    let whole = widths.iter().map(|width| width + 2).sum::<usize>() - 2;
    if whole > width || lines.iter().any(|line| bars(line) != columns) {
        return None;
    }
    let pad = |((cell, width), alignment): ((&String, &usize), &Alignment)| {
        let side = if *alignment == Alignment::Right {
            console::Alignment::Right
        } else {
            console::Alignment::Left
        };
        console::pad_str(cell, *width, side, None).into_owned()
    };
    let join = |row: &[String]| {
        row.iter().zip(&widths).zip(alignments).map(pad).collect::<Vec<_>>().join("  ")
    };
    let mut rows: Vec<String> = rows.clone().map(|row| join(row).trim_end().into()).collect();
    rows.insert(1, Style::new().for_stderr().dim().apply_to("─".repeat(whole)).to_string());
    Some(rows)
}

/// Returns the marker of a list item or a quote, and the styled text.
fn styled<'a>(events: impl Iterator<Item = Event<'a>>, width: usize) -> (String, String) {
    let (mut marker, mut body, mut number) = (String::new(), String::new(), None);
    let mut styles = vec![Style::new().for_stderr()];
    let mut link = None;
    for event in events {
        let style = styles.last().cloned().unwrap_or_default();
        // Entities are decoded by now, so this is the first safe place to check for control characters.
        let mut write =
            |style: Style, text: &str| body += &style.apply_to(printable(text)).to_string();
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Heading { .. } | Tag::Strong => style.bold(),
                Tag::Emphasis => style.italic(),
                Tag::Strikethrough => style.strikethrough(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    link = Some(dest_url);
                    style.underlined()
                }
                other => {
                    match other {
                        Tag::List(first) => number = first,
                        Tag::Item => {
                            marker += &number.map_or("• ".into(), |number| format!("{number}. "))
                        }
                        Tag::BlockQuote(_) => marker += "│ ",
                        _ => {}
                    }
                    style
                }
            }),
            Event::End(end) => {
                styles.truncate((styles.len() - 1).max(1));
                if let Some(url) = link.take_if(|_| matches!(end, TagEnd::Link | TagEnd::Image)) {
                    write(Style::new().for_stderr().dim(), &format!(" ({url})"));
                }
            }
            Event::Code(code) => write(style.cyan(), &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => write(style, &text),
            Event::Rule => write(style.dim(), &"─".repeat(width.min(40))),
            _ => {}
        }
    }
    (marker, body)
}

fn prose(indent: &str, text: &str, width: usize) -> Vec<String> {
    let (marker, body) = styled(Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH), width);
    let marker = format!("{indent}{marker}");
    // Some lines, such as a link definition, give no event. They are shown as written, so that
    // nothing vanishes.
    if body.is_empty() {
        return vec![printable(&format!("{indent}{text}"))];
    }
    let hanging = " ".repeat(textwrap::core::display_width(&marker));
    let options = textwrap::Options::new(width).initial_indent(&marker).subsequent_indent(&hanging);
    textwrap::wrap(&body, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        .into_iter()
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_go_and_code_and_everything_else_stay() {
        let source = "# Title\n\n  - a **bold** word that wraps\n7. see [it](http://x) `a*b*`\n```md\n# not **a** title\n```\n[x]: http://y\n&#27;[2J <b>";
        let mut markdown = Markdown::default();
        let rows = source.lines().flat_map(|line| markdown.line(line, 28));
        let rows: Vec<String> =
            rows.map(|row| console::strip_ansi_codes(&row).into_owned()).collect();
        let code = ["```md", "# not **a** title", "```"];
        let expected = [
            &["Title", "", "  • a bold word that wraps", "7. see it (http://x) a*b*"],
            &code[..],
            &["[x]: http://y", "\\u{1b}[2J <b>"],
        ];
        assert_eq!(rows, expected.concat());
        assert_eq!(markdown.line("- one two three", 10), ["• one two", "  three"]);
    }

    #[test]
    fn a_table_is_aligned_unless_that_would_lose_something() {
        let show = |source: &str, width| {
            let mut markdown = Markdown::default();
            let mut rows: Vec<_> =
                source.lines().flat_map(|line| markdown.line(line, width)).collect();
            rows.extend(markdown.end(width));
            console::strip_ansi_codes(&rows.join("\n")).into_owned()
        };
        let source = "| Bird | n |\n|---|--:|\n| **鷺** | > 5 |\n| kite | |";
        assert_eq!(show(source, 20), "Bird    n\n─────────\n鷺    > 5\nkite");
        assert!(show(source, 8).contains('|'));
        assert!(show("| a |\n|---|\n| b | c |\nAfter.", 20).ends_with("| b | c |\nAfter."));
        assert_eq!(show("| no table", 20), "| no table");
    }
}
