//! A Markdown checklist to tasks: one for each open item, which waits for the open items within it.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use volery_spec::text::{head, one_line};

use super::{MAX_TASKS, WrittenTask, empty_objective, names, too_many_tasks};
use crate::report::{FileId, Reporter};

/// Every task below a heading or an item gets a copy of its line.
const CONTEXT_CHARS: usize = 300;
const TAB_COLUMNS: usize = 4;

/// Reads the file from the byte `body` on. Returns `None` if it has too many tasks.
pub(super) fn read(
    file: FileId,
    body: usize,
    report: &mut Reporter,
) -> Option<Vec<WrittenTask<'static>>> {
    let text = Rc::clone(&report.file(file).text);
    let items = Scanner::new(file, &text, report).scan(body)?;
    if items.is_empty() && !report.has_errors() {
        report
            .error(file.at(body..body), "this backlog has no tasks")
            .help("write each as a line such as `- [ ] Parse weeks in durations.`");
    }
    let objectives = Vec::from_iter(items.iter().map(|item| item.text(&text)));
    let names = names::of_items(objectives.iter().zip(items.iter().map(|item| &item.outline)));
    let (mut tasks, mut firsts) = (Vec::<WrittenTask>::new(), HashMap::new());
    let mut task_of_item = HashMap::<usize, usize>::new();
    let all = items.into_iter().zip(objectives).zip(&names).enumerate();
    for (index, ((item, objective), name)) in all.filter(|(_, ((item, _), _))| item.is_open) {
        let location = file.at(item.checkbox);
        let first = *firsts.entry(name).or_insert(location);
        if objective.is_empty() {
            empty_objective(location, report);
        } else if first != location {
            let first = if report.is_full() { String::new() } else { report.show_location(first) };
            report
                .error(location, "this item is written twice")
                .help(format!("it is also at {first}; reword one, since its words are its name"));
        } else {
            if let Some(waiter) = item.waiter.and_then(|it| task_of_item.get(&it)) {
                tasks[*waiter].after.push((name.clone(), location));
            }
            task_of_item.insert(index, tasks.len());
            let (name, outline) = (name.clone(), item.outline);
            tasks.push(WrittenTask {
                name,
                location,
                objective,
                after: Vec::new(),
                options: None,
                outline,
            });
        }
    }
    Some(tasks)
}

/// A list item with a checkbox. Ranges are bytes of the file.
struct Item {
    is_open: bool,
    checkbox: Range<usize>,
    end: usize,
    /// The items with checkboxes within it, which are no part of its text.
    nested: Vec<Range<usize>>,
    /// The nearest open item around it.
    waiter: Option<usize>,
    outline: Option<String>,
}

impl Item {
    /// Its source, without the margin that the list gives its later lines.
    fn text(&self, file: &str) -> String {
        let (mut source, mut from) = (String::new(), self.checkbox.end);
        for nested in &self.nested {
            source += file.get(from..margin_start(file, nested.start)).unwrap_or_default();
            from = margin_start(file, nested.end);
        }
        source += file.get(from..margin_start(file, self.end)).unwrap_or_default();
        let margin = head(file, self.checkbox.start).rsplit('\n').next().unwrap_or_default();
        let (columns, quotes) = (margin.chars().fold(0, advance), margin.matches('>').count());
        let mut lines = source.lines();
        let first = lines.next().into_iter();
        let lines = first.chain(lines.map(|line| without_margin(line, columns, quotes)));
        Vec::from_iter(lines).join("\n").trim().into()
    }
}

/// A list item of any kind that has started and not yet ended.
#[derive(Clone, Default)]
struct Ancestor {
    source: Range<usize>,
    /// The nearest `Item`, and the nearest open one: itself, or one around it.
    item: Option<usize>,
    open_item: Option<usize>,
}

struct Scanner<'a> {
    file: FileId,
    text: &'a str,
    report: &'a mut Reporter,
    items: Vec<Item>,
    ancestors: Vec<Ancestor>,
    heading: String,
}

impl<'a> Scanner<'a> {
    fn new(file: FileId, text: &'a str, report: &'a mut Reporter) -> Self {
        Self {
            file,
            text,
            report,
            items: Vec::new(),
            ancestors: Vec::new(),
            heading: String::new(),
        }
    }

    fn scan(mut self, body: usize) -> Option<Vec<Item>> {
        let parser = Parser::new_ext(self.text.split_at(body).1, Options::ENABLE_TASKLISTS);
        let (mut open, mut heading, mut in_code) = (0, None::<String>, false);
        for (event, range) in parser.into_offset_iter() {
            let range = body + range.start..body + range.end;
            if matches!(event, Event::Text(_)) && !in_code {
                self.check_spaces(range.start);
            }
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::Start(Tag::Heading { .. }) if self.ancestors.is_empty() => {
                    heading = Some(String::new())
                }
                Event::Text(words) | Event::Code(words) => {
                    heading.iter_mut().for_each(|it| *it += &words)
                }
                Event::SoftBreak => heading.iter_mut().for_each(|it| it.push(' ')),
                Event::End(TagEnd::Heading(_)) => {
                    self.heading =
                        heading.take().map_or(self.heading, |it| one_line(&it, CONTEXT_CHARS));
                }
                Event::Start(Tag::Item) => {
                    let around = self.ancestors.last().cloned().unwrap_or_default();
                    let source = item_start(self.text, range.start)..range.end;
                    self.ancestors.push(Ancestor { source, ..around });
                }
                Event::End(TagEnd::Item) => self.end_item(),
                Event::TaskListMarker(is_ticked) => {
                    open += usize::from(!is_ticked);
                    if open > MAX_TASKS {
                        return too_many_tasks(self.file.at(range), self.report);
                    }
                    self.checkbox(!is_ticked, range);
                }
                _ => {}
            }
        }
        Some(self.items)
    }

    fn checkbox(&mut self, is_open: bool, checkbox: Range<usize>) {
        let Some(mut own) = self.ancestors.pop() else { return };
        // The parser's range starts with any spaces before the bracket.
        let checkbox = checkbox.end.saturating_sub("[ ]".len())..checkbox.end;
        let parent = match own.item.map(|it| &mut self.items[it]) {
            Some(parent) => {
                parent.nested.push(own.source.clone());
                Some(parent.checkbox.end)
            }
            None => self.ancestors.last().map(|it| self.after_bullet(it)),
        };
        let outline = self.outline(parent);
        let (end, waiter) = (own.source.end, own.open_item);
        own.item = Some(self.items.len());
        own.open_item = if is_open { own.item } else { waiter };
        self.items.push(Item { is_open, checkbox, end, nested: Vec::new(), waiter, outline });
        self.ancestors.push(own);
    }

    /// `parent` is where the text of the item around it starts.
    fn outline(&self, parent: Option<usize>) -> Option<String> {
        let parent = parent.map(|start| one_line(self.line_from(start), CONTEXT_CHARS));
        let lines = [("Section", self.heading.clone()), ("Part of", parent.unwrap_or_default())];
        let lines = lines.into_iter().filter(|(_, text)| !text.is_empty());
        lines.map(|(label, text)| format!("{label}: {text}")).reduce(|a, b| format!("{a}\n{b}"))
    }

    /// Reports a mistyped checkbox, whose task would otherwise be left out in silence. Within
    /// another item, it is at least part of that one's text.
    fn end_item(&mut self) {
        let Some(own) = self.ancestors.pop().filter(|it| it.item.is_none()) else { return };
        let start = self.after_bullet(&own);
        let inside = self.line_from(start).strip_prefix('[');
        let rest = inside.and_then(|it| it.trim_start().strip_prefix(']'));
        let Some(rest) = rest.filter(|rest| !rest.starts_with(['(', '['])) else { return };
        let location = self.file.at(start..start + self.line_from(start).len() - rest.len());
        if rest.trim().is_empty() {
            empty_objective(location, self.report);
        } else {
            self.report
                .error(location, "this is not a checkbox")
                .help("write `[ ]` with one ordinary space inside it, and one after it");
        }
    }

    /// An item that was pasted from a web page can have no-break spaces, which make it prose.
    fn check_spaces(&mut self, start: usize) {
        if !head(self.text, margin_start(self.text, start)).ends_with('\n') && start > 0 {
            return;
        }
        let Some((before, after)) = self.line_from(start).split_once('[') else { return };
        let bullet = before.trim().trim_start_matches(|c: char| c.is_ascii_digit());
        let is_open_item =
            ["-", "*", "+", ".", ")"].contains(&bullet) && after.trim_start().starts_with(']');
        if is_open_item && before.contains('\u{a0}') {
            self.report
                .error(self.file.at(start..start + before.len()), "this item has a no-break space")
                .help("use ordinary spaces");
        }
    }

    fn after_bullet(&self, item: &Ancestor) -> usize {
        let line = self.line_from(item.source.start);
        let text = line.trim_start_matches(|c: char| c.is_ascii_digit() || " \t>".contains(c));
        let text = text.strip_prefix(['-', '*', '+', '.', ')']).unwrap_or(text).trim_start();
        item.source.start + line.len() - text.len()
    }

    /// Bounded, since one line can hold any number of items.
    fn line_from(&self, start: usize) -> &'a str {
        let rest = self.text.get(start..).unwrap_or_default();
        head(rest, CONTEXT_CHARS * size_of::<char>()).lines().next().unwrap_or_default()
    }
}

/// The parser counts an item's indentation back in columns, so after a tab its `start` can lie up
/// to two bytes before the line.
fn item_start(file: &str, start: usize) -> usize {
    let bytes = file.as_bytes().get(start..).unwrap_or_default();
    bytes.windows(2).take(2).position(|it| it == b"\n\t").map_or(start, |at| start + at + 1)
}

/// The start of the line if only a margin stands before `byte`, and otherwise `byte`.
fn margin_start(file: &str, byte: usize) -> usize {
    let before = head(file, byte).trim_end_matches([' ', '\t', '>']);
    if before.ends_with('\n') { before.len() } else { byte }
}

/// Takes off up to `columns` of indentation, with the marks of the `quotes` around the list.
fn without_margin(line: &str, columns: usize, mut quotes: usize) -> &str {
    let mut column = 0;
    line.trim_start_matches(|c| {
        let is_quote = c == '>' && quotes > 0;
        let is_margin = column < columns && (is_quote || c == ' ' || c == '\t');
        quotes -= usize::from(is_quote);
        column = advance(column, c);
        is_margin
    })
}

fn advance(column: usize, c: char) -> usize {
    if c == '\t' { (column + 1).next_multiple_of(TAB_COLUMNS) } else { column + 1 }
}
