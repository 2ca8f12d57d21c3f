//! One YAML or JSON file to a tree. Aliases are followed; imports and `<<` keys are left as written.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};
use indexmap::map::Entry as Slot;
use serde::de::IgnoredAny;
use volery_spec::text::head;

use super::frontmatter::Frontmatter;
use super::markers;
use super::tree::{
    MAX_NESTING, MAX_VALUES, Map, MapEntry, Node, NodeKind, Scalar, SizeError, Style,
};
use crate::report::{FileId, Location, Reporter, quote};

/// The file's one document, which is broken if the file cannot be parsed. Of Markdown, that is
/// the frontmatter.
pub fn parse(file: FileId, report: &mut Reporter) -> Node {
    let text = Rc::clone(&report.file(file).text);
    let extension = report.file(file).path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_json = extension == "json";
    let source = match (extension == "md").then(|| Frontmatter::of(&text)) {
        Some(Frontmatter::Closed { yaml, .. }) => yaml,
        _ => &text,
    };
    let shielded = markers::shield(source);
    let mut builder = TreeBuilder {
        events: Parser::new_from_str(&shielded),
        source,
        shielded: &shielded,
        file,
        report,
        anchors: HashMap::new(),
        values: 0,
    };
    let checked = if is_json { builder.check_json() } else { Ok(()) };
    checked.and_then(|()| builder.document()).unwrap_or_else(|Stopped| Node::broken(file.at(0..0)))
}

/// The rest of the file cannot be read, and the reason has been reported.
struct Stopped;

struct TreeBuilder<'a> {
    events: Parser<'a, StrInput<'a>>,
    source: &'a str,
    shielded: &'a str,
    file: FileId,
    report: &'a mut Reporter,
    anchors: HashMap<usize, Node>,
    values: usize,
}

impl<'a> TreeBuilder<'a> {
    /// JSON is read as the YAML that it also is. But YAML would take a `//` comment for a key.
    fn check_json(&mut self) -> Result<(), Stopped> {
        let Err(error) = serde_json::from_str::<IgnoredAny>(&markers::as_strict_json(self.source))
        else {
            return Ok(());
        };
        let lines_before = self.source.split_inclusive('\n').take(error.line().saturating_sub(1));
        let start = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        let reason = message.split(" at line ").next().unwrap_or_default();
        self.report.error(self.point(start), format!("invalid JSON: {reason}"));
        Err(Stopped)
    }

    fn document(&mut self) -> Result<Node, Stopped> {
        let mut document: Option<Node> = None;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => break,
                (event, location) if event.is_node() => {
                    let node = self.node(event, location, 0)?;
                    if document.as_ref().is_none_or(Node::is_null) {
                        document = Some(node);
                    } else if !node.is_null() {
                        let message = "a second YAML document starts here";
                        self.report.error(location, message).help("remove the `---` before it");
                    }
                }
                _ => {}
            }
        }
        let empty = NodeKind::Scalar(Scalar { text: "".into(), style: Style::Plain });
        Ok(document.unwrap_or_else(|| Node::new(self.file.at(0..0), empty)))
    }

    fn next(&mut self) -> Result<(Event<'a>, Location), Stopped> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, self.location(span))),
            Some(Err(error)) => Err(self.invalid(&error, error.marker().byte_offset())),
            None => Ok((Event::stream_end(), self.point(self.source.len()))),
        }
    }

    fn location(&self, span: Span) -> Location {
        self.file.at(span.byte_range().unwrap_or_default())
    }

    /// One character. The end of the file is shown on the last line that has text.
    fn point(&self, byte: usize) -> Location {
        let start = byte.min(self.source.trim_end().len());
        self.file.at(start..self.source.ceil_char_boundary(start + 1))
    }

    fn invalid(&mut self, error: &ScanError, byte: Option<usize>) -> Stopped {
        let location = self.point(byte.unwrap_or(0));
        let advice = self.report.error(location, format!("invalid YAML: {}", error.info()));
        // The parser may notice only a line later.
        let mut last_lines = head(self.source, location.end).rsplit('\n').take(2);
        match error.kind() {
            _ if last_lines.any(|line| line.contains('\u{a0}')) => {
                advice.help("this line or the one above has a no-break space; use ordinary spaces");
            }
            ErrorKind::UnexpectedCharacter { character: '@' } => {
                advice.help("only `@import(PATH)` and `@file:PATH` may be written without quotes");
            }
            ErrorKind::MappingValueNotAllowed => {
                advice.help("check the indentation, and put text that contains `: ` in quotes");
            }
            ErrorKind::MissingAnchorOrAliasName => advice.help("put a lone `*` in quotes"),
            _ => {}
        }
        Stopped
    }

    fn refuse(&mut self, location: Location, excess: SizeError) -> Stopped {
        self.report.error(location, excess.to_string());
        Stopped
    }

    fn node(
        &mut self,
        event: Event<'a>,
        location: Location,
        depth: usize,
    ) -> Result<Node, Stopped> {
        self.values += 1;
        if depth > MAX_NESTING {
            return Err(self.refuse(location, SizeError::Nesting));
        } else if self.values > 2 * MAX_VALUES {
            // Keys are counted too, hence the factor. This stops a huge flat file before its tree
            // is built.
            return Err(self.refuse(location, SizeError::Values));
        }
        let anchor = event.anchor_id();
        let foreign_tag = event.tag().filter(|tag| tag.is_custom()).map(Tag::original);
        let mut kind = match event {
            Event::Alias { anchor_id, .. } => return Ok(self.alias(anchor_id, location)),
            Event::Scalar { value, style, tag, .. } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let scalar = self.scalar(&value, style, location)?;
                NodeKind::Scalar(if is_text {
                    Scalar { style: Style::Text, ..scalar }
                } else {
                    scalar
                })
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            _ => return Err(self.invalid(&ScanError::new(Default::default(), "no value"), None)),
        };
        if let Some(tag) = foreign_tag {
            self.report
                .error(location, format!("unknown YAML tag {}", quote(&tag)))
                .help("put text that starts with `!` in quotes; `@import(PATH)` includes a file");
            kind = NodeKind::Broken;
        }
        let node =
            Node::new(location, kind).within_limits().map_err(|e| self.refuse(location, e))?;
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, location: Location) -> Node {
        self.anchors.get(&anchor).cloned().unwrap_or_else(|| {
            self.report.error(location, "this alias is inside the value that it names");
            Node::broken(location)
        })
    }

    fn scalar(
        &mut self,
        value: &str,
        style: ScalarStyle,
        location: Location,
    ) -> Result<Scalar, Stopped> {
        let style = match style {
            // The parser reports an omitted value as `~`. The two must differ, since an explicit
            // `~` removes an inherited value.
            ScalarStyle::Plain { implicit: true, .. } => {
                return Ok(Scalar { text: "".into(), style: Style::Plain });
            }
            ScalarStyle::Plain { .. } => Style::Plain,
            ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => Style::Quoted,
            _ => Style::Text,
        };
        let source = self.source.get(location.start..location.end).unwrap_or_default();
        let text =
            if self.shielded.get(location.start..location.end).is_none_or(|seen| seen == source) {
                value.into()
            } else if style == Style::Quoted {
                self.unquote(source, location)?
            } else {
                markers::restore(value, source).into()
            };
        Ok(Scalar { text, style })
    }

    /// A quoted scalar means the same on its own as in its document.
    fn unquote(&mut self, source: &str, location: Location) -> Result<Rc<str>, Stopped> {
        for step in Parser::new_from_str(source) {
            let (event, _) = step.map_err(|error| self.invalid(&error, Some(location.start)))?;
            if let Some((text, _)) = event.scalar() {
                return Ok(text.into());
            }
        }
        Ok("".into())
    }

    fn list(&mut self, depth: usize) -> Result<NodeKind, Stopped> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(NodeKind::List(items.into())),
                (event, location) => items.push(self.node(event, location, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<NodeKind, Stopped> {
        let mut map = Map::default();
        loop {
            let (key, location) = match self.next()? {
                (Event::MappingEnd { .. }, _) => return Ok(NodeKind::Map(Rc::new(map))),
                (event, location) => (self.node(event, location, depth + 1)?, location),
            };
            let (event, value_location) = self.next()?;
            let value = self.node(event, value_location, depth + 1)?;
            let Some(Scalar { text, style }) = key.as_scalar() else {
                self.report
                    .error(location, "a key must be text")
                    .help("put text that starts with `{` or `[` in quotes");
                map.incomplete = true;
                continue;
            };
            let merged = *style == Style::Plain && &**text == "<<";
            match map.entries.entry(Rc::clone(text)) {
                Slot::Vacant(slot) => drop(slot.insert(MapEntry { key: location, value, merged })),
                Slot::Occupied(first) => self.report.repeated(location, text, first.get().key),
            }
        }
    }
}
