//! The values that a file spells out, for finding a secret in it.

use std::ops::Range;
use std::path::PathBuf;

use super::{Frontmatter, Kind, parse};
use crate::report::Report;

/// Each scalar of a YAML text or of a Markdown text's frontmatter, with the bytes that spell it.
pub fn scalar_texts(text: &str) -> Vec<(Range<usize>, String)> {
    let yaml =
        if let Frontmatter::Closed { yaml, .. } = Frontmatter::of(text) { yaml } else { text };
    let mut report = Report::default();
    let document = parse(report.add_file(PathBuf::new(), yaml.into()), &mut report);
    let (mut found, mut unseen) = (Vec::new(), vec![&document]);
    while let Some(node) = unseen.pop() {
        match &node.kind {
            Kind::Scalar(it) => found.push((node.place.start..node.place.end, it.text.to_string())),
            Kind::List(items) => unseen.extend(items.iter()),
            Kind::Map(map) => unseen.extend(map.entries.values().map(|entry| &entry.value)),
            Kind::Broken => {}
        }
    }
    found
}
