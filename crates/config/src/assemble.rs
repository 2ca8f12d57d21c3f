//! Gives each key its one spelling and applies `extends`. The result has no unknown keys.
//!
//! Keys that the user chooses, such as agent ids and header names, are never touched.

use std::rc::Rc;

use heck::ToSnakeCase;
use indexmap::map::Entry as Slot;
use volery_spec::text::{head, nearest};

use crate::Env;
use crate::placeholders::is_absent;
use crate::redact::is_credential_name;
use crate::report::{Reporter, quote};
use crate::shape::{Section, Shape};
use crate::shorthand::Shorthand;
use crate::syntax::{Importer, Map, MapEntry, Node, NodeKind, Style};

pub const EXTENDS: &str = "extends";

pub fn assemble(node: &Node, shape: &Shape, importer: &mut Importer) -> Node {
    match (&node.kind, shape.for_map()) {
        (NodeKind::Scalar(path), Shape::Script(inner))
            if !matches!(path.style, Style::Imported(_))
                && !is_unwritten(node, shape, importer.env)
                && !node.is_null() =>
        {
            assemble(&importer.import(&path.text, node.location, 0), inner, importer)
        }
        (_, Shape::Script(inner)) => assemble(node, inner, importer),
        (NodeKind::List(items), Shape::List(item)) => {
            let items = items.iter().map(|node| assemble(node, item, importer));
            Node::new(node.location, NodeKind::List(items.collect()))
        }
        (NodeKind::Map(map), shape @ (Shape::Section(_) | Shape::Map(_))) => {
            Node::map(node.location, assemble_map(map, shape, importer))
        }
        _ => node.clone(),
    }
}

fn assemble_map(written: &Map, shape: &Shape, importer: &mut Importer) -> Map {
    let mut own = Map { incomplete: written.incomplete, ..Map::default() };
    let mut assembled = Map::default();
    let mut misspelled = Vec::new();
    for (name, entry) in &written.entries {
        if &**name == EXTENDS && !importer.is_verbatim && takes_profiles(shape, &entry.value) {
            assembled = profiles(&entry.value, shape, importer);
            continue;
        }
        let key = match shape {
            Shape::Section(section) => match section.keys.get(&**name) {
                Some(key) => key.as_str().into(),
                None if has_no_effect(section, name, &entry.value) => {
                    importer
                        .report
                        .notice(entry.key, format!("{} has no effect here", quote(name)));
                    continue;
                }
                None => {
                    let meant = unknown_key(name, entry, section, importer);
                    misspelled.extend(meant.map(|key| (key, entry)));
                    continue;
                }
            },
            _ => Rc::clone(name),
        };
        let long_form = match shape {
            Shape::Section(section) => Shorthand::of(&section.name, &key)
                .and_then(|short| short.expand(&entry.value, importer.env)),
            _ => None,
        };
        let value =
            assemble(long_form.as_ref().unwrap_or(&entry.value), shape.child(&key), importer);
        let entry = MapEntry { value, ..*entry };
        match own.entries.entry(key) {
            Slot::Vacant(slot) => drop(slot.insert(entry)),
            Slot::Occupied(_) if entry.merged => {}
            Slot::Occupied(mut slot) if slot.get().merged => drop(slot.insert(entry)),
            Slot::Occupied(slot) => importer.report.repeated(entry.key, slot.key(), slot.get().key),
        }
    }
    merge(&mut assembled, &own, shape, importer.env);
    for (key, entry) in misspelled {
        if key == EXTENDS {
            assembled.incomplete = true;
            continue;
        }
        // The intended key is marked as broken and not as missing, which avoids a second error.
        let broken = MapEntry { value: Node::broken(entry.key), ..*entry };
        assembled.entries.entry(key.into()).or_insert(broken);
    }
    assembled
}

/// Whether it is a key that other programs have in a server's entry, and that is safe to pass over.
fn has_no_effect(section: &Section, key: &str, value: &Node) -> bool {
    let is_off = || value.as_scalar().is_some_and(|it| &*it.text == "false");
    section.name == "McpServer"
        && (["description", "alwaysAllow", "autoApprove", "alwaysLoad", "cwd"].contains(&key)
            || key == "disabled" && is_off())
}

/// Whether `extends` names profiles here. In a map of ids it could be one more id, but no agent,
/// provider or preset is a list.
fn takes_profiles(shape: &Shape, value: &Node) -> bool {
    match shape {
        Shape::Map(entry) => {
            matches!((&**entry, &value.kind), (Shape::Section(_), NodeKind::List(_)))
        }
        _ => true,
    }
}

/// Reports the key, and returns the one that was probably meant.
fn unknown_key<'a>(
    name: &str,
    entry: &MapEntry,
    section: &'a Section,
    importer: &mut Importer,
) -> Option<&'a str> {
    let extends = (!importer.is_verbatim).then_some(EXTENDS);
    let report = &mut *importer.report;
    let message = format!("unknown key {}", quote(name));
    if report.is_full() {
        report.error(entry.key, message);
        return None;
    }
    let mut known: Vec<&str> = section.keys.values().map(String::as_str).chain(extends).collect();
    known.dedup();
    let wrong = head(name, 200).to_snake_case();
    let meant = nearest(&wrong, known.iter().copied());
    if meant.is_some_and(|key| is_credential_name(key) && !key.ends_with("tokens")) {
        report.conceal(entry.value.location);
    }
    let advice = report.error(entry.key, message);
    match meant {
        Some(key) => advice.help(format!("did you mean `{key}`?")),
        None => advice.suggest(&wrong, section.fields.keys()),
    }
    meant
}

/// The profiles that `extends` names, merged from first to last.
fn profiles(value: &Node, shape: &Shape, importer: &mut Importer) -> Map {
    let listed = match &value.kind {
        NodeKind::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    let mut merged = Map::default();
    for profile in listed.iter().filter(|profile| !profile.is_null()) {
        match &profile.kind {
            NodeKind::Map(map) => {
                let profile = assemble_map(map, shape, importer);
                merge(&mut merged, &profile, shape, importer.env);
            }
            NodeKind::Broken => merged.incomplete = true,
            NodeKind::Scalar(_) | NodeKind::List(_) => {
                importer
                    .report
                    .error(profile.location, "`extends` takes a map or a list of maps")
                    .help("to extend a YAML or JSON file, write `@import(PATH)`");
                merged.incomplete = true;
            }
        }
    }
    merged
}

/// Maps merge key by key. Anything else in `over` replaces what `base` has.
fn merge(base: &mut Map, over: &Map, shape: &Shape, env: Env) {
    base.incomplete |= over.incomplete;
    for (key, entry) in &over.entries {
        let shape = shape.child(key);
        let Some(below) = base.entries.get_mut(key) else {
            base.entries.insert(Rc::clone(key), entry.clone());
            continue;
        };
        let (mut merged, over) = match (&below.value.kind, &entry.value.kind) {
            (NodeKind::Map(map), NodeKind::Map(over)) => (Map::clone(map), over),
            (NodeKind::Broken, NodeKind::Map(over)) => {
                (Map { incomplete: true, ..Map::default() }, over)
            }
            _ if is_unwritten(&entry.value, shape, env) => continue,
            _ => {
                *below = entry.clone();
                continue;
            }
        };
        merge(&mut merged, over, shape, env);
        *below = MapEntry { value: Node::map(entry.value.location, merged), ..*entry };
    }
}

/// Whether the value counts as not given. An empty value or an unset placeholder keeps the
/// profile's value, while `null` removes it.
fn is_unwritten(node: &Node, shape: &Shape, env: Env) -> bool {
    node.as_scalar().is_some_and(|scalar| match (scalar.style, shape) {
        (Style::Plain, _) if scalar.text.is_empty() => true,
        (Style::Imported(_), _) | (_, Shape::Secret | Shape::Deferred | Shape::Command) => false,
        _ => is_absent(&scalar.text, env),
    })
}

/// Joins two project files of one root. Neither overrides the other, so a key in both must agree.
pub fn join(first: &Node, second: &Node, report: &mut Reporter) -> Node {
    let (NodeKind::Map(ours), NodeKind::Map(theirs)) = (&first.kind, &second.kind) else {
        if first.is_null() || matches!(second.kind, NodeKind::Broken) {
            return second.clone();
        } else if !second.is_null()
            && !matches!(first.kind, NodeKind::Broken)
            && !same(first, second)
        {
            let message =
                format!("this differs from the value at {}", report.show_location(first.location));
            report.error(second.location, message).help("keep the setting in one of the two files");
        }
        return first.clone();
    };
    let mut joined = Map::clone(ours);
    joined.incomplete |= theirs.incomplete;
    for (key, entry) in &theirs.entries {
        joined
            .entries
            .entry(Rc::clone(key))
            .and_modify(|own| own.value = join(&own.value, &entry.value, report))
            .or_insert_with(|| entry.clone());
    }
    Node::map(first.location, joined)
}

fn same(a: &Node, b: &Node) -> bool {
    match (&a.kind, &b.kind) {
        (NodeKind::Scalar(a), NodeKind::Scalar(b)) => a.text == b.text,
        (NodeKind::List(a), NodeKind::List(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| same(a, b))
        }
        (NodeKind::Map(a), NodeKind::Map(b)) => {
            let in_b =
                |key, value| b.entries.get(key).is_some_and(|other| same(value, &other.value));
            a.entries.len() == b.entries.len() && a.entries.iter().all(|(k, e)| in_b(k, &e.value))
        }
        _ => false,
    }
}
