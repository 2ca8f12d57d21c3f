//! The parsed tree. Aliases and repeated imports share their nodes, and each node knows how large
//! it would be written out, so a bomb is refused by arithmetic before anything walks it.

use std::rc::Rc;

use indexmap::IndexMap;

use crate::report::{FileId, Place};

/// Below the 128 levels that `serde_json` reads back from a journal.
pub const MAX_NESTING: usize = 100;
pub const MAX_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

#[derive(Debug, Clone)]
pub struct Node {
    pub place: Place,
    pub kind: Kind,
    pub(super) weight: Weight,
}

#[derive(Debug, Clone)]
pub enum Kind {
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
    pub entries: IndexMap<Rc<str>, Entry>,
    /// Something that should have been merged in is broken, so any key may be missing.
    pub incomplete: bool,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Place,
    pub value: Node,
    /// The key is an unquoted `<<`, or, once imports are resolved, came in through one.
    pub merged: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weight {
    values: usize,
    bytes: usize,
    nesting: usize,
    /// The longest chain of imports below this node.
    pub imports: usize,
}

impl Weight {
    fn holding(self, child: &Node, key_bytes: usize) -> Self {
        Self {
            values: self.values.saturating_add(child.weight.values),
            bytes: self.bytes.saturating_add(child.weight.bytes).saturating_add(key_bytes),
            nesting: self.nesting.max(child.weight.nesting + 1),
            imports: self.imports.max(child.weight.imports),
        }
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Excess {
    #[error("more than {MAX_VALUES} values, counting every use of an alias or import")]
    Values,
    #[error("more than 64 MiB of text, counting every use of an alias or import")]
    Text,
    #[error("values are nested more than {MAX_NESTING} deep")]
    Nesting,
}

impl Node {
    pub fn new(place: Place, kind: Kind) -> Self {
        let own = Weight { values: 1, ..Weight::default() };
        let weight = match &kind {
            Kind::Scalar(scalar) => Weight { bytes: scalar.text.len(), ..own },
            Kind::List(items) => items.iter().fold(own, |sum, item| sum.holding(item, 0)),
            Kind::Map(map) => map
                .entries
                .iter()
                .fold(own, |sum, (key, entry)| sum.holding(&entry.value, key.len())),
            Kind::Broken => own,
        };
        Self { place, kind, weight }
    }

    pub fn broken(place: Place) -> Self {
        Self::new(place, Kind::Broken)
    }

    pub fn map(place: Place, map: Map) -> Self {
        Self::new(place, Kind::Map(Rc::new(map)))
    }

    pub fn as_scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// Nothing at all, `~` or `null`.
    pub fn is_null(&self) -> bool {
        self.as_scalar()
            .is_some_and(|s| s.style == Style::Plain && super::scalars::is_null(&s.text))
    }

    pub(super) fn within_limits(self) -> Result<Self, Excess> {
        match self.weight {
            Weight { values, .. } if values > MAX_VALUES => Err(Excess::Values),
            Weight { bytes, .. } if bytes > MAX_TEXT_BYTES => Err(Excess::Text),
            Weight { nesting, .. } if nesting > MAX_NESTING => Err(Excess::Nesting),
            _ => Ok(self),
        }
    }
}
