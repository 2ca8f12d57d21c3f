//! Names a value in a file by the keys that lead to it, which outlasts edits to other lines.
//!
//! The form is a JSON Pointer in which `#` is written `~2`.

use crate::report::Place;
use crate::syntax::{Kind, Node};

/// The pointer to the scalar that is written at `place`.
pub fn to(node: &Node, place: Place) -> Option<String> {
    match &node.kind {
        Kind::Scalar(_) => (node.place == place).then(String::new),
        Kind::List(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(format!("/{index}{}", to(item, place)?))),
        Kind::Map(map) => map.entries.iter().find_map(|(key, entry)| {
            let rest = to(&entry.value, place)?;
            Some(format!("/{}{rest}", key.replace('~', "~0").replace('/', "~1").replace('#', "~2")))
        }),
        Kind::Broken => None,
    }
}

/// The text that `pointer` leads to.
pub fn follow<'a>(document: &'a Node, pointer: &str) -> Option<&'a str> {
    let step = |node: &'a Node, step: &str| match &node.kind {
        Kind::List(items) => items.get(step.parse::<usize>().ok()?),
        Kind::Map(map) => {
            let key = step.replace("~2", "#").replace("~1", "/").replace("~0", "~");
            map.entries.get(key.as_str()).map(|entry| &entry.value)
        }
        Kind::Scalar(_) | Kind::Broken => None,
    };
    let node =
        pointer.split('/').skip(1).try_fold(document, step).filter(|node| !node.is_null())?;
    Some(&node.as_scalar()?.text)
}
