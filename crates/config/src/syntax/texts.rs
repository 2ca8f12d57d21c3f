//! The values that a file spells out, for finding a secret in it.

use std::ops::Range;
use std::path::PathBuf;

use super::{Frontmatter, NodeKind, parse};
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
