//! Short forms that files may use, each rewritten to the one form that `Spec` has.

use crate::Env;
use crate::placeholders::is_absent;
use crate::syntax::{Map, MapEntry, Node, NodeKind, Scalar, Style};

/// The older spelling of `multiplexer.strict`, at the top of a project file.
pub const MULTIPLEXER_STRICT: &str = "multiplexer_strict";

#[derive(Clone, Copy)]
pub enum Shorthand {
    /// One item stands for a list of it.
    Item,
    /// Text with commas stands for a list.
    Commas,
    /// One value stands for a map with this key.
    Field(&'static str),
}

impl Shorthand {
    /// `section` is the name of the Rust type that has `key`.
    pub fn of(section: &str, key: &str) -> Option<Self> {
        match (section, key) {
            ("Hooks", _)
            | ("WorktreeSettings" | "Backend", "setup")
            | ("Spec" | "Strategy", "checks") => Some(Self::Item),
            ("Backlog", "checks")
            | ("TaskOptions", "after" | "agent" | "model" | "constraints" | "inputs" | "checks") => {
                Some(Self::Item)
            }
            ("AgentSpec", "tags") => Some(Self::Commas),
            ("Spec", "multiplexer") => Some(Self::Field("backend")),
            _ => None,
        }
    }

    /// `None` if `node` is not in the short form.
    pub fn expand(self, node: &Node, env: Env) -> Option<Node> {
        let list = |items: Vec<Node>| Node::new(node.location, NodeKind::List(items.into()));
        match (self, &node.kind) {
            _ if node.is_null() => None,
            (Self::Item, NodeKind::Scalar(_) | NodeKind::Map(_)) => Some(list(vec![node.clone()])),
            (Self::Commas, NodeKind::Scalar(scalar)) => {
                let words = scalar.text.split(',').map(str::trim).filter(|word| !word.is_empty());
                let item = |word: &str| Scalar { text: word.into(), style: Style::Quoted };
                Some(list(
                    words.map(|it| Node::new(node.location, NodeKind::Scalar(item(it)))).collect(),
                ))
            }
            (Self::Field(key), NodeKind::Scalar(scalar)) if !is_absent(&scalar.text, env) => {
                let entry = MapEntry { key: node.location, value: node.clone(), merged: false };
                let entries = [(key.into(), entry)].into();
                Some(Node::map(node.location, Map { entries, incomplete: false }))
            }
            _ => None,
        }
    }
}
