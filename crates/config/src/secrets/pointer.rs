//! Names a value in a file by the keys that lead to it, which outlasts edits to other lines.
//!
//! The form is a JSON Pointer in which `#` is written `~2`.

use crate::report::Location;
use crate::syntax::{Node, NodeKind};

/// The pointer to the scalar that is written at `location`.
pub fn to(node: &Node, location: Location) -> Option<String> {
    match &node.kind {
        NodeKind::Scalar(_) => (node.location == location).then(String::new),
        NodeKind::List(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(format!("/{index}{}", to(item, location)?))),
        NodeKind::Map(map) => map.entries.iter().find_map(|(key, entry)| {
            let rest = to(&entry.value, location)?;
            Some(format!("/{}{rest}", key.replace('~', "~0").replace('/', "~1").replace('#', "~2")))
        }),
        NodeKind::Broken => None,
    }
}

/// The text that `pointer` leads to.
pub fn follow<'a>(document: &'a Node, pointer: &str) -> Option<&'a str> {
    let step = |node: &'a Node, step: &str| match &node.kind {
        NodeKind::List(items) => items.get(step.parse::<usize>().ok()?),
        NodeKind::Map(map) => {
            let key = step.replace("~2", "#").replace("~1", "/").replace("~0", "~");
            map.entries.get(key.as_str()).map(|entry| &entry.value)
        }
        NodeKind::Scalar(_) | NodeKind::Broken => None,
    };
    let node =
        pointer.split('/').skip(1).try_fold(document, step).filter(|node| !node.is_null())?;
    Some(&node.as_scalar()?.text)
}
