//! The parsed tree. Aliases and repeated imports share their nodes, and each node knows how large
//! it would be written out, so a bomb is refused by arithmetic before anything walks it.

use std::rc::Rc;

use indexmap::IndexMap;

use crate::report::{FileId, Location};

/// Below the 128 levels that `serde_json` reads back from a journal.
pub const MAX_NESTING: usize = 100;
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_TEXT_BYTES: usize = 64 << 20;

#[derive(Debug, Clone)]
pub struct Node {
    pub location: Location,
    pub kind: NodeKind,
    pub(super) size: ExpandedSize,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Scalar(Scalar),
    List(Rc<[Node]>),
    Map(Rc<Map>),
    /// A value whose problem has been reported.
    Broken,
}

#[derive(Debug, Clone)]
pub struct Scalar {
    pub text: Rc<str>,
    pub style: Style,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// May also be a number, a boolean or null.
    Plain,
    Quoted,
    /// A block scalar, or tagged `!!str`: never an import.
    Text,
    /// The content of this file, in which placeholders mean nothing.
    Imported(FileId),
}

#[derive(Debug, Clone, Default)]
pub struct Map {
    pub entries: IndexMap<Rc<str>, MapEntry>,
    /// Something that should have been merged in is broken, so any key may be missing.
    pub incomplete: bool,
}

#[derive(Debug, Clone)]
pub struct MapEntry {
    pub key: Location,
    pub value: Node,
    /// The key is an unquoted `<<`, or, once imports are resolved, came in through one.
    pub merged: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct ExpandedSize {
    values: usize,
    bytes: usize,
    nesting: usize,
    /// The longest chain of imports below this node.
    pub imports: usize,
}

impl ExpandedSize {
    fn holding(self, child: &Node, key_bytes: usize) -> Self {
        Self {
            values: self.values.saturating_add(child.size.values),
            bytes: self.bytes.saturating_add(child.size.bytes).saturating_add(key_bytes),
            nesting: self.nesting.max(child.size.nesting + 1),
            imports: self.imports.max(child.size.imports),
        }
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum SizeError {
    #[error("more than {MAX_VALUES} values, counting every use of an alias or import")]
    Values,
    #[error("more than 64 MiB of text, counting every use of an alias or import")]
    Text,
    #[error("values are nested more than {MAX_NESTING} deep")]
    Nesting,
}

impl Node {
    pub fn new(location: Location, kind: NodeKind) -> Self {
        let own = ExpandedSize { values: 1, ..ExpandedSize::default() };
        let size = match &kind {
            NodeKind::Scalar(scalar) => ExpandedSize { bytes: scalar.text.len(), ..own },
            NodeKind::List(items) => items.iter().fold(own, |sum, item| sum.holding(item, 0)),
            NodeKind::Map(map) => map
                .entries
                .iter()
                .fold(own, |sum, (key, entry)| sum.holding(&entry.value, key.len())),
            NodeKind::Broken => own,
        };
        Self { location, kind, size }
    }

    pub fn broken(location: Location) -> Self {
        Self::new(location, NodeKind::Broken)
    }

    pub fn map(location: Location, map: Map) -> Self {
        Self::new(location, NodeKind::Map(Rc::new(map)))
    }

    pub fn as_scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            NodeKind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The entries of a map. Any other node has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &MapEntry)> {
        self.as_map().into_iter().flat_map(|map| &map.entries).map(|(key, entry)| (&**key, entry))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.as_map()?.entries.get(key)?.value)
    }

    pub fn as_map(&self) -> Option<&Map> {
        match &self.kind {
            NodeKind::Map(map) => Some(map),
            _ => None,
        }
    }

    /// Nothing at all.
    pub fn is_blank(&self) -> bool {
        self.is_null() && self.as_scalar().is_some_and(|scalar| scalar.text.is_empty())
    }

    /// Nothing at all, `~` or `null`.
    pub fn is_null(&self) -> bool {
        self.as_scalar()
            .is_some_and(|s| s.style == Style::Plain && super::scalars::is_null(&s.text))
    }

    pub(super) fn within_limits(self) -> Result<Self, SizeError> {
        match self.size {
            ExpandedSize { values, .. } if values > MAX_VALUES => Err(SizeError::Values),
            ExpandedSize { bytes, .. } if bytes > MAX_TEXT_BYTES => Err(SizeError::Text),
            ExpandedSize { nesting, .. } if nesting > MAX_NESTING => Err(SizeError::Nesting),
            _ => Ok(self),
        }
    }
}
