//! The values that one file spells out, with no import or placeholder resolved.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;

use super::{Frontmatter, Node, NodeKind, parse};
use crate::report::Reporter;

/// Each scalar of a YAML text or of a Markdown text's frontmatter, with the bytes that spell it.
pub fn scalar_texts(text: &str) -> Vec<(Range<usize>, String)> {
    let yaml =
        if let Frontmatter::Closed { yaml, .. } = Frontmatter::of(text) { yaml } else { text };
    let mut report = Reporter::default();
    let document = parse(report.add_file(PathBuf::new(), yaml.into()), &mut report);
    let (mut found, mut unseen) = (Vec::new(), vec![&document]);
    while let Some(node) = unseen.pop() {
        match &node.kind {
            NodeKind::Scalar(it) => {
                found.push((node.location.start..node.location.end, it.text.to_string()))
            }
            NodeKind::List(items) => unseen.extend(items.iter()),
            NodeKind::Map(map) => unseen.extend(map.entries.values().map(|entry| &entry.value)),
            NodeKind::Broken => {}
        }
    }
    found
}

/// A YAML text as JSON, with each scalar as a string. What is missing or broken is null.
pub fn written_values(yaml: &str) -> Value {
    let mut report = Reporter::default();
    as_json(&parse(report.add_file(PathBuf::new(), yaml.into()), &mut report))
}

fn as_json(node: &Node) -> Value {
    match &node.kind {
        NodeKind::Scalar(it) if !node.is_null() => (*it.text).into(),
        NodeKind::List(items) => items.iter().map(as_json).collect(),
        NodeKind::Map(map) => {
            map.entries.iter().map(|(key, entry)| (&**key, as_json(&entry.value))).collect()
        }
        NodeKind::Scalar(_) | NodeKind::Broken => Value::Null,
    }
}
