//! Markdown for a terminal, a line at a time, so that a reply can be shown while it arrives.

use console::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::output::printable;

#[derive(Clone, Default)]
pub struct Markdown {
    /// The fence that opened the code block that we are in.
    fence: Option<String>,
}

impl Markdown {
    /// The rows for one line of the source.
    pub fn line(&mut self, source: &str, width: usize) -> Vec<String> {
        let (plain, text) = (Style::new().for_stderr(), source.trim_start());
        let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'));
        let run: String = text.chars().take_while(|c| Some(*c) == mark).collect();
        match &self.fence {
            Some(fence) if run.starts_with(fence) && text.trim_end() == run => self.fence = None,
            // Not wrapped or indented, so that it can be copied.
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

fn prose(indent: &str, text: &str, width: usize) -> Vec<String> {
    let (mut marker, mut body, mut number) = (indent.to_owned(), String::new(), None);
    let mut styles = vec![Style::new().for_stderr()];
    let mut link = None;
    for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH) {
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
                styles.pop();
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
    // A link definition, say, gives no event, and nothing that was said may vanish.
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
}
